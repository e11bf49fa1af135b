"""Reading text with a row on each line: CSV, TSV and whitespace-separated.

Arrow parses the rows of data, in threads. It takes only rows of one length and overlooks misplaced quotes,
so the `csv` module splits the head, and any body that is ragged or has a quote out of place.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.csv

from voxlearn.io.spreadsheets.cells import TEXT, Cells, map_together, trimmed
from voxlearn.io.spreadsheets.contents import PIECE_BYTES, whole_lines
from voxlearn.io.spreadsheets.delimiters import QUOTED, checked_delimiter, find_delimiter
from voxlearn.io.spreadsheets.formats import Hints
from voxlearn.io.spreadsheets.grid import MOST_COLUMNS, Grid, Sheet, check_size, note_left_out
from voxlearn.io.spreadsheets.spelling import MISSING
from voxlearn.runtime.errors import FileFormatError
from voxlearn.runtime.threads import map_threads

_SEP_LINE = re.compile(rb'"?sep=([^\r\n])"?[,;\t ]*(?=[\r\n])', re.IGNORECASE)
_MARKUP = re.compile(rb'\s*(<[!?a-zA-Z]|\[?\s*\{\s*")')
_LEAST_PIECE_BYTES = 2**16


class DelimitedSheet(Sheet):
    """The cells of UTF-8 text."""

    def __init__(self, name: str, text: memoryview, hints: Hints) -> None:
        delimiter = hints.delimiter
        if declared := _SEP_LINE.match(text):
            delimiter, text = delimiter or declared[1].decode(errors="replace"), text[declared.end() :]
        if _MARKUP.match(text[:100]):
            raise FileFormatError(f"{name} holds HTML, XML or JSON, not a table. Save it as CSV or .xlsx.")
        delimiter = checked_delimiter(delimiter) if delimiter else find_delimiter(name, _lines(text))
        if delimiter == " ":
            text = memoryview(b"".join(map_threads(_single_spaced, whole_lines(text, 2**18))))
        comments, text = _split_off_comments(text, delimiter)
        note_left_out(name, range(1, comments + 1), "above the table")
        self._text, self._delimiter = text, delimiter
        self._offsets: dict[int, int] = {}  # of the head's rows in the text, by their numbers
        super().__init__(name, self._head_rows(name, comments + 1), delimiter, hints.decimal)

    def _read(self, number: int, fractions: set[int]) -> Grid:
        text = self._text[self._offsets[number] :]
        width = len(self.head[self.numbers.index(number)])
        if fractions:  # one word among them fails this attempt, and all columns are then read as text
            with suppress(pa.ArrowInvalid):
                grid = Grid.from_columns(self.name, self._parse(text, width, fractions), number)
                if grid.without_empty_rows() is grid:  # as floats, an empty row looks like a row of NA
                    return grid
        with suppress(pa.ArrowInvalid):
            return Grid.from_columns(self.name, self._parse(text, width, set()), number)
        rows = _split_rows(self.name, _lines(text), self._delimiter, number)
        return Grid.from_rows(self.name, [row for _, row in rows], number)

    def _head_rows(self, name: str, first_number: int) -> Iterator[tuple[int, list[str]]]:
        """Split rows for as long as they are asked for, and record where each starts."""
        offset = self._offsets[first_number] = 0

        def counted_lines() -> Iterator[str]:
            nonlocal offset
            for line in _lines(self._text):
                offset += len(line.encode())
                yield line

        for number, row in _split_rows(name, counted_lines(), self._delimiter, first_number):
            self._offsets[number + 1] = offset
            yield number, row

    def _parse(self, text: memoryview, width: int, fractions: set[int]) -> list[Cells]:
        """The columns by Arrow's parser: floats for `fractions`, else text. Raises `ArrowInvalid`."""
        names = list(map(str, range(width)))
        # Each piece costs some microseconds for each column, so wide tables get larger ones.
        size = min(max(len(text) // 2, _LEAST_PIECE_BYTES), max(PIECE_BYTES, width * 2**13), 2**28)
        pieces = _whole_rows(text, size, self._delimiter)
        reading = pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=2 * size)
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self._delimiter, ignore_empty_lines=False, newlines_in_values=True
        )
        converting = pyarrow.csv.ConvertOptions(
            check_utf8=False,
            column_types={name: TEXT for index, name in enumerate(names) if index not in fractions},
            default_column_type=pa.float64(),
            null_values=["", *MISSING],
            decimal_point=self.decimals.mark or ".",
        )
        tables = map_threads(
            lambda piece: pyarrow.csv.read_csv(pa.BufferReader(piece), reading, parsing, converting), pieces
        )
        return map_together(trimmed, pa.concat_tables(tables).columns)


def _whole_rows(text: memoryview, size: int, delimiter: str) -> list[memoryview]:
    """Pieces of about `size` bytes, or a single one if a cut would fall within quotes."""
    ending = bytes(text[-1000:])
    text = text[: len(text) - len(ending) + len(ending.rstrip(b"\r\n"))]
    for pieces in (whole_lines(text, size), [text]):
        if all(map_threads(lambda piece: _is_well_quoted(piece, delimiter), pieces)):
            return pieces
    raise pa.ArrowInvalid("A quote is out of place, or not closed.")


def _is_well_quoted(piece: memoryview, delimiter: str) -> bool:
    """Whether the quotes come in pairs, each with a value's edge or another pair on both sides."""
    text = np.frombuffer(piece, np.uint8)
    quotes = np.flatnonzero(text == ord('"'))
    outside = text.take(np.concatenate([quotes[::2] - 1, quotes[1::2] + 1]), mode="clip")
    return len(quotes) % 2 == 0 and not outside.tobytes().translate(None, f'{delimiter}\r\n"'.encode())


def _single_spaced(piece: memoryview) -> bytes:
    """Lines with one space between their values, and none at their ends."""
    text = np.frombuffer(bytes(piece).replace(b"\t", b" ") + b"\n", np.uint8)
    for side in (1, -1):
        text = text[(text != ord(" ")) | (np.roll(text, side) > ord(" "))]
    return text[:-1].tobytes()


def _lines(text: memoryview) -> Iterator[str]:
    return io.TextIOWrapper(pa.BufferReader(text), "utf-8", newline="")


def _split_rows(
    name: str, lines: Iterable[str], delimiter: str, number: int
) -> Iterator[tuple[int, list[str]]]:
    """Each row's number and cells, by the `csv` module. `number` is that of the first row."""
    padded_quote = re.compile(rf"({QUOTED.pattern})(?: +(?=[\r\n{re.escape(delimiter)}]|$))?")

    def prepared(line: str) -> str:
        if len(line) >= MOST_COLUMNS:
            check_size(name, 1, line.count(delimiter) + 1)
        return padded_quote.sub(r"\1", line) if '"' in line and '" ' in line else line

    try:
        for row in csv.reader(map(prepared, lines), delimiter=delimiter, skipinitialspace=True, strict=True):
            yield number, row
            number += 1
    except csv.Error as error:
        raise FileFormatError(
            f"{name}, row {number}: a quote is not closed, or text follows it ({error}). "
            'Put the whole value in quotes, and write a quote inside it as "".'
        ) from error


def _split_off_comments(text: memoryview, delimiter: str) -> tuple[int, memoryview]:
    """How many lines of comments are on top, and the text below them."""
    if text[:1] != b"#":
        return 0, text
    separator, comments = None if delimiter == " " else delimiter, list[str]()
    for line in _lines(text):
        is_row = separator and separator in line and not line.startswith("# ")  # `#,age` or `#1,54`
        if is_row or not (line.startswith("#") or line.isspace()):
            break
        comments.append(line)
    size = len("".join(comments).encode())
    names = comments[-1].removeprefix("# ") if comments else ""
    if names.strip() and len(names.split(separator)) == len(line.split(separator)):  # as by `numpy.savetxt`
        return len(comments) - 1, text[size - len(names.encode()) :]
    return len(comments), text[size:]

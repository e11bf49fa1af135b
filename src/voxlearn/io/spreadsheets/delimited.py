"""CSV, TSV and whitespace-separated text: finding the delimiter, reading and writing.

pandas parses the data. It pads a short row and passes over a misplaced quote in silence, and
either may mean that values have slipped, so the quotes and delimiters of each row are counted first.
"""

import csv
import io
import re
from collections import Counter
from itertools import pairwise
from typing import Any

import chardet
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype

from voxlearn.io.spreadsheets.formats import Hints
from voxlearn.io.spreadsheets.sheets import (
    MOST_FOOTER_ROWS,
    Sheet,
    check_size,
    holds_text,
    note_left_out,
    take_head,
    trimmed_cell,
)
from voxlearn.runtime.errors import FileFormatError, InputError
from voxlearn.runtime.messages import note
from voxlearn.runtime.threads import blocks, map_blocks
from voxlearn.tables.columns import as_text
from voxlearn.tables.spelling import FRACTION, is_number

# A table's few accents are too little to choose among all code pages.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_SEP_LINE = re.compile(rb'"?sep=([^\n])"?[,;\t ]*(?=\n)', re.IGNORECASE)
_MARKUP = re.compile(rb'\s*(<[!?a-zA-Z]|\[?\s*\{\s*")')
_QUOTED = re.compile(r'"(?<![^\s,;|]")[^"]*(?:""[^"]*)*"')  # the quote in `5" disc` opens no value
_SPELLED_OUT = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_COMMA_BETWEEN_DIGITS = re.compile(r",(?<=\d,)(?=\d)")
# What a spreadsheet would run, and what would look like that once escaped.
_FORMULA = r"['\s]*[=+\-@]|'*[\t\r]"
ESCAPED = re.compile(f'^\'({_FORMULA})|^="([0-9]+)"$')
"""Our escapes, and the `="007"` by which other programs keep Excel from dropping zeros."""

_BLOCK_BYTES = 2**18
_BLOCK_CELLS, _LEAST_BLOCK_ROWS = 2**19, 1000
_EXACT_FLOATS: dict[str, Any] = {}
if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1):  # its default is off in the last digit
    _EXACT_FLOATS["float_precision"] = "round_trip"


class DelimitedSheet(Sheet):
    """The cells of a text file."""

    def __init__(self, name: str, data: bytes, hints: Hints) -> None:
        text, delimiter = _as_utf8(name, data, hints.encoding), hints.delimiter
        if b"\r" in text:
            text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if declared := _SEP_LINE.match(text):
            delimiter, text = delimiter or declared[1].decode(errors="replace"), text[declared.end() :]
        if _MARKUP.match(text[:100]):
            raise FileFormatError(f"{name} holds HTML, XML or JSON, not a table. Save it as CSV or .xlsx.")
        delimiter = _checked_delimiter(delimiter) if delimiter else _find_delimiter(name, text)
        if delimiter == " ":
            text = b"\n".join(b" ".join(line.split()) for line in text.split(b"\n"))
        text = _without_comments(name, text, delimiter)
        self._text = text if text.endswith(b"\n") else text + b"\n"
        self._signs = np.frombuffer(_quotes_masked(name, self._text, delimiter), np.uint8)
        self._ends = np.append(-1, _line_ends(self._signs))  # row n ends at `_ends[n]`
        self._delimiters = _Tally(self._signs, delimiter)
        self.lengths = np.diff(self._delimiters.before(self._ends + 1), prepend=0) + 1
        check_size(name, len(self.lengths), self.lengths.max())
        lines = (self._text[start + 1 : stop].decode() for start, stop in pairwise(self._ends))
        try:
            super().__init__(
                name, csv.reader(lines, delimiter=delimiter, skipinitialspace=True), delimiter, hints.decimal
            )
        except csv.Error as error:
            raise FileFormatError(f"{name} is not a table: {error}.") from error

    def _read(self, first: int, fractions: set[int], wholes: set[int]) -> pd.DataFrame:
        """pandas gives each column a type. Those that it may have changed by that are read again as text."""
        if wholes:
            wholes = wholes - self._columns_with_codes(first)
        cells = self._parse(first)
        numbers = set(cells.columns[~holds_text(cells)])
        numbers &= fractions | {index for index in wholes & numbers if _is_as_written(cells, index)}
        text = {index: cells[index] for index in cells if index not in numbers}
        if changed := [
            index for index in text if infer_dtype(text[index]) != "string" and text[index].count()
        ]:
            text.update(self._parse(first, usecols=changed, dtype=object).items())
        trimmed = pd.DataFrame({index: _trimmed(text[index]) for index in text}, cells.index, dtype=object)
        return pd.concat([cells.drop(columns=list(text)), trimmed], axis=1)[cells.columns]

    def _columns_with_codes(self, first: int) -> set[int]:
        """The columns in which some value may start as `007` does, and would lose its zeros as a number."""

        def find(start: int, stop: int) -> NDArray[np.intp]:
            signs = self._signs[start : stop + 2]
            before, initials, seconds = signs[:-2], signs[1:-1], signs[2:]
            is_code = (initials == ord("0")) & (seconds - np.uint8(ord("0")) < 10)
            is_code |= (initials == 0) | (initials == ord(" "))  # behind a quote or padding
            is_code &= (before == ord(self.delimiter or ",")) | (before == ord("\n"))
            return start + 1 + np.flatnonzero(is_code)

        starts = np.concatenate(map_blocks(find, len(self._signs), _BLOCK_BYTES))
        starts = starts[starts > self._ends[first - 1]]
        row_starts = self._ends[self._ends.searchsorted(starts) - 1] + 1
        return set(np.unique(self._delimiters.before(starts) - self._delimiters.before(row_starts)).tolist())

    def _parse(self, first: int, **options: Any) -> pd.DataFrame:
        """In blocks of rows, on threads. A word in any block makes its column one of objects."""
        width = self.lengths[first:].max()
        parts = map_blocks(
            lambda start, stop: self._parse_rows(first + start, first + stop, width, options),
            len(self.lengths) - first,
            max(_BLOCK_CELLS // width, _LEAST_BLOCK_ROWS),
        )
        return pd.concat(parts, ignore_index=True)

    def _parse_rows(self, start: int, stop: int, width: int, options: dict[str, Any]) -> pd.DataFrame:
        offset, lengths = self._ends[start - 1] + 1, self.lengths[start:stop]
        text = self._text[offset : self._ends[stop - 1] + 1]
        if lengths.min() < width:  # many short rows overflow the parser's buffer
            gaps = np.repeat(self._ends[start:stop] - offset, width - lengths)
            text = np.insert(np.frombuffer(text, np.uint8), gaps, ord(self.delimiter or ",")).tobytes()
        return pd.read_csv(
            io.BytesIO(text),
            sep=self.delimiter,
            names=range(width),
            decimal=self.decimals.mark or ".",
            na_values=[""],  # `NA` may be an id
            keep_default_na=False,
            skipinitialspace=self.delimiter != " " and b" " in text,  # it costs half again
            skip_blank_lines=False,
            low_memory=False,
            **_EXACT_FLOATS,
            **options,
        ).copy()  # it joins the columns of one type, which makes every later step faster


class _Tally:
    """How often a sign occurs before any place in a text. A bit for each byte takes less time than a list."""

    def __init__(self, signs: NDArray[np.uint8], sign: str) -> None:
        bounds = blocks(len(signs), _BLOCK_BYTES)
        bits = [np.packbits(signs[start:stop] == ord(sign), bitorder="little") for start, stop in bounds]
        padding = np.zeros(8 - sum(map(len, bits)) % 8, np.uint8)
        self._words = np.concatenate([*bits, padding]).view("<u8")
        self._totals = np.cumsum(np.bitwise_count(self._words), dtype=np.intp)

    def before(self, places: NDArray[np.intp]) -> NDArray[np.intp]:
        words, bits = np.divmod(places, 64)
        return self._totals[words] - np.bitwise_count(self._words[words] >> bits.astype(np.uint64))


def _line_ends(signs: NDArray[np.uint8]) -> NDArray[np.intp]:
    """Block by block, which stays in the cache."""
    bounds = blocks(len(signs), _BLOCK_BYTES)
    return np.concatenate([start + np.flatnonzero(signs[start:stop] == ord("\n")) for start, stop in bounds])


def _trimmed(column: pd.Series) -> NDArray[Any]:
    codes, spellings = pd.factorize(column)
    return np.array([*map(trimmed_cell, spellings.tolist()), None], object)[codes]


def _is_as_written(cells: pd.DataFrame, index: int) -> bool:
    """Whether whole numbers came out right. An empty row or a footer turns them into floats too."""
    column = cells[index]
    if column.dtype != np.float64:
        return column.dtype == np.int64
    is_odd = (column.iloc[:-MOST_FOOTER_ROWS] % 1 != 0).to_numpy()
    in_data = cells.iloc[np.flatnonzero(is_odd)[:1]].notna().to_numpy().any()
    return bool(in_data and column.abs().max() < 2**53)


def write_delimited(table: pd.DataFrame, delimiter: str) -> bytes:
    """The table as UTF-8, in which no cell can become a formula. If any text needs quotes, all gets them."""
    names = _escaped(pd.Series(table.columns, dtype=object)).tolist()
    table, words = table.copy(), []
    for name, dtype in table.dtypes.items():
        if dtype.kind == "b":
            table[name] = as_text(table[name]).str.upper()  # R reads `True` as text
        elif dtype.kind not in "iuf":
            table[name] = _escaped(table[name])
            words += table[name].dropna().tolist()
    is_lone = len(names) == 1  # then a space could be taken for the delimiter
    gap = "NA" if table.isna().all(axis=1).any() else ""  # readers drop a row of empty cells
    options = {"sep": delimiter, "index": False, "lineterminator": "\n"}
    text = pd.DataFrame(columns=names).to_csv(quoting=_quoting(names, is_lone), **options)
    text += table.to_csv(header=False, na_rep=gap, quoting=_quoting(words, is_lone), **options)
    return text.encode("utf-8" if text.isascii() else "utf-8-sig")  # Excel needs the mark


def _escaped(column: pd.Series) -> pd.Series:
    text = as_text(column).str.replace(r"\r\n?", "\n", regex=True)
    is_numeric = column.astype(object).map(pd.api.types.is_number)
    return text.where(is_numeric, text.str.replace(f"^({_FORMULA})", r"'\1", regex=True))


def _quoting(words: list[str], is_lone: bool) -> int:
    """Unquoted, a semicolon in most rows could pass for the delimiter, and a first word for a comment."""
    text = "".join(words)
    has_delimiter = any(sign in text for sign in '",;|\t\n' + " " * is_lone)
    return csv.QUOTE_NONNUMERIC if has_delimiter or text.startswith(("#", "<")) else csv.QUOTE_MINIMAL


def _as_utf8(name: str, data: bytes, declared: str | None) -> bytes:
    if not declared and data.isascii() and b"\0" not in data:  # UTF-16 has zeros
        return data
    encoding = (
        declared or chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"]
    )
    if encoding is None:
        raise FileFormatError(f"{name} is not a table. If it is text after all, name its `encoding=`.")
    try:
        text = data.decode(encoding)
    except (LookupError, UnicodeError) as error:
        raise FileFormatError(
            f"{name} cannot be read as {encoding}: {error}. Name its `encoding=`."
        ) from error
    if encoding == "Windows-1252" and not declared:
        note(f"{name} was read as Windows-1252. If its letters look wrong, name its `encoding=`.")
    return text.removeprefix("\ufeff").encode()


def _quotes_masked(name: str, text: bytes, delimiter: str) -> bytes:
    """The text with each quoted value blotted out, so that the delimiters and line ends left are real."""
    if b'"' not in text:
        return text
    edge = f"[\\n{re.escape(delimiter)}]"
    padding = "" if delimiter == " " else " *"
    value = re.compile(f'({edge}){padding}"[^"]*+(?:""[^"]*+)*+"{padding}(?={edge})'.encode())
    masked = value.sub(lambda found: found[1].ljust(len(found[0]), b"\0"), b"\n" + text)
    if b'"' in masked and (opening := re.search(f'{edge} *"'.encode(), masked)):
        number = masked.count(b"\n", 0, opening.end())
        raise FileFormatError(
            f"{name}, row {number}: a quote is not closed, or text follows it. "
            'Put the whole value in quotes, and write a quote inside it as "".'
        )
    return masked[1:]


def _without_comments(name: str, text: bytes, delimiter: str) -> bytes:
    """The text with empty lines in place of the comments on top."""
    if not text.startswith(b"#"):
        return text
    separator, comments = None if delimiter == " " else delimiter.encode(), list[bytes]()
    for line in io.BytesIO(text):
        is_row = separator and separator in line and not line.startswith(b"# ")  # `#,age` or `#1,54`
        if is_row or not (line.startswith(b"#") or line.isspace()):
            break
        comments.append(line)
    size = sum(map(len, comments))
    names = comments[-1].removeprefix(b"# ") if comments else b""
    if names.strip() and len(names.split(separator)) == len(line.split(separator)):  # as by `numpy.savetxt`
        comments, size = comments[:-1], size - len(names)
    note_left_out(name, range(1, len(comments) + 1), "above the table")
    return b"\n" * len(comments) + text[size:]


def _checked_delimiter(delimiter: str) -> str:
    """The character that the user means."""
    delimiter = _SPELLED_OUT.get(delimiter, delimiter)
    if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0':
        raise InputError(f"The delimiter must be one ASCII character, tab or space; got {delimiter!r}.")
    return delimiter


def _find_delimiter(name: str, text: bytes) -> str:
    """The delimiter that most of the first lines have. A space stands for any run of whitespace.

    General sniffers split `1,5;2,5` at its commas and are misled by titles.
    """
    lines = _first_lines(text)
    if _is_one_column_with_commas(lines):
        note(f'{name} was read as one column with decimal commas. If it has two, add `delimiter="comma"`.')
        return ";"
    body = _without_decimal_commas(lines)[len(lines) // 3 :][-12:]  # past any title
    found = [sign for sign in "\t;|," if 2 * sum(sign in line for line in body) >= max(len(body), 1)]
    if not found:
        return " " if _is_spaced(name, body) else ","
    if len(found) > 1:
        return max(found, key=lambda sign: _regularity(lines, sign))
    return " " if found == ["\t"] and _is_aligned(lines) else found[0]


def _first_lines(text: bytes) -> list[str]:
    """Without comments and empty lines, and with an `x` for each quoted value."""
    stripped = (line.decode()[: 2**18].strip(" \n") for line in io.BytesIO(text))
    wanted = (line for line in stripped if line and not line.startswith("# "))
    lines = take_head(wanted, lambda line: len(line) > 300)
    return _QUOTED.sub("x", "\n".join(lines)).split("\n")


def _has_other_delimiter(line: str) -> bool:
    return "\t" in line or ";" in line or "|" in line


def _commas_are_decimal(values: list[str]) -> bool:
    return all(FRACTION[","].fullmatch(value.removeprefix("+")) for value in values if "," in value)


def _is_one_column_with_commas(lines: list[str]) -> bool:
    if "," in lines[0] or any(map(_has_other_delimiter, lines)):
        return False
    return any("," in line for line in lines) and _commas_are_decimal(lines)


def _without_decimal_commas(lines: list[str]) -> list[str]:
    """A comma between digits is taken for a decimal mark wherever something else can be the delimiter."""
    spaced = all(" " in line and _commas_are_decimal(line.split()) for line in lines if "," in line)
    return [
        _COMMA_BETWEEN_DIGITS.sub(".", line) if spaced or _has_other_delimiter(line) else line
        for line in lines
    ]


def _regularity(lines: list[str], sign: str) -> tuple[int, int]:
    """How many lines hold `sign` equally often, and how often that is."""
    counts = Counter(line.count(sign) for line in lines if sign in line)
    return max((agreeing, count) for count, agreeing in counts.items())


def _is_spaced(name: str, lines: list[str]) -> bool:
    """Tell columns between spaces from one column of text, such as paths with spaces in a CSV file."""
    rows = [line.split() for line in lines]
    several = 2 * sum(len(row) > 1 for row in rows) > len(rows)
    numeric = 2 * sum(any(map(is_number, row[:20])) for row in rows) >= len(rows)
    return several and (numeric or ".csv" not in name.lower())


def _is_aligned(lines: list[str]) -> bool:
    """Whether tabs merely line the columns up: their number varies, and that of the values does not."""
    if len({line.rstrip().count("\t") for line in lines}) == 1:
        return False
    return len({len(line.split()) for line in lines}) == 1 and all(map(is_number, lines[-1].split()[1:]))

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

from voxlearn.io.spreadsheets.formats import Hints
from voxlearn.io.spreadsheets.sheets import MOST_FOOTER_ROWS, Sheet, check_size, note_left_out, take_head
from voxlearn.runtime.errors import FileFormatError, InputError
from voxlearn.runtime.messages import note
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
        self._ends = np.append(-1, _places(self._signs, "\n"))  # row n ends at `_ends[n]`
        self._delimiters = _places(self._signs, delimiter)
        self.lengths = np.diff(self._delimiters.searchsorted(self._ends), prepend=0) + 1
        check_size(name, len(self.lengths), self.lengths.max())
        lines = (self._text[start + 1 : stop].decode() for start, stop in pairwise(self._ends))
        try:
            super().__init__(
                name, csv.reader(lines, delimiter=delimiter, skipinitialspace=True), delimiter, hints.decimal
            )
        except csv.Error as error:
            raise FileFormatError(f"{name} is not a table: {error}.") from error

    def _read(self, first: int, fractions: set[int], wholes: set[int]) -> pd.DataFrame:
        if wholes:
            wholes = wholes - self._columns_with_codes(first)
        cells = self._parse(first, fractions | wholes)
        if unsure := {index for index in wholes if not _is_as_written(cells, index)}:
            return self._parse(first, fractions | (wholes - unsure))
        return cells

    def _columns_with_codes(self, first: int) -> set[int]:
        """The columns in which some value may start as `007` does, and would lose its zeros as a number."""
        ends = self._ends[first - 1 :]
        found = []
        for before in (ends[:-1], self._delimiters[self._delimiters.searchsorted(ends[0]) :]):
            initials = self._signs.take(before + 1)
            zeros = before[initials == ord("0")] + 1
            is_digit = self._signs[zeros + 1] - np.uint8(ord("0")) < 10
            is_hidden = (initials == 0) | (initials == ord(" "))  # behind a quote or padding
            found += [zeros[is_digit], before[is_hidden] + 1]
        starts = np.concatenate(found)
        row_starts = ends[ends.searchsorted(starts) - 1]
        columns = self._delimiters.searchsorted(starts) - self._delimiters.searchsorted(row_starts)
        return set(np.unique(columns).tolist())

    def _parse(self, first: int, numbers: set[int]) -> pd.DataFrame:
        text, lengths = self._text, self.lengths[first:]
        width = lengths.max()
        if lengths.min() < width:  # many short rows overflow the parser's buffer
            gaps = np.repeat(self._ends[first:], width - lengths)
            text = np.insert(np.frombuffer(text, np.uint8), gaps, ord(self.delimiter or ",")).tobytes()
        rows = io.BytesIO(text)
        start = rows.seek(self._ends[first - 1] + 1)
        return pd.read_csv(
            rows,
            sep=self.delimiter,
            names=range(width),
            decimal=self.decimals.mark or ".",
            dtype=dict.fromkeys(set(range(width)) - numbers, object),
            na_values=[""],  # `NA` may be an id
            keep_default_na=False,
            skipinitialspace=self.delimiter != " " and text.find(b" ", start) >= 0,  # it costs half again
            skip_blank_lines=False,
            low_memory=False,  # one word, however late, leaves its whole column as text
            **_EXACT_FLOATS,
        )


def _places(signs: NDArray[np.uint8], sign: str) -> NDArray[np.intp]:
    """Block by block, which stays in the cache."""
    starts = range(0, len(signs), _BLOCK_BYTES)
    return np.concatenate([at + np.flatnonzero(signs[at : at + _BLOCK_BYTES] == ord(sign)) for at in starts])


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

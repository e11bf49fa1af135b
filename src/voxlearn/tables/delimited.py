"""Text files with a row on each line: CSV, TSV and whitespace-separated."""

import csv
import io
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from voxlearn.runtime.errors import FileFormatError, InputError
from voxlearn.runtime.threads import map_threads, thread_count
from voxlearn.tables.delimiters import QUOTED, find_delimiter
from voxlearn.tables.grid import Grid, bytes_of, check_size, tidy

_SPELLED_OUT = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_SEP_LINE = re.compile(rb'"?sep=([^\r\n])"?[,;\t ]*(?=[\r\n])', re.IGNORECASE)
_COMMENTS = re.compile(rb"(?:#[^\r\n]*(?:\r\n?|\n))+")
# What a spreadsheet would run, and what would look like that once escaped.
_FORMULA = r"['\s]*[=+\-@]|'*[\t\r]"


def read_delimited(name: str, data: bytes, delimiter: str | None) -> Grid:
    """Split UTF-8 text into cells."""
    if declared := _SEP_LINE.match(data):
        delimiter, data = delimiter or declared[1].decode(errors="replace"), data[declared.end() :]
    if re.match(rb'\s*(<[!?a-zA-Z]|\[?\s*\{\s*")', data[:100]):
        raise FileFormatError(f"{name} holds HTML, XML or JSON, not a table. Save it as CSV or .xlsx.")
    delimiter = _checked(delimiter) if delimiter else find_delimiter(name, data)
    data = _without_comments(data, delimiter)
    if delimiter == " ":
        data = b"\n".join(b" ".join(line.split()) for line in data.splitlines())
    return _split_regular(name, data, delimiter) or _split_any(name, data, delimiter)


def write_delimited(table: pd.DataFrame, delimiter: str) -> bytes:
    """The table as text in which no cell can become a formula."""
    table = table.set_axis(_escaped(table.columns.to_series()), axis=1)
    # Unquoted, a semicolon in most rows could be taken for the delimiter, and in a lone column a space too.
    quoted = table.shape[1] == 1
    for position, dtype in enumerate(table.dtypes):
        if dtype.kind == "O":
            table.isetitem(position, cells := _escaped(table.iloc[:, position]))
            quoted = quoted or bool(cells[:100].str.contains("[\t;|]").any())
    text = table.to_csv(
        index=False,
        sep=delimiter,
        lineterminator="\n",
        quoting=csv.QUOTE_NONNUMERIC if quoted else csv.QUOTE_MINIMAL,
    )
    return text.encode("utf-8" if text.isascii() else "utf-8-sig", "replace")  # Excel needs the mark


def unescaped(cells: pd.Series) -> pd.Series:
    """Undo what `write_delimited` did to text, and the `="007"` by which exports keep zeros from Excel."""
    contents = bytes_of(pa.array(cells))
    if ord("'") not in contents and ord("=") not in contents:
        return cells
    cells = cells.str.replace(r'^="([0-9]+)"$', r"\1", regex=True)
    marked = cells.str.match(f"'(?:{_FORMULA})", na=False)
    return cells.mask(marked, cells.str[1:]) if marked.any() else cells


def _escaped(cells: pd.Series) -> pd.Series:
    text = cells.astype("str")
    if not text.str.contains(f"^(?:{_FORMULA})|\r").any():
        return text
    text = text.str.replace(r"\r\n?", "\n", regex=True)
    risky = text.str.match(f"(?:{_FORMULA})", na=False)
    if cells.dtype == object:
        risky &= ~cells.map(pd.api.types.is_number).astype(bool)
    return text.mask(risky, "'" + text)


def _checked(delimiter: str) -> str:
    delimiter = _SPELLED_OUT.get(delimiter, delimiter)
    if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0':
        raise InputError(f"The delimiter must be one ASCII character, tab or space; got {delimiter!r}.")
    return delimiter


def _without_comments(data: bytes, delimiter: str) -> bytes:
    """Blank the comments on top. The last one stays if it holds the names, as `numpy.savetxt` writes them."""
    comments = _COMMENTS.match(data)
    if not comments:
        return data
    rest, lines = data[comments.end() :], comments[0].splitlines()
    mark = None if delimiter == " " else delimiter.encode()
    first_row = re.search(rb"[^\r\n]+", rest)
    # `#,age` and `#1,54` are rows, where `# age, sex` is prose.
    kept = [line if mark and mark in line and not line.startswith(b"# ") else b"" for line in lines]
    names = lines[-1].removeprefix(b"# ")
    if first_row and len(names.split(mark)) == len(first_row[0].split(mark)):
        kept[-1] = names
    return b"\n".join([*kept, rest])


def _split_regular(name: str, data: bytes, delimiter: str) -> Grid | None:
    """Arrow's parser, for a large file whose rows have one length and whose quotes are in order."""
    if len(data) < 2**16 or (b'"' in data and (data.count(b'"') % 2 or f'{delimiter} "'.encode() in data)):
        return None
    first = re.search(rb"[^\r\n]+", data)
    if not first:
        return None
    width = QUOTED.sub("x", first[0].decode()).count(delimiter) + 1
    check_size(name, 1, width)
    names = [str(index) for index in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                column_names=names,
                use_threads=thread_count() > 1,
                block_size=min(max(2**22, 2**14 * width), 2**28),
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=b'"' in data, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    return Grid(name, map_threads(tidy, table.columns), np.arange(1, len(table) + 1), None, delimiter)


def _split_any(name: str, data: bytes, delimiter: str) -> Grid:
    text = data.decode()
    if delimiter != " " and '" ' in text:
        padded = rf"({QUOTED.pattern}) +(?=[\r\n{re.escape(delimiter)}]|$)"
        text = re.sub(f"{padded}|({QUOTED.pattern})", lambda match: match[1] or match[2], text)
    rows: list[list[str]] = []
    try:
        for row in csv.reader(
            io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True
        ):
            rows.append(row)
    except csv.Error as error:
        raise FileFormatError(
            f"{name}, row {len(rows) + 1}: a quote is not closed, or text follows it ({error}). "
            'Put the whole value in quotes, and write a quote inside it as "".'
        ) from error
    return Grid.from_rows(name, rows, delimiter)

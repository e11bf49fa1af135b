"""What separates a text file's values.

Most files have one candidate only, and need not wait for DuckDB's sniffer. It is kept from seeing decimal
commas, as it would split `1,5;2,5` into three.
"""

import re
import tempfile
from pathlib import Path

from voxlearn.runtime.remarks import note
from voxlearn.tables.values import is_number

QUOTED = re.compile(r'(?<![^\s,;|])"[^"]*(?:""[^"]*)*"')
_SAMPLE_BYTES, _SAMPLE_LINES = 2**20, 60
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+(?:[eE][-+]?\d+)?")


def find_delimiter(name: str, data: bytes) -> str:
    """The delimiter that most of the first lines have. A space stands for any run of whitespace."""
    lines = _sample(data)
    if _is_one_column_with_commas(lines):
        note(f"{name} was read as one column with decimal commas. If it has two, add --delimiter comma.")
        return ";"
    lines = _without_decimal_commas(lines)
    body = lines[len(lines) // 3 :]  # past any title
    found = [mark for mark in "\t;|," if 2 * sum(mark in line for line in body) >= max(len(body), 1)]
    if len(found) > 1:
        return _sniff([line for line in lines if any(mark in line for mark in found)], found)
    if not found:
        return " " if _is_spaced(name, body) else ","
    return " " if found == ["\t"] and _is_aligned(lines) else found[0]


def _sample(data: bytes) -> list[str]:
    text = data[:_SAMPLE_BYTES].decode(errors="ignore")
    text = QUOTED.sub("x", text) if '"' in text else text
    lines = [line.strip(" ") for line in filter(None, text.replace("\r", "\n").split("\n"))][:_SAMPLE_LINES]
    return [line for line in lines if line and not line.startswith("# ")]


def _with_comma(texts: list[str]) -> list[str]:
    return [text for text in texts if "," in text]


def _is_one_column_with_commas(lines: list[str]) -> bool:
    decimals = _with_comma(lines)
    if not decimals or "," in lines[0] or any(re.search("[\t;|]", line) for line in lines):
        return False
    return all(map(_DECIMAL_COMMA.fullmatch, decimals))


def _without_decimal_commas(lines: list[str]) -> list[str]:
    """A comma between digits is taken for a decimal mark wherever something else can be the delimiter."""
    spaced = all(
        " " in line and all(map(_DECIMAL_COMMA.fullmatch, _with_comma(line.split())))
        for line in _with_comma(lines)
    )
    return [
        re.sub(r"(?<=\d),(?=\d)", ".", line) if spaced or re.search("[\t;|]", line) else line
        for line in lines
    ]


def _is_spaced(name: str, lines: list[str]) -> bool:
    """Tell columns between spaces from one column of text, such as paths with spaces in a CSV file."""
    rows = [line.split() for line in lines]
    several = 2 * sum(len(row) > 1 for row in rows) > len(rows)
    numeric = 2 * sum(any(map(is_number, row[:20])) for row in rows) >= len(rows)
    return several and (numeric or ".csv" not in name.lower())


def _is_aligned(lines: list[str]) -> bool:
    """Whether tabs merely line the columns up: their number varies, and that of the numbers does not."""
    tabs = {line.rstrip().count("\t") for line in lines}
    values = {len(line.split()) for line in lines}
    return len(tabs) > 1 and len(values) == 1 and all(map(is_number, lines[-1].split()[1:]))


def _sniff(lines: list[str], candidates: list[str]) -> str:
    """Let DuckDB choose. It needs a file, so it gets the delimiters alone, without the user's values."""
    import duckdb

    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config={"threads": 1}) as database:
        outline = Path(folder, "outline.csv")
        outline.write_text(re.sub(f"[^{''.join(candidates)}\n]+", "x", "\n".join(lines)))
        query = "SELECT Delimiter FROM sniff_csv(?, skip = 0, all_varchar = true, ignore_errors = true)"
        ((delimiter,),) = database.execute(query, [str(outline)]).fetchall()
    return delimiter if delimiter in candidates else candidates[0]

"""What separates a text file's values.

General sniffers split `1,5;2,5` at its commas and are misled by titles, so the choice is made here.
"""

import re
from collections import Counter
from collections.abc import Iterable

from voxlearn.io.spreadsheets.grid import take_head
from voxlearn.io.spreadsheets.spelling import FRACTION, is_number
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.messages import note

QUOTED = re.compile(r'"(?<![^\s,;|]")[^"]*(?:""[^"]*)*"')
"""A value in quotes. The quote in `5" disc` opens none."""

_SPELLED_OUT = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_COMMA_BETWEEN_DIGITS = re.compile(r",(?<=\d,)(?=\d)")


def checked_delimiter(delimiter: str) -> str:
    """The character that the user means."""
    delimiter = _SPELLED_OUT.get(delimiter, delimiter)
    if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0':
        raise InputError(f"The delimiter must be one ASCII character, tab or space; got {delimiter!r}.")
    return delimiter


def find_delimiter(name: str, text: Iterable[str]) -> str:
    """The delimiter that most of the first lines have. A space stands for any run of whitespace."""
    lines = _first_lines(text)
    if _is_one_column_with_commas(lines):
        note(f"{name} was read as one column with decimal commas. If it has two, add --delimiter comma.")
        return ";"
    body = _without_decimal_commas(lines)[len(lines) // 3 :][-12:]  # past any title
    found = [sign for sign in "\t;|," if 2 * sum(sign in line for line in body) >= max(len(body), 1)]
    if not found:
        return " " if _is_spaced(name, body) else ","
    if len(found) > 1:
        return max(found, key=lambda sign: _regularity(lines, sign))
    return " " if found == ["\t"] and _is_aligned(lines) else found[0]


def _first_lines(text: Iterable[str]) -> list[str]:
    """Without comments and empty lines, and with an `x` for each quoted value."""
    stripped = (line[: 2**18].strip(" \r\n") for line in text)
    wanted = (line for line in stripped if line and not line.startswith("# "))
    lines = take_head(wanted, lambda line: len(line) > 300)
    return QUOTED.sub("x", "\n".join(lines)).split("\n")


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

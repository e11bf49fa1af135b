"""How numbers and missing values are written, and which decimal mark a table uses."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import filterfalse

MISSING = ["NA", "N/A", "n/a", "N/a", "#N/A", "#NA", "<NA>", "NaN", "nan", "NULL", "null", "\\N", "?"]
"""Missing in any column."""
MISSING_NUMBER = re.compile(
    r"None|(?i:n[./]?a\.?|[-+]?nan|null|missing|not available|#n/a|#nv|<na>)|\\N|[-–—]+|[.?]"
)
"""Missing among numbers only. Among text, "-" may be a negative test and "None" a treatment."""
THOUSANDS_GAP = "[ '’\xa0\u2009\u202f]"


def _number_pattern(decimal: str, thousands: str) -> str:
    grouped = rf"[1-9][0-9]{{0,2}}(?:(?:{thousands}[0-9]{{3}})+|(?:{THOUSANDS_GAP}[0-9]{{3}})+)"
    digits = rf"(?:[0-9]+|{grouped})(?:{decimal}[0-9]*)?|{decimal}[0-9]+"
    return rf"(?:[-+−]?(?:{digits})(?:[eE][-+]?[0-9]+)?|[-+]?(?i:inf|infinity))"


WITH_POINT, WITH_COMMA = _number_pattern(r"\.", ","), _number_pattern(",", r"\.")
FRACTION = {mark: re.compile(rf"-?[0-9]+[{mark}][0-9]+(?:[eE][-+]?[0-9]+)?") for mark in ".,"}
"""A number with this decimal mark, as programs write it."""

_NUMBER = re.compile(f"(?:{WITH_POINT}|{WITH_COMMA})(?: ?%)?")
_ONLY_WITH = {
    ".": re.compile(f"(?m)^(?!{WITH_COMMA}$){WITH_POINT}$"),
    ",": re.compile(f"(?m)^(?!{WITH_POINT}$){WITH_COMMA}$"),
}


def is_number(cell: str | None) -> bool:
    """Whether a cell is a number with either decimal mark."""
    return cell is not None and _NUMBER.fullmatch(cell) is not None


def is_word(cell: str | None) -> bool:
    """Whether a cell is neither a number nor a way of saying that one is missing."""
    return cell is not None and not _NUMBER.fullmatch(cell) and not MISSING_NUMBER.fullmatch(cell)


def is_genotype(cell: str) -> bool:
    """Whether a cell is pairs of one letter, as `Aa` and `AaBb` are, whose capitals carry the meaning."""
    return re.fullmatch(r"(?i)(?:([a-z])[/|]?\1 ?)+", cell) is not None


def holds_numbers(cells: Sequence[str | None]) -> bool:
    """Whether there are more numbers than words."""
    others = list(filterfalse(_NUMBER.fullmatch, filter(None, cells)))
    return len(cells) - cells.count(None) - len(others) > sum(map(is_word, others))


def marks_shown(cells: Iterable[str | None]) -> set[str]:
    """The decimal marks that these cells prove to be in use: `0,5` shows the comma, and `1,234` nothing."""
    text = "\n".join(filter(None, cells))
    possible = [
        mark for mark, other in (".,", ",.") if mark in text or re.search(rf"\{other}\d{{3}}\{other}", text)
    ]
    return {mark for mark in possible if _ONLY_WITH[mark].search(text)}


@dataclass(frozen=True)
class Decimals:
    """What is known of a table's decimal mark."""

    delimiter: str | None
    """None for a workbook."""
    declared: str | None
    """The user's "point" or "comma"."""
    shown: set[str]
    """The marks that the table's cells show."""

    @property
    def mark(self) -> str | None:
        """The mark of the table as a whole, or None if each column must show its own."""
        return self.mark_for(".", set()) or self.mark_for(",", set())

    def mark_for(self, sign: str, shown_in_column: set[str]) -> str | None:
        """The decimal mark by which to read `1.234` (sign ".") or `1,234`. None if nothing settles it."""
        if sign == "." and self.delimiter is None:  # a workbook's number cells
            return "."
        if self.declared:
            return "." if self.declared == "point" else ","
        point_is_usual = sign == "." and self.delimiter != ";"
        if point_is_usual and not shown_in_column and self.shown == {","}:
            return None  # another column's `1,2` may be a list
        marks = shown_in_column or self.shown
        if len(marks) == 1:
            return next(iter(marks))
        return "." if point_is_usual else None

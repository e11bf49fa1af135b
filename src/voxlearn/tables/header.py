"""Which of a table's first rows holds the names, if any does."""

import re
import statistics
from itertools import pairwise

from voxlearn.tables.grid import TextRow
from voxlearn.tables.ids import is_id_name
from voxlearn.tables.values import holds_numbers, is_number, is_word

_MOST_COLUMNS = 200
_BASE_UNIT = (
    r"(?:[kcdmµμunp]?(?:m|l|g|s|mol|hz|gy|bq|pa|v|u)|mmhg|hu|suv|cc|min|h|d|days?|weeks?|months?|y|yrs?|years?"
    r"|px|pixels?|voxels?|bpm|deg|rad|db|iu|a\.?u\.?|ratio|units?|%|°c?|1)(?:\^?-?[23²³])?"
)
_UNIT = re.compile(rf"(?i)\(.*\)|\[.*\]|[-–—:]+|{_BASE_UNIT}(?:[/·* ]{_BASE_UNIT})*")


def find_header(head: list[TextRow], attached: list[bool], choice: str | None) -> tuple[int, bool]:
    """The row at which the table starts, and whether it holds names.

    `attached` marks the rows that are as long as the data and have no empty row below them. `choice` is the
    user's yes or no.
    """
    head = [row[:_MOST_COLUMNS] for row in head]
    later = head[max(len(head) // 2, min(1, len(head) - 1)) :]
    numeric = _numeric_columns(later)
    usual = statistics.median_high(map(_breadth, later))
    if choice != "no" and (candidates := _rows_of_names(head, numeric, usual)):
        return max(candidates, key=lambda at: (attached[at], *_likeness_to_names(head[at]))), True
    start = next((index for index, row in enumerate(head) if not is_lone_text(row)), 0)
    if choice:
        return start, choice == "yes"
    return start, _are_names(head[start], head[start + 1 :], numeric)


def is_units(row: TextRow, below: list[TextRow]) -> bool:
    """Whether the row under the names gives units, as opposed to a first case whose values are missing."""
    row = row[:_MOST_COLUMNS]
    if not all(_UNIT.fullmatch(cell) and not is_number(cell) for cell in row if cell):
        return False
    return any(row[index] for index in _numeric_columns([cells[:_MOST_COLUMNS] for cells in below]))


def is_lone_text(row: TextRow) -> bool:
    """Whether a row is a title or a footnote by its shape: text in the first of several cells only."""
    return len(row) > 1 and is_word(row[0]) and not any(row[1:])


def _likeness_to_names(row: TextRow) -> tuple[int, int, bool]:
    """Names fill more cells than a title, repeat less than groups or units, and often start with an id."""
    return _breadth(row), len(set(row)), is_id_name(row[0] or "")


def _breadth(row: TextRow) -> int:
    """The filled cells. The first always counts: it is empty above a saved index."""
    return len(row) - row[1:].count(None)


def _numeric_columns(rows: list[TextRow]) -> list[int]:
    columns = enumerate(zip(*rows[:12], strict=True))
    return [index for index, cells in columns if holds_numbers(cells)]


def _rows_of_names(head: list[TextRow], numeric: list[int], usual: int) -> list[int]:
    """The rows that have words above the numbers. Without numbers, the first full row."""
    if not numeric:
        if found := [index for index, pair in enumerate(pairwise(head)) if _starts_case_list(*pair)]:
            return found[:1]
        least = max(usual, min(2, len(head[0])))
        return [next((index for index, row in enumerate(head) if _breadth(row) >= least), 0)]
    found = []
    for index, row in enumerate(head):
        cells = [row[column] for column in numeric]
        words, numbers = sum(map(is_word, cells)), sum(map(is_number, cells))
        if numbers and numbers >= words and 2 * _breadth(row) > usual:
            break
        if words > numbers and _breadth(row) >= min(2, usual):
            found.append(index)
    return found


def _starts_case_list(row: TextRow, below: TextRow) -> bool:
    pairs = zip(row, below, strict=True)
    return any(name in ("image", "Image") and re.search(r"[./\\]", cell or "") for name, cell in pairs)


def _are_names(row: TextRow, below: list[TextRow], numeric: list[int]) -> bool:
    """Judge a first row that has numbers above the numbers: years, wavelengths or pandas' 0, 1, 2."""
    if not below or len(set(row)) < len(row):
        return False
    if any(is_id_name(cell) for cell in row if cell and is_word(cell)):
        return True
    cells = [cell for index in numeric if (cell := row[index]) and is_number(cell)]
    if not cells:
        return any(is_word(row[index]) for index in numeric)
    if not all(cell.isascii() and cell.isdigit() and len(cell) < 19 for cell in cells):
        return False
    if any(is_word(row[index]) for index in numeric):
        return True
    values = [int(cell) for cell in cells]
    steps = {second - first for first, second in pairwise(values)}
    under = [cell for cells in below for index in numeric if (cell := cells[index]) and row[index]]
    fractional = 10 * sum("." in cell or "," in cell for cell in under) >= 9 * len(under) > 0
    if row[0] is None:
        return fractional or steps <= {1}
    if any(map(is_word, row)):
        return (fractional and len(values) > 2) or (len(values) > 3 and len(steps) == 1 and min(steps) > 0)
    return values == list(range(len(row))) and (len(row) > 5 or (fractional and len(row) > 1))

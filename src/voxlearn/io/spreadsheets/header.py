"""Which of a table's first rows holds the names, if any does."""

import re
import statistics
from itertools import pairwise

from voxlearn.io.spreadsheets.grid import Row
from voxlearn.io.spreadsheets.spelling import holds_numbers, is_number, is_word
from voxlearn.tables.ids import is_id_name

_COLUMNS_JUDGED = 200
_BASE_UNIT = (
    r"(?:[kcdmµμunp]?(?:m|l|g|s|mol|hz|gy|bq|pa|v|u)|mmhg|hu|suv|cc|min|h|d|days?|weeks?|months?|y|yrs?|years?"
    r"|px|pixels?|voxels?|bpm|deg|rad|db|iu|a\.?u\.?|ratio|units?|%|°c?|1)(?:\^?-?[23²³])?"
)
_UNIT = re.compile(rf"(?i)\(.*\)|\[.*\]|[-–—:]+|{_BASE_UNIT}(?:[/·* ]{_BASE_UNIT})*")


def find_header(head: list[Row], attached: list[bool], choice: str | None) -> tuple[int, bool]:
    """The row at which the table starts, and whether it holds names.

    `attached` marks the rows that are as long as the data and have no empty row below them. `choice` is the
    user's "yes" or "no".
    """
    head = [row[:_COLUMNS_JUDGED] for row in head]
    data = head[len(head) // 2 :][-12:]
    numeric = _numeric_columns(data)
    usual_breadth = statistics.median_high(map(_breadth, data))
    if choice != "no":
        if not numeric:
            return _header_among_text(head, usual_breadth), True
        if candidates := _words_above_numbers(head, numeric, usual_breadth):
            best = max(candidates, key=lambda index: (attached[index], *_likeness_to_names(head[index])))
            return best, True
    start = next((index for index, row in enumerate(head) if not is_title(row)), 0)
    return start, choice == "yes" if choice else _are_numeric_names(head[start], head[start + 1 :], numeric)


def is_units(row: Row, below: list[Row]) -> bool:
    """Whether the row under the names gives units, as opposed to a first case whose values are missing."""
    if not all(_UNIT.fullmatch(cell) and not is_number(cell) for cell in row if cell):
        return False
    return any(row[index] for index in _numeric_columns([cells[:_COLUMNS_JUDGED] for cells in below[:12]]))


def is_title(row: Row) -> bool:
    """Whether a row has text in the first of several cells, and nothing else."""
    return len(row) > 1 and is_word(row[0]) and not any(row[1:])


def without_last_titles(head: list[Row]) -> list[Row]:
    """Drop what look like a short file's footnotes, which would mislead the search for its header."""
    end = len(head)
    while end > 2 and is_title(head[end - 1]):
        end -= 1
    return head[:end] if any(head[end - 1][1:]) else head


def _likeness_to_names(row: Row) -> tuple[int, int, bool]:
    """Names fill more cells than a title, repeat less than groups or units, and often start with an id."""
    return _breadth(row), len(set(row)), is_id_name(row[0] or "")


def _breadth(row: Row) -> int:
    """How many cells are filled. The first always counts: it is empty above a saved index."""
    return len(row) - row[1:].count(None)


def _numeric_columns(rows: list[Row]) -> list[int]:
    return [index for index, cells in enumerate(zip(*rows, strict=True)) if holds_numbers(cells)]


def _header_among_text(head: list[Row], usual_breadth: int) -> int:
    """In a table without numbers: the row with `image` above a path, or else the first full row."""
    for index, (row, below) in enumerate(pairwise(head)):
        for name, cell in zip(row, below, strict=True):
            if name in ("image", "Image") and re.search(r"[./\\]", cell or ""):
                return index
    least = max(usual_breadth, min(2, len(head[0])))
    return next((index for index, row in enumerate(head) if _breadth(row) >= least), 0)


def _words_above_numbers(head: list[Row], numeric: list[int], usual_breadth: int) -> list[int]:
    """The rows above the data that have mostly words in the numeric columns."""
    found = []
    for index, row in enumerate(head):
        cells = [row[column] for column in numeric]
        words, numbers = sum(map(is_word, cells)), sum(map(is_number, cells))
        if numbers and numbers >= words and 2 * _breadth(row) > usual_breadth:
            break
        if words > numbers and _breadth(row) >= min(2, usual_breadth):
            found.append(index)
    return found


def _are_numeric_names(row: Row, below: list[Row], numeric: list[int]) -> bool:
    """Whether a first row with numbers in it holds names: years, wavelengths or pandas' 0, 1, 2."""
    if not below or len(set(row)) < len(row):
        return False
    if any(is_id_name(cell) for cell in row if cell and is_word(cell)):
        return True
    cells = [cell for index in numeric if (cell := row[index]) and is_number(cell)]
    if not all(cell.isdigit() and len(cell) < 19 for cell in cells):
        return False
    if any(is_word(row[index]) for index in numeric):
        return True
    if not cells:
        return False
    values = [int(cell) for cell in cells]
    steps = {second - first for first, second in pairwise(values)}
    under = [cell for later in below for index in numeric if (cell := later[index]) and row[index]]
    above_fractions = 10 * sum("." in cell or "," in cell for cell in under) >= 9 * len(under) > 0
    if row[0] is None:  # the corner above a saved index
        return above_fractions or steps <= {1}
    if any(map(is_word, row)):
        rise_evenly = len(steps) == 1 and min(steps) > 0
        return (above_fractions and len(values) > 2) or (rise_evenly and len(values) > 3)
    return values == list(range(len(row))) and (len(row) > 5 or (above_fractions and len(row) > 1))

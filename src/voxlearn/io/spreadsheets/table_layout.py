"""Finding the names and the data among titles, units, totals and footnotes.

Whatever is left out is named in a note, and a row that does not fit the names is an error.
"""

import re
import statistics
from collections import Counter
from itertools import pairwise, takewhile, zip_longest

import numpy as np
import pandas as pd

from voxlearn.io.spreadsheets.formats import Hints
from voxlearn.io.spreadsheets.sheets import (
    MOST_FOOTER_ROWS,
    CellSheet,
    Row,
    Sheet,
    check_size,
    filled,
    note_left_out,
    used_columns,
)
from voxlearn.runtime.errors import FileFormatError
from voxlearn.runtime.messages import note, warn
from voxlearn.tables.columns import is_id_name
from voxlearn.tables.spelling import holds_numbers, is_number, is_word

_COLUMNS_JUDGED = 200
_BASE_UNIT = (
    r"(?:[kcdmµμunp]?(?:m|l|g|s|mol|hz|gy|bq|pa|v|u)|mmhg|hu|suv|cc|min|h|d|days?|weeks?|months?|y|yrs?|years?"
    r"|px|pixels?|voxels?|bpm|deg|rad|db|iu|a\.?u\.?|ratio|units?|%|°c?|1)(?:\^?-?[23²³])?"
)
_UNIT = re.compile(rf"(?i)\(.*\)|\[.*\]|[-–—:]+|{_BASE_UNIT}(?:[/·* ]{_BASE_UNIT})*")
_ABOVE_FEATURE_NAMES = re.compile(r"(?i)(feature|variable|gene|measure|parameter)s?[ _]?(name)?")
_TOTAL = re.compile(r"(?i)((grand |sub)?totals?|sum|summe|gesamt|mean|average|avg|median)[.:]?")
_SUMMARY = re.compile(rf"{_TOTAL.pattern}|(sd|std|stdev|min|max)[.:]?")
_PROSE = re.compile(r"[#*†`].*|\w+: .*|\S+( \S+){3,}")


def names_and_body(sheet: Sheet, hints: Hints) -> tuple[list[str], pd.DataFrame]:
    """Split a sheet into its columns' names and its rows of data."""
    head = without_last_titles(sheet.padded_head())
    start, has_names = _find_header(head, _attached(sheet, len(head)), hints.header)
    note_left_out(sheet.name, sheet.numbers[:start], "above the table")
    if not has_names:
        if hints.header is None and any(map(is_word, head[start])):
            note(f'The first row of {sheet.name} was read as data. If it holds names, add `header="yes"`.')
        return _unnamed_body(sheet, start, hints)
    if hints.header is None and holds_numbers(head[start][1:]):
        note(f'The first row of {sheet.name} was read as names. If it is data, add `header="no"`.')
    names = _with_groups(sheet.head[start], sheet.head[start - 1] if start else [])
    if len(head) > start + 2 and _is_units(head[start + 1], head[start + 2 :]):
        start += 1
        note_left_out(sheet.name, [sheet.numbers[start]], "as units")
    return _named_body(sheet, start + 1, names, hints)


def transposed(sheet: Sheet) -> Sheet:
    """The sheet's columns as rows, without its titles and footnotes."""
    start = len(list(takewhile(_is_title, sheet.padded_head()[:-1])))
    note_left_out(sheet.name, sheet.numbers[:start], "above the table")
    top, below = sheet.head[start], without_footnotes(sheet.name, sheet.body(start)).iloc[1:]
    if _has_row_names(sheet, below, len(top)):
        top = ["id", *top]
    top, below = _lined_up(sheet, top, below)
    if _ABOVE_FEATURE_NAMES.fullmatch(top[0] or ""):
        top[0] = "id"
    check_size(sheet.name, len(top), len(below) + 1)
    cells = np.vstack([np.array(top, object), below.to_numpy()])
    return CellSheet(sheet.name, cells.T, sheet.delimiter, sheet.decimals.declared)


def _unnamed_body(sheet: Sheet, start: int, hints: Hints) -> tuple[list[str], pd.DataFrame]:
    convertible = () if hints.text else range(len(sheet.head[start]))
    body = without_footnotes(sheet.name, sheet.body(start, convertible))
    used = used_columns(body)
    usual_length = int(np.bincount(np.minimum(sheet.lengths[body.index], used.stop)).argmax())
    _check_lengths(sheet, body, usual_length)
    return [f"column_{index + 1}" for index in range(len(used))], body.iloc[:, used.start : used.stop]


def _named_body(sheet: Sheet, start: int, names: Row, hints: Hints) -> tuple[list[str], pd.DataFrame]:
    convertible: list[int] = []  # ids such as 1.1 and 1.10 must stay text, so each column's name must be sure
    if all(len(row) == len(names) for row in sheet.head[start : start + 1]):
        convertible = [index for index, name in enumerate(names) if name and not is_id_name(name)]
    body = without_footnotes(sheet.name, sheet.body(start, () if hints.text else convertible))
    if not hints.transpose:
        body = _without_totals(sheet.name, _without_repeats(sheet.name, body, names))
    if not len(body):
        raise FileFormatError(f"{sheet.name} has column names but no rows.")
    if _has_row_names(sheet, body, len(names)):
        names = [None, *names]
    names, body = _lined_up(sheet, names, body)
    ((name, count),) = Counter(filter(None, names)).most_common(1) or [("", 0)]
    if count > 1:
        raise FileFormatError(
            f"{sheet.name} has several columns called {name!r}. Give each its own name, "
            'or add `header="no"` if the first row is data.'
        )
    return [name or f"Unnamed: {index}" for index, name in enumerate(names)], body


def _has_row_names(sheet: Sheet, body: pd.DataFrame, header_length: int) -> bool:
    """R writes no name above its row names, so that every row is one longer than the header."""
    if body.shape[1] != header_length + 1 or (sheet.lengths[body.index] <= header_length).any():
        return False
    if body[header_length].isna().all() or body[0].nunique() < len(body):
        return False
    # Between commas, an unquoted decimal comma in each row looks the same. So the rows must be numbered.
    names = list(map(str, body[0].head(60)))
    is_numbered = names[0] == "1" and all(map(str.isdecimal, names)) and names == sorted(names, key=int)
    return sheet.delimiter != "," or is_numbered


def _lined_up(sheet: Sheet, names: Row, body: pd.DataFrame) -> tuple[Row, pd.DataFrame]:
    """A column for each name and the reverse, less those that have neither a name nor a value."""
    names_end = max(index for index, name in enumerate(names) if name) + 1
    _check_lengths(sheet, body, names_end + used_columns(body.iloc[:, names_end : len(names)]).stop)
    kept = {index: name for index, name in enumerate(names[: body.shape[1]]) if name or body[index].count()}
    return list(kept.values()), body[list(kept)]


def _check_lengths(sheet: Sheet, body: pd.DataFrame, expected: int) -> None:
    """Refuse a row that is short, or has values past the last name: its cells may have slipped."""
    lengths = sheet.lengths[body.index]
    wrong = (lengths < expected) | body.iloc[:, expected:].notna().to_numpy(bool).any(axis=1)
    if not wrong.any():
        return
    row = wrong.argmax()
    if len(body) > 2 and (np.diff(lengths[-3:]) == 1).all():
        advice = "If it is one triangle of a dissimilarity matrix, add `distances=True`."
    elif lengths[row] < expected:
        advice = "A value is missing with its delimiter, or the file is cut short."
    else:
        advice = f"A value that holds {sheet.delimiter!r} must be in quotes."
    raise FileFormatError(
        f"{sheet.name}, row {body.index[row]} has {lengths[row]} values where {expected} are expected. "
        + advice
    )


def _without_repeats(file: str, body: pd.DataFrame, names: Row) -> pd.DataFrame:
    """Leave out the further headers of files that were put end to end."""
    words = [(index, name) for index, name in enumerate(names[: body.shape[1]]) if is_word(name)]
    repeats = np.full(len(body), len(words) > 1)
    for index, name in words:
        repeats &= body[index].to_numpy() == name
        if not repeats.any():
            break
    if not repeats.any():
        return body
    note(f"{file} repeats its header, first in row {body.index[repeats][0]}. The repeats were left out.")
    return body[~repeats]


# The header


def _find_header(head: list[Row], attached: list[bool], choice: str | None) -> tuple[int, bool]:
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
    start = next((index for index, row in enumerate(head) if not _is_title(row)), 0)
    return start, choice == "yes" if choice else _are_numeric_names(head[start], head[start + 1 :], numeric)


def _is_units(row: Row, below: list[Row]) -> bool:
    """Whether the row under the names gives units, as opposed to a first case whose values are missing."""
    if not all(_UNIT.fullmatch(cell) and not is_number(cell) for cell in row if cell):
        return False
    return any(row[index] for index in _numeric_columns([cells[:_COLUMNS_JUDGED] for cells in below[:12]]))


def _is_title(row: Row) -> bool:
    """Whether a row has text in the first of several cells, and nothing else."""
    return len(row) > 1 and is_word(row[0]) and not any(row[1:])


def without_last_titles(head: list[Row]) -> list[Row]:
    """Drop what look like a short file's footnotes, which would mislead the search for its header."""
    end = len(head)
    while end > 2 and _is_title(head[end - 1]):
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


def _attached(sheet: Sheet, count: int) -> list[bool]:
    """Which of the first rows are as long as the data, and have no empty row below them."""
    rows, numbers = sheet.head[:count], sheet.numbers[:count]
    steps = [below - number for number, below in pairwise(numbers)] + [1]
    return [step == 1 and len(row) == len(rows[-1]) for row, step in zip(rows, steps, strict=True)]


def _with_groups(names: Row, above: Row) -> Row:
    """Tell repeated names apart by the row of groups above them: `T1 mean`, `T2 mean`."""
    if filled(above) < 2:
        return names
    counts, group, grouped = Counter(names), None, []
    for name, cell in zip_longest(names, above[: len(names)]):
        group = cell or group
        grouped.append(f"{group} {name}" if name and group and counts[name] > 1 else name)
    return grouped


# The footer


def without_footnotes(file: str, body: pd.DataFrame) -> pd.DataFrame:
    """Leave out the lines of prose below a table of several columns."""
    lines = []
    for position in range(1, len(body))[::-1][:MOST_FOOTER_ROWS]:
        cells = body.iloc[position].dropna()
        if len(cells) != 1 or not is_word(str(cells.iloc[0])):
            break
        lines.append(cells.iloc[0])
    end, numbers = len(body) - len(lines), body.index
    if not lines or body.iloc[end - 1].count() < 2 or body.iloc[end:, used_columns(body).start].hasnans:
        return body
    usual_step = numbers[end - 1] - numbers[end - 2] if end > 1 else 1
    is_set_apart = numbers[end] - numbers[end - 1] > usual_step
    if not all(_PROSE.fullmatch(line) or (is_set_apart and " " in line) for line in lines):
        return body
    note_left_out(file, numbers[end:].tolist(), "below the table")
    return body.iloc[:end]


def _without_totals(file: str, body: pd.DataFrame) -> pd.DataFrame:
    """Leave out last rows such as `Total` or `Mean`, which would pass for one more patient."""
    last_rows = (body.iloc[position].dropna() for position in range(2, len(body))[::-1][:MOST_FOOTER_ROWS])
    rows = list(takewhile(_is_summary, last_rows))[::-1]
    above = body.iloc[: len(body) - len(rows)]
    if not any(_is_total(row, above) for row in rows):
        return body
    labels = ", ".join(row.iloc[0] for row in rows)
    warn(f"{file} ends with a summary from row {rows[0].name} on ({labels}), which was left out.")
    return above


def _is_summary(row: pd.Series) -> bool:
    if row.empty or not _SUMMARY.fullmatch(str(row.iloc[0])):
        return False
    rest = list(map(str, row.iloc[1:]))
    return any(map(is_number, rest)) and not any(map(is_word, rest))


def _is_total(row: pd.Series, above: pd.DataFrame) -> bool:
    """Among categories, `total` may be a kind of surgery. There the numbers must bear the label out."""
    label, cells = row.iloc[0], above[row.index[0]]
    if not _TOTAL.fullmatch(label):
        return False
    among_categories = not cells.is_unique and any(map(is_word, cells.head(100)))
    if not among_categories or len(row) < above.iloc[0].count():
        return True
    checks = [_adds_up(cell, above[index]) for index, cell in row.iloc[1:21].items() if is_number(str(cell))]
    return 2 * sum(checks) > len(checks) and not (cells == label).any()


def _adds_up(cell: object, column: pd.Series) -> bool:
    """Whether a number is the sum, mean or median of its column."""
    values = pd.to_numeric(
        pd.Series([str(each).replace(",", ".") for each in (*column, cell)]), errors="coerce"
    )
    summaries = values.iloc[:-1].dropna().agg(["sum", "mean", "median"])
    return bool(np.isclose(summaries, values.iloc[-1], rtol=0.005).any())

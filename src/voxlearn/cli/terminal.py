"""Tables on the terminal."""

from voxlearn.runtime.formatting import Column, to_columns, to_text
from voxlearn.runtime.results import Row

_MOST_ROWS = 40
_GAP = 3  # between columns
_LONGEST_TEXT = 30  # what is longer may wrap


def print_table(rows: list[Row]) -> None:
    """Print the first rows under their column names, in several parts if they are too wide for one."""
    if not rows:
        return
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    console = Console()
    if not console.is_terminal:
        console.width = 200  # a log or a pipe has no edge to fold at
    for columns in _parts(to_columns(rows[:_MOST_ROWS]), console.width):
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
        for column in columns:
            table.add_column(
                Text(column.name), justify="right" if column.numeric else "left", overflow="fold"
            )
        for cells in zip(*(column.cells for column in columns), strict=True):
            table.add_row(*(Text(to_text(cell)) for cell in cells))
        console.print(table, new_line_start=True)
    if len(rows) > _MOST_ROWS:
        print(f"and {len(rows) - _MOST_ROWS:,} more rows")


def _parts(columns: list[Column], width: int) -> list[list[Column]]:
    """Runs of columns that fit the width, each led by the first column, which names the rows."""
    first, *others = columns
    parts = [[first]]
    for column in others:
        if len(parts[-1]) > 1 and sum(map(_width, [*parts[-1], column])) - _GAP > width:
            parts.append([first])
        parts[-1].append(column)
    return parts


def _width(column: Column) -> int:
    return _GAP + min(_LONGEST_TEXT, max(len(to_text(cell)) for cell in (column.name, *column.cells)))

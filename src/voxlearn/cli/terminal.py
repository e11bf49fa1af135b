"""Tables on the terminal."""

from numbers import Number

from voxlearn.runtime.plain import to_text
from voxlearn.runtime.results import Row

_MOST_ROWS = 40


def print_table(rows: list[Row]) -> None:
    """Print the first rows under their column names, with numbers to the right."""
    if not rows:
        return
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for name, value in rows[0].items():
        table.add_column(
            Text(name), justify="right" if isinstance(value, Number) else "left", overflow="fold"
        )
    for row in rows[:_MOST_ROWS]:
        table.add_row(*(Text(to_text(row.get(name))) for name in rows[0]))
    if len(rows) > _MOST_ROWS:
        table.caption = f"and {len(rows) - _MOST_ROWS:,} more"
    console = Console()
    if not console.is_terminal:
        console.width = 200  # a log or a pipe has no edge to fold at
    console.print(table)

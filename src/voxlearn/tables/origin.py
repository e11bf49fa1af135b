"""Where a table came from, kept in `DataFrame.attrs` for messages and relative paths."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

PATH = "voxlearn.path"


def table_name(table: "pd.DataFrame") -> str:
    """The file's name without its folder, for messages and reports."""
    return Path(table.attrs[PATH]).name if PATH in table.attrs else "the table"


def table_folder(table: "pd.DataFrame") -> Path:
    """The folder that the table's relative paths start from: its file's, or else the working folder."""
    return Path(table.attrs[PATH]).parent if PATH in table.attrs else Path.cwd()


def has_header(table: "pd.DataFrame") -> bool:
    """False if the names `column_1`, `column_2`, ... were made up, for an array or a file without names."""
    return not all(str(name).removeprefix("column_").isdigit() for name in table.columns)


def row_place(table: "pd.DataFrame", position: int) -> str:
    """Words that lead the user to the row at `position`."""
    return f"row {position + 1}"

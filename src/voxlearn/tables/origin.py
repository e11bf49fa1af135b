"""Where a table came from, kept in `DataFrame.attrs` for messages and relative paths."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from voxlearn.runtime.messages import private_name

if TYPE_CHECKING:
    import pandas as pd

# The values are strings, because pandas copies `attrs` deeply in every operation.
_PATH, _ROWS, _TEXT = "voxlearn.path", "voxlearn.rows", "voxlearn.text"


def remember_path(table: "pd.DataFrame", path: Path) -> None:
    """Keep the file that the table was read from."""
    table.attrs[_PATH] = str(path.absolute())


def table_path(table: "pd.DataFrame") -> Path | None:
    """The file that the table was read from, if any."""
    return Path(table.attrs[_PATH]) if _PATH in table.attrs else None


def table_name(table: "pd.DataFrame") -> str:
    """The file's name without its folder, for messages and reports."""
    return private_name(path.name) if (path := table_path(table)) else "the table"


def table_folder(table: "pd.DataFrame") -> Path:
    """The folder that the table's relative paths start from: its file's, or else the working folder."""
    return path.parent if (path := table_path(table)) else Path.cwd()


def has_header(table: "pd.DataFrame") -> bool:
    """False if the names `column_1`, `column_2`, ... were made up, for an array or a file without names."""
    return not all(str(name).removeprefix("column_").isdigit() for name in table.columns)


def declare_text(table: "pd.DataFrame", names: Sequence[str]) -> None:
    """Keep the names of the columns that the user asked to keep as text."""
    table.attrs[_TEXT] = json.dumps(names)


def declared_text(table: "pd.DataFrame") -> list[str]:
    """The columns that the user asked to keep as text."""
    return json.loads(table.attrs.get(_TEXT, "[]"))


def remember_rows(table: "pd.DataFrame", numbers: NDArray[np.int64]) -> None:
    """Keep each row's number in the file, as the positions at which the offset changes."""
    offsets = numbers - np.arange(len(numbers))
    changes = np.flatnonzero(np.diff(offsets, prepend=-1))
    table.attrs[_ROWS] = json.dumps([len(numbers), changes.tolist(), offsets[changes].tolist()])


def forget_rows(table: "pd.DataFrame") -> None:
    """For a table whose rows are no longer in the file's order."""
    table.attrs.pop(_ROWS, None)


def row_place(table: "pd.DataFrame", position: int) -> str:
    """Where the row at `position` is, as a spreadsheet counts if the rows are still the file's."""
    length, changes, offsets = json.loads(table.attrs.get(_ROWS, "[0, [], []]"))
    if length != len(table) or table.index[position] != position:
        return f"data row {position + 1}"
    number = position + offsets[np.searchsorted(changes, position, side="right") - 1]
    return f"row {number}" + (f" (data row {position + 1})" if number != position + 1 else "")

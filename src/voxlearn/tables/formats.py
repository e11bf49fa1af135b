"""What a file's name says of its format. Nothing here imports pandas."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from voxlearn.runtime.errors import OutputError
from voxlearn.runtime.outputs import PathLike

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import NDArray

TableLike: TypeAlias = "PathLike | pd.DataFrame | NDArray[Any]"

_TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat", ".data")
_BINARY = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".parquet", ".pq")
_WRITTEN = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".xlsx", ".parquet")


def is_table(source: object) -> bool:
    """Whether `source` is a DataFrame or a path named like a table, as opposed to an image or a folder."""
    if not isinstance(source, str | os.PathLike):
        return hasattr(source, "columns") and hasattr(source, "iloc")
    path = Path(source)
    return path.name.lower().removesuffix(".gz").endswith(_TEXT + _BINARY) and not path.is_dir()


def check_table_output(path: PathLike) -> str:
    """Refuse, before any long work, a name that `write_table` cannot write. Returns the name's ending."""
    if Path(path).is_dir():
        raise OutputError(f"{path} is a folder. Name a file for the table, such as {Path(path, 'table.csv')}.")
    for ending in _WRITTEN:
        if Path(path).name.lower().endswith(ending):
            return ending
    raise OutputError(f"Cannot write a table as {path}. End the name in one of {', '.join(_WRITTEN)}.")

"""Reading and writing tables."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from voxlearn.runtime.errors import FileFormatError
from voxlearn.runtime.outputs import PathLike, replacing
from voxlearn.tables.formats import TableLike, check_table_output
from voxlearn.tables.origin import PATH
from voxlearn.tables.record import RECORD


def read_table(path: PathLike) -> pd.DataFrame:
    """Read a table."""
    path = Path(path)
    if not path.is_file():
        raise FileFormatError(f"{path} does not exist.")
    if ".csv" in path.suffixes:
        table = pd.read_csv(path)
    else:
        table = as_table(np.loadtxt(path, ndmin=2))
    table.attrs[PATH] = str(path.absolute())
    if (sidecar := Path(f"{path}.voxlearn.json")).exists():
        table.attrs[RECORD] = sidecar.read_text()
    return table


def as_table(source: TableLike) -> pd.DataFrame:
    """A path, DataFrame or array as a DataFrame with text names for its columns and rows numbered from 0."""
    if isinstance(source, str | os.PathLike):
        return read_table(source)
    if isinstance(source, pd.DataFrame):
        return source.rename(columns=str).reset_index(drop=True)
    return pd.DataFrame(source).rename(columns=lambda index: f"column_{index + 1}")


def write_table(table: pd.DataFrame, path: PathLike) -> None:
    """Write a table."""
    check_table_output(path)
    with replacing(path) as temporary:
        table.to_csv(temporary, index=False)
    if RECORD in table.attrs:
        Path(f"{path}.voxlearn.json").write_text(table.attrs[RECORD])

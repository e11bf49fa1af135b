"""What a file's name, and its user, say of its format. Nothing here imports pandas."""

import os
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from voxlearn.io.bids import is_bids
from voxlearn.runtime.checks import check_choice
from voxlearn.runtime.errors import OutputError, import_extra
from voxlearn.runtime.outputs import PathLike

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import NDArray

TableLike: TypeAlias = "PathLike | pd.DataFrame | NDArray[Any]"

_TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat", ".data")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_READ = (*_TEXT, *_WORKBOOKS, ".parquet", ".pq")
_WRITTEN = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".xlsx", ".parquet")


@dataclass(frozen=True, kw_only=True)
class Hints:
    """How a table's file is laid out, where that cannot be detected.

    Parameters
    ----------
    sheet
        The sheet to read from a workbook that has several.
    transpose
        The file has a column for each case, instead of a row.
    header
        Whether the first row holds names. By default its content decides.
    delimiter
        What separates the values: a character, `tab` or `space`. By default the content decides.
    decimal
        The decimal mark, where `1,234` could be read either way.
    encoding
        The text encoding, such as `cp1250`, if it is not UTF-8, UTF-16 or Windows-1252.
    missing
        Further words that stand for a missing value, such as `pending` or `999`.
    text
        Columns to keep as text although they look like numbers.
    """

    sheet: str | None = None
    transpose: bool = False
    header: Literal["yes", "no"] | None = None
    delimiter: str | None = None
    decimal: Literal["point", "comma"] | None = None
    encoding: str | None = None
    missing: tuple[str, ...] = ()
    text: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if isinstance(self.header, bool):
            object.__setattr__(self, "header", "yes" if self.header else "no")
        for option in ("missing", "text"):  # one word, or a list of any kind
            words = getattr(self, option)
            object.__setattr__(self, option, (words,) if isinstance(words, str) else tuple(map(str, words)))
        check_choice("header", self.header, ("yes", "no", None))
        check_choice("decimal", self.decimal, ("point", "comma", None))


def is_table(source: object) -> bool:
    """Whether `source` is a DataFrame, a path named like a table, or a BIDS folder, which is a case list."""
    if not isinstance(source, str | os.PathLike):
        return hasattr(source, "columns") and hasattr(source, "iloc")
    path = Path(source)
    return is_bids(path) if path.is_dir() else _plain_name(path).endswith(_READ)


def is_workbook(source: object) -> bool:
    """Whether `source` is a path named like a workbook."""
    return isinstance(source, str | os.PathLike) and _plain_name(Path(source)).endswith(_WORKBOOKS)


def check_table_output(path: PathLike) -> str:
    """Refuse, before any long work, a name that `write_table` cannot write. Returns the name's ending."""
    if Path(path).is_dir():
        raise OutputError(
            f"{path} is a folder. Name a file for the table, such as {Path(path, 'table.csv')}."
        )
    for ending in _WRITTEN:
        if Path(path).name.lower().endswith(ending):
            if ending == ".parquet":
                require_pyarrow(Path(path).name)
            return ending
    raise OutputError(f"Cannot write a table as {path}. End the name in one of {', '.join(_WRITTEN)}.")


def require_pyarrow(name: str) -> list[ModuleType]:
    """`pyarrow` and `pyarrow.parquet`, or an error that says how to install them."""
    purpose = f"{name}, as a Parquet file,"
    return [
        import_extra(module, extra="parquet", purpose=purpose) for module in ("pyarrow", "pyarrow.parquet")
    ]


def _plain_name(path: Path) -> str:
    return path.name.lower().removesuffix(".gz")

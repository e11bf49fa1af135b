"""Reading the tables of one job. Pandas is imported only once a table is read."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from voxlearn.runtime.errors import InputError
from voxlearn.tables.formats import TableLike

if TYPE_CHECKING:
    import pandas as pd

    from voxlearn.tables.matrices import Dissimilarities


@dataclass(frozen=True)
class TableReading:
    """How tables are read. Every command on tables takes these as options.

    Parameters
    ----------
    join
        Add this table's columns, such as labels, to the rows that have the same id.
    on
        The id column for `--join`. Write `ID=patient` if the second table calls it otherwise.
    sheet
        The sheet to read from a workbook that has several.
    transpose
        The file's columns are the observations.
    header
        Whether the first row holds names. By default its content decides.
    delimiter
        What separates the values: a character, `tab` or `space`. By default the content decides.
    decimal
        The decimal mark, for a file in which `1,234` could be read either way.
    encoding
        The text encoding, such as `cp1250`. By default the content decides.
    missing
        Further words that stand for a missing value, such as `pending` or `999`.
    text
        Columns to keep as text although they look like numbers.
    """

    join: Path | None = None
    on: str | None = None
    sheet: str | None = None
    transpose: bool = False
    header: Literal["yes", "no"] | None = None
    delimiter: str | None = None
    decimal: Literal["point", "comma"] | None = None
    encoding: str | None = None
    missing: tuple[str, ...] = ()
    text: tuple[str, ...] = ()

    def table(self, source: TableLike) -> "pd.DataFrame":
        """Read a table and join the second one to it."""
        from voxlearn.tables.files import as_table
        from voxlearn.tables.joins import join_tables

        if self.on and not self.join:
            raise InputError("--on names the id column for --join. Add --join TABLE, or leave --on out.")
        table = as_table(source)
        return join_tables(table, as_table(self.join), self.on) if self.join else table

    def matrix(self, source: TableLike) -> "Dissimilarities":
        """Read a dissimilarity matrix. The joined table's columns end up in its `rows`."""
        from voxlearn.tables.matrices import as_dissimilarities

        return as_dissimilarities(source)

"""Reading the tables of one job. Pandas is imported only once a table is read."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Union

from voxlearn.io.spreadsheets.formats import Hints, TableLike, is_workbook
from voxlearn.runtime.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from voxlearn.io.spreadsheets.matrices import Dissimilarities


@dataclass(frozen=True, kw_only=True)
class TableReading(Hints):
    """How tables are read. Every command on tables takes these as options.

    It also has the options that are listed under `Hints`.

    Parameters
    ----------
    join
        Add this table's columns, such as labels, to the rows that have the same id.
    on
        The id column of the join. Write `ID=patient` if the second table calls it otherwise.
    join_sheet
        The joined workbook's sheet, if the first table needs `sheet=` for itself.
    """

    join: Union[Path, "pd.DataFrame", None] = None
    on: str | None = None
    join_sheet: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.on or self.join_sheet) and self.join is None:
            raise InputError("`on=` and `join_sheet=` describe a second table. Name it with `join=`.")

    def table(self, source: TableLike) -> "pd.DataFrame":
        """Read a table and join the second one to it."""
        from voxlearn.io.spreadsheets.table_files import as_table

        first, second = self._hints()
        return self._joined(as_table(source, first), second)

    def second_table(self, source: TableLike) -> "pd.DataFrame":
        """Read a table to compare with, such as a reference: in the same way, but without the join."""
        from voxlearn.io.spreadsheets.table_files import as_table

        first, _ = self._hints()
        return as_table(source, first if is_workbook(source) else replace(first, sheet=None))

    def matrix(self, source: TableLike) -> "Dissimilarities":
        """Read a dissimilarity matrix. The joined table's columns end up in its `rows`."""
        from voxlearn.io.spreadsheets.matrices import as_dissimilarities

        first, second = self._hints()
        matrix = as_dissimilarities(source, first)
        return replace(matrix, rows=self._joined(matrix.rows, second))

    def _hints(self) -> tuple[Hints, Hints]:
        """For the first table and the joined one. A lone `sheet` goes to a joined workbook."""
        second = Hints(decimal=self.decimal, encoding=self.encoding, missing=self.missing, text=self.text)
        if is_workbook(self.join) and not self.join_sheet:
            return replace(self, sheet=None), replace(second, sheet=self.sheet)
        return self, replace(second, sheet=self.join_sheet)

    def _joined(self, table: "pd.DataFrame", hints: Hints) -> "pd.DataFrame":
        from voxlearn.io.spreadsheets.table_files import as_table
        from voxlearn.tables.joins import join_tables

        if self.join is None:
            return table
        return join_tables(table, as_table(self.join, hints), self.on)

"""`anomalies` of a table: the rows that the others do not explain."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from voxlearn.algorithms.row_outliers import FEWEST_ROWS, score_rows
from voxlearn.cases.case_lists import is_case_list
from voxlearn.exploration.point_scaling import fill_gaps
from voxlearn.images.region_table import size_and_place
from voxlearn.io.spreadsheets.formats import TableLike
from voxlearn.io.spreadsheets.table_files import as_table, input_index
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.messages import note, warn
from voxlearn.runtime.results import Result, Row
from voxlearn.tables.columns import column_roles, numeric_matrix, row_ids
from voxlearn.tables.origin import table_name, with_index

_FOR_SCANS = " For its scans, name a folder as the output, or in Python call vl.run_cohort."


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RowAnomalies(Result):
    """How unusual each row of a table is.

    Attributes
    ----------
    table
        Each row's ids, its `score`, whether it is an `anomaly`, and if so its `unusual_column`.
    """

    kind = "row_anomalies"

    name: str
    ids: pd.DataFrame
    verdicts: pd.DataFrame
    columns: list[str]
    index: pd.Index | None = None

    @property
    def table(self) -> pd.DataFrame:
        return with_index(self._beside_ids(), self.index)

    def _beside_ids(self) -> pd.DataFrame:
        return pd.concat([self.ids, self.verdicts], axis=1)

    def rows(self) -> list[Row]:
        return self._beside_ids().to_dict("records")

    def findings(self) -> list[Row]:
        """The anomalous rows, from the highest score down."""
        found = self._beside_ids()[self.verdicts["anomaly"].fillna(0).to_numpy(bool)].drop(columns="anomaly")
        found = found.sort_values("score", ascending=False, kind="stable")
        return found.astype(object).where(found.notna(), None).to_dict("records")

    def tables(self) -> list[list[Row]]:
        findings = self.findings()
        return [findings, [{"rows": len(self.ids), "columns": len(self.columns), "anomalies": len(findings)}]]

    def summary(self) -> dict[str, Any]:
        findings = self.findings()
        return {"rows": len(self.ids), "columns": self.columns, "count": len(findings), "findings": findings}


def row_anomalies(source: TableLike, threshold: float, seed: int) -> RowAnomalies:
    """Score the rows by their numeric columns."""
    table = as_table(source)
    name, roles = table_name(table), column_roles(table)
    advice = _FOR_SCANS if is_case_list(table) else ""
    if unused := size_and_place(table.columns):
        note("The regions are compared by their values, not by size or place.")
    numeric = [column for column in roles.numeric if column not in unused]
    if roles.text:
        note(f"Columns of text are not scored: {', '.join(roles.text)}.")
    values = numeric_matrix(table, numeric) if numeric else np.empty((len(table), 0))
    known = ~np.isnan(values)
    used_rows, used_columns = known.any(1), known.any(0)
    if np.count_nonzero(used_rows) < FEWEST_ROWS:
        raise InputError(
            f"{name} has {np.count_nonzero(used_rows)} rows with numbers to score; telling what is usual "
            f"takes {FEWEST_ROWS}.{advice}"
        )
    if advice:
        warn(f"{name} is a case list, and its rows were scored.{advice}")
    columns = np.array(numeric, object)[used_columns]
    values = values[:, used_columns]
    values, _ = fill_gaps(values, np.nanmedian(values, axis=0), columns.tolist())

    scores, unusual = score_rows(values, seed)
    verdicts = pd.DataFrame(
        {
            "score": scores,
            "anomaly": pd.array((scores >= threshold).astype(int), "Int64"),
            "unusual_column": np.where(scores >= threshold, columns[unusual], ""),
        },
        index=np.flatnonzero(used_rows),
    )
    return RowAnomalies(
        name=name,
        ids=row_ids(table),
        verdicts=verdicts.reindex(range(len(table))),
        columns=columns.tolist(),
        index=input_index(source),
        settings={"threshold": threshold, "seed": seed},
    )

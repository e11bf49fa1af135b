"""The result of measuring: the table, and what a report shows beside it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

from voxlearn.features.record import ROW_NAMES, FeatureRecord, feature_record
from voxlearn.features.reliability import grade_counts
from voxlearn.images.image import Image
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.results import Result, Row

if TYPE_CHECKING:
    import pandas as pd

_AT_A_GLANCE = ("morph_volume", "morph_area", "morph_diam", "morph_sphericity", "morph_circularity")
_AT_A_GLANCE_BY_CHANNEL = ("stat_mean", "stat_std", "ih_entropy")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Features(Result):
    """One row for each region.

    Attributes
    ----------
    table
        The features, as `extract_features` returns them.
    failures
        Why each case that has no rows failed.
    icc
        Each feature's ICC with its 95% interval, if a second reader's or perturbed masks were measured.
    """

    kind = "features"

    frame: "pd.DataFrame"
    record: FeatureRecord
    row_names: list[Row]
    """For each row, its case if there are several, and its region."""
    failures: Mapping[str, str] = field(default_factory=dict)
    reliability: list[Row] = field(default_factory=list)
    image: Image | None = None
    mask: Image | None = None

    @classmethod
    def from_table(cls, table: "pd.DataFrame") -> Self:
        """The result behind a table that `extract_features` returned or `voxlearn features` wrote."""
        record = feature_record(table)
        if record is None:
            raise InputError("A report shows the result of a voxlearn job, and no job made this table.")
        names = [{"row": number} for number in range(1, len(table) + 1)]
        if kept := [name for name in ROW_NAMES if name in table]:
            names = [row | cells for row, cells in zip(names, table[kept].to_dict("records"), strict=True)]
        return cls(frame=table, record=record, row_names=names, settings=record.settings.stated())

    @property
    def table(self) -> "pd.DataFrame":
        return self.frame

    @property
    def icc(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.reliability)

    def rows(self) -> list[Row]:
        """Each row's name and a few of its features. `table` has them all."""
        shown = [name for name in _AT_A_GLANCE if name in self.record.columns]
        shown += [name for name in self.record.columns if name.startswith(_AT_A_GLANCE_BY_CHANNEL)]
        values = self.frame[shown[:8] or list(self.record.columns[:5])].to_dict("records")
        return [names | cells for names, cells in zip(self.row_names, values, strict=True)]

    def tables(self) -> list[list[Row]]:
        return [self.rows(), grade_counts(self.reliability) if self.reliability else []]

    def summary(self) -> dict[str, Any]:
        cells = self.frame.astype(object).where(self.frame.notna(), None)
        for name in self.frame.select_dtypes(["datetime", "datetimetz", "timedelta"]):
            cells[name] = self.frame[name].astype(str).where(self.frame[name].notna(), None)
        return {
            "regions": len(self.frame),
            "features": self.record.columns,
            "version": self.record.version,
            "table": cells.to_dict("records"),
            "failures": self.failures,
            "reliability": self.reliability,
        }

"""The table of features, why any of its cells are empty, and what a report shows beside it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from statistics import median_low
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from voxlearn.algorithms.arrays import Floats
from voxlearn.features.catalogue import FAMILIES
from voxlearn.features.feature_record import ROW_NAMES, FeatureRecord, feature_record
from voxlearn.features.reliability import grade_counts
from voxlearn.features.scan_features import Measured, stacked
from voxlearn.features.settings import FeatureSettings
from voxlearn.images.image import Image
from voxlearn.io.channel_units import ChannelUnits
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.formatting import listed
from voxlearn.runtime.messages import note, warn
from voxlearn.runtime.results import Result, Row
from voxlearn.tables.origin import with_index

if TYPE_CHECKING:
    import pandas as pd

_AT_A_GLANCE = (
    "morph_volume",
    "morph_area",
    "morph_diam",
    "morph_sphericity",
    "morph_circularity",
    "original_shape_MeshVolume",
    "original_shape2D_MeshSurface",
)
# The beginnings of columns that each channel has. Earlier groups get the room first.
_AT_A_GLANCE_BY_CHANNEL = (
    ("pet_suv_max", "pet_suv_peak"),
    ("stat_mean", "stat_std", "ih_entropy", "original_firstorder_Entropy"),
    ("pet_metabolic_volume", "pet_total_lesion_glycolysis"),
)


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
    further_readings: Floats | None = None
    """The features of any further outlines, as (rows, features, outlines). NaN where a row has none."""
    images: Sequence[Image] = ()
    """The scan, if there is only one."""
    mask: Image | None = None
    case_rows: Sequence[int] = ()
    """For each row, the position of its case in the case list."""
    index: "pd.Index | None" = None
    """For each row, its case's label in a DataFrame of cases."""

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
        return with_index(self.frame, self.index)

    @property
    def icc(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.reliability)

    def rows(self) -> list[Row]:
        """Each row's name and a few of its features. `table` has them all."""
        shown = [name for name in _AT_A_GLANCE if name in self.record.columns]
        for beginnings in _AT_A_GLANCE_BY_CHANNEL:
            shown += [name for name in self.record.columns if name.startswith(beginnings)]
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
            "units": self.record.units.names,
            "table": cells.to_dict("records"),
            "failures": self.failures,
            "reliability": self.reliability,
        }


def feature_table(
    scans: Sequence[Measured],
    settings: FeatureSettings,
    units: ChannelUnits,
    carried: "pd.DataFrame | None" = None,
) -> tuple["pd.DataFrame", FeatureRecord]:
    """The columns of `carried`, which has a row for each scan, then the regions' names, then the features."""
    import pandas as pd

    columns, values = stacked(scans)
    if any(len(scan.columns) != len(columns) for scan in scans):
        warn("The cases differ in their axes or channels, so some features apply to only some of them.")
    else:
        _explain_undefined(columns, values)
    names = [row for scan in scans for row in scan.names]
    naming = [column for column in ROW_NAMES if any(column in row for row in names)]
    cells = np.hstack([np.empty((len(values), len(naming))), values])  # inserting columns later is slow
    table = pd.DataFrame(cells, columns=[*naming, *columns], copy=False)
    for place, column in enumerate(naming):
        table.isetitem(place, [row.get(column) for row in names])
    if carried is not None:
        carried = carried.drop(columns=[name for name in carried if name in columns])
        for name in set(ROW_NAMES).intersection(carried, table):
            note(f"The case list's column {name} is now called case_{name}.")
            carried = carried.rename(columns={name: f"case_{name}"})
        rows = np.repeat(np.arange(len(scans)), [len(scan.names) for scan in scans])
        table = pd.concat([carried.iloc[rows].reset_index(drop=True), table], axis=1)
    record = FeatureRecord(settings, tuple(columns), usual_spacing=_usual_spacing(scans), units=units)
    return record.attach(table), record


def _usual_spacing(scans: Sequence[Measured]) -> list[float] | None:
    known = [scan.spacing for scan in scans if scan.scaled and len(scan.spacing) == len(scans[0].spacing)]
    if len(known) <= len(scans) / 2:
        return None
    return [median_low(steps) for steps in zip(*known, strict=True)]


def _explain_undefined(columns: Mapping[str, str], values: Floats) -> None:
    undefined: Any = np.isnan(values)
    undefined = undefined[~undefined.all(1)]  # a region without voxels has had its own warning
    for family in dict.fromkeys(compress(columns.values(), undefined.any(0).tolist())):
        cells = undefined & [own == family for own in columns.values()]
        reason = FAMILIES[family].get("undefined", "a channel has no voxels")
        which = listed(list(compress(columns, cells.any(0).tolist())), 3, str)
        rows = f"{cells.any(1).sum():,} of {len(values):,} rows"
        note(f"Undefined (NaN) in {rows}: {which}. That happens where {reason}.")

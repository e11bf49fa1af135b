"""Putting the rows of one or many scans into a table, and saying why any cells are empty."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import compress
from statistics import median_low
from typing import TYPE_CHECKING, Any

import numpy as np

from voxlearn.algorithms.arrays import Floats
from voxlearn.features.catalogue import FAMILIES
from voxlearn.features.record import ROW_NAMES, FeatureRecord
from voxlearn.features.scans import Measured
from voxlearn.features.settings import FeatureSettings
from voxlearn.runtime.formatting import listed
from voxlearn.runtime.messages import note, warn

if TYPE_CHECKING:
    import pandas as pd


def feature_table(
    scans: Sequence[Measured], settings: FeatureSettings, carried: "pd.DataFrame | None" = None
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
    cells = np.hstack([np.empty((len(values), len(naming))), values])
    table = pd.DataFrame(cells, columns=_index((*naming, *columns)).copy(), copy=False)
    for place, column in enumerate(naming):
        table.isetitem(place, [row.get(column) for row in names])
    if carried is not None:
        carried = carried.drop(columns=[name for name in carried if name in columns])
        for name in set(ROW_NAMES).intersection(carried, table):
            note(f"The case list's column {name} is now called case_{name}.")
            carried = carried.rename(columns={name: f"case_{name}"})
        rows = np.repeat(np.arange(len(scans)), [len(scan.names) for scan in scans])
        table = pd.concat([carried.iloc[rows].reset_index(drop=True), table], axis=1)
    record = FeatureRecord(settings, tuple(columns), usual_spacing=_usual_spacing(scans))
    return record.attach(table), record


def stacked(scans: Sequence[Measured]) -> tuple[dict[str, str], Floats]:
    """Every column of any scan with its family, and all the rows."""
    if len(scans) == 1:
        return scans[0].columns, scans[0].values
    columns = {name: family for scan in scans for name, family in scan.columns.items()}
    places = {name: place for place, name in enumerate(columns)}
    parts = [np.full((len(scan.values), len(columns)), np.nan) for scan in scans]
    for part, scan in zip(parts, scans, strict=True):
        part[:, [places[name] for name in scan.columns]] = scan.values
    return columns, np.concatenate(parts)


def _usual_spacing(scans: Sequence[Measured]) -> list[float] | None:
    known = [scan.spacing for scan in scans if scan.scaled and len(scan.spacing) == len(scans[0].spacing)]
    return [median_low(steps) for steps in zip(*known, strict=True)] if len(known) > len(scans) / 2 else None


@lru_cache(maxsize=4)
def _index(names: tuple[str, ...]) -> "pd.Index":
    """Making one takes as long as measuring a small region."""
    import pandas as pd

    return pd.Index(names)


def _explain_undefined(columns: Mapping[str, str], values: Floats) -> None:
    undefined: Any = np.isnan(values)
    undefined = undefined[~undefined.all(1)]  # a region without voxels has had its own warning
    for family in dict.fromkeys(compress(columns.values(), undefined.any(0).tolist())):
        cells = undefined & [own == family for own in columns.values()]
        reason = FAMILIES[family].get("undefined", "a channel has no voxels")
        which = listed(list(compress(columns, cells.any(0).tolist())), 3, str)
        rows = f"{cells.any(1).sum():,} of {len(values):,} rows"
        note(f"Undefined (NaN) in {rows}: {which}. That happens where {reason}.")

"""How well each feature survives another outline of the same regions."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from voxlearn.algorithms.radiomics.agreement import intraclass_correlation
from voxlearn.features.readings import Readings
from voxlearn.features.scans import Measured
from voxlearn.features.table import stacked
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.remarks import note, warn
from voxlearn.runtime.results import Row

GRADES = {"excellent": 0.9, "good": 0.75, "moderate": 0.5, "poor": -np.inf}
"""The least ICC of each."""
_FEWEST_REGIONS = 3
_ENOUGH_REGIONS = 30


def reliability(scans: Sequence[Sequence[Measured]], readings: Readings) -> list[Row]:
    """Each feature's ICC with its 95% interval, if the scans have further readings."""
    if not (readings.perturb or readings.second_reader):
        return []
    paired = [(_rows_of(scan[0], scan[-1]), *scan[1:]) for scan in scans if len(scan) > 1]
    count, total = sum(len(scan[0].names) for scan in paired), sum(len(scan[0].names) for scan in scans)
    if count < _FEWEST_REGIONS:
        raise InputError(
            f"An ICC needs at least {_FEWEST_REGIONS} regions with two readings, and there are {count}. "
            "Use a case list, or masks with more labels."
        )
    if count < total:
        note(f"The ICCs leave out {total - count:,} of {total:,} regions, which have no second reading.")
    if count < _ENOUGH_REGIONS:
        warn(f"The ICCs rest on only {count} regions. Go by their intervals.")
    tables = [stacked(reading) for reading in zip(*paired, strict=True)]
    ratings = np.stack([values for _, values in tables], axis=-1)
    rows: list[Row] = []
    for column, rated in zip(tables[0][0], ratings.transpose(1, 0, 2), strict=True):
        complete = rated[np.isfinite(rated).all(1)]
        icc, low, high = intraclass_correlation(complete, same_readers=readings.second_reader)
        rows.append({"feature": column, "icc": icc, "low": low, "high": high, "regions": len(complete)})
    if undefined := sum(np.isnan(row["icc"]) for row in rows):
        note(f"{undefined} features have no ICC, because they do not vary or are undefined in most regions.")
    return rows


def grade_counts(rows: Sequence[Row]) -> list[Row]:
    """How many features have each grade of ICC."""
    iccs = np.array([row["icc"] for row in rows])
    return [
        {
            "reliability": grade,
            "icc": f"{least} or more" if least > 0 else f"below {limit}",
            "features": np.count_nonzero((iccs >= least) & (iccs < limit)),
        }
        for grade, (limit, least) in zip(GRADES, pairwise([np.inf, *GRADES.values()]), strict=True)
    ]


def _rows_of(first: Measured, other: Measured) -> Measured:
    """The rows of `first` that `other` has too."""
    places = {tuple(names.values()): place for place, names in enumerate(first.names)}
    rows = [places[tuple(names.values())] for names in other.names]
    return replace(first, names=other.names, values=first.values[rows])

"""Cases that lie far from the rest of their cohort."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from voxlearn.runtime.formatting import to_text
from voxlearn.runtime.results import Row

_FEWEST_CASES = 5
_FAR = 4.0  # robust standard deviations
_MAD_TO_SD = 1.4826
_LEAST_SPREAD = 0.03  # of the median, so that among near copies a trifle is not flagged
_SIZES = ("volume_ml", "area_mm2")
# The measures that are judged, and whether high values (1), low ones (-1) or both (0) need a look.
_BAD_SIDE = {
    **dict.fromkeys(_SIZES, 0),
    "sigma": 0,
    "misfit": 1,
    "worst_hd95_mm": 1,
    "mean_dice": -1,
    "dice": -1,
}


def is_judged(column: str) -> bool:
    """Whether this is a measure of volume or of fit, overall or of one class."""
    return _measure(column) in _BAD_SIDE


def find_outliers(measures: Mapping[str, Row]) -> dict[str, dict[str, str]]:
    """For each case that is an outlier: the measures in which it is, each with a few words on how."""
    cases, rows = list(measures), measures.values()
    found: dict[int, dict[str, str]] = defaultdict(dict)
    for name in filter(is_judged, dict.fromkeys(name for row in rows for name in row)):
        values = np.array([row.get(name) for row in rows], np.float64)
        known = np.isfinite(values)
        if known.sum() < _FEWEST_CASES:
            continue
        median, side = float(np.median(values[known])), _BAD_SIDE[_measure(name)]
        scores = np.zeros(len(values))
        scores[known] = _scores(values[known], median, is_size=_measure(name) in _SIZES)
        for index in np.flatnonzero((scores * side if side else np.abs(scores)) > _FAR).tolist():
            found[index][name] = f"{name} {to_text(values[index])} (median {to_text(median)})"
    return {cases[index]: found[index] for index in sorted(found)}


def _scores(values: NDArray[np.float64], median: float, *, is_size: bool) -> NDArray[np.float64]:
    """The distances from the median, in robust standard deviations."""
    gaps = values - median
    spread = max(_MAD_TO_SD * np.median(np.abs(gaps)), _LEAST_SPREAD * abs(median))
    spread = spread or np.abs(gaps).mean() or 1
    if is_size and 0 < median < _FAR * spread:  # sizes that vary this much, as lesions do, vary by factors
        gaps = np.log(np.where(values > 0, values / median, 1))
        spread = max(_MAD_TO_SD * np.median(np.abs(gaps[values > 0])), 1 / _FAR)
    return gaps / (spread * (1 + 4 / len(values)))  # few cases give an unsure spread


def _measure(column: str) -> str:
    """The column's name without the number of a class."""
    stem, _, label = column.rpartition("_")
    return stem if label.isdigit() else column

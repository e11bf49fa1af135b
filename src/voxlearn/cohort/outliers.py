"""Cases that lie far from the rest of their cohort."""

from collections.abc import Sequence

import numpy as np

from voxlearn.runtime.plain import to_text
from voxlearn.runtime.results import Row

FEWEST_CASES = 5
_FAR = 4.0  # robust standard deviations
_MAD_TO_SD = 1.4826
_LEAST_SPREAD = 0.03  # of the median, so that among near copies a trifle is not flagged
_JUDGED = ("volume_ml", "area_mm2", "misfit", "mean_dice", "dice", "worst_hd95_mm", "sigma")
_ONLY = {"misfit": 1, "worst_hd95_mm": 1, "mean_dice": -1, "dice": -1}  # a better fit needs no look


def judged_columns(rows: Sequence[Row]) -> list[str]:
    """The measures of volume and of fit, overall and by class."""
    return [name for name in dict.fromkeys(name for row in rows for name in row) if _kind(name) in _JUDGED]


def find_outliers(rows: Sequence[Row]) -> list[dict[str, str]]:
    """For each case, the measures in which it is an outlier, each with a few words on how."""
    found: list[dict[str, str]] = [{} for _ in rows]
    for name in judged_columns(rows):
        values = np.array([row.get(name) for row in rows], np.float64)
        known = values[np.isfinite(values)]
        if len(known) < FEWEST_CASES:
            continue
        median = float(np.median(known))
        gaps = np.abs(known - median)
        spread = max(_MAD_TO_SD * np.median(gaps), _LEAST_SPREAD * abs(median)) or gaps.mean() or 1
        scores = (values - median) / (spread * (1 + 4 / len(known)))  # few cases give an unsure spread
        scores = scores * _ONLY[_kind(name)] if _kind(name) in _ONLY else np.abs(scores)
        for index in np.flatnonzero(scores > _FAR):
            found[index][name] = f"{name} {to_text(values[index])} (median {to_text(median)})"
    return found


def _kind(name: str) -> str:
    stem, _, label = name.rpartition("_")
    return stem if label.isdigit() else name

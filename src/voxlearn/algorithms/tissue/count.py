"""How many classes a scan shows.

With a million voxels BIC rewards every further class: mixed voxels alone see to that. So the count is the
most classes that leave a valley between every two neighbours, once the bias is removed.
"""

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.tissue.classes import hollow_classes, nearest_class
from voxlearn.algorithms.tissue.fit import TissueScan
from voxlearn.algorithms.tissue.model import TissueModel
from voxlearn.algorithms.tissue.partial_volume import neighbouring_classes

_MOST = 10
_PLACES = np.array([0, 1, 0.35, 0.5, 0.65])  # on the way from one mean to the other: two peaks, then valleys
_WINDOW = 0.2


def count_classes(scan: TissueScan, *, bias: bool) -> int | None:
    """The number of classes, or None if not even two stand apart."""
    return next((count for count in range(_MOST, 1, -1) if _stand_apart(scan.fit(count, bias=bias))), None)


def _stand_apart(model: TissueModel) -> bool:
    means, patches = model.mixture.means, model.patches
    return not hollow_classes(model.mixture) and all(
        _has_valley(patches.local_means, patches.flatness, means, pair, depth=0.85)
        # Without the neighbours' help the valley must be deeper, since grey levels alone make a comb.
        or _has_valley(patches.values, np.ones_like(patches.flatness), means, pair, depth=0.45)
        for pair in neighbouring_classes(means)
    )


def _has_valley(
    values: NDArray[np.float32],
    weights: NDArray[np.float32],
    means: NDArray[np.float64],
    pair: tuple[int, int],
    depth: float,
) -> bool:
    first, second = means[list(pair)]
    if np.linalg.norm(second - first) < 0.3:
        return False
    way = (second - first) @ (values - first[:, None]) / ((second - first) ** 2).sum()
    windows = np.isin(nearest_class(values, means), pair) & (np.abs(way - _PLACES[:, None]) <= _WINDOW)
    heights = windows @ weights
    chance = 1.5 / np.sqrt(max(windows[:2].sum(1).min(), 1))
    return bool(heights[2:].min() < (depth - chance) * heights[:2].min())

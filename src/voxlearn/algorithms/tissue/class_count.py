"""How many classes a scan shows.

With a million voxels BIC rewards every further class, because mixed voxels fill the gaps between tissues. So
the count is the most classes that leave a valley in the histogram between every two neighbours, once the bias
is removed. In real brains one of the three tissues is often only a shoulder or tail of grey matter, so three
classes may lack one valley if the middle class is too large to consist of mixed voxels.
"""

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.tissue.bias_field import TissueModel
from voxlearn.algorithms.tissue.partial_volume import boundary_classes, nearest_class, neighbouring_classes
from voxlearn.algorithms.tissue.tissue_scan import TissueScan

_MOST_CLASSES = 10
_PLACES = np.array([0, 1, 0.35, 0.5, 0.65])  # on the way from one mean to the other: two peaks, then valleys
_WINDOW = 0.2
_LEAST_GAP = 0.3  # between two means, in standard deviations of the noise
_LEAST_GAP_WITHOUT_VALLEY = 1.8
_LARGE_SHARE = 0.3

Pair = tuple[int, int]


def count_classes(scan: TissueScan, *, bias: bool) -> int | None:
    """The number of classes, or None if not even two stand apart."""
    counts = range(_MOST_CLASSES, 1, -1)
    return next((count for count in counts if _stand_apart(scan.fit(count, bias=bias))), None)


def _stand_apart(model: TissueModel) -> bool:
    mixture = model.mixture
    if boundary_classes(mixture):
        return False
    pairs = neighbouring_classes(mixture.means)
    joined = [pair for pair in pairs if not has_valley(model, pair)]
    if len(pairs) == 2 and len(joined) == 1:
        (middle,) = set(pairs[0]) & set(pairs[1])
        share = float(mixture.weights @ mixture.mixes[:, middle])
        return share >= _LARGE_SHARE and _gap(model, joined[0]) >= _LEAST_GAP_WITHOUT_VALLEY
    return not joined


def _gap(model: TissueModel, pair: Pair) -> float:
    return float(np.linalg.norm(model.mixture.means[pair[0]] - model.mixture.means[pair[1]]))


def has_valley(model: TissueModel, pair: Pair) -> bool:
    """Whether the histogram dips between two classes."""
    means, patches = model.mixture.means, model.patches
    return _gap(model, pair) >= _LEAST_GAP and (
        _dips(patches.local_means, patches.flatness, means, pair, depth=0.85)
        # Among single voxels the valley must be deeper, since whole grey levels alone make a comb.
        or _dips(patches.values, np.ones_like(patches.flatness), means, pair, depth=0.45)
    )


def _dips(
    values: NDArray[np.float32],
    weights: NDArray[np.float32],
    means: NDArray[np.float64],
    pair: Pair,
    depth: float,
) -> bool:
    """Whether the histogram between two means falls below `depth` times the lower peak, beyond chance."""
    first, second = means[list(pair)]
    way = (second - first) @ (values - first[:, None]) / ((second - first) ** 2).sum()
    windows = np.isin(nearest_class(values, means), pair) & (np.abs(way - _PLACES[:, None]) <= _WINDOW)
    heights = windows @ weights
    chance = 1.5 / np.sqrt(max(windows[:2].sum(1).min(), 1))
    return bool(heights[2:].min() < (depth - chance) * heights[:2].min())

"""How far each voxel lies beyond healthy tissue, where healthy is what most places in the image look like.

The mask is cut into about 128 cells. The tail of the intensities is measured in the half with the mildest
extremes, and other cells are admitted, in a few rounds, if that tail explains their extremes. A tissue that
occurs all over, such as fluid in T2, thus counts as healthy however bright. So does one that lies in one
place, if it is even and fills 15% of the mask. No classes are assumed, so partial volumes need no care.
Several channels are scored one by one and by how they disagree; the worst counts.

Scores are in standard deviations: a Gaussian with that tail would give them as they are. The cost is linear.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial, reduce
from itertools import chain
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxlearn.runtime.threads import map_threads, serial_blas

FEWEST_VOXELS = 256
_CELLS = 128
_SMALLEST_CELL = 64
_SAMPLE = 200_000
_LOW, _HIGH, _FAR, _END = 0.75, 2.0, 2.5, 3.3  # the scores whose quantiles describe a tail
_SHARES = np.array([NormalDist().cdf(score) for score in (_LOW, _HIGH, _FAR, _END)])
_EXPLAINED = 4.25
_ALIEN = 12  # the last tissue's own deviations, past which a cell is not admitted however long the tail
_ADMISSIONS = 2
_TISSUE = 0.15  # of the mask: what is this common is a tissue, wherever it lies
_UNEVEN = 3  # unless it varies this many times more than the healthy do
_BANDS = (0, 0.015, 0.03, 0.05, 0.08, 0.92, 0.95, 0.97, 0.985)  # one wide middle, where no lesion can hide
_LEAST_SHARE = 0.8  # a voxel with fewer of its neighbours inside is noisier, and is drawn to the median
_LEAST_SLOPE = 1e-3  # of the range of intensities, for images without noise


class _Tail(NamedTuple):
    """Values as scores: one more per `slope` from `centre`, and one more per `end_slope` past the `end`.

    The second is smaller where a long stretch of partial volumes ends in a tissue of its own.
    """

    centre: float
    slope: float
    end: float
    end_slope: float

    def score(self, values: NDArray[np.float32]) -> NDArray[np.float32]:
        within = np.minimum(values, self.end)
        return (within - self.centre) / self.slope + (values - within) / self.end_slope


def cell_side(inside: NDArray[np.bool_], spacing: NDArray[np.float64]) -> float:
    """The side in mm of a cell: about 22 in a brain."""
    steps = spacing[np.array(inside.shape) > 1]
    return float((max(np.count_nonzero(inside) / _CELLS, _SMALLEST_CELL) * steps.prod()) ** (1 / len(steps)))


def score_voxels(
    channels: Sequence[NDArray[Any]],
    inside: NDArray[np.bool_],
    spacing: NDArray[np.float64],
    radius: float,
    sign: int,
) -> NDArray[np.float32]:
    """A volume of scores from 0 up, after averaging over `radius` mm.

    A `sign` of 1 or -1 scores only what is brighter or darker than usual in the first channel.
    """
    values = _local_means(channels, inside, radius / spacing)
    stride = values.shape[1] // _SAMPLE | 1
    cells = _cells(inside, spacing, stride)

    def score(readings: Iterable[NDArray[np.float32]], way: int) -> NDArray[np.float32]:
        """A voxel is explained if any reading of a measure explains it."""
        scores = (_healthy_tail(way * reading[::stride], cells).score(way * reading) for reading in readings)
        return reduce(np.minimum, scores)

    worst = reduce(np.maximum, map_threads(partial(score, values[:1]), [sign] if sign else [1, -1]))
    if len(values) > 1:
        for readings in chain(values[1:, None], _disagreements(values, stride)):
            worst = reduce(np.maximum, map_threads(partial(score, readings), [1, -1]), worst)
        # The worst of many scores is high by chance alone, so it is measured in its turn.
        overall = _healthy_tail(worst[::stride], cells)
        worst -= overall.centre + _HIGH * overall.slope
        worst /= max(overall.slope, 1)
        worst += _HIGH
    worst[(worst < 0) | (sign * values[0] < 0) | ~values.any(0)] = 0
    scores = np.zeros(inside.shape, np.float32)
    scores[inside] = worst
    return scores


def _cells(inside: NDArray[np.bool_], spacing: NDArray[np.float64], stride: int) -> NDArray[np.intp]:
    """The cell of every `stride`-th voxel."""
    places = np.array(np.unravel_index(np.flatnonzero(inside)[::stride], inside.shape))
    corners = (places * spacing[:, None] // cell_side(inside, spacing)).astype(int)
    return np.unique(np.ravel_multi_index(corners, corners.max(1) + 1), return_inverse=True)[1]


def _local_means(
    channels: Sequence[NDArray[Any]], inside: NDArray[np.bool_], sigmas: NDArray[np.float64]
) -> NDArray[np.float32]:
    """Channels by voxels: Gaussian means over what is inside, about the median and without units."""
    from scipy.ndimage import gaussian_filter

    def blur(channel: NDArray[Any]) -> NDArray[np.float32]:
        volume = np.zeros(inside.shape, np.float32)
        volume[inside] = 1 if channel is inside else _without_units(channel[inside].astype(np.float64))
        widths = sigmas * (np.array(inside.shape) > 1)
        return gaussian_filter(volume, widths, output=volume, mode="constant", truncate=2.5)[inside]

    shares, *sums = map_threads(blur, [inside, *channels])
    return np.divide(sums, np.maximum(shares, _LEAST_SHARE), dtype=np.float32)


def _without_units(values: NDArray[np.float64]) -> NDArray[np.float64]:
    low, median, high = np.percentile(values[:: len(values) // _SAMPLE | 1], [5, 50, 95])
    return ((values - median) / (high - low or np.ptp(values) or 1)).clip(-1e6, 1e6)


def _disagreements(values: NDArray[np.float32], stride: int) -> Iterator[list[NDArray[np.float32]]]:
    """Two readings along each lesser principal axis.

    One is against all voxels, which explains mixtures of tissues. The other is against those that are level
    on the first axis, which explains a rare tissue at the far end of it.
    """
    with serial_blas:
        axes = np.linalg.eigh(np.cov(values[:, ::stride].clip(-2, 2)))[1].T[::-1].astype(np.float32)
        level, *others = axes @ values
    edges = np.unique(np.quantile(level[::stride], _BANDS, method="lower"))[1:]
    bands = np.searchsorted(edges, level, side="right")
    members = [np.flatnonzero(bands[::stride] == band) * stride for band in range(len(edges) + 1)]
    for other in others:
        quartiles = [np.percentile(other[band], [25, 50, 75]) for band in members]
        low, median, high = np.array(quartiles, np.float32).T
        yield [other, (other - median[bands]) / np.maximum(high - low, 10 * _LEAST_SLOPE)[bands]]


def _healthy_tail(values: NDArray[np.float32], cells: NDArray[np.intp]) -> _Tail:
    """The tail of the highest tissue."""
    order = np.argsort(values)
    values, cells, fewest = values[order], cells[order], _TISSUE * len(values)
    tail = _widespread_tail(values, cells)
    while (beyond := values > tail.centre + _EXPLAINED * tail.slope).sum() >= fewest:
        values, cells = values[beyond], cells[beyond]
        higher = _widespread_tail(values, cells)
        if higher.slope > _UNEVEN * tail.slope:
            break
        tail = higher
    return tail


def _widespread_tail(values: NDArray[np.float32], cells: NDArray[np.intp]) -> _Tail:
    """The tail that most cells share. The values are sorted."""
    peaks = np.full(cells.max() + 1, -np.inf, np.float32)
    np.maximum.at(peaks, cells, values)
    peaks = peaks[cells]
    limit = np.median(peaks)
    for _ in range(_ADMISSIONS + 1):  # without end, faint lesions would usher in ever starker ones
        healthy = values[peaks <= limit]
        low, high, far, end = healthy[(_SHARES * len(healthy)).astype(int)].tolist()
        slope = max((high - low) / (_HIGH - _LOW), _LEAST_SLOPE)
        end_slope = (end - far) / (_END - _FAR)
        limit = max(limit, min(high + (_EXPLAINED - _HIGH) * slope, end + _ALIEN * end_slope))
    return _Tail(high - _HIGH * slope, slope, end, min(max(end_slope, slope / 3), slope))

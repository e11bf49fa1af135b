"""Intensity outliers in an image, on the assumption that most of the mask is healthy.

The mask is cut into about 128 cells. The upper tail of the intensities is measured in the half of the cells
whose maxima are lowest; other cells are then admitted if that tail explains their maxima. A tissue that
occurs all over, such as fluid in T2, thus counts as healthy however bright it is. So does one that lies in
one place, if it is even and fills 15% of the mask. No classes are assumed, so partial volumes need no care.
Dark anomalies are the bright ones of the negated image.

Scores are in standard deviations of a Gaussian that has the same tail. The cost is linear in the voxels.

Findings are connected by hysteresis: a high threshold picks them, and a lower one outlines them.
Scans overshoot at strong edges, and masks take in bits of what lies around the organ. So a voxel beside the
mask's edge, or beside something far to the other extreme, must pass a higher threshold.
"""

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from itertools import chain, product
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Singles
from voxlearn.algorithms.volumes.regions import connected_pieces, renumber
from voxlearn.runtime.threads import map_threads, serial_blas

THRESHOLD = 4.0
FEWEST_VOXELS = 256
_CELLS = 128
_SMALLEST_CELL = 64  # voxels
_SAMPLE = 200_000
_LOW, _HIGH, _FAR, _END = 0.75, 2.0, 2.5, 3.3  # a tail is described by its quantiles at these scores
_QUANTILES = np.array([NormalDist().cdf(score) for score in (_LOW, _HIGH, _FAR, _END)])
_EXPLAINED = 4.25  # the highest score that an admitted cell may hold
_MOST_PAST_END = 12  # nor may it lie more than this many end slopes past the tail's end
_ADMISSIONS = 2  # rounds: with more, faint lesions would widen the tail until it explains strong ones
_TISSUE_SHARE = 0.15  # what fills this much of the mask is a tissue, wherever it lies,
_UNEVEN = 3  # unless its spread is this many times that of the healthy tissue below it
_BANDS = (0, 0.015, 0.03, 0.05, 0.08, 0.92, 0.95, 0.97, 0.985)  # one wide middle, which no lesion can fill
_LEAST_INSIDE = 0.8  # a voxel with fewer of its neighbours inside is noisier, and is drawn to the median
_LEAST_SLOPE = 1e-3  # of the range of intensities, for images without noise

_OUTLINE = 0.6  # of the threshold
_HALF_HEIGHT = 0.45  # averaging gives a strong finding a halo, so it ends at this share of its own height
_LEAST_EXCESS = 1.5  # over the threshold, summed: among a million voxels, noise alone grazes it
_OTHER_EXTREME = 0.12  # the most of the mask that can count as the other extreme
_SURROUNDINGS = 5  # their distance, in units of the blur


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
) -> Singles:
    """A volume of scores, after averaging over `radius` mm, with minus infinity outside.

    With a `sign` of 1 or -1, only what is brighter or darker than usual in the first channel scores above 0.
    Several channels are scored one by one and by how they disagree, and the highest score counts.
    """
    values = _local_means(channels, inside, radius / spacing)
    cells = _Cells(inside, spacing)
    signs = [sign] if sign else [1, -1]
    worst = reduce(np.maximum, map_threads(lambda way: cells.score_unshaded(way * values[0]), signs))
    if len(values) > 1:
        for readings in chain(values[1:, None], _disagreements(values, cells.sample)):
            worst = reduce(np.maximum, map_threads(partial(cells.least_score, readings), [1, -1]), worst)
        # The highest of many scores is high by chance alone, so it is measured against its own tail.
        overall = cells.healthy_tail(worst)
        worst -= overall.centre + _HIGH * overall.slope
        worst /= max(overall.slope, 1)
        worst += _HIGH
    np.minimum(worst, 0, out=worst, where=(sign * values[0] < 0) | ~values.any(0))
    scores = np.full(inside.shape, -np.inf, np.float32)
    scores[inside] = worst
    return scores


class _Tail(NamedTuple):
    """A value's score grows by 1 per `slope` from `centre`, and by 1 per `end_slope` past the `end`.

    The end slope is smaller where a long stretch of partial volumes ends in a tissue of its own.
    """

    centre: float
    slope: float
    end: float
    end_slope: float

    def score(self, values: Singles) -> Singles:
        within = np.minimum(values, self.end)
        return (within - self.centre) / self.slope + (values - within) / self.end_slope


class _Cells:
    """A sample of the voxels inside, ordered by cell. Methods take one value for every voxel inside."""

    def __init__(self, inside: NDArray[np.bool_], spacing: NDArray[np.float64]) -> None:
        self.inside = inside
        voxels = np.flatnonzero(inside)
        sample = np.arange(0, len(voxels), len(voxels) // _SAMPLE | 1)
        indices = np.array(np.unravel_index(voxels[sample], inside.shape))
        corners = (indices * (spacing / cell_side(inside, spacing))[:, None]).astype(int)
        cells = np.ravel_multi_index(corners, corners.max(1) + 1)
        order = np.argsort(cells, kind="stable")
        self.sample = sample[order]
        self.starts = np.flatnonzero(np.diff(cells[order], prepend=-1))
        self.sizes = np.diff(self.starts, append=len(sample))
        self.centroids = np.add.reduceat(indices[:, order], self.starts, axis=1) / self.sizes

    def score_unshaded(self, values: Singles) -> Singles:
        """Scores after removing the slope of a bias field, if that narrows the tail."""
        unshaded = values - self._shading(values)
        tail, narrowed = self.healthy_tail(values), self.healthy_tail(unshaded)
        return narrowed.score(unshaded) if narrowed.slope < tail.slope else tail.score(values)

    def least_score(self, readings: Sequence[Singles], sign: int) -> Singles:
        """A voxel is explained if any of the readings explains it."""
        signed = (sign * reading for reading in readings)
        return reduce(np.minimum, (self.healthy_tail(values).score(values) for values in signed))

    def healthy_tail(self, values: Singles) -> _Tail:
        """The tail of the brightest tissue."""
        values, fewest = values[self.sample], _TISSUE_SHARE * len(self.sample)
        maxima = np.repeat(np.maximum.reduceat(values, self.starts), self.sizes)
        tail = _shared_tail(values, maxima)
        while (beyond := values > tail.centre + _EXPLAINED * tail.slope).sum() >= fewest:
            values, maxima = values[beyond], maxima[beyond]
            higher = _shared_tail(values, maxima)
            if higher.slope > _UNEVEN * tail.slope:
                break
            tail = higher
        return tail

    def _shading(self, values: Singles) -> Singles:
        """A plane through the cells' 90th percentiles, by least absolute deviations so as to ignore lesions.

        A curved surface or a lower percentile would follow the anatomy.
        """
        cells = np.split(values[self.sample], self.starts[1:])
        levels = np.array([np.sort(cell)[9 * len(cell) // 10] for cell in cells])
        design, weights = np.column_stack([*self.centroids, np.ones(len(cells))]), self.sizes
        for _ in range(15):
            weighted = design.T * weights
            plane = np.linalg.lstsq(weighted @ design, weighted @ levels)[0]
            weights = self.sizes / np.maximum(np.abs(levels - design @ plane), 3 * _LEAST_SLOPE)
        z, y, x = (plane[axis] * np.arange(length) for axis, length in enumerate(self.inside.shape))
        return np.add(z[:, None, None], y[:, None] + x + plane[3], dtype=np.float32)[self.inside]


def _shared_tail(values: Singles, maxima: Singles) -> _Tail:
    """The tail that most cells share. `maxima` holds the maximum of each value's cell."""
    limit, admitted = np.median(maxima), 0
    for _ in range(_ADMISSIONS + 1):
        healthy = values[maxima <= limit]
        if len(healthy) == admitted:
            break
        admitted = len(healthy)
        low, high, far, end = np.sort(healthy)[(_QUANTILES * admitted).astype(int)].tolist()
        slope = max((high - low) / (_HIGH - _LOW), _LEAST_SLOPE)
        end_slope = (end - far) / (_END - _FAR)
        limit = max(limit, min(high + (_EXPLAINED - _HIGH) * slope, end + _MOST_PAST_END * end_slope))
    return _Tail(high - _HIGH * slope, slope, end, min(max(end_slope, slope / 3), slope))


def _local_means(
    channels: Sequence[NDArray[Any]], inside: NDArray[np.bool_], sigmas: NDArray[np.float64]
) -> Singles:
    """Channels by voxels: Gaussian means over what is inside, about the median and without units."""
    from scipy.ndimage import gaussian_filter

    def blur(channel: NDArray[Any]) -> Singles:
        volume = np.zeros(inside.shape, np.float32)
        volume[inside] = 1 if channel is inside else _without_units(channel[inside].astype(np.float64))
        widths = sigmas * (np.array(inside.shape) > 1)
        return gaussian_filter(volume, widths, output=volume, mode="constant", truncate=2.5)[inside]

    shares, *sums = map_threads(blur, [inside, *channels])
    return np.divide(sums, np.maximum(shares, _LEAST_INSIDE), dtype=np.float32)


def _without_units(values: NDArray[np.float64]) -> NDArray[np.float64]:
    low, median, high = np.percentile(values[:: len(values) // _SAMPLE | 1], [5, 50, 95])
    return ((values - median) / (high - low or np.ptp(values) or 1)).clip(-1e6, 1e6)


def _disagreements(values: Singles, sample: NDArray[np.intp]) -> Iterator[list[Singles]]:
    """Two readings along each principal axis but the first.

    One compares a voxel with all others, which explains mixtures of tissues. The other compares it with
    those in the same band of the first axis, which explains a rare tissue at the far end of that axis.
    """
    with serial_blas:
        axes = np.linalg.eigh(np.cov(values[:, sample].clip(-2, 2)))[1].T[::-1].astype(np.float32)
        first, *others = axes @ values
    edges = np.unique(np.quantile(first[sample], _BANDS, method="lower"))[1:]
    bands = np.searchsorted(edges, first, side="right")
    members = [sample[bands[sample] == band] for band in range(len(edges) + 1)]
    for other in others:
        quartiles = [np.sort(other[band])[np.arange(1, 4) * len(band) // 4] for band in members]
        low, median, high = np.transpose(quartiles)
        yield [other, (other - median[bands]) / np.maximum(high - low, 10 * _LEAST_SLOPE)[bands]]


def find_findings(
    scores: NDArray[np.float32], threshold: float, blur: NDArray[np.float64]
) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """The findings, numbered by falling peak, and those peaks.

    `scores` were averaged with a sigma of `blur` voxels along each axis, and are minus infinity outside.
    """
    marked = (scores > _OUTLINE * threshold).astype(np.int32)
    places = np.nonzero(marked)
    heights, highest = scores[places], _highest_around(scores, places, 3 * blur)
    marked[places] = heights >= _HALF_HEIGHT * highest
    findings, count = connected_pieces(marked)

    owners, peaks = findings[places], np.zeros(count + 1, np.float32)
    np.maximum.at(peaks, owners, heights * (heights == highest))  # bits of a halo have no peak of their own
    peaks[0] = 0
    core = heights > threshold
    needed = threshold * (1 + _edge_share(scores, np.array(places)[:, core], threshold, blur))
    excess = np.bincount(owners[core], np.maximum(heights[core] - needed, 0), count + 1)
    enough = _LEAST_EXCESS * np.maximum(blur, 1).prod(where=np.array(scores.shape) > 1)
    kept = np.argsort(-peaks, kind="stable")[: np.count_nonzero(peaks)]
    kept = kept[excess[kept] >= enough]
    numbers = np.zeros(count + 1, np.int32)
    numbers[kept] = np.arange(1, len(kept) + 1)
    renumber(findings.ravel(), numbers)
    return findings, peaks[kept]


def _highest_around(
    scores: NDArray[np.float32], places: tuple[NDArray[np.intp], ...], reaches: NDArray[np.float64]
) -> NDArray[np.float32]:
    """The highest score within reach of each place, along the axes."""
    highest = scores[places]
    for axis, reach in enumerate(np.ceil(reaches).astype(int)):
        for shift in range(-reach, reach + 1):
            moved = (places[axis] + shift).clip(0, scores.shape[axis] - 1)
            np.maximum(highest, scores[*places[:axis], moved, *places[axis + 1 :]], out=highest)
    return highest


def _edge_share(
    scores: NDArray[np.float32], places: NDArray[np.intp], threshold: float, blur: NDArray[np.float64]
) -> NDArray[np.float64]:
    """For each column of `places`, the share of its surroundings that is outside or at the other extreme."""
    known = scores[np.isfinite(scores)]
    floor = min(-threshold, np.quantile(known[:: len(known) // 50_000 | 1], _OTHER_EXTREME))
    ways = np.array(
        [way for way in product(*([-1, 0, 1] if n > 1 else [0] for n in scores.shape)) if any(way)]
    )
    offsets = np.rint(_SURROUNDINGS * blur * ways / np.linalg.norm(ways, axis=1, keepdims=True)).astype(int)
    around = (np.ravel_multi_index(places + offset[:, None], scores.shape, "clip") for offset in offsets)
    return np.mean([scores.take(voxels) < floor for voxels in around], axis=0)

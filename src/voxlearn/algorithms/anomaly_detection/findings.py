"""From a map of scores to connected findings: a high threshold picks them, and a lower one outlines them.

Scans overshoot at strong edges, and masks take in bits of what lies around the organ. So a voxel beside the
mask's edge, or beside something far to the other extreme, must pass a higher threshold.
"""

from itertools import product

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.volumes.regions import connected_pieces, renumber

_OUTLINE = 0.6  # of the threshold
_HALF_HEIGHT = 0.45  # averaging gives a strong finding a halo, so it ends at this share of its own height
_LEAST_EXCESS = 1.5  # over the threshold, summed: among a million voxels, noise alone grazes it
_OTHER_EXTREME = 0.12  # the most of the mask that can count as the other extreme
_SURROUNDINGS = 5  # their distance, in units of the blur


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

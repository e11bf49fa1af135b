"""From a map of scores to connected findings: a high threshold picks them, and a lower one outlines them."""

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.volumes.regions import connected_pieces, renumber

_EXTENT = 0.6  # of the threshold: how far a finding's flanks are followed
_HALF_HEIGHT = 0.45
_LEAST_EXCESS = 1.5  # over the threshold, summed: among a million voxels, noise alone grazes it


def find_findings(
    scores: NDArray[np.float32], threshold: float, blur: NDArray[np.float64]
) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """The findings, numbered by falling peak, and those peaks.

    A stark finding ends near half its height, since averaging over `blur` voxels has given it a halo.
    """
    marked = (scores > _EXTENT * threshold).astype(np.int32)
    places = np.nonzero(marked)
    heights, highest = scores[places], _highest_around(scores, places, 3 * blur)
    marked[places] = heights >= _HALF_HEIGHT * highest
    findings, count = connected_pieces(marked)

    owners, peaks = findings[places], np.zeros(count + 1, np.float32)
    np.maximum.at(peaks, owners, heights * (heights == highest))  # a halo's crumbs have no peak of their own
    excess = np.bincount(owners, np.maximum(heights - threshold, 0), count + 1)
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

"""The size, mean and spread of each class, in one pass."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.runtime.jit import kernel
from voxlearn.runtime.threads import map_blocks


@dataclass(frozen=True)
class ClassMoments:
    """Means and standard deviations are classes by channels, and NaN for an empty class."""

    counts: NDArray[np.int64]
    means: NDArray[np.float64]
    deviations: NDArray[np.float64]


def class_moments(values: NDArray[np.floating[Any]], labels: NDArray[Any], classes: int) -> ClassMoments:
    """Summarise channels-by-samples `values` by labels from 1 to `classes`. Label 0 may hold NaN."""
    # Sums are taken about one of the class's own values, where a sample has one, to keep their precision.
    sample = slice(None, None, 1 + len(labels) // (64 * classes + 1))
    origins = np.repeat(values[:, [labels.argmax()]].astype(np.float64), classes + 1, axis=1)
    origins[:, labels[sample]] = values[:, sample]

    # Neighbours mostly share a class, so sums are spread over several tallies while those are small.
    copies = 4 if classes < 2**12 else 1

    def tally(start: int, stop: int) -> NDArray[np.float64]:
        sums = np.zeros((len(values), copies, classes + 1, 3))
        for row, own_origins, tallies in zip(values, origins, sums, strict=True):
            _sum_powers(row[start:stop], labels[start:stop], own_origins, tallies)
        return sums.sum(1)

    counts, totals, squares = np.sum(map_blocks(tally, len(labels), 2**18 + 64 * classes), axis=0)[:, 1:].T
    sizes = np.where(counts > 0, counts, np.nan)
    deviations = np.sqrt(np.maximum(squares / sizes - (totals / sizes) ** 2, 0))
    return ClassMoments(counts[:, 0].astype(np.int64), origins.T[1:] + totals / sizes, deviations)


def merged_moments(parts: Iterable[ClassMoments]) -> ClassMoments:
    """The moments of all samples, from those of their parts."""
    known = [(part.counts, part.means, part.deviations) for part in parts]
    counts, means, deviations = (np.nan_to_num(np.array(column)) for column in zip(*known, strict=True))
    totals = counts.sum(0)
    shares = (counts / np.where(totals > 0, totals, np.nan))[..., None]
    mean = (shares * means).sum(0)
    return ClassMoments(totals, mean, np.sqrt((shares * (deviations**2 + (means - mean) ** 2)).sum(0)))


@kernel
def _sum_powers(
    values: NDArray[np.floating[Any]],
    labels: NDArray[Any],
    origins: NDArray[np.float64],
    sums: NDArray[np.float64],
) -> None:
    for index in range(len(labels)):
        tally, label = index & (len(sums) - 1), labels[index]
        gap = values[index] - origins[label]
        sums[tally, label, 0] += 1
        sums[tally, label, 1] += gap
        sums[tally, label, 2] += gap * gap

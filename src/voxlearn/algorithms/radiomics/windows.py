"""Balls that slide along the rows of a volume, and sums over them."""

from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Flags, Floats
from voxlearn.algorithms.radiomics.region import padded
from voxlearn.algorithms.radiomics.types import Integers, Numbers, Pixels
from voxlearn.runtime.jit import kernel

PEAK_RADIUS = (3000 / (4 * np.pi)) ** (1 / 3)
"""Of a ball of 1 cm³, in mm."""


class Window(NamedTuple):
    """Flat offsets: of all its voxels, and of those that a step along the row adds and drops."""

    members: Integers
    entering: Integers
    leaving: Integers

    @classmethod
    def of(cls, members: Integers) -> Self:
        """From offsets in rising order."""
        ends, starts = np.ones((2, len(members)), bool)
        ends[:-1] = starts[1:] = members[1:] - members[:-1] > 1
        return cls(members, members[ends], members[starts] - 1)


def ball(steps: Floats, radius: float, shape: tuple[int, ...], most: int) -> Flags | None:
    """The voxels within `radius` mm of the middle one, as far as an image of `shape` can hold them.

    None if the box round them has more than `most` voxels.
    """
    return _ball(steps.tobytes(), radius * (1 + 1e-6), shape, most)  # float32 spacings must not shave it


@lru_cache(maxsize=4)
def _ball(packed_steps: bytes, radius: float, shape: tuple[int, ...], most: int) -> Flags | None:
    steps = np.frombuffer(packed_steps).reshape(3, 3)
    reach = np.minimum(radius * np.linalg.norm(np.linalg.inv(steps), axis=1), np.array(shape) - 1) // 1
    if np.prod(2 * reach + 1) > most:
        return None
    i, j, k = np.ix_(*(np.arange(-extra, extra + 1) for extra in reach))
    return np.sum([(a * i + b * j + c * k) ** 2 for a, b, c in steps], axis=0) <= radius**2


def row_spans(mask: Flags) -> Integers:
    """The flat start and stop of each stretch of the mask, which must not touch the ends of the rows."""
    cells = mask.ravel()
    return np.flatnonzero(cells[1:] != cells[:-1]).reshape(-1, 2) + 1


def span_length(spans: Integers) -> int:
    return int((spans[:, 1] - spans[:, 0]).sum())


def window_sums(
    volume: NDArray[Any], spans: Integers, window: Window, weights: Floats | None = None
) -> Floats:
    """The sum of `volume`, or of `weights[volume]`, over the window round each voxel of `spans`."""
    if weights is None:
        totals = np.cumsum(volume, axis=-1, dtype=np.float64)
    else:
        totals = np.empty(volume.shape)
        _accumulate(volume.reshape(-1, volume.shape[-1]), weights, totals.reshape(-1, volume.shape[-1]))
    sums = np.zeros(span_length(spans))
    _add_rows(totals.ravel(), spans, window.entering, window.leaving, sums)
    return sums


def peak_mean(image: Pixels, centres: Flags, members: Flags) -> float:
    """The highest mean of the finite values in the ball `members` round any of `centres`.

    `image` must reach half a ball beyond `centres` on every side.
    """
    known = np.isfinite(image)
    if centres.size == 1:
        return image[known & members].mean(dtype=np.float64)
    values, everywhere = padded(np.where(known, image, 0), (0, 0, 1)), known.all()
    reach = np.array(members.shape) // 2 + [0, 0, 1]
    offsets = np.ravel_multi_index(members.nonzero(), values.shape)
    window, spans = Window.of(offsets - offsets[len(offsets) // 2]), row_spans(padded(centres, reach))
    counts = len(offsets) if everywhere else window_sums(padded(known, (0, 0, 1)), spans, window)
    return (window_sums(values, spans, window) / counts).max()


@kernel
def _add_rows(totals: Floats, spans: Integers, entering: Integers, leaving: Integers, sums: Floats) -> None:
    done = 0
    for span in range(len(spans)):
        start, length = spans[span, 0], spans[span, 1] - spans[span, 0]
        here = sums[done:]
        for row in range(len(entering)):
            ends, before = totals[start + entering[row] :], totals[start + leaving[row] :]
            for i in range(length):
                here[i] += ends[i] - before[i]
        done += length


@kernel
def _accumulate(keys: Numbers, weights: Floats, totals: Floats) -> None:
    for row in range(len(keys)):
        total = 0.0
        for column in range(keys.shape[1]):
            total += weights[keys[row, column]]
            totals[row, column] = total

"""Counting values of 8 or 16 bits, pairs of labels, and the rows of a resample.

Whole numbers within a short span, as in label images, are counted in one threaded pass. Those of an atlas
are ranked by a lookup table, and other labels by sorting.

NumPy's `bincount` and `take` first widen every value to 64 bits, which takes longer than the work itself.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.runtime.errors import LimitError
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.threads import map_blocks

_MOST_LABELS = 4000
_BLOCK = 2**18
_SHORT_SPAN, _LONG_SPAN = 128, 2**16

TALLIES = 4  # neighbours are often equal, and one tally would wait for its own last sum


def count_pairs(
    first: NDArray[Any], second: NDArray[Any], weights: NDArray[np.float64] | None = None
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The sorted labels of two flat arrays, and the count of each pair with `first` along the rows."""
    if weights is None and (counted := _count_short_span(first, second)):
        return counted
    labels, rows, columns = _ranks(first, second)
    if len(labels) > _MOST_LABELS:
        raise LimitError(
            f"There are {len(labels):,} different labels; at most {_MOST_LABELS:,} are compared."
        )
    counts = np.bincount(rows * len(labels) + columns, weights, len(labels) ** 2)
    return labels, counts.reshape(len(labels), -1)


def draw_resamples(size: int, resamples: int, seed: int) -> NDArray[np.uint8]:
    """Resamples by items: how often each of `size` items comes up in as many draws with replacement."""
    bits = np.random.default_rng(seed).bit_generator.random_raw((resamples, (size + 1) // 2))
    counts = np.zeros((resamples, size), np.uint8)
    _count_draws(bits.view(np.uint32), counts)
    return counts


def _ranks(
    first: NDArray[Any], second: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[np.intp], NDArray[np.intp]]:
    """The sorted labels of both arrays, and each value's place among them."""
    if all(
        side.dtype.kind in "iu" and 0 <= side.min() <= side.max() < _LONG_SPAN for side in (first, second)
    ):
        used = np.zeros(_LONG_SPAN, bool)
        used[first] = used[second] = True
        places = np.cumsum(used) - 1
        return np.flatnonzero(used), places[first], places[second]
    labels = np.union1d(np.unique(first), np.unique(second))
    return labels, np.searchsorted(labels, first), np.searchsorted(labels, second)


def _count_short_span(first: NDArray[Any], second: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]] | None:
    parts = map_blocks(lambda a, b: _count_block(first[a:b], second[a:b]), len(first), _BLOCK)
    counted = [part for part in parts if part]
    if not parts or len(counted) < len(parts):
        return None
    low = min(start for start, _ in counted)
    span = max(start + len(counts) for start, counts in counted) - low
    if span > _SHORT_SPAN:
        return None
    total = np.zeros((span, span), np.int64)
    for start, counts in counted:
        place = slice(start - low, start - low + len(counts))
        total[place, place] += counts
    used = np.flatnonzero(total.any(0) | total.any(1))
    return used + low, total[np.ix_(used, used)]


def _count_block(first: NDArray[Any], second: NDArray[Any]) -> tuple[int, NDArray[np.int64]] | None:
    """The lowest label and the counts from it up, unless the labels are fractions or far apart."""
    ends = np.array([first.min(), first.max(), second.min(), second.max()], np.float64)
    low, high = float(ends.min()), float(ends.max())
    if not (high - low < _SHORT_SPAN and abs(low) < 2**14):
        return None
    rows, columns = first.astype(np.int16), second.astype(np.int16)
    for whole, labels in ((rows, first), (columns, second)):
        if labels.dtype.kind == "f" and (whole != labels).any():
            return None
        whole -= int(low)
    span = int(high - low) + 1
    rows *= span
    rows += columns
    counts = np.zeros((span * span, TALLIES), np.int32)
    tally(rows.view(np.uint16), counts)
    return int(low), counts.sum(1, dtype=np.int64).reshape(span, span)


def all_values(dtype: np.dtype[Any]) -> NDArray[Any]:
    """Every value of the type, in the order of counts and tables."""
    return np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype)


def count_values(values: NDArray[Any]) -> NDArray[np.int64]:
    """How often each of `all_values` occurs."""
    tallies = np.zeros((256**values.itemsize, TALLIES), np.int64)
    tally(_codes(values), tallies)
    return tallies.sum(1)


def translate(values: NDArray[Any], table: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Each value's entry in a table over `all_values`."""
    found = np.empty(values.shape, np.uint8)
    _look_up(_codes(values), np.array(table), found.reshape(-1))
    return found


def _codes(values: NDArray[Any]) -> NDArray[Any]:
    codes = values.ravel().view(f"u{values.itemsize}")
    codes.flags.writeable = False  # one compiled form, whoever owns the array
    return codes


@kernel
def _count_draws(bits: NDArray[np.uint32], counts: NDArray[np.uint8]) -> None:
    resamples, size = counts.shape
    for resample in range(resamples):
        for draw in range(size):
            counts[resample, np.uint64(bits[resample, draw]) * np.uint64(size) >> np.uint64(32)] += 1


@kernel
def tally(codes: NDArray[Any], tallies: NDArray[np.integer[Any]]) -> None:
    """Add to each code's row of `TALLIES` counts, whose sum is how often the code occurs."""
    for index in range(len(codes)):
        tallies[codes[index], index & (TALLIES - 1)] += 1


@kernel
def _look_up(codes: NDArray[Any], table: NDArray[np.uint8], found: NDArray[np.uint8]) -> None:
    for index in range(len(codes)):
        found[index] = table[codes[index]]

"""Sums, first-order features and co-occurrence features of the ball round every voxel of a mask.

The ball slides along the rows. A step adds and drops only the ends of the ball's rows, so it costs the ball's
cross-section and not its volume. A feature keeps running sums or a histogram, whichever its formula asks for.
Volumes must have a border of the ball's reach and one more voxel.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from math import comb
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Flags, Floats
from voxlearn.algorithms.radiomics.cooccurrence import FORMULAS, Pairs
from voxlearn.algorithms.radiomics.first_order import STATISTICS, Tally, describe
from voxlearn.algorithms.radiomics.grey_levels import Aggregation
from voxlearn.algorithms.radiomics.region import (
    Counts,
    Integers,
    Numbers,
    Pixels,
    directions,
    padded,
    strides,
)
from voxlearn.runtime.jit import kernel

PEAK_RADIUS = (3000 / (4 * np.pi)) ** (1 / 3)
"""Of a ball of 1 cm³, in mm."""
_END = np.uint32(2**32 - 1)  # closes a sorted list
Keys = Numbers
"""A number for each pair of neighbours, at its first voxel; 0 where there is no pair."""

_FIXED_POINT = 2**28  # sums of whole numbers do not drift as a window slides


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


def window_sums(volume: NDArray[Any], spans: Integers, window: Window) -> Floats:
    """The sum of `volume` over the window round each voxel of `spans`."""
    totals = np.cumsum(volume, axis=-1, dtype=np.float64)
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
    values = padded(np.where(known, image, 0), (0, 0, 1))
    reach = np.array(members.shape) // 2 + [0, 0, 1]
    offsets = np.ravel_multi_index(members.nonzero(), values.shape)
    window, spans = Window.of(offsets - offsets[len(offsets) // 2]), row_spans(padded(centres, reach))
    counts = window_sums(padded(known, (0, 0, 1)), spans, window)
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


def statistic_map(volume: Floats, spans: Integers, ball: Integers, tag: str) -> Floats:
    """One of STATISTICS at the voxels of `spans`, of the values in `volume` that are not NaN.

    The ball keeps a count of each value and a sorted list of those that it holds. A step costs the ball's
    cross-section and its number of distinct values, which for grey levels and most scans is far below its
    volume.
    """
    # Values are replaced by their ranks among the distinct ones.
    known = ~np.isnan(volume.ravel())
    values, places = np.unique(volume.ravel()[known], return_inverse=True)
    ranks = np.full(volume.size, len(values), np.uint32)
    ranks[known] = places
    counts = np.zeros(len(values) + 1, np.int32)
    counts[-1] = 2**30  # NaN has the last rank, which must never seem new
    window, room = Window.of(ball @ strides(volume.shape)), 2 * len(ball) + 1
    lists, tally = np.empty((3, room), np.uint32), Tally(np.empty(room), np.empty(room, np.int64))
    result = np.empty(span_length(spans))
    _slide(ranks, spans, window, values, STATISTICS.index(tag), counts, lists, tally, result)
    return result


@kernel
def _slide(
    ranks: Numbers,
    spans: Integers,
    window: Window,
    values: Floats,
    statistic: int,
    counts: Counts,
    lists: Numbers,
    tally: Tally,
    result: Floats,
) -> None:
    held, merged, added = lists[0], lists[1], lists[2]
    done = 0
    for span in range(len(spans)):
        start, size = spans[span, 0], np.uint64(0)
        for voxel in range(start, spans[span, 1]):
            gain = _enter(ranks, voxel, window.members if voxel == start else window.entering, counts, added)
            for offset in window.leaving[: len(window.leaving) * (voxel > start)]:
                counts[ranks[np.uint64(voxel + offset)]] -= 1

            # Merge the new ranks into the list, and drop those whose count has fallen to 0.
            held[size], length = _END, np.int64(size) + gain
            old = new = size = np.uint64(0)
            for _ in range(length):
                enters = np.uint64(added[new] < held[old])
                merged[size] = rank = added[new] if enters else held[old]
                tally.values[size], tally.counts[size] = values[rank], counts[rank]
                new, old = new + enters, old + np.uint64(1) - enters
                size += np.uint64(counts[rank] > 0)
            held, merged = merged, held
            result[done] = describe(tally.values[:size], tally.counts[:size])[statistic]
            done += 1
        for rank in held[:size]:
            counts[rank] = 0


@kernel(inline=True)
def _enter(ranks: Numbers, voxel: int, offsets: Integers, counts: Counts, added: Numbers) -> int:
    """Count the voxels at `offsets`, list in order the ranks that are new, and return how many are."""
    gain, added[0] = 0, _END
    for offset in offsets:
        rank = ranks[np.uint64(voxel + offset)]
        counts[rank] += 1
        if counts[rank] == 1:
            gain += 1
            added[gain], below = _END, np.uint32(0)
            for place in range(gain):  # an insertion without branches
                here = added[place]
                added[place], below = max(below, min(here, rank)), here
    return gain


def cooccurrence_map(
    greys: Keys, spans: Integers, ball: Integers, tag: str, aggregation: Aggregation, bin_count: int
) -> Floats:
    """One of FORMULAS at the voxels of `spans`, of the pairs that lie in the ball and have no grey of 0."""
    windows = _pair_windows(ball, directions(aggregation.flat), greys.shape)
    total, count = np.zeros((2, span_length(spans)))
    top = bin_count + 1
    groups = [[window] for window in windows]
    if aggregation.merged and windows:
        groups = [windows]
    for group in groups:
        pairs = _SlidingPairs(greys, spans, group)
        joint: Any = _Sliding(pairs, top**2, lambda a, b: a * top + b, lambda a, b: b * top + a)
        level: Any = _Sliding(pairs, top, lambda a, b: a, lambda a, b: b)
        difference: Any = _Sliding(pairs, top, lambda a, b: np.maximum(a, b) - np.minimum(a, b))
        both: Any = _Sliding(pairs, 2 * top, lambda a, b: a + b)
        values = FORMULAS[tag](Pairs(joint, level, difference, both, bin_count))
        defined = np.isfinite(values)
        total += np.where(defined, values, 0)
        count += defined
    return total / count


def _pair_windows(ball: Integers, steps: Integers, shape: tuple[int, ...]) -> list[tuple[int, Window]]:
    """For each step that fits in the ball: its offset, and the voxels from which it stays inside."""
    offsets = strides(shape)
    roomy = strides(tuple(length + 1 for length in shape))  # so that no step wraps round into the ball
    firsts = [(step, ball[np.isin((ball + step) @ roomy, ball @ roomy)]) for step in steps]
    return [(int(step @ offsets), Window.of(voxels @ offsets)) for step, voxels in firsts if len(voxels)]


class _SlidingPairs:
    """The pairs that share a matrix: for each direction, its offset and where a pair may start."""

    def __init__(self, greys: Keys, spans: Integers, windows: Sequence[tuple[int, Window]]) -> None:
        self.greys, self.spans, self.windows = greys, spans, windows

    def keys(self, offset: int, key: Callable[[Keys, Keys], Keys]) -> Keys:
        keys = np.zeros(self.greys.shape, np.uint32)
        first, second = self.greys.ravel()[:-offset], self.greys.ravel()[offset:]
        np.multiply(key(first, second) + 1, (first != 0) & (second != 0), out=keys.ravel()[:-offset])
        return keys

    def total(self, key: Callable[[Keys, Keys], Keys], weights: Floats) -> Floats:
        sums = np.zeros(span_length(self.spans))
        for offset, window in self.windows:
            terms = np.append(0, weights).take(self.keys(offset, key))
            sums += window_sums(terms, self.spans, window)
        return sums

    @cached_property
    def count(self) -> Floats:
        return self.total(lambda a, b: np.zeros_like(a), np.ones(1))


class _Sliding:
    """A `Distribution` in every window. Each of `keys` turns a pair into a number below `size`."""

    def __init__(self, pairs: _SlidingPairs, size: int, *keys: Callable[[Keys, Keys], Keys]) -> None:
        self._pairs, self._size, self._keys = pairs, size, keys

    def mean_of(self, function: Callable[[Floats], Floats]) -> Floats:
        weights = function(np.arange(float(self._size)))
        total = sum(self._pairs.total(key, weights) for key in self._keys)
        return total / (len(self._keys) * self._pairs.count)

    def _central_moment(self, order: int) -> Floats:
        moment = (1 - order) * (-self.mean) ** order
        for power in range(2, order + 1):
            raw = self.mean_of(lambda value, power=power: value**power)  # type: ignore[misc]
            moment += comb(order, power) * raw * (-self.mean) ** (order - power)
        return moment

    @cached_property
    def mean(self) -> Floats:
        return self.mean_of(lambda value: value)

    @cached_property
    def variance(self) -> Floats:
        return self._central_moment(2)

    @cached_property
    def third_moment(self) -> Floats:
        return self._central_moment(3)

    @cached_property
    def fourth_moment(self) -> Floats:
        return self._central_moment(4)

    @cached_property
    def entropy(self) -> Floats:
        counts = self._possible_counts()
        terms = np.rint(counts * np.log2(np.maximum(counts, 1)) * _FIXED_POINT).astype(np.int64)
        count, total, _ = self._histogram_sums(terms)
        return (terms[count] - total) / _FIXED_POINT / count

    @cached_property
    def energy(self) -> Floats:
        count, total, _ = self._histogram_sums(self._possible_counts() ** 2)
        return total / count**2

    @cached_property
    def maximum(self) -> Floats:
        count, _, most = self._histogram_sums(self._possible_counts(), find_most=True)
        return most / count

    def _possible_counts(self) -> Integers:
        return np.arange(len(self._keys) * sum(len(window.members) for _, window in self._pairs.windows) + 2)

    def _histogram_sums(self, terms: Integers, *, find_most: bool = False) -> Integers:
        """For each window: its keys' number, the sum of `terms` over their counts, and the highest count."""
        # Each direction and key has a layer of the volume, and one window slides over them all.
        pairs = self._pairs
        layers = [(pairs.keys(offset, key), window) for offset, window in pairs.windows for key in self._keys]
        parts = [
            np.concatenate([window[part] + layer * keys.size for layer, (keys, window) in enumerate(layers)])
            for part in range(len(Window._fields))
        ]
        result = np.empty((3, span_length(self._pairs.spans)), np.int64)
        keys = np.concatenate([keys.ravel() for keys, _ in layers])
        histogram, ties = np.zeros(self._size + 1, np.uint32), np.zeros(len(terms) * find_most, np.int64)
        _slide_histogram(keys, pairs.spans, Window(*parts), terms, histogram, ties, result)
        return result


@kernel
def _slide_histogram(
    keys: Keys,
    spans: Integers,
    window: Window,
    terms: Integers,
    histogram: Numbers,
    ties: Integers,
    result: Integers,
) -> None:
    """Key 0 is counted like any other and taken out at the end. `ties` counts the keys with each count."""
    members, entering, leaving = window
    one, done = np.uint32(1), 0
    for span in range(len(spans)):
        start, stop, total, most = spans[span, 0], spans[span, 1], 0, 0
        for voxel in range(start, stop):
            for offset in leaving[: len(leaving) * (voxel > start)]:
                key = keys[np.uint64(voxel + offset)]
                histogram[key] = count = np.uint32(histogram[key] - one)
                total -= terms[count + one] - terms[count]
                if len(ties) and key:
                    ties[count + one] -= 1
                    most -= ties[np.uint64(most)] == 0
            for offset in members if voxel == start else entering:
                key = keys[np.uint64(voxel + offset)]
                count = histogram[key]
                histogram[key] = count + one
                total += terms[count + one] - terms[count]
                if len(ties) and key:
                    ties[count + one] += 1
                    most += count == most
            result[0, done] = len(members) - histogram[0]
            result[1, done], result[2, done] = total - terms[histogram[0]], most
            done += 1
        for offset in members:
            histogram[keys[stop - 1 + offset]] = 0
        for level in range(len(ties)):
            ties[level] = level == 0

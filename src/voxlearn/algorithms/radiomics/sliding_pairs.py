"""Co-occurrence features of the ball round every voxel of a mask, by sliding the ball along the rows.

A step adds and drops only the ends of the ball's rows, so it costs the ball's cross-section and not its
volume. A feature keeps running sums or a histogram, whichever its formula asks for. Volumes must have a
border of the ball's reach and one more voxel.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from math import comb
from typing import Any

import numpy as np

from voxlearn.algorithms.arrays import Floats
from voxlearn.algorithms.radiomics.cooccurrence import FORMULAS, Pairs
from voxlearn.algorithms.radiomics.levels import Aggregation
from voxlearn.algorithms.radiomics.region import directions, strides
from voxlearn.algorithms.radiomics.types import Integers, Numbers
from voxlearn.algorithms.radiomics.windows import Window, span_length, window_sums
from voxlearn.runtime.jit import kernel

Keys = Numbers
"""A number for each pair of neighbours, at its first voxel; 0 where there is no pair."""

_FIXED_POINT = 2**28  # sums of whole numbers do not drift as a window slides


def cooccurrence_map(
    greys: Keys, spans: Integers, ball: Integers, tag: str, aggregation: Aggregation, bin_count: int
) -> Floats:
    """One of FORMULAS at the voxels of `spans`, of the pairs that lie in the ball and have no grey of 0."""
    windows = _pair_windows(ball, directions(aggregation.flat), greys.shape)
    total, count = np.zeros((2, span_length(spans)))
    top = bin_count + 1
    for group in [windows] if aggregation.merged and windows else [[window] for window in windows]:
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
            sums += window_sums(self.keys(offset, key), self.spans, window, np.append(0, weights))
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

"""Growing a random survival forest (Ishwaran, Kogalur, Blackstone and Lauer, Ann. Appl. Stat. 2, 2008).

Each node takes the split with the largest log-rank statistic in Peto's form, (O - E)² (1/E₁ + 1/E₂). That
needs only each row's observed and expected events within the node. Rows stay in the order of their times, so
one pass gives those, and one histogram for each feature gives all its splits. A level of a tree thus costs
rows times features tried. Features are cut at 64 quantiles.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Floats, Indices, Labels, Singles
from voxlearn.algorithms.forests import Forest
from voxlearn.algorithms.survival.cox_regression import RiskSets
from voxlearn.algorithms.survival.risk_sets import FollowUp
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.threads import map_blocks

_BINS = 64
_DRAWS_AT_ONCE = 2**16
_PRIOR_EVENTS = 1.0  # added to a leaf's observed and expected events, so that an empty count has a logarithm


class _Rows(NamedTuple):
    """The training rows, in the order of their times."""

    bins: NDArray[np.uint8]
    """Shaped (features, rows)."""
    times: Floats
    events: Floats
    expected: Floats
    """Their events if all had the same hazard."""


class _Nodes(NamedTuple):
    """Room for the arrays of a `Forest`, with bins for thresholds."""

    roots: Labels
    features: Labels
    cuts: Labels
    children: Labels
    leaves: Floats


def grow_survival_forest(
    x: Floats, y: FollowUp, times: Floats, *, trees: int, tried: int, leaf: int, seed: int
) -> Forest:
    """A leaf holds the logarithm of its observed over expected events, then its cumulative hazard at `times`.

    Each tree grows on a bootstrap sample, tries `tried` features at a node, and has `leaf` draws or more in
    every leaf.
    """
    sets = RiskSets.of(y, efron=False)
    bins, thresholds = _binned(np.ascontiguousarray(x[sets.order].T, np.float32))
    rows = _Rows(bins, y["time"][sets.order], sets.events, sets.expected(np.zeros(len(y))))

    def grow(start: int, stop: int) -> _Nodes:
        random, count = np.random.default_rng([seed, start]), stop - start
        draws = np.sort(random.integers(len(y), size=(count, len(y)), dtype=np.int32))
        room = count * (len(y) // leaf + 1)
        links = (np.empty(shape, np.int32) for shape in (count, room, room, (room, 2)))
        roots, features, cuts, children = links
        nodes = _Nodes(roots, features, cuts, children, np.empty((room, 1 + len(times))))
        splits = _grow_trees(rows, draws, times, tried, leaf, int(random.integers(1, 2**31 - 1)), nodes)
        leaves = nodes.leaves[: splits + count].copy()
        return _Nodes(roots, features[:splits], cuts[:splits], children[:splits], leaves)

    parts = map_blocks(grow, trees, max(_DRAWS_AT_ONCE // len(y), 1))
    splits = leaves = 0
    for part in parts:
        for links in (part.roots, part.children):
            links += np.where(links < 0, -leaves, splits).astype(np.int32)
        splits, leaves = splits + len(part.features), leaves + len(part.leaves)
    roots, features, cuts, children, values = map(np.concatenate, zip(*parts, strict=True))
    return Forest(x.shape[1], roots, features, thresholds[features, cuts], children, values)


def _binned(columns: Singles) -> tuple[NDArray[np.uint8], Singles]:
    """Each value's bin, and the thresholds that close the bins: midway between two training values."""
    bins, thresholds = np.empty(columns.shape, np.uint8), np.zeros((len(columns), _BINS), np.float32)
    _fill_bins(np.argsort(columns), np.sort(columns), bins, thresholds)
    return bins, thresholds


@kernel
def _fill_bins(orders: Indices, ordered: Singles, bins: NDArray[Any], thresholds: Singles) -> None:
    count = ordered.shape[1]
    for feature in range(len(ordered)):
        values, current, opened = ordered[feature], 0, 0
        for place in range(count):
            is_full = (place - opened) * (_BINS - current) >= count - opened
            if is_full and values[place] > values[place - 1]:
                middle = np.float32(values[place - 1] / 2 + values[place] / 2)
                thresholds[feature, current] = middle if middle < values[place] else values[place - 1]
                current, opened = current + 1, place
            bins[feature, orders[feature, place]] = current


@kernel
def _grow_trees(
    rows: _Rows, draws: Labels, times: Floats, tried: int, leaf: int, state: int, nodes: _Nodes
) -> int:
    """Grow a tree on each row of `draws`, depth first. Returns the number of splits."""
    count, feature_count = draws.shape[1], len(rows.bins)
    features, spare = np.arange(feature_count), np.empty(count, np.int32)
    expected, histogram = np.empty(count), np.empty((_BINS, 3))
    waiting = np.empty((count + 1, 4), np.intp)  # first and last draw, parent, side
    splits = leaves = 0
    for tree in range(len(draws)):
        waiting[0, 0], waiting[0, 1], waiting[0, 2], depth = 0, count, -1, 1
        while depth:
            depth -= 1
            start, stop, parent, side = waiting[depth]
            members = draws[tree, start:stop]
            events = _expect_events(rows, members, expected)
            best, feature, cut = 0.0, 0, 0
            for attempt in range(feature_count if len(members) >= 2 * leaf and events else 0):
                if attempt >= tried and best > 0:
                    break
                state = state * 48271 % (2**31 - 1)  # Park and Miller's generator
                pick = attempt + state % (feature_count - attempt)
                features[attempt], features[pick] = features[pick], features[attempt]
                bins = rows.bins[features[attempt]]
                statistic, found = _best_cut(bins, rows.events, members, expected, events, leaf, histogram)
                if statistic > best:
                    best, feature, cut = statistic, features[attempt], found
            if best > 0:
                link, middle = splits, start + _partition(rows.bins[feature], cut, members, spare)
                nodes.features[link], nodes.cuts[link] = feature, cut
                for child, (first, last) in enumerate(((start, middle), (middle, stop))):
                    waiting[depth, 0], waiting[depth, 1] = first, last
                    waiting[depth, 2], waiting[depth, 3] = link, child
                    depth += 1
                splits += 1
            else:
                _fill_leaf(rows, members, expected, events, times, nodes.leaves[leaves])
                link, leaves = -leaves - 1, leaves + 1
            if parent < 0:
                nodes.roots[tree] = link
            else:
                nodes.children[parent, side] = link
    return splits


@kernel
def _expect_events(rows: _Rows, members: Labels, expected: Floats) -> float:
    """Write the members' own Nelson-Aalen hazard at each one's time. Returns their number of events."""
    start, hazard, total = 0, 0.0, 0.0
    while start < len(members):
        stop, events = start, 0.0
        while stop < len(members) and rows.times[members[stop]] == rows.times[members[start]]:
            events += rows.events[members[stop]]
            stop += 1
        hazard += events / (len(members) - start)
        for place in range(start, stop):
            expected[place] = hazard
        start, total = stop, total + events
    return total


@kernel
def _best_cut(
    bins: NDArray[Any],
    events: Floats,
    members: Labels,
    expected: Floats,
    total: float,
    leaf: int,
    histogram: Floats,
) -> tuple[float, int]:
    """The largest statistic of one feature, and the last bin on the left of that split."""
    histogram.fill(0)
    for place in range(len(members)):
        row = np.uint32(members[place])
        histogram[bins[row], 0] += 1
        histogram[bins[row], 1] += events[row]
        histogram[bins[row], 2] += expected[place]
    best, first, last = 0.0, 0, 0
    count = observed = due = 0.0
    for cut in range(_BINS):
        if not histogram[cut, 0]:
            last += last == cut - 1
            continue
        count, observed, due = (
            count + histogram[cut, 0],
            observed + histogram[cut, 1],
            due + histogram[cut, 2],
        )
        if count > len(members) - leaf:
            break
        variance = due * (total - due)
        if count >= leaf and variance > 1e-9 and (observed - due) ** 2 > (best + 1e-12) * variance:
            best, first, last = (observed - due) ** 2 / variance, cut, cut
    return best, (first + last) // 2  # the middle of any empty bins


@kernel
def _partition(bins: NDArray[Any], cut: int, members: Labels, spare: Labels) -> int:
    """Move those up to the cut to the front, keeping the order on both sides. Returns how many they are."""
    left = right = 0
    for row in members:
        members[left] = spare[right] = row
        left += bins[row] <= cut
        right += bins[row] > cut
    for place in range(right):
        members[left + place] = spare[place]
    return left


@kernel
def _fill_leaf(
    rows: _Rows, members: Labels, hazards: Floats, events: float, times: Floats, values: Floats
) -> None:
    due = 0.0
    for row in members:
        due += rows.expected[row]
    values[0] = np.log((events + _PRIOR_EVENTS) / (due + _PRIOR_EVENTS))
    passed = 0
    for index in range(len(times)):
        while passed < len(members) and rows.times[members[passed]] <= times[index]:
            passed += 1
        values[1 + index] = hazards[passed - 1] if passed else 0.0

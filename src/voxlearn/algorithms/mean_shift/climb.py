"""Points climbing a kernel density: each moves to the mean of its neighbours until it stands still.

A k-d tree finds the neighbours. A climber that comes upon the path of an earlier one stops there and takes
that one's mode, so most of them need only a few steps.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from voxlearn.algorithms.arrays import Floats, Indices, unsigned
from voxlearn.algorithms.pairwise.kdtree import STACK_SIZE, KDTree, gap_between
from voxlearn.algorithms.simd import exp32
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.progress import track
from voxlearn.runtime.threads import blocks, map_threads

LEAF = 128
MEETING = 1 / 32

_GAUSSIAN_REACH = 4.2
_STILL = 1e-3
_VALUES_PER_CALL = 2**28  # that a kernel may read before Ctrl-C must be heard
_CLIMBING = -1  # in place of the climber whose mode this one takes


@dataclass(frozen=True, eq=False)
class Landscape:
    """A density made of weighted points, in units of the bandwidth."""

    tree: KDTree
    weights: Floats
    gaussian: bool
    blur: float = 0
    """The width of a flat kernel's edge."""
    meeting: float = MEETING
    """Paths meet if they pass through one cube of this side."""


@dataclass(frozen=True, eq=False)
class Ascent:
    """Where each climber stopped, the density there, the climber whose mode it takes, and its steps."""

    points: Floats
    heights: Floats
    leaders: Indices
    steps: Indices


def climb(landscape: Landscape, starts: Floats, max_iter: int) -> Ascent:
    """Let each row of `starts` take up to `max_iter` steps."""
    count, size = len(starts), landscape.tree.columns.size
    points, heights = np.array(starts, np.float64, order="C"), np.zeros(count)
    leaders, steps = np.full(count, _CLIMBING), np.zeros(count, np.intp)
    reach = _GAUSSIAN_REACH**2 if landscape.gaussian else 1.0 + landscape.blur
    profile = landscape.gaussian, reach, 1 / (2 * landscape.blur) if landscape.blur else 1e15
    rules = landscape.meeting, max_iter, 1 + _VALUES_PER_CALL // size

    def advance(climbers: Indices) -> None:
        trail = np.full((2, 16 * len(climbers) + 1), _CLIMBING)
        scratch = np.empty(STACK_SIZE, np.intp), np.empty(LEAF), np.empty(points.shape[1])
        state = points, heights, leaders, steps
        _advance(landscape.tree, landscape.weights, profile, rules, climbers, state, trail, scratch)

    for _ in track(itertools.count(), "Mean shift"):
        if not len(moving := np.flatnonzero(leaders == _CLIMBING)):
            break
        # Paths meet only within a task, so tasks are few and long.
        per_task = min(max(len(moving) // 8, 2**18 // size, 1), 2048)
        map_threads(advance, [moving[start:stop] for start, stop in blocks(len(moving), per_task)])
    while (leaders[leaders] != leaders).any():
        leaders = leaders[leaders]
    return Ascent(points, heights, leaders, steps)


@kernel
def _advance(
    tree: KDTree,
    weights: Floats,
    profile: tuple[bool, float, float],
    rules: tuple[float, int, int],
    climbers: Indices,
    state: tuple[Floats, Floats, Indices, Indices],
    trail: Indices,
    scratch: tuple[Indices, Floats, Floats],
) -> None:
    """Move each climber in turn until it stops, for as long as the budget of steps lasts.

    `trail` is a hash table of visited cubes and their first visitors. Losing an entry only costs time.
    """
    (meeting, max_iter, budget), (points, heights, leaders, steps) = rules, state
    stack, shares, sums = scratch
    for climber in climbers:
        point = points[climber]
        while budget and leaders[climber] == _CLIMBING:
            height = heights[climber] = _sum_neighbours(tree, weights, profile, point, stack, shares, sums)
            budget -= 1
            steps[climber] += 1
            moved, cube = 0.0, np.int64(0)
            for axis in range(len(point) if height else 0):
                mean = sums[axis] / height
                moved += (mean - point[axis]) * (mean - point[axis])
                point[axis] = mean
                # Hash the cube's place. Its bits as a float serve at any size, and adding 0 turns -0 into 0.
                cell = np.float64(np.floor(mean / meeting) + 0.0).view(np.int64)
                cube = (cube ^ cell ^ (cell >> 32)) * 0x2545F4914F6CDD1D
                cube ^= cube >> 29
            slot = cube % trail.shape[1]
            if moved <= _STILL**2 or steps[climber] == max_iter:
                leaders[climber] = climber
            elif trail[0, slot] == cube and trail[1, slot] != climber and trail[1, slot] != _CLIMBING:
                leaders[climber] = trail[1, slot]
            else:
                trail[0, slot], trail[1, slot] = cube, climber


@kernel(fastmath={"reassoc", "nsz", "contract", "nnan"})
def _sum_neighbours(
    tree: KDTree,
    weights: Floats,
    profile: tuple[bool, float, float],
    point: Floats,
    stack: Indices,
    shares: Floats,
    sums: Floats,
) -> float:
    """Fill `sums` with the kernel-weighted sum of the samples around `point`, and return their weight."""
    gaussian, reach, steepness = profile
    for axis in range(len(point)):
        sums[axis] = 0
    stack[0], top, height = 0, 1, 0.0
    while top:
        top -= 1
        node = stack[top]
        if gap_between(tree, node, point, point) > reach:
            continue
        if tree.child[node] and tree.stop[node] - tree.start[node] > LEAF:
            stack[top], stack[top + 1] = tree.child[node], tree.child[node] + 1
            top += 2
            continue
        for first in range(tree.start[node], tree.stop[node], LEAF):
            count, total = min(LEAF, tree.stop[node] - first), 0.0
            for slot in range(count):
                shares[slot] = 0
            for axis in range(len(point)):
                centre = point[axis]
                for slot in range(count):
                    gap = tree.columns[axis, unsigned(first + slot)] - centre
                    shares[slot] += gap * gap
            for slot in range(count):
                if gaussian:
                    share = float(exp32(np.float32(-0.5 * min(shares[slot], 1e3))))
                else:  # a sample exactly on a sharp edge is inside
                    share = min(max((reach + 1e-12 - shares[slot]) * steepness, 0.0), 1.0)
                shares[slot] = share * weights[unsigned(first + slot)]
                total += shares[slot]
            height += total
            for axis in range(len(point) if total else 0):
                moment = 0.0
                for slot in range(count):
                    moment += shares[slot] * tree.columns[axis, unsigned(first + slot)]
                sums[axis] += moment
    return height

"""Mean shift (Comaniciu and Meer, 2002): each sample climbs the density to a mode, and takes its label.

Up to three channels are binned finely, and the bins climb among bins. More channels are thinned to a weighted
sample. Either way the modes are then settled on all samples, so they are true modes. A sample takes the mode
of the nearest start.

A k-d tree finds the neighbours. A climber that comes upon the path of an earlier one stops there and takes
that one's mode, so most of them need only a few steps.
"""

import itertools
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from voxlearn.algorithms.arrays import Floats, Indices, unsigned
from voxlearn.algorithms.pairwise.kdtree import STACK_SIZE, KDTree, build_tree, gap_between
from voxlearn.algorithms.pairwise.neighbours import NearestAnchor
from voxlearn.algorithms.sampling.coreset import coreset
from voxlearn.algorithms.sampling.nearest_centre import nearest_centres
from voxlearn.algorithms.sampling.samples import Samples
from voxlearn.algorithms.simd import exp32
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.progress import track
from voxlearn.runtime.threads import blocks, map_threads

Kernel = Literal["flat", "gaussian"]
KERNELS = get_args(Kernel)

_BIN_DIAGONALS = {1: 0.03, 2: 0.15, 3: 0.4}  # in bandwidths, by the number of channels
_BLUR = 0.2  # of a flat kernel's edge, among bins
_FEW_SAMPLES = 1000
_THINNED, _MOST_STARTS = 2**13, 2**11

_LEAF = 128
_MEETING = 1 / 32

_GAUSSIAN_REACH = 4.2
_STILL = 1e-3
_VALUES_PER_CALL = 2**28  # that a kernel may read before Ctrl-C must be heard
_CLIMBING = -1  # in place of the climber whose mode this one takes


@dataclass(frozen=True, eq=False)
class Basins:
    """The modes, densest first, and the points that climbed: where each started, and its mode."""

    modes: Floats
    starts: Floats
    labels: Indices
    weights: Floats
    """The weight of the samples that each start stands for."""
    steps: int
    sample_labels: Indices | None
    """Each sample's mode, if the samples were few enough to climb themselves."""

    @property
    def shares(self) -> Floats:
        """The share of the samples that each mode draws."""
        return np.bincount(self.labels, self.weights, len(self.modes)) / self.weights.sum()

    @property
    def anchors(self) -> NearestAnchor:
        """The starts and their modes, by which new rows are labelled."""
        return NearestAnchor(self.starts, self.labels, "euclidean")


def find_basins(
    samples: Samples,
    bandwidth: float,
    *,
    kernel: Kernel = "flat",
    least_share: float = 0,
    most_modes: int | None = None,
    settle: bool = True,
    starts: Floats | None = None,
    max_iter: int = 300,
) -> Basins:
    """Climb from everywhere, or from the rows of `starts`.

    A mode that draws less than `least_share`, or is not among the `most_modes` that draw most, joins the
    nearest. Without `settle`, the modes are those of the bins or of the thinned samples.
    """
    # The mean would not do as the origin: one far outlier would round away the other samples' digits.
    origin = np.sort(samples.take(np.arange(9) * samples.count // 9), axis=0)[4]
    exact, rough, climbers = _densities(samples, origin, bandwidth, kernel == "gaussian")
    if starts is None:
        weighty = climbers.weights > 0
        points, weights = climbers.tree.columns.T[weighty], climbers.weights[weighty]
    else:
        points = (starts - origin) / bandwidth
        points = points[climb(rough, points, 1).heights > 0]
        weights = np.ones(len(points))
        if not len(points):
            raise InputError("No sample lies within a bandwidth of any seed. Give other seeds, or none.")

    modes, labels, steps = _modes_from(rough, points, max_iter)
    masses = np.bincount(labels, weights)
    heaviest = np.argsort(-masses, kind="stable")[:most_modes]
    major = modes[np.sort(heaviest[masses[heaviest] >= min(least_share * masses.sum(), masses.max())])]
    if len(major) < len(modes):
        modes, labels = major, nearest_centres(modes.T, major).astype(np.intp)[labels]
    if settle and rough is not exact:
        modes, settled, _ = _modes_from(exact, modes, max_iter)
        labels = settled[labels]
    all_climbed = starts is None and climbers is exact and len(points) == samples.count
    own = labels[np.argsort(exact.tree.order)] if all_climbed else None
    return Basins(modes * bandwidth + origin, points * bandwidth + origin, labels, weights, steps, own)


@dataclass(frozen=True, eq=False)
class KernelDensity:
    """A density made of weighted points, in units of the bandwidth."""

    tree: KDTree
    weights: Floats
    gaussian: bool
    blur: float = 0
    """The width of a flat kernel's edge."""
    meeting: float = _MEETING
    """Paths meet if they pass through one cube of this side."""


def _densities(
    samples: Samples, origin: Floats, bandwidth: float, gaussian: bool
) -> tuple[KernelDensity, KernelDensity, KernelDensity]:
    """The density of all samples, a rough one to climb on, and one whose points are the climbers."""

    def density_of(part: Samples, *, leaf_size: int = _LEAF, cell: float = -1) -> KernelDensity:
        values, weights = part.gather()
        tree = build_tree(((values - origin[:, None]) / bandwidth).T, leaf_size=leaf_size, cell=cell)
        return KernelDensity(tree, weights[tree.order], gaussian)

    if samples.channels in _BIN_DIAGONALS and samples.count > _FEW_SAMPLES:
        diagonal = _BIN_DIAGONALS[samples.channels] * (2 if gaussian else 1)
        exact = density_of(samples, leaf_size=1, cell=diagonal**2)
        bins = _binned(exact, max(diagonal / 3, _MEETING))
        return exact, bins, bins
    exact = density_of(samples)
    thinned = coreset(samples, _THINNED, 0), coreset(samples, _MOST_STARTS, 0)
    rough, climbers = (exact if few is samples else density_of(few) for few in thinned)
    return exact, rough, climbers


def _binned(density: KernelDensity, meeting: float) -> KernelDensity:
    """The density with each leaf of its tree drawn together at its mean."""
    firsts = np.sort(density.tree.start[density.tree.child == 0])
    weights = np.add.reduceat(density.weights, firsts)
    sums = np.add.reduceat(density.tree.columns * density.weights, firsts, axis=1)
    tree = build_tree((sums[:, weights > 0] / weights[weights > 0]).T, leaf_size=_LEAF)
    return KernelDensity(tree, weights[weights > 0][tree.order], density.gaussian, _BLUR, meeting)


def _modes_from(density: KernelDensity, starts: Floats, max_iter: int) -> tuple[Floats, Indices, int]:
    """The modes, the mode that each start reaches, and the steps that the slowest took."""
    ascent = climb(density, starts, max_iter)
    ends, reached = np.unique(ascent.leaders, return_inverse=True)
    modes, labels = _distinct_modes(ascent.points[ends], ascent.heights[ends])
    return modes, labels[reached], int(ascent.steps.max())


def _distinct_modes(ends: Floats, heights: Floats) -> tuple[Floats, Indices]:
    """From the densest down, each end that is left becomes a mode and takes those within a bandwidth."""
    labels = np.full(len(ends), -1)
    modes: list[int] = []
    axis = np.ptp(ends, axis=0).argmax()
    along = np.argsort(ends[:, axis], kind="stable")
    lows, highs = (np.searchsorted(ends[along, axis], ends[:, axis] + side, "right") for side in (-1, 1))
    # Of equally dense ends the last along the first axis leads, as in scikit-learn.
    for end in np.lexsort((-ends[:, 0], -heights.astype(np.float32))).tolist():
        if labels[end] < 0:
            near = along[lows[end] : highs[end]]
            near = near[(labels[near] < 0) & (np.square(ends[near] - ends[end]).sum(1) < 1)]
            labels[near] = labels[end] = len(modes)
            modes.append(end)
    return ends[modes], labels


@dataclass(frozen=True, eq=False)
class Ascent:
    """Where each climber stopped, the density there, the climber whose mode it takes, and its steps."""

    points: Floats
    heights: Floats
    leaders: Indices
    steps: Indices


def climb(density: KernelDensity, starts: Floats, max_iter: int) -> Ascent:
    """Let each row of `starts` take up to `max_iter` steps."""
    count, size = len(starts), density.tree.columns.size
    points, heights = np.array(starts, np.float64, order="C"), np.zeros(count)
    leaders, steps = np.full(count, _CLIMBING), np.zeros(count, np.intp)
    reach = _GAUSSIAN_REACH**2 if density.gaussian else 1.0 + density.blur
    profile = density.gaussian, reach, 1 / (2 * density.blur) if density.blur else 1e15
    rules = density.meeting, max_iter, 1 + _VALUES_PER_CALL // size

    def advance(climbers: Indices) -> None:
        trail = np.full((2, 16 * len(climbers) + 1), _CLIMBING)
        scratch = np.empty(STACK_SIZE, np.intp), np.empty(_LEAF), np.empty(points.shape[1])
        state = points, heights, leaders, steps
        _advance(density.tree, density.weights, profile, rules, climbers, state, trail, scratch)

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
        if tree.child[node] and tree.stop[node] - tree.start[node] > _LEAF:
            stack[top], stack[top + 1] = tree.child[node], tree.child[node] + 1
            top += 2
            continue
        for first in range(tree.start[node], tree.stop[node], _LEAF):
            count, total = min(_LEAF, tree.stop[node] - first), 0.0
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

"""Mean shift (Comaniciu and Meer, 2002): each sample climbs the density to a mode, and takes its label.

Up to three channels are binned finely, and the bins climb among bins. More channels are thinned to a weighted
sample. Either way a k-d tree finds the neighbours, climbers that meet go on as one, and the modes are then
settled on all samples, so they are true modes. A sample takes the mode of the nearest start.
"""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.centres.coreset import coreset
from voxlearn.algorithms.centres.nearest import nearest_centres
from voxlearn.algorithms.centres.samples import Samples
from voxlearn.algorithms.pairwise.kdtree import (
    STACK_SIZE,
    Floats,
    Indices,
    KDTree,
    build_tree,
    gap_between,
    unsigned,
)
from voxlearn.algorithms.pairwise.neighbours import NearestAnchor
from voxlearn.algorithms.simd import exp32
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.progress import track
from voxlearn.runtime.threads import map_blocks

Kernel = Literal["flat", "gaussian"]
KERNELS = get_args(Kernel)

_BIN_DIAGONALS = {1: 0.03, 2: 0.15, 3: 0.4}  # in bandwidths, by the number of channels
_BLUR = 0.2  # of a flat kernel's edge, among bins
_FEW_SAMPLES = 1000
_THINNED, _MOST_STARTS = 2**13, 2**11
_LEAF = 128
_GAUSSIAN_REACH = 4.2
_MEETING = 1 / 32
_STILL = 1e-3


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
        """What places any rows: plain arrays that a model can store."""
        return NearestAnchor(self.starts, self.labels, "euclidean")


@dataclass(frozen=True, eq=False)
class _Density:
    """Weighted points in units of the bandwidth. A flat kernel's edge may be `blur` wide."""

    tree: KDTree
    weights: Floats
    gaussian: bool
    blur: float = 0
    meeting: float = _MEETING
    """Climbers that come into one cube of this side go on as one."""

    def step(self, points: Floats) -> tuple[Floats, Floats]:
        """The mean around each point, and the density at the point."""
        sums, totals = np.zeros_like(points), np.zeros(len(points))
        reach = _GAUSSIAN_REACH**2 if self.gaussian else 1 + self.blur
        profile = (self.gaussian, float(reach), 1 / (2 * self.blur) if self.blur else 1e15)

        def add_up(start: int, stop: int) -> None:
            part = slice(start, stop)
            _add_neighbours(
                self.tree, self.weights, profile, points[part], np.empty(_LEAF), sums[part], totals[part]
            )

        size = self.tree.columns.size
        map_blocks(add_up, len(points), max(1, min(2**22 // size, 256), 2**19 // size))
        return np.divide(sums, totals[:, None], out=points.copy(), where=totals[:, None] > 0), totals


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
    origin = samples.summary.mean

    def density_of(part: Samples, *, leaf_size: int = _LEAF, cell: float = -1) -> _Density:
        values, weights = part.gather()
        tree = build_tree(((values - origin[:, None]) / bandwidth).T, leaf_size=leaf_size, cell=cell)
        return _Density(tree, weights[tree.order], kernel == "gaussian")

    if samples.channels in _BIN_DIAGONALS and samples.count > _FEW_SAMPLES:
        diagonal = _BIN_DIAGONALS[samples.channels] * (1 if kernel == "flat" else 2)
        exact = density_of(samples, leaf_size=1, cell=diagonal**2)
        rough = climbers = _binned(exact, max(diagonal / 3, _MEETING))
    else:
        exact = density_of(samples)
        few, fewer = coreset(samples, _THINNED, 0), coreset(samples, _MOST_STARTS, 0)
        rough = exact if few is samples else density_of(few)
        climbers = exact if fewer is samples else density_of(fewer)
    points, weights = climbers.tree.columns.T[climbers.weights > 0], climbers.weights[climbers.weights > 0]
    if starts is not None:
        points = np.ascontiguousarray((starts - origin) / bandwidth)
        points = points[rough.step(points)[1] > 0]
        weights = np.ones(len(points))
        if not len(points):
            raise InputError("No sample lies within a bandwidth of any seed. Give other seeds, or none.")

    modes, labels, steps = _climb(rough, points, max_iter)
    masses = np.bincount(labels, weights)
    heaviest = np.argsort(-masses, kind="stable")[:most_modes]
    major = modes[np.sort(heaviest[masses[heaviest] >= min(least_share * masses.sum(), masses.max())])]
    if len(major) < len(modes):
        modes, labels = major, nearest_centres(modes.T, major).astype(np.intp)[labels]
    if settle and rough is not exact:
        modes, settled, _ = _climb(exact, modes, max_iter)
        labels = settled[labels]
    all_climbed = starts is None and climbers is exact and len(points) == samples.count
    own = labels[np.argsort(exact.tree.order)] if all_climbed else None
    return Basins(modes * bandwidth + origin, points * bandwidth + origin, labels, weights, steps, own)


def _binned(density: _Density, meeting: float) -> _Density:
    """The density with each leaf of its tree drawn together at its mean."""
    firsts = np.sort(density.tree.start[density.tree.child == 0])
    weights = np.add.reduceat(density.weights, firsts)
    sums = np.add.reduceat(density.tree.columns * density.weights, firsts, axis=1)
    tree = build_tree((sums[:, weights > 0] / weights[weights > 0]).T, leaf_size=_LEAF)
    return _Density(tree, weights[weights > 0][tree.order], density.gaussian, _BLUR, meeting)


def _climb(density: _Density, points: Floats, max_iter: int) -> tuple[Floats, Indices, int]:
    """The modes, the mode that each point reaches, and the steps that the slowest took."""
    points, heights = np.array(points, order="C"), np.zeros(len(points))
    moving = np.arange(len(points))
    leaders = moving.copy()
    hashing = np.random.default_rng(0).integers(2**63, size=points.shape[1])
    steps = 0
    for _ in track(range(max_iter), "Mean shift"):
        if not len(moving):
            break
        means, heights[moving] = density.step(points[moving])
        going = np.square(means - points[moving]).sum(1) > _STILL**2
        points[moving], moving, steps = means, moving[going], steps + 1
        cells = np.floor(means[going] / density.meeting).clip(-(2.0**62), 2.0**62).astype(np.int64) @ hashing
        _, firsts, meetings = np.unique(cells, return_index=True, return_inverse=True)
        leaders[moving] = moving[firsts][meetings]
        moving = np.sort(moving[firsts])
    while (leaders[leaders] != leaders).any():
        leaders = leaders[leaders]
    ends, reached = np.unique(leaders, return_inverse=True)
    modes, labels = _distinct_modes(points[ends], heights[ends])
    return modes, labels[reached], steps


def _distinct_modes(ends: Floats, heights: Floats) -> tuple[Floats, Indices]:
    """From the densest down, each end that is left becomes a mode and takes those within a bandwidth."""
    labels = np.full(len(ends), -1)
    modes: list[int] = []
    axis = np.ptp(ends, axis=0).argmax()
    along = np.argsort(ends[:, axis], kind="stable")
    lows, highs = (np.searchsorted(ends[along, axis], ends[:, axis] + side, "right") for side in (-1, 1))
    for end in np.argsort(-heights.astype(np.float32), kind="stable").tolist():
        if labels[end] < 0:
            near = along[lows[end] : highs[end]]
            near = near[(labels[near] < 0) & (np.square(ends[near] - ends[end]).sum(1) < 1)]
            labels[near] = labels[end] = len(modes)
            modes.append(end)
    return ends[modes], labels


@kernel(fastmath={"reassoc", "nsz", "contract", "nnan"})
def _add_neighbours(
    tree: KDTree,
    weights: Floats,
    profile: tuple[bool, float, float],
    points: Floats,
    shares: Floats,
    sums: Floats,
    totals: NDArray[np.float64],
) -> None:
    """Around each point, the kernel-weighted sum of the tree's samples, and the sum of those weights."""
    gaussian, reach, steepness = profile
    stack = np.empty(STACK_SIZE, np.intp)
    for query in range(len(points)):
        point = points[query]
        stack[0], top = 0, 1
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
                        shares[slot] += (tree.columns[axis, unsigned(first + slot)] - centre) ** 2
                for slot in range(count):
                    if gaussian:
                        share = float(exp32(np.float32(-0.5 * min(shares[slot], 1e3))))
                    else:  # a sample exactly on a sharp edge is inside
                        share = min(max((reach + 1e-12 - shares[slot]) * steepness, 0.0), 1.0)
                    shares[slot] = share * weights[unsigned(first + slot)]
                    total += shares[slot]
                totals[query] += total
                for axis in range(len(point) if total else 0):
                    moment = 0.0
                    for slot in range(count):
                        moment += shares[slot] * tree.columns[axis, unsigned(first + slot)]
                    sums[query, axis] += moment

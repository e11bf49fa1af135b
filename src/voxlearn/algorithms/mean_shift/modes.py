"""Mean shift (Comaniciu and Meer, 2002): each sample climbs the density to a mode, and takes its label.

Up to three channels are binned finely, and the bins climb among bins. More channels are thinned to a weighted
sample. Either way the modes are then settled on all samples, so they are true modes. A sample takes the mode
of the nearest start.
"""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from voxlearn.algorithms.arrays import Floats, Indices
from voxlearn.algorithms.mean_shift.climb import LEAF, MEETING, Landscape, climb
from voxlearn.algorithms.pairwise.kdtree import build_tree
from voxlearn.algorithms.pairwise.neighbours import NearestAnchor
from voxlearn.algorithms.sampling.coreset import coreset
from voxlearn.algorithms.sampling.nearest import nearest_centres
from voxlearn.algorithms.sampling.samples import Samples
from voxlearn.runtime.errors import InputError

Kernel = Literal["flat", "gaussian"]
KERNELS = get_args(Kernel)

_BIN_DIAGONALS = {1: 0.03, 2: 0.15, 3: 0.4}  # in bandwidths, by the number of channels
_BLUR = 0.2  # of a flat kernel's edge, among bins
_FEW_SAMPLES = 1000
_THINNED, _MOST_STARTS = 2**13, 2**11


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
    exact, rough, climbers = _landscapes(samples, origin, bandwidth, kernel == "gaussian")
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


def _landscapes(
    samples: Samples, origin: Floats, bandwidth: float, gaussian: bool
) -> tuple[Landscape, Landscape, Landscape]:
    """The landscape of all samples, a rough one to climb on, and one whose points are the climbers."""

    def landscape_of(part: Samples, *, leaf_size: int = LEAF, cell: float = -1) -> Landscape:
        values, weights = part.gather()
        tree = build_tree(((values - origin[:, None]) / bandwidth).T, leaf_size=leaf_size, cell=cell)
        return Landscape(tree, weights[tree.order], gaussian)

    if samples.channels in _BIN_DIAGONALS and samples.count > _FEW_SAMPLES:
        diagonal = _BIN_DIAGONALS[samples.channels] * (2 if gaussian else 1)
        exact = landscape_of(samples, leaf_size=1, cell=diagonal**2)
        bins = _binned(exact, max(diagonal / 3, MEETING))
        return exact, bins, bins
    exact = landscape_of(samples)
    thinned = coreset(samples, _THINNED, 0), coreset(samples, _MOST_STARTS, 0)
    rough, climbers = (exact if few is samples else landscape_of(few) for few in thinned)
    return exact, rough, climbers


def _binned(landscape: Landscape, meeting: float) -> Landscape:
    """The landscape with each leaf of its tree drawn together at its mean."""
    firsts = np.sort(landscape.tree.start[landscape.tree.child == 0])
    weights = np.add.reduceat(landscape.weights, firsts)
    sums = np.add.reduceat(landscape.tree.columns * landscape.weights, firsts, axis=1)
    tree = build_tree((sums[:, weights > 0] / weights[weights > 0]).T, leaf_size=LEAF)
    return Landscape(tree, weights[weights > 0][tree.order], landscape.gaussian, _BLUR, meeting)


def _modes_from(landscape: Landscape, starts: Floats, max_iter: int) -> tuple[Floats, Indices, int]:
    """The modes, the mode that each start reaches, and the steps that the slowest took."""
    ascent = climb(landscape, starts, max_iter)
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
    for end in np.argsort(-heights.astype(np.float32), kind="stable").tolist():
        if labels[end] < 0:
            near = along[lows[end] : highs[end]]
            near = near[(labels[near] < 0) & (np.square(ends[near] - ends[end]).sum(1) < 1)]
            labels[near] = labels[end] = len(modes)
            modes.append(end)
    return ends[modes], labels

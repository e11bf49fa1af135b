"""A bandwidth for mean shift: the narrowest at which the clusters no longer depend on it.

Mean shift runs on a weighted sample at a ladder of bandwidths. Bumps that are noise vanish from one rung to
the next, while real clusters last (Chakravarthy and Ghosh, 1996). Where nothing lasts, as among clusters of
many shapes and sizes, modes must be parted by clear valleys; failing that too, there is one cluster.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from voxlearn.algorithms.arrays import Reals
from voxlearn.algorithms.mean_shift.modes import Kernel, find_basins
from voxlearn.algorithms.pairwise.distances import space_of
from voxlearn.algorithms.pairwise.neighbours import nearest_neighbours
from voxlearn.algorithms.sampling.coreset import coreset
from voxlearn.algorithms.sampling.nearest_centre import squared_distances
from voxlearn.algorithms.sampling.samples import Samples

_SAMPLE_SIZES = {1: 16_000, 2: 4000, 3: 3000}  # by channels; more than three cannot be binned
_UNBINNED_SAMPLE = 750
_RUNG = 1.2  # the ratio of one bandwidth to the last
_LASTING = 3  # rungs over which clusters must stay the same
_STEADY = 0.04  # the drift in the entropy of the clusters' shares that still counts as none
_SCATTERED = 0.03  # the share of the samples that may belong to no cluster
_FEW_LEVELS, _MANY_REPEATS = 6, 10
_PROBE = 0.6  # of the radius: a narrower look sees deeper valleys


@dataclass(frozen=True)
class _Rung:
    radius: float
    modes: Reals
    """Those that draw enough samples to be clusters."""
    entropy: float
    scattered: float
    """The share of the samples whose modes are too small to be clusters."""

    @property
    def is_clustering(self) -> bool:
        return len(self.modes) > 1 and self.scattered <= _SCATTERED


def least_share(samples: Samples) -> float:
    """The share of the samples that a mode must draw to count as a cluster."""
    return max(0.005, 1.5 / samples.count)


def choose_bandwidth(samples: Samples, kernel: Kernel = "flat", clusters: int | None = None) -> float:
    """A bandwidth above 0. With `clusters`, one that gives as many, or else the nearest count above."""
    few = coreset(samples, _SAMPLE_SIZES.get(samples.channels, _UNBINNED_SAMPLE), 0)
    ladder = _ladder(few, kernel)
    chosen = _stable(few, ladder) if clusters is None else _with_count(clusters, ladder)
    return chosen[len(chosen) // 2].radius / _radius_per_bandwidth(few, kernel)


def _stable(samples: Samples, ladder: Iterator[_Rung]) -> list[_Rung]:
    """The first run of rungs that agree; else the first rung with valleys; else one with one cluster."""
    rungs: list[_Rung] = []
    lasting: list[_Rung] = []
    for rung in ladder:
        rungs.append(rung)
        if _agree(rungs[-_LASTING:]):
            lasting = [*(lasting or rungs[-_LASTING:-1]), rung]
        elif lasting:
            break
    parted = (rung for rung in rungs if rung.is_clustering and _has_valleys(samples, rung))
    return lasting or [next(parted, replace(rungs[-1], radius=rungs[-1].radius * _RUNG))]


def _with_count(clusters: int, ladder: Iterator[_Rung]) -> list[_Rung]:
    """The rungs with so many clusters, or else the last that has more."""
    rungs = list(ladder)
    enough = [rung for rung in rungs if len(rung.modes) >= clusters] or rungs[:1]
    return [rung for rung in enough if len(rung.modes) == clusters and rung.is_clustering] or enough[-1:]


def _agree(rungs: list[_Rung]) -> bool:
    steady = np.ptp([rung.entropy for rung in rungs]) <= _STEADY
    return len(rungs) == _LASTING and steady and all(rung.is_clustering for rung in rungs)


def _has_valleys(samples: Samples, rung: _Rung) -> bool:
    """Whether the density dips, by more than chance, on the way from each mode to the nearest other."""
    values, weights = samples.gather()
    nearest = rung.modes[np.argsort(squared_distances(rung.modes.T, rung.modes), axis=1)[:, 1]]
    for mode, other in zip(rung.modes, nearest, strict=True):
        near = squared_distances(values, np.linspace(mode, other, 9)) <= (_PROBE * rung.radius) ** 2
        counts = (near * weights).sum(1) / weights.mean()
        peak, dip = min(counts[0], counts[-1]), counts.min()
        if peak - dip <= 3 * np.sqrt(peak + dip):
            return False
    return True


def _radius_per_bandwidth(samples: Samples, kernel: Kernel) -> float:
    """A ball of this radius has the variance of the kernel."""
    return 1.0 if kernel == "flat" else float(np.sqrt(samples.channels + 2))


def _ladder(samples: Samples, kernel: Kernel) -> Iterator[_Rung]:
    """Rungs from the distance between near neighbours up to the first that gives one cluster."""
    radius = _neighbour_distance(samples)
    while True:
        bandwidth = radius / _radius_per_bandwidth(samples, kernel)
        basins = find_basins(samples, bandwidth, kernel=kernel, settle=False)
        major = basins.shares >= least_share(samples)
        shares = basins.shares[major]
        yield _Rung(radius, basins.modes[major], float(-(shares * np.log(shares)).sum()), 1 - shares.sum())
        if len(major) == 1 or basins.shares.max() > 1 - least_share(samples):
            return
        radius *= _RUNG


def _neighbour_distance(samples: Samples) -> float:
    """The usual distance to a near neighbour. Repeats do not count, so it is never 0."""
    values, weights = samples.gather()
    rows = np.unique(values.T[weights > 0].astype(np.float64), axis=0)
    if len(rows) == 1:
        return float(np.abs(rows).max()) or 1.0
    rank = int(max(np.sqrt(len(rows)) / 2, len(rows) ** (4 / (4 + samples.channels)) / 6, 1))
    space = space_of(rows)
    distances = nearest_neighbours(space, rank + 1, space[:: len(rows) // 128 + 1])[0]
    distance = 1.01 * float(np.median(distances[:, -1]))  # clear of the ties among whole numbers
    if len(rows) <= min(_FEW_LEVELS, weights.sum() / _MANY_REPEATS):
        # Levels without noise are clusters themselves, unless they are close beside the whole spread.
        return min(distance, samples.summary.spread / 4)
    return distance

"""SMACOF (de Leeuw): lower the stress, the sum over pairs of (distance on the map - dissimilarity)².

One pass through each pair gives both the layout's stress and its Guttman transform, the next layout,
whose stress is never higher. An iteration costs O(n²).
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Floats, unsigned
from voxlearn.algorithms.pairwise.distances import Anchored, Metric, stack_strips
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.progress import track
from voxlearn.runtime.threads import map_threads

_PAIRS_PER_TASK = 2**19
_MOST_TASKS = 64
_PLACING_STEPS = 200


@dataclass(frozen=True, eq=False)
class StressMap:
    """A map, with its stress after each iteration."""

    coordinates: Floats
    stresses: Floats


@dataclass(frozen=True, eq=False)
class LeastStress(Anchored):
    """Places a sample where its own stress against the fixed anchors is least."""

    anchors: NDArray[Any]
    metric: Metric
    coordinates: Floats

    def place(self, samples: NDArray[Any]) -> Floats:
        queries, anchors = self.spaces(samples)
        columns = np.array(self.coordinates.T, order="C")
        precision = 1e-9 * columns.var(1).sum()

        def place_strip(start: int, stop: int) -> Floats:
            wanted = queries[start:stop].to(anchors)
            points = self.coordinates[wanted.argmin(1)]
            moving = wanted.min(1) > 0  # a copy of an anchor belongs on it
            _settle(wanted, np.flatnonzero(moving), columns, precision, points)
            return points

        return stack_strips(place_strip, len(samples))


def smacof(matrix: Floats, start: Floats, *, max_iter: int, eps: float) -> StressMap:
    """Improve `start` until the stress falls by less than `eps` times the sum of squared map distances."""
    count = len(matrix)
    tasks = min(1 + count * count // (2 * _PAIRS_PER_TASK), _MOST_TASKS)
    bounds = np.rint(count * (1 - np.sqrt(np.linspace(1, 0, tasks + 1)))).astype(int)  # equal areas

    def transform(columns: Floats) -> tuple[float, Floats]:
        def pull(rows: tuple[int, int]) -> tuple[float, Floats]:
            pulls = np.zeros(columns.shape)
            return _pull_pairs(matrix, *rows, columns, pulls), pulls

        stresses, pulls = zip(*map_threads(pull, pairwise(bounds)), strict=True)
        return sum(stresses), np.sum(pulls, axis=0) / count

    stresses: list[float] = []
    _, following = transform(np.array(start.T, np.float64, order="C"))
    for _ in track(range(max_iter), "Lowering the stress"):
        stress, after = transform(following)
        if stresses and stress > stresses[-1]:  # only rounding is left
            break
        columns, following = following, after
        stresses.append(stress)
        if len(stresses) > 1 and stresses[-2] - stress < eps * count * np.square(columns).sum():
            break
    return StressMap(np.ascontiguousarray(columns.T), np.array(stresses))


@kernel(inline=True, fastmath=True)
def _ratios(wanted: Floats, columns: Floats, point: Floats, first: int, ratios: Floats) -> float:
    """Each wanted distance over the present one, from column `first` on. Returns their stress."""
    others = range(unsigned(first), unsigned(len(ratios)))
    last = len(columns) - 1
    for axis in range(last):
        here = point[axis]
        for other in others:
            difference = here - columns[axis, other]
            ratios[other] = (ratios[other] if axis else 0.0) + difference * difference
    stress, here = 0.0, point[last]
    for other in others:
        difference = here - columns[last, other]
        distance = np.sqrt((ratios[other] if last else 0.0) + difference * difference)
        stress += (distance - wanted[other]) * (distance - wanted[other])
        ratios[other] = wanted[other] / max(distance, 1e-150)  # at distance 0 it multiplies a zero
    return stress


@kernel(fastmath=True)
def _pull_pairs(matrix: Floats, start: int, stop: int, columns: Floats, pulls: Floats) -> float:
    """Add to `pulls` the Guttman terms of each row with all later ones, and return those pairs' stress."""
    ratios, point, stress = np.zeros(len(matrix)), np.empty(len(columns)), 0.0
    for row in range(start, stop):
        for axis in range(len(columns)):
            point[axis] = columns[axis, row]
        stress += _ratios(matrix[row], columns, point, row + 1, ratios)
        for axis in range(len(columns)):
            total, here = 0.0, point[axis]
            for other in range(unsigned(row + 1), unsigned(len(ratios))):
                pull = ratios[other] * (here - columns[axis, other])
                total += pull
                pulls[axis, other] -= pull
            pulls[axis, row] += total
    return stress


@kernel(fastmath=True)
def _settle(
    wanted: Floats, moving: NDArray[np.intp], columns: Floats, precision: float, points: Floats
) -> None:
    """Repeat the Guttman transform for one point at a time, until its squared step is within `precision`."""
    ratios = np.zeros(columns.shape[1])
    for sample in moving:
        for _ in range(_PLACING_STEPS):
            _ratios(wanted[sample], columns, points[sample], 0, ratios)
            step = 0.0
            for axis in range(len(columns)):
                total, here = 0.0, points[sample, axis]
                for other in range(len(ratios)):
                    total += columns[axis, other] + ratios[other] * (here - columns[axis, other])
                points[sample, axis] = total / len(ratios)
                step += (points[sample, axis] - here) ** 2
            if step <= precision:
                break

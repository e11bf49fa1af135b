"""What a mixture's covariances must obey: their kind, and a floor that keeps them invertible."""

import numpy as np

from voxlearn.algorithms.arrays import Floats, Reals
from voxlearn.algorithms.mixtures.gaussians import (
    DIAGONAL,
    Covariance,
    diagonals,
    means_of,
    pack,
)
from voxlearn.algorithms.sampling.samples import Samples

_MANY_CHANNELS = 80  # beyond this, decomposing the covariances would take longer than the rest of a step
_GREY_LEVELS = 16  # a channel with fewer values holds categories, not rounded measurements
_PROBED_SAMPLES = 512


class Constraints:
    """`floors` are the least variance of each channel or, if `added`, what is added to it at every step."""

    def __init__(self, kind: Covariance, floors: Floats, *, added: bool = False) -> None:
        self.kind, self.tied = kind, kind == "tied"
        self.large_matrices = kind not in DIAGONAL and len(floors) > _MANY_CHANNELS
        self.added = added or self.large_matrices
        self._floors = np.full(len(floors), floors.mean()) if kind == "spherical" else floors
        matrix = self._floors if kind in DIAGONAL else np.diag(floors)
        self._floor_table = pack(np.zeros(1), np.zeros((1, len(floors))), matrix[None])

    def impose(self, table: Floats) -> Floats:
        """Turn a table of unconstrained estimates into the most likely one that is allowed, in place."""
        if self.tied:
            table[..., :-1, :-1] = np.einsum("k,kgij->gij", table[:, 0, -1, -1], table[..., :-1, :-1])
        elif self.kind == "spherical":
            table[..., 0, 0] = table[..., 0, 0].sum(axis=1, keepdims=True) / table.shape[1]
        if self.added:
            table += self._floor_table
        else:
            self.lift(table)
        return table

    def lift(self, table: Floats) -> None:
        """Raise the axes that are too short to the floor, in place."""
        if table.shape[-1] == 2:
            table[..., 0, 0] = np.maximum(table[..., 0, 0], self._floors)
            return
        try:  # factorising is a quick way to see that no axis is too short
            np.linalg.cholesky((table - self._floor_table)[..., :-1, :-1])
        except np.linalg.LinAlgError:
            covariances, units = self._in_floor_units(table)
            lengths, axes = np.linalg.eigh(covariances)
            table[:, 0, :-1, :-1] += units * ((axes * np.maximum(1 - lengths, 0)[:, None]) @ axes.mT)

    def flat_axes(self, table: Floats) -> int:
        """The most directions in which any component has little more variance than the floor."""
        if not self._floors.all():
            return 0
        if table.shape[-1] == 2:
            lengths = diagonals(table) / self._floors
        else:
            lengths = np.linalg.eigvalsh(self._in_floor_units(table)[0])
        return int((lengths < 2).sum(axis=1).max())

    def _in_floor_units(self, table: Floats) -> tuple[Floats, Floats]:
        """The covariance matrices in units that make the floor an identity, and those units."""
        units = np.outer(self._floors**0.5, self._floors**0.5)
        return table[: 1 if self.tied else None, 0, :-1, :-1] / units, units


def variance_floors(samples: Samples, groups: Floats) -> Floats:
    """The least variance of each channel: a millionth of that within `groups`, or what rounding causes.

    Values rounded to steps of s hide a variance of s²/12, so no class can shrink onto one grey level.
    """
    variances = diagonals(groups)
    within = groups[:, 0, -1, -1] @ np.where(variances > (1e-14 * means_of(groups)) ** 2, variances, 0)
    overall = samples.summary.variance
    floors = 1e-6 * np.where(within > 0, within, overall)
    weighty = np.flatnonzero(samples.weights)
    # More samples can only show finer steps, so a few are enough to rule out most channels.
    steps = _finest_steps(samples.take(weighty[:_PROBED_SAMPLES]).T)[0]
    if (coarse := steps**2 / 12 > floors).any():
        steps, counts = _finest_steps(samples.gather()[0][coarse].take(weighty, axis=1))
        floors[coarse] = np.maximum(floors[coarse], np.where(counts >= _GREY_LEVELS, steps, 0) ** 2 / 12)
    varying = overall > 0
    if varying.any():  # a constant channel borrows the others' scale
        return np.where(varying, floors, floors[varying].mean())
    return np.full(samples.channels, 1e-12 * np.square(samples.summary.mean).max() or 1e-6)


def _finest_steps(values: Reals) -> tuple[Floats, Floats]:
    """For each channel, the smallest step between its distinct values, and the number of steps."""
    steps = np.diff(np.sort(np.ascontiguousarray(values)))
    rising = steps > 0
    return np.where(rising, steps, np.inf).min(axis=1, initial=np.inf).astype(np.float64), rising.sum(axis=1)

"""Resampling onto a grid with the same centre, one axis at a time, and only where it is needed."""

from collections.abc import Sequence
from fractions import Fraction
from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.radiomics.region import Floats

_SPLINE_REACH = 20  # a spline's coefficient forgets a voxel this far away, to 4 parts in a trillion


class Axis(NamedTuple):
    """A new axis in the voxels of the old one."""

    old_length: int
    length: int
    step: float

    @classmethod
    def with_step(cls, old_length: int, step: float) -> Self:
        # Spacings come from float32 headers, and their noise must not add a voxel or break a tie.
        simple = float(Fraction(step).limit_denominator(100))
        step = simple if abs(simple - step) < 1e-5 * step else step
        return cls(old_length, max(1, int(np.ceil(old_length / step * (1 - 1e-6)))), step)

    def positions(self, start: int, stop: int) -> Floats:
        centred = (np.arange(start, stop) - (self.length - 1) / 2) * self.step
        return np.clip(centred + (self.old_length - 1) / 2, 0, self.old_length - 1)

    def covering(self, old_start: int, old_stop: int) -> tuple[int, int]:
        """The new voxels to which these old ones contribute."""
        ends = (np.array([old_start - 1, old_stop]) - (self.old_length - 1) / 2) / self.step + (
            self.length - 1
        ) / 2
        return max(0, int(np.floor(ends[0]))), min(self.length, int(np.ceil(ends[1])) + 1)

    def sources(self, start: int, stop: int, cubic: bool) -> tuple[int, int]:
        """The old voxels that these new ones depend on."""
        if self.step == 1:
            return start, stop
        positions, extra = self.positions(start, stop), _SPLINE_REACH * cubic
        return max(0, int(positions[0]) - extra), min(self.old_length, int(positions[-1]) + 2 + extra)


def interpolate(volume: NDArray[Any], positions: Sequence[Floats], cubic: bool) -> Floats:
    """`volume` at each axis's `positions`. It is NaN where most of the weight is on unknown voxels."""
    volume = volume.astype(np.float64)
    unknown = ~np.isfinite(volume)
    if unknown.any() and not unknown.all():
        from scipy.ndimage import distance_transform_edt

        nearest = distance_transform_edt(unknown, return_distances=False, return_indices=True)
        filled = interpolate(volume[tuple(nearest)], positions, cubic)
        return np.where(interpolate(unknown, positions, False) < 0.5, filled, np.nan)
    for axis, along in enumerate(positions):
        if not np.array_equal(along, np.arange(volume.shape[axis])):
            volume = _interpolate_axis(volume, axis, along, cubic)
    return volume


def _interpolate_axis(volume: Floats, axis: int, positions: Floats, cubic: bool) -> Floats:
    below = positions.astype(np.intp)
    t = (positions - below).reshape([-1 if other == axis else 1 for other in range(3)])
    if not cubic:
        start = volume.take(below, axis)
        return start + t * (volume.take(below + 1, axis, mode="clip") - start)
    from scipy.ndimage import spline_filter1d

    coefficients = spline_filter1d(volume, 3, axis, mode="mirror")
    mirrored = np.pad(np.arange(volume.shape[axis]), (1, 2), mode="reflect")
    s = 1 - t
    weights = (s**3 / 6, 2 / 3 - t**2 + t**3 / 2, 2 / 3 - s**2 + s**3 / 2, t**3 / 6)
    return reduce(
        np.add,
        (weight * coefficients.take(mirrored[below + tap], axis) for tap, weight in enumerate(weights)),
    )

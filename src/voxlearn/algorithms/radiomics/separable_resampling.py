"""Resampling onto a grid with the same centre, one axis at a time, and only where it is needed."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Flags, Floats
from voxlearn.algorithms.radiomics.region import Indices
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.threads import map_blocks

SPLINE_REACH = 20  # a spline's coefficient forgets a voxel this far away, to 4 parts in a trillion
_BLOCK_VOXELS = 2**17


class Axis(NamedTuple):
    """A new axis in the voxels of the old one."""

    old_length: int
    length: int
    step: float

    @classmethod
    def with_step(cls, old_length: int, step: float) -> Self:
        if step == 1:
            return cls(old_length, old_length, 1.0)
        # Spacings come from float32 headers, and their noise must not add a voxel or break a tie.
        simple = float(Fraction(step).limit_denominator(100))
        step = simple if abs(simple - step) < 1e-5 * step else step
        return cls(old_length, max(1, int(np.ceil(old_length / step * (1 - 1e-6)))), step)

    def positions(self, new: slice) -> Floats:
        """Where these new voxels lie among the old ones."""
        centred = (np.arange(new.start, new.stop) - (self.length - 1) / 2) * self.step
        return np.clip(centred + (self.old_length - 1) / 2, 0, self.old_length - 1)

    def covering(self, old: slice) -> slice:
        """The new voxels to which these old ones contribute."""
        middle, old_middle = (self.length - 1) / 2, (self.old_length - 1) / 2
        first, last = ((end - old_middle) / self.step + middle for end in (old.start - 1, old.stop))
        return slice(max(0, math.floor(first)), min(self.length, math.ceil(last) + 1))

    def sources(self, new: slice, cubic: bool) -> slice:
        """The old voxels that these new ones depend on."""
        if self.step == 1:
            return new
        positions, extra = self.positions(new), SPLINE_REACH * cubic
        return slice(max(0, int(positions[0]) - extra), min(self.old_length, int(positions[-1]) + 2 + extra))


def interpolate(volume: NDArray[Any], positions: Sequence[Floats], cubic: bool) -> Floats:
    """`volume` at each axis's `positions`. It is NaN where most of the weight is on unknown voxels."""
    volume = volume.astype(np.float64, order="C")
    unknown = ~np.isfinite(volume)
    if unknown.any() and not unknown.all():
        filled = interpolate(with_nearest_known(volume, unknown), positions, cubic)
        return np.where(interpolate(unknown, positions, False) < 0.5, filled, np.nan)
    if cubic:  # on a constant other than 0, a spline leaves rounding noise that binning would make a texture
        level = volume.flat[0]
        volume -= level
    growth = np.divide(list(map(len, positions)), volume.shape).round()
    for axis in np.argsort(growth, kind="stable").tolist():  # so that the volume stays small for longest
        if not np.array_equal(positions[axis], np.arange(volume.shape[axis])):
            volume = _interpolate_axis(volume, axis, positions[axis], cubic)
    return volume + level if cubic else volume


def with_nearest_known(volume: NDArray[Any], unknown: Flags) -> NDArray[Any]:
    """A copy in which each unknown voxel has the value of the nearest known one."""
    from scipy.ndimage import distance_transform_edt

    return volume[tuple(distance_transform_edt(unknown, return_distances=False, return_indices=True))]


def _interpolate_axis(volume: Floats, axis: int, positions: Floats, cubic: bool) -> Floats:
    below, length = positions.astype(np.intp), volume.shape[axis]
    t = positions - below
    if cubic:
        taps = np.pad(np.arange(length), (1, 2), mode="reflect")[below + np.arange(4)[:, None]]
        weights = np.array([2 / 3 - t**2 + t**3 / 2, 2 / 3 - (1 - t) ** 2 + (1 - t) ** 3 / 2, t**3 / 6])
    else:
        taps, weights = np.array([below, np.minimum(below + 1, length - 1)]), t[None]
    before, after = volume.shape[:axis], volume.shape[axis + 1 :]
    blended = np.empty((math.prod(before), len(positions), math.prod(after)))
    source = volume.reshape(len(blended), length, -1)

    def fill(start: int, stop: int) -> None:
        lines = source[start:stop]
        if cubic:
            from scipy.ndimage import spline_filter1d

            lines = spline_filter1d(lines, 3, 1, mode="mirror")
        _blend(lines, taps.astype(np.uint64), weights, blended[start:stop])

    map_blocks(fill, len(source), 1 + _BLOCK_VOXELS // source[0].size)
    return blended.reshape(*before, -1, *after)


@kernel
def _blend(source: Floats, taps: Indices, weights: Floats, blended: Floats) -> None:
    """Along the middle axis: the value at the first tap, plus weighted steps from it to the others."""
    for outer in range(len(source)):
        if source.shape[2] == 1:  # the loop over places is the only long one
            line, new = source[outer, :, 0], blended[outer, :, 0]
            for place in range(len(new)):
                new[place] = line[taps[0, place]]
            for tap in range(len(weights)):
                for place in range(len(new)):
                    new[place] += weights[tap, place] * (line[taps[tap + 1, place]] - line[taps[0, place]])
            continue
        for place in range(blended.shape[1]):
            first, row = source[outer, taps[0, place]], blended[outer, place]
            for inner in range(len(row)):
                row[inner] = first[inner]
            for tap in range(len(weights)):
                other, weight = source[outer, taps[tap + 1, place]], weights[tap, place]
                for inner in range(len(row)):
                    row[inner] += weight * (other[inner] - first[inner])

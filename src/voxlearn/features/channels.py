"""A scan's channels as they are measured: in grey, normalised and resampled, one box at a time."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Flags, Floats
from voxlearn.algorithms.radiomics.region import Pixels
from voxlearn.algorithms.radiomics.separable_resampling import Axis, interpolate
from voxlearn.algorithms.volumes.boxes import (
    Box,
    bounding_box,
    box_lengths,
    common,
    enclosing,
    is_empty,
    relative,
    whole_box,
    within,
)
from voxlearn.features.regions import Patch
from voxlearn.features.settings import FeatureSettings
from voxlearn.images.axes import Axes, slice_axes
from voxlearn.images.image import Image
from voxlearn.images.voxels import select_voxels
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.memory import require_memory
from voxlearn.runtime.messages import gather_messages

_LUMINANCE = (299, 587, 114)  # thousandths of red, green and blue: ITU-R BT.601
_BYTES_A_VOXEL = 60


class Channel:
    """One channel on the grid on which it is measured. Only the boxes that are asked for are computed."""

    def __init__(self, image: Image, axes: Axes, settings: FeatureSettings, reference: Patch | None) -> None:
        self.name, self.flat = image.name, axes.flat
        self._data = axes.turn(image.data)
        self._cubic = settings.interpolation == "cubic"
        self._new_axes = _resampled_axes(axes, settings.resample)
        self._resampled = any(axis.step != 1 for axis in self._new_axes)
        self.shape = tuple(axis.length for axis in self._new_axes)
        if self._resampled and max(self.shape[1:]) == 1:
            raise InputError(
                f"--resample leaves one voxel across {self.name}, {image!r}. It takes a size in mm."
            )
        self.steps = measured_steps(axes) * [axis.step for axis in self._new_axes]
        self._normalising = None if settings.normalise is None else self._centre_and_unit(reference)

    def place(self, patch: Patch) -> tuple[Box, Flags] | None:
        """A patch's box and mask on this grid, unless it is too small to keep a voxel."""
        if not self._resampled:
            return patch.box, patch.mask
        box = tuple(map(Axis.covering, self._new_axes, patch.box))
        sources, positions = self._sources(box, cubic=False)
        around = enclosing(sources, patch.box)
        old = np.zeros(box_lengths(around), bool)
        old[relative(patch.box, around)] = patch.mask
        mask = interpolate(old[relative(sources, around)], positions, cubic=False) >= 0.5 - 1e-9
        tight = bounding_box(mask)
        return None if is_empty(tight) else (within(tight, box), mask[tight])

    def crop(self, box: Box) -> NDArray[Any]:
        """The intensities in a box that lies within the grid."""
        if self._resampled:
            sources, positions = self._sources(box, self._cubic)
            values = interpolate(_grey(self._data[sources]), positions, self._cubic)
            if self._whole and not self._normalising:
                values.round(6, out=values).round(out=values)  # noise must not decide which way a half goes
        else:
            values = _grey(self._data[box])
        return (values - self._normalising[0]) / self._normalising[1] if self._normalising else values

    def window(self, box: Box) -> Pixels:
        """The intensities in any box as a new array of floats, NaN beyond the grid."""
        known = common(box, whole_box(self.shape))
        if is_empty(known):
            return np.full(box_lengths(box), np.nan)
        values = self.crop(known)
        window = np.full(box_lengths(box), np.nan, np.promote_types(values.dtype, np.float32))
        window[relative(known, box)] = values
        return window

    @cached_property
    def _whole(self) -> bool:
        """Whether all values are whole numbers, as they then stay when resampled."""
        return self._data.dtype.kind != "f" or all(
            np.array_equal(part, np.rint(part), equal_nan=True) for part in self._data
        )

    def _sources(self, box: Box, cubic: bool) -> tuple[Box, list[Floats]]:
        """The box of the image that a box of this grid depends on, and the voxels' positions in that."""
        voxels = " x ".join(f"{length:,}" for length in self.shape[self.flat :])
        require_memory(
            _BYTES_A_VOXEL * np.prod(box_lengths(box), dtype=float),
            purpose=f"Resampling {self.name} to {voxels} voxels",
            instead="Give --resample a larger spacing, in mm.",
        )
        sources = tuple(axis.sources(side, cubic) for axis, side in zip(self._new_axes, box, strict=True))
        positions = map(Axis.positions, self._new_axes, box)
        return sources, [along - old.start for along, old in zip(positions, sources, strict=True)]

    def _centre_and_unit(self, reference: Patch | None) -> tuple[np.float64, np.float64]:
        """What normalising subtracts and divides by."""
        if reference is None:
            with gather_messages(private=True):
                values = select_voxels(_grey(self._data)).values
            centre, unit = values.mean(dtype=np.float64), values.std(dtype=np.float64)
            if not unit > 0:
                raise InputError(f"{self.name} has one value throughout, so it has no z-scores.")
            return centre, unit
        values = _grey(self._data[reference.box])[reference.mask]
        values = values[np.isfinite(values)]
        if not values.sum(dtype=np.float64) > 0:
            raise InputError(
                f"The reference tissue's mean in {self.name} is not above 0. Use --normalise zscore."
            )
        return np.float64(0), values.mean(dtype=np.float64)


def measured_steps(axes: Axes) -> Floats:
    """The step along each axis in mm, as columns. Rotation is taken out, and shear is kept."""
    steps = axes.affine[:3, :3]
    products = steps.T @ steps
    if axes.flat:
        products[0] = products[:, 0] = [1, 0, 0]
    return np.linalg.cholesky(products).T.copy()


def measured_spacing(image: Image) -> tuple[float, ...]:
    """The spacing in the order of `FeatureSettings.resample`: along a row, down a column, between slices."""
    return _measured_spacing(slice_axes(image))


def _measured_spacing(axes: Axes) -> tuple[float, ...]:
    return tuple(np.sqrt((measured_steps(axes) ** 2).sum(0))[::-1].tolist()[: 3 - axes.flat])


def _grey(values: NDArray[Any]) -> NDArray[Any]:
    """A colour picture is measured as its luminance."""
    if values.ndim == 3:
        return values
    kind = np.int32 if values.dtype.kind != "f" and values.itemsize < 4 else np.float64
    red, green, blue = (values[..., index] * kind(weight) for index, weight in enumerate(_LUMINANCE))
    if values.dtype.kind == "f":
        return (red + green + blue) / 1000
    return ((red + green + blue + 500) // 1000).astype(values.dtype)


def _resampled_axes(axes: Axes, spacing: tuple[float, ...] | None) -> list[Axis]:
    """Sizes are given in the order of `measured_spacing`. An axis without one keeps its voxels."""
    sizes = spacing * 3 if spacing and len(spacing) == 1 else spacing or ()
    steps = [new / old for new, old in zip(sizes, _measured_spacing(axes), strict=False)]
    return list(map(Axis.with_step, axes.shape, [1.0] * (3 - len(steps)) + steps[::-1]))

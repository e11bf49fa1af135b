"""A scan's channels as they are measured, one box at a time.

The steps are IBSI's: grey, normalised, resampled, re-segmented and binned.
"""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Flags, Floats
from voxlearn.algorithms.radiomics.first_order import Tally
from voxlearn.algorithms.radiomics.grey_levels import Bins
from voxlearn.algorithms.radiomics.region import Mask, Pixels, Region
from voxlearn.algorithms.radiomics.separable_resampling import Axis, interpolate
from voxlearn.algorithms.volumes.boxes import (
    Box,
    box_lengths,
    common,
    is_empty,
    relative,
    trimmed,
    whole_box,
)
from voxlearn.features.mask_regions import Patch
from voxlearn.features.settings import DEFAULT_BIN_COUNT, FeatureSettings
from voxlearn.images.axes import Axes, slice_axes
from voxlearn.images.image import Image
from voxlearn.images.voxels import select_voxels
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.memory import require_memory
from voxlearn.runtime.messages import gather_messages, note, warn

_LUMINANCE = (299, 587, 114)  # thousandths of red, green and blue: ITU-R BT.601
_BYTES_A_VOXEL = 60  # of a region's box, while it is resampled or measured
_FINE_STEPS = 1000


class Channel:
    """One channel on the grid on which it is measured. Only the boxes that are asked for are computed."""

    def __init__(
        self,
        image: Image,
        axes: Axes,
        settings: FeatureSettings,
        reference: Patch | None,
        paddings: tuple[float, ...] = (),
    ) -> None:
        self.name, self.flat, self.settings = image.name, axes.flat, settings
        self._data, self._paddings = axes.turn(image.data), paddings
        self._cubic = settings.interpolation == "cubic"
        self._new_axes = _resampled_axes(axes, settings.resample)
        self._resampled = any(axis.step != 1 for axis in self._new_axes)
        self.shape = tuple(axis.length for axis in self._new_axes)
        if self._resampled and max(self.shape[1:]) == 1:
            raise InputError(
                f"`resample=` leaves one voxel across {self.name}, {image!r}. It takes a size in mm."
            )
        self.steps = measured_steps(axes) * [axis.step for axis in self._new_axes]
        self._normalising = None
        if settings.normalise:
            self._normalising = self._centre_and_unit(
                reference if settings.normalise == "reference" else None
            )

    def place(self, patch: Patch) -> tuple[Box, Flags] | None:
        """A patch's box and mask on this grid, unless it is too small to keep a voxel."""
        if not self._resampled:
            return patch.box, patch.mask
        box = tuple(map(Axis.covering, self._new_axes, patch.box))
        sources, positions = self._sources(box, cubic=False)
        return trimmed(interpolate(patch.mask_in(sources), positions, cubic=False) >= 0.5 - 1e-9, box)

    def crop(self, box: Box) -> NDArray[Any]:
        """The intensities in a box that lies within the grid."""
        if self._resampled:
            sources, positions = self._sources(box, self._cubic)
            values = interpolate(self._measured(sources), positions, self._cubic)
            if self._whole and not self._normalising:
                values.round(6, out=values).round(out=values)  # noise must not decide which way a half goes
        else:
            values = self._measured(box)
        if self._normalising is None:
            return values
        centre, unit = self._normalising
        return (values - centre) / unit

    def window(self, box: Box) -> Pixels:
        """The intensities in any box as a new array of floats, NaN beyond the grid."""
        known = common(box, whole_box(self.shape))
        if is_empty(known):
            return np.full(box_lengths(box), np.nan)
        values = self.crop(known)
        window = np.full(box_lengths(box), np.nan, np.promote_types(values.dtype, np.float32))
        window[relative(known, box)] = values
        return window

    def _measured(self, box: Box) -> NDArray[Any]:
        """A box of the image in grey, with NaN for a CT's padding."""
        values = _grey(self._data[box])
        if self._paddings and not float(values.min()) > max(self._paddings):
            return np.where(np.isin(values, self._paddings), np.nan, values)
        return values

    @cached_property
    def _whole(self) -> bool:
        """Whether all values are whole numbers, as they then stay when resampled."""
        return self._data.dtype.kind != "f" or not any((np.floor(part) < part).any() for part in self._data)

    def _sources(self, box: Box, cubic: bool) -> tuple[Box, list[Floats]]:
        """The box of the image that a box of this grid depends on, and the voxels' positions in that."""
        voxels = " x ".join(f"{length:,}" for length in self.shape[self.flat :])
        require_memory(
            _BYTES_A_VOXEL * np.prod(box_lengths(box), dtype=float),
            purpose=f"Resampling {self.name} to {voxels} voxels",
            instead="Give `resample=` a larger spacing, in mm.",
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
        values = self._measured(reference.box)[reference.mask]
        values = values[np.isfinite(values)]
        if not values.sum(dtype=np.float64) > 0:
            raise InputError(
                f'The reference tissue\'s mean in {self.name} is not above 0. Use `normalise="zscore"`.'
            )
        return np.float64(0), values.mean(dtype=np.float64)


def measured_steps(axes: Axes) -> Floats:
    """The step along each axis in mm, as columns. Rotation is taken out, and shear is kept."""
    steps = axes.affine[:3, :3]
    products = steps.T @ steps
    if axes.flat:
        products[0] = products[:, 0] = [1, 0, 0]
    return np.linalg.cholesky(products).T.astype(np.float64, order="C")


def measured_spacing(image: Image) -> tuple[float, ...]:
    """The spacing in the order of `FeatureSettings.resample`: along a row, down a column, between slices."""
    return axes_spacing(slice_axes(image))


def axes_spacing(axes: Axes) -> tuple[float, ...]:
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
    steps = [new / old for new, old in zip(sizes, axes_spacing(axes), strict=False)]
    return list(map(Axis.with_step, axes.shape, [1.0] * (3 - len(steps)) + steps[::-1]))


def as_mask(inside: Flags, channel: Channel) -> Mask:
    """The mask of a box of the channel's grid. It is refused if measuring it would not fit in memory."""
    require_memory(
        _BYTES_A_VOXEL * inside.size,
        purpose=f"Measuring a region whose box has {inside.size:,} voxels",
        instead="Use `split=True` for scattered lesions, or `resample=` with a larger spacing.",
    )
    return Mask(inside, channel.steps, channel.flat)


def resegment(mask: Mask, intensities: NDArray[Any], settings: FeatureSettings) -> Region | None:
    """The region with those of its box's `intensities` that count, unless none do."""
    kept, values = mask.voxels, intensities[mask.inside[1:-1, 1:-1, 1:-1]]
    if not (finite := np.isfinite(values)).all():
        warn(
            "Voxels that are NaN, infinite, masked or outside a CT's field of view count towards the shape, "
            "and are left out of all else."
        )
        kept, values = kept[finite], values[finite]
    values = values.astype(np.float64, copy=False)
    if settings.range:
        inside = (values >= settings.range[0]) & (values <= settings.range[1])
        kept, values = kept[inside], values[inside]
    if settings.outliers and len(values) and values.min() < values.max():
        inside = np.abs(values - values.mean()) <= settings.outliers * values.std()
        kept, values = kept[inside], values[inside]
    return Region(mask, kept, values) if len(values) else None


def grey_bins(low: float, high: float, settings: FeatureSettings) -> Bins:
    """The bins of histogram and texture features, for intensities from `low` to `high`."""
    if settings.bin_width is None:
        return Bins.of_count(low, high, settings.bin_count or DEFAULT_BIN_COUNT)
    start = _ends(low, high, settings)[0] if settings.bin_min is None else settings.bin_min
    if low < start:
        warn(f"Voxels below `bin_min={start:g}` were put in the first bin. To leave them out, use `range=`.")
    return Bins.of_width(start, high, settings.bin_width)


def check_bin_width(low: float, high: float, settings: FeatureSettings, name: str) -> None:
    """Refuse bins that cannot show any texture in all that is measured of a channel."""
    if settings.bin_width is None or low == high:
        return
    if settings.bin_min is None and not np.isfinite(_ends(np.nan, high, settings)[0]):
        note("Bins start at each region's own minimum. To compare levels across regions, give `bin_min=`.")
    measured = f"The measured intensities of {name} range from {low:.4g} to {high:.4g}"
    if high - low < settings.bin_width:
        raise InputError(
            f"{measured}, which is less than one bin of width {settings.bin_width:g}. "
            "Choose a width that suits the units, or leave `bin_width=` out."
        )
    if settings.bin_min is not None and high <= settings.bin_min:
        raise InputError(f"{measured}, all below `bin_min={settings.bin_min:g}`. Lower it, or leave it out.")


def volume_bins(tallied: Tally, settings: FeatureSettings) -> tuple[Bins, float, float]:
    """The bins of the intensity-volume histogram, what the first stands for, and the step to the next."""
    values = tallied.values
    if settings.ivh_bin_count:
        return Bins.of_count(values[0], values[-1], settings.ivh_bin_count), 1, 1
    low, high = _ends(values[0], values[-1], settings)
    if width := settings.ivh_bin_width:
        return Bins(low, width, max(1, int(np.ceil((high - low) / width)))), low + width / 2, width
    if (values == np.rint(values)).all():
        low = np.ceil(low)
        return Bins(low, 1, int(high - low) + 1), low, 1
    step = (high - low) / _FINE_STEPS
    return Bins(low, step or 1, _FINE_STEPS + 1 if step else 1), low, step


def _ends(low: float, high: float, settings: FeatureSettings) -> tuple[float, float]:
    """The ends of `range=`, or the region's own where it has none."""
    start, stop = settings.range or (low, high)
    return start if np.isfinite(start) else low, stop if np.isfinite(stop) else high

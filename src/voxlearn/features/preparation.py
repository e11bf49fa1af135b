"""From a patch of the mask to what the formulas take: re-segmentation and binning, as IBSI defines them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Flags
from voxlearn.algorithms.radiomics.first_order import Tally
from voxlearn.algorithms.radiomics.grey_levels import Bins
from voxlearn.algorithms.radiomics.region import Mask, Region
from voxlearn.features.channels import Channel
from voxlearn.features.settings import DEFAULT_BIN_COUNT, FeatureSettings
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.memory import require_memory
from voxlearn.runtime.messages import note, warn

_FINE_STEPS = 1000
_BYTES_A_VOXEL = 60


def as_mask(inside: Flags, channel: Channel) -> Mask:
    """The mask of a box of the channel's grid. It is refused if measuring it would not fit in memory."""
    require_memory(
        _BYTES_A_VOXEL * inside.size,
        purpose=f"Measuring a region whose box has {inside.size:,} voxels",
        instead="Use --split for scattered lesions, or --resample with a larger spacing.",
    )
    return Mask(inside, channel.steps, channel.flat)


def resegment(mask: Mask, intensities: NDArray[Any], settings: FeatureSettings) -> Region | None:
    """The region with those of its box's `intensities` that count, unless none do."""
    kept, values = mask.voxels, intensities[mask.inside[1:-1, 1:-1, 1:-1]]
    if not (finite := np.isfinite(values)).all():
        warn("Voxels that are NaN or infinite count towards the shape, and are left out of all else.")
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
        warn(f"Voxels below --bin-min {start:g} were put in the first bin. To leave them out, use --range.")
    return Bins.of_width(start, high, settings.bin_width)


def check_bin_width(low: float, high: float, settings: FeatureSettings, name: str) -> None:
    """Refuse bins that cannot show any texture in all that is measured of a channel."""
    if settings.bin_width is None or low == high:
        return
    if settings.bin_min is None and not np.isfinite(_ends(np.nan, high, settings)[0]):
        note("Bins start at each region's own minimum. To compare levels across regions, give --bin-min.")
    measured = f"The measured intensities of {name} range from {low:.4g} to {high:.4g}"
    if high - low < settings.bin_width:
        raise InputError(
            f"{measured}, which is less than one bin of width {settings.bin_width:g}. "
            "Choose a width that suits the units, or leave --bin-width out."
        )
    if settings.bin_min is not None and high <= settings.bin_min:
        raise InputError(f"{measured}, all below --bin-min {settings.bin_min:g}. Lower it, or leave it out.")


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
    """The ends of --range, or the region's own where it has none."""
    start, stop = settings.range or (low, high)
    return start if np.isfinite(start) else low, stop if np.isfinite(stop) else high

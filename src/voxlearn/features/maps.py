"""Feature maps: one first-order or co-occurrence feature for the ball round every voxel."""

from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Floats
from voxlearn.algorithms.radiomics import sliding_windows
from voxlearn.algorithms.radiomics.cooccurrence import FORMULAS
from voxlearn.algorithms.radiomics.first_order import STATISTICS
from voxlearn.algorithms.radiomics.grey_levels import AGGREGATIONS, MOST_LEVELS
from voxlearn.algorithms.radiomics.region import Integers, Mask, Region, padded
from voxlearn.algorithms.radiomics.sliding_windows import cooccurrence_map, statistic_map
from voxlearn.algorithms.volumes.boxes import (
    Box,
    box_lengths,
    cut,
    enclosing,
    relative,
    trimmed,
    with_margin,
)
from voxlearn.features.catalogue import AGGREGATION_NAMES, FAMILIES, Feature, select_features
from voxlearn.features.channels import as_mask, check_bin_width, grey_bins, resegment
from voxlearn.features.scan_features import Scan
from voxlearn.features.settings import FeatureSettings
from voxlearn.images.image import Image
from voxlearn.io.image_files import ImageLike
from voxlearn.io.reading import Reading, ScanLike
from voxlearn.io.spreadsheets.formats import is_table
from voxlearn.runtime.errors import InputError, LimitError
from voxlearn.runtime.messages import note
from voxlearn.runtime.progress import track
from voxlearn.runtime.results import Result, Row, job
from voxlearn.runtime.threads import blocks, map_threads, thread_count

_TAGS = {"stat": STATISTICS, "ih": STATISTICS, "cm": tuple(FORMULAS)}
_WIDEST_BALL = 33  # voxels
_USUAL_REACH = 3  # voxels
_TILE_VOXELS = 2**16


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class FeatureMap(Result):
    """A feature at every voxel of the mask.

    Attributes
    ----------
    values
        The map, an `Image` on the scan's grid. It is NaN outside the mask and where the feature is undefined.
    radius
        The radius of the sphere, in mm.
    """

    kind = "feature_map"

    values: Image
    image: Image
    feature: Feature
    radius: float

    def rows(self) -> list[Row]:
        defined = self.values.data[np.isfinite(self.values.data)]
        marks = np.percentile(defined, [0, 2, 50, 98, 100]) if defined.size else np.full(5, np.nan)
        spread = dict(zip(("min", "p2", "median", "p98", "max"), marks.tolist(), strict=True))
        return [{"feature": self.feature.column, "voxels": defined.size, **spread}]


@job
def feature_map(
    scan: ScanLike,
    name: str,
    mask: ImageLike | None = None,
    *,
    radius: float | None = None,
    settings: FeatureSettings = FeatureSettings(),
    reference_mask: ImageLike | None = None,
    reading: Reading = Reading(),
) -> FeatureMap:
    """Compute a voxel-wise map of one feature, from the mask's voxels within a sphere round each voxel.

    Parameters
    ----------
    scan
        An image of one channel.
    name
        A feature of the families stat, ih or cm, such as `ih_entropy` or `cm_contrast`.
    mask
        The voxels to map. By default the whole image but its padding. Grey levels are binned once, over all
        of them.
    radius
        The radius of the sphere, in mm. By default three voxels of the finest spacing.
    settings, reference_mask, reading
        As for `measure_features`.

    Returns
    -------
    FeatureMap
        The map is its `values`.

    Examples
    --------
    >>> ramp = np.arange(25.0).reshape(5, 5)
    >>> feature_map(ramp, "stat_range", radius=1).values.data[2, 2].item()
    10.0
    """
    for option in ("filters", "per_channel", "ring", "params", "mtv_percent", "channel"):
        if getattr(settings, option):
            raise InputError(f"`{option}=` is for a table of features. Leave it out of a map.")
    if settings.resample:
        raise InputError("A map lies on its image's grid. Leave `resample=` out.")
    if is_table(scan):
        raise InputError("A map is made of one image, not of a case list.")
    source = Scan(reading.scan(scan), mask, reference_mask, settings, reading)
    if len(source.channels) > 1:
        raise InputError(f"A map is of one channel, and {source.grid.name} has {len(source.channels)}.")
    (channel,), axes = source.channels, source.axes
    feature = _feature(str(name), settings.aggregations(axes.flat)[0], axes.flat)

    box, region = _whole_region(source)
    if feature.family != "stat":
        check_bin_width(region.low, region.high, settings, channel.name)
    if radius is None:
        radius = _USUAL_REACH * region.mask.finest_spacing
    ball = _ball(region.mask, radius)
    values = np.full(source.grid.shape, np.nan, np.float32, order="F")
    axes.turn(values)[box] = _mapped(region, ball, feature, settings)[1:-1, 1:-1, 1:-1]
    if undefined := len(region.kept) - np.count_nonzero(np.isfinite(values)):
        reason = FAMILIES[feature.family]["undefined"]
        note(f"{undefined:,} voxels are NaN, because within the ball {reason}.")
    return FeatureMap(
        values=source.grid.with_data(values),
        image=source.grid,
        feature=feature,
        radius=radius,
        settings={"map": feature.column, "radius": radius} | settings.stated(),
    )


def _feature(name: str, aggregation: str, flat: bool) -> Feature:
    possible = select_features(tuple(_TAGS), AGGREGATION_NAMES, flat=flat, slow=False)
    by_name = {feature.column: feature for feature in possible if feature.tag in _TAGS[feature.family]}
    feature = by_name.get(name) or by_name.get(f"{name}_{aggregation}")
    if feature is None:
        likely = get_close_matches(name, [f"{f.family}_{f.tag}" for f in by_name.values()], 1)
        example = f", such as {likely[0]}" if likely else ""
        raise InputError(
            f"There is no map of {name!r}. Maps are of the features stat_*, ih_* (but for the gradients) and "
            f"cm_*{example}. `voxlearn features --list` explains them."
        )
    if not flat and feature.aggregation.startswith("2D"):
        raise InputError(
            f"A ball's slices are not measured one by one. Use {name.replace('_2D', '_2_5D')} or 3D."
        )
    return feature


def _whole_region(source: Scan) -> tuple[Box, Region]:
    """All the chosen regions as one, and its box."""
    (channel,), patches = source.channels, source.labels.patches(source.settings)
    box = enclosing(*(patch.box for patch in patches))
    inside = np.zeros(box_lengths(box), bool)
    for patch in patches:
        inside[relative(patch.box, box)] |= patch.mask
    region = resegment(as_mask(inside, channel), channel.crop(box), source.settings)
    if region is None:
        raise InputError(f"No voxel of {channel.name} is left to map. Check the mask and `range=`.")
    return box, region


def _ball(mask: Mask, radius: float) -> Integers:
    """The steps from the middle of the ball to each of its voxels."""
    finest = mask.finest_spacing
    if not (isinstance(radius, Real) and finest * (1 - 1e-6) <= float(radius) < np.inf):
        raise InputError(f"`radius=` must reach the nearest voxel, {finest:.4g} mm away; got {radius!r}.")
    ball = sliding_windows.ball(mask.steps, radius, tuple(mask.extent.tolist()), _WIDEST_BALL**3)
    if ball is None:
        raise LimitError(
            f"A radius of {radius:g} mm is too large for voxels of {finest:.3g} mm: the box round the ball "
            f"may hold {_WIDEST_BALL**3:,} of them."
        )
    return np.argwhere(ball) - np.array(ball.shape) // 2


def _mapped(
    region: Region, ball: Integers, feature: Feature, settings: FeatureSettings
) -> NDArray[np.float32]:
    volume = np.full(region.mask.inside.shape, np.nan)
    if feature.family == "stat":
        volume.ravel()[region.kept] = region.values
    else:
        bins = grey_bins(region.low, region.high, settings)
        volume.ravel()[region.kept] = bins.assign(region.values)
    if feature.family != "cm":
        return _by_tiles(volume, ball, partial(statistic_map, ball=ball, tag=feature.tag))
    if bins.number > MOST_LEVELS:
        raise LimitError(f"This map takes at most {MOST_LEVELS:,} bins, not {bins.number:,}. Use wider ones.")

    def of_tile(greys: Floats, spans: Integers) -> Floats:
        levels, way = np.fmax(greys, 0).astype(np.uint32), AGGREGATIONS[feature.aggregation]
        return cooccurrence_map(levels, spans, ball, feature.tag, way, bins.number)

    return _by_tiles(volume, ball, of_tile)


def _by_tiles(volume: Floats, ball: Integers, of_tile: Callable[..., Floats]) -> NDArray[np.float32]:
    """Work through tiles of whole rows, each with the border that its balls reach into."""
    reach = ball.max(0) + np.array([0, 0, 1])
    result = np.full(volume.shape, np.nan, np.float32)
    side = max(2 * reach.max(), round((_TILE_VOXELS / volume.shape[2]) ** 0.5))
    tiles = cut(volume.shape, (side, side, volume.shape[2]))

    def fill(tile: Box) -> None:
        if (known := trimmed(~np.isnan(volume[tile]), tile)) is None:
            return
        box, centres = known
        bordered = with_margin(volume, box, reach, beyond=np.nan)
        with np.errstate(all="ignore"):
            values = of_tile(bordered, sliding_windows.row_spans(padded(centres, reach)))
        result[box][centres] = np.where(np.isinf(values), np.nan, values)

    for start, stop in track(blocks(len(tiles), 8 * thread_count()), "Mapping"):
        map_threads(fill, tiles[start:stop])
    return result

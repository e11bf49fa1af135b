"""Measuring every region of one scan, and which algorithm gives which family."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain, compress
from typing import Any

import numpy as np

from voxlearn.algorithms.arrays import Flags, Floats
from voxlearn.algorithms.radiomics import first_order, margin, sliding_windows
from voxlearn.algorithms.radiomics.cooccurrence import cooccurrence_features
from voxlearn.algorithms.radiomics.grey_levels import AGGREGATIONS, discretise
from voxlearn.algorithms.radiomics.morphology import shape_features
from voxlearn.algorithms.radiomics.outline import outline_features
from voxlearn.algorithms.radiomics.region import Indices, Integers, Pixels, Region, Values
from voxlearn.algorithms.radiomics.size_matrices import neighbour_features, run_features, zone_features
from voxlearn.algorithms.volumes.boxes import Box
from voxlearn.features.channels import (
    Channel,
    as_mask,
    axes_spacing,
    check_bin_width,
    grey_bins,
    resegment,
    volume_bins,
)
from voxlearn.features.mask_regions import Labels, Patch
from voxlearn.features.settings import FeatureSettings
from voxlearn.images.axes import slice_axes
from voxlearn.images.image import Image
from voxlearn.images.pictures import has_plain_affine
from voxlearn.images.voxels import select_voxels
from voxlearn.io.image_files import ImageLike
from voxlearn.io.reading import Reading
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.formatting import listed
from voxlearn.runtime.messages import gather_messages, note, warn
from voxlearn.runtime.progress import track
from voxlearn.runtime.threads import blocks, map_threads

_REGIONS_A_BATCH = 64
_WORTH_THREADS = 15_000  # voxels in the mean region's box
_LARGE_REGION = 20_000  # voxels from which a region's families are worth sharing among threads
# Beyond these the image is a microscope's, where 1 cm³ is not local and costs the whole image.
_LARGEST_BALL = 2**22  # voxels
_FINEST_SPACING = 0.015  # mm


@dataclass(frozen=True, eq=False)
class Measured:
    """One scan's rows. It is small, and can be sent between processes."""

    names: list[dict[str, Any]]
    columns: dict[str, str]
    """Each column's family."""
    values: Floats
    spacing: tuple[float, ...]
    scaled: bool = True
    """The spacing is known, and not taken as 1 mm."""


class Scan:
    """A scan's channels and regions, ready to be measured."""

    def __init__(
        self,
        images: Sequence[Image],
        mask: ImageLike | None,
        reference_mask: ImageLike | None,
        settings: FeatureSettings,
        reading: Reading,
        image_names: Sequence[str] = (),
    ) -> None:
        self.settings, self.grid, self._reading = settings, images[0], reading
        self.axes = slice_axes(self.grid)
        if mask is None:
            mask = self.grid.with_data(select_voxels(list(images)).inside)
        self.labels = self.read_labels(mask)
        reference = self._reference(reference_mask)
        by_image = [[image] if image.provenance.colour else image.channels() for image in images]
        self.channels = [Channel(image, self.axes, settings, reference) for image in chain(*by_image)]
        self._suffixes = _suffixes([len(channels) for channels in by_image], image_names)
        if not self.grid.space.scaled:
            note("The voxel size is unknown, so it was taken as 1 mm. For true sizes, give `spacing=`.")
        if self.grid.ndim == 2 and self.grid.has_grid and has_plain_affine(self.grid):
            note(
                "By this affine, depth runs along the array's second axis. If it runs along the first, "
                "as in a picture, transpose the image and the mask."
            )

    def read_labels(self, source: ImageLike) -> Labels:
        """Read a mask onto the scan's grid. As in other jobs, "none" means every voxel."""
        if isinstance(source, str) and source == "none":
            source = self.grid.with_data(np.ones(self.grid.shape, bool))
        return Labels(self._reading.labels(source, self.grid), self.axes)

    def measure(self, patches: Sequence[Patch]) -> Measured:
        """A row for each patch. What depends on the mask alone has one column for all channels."""
        features = self.settings.features(self.axes.flat)
        values = np.full((len(patches), len(self.channels), len(features)), np.nan)
        ranges = np.full((len(patches), len(self.channels), 2), np.nan)
        self._fill(patches, values, ranges)
        columns: dict[str, str] = {}
        is_new = []
        for index, (channel, suffix) in enumerate(zip(self.channels, self._suffixes, strict=True)):
            self._check_ranges(channel, patches, *ranges[:, index].T)
            own = {f.column if f.of_mask else f.column + suffix: f.family for f in features}
            is_new += [name not in columns for name in own]
            columns |= own
        rows = values.reshape(len(patches), -1).compress(is_new, axis=1)
        names = [patch.names for patch in patches]
        return Measured(names, columns, rows, axes_spacing(self.axes), self.grid.space.scaled)

    def _fill(self, patches: Sequence[Patch], values: Floats, ranges: Floats) -> None:
        """Put in the features and the range of intensities of each patch and channel that has a voxel."""

        def fill_row(row: int) -> None:
            if (placed := self.channels[0].place(patches[row])) is None:
                return
            box, mask = placed[0], as_mask(placed[1], self.channels[0])
            for index, channel in enumerate(self.channels):
                if region := resegment(mask, channel.crop(box), self.settings):
                    values[row, index] = measure_region(region, box, channel, self.settings)
                    ranges[row, index] = region.low, region.high

        # Small regions spend their time in Python, where threads would only queue for the interpreter.
        large = sum(patch.labels.size for patch in patches) > _WORTH_THREADS * len(patches)
        with gather_messages(private=True) as messages:
            for start, stop in track(blocks(len(patches), _REGIONS_A_BATCH), "Measuring regions"):
                list((map_threads if large else map)(fill_row, range(start, stop)))
        for message in sorted(messages.warnings):  # threads make them in any order
            warn(message)

    def _check_ranges(self, channel: Channel, patches: Sequence[Patch], lows: Floats, highs: Floats) -> None:
        """Report the patches that have no voxel left, and bins that do not suit the others."""
        if empty := [patch.title for patch in compress(patches, np.isnan(lows))]:
            used = [
                f"`{name}=`" for name in ("resample", "range", "outliers") if getattr(self.settings, name)
            ]
            causes = " and ".join(["leaving out NaN", *used])
            message = f"After {causes}, no voxel of {channel.name} is left in {listed(empty, 1, str)}."
            if len(empty) == len(patches):
                raise InputError(f"{message} Check the mask, and that the settings suit the image's units.")
            warn(f"{message} The features there are NaN.")
        if self.settings.binned:
            check_bin_width(np.fmin.reduce(lows), np.fmax.reduce(highs), self.settings, channel.name)

    def _reference(self, mask: ImageLike | None) -> Patch | None:
        """The tissue that `normalise="reference"` divides by."""
        if self.settings.normalise != "reference":
            if mask is not None:
                raise InputError(
                    'A reference mask is for `normalise="reference"`. Add that, or leave it out.'
                )
            return None
        if mask is not None:
            return self.read_labels(mask).patch("all")
        if self.settings.reference_label is None:
            raise InputError(
                '`normalise="reference"` needs a reference tissue. Give `reference_label=` or '
                "`reference_mask=`, or a case list with a reference_mask column."
            )
        return self.labels.patch(str(self.settings.reference_label))


def _suffixes(channel_counts: list[int], image_names: Sequence[str]) -> list[str]:
    """What each channel's columns end in: nothing, its number, or the name of its column in a case list."""
    if (total := sum(channel_counts)) == 1:
        return [""]
    if len(image_names) < 2:
        return [f"_ch{number}" for number in range(1, total + 1)]
    return [
        f"_{name}_ch{number}" if count > 1 else f"_{name}"
        for name, count in zip(image_names, channel_counts, strict=True)
        for number in range(1, count + 1)
    ]


def stacked(scans: Sequence[Measured]) -> tuple[dict[str, str], Floats]:
    """Every column of any scan with its family, and all the rows."""
    columns = {name: family for scan in scans for name, family in scan.columns.items()}
    places = {name: place for place, name in enumerate(columns)}
    parts = [np.full((len(scan.values), len(columns)), np.nan) for scan in scans]
    for part, scan in zip(parts, scans, strict=True):
        part[:, [places[name] for name in scan.columns]] = scan.values
    return columns, np.concatenate(parts)


def measure_region(region: Region, box: Box, channel: Channel, settings: FeatureSettings) -> Floats:
    """The values of `settings.features`, for a region that lies in `box` of the channel."""
    subject, features = _Subject(region, box, channel, settings), settings.features(channel.flat)
    wanted = dict.fromkeys((feature.family, feature.aggregation) for feature in features)
    steps = dict.fromkeys((group, way) for group in _MEASURES for family, way in wanted if family in group)
    found: dict[tuple[str, str], Values] = {}

    def run(step: tuple[tuple[str, ...], str]) -> None:
        group, way = step
        for family, by_tag in zip(group, _MEASURES[group](subject, AGGREGATIONS.get(way)), strict=True):
            found[family, way] = by_tag

    with np.errstate(all="ignore"):  # 0/0 is how a formula says that it is undefined
        spread = map_threads if len(region.kept) > _LARGE_REGION else map
        list(spread(run, list(steps)))
    values = np.array([found[each.family, each.aggregation][each.tag] for each in features], np.float64)
    values[np.isinf(values)] = np.nan
    return values + 0.0  # no negative zeros


class _Subject:
    """A region in its channel, with a method for each family that needs more than the grey levels."""

    def __init__(self, region: Region, box: Box, channel: Channel, settings: FeatureSettings) -> None:
        self.region, self.channel, self.settings = region, channel, settings
        self.corner = np.array([side.start - 1 for side in box])
        if settings.binned:
            self.levels = discretise(region, grey_bins(region.low, region.high, settings))

    def intensities(self) -> tuple[Values, Values]:
        tally = first_order.tally(self.region.values)
        curve = first_order.intensity_volume_features(tally, *volume_bins(tally, self.settings))
        return first_order.statistics(tally), curve

    def margin(self) -> Values:
        region, mask = self.region, self.region.mask
        reach = margin.surround_reach(mask)
        values = margin.margin_features(region, self._window(-reach, reach + mask.inside.shape))
        if mask.flat:
            values |= margin.posterior_features(region, self._window(*margin.posterior_box(mask)))
            values |= outline_features(mask)
        return values

    def peaks(self) -> Values:
        region, mask = self.region, self.region.mask
        ball = sliding_windows.ball(
            mask.steps, sliding_windows.PEAK_RADIUS, self.channel.shape, _LARGEST_BALL
        )
        if ball is None or mask.spacing.min() < _FINEST_SPACING:
            return {"peak_loc": np.nan, "peak_glob": np.nan}
        values = {"peak_loc": self._peak(region.kept[region.values == region.high], ball)}
        if self.settings.all:
            values["peak_glob"] = self._peak(region.kept, ball)
        return values

    def _peak(self, voxels: Indices, ball: Flags) -> float:
        places = np.array(np.unravel_index(voxels.view(np.int64), self.region.mask.inside.shape))
        start, stop, reach = places.min(1), places.max(1) + 1, np.array(ball.shape) // 2
        centres = np.zeros(stop - start, bool)
        centres[tuple(places - start[:, None])] = True
        return sliding_windows.peak_mean(self._window(start - reach, stop + reach), centres, ball)

    def _window(self, start: Integers, stop: Integers) -> Pixels:
        """The channel between two corners, which are counted from that of `Mask.inside`."""
        corners = (self.corner + start).tolist(), (self.corner + stop).tolist()
        return self.channel.window(tuple(map(slice, *corners)))


_Measure = Callable[[_Subject, Any], tuple[Values, ...]]

# Long steps come first, and those that are mostly Python overlap with one that leaves the interpreter free.
_MEASURES: dict[tuple[str, ...], _Measure] = {
    ("szm", "dzm"): lambda it, aggregation: zone_features(it.levels, aggregation),
    ("margin",): lambda it, _: (it.margin(),),
    ("morph",): lambda it, _: (shape_features(it.region, slow=it.settings.all),),
    ("rlm",): lambda it, aggregation: (run_features(it.levels, aggregation),),
    ("cm",): lambda it, aggregation: (cooccurrence_features(it.levels, aggregation),),
    ("ngt", "ngl"): lambda it, aggregation: neighbour_features(it.levels, aggregation),
    ("stat", "ivh"): lambda it, _: it.intensities(),
    ("loc",): lambda it, _: (it.peaks(),),
    ("ih",): lambda it, _: (first_order.histogram_features(it.levels),),
}

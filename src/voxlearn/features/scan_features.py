"""Measuring every region of one scan, in each channel and after each filter."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress
from typing import Any, NamedTuple

import numpy as np

from voxlearn.algorithms.arrays import Floats
from voxlearn.algorithms.filters.filter_bank import Filter
from voxlearn.algorithms.filters.filter_specs import parse_filters
from voxlearn.algorithms.radiomics.region import Indices, Mask, Region, padded
from voxlearn.algorithms.volumes.boxes import Box, box_lengths, enclosing, relative, trimmed, widened
from voxlearn.algorithms.volumes.depth import depth_below_surface
from voxlearn.features.channels import Channel, as_mask, axes_spacing, check_bin_width, resegment
from voxlearn.features.mask_regions import Labels, Patch
from voxlearn.features.region_features import measure_region
from voxlearn.features.settings import DEFAULT_BIN_COUNT, FeatureSettings
from voxlearn.features.uptake import USUAL_PERCENTS, uptake_columns, uptake_values
from voxlearn.images.axes import Axes, slice_axes
from voxlearn.images.image import Image
from voxlearn.images.modality import check_calibrated, unit_of
from voxlearn.images.padding import ct_paddings
from voxlearn.images.pictures import has_plain_affine, note_assumed_spacing
from voxlearn.images.responses import FilterGrid
from voxlearn.images.units import SUV
from voxlearn.images.voxels import select_voxels
from voxlearn.io.channel_units import ChannelUnits
from voxlearn.io.image_files import ImageLike
from voxlearn.io.reading import Reading
from voxlearn.runtime.checks import check_choice
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.formatting import listed
from voxlearn.runtime.memory import require_memory
from voxlearn.runtime.messages import gather_messages, note, warn
from voxlearn.runtime.progress import track
from voxlearn.runtime.threads import blocks, map_threads

_REGIONS_A_BATCH = 64
_RING_BYTES = 8  # for each voxel of its box
_WORTH_THREADS = 15_000  # voxels in the mean region's box
_HIGHEST_SUV = 2000  # a bladder or an injection site stays far below this, and Bq/ml in a body lies above
_PEAKS = FeatureSettings(families=("loc",), all=True)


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
    units: ChannelUnits = ChannelUnits()


class Part(NamedTuple):
    """Some columns, each as its name and family, and a row of their values for each region."""

    columns: list[tuple[str, str]]
    values: Floats


class _Placement(NamedTuple):
    """Where a region lies in a channel, and which of its voxels count."""

    box: Box
    mask: Mask
    kept: Indices


class Scan:
    """A scan's channels and regions, ready to be measured. `learnt` are the units that a model needs."""

    skips_padding = True

    def __init__(
        self,
        images: Sequence[Image],
        mask: ImageLike | None,
        reference_mask: ImageLike | None,
        settings: FeatureSettings,
        reading: Reading,
        image_names: Sequence[str] = (),
        learnt: ChannelUnits | None = None,
    ) -> None:
        self.settings, self.grid, self._reading = settings, images[0], reading
        for image in images:
            check_calibrated(image)
        self.axes = self._axes()
        if mask is None:
            mask = self.grid.with_data(select_voxels(list(images)).inside)
        self.labels = self.read_labels(mask)
        reference = self._reference(reference_mask)
        self._images, self._suffixes, names = named_channels(images, image_names)
        self.units = self._units(learnt)
        numbers = [f"ch{number}" for number in range(1, len(names) + 1)]
        for name in settings.per_channel or ():
            check_choice("A channel in `per_channel=`", name, dict.fromkeys([*names, *numbers]))
        paddings: list[tuple[float, ...]] = [()] * len(names)
        if self.skips_padding and (learnt is None or learnt.recorded):  # the first release's models saw it
            pairs = zip(self._images, self.units.names.values(), strict=True)
            paddings = [ct_paddings(image, is_ct=unit == "HU") for image, unit in pairs]
        self.channels = [
            Channel(image, self.axes, settings.of_channel(name, number), reference, own)
            for image, name, number, own in zip(self._images, names, numbers, paddings, strict=True)
        ]
        note_assumed_spacing(self.grid)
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

    def patches(self, labels: Labels) -> list[Patch]:
        """A patch for each row of the table."""
        return labels.patches(self.settings)

    def measure(self, patches: Sequence[Patch]) -> Measured:
        """A row for each patch. What depends on the mask alone has one column for all channels."""
        rings = []
        if self.settings.ring:
            rings = [_ring(patch, self.settings.ring, self.axes) for patch in patches]
        parts = self._measure([*patches, *rings])
        named = [column for part in parts for column in part.columns]
        values = np.hstack([part.values for part in parts])
        if rings:
            in_ring = [family not in ("margin", "pet") for _, family in named]
            named += [(f"{name}_ring", family) for name, family in compress(named, in_ring)]
            values = np.hstack([values[: len(patches)], values[len(patches) :, in_ring]])
        places: dict[str, int] = {}
        for place, (name, _) in enumerate(named):
            places.setdefault(name, place)
        names, rows = [patch.names for patch in patches], values.take(list(places.values()), axis=1)
        return Measured(names, dict(named), rows, axes_spacing(self.axes), self.grid.space.scaled, self.units)

    def _units(self, learnt: ChannelUnits | None) -> ChannelUnits:
        """A channel that states no unit is taken to have the model's, unless its values cannot be SUV."""
        images = {
            suffix[1:] or "ch1": image for suffix, image in zip(self._suffixes, self._images, strict=True)
        }
        found = ChannelUnits.of(
            {name: replace(image.provenance, unit=unit_of(image)) for name, image in images.items()}
        )
        if learnt is None:
            return found
        learnt.require(found, self.grid.name)
        names = {name: unit or learnt.names.get(name) for name, unit in found.names.items()}
        for name, image in images.items():
            if names[name] == SUV and not found.names[name] and np.nanmax(image.data) > _HIGHEST_SUV:
                raise InputError(
                    f"The model learnt from SUV, and {image.name} reaches {np.nanmax(image.data):,.0f}. "
                    "Give its DICOM files, or convert it to SUV."
                )
        return replace(found, names=names)

    def _axes(self) -> Axes:
        return slice_axes(self.grid)

    def _measure(self, patches: Sequence[Patch]) -> list[Part]:
        features = self.settings.features(self.axes.flat)
        values = np.full((len(self.channels), len(patches), len(features)), np.nan)
        ranges = np.full((len(self.channels), len(patches), 2), np.nan)
        placements: list[dict[int, _Placement]] = [{} for _ in self.channels]

        def fill_row(row: int) -> None:
            if (placed := self.channels[0].place(patches[row])) is None:
                return
            box, mask = placed[0], as_mask(placed[1], self.channels[0])
            for index, channel in enumerate(self.channels):
                if region := resegment(mask, channel.crop(box), channel.settings):
                    values[index, row] = measure_region(region, box, channel, channel.settings)
                    ranges[index, row] = region.low, region.high
                    if self.settings.filters:
                        placements[index][row] = _Placement(box, mask, region.kept)

        for_each_region(fill_row, patches)
        for channel, own in zip(self.channels, ranges, strict=True):
            self._check_ranges(channel, patches, *own.T)
        parts = []
        for channel, suffix, rows, found in zip(
            self.channels, self._suffixes, values, placements, strict=True
        ):
            parts.append(Part([(f.column + suffix * (not f.of_mask), f.family) for f in features], rows))
            if self.settings.filters:
                parts.append(self._measure_responses(channel, suffix, patches, found))
        return parts + [self._measure_uptake(index, patches) for index in self._uptake_channels()]

    def _uptake_channels(self) -> list[int]:
        """Those in SUV; or, if uptake is asked for and there are none, those that state no unit."""
        families, units = self.settings.families, list(self.units.names.values())
        is_asked = "pet" in families or bool(self.settings.mtv_percent)
        wanted = None if is_asked and SUV not in units else SUV
        found = [index for index, unit in enumerate(units) if unit == wanted]
        if self.axes.flat or not self.grid.space.scaled or (families and not is_asked):
            found = []
        if is_asked and not found:
            raise InputError(
                f"Uptake is measured on a PET volume in SUV whose voxel size is known, and {self.grid.name} "
                "is not one. Leave out the family pet and `mtv_percent=`."
            )
        return found

    def _measure_uptake(self, index: int, patches: Sequence[Patch]) -> Part:
        """On the scan's own voxels and values, as a clinical report has them."""
        channel = Channel(self._images[index], self.axes, _PEAKS, None)
        percents = self.settings.mtv_percent or USUAL_PERCENTS
        columns = [(name + self._suffixes[index], "pet") for name in uptake_columns(percents)]
        values = np.full((len(patches), len(columns)), np.nan)

        def fill_row(row: int) -> None:
            box, mask = patches[row].box, as_mask(patches[row].mask, channel)
            if region := resegment(mask, channel.crop(box), _PEAKS):
                _, peak = measure_region(region, box, channel, _PEAKS)
                values[row] = uptake_values(region, peak, percents)

        for_each_region(fill_row, patches)
        return Part(columns, values)

    def _measure_responses(
        self, channel: Channel, suffix: str, patches: Sequence[Patch], placements: dict[int, _Placement]
    ) -> Part:
        """The features after each filter, of the voxels that count before it."""
        by_label: dict[str, Filter] = {}
        for spec in self.settings.filters:
            by_label |= parse_filters(spec, flat=channel.flat)
        filters, settings = list(by_label.values()), channel.settings.of_responses()
        grid = FilterGrid(self.axes, channel.shape, np.linalg.norm(channel.steps, axis=0))
        grid.note_unequal_steps(filters, "Give `resample=` one size, or add dims=2 to a filter.")
        if channel.settings.bin_width and not settings.bin_count and settings.binned:
            note(
                f"Filtered images are not in the scan's units, so they have {DEFAULT_BIN_COUNT} bins "
                "instead of `bin_width=`. For another number, add `bin_count=`."
            )
        features = settings.features(channel.flat)
        values = np.full((len(patches), len(filters), len(features)), np.nan)

        def fill(rows: list[int], places: list[int]) -> None:
            around = enclosing(*(placements[row].box for row in rows))
            response = grid.responses(channel.crop, [filters[place] for place in places], around)

            def fill_place(place: int) -> None:
                found = response(filters[place])
                for row in rows:
                    box, mask, kept = placements[row]
                    own = padded(found[relative(box, around)]).ravel().take(kept.view(np.int64))
                    region = Region(mask, kept, own.astype(np.float64))
                    values[row, place] = measure_region(region, box, channel, settings)

            map_threads(fill_place, places)

        local = [place for place, chosen in enumerate(filters) if chosen.local]
        local.sort(key=lambda place: -sum(grid.reach(filters[place])))  # so that threads end together
        if local:
            for_each_region(lambda row: fill([row], local) if row in placements else None, patches)
        for place, chosen in enumerate(filters):
            if not chosen.local:  # it needs the whole image, so all regions share one response
                fill(list(placements), [place])
        columns = [(f"{f.column}{suffix}_{label}", f.family) for label in by_label for f in features]
        return Part(columns, values.reshape(len(patches), -1))

    def _check_ranges(self, channel: Channel, patches: Sequence[Patch], lows: Floats, highs: Floats) -> None:
        """Report the patches that have no voxel left, and bins that do not suit the others."""
        if empty := [patch.title for patch in compress(patches, np.isnan(lows))]:
            used = [
                f"`{name}=`" for name in ("resample", "range", "outliers") if getattr(channel.settings, name)
            ]
            causes = " and ".join(["leaving out NaN", *used])
            message = f"After {causes}, no voxel of {channel.name} is left in {listed(empty, 1, str)}."
            if np.isnan(lows[["ring" not in patch.names for patch in patches]]).all():
                raise InputError(f"{message} Check the mask, and that the settings suit the image's units.")
            warn(f"{message} The features there are NaN.")
        if self.settings.binned:
            check_bin_width(np.fmin.reduce(lows), np.fmax.reduce(highs), channel.settings, channel.name)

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


def _ring(patch: Patch, width: float, axes: Axes) -> Patch:
    """The voxels whose centres lie outside a region and within `width` mm of one of its own."""
    reach = width * (1 + 1e-5)  # a spacing from a header has 32 bits
    box, _ = widened(patch.box, [int(reach / step) for step in axes.spacing], axes.shape)
    require_memory(
        _RING_BYTES * math.prod(box_lengths(box)),
        purpose=f"The ring round {patch.title}",
        instead="Give `ring=` a smaller width.",
    )
    outside = ~patch.mask_in(box)
    ring = trimmed(outside & (depth_below_surface(outside, np.array(axes.spacing)) <= reach), box)
    if ring is None:
        raise InputError(
            f"A ring of {width:g} mm round {patch.title} holds no voxel. `ring=` needs a mask that leaves "
            f"some of the image out, and at least the voxels' size, {min(axes.spacing):.3g} mm."
        )
    return Patch(patch.names | {"ring": f"{width:g} mm"}, *ring, (True,))


def for_each_region(work: Callable[[int], None], patches: Sequence[Patch]) -> None:
    """Call `work` with each patch's number."""
    # Small regions spend their time in Python, where threads would only queue for the interpreter.
    large = sum(patch.labels.size for patch in patches) > _WORTH_THREADS * len(patches)
    with gather_messages(private=True) as messages:
        for start, stop in track(blocks(len(patches), _REGIONS_A_BATCH), "Measuring regions"):
            list((map_threads if large else map)(work, range(start, stop)))
    for message in sorted(messages.warnings):  # threads make them in any order
        warn(message)


def named_channels(
    images: Sequence[Image], image_names: Sequence[str]
) -> tuple[list[Image], list[str], list[str]]:
    """The channels that are measured, their columns' endings, and their names in `per_channel=`."""
    by_image = [[image] if image.provenance.colour else image.channels() for image in images]
    image_names = [name.removeprefix("image_") for name in image_names]
    suffixes = _suffixes([len(channels) for channels in by_image], image_names)
    names = [(suffix[1:] or "".join(image_names) or "ch1").lower() for suffix in suffixes]
    return list(chain(*by_image)), suffixes, names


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

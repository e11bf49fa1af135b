"""Measuring every region of one scan."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from voxlearn.algorithms.radiomics.region import Floats
from voxlearn.features.channels import Channel, measured_channels
from voxlearn.features.families import BINNED, measure_region
from voxlearn.features.layout import Layout
from voxlearn.features.preparation import check_bin_width, prepare
from voxlearn.features.regions import Labels, Patch
from voxlearn.features.settings import FeatureSettings
from voxlearn.images.files import ImageLike
from voxlearn.images.image import Image
from voxlearn.images.pictures import is_typed_in
from voxlearn.images.reading import Reading
from voxlearn.images.voxels import select_voxels
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.plain import listed
from voxlearn.runtime.progress import track
from voxlearn.runtime.remarks import gather_remarks, note, warn
from voxlearn.runtime.threads import blocks, map_threads

_REGIONS_A_BATCH = 64
_WORTH_THREADS = 15_000  # voxels in the mean region's box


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
        mask: Image | None,
        settings: FeatureSettings,
        reference: Image | None = None,
        image_names: Sequence[str] = (),
    ) -> None:
        self.settings, self.grid = settings, images[0]
        self.layout = Layout(self.grid)
        self.mask = mask or self.grid.with_data(select_voxels(list(images)).inside)
        self.labels = Labels(self.mask, self.layout)
        tissue = self._reference(reference)
        by_image = measured_channels(images)
        self.channels = {
            suffix: Channel(image, self.layout, settings, tissue)
            for suffix, image in zip(_suffixes(by_image, image_names), chain(*by_image), strict=True)
        }
        if not self.grid.space.scaled:
            note("The voxel size is unknown, so it was taken as 1 mm. For true sizes, give --spacing.")
        if self.grid.ndim == 2 and self.grid.has_grid and is_typed_in(self.grid):
            note(
                "By this affine, depth runs along the array's second axis. If it runs along the first, "
                "as in a picture, transpose the image and the mask."
            )

    def measure(self, patches: Sequence[Patch] | None = None) -> Measured:
        """The features of the mask's regions, or of other patches on the same grid."""
        patches = self.labels.patches(self.settings) if patches is None else patches
        features = self.settings.features(self.layout.flat)
        columns: dict[str, str] = {}
        parts = []
        for suffix, channel in self.channels.items():
            names = [feature.column + ("" if feature.of_mask else suffix) for feature in features]
            parts.append(self._measure_channel(channel, patches)[:, [name not in columns for name in names]])
            columns |= {name: feature.family for name, feature in zip(names, features, strict=True)}
        rows = [patch.names for patch in patches]
        return Measured(rows, columns, np.hstack(parts), self.layout.spacing, self.grid.space.scaled)

    def _measure_channel(self, channel: Channel, patches: Sequence[Patch]) -> Floats:
        outcomes = _for_each(partial(self._measure_patch, channel), patches)
        found = [outcome for outcome in outcomes if outcome]
        if empty := [patch for patch, outcome in zip(patches, outcomes, strict=True) if not outcome]:
            self._report_empty(channel, empty, bool(found))
        rows, lows, highs = zip(*found, strict=True)
        if BINNED.intersection(self.settings.families or BINNED):
            check_bin_width(min(lows), max(highs), self.settings, channel.name)
        return np.array([outcome[0] if outcome else np.full_like(rows[0], np.nan) for outcome in outcomes])

    def _measure_patch(self, channel: Channel, patch: Patch) -> tuple[Floats, float, float] | None:
        """The features, and the lowest and highest intensity."""
        placed = channel.place(patch)
        if placed is None or (region := prepare(channel, *placed, self.settings)) is None:
            return None
        return measure_region(region, placed[0], channel, self.settings), region.low, region.high

    def _report_empty(self, channel: Channel, empty: Sequence[Patch], others_remain: bool) -> None:
        steps = {
            "--resample": self.settings.resample,
            "--range": self.settings.range,
            "--outliers": self.settings.outliers,
        }
        causes = " and ".join(["leaving out NaN", *(option for option, value in steps.items() if value)])
        which = listed([patch.title for patch in empty], 1, str)
        message = f"After {causes}, no voxel of {channel.name} is left in {which}."
        if not others_remain:
            raise InputError(f"{message} Check the mask, and that the settings suit the image's units.")
        warn(f"{message} The features there are NaN.")

    def _reference(self, mask: Image | None) -> Patch | None:
        if self.settings.normalise != "reference":
            if mask is not None:
                raise InputError("A reference mask is for --normalise reference. Add that, or leave it out.")
            return None
        if mask is not None:
            return Labels(mask, self.layout).patch("all")
        if self.settings.reference_label is None:
            raise InputError(
                "--normalise reference needs a reference tissue. Give --reference-label or --reference-mask, "
                "or a case list with a reference_mask column."
            )
        return self.labels.patch(str(self.settings.reference_label))


def read_regions(source: ImageLike | None, like: Image, reading: Reading) -> Image | None:
    """Read labels onto the grid of `like`. As in other jobs, the mask "none" means every voxel."""
    mask = reading.mask(source, like)
    return like.with_data(np.ones(like.shape, bool)) if isinstance(mask, str) else mask


def _for_each(work: Callable[[Patch], Any], patches: Sequence[Patch]) -> list[Any]:
    """Small regions spend their time in Python, where threads would only queue for the interpreter."""
    large = sum(patch.labels.size for patch in patches) > _WORTH_THREADS * len(patches)
    outcomes: list[Any] = []
    with gather_remarks(private=True) as remarks:
        for start, stop in track(blocks(len(patches), _REGIONS_A_BATCH), "Measuring regions"):
            outcomes += (map_threads if large else map)(work, patches[start:stop])
    for message in sorted(remarks.warnings):  # threads make them in any order
        warn(message)
    return outcomes


def _suffixes(by_image: list[list[Image]], image_names: Sequence[str]) -> list[str]:
    count = sum(map(len, by_image))
    if count == 1:
        return [""]
    if len(image_names) < 2:
        return [f"_ch{number}" for number in range(1, count + 1)]
    return [
        f"_{name}_ch{number}" if len(channels) > 1 else f"_{name}"
        for name, channels in zip(image_names, by_image, strict=True)
        for number in range(1, len(channels) + 1)
    ]

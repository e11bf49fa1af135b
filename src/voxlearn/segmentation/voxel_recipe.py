"""How a model looks at a scan: which voxels and channels, and what it measures there."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from voxlearn.algorithms.volumes.scale_space import MEASURES
from voxlearn.images.axes import Axes
from voxlearn.images.image import Image
from voxlearn.images.modality import check_suv
from voxlearn.images.voxels import Voxels, select_voxels
from voxlearn.io.channel_units import ChannelUnits
from voxlearn.runtime.checks import check_choice
from voxlearn.runtime.errors import InputError, LimitError
from voxlearn.runtime.messages import warn
from voxlearn.segmentation.brain import Brain, find_brain, with_gaps_filled

Region = Literal["mask", "padding", "all"]

_POSITIONS = ("height", "depth", "side", "distance from the midline", "distance from the centre")
_IN_ATLAS = ("MNI x", "MNI y", "MNI z", "MNI distance from the midline", "grey prior", "white prior")
_LUMINANCE = np.array([0.299, 0.587, 0.114])
_MOST_SCALES = 12
_WIDEST_IN_VOXELS = {2: 256, 3: 32}
_SPACING_TOLERANCE = 3


class Feature(NamedTuple):
    """One number that describes a voxel."""

    name: str
    kind: Literal["level", "texture", "rank", "uncorrected", "position", "score"]
    reach: int
    """How far it looks: 0 for the value and its finest mean, else the number of its scale from 1."""
    channel: int = 0


@dataclass(frozen=True)
class Recipe:
    """All that must be the same when a model is taught and when it is applied."""

    dimensions: int
    channels: Sequence[str]
    """The case list's columns, or numbers."""
    colour: bool
    region: Region
    """What it was taught on: the inside of a mask, all but the padding, or the whole image."""
    voxel_size: float
    """The finest spacing of the scan that set the scales."""
    scaled: bool
    """Whether that spacing was measured."""
    scales: Sequence[float]
    normalise: bool
    units: Sequence[float]
    """Without `normalise`, what each channel is divided by in every scan."""
    bias: bool
    ranks: bool
    contrast: bool
    """Add how far the finest mean lies from each wider one, in the standard deviations of that scale."""
    uncorrected: bool
    """Add the finest mean as it was before a bias field was removed."""
    position: bool
    value_units: ChannelUnits = ChannelUnits()
    """Such as HU or SUV, where the scans stated them."""
    atlas: bool = False
    """The scans are heads. Prepare the brain, and add its anomalies and any position in the atlas."""

    def __post_init__(self) -> None:
        check_choice("dimensions", self.dimensions, (2, 3))
        check_choice("region", self.region, ("mask", "padding", "all"))
        lengths = (self.voxel_size, *self.scales)
        if not (0 < len(self.scales) <= _MOST_SCALES and all(0 < length < np.inf for length in lengths)):
            raise InputError(f"scales must be 1 to {_MOST_SCALES} positive lengths in mm; got {self.scales}.")
        if len(self.units) != len(self.channels) or not all(0 < unit < np.inf for unit in self.units):
            raise InputError(f"Each channel needs a positive unit; got {self.units}.")

    @cached_property
    def features(self) -> list[Feature]:
        """In the order of their rows: each group for all channels in turn, the position, then the atlas's."""
        prefixes = [f"{channel}: " for channel in self.channels] if len(self.channels) > 1 else [""]
        features = [
            feature._replace(name=prefix + feature.name, channel=channel)
            for group in self.feature_groups
            for channel, prefix in enumerate(prefixes)
            for feature in group
        ]
        positions = [*_POSITIONS, *(f"share inside the mask {width}" for width in self._widths)]
        if self.position:
            positions += _IN_ATLAS * self.atlas
            features += [Feature(name, "position", len(self.scales)) for name in positions]
        if self.atlas:
            features += [Feature("anomaly score", "score", 1), Feature("anomaly found", "score", 1)]
        return features

    @cached_property
    def feature_groups(self) -> list[list[Feature]]:
        """The features of one channel. A group that is switched off is empty."""
        widths, widest = list(enumerate(self._widths, 1)), len(self.scales)
        measures = [
            Feature(f"{measure} {width}", "level" if measure == "mean" else "texture", reach)
            for reach, width in widths
            for measure in MEASURES
        ]
        return [
            [Feature("value", "level", 0)],
            [measures[0]._replace(reach=0), *measures[1:]],
            [Feature(f"rank of the {name}", "rank", widest) for name in ("value", "local mean")] * self.ranks,
            [Feature(f"contrast {width}", "texture", reach) for reach, width in widths[1:]] * self.contrast,
            [Feature("local mean with its bias", "uncorrected", 0)] * self.uncorrected,
        ]

    @property
    def _widths(self) -> list[str]:
        return [f"at {scale:g} {'mm' if self.scaled else 'pixels'}" for scale in self.scales]

    def brain_of(self, scan: list[Image], mask: Image | str | None) -> tuple[Voxels, Brain]:
        """The voxels that the features of a head may see: its brain, whatever part of that a mask shows."""
        scan, brain = self.matched(scan), None
        if isinstance(mask, Image):
            brain = find_brain(scan, mask)
        if not (brain := brain or find_brain(scan, None)):
            raise InputError(
                f"The model is for MRI of the head, and no head was found in {scan[0].name}. "
                'For other scans, teach with `atlas="none"`.'
            )
        return select_voxels(with_gaps_filled(scan, brain), brain.region), brain

    def select(self, scan: list[Image], mask: Image | str | None) -> Voxels:
        """The voxels that the features may see. A model that was taught on whole images always sees all."""
        voxels = select_voxels(self.matched(scan), "none" if self.region == "all" else mask)
        if mask is None and self.region != "all" and voxels.count == voxels.inside.size:
            self.check_unmasked(scan[0].name)
        return voxels

    def check_unmasked(self, name: str) -> None:
        """For a scan with no mask or padding, if those that taught the model had one."""
        if self.region == "mask":
            raise InputError(
                f"The model knows only the inside of a mask, and {name} has no mask or padding. "
                'Add `mask=`; or, if it shows nothing else, `mask="none"`.'
            )
        warn(
            f"The model was taught on scans with padding, and {name} has none. "
            "If it shows more than they did, add `mask=`."
        )

    def axes_of(self, grid: Image) -> Axes:
        """The axes that features use. A picture with no place in the patient keeps its own, reversed."""
        steps = None if grid.space.placed else np.eye(3)[::-1]
        return Axes(grid, steps, self._spacing_of(grid))

    def _spacing_of(self, grid: Image) -> tuple[float, ...]:
        """The grid's spacing in the unit of the scales."""
        finest = finest_spacing(grid)
        if grid.space.scaled != self.scaled:
            unknown = grid.name if self.scaled else "the scan that taught the model"
            warn(f"The pixel size of {unknown} is unknown, so both were taken to have the same.")
            return tuple(step / finest * self.voxel_size for step in grid.spacing)
        if max(self.scales) / finest > (widest := _WIDEST_IN_VOXELS[self.dimensions]):
            raise LimitError(
                f"The scale of {max(self.scales):g} mm spans more than {widest} of the {finest:.3g} mm "
                f"voxels of {grid.name}. Check its spacing, or teach with smaller `scales=`."
            )
        if not 1 / _SPACING_TOLERANCE <= finest / self.voxel_size <= _SPACING_TOLERANCE:
            warn(
                f"{grid.name} has voxels of {finest:.3g} mm, but the model is made for "
                f"{self.voxel_size:.3g} mm. It may not carry over so far."
            )
        return grid.spacing

    def matched(self, scan: list[Image]) -> list[Image]:
        """The scan with the model's channels, if it has the model's number of axes."""
        first = scan[0]
        if dimensions_of(first) != self.dimensions:
            raise InputError(
                f"{first.name} is {dimensions_of(first)}-D, but the model is for {self.dimensions}-D images."
            )
        return self.with_taught_channels(scan)

    def with_taught_channels(self, scan: list[Image]) -> list[Image]:
        """For a scan or any box of it. A folder of pictures often mixes grey with tinted ones."""
        first, count = scan[0], sum(image.channel_count for image in scan)
        if self.colour and count == 1:
            return scan * 3
        if len(self.channels) == len(scan) == 1 and first.provenance.colour:
            return [first.with_data(first.data @ _LUMINANCE, first.channels()[0].provenance)]
        if count != len(self.channels):
            raise InputError(
                f"The model is for scans of {len(self.channels)} channel(s), but {first.name} comes with "
                f"{count}. Give the same channels, in the same order, as it was taught."
            )
        if self.value_units.recorded:
            for image in scan:
                check_suv(image)
        if self.value_units.recorded or not self.normalise:
            self.value_units.require(stated_units(self.channels, scan), first.name)
        return scan


def stated_units(channels: Sequence[str], scan: Sequence[Image]) -> ChannelUnits:
    provenances = [image.provenance for image in scan for _ in range(image.channel_count)]
    return ChannelUnits.of(dict(zip(channels, provenances, strict=True)))


def dimensions_of(grid: Image) -> int:
    """2 for a volume of one slice too."""
    return 3 if sum(length > 1 for length in grid.shape) == 3 else 2


def finest_spacing(grid: Image) -> float:
    steps = [step for step, length in zip(grid.spacing, grid.shape, strict=True) if length > 1]
    return min(steps or grid.spacing)

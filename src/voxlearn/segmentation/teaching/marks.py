"""A scan with its marks: the recipe that suits it, and the samples that a classifier learns from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self, get_args

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.intensity_outliers import THRESHOLD
from voxlearn.algorithms.volumes.boxes import bounding_box
from voxlearn.cases.case_lists import Case
from voxlearn.images.image import Image
from voxlearn.images.labels import are_one_region, label_array, mask_array
from voxlearn.images.modality import check_suv, is_ct
from voxlearn.images.padding import find_padding
from voxlearn.images.units import SUV
from voxlearn.images.voxels import Voxels, select_voxels
from voxlearn.io.image_files import ImageLike
from voxlearn.io.reading import Reading
from voxlearn.runtime.checks import check_choice, check_count
from voxlearn.runtime.errors import InputError, LimitError
from voxlearn.runtime.messages import gather_messages, note, warn
from voxlearn.segmentation.brain import find_brain
from voxlearn.segmentation.methods.fit import MOST_CLASSES
from voxlearn.segmentation.methods.tissue import may_be_biased
from voxlearn.segmentation.voxel_features import Survey, VoxelFeatures, surveyed
from voxlearn.segmentation.voxel_recipe import Recipe, Region, dimensions_of, finest_spacing, stated_units

ClassifierName = Literal["forest", "bayes"]

FOLDS = 5
_MOST_TREES = 2000
_SCALES_IN_VOXELS = {2: (1, 2, 4, 8, 16), 3: (1, 2, 4, 8)}
_FEWEST_FOR_RANKS = 3  # with fewer subjects nothing shows whether the classes keep their shares
_DENSE = 0.5  # the share of a mask from which its marks are a full labelling rather than strokes
_MOST_OUTSIDE = 0.1  # of a class: fluid is often marked a little beyond the extracted brain
_BLOCKS_ACROSS = 5
_MOST_SAMPLES = 250_000
_MOST_VALUES = 2**26  # samples times features: 256 MiB
_FEWEST_PER_SCAN = 500


@dataclass(frozen=True)
class TeachingOptions:
    """What is learnt, and from which features.

    Parameters
    ----------
    classifier
        A random forest, the default, or Bayes' rule with a Gaussian for each class.
    names
        The classes' names, from the lowest label up. By default those that the labels' file holds.
    background
        Learn the unmarked voxels too, as label 0. For full outlines, such as a mask of lesions.
    atlas
        "auto" prepares an MRI of the head as `anomalies` does, if its brain is marked. "none" does not.
    scales
        The scales of the image filters, in mm. By default 1, 2, 4 and 8 voxels; in 2-D also 16.
    trees
        The size of the forest. By default 50.
    normalise
        Normalise each scan's intensities. By default this is done except for CT, and for PET in SUV.
    bias
        Remove a bias field where a scan shows one. By default for volumes with a mask or padding, but not CT
        or SUV.
    position
        Use a voxel's position inside the mask as a feature. By default this is done if several subjects are
        given.
    channel
        Use only these channels of a case list, in this order, such as `flair t1w`.
    """

    classifier: ClassifierName = "forest"
    names: tuple[str, ...] | None = None
    background: bool = False
    atlas: Literal["auto", "none"] = "auto"
    scales: tuple[float, ...] | None = None
    trees: int = 50
    normalise: bool | None = None
    bias: bool | None = None
    position: bool | None = None
    channel: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        check_choice("classifier", self.classifier, get_args(ClassifierName))
        check_choice("atlas", self.atlas, ("auto", "none"))
        check_count("trees", self.trees, FOLDS, _MOST_TREES)
        if self.position and self.classifier == "bayes":
            raise InputError("Only the forest can use the position.")
        if self.scales is not None and np.ravel(self.scales).dtype.kind not in "iuf":
            raise InputError(f"scales must be positive lengths in mm; got {self.scales!r}.")


class MarkedScan(NamedTuple):
    """A scan with its marks and mask, on one grid."""

    scan: list[Image]
    marks: Image
    mask: Image | str | None

    @classmethod
    def of_case(cls, case: Case, reading: Reading, mask: ImageLike | None) -> Self:
        """`mask` serves a row that names none."""
        scan, own_mask, marks = case.load(reading)
        for image in scan:  # else a PET that is not in SUV could set the unit for all
            check_suv(image)
        if marks is None:
            raise InputError("Its labels cell names no image.")
        return cls(scan, marks, own_mask or reading.mask(mask, scan[0]))


@dataclass(frozen=True, eq=False)
class ScanParts:
    """The parts of a scan to which teaching may be limited. Each is found once, whatever the marks.

    Their messages are dropped, since they are made again when the examples are taken.
    """

    scan: list[Image]
    mask: Image | str | None

    @cached_property
    def chosen(self) -> Voxels:
        """Those in the mask, or all but the padding."""
        with gather_messages(private=True):
            return select_voxels(self.scan, self.mask)

    @cached_property
    def whole(self) -> Voxels:
        return select_voxels(self.scan, "none")

    @cached_property
    def has_padding(self) -> bool:
        return self.chosen.count < self.chosen.inside.size and bool(find_padding(self.scan))

    @cached_property
    def brain(self) -> NDArray[np.bool_] | None:
        if isinstance(self.mask, str):
            return None
        with gather_messages(private=True):
            brain = find_brain(self.scan, self.mask)
        return None if brain is None else mask_array(brain.region)


def choose_recipe(
    first: MarkedScan,
    options: TeachingOptions,
    subjects: int = 1,
    columns: Sequence[str] = (),
    parts: ScanParts | None = None,
) -> Recipe:
    """Settle from the first scan whatever the options leave open. `columns` may name its channels."""
    parts = parts or ScanParts(first.scan, first.mask)
    region, voxels = _region(parts, first.marks)
    dimensions, count = dimensions_of(voxels.grid), len(voxels.channels)
    size = float(f"{finest_spacing(voxels.grid):.3g}")
    forest = options.classifier == "forest"
    usual_scales = size * np.array(_SCALES_IN_VOXELS[dimensions] if forest else [1])
    ct = any(map(is_ct, voxels.channels))
    suv = any(image.provenance.unit == SUV for image in first.scan)
    if (ct or suv) and options.normalise is None:
        note(f"{'CT' if ct else 'SUV'} values mean the same in every scan, so they were not normalised.")
    normalise = _chosen(options.normalise, not (ct or suv))
    bias = _chosen(options.bias, dimensions == 3 and region != "all" and not suv and may_be_biased(voxels))
    channels = list(columns) if len(columns) == count else [f"channel {n + 1}" for n in range(count)]
    allows_atlas = options.atlas == "auto" and normalise and options.bias is not False
    atlas = allows_atlas and _marks_a_brain(parts, first.marks)
    if atlas:
        region, bias = "mask", False  # the brain is its mask, and is corrected when it is prepared
    across_subjects = forest and subjects > 1
    return Recipe(
        dimensions=dimensions,
        channels=channels,
        colour=len(first.scan) == 1 and first.scan[0].provenance.colour,
        region=region,
        voxel_size=size,
        scaled=voxels.grid.space.scaled,
        scales=np.unique(usual_scales if options.scales is None else options.scales).astype(float).tolist(),
        normalise=normalise,
        units=[1.0] * count if normalise else [_fixed_unit(values) for values in voxels.values],
        bias=bias,
        ranks=forest and normalise and not atlas and subjects >= _FEWEST_FOR_RANKS,
        contrast=across_subjects,
        uncorrected=across_subjects and bias,
        position=_chosen(options.position, across_subjects),
        value_units=stated_units(channels, first.scan),
        atlas=atlas,
    )


def _marks_a_brain(parts: ScanParts, marks: Image) -> bool:
    """Whether the scan shows a head, with no class marked on its skull or scalp."""
    if parts.brain is None:
        return False
    return parts.mask is not None or not _lies_outside(marks, parts.brain, _MOST_OUTSIDE)


def _lies_outside(marks: Image, inside: NDArray[np.bool_], share: float) -> bool:
    """Whether more than this share of any class does."""
    labels = label_array(marks)
    box = bounding_box(labels)
    labels, inside = labels[box], inside[box]
    values, counts = np.unique(labels[labels != 0], return_counts=True)
    outside = np.searchsorted(values, labels[(labels != 0) & ~inside])
    return bool((np.bincount(outside, minlength=len(values)) > share * counts).any())


def _chosen(option: bool | None, default: bool) -> bool:
    return bool(default if option is None else option)


def _fixed_unit(values: NDArray[Any]) -> float:
    """A unit in which high values are about 16. Features and trees resolve only moderate numbers."""
    sizes = np.abs(values[:: 1 + len(values) // 10_000])
    return float(f"{(np.quantile(sizes, 0.99) or sizes.max() or 1) / 16:.1g}")


def _region(parts: ScanParts, marks: Image) -> tuple[Region, Voxels]:
    voxels = parts.chosen
    if isinstance(parts.mask, Image):
        return "mask", voxels
    if parts.mask == "none" or not parts.has_padding:
        return "all", voxels
    if _lies_outside(marks, voxels.inside, 0.5):
        note("A class is marked on the padding, so the padding was kept.")
        return "all", parts.whole
    return "padding", voxels


@dataclass(frozen=True, eq=False)
class Examples:
    """A sample of one scan's marks."""

    features: NDArray[np.float32]
    """Features by samples."""
    labels: NDArray[np.int32]
    weights: NDArray[np.float64]
    """How many marked voxels each sample stands for."""
    places: NDArray[np.intp]
    """Samples by axes, in voxels."""
    pieces: NDArray[Any]
    """The stroke that each sample belongs to or, if `dense`, its block."""
    dense: bool
    names: dict[int, str]
    painted: bool
    """The marks were a colour picture."""
    profile: NDArray[np.float64]


@dataclass(frozen=True)
class Sampling:
    """How examples are taken from each of `scans` scans. With `background`, unmarked voxels are class 0."""

    recipe: Recipe
    background: bool
    scans: int = 1

    def examples(self, marked: MarkedScan, seed: int) -> Examples:
        """Describe a scan's marked voxels, or a sample of them if they are many."""
        recipe = self.recipe
        if recipe.region == "all" and isinstance(marked.mask, Image):
            raise InputError("It has a mask, and the first case has none. Give every case a mask, or none.")
        _, voxels, survey = surveyed(marked.scan, marked.mask, recipe)
        return self.examples_in(voxels, survey, VoxelFeatures(voxels, survey, recipe), marked.marks, seed)

    def examples_in(
        self, voxels: Voxels, survey: Survey, features: VoxelFeatures, marks: Image, seed: int
    ) -> Examples:
        """The same, for a scan that has been surveyed already."""
        recipe, painted = self.recipe, label_array(marks)
        values, inside = survey.axes.turn(painted), survey.axes.turn(voxels.inside)
        usable = np.ascontiguousarray(inside if self.background else inside & (values != 0))
        sites, labels = np.flatnonzero(usable), values[usable]
        _check_marks(marks.name, int(np.count_nonzero(painted)), labels, self.background)

        share = min(_MOST_SAMPLES, _MOST_VALUES // len(recipe.features)) // self.scans
        suspect = np.zeros(len(labels), bool)
        if recipe.atlas and self.background:  # the few healthy voxels that could be mistaken decide the Dice
            suspect = survey.maps[-2][tuple((np.argwhere(usable) - survey.maps_start).T)] > THRESHOLD / 2
        chosen, weights = _sample(labels, suspect, max(share, _FEWEST_PER_SCAN), np.random.default_rng(seed))
        places = np.column_stack(np.unravel_index(sites[chosen], usable.shape))
        dense = len(sites) >= _DENSE * voxels.count
        return Examples(
            features=features.at(places),
            labels=labels[chosen].astype(np.int32),
            weights=weights,
            places=places,
            pieces=_blocks(places) if dense else _strokes(usable, places),
            dense=dense,
            names=dict(marks.provenance.label_names),
            painted=marks.provenance.colour,
            profile=survey.profile,
        )


def with_shared_labels(examples: Sequence[Examples]) -> Sequence[Examples]:
    """Outlines that some files mark with 1 and others with 255 are one class."""
    if not are_one_region([scan.labels for scan in examples], [scan.painted for scan in examples]):
        return examples
    note("Each scan marks one region, but with different values. It was learnt as label 1.")
    return [replace(scan, labels=np.minimum(scan.labels, 1)) for scan in examples]


def _check_marks(name: str, painted: int, labels: NDArray[Any], background: bool) -> None:
    usable = int(np.count_nonzero(labels))
    if not usable and (painted or not background):
        raise InputError(f"{name} marks no voxel" + (" inside the mask." if painted else ": it is all 0."))
    if painted > usable:
        warn(
            f"{painted - usable:,} of the {painted:,} marks of {name} lie outside the mask and were not used."
        )
    if labels.max() > np.iinfo(np.int32).max:
        raise LimitError(f"{name} holds the label {labels.max():,}; labels must be below 2^31.")


def _sample(
    labels: NDArray[Any], suspect: NDArray[np.bool_], most: int, rng: np.random.Generator
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Rising indices and their weights. Rare classes, and `suspect` voxels, keep more than their share."""
    classes = np.unique(labels)
    if len(classes) > MOST_CLASSES:
        raise LimitError(
            f"The labels hold {len(classes):,} values; at most {MOST_CLASSES} classes can be taught. "
            "Was a scan given in their place?"
        )
    if len(labels) <= most:
        return np.arange(len(labels)), np.ones(len(labels))
    strata = 2 * np.searchsorted(classes, labels) + suspect
    counts = np.bincount(strata)
    quotas = np.minimum(np.ceil(most * np.sqrt(counts) / np.sqrt(counts).sum()), counts).astype(int)
    drawn = [
        rng.choice(np.flatnonzero(strata == stratum), quotas[stratum], replace=False)
        for stratum in np.flatnonzero(counts)
    ]
    chosen = np.sort(np.concatenate(drawn))
    return chosen, counts[strata[chosen]] / quotas[strata[chosen]]


def _strokes(marked: NDArray[np.bool_], places: NDArray[np.intp]) -> NDArray[Any]:
    """Marks that touch, even at a corner or across classes, are one stroke."""
    from scipy.ndimage import label

    box = bounding_box(marked)
    return label(marked[box], np.ones((3, 3, 3)))[0][tuple((places - [part.start for part in box]).T)]


def _blocks(places: NDArray[np.intp]) -> NDArray[np.intp]:
    offsets = places - places.min(0)
    return offsets // (offsets.max() // _BLOCKS_ACROSS + 1) @ _BLOCKS_ACROSS ** np.arange(3)

"""The marked voxels of a scan, as samples that a classifier can learn from."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.volumes.scale_space import Box
from voxlearn.images.image import Image
from voxlearn.images.labels import label_array
from voxlearn.images.voxels import Voxels
from voxlearn.runtime.errors import InputError, LimitError
from voxlearn.runtime.remarks import warn
from voxlearn.segmentation.segmentation import MOST_CLASSES
from voxlearn.segmentation.teaching.features import VoxelFeatures
from voxlearn.segmentation.teaching.recipe import Recipe
from voxlearn.segmentation.teaching.survey import Survey

_DENSE = 0.5  # the share of a mask from which its marks are a full labelling rather than strokes
_BLOCKS_ACROSS = 5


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
    colours: dict[int, str]
    """What each label stood for, if the marks were a colour picture."""
    profile: NDArray[np.float64]


def gather_examples(
    voxels: Voxels, marks: Image, recipe: Recipe, *, background: bool, most: int, seed: int
) -> Examples:
    """Describe about `most` of the marked voxels. With `background`, the unmarked ones are class 0."""
    survey = Survey.of(voxels, recipe)
    turn, painted = survey.layout.turn, label_array(marks)
    if painted.max() > np.iinfo(np.int32).max:
        raise LimitError(f"{marks.name} holds the label {painted.max():,}; labels must be below 2^31.")
    values, inside = turn(painted), turn(voxels.inside)
    marked = np.ascontiguousarray(inside if background else inside & (values != 0))
    sites, labels = np.flatnonzero(marked), values[marked].astype(np.int32)
    _check_marks(marks.name, int(np.count_nonzero(painted)), int(np.count_nonzero(labels)), background)

    chosen, weights = _sample(labels, most, np.random.default_rng(seed))
    places = np.column_stack(np.unravel_index(sites[chosen], marked.shape))
    dense = len(sites) >= _DENSE * voxels.count
    return Examples(
        features=_features_at(VoxelFeatures(voxels, survey, recipe), places, marked.shape, recipe),
        labels=labels[chosen],
        weights=weights,
        places=places,
        pieces=_blocks(places) if dense else _strokes(marked, places),
        dense=dense,
        names=dict(marks.provenance.label_names),
        colours=_colours(marks, painted),
        profile=survey.profile,
    )


def _check_marks(name: str, painted: int, usable: int, background: bool) -> None:
    if not usable and (painted or not background):
        raise InputError(f"{name} marks no voxel" + (" inside the mask." if painted else ": it is all 0."))
    if painted > usable:
        warn(
            f"{painted - usable:,} of the {painted:,} marks of {name} lie outside the mask and were not used."
        )


def _sample(
    labels: NDArray[np.int32], most: int, rng: np.random.Generator
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Rising indices and their weights. Rare classes keep more than their share."""
    classes, counts = np.unique(labels, return_counts=True)
    if len(classes) > MOST_CLASSES:
        raise LimitError(
            f"The labels hold {len(classes):,} values; at most {MOST_CLASSES} classes can be taught. "
            "Was a scan given in their place?"
        )
    if len(labels) <= most:
        return np.arange(len(labels)), np.ones(len(labels))
    quotas = np.minimum(np.ceil(most * np.sqrt(counts) / np.sqrt(counts).sum()), counts).astype(int)
    drawn = [
        rng.choice(np.flatnonzero(labels == label), quota, replace=False)
        for label, quota in zip(classes, quotas, strict=True)
    ]
    chosen = np.sort(np.concatenate(drawn))
    return chosen, (counts / quotas)[np.searchsorted(classes, labels[chosen])]


def _features_at(
    source: VoxelFeatures, places: NDArray[np.intp], shape: tuple[int, ...], recipe: Recipe
) -> NDArray[np.float32]:
    wanted, columns = np.zeros(shape, bool), np.zeros(shape, np.int32)
    wanted[tuple(places.T)], columns[tuple(places.T)] = True, np.arange(len(places))
    features = np.empty((len(recipe.feature_names), len(places)), np.float32)

    def keep(box: Box, found: NDArray[np.float32]) -> None:
        features[:, columns[box][wanted[box]]] = found

    source.map(wanted, keep)
    return features


def _strokes(marked: NDArray[np.bool_], places: NDArray[np.intp]) -> NDArray[Any]:
    """Marks that touch, even at a corner or across classes, are one stroke."""
    from scipy.ndimage import label

    return label(marked, np.ones((3, 3, 3)))[0][tuple(places.T)]


def _blocks(places: NDArray[np.intp]) -> NDArray[np.intp]:
    offsets = places - places.min(0)
    return offsets // (offsets.max() // _BLOCKS_ACROSS + 1) @ _BLOCKS_ACROSS ** np.arange(3)


def _colours(marks: Image, painted: NDArray[Any]) -> dict[int, str]:
    if not marks.provenance.colour or marks.provenance.lossy:
        return {}
    labels, first = np.unique(painted, return_index=True)
    colours = marks.data.reshape(-1, 3)[first].tolist()
    return {label: f"RGB {rgb}" for label, rgb in zip(labels.tolist(), colours, strict=True) if label}

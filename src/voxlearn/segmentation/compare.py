"""Scoring a segmentation against the truth."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.surfaces import nearest_distances, surface_labels
from voxlearn.images.files import ImageLike
from voxlearn.images.grid import as_volume
from voxlearn.images.image import Image
from voxlearn.images.labels import label_array
from voxlearn.images.reading import Reading
from voxlearn.runtime.errors import InputError, LimitError
from voxlearn.runtime.progress import track
from voxlearn.runtime.remarks import note, warn
from voxlearn.runtime.results import Result, Row, job
from voxlearn.segmentation.sizes import size_unit

_MOST_CLASSES = 4000
_FAR_BETTER = 0.15  # in mean Dice


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Comparison(Result):
    """The agreement of two label images, class by class."""

    kind = "comparison"

    labels: Image
    truth: Image
    scores: list[Row]
    better_pairing: Mapping[int, int] | None = None
    """From label to true class, if that fits far better than the pairing that was used."""
    better_scores: list[Row] | None = None

    def rows(self) -> list[Row]:
        return self.scores

    def summary(self) -> dict[str, Any]:
        return {
            "classes": self.scores,
            "mean_dice": np.mean([row["dice"] for row in self.scores]),
            "better_pairing": self.better_pairing
            and {"map": self.better_pairing, "classes": self.better_scores},
        }


@job
def compare(labels: ImageLike, truth: ImageLike, *, pairing: Mapping[int, int] | None = None) -> Comparison:
    """Score `labels` against `truth`: Dice, Jaccard, volumes, HD95 and mean surface distance per class.

    Parameters
    ----------
    labels, truth
        Label images on one grid. 0 is not a class.
    pairing
        The true class that each label stands for. Labels that it leaves out stand for themselves.
    """
    found_image, true_image = Reading().scan([labels, truth])
    found, true = label_array(found_image), label_array(true_image)
    if pairing:
        found = _renumbered(found, pairing)
    classes, overlaps = _overlaps(found, true)
    if len(classes) == 1:
        raise InputError(f"There is nothing to compare: {found_image.name} and {true_image.name} are all 0.")
    scores = _scores(found_image, found, true, classes, overlaps)
    for row in scores:
        if np.isnan(row["hd95_mm"]):
            note(f"Class {row['label']} is missing from one image, so it has no surface distances.")

    better = None if pairing else _better_pairing(classes, overlaps)
    better_scores = None
    if better:
        paired = _renumbered(found, better)
        better_scores = _scores(found_image, paired, true, *_overlaps(paired, true))
        warn(
            "Another pairing of the labels fits far better: "
            f"--map {' '.join(f'{label}:{target}' for label, target in better.items())}. "
            "Its scores are given too."
        )
    return Comparison(
        labels=found_image.with_data(found, found_image.provenance),
        truth=true_image.with_data(true, true_image.provenance),
        scores=scores,
        better_pairing=better,
        better_scores=better_scores,
        settings={"pairing": pairing},
    )


def _overlaps(found: NDArray[Any], true: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The labels in use, 0 first, and the voxels that each pair of them shares."""
    used = (found.T != 0) | (true.T != 0)
    pairs = np.stack([found.T[used], true.T[used]]).astype(np.int64)
    classes = np.union1d(np.unique(pairs, sorted=False), [0])
    if len(classes) > _MOST_CLASSES:
        raise LimitError(f"The images hold {len(classes):,} labels; at most {_MOST_CLASSES:,} are compared.")
    rows, columns = np.searchsorted(classes, pairs)
    counts = np.bincount(rows * len(classes) + columns, minlength=len(classes) ** 2)
    return classes, counts.reshape(len(classes), -1)


def _scores(
    grid: Image, found: NDArray[Any], true: NDArray[Any], classes: NDArray[Any], overlaps: NDArray[np.intp]
) -> list[Row]:
    surfaces = [surface_labels(as_volume(grid.with_data(labels)).T) for labels in (found, true)]
    points = [_points_by_class(surface, classes) for surface in surfaces]
    steps = grid.affine[:3, 2::-1]
    unit, size = size_unit(grid)
    rows = []
    for index in track(range(1, len(classes)), "Comparing"):
        label, shared = int(classes[index]), int(overlaps[index, index])
        found_count, true_count = int(overlaps[index].sum()), int(overlaps[:, index].sum())
        distances = np.array([np.nan])
        if found_count and true_count:
            both_ways = [
                nearest_distances(points[side][index], surfaces[1 - side], label, steps) for side in (0, 1)
            ]
            distances = np.concatenate(both_ways)
        rows.append(
            {
                "label": label,
                "dice": 2 * shared / (found_count + true_count),
                "jaccard": shared / (found_count + true_count - shared),
                unit: found_count * size,
                f"true_{unit}": true_count * size,
                unit.replace("_", "_difference_"): (found_count - true_count) * size,
                "hd95_mm": float(np.percentile(distances, 95)),
                "mean_surface_distance_mm": float(distances.mean()),
            }
        )
    return rows


def _points_by_class(surface: NDArray[np.int32], classes: NDArray[Any]) -> list[NDArray[np.intp]]:
    points = np.flatnonzero(surface != 0)
    labels = surface.ravel()[points]
    order = np.argsort(labels, kind="stable")
    return np.split(points[order], np.searchsorted(labels[order], classes[1:]))


def _better_pairing(classes: NDArray[Any], overlaps: NDArray[np.intp]) -> dict[int, int] | None:
    sizes = overlaps.sum(1)[1:, None] + overlaps.sum(0)[None, 1:]
    dice = 2 * overlaps[1:, 1:] / np.maximum(sizes, 1)
    margin = _FAR_BETTER * np.count_nonzero(overlaps.sum(0)[1:])
    if dice.max(0).sum() - dice.trace() <= margin:
        return None
    from scipy.optimize import linear_sum_assignment

    rows, columns = linear_sum_assignment(dice + 1e-9 * np.eye(len(dice)), maximize=True)
    if dice[rows, columns].sum() - dice.trace() <= margin:
        return None
    moved = (rows != columns) & overlaps[1:].any(1)
    return dict(zip(classes[1:][moved].tolist(), classes[1:][columns[moved]].tolist(), strict=True))


def _renumbered(labels: NDArray[Any], pairing: Mapping[int, int]) -> NDArray[np.int32]:
    if min(*pairing, *pairing.values()) < 0 or max(pairing.values()) >= 2**31:
        raise InputError(f"A pairing joins labels from 0 up; got {dict(pairing)}.")
    renumbered = labels.astype(np.int32)
    for label, target in pairing.items():
        renumbered[labels == label] = target
    return renumbered

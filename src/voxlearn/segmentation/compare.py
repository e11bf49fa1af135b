"""Scoring a segmentation against the truth."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.supervised.counting import count_pairs
from voxlearn.algorithms.volumes.surfaces import nearest_distances, surface_labels
from voxlearn.images.files import ImageLike
from voxlearn.images.grid import as_volume
from voxlearn.images.image import Image
from voxlearn.images.labels import label_array, mask_array
from voxlearn.images.reading import Reading
from voxlearn.metrics.inputs import flatten
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.progress import track
from voxlearn.runtime.remarks import note, warn
from voxlearn.runtime.results import Result, Row, job
from voxlearn.segmentation.probability_maps import MapScores, is_probability_map, score_map
from voxlearn.segmentation.sizes import size_unit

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
    probabilities: MapScores | None = None
    """Set if a probability map was scored. Its classes' figures are in `scores` too."""

    def rows(self) -> list[Row]:
        return self.scores

    def tables(self) -> list[list[Row]]:
        return [self.scores, self.better_scores or []]

    def summary(self) -> dict[str, Any]:
        of_map = self.probabilities
        return {
            "classes": self.scores,
            **({"auc": of_map.auc, "cross_entropy": of_map.cross_entropy} if of_map else {}),
            "mean_dice": np.mean([row["dice"] for row in self.scores]),
            "better_pairing": self.better_pairing
            and {"map": self.better_pairing, "classes": self.better_scores},
        }


@job
def compare(
    labels: ImageLike,
    truth: ImageLike,
    *,
    pairing: Mapping[int, int] | None = None,
    mask: ImageLike | None = None,
) -> Comparison:
    """Score `labels` against `truth`: Dice, Jaccard, volumes, HD95 and mean surface distance per class.

    Parameters
    ----------
    labels, truth
        Label images on one grid. 0 is not a class. `labels` may be a probability map, with one channel per
        class: it gets voxel-level AUC and cross-entropy, and its likeliest labels get the other scores.
    pairing
        The true class that each label stands for. Labels that it leaves out stand for themselves.
    mask
        Score only the voxels inside this image.
    """
    found_image, true_image = Reading().scan([labels, truth])
    found, true, map_scores = _label_arrays(found_image, true_image, pairing or {}, mask)
    classes, overlaps = _overlaps(found, true)
    if len(classes) == 1:
        raise InputError(f"There is nothing to compare: {found_image.name} and {true_image.name} are all 0.")
    scores = _scores(found_image, found, true, classes, overlaps)
    of_map = {row["label"]: row for row in map_scores.classes} if map_scores else {}
    for row in scores:
        if of_map:
            row |= of_map.get(row["label"], {"auc": np.nan, "cross_entropy": np.nan})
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
        probabilities=map_scores,
        settings={"pairing": pairing},
    )


def _label_arrays(
    image: Image, truth: Image, pairing: Mapping[int, int], mask: ImageLike | None
) -> tuple[NDArray[Any], NDArray[Any], MapScores | None]:
    """The found and the true labels, 0 outside the mask, and the scores of `image` if it is a map."""
    if pairing and (min(*pairing, *pairing.values()) < 0 or max(pairing.values()) >= 2**31):
        raise InputError(f"A pairing joins labels from 0 up; got {dict(pairing)}.")
    region = Reading().mask(mask, image)
    inside = mask_array(region) if isinstance(region, Image) else None
    true = label_array(truth) if inside is None else label_array(truth) * inside
    if is_probability_map(image):
        if image.channel_count == 1 and not pairing and true.max() > 1:
            note("The map stands for every true label but 0. To score it against one, add --map 1:LABEL.")
            true = (true != 0).view(np.uint8)
        found, scores = score_map(image, true, inside, pairing)
        return found, true, scores
    found = _renumbered(label_array(image), pairing) if pairing else label_array(image)
    return found if inside is None else found * inside, true, None


def _overlaps(found: NDArray[Any], true: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The labels in use, 0 first, and the voxels that each pair of them shares."""
    classes, counts = count_pairs(*flatten(found, true))
    return (classes, counts) if classes[0] == 0 else (np.r_[0, classes], np.pad(counts, (1, 0)))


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
    renumbered = labels.astype(np.int32)
    for label, target in pairing.items():
        renumbered[labels == label] = target
    return renumbered

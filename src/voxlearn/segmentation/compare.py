"""Scoring a segmentation against the truth."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.ranks.counting import count_pairs
from voxlearn.algorithms.volumes.surfaces import surface_distances
from voxlearn.images.image import Image
from voxlearn.images.labels import are_one_region, in_colour, indices_disagree, label_array, mask_array
from voxlearn.images.region_table import as_rows, size_unit
from voxlearn.io.image_files import ImageLike
from voxlearn.io.reading import Reading
from voxlearn.io.spreadsheets.formats import is_table
from voxlearn.runtime.errors import InputError, LimitError
from voxlearn.runtime.formatting import listed
from voxlearn.runtime.messages import note, warn
from voxlearn.runtime.results import Result, Row, job
from voxlearn.segmentation.object_matching import ObjectScores, Overlap, match_objects, warn_of_missed_objects
from voxlearn.segmentation.probability_maps import MapScores, is_probability_map, score_map

_FAR_BETTER = 0.15  # in mean Dice
_MOST_PAIRS_SHOWN = 20


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Comparison(Result):
    """The agreement of two label images, class by class.

    Attributes
    ----------
    table
        Each class's Dice, Jaccard, volumes and surface distances; for a map also AUC and cross-entropy.
    better_pairing
        The true class of each label, if that pairing fits far better than the one that was used; else None.
    better_scores
        The table's rows with that pairing.
    objects
        If objects were matched: their `totals()`, such as "f1", and the same `by_size()`.
    """

    kind = "comparison"

    labels: Image
    truth: Image
    scores: list[Row]
    better_pairing: Mapping[int, int] | None = None
    better_scores: list[Row] | None = None
    probabilities: MapScores | None = None
    """Set if a probability map was scored. Its figures for each class are in `scores` too."""
    objects: ObjectScores | None = None

    def rows(self) -> list[Row]:
        return self.scores

    def tables(self) -> list[list[Row]]:
        tables = [[_shortened(row) for row in rows] for rows in (self.scores, self.better_scores or [])]
        if self.objects:
            tables += [self.objects.by_size(), [self.objects.totals()]]
        return tables

    def summary(self) -> dict[str, Any]:
        of_map = self.probabilities
        return {
            "classes": self.scores,
            **({"auc": of_map.auc, "cross_entropy": of_map.cross_entropy} if of_map else {}),
            "mean_dice": np.mean([row["dice"] for row in self.scores]),
            **({"objects": self.objects.summary()} if self.objects else {}),
            "better_pairing": self.better_pairing
            and {"map": self.better_pairing, "classes": self.better_scores},
        }


@job
def compare(
    labels: ImageLike,
    truth: ImageLike | None = None,
    *,
    pairing: Mapping[int, int] | None = None,
    mask: ImageLike | None = None,
    objects: bool = False,
    overlap: Overlap | None = None,
    reading: Reading = Reading(),
) -> Comparison:
    """Score labels or a probability map against the truth: overlap, volumes and surface distances.

    Parameters
    ----------
    labels
        The segmentation to score; 0 is not a class. A probability map, with one channel per class, also gets
        voxel-level AUC and cross-entropy.
    truth
        The reference labels.
    pairing
        The true class that each label stands for. A label that is not listed keeps its own number.
    mask
        Score only the voxels inside this image.
    objects
        Also count the objects that were found, missed or falsely marked. All labels then count as one class.
    overlap
        Two objects match if their intersection over union is above this; 0.5 by default. With "lesion", a
        lesion counts as found if a tenth of it is marked.
    reading
        How images are read.

    Returns
    -------
    Comparison
        Each class's Dice, Jaccard, volumes, HD95 and mean surface distance.

    References
    ----------
    Taha and Hanbury, Metrics for evaluating 3D medical image segmentation, BMC Medical Imaging 15, 2015.

    Examples
    --------
    >>> found, true = np.array([[1, 1, 1, 0]]), np.array([[0, 0, 1, 0]])
    >>> compare(found, true).table["dice"].item()
    0.5
    """
    if is_table(labels):
        raise InputError('To compare the pairs of a case list, call vl.run_cohort(vl.compare, "cases.csv").')
    if truth is None:
        raise InputError("Give the true labels to compare with: vl.compare(labels, truth).")
    (found_image,) = reading.scan([labels])
    true_image = reading.labels(truth, found_image)
    if indices_disagree([found_image.provenance, true_image.provenance]):
        found_image, true_image = in_colour(found_image), in_colour(true_image)
    region = reading.mask(mask, found_image)
    found, true, map_scores = _label_arrays(found_image, true_image, pairing or {}, region)
    matches = None
    if objects or overlap is not None:
        matches = match_objects(found, true, found_image, 0.5 if overlap is None else overlap)
        found, true = (found != 0).view(np.uint8), (true != 0).view(np.uint8)
    shared = _Overlap(found_image, found, true)
    if not len(shared.classes):
        raise InputError(f"There is nothing to compare: {found_image.name} and {true_image.name} are all 0.")
    scores = shared.scores()
    if not matches:
        warn_of_missed_objects(found, true, scores)
    if map_scores:
        by_label = {row["label"]: row for row in map_scores.classes}
        for row in scores:
            row |= by_label.get(row["label"], {"auc": np.nan, "cross_entropy": np.nan})
    if missing := [row["label"] for row in scores if np.isnan(row["hd95_mm"])]:
        which = f"Class {missing[0]} is" if len(missing) == 1 else f"Classes {listed(missing, spell=str)} are"
        note(f"{which} missing from one image, which leaves no surface distances.")

    better, better_scores = None, None
    if not pairing and (better := shared.better_pairing()):
        better_scores = _Overlap(found_image, _renumbered(found, better), true).scores()
        pairs = list(better.items())
        shown = f"`pairing={dict(pairs[:_MOST_PAIRS_SHOWN])}`"
        if len(pairs) > _MOST_PAIRS_SHOWN:
            shown += " and more"
        warn(f"Another pairing of the labels fits far better: {shown}. Its scores are given too.")
    return Comparison(
        labels=found_image.with_data(found, found_image.provenance),
        truth=true_image.with_data(true, true_image.provenance),
        scores=scores,
        better_pairing=better,
        better_scores=better_scores,
        probabilities=map_scores,
        objects=matches,
        settings={"pairing": pairing} | ({"overlap": matches.overlap} if matches else {}),
    )


def _label_arrays(
    image: Image, truth: Image, pairing: Mapping[int, int], region: Image | str | None
) -> tuple[NDArray[Any], NDArray[Any], MapScores | None]:
    """The found and the true labels, 0 outside the mask, and the scores of `image` if it is a map."""
    if not isinstance(pairing, Mapping) or not all(
        isinstance(label, Integral) and 0 <= label < 2**63 for label in (*pairing, *pairing.values())
    ):
        raise InputError(f"A pairing maps labels to true classes, as in {{1: 3, 3: 1}}; got {pairing!r}.")
    inside = mask_array(region) if isinstance(region, Image) else None
    true = label_array(truth) if inside is None else label_array(truth) * inside
    if is_probability_map(image):
        if image.channel_count == 1 and not pairing and true.max() > 1:
            note("The map stands for every true label but 0. To score only one, add `pairing={1: LABEL}`.")
            true = (true != 0).view(np.uint8)
        found, scores = score_map(image, true, inside, pairing)
        return found, true, scores
    found = label_array(image)
    if pairing:
        found = _renumbered(found, pairing)
    if inside is not None:
        found = found * inside
    if not pairing and are_one_region([found, true], [image.provenance.colour, truth.provenance.colour]):
        note(f"{image.name} and {truth.name} each mark one region, with different values. It is class 1.")
        found, true = (found != 0).view(np.uint8), (true != 0).view(np.uint8)
    return found, true, None


class _Overlap:
    """Two label arrays on a grid, their classes but 0, and the voxels that each pair of classes shares."""

    def __init__(self, grid: Image, found: NDArray[Any], true: NDArray[Any]) -> None:
        order = slice(None, None, 1 if found.flags.c_contiguous else -1)  # of the axes in memory
        self.grid, self.steps = grid, grid.affine[:3, :3][:, order]
        self.found, self.true = (
            np.ascontiguousarray(np.atleast_3d(labels).transpose([0, 1, 2][order]))
            for labels in (found, true)
        )
        try:
            classes, counts = count_pairs(self.found.ravel(), self.true.ravel())
        except LimitError as error:
            raise LimitError(f"{error} If they number objects, such as nuclei, add `objects=True`.") from None
        used = slice(int(classes[0] == 0), None)
        self.classes, self.shared = classes[used], counts[used, used]
        self.found_sizes, self.true_sizes = counts[used].sum(1), counts[:, used].sum(0)

    def scores(self) -> list[Row]:
        shared, sizes = self.shared.diagonal(), self.found_sizes + self.true_sizes
        in_both = np.flatnonzero((self.found_sizes > 0) & (self.true_sizes > 0))
        hd95, mean = np.full((2, len(self.classes)), np.nan)
        distances = surface_distances(self.found, self.true, self.classes[in_both], self.steps)
        for index, ordered in zip(in_both, distances, strict=True):
            # The percentile by hand, since np.percentile would take most of the time with many labels.
            hd95[index] = np.interp(0.95 * (len(ordered) - 1), np.arange(len(ordered)), ordered)
            mean[index] = ordered.mean()
        unit, size = size_unit(self.grid)
        return as_rows(
            {
                "label": self.classes,
                "dice": 2 * shared / sizes,
                "jaccard": shared / (sizes - shared),
                unit: self.found_sizes * size,
                f"true_{unit}": self.true_sizes * size,
                unit.replace("_", "_difference_"): (self.found_sizes - self.true_sizes) * size,
                "hd95_mm": hd95,
                "mean_surface_distance_mm": mean,
            }
        )

    def better_pairing(self) -> dict[int, int] | None:
        """The labels to change for the highest mean Dice, if that is far higher than it is now."""
        rows, columns = np.divmod(np.flatnonzero(self.shared != 0), len(self.classes))
        dice = 2 * self.shared[rows, columns] / (self.found_sizes[rows] + self.true_sizes[columns])
        to_beat = dice[rows == columns].sum() + _FAR_BETTER * np.count_nonzero(self.true_sizes)
        best_matches = np.zeros(len(self.classes))
        np.maximum.at(best_matches, columns, dice)
        if best_matches.sum() <= to_beat:
            return None
        from scipy.optimize import linear_sum_assignment

        gains = 1e-9 * np.eye(len(self.classes))  # a tie leaves a label as it is
        gains[rows, columns] += dice
        rows, columns = linear_sum_assignment(gains, maximize=True)
        if gains[rows, columns].sum() <= to_beat:
            return None
        moved = (rows != columns) & (self.found_sizes > 0)
        return dict(zip(self.classes[moved].tolist(), self.classes[columns[moved]].tolist(), strict=True))


def _renumbered(labels: NDArray[Any], pairing: Mapping[int, int]) -> NDArray[Any]:
    sources, targets = np.array(sorted(pairing.items()), np.int64).T
    places = np.searchsorted(sources[:-1], labels.T).T
    renumbered = labels.astype(np.min_scalar_type(max(int(labels.max()), int(targets.max()))))
    np.copyto(renumbered, targets[places], "unsafe", where=sources[places] == labels)
    return renumbered


def _shortened(row: Row) -> Row:
    """A row that fits a terminal of 80 columns."""
    names = {"mean_surface_distance_mm": "assd_mm"}
    return {names.get(name, name): value for name, value in row.items() if "difference" not in name}

"""From a few scribbles, or a few labelled scans, to a model that labels the rest."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from voxlearn.images.files import ImageLike
from voxlearn.images.reading import Reading, ScanLike
from voxlearn.runtime.errors import InputError, LimitError, check_choice
from voxlearn.runtime.executor import Executor
from voxlearn.runtime.remarks import note, warn
from voxlearn.runtime.results import Row, job
from voxlearn.segmentation.segmentation import MOST_CLASSES
from voxlearn.segmentation.teaching.classifiers import fit_forest, fit_likelihoods
from voxlearn.segmentation.teaching.course import Course, course_of_cases, course_of_scan
from voxlearn.segmentation.teaching.folds import FOLDS, Pool
from voxlearn.segmentation.teaching.lesson import Marked, Wishes
from voxlearn.segmentation.teaching.result import HeldOut, Teaching
from voxlearn.segmentation.voxel_model import VoxelModel
from voxlearn.tables.formats import TableLike, is_table

ClassifierName = Literal["forest", "bayes"]

_MOST_TREES = 2000


@job
def teach(
    scan: "ScanLike | TableLike",
    labels: ImageLike | None = None,
    mask: ImageLike | None = None,
    *,
    classifier: ClassifierName = "forest",
    names: Sequence[str] = (),
    background: bool = False,
    scales: Sequence[float] | None = None,
    trees: int = 50,
    normalise: bool | None = None,
    bias: bool | None = None,
    position: bool | None = None,
    seed: int = 0,
    reading: Reading = Reading(),
    client: Executor | None = None,
) -> Teaching:
    """Learn to label voxels from marked ones. Apply the result's `model` with `segment`.

    Parameters
    ----------
    scan
        An image, path or array; a list gives the channels of one scan. Or a case list with the columns
        `image` and `labels`, and optionally `mask`, `image_<name>` and `patient`.
    labels
        The marks: 0 is unmarked, and each other value is a class that keeps its value.
    mask
        The voxels to use. Without it padding is left out; "none" keeps every voxel.
    classifier
        "forest", or "bayes" for a Gaussian likelihood of each class.
    names
        The classes' names, from the lowest label up. By default those that the labels' file holds.
    background
        Learn the unmarked voxels too, as label 0. For full outlines, such as a mask of lesions.
    scales
        The widths in mm at which to look round a voxel. By default 1, 2, 4 and 8 voxels; in 2-D also 16.
    trees
        The size of the forest.
    normalise
        Bring each scan to one range. By default all but CT.
    bias
        Remove a bias field where a scan shows one. By default for volumes with a mask or padding, but not CT.
    position
        Use the position inside the mask. By default where several subjects are given.

    Examples
    --------
    >>> from voxlearn import segment
    >>> stripes = np.repeat([10.0, 50.0], 600).reshape(30, 40)
    >>> marks = np.zeros((30, 40), int)
    >>> marks[[2, 7, 12], 5:35], marks[[17, 22, 27], 5:35] = 3, 7
    >>> segment(stripes, model=teach(stripes, marks).model).table["label"].tolist()
    [3, 7]
    """
    check_choice("classifier", classifier, get_args(ClassifierName))
    if not isinstance(trees, Integral) or not FOLDS <= trees <= _MOST_TREES:
        raise InputError(f"trees must be a whole number from {FOLDS} to {_MOST_TREES}; got {trees!r}.")
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"seed must be a whole number from 0 up; got {seed!r}.")
    if position and classifier == "bayes":
        raise InputError("Only the forest can use the position.")
    widths = None if scales is None else np.ravel(scales).astype(float).tolist()
    wishes = Wishes(widths, normalise, bias, position, background, local=classifier == "bayes")
    course = _course(scan, labels, mask, wishes, seed, reading, client)

    pool, recipe = Pool.of(course.examples, course.subjects, seed), course.recipe
    named = _class_names(course, pool.labels, names)
    dense = all(scan.dense for scan in course.examples)
    fitted = (
        fit_forest(pool, recipe, trees, seed, dense=dense)
        if classifier == "forest"
        else fit_likelihoods(pool, recipe)
    )
    profiles = np.array([scan.profile for scan in course.examples])
    classes = _class_rows(pool, fitted.predicted, named)
    importances = (
        {} if fitted.importances is None else zip(recipe.feature_names, fitted.importances, strict=True)
    )
    return Teaching(
        model=VoxelModel(
            recipe, fitted.classifier, pool.labels, named, np.array([profiles.min(0), profiles.max(0)])
        ),
        classes=classes,
        held_out=_held_out(course, classes),
        cases=_case_rows(course, pool, fitted.predicted),
        failures=course.failures,
        importances=dict(importances),
        first=course.first,
        settings={
            "classifier": classifier,
            **({"trees": trees} if classifier == "forest" else {}),
            "background": background,
            **{name: getattr(recipe, name) for name in ("scales", "normalise", "bias", "position")},
            "seed": seed,
        },
    )


def _course(
    scan: Any, labels: Any, mask: Any, wishes: Wishes, seed: int, reading: Reading, client: Executor | None
) -> Course:
    if is_table(scan):
        if labels is not None:
            raise InputError(
                "A case list names each scan's marks in its column `labels`. Leave --labels out."
            )
        return course_of_cases(scan, mask, wishes, seed, reading, client)
    if labels is None:
        raise InputError("There is nothing to learn from. Give the marks with --labels, or give a case list.")
    images = reading.scan(scan)
    marked = Marked(images, reading.labels(labels, images[0]), reading.mask(mask, images[0]))
    return course_of_scan(marked, wishes, seed)


def _class_names(course: Course, labels: NDArray[np.int32], given: Sequence[str]) -> dict[int, str]:
    """Also check that the labels make classes, and the same ones in every scan."""
    marked = labels[labels > 0].tolist()
    if not marked:
        raise InputError("No voxel is marked: the labels are all 0.")
    if len(labels) < 2:
        raise InputError(
            f"Only label {marked[0]} is marked in the mask; teaching needs two. Mark its surroundings with "
            "another label or, if it is outlined in full, add --background to learn the rest as label 0."
        )
    if len(labels) > MOST_CLASSES:
        raise LimitError(f"The scans hold {len(labels):,} labels; at most {MOST_CLASSES} can be taught.")
    if len(marked) > 1:
        _agreed([scan.colours for scan in course.examples], "Save the marks as numbers instead of colours.")
    if given and len(given) != len(marked):
        raise InputError(f"{len(given)} names were given for the {len(marked)} labels {marked}.")
    way_out = "Number the classes alike in every scan or, if they are, name them with --names."
    names = (
        dict(zip(marked, given, strict=True))
        if given
        else _agreed([s.names for s in course.examples], way_out)
    )
    return {label: names[label] for label in marked if label in names}


def _agreed(meanings: Sequence[dict[int, str]], way_out: str) -> dict[int, str]:
    agreed: dict[int, str] = {}
    for label, name in (item for meaning in meanings for item in meaning.items()):
        if agreed.setdefault(label, name).casefold() != name.casefold():
            raise InputError(f"Label {label} is {agreed[label]} in one scan and {name} in another. {way_out}")
    return agreed


def _class_rows(pool: Pool, predicted: NDArray[np.intp], names: dict[int, str]) -> list[Row]:
    counts = np.bincount(pool.classes, pool.weights).tolist()
    return [
        {
            "label": label,
            **({"name": names.get(label, "")} if names else {}),
            "marked_voxels": round(count),
            **scores,
        }
        for label, count, scores in zip(pool.labels.tolist(), counts, pool.scores(predicted), strict=True)
    ]


def _case_rows(course: Course, pool: Pool, predicted: NDArray[np.intp]) -> list[Row]:
    rows = []
    for scan, name in enumerate(course.case_names if len(course.examples) > 1 else ()):
        scores = zip(pool.labels.tolist(), pool.scores(predicted, scan), strict=True)
        rows.append({"case": name, **{f"dice_{label}": row["dice"] for label, row in scores if label}})
    return rows


def _held_out(course: Course, classes: list[Row]) -> HeldOut | None:
    """Say where the scores come from, and why a class has none."""
    unit: HeldOut = "blocks" if course.examples[0].dense else "strokes"
    advice = "Paint at least two separate strokes of each class."
    if len(course.examples) > 1:
        unit = "patients" if len(set(course.subjects)) < len(course.subjects) else "scans"
        advice = f"Each class must be marked in at least two {unit}."
    elif unit == "blocks":
        advice = "Label a second scan."
    missing = [str(row["label"]) for row in classes if not row["scored_voxels"]]
    if len(missing) == len(classes):
        warn(f"The accuracy is unknown: no {unit} could be held out. {advice}")
        return None
    if missing:
        warn(f"The accuracy of label {', '.join(missing)} is unknown: none of it could be held out. {advice}")
    caveats = {
        "strokes": " Strokes mostly avoid borders, so a whole scan tends to score lower.",
        "blocks": " Another scan tends to score lower.",
    }
    note(f"The scores are those of held-out {unit}.{caveats.get(unit, '')}")
    return unit

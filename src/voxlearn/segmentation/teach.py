"""From a few scribbles, or a few labelled scans, to a model that labels the rest, and its accuracy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from voxlearn.cases.runner import Executor
from voxlearn.io.image_files import ImageLike
from voxlearn.io.reading import Reading, ScanLike
from voxlearn.io.spreadsheets.formats import TableLike, is_table
from voxlearn.runtime.checks import check_count
from voxlearn.runtime.errors import InputError, LimitError
from voxlearn.runtime.messages import gather_messages, note, warn
from voxlearn.runtime.results import Result, Row, job
from voxlearn.segmentation.methods.fit import MOST_CLASSES
from voxlearn.segmentation.segment import segment
from voxlearn.segmentation.segmentation import Segmentation
from voxlearn.segmentation.teaching.classifiers import Pool, fit_forest, fit_likelihoods
from voxlearn.segmentation.teaching.marks import (
    Examples,
    MarkedScan,
    Sampling,
    TeachingOptions,
    choose_recipe,
)
from voxlearn.segmentation.teaching.training_set import TrainingSet, from_cases
from voxlearn.segmentation.voxel_model import VoxelModel, with_anomalies

HeldOut = Literal["patients", "scans", "strokes", "blocks"]

_ANOMALY_WEIGHTS = (0.55, 0.4, 0.3, 0.15, 0.0)  # with the first, `anomalies` alone decides the labels
_CLEAR_GAIN = 0.1  # in Dice, for one subject: about what a forest loses from its own scan to the next
_ADVICE = {
    "patients": "Each class must be marked in at least two patients.",
    "scans": "Each class must be marked in at least two scans.",
    "strokes": "Paint at least two separate strokes of each class.",
    "blocks": "Label a second scan.",
}
_CAVEATS = {
    "strokes": " Strokes mostly avoid borders, so a whole scan tends to score lower.",
    "blocks": " Another scan tends to score lower.",
}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Teaching(Result):
    """A voxel classifier, and how well it labelled marks that it had not seen.

    Attributes
    ----------
    model
        Apply it with `segment(scan, model=...)`, and write it with `model.save(path)`.
    table, mean_dice
        Each class's held-out Dice, sensitivity and precision; the mean Dice without the background.
        Each scan counts alike.
    held_out
        What was held out: "patients", "scans", "strokes" or "blocks". None if nothing could be.
    cases, failures
        For a case list: each scan's Dice while it was held out; the cause for each case that was left out.
    importances
        Each feature's share of what a forest's splits gained.
    segmentation
        The first scan, labelled by the model.
    """

    kind = "teaching"

    model: VoxelModel
    classes: list[Row]
    held_out: HeldOut | None
    cases: list[Row]
    failures: Mapping[str, str]
    importances: Mapping[str, float]
    first: MarkedScan

    @property
    def mean_dice(self) -> float:
        return _known_mean([row["dice"] for row in self.classes if row["label"]])

    @cached_property
    def segmentation(self) -> Segmentation:
        with gather_messages(private=True):  # teaching has made the same ones
            return segment(self.first.scan, self.first.mask, model=self.model)

    def rows(self) -> list[Row]:
        return self.classes

    def tables(self) -> list[list[Row]]:
        return [self.classes, self.cases]

    def summary(self) -> dict[str, Any]:
        return {
            "classes": self.classes,
            "held_out": self.held_out,
            "mean_dice": self.mean_dice,
            "cases": self.cases,
            "failures": self.failures,
        }


@job
def teach(
    scan: "ScanLike | TableLike",
    labels: ImageLike | None = None,
    mask: ImageLike | None = None,
    *,
    options: TeachingOptions = TeachingOptions(),
    seed: int = 0,
    reading: Reading = Reading(),
    client: Executor | None = None,
) -> Teaching:
    """Learn a segmentation from scribbles or from labelled scans, for `segment` to apply.

    Parameters
    ----------
    scan
        An image, or several that are channels of one scan. Or a case list with the columns `image` and
        `labels`, and optionally `mask`, `image_<name>` and `patient`.
    labels
        The scribbles or outlines. 0 is unmarked, and every other value is a class.
    mask
        Use only the voxels inside this mask. By default the image's padding is left out; "none" includes it.
    options
        What is learnt, and from which features. Its fields, such as `classifier`, are keywords too.
    seed
        Fixes every random choice.
    reading
        How images are read.
    client
        Where the cases of a list run. By default, on this machine's threads.

    Returns
    -------
    Teaching
        The model, and its accuracy on marks that were held out.

    References
    ----------
    Breiman, Random forests, Machine Learning 45, 2001.

    Examples
    --------
    >>> from voxlearn import segment
    >>> stripes = np.repeat([10.0, 50.0], 600).reshape(30, 40)
    >>> marks = np.zeros((30, 40), int)
    >>> marks[[2, 7, 12], 5:35], marks[[17, 22, 27], 5:35] = 3, 7
    >>> segment(stripes, model=teach(stripes, marks).model).table["label"].tolist()
    [3, 7]
    """
    check_count("seed", seed, 0)
    if is_table(scan):
        if labels is not None:
            raise InputError("A case list names its marks in the column `labels`. Leave `labels=` out.")
        read = partial(MarkedScan.of_case, reading=reading, mask=mask)
        return learn(from_cases(scan, read, options, seed, client), options, seed)
    if labels is None:
        raise InputError(
            "There is nothing to learn from. Give the marks with `labels=`, or give a case list."
        )
    if options.channel:
        raise InputError("`channel=` chooses among the columns of a case list. Give only the images to use.")
    images = reading.scan(scan)
    marked = MarkedScan(images, reading.labels(labels, images[0]), reading.mask(mask, images[0]))
    recipe = choose_recipe(marked, options)
    examples = Sampling(recipe, options.background).examples(marked, seed)
    return learn(TrainingSet(recipe, marked, [examples]), options, seed)


def learn(training: TrainingSet, options: TeachingOptions, seed: int) -> Teaching:
    """Fit the classifier to the examples, and score it on those that are held out."""
    recipe, examples, forest = training.recipe, training.examples, options.classifier == "forest"
    pool = Pool.of(examples, training.subjects, seed)
    _check_labels(pool.labels)
    given = [] if options.names is None else np.ravel(options.names).astype(str).tolist()
    names = _class_names(examples, pool.labels[pool.labels > 0].tolist(), given)
    if forest:
        fitted = fit_forest(pool, recipe, options.trees, seed, dense=training.dense)
    else:
        fitted = fit_likelihoods(pool, recipe)
    profiles = np.array([scan.profile for scan in examples])
    profile_range = np.array([profiles.min(0), profiles.max(0)])
    weight = 0.0
    if recipe.atlas and len(pool.labels) == 2 and pool.labels[0] == 0:
        weight = _anomaly_weight(pool, fitted.probabilities, len(set(training.subjects)))
    predicted = with_anomalies(fitted.probabilities, pool.features, weight).argmax(0)
    classes = class_rows(pool, predicted, names)
    return Teaching(
        model=VoxelModel(recipe, fitted.classifier, pool.labels, names, profile_range, weight),
        classes=classes,
        held_out=explain_scores(training, classes),
        cases=case_rows(pool, predicted, training.case_names) if len(examples) > 1 else [],
        failures=training.failures,
        importances=fitted.importances,
        first=training.first,
        settings={
            "classifier": options.classifier,
            **({"trees": options.trees} if forest else {}),
            "background": options.background,
            **{name: getattr(recipe, name) for name in ("scales", "normalise", "bias", "position")},
            "atlas": "auto" if recipe.atlas else "none",
            "seed": seed,
        },
    )


def _anomaly_weight(pool: Pool, probabilities: NDArray[np.floating], subjects: int) -> float:
    """The share of the vote for `anomalies`. It gives way only as far as held-out marks show a clear gain."""
    dices = np.zeros(len(_ANOMALY_WEIGHTS))
    for index, weight in enumerate(_ANOMALY_WEIGHTS):
        predicted = with_anomalies(probabilities, pool.features, weight).argmax(0)
        dices[index] = class_rows(pool, predicted, {})[1]["dice"]
    if not dices[0] > dices.max() / 2:  # what is marked is not what `anomalies` finds
        return 0.0
    return _ANOMALY_WEIGHTS[int(np.argmax(dices >= dices.max() - _CLEAR_GAIN / subjects))]


def _check_labels(labels: NDArray[np.int32]) -> None:
    if not labels.any():
        raise InputError("No voxel is marked: the labels are all 0.")
    if len(labels) < 2:
        raise InputError(
            f"Only label {labels[0]} is marked in the mask; teaching needs two. Mark its surroundings with "
            "another label or, if it is outlined in full, add `background=True` to learn the rest as label 0."
        )
    if len(labels) > MOST_CLASSES:
        raise LimitError(f"The scans hold {len(labels):,} labels; at most {MOST_CLASSES} can be taught.")


def _class_names(examples: Sequence[Examples], labels: list[int], given: list[str]) -> dict[int, str]:
    """The `given` names or those of the files. A label must mean the same in every scan."""
    if given:
        if len(given) != len(labels):
            raise InputError(f"{len(given)} names were given for the {len(labels)} labels {labels}.")
        return dict(zip(labels, given, strict=True))
    names: dict[int, str] = {}
    for label, name in (item for scan in examples for item in scan.names.items()):
        if names.setdefault(label, name).casefold() != name.casefold():
            raise InputError(
                f"Label {label} is {names[label]} in one scan and {name} in another. Number the classes "
                "alike in every scan or, if they are, name them with `names=`."
            )
    return {label: names[label] for label in labels if label in names}


def class_rows(pool: Pool, predicted: NDArray[np.intp], names: Mapping[int, str]) -> list[Row]:
    """Each class's size, and its mean scores over the scans that have it.

    Pooled voxels would hide the scans with little of a class, which are the hardest.
    """
    by_scan = [_scores(pool, predicted, pool.scored & (pool.scans == scan)) for scan in np.unique(pool.scans)]
    rows = []
    for label, marked in zip(pool.labels.tolist(), np.bincount(pool.classes, pool.weights), strict=True):
        row: Row = {"label": label}
        if names:
            row["name"] = names.get(label, "")
        row["marked_voxels"] = round(marked)
        row["scored_voxels"] = sum(scores[label]["scored_voxels"] for scores in by_scan)
        for measure in ("dice", "sensitivity", "precision"):
            row[measure] = _known_mean([scores[label][measure] for scores in by_scan])
        rows.append(row)
    return rows


def _known_mean(scores: Sequence[float]) -> float:
    known = [score for score in scores if not np.isnan(score)]
    return float(np.mean(known)) if known else np.nan


def case_rows(pool: Pool, predicted: NDArray[np.intp], cases: Sequence[str]) -> list[Row]:
    """Each scan's Dice for each class but the background."""
    rows = []
    for scan, name in enumerate(cases):
        scores = _scores(pool, predicted, pool.scored & (pool.scans == scan))
        rows.append({"case": name} | {f"dice_{label}": row["dice"] for label, row in scores.items() if label})
    return rows


def explain_scores(training: TrainingSet, classes: list[Row]) -> HeldOut | None:
    """Say what was held out, and why a class has no score."""
    unit: HeldOut
    if len(training.examples) == 1:
        unit = "blocks" if training.dense else "strokes"
    else:
        unit = "patients" if len(set(training.subjects)) < len(training.subjects) else "scans"
    unscored = [str(row["label"]) for row in classes if not row["scored_voxels"]]
    if len(unscored) == len(classes):
        warn(f"The accuracy is unknown: no {unit} could be held out. {_ADVICE[unit]}")
        return None
    if unscored:
        labels = ", ".join(unscored)
        warn(f"The accuracy of label {labels} is unknown: none of it could be held out. {_ADVICE[unit]}")
    note(f"The scores are those of held-out {unit}.{_CAVEATS.get(unit, '')}")
    return unit


def _scores(pool: Pool, predicted: NDArray[np.intp], used: NDArray[np.bool_]) -> dict[int, Row]:
    """By label, over the `used` samples. NaN for a class that has none."""
    confusion = np.zeros((len(pool.labels), len(pool.labels)))
    np.add.at(confusion, (pool.classes[used], predicted[used]), pool.weights[used])
    true, claimed = confusion.sum(1), confusion.sum(0)
    shared = np.where(true > 0, confusion.diagonal(), np.nan)
    with np.errstate(invalid="ignore"):
        columns = np.column_stack([true, 2 * shared / (true + claimed), shared / true, shared / claimed])
    return {
        label: {"scored_voxels": round(count), "dice": dice, "sensitivity": found, "precision": right}
        for label, (count, dice, found, right) in zip(pool.labels.tolist(), columns.tolist(), strict=True)
    }

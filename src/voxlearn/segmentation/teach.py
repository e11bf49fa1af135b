"""From a few scribbles, or a few labelled scans, to a model that labels the rest."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.cases.runner import Executor
from voxlearn.io.image_files import ImageLike
from voxlearn.io.reading import Reading, ScanLike
from voxlearn.io.spreadsheets.formats import TableLike, is_table
from voxlearn.runtime.checks import check_count
from voxlearn.runtime.errors import InputError, LimitError
from voxlearn.runtime.results import job
from voxlearn.segmentation.methods.fit import MOST_CLASSES
from voxlearn.segmentation.teaching.classifiers import fit_forest, fit_likelihoods
from voxlearn.segmentation.teaching.examples import Examples, Sampling
from voxlearn.segmentation.teaching.folds import Pool
from voxlearn.segmentation.teaching.marked_scan import MarkedScan, choose_recipe
from voxlearn.segmentation.teaching.options import TeachingOptions
from voxlearn.segmentation.teaching.result import Teaching
from voxlearn.segmentation.teaching.scores import case_rows, class_rows, explain_scores
from voxlearn.segmentation.teaching.training_set import TrainingSet, from_cases
from voxlearn.segmentation.voxel_model import VoxelModel


@job
def teach(
    scan: "ScanLike | TableLike",
    labels: ImageLike | None = None,
    mask: ImageLike | None = None,
    *,
    seed: int = 0,
    reading: Reading = Reading(),
    client: Executor | None = None,
    **options: Any,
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
    **options
        `classifier`, `names`, `background`, `scales`, `trees`, `normalise`, `bias` and `position`, as in
        the [manual](teach.md#options).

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
    chosen = TeachingOptions(**options)
    if is_table(scan):
        if labels is not None:
            raise InputError("A case list names its marks in the column `labels`. Leave --labels out.")
        read = partial(MarkedScan.of_case, reading=reading, mask=mask)
        return _learn(from_cases(scan, read, chosen, seed, client), chosen, seed)
    if labels is None:
        raise InputError("There is nothing to learn from. Give the marks with --labels, or give a case list.")
    images = reading.scan(scan)
    marked = MarkedScan(images, reading.labels(labels, images[0]), reading.mask(mask, images[0]))
    recipe = choose_recipe(marked, chosen)
    examples = Sampling(recipe, chosen.background).examples(marked, seed)
    return _learn(TrainingSet(recipe, marked, [examples]), chosen, seed)


def _learn(training: TrainingSet, options: TeachingOptions, seed: int) -> Teaching:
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
    classes = class_rows(pool, fitted.predicted, names)
    return Teaching(
        model=VoxelModel(recipe, fitted.classifier, pool.labels, names, profile_range),
        classes=classes,
        held_out=explain_scores(training, classes),
        cases=case_rows(pool, fitted.predicted, training.case_names) if len(examples) > 1 else [],
        failures=training.failures,
        importances=fitted.importances,
        first=training.first,
        settings={
            "classifier": options.classifier,
            **({"trees": options.trees} if forest else {}),
            "background": options.background,
            **{name: getattr(recipe, name) for name in ("scales", "normalise", "bias", "position")},
            "seed": seed,
        },
    )


def _check_labels(labels: NDArray[np.int32]) -> None:
    if not labels.any():
        raise InputError("No voxel is marked: the labels are all 0.")
    if len(labels) < 2:
        raise InputError(
            f"Only label {labels[0]} is marked in the mask; teaching needs two. Mark its surroundings with "
            "another label or, if it is outlined in full, add --background to learn the rest as label 0."
        )
    if len(labels) > MOST_CLASSES:
        raise LimitError(f"The scans hold {len(labels):,} labels; at most {MOST_CLASSES} can be taught.")


def _class_names(examples: Sequence[Examples], labels: list[int], given: list[str]) -> dict[int, str]:
    """The `given` names or those of the files. A label must mean the same in every scan."""
    if len(labels) > 1:
        _agreed([scan.colours for scan in examples], "Save the marks as numbers instead of colours.")
    if given:
        if len(given) != len(labels):
            raise InputError(f"{len(given)} names were given for the {len(labels)} labels {labels}.")
        return dict(zip(labels, given, strict=True))
    way_out = "Number the classes alike in every scan or, if they are, name them with --names."
    names = _agreed([scan.names for scan in examples], way_out)
    return {label: names[label] for label in labels if label in names}


def _agreed(meanings: Sequence[dict[int, str]], way_out: str) -> dict[int, str]:
    agreed: dict[int, str] = {}
    for label, name in (item for meaning in meanings for item in meaning.items()):
        if agreed.setdefault(label, name).casefold() != name.casefold():
            raise InputError(f"Label {label} is {agreed[label]} in one scan and {name} in another. {way_out}")
    return agreed

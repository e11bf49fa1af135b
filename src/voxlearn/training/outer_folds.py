"""The outer cross-validation, whose held-out rows nothing has learnt from."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from voxlearn.algorithms.arrays import Floats
from voxlearn.cases.runner import Executor, as_runner, run_tasks
from voxlearn.runtime.messages import gather_messages, warn
from voxlearn.runtime.threads import blocks, map_threads, serial_blas, thread_count
from voxlearn.training.importance import reliance
from voxlearn.training.learning.ensemble import Ensemble
from voxlearn.training.learning.recipe import Recipe
from voxlearn.training.learning.samples import Samples
from voxlearn.training.learning.search import search
from voxlearn.training.learning.splits import Split

_PROBE_ROWS = 64
_FOLDS_PER_THREAD = 4  # between two steps of the progress bar


@dataclass(frozen=True)
class Fold:
    """What one training set gave."""

    split: Split
    outputs: Floats
    """For the held-out rows."""
    ensemble: Ensemble
    """Its members are dropped to save memory, except in the final fit, which holds no row out."""
    members: dict[str, dict[str, Any]]
    """The settings of each model that was chosen."""
    reliance: Floats
    score_spread: float
    training_variance: float
    """Like `score_spread`, as in `SearchResult`."""
    warnings: list[str]


def fit_folds(
    samples: Samples, recipe: Recipe, splits: Sequence[Split], seed: int, client: Executor | None = None
) -> list[Fold]:
    """Fit the recipe to each split's training rows and score its held-out ones."""
    seeds = np.random.default_rng(seed).integers(2**30, size=len(splits)).tolist()
    tasks = list(zip(splits, seeds, strict=True))
    batch_size = 1 if as_runner(client).client else _FOLDS_PER_THREAD * thread_count()
    batches = [tasks[start:stop] for start, stop in blocks(len(tasks), batch_size)]
    work = partial(_fit_batch, samples, recipe)
    folds = [fold for batch in run_tasks(work, batches, "Cross-validating", client) for fold in batch]
    for message in dict.fromkeys(message for fold in folds for message in fold.warnings):
        warn(message)
    return folds


def _fit_batch(samples: Samples, recipe: Recipe, tasks: list[tuple[Split, int]]) -> list[Fold]:
    with warnings.catch_warnings(), serial_blas:
        warnings.simplefilter("ignore", ConvergenceWarning)  # a model is judged by its held-out scores
        return map_threads(lambda task: _fit_fold(samples, recipe, *task), tasks)


def _fit_fold(samples: Samples, recipe: Recipe, split: Split, seed: int) -> Fold:
    training, held_out = samples.take(split.train), samples.x[split.test]
    probe = held_out[:: len(held_out) // _PROBE_ROWS + 1]
    with gather_messages(private=True) as messages:
        ensemble, score_spread, training_variance = search(training, recipe, probe, seed)
    return Fold(
        split=split,
        outputs=ensemble.outputs(held_out) if len(held_out) else np.empty(0),
        ensemble=replace(ensemble, members=[]) if len(held_out) else ensemble,
        members={member.name: member.settings for member in ensemble.members},
        reliance=reliance(ensemble, held_out, training.x, seed),
        score_spread=score_spread,
        training_variance=training_variance,
        warnings=messages.warnings,
    )

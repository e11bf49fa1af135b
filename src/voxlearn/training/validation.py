"""From the folds of a repeated cross-validation to its metrics and their intervals."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd

from voxlearn.datasets.dataset import Dataset
from voxlearn.datasets.design import Design
from voxlearn.evaluation.predictions import Metrics
from voxlearn.evaluation.result import Evaluation
from voxlearn.metrics.auc_intervals import compare_aucs
from voxlearn.metrics.intervals import Estimate
from voxlearn.metrics.roc import roc_auc
from voxlearn.runtime.threads import blocks
from voxlearn.training.learning.ensemble import log_odds
from voxlearn.training.outer_folds import Fold
from voxlearn.training.scored_cases import ScoredCases

_RANGES = {  # of the metrics that do not run from 0 to 1
    **dict.fromkeys(["mae", "mse", "rmse", "mape", "cross_entropy"], (0, np.inf)),
    **dict.fromkeys(["bias", "lower_agreement_limit", "upper_agreement_limit"], (-np.inf, np.inf)),
    "brier": (0, 2),
    "mcc": (-1, 1),
    "r2": (-np.inf, 1),
}


class Validation:
    """A whole nested cross-validation. Each metric is the mean over the repeats.

    The repeats reuse the same patients, so they make no interval narrower.
    """

    def __init__(self, dataset: Dataset, folds: list[Fold], design: Design, seed: int) -> None:
        self.dataset, self.folds, self._seed = dataset, folds, seed
        bounds = blocks(len(folds), len(design.repeats[0]))
        self.repeats = [ScoredCases.from_folds(dataset, folds[start:stop]) for start, stop in bounds]
        self.predictions = [repeat.predictions() for repeat in self.repeats]
        self.widening = _widening(dataset, folds, len(design.repeats))
        self.metrics = self._averaged([repeat.measure(seed=seed) for repeat in self.predictions])

    def evaluation(self, by: Sequence[str]) -> Evaluation:
        """The metrics of all repeats, with the plots and pitfall checks of the first."""
        per_class = [repeat.measure_classes(seed=self._seed) for repeat in self.predictions]
        classes = {name: self._averaged([repeat[name] for repeat in per_class]) for name in per_class[0]}
        return self.repeats[0].evaluation(self.metrics, classes, by, self._seed)

    def chance(self) -> dict[str, float]:
        """The metrics of a model without features."""
        metrics = self.repeats[0].by_chance().predictions().measure(seed=self._seed)
        return {name: estimate.value for name, estimate in metrics.items()}

    def auc_gain(self, other: Self) -> Estimate | None:
        """This AUC less that of another model on the same folds."""
        differences = [
            compare_aucs(ours.truth, ours.scores, theirs.scores, patient=ours.patients).difference
            for ours, theirs in zip(self.predictions, other.predictions, strict=True)
            if ours.scores is not None and theirs.scores is not None
        ]
        return _mean(differences, max(self.widening, other.widening), (-1, 1)) if differences else None

    def auc_of_probabilities(self) -> float | None:
        """What a reader gets from the out-of-fold probabilities, where `metrics` ranks by the scores."""
        aucs = [
            roc_auc(each.truth, each.probabilities)
            for each in self.predictions
            if each.probabilities is not None
        ]
        return float(np.mean(aucs)) if aucs else None

    def table(self) -> pd.DataFrame:
        tables = [
            cases.table(repeat=number, fold=cases.folds + 1) for number, cases in enumerate(self.repeats, 1)
        ]
        return pd.concat(tables, ignore_index=True)

    def _averaged(self, repeats: Sequence[Metrics]) -> Metrics:
        return {
            name: _mean([metrics[name] for metrics in repeats], self.widening, _RANGES.get(name, (0, 1)))
            for name in repeats[0]
        }


def _mean(estimates: Sequence[Estimate], widening: float, limits: tuple[float, float]) -> Estimate:
    defined = [estimate for estimate in estimates if not np.isnan(estimate.value)]
    if not defined:
        return estimates[0]
    value, *bounds = np.mean([[each.value, each.low, each.high] for each in defined], axis=0)
    low, high = np.clip(value + widening * (np.array(bounds) - value), *limits).tolist()
    return replace(defined[0], value=float(value), low=low, high=high)


def _widening(dataset: Dataset, folds: Sequence[Fold], repeat_count: int) -> float:
    """How much wider an interval must be than for a fixed model.

    Each patient is scored by models that learnt from the others, and teaches the models that score them.
    That counts twice whatever part of the scores' variance comes from the choice of the training set.
    Without repeats the luck of the one split stays in too, which in simulations is half that part again.
    """
    outputs = np.concatenate([fold.outputs for fold in folds])
    truth = dataset.samples.y[np.concatenate([fold.split.test for fold in folds])]
    if dataset.samples.class_count:
        scores = log_odds(outputs)
        variance = np.mean([scores[truth == code].var(0).mean() for code in np.unique(truth)])
    else:
        variance = np.square(outputs[:, 0] - truth).mean()
    from_training = np.mean([fold.training_variance for fold in folds])
    share = from_training / variance if from_training < variance else 1
    is_one_split = repeat_count == 1 and len(folds) < dataset.samples.group_count  # not one patient out
    return float(np.sqrt(1 + share * (1.5 if is_one_split else 1)))

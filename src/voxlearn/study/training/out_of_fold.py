"""From the folds of a cross-validation to its figures and their intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import softmax

from voxlearn.metrics import roc_auc
from voxlearn.metrics.intervals import Estimate
from voxlearn.study.dataset.dataset import Dataset
from voxlearn.study.evaluation.predictions import Predictions, measure
from voxlearn.study.learning.ensemble import Ensemble
from voxlearn.study.learning.pooling import pool_outputs, pool_truth, top_rows
from voxlearn.study.learning.samples import Floats, Indices
from voxlearn.study.learning.search import centred
from voxlearn.study.learning.validation import Fold

Metrics = dict[str, Estimate]

_OF_RANKS = ("auc", "auc_one_against_all", "average_precision")
_UNBOUNDED = (-np.inf, np.inf)
_RANGES = {
    **dict.fromkeys(["mae", "mse", "rmse", "mape", "cross_entropy"], (0, np.inf)),
    **dict.fromkeys(["bias", "lower_agreement_limit", "upper_agreement_limit"], _UNBOUNDED),
    "brier": (0, 2),
    "mcc": (-1, 1),
    "r2": (-np.inf, 1),
}


@dataclass(frozen=True)
class Scored:
    """Held-out predictions for every case of a data set: its rows, or its patients if they are pooled."""

    dataset: Dataset
    rows: Indices
    """A sample that stands for each case."""
    truth: NDArray[Any]
    outputs: Floats
    decisions: NDArray[Any]
    folds: Indices
    scores: Floats | None = None
    """For classes under cross-validation, what the cases are ranked by: see `of_folds`."""

    @classmethod
    def of(cls, dataset: Dataset, parts: Sequence[tuple[Indices, Floats, Ensemble]]) -> "Scored":
        """From each part's samples, their outputs, and the model that decides on them."""
        samples, layout = dataset.samples, dataset.layout
        order = np.concatenate([part[0] for part in parts]).argsort()
        outputs = np.concatenate([part[1] for part in parts])[order]
        folds = np.repeat(np.arange(len(parts)), [len(part[0]) for part in parts])[order]
        rows, truth = np.arange(len(samples.y)), samples.y
        if layout.pooling:
            pooling = (samples.patients, samples.sizes, layout.pooling, layout.target.positive)
            rows = top_rows(samples.sizes, samples.patients)
            truth, outputs, folds = pool_truth(truth, *pooling), pool_outputs(outputs, *pooling), folds[rows]
        decisions = np.empty_like(truth)
        for index, (_, _, ensemble) in enumerate(parts):
            decisions[folds == index] = ensemble.decide(outputs[folds == index])
        return cls(dataset, rows, truth, outputs, decisions, folds)

    @classmethod
    def of_folds(cls, dataset: Dataset, folds: Sequence[Fold]) -> "Scored":
        """Cases are ranked by their log-odds against their fold's prior, with each fold's spread made equal.

        Pooled probabilities rank worse than any single model does. A positive case is missing from the prior
        of just its own fold, and a hard case flattens the calibration of every fold but its own.
        """
        scored = cls.of(dataset, [(fold.split.test, fold.outputs, fold.ensemble) for fold in folds])
        if not dataset.samples.class_count:
            return scored
        priors = np.array([fold.ensemble.prior for fold in folds])[scored.folds]
        spreads = np.array([fold.spread or 1 for fold in folds])
        evidence = _log_odds(scored.outputs / priors) / spreads[scored.folds, None]
        if (positive := dataset.layout.target.positive) is not None:
            return replace(scored, scores=evidence[:, positive])
        return replace(scored, scores=softmax(evidence * spreads.mean(), axis=1))

    def measure(self, seed: int) -> Metrics:
        figures = measure(self.predictions(), seed=seed)
        ranked = {} if self.scores is None else measure(self.ranked(), seed=seed)
        return figures | {name: figure for name, figure in ranked.items() if name in _OF_RANKS}

    def ranked(self) -> Predictions:
        """As `predictions`, with the scores that AUCs are computed from."""
        return self.predictions() if self.scores is None else replace(self.predictions(), scores=self.scores)

    def predictions(self) -> Predictions:
        target, groups = self.dataset.layout.target, self.dataset.samples.groups[self.rows]
        patients = groups if len(np.unique(groups)) < len(groups) else None
        if not target.labels:
            return Predictions(self.truth, self.decisions, patients=patients)
        return Predictions.of_classes(
            self.truth,
            self.decisions,
            target.classes,
            positive=target.positive,
            scores=self.outputs,
            patients=patients,
        )

    def table(self, **leading: Any) -> pd.DataFrame:
        """The ids, then `leading`, the truth and the predictions."""
        target = self.dataset.layout.target
        predicted = target.columns(self.decisions, self.outputs)
        if self.scores is not None:
            names = [f"score_{name}" for name in target.classes] if self.scores.ndim == 2 else ["score"]
            predicted |= dict(zip(names, np.atleast_2d(self.scores.T), strict=True))
        name = f"true_{target.name}" if target.name in (*predicted, *leading) else target.name
        columns = {**leading, name: target.labelled(self.truth), **predicted}
        ids = self.dataset.ids()
        return pd.concat([ids.drop(columns=list(columns), errors="ignore"), pd.DataFrame(columns)], axis=1)


@dataclass(frozen=True)
class Validation:
    """A whole nested cross-validation."""

    repeats: list[Scored]
    folds: list[Fold]
    metrics: Metrics
    widening: float

    @classmethod
    def of(cls, dataset: Dataset, folds: list[Fold], repeats: int, seed: int) -> "Validation":
        size = len(folds) // repeats
        scored = [
            Scored.of_folds(dataset, folds[start : start + size]) for start in range(0, len(folds), size)
        ]
        widening = _widening(dataset, folds)
        figures = [repeat.measure(seed) for repeat in scored]
        return cls(scored, folds, combined(figures, widening), widening)

    def auc_of_probabilities(self) -> float | None:
        """What a reader gets from the out-of-fold probabilities, where `metrics` ranks by the scores."""
        found = [scored.predictions() for scored in self.repeats]
        aucs = [roc_auc(each.truth, each.scores) for each in found if each.scores is not None]
        return float(np.mean(aucs)) if aucs else None

    def table(self) -> pd.DataFrame:
        tables = [
            scored.table(repeat=number, fold=scored.folds + 1)
            for number, scored in enumerate(self.repeats, 1)
        ]
        return pd.concat(tables, ignore_index=True)


def combined(repeats: Sequence[Mapping[str, Estimate]], widening: float) -> Metrics:
    """Each figure's mean over the repeats, which reuse the same patients and so make no interval narrower."""
    return {
        name: averaged([figures[name] for figures in repeats], widening, _RANGES.get(name, (0, 1)))
        for name in repeats[0]
    }


def averaged(figures: Sequence[Estimate], widening: float, limits: tuple[float, float]) -> Estimate:
    defined = [figure for figure in figures if not np.isnan(figure.value)]
    if not defined:
        return figures[0]
    value, *bounds = np.mean([[figure.value, figure.low, figure.high] for figure in defined], axis=0)
    low, high = np.clip(value + widening * (np.array(bounds) - value), *limits).tolist()
    return replace(defined[0], value=float(value), low=low, high=high)


def chance_metrics(scored: Scored, seed: int) -> dict[str, float]:
    """The figures of a model without features: it predicts the commonest class, or the other folds' mean."""
    count = scored.dataset.samples.class_count
    if count:
        shares = np.bincount(scored.truth, minlength=count) / len(scored.truth)
        outputs, decisions = (
            np.tile(shares, (len(scored.truth), 1)),
            np.full_like(scored.truth, shares.argmax()),
        )
    else:
        sums, sizes = np.bincount(scored.folds, scored.truth), np.bincount(scored.folds)
        decisions = ((sums.sum() - sums) / (sizes.sum() - sizes))[scored.folds]
        outputs = decisions[:, None]
    figures = replace(scored, outputs=outputs, decisions=decisions, scores=None).measure(seed)
    return {name: figure.value for name, figure in figures.items()}


def _log_odds(probabilities: Floats) -> Floats:
    return centred(np.log(np.maximum(probabilities, 1e-300)))


def _widening(dataset: Dataset, folds: Sequence[Fold]) -> float:
    """How much wider an interval must be than for a fixed model: from 1 to the square root of 2.

    Each patient is scored by models that learnt from the others, and teaches the models that score them.
    That counts twice whatever part of the scores' variance comes from the luck of the training set.
    """
    outputs = np.concatenate([fold.outputs for fold in folds])
    truth = dataset.samples.y[np.concatenate([fold.split.test for fold in folds])]
    if dataset.samples.class_count:
        scores = _log_odds(outputs)
        variance = np.mean([scores[truth == code].var(0).mean() for code in np.unique(truth)])
    else:
        variance = np.square(outputs[:, 0] - truth).mean()
    wobble = np.mean([fold.wobble for fold in folds])
    return float(np.sqrt(1 + (wobble / variance if wobble < variance else 1)))

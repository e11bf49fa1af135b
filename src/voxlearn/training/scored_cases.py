"""One held-out prediction for every case of a data set: for its rows, or its patients if they are pooled."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import softmax

from voxlearn.algorithms.arrays import Floats, Indices
from voxlearn.datasets.dataset import Dataset
from voxlearn.evaluation.predictions import Metrics, Predictions, against_the_rest
from voxlearn.evaluation.result import Evaluation
from voxlearn.evaluation.subclasses import check_subclasses
from voxlearn.evaluation.subgroups import check_subgroups
from voxlearn.tables.columns import id_columns
from voxlearn.tables.origin import table_name
from voxlearn.training.learning.ensemble import Ensemble, log_odds
from voxlearn.training.learning.pooling import Pooler
from voxlearn.training.outer_folds import Fold


@dataclass(frozen=True)
class ScoredCases:
    dataset: Dataset
    rows: Indices
    """The sample that stands for each case."""
    truth: NDArray[Any]
    outputs: Floats
    """The probability of each class, or one column of quantities."""
    decisions: NDArray[Any]
    folds: Indices
    scores: Floats | None = None
    """What ranks the cases, if not the probabilities: see `from_folds`."""

    @classmethod
    def from_outputs(
        cls, dataset: Dataset, outputs: Floats, folds: Indices, models: Sequence[Ensemble]
    ) -> Self:
        """From each sample's output and fold, and the model that decides in each fold."""
        samples, layout = dataset.samples, dataset.layout
        rows, truth = np.arange(len(samples.y)), samples.y
        if layout.pooling:
            pooler = Pooler(layout.pooling, samples.patients, samples.sizes, layout.target.positive)
            rows, truth, outputs = pooler.largest_rows(), pooler.truth(truth), pooler.outputs(outputs)
        folds, decisions = folds[rows], np.empty_like(truth)
        for fold, model in enumerate(models):
            decisions[folds == fold] = model.decide(outputs[folds == fold])
        return cls(dataset, rows, truth, outputs, decisions, folds)

    @classmethod
    def from_folds(cls, dataset: Dataset, folds: Sequence[Fold]) -> Self:
        """Cases are ranked by their log-odds against their fold's prior, with each fold's spread made equal.

        Pooled probabilities rank worse than any single model does. A positive case is missing from the prior
        of just its own fold, and a hard case flattens the calibration of every fold but its own.
        """
        order = np.concatenate([fold.split.test for fold in folds]).argsort()
        outputs = np.concatenate([fold.outputs for fold in folds])[order]
        numbers = np.repeat(np.arange(len(folds)), [len(fold.outputs) for fold in folds])[order]
        scored = cls.from_outputs(dataset, outputs, numbers, [fold.ensemble for fold in folds])
        if not dataset.samples.class_count:
            return scored
        priors = np.array([fold.ensemble.prior for fold in folds])
        spreads = np.array([fold.score_spread or 1 for fold in folds])
        evidence = log_odds(scored.outputs / priors[scored.folds]) / spreads[scored.folds, None]
        if (positive := dataset.layout.target.positive) is not None:
            return replace(scored, scores=evidence[:, positive])
        return replace(scored, scores=softmax(evidence * spreads.mean(), axis=1))

    def by_chance(self) -> Self:
        """What a model without features would predict: the commonest class, or the other folds' mean."""
        if count := self.dataset.samples.class_count:
            shares = np.bincount(self.truth, minlength=count) / len(self.truth)
            outputs = np.tile(shares, (len(self.truth), 1))
            return replace(self, outputs=outputs, decisions=outputs.argmax(1), scores=None)
        sums, sizes = np.bincount(self.folds, self.truth), np.bincount(self.folds)
        means = ((sums.sum() - sums) / (sizes.sum() - sizes))[self.folds]
        return replace(self, outputs=means[:, None], decisions=means)

    def predictions(self) -> Predictions:
        target, patients = self.dataset.layout.target, self.dataset.samples.groups[self.rows]
        plain = Predictions(self.truth, self.decisions, tuple(target.classes))
        if not target.labels:
            return replace(plain, patients=patients)
        probabilities = self.outputs
        if target.positive is not None:
            plain = against_the_rest(self.truth, self.decisions, target.classes, target.positive)
            probabilities = self.outputs[:, target.positive].copy()
        scores = probabilities if self.scores is None else self.scores
        return replace(plain, scores=scores, probabilities=probabilities, patients=patients)

    def evaluation(
        self, metrics: Metrics, classes: dict[str, Metrics], by: Sequence[str], seed: int
    ) -> Evaluation:
        """The given metrics, with the pitfall checks of these cases."""
        predictions, layout = self.predictions(), self.dataset.layout
        cases = self.dataset.rows.iloc[self.rows].reset_index(drop=True)
        by = [name for name in by if name in cases]
        ids = (layout.patient and layout.patient.name, *id_columns(cases))
        return Evaluation(
            predictions=predictions,
            metrics=metrics,
            classes=classes,
            subgroups=check_subgroups(predictions, cases[by], seed=seed),
            subclass_search=check_subclasses(predictions, layout.inputs.columns(cases), seed=seed),
            source=table_name(self.dataset.table),
            id_groups=[name for name in by if name in ids],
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
        ids = self.dataset.ids().drop(columns=list(columns), errors="ignore")
        return pd.concat([ids, pd.DataFrame(columns)], axis=1)

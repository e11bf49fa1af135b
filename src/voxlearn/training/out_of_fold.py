"""From held-out predictions to metrics and their intervals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtr

from voxlearn.algorithms.arrays import Floats, Indices
from voxlearn.datasets.class_outcome import Classes
from voxlearn.datasets.dataset import Dataset
from voxlearn.datasets.outcome import Metrics, Outcome, Predictions
from voxlearn.evaluation.cohort_table import cohort_rows
from voxlearn.evaluation.evaluation_result import Evaluation, flow_rows
from voxlearn.evaluation.subgroups import check_subclasses, check_subgroups
from voxlearn.metrics.auc_intervals import AucComparison
from voxlearn.metrics.intervals import Estimate, Z
from voxlearn.metrics.roc import roc_auc
from voxlearn.runtime.messages import warn
from voxlearn.runtime.threads import blocks
from voxlearn.tables.columns import id_columns
from voxlearn.tables.origin import table_name, with_index
from voxlearn.training.outer_folds import Design, Fold


@dataclass(frozen=True)
class ScoredCases:
    """One held-out prediction for every case: for each row, or for each patient if they are pooled."""

    dataset: Dataset
    rows: Indices
    """The sample that stands for each case."""
    truth: NDArray[Any]
    outputs: Floats
    decisions: NDArray[Any]
    folds: Indices
    ranking: Floats | None = None
    """What ranks the cases, if not their outputs."""

    @classmethod
    def from_outputs(
        cls, dataset: Dataset, outputs: Floats, folds: Indices, fitted: Sequence[Outcome]
    ) -> Self:
        """From each sample's output and fold, and the outcome as each fold fitted it."""
        samples, outcome = dataset.samples, dataset.outcome
        rows, truth = np.arange(len(samples)), samples.y
        if pooling := dataset.schema.pooling:
            rows = samples.top_rows(samples.sizes)
            truth, outputs = outcome.pool_truth(samples, pooling), outcome.pool(samples, pooling, outputs)
        folds = folds[rows]
        decisions = np.concatenate([each.decide(outputs[folds == fold]) for fold, each in enumerate(fitted)])
        return cls(dataset, rows, truth, outputs, decisions[folds.argsort(kind="stable").argsort()], folds)

    @classmethod
    def from_folds(cls, dataset: Dataset, folds: Sequence[Fold]) -> Self:
        order = np.concatenate([fold.split.test for fold in folds]).argsort()
        outputs = np.concatenate([fold.outputs for fold in folds])[order]
        numbers = np.repeat(np.arange(len(folds)), [len(fold.outputs) for fold in folds])[order]
        fitted = [fold.ensemble.outcome for fold in folds]
        cases = cls.from_outputs(dataset, outputs, numbers, fitted)
        spreads = np.array([fold.score_spread or 1 for fold in folds])
        return replace(cases, ranking=dataset.outcome.ranking(cases.outputs, cases.folds, fitted, spreads))

    def predictions(self) -> Predictions[Outcome]:
        predictions = self.dataset.outcome.predictions(self.truth, self.decisions, self.outputs, self.ranking)
        samples = self.dataset.samples
        return replace(predictions, patients=samples.groups[self.rows]).at_sites(samples.sites[self.rows])

    def evaluation(
        self, metrics: Metrics, classes: dict[str, Metrics], by: Sequence[str], seed: int
    ) -> Evaluation:
        """The given metrics, with the pitfall checks of these cases."""
        predictions, schema = self.predictions(), self.dataset.schema
        cases = self.dataset.rows.iloc[self.rows].reset_index(drop=True)
        by = [name for name in by if name in cases]
        left_out = self.dataset.left_out()
        ids = (schema.patient and schema.patient.name, *id_columns(cases))
        for caution in predictions.outcome.cautions(predictions):
            warn(caution)
        return Evaluation(
            predictions=predictions,
            metrics=metrics,
            classes=classes,
            subgroups=check_subgroups(predictions, cases[by], ids=ids, seed=seed),
            subclass_search=check_subclasses(predictions, schema.features.columns(cases), seed=seed),
            cohort=cohort_rows(
                replace(predictions, patients=self.dataset.samples.patients[self.rows]),
                cases,
                schema.site,
                [*self.dataset.clinical, *by],
            ),
            flow=flow_rows(len(self.dataset.labelled) + sum(left_out.values()), left_out),
            source=table_name(self.dataset.table),
            id_groups=[name for name in by if name in ids],
        )

    def table(self, **leading: Any) -> pd.DataFrame:
        """The ids, then `leading`, the truth and the predictions."""
        outcome = self.dataset.outcome
        predicted = outcome.columns(self.decisions, self.outputs, self.ranking)
        truth = {
            f"true_{name}" if name in (*predicted, *leading) else name: values
            for name, values in outcome.truth_columns(self.truth).items()
        }
        columns = {**leading, **truth, **predicted}
        if site := self.dataset.schema.site:
            columns.setdefault(site, self.dataset.samples.sites[self.rows])
        ids = self.dataset.ids().drop(columns=list(columns), errors="ignore")
        index = self.dataset.measured.labels_of(self.dataset.labelled[self.rows])
        return with_index(pd.concat([ids, pd.DataFrame(columns)], axis=1), index)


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
        cases = self.repeats[0]
        outputs, decisions = self.dataset.outcome.by_chance(cases.truth, cases.folds)
        featureless = replace(cases, outputs=outputs, decisions=decisions, ranking=None)
        metrics = featureless.predictions().measure(seed=self._seed)
        return {name: estimate.value for name, estimate in metrics.items()}

    def compared_with(self, other: Self) -> AucComparison:
        """The outcome's `concordance_metric`, less that of another model on the same folds."""
        pairs = zip(self.predictions, other.predictions, strict=True)
        differences = [ours.compared_with(theirs).difference for ours, theirs in pairs]
        gain = _mean(differences, max(self.widening, other.widening), (-np.inf, np.inf))
        z = gain.value and Z * gain.value / (gain.high - gain.value)
        return AucComparison(gain, z, float(2 * ndtr(-abs(z))))

    def auc_of_probabilities(self) -> float | None:
        """What a reader gets from the out-of-fold probabilities, where `metrics` ranks by the scores."""
        aucs = [
            roc_auc(each.truth, each.probabilities)
            for each in self.predictions
            if each.probabilities is not None and isinstance(each.outcome, Classes)
        ]
        return float(np.mean(aucs)) if aucs else None

    def table(self) -> pd.DataFrame:
        tables = [
            cases.table(repeat=number, fold=cases.folds + 1) for number, cases in enumerate(self.repeats, 1)
        ]
        return pd.concat(tables, ignore_index=self.dataset.measured.index is None)

    def _averaged(self, repeats: Sequence[Metrics]) -> Metrics:
        ranges = self.dataset.outcome.metric_ranges
        return {
            name: _mean(
                [metrics[name] for metrics in repeats],
                self.widening,
                ranges.get(name.removesuffix("_pooled"), (0, 1)),
            )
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
    variance = dataset.outcome.unexplained_variance(outputs, truth)
    from_training = np.mean([fold.training_variance for fold in folds])
    share = from_training / variance if from_training < variance else 1
    is_one_split = repeat_count == 1 and len(folds) < dataset.samples.group_count  # not one patient out
    return float(np.sqrt(1 + share * (1.5 if is_one_split else 1)))

"""What `evaluate` returns, as JSON and as tables."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Floats
from voxlearn.datasets.outcome import Metrics, Outcome, Predictions
from voxlearn.evaluation.calibration import decision_curve, measure_calibration
from voxlearn.evaluation.shift import Shift
from voxlearn.evaluation.size_baseline import Baseline
from voxlearn.evaluation.subgroups import Subclass, Subgroup
from voxlearn.metrics.auc_intervals import AucComparison
from voxlearn.metrics.classification import confusion_matrix
from voxlearn.metrics.intervals import Estimate
from voxlearn.runtime.results import Result, Row

_LABELS = {
    "r2": "R²",
    "npv": "NPV",
    "brier": "Brier score",
    "cross_entropy": "cross-entropy",
    "c_index": "C-index",
    "uno_c_index": "Uno's C-index",
}
_IN_CAPITALS = re.compile(r"auc|mcc|mae|mse|rmse|mape|f\d.*")


@dataclass(frozen=True)
class Threshold:
    """Scores from `value` up count as positive."""

    value: float
    rule: str
    optimistic: bool
    """It was chosen on the data that it is scored on."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Evaluation(Result):
    """A model's metrics with their 95% intervals, and what the pitfall checks found.

    Attributes
    ----------
    metrics, classes
        An `Estimate` for each metric's name; and the same for each class against the rest.
        With sites, `auc`, `r2` or `c_index` compares cases of one site, and `auc_pooled` and so on all cases.
    calibration
        By class, the `slope`, `intercept` and `observed_over_expected` of the probabilities.
    baseline, cohort
        What the lesion's size achieves alone, with the model's `gain`; and a table that describes the cases.
    positive, threshold
        The positive class, and the threshold's `value`, `rule` and whether it is `optimistic`.
    aucs, comparisons
        For several scores, the AUC of each and the test of each pair.
    subgroups, subclasses, shift
        What the three pitfall checks found.
    """

    kind = "evaluation"

    predictions: Predictions[Outcome] | None = None
    """None if the table was only compared with a reference."""
    metrics: Mapping[str, Estimate] = field(default_factory=dict)
    classes: Mapping[str, Mapping[str, Estimate]] = field(default_factory=dict)
    threshold: Threshold | None = None
    compared_scores: Mapping[str, Floats] = field(default_factory=dict)
    aucs: Mapping[str, Estimate] = field(default_factory=dict)
    comparisons: Mapping[tuple[str, str], AucComparison] = field(default_factory=dict)
    subgroups: Sequence[Subgroup] = ()
    subclass_search: Sequence[Subclass] | None = None
    """None if there were too few patients or no features to search."""
    shift: Shift | None = None
    baseline: Baseline | None = None
    cohort: Sequence[Row] = ()
    flow: Sequence[Row] = ()
    """How many of the table's rows were left out, and why."""
    failures: Mapping[str, str] = field(default_factory=dict)
    """Why each case that could not be measured was left out."""
    source: str = "the table"
    id_groups: Sequence[str] = ()
    """The columns of `subgroups` whose values are ids."""

    @property
    def positive(self) -> str | None:
        return self.predictions.outcome.positive_label if self.predictions else None

    @property
    def subclasses(self) -> Sequence[Subclass]:
        return self.subclass_search or []

    @property
    def subgroup_metrics(self) -> list[str]:
        """Those that are shown for each subgroup."""
        wanted = self.predictions.outcome.subgroup_metrics if self.predictions else ()
        return [name for name in wanted if name in self.metrics]

    @cached_property
    def calibration(self) -> dict[str, Metrics]:
        return measure_calibration(self.predictions) if self.predictions else {}

    def figure(self, name: str) -> str:
        """A metric in words, with the pooled figure beside it if it is taken within sites."""
        text = f"{metric_label(name)} {self.metrics[name]}"
        if pooled := self.metrics.get(f"{name}_pooled"):
            return f"{text} within sites, and {pooled} pooled"
        return text

    def against_size(self) -> str:
        """The baseline in a sentence."""
        if not (size := self.baseline):
            return ""
        verdict = "is not shown to be better"
        if size.p_value < 0.05:
            verdict = "is better" if size.gain.value > 0 else "is worse"
        return (
            f"Size alone ('{size.column}') gives {metric_label(size.metric)} {size.estimate}. The model "
            f"{verdict}: the difference is {size.gain}, p = {size.p_value:.2g}."
        )

    @cached_property
    def confusion(self) -> NDArray[np.int64]:
        """Counts of the true `classes`, along the rows, by the predicted ones."""
        if not (self.predictions and self.classes):
            return np.zeros((0, 0), np.int64)
        truth, prediction = self.predictions.truth, self.predictions.prediction
        return confusion_matrix(truth, prediction, labels=np.arange(len(self.classes)))

    def rows(self) -> list[Row]:
        return [
            {"metric": name, **_bounds(estimate), "interval": estimate.method or estimate.reason}
            for name, estimate in self.metrics.items()
        ]

    def summary(self) -> dict[str, Any]:
        size = self.baseline
        return {
            **self._about_predictions(),
            "metrics": _all_bounds(self.metrics),
            "intervals": {name: each.method for name, each in self.metrics.items() if each.method},
            "undefined": {name: each.reason for name, each in self.metrics.items() if each.reason},
            "threshold": self.threshold,
            "per_class": {name: _all_bounds(metrics) for name, metrics in self.classes.items()},
            "calibration": {name: _all_bounds(metrics) for name, metrics in self.calibration.items()},
            "decision_curve": decision_curve(self.predictions) if self.predictions else [],
            "baseline": size and vars(size) | _all_bounds({"estimate": size.estimate, "gain": size.gain}),
            "cohort": self.cohort,
            "flow": self.flow,
            "failures": self.failures,
            "aucs": _all_bounds(self.aucs),
            "comparisons": [
                {"first": first, "second": second, **vars(test), "difference": _bounds(test.difference)}
                for (first, second), test in self.comparisons.items()
            ],
            "subgroups": [vars(group) | {"metrics": _all_bounds(group.metrics)} for group in self.subgroups],
            "subclasses": self.subclasses,
            "shift": self.shift and vars(self.shift) | {"moved": self.shift.moved},
        }

    def tables(self) -> list[list[Row]]:
        return [
            self.rows(),
            self.confusion_rows(),
            [] if self.positive else self.class_rows(),
            self.calibration_rows(),
            self.baseline_rows(),
            self.comparison_rows(),
            self.subgroup_rows(),
            [row for row in self.shift.features if row["moved"]] if self.shift else [],
        ]

    def confusion_rows(self) -> list[Row]:
        cells = self.confusion.tolist()
        if self.positive:
            (tn, fp), (fn, tp) = cells
            cells = [[f"TN {tn:,}", f"FP {fp:,}"], [f"FN {fn:,}", f"TP {tp:,}"]]
        headings = [f"predicted {name}" for name in self.classes]
        return [
            {"truth": name, **dict(zip(headings, row, strict=True))}
            for name, row in zip(self.classes, cells, strict=True)
        ]

    def class_rows(self) -> list[Row]:
        return [
            {"class": name, **self._cells(code), **as_text(metrics, metrics)}
            for code, (name, metrics) in enumerate(self.classes.items())
        ]

    def calibration_rows(self) -> list[Row]:
        return [{"calibration of": name, **as_text(each, each)} for name, each in self.calibration.items()]

    def baseline_rows(self) -> list[Row]:
        if not (size := self.baseline):
            return []
        figures = {metric_label(size.metric): str(size.estimate), "the model gains": str(size.gain)}
        return [{"size alone": size.column, **figures, "p": size.p_value}]

    def comparison_rows(self) -> list[Row]:
        label = self.predictions and metric_label(self.predictions.outcome.concordance_metric)
        return [
            {
                "first": first,
                f"its {label}": str(self.aucs[first]),
                "second": second,
                f"second's {label}": str(self.aucs[second]),
                "difference": str(test.difference),
                "z": test.z,
                "p": test.p_value,
            }
            for (first, second), test in self.comparisons.items()
        ]

    def subgroup_rows(self) -> list[Row]:
        return [
            {
                "subgroup": group.name,
                "cases": group.cases,
                **as_text(group.metrics, self.subgroup_metrics),
                "clearly worse": group.worse,
            }
            for group in self.subgroups
        ]

    def _about_predictions(self) -> dict[str, Any]:
        if not (predictions := self.predictions):
            return {}
        about: Row = {"task": predictions.outcome.task}
        about |= {"cases": len(predictions.truth), "patients": predictions.patient_count}
        about |= predictions.outcome.findings(predictions)
        if not self.classes:
            return about
        confusion: Row = {"matrix": self.confusion}
        if self.positive:
            confusion |= {cell.lower(): count for cell, count in self._cells(1).items()}
        return about | {"classes": tuple(self.classes), "positive": self.positive, "confusion": confusion}

    def _cells(self, code: int) -> dict[str, int]:
        """The true and false positives and negatives of one class against the rest."""
        counts = self.confusion
        hits, true, called = int(counts[code, code]), int(counts[code].sum()), int(counts[:, code].sum())
        cleared = int(counts.sum()) - true - called + hits
        return {"TP": hits, "FP": called - hits, "TN": cleared, "FN": true - hits}


def metric_label(name: str) -> str:
    """A metric's name as a reader writes it."""
    if name.endswith("_pooled"):
        return f"{metric_label(name.removesuffix('_pooled'))}, pooled over sites"
    words = (word.upper() if _IN_CAPITALS.fullmatch(word) else word for word in name.split("_"))
    return _LABELS.get(name) or " ".join(words)


def flow_rows(total: int, left_out: Mapping[str, int]) -> list[Row]:
    """From the rows of a table, by each reason for leaving some out, to those that were analysed."""
    reasons = {f"left out: {reason}": count for reason, count in left_out.items() if count}
    steps = {"in the table": total, **reasons, "analysed": total - sum(reasons.values())}
    return [{"flow of cases": step, "rows": count} for step, count in steps.items()]


def as_text(metrics: Mapping[str, Estimate], names: Iterable[str]) -> Row:
    """The named metrics as cells of a table."""
    return {metric_label(name): str(metrics[name]) for name in names}


def _bounds(estimate: Estimate) -> dict[str, float]:
    return {"value": estimate.value, "low": estimate.low, "high": estimate.high}


def _all_bounds(metrics: Mapping[str, Estimate]) -> dict[str, dict[str, float]]:
    return {name: _bounds(estimate) for name, estimate in metrics.items()}

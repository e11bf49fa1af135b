"""The time to an event as the outcome: survival analysis."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Floats, Indices
from voxlearn.algorithms.survival.cox_regression import RiskSets, baseline_hazard
from voxlearn.algorithms.survival.risk_sets import (
    FollowUp,
    KaplanMeier,
    concordant_pairs,
    follow_up,
    step_values,
)
from voxlearn.datasets.outcome import Calibration, Error, Metrics, Outcome, Predictions
from voxlearn.datasets.patient_rows import LabelledRows, Pooling
from voxlearn.datasets.quantity_outcome import ranks_agree
from voxlearn.io.stored_model import stored_array
from voxlearn.metrics import time_to_event
from voxlearn.metrics.class_labels import class_places, encode_classes
from voxlearn.runtime.checks import check_amount
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.formatting import listed
from voxlearn.runtime.results import Row
from voxlearn.tables.columns import numbers, require_column
from voxlearn.tables.origin import row_place, table_name

RISK_GROUPS = ("low", "high")
SURVIVAL_AT = "survival_at_"

_LEAST_EVENTS = 5  # one for each fold
_CURVE_POINTS = 256
_STEEPEST = 5.0  # the log hazard ratio for one standard deviation of the scores
_CLEARLY_LOWER_C = 0.1
_OTHER_UNIT = 2  # times the longest follow-up in training, as a new table's median
_NOT_PROPORTIONAL = 0.01  # a p-value


@dataclass(frozen=True, eq=False)
class Survival(Outcome):
    """Its truth is a `FollowUp`. Its one score, the log of the relative hazard, is also its output.

    A decision has two columns: the chance of being free of the event at the horizon, and the risk group.
    In `Predictions` the scores are risks, the probabilities are those of the event by the horizon, and the
    prediction is the risk group.
    """

    task = "survival"
    metric_ranges: ClassVar = {"calibration_slope": (-np.inf, np.inf), "observed_over_expected": (0, np.inf)}
    headline_metrics = source_metrics = subgroup_metrics = ("c_index", "auc")
    main_metrics = ("c_index", "uno_c_index", "auc", "brier")
    concordance_metric = "c_index"
    strength_name = "correlation with the martingale residuals"
    loss_name = "partial likelihood and calibrated by a Cox model of their scores"
    score_unit = "log hazard ratios"

    event: str
    """The column that says whether the time ended with the event."""
    event_label: str
    censored_labels: Sequence[str]
    horizon: float
    cut: float | None = None
    """Once fitted, the median risk of the training rows, above which risk is high."""
    baseline: Floats | None = None
    """Once fitted: a row of times, and a row with the cumulative hazard up to each at a risk of 0."""

    def __post_init__(self) -> None:
        check_amount("`horizon=`", self.horizon, zero=False)
        if self.baseline is not None:
            stored_array(self.baseline, np.float64, 2, None)
            if not (np.diff(self.baseline, prepend=0) >= 0).all():
                raise ValueError("the baseline hazard does not rise")

    @property
    def column_names(self) -> list[str]:
        return [self.name, self.event]

    def settings(self) -> Row:
        return super().settings() | {"event": self.event, "horizon": self.horizon}

    def read(self, table: pd.DataFrame) -> tuple[Indices, FollowUp]:
        times = numbers(table, require_column(table, self.name, "`target=`"))
        found, (codes,) = encode_classes(table[require_column(table, self.event, "`event=`")])
        rows = np.flatnonzero((codes >= 0) & ~np.isnan(times))
        known = [self.event_label, *self.censored_labels]
        places = class_places(found, known)[codes[rows]]
        if (unknown := rows[places < 0]).size:
            raise InputError(
                f"{table_name(table)}, {row_place(table, unknown[0])}: '{found[codes[unknown[0]]]}' is not "
                f"among the values of '{self.event}' that the model learnt, {listed(known)}. Code them as in "
                "training, or tell `evaluate` with `positive=` which is the event."
            )
        if (negative := rows[times[rows] < 0]).size:
            raise InputError(
                f"{table_name(table)}, {row_place(table, negative[0])}: the time, '{self.name}', is "
                f"{times[negative[0]]:g}. Correct it, or empty the cell to mark it as missing."
            )
        if self.baseline is not None and len(rows):
            self._refuse_other_unit(float(np.median(times[rows])), self.baseline[0, -1], table_name(table))
        return rows, follow_up(places == 0, times[rows])

    def _refuse_other_unit(self, median: float, longest: float, source: str) -> None:
        if median > _OTHER_UNIT * longest:
            raise InputError(
                f"{source}: '{self.name}' seems to be in another unit. Its median is {median:g}, and the "
                f"model's patients were followed up to {longest:g} at most. Convert the times."
            )

    def truth_columns(self, truth: FollowUp) -> Row:
        censored = self.censored_labels[0] if len(self.censored_labels) == 1 else "censored"
        events = pd.Series(np.where(truth["event"], self.event_label, censored))
        if self.event_label.isdigit() and censored.isdigit():
            events = events.astype(int)
        return {self.name: truth["time"], self.event: events.to_numpy()}

    def columns(self, decisions: Floats, outputs: Floats, ranking: Floats | None = None) -> Row:
        columns = {
            "risk": outputs[:, 0],
            f"{SURVIVAL_AT}{self.horizon:.12g}": decisions[:, 0],
            "risk_group": np.array(RISK_GROUPS)[decisions[:, 1].astype(np.intp)],
        }
        return columns if ranking is None else columns | {"score": ranking}

    def describe(self, y: FollowUp) -> str:
        return f"'{self.name}' until '{self.event}' ({y['event'].sum():,} events; horizon {self.horizon:g})"

    # Checking and splitting

    def check(self, samples: LabelledRows, pooling: Pooling | None, source: str) -> None:
        if self.rare_strata(samples, _LEAST_EVENTS):
            raise InputError(
                f"{source}: at least {_LEAST_EVENTS} unrelated patients must have had the event, "
                f"'{self.event_label}' in '{self.event}', and fewer have."
            )
        if fault := time_to_event.horizon_fault(samples.y, self.horizon):
            times = samples.y["time"]
            raise InputError(
                f"{source}: {fault}. '{self.name}' runs from {times.min():g} to {times.max():g}. "
                "Give `horizon=` in that unit, and well inside that range."
            )

    def rare_strata(self, samples: LabelledRows, least: int) -> list[str]:
        return [self.event_label] if len(np.unique(samples.groups[samples.y["event"]])) < least else []

    def strata(self, samples: LabelledRows, fold_count: int) -> Indices:
        """Bands with one group for every fold, of those with an event by time, and then of the others."""
        groups = np.unique(samples.groups, return_inverse=True)[1]
        is_censored = np.bincount(groups, samples.y["event"]) == 0
        times = np.bincount(groups, samples.y["time"]) / np.bincount(groups)
        return 2 * (np.lexsort([times, is_censored]).argsort() // fold_count) + is_censored

    def is_ordered_by(self, x: Floats, y: FollowUp, least: float) -> NDArray[np.bool_]:
        """A copy of the time, of the events' times, or of the event."""
        is_copy = ranks_agree(x, y["time"], least) | ranks_agree(x, y["event"].astype(np.float64), least)
        if y["event"].sum() >= 4 * _LEAST_EVENTS:
            is_copy |= ranks_agree(x[y["event"]], y["time"][y["event"]], least)
        return is_copy

    # Learning

    def strengths(self, x: Floats, y: FollowUp) -> Floats:
        """The numerator of Cox's score test."""
        sets = RiskSets.of(y)
        return np.abs((sets.events - sets.expected(np.zeros(len(y)))) @ x[sets.order])

    def targets(self, y: FollowUp, weights: Floats) -> tuple[FollowUp, Calibration]:
        return y, Calibration()

    def losses(self, scores: Floats, y: FollowUp) -> Floats:
        """Poisson's loss under Breslow's baseline. Its sum is the negative log partial likelihood."""
        sets = RiskSets.of(y, efron=False)
        losses = np.empty(scores.shape[:-1])
        for index in np.ndindex(scores.shape[:-2]):
            expected = sets.expected(scores[index][sets.order, 0])
            hazards, steps = sets.hazards(scores[index][sets.order, 0])
            surprises = -np.log(np.where(sets.events, hazards * steps, 1))
            losses[index][sets.order] = surprises + expected - sets.events
        return losses

    def calibration(self, scores: Floats, samples: LabelledRows) -> Calibration:
        """Cox's slope. As in Platt scaling, a barrier keeps weak evidence from reversing the ranking."""
        from scipy.optimize import minimize_scalar  # slow to import, and predicting does without it

        sets, spread = RiskSets.of(samples.y), scores.std()
        if spread < 1e-12:
            return Calibration(0.0)
        standard, row_weight = scores[sets.order, 0] / spread, samples.group_count / len(samples)

        def loss(log_slope: float) -> float:
            return -row_weight * sets.log_likelihood(math.exp(log_slope) * standard) - log_slope

        slope = math.exp(minimize_scalar(loss, bounds=(-12, math.log(_STEEPEST))).x) / spread
        return Calibration(float(slope), -slope * scores.mean(0))

    def fitted(self, samples: LabelledRows, scores: Floats, rule: object, pooling: Pooling | None) -> Self:
        """The baseline is kept at even steps and the horizon, so that it tells no patient's time."""
        y = samples.y
        if pooling:
            y, scores = self.pool_truth(samples, pooling), self.pool(samples, pooling, scores)
        times = np.union1d(np.linspace(0, y["time"].max(), _CURVE_POINTS), [self.horizon])
        hazards = step_values(*baseline_hazard(y, scores[:, 0]), times, 0)
        return replace(self, cut=float(np.median(scores)), baseline=np.array([times, hazards]))

    def at_horizon(self, horizon: float) -> Self:
        """The fitted outcome for another time."""
        moved = replace(self, horizon=horizon)
        if horizon > (longest := np.asarray(self.baseline)[0, -1]):
            raise InputError(
                f"`horizon=` is {horizon:g}, but the model's patients were followed up to {longest:g} "
                f"at most, in the unit of '{self.name}'."
            )
        return moved

    def survival(self, risk: Floats) -> Floats:
        """The chance of being free of the event at the horizon."""
        if self.baseline is None:
            raise ValueError("a survival model needs its baseline hazard")
        return np.exp(-np.interp(self.horizon, *self.baseline) * np.exp(np.minimum(risk, 300)))

    def decide(self, outputs: Floats) -> Floats:
        if self.cut is None:
            raise ValueError("risk groups need a cut")
        return np.column_stack([self.survival(outputs[:, 0]), outputs[:, 0] > self.cut])

    def pool_truth(self, samples: LabelledRows, how: Pooling) -> FollowUp:
        """A patient's first event, or else their longest follow-up."""
        y = samples.y
        return y[samples.top_rows(np.where(y["event"], 3 * y["time"].max() + 1 - y["time"], y["time"]))]

    # Cross-validation

    def ranking(self, outputs: Floats, folds: Indices, fitted: Sequence[Self], spreads: Floats) -> Floats:
        """With each fold's spread made equal: a hard case flattens the risks of every fold but its own."""
        return outputs[:, 0] / spreads[folds]

    def by_chance(self, truth: FollowUp, folds: Indices) -> tuple[Floats, Floats]:
        """Kaplan-Meier's survival for everyone."""
        survival = float(KaplanMeier.of(truth).at(self.horizon))
        return np.zeros((len(truth), 1)), np.tile([survival, 0], (len(truth), 1))

    def unexplained_variance(self, outputs: Floats, y: FollowUp) -> float:
        sets = RiskSets.of(y)
        residuals, risk = sets.events - sets.expected(np.zeros(len(y))), outputs[sets.order, 0]
        return float(risk.var() - np.mean(risk * residuals) ** 2 / (residuals.var() or 1))

    def doubt(self, metrics: Metrics, chance: Mapping[str, float]) -> str | None:
        if metrics["c_index"].low > 0.5:
            return None
        return f"its C-index is {metrics['c_index']}, and chance is 0.5"

    # Evaluation

    def predictions(
        self, truth: FollowUp, decisions: Floats, outputs: Floats, ranking: Floats | None
    ) -> Predictions[Self]:
        risk = outputs[:, 0] if ranking is None else ranking
        return Predictions(self, truth, decisions[:, 1].astype(np.intp), risk, 1 - decisions[:, 0])

    def metrics(self, cases: Predictions[Any], beta: float, seed: int) -> Metrics:
        y, risk, patients = cases.truth, np.asarray(cases.scores), cases.units()
        return {
            "c_index": time_to_event.c_index(y, risk, patient=patients),
            "uno_c_index": time_to_event.c_index(y, risk, patient=patients, uno=True, horizon=self.horizon),
            **time_to_event.horizon_metrics(y, risk, cases.probabilities, self.horizon, patients),
        }

    def concordance(self, cases: Predictions[Any]) -> tuple[Floats, Floats]:
        return concordant_pairs(cases.truth, np.asarray(cases.scores), np.ones(len(cases.truth)))

    def event_count(self, y: FollowUp) -> int:
        return int(y["event"].sum())

    def findings(self, cases: Predictions[Any]) -> Row:
        """The two tests take each patient's row of the highest risk, since they need unrelated rows."""
        single = one_row_each(cases)
        drift = time_to_event.proportional_hazards_test(single.truth, np.asarray(single.scores))
        findings: Row = {
            "horizon": self.horizon,
            **_counts(cases.truth),
            "proportional_hazards": drift and drift._asdict(),
        }
        if not np.ptp(single.prediction):
            return findings
        y, groups = single.truth, single.prediction
        slope = time_to_event.cox_slope(y, groups.astype(np.float64), np.arange(len(y)))
        return findings | {
            "risk_groups": [
                {"risk": name, "patients": int(np.sum(groups == code)), **_counts(y[groups == code])}
                for code, name in enumerate(RISK_GROUPS)
            ],
            "hazard_ratio": slope.transformed(np.exp),
            "log_rank": time_to_event.log_rank_test(y, groups)._asdict(),
        }

    def cautions(self, cases: Predictions[Any]) -> list[str]:
        if time_to_event.c_index(cases.truth, np.asarray(cases.scores), patient=cases.patients).high < 0.5:
            return ["The C-index is below 0.5: the score falls where the risk rises. Check its direction."]
        drift = self.findings(cases)["proportional_hazards"]
        if not drift or drift["p_value"] >= _NOT_PROPORTIONAL:
            return []
        return [
            f"The hazards are not proportional (p = {drift['p_value']:.2g}): the hazard ratio changes "
            "over time. Judge the model by its figures at the horizon."
        ]

    def errors(self, cases: Predictions[Any]) -> list[Error]:
        """The share of a row's pairs in the wrong order. Middling risks are hardest, which is allowed for."""
        risk = np.asarray(cases.scores)
        right, pairs = self.concordance(cases)
        wrong = pd.Series(1 - right / np.where(pairs > 0, pairs, np.nan))
        tenths = np.ceil(10 * pd.Series(risk).rank(pct=True))
        excess = (wrong - wrong.groupby([tenths, cases.truth["event"]]).transform("mean")).fillna(0)
        return [Error(excess.to_numpy() + np.nan_to_num(wrong.mean()), _lower_c_index)]


def one_row_each(cases: Predictions[Any]) -> Predictions[Any]:
    """Each patient's row of the highest risk."""
    order = np.argsort(-np.asarray(cases.scores), kind="stable")
    return cases.take(order[np.unique(cases.units()[order], return_index=True)[1]])


def _counts(y: FollowUp) -> Row:
    return {"events": int(y["event"].sum()), "median_survival": KaplanMeier.of(y).median()}


def _lower_c_index(inside: float, outside: float) -> str | None:
    if inside - outside < _CLEARLY_LOWER_C:
        return None
    return f"it orders {inside:.0%} of their pairs wrongly, against {outside:.0%}"

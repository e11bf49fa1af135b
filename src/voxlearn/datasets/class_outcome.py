"""Two or more classes as the outcome: classification."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, permutations
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import gammaln, log_softmax, softmax

from voxlearn.algorithms.arrays import Floats, Indices
from voxlearn.algorithms.ranks.ranking import Ranking
from voxlearn.datasets.outcome import (
    Calibration,
    Error,
    Metrics,
    Outcome,
    Predictions,
    centred,
    centred_ranks,
)
from voxlearn.datasets.patient_rows import FeatureRows, LabelledRows, Pooling
from voxlearn.io.stored_model import stored_array
from voxlearn.metrics.auc_intervals import auc_interval, bootstrap_areas
from voxlearn.metrics.bootstrap import Bootstrap
from voxlearn.metrics.class_labels import class_places, encode_classes
from voxlearn.metrics.classification import Confusion
from voxlearn.metrics.inputs import as_patients
from voxlearn.metrics.pair_shares import Shares
from voxlearn.metrics.probabilities import log_losses, squared_errors
from voxlearn.metrics.thresholds import ThresholdRule
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.formatting import listed
from voxlearn.runtime.results import Row
from voxlearn.tables.columns import require_column
from voxlearn.tables.origin import row_place, table_name

LEAST_PER_CLASS = 3  # one to hold out, and two for the inner folds
_CLEARLY_MORE_MISTAKES = 0.05  # a difference of error rates or of AUCs


@dataclass(frozen=True, eq=False)
class Classes(Outcome):
    """Its truths and decisions are indices into `labels`, and its outputs are probabilities.

    Its scores are the log-probabilities that equally common classes would have.
    """

    task = "classes"
    balances = ("weights", "none", "over", "under", "smote")
    metric_ranges: ClassVar = {"cross_entropy": (0, np.inf), "brier": (0, 2), "mcc": (-1, 1)}
    headline_metrics = ("auc", "accuracy")
    main_metrics = ("auc", "accuracy", "balanced_accuracy", "sensitivity", "specificity", "brier")
    source_metrics = ("auc", "balanced_accuracy")
    subgroup_metrics = ("auc", "accuracy", "sensitivity", "specificity")
    concordance_metric = "auc"
    strength_name = "ANOVA F statistic"
    loss_name = "class-balanced cross-entropy and calibrated by Platt scaling"
    score_unit = "log-odds"

    labels: Sequence[Any]
    """The classes as the table holds them: text, numbers or truth values."""
    positive: int | None = None
    """Of two classes. More have none."""
    takes_rest: bool = False
    """The first class stands for every label but the positive one."""
    prior: Floats | None = None
    """Once fitted, how common each class is."""

    def __post_init__(self) -> None:
        if not isinstance(self.positive, int | None):
            raise ValueError("the positive class is not given by its number")
        if self.positive not in ((0, 1) if len(self.labels) == 2 else (None,)):
            raise ValueError("two classes, and only two, have a positive one")
        if self.threshold is not None and self.threshold < 0:
            raise ValueError("the threshold is no probability")
        if self.prior is not None:
            stored_array(self.prior, np.float64, len(self.labels))

    @property
    def names(self) -> list[str]:
        return [str(label) for label in self.labels]

    @property
    def positive_label(self) -> str | None:
        return None if self.positive is None else self.names[self.positive]

    def read(self, table: pd.DataFrame) -> tuple[Indices, Indices]:
        found, (codes,) = encode_classes(table[require_column(table, self.name, "`target=`")])
        rows = np.flatnonzero(codes >= 0)
        y = class_places(found, self.labels)[codes[rows]]
        if self.takes_rest:
            return rows, np.maximum(y, 0)
        if (y < 0).any():
            row = rows[np.argmax(y < 0)]
            raise InputError(
                f"{table_name(table)}, {row_place(table, row)}: '{found[codes[row]]}' is not among "
                f"the classes that the model learnt, {listed(self.names)}. Code them as in training or, for "
                "two classes, tell `evaluate` with `positive=` which is the positive one."
            )
        return rows, y

    def written(self, values: Indices) -> NDArray[Any]:
        return np.array(self.labels)[values]

    def columns(self, decisions: Indices, outputs: Floats, ranking: Floats | None = None) -> Row:
        columns = super().columns(decisions, outputs)
        columns |= {f"probability_{name}": outputs[:, code] for code, name in enumerate(self.names)}
        if ranking is None:
            return columns
        if self.positive is not None:
            return columns | {"score": ranking}
        return columns | {f"score_{name}": ranking[:, code] for code, name in enumerate(self.names)}

    def describe(self, y: Indices) -> str:
        counts = [f"{name}: {count:,}" for name, count in zip(self.names, np.bincount(y), strict=True)]
        return f"'{self.name}' ({', '.join(counts)})"

    # Checking and splitting

    def check(self, samples: LabelledRows, pooling: Pooling | None, source: str) -> None:
        if rare := self.rare_strata(samples, LEAST_PER_CLASS):
            raise InputError(
                f"{source}: each class of '{self.name}' needs at least {LEAST_PER_CLASS} "
                f"unrelated patients, and {listed(rare)} {'has' if len(rare) == 1 else 'have'} fewer. "
                "Mend a misspelt label, join classes, or leave those rows out."
            )
        if pooling is None:
            return
        if self.positive is None:
            has_mixed_patients = self._group_counts(samples).sum() > samples.group_count
            if pooling == "max" or (pooling == "mean" and has_mixed_patients):
                raise InputError(
                    'With more than two classes, use `per_patient="largest"`, or mean if each patient has '
                    "one class."
                )
        elif (negatives := np.sum(self.pool_truth(samples, pooling) != self.positive)) < LEAST_PER_CLASS:
            raise InputError(
                f"With `per_patient=`, a patient is positive if any row is. That leaves {negatives} negative "
                f"patients, and at least {LEAST_PER_CLASS} are needed."
            )

    def event_count(self, y: Indices) -> int:
        """Those of the rarest class."""
        return int(np.bincount(y).min())

    def rare_strata(self, samples: LabelledRows, least: int) -> list[str]:
        return [self.names[code] for code in np.flatnonzero(self._group_counts(samples) < least)]

    def strata(self, samples: LabelledRows, fold_count: int) -> Indices:
        """The rarest of each group's classes."""
        groups = np.unique(samples.groups, return_inverse=True)[1]
        rarity = self._group_counts(samples).argsort(kind="stable").argsort()
        rarest = np.full(groups.max() + 1, len(self.labels))
        np.minimum.at(rarest, groups, rarity[samples.y])
        return rarest

    def log_arrangements(self, samples: LabelledRows) -> float:
        counts = self._group_counts(samples)
        return float(gammaln(counts.sum() + 1) - gammaln(counts + 1).sum())

    def is_ordered_by(self, x: Floats, y: Indices, least: float) -> NDArray[np.bool_]:
        """By 2 AUC - 1, for every pair of classes."""
        orders = np.ones(x.shape[1], bool)
        for pair in combinations(range(len(self.labels)), 2):
            if not orders.any():
                break
            lower, upper = (x[np.ix_(y == code, orders)] for code in pair)
            pairs = np.count_nonzero(~np.isnan(lower), axis=0) * np.count_nonzero(~np.isnan(upper), axis=0)
            net_wins = 2 * centred_ranks(np.vstack([lower, upper]))[len(lower) :].sum(0)
            orders[orders] = (pairs > 0) & (np.abs(net_wins) >= least * pairs)
        return orders

    def _group_counts(self, samples: LabelledRows) -> Indices:
        codes = range(len(self.labels))
        return np.array([len(np.unique(samples.groups[samples.y == code])) for code in codes])

    # Learning

    def strengths(self, x: Floats, y: Indices) -> Floats:
        """The variance between classes, which ranks standardised columns as ANOVA's F does."""
        return (1 / np.bincount(y)) @ np.square(np.eye(len(self.labels))[y].T @ x)

    def targets(self, y: Indices, weights: Floats) -> tuple[Indices, Calibration]:
        return y, Calibration(1.0, -np.log(np.bincount(y, weights) / len(y)))

    def losses(self, scores: Floats, y: Indices) -> Floats:
        """The cross-entropy, weighted so that classes count equally."""
        return -log_softmax(scores, axis=-1)[..., np.arange(len(y)), y] * balanced_weights(y)

    def calibration(self, scores: Floats, samples: LabelledRows) -> Calibration:
        return platt_scaling(scores, samples.y, samples.group_count)

    def fitted(
        self, samples: LabelledRows, scores: Floats, rule: ThresholdRule | None, pooling: Pooling | None
    ) -> Self:
        """Without a `rule`, the threshold is the share of positives."""
        prior = np.bincount(samples.y, minlength=len(self.labels)) / len(samples)
        fitted = replace(self, prior=prior)
        if self.positive is None:
            return fitted
        if rule is None:
            return replace(fitted, threshold=float(prior[self.positive]))
        truth, outputs = samples.y, fitted.outputs(scores)
        if pooling:
            truth, outputs = self.pool_truth(samples, pooling), self.pool(samples, pooling, outputs)
        return replace(fitted, threshold=rule.apply(truth == self.positive, outputs[:, self.positive]))

    def outputs(self, scores: Floats) -> Floats:
        """Bayes' rule."""
        odds = np.exp(scores - scores.max(-1, keepdims=True)) * np.asarray(self.prior)
        return odds / odds.sum(-1, keepdims=True)

    def decide(self, outputs: Floats) -> Indices:
        if self.positive is None:
            return outputs.argmax(1)
        if self.threshold is None:
            raise ValueError("two classes need a threshold")
        return np.where(outputs[:, self.positive] >= self.threshold, self.positive, 1 - self.positive)

    def coefficients(self, weights: Floats) -> dict[str, Floats]:
        """The log-odds of the positive class, or those of each class against the mean of all."""
        if self.positive is not None:
            return {"coefficient": weights[self.positive] - weights[1 - self.positive]}
        contrasts = weights - weights.mean(0)
        return {f"coefficient_{name}": contrasts[code] for code, name in enumerate(self.names)}

    def pool(self, rows: FeatureRows, how: Pooling, outputs: Floats) -> Floats:
        return rows.pool(how, outputs, self.positive or 0)

    def pool_truth(self, samples: LabelledRows, how: Pooling) -> Indices:
        """A patient is positive if any lesion is. Of more classes, theirs is that of the largest."""
        if self.positive is None:
            return samples.y[samples.top_rows(samples.sizes)]
        return samples.y[samples.top_rows(samples.y == self.positive)]

    # Cross-validation

    def ranking(self, outputs: Floats, folds: Indices, fitted: Sequence[Self], spreads: Floats) -> Floats:
        """The log-odds against each fold's prior, with each fold's spread made equal.

        Pooled probabilities rank worse than any single model does. A positive case is missing from the prior
        of just its own fold, and a hard case flattens the calibration of every fold but its own.
        """
        priors = np.array([outcome.prior for outcome in fitted])
        evidence = _log_odds(outputs / priors[folds]) / spreads[folds, None]
        if self.positive is not None:
            return evidence[:, self.positive]
        return softmax(evidence * spreads.mean(), axis=1)

    def by_chance(self, truth: Indices, folds: Indices) -> tuple[Floats, Indices]:
        """The commonest class."""
        shares = np.bincount(truth, minlength=len(self.labels)) / len(truth)
        outputs = np.tile(shares, (len(truth), 1))
        return outputs, outputs.argmax(1)

    def unexplained_variance(self, outputs: Floats, y: Indices) -> float:
        scores = _log_odds(outputs)
        return float(np.mean([scores[y == code].var(0).mean() for code in np.unique(y)]))

    def doubt(self, metrics: Metrics, chance: Mapping[str, float]) -> str | None:
        if metrics["auc"].low > 0.5:
            return None
        return f"its AUC is {metrics['auc']}, and chance is 0.5"

    # Evaluation. In `Predictions` of two classes, the second is the positive one.

    def predictions(
        self, truth: Indices, decisions: Indices, outputs: Floats, ranking: Floats | None
    ) -> Predictions[Any]:
        cases: Predictions[Classes] = Predictions(self, truth, decisions)
        if self.positive is not None:
            cases = against_the_rest(self.name, self.names, self.positive, truth, decisions)
            outputs = outputs[:, self.positive].copy()
        return replace(cases, scores=outputs if ranking is None else ranking, probabilities=outputs)

    def metrics(self, cases: Predictions[Any], beta: float, seed: int) -> Metrics:
        truth, scores, patients = cases.truth, cases.scores, cases.patients
        bootstrap = Bootstrap(len(truth), as_patients(patients), seed)
        metrics = {}
        if scores is not None:
            metrics["auc"] = auc_interval(truth, scores, patient=patients)
            if self.positive is None:
                metrics["auc_one_against_all"] = auc_interval(
                    truth, scores, patient=patients, multi_class="ovr"
                )
            else:
                _, metrics["average_precision"] = bootstrap_areas(truth == 1, scores, bootstrap)
        metrics |= Confusion(truth, cases.prediction, self.names, bootstrap, beta).overall()
        if cases.probabilities is not None:
            metrics["cross_entropy"] = bootstrap.mean_loss(log_losses(truth, cases.probabilities))
            brier = bootstrap.mean_loss(squared_errors(truth, cases.probabilities))
            worst = 2 if self.positive is None else 1
            metrics["brier"] = replace(brier, high=float(np.minimum(brier.high, worst)))
        return metrics

    def concordance(self, cases: Predictions[Any]) -> Shares:
        """Pairs of cases of different classes. Each pair of classes weighs alike, as with Hand and Till."""
        truth, scores, counts = cases.truth, np.asarray(cases.scores), np.bincount(cases.truth)
        if scores.ndim == 1:
            scores = np.column_stack([-scores, scores])
        won, possible = np.zeros((2, len(truth)))
        for own, other in permutations(np.flatnonzero(counts), 2):
            rows = np.flatnonzero((truth == own) | (truth == other))
            won[rows] += Ranking(truth[rows] == own, scores[rows, own]).placements() / counts[truth[rows]]
            possible[rows] += 1 / counts[truth[rows]]
        to_pairs = (len(truth) ** 2 - counts @ counts) / (possible.sum() or 1)
        return Shares(won * to_pairs, possible * to_pairs)

    def metrics_by_class(self, cases: Predictions[Any], beta: float, seed: int) -> dict[str, Metrics]:
        """Each class against the rest."""
        truth, scores, patients = cases.truth, cases.scores, cases.patients
        bootstrap = Bootstrap(len(truth), as_patients(patients), seed)
        confusion = Confusion(truth, cases.prediction, self.names, bootstrap, beta)
        metrics = {name: confusion.of_class(code) for code, name in enumerate(self.names)}
        if scores is not None and self.positive is None:
            for code, name in enumerate(self.names):
                metrics[name]["auc"] = auc_interval(truth == code, scores[:, code], patient=patients)
        return metrics

    def errors(self, cases: Predictions[Any]) -> list[Error]:
        errors = [Error((cases.truth != cases.prediction).astype(float), _more_mistakes)]
        if cases.scores is not None and np.ptp(cases.truth):
            errors.append(Error(_misranked(cases.truth, cases.scores), _lower_auc))
        return errors

    def peers(self, truth: Indices) -> tuple[Indices, Sequence[str]]:
        """The true classes, so that no subgroup is blamed for holding more of the hardest."""
        return truth, self.names


def against_the_rest(
    target: str, names: Sequence[str], positive: int, truth: Indices, prediction: Indices
) -> Predictions[Classes]:
    """From indices into `names`, to two classes: all others, and the positive one."""
    negative = names[1 - positive] if len(names) == 2 else f"not {names[positive]}"
    outcome = Classes(target, [negative, names[positive]], positive=1)
    return Predictions(outcome, (truth == positive).astype(np.intp), (prediction == positive).astype(np.intp))


def balanced_weights(classes: Indices) -> Floats:
    """Weights of mean 1 that give each class the same total."""
    counts = np.bincount(classes)
    return len(classes) / np.count_nonzero(counts) / counts[classes]


def platt_scaling(scores: Floats, classes: Indices, patient_count: int) -> Calibration:
    """One slope, and an offset for each class, fitted as if the classes were equally common.

    Platt's softened targets keep the slope finite on separable data. All classes are softened alike: his own
    targets favour the commoner class, which decides every case when the slope is small. A logarithmic barrier
    keeps the slope above 0, so that weak evidence gives flat probabilities but never a reversed ranking.
    """
    from scipy.optimize import minimize  # slow to import, and predicting does without it

    row_weight = patient_count / len(classes)  # a patient's further rows are little further evidence
    counts, weights = row_weight * np.bincount(classes), row_weight * balanced_weights(classes)
    softening = np.mean(1 / (counts + len(counts)))
    targets = softening + (1 - len(counts) * softening) * np.eye(len(counts))[classes]
    centre = weights @ scores / weights.sum()
    deviations = centred(scores - centre)
    spread = deviations.std()
    if spread < 1e-12:
        return Calibration(0.0, np.zeros(len(counts)))
    standard = deviations / spread

    def loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
        slope = np.exp(parameters[0])
        logarithms = log_softmax(slope * standard + parameters[1:], axis=1)
        errors = weights[:, None] * (np.exp(logarithms) - targets)
        loss = -weights @ (targets * logarithms).sum(1) - parameters[0]
        return loss, np.append(slope * (errors * standard).sum() - 1, errors.sum(0))

    bounds = [(-12, 12)] + [(None, None)] * len(counts)
    found = minimize(loss_and_gradient, np.zeros(len(bounds)), jac=True, method="L-BFGS-B", bounds=bounds).x
    slope = float(np.exp(found[0]) / spread)
    return Calibration(slope, found[1:] - slope * centre)


def _log_odds(probabilities: Floats) -> Floats:
    return centred(np.log(np.maximum(probabilities, 1e-300)))


def _misranked(truth: Indices, scores: Floats) -> Floats:
    """For each row, the share of other classes' rows that the score of its class ranks wrongly against it."""
    if scores.ndim == 1:
        return 1 - Ranking(truth == 1, scores).placements()
    misranked = np.empty(len(truth))
    for code in np.unique(truth):
        misranked[truth == code] = 1 - Ranking(truth == code, scores[:, code]).placements()[truth == code]
    return misranked


def _more_mistakes(inside: float, outside: float) -> str | None:
    if inside - outside < _CLEARLY_MORE_MISTAKES:
        return None
    return f"it is wrong on {inside:.0%} of them, against {outside:.0%}"


def _lower_auc(inside: float, outside: float) -> str | None:
    if inside - outside < _CLEARLY_MORE_MISTAKES:
        return None
    return f"its AUC on them is {1 - inside:.2f}, against {1 - outside:.2f}"

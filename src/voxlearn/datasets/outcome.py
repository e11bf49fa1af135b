"""What is to be predicted. All that differs between its types is a method of `Outcome`.

A model gives *scores*, shaped (rows, columns). The outcome turns those into *outputs*, such as
probabilities, and the outputs into one *decision* for each row. By default a single score is all three.

A new type of outcome is one subclass. It is listed in `outcome_types.py`, and has an entry in the tables of
`training/learners.py` and `report/evaluation_plots.py`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Floats, Indices
from voxlearn.datasets.patient_rows import FeatureRows, LabelledRows, Pooling, Split, stratified_splits
from voxlearn.metrics.auc_intervals import AucComparison
from voxlearn.metrics.inputs import as_patients
from voxlearn.metrics.intervals import Estimate
from voxlearn.metrics.pair_shares import Shares, compare_shares, share_interval
from voxlearn.metrics.thresholds import ThresholdRule
from voxlearn.runtime.results import Row

Metrics = dict[str, Estimate]
AnyOutcome = TypeVar("AnyOutcome", bound="Outcome", covariant=True)


@dataclass(frozen=True, eq=False)
class Calibration:
    """A linear map of scores: to quantities, or to the log-probabilities of equally common classes."""

    slope: float = 1.0
    offsets: Floats = field(default_factory=lambda: np.zeros(1))

    def apply(self, scores: Floats) -> Floats:
        return self.slope * scores + self.offsets

    def then(self, second: "Calibration") -> "Calibration":
        return Calibration(self.slope * second.slope, second.apply(self.offsets))


@dataclass(frozen=True, eq=False)
class Predictions(Generic[AnyOutcome]):
    """A model's predictions beside the truth: one row per case, none missing."""

    outcome: AnyOutcome
    truth: NDArray[Any]
    prediction: NDArray[Any]
    scores: Floats | None = None
    """What ranks the cases: the positive class's score, or a column for each of more than two classes."""
    probabilities: Floats | None = None
    """Shaped like `scores`, and often the same."""
    patients: NDArray[Any] | None = None
    sites: NDArray[Any] | None = None
    """Set by `at_sites`, and only where there are several."""

    @property
    def patient_count(self) -> int:
        return int(self.units().max()) + 1

    def units(self) -> Indices:
        """Each row's patient, numbered from 0. Where no patients are known, each row is one."""
        codes = as_patients(self.patients)
        return np.arange(len(self.truth)) if codes is None else codes

    def take(self, rows: NDArray[Any]) -> Self:
        taken: dict[str, Any] = {
            name: values[rows] for name, values in vars(self).items() if isinstance(values, np.ndarray)
        }
        return replace(self, **taken)

    def at_sites(self, sites: NDArray[Any] | None) -> Self:
        return replace(self, sites=sites if sites is not None and (sites != sites[0]).any() else None)

    def measure(self, *, beta: float = 1, seed: int = 0) -> Metrics:
        """Every metric that applies, with its interval.

        With sites, the one that compares cases does so within each, and `<name>_pooled` follows it.
        """
        metrics, name = self.outcome.metrics(self, beta, seed), self.outcome.concordance_metric
        if name not in metrics or self.at_sites(self.sites).sites is None:
            return metrics
        pooled = metrics.pop(name)
        return {name: share_interval(self.shares(), self.units()), f"{name}_pooled": pooled, **metrics}

    def shares(self) -> Shares:
        """Each row's part in the outcome's `concordance_metric`, among the cases of its own site."""
        sites = np.zeros(len(self.truth)) if self.sites is None else self.sites
        won, possible = np.zeros((2, len(sites)))
        for site in np.unique(sites):
            own = Shares(*self.outcome.concordance(self.take(sites == site)))
            won[sites == site], possible[sites == site] = own.won, own.possible
        return Shares(won, possible, own.paired)

    def compared_with(self, other: "Predictions[Any]") -> AucComparison:
        """That metric less another model's for the same cases, with a paired test."""
        return compare_shares(self.shares(), other.shares(), self.units())

    def measure_classes(self, *, beta: float = 1, seed: int = 0) -> dict[str, Metrics]:
        """The metrics of each class against the rest."""
        return self.outcome.metrics_by_class(self, beta, seed)


class Error(NamedTuple):
    """One way in which predictions are wrong."""

    values: Floats
    """For each row."""
    shortfall: Callable[[float, float], str | None]
    """From its means inside and outside a group, how much worse the group does, if that matters."""


@dataclass(frozen=True, eq=False)
class Outcome(ABC):
    """The target column. Its fields are what a model file stores of it."""

    task: ClassVar[str]
    """Its name in `task=`, in JSON and in model files."""
    balances: ClassVar[Sequence[str]] = ("none",)
    """The values that `balance=` may take, the default first."""
    metric_ranges: ClassVar[Mapping[str, tuple[float, float]]]
    """Of the metrics that do not run from 0 to 1."""
    # Which metrics are shown: in a sentence, beside chance, by kind of feature, and by subgroup.
    headline_metrics: ClassVar[Sequence[str]]
    main_metrics: ClassVar[Sequence[str]]
    source_metrics: ClassVar[Sequence[str]]
    subgroup_metrics: ClassVar[Sequence[str]]
    concordance_metric: ClassVar[str]
    """The one that compares cases with each other, which differences between sites would flatter."""
    # Words for the methods paragraph and the report.
    strength_name: ClassVar[str]
    loss_name: ClassVar[str]
    score_unit: ClassVar[str]

    name: str
    threshold: float | None = field(default=None, kw_only=True)
    """Once fitted, the output from which a case is called positive, if any is."""

    @property
    def positive_label(self) -> str | None:
        return None

    @property
    def column_names(self) -> list[str]:
        """The table's columns that hold the truth."""
        return [self.name]

    def settings(self) -> Row:
        """The options that define it, for a result's record."""
        return {"target": self.name}

    # Reading and writing tables

    @abstractmethod
    def read(self, table: pd.DataFrame) -> tuple[Indices, NDArray[Any]]:
        """The rows that have a truth, and that truth."""

    def written(self, values: NDArray[Any]) -> NDArray[Any]:
        """Truths or decisions as the table writes them."""
        return values

    def truth_columns(self, truth: NDArray[Any]) -> Row:
        return {self.name: self.written(truth)}

    def columns(self, decisions: NDArray[Any], outputs: Floats, ranking: Floats | None = None) -> Row:
        """The columns of a table of predictions."""
        return {"prediction": self.written(decisions)}

    def describe(self, y: NDArray[Any]) -> str:
        return f"'{self.name}'"

    # Checking and splitting

    @abstractmethod
    def check(self, samples: LabelledRows, pooling: Pooling | None, source: str) -> None:
        """Refuse rows from which this outcome cannot be learnt. `source` names their table."""

    def event_count(self, y: NDArray[Any]) -> int:
        """How many of these cases limit what can be learnt, as in "events per feature"."""
        return len(y)

    def rare_strata(self, samples: LabelledRows, least: int) -> list[str]:
        """The classes that fewer than `least` groups have."""
        return []

    @abstractmethod
    def strata(self, samples: LabelledRows, fold_count: int) -> Indices:
        """For each group, in rising order, the stratum that is to be spread evenly over the folds."""

    def splits(self, samples: LabelledRows, count: int, random: np.random.Generator) -> list[Split]:
        return stratified_splits(samples.groups, self.strata(samples, count), count, random)

    def log_arrangements(self, samples: LabelledRows) -> float:
        """In how many ways the truth could be dealt to the groups. If few, a perfect feature may be luck."""
        return math.lgamma(min(samples.group_count, len(np.unique(samples.y))) + 1)

    @abstractmethod
    def is_ordered_by(self, x: Floats, y: NDArray[Any], least: float) -> NDArray[np.bool_]:
        """The columns whose order agrees with the truth by at least `least`, where 1 is perfectly."""

    # Learning

    @abstractmethod
    def strengths(self, x: Floats, y: NDArray[Any]) -> Floats:
        """How strongly each standardised column is related to the truth."""

    @abstractmethod
    def targets(self, y: NDArray[Any], weights: Floats) -> tuple[NDArray[Any], Calibration]:
        """The truth as learners take it, and what makes their scores comparable between folds."""

    @abstractmethod
    def losses(self, scores: Floats, y: NDArray[Any]) -> Floats:
        """What tuning makes least, for each row. `scores` may have further axes in front."""

    def calibration(self, scores: Floats, samples: LabelledRows) -> Calibration:
        """Fitted to held-out scores."""
        return Calibration()

    def fitted(
        self, samples: LabelledRows, scores: Floats, rule: ThresholdRule | None, pooling: Pooling | None
    ) -> Self:
        """With what `outputs` and `decide` need, from training rows and their held-out scores."""
        return self

    def outputs(self, scores: Floats) -> Floats:
        return scores

    def decide(self, outputs: Floats) -> NDArray[Any]:
        return outputs.reshape(len(outputs))

    def coefficients(self, weights: Floats) -> dict[str, Floats]:
        """Named columns of coefficients, from a linear model's weights for each score."""
        return {"coefficient": weights[0]}

    def pool(self, rows: FeatureRows, how: Pooling, outputs: Floats) -> Floats:
        """The outputs for each patient."""
        return rows.pool(how, outputs)

    @abstractmethod
    def pool_truth(self, samples: LabelledRows, how: Pooling) -> NDArray[Any]: ...

    # Cross-validation

    def ranking(
        self, outputs: Floats, folds: Indices, fitted: Sequence[Self], spreads: Floats
    ) -> Floats | None:
        """Scores that rank cases across folds, if the outputs of different folds do not compare."""
        return None

    @abstractmethod
    def by_chance(self, truth: NDArray[Any], folds: Indices) -> tuple[Floats, NDArray[Any]]:
        """The outputs and decisions of a model without features."""

    @abstractmethod
    def unexplained_variance(self, outputs: Floats, y: NDArray[Any]) -> float:
        """How much the scores vary among cases of the same truth."""

    @abstractmethod
    def doubt(self, metrics: Metrics, chance: Mapping[str, float]) -> str | None:
        """Why the model is not shown to be better than chance, if it is not."""

    # Evaluation

    def predictions(
        self, truth: NDArray[Any], decisions: NDArray[Any], outputs: Floats, ranking: Floats | None
    ) -> Predictions[Self]:
        return Predictions(self, truth, decisions)

    @abstractmethod
    def metrics(self, cases: Predictions[Any], beta: float, seed: int) -> Metrics: ...

    @abstractmethod
    def concordance(self, cases: Predictions[Any]) -> tuple[Any, ...]:
        """The fields of `Shares` for the `concordance_metric`, comparing all these cases."""

    def metrics_by_class(self, cases: Predictions[Any], beta: float, seed: int) -> dict[str, Metrics]:
        return {}

    def findings(self, cases: Predictions[Any]) -> Row:
        """What the JSON holds besides the metrics."""
        return {}

    def cautions(self, cases: Predictions[Any]) -> list[str]:
        """Warnings that the cases go against what the metrics assume."""
        return []

    @abstractmethod
    def errors(self, cases: Predictions[Any]) -> list[Error]:
        """What subgroups are compared by, the plainest first."""

    def peers(self, truth: NDArray[Any]) -> tuple[Indices, Sequence[str | None]]:
        """Within which sets of cases errors are compared: each case's set, and the sets' names."""
        return np.zeros(len(truth), np.intp), [None]


def centred(scores: Floats) -> Floats:
    """Several scores without the constant that they share. A single column stays as it is."""
    if scores.shape[-1] == 1:
        return scores
    return scores - scores.mean(-1, keepdims=True)


def centred_ranks(x: Floats) -> Floats:
    """By column, and 0 where a value is missing."""
    ranks = pd.DataFrame(x).rank().to_numpy()
    return np.nan_to_num(ranks - (np.count_nonzero(~np.isnan(x), axis=0) + 1) / 2)

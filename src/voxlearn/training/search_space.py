"""What the user has chosen about learning, and fitting one candidate of it to a set of training rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NamedTuple, Self, get_args

import numpy as np
import sklearn

from voxlearn.algorithms.arrays import Floats, Indices
from voxlearn.algorithms.column_statistics import distinct_counts
from voxlearn.datasets.class_outcome import balanced_weights
from voxlearn.datasets.dataset import Dataset
from voxlearn.datasets.feature_screening import (
    ReliableFeatures,
    Screening,
    keep_uncorrelated,
    strongest_first,
)
from voxlearn.datasets.fold_steps import (
    FillAndRank,
    FitStep,
    Harmonise,
    Scaling,
    Standardise,
    fit_steps,
    kept_columns,
    narrow_steps,
)
from voxlearn.datasets.outcome import Outcome
from voxlearn.datasets.patient_rows import LabelledRows, Pooling
from voxlearn.metrics.thresholds import ThresholdRule
from voxlearn.runtime.checks import check_choice, check_count
from voxlearn.runtime.errors import InputError, VoxlearnError
from voxlearn.runtime.messages import warn
from voxlearn.tables.columns import matching
from voxlearn.training.learners import FitData, Learner, Setting, find_learners
from voxlearn.training.trained_model import Member

Balance = Literal["none", "weights", "over", "under", "smote"]

_SMOTE_NEIGHBOURS = 5


@dataclass(frozen=True)
class LearningOptions:
    """What is fitted inside each fold.

    Parameters
    ----------
    model
        Any of logistic, linear, cox, coxnet, lasso, lda, qda, bayes, neighbours, svm and forest, or all; in
        Python also any scikit-learn estimator. By default a ridge model and a forest.
    balance
        How classes are balanced: by default with weights.
    scale
        Scale features to normal scores of their ranks, or to z-scores. By default this is tuned.
    select
        Keep this many features, or tune among several numbers. By default all, 64, 16 or 4.
    harmonise
        Remove each site's shift and scale from the features with ComBat. The estimate without it is shown.
    protect
        The covariates whose effect ComBat preserves, such as age. By default those of `columns=`.
    """

    model: tuple[str, ...] = ()
    balance: Balance | None = None
    scale: Scaling | None = None
    select: tuple[int, ...] = ()
    harmonise: Literal["combat"] | None = None
    protect: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.balance is not None:
            check_choice("`balance=`", self.balance, get_args(Balance))
        if self.scale is not None:
            check_choice("`scale=`", self.scale, get_args(Scaling))
        object.__setattr__(self, "protect", _as_tuple(self.protect))
        if self.harmonise is not None:
            check_choice("`harmonise=`", self.harmonise, ["combat"])
        elif self.protect:
            raise InputError("`protect=` needs `harmonise='combat'`.")
        object.__setattr__(self, "model", _as_tuple(self.model))
        object.__setattr__(self, "select", _as_tuple(self.select))
        for count in self.select:
            check_count("`select=`", count)


def _as_tuple(given: Any) -> tuple[Any, ...]:
    if given is None:
        return ()
    if isinstance(given, list | tuple | range | np.ndarray):
        return tuple(given)
    return (given,)


class Variant(NamedTuple):
    """One way to prepare the features for a learner."""

    scaling: Scaling
    feature_count: int | None
    """How many to keep; None is all."""


@dataclass(frozen=True)
class SearchSpace:
    """The candidates that every fold chooses among."""

    outcome: Outcome
    learners: Sequence[Learner]
    options: LearningOptions
    rule: ThresholdRule | None
    """None cuts at the share of positives. For calibrated probabilities that has the best Youden's index,
    and needs no noisy search."""
    pooling: Pooling | None
    harmonising: tuple[FitStep, ...] = ()
    screening: Screening = Screening()
    reliable: ReliableFeatures | None = None

    @classmethod
    def of(
        cls, outcome: Outcome, options: LearningOptions, rule: ThresholdRule, pooling: Pooling | None
    ) -> Self:
        if options.balance not in (None, *outcome.balances):
            raise InputError(f"`balance=` needs classes, and '{outcome.name}' holds none.")
        if rule.is_given and outcome.positive_label is None:
            raise InputError(
                "A threshold needs two classes. Name one to tell from the rest with `positive=`."
            )
        if rule.is_fixed and not 0 < float(rule.threshold or 0) < 1:
            raise InputError(f"`threshold=` is a probability between 0 and 1; got {rule.threshold}.")
        learners = find_learners(options.model, outcome.task)
        return cls(outcome, learners, options, rule if rule.is_given or pooling else None, pooling)

    @property
    def balance(self) -> str:
        return self.options.balance or self.outcome.balances[0]

    def steps(self, scaling: Scaling) -> list[FitStep]:
        """What is fitted to a fold's features, in order. Each candidate then keeps the strongest of them."""
        steps = list(self.harmonising)
        if self.reliable:
            steps.append(self.reliable)
        steps += [partial(FillAndRank.fit, scaling=scaling), Standardise.fit]
        if limit := self.screening.max_correlation:
            steps.append(partial(keep_uncorrelated, outcome=self.outcome, limit=limit))
        return steps

    def variants(self, learner: Learner, feature_count: int) -> list[Variant]:
        """The scalings and numbers of features to try, the usual one first."""
        if learner.columns:
            feature_count = len(learner.columns)
        wanted = sorted(self.options.select, reverse=True) or learner.feature_counts
        counts = dict.fromkeys(count if count and count < feature_count else None for count in wanted)
        scalings = [self.options.scale] if self.options.scale else learner.scalings
        return [Variant(scaling, count) for scaling in scalings for count in counts]

    def harmonised(self, dataset: Dataset, names: Sequence[str]) -> Self:
        """With any ComBat for these features. It leaves clinical columns and those of two values alone."""
        if not self.options.harmonise:
            return self
        protected = matching(dataset.table, self.options.protect, "`protect=`") or dataset.clinical
        if strangers := [name for name in protected if name not in dataset.schema.features.names]:
            raise InputError(
                f"`protect=` takes features, which every new case has, and '{strangers[0]}' is none. "
                "Add a clinical column with `columns=`. The target can never be protected."
            )
        columns = dataset.columns_of(names)
        is_changed = distinct_counts(dataset.samples.x)[columns] > 2
        is_changed &= ~np.isin(columns, dataset.columns_of([*protected, *dataset.clinical]))
        if not is_changed.any():
            return self
        covariates = np.flatnonzero(np.isin(columns, dataset.columns_of(protected)))
        fit = partial(Harmonise.fit, columns=np.flatnonzero(is_changed), protected=covariates)
        return replace(self, harmonising=(fit,))

    def for_features(self, dataset: Dataset, names: Sequence[str]) -> Self:
        """For the samples with only these features."""
        self.screening.check_width(len(dataset.columns_of(names)))
        space = self._with_twins(dataset, names)
        if self.screening.min_icc is None:
            return space
        return replace(space, reliable=ReliableFeatures.of(self.screening, dataset, names))

    def _with_twins(self, dataset: Dataset, names: Sequence[str]) -> Self:
        """If these include both shape and texture or intensity, give the default learners twins on shape.

        Texture and intensity outnumber shape and margin three to one, are mostly redundant, and change with
        the scanner. The twins give shape and margin half the weight, and are dropped where clearly worse.
        """
        columns = dataset.columns_of(names)
        is_measured = np.isin(columns, dataset.columns_of(dataset.measured.features))
        is_bound = np.isin(columns, dataset.columns_of(dataset.measured.scanner_bound()))
        if self.options.model or not is_bound.any() or not (is_measured & ~is_bound).any():
            return self
        twins = [
            replace(
                learner,
                name=f"{learner.name} on shape",
                title=f"{learner.title} without texture and intensity",
                columns=np.flatnonzero(~is_bound).tolist(),
            )
            for learner in self.learners
        ]
        return replace(self, learners=[*self.learners, *twins])


class PreparedFold:
    """Training rows after the steps, which all candidates of one scaling share. It sees no other rows."""

    def __init__(self, training: LabelledRows, space: SearchSpace, seed: int, scaling: Scaling) -> None:
        self._space, self._seed, self._scaling = space, seed, scaling
        self._steps, prepared = fit_steps(space.steps(scaling), training)
        self._columns = kept_columns(self._steps, training.x.shape[1])
        if not len(self._columns):
            raise InputError("No feature varies inside a training fold. Add features or patients.")
        self._strongest = strongest_first(prepared, space.outcome)
        self._x, self._y = _balanced(prepared.x, prepared.y, space.balance, seed)

    def fit(
        self, learner: Learner, feature_count: int | None, settings: Sequence[Setting], *, is_final: bool
    ) -> list[Member]:
        """One member for each setting. All share their steps and calibration."""
        strongest = self._strongest
        if learner.columns and (allowed := np.isin(self._columns[strongest], learner.columns)).any():
            strongest = strongest[allowed]
        kept = np.sort(strongest[:feature_count])
        weights = np.ones(len(self._y))
        if self._space.balance == "weights" and learner.takes_weights:
            weights = balanced_weights(self._y)
        y, calibration = self._space.outcome.targets(self._y, weights)
        try:
            with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
                predictors = learner.fit(
                    FitData(self._x[:, kept], y, weights, self._seed, is_final), settings
                )
        except VoxlearnError:
            raise
        except ValueError as error:
            raise InputError(
                f"The model {learner.name} cannot be fitted to a training fold: {error}"
            ) from error
        steps = narrow_steps(self._steps, kept)
        common = {"scaling": self._scaling, "features": len(kept)}
        return [
            Member(learner.name, common | setting, steps, predictor, calibration)
            for setting, predictor in zip(settings, predictors, strict=True)
        ]


def _balanced(x: Floats, classes: Indices, balance: str, seed: int) -> tuple[Floats, Indices]:
    """The rows after over-sampling, under-sampling or SMOTE. The other choices leave them alone."""
    if balance in ("none", "weights"):
        return x, classes
    from imblearn.over_sampling import SMOTE, RandomOverSampler
    from imblearn.under_sampling import RandomUnderSampler

    if balance == "smote":
        neighbours = min(_SMOTE_NEIGHBOURS, int(np.bincount(classes).min()) - 1)
        if neighbours < _SMOTE_NEIGHBOURS:
            warn(
                f"SMOTE used fewer neighbours than its usual {_SMOTE_NEIGHBOURS}, "
                "because the rarest class has so few rows inside the training folds."
            )
        if neighbours:
            grown, classes = SMOTE(k_neighbors=neighbours, random_state=seed).fit_resample(x, classes)
            return _with_whole_categories(grown, classes, len(x)), classes
    sampler = RandomUnderSampler if balance == "under" else RandomOverSampler
    return sampler(random_state=seed).fit_resample(x, classes)


def _with_whole_categories(x: Floats, classes: Indices, real_count: int) -> Floats:
    """Give each made-up row the categories of the nearest real row of its class, instead of a blend."""
    from sklearn.metrics import pairwise_distances_argmin

    indicators = np.flatnonzero(distinct_counts(x[:real_count]) <= 3)  # no, yes, and a median for the gaps
    if not indicators.size:
        return x
    for code in np.unique(classes[real_count:]):
        real = np.flatnonzero(classes[:real_count] == code)
        made = real_count + np.flatnonzero(classes[real_count:] == code)
        nearest = real[pairwise_distances_argmin(x[made], x[real])]
        x[np.ix_(made, indicators)] = x[np.ix_(nearest, indicators)]
    return x

"""What the user has chosen about learning. It is the same in every fold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self, get_args

import numpy as np

from voxlearn.metrics.thresholds import ThresholdRule
from voxlearn.runtime.checks import check_choice, check_count
from voxlearn.training.learning.learners import Learner
from voxlearn.training.learning.pooling import Pooling
from voxlearn.training.learning.preparation import Scaling

Balance = Literal["none", "weights", "over", "under", "smote"]


@dataclass(frozen=True)
class LearningOptions:
    """What is fitted inside each fold.

    Parameters
    ----------
    model
        Any of logistic, linear, lasso, lda, qda, bayes, neighbours, svm and forest, or all; in Python also
        any scikit-learn estimator. By default a ridge model and a forest.
    balance
        How classes are balanced: by default with weights.
    scale
        Scale features to normal scores of their ranks, or to z-scores. By default this is tuned.
    select
        Keep this many features, or tune among several numbers. By default all, 64, 16 or 4.
    """

    model: tuple[str, ...] = ()
    balance: Balance | None = None
    scale: Scaling | None = None
    select: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        if self.balance is not None:
            check_choice("`balance=`", self.balance, get_args(Balance))
        if self.scale is not None:
            check_choice("`scale=`", self.scale, get_args(Scaling))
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
class Recipe:
    learners: Sequence[Learner]
    is_default: bool
    """The user named no model."""
    balance: Balance
    scale: Scaling | None
    select: Sequence[int]
    pooling: Pooling | None
    positive: int | None
    rule: ThresholdRule

    @property
    def cuts_at_prevalence(self) -> bool:
        """For calibrated probabilities that cut has the best Youden's index, and needs no noisy search."""
        return not (self.rule.is_given or self.pooling)

    def with_shape_models(self, columns: Sequence[int]) -> Self:
        """Give each learner a twin that sees only the features of shape and margin.

        Texture and intensity outnumber those three to one, are mostly redundant, and change with the scanner.
        The twins give shape and margin half the weight, and are dropped where they are clearly worse.
        """
        twins = [
            replace(
                learner,
                name=f"{learner.name} on shape",
                title=f"{learner.title} without texture and intensity",
                columns=columns,
            )
            for learner in self.learners
        ]
        return replace(self, learners=[*self.learners, *twins])

    def variants(self, learner: Learner, feature_count: int) -> list[Variant]:
        """The scalings and numbers of features to try, the usual one first."""
        feature_count = len(learner.columns or ()) or feature_count
        wanted = sorted(self.select, reverse=True) or learner.feature_counts
        counts = dict.fromkeys(count if count and count < feature_count else None for count in wanted)
        scalings = [self.scale] if self.scale else learner.scalings
        return [Variant(scaling, count) for scaling in scalings for count in counts]

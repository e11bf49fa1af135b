"""Fitting candidates to one set of training rows, whose preparation is worked out once for all of them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import sklearn
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Floats, Indices
from voxlearn.runtime.errors import InputError, VoxlearnError
from voxlearn.runtime.messages import warn
from voxlearn.training.learning.ensemble import Calibration, Member
from voxlearn.training.learning.learners import Learner, Setting, TrainingSet
from voxlearn.training.learning.preparation import Preparation, Scaling
from voxlearn.training.learning.recipe import Balance, Variant
from voxlearn.training.learning.samples import Samples, balanced_weights

_SMOTE_NEIGHBOURS = 5


class _Prepared(NamedTuple):
    preparation: Preparation
    x: Floats
    y: NDArray[Any]
    ranking: Indices
    """The prepared columns, by falling strength of their relation to the target."""


class Fitter:
    """Sees only training rows, so nothing that it fits can have learnt from any others."""

    def __init__(self, samples: Samples, balance: Balance, seed: int, *, is_final: bool) -> None:
        self._samples, self._balance, self._seed, self._is_final = samples, balance, seed, is_final
        self._prepared: dict[Scaling, _Prepared] = {}

    def fit(self, learner: Learner, variant: Variant, settings: Sequence[Setting]) -> list[Member]:
        """One member for each setting. All share one preparation and calibration."""
        if variant.scaling not in self._prepared:
            self._prepared[variant.scaling] = self._prepare(variant.scaling)
        preparation, x, y, ranking = self._prepared[variant.scaling]
        if learner.columns and (allowed := np.isin(preparation.columns[ranking], learner.columns)).any():
            ranking = ranking[allowed]
        kept = np.sort(ranking[: variant.feature_count])
        training, calibration = self._training_set(x[:, kept], y, learner.takes_weights)
        try:
            with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
                predictors = learner.fit(training, settings)
        except VoxlearnError:
            raise
        except ValueError as error:
            raise InputError(
                f"The model {learner.name} cannot be fitted to a training fold: {error}"
            ) from error
        preparation, common = preparation.keep(kept), {"scaling": variant.scaling, "features": len(kept)}
        return [
            Member(learner.name, common | setting, preparation, predictor, calibration)
            for setting, predictor in zip(settings, predictors, strict=True)
        ]

    def _prepare(self, scaling: Scaling) -> _Prepared:
        y, class_count = self._samples.y, self._samples.class_count
        preparation, x = Preparation.fit_apply(self._samples.x, scaling)
        if not len(preparation.columns):
            raise InputError("No feature varies inside a training fold. Add features or patients.")
        if class_count:  # the variance between classes ranks standardised columns as ANOVA's F does
            strengths = (1 / np.bincount(y)) @ np.square(np.eye(class_count)[y].T @ x)
        else:
            strengths = np.abs((y - y.mean()) @ x)
        # Rounded, so that a change of units cannot reorder features that are equally strong.
        ranking = np.argsort(-np.round(strengths / (strengths.max() or 1), 10), kind="stable")
        return _Prepared(preparation, *_resample(x, y, self._balance, self._seed), ranking)

    def _training_set(
        self, x: Floats, y: NDArray[Any], takes_weights: bool
    ) -> tuple[TrainingSet, Calibration]:
        """The set, and what takes its scores back to the target's units or to equally common classes."""
        class_count = self._samples.class_count
        weights = balanced_weights(y) if self._balance == "weights" and takes_weights else np.ones(len(y))
        if class_count:
            back = Calibration(1.0, -np.log(np.bincount(y, weights) / len(y)))
        else:
            back = Calibration(float(y.std()) or 1.0, np.array([y.mean()]))
            y = (y - back.offsets) / back.slope
        return TrainingSet(x, y, weights, class_count, self._seed, self._is_final), back


def _resample(x: Floats, classes: Indices, balance: Balance, seed: int) -> tuple[Floats, Indices]:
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
            return SMOTE(k_neighbors=neighbours, random_state=seed).fit_resample(x, classes)
    sampler = RandomUnderSampler if balance == "under" else RandomOverSampler
    return sampler(random_state=seed).fit_resample(x, classes)

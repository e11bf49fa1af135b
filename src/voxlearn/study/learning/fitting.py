"""Fitting candidates to one set of training rows, whose preparation is worked out once for all of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import sklearn

from voxlearn.runtime.errors import InputError, VoxlearnError
from voxlearn.study.learning.balancing import Balance, resample
from voxlearn.study.learning.ensemble import Calibration, Member
from voxlearn.study.learning.learners import Learner, Lesson, Setting
from voxlearn.study.learning.preparation import Preparation, Scaling
from voxlearn.study.learning.samples import Floats, Indices, Samples, balanced_weights


@dataclass(frozen=True)
class _Prepared:
    preparation: Preparation
    x: Floats
    y: Floats | Indices
    ranking: Indices
    """The prepared columns, by falling strength of their relation to the target."""


class Workbench:
    """Sees only training rows, so nothing that it fits can have learnt from any others."""

    def __init__(self, samples: Samples, balance: Balance, seed: int, *, is_final: bool) -> None:
        self._samples, self._balance, self._seed, self._is_final = samples, balance, seed, is_final
        self._prepared: dict[Scaling, _Prepared] = {}

    def fit(
        self, learner: Learner, scaling: Scaling, count: int | None, settings: Sequence[Setting]
    ) -> list[Member]:
        """One member for each setting. All share one preparation."""
        if scaling not in self._prepared:
            self._prepared[scaling] = self._prepare(scaling)
        prepared = self._prepared[scaling]
        allowed = np.isin(prepared.preparation.columns[prepared.ranking], learner.columns or ())
        kept = np.sort((prepared.ranking[allowed] if allowed.any() else prepared.ranking)[:count])
        lesson, calibration = self._lesson(prepared.x[:, kept], prepared.y, learner.takes_weights)
        try:
            with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
                fitted = learner.fit(lesson, settings)
        except VoxlearnError:
            raise
        except ValueError as error:
            raise InputError(
                f"The model {learner.name} cannot be fitted to a training fold: {error}"
            ) from error
        preparation = prepared.preparation.keep(kept)
        common = {"scaling": scaling, "features": len(kept)}
        return [
            Member(learner.name, common | setting, preparation, predictor, calibration)
            for setting, predictor in zip(settings, fitted, strict=True)
        ]

    def _prepare(self, scaling: Scaling) -> _Prepared:
        samples = self._samples
        preparation = Preparation.fit(samples.x, scaling)
        if not len(preparation.columns):
            raise InputError("No feature varies inside a training fold. Add features or patients.")
        x = preparation.apply(samples.x)
        if not samples.class_count:
            return _Prepared(preparation, x, samples.y, _ranked(np.abs((samples.y - samples.y.mean()) @ x)))
        sums = np.eye(samples.class_count)[samples.y].T @ x
        between_classes = (1 / np.bincount(samples.y)) @ np.square(sums)  # ranks as ANOVA's F does
        return _Prepared(
            preparation, *resample(x, samples.y, self._balance, self._seed), _ranked(between_classes)
        )

    def _lesson(self, x: Floats, y: Floats | Indices, takes_weights: bool) -> tuple[Lesson, Calibration]:
        """The lesson, and what takes its scores back to the target's units or to equally common classes."""
        class_count, weights = self._samples.class_count, np.ones(len(y))
        if class_count:
            classes = y.astype(np.intp)
            weights = balanced_weights(classes) if self._balance == "weights" and takes_weights else weights
            back = Calibration(1.0, -np.log(np.bincount(classes, weights) / len(y)))
        else:
            back = Calibration(float(y.std()) or 1.0, np.array([y.mean()]))
            y = (y - back.offsets) / back.slope
        return Lesson(x, y, weights, class_count, self._seed, self._is_final), back


def _ranked(strengths: Floats) -> Indices:
    """Rounded first, so that a change of units cannot reorder features that are equally strong."""
    return np.argsort(-np.round(strengths / (strengths.max() or 1), 10), kind="stable")

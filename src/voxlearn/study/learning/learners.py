"""The candidate models. Each fits all its settings in one call, to share the work between them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.linear_model import Lasso, LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.validation import has_fit_parameter

from voxlearn.algorithms.supervised.forest import Forest
from voxlearn.algorithms.supervised.linear import logistic_path, ridge_path
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.memory import require_memory
from voxlearn.study.learning import predictors
from voxlearn.study.learning.predictors import Linear, Predictor, per_class
from voxlearn.study.learning.preparation import Scaling
from voxlearn.study.learning.samples import Floats

Setting = dict[str, Any]

FINAL_TREES = 200
TRIAL_TREES = 40


@dataclass(frozen=True)
class Lesson:
    """Prepared training rows. Quantities are standardised."""

    x: Floats
    y: NDArray[Any]
    weights: Floats
    class_count: int
    seed: int
    is_final: bool
    """False in the inner folds, whose models only serve to compare settings."""

    def targets(self) -> Floats:
        return np.eye(self.class_count)[self.y] if self.class_count else self.y[:, None]


@dataclass(frozen=True)
class Learner:
    name: str
    title: str
    fit: Callable[[Lesson, Sequence[Setting]], Sequence[Predictor]]
    settings: Sequence[Setting]
    """The most regularised first."""
    scalings: Sequence[Scaling] = ("rank",)
    counts: Sequence[int | None] = (None, 64, 16, 4)
    """How many features to keep; None is all. The first scaling and count hold unless clearly beaten."""
    takes_weights: bool = False
    gives_log_odds: bool = False
    """Its scores need no calibration before its settings are compared."""
    columns: Sequence[int] | None = None
    """The only features that it may use."""


def _logistic(lesson: Lesson, settings: Sequence[Setting]) -> list[Predictor]:
    path = logistic_path(lesson.x, lesson.y, lesson.weights, [setting["penalty"] for setting in settings])
    return list(map(Linear, *path))


def _ridge(lesson: Lesson, settings: Sequence[Setting]) -> list[Predictor]:
    return list(map(Linear, *ridge_path(lesson.x, lesson.y, [setting["penalty"] for setting in settings])))


def _lasso(lesson: Lesson, settings: Sequence[Setting]) -> list[Predictor]:
    common = {"warm_start": True, "tol": 1e-3, "random_state": lesson.seed}
    logistic, linear = LogisticRegression(l1_ratio=1, solver="saga", **common), Lasso(**common)
    fitted = []
    for penalty in (setting["penalty"] for setting in settings):
        if lesson.class_count:
            model = logistic.set_params(C=1 / penalty / len(lesson.y))
        else:
            model = linear.set_params(alpha=penalty)
        fitted.append(_linear(model.fit(lesson.x, lesson.y, sample_weight=lesson.weights), lesson))
    return fitted


def _lda(lesson: Lesson, settings: Sequence[Setting]) -> list[Predictor]:
    models = (LinearDiscriminantAnalysis(solver="lsqr", **setting) for setting in settings)
    return [_linear(model.fit(lesson.x, lesson.y), lesson) for model in models]


def _linear(model: Any, lesson: Lesson) -> Predictor:
    coefficients, intercepts = np.array(model.coef_, ndmin=2), np.array(model.intercept_, ndmin=1)
    if lesson.class_count:
        return Linear(per_class(coefficients.T).T, per_class(intercepts))
    return Linear(coefficients, intercepts)


def _qda(lesson: Lesson, settings: Sequence[Setting]) -> list[Predictor]:
    fitted: list[Predictor] = []
    for setting in settings:
        model = QuadraticDiscriminantAnalysis(solver="eigen", tol=0, **setting).fit(lesson.x, lesson.y)
        variances = np.array(model.scalings_)
        whitenings = np.array(model.rotations_) / np.sqrt(variances)[:, None]
        constants = np.log(model.priors_) - np.log(variances).sum(1) / 2
        fitted.append(predictors.Gaussian(model.means_, whitenings, constants))
    return fitted


def _bayes(lesson: Lesson, settings: Sequence[Setting]) -> list[Predictor]:
    fitted: list[Predictor] = []
    for setting in settings:
        model = GaussianNB(**setting).fit(lesson.x, lesson.y)
        constants = np.log(model.class_prior_) - np.log(model.var_).sum(1) / 2
        fitted.append(predictors.Gaussian(model.theta_, model.var_**-0.5, constants))
    return fitted


def _neighbours(lesson: Lesson, settings: Sequence[Setting]) -> list[Predictor]:
    counts = (min(setting["neighbours"], (len(lesson.x) + 1) // 2) for setting in settings)
    return list(map(partial(predictors.Neighbours, lesson.x, lesson.targets()), counts))


def _svm(lesson: Lesson, settings: Sequence[Setting]) -> list[Predictor]:
    """Each class against the rest, on one matrix of distances."""
    x, is_pair = lesson.x, lesson.class_count == 2
    require_memory(32 * len(x) ** 2, purpose=f"An SVM on {len(x):,} rows", instead="Choose another --model.")
    distances = predictors.squared_distances(x, x)
    targets = lesson.targets()[:, 1:] if is_pair else lesson.targets()
    fitted: list[Predictor] = []
    for setting in settings:
        gamma = setting["gamma"] / x.shape[1]
        similarities = np.exp(-gamma * distances)
        weights, intercepts = np.zeros(targets.shape), np.zeros(targets.shape[1])
        for output, target in enumerate(targets.T):
            model = (SVC if lesson.class_count else SVR)(kernel="precomputed", C=setting["C"])
            model.fit(similarities, target, sample_weight=lesson.weights)
            weights[model.support_, output], intercepts[output] = model.dual_coef_[0], model.intercept_[0]
        if is_pair:
            weights, intercepts = per_class(weights), per_class(intercepts)
        supports = weights.any(1)
        fitted.append(predictors.SupportVectors(x[supports], weights[supports], intercepts, gamma))
    return fitted


def _forest(lesson: Lesson, _settings: Sequence[Setting]) -> list[Predictor]:
    """Breiman's forest. Bagging the trees here is three times as fast on small tables.

    The squared error of class indicators is Gini's impurity, so one kind of tree serves both tasks.
    Leaves of a few rows give steadier probabilities than pure ones.
    """
    x, targets, rows = np.asfortranarray(lesson.x, np.float32), lesson.targets(), len(lesson.x)
    tried, leaf = ("sqrt", 3) if lesson.class_count else (1 / 3, 5)
    rules = {"max_features": tried, "min_samples_leaf": min(leaf, 1 + rows // 15)}
    draws = min(rows, int(40 * np.sqrt(rows)))  # past 1,600 rows, a part of them grows as good a tree
    random = np.random.RandomState(lesson.seed)
    chances = lesson.weights / lesson.weights.sum()
    trees = [
        DecisionTreeRegressor(random_state=random, **rules).fit(
            x, targets, random.multinomial(draws, chances).astype(np.float64), check_input=False
        )
        for _ in range(FINAL_TREES if lesson.is_final else TRIAL_TREES)
    ]
    return [predictors.Trees(Forest.from_trees(trees))]


def _foreign(estimator: Any, lesson: Lesson, _settings: Sequence[Setting]) -> list[Predictor]:
    model = clone(estimator)
    unseeded = [
        name for name, value in model.get_params().items() if "random_state" in name and value is None
    ]
    model.set_params(**dict.fromkeys(unseeded, lesson.seed))
    weights = {"sample_weight": lesson.weights} if np.ptp(lesson.weights) else {}
    model.fit(lesson.x, lesson.y, **weights)
    return [predictors.Foreign(model, lesson.class_count)]


def _grid(**values: Sequence[Any]) -> list[Setting]:
    return [dict(zip(values, combination, strict=True)) for combination in product(*values.values())]


def _penalties(first: float, last: float) -> list[Setting]:
    """From 10 ** first down to 10 ** last, in half decades."""
    return _grid(penalty=[float(f"{10**power:.3g}") for power in np.arange(first, last - 0.1, -0.5)])


_LINEAR: dict[str, Any] = {"scalings": ("rank", "zscore"), "takes_weights": True, "gives_log_odds": True}
_FOR_BOTH = [
    Learner("neighbours", "nearest neighbours", _neighbours, _grid(neighbours=[45, 25, 15, 9, 5, 3])),
    Learner("svm", "a radial-basis SVM", _svm, _grid(gamma=[0.25, 1], C=[0.3, 3, 30]), takes_weights=True),
    Learner("forest", "a random forest", _forest, [{}], counts=[None], takes_weights=True),
]
_CLASSIFIERS = [
    Learner("logistic", "ridge logistic regression", _logistic, _penalties(1.5, -3.5), **_LINEAR),
    Learner("lasso", "lasso logistic regression", _lasso, _penalties(-1, -3), counts=[None], **_LINEAR),
    Learner(
        "lda", "linear discriminant analysis", _lda, _grid(shrinkage=[0.9, 0.5, 0.1]), counts=[256, 16, 4]
    ),
    Learner(
        "qda", "quadratic discriminant analysis", _qda, _grid(shrinkage=[0.9, 0.5, 0.1]), counts=[64, 16, 4]
    ),
    Learner("bayes", "Gaussian naive Bayes", _bayes, _grid(var_smoothing=[1, 0.1, 0.01])),
    *_FOR_BOTH,
]
_REGRESSORS = [
    Learner("linear", "ridge regression", _ridge, _penalties(3, -6), **_LINEAR),
    Learner("lasso", "lasso regression", _lasso, _penalties(-0.5, -3.5), counts=[None], **_LINEAR),
    *_FOR_BOTH,
]
_OTHER_NAMES = {"knn": "neighbours", "neighbors": "neighbours", "rf": "forest", "nb": "bayes"}


def find_learners(models: Sequence[Any], has_classes: bool) -> list[Learner]:
    """The learners for names, "all" and estimators; for none, a ridge model and a forest."""
    known = {learner.name: learner for learner in (_CLASSIFIERS if has_classes else _REGRESSORS)}
    found: dict[str, Learner] = {}
    for model in models or [next(iter(known)), "forest"]:
        if not isinstance(model, str):
            learner = _own_learner(model, has_classes, found)
            found[learner.name] = learner
        elif model == "all":
            found |= known
        elif (name := _OTHER_NAMES.get(model.lower(), model.lower())) in known:
            found[name] = known[name]
        else:
            task = "classes" if has_classes else "a measured target"
            raise InputError(f"For {task}, --model must be all or among {', '.join(known)}; got {model!r}.")
    return list(found.values())


def _own_learner(estimator: Any, has_classes: bool, taken: dict[str, Learner]) -> Learner:
    name = type(estimator).__name__
    if not hasattr(estimator, "get_params") or (is_regressor if has_classes else is_classifier)(estimator):
        kind = "classifier" if has_classes else "regressor"
        raise InputError(f"This target needs a model's name or a scikit-learn {kind}; got a {name}.")
    name += f" {len(taken) + 1}" if name in taken else ""
    takes_weights = has_fit_parameter(estimator, "sample_weight")
    return Learner(name, name, partial(_foreign, estimator), [{}], ["zscore"], [None], takes_weights)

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
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.validation import has_fit_parameter

from voxlearn.algorithms import linear_models as linear
from voxlearn.algorithms.arrays import Floats
from voxlearn.algorithms.column_statistics import squared_distances
from voxlearn.algorithms.forests import Forest
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.memory import require_memory
from voxlearn.training.learning import predictors
from voxlearn.training.learning.predictors import Linear, Predictor, per_class
from voxlearn.training.learning.preparation import Scaling

Setting = dict[str, Any]

_FINAL_TREES, _TRIAL_TREES = 200, 40


@dataclass(frozen=True)
class TrainingSet:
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
    """A kind of model, and the candidates that the search tries for it."""

    name: str
    title: str
    fit: Callable[[TrainingSet, Sequence[Setting]], Sequence[Predictor]]
    settings: Sequence[Setting]
    """The most regularised first."""
    scalings: Sequence[Scaling] = ("rank",)
    feature_counts: Sequence[int | None] = (None, 64, 16, 4)
    """How many features to keep; None is all. The first scaling and count hold unless clearly beaten."""
    takes_weights: bool = False
    gives_log_odds: bool = False
    """Its scores need no calibration before its settings are compared."""
    columns: Sequence[int] | None = None
    """The only features that it may use."""


def _ridge(data: TrainingSet, settings: Sequence[Setting]) -> list[Predictor]:
    penalties = [setting["penalty"] for setting in settings]
    if data.class_count:
        return list(map(Linear, *linear.logistic_ridge_path(data.x, data.y, data.weights, penalties)))
    return list(map(Linear, *linear.ridge_path(data.x, data.y, penalties)))


def _lasso(data: TrainingSet, settings: Sequence[Setting]) -> list[Predictor]:
    """The loss settles long before the coefficients of correlated features, and a final fit reports them."""
    penalties = [setting["penalty"] for setting in settings]
    tol = 1e-13 if data.is_final else linear.TOLERANCE
    if data.class_count:
        return list(map(Linear, *linear.logistic_lasso_path(data.x, data.y, data.weights, penalties, tol)))
    return list(map(Linear, *linear.lasso_path(data.x, data.y, penalties, tol)))


def _lda(data: TrainingSet, settings: Sequence[Setting]) -> list[Predictor]:
    models = (
        LinearDiscriminantAnalysis(solver="lsqr", **setting).fit(data.x, data.y) for setting in settings
    )
    return [Linear(per_class(model.coef_.T).T, per_class(model.intercept_)) for model in models]


def _qda(data: TrainingSet, settings: Sequence[Setting]) -> list[Predictor]:
    fitted: list[Predictor] = []
    for setting in settings:
        model = QuadraticDiscriminantAnalysis(solver="eigen", tol=0, **setting).fit(data.x, data.y)
        variances = np.array(model.scalings_)
        whitenings = np.array(model.rotations_) / np.sqrt(variances)[:, None]
        constants = np.log(model.priors_) - np.log(variances).sum(1) / 2
        fitted.append(predictors.Gaussian(model.means_, whitenings, constants))
    return fitted


def _bayes(data: TrainingSet, settings: Sequence[Setting]) -> list[Predictor]:
    fitted: list[Predictor] = []
    for setting in settings:
        model = GaussianNB(**setting).fit(data.x, data.y)
        constants = np.log(model.class_prior_) - np.log(model.var_).sum(1) / 2
        fitted.append(predictors.Gaussian(model.theta_, model.var_**-0.5, constants))
    return fitted


def _neighbours(data: TrainingSet, settings: Sequence[Setting]) -> list[Predictor]:
    counts = (min(setting["neighbours"], (len(data.x) + 1) // 2) for setting in settings)
    return list(map(partial(predictors.Neighbours, data.x, data.targets()), counts))


def _svm(data: TrainingSet, settings: Sequence[Setting]) -> list[Predictor]:
    """Each class against the rest, on one matrix of distances."""
    x, is_pair = data.x, data.class_count == 2
    require_memory(32 * len(x) ** 2, purpose=f"An SVM on {len(x):,} rows", instead="Choose another --model.")
    distances = squared_distances(x, x)
    targets = data.targets()[:, 1:] if is_pair else data.targets()
    fitted: list[Predictor] = []
    for setting in settings:
        gamma = setting["gamma"] / x.shape[1]
        similarities = np.exp(-gamma * distances)
        weights, intercepts = np.zeros(targets.shape), np.zeros(targets.shape[1])
        for output, target in enumerate(targets.T):
            model = (SVC if data.class_count else SVR)(kernel="precomputed", C=setting["C"])
            model.fit(similarities, target, sample_weight=data.weights)
            weights[model.support_, output], intercepts[output] = model.dual_coef_[0], model.intercept_[0]
        if is_pair:
            weights, intercepts = per_class(weights), per_class(intercepts)
        supports = weights.any(1)
        fitted.append(predictors.SupportVectors(x[supports], weights[supports], intercepts, gamma))
    return fitted


def _forest(data: TrainingSet, _settings: Sequence[Setting]) -> list[Predictor]:
    """Breiman's forest. On small tables, bagging the trees here is three times as fast as scikit-learn's.

    The squared error of class indicators is Gini's impurity, so one kind of tree serves both tasks.
    Leaves of a few rows give steadier probabilities than pure ones.
    """
    x, targets, rows = np.asfortranarray(data.x, np.float32), data.targets(), len(data.x)
    tried, leaf = ("sqrt", 3) if data.class_count else (1 / 3, 5)
    rules = {"max_features": tried, "min_samples_leaf": min(leaf, 1 + rows // 15)}
    draws = min(rows, int(40 * np.sqrt(rows)))  # past 1,600 rows, a part of them grows as good a tree
    random = np.random.RandomState(data.seed)
    chances = data.weights / data.weights.sum()
    trees = [
        DecisionTreeRegressor(random_state=random, **rules).fit(
            x, targets, random.multinomial(draws, chances).astype(np.float64), check_input=False
        )
        for _ in range(_FINAL_TREES if data.is_final else _TRIAL_TREES)
    ]
    return [predictors.Trees(Forest.from_trees(trees))]


def _user_estimator(estimator: Any, data: TrainingSet, _settings: Sequence[Setting]) -> list[Predictor]:
    model = clone(estimator)
    unseeded = [
        name for name, value in model.get_params().items() if "random_state" in name and value is None
    ]
    model.set_params(**dict.fromkeys(unseeded, data.seed))
    weights = {"sample_weight": data.weights} if np.ptp(data.weights) else {}
    model.fit(data.x, data.y, **weights)
    return [predictors.UserEstimator(model, data.class_count)]


def _grid(**values: Sequence[Any]) -> list[Setting]:
    return [dict(zip(values, combination, strict=True)) for combination in product(*values.values())]


def _penalties(first: float, last: float) -> list[Setting]:
    """From 10 ** first down to 10 ** last, in half decades."""
    return _grid(penalty=[float(f"{10**power:.3g}") for power in np.arange(first, last - 0.1, -0.5)])


_RIDGE: dict[str, Any] = {"scalings": ("rank", "zscore"), "takes_weights": True, "gives_log_odds": True}
_LASSO: dict[str, Any] = _RIDGE | {"feature_counts": [None]}
_FOR_BOTH = [
    Learner("neighbours", "nearest neighbours", _neighbours, _grid(neighbours=[45, 25, 15, 9, 5, 3])),
    Learner("svm", "a radial-basis SVM", _svm, _grid(gamma=[0.25, 1], C=[0.3, 3, 30]), takes_weights=True),
    Learner("forest", "a random forest", _forest, [{}], feature_counts=[None], takes_weights=True),
]
_SHRINKAGES = _grid(shrinkage=[0.9, 0.5, 0.1])
_CLASSIFIERS = [
    Learner("logistic", "ridge logistic regression", _ridge, _penalties(1.5, -3.5), **_RIDGE),
    Learner("lasso", "lasso logistic regression", _lasso, _penalties(-1, -3), **_LASSO),
    Learner("lda", "linear discriminant analysis", _lda, _SHRINKAGES, feature_counts=[256, 16, 4]),
    Learner("qda", "quadratic discriminant analysis", _qda, _SHRINKAGES, feature_counts=[64, 16, 4]),
    Learner("bayes", "Gaussian naive Bayes", _bayes, _grid(var_smoothing=[1, 0.1, 0.01])),
    *_FOR_BOTH,
]
_REGRESSORS = [
    Learner("linear", "ridge regression", _ridge, _penalties(3, -6), **_RIDGE),
    Learner("lasso", "lasso regression", _lasso, _penalties(-0.5, -3.5), **_LASSO),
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
    is_estimator = hasattr(estimator, "get_params") and not isinstance(estimator, type)
    if not is_estimator or (is_regressor if has_classes else is_classifier)(estimator):
        kind = "classifier" if has_classes else "regressor"
        raise InputError(f"This target needs a model's name or a scikit-learn {kind}; got a {name}.")
    name += f" {len(taken) + 1}" if name in taken else ""
    takes_weights = has_fit_parameter(estimator, "sample_weight")
    return Learner(name, name, partial(_user_estimator, estimator), [{}], ["zscore"], [None], takes_weights)

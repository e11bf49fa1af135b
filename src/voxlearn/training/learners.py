"""The candidate models. Each fits all its settings in one call, to share the work between them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.covariance import empirical_covariance, shrunk_covariance
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from voxlearn.algorithms import linear_models as linear
from voxlearn.algorithms.arrays import Floats
from voxlearn.algorithms.column_statistics import squared_distances
from voxlearn.algorithms.forests import Forest
from voxlearn.algorithms.survival.cox_regression import RiskSets, cox_net_path, cox_ridge_path
from voxlearn.algorithms.survival.log_rank_trees import grow_survival_forest
from voxlearn.datasets.fold_steps import Scaling
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.memory import require_memory
from voxlearn.training import predictors
from voxlearn.training.predictors import Linear, Predictor, per_class

Setting = dict[str, Any]

_FINAL_TREES, _TRIAL_TREES = 200, 40


@dataclass(frozen=True)
class FitData:
    """Prepared training rows, with the truth as `Outcome.targets` gives it."""

    x: Floats
    y: NDArray[Any]
    weights: Floats
    seed: int
    is_final: bool
    """False in the inner folds, whose models only serve to compare settings."""

    def indicators(self) -> Floats:
        """For classes: a column of 0 and 1 for each."""
        return np.eye(self.y.max() + 1)[self.y]

    def column(self) -> Floats:
        return self.y[:, None]


Targets = Callable[[FitData], Floats]
"""Gives what a learner that serves several outcomes is to predict, shaped (rows, scores)."""


@dataclass(frozen=True)
class Learner:
    """A kind of model, and the candidates that the search tries for it."""

    name: str
    title: str
    fit: Callable[[FitData, Sequence[Setting]], Sequence[Predictor]]
    settings: Sequence[Setting]
    """The most regularised first."""
    scalings: Sequence[Scaling] = ("rank",)
    feature_counts: Sequence[int | None] = (None, 64, 16, 4)
    """How many features to keep; None is all. The first scaling and count hold unless clearly beaten."""
    takes_weights: bool = False
    is_calibrated: bool = False
    """Its scores need no calibration before its settings are compared."""
    columns: Sequence[int] | None = None
    """The only features that it may use."""


def _logistic_ridge(data: FitData, settings: Sequence[Setting]) -> list[Predictor]:
    penalties = [setting["penalty"] for setting in settings]
    return list(map(Linear, *linear.logistic_ridge_path(data.x, data.y, data.weights, penalties)))


def _ridge(data: FitData, settings: Sequence[Setting]) -> list[Predictor]:
    penalties = [setting["penalty"] for setting in settings]
    return list(map(Linear, *linear.ridge_path(data.x, data.y, penalties)))


def _logistic_lasso(data: FitData, settings: Sequence[Setting]) -> list[Predictor]:
    penalties = [setting["penalty"] for setting in settings]
    path = linear.logistic_lasso_path(data.x, data.y, data.weights, penalties, _lasso_tolerance(data))
    return list(map(Linear, *path))


def _lasso(data: FitData, settings: Sequence[Setting]) -> list[Predictor]:
    penalties = [setting["penalty"] for setting in settings]
    return list(map(Linear, *linear.lasso_path(data.x, data.y, penalties, _lasso_tolerance(data))))


def _lasso_tolerance(data: FitData) -> float:
    """The loss settles long before the coefficients of correlated features, and a final fit reports them."""
    return 1e-13 if data.is_final else linear.TOLERANCE


def _lda(data: FitData, settings: Sequence[Setting]) -> list[Predictor]:
    models = (
        LinearDiscriminantAnalysis(solver="lsqr", **setting).fit(data.x, data.y) for setting in settings
    )
    return [Linear(per_class(model.coef_.T).T, per_class(model.intercept_)) for model in models]


def _qda(data: FitData, settings: Sequence[Setting]) -> list[Predictor]:
    """A Gaussian for each class. scikit-learn's estimator has this shrinkage only from 1.8 on."""
    classes = [data.x[data.y == label] for label in np.unique(data.y)]
    means = np.array([rows.mean(0) for rows in classes])
    priors = np.array([len(rows) for rows in classes]) / len(data.x)
    covariances = np.array([empirical_covariance(rows) for rows in classes])
    fitted: list[Predictor] = []
    for setting in settings:
        variances, axes = np.linalg.eigh(shrunk_covariance(covariances, **setting))
        if variances.min() <= 0:
            raise np.linalg.LinAlgError("The rows of one class are all the same.")
        constants = np.log(priors) - np.log(variances).sum(1) / 2
        fitted.append(predictors.GaussianClasses(means, axes / np.sqrt(variances)[:, None], constants))
    return fitted


def _bayes(data: FitData, settings: Sequence[Setting]) -> list[Predictor]:
    fitted: list[Predictor] = []
    for setting in settings:
        model = GaussianNB(**setting).fit(data.x, data.y)
        constants = np.log(model.class_prior_) - np.log(model.var_).sum(1) / 2
        fitted.append(predictors.GaussianClasses(model.theta_, model.var_**-0.5, constants))
    return fitted


def _neighbours(targets_of: Targets, data: FitData, settings: Sequence[Setting]) -> list[Predictor]:
    targets, most = targets_of(data), (len(data.x) + 1) // 2
    return [predictors.Neighbours(data.x, targets, min(setting["neighbours"], most)) for setting in settings]


def _svm(machine: type, targets_of: Targets, data: FitData, settings: Sequence[Setting]) -> list[Predictor]:
    """A machine for each column of the targets, on one matrix of distances."""
    x, targets = data.x, targets_of(data)
    require_memory(32 * len(x) ** 2, purpose=f"An SVM on {len(x):,} rows", instead="Choose another `model=`.")
    distances = squared_distances(x, x)
    is_pair = targets.shape[1] == 2
    if is_pair:  # two classes need only one
        targets = targets[:, 1:]
    fitted: list[Predictor] = []
    for setting in settings:
        gamma = setting["gamma"] / x.shape[1]
        similarities = np.exp(-gamma * distances)
        weights, intercepts = np.zeros(targets.shape), np.zeros(targets.shape[1])
        for output, target in enumerate(targets.T):
            model = machine(kernel="precomputed", C=setting["C"])
            model.fit(similarities, target, sample_weight=data.weights)
            weights[model.support_, output], intercepts[output] = model.dual_coef_[0], model.intercept_[0]
        if is_pair:
            weights, intercepts = per_class(weights), per_class(intercepts)
        supports = weights.any(1)
        fitted.append(predictors.SupportVectors(x[supports], weights[supports], intercepts, gamma))
    return fitted


def _forest(
    targets_of: Targets, data: FitData, _settings: Sequence[Setting], *, tried: str | float, leaf: int
) -> list[Predictor]:
    """Breiman's forest. On small tables, bagging the trees here is three times as fast as scikit-learn's.

    The squared error of class indicators is Gini's impurity, so one kind of tree serves both tasks.
    Leaves of a few rows give steadier probabilities than pure ones.
    """
    x, targets, rows = np.asfortranarray(data.x, np.float32), targets_of(data), len(data.x)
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


def _cox(data: FitData, settings: Sequence[Setting]) -> list[Predictor]:
    path = cox_ridge_path(data.x, RiskSets.of(data.y), [setting["penalty"] for setting in settings])
    return [Linear(coefficients[None], np.zeros(1)) for coefficients in path]


def _cox_net(lasso_share: float, data: FitData, settings: Sequence[Setting]) -> list[Predictor]:
    penalties = np.array([setting["penalty"] for setting in settings])
    path = cox_net_path(data.x, RiskSets.of(data.y), penalties, lasso_share, 1e-11 if data.is_final else 1e-6)
    return [Linear(coefficients[None], np.zeros(1)) for coefficients in path]


def _survival_forest(data: FitData, _settings: Sequence[Setting]) -> list[Predictor]:
    rows, columns = data.x.shape
    trees = _FINAL_TREES if data.is_final else _TRIAL_TREES
    rules = {"tried": int(np.sqrt(columns)), "leaf": min(15, 1 + rows // 6), "seed": data.seed}
    return [predictors.Trees(grow_survival_forest(data.x, data.y, np.empty(0), trees=trees, **rules))]


def _own_estimator(estimator: Any, data: FitData, _settings: Sequence[Setting]) -> list[Predictor]:
    model = clone(estimator)
    for name, value in model.get_params().items():
        if "random_state" in name and value is None:
            model.set_params(**{name: data.seed})
    weights = {"sample_weight": data.weights} if np.ptp(data.weights) else {}
    model.fit(data.x, data.y, **weights)
    if data.y.dtype.kind != "i":
        return [predictors.UserRegressor(model)]
    return [predictors.UserClassifier(model, data.y.max() + 1)]


def _grid(**values: Sequence[Any]) -> list[Setting]:
    return [dict(zip(values, combination, strict=True)) for combination in product(*values.values())]


def _penalties(first: float, last: float) -> list[Setting]:
    """From 10 ** first down to 10 ** last, in half decades."""
    return _grid(penalty=[float(f"{10**power:.3g}") for power in np.arange(first, last - 0.1, -0.5)])


_RIDGE: dict[str, Any] = {"scalings": ("rank", "zscore"), "takes_weights": True, "is_calibrated": True}
_LASSO: dict[str, Any] = _RIDGE | {"feature_counts": [None]}
_SHRINKAGES = _grid(shrinkage=[0.9, 0.5, 0.1])
_OTHER_NAMES = {"knn": "neighbours", "neighbors": "neighbours", "rf": "forest", "nb": "bayes"}


def _non_linear(targets_of: Targets, machine: type, *, tried: str | float, leaf: int) -> list[Learner]:
    neighbours = partial(_neighbours, targets_of)
    svm = partial(_svm, machine, targets_of)
    forest = partial(_forest, targets_of, tried=tried, leaf=leaf)
    return [
        Learner("neighbours", "nearest neighbours", neighbours, _grid(neighbours=[45, 25, 15, 9, 5, 3])),
        Learner("svm", "a radial-basis SVM", svm, _grid(gamma=[0.25, 1], C=[0.3, 3, 30]), takes_weights=True),
        Learner("forest", "a random forest", forest, [{}], feature_counts=[None], takes_weights=True),
    ]


_CLASSIFIERS = [
    Learner("logistic", "ridge logistic regression", _logistic_ridge, _penalties(1.5, -3.5), **_RIDGE),
    Learner("lasso", "lasso logistic regression", _logistic_lasso, _penalties(-1, -3), **_LASSO),
    Learner("lda", "linear discriminant analysis", _lda, _SHRINKAGES, feature_counts=[256, 16, 4]),
    Learner("qda", "quadratic discriminant analysis", _qda, _SHRINKAGES, feature_counts=[64, 16, 4]),
    Learner("bayes", "Gaussian naive Bayes", _bayes, _grid(var_smoothing=[1, 0.1, 0.01])),
    *_non_linear(FitData.indicators, SVC, tried="sqrt", leaf=3),
]
_REGRESSORS = [
    Learner("linear", "ridge regression", _ridge, _penalties(3, -6), **_RIDGE),
    Learner("lasso", "lasso regression", _lasso, _penalties(-0.5, -3.5), **_LASSO),
    *_non_linear(FitData.column, SVR, tried=1 / 3, leaf=5),
]
_NET = _penalties(0, -2)
_SURVIVAL_MODELS = [
    Learner("cox", "ridge Cox regression", _cox, _penalties(2, -2.5), **_RIDGE),
    Learner("lasso", "lasso Cox regression", partial(_cox_net, 1.0), _NET[1:], **_LASSO),
    Learner("coxnet", "elastic-net Cox regression", partial(_cox_net, 0.5), _NET, **_LASSO),
    Learner("forest", "a random survival forest", _survival_forest, [{}], feature_counts=[None]),
]
# For each type of outcome: its learners, and what scikit-learn calls a user's own estimator for it.
_BY_TASK = {
    "classes": (_CLASSIFIERS, "classifier"),
    "regression": (_REGRESSORS, "regressor"),
    "survival": (_SURVIVAL_MODELS, "survival model"),
}


def find_learners(models: Sequence[Any], task: str) -> list[Learner]:
    """The learners for names, "all" and estimators; for none, a ridge model and a forest."""
    learners, estimator_type = _BY_TASK[task]
    known = {learner.name: learner for learner in learners}
    found: dict[str, Learner] = {}
    for model in models or [learners[0].name, "forest"]:
        if not isinstance(model, str):
            learner = _own_learner(model, estimator_type, found)
            found[learner.name] = learner
        elif model == "all":
            found |= known
        elif (name := _OTHER_NAMES.get(model.lower(), model.lower())) in known:
            found[name] = known[name]
        else:
            raise InputError(f"For {task}, `model=` must be all or among {', '.join(known)}; got {model!r}.")
    return list(found.values())


def _own_learner(estimator: Any, wanted: str, taken: dict[str, Learner]) -> Learner:
    name = type(estimator).__name__
    is_estimator = hasattr(estimator, "get_params") and not isinstance(estimator, type)
    if not is_estimator or get_tags(estimator).estimator_type not in (wanted, None):
        raise InputError(f"This target needs a model's name or a scikit-learn {wanted}; got a {name}.")
    if name in taken:
        name += f" {len(taken) + 1}"
    fit = partial(_own_estimator, estimator)
    return Learner(name, name, fit, [{}], ["zscore"], [None], has_fit_parameter(estimator, "sample_weight"))

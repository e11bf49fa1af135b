"""Cox regression, its elastic-net path, and the survival forest."""

import warnings
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, Self, get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtr
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from voxlearn.algorithms.arrays import Floats
from voxlearn.algorithms.survival import cox_regression as cox
from voxlearn.algorithms.survival.log_rank_trees import grow_survival_forest
from voxlearn.algorithms.survival.risk_sets import FollowUp, step_values
from voxlearn.estimators.estimator_base import (
    NotConvergedWarning,
    checked_array,
    rows_to_fit,
    rows_to_place,
    seed_from,
)
from voxlearn.metrics.intervals import Z
from voxlearn.metrics.time_to_event import ChiSquared, as_follow_up, c_index
from voxlearn.runtime.checks import check_amount, check_choice, check_count
from voxlearn.runtime.errors import InputError, LimitError
from voxlearn.runtime.threads import serial_blas

Ties = Literal["efron", "breslow"]

_FOREST_TIMES = 32
_MOST_COX_COLUMNS = 5000


class SurvivalEstimator(BaseEstimator):
    """Its `y` is a structured array of event and time, and it predicts a risk that rises with the hazard."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """Harrell's C of the predicted risks."""
        return c_index(y, self.predict(X)).value

    def _data_to_fit(self, X: ArrayLike, y: ArrayLike) -> tuple[Floats, FollowUp]:
        x = rows_to_fit(self, X, dtype=np.float64, ensure_min_samples=2)
        y = as_follow_up(y, len(x))
        if not y["event"].any():
            raise InputError("y holds no event, so there is nothing to learn.")
        return x, y


@dataclass(eq=False, repr=False)
class CoxPH(SurvivalEstimator):
    """Cox's proportional hazards model. `fit` takes `strata=`, each with a baseline hazard of its own.

    Parameters
    ----------
    alpha
        A ridge penalty: this times half the squared coefficients is taken from the log partial likelihood.
    ties
        How events at the same time are handled: "efron", as in R, or "breslow".

    Attributes
    ----------
    coef_, standard_errors_, covariance_
        The log hazard ratios, and their uncertainty.
    log_likelihood_, null_log_likelihood_
        The log partial likelihood of the fit, and that without features.

    References
    ----------
    Cox, Journal of the Royal Statistical Society B 34, 1972. Efron, Journal of the American Statistical
    Association 72, 1977. Grambsch and Therneau, Biometrika 81, 1994.

    Examples
    --------
    >>> from voxlearn.survival import follow_up
    >>> y = follow_up([1, 1, 1, 1, 0], [1, 2, 3, 4, 5])
    >>> CoxPH().fit([[1], [0], [1], [0], [0]], y).coef_.round(2)
    array([1.44])
    """

    alpha: float = 0
    _: KW_ONLY
    ties: Ties = "efron"

    def fit(self, X: ArrayLike, y: ArrayLike, strata: ArrayLike | None = None) -> Self:
        """Find the coefficients, and each stratum's baseline hazard."""
        check_amount("alpha", self.alpha)
        check_choice("ties", self.ties, get_args(Ties))
        x, y = self._data_to_fit(X, y)
        if x.shape[1] > _MOST_COX_COLUMNS:
            raise LimitError(
                f"CoxPH inverts a matrix of all pairs of columns, and takes at most {_MOST_COX_COLUMNS:,}; "
                f"X has {x.shape[1]:,}. Use CoxNet."
            )
        codes, labels = pd.factorize(_strata(strata, len(x)))
        efron = self.ties == "efron"
        sets = cox.RiskSets.of(y, codes, efron=efron)
        try:
            with serial_blas:
                fit = cox.fit_cox(x, sets, self.alpha)
        except np.linalg.LinAlgError as error:
            raise InputError(f"{error} Leave it out, set alpha above 0, or use CoxNet.") from error
        if not fit.has_converged:
            message = "A coefficient grows without end: its feature orders the events perfectly. Set alpha."
            warnings.warn(message, NotConvergedWarning, stacklevel=2)
        self.coef_, self.covariance_, self.log_likelihood_, _ = fit
        self.standard_errors_ = np.sqrt(np.diag(self.covariance_))
        self.null_log_likelihood_ = sets.log_likelihood(np.zeros(len(x)))
        self._centre = x.mean(0) @ self.coef_
        scores = x @ self.coef_ - self._centre
        self._baselines = {
            label: cox.baseline_hazard(y[codes == code], scores[codes == code], efron=efron)
            for code, label in enumerate(labels)
        }
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """Each row's linear predictor: the logarithm of its relative hazard."""
        return rows_to_place(self, X) @ self.coef_

    def predict_survival(self, X: ArrayLike, times: ArrayLike, strata: ArrayLike | None = None) -> Floats:
        """The chance of being free of the event, shaped (rows, times)."""
        scores, at = self.predict(X) - self._centre, _times(times)
        codes, labels = pd.factorize(_strata(strata, len(scores)))
        if not set(labels) <= set(self._baselines):
            raise InputError("strata must be given as it was to fit, and hold only the strata seen there.")
        hazards = np.array([step_values(*self._baselines[label], at, 0) for label in labels])
        return np.exp(-hazards[codes] * np.exp(scores)[:, None])

    def summary(self) -> pd.DataFrame:
        """For each feature, its hazard ratio with a 95% interval, and Wald's test."""
        check_is_fitted(self)
        coefficients, errors = self.coef_, self.standard_errors_
        with np.errstate(over="ignore"):
            ratio, low, high = np.exp([coefficients, coefficients - Z * errors, coefficients + Z * errors])
        columns = {
            "coefficient": coefficients,
            "error": errors,
            "hazard_ratio": ratio,
            "low": low,
            "high": high,
        }
        return pd.DataFrame(columns | {"p_value": 2 * ndtr(-np.abs(coefficients / errors))}, self._names())

    def check_proportional_hazards(
        self, X: ArrayLike, y: ArrayLike, strata: ArrayLike | None = None
    ) -> pd.DataFrame:
        """Test each coefficient, then all together, for a drift with time. Give the data that were fitted."""
        x = rows_to_place(self, X, dtype=np.float64)
        y = as_follow_up(y, len(x))
        sets = cox.RiskSets.of(y, pd.factorize(_strata(strata, len(x)))[0], efron=self.ties == "efron")
        try:
            *each, together = cox.hazard_trends(x, y, sets, self.coef_)
        except np.linalg.LinAlgError as error:
            raise InputError("There are too few events to test this many features.") from error
        tests = [*(ChiSquared.of(value, 1) for value in each), ChiSquared.of(together, len(each))]
        return pd.DataFrame(tests, [*self._names(), "all"])

    def _names(self) -> list[str]:
        return list(getattr(self, "feature_names_in_", [f"x{index}" for index in range(len(self.coef_))]))


@dataclass(eq=False, repr=False, kw_only=True)
class CoxNet(SurvivalEstimator):
    """Cox regression along a path of elastic-net penalties, on glmnet's scale.

    The penalty treats all columns alike, so standardise them first. Predictions use the last and weakest
    penalty unless `alpha=` names another: choose it by cross-validation, as `voxlearn.train` does.

    Parameters
    ----------
    l1_ratio
        The lasso's share of the penalty, above 0 and up to 1. The rest is ridge.
    alphas
        The penalties. By default they fall evenly on a log scale, from the weakest one that removes every
        feature.
    n_alphas, alpha_min_ratio
        The length of that path, and its last penalty over its first: by default 0.0001, or 0.01 if the
        columns outnumber the rows.
    ties
        How events at the same time are handled: "breslow", as in glmnet, or "efron".
    tol
        The fit has converged once no coefficient's update improves it by this much.

    Attributes
    ----------
    alphas_, coef_
        The penalties, strongest first, and the coefficients shaped (features, penalties).

    References
    ----------
    Simon, Friedman, Hastie and Tibshirani, Journal of Statistical Software 39, 2011.

    Examples
    --------
    >>> from voxlearn.survival import follow_up
    >>> y = follow_up([1, 1, 1, 1, 0], [1, 2, 3, 4, 5])
    >>> CoxNet(l1_ratio=1, alphas=[1, 0.1]).fit([[1], [0], [1], [0], [0]], y).coef_ > 0
    array([[False,  True]])
    """

    l1_ratio: float = 0.5
    alphas: ArrayLike | None = None
    n_alphas: int = 100
    alpha_min_ratio: float | None = None
    ties: Ties = "breslow"
    tol: float = 1e-8

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Find the coefficients for every penalty."""
        check_amount("l1_ratio", self.l1_ratio, 0, 1, zero=False)
        check_amount("tol", self.tol, zero=False)
        check_choice("ties", self.ties, get_args(Ties))
        x, y = self._data_to_fit(X, y)
        sets = cox.RiskSets.of(y, efron=self.ties == "efron")
        with serial_blas:
            self.alphas_ = self._penalties(x, sets)
            self.coef_ = cox.cox_net_path(x, sets, self.alphas_, self.l1_ratio, float(self.tol)).T
        self._training = y, x @ self.coef_
        return self

    def predict(self, X: ArrayLike, alpha: float | None = None) -> Floats:
        """Each row's linear predictor. Between two penalties of the path it is interpolated."""
        return rows_to_place(self, X) @ (self.coef_ @ self._mix(alpha))

    def predict_survival(self, X: ArrayLike, times: ArrayLike, alpha: float | None = None) -> Floats:
        """The chance of being free of the event, shaped (rows, times)."""
        scores, (y, path) = self.predict(X, alpha), self._training
        fitted = path @ self._mix(alpha)
        baseline = cox.baseline_hazard(y, fitted - fitted.mean(), efron=self.ties == "efron")
        return np.exp(-np.outer(np.exp(scores - fitted.mean()), step_values(*baseline, _times(times), 0)))

    def _penalties(self, x: Floats, sets: cox.RiskSets) -> Floats:
        if self.alphas is not None:
            given = checked_array("alphas", self.alphas, (-1,))
            check_amount("Each of alphas", float(given.min()), zero=False)
            return np.sort(given)[::-1]
        check_count("n_alphas", self.n_alphas)
        ratio = self.alpha_min_ratio
        if ratio is None:
            ratio = 1e-4 if len(x) > x.shape[1] else 0.01
        check_amount("alpha_min_ratio", ratio, 0, 1, zero=False)
        return cox.largest_penalty(x, sets) / self.l1_ratio * np.geomspace(1, ratio, self.n_alphas)

    def _mix(self, alpha: float | None) -> Floats:
        """The weight of each penalty's coefficients."""
        if alpha is not None:
            check_amount("alpha", alpha)
        return np.array([np.interp(-(alpha or 0), -self.alphas_, one) for one in np.eye(len(self.alphas_))])


@dataclass(eq=False, repr=False)
class SurvivalForest(SurvivalEstimator):
    """A random survival forest with log-rank splits. It does not assume proportional hazards.

    Parameters
    ----------
    n_estimators
        The number of trees.
    min_samples_leaf
        The fewest rows of a tree's bootstrap sample in a leaf.
    max_features
        How many features a split tries: a number, a share, "sqrt", or None for all.
    random_state
        Fixes the samples and the features that are tried.

    Attributes
    ----------
    times_
        Where the survival curves are kept: 32 quantiles of the events' times.

    References
    ----------
    Ishwaran, Kogalur, Blackstone and Lauer, Annals of Applied Statistics 2, 2008.

    Examples
    --------
    >>> from voxlearn.survival import follow_up
    >>> age = np.arange(100.0)[:, None]
    >>> forest = SurvivalForest(random_state=0).fit(age, follow_up([1] * 100, 100 - age[:, 0]))
    >>> young, old = forest.predict([[10], [90]])
    >>> bool(young < old)
    True
    """

    n_estimators: int = 100
    _: KW_ONLY
    min_samples_leaf: int = 15
    max_features: int | float | Literal["sqrt"] | None = "sqrt"
    random_state: Any = None

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Grow the trees."""
        check_count("n_estimators", self.n_estimators)
        check_count("min_samples_leaf", self.min_samples_leaf)
        x, y = self._data_to_fit(X, y)
        levels = np.linspace(0, 1, _FOREST_TIMES)
        self.times_ = np.unique(np.quantile(y["time"][y["event"]], levels, method="lower"))
        rules = {"trees": self.n_estimators, "tried": self._tried(), "leaf": self.min_samples_leaf}
        self.forest_ = grow_survival_forest(x, y, self.times_, **rules, seed=seed_from(self.random_state))
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """Each row's risk: the mean over its leaves of the logarithm of observed over expected events."""
        rows = rows_to_place(self, X)
        return self.forest_.predict(rows.T)[0]

    def predict_survival(self, X: ArrayLike, times: ArrayLike) -> Floats:
        """The chance of being free of the event, shaped (rows, times), interpolated between `times_`."""
        rows, at = rows_to_place(self, X), _times(times)
        mix = np.array([np.interp(at, self.times_, one, left=0) for one in np.eye(len(self.times_))])
        return np.exp(-self.forest_.predict(rows.T)[1:].T @ mix)

    def _tried(self) -> int:
        wanted, count = self.max_features, self.n_features_in_
        if wanted is None:
            return count
        if wanted == "sqrt":
            return int(np.sqrt(count))
        if isinstance(wanted, float):
            check_amount("max_features", wanted, 0, 1, zero=False)
            return max(int(wanted * count), 1)
        check_count("max_features", wanted)
        return int(wanted)


def _times(times: ArrayLike) -> Floats:
    return checked_array("times", np.atleast_1d(times), (-1,))


def _strata(strata: ArrayLike | None, count: int) -> pd.Series:
    if strata is None:
        return pd.Series([""] * count)
    if np.shape(strata) != (count,) or pd.isna(strata).any():
        raise InputError(f"strata must hold a value for each of the {count:,} rows.")
    return pd.Series(np.asarray(strata))

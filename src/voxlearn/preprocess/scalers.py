"""The scalers by name: scikit-learn's, and softmax scaling, which it lacks."""

import re
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, logit
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler
from sklearn.utils import Tags

from voxlearn.estimators.estimator_base import rows_to_fit, rows_to_place
from voxlearn.runtime.checks import check_choice
from voxlearn.runtime.errors import InputError

__all__ = ["MinMaxScaler", "RobustScaler", "SoftmaxScaler", "StandardScaler", "make_scaler", "scale"]


class SoftmaxScaler(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Scale each column by the logistic function of its z-score.

    This is nearly linear near the mean, and keeps outliers between 0 and 1.

    Attributes
    ----------
    mean_, scale_
        Each column's mean and standard deviation.

    Examples
    --------
    >>> SoftmaxScaler().fit_transform([[1], [3]]).round(2).ravel().tolist()
    [0.27, 0.73]
    """

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Learn each column's mean and standard deviation. NaN is passed over."""
        standard = StandardScaler().fit(rows_to_fit(self, X, ensure_all_finite="allow-nan"))
        self.mean_, self.scale_ = standard.mean_, standard.scale_
        return self

    def transform(self, X: ArrayLike) -> NDArray[np.float64]:
        """Scale the columns to between 0 and 1."""
        values = rows_to_place(self, X, ensure_all_finite="allow-nan")
        return expit((values - self.mean_) / self.scale_)

    def inverse_transform(self, X: ArrayLike) -> NDArray[np.float64]:
        """Bring scaled values back to their original units."""
        return logit(X) * self.scale_ + self.mean_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def scaling_name(spelling: str) -> str:
    """The name here of a scaling that is also written "z-score", "standard", "Min-Max" or "unit range"."""
    name = re.sub(r"[\W_]|range$", "", str(spelling).lower())
    return "zscore" if name == "standard" else name


def make_scaler(method: str = "zscore", feature_range: tuple[float, float] = (0, 1)) -> Any:
    """Make a scikit-learn transformer that scales each column.

    Parameters
    ----------
    method
        "zscore", "minmax", "unit" (0 to 1), "softmax" or "robust" (by median and interquartile range).
    feature_range
        The lowest and highest value for "minmax".

    Returns
    -------
    transformer
        The scaler, not yet fitted.

    Examples
    --------
    >>> make_scaler("zscore").fit_transform([[1], [3]]).ravel().tolist()
    [-1.0, 1.0]
    """
    method = scaling_name(method)
    check_choice("The scaling", method, ("zscore", "minmax", "unit", "softmax", "robust"))
    low, high = feature_range
    if not -np.inf < low < high < np.inf:
        raise InputError(f"The range to scale to must run from low to high; got {low:g} to {high:g}.")
    if method in ("minmax", "unit"):
        return MinMaxScaler((low, high) if method == "minmax" else (0, 1))
    return {"zscore": StandardScaler, "softmax": SoftmaxScaler, "robust": RobustScaler}[method]()


def scale(X: ArrayLike, method: str = "zscore", feature_range: tuple[float, float] = (0, 1)) -> NDArray[Any]:
    """Scale each column of X.

    Parameters
    ----------
    X
        One row for each sample.
    method
        "zscore", "minmax", "unit", "softmax" or "robust".
    feature_range
        The lowest and highest value for "minmax".

    Returns
    -------
    ndarray
        The scaled values, in the shape of X.

    Examples
    --------
    >>> scale([[1], [2], [5]], "minmax", (-1, 1)).ravel().tolist()
    [-1.0, -0.5, 1.0]
    """
    scaler = make_scaler(method, feature_range)
    try:
        return scaler.fit_transform(X)
    except ValueError as error:
        raise InputError(str(error)) from error

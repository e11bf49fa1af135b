"""Principal component analysis: scikit-learn's, with a fixed seed and exact far from the origin."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import decomposition
from sklearn.utils import check_array

from voxlearn.algorithms.mds.classical_scaling import Projection
from voxlearn.runtime.errors import InputError


class PCA(decomposition.PCA):
    """Principal component analysis by scikit-learn, kept accurate for data far from the origin.

    Parameters
    ----------
    n_components
        How many components to keep, the share of the variance that they must explain, or None for all.
    copy, whiten, svd_solver, tol, iterated_power, n_oversamples, power_iteration_normalizer
        As in scikit-learn's `PCA`, whose attributes are here too.
    random_state
        The seed of the solvers that need one.

    Attributes
    ----------
    loadings_
        (features, components): each direction times the standard deviation along it.

    Examples
    --------
    >>> PCA(1).fit([[0, 0], [3, 4], [6, 8]]).components_.round(6)
    array([[0.6, 0.8]])
    """

    def __init__(
        self,
        n_components: float | str | None = None,
        *,
        copy: bool = True,
        whiten: bool = False,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: Any = 0,
    ) -> None:
        super().__init__(
            n_components,
            copy=copy,
            whiten=whiten,
            svd_solver=svd_solver,
            tol=tol,
            iterated_power=iterated_power,
            n_oversamples=n_oversamples,
            power_iteration_normalizer=power_iteration_normalizer,
            random_state=random_state,
        )

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Find the components."""
        return self._near_origin(super().fit, X)

    def fit_transform(self, X: ArrayLike, y: object = None) -> NDArray[np.floating]:
        """Find the components and return the samples' coordinates."""
        return self._near_origin(super().fit_transform, X)

    @property
    def loadings_(self) -> NDArray[np.floating]:
        """(features, components): each direction times the standard deviation along it."""
        return self.components_.T * np.sqrt(self.explained_variance_)

    @property
    def placement_(self) -> Projection:
        """Plain arrays whose `place(rows)` does what `transform` does."""
        spread = np.sqrt(self.explained_variance_).clip(np.finfo(float).eps) if self.whiten else 1.0
        return Projection(self.mean_.astype(np.float64), self.components_.T.astype(np.float64) / spread)

    def _near_origin(self, fit: Callable[[Any], Any], X: ArrayLike) -> Any:
        try:
            rows = check_array(X, accept_sparse=True, ensure_all_finite=False, ensure_min_samples=2)
            origin = _far_origin(rows)
            fitted = fit(X if origin is None else np.subtract(X, origin))  # a DataFrame stays one
        except ValueError as error:
            raise InputError(str(error)) from error
        if origin is not None:
            self.mean_ += origin
        return fitted


def _far_origin(rows: Any) -> NDArray[Any] | None:
    """A row to subtract first, if the data lie so far from 0 that sums of raw products would cancel."""
    if not isinstance(rows, np.ndarray):
        return None
    dtype, far = (np.float32, 10) if rows.dtype == np.float32 else (np.float64, 100)
    some = rows[:: 1 + len(rows) // 32].astype(dtype)
    with np.errstate(invalid="ignore"):  # scikit-learn refuses values that are not finite next
        return some[0] if np.abs(some[0]).max() > far * np.ptp(some, axis=0).max() else None

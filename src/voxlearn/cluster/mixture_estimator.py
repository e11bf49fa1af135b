"""The Gaussian mixture estimator."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils.validation import check_is_fitted

from voxlearn.algorithms.arrays import Floats, Labels, Reals
from voxlearn.algorithms.kmeans.kmeans_search import random_seeds, spread_seeds
from voxlearn.algorithms.mixtures.gaussians import (
    COVARIANCES,
    DIAGONAL,
    Covariance,
    Density,
    Mixture,
    covariance_shape,
    per_component,
    unpack_matrices,
)
from voxlearn.algorithms.mixtures.mixture_search import Settings, fit_mixture
from voxlearn.algorithms.sampling.nearest_centre import nearest_centres
from voxlearn.algorithms.sampling.samples import Samples
from voxlearn.estimators.estimator_base import (
    NotConvergedWarning,
    checked_array,
    samples_to_fit,
    samples_to_place,
    seed_from,
)
from voxlearn.runtime.checks import check_amount, check_choice, check_count
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.messages import warn
from voxlearn.runtime.threads import serial_blas


@dataclass(eq=False, repr=False)
class GaussianMixture(DensityMixin, BaseEstimator):
    """A mixture of Gaussians, fitted to convergence, with scikit-learn's parameters and attributes.

    Parameters
    ----------
    n_components, covariance_type
        The number of Gaussians, and their shape: "full", "tied", "diag" or "spherical".
    tol, max_iter
        Give either for plain EM, which stops when the mean log-likelihood changes by less than `tol`
        (1e-3) or after `max_iter` (10,000) steps. By default, accelerated EM runs to convergence.
    reg_covar
        Added to every variance. By default nothing is added, and variances have a floor that suits the data.
    n_init
        The number of initialisations, of which the most likely is kept. "auto" is 1 for plain EM, and
        otherwise up to 6, until two agree.
    init_params
        How to initialise: "kmeans", "k-means++", "random_from_data" or "random".
    weights_init, means_init, precisions_init, warm_start
        Initial values, or with `warm_start` the last fit. Components then keep their order; otherwise they
        are sorted by their mean in the first column.
    random_state
        The random seed of the initialisations, and of `sample`.
    verbose, verbose_interval
        Only for compatibility with scikit-learn. Long fits show their progress.

    Attributes
    ----------
    weights_, means_, covariances_, precisions_, precisions_cholesky_
        As in scikit-learn, and always float64.
    converged_, n_iter_, lower_bound_, lower_bounds_
        As in scikit-learn, for the start that was kept.

    References
    ----------
    Dempster, Laird and Rubin, "Maximum likelihood from incomplete data", JRSS B 39, 1977.
    Jamshidian and Jennrich, "Acceleration of the EM algorithm", JRSS B 59, 1997.

    Examples
    --------
    >>> GaussianMixture(2).fit([[0], [1], [2], [20], [21], [22]]).means_.round(6).tolist()
    [[1.0], [21.0]]
    """

    n_components: int = 1
    _: KW_ONLY
    covariance_type: Covariance = "full"
    tol: float | None = None
    reg_covar: float | None = None
    max_iter: int | None = None
    n_init: int | str = "auto"
    init_params: str = "kmeans"
    weights_init: ArrayLike | None = None
    means_init: ArrayLike | None = None
    precisions_init: ArrayLike | None = None
    random_state: Any = 0
    warm_start: bool = False
    verbose: int = 0
    verbose_interval: int = 10

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Estimate the mixture. A weight counts as that many copies of its row."""
        self._fit(X, sample_weight)
        return self

    def fit_predict(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Labels:
        """Estimate the mixture, and give each row's most probable component."""
        samples = self._fit(X, sample_weight)
        return self._density().labels(samples)

    def predict(self, X: ArrayLike) -> Labels:
        """Each row's most probable component."""
        return self._density().labels(self._samples(X))

    def predict_proba(self, X: ArrayLike) -> Reals:
        """Each row's posterior probability of each component."""
        return self._density().posteriors(self._samples(X), np.float64).T

    def score_samples(self, X: ArrayLike) -> Floats:
        """The logarithm of the density at each row."""
        return self._density().log_densities(self._samples(X))

    def score(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """The mean log-likelihood."""
        log_likelihood, count = self._log_likelihood(X, sample_weight)
        return log_likelihood / count

    def bic(self, X: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The Bayesian information criterion; lower is better."""
        log_likelihood, count = self._log_likelihood(X, sample_weight)
        return float(self._mixture().parameter_count * np.log(count) - 2 * log_likelihood)

    def aic(self, X: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Akaike's information criterion; lower is better."""
        return 2 * self._mixture().parameter_count - 2 * self._log_likelihood(X, sample_weight)[0]

    def sample(self, n_samples: int = 1) -> tuple[Floats, Labels]:
        """Random rows from the mixture, and the component of each."""
        mixture = self._mixture()
        check_count("n_samples", n_samples)
        rng = np.random.default_rng(seed_from(self.random_state))
        counts = rng.multinomial(n_samples, mixture.weights / mixture.weights.sum())
        parts = []
        with serial_blas:
            roots = np.sqrt(mixture.variances) if mixture.diagonal else np.linalg.cholesky(mixture.matrices)
            for count, mean, root in zip(counts, mixture.means, roots, strict=True):
                noise = rng.standard_normal((count, len(mean)))
                parts.append(mean + (noise * root if mixture.diagonal else noise @ root.T))
        return np.vstack(parts), np.repeat(np.arange(len(counts), dtype=np.int32), counts)

    def _fit(self, X: ArrayLike, sample_weight: ArrayLike | None) -> Samples:
        warm = self.warm_start and hasattr(self, "converged_")
        rows, samples = samples_to_fit(self, X, sample_weight, reset=not warm, ensure_min_samples=2)
        self._check_parameters(len(rows))
        samples.require_distinct(self.n_components, "components")
        known = self._known_parts(samples.channels, warm)
        by_kmeans = self.init_params == "kmeans" and "means" not in known
        starts = None if self.n_init == "auto" else int(self.n_init)
        settings = Settings(
            max_iter=self.max_iter,
            tol=self.tol,
            added_variance=self.reg_covar,
            starts=1 if "means" in known else starts,
            grouping=None if by_kmeans else partial(self._groups, known),
            known=known,
            previous=self.lower_bound_ if warm else -np.inf,
        )
        seed = seed_from(self.random_state)
        fit = fit_mixture(samples, self.n_components, self.covariance_type, seed=seed, settings=settings)
        if not fit.converged and self.max_iter != 0 and self.tol != 0:
            warn(
                f"The mixture had not converged after {len(fit.history):,} iterations. "
                "Raise max_iter or tol, or ask for fewer components.",
                NotConvergedWarning,
            )
        self._keep(fit.mixture)
        self.converged_, self.n_iter_, self.lower_bounds_ = fit.converged, len(fit.history), list(fit.history)
        self.lower_bound_: float = fit.history[-1] if fit.history else -np.inf
        return samples

    def _check_parameters(self, rows: int) -> None:
        check_count("n_components", self.n_components, samples=rows)
        check_choice("covariance_type", self.covariance_type, COVARIANCES)
        check_choice("init_params", self.init_params, ("kmeans", "k-means++", "random", "random_from_data"))
        if self.max_iter is not None:
            check_count("max_iter", self.max_iter, 0)
        if self.n_init != "auto":
            check_count("n_init", self.n_init)
        for name in ("tol", "reg_covar"):
            if getattr(self, name) is not None:
                check_amount(name, getattr(self, name))

    def _known_parts(self, channels: int, warm: bool) -> dict[str, Reals]:
        """The fields of the starting mixture that were given."""
        count = self.n_components
        known: dict[str, Reals] = {}
        given = (self.weights_init, self.means_init, self.precisions_init)
        weights, means, precisions = (self.weights_, self.means_, self.precisions_) if warm else given
        if weights is not None:
            known["weights"] = checked_array("weights_init", weights, (count,))
            if (known["weights"] < 0).any() or abs(known["weights"].sum() - 1) > 1e-6:
                raise InputError("weights_init must not be negative, and must sum to 1.")
        if means is not None:
            known["means"] = checked_array("means_init", means, (count, channels))
        if precisions is not None:
            shape = covariance_shape(self.covariance_type, count, channels)
            precisions = checked_array("precisions_init", precisions, shape)
            with serial_blas:
                known["covariances"] = _inverse(precisions, self.covariance_type)
        return known

    def _groups(
        self, known: dict[str, Reals], samples: Samples, count: int, rng: np.random.Generator
    ) -> Iterator[Labels]:
        if "means" in known and len(np.unique(labels := nearest_centres(samples, known["means"]))) == count:
            yield labels
        while True:
            if self.init_params == "random":
                yield rng.permutation(samples.count).astype(np.int32) % count
            else:
                draw = random_seeds if self.init_params == "random_from_data" else spread_seeds
                yield nearest_centres(samples, draw(samples, count, rng))

    def _keep(self, mixture: Mixture) -> None:
        self.weights_, self.means_, self.covariances_ = mixture.weights, mixture.means, mixture.covariances
        factors = self.precisions_cholesky_ = unpack_matrices(mixture.density.whiteners.mT, mixture.kind)
        with serial_blas:
            self.precisions_ = factors**2 if mixture.diagonal else factors @ factors.mT

    def _samples(self, X: ArrayLike, sample_weight: ArrayLike | None = None) -> Samples:
        return samples_to_place(self, X, sample_weight, in_place=False)  # each component reads them again

    def _mixture(self) -> Mixture:
        check_is_fitted(self, "means_")
        return Mixture(self.weights_, self.means_, self.covariances_, self.covariance_type)

    def _density(self) -> Density:
        """From the attributes that scikit-learn predicts with, so that users may set them by hand."""
        check_is_fitted(self, "means_")
        kind, factors = self.covariance_type, self.precisions_cholesky_
        if kind not in DIAGONAL and np.tril(factors, -1).any():  # kernels need the upper factor
            backwards = (factors @ factors.mT)[..., ::-1, ::-1]
            factors = np.linalg.cholesky(backwards)[..., ::-1, ::-1].astype(np.float64)
        whiteners = per_component(factors if kind in DIAGONAL else factors.mT, kind, *self.means_.shape)
        return Density.of(self.weights_, self.means_, whiteners, kind == "tied")

    def _log_likelihood(self, X: ArrayLike, sample_weight: ArrayLike | None) -> tuple[float, float]:
        """Its sum over the rows, and their number or total weight."""
        samples = self._samples(X, sample_weight)
        return float((samples.weights * self._density().log_densities(samples)).sum()), samples.summary.weight


def _inverse(precisions: Floats, kind: Covariance) -> Reals:
    if kind in DIAGONAL:
        if (precisions > 0).all():
            return 1 / precisions
    elif ((diagonal := precisions.diagonal(axis1=-2, axis2=-1)) > 0).all():
        # Without their units, columns of very different scales do not round each other away.
        units = np.sqrt(diagonal[..., None]) * np.sqrt(diagonal[..., None, :])
        unitless = precisions / units
        if np.abs(unitless - unitless.mT).max() <= 1e-5 and (np.linalg.eigvalsh(unitless) > 0).all():
            return np.linalg.inv(unitless) / units
    raise InputError("precisions_init must be symmetric and positive definite.")

"""Gaussian mixtures of a table: comparing covariances, and the parameters in the input's units."""

import numpy as np

from voxlearn.algorithms.mixtures.em import MixtureFit
from voxlearn.algorithms.mixtures.fit import choose_mixture, fit_mixture, mixture_of_shares
from voxlearn.algorithms.mixtures.parameters import COVARIANCES, Covariance, Mixture
from voxlearn.algorithms.sampling.samples import Samples
from voxlearn.exploration.count import check_criterion, warn_if_highest
from voxlearn.exploration.observations import Observations
from voxlearn.exploration.request import Grouping, Request
from voxlearn.metrics.clustering import adjusted_rand, clustering_accuracy
from voxlearn.runtime.checks import check_choice
from voxlearn.runtime.messages import note, warn
from voxlearn.runtime.results import Row

_ROWS_PER_COLUMN = 10
_MOST_MATRIX_COLUMNS = 50


def gmm(data: Observations, request: Request) -> Grouping:
    """Fit each kind of covariance, and keep the one with the lowest BIC that has not collapsed."""
    check_criterion(request.criterion, "gmm", ("bic",))
    samples = Samples(data.points.T)
    fits = [_fit(samples, kind, request) for kind in _kinds(samples, request)]
    best, criteria = min(fits, key=lambda pair: (pair[0].collapsed, pair[0].bic))
    labels = best.mixture.labels(samples)
    # Scaling stretches a density, so its logarithm is shifted back to the input's units where there are such.
    shift = -len(data) * np.log(data.preparation.scales).sum() if data.has_columns else 0.0
    mixtures = [_described(fit, len(data), shift) for fit, _ in fits]
    if len(fits) > 1:
        for row, (fit, _) in zip(mixtures, fits, strict=True):
            own = fit.mixture.labels(samples)
            row |= {"collapsed": fit.collapsed, "kept": fit is best}
            row["agreement"] = clustering_accuracy(labels, own)
            row["adjusted_rand"] = adjusted_rand(labels, own)
    _remark(best, criteria, len(fits), request)
    curve = [{"clusters": count, "bic": bic - 2 * shift} for count, bic in criteria.items()]
    scores = {name: _described(best, len(data), shift)[name] for name in ("log_likelihood", "bic")}
    settings = {"covariance": best.mixture.kind}
    return Grouping(labels, best.mixture, settings, curve, mixtures=mixtures, scores=scores)


def in_input_units(mixture: Mixture, data: Observations) -> Mixture:
    """The mixture on the table's own columns. Of very many columns, only the variances are kept."""
    if data.values is None:
        return mixture
    diagonal = data.values.shape[1] > _MOST_MATRIX_COLUMNS
    if data.has_columns:
        offsets, scales = data.preparation.offsets, data.preparation.scales
        means = offsets + scales * mixture.means
        if diagonal:
            return Mixture(mixture.weights, means, mixture.variances * scales**2, "diag")
        return Mixture(mixture.weights, means, mixture.matrices * np.outer(scales, scales))
    # No linear map leads back, so each component is measured on the rows that it explains.
    shares = np.asarray(mixture.posteriors(data.points.T, np.float64), np.float64)
    return mixture_of_shares(data.values.T, shares, "diag" if diagonal else "full")


def _described(fit: MixtureFit, rows: int, shift: float) -> Row:
    return {
        "covariance": fit.mixture.kind,
        "clusters": len(fit.mixture.weights),
        "parameters": fit.mixture.parameter_count,
        "log_likelihood": fit.history[-1] * rows + shift,
        "bic": fit.bic - 2 * shift,
    }


def _kinds(samples: Samples, request: Request) -> list[Covariance]:
    if given := request.options.covariance:
        names = [given] if isinstance(given, str) else list(dict.fromkeys(given))
        for name in names:
            check_choice("covariance", name, COVARIANCES)
        return names  # type: ignore[return-value]
    if samples.count >= _ROWS_PER_COLUMN * samples.channels:
        return ["full"]
    note(
        f"{samples.count:,} rows are too few for full covariances of {samples.channels:,} columns, "
        "so they are diagonal."
    )
    return ["diag"]


def _fit(samples: Samples, kind: Covariance, request: Request) -> tuple[MixtureFit, dict[int, float]]:
    if request.clusters is None:
        return choose_mixture(samples, request.most, kind, seed=request.seed)
    samples.require_distinct(request.clusters, "clusters")
    return fit_mixture(samples, request.clusters, kind, seed=request.seed), {}


def _remark(best: MixtureFit, criteria: dict[int, float], compared: int, request: Request) -> None:
    count = len(best.mixture.weights)
    if criteria:
        note(f"Of the counts from 1 to {max(criteria)}, {count} has the lowest BIC.")
        warn_if_highest(count, request.most)
    if collapsed := [str(tried) for tried, bic in criteria.items() if np.isnan(bic)]:
        (warn if count == 1 else note)(
            f"With {', '.join(collapsed)} clusters, a component collapsed onto few rows or one value of a "
            "column, so those counts were passed over. Columns of categories do that: --exclude them, or use "
            "--embed pca."
        )
    if compared > 1:
        note(f"The {best.mixture.kind} covariance has the best BIC, and its clusters were kept.")
    if best.collapsed:
        warn(
            "A component has collapsed onto few rows, or onto one value of a column, so the BIC and "
            "probabilities are overconfident. Try fewer clusters, --covariance tied, or --embed pca."
        )
    if not best.converged:
        warn("The mixture had not converged. It may have more components than the rows support.")

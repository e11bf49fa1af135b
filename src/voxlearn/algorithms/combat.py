"""ComBat: remove each site's shift and scale from every feature, and keep what covariates explain.

The method is that of Johnson, Li and Rabinovic (Biostatistics 8, 2007), which Fortin et al. brought to images
(NeuroImage 167, 2018). A site's effects are shrunk towards their mean over the features by empirical Bayes.
That needs only each site's means and variances, so the time is a few passes over the table. NaN is missing.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from voxlearn.algorithms.arrays import Floats, Indices
from voxlearn.runtime.errors import LimitError
from voxlearn.runtime.threads import blocks, serial_blas

FEWEST_CASES = 10
"""To adjust a new site from its own cases. With fewer, its mean is off by a third of a deviation or more."""

_TOLERANCE, _MOST_ROUNDS = 1e-4, 1000  # the tolerance is that of the authors' code
_ROUNDING = 1e-12
_PAIRS_AT_ONCE = 2**20
_MOST_PAIRED = 50_000  # features


class Method(NamedTuple):
    empirical_bayes: bool = True
    parametric: bool = True
    mean_only: bool = False


class Standard(NamedTuple):
    """What all sites are brought to. A feature that varies within no site has deviation 0, and is left."""

    means: Floats
    slopes: Floats
    """Shaped (covariates, features)."""
    deviations: Floats


class Effects(NamedTuple):
    """One site's, for each feature, in the standard's deviations."""

    shifts: Floats
    scales: Floats


class _Moments(NamedTuple):
    counts: Floats
    means: Floats
    squares: Floats
    """Summed about the means."""


def fit_combat(
    x: Floats, covariates: Floats, sites: Indices, method: Method = Method(), reference: int | None = None
) -> tuple[Standard, list[Effects]]:
    """The standard, which is the pooled sites or the `reference`, and the effects of sites 0, 1 and so on."""
    members = [np.flatnonzero(sites == site) for site in range(sites.max() + 1)]
    slopes = _covariate_slopes(x, covariates, sites)
    moments = [_moments(x[rows], covariates[rows], slopes) for rows in members]
    pooled = moments if reference is None else [moments[reference]]
    counts, means, squares = (np.array(part) for part in zip(*pooled, strict=True))
    total = np.maximum(counts.sum(0), 1)
    centre, deviations = (counts * means).sum(0) / total, np.sqrt(squares.sum(0) / total)
    deviations[deviations <= _ROUNDING * np.abs(means).max(0)] = 0
    standard = Standard(centre, slopes, deviations)
    effects = [_effects(each, standard, method) for each in moments]
    if reference is not None:
        effects[reference] = Effects(np.zeros(len(centre)), np.ones(len(centre)))
    return standard, effects


def site_effects(x: Floats, covariates: Floats, standard: Standard, method: Method = Method()) -> Effects:
    """The effects of a further site, from its own rows."""
    return _effects(_moments(x, covariates, standard.slopes), standard, method)


def remove_effects(x: Floats, covariates: Floats, standard: Standard, effects: Effects) -> Floats:
    """One site's rows as the standard site would have measured them."""
    adjusted = x / effects.scales
    kept = 1 - 1 / effects.scales
    adjusted += kept * standard.means - effects.shifts * standard.deviations / effects.scales
    if covariates.size:
        with serial_blas:
            adjusted += covariates @ (standard.slopes * kept)
    return adjusted


def _covariate_slopes(x: Floats, covariates: Floats, sites: Indices) -> Floats:
    """By least squares within the sites. A covariate that is constant within each gets no slope."""
    if not covariates.size:
        return np.zeros((0, x.shape[1]))
    units = np.abs(covariates).max(0) + np.finfo(float).tiny

    def solver(rows: Indices) -> Floats:
        own, codes = covariates[rows] / units, np.unique(sites[rows], return_inverse=True)[1]
        means = (
            np.column_stack([np.bincount(codes, column) for column in own.T]) / np.bincount(codes)[:, None]
        )
        within = own - means[codes]
        within[np.abs(within) < _ROUNDING] = 0
        return np.linalg.pinv(within, 1e-10) / units[:, None]

    with serial_blas:
        slopes = solver(np.arange(len(x))) @ x
        for column in np.flatnonzero(np.isnan(slopes[0])):
            known = np.flatnonzero(~np.isnan(x[:, column]))
            slopes[:, column] = solver(known) @ x[known, column] if len(known) else 0
    return slopes


def _moments(x: Floats, covariates: Floats, slopes: Floats) -> _Moments:
    if covariates.size:
        with serial_blas:
            x = x - covariates @ slopes
    known = ~np.isnan(x)
    counts = known.sum(0)
    means = x.sum(0, where=known) / np.maximum(counts, 1)
    centred = np.subtract(x, means, out=np.zeros(x.shape), where=known)
    return _Moments(counts, means, np.einsum("ij,ij->j", centred, centred))


def _effects(moments: _Moments, standard: Standard, method: Method) -> Effects:
    effects = Effects(np.zeros(len(standard.means)), np.ones(len(standard.means)))
    used = (standard.deviations > 0) & (moments.counts > 1)
    counts, deviations = moments.counts[used], standard.deviations[used]
    shifts = (moments.means - standard.means)[used] / deviations
    squares = moments.squares[used] / deviations**2
    variances = np.where(method.mean_only | (squares < _ROUNDING), 1, squares / (counts - 1))
    if method.empirical_bayes and len(shifts) > 1:
        if not method.parametric:
            shifts, variances = _weighted_by_likelihood(counts, shifts, squares, variances)
        elif method.mean_only:
            shifts = _shrunk_shifts(
                shifts, 1, variances
            )  # as the authors' code: one case's worth of evidence
        else:
            shifts, variances = _posterior_means(counts, shifts, squares, variances)
    effects.shifts[used], effects.scales[used] = shifts, np.sqrt(variances)
    return effects


def _shrunk_shifts(shifts: Floats, counts: Floats | int, variances: Floats) -> Floats:
    evidence = counts * shifts.var(ddof=1)
    return (evidence * shifts + variances * shifts.mean()) / (evidence + variances)


def _posterior_means(
    counts: Floats, shifts: Floats, squares: Floats, variances: Floats
) -> tuple[Floats, Floats]:
    """Under a normal prior for the shifts and an inverse gamma one for the variances, fitted by moments."""
    mean, spread = variances.mean(), variances.var(ddof=1)
    found = shifts, variances
    for _ in range(_MOST_ROUNDS):
        new_shifts = _shrunk_shifts(shifts, counts, found[1])
        about_them = squares + counts * np.square(shifts - new_shifts)
        new_variances = ((about_them / 2 + mean) * spread + mean**3) / ((counts / 2 + 1) * spread + mean**2)
        previous, found = np.array(found), (new_shifts, new_variances)
        is_positive = previous > _ROUNDING  # the authors' test of convergence sees only these
        if (np.abs(found - previous) <= _TOLERANCE * previous)[is_positive].all():
            break
    return found


def _weighted_by_likelihood(
    counts: Floats, shifts: Floats, squares: Floats, variances: Floats
) -> tuple[Floats, Floats]:
    """With the other features' effects as the prior. The time grows with the square of the features."""
    if len(shifts) > _MOST_PAIRED:
        raise LimitError(
            f"Non-parametric ComBat weighs every pair of features, and takes at most {_MOST_PAIRED:,}; there "
            f"are {len(shifts):,}. Use the parametric priors."
        )
    found = np.empty((2, len(shifts)))
    for start, stop in blocks(len(shifts), _PAIRS_AT_ONCE // len(shifts) + 1):
        own = np.arange(start, stop)
        about_others = squares[own, None] + counts[own, None] * np.square(shifts[own, None] - shifts)
        logarithms = -(counts[own, None] * np.log(variances) + about_others / variances) / 2
        logarithms[own - start, own] = -np.inf
        found[:, own] = np.einsum("ij,kj->ki", softmax(logarithms, axis=1), [shifts, variances])
    return found[0], found[1]

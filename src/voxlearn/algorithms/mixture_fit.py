"""Fitting a Gaussian mixture from scratch: its starts, the floor under its variances, and shortcuts.

Starts are compared on a coreset, and the best is run on all samples. One channel is fitted to a fine
histogram instead, as long as the levels prove narrow beside the classes.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain, islice

import numpy as np
from numpy.typing import ArrayLike

from voxlearn.algorithms.coreset import stand_in
from voxlearn.algorithms.histogram import Histogram, histogram, open_levels
from voxlearn.algorithms.kmeans import fit_kmeans
from voxlearn.algorithms.kmeans_search import spread_seeds
from voxlearn.algorithms.mixture import Covariance, Mixture
from voxlearn.algorithms.mixture_em import MixtureFit, converge, iterate
from voxlearn.algorithms.mixture_moments import Moments, Regulariser, maximise, weighted_moments
from voxlearn.algorithms.nearest import nearest_centres
from voxlearn.algorithms.samples import Block, Doubles, Labels, Samples, as_samples
from voxlearn.runtime.memory import require_memory
from voxlearn.runtime.progress import track
from voxlearn.runtime.threads import serial_blas

Grouping = Callable[[Samples, int, np.random.Generator], Iterator[Labels]]

_LEVELS = 2**13
_MOST_STARTS = 6
_STARTS_BUDGET = 2e7  # samples x parameters, summed over the starts
_SAME_LIKELIHOOD = 1e-4  # in the mean of its logarithm
_PATIENCE = 4  # further numbers of components that are tried after the best so far
_GREY_LEVELS = 16  # a channel with fewer values holds categories, not rounded measurements


@dataclass(frozen=True)
class Settings:
    """How to fit. With neither `max_iter` nor `tol`, accelerated EM runs until the parameters settle."""

    max_iter: int | None = None
    tol: float | None = None
    added_variance: float | None = None
    """Added to each variance. None keeps them above a floor that suits the data instead."""
    starts: int | None = None
    grouping: Grouping | None = None
    """Yields first labels for the starts; by default `varied_groups`."""
    adjust: Callable[[Mixture], Mixture] | None = None
    """Replaces parts of each start with what the caller knows. The components then keep their order."""
    rough: bool = False
    """Stop accelerated EM once the likelihood is good enough to compare models."""

    @property
    def plain(self) -> bool:
        return self.max_iter is not None or self.tol is not None


def fit_mixture(
    samples: Samples | ArrayLike,
    components: int,
    covariance: Covariance = "full",
    *,
    seed: int = 0,
    settings: Settings | None = None,
) -> MixtureFit:
    """The most likely mixture found, its components in rising order of the first channel."""
    samples, settings = as_samples(samples), settings or Settings()
    samples.require_distinct(components)
    if covariance in ("full", "tied"):
        require_memory(
            8 * (16 + min(64, len(samples.blocks))) * components * samples.channels**2,
            purpose=f"A {covariance} covariance of {samples.channels:,} columns",
            instead="Use diagonal covariances, or reduce the columns by PCA.",
        )
    with serial_blas:
        fit = _fit_to_levels(samples, components, covariance, seed, settings)
        fit = fit or _fit(samples, components, covariance, seed, settings)
    if settings.adjust:
        return fit
    return replace(fit, mixture=fit.mixture.reordered(np.lexsort(fit.mixture.means.T[:8][::-1])))


def choose_mixture(
    samples: Samples | ArrayLike, most: int, covariance: Covariance = "full", *, seed: int = 0, least: int = 1
) -> tuple[MixtureFit, dict[int, float]]:
    """The mixture with the lowest BIC, and the BIC of each number of components that was tried.

    A collapsed mixture's likelihood means nothing, so its BIC is NaN.
    """
    samples = as_samples(samples)
    best, criteria = least, {}
    for count in track(range(least, len(samples.distinct(most)) + 1), "Trying numbers of components"):
        fit = fit_mixture(samples, count, covariance, seed=seed, settings=Settings(rough=True))
        criteria[count] = np.nan if fit.collapsed else fit.bic
        if not fit.collapsed and not criteria[best] <= fit.bic:
            best = count
        if count >= best + _PATIENCE:
            break
    return fit_mixture(samples, best, covariance, seed=seed), criteria


def varied_groups(samples: Samples, count: int, rng: np.random.Generator) -> Iterator[Labels]:
    """k-means as the samples are, then with channels of equal variance, then ever new k-means++ seeds."""
    yield nearest_centres(samples, fit_kmeans(samples, count, seed=rng.integers(2**32)).centres)
    if samples.channels > 1:
        values, weights = samples.gather()
        deviations = np.sqrt(samples.summary.variance)
        samples = Samples(values / np.where(deviations > 0, deviations, 1)[:, None], weights)
        yield nearest_centres(samples, fit_kmeans(samples, count, seed=rng.integers(2**32)).centres)
    while True:
        yield nearest_centres(samples, spread_seeds(samples, count, rng))


def _fit_to_levels(
    samples: Samples, components: int, kind: Covariance, seed: int, settings: Settings
) -> MixtureFit | None:
    """The fit to a histogram, for a long single channel that one describes well enough."""
    if samples.channels > 1 or samples.count <= 8 * _LEVELS:
        return None
    levels = _even_levels(samples)
    if len(levels) < components:
        return None
    fit = _fit(levels.as_samples(), components, kind, seed, settings)
    return fit if _fine_enough(levels, fit.mixture) else None


def _fit(samples: Samples, components: int, kind: Covariance, seed: int, settings: Settings) -> MixtureFit:
    few = _tidy_stand_in(samples, components, seed)
    groups = (settings.grouping or varied_groups)(few, components, np.random.default_rng(seed))
    labels = next(groups)
    if settings.added_variance is None:
        regulariser = Regulariser(floors=_floors(few, labels, components))
    else:
        regulariser = Regulariser(added=settings.added_variance)

    def start_from(labels: Labels) -> Mixture:
        start = _from_labels(few, labels, components, kind, regulariser)
        return settings.adjust(start) if settings.adjust else start

    groups = chain([labels], groups)
    if settings.plain:
        max_iter = 10_000 if settings.max_iter is None else settings.max_iter
        tol = 1e-10 if settings.tol is None else settings.tol
        starts = map(start_from, islice(groups, settings.starts or 1))
        fits = [iterate(samples, start, regulariser, max_iter=max_iter, tol=tol) for start in starts]
        return max(fits, key=lambda fit: fit.history[-1:])

    def judged(fit: MixtureFit) -> MixtureFit:
        flat = regulariser.flat_axes(fit.mixture)
        return replace(fit, collapsed=bool(flat and flat > excused()))

    @cache
    def excused() -> int:
        """Constant or repeated channels put every component on the floor, through no fault of its own."""
        return regulariser.flat_axes(_from_labels(few, np.zeros(few.count, np.int32), 1, kind, regulariser))

    def heat(labels: Labels) -> MixtureFit:
        return judged(converge(few, start_from(labels), regulariser, max_iter=60, precision=1e-3))

    best = _race(heat, groups, few.count, settings.starts)
    final = converge(samples, best.mixture, regulariser, max_iter=1 if settings.rough else 3000)
    same_data = np.isclose(few.summary.weight, samples.summary.weight, rtol=1e-12, atol=0)  # not a coreset
    return judged(replace(final, history=best.history + final.history) if same_data else final)


def _race(
    heat: Callable[[Labels], MixtureFit], groups: Iterator[Labels], count: int, starts: int | None
) -> MixtureFit:
    """The most likely sound fit from so many `starts`, or from a few until two have led to it."""
    leader = next(groups)
    best = heat(leader)
    affordable = int(np.clip(_STARTS_BUDGET / (count * best.mixture.parameter_count), 1, _MOST_STARTS))
    for labels in islice(groups, 0 if len(best.mixture.weights) == 1 else (starts or affordable) - 1):
        rival = best if _same_groups(labels, leader) else heat(labels)
        gain = rival.history[-1] - best.history[-1]
        # Of starts that reach one optimum the first wins, whatever the units.
        if (not rival.collapsed, gain) > (not best.collapsed, _SAME_LIKELIHOOD):
            leader, best = labels, rival
        elif starts is None and not rival.collapsed and gain > -_SAME_LIKELIHOOD:
            break
    return best


def _same_groups(first: Labels, second: Labels) -> bool:
    """Whether the labels differ only in how they number the groups."""
    renumbering = np.zeros(first.max() + 1, np.int32)
    renumbering[first] = second
    return first.max() == second.max() and np.array_equal(renumbering[first], second)


def _tidy_stand_in(samples: Samples, components: int, seed: int) -> Samples:
    """A coreset. A small one is sorted and rid of repeats, so that the rows' order cannot matter."""
    few = stand_in(samples, components, seed)
    if few.count * few.channels > 2**14:
        return few
    values, weights = few.gather()
    values, weights = values[:, weights > 0], weights[weights > 0]
    order = np.lexsort(values[::-1])
    values = values[:, order]
    firsts = np.flatnonzero(np.append(True, (values[:, 1:] != values[:, :-1]).any(axis=0)))
    return Samples(values[:, firsts], np.add.reduceat(weights[order], firsts))


def _from_labels(
    samples: Samples, labels: Labels, count: int, kind: Covariance, regulariser: Regulariser
) -> Mixture:
    origins = samples.take(((labels == np.arange(count)[:, None]) & (samples.weights > 0)).argmax(axis=1))
    moments = samples.sum_blocks(_group_moments, labels, origins, kind in ("diag", "spherical"))
    return maximise(moments, origins, kind, regulariser)


def _group_moments(block: Block, labels: Labels, origins: Doubles, diagonal: bool) -> Moments:
    shares = (labels[block.span] == np.arange(len(origins))[:, None]) * block.weights
    return weighted_moments(block.values, shares, origins, diagonal)


def _floors(samples: Samples, labels: Labels, count: int) -> Doubles:
    """The least variance of each channel: a millionth of that within groups, or what rounding causes.

    Values rounded to steps of s hide a variance of s²/12, so no class can shrink onto one grey level.
    """
    groups = _from_labels(samples, labels, count, "diag", Regulariser())
    within = np.einsum("k,kd->d", groups.weights, groups.variances)
    values, weights = samples.gather()
    steps = np.diff(np.sort(np.ascontiguousarray(values.compress(weights > 0, axis=1)))).astype(np.float64)
    rounded = np.count_nonzero(steps, axis=1) >= _GREY_LEVELS
    rounding = np.where(rounded, np.where(steps > 0, steps, np.inf).min(axis=1, initial=np.inf), 0) ** 2 / 12
    varying, overall = steps.any(axis=1), samples.summary.variance
    floors = np.maximum(1e-6 * np.where(within > 1e-24 * overall, within, overall), rounding)
    spare = floors[varying].mean() if varying.any() else 1e-12 * np.square(samples.summary.mean).max() or 1e-6
    return np.where(varying, floors, spare)


def _even_levels(samples: Samples) -> Histogram:
    """A histogram in which no level of several values holds much of the weight, even beside outliers."""
    levels = histogram(samples, _LEVELS)
    while (crowded := (levels.widths > 0) & (levels.weights > levels.weights.sum() / 256)).any():
        levels = open_levels(samples, levels, crowded)
    return levels


def _fine_enough(levels: Histogram, mixture: Mixture) -> bool:
    """Whether the variance lost within levels is under 1 part in 10,000 of each component's."""
    shares = mixture.explain(levels.means[None])[0] * levels.weights
    lost = (shares * levels.widths**2).sum(axis=1) / 12
    return bool((lost <= 1e-4 * shares.sum(axis=1) * mixture.variances[:, 0]).all())

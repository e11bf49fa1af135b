"""Fitting a Gaussian mixture from scratch.

Starts are compared on a coreset, and the best is run on all samples. One channel is fitted to a fine
histogram instead, as long as the levels prove narrow beside the classes.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain, islice
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from voxlearn.algorithms.centres.histogram import Histogram, histogram, open_levels
from voxlearn.algorithms.centres.mixture import Covariance, Mixture
from voxlearn.algorithms.centres.mixture_em import MixtureFit, converge, iterate
from voxlearn.algorithms.centres.mixture_moments import Regulariser, maximise, weighted_moments
from voxlearn.algorithms.centres.mixture_starts import (
    from_labels,
    race,
    tidy_stand_in,
    variance_floors,
    varied_groups,
)
from voxlearn.algorithms.centres.samples import Doubles, Floats, Labels, Samples, as_samples
from voxlearn.runtime.memory import require_memory
from voxlearn.runtime.progress import track
from voxlearn.runtime.threads import serial_blas

Grouping = Callable[[Samples, int, np.random.Generator], Iterator[Labels]]

_LEVELS = 2**13
_PATIENCE = 4  # further numbers of components that are tried after the best so far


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


def mixture_of_shares(values: Floats, shares: Doubles, kind: Literal["full", "diag"]) -> Mixture:
    """The mixture whose components have the given shares (one row each) of `values`, channels by samples."""
    origins = np.array(values.T[shares.argmax(axis=1)], np.float64, order="C")
    with serial_blas:
        moments = weighted_moments(values, shares, origins, kind == "diag")
    return maximise(moments, origins, kind, Regulariser())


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
    few = tidy_stand_in(samples, components, seed)
    groups = (settings.grouping or varied_groups)(few, components, np.random.default_rng(seed))
    labels = next(groups)
    if settings.added_variance is None:
        regulariser = Regulariser(floors=variance_floors(few, labels, components))
    else:
        regulariser = Regulariser(added=settings.added_variance)

    def start_from(labels: Labels) -> Mixture:
        start = from_labels(few, labels, components, kind, regulariser)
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
        return regulariser.flat_axes(from_labels(few, np.zeros(few.count, np.int32), 1, kind, regulariser))

    def heat(labels: Labels) -> MixtureFit:
        return judged(converge(few, start_from(labels), regulariser, max_iter=60, precision=1e-3))

    best = race(heat, groups, few.count, settings.starts)
    final = converge(samples, best.mixture, regulariser, max_iter=1 if settings.rough else 3000)
    same_data = np.isclose(few.summary.weight, samples.summary.weight, rtol=1e-12, atol=0)  # not a coreset
    return judged(replace(final, history=best.history + final.history) if same_data else final)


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

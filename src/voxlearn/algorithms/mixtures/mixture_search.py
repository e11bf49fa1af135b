"""Fitting a Gaussian mixture from scratch.

Starts are compared on a coreset, and the best is run on all samples. One channel is fitted to a fine
histogram instead, as long as the levels prove narrow beside the classes.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain, islice
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from voxlearn.algorithms.arrays import Floats, Labels, Reals
from voxlearn.algorithms.kmeans.kmeans_search import fit_kmeans, spread_seeds
from voxlearn.algorithms.mixtures.covariance_constraints import Constraints, variance_floors
from voxlearn.algorithms.mixtures.em import MixtureFit, converge, iterate, maximise, weighted_moments
from voxlearn.algorithms.mixtures.gaussians import DIAGONAL, Covariance, Mixture
from voxlearn.algorithms.sampling.coreset import stand_in
from voxlearn.algorithms.sampling.histogram import Histogram, histogram, open_levels
from voxlearn.algorithms.sampling.nearest_centre import nearest_centres
from voxlearn.algorithms.sampling.samples import Block, Samples, as_samples
from voxlearn.runtime.memory import require_memory
from voxlearn.runtime.progress import track
from voxlearn.runtime.threads import serial_blas

Grouping = Callable[[Samples, int, np.random.Generator], Iterator[Labels]]

_LEVELS = 2**13
_PATIENCE = 4  # further numbers of components that are tried after the best so far

_MOST_STARTS = 6
_FEWEST_STARTS = 3  # the first two are both k-means, so that they agree says little
_STARTS_BUDGET = 2e7  # samples x parameters, summed over the starts
_SAME_LIKELIHOOD = 1e-4  # in the mean of its logarithm
_LEVELS_PER_COMPONENT = 32


@dataclass(frozen=True)
class Settings:
    """How to fit. With neither `max_iter` nor `tol`, accelerated EM runs until the parameters settle."""

    max_iter: int | None = None
    tol: float | None = None
    added_variance: float | None = None
    """Added to each variance. None keeps them above a floor that suits the data instead."""
    starts: int | None = None
    grouping: Grouping | None = None
    """Yields first labels for the starts; by default `_varied_groups`."""
    known: Mapping[str, Any] = field(default_factory=dict)
    """Fields of `Mixture` that every start takes over. The components then keep their order."""
    previous: float = -np.inf
    """The last mean log-likelihood of the fit that plain EM continues."""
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
    if covariance not in DIAGONAL:
        require_memory(
            8 * (16 + min(64, len(samples.blocks))) * components * samples.channels**2,
            purpose=f"A {covariance} covariance of {samples.channels:,} columns",
            instead="Use diagonal covariances, or reduce the columns by PCA.",
        )
    with serial_blas:
        fit = _fit_to_levels(samples, components, covariance, seed, settings)
        fit = fit or _Search(samples, components, covariance, seed, settings).run()
    if settings.known:
        return fit
    return replace(fit, mixture=fit.mixture.reordered(np.lexsort(fit.mixture.means.T[:8][::-1])))


def choose_mixture(
    samples: Samples | ArrayLike, most: int, covariance: Covariance = "full", *, seed: int = 0
) -> tuple[MixtureFit, dict[int, float]]:
    """The mixture with the lowest BIC, and the BIC of each number of components that was tried.

    A collapsed mixture's likelihood means nothing, so its BIC is NaN.
    """
    samples = as_samples(samples)
    best, criteria = 1, {}
    for count in track(range(1, len(samples.distinct(most)) + 1), "Trying numbers of components"):
        fit = fit_mixture(samples, count, covariance, seed=seed, settings=Settings(rough=True))
        criteria[count] = np.nan if fit.collapsed else fit.bic
        if not fit.collapsed and not criteria[best] <= fit.bic:
            best = count
        if count >= best + _PATIENCE:
            break
    return fit_mixture(samples, best, covariance, seed=seed), criteria


def mixture_of_shares(values: Reals, shares: Floats, kind: Literal["full", "diag"]) -> Mixture:
    """The mixture whose components have the given shares (one row each) of `values`, channels by samples."""
    origins = np.array(values.T[shares.argmax(axis=1)], np.float64, order="C")
    with serial_blas:
        sums = weighted_moments(values, shares, origins, kind == "diag")
    return Mixture.from_table(maximise(sums, origins), kind)


class _Search:
    """The starts of one fit, which are made and compared on a few samples that stand in for all."""

    def __init__(
        self, samples: Samples, components: int, kind: Covariance, seed: int, settings: Settings
    ) -> None:
        self.samples, self.components, self.kind, self.settings = samples, components, kind, settings
        drawn = stand_in(samples, components, seed)
        self.few = _condensed(drawn, components)
        # Plain EM may be stopped early, so only its k-means has to settle.
        grouping = settings.grouping or partial(_varied_groups, max_iter=300 if settings.plain else 10)
        groups = grouping(self.few, components, np.random.default_rng(seed))
        first = next(groups)
        self.groups = chain([first], groups)
        if settings.added_variance is None:
            floors = variance_floors(drawn, _group_estimates(self.few, first, components, diagonal=True))
        else:
            floors = np.full(samples.channels, float(settings.added_variance))
        self.constraints = Constraints(kind, floors, added=settings.added_variance is not None)

    def run(self) -> MixtureFit:
        return self._plain() if self.settings.plain else self._accelerated()

    def _plain(self) -> MixtureFit:
        max_iter = 10_000 if self.settings.max_iter is None else self.settings.max_iter
        tol = 1e-3 if self.settings.tol is None else self.settings.tol  # as in scikit-learn
        starts = map(self._start, islice(self.groups, self.settings.starts or 1))
        run = partial(iterate, max_iter=max_iter, tol=tol, previous=self.settings.previous)
        fits = [run(self.samples, start, self.constraints) for start in starts]
        return max(fits, key=lambda fit: fit.history[-1:])

    def _accelerated(self) -> MixtureFit:
        best = _best_start(self._try_start, self.groups, self.few.count, self.settings.starts)
        max_iter = 1 if self.settings.rough else 3000
        fit = converge(self.samples, best.mixture, self.constraints, max_iter=max_iter)
        # The likelihoods join up only if no samples were left out or pooled, which changes their variance.
        if np.allclose(self.few.summary.variance, self.samples.summary.variance, rtol=1e-10, atol=0):
            fit = replace(fit, history=best.history + fit.history)
        return self._marked_if_collapsed(fit)

    def _start(self, labels: Labels) -> Mixture:
        table = _group_estimates(self.few, labels, self.components, self.kind in DIAGONAL)
        return replace(Mixture.from_table(self.constraints.impose(table), self.kind), **self.settings.known)

    def _try_start(self, labels: Labels) -> MixtureFit:
        fit = converge(self.few, self._start(labels), self.constraints, max_iter=60, precision=1e-3)
        return self._marked_if_collapsed(fit)

    def _marked_if_collapsed(self, fit: MixtureFit) -> MixtureFit:
        flat = self.constraints.flat_axes(fit.mixture.table)
        return replace(fit, collapsed=bool(flat and flat > self._flat_axes_of_samples))

    @cached_property
    def _flat_axes_of_samples(self) -> int:
        """Constant or repeated channels put every component on the floor, through no fault of its own."""
        whole = _group_estimates(self.few, np.zeros(self.few.count, np.int32), 1, self.kind in DIAGONAL)
        return self.constraints.flat_axes(self.constraints.impose(whole))


def _fit_to_levels(
    samples: Samples, components: int, kind: Covariance, seed: int, settings: Settings
) -> MixtureFit | None:
    """The fit to a histogram, for a long single channel that one describes well enough."""
    if samples.channels > 1 or samples.count <= 8 * _LEVELS:
        return None
    levels = _even_levels(samples)
    if len(levels) < components:
        return None
    fit = _Search(levels.as_samples(), components, kind, seed, settings).run()
    return fit if _fine_enough(levels, fit.mixture) else None


def _even_levels(samples: Samples) -> Histogram:
    """A histogram in which no level of several values holds much of the weight, even beside outliers."""
    levels = histogram(samples, _LEVELS)
    while (crowded := (levels.widths > 0) & (levels.weights > levels.weights.sum() / 256)).any():
        levels = open_levels(samples, levels, crowded)
    return levels


def _fine_enough(levels: Histogram, mixture: Mixture) -> bool:
    """Whether the variance lost within levels is under 1 part in 10,000 of each component's."""
    shares = mixture.posteriors(levels.means, np.float64) * levels.weights
    lost = (shares * levels.widths**2).sum(axis=1) / 12
    return bool((lost <= 1e-4 * shares.sum(axis=1) * mixture.variances[:, 0]).all())


def _varied_groups(samples: Samples, count: int, rng: np.random.Generator, max_iter: int) -> Iterator[Labels]:
    """k-means as the samples are, then with channels of equal variance, then ever new k-means++ seeds."""

    def kmeans_groups(samples: Samples) -> Labels:
        fit = fit_kmeans(samples, count, seed=int(rng.integers(2**32)), max_iter=max_iter)
        return nearest_centres(samples, fit.centres)

    yield kmeans_groups(samples)
    if samples.channels > 1:
        values, weights = samples.gather()
        deviations = np.sqrt(samples.summary.variance)
        samples = Samples(values / np.where(deviations > 0, deviations, 1)[:, None], weights)
        yield kmeans_groups(samples)
    while True:
        yield nearest_centres(samples, spread_seeds(samples, count, rng))


def _best_start(
    try_start: Callable[[Labels], MixtureFit], groups: Iterator[Labels], samples: int, starts: int | None
) -> MixtureFit:
    """The most likely sound fit from so many `starts`, or from a few until it has been reached twice."""
    best = try_start(next(groups))
    affordable = min(max(int(_STARTS_BUDGET / (samples * best.mixture.parameter_count)), 1), _MOST_STARTS)
    wanted = 1 if len(best.mixture.weights) == 1 else starts or affordable
    for tried, labels in enumerate(islice(groups, wanted - 1), 2):
        rival = try_start(labels)
        gain = rival.history[-1] - best.history[-1]
        # Of starts that reach one optimum the first wins, whatever the units.
        if (not rival.collapsed, gain) > (not best.collapsed, _SAME_LIKELIHOOD):
            best = rival
        elif starts is None and tried >= _FEWEST_STARTS and not rival.collapsed and gain > -_SAME_LIKELIHOOD:
            break
    return best


def _condensed(samples: Samples, components: int) -> Samples:
    """Few samples sorted and rid of repeats, so that their order cannot matter. Many are left as they are.

    One channel is also pooled into levels, none of which has much of the range or much of the weight.
    """
    if samples.channels > 1 and samples.count * samples.channels > 2**14:
        return samples
    values, weights = samples.gather()
    values, weights = values[:, weights > 0], weights[weights > 0]
    order = values[0].argsort()
    if samples.channels > 1 and not np.diff(values[0, order]).all():
        order = np.lexsort(values[::-1])
    values, weights = values[:, order], weights[order]
    firsts = np.flatnonzero(np.append(True, (values[:, 1:] != values[:, :-1]).any(axis=0)))
    values, weights = values[:, firsts], np.add.reduceat(weights, firsts)
    levels = _LEVELS_PER_COMPONENT * components
    if samples.channels == 1 and len(weights) > 4 * levels:
        scales = values[0].astype(np.float64), weights.cumsum()
        marks = [scale.searchsorted(np.linspace(scale[0], scale[-1], levels)) for scale in scales]
        firsts = np.union1d(*marks)
        sums, weights = np.add.reduceat([values[0] * weights, weights], firsts, axis=1)
        values = sums / weights
    return Samples(values, weights)


def _group_estimates(samples: Samples, labels: Labels, count: int, diagonal: bool) -> Floats:
    """The table of the groups' own weights, means and covariances."""
    origins = samples.take(((labels == np.arange(count)[:, None]) & (samples.weights > 0)).argmax(axis=1))
    return maximise(samples.sum_blocks(_group_moments, labels, origins, diagonal), origins)


def _group_moments(block: Block, labels: Labels, origins: Floats, diagonal: bool) -> Floats:
    shares = (labels[block.span] == np.arange(len(origins))[:, None]) * block.weights
    return weighted_moments(block.values, shares, origins, diagonal)

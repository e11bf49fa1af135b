"""A scanner's smooth, multiplicative bias, as a cubic polynomial in its logarithm.

Each step fits the polynomial to what the classes leave unexplained in the flat voxels (after Van Leemput
et al., IEEE TMI 18(10), 1999), together with the class means, so that a tissue which lies mostly on one
side is not taken for a gradient. `with_bias` takes such steps, and decides how far to trust the field.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from numpy.polynomial.legendre import legvander
from numpy.typing import NDArray

from voxlearn.algorithms.tissue.partial_volume import (
    PartialVolumeMixture,
    fit_partial_volume,
    kmeans_means,
    nearest_class,
    place_classes,
    refine_means,
)
from voxlearn.algorithms.tissue.patches import Patches
from voxlearn.algorithms.volumes.lattice import Lattice

_DEGREE = 3
_WILDEST = 3  # in the logarithm: no scanner is 20 times off
_VOXELS_PER_DEGREE = 6
# A cubic from the start can pass off a corner's grey matter as white; a plane first can absorb the step
# between tissues that lie side by side. So both are tried.
_ROUTES = ((1, 2, 3), (3,))
_MOST_STEPS = 25
_NEGLIGIBLE = 0.005  # the deviation of a field's logarithm
_LITTLE_GAIN = 0.9  # the share of the scatter that a field leaves; a real bias leaves far less


@dataclass(frozen=True)
class BiasField:
    """The field over a box. Beyond the box, and beyond the values seen inside the mask, it is level."""

    coefficients: NDArray[np.float32]
    """Channels, then the Legendre degree along each axis."""
    box: tuple[slice, ...]
    limits: tuple[float, float]
    """Of its logarithm."""

    def correction(self, channel: int, region: tuple[slice, ...]) -> NDArray[np.float32]:
        """The factor that removes the bias from `volume[region]`."""
        along = [
            _powers(np.arange(part.start, part.stop), box) for part, box in zip(region, self.box, strict=True)
        ]
        field = along[1] @ np.tensordot(along[0], -self.coefficients[channel], 1) @ along[2].T
        return np.exp(field.clip(-self.limits[1], -self.limits[0], out=field), out=field)


class BiasEstimate:
    """A field while it is being fitted, at the sampled voxels."""

    def __init__(self, positions: NDArray[np.intp], box: tuple[slice, ...], channels: int) -> None:
        degrees = [min(_DEGREE, (part.stop - part.start) // _VOXELS_PER_DEGREE) for part in box]
        self._terms = np.array([t for t in product(*(range(d + 1) for d in degrees)) if sum(t) <= _DEGREE]).T
        along = [_powers(np.arange(part.start, part.stop), part).T for part in box]
        basis = np.prod(
            [
                powers[terms].take(at, 1)
                for powers, terms, at in zip(along, self._terms, positions, strict=True)
            ],
            0,
        )
        self._averages = basis[1:].mean(1)
        self._basis = basis[1:] - self._averages[:, None]  # so that the field's logarithm averages 0
        self._box = box
        self._weights = np.zeros((channels, len(self._basis)), np.float32)
        self.log_field = self._weights @ self._basis

    def improve(
        self, patches: Patches, means: NDArray[np.float64], labels: NDArray[np.intp], degree: int
    ) -> float:
        """From corrected patches, take one Gauss-Newton step up to `degree`, and return its size."""
        members = (labels == np.arange(len(means))[:, None]).astype(np.float32)
        free = self._terms.sum(0)[1:] <= degree
        steps = np.zeros_like(self._weights)
        for step, own, levels in zip(steps, patches.local_means, means.T.astype(np.float32), strict=True):
            expected = levels[labels]
            design = np.vstack([self._basis[free] * expected, members])
            step[free] = _least_squares(design, own - expected, patches.flatness)[0][: -len(means)]
        log_field = (self._weights + steps) @ self._basis
        if not np.abs(log_field).max() < _WILDEST:
            return 0
        self._weights += steps
        self.log_field, previous = log_field, self.log_field
        return float((log_field - previous).std())

    def disagreement(self, patches: Patches, means: NDArray[np.float64]) -> float:
        """How far the classes would each pull the field their own way. A true bias is the same for all."""
        values, flatness = patches.local_means, patches.flatness
        labels = nearest_class(values, means)
        explained = 0.0
        for label in np.flatnonzero(np.bincount(labels)):
            member = labels == label
            design, weights = self._basis[:, member], flatness[member]
            design = design - (design @ weights / weights.sum())[:, None]
            for own, level in zip(values[:, member], means[label], strict=True):
                explained += _least_squares(design, own - np.float32(level), weights)[1]
        return float(np.sqrt(explained / (flatness @ (means**2).sum(1)[labels])))

    def field(self, share: float | NDArray[np.float32]) -> BiasField:
        """The fitted field, or that share of it. A column gives each channel's share."""
        coefficients = np.zeros((len(self._weights), *[_DEGREE + 1] * 3), np.float32)
        constant = -self._weights @ self._averages
        coefficients[(slice(None), *self._terms)] = share * np.column_stack([constant, self._weights])
        logs = share * self.log_field
        return BiasField(coefficients, self._box, (float(logs.min()), float(logs.max())))


def interleave_gains(volume: NDArray[Any], inside: NDArray[np.bool_], axis: int) -> NDArray[np.float32]:
    """For each slice along `axis`, the factor that evens out odd and even ones.

    Interleaved slices are taken in two passes, which can differ by 5% in brightness.
    """
    slices, used = (np.moveaxis(array, axis, 0)[:, ::3, ::3] for array in (volume, inside))
    signs = 1 - 2 * (np.arange(len(slices), dtype=np.float32) % 2)
    used = used & (slices > 0)
    logs = np.log(np.where(used, slices, 1), dtype=np.float32)
    steps = (logs[1:-1] - (logs[:-2] + logs[2:]) / 2) * signs[1:-1, None, None]
    steps = steps[used[:-2] & used[1:-1] & used[2:]]
    if not steps.size:
        return np.ones_like(signs)
    return np.exp(-signs * np.median(steps) / 2)


def _powers(indices: NDArray[np.intp], box: slice) -> NDArray[np.float32]:
    coordinates = (2 * indices - box.start - box.stop + 1) / (box.stop - box.start)
    return legvander(coordinates.clip(-1, 1), _DEGREE).astype(np.float32)


def _least_squares(
    design: NDArray[np.float32], target: NDArray[np.float32], weights: NDArray[np.float32]
) -> tuple[NDArray[Any], float]:
    """The weighted solution, slightly damped, and the sum of squares that it explains."""
    weighted = design * weights
    gram, moments = (weighted @ design.T).astype(np.float64), (weighted @ target).astype(np.float64)
    solution = np.linalg.solve(gram + np.diag(1e-4 * gram.diagonal() + 1e-9), moments)
    return solution, float(solution @ moments)


@dataclass(frozen=True)
class TissueModel:
    """A mixture, the sample that it describes, and the bias that was removed from that, if any."""

    mixture: PartialVolumeMixture
    patches: Patches
    field: BiasField | None

    @property
    def deviations(self) -> NDArray[np.float64]:
        """The standard deviation of each pure or mixed class in the first channel."""
        return np.full(len(self.mixture.mixes), np.sqrt(self.mixture.covariance[0, 0]))


class _Descent:
    """A bias estimate, with the sample and the class means that go with it."""

    def __init__(self, lattice: Lattice, patches: Patches, means: NDArray[np.float64]) -> None:
        self.estimate = BiasEstimate(lattice.positions(patches.sites), lattice.crop, len(patches.values))
        self.original = self.corrected = patches
        self.means = means
        self.stages: list[tuple[Patches, NDArray[np.float64]]] = []

    def run(self, degrees: Sequence[int], *, peaks: bool) -> "_Descent":
        """Update the means and the field in turn until they settle, at each polynomial degree."""
        for degree in degrees:
            for _ in range(_MOST_STEPS):
                self.means = refine_means(self.corrected.local_cloud, self.means, 1, peaks=peaks)
                labels = nearest_class(self.corrected.local_means, self.means)
                step = self.estimate.improve(self.corrected, self.means, labels, degree)
                self.corrected = self.original.without_bias(self.estimate.log_field)
                if step < (1e-3 if degree == degrees[-1] else 4e-3):
                    break
            self.stages.append((self.corrected, self.means))
        return self

    def scatter(self) -> float:
        return _scatter(self.corrected, self.means)


def _scatter(patches: Patches, means: NDArray[np.float64]) -> float:
    """What the classes leave unexplained. Unlike likelihood, it does not reward merging two of them."""
    cloud = patches.local_cloud
    return cloud.flatness @ ((cloud.points[:, None] - means) ** 2).sum(2).min(1)


def with_bias(lattice: Lattice, plain: TissueModel) -> TissueModel:
    """`plain`, refitted with as much of a bias field as the data support."""
    patches, (classes, channels) = plain.patches, plain.mixture.means.shape
    start = kmeans_means(patches.local_cloud, classes)
    # A strong bias hides the classes' peaks, so those are sought only once most of it is gone.
    descents = [_Descent(lattice, patches, start).run(route, peaks=False) for route in _ROUTES]
    descent = min(descents, key=_Descent.scatter)
    unbiased = _scatter(patches, refine_means(patches.local_cloud, start, peaks=False))
    if descent.estimate.log_field.std() < _NEGLIGIBLE or descent.scatter() > _LITTLE_GAIN * unbiased:
        return plain
    descent.means = place_classes(descent.corrected, classes).means
    corrected, estimate = descent.run([3], peaks=True).corrected, descent.estimate
    mixture = place_classes(corrected, classes)
    if mixture.log_likelihood - plain.mixture.log_likelihood < 0.005:
        return plain

    before = fit_partial_volume(patches.local_cloud, plain.mixture.means)
    after = fit_partial_volume(corrected.local_cloud, mixture.means)
    share = _support(
        gain=(after.log_likelihood - before.log_likelihood) / channels,
        agreement=estimate.log_field.std() / max(estimate.disagreement(corrected, mixture.means), 1e-4),
    )
    if share == 0:
        return plain
    if share < 1:
        corrected = patches.without_bias(share * estimate.log_field)
        mixture = place_classes(corrected, classes)
    stages = [
        fit_partial_volume(sample.voxel_cloud, means).log_likelihood for sample, means in descent.stages
    ]
    history = [*plain.mixture.log_likelihoods, *stages, mixture.log_likelihood]
    return TissueModel(replace(mixture, log_likelihoods=history), corrected, estimate.field(share))


def _support(gain: float, agreement: float) -> float:
    """The share of a fitted field to apply.

    Tissue itself varies by a few percent from region to region. A field that follows it gains up to about
    0.05 in the log-likelihood of a local mean, and flattens true contrast. So a field must gain more than
    that, or be many times larger than the classes' disagreement about it.
    """
    return float(max(np.interp(gain, [0.055, 0.09], [0, 1]), np.interp(agreement, [5, 8], [0, 1])))

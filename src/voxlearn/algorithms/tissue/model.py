"""The loop that fits classes and bias in turn, and the rule for trusting its field."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.tissue.bias import BiasEstimate, BiasField
from voxlearn.algorithms.tissue.classes import even_start, place_classes, settle
from voxlearn.algorithms.tissue.partial_volume import PartialVolumeMixture, fit_partial_volume
from voxlearn.algorithms.tissue.patches import Patches
from voxlearn.algorithms.volumes.lattice import Lattice

# A cubic from the start can pass off a corner's grey matter as white; a plane first can absorb the step
# between tissues that lie side by side. So both are tried.
_ROUTES = ((1, 2, 3), (3,))
_MOST_STEPS = 25
_NEGLIGIBLE = 0.005  # the deviation of a field's logarithm
_LITTLE_GAIN = 0.9  # the share of the scatter that a field leaves; a real bias leaves far less


@dataclass(frozen=True)
class TissueModel:
    """A mixture, the sample that it describes, and the bias that was removed from that, if any."""

    mixture: PartialVolumeMixture
    patches: Patches
    field: BiasField | None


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
                self.means = settle(self.corrected.local_cloud, self.means, 1, peaks=peaks)
                step = self.estimate.improve(self.corrected, self.means, degree)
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
    start = even_start(patches.local_cloud, classes)
    # A strong bias hides the classes' peaks, so those are sought only once most of it is gone.
    descents = [_Descent(lattice, patches, start).run(route, peaks=False) for route in _ROUTES]
    descent = min(descents, key=_Descent.scatter)
    unbiased = _scatter(patches, settle(patches.local_cloud, start, peaks=False))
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

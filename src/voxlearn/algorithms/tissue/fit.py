"""Tissue classes of a scan: a partial-volume mixture, a bias field, and a Markov random field.

Classes and bias are fitted in one loop on a fixed sample of voxels and their surroundings. Every voxel is
then corrected and labelled. The fit costs the same for any scan; labelling is linear in the mask's box.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.lattice import Lattice
from voxlearn.algorithms.markov import Labelling, label_sites
from voxlearn.algorithms.tissue.bias import BiasEstimate, BiasField
from voxlearn.algorithms.tissue.classes import even_start, nearest_class, place_classes, settle
from voxlearn.algorithms.tissue.partial_volume import PartialVolumeMixture, fit_partial_volume
from voxlearn.algorithms.tissue.patches import Patches, sample_patches
from voxlearn.runtime.threads import serial_blas

_SAMPLE = 24_000
_STRENGTH = 6.0
_FEWEST_FOR_BIAS = 1000
_MOST_BIAS_STEPS = 25


@dataclass(frozen=True)
class TissueModel:
    """A mixture in units of `noise`, and the bias that was removed before it, if any."""

    mixture: PartialVolumeMixture
    noise: NDArray[np.float32]
    field: BiasField | None


class TissueScan:
    """A scan's channels (3-D arrays) on a lattice, brought to unit range and ready to be fitted."""

    def __init__(self, channels: Sequence[NDArray[Any]], lattice: Lattice) -> None:
        self.lattice = lattice
        self._sites = lattice.sample(_SAMPLE)
        self._features = lattice.zeros(np.float32, len(channels))
        positions = tuple(lattice.positions(self._sites))
        self.origins, self.scales, self._fences = (
            np.zeros(len(channels)),
            np.ones(len(channels)),
            np.zeros((2, len(channels))),
        )
        for index, channel in enumerate(channel[lattice.crop] for channel in channels):
            sample = channel[positions].astype(np.float64)
            low, high = np.quantile(sample, [0.005, 0.98], method="nearest")
            self.scales[index] = scale = high - low or np.ptp(sample) or abs(high) or 1
            # A bias multiplies, so zero stays where it is unless that would cost float32 its precision.
            self.origins[index] = origin = low if abs(low) > 50 * scale else 0
            self._fences[:, index] = (np.array([low, high]) - origin) / scale + [-0.5, 0.5]
            self._fill(index, channel)

    def fit(self, classes: int, *, bias: bool) -> TissueModel:
        """Learn the classes and, if `bias` allows it and the data support it, a bias field."""
        with serial_blas:
            patches = sample_patches(self.lattice, self._features, self._sites, self._fences)
            mixture = place_classes(patches, classes)
            if _least_gap(mixture) < 1:
                # The extreme values that were fenced off may be all that there is of a class.
                everything = sample_patches(
                    self.lattice, self._features, self._sites, self._fences + [[-np.inf], [np.inf]]
                )
                if _least_gap(wider := place_classes(everything, classes)) > 3:
                    patches, mixture = everything, wider
            plain = TissueModel(mixture, patches.noise, None)
            if bias and len(patches.sites) >= _FEWEST_FOR_BIAS and not self.origins.any():
                return _with_bias(self.lattice, patches, plain)
            return plain

    def label(self, model: TissueModel, smoothing: float = 1) -> Labelling:
        """Label every voxel. This corrects the scan in place, so it is the last thing to ask of it."""
        if field := model.field:
            first, *others = self.lattice.crop

            def correct(slab: slice) -> None:
                region = (slice(first.start + slab.start, first.start + slab.stop), *others)
                for channel, box in enumerate(self.lattice.box(self._features)):
                    box[slab] *= field.correction(channel, region)

            with serial_blas:
                self.lattice.map_slabs(correct)
        states = model.mixture.states(model.noise)
        return label_sites(self.lattice, self._features, states, strength=smoothing * _STRENGTH, sweeps=4)

    def _fill(self, index: int, channel: NDArray[Any]) -> None:
        box = self.lattice.box(self._features[index])

        def fill(slab: slice) -> None:
            inside = self.lattice.mask[slab]
            values = (channel[slab][inside] - self.origins[index]) * (1 / self.scales[index])
            box[slab][inside] = values.clip(-1e6, 1e6, out=values)

        self.lattice.map_slabs(fill)


def _with_bias(lattice: Lattice, patches: Patches, plain: TissueModel) -> TissueModel:
    """Fit classes and bias in turn, and keep as much of the field as the data support."""
    classes, channels = plain.mixture.means.shape
    estimate = BiasEstimate(lattice.positions(patches.sites), lattice.crop, channels)
    corrected, history = patches, list(plain.mixture.log_likelihoods)
    # A strong bias hides the peaks, so the first round takes its classes from k-means.
    means = even_start(patches.local_cloud, classes)
    for peaks in (False, True):
        for _ in range(_MOST_BIAS_STEPS):
            means = settle(corrected.local_cloud, means, 1, peaks=peaks)
            labels = nearest_class(corrected.local_means, means)
            step = estimate.improve(corrected.local_means, patches.flatness, labels, means)
            if not np.abs(estimate.log_field).max() < 3:
                return plain
            corrected = patches.without_bias(estimate.log_field)
            if step < 1e-3:
                break
        mixture = place_classes(corrected, classes)
        means = mixture.means
        history += mixture.log_likelihoods

    if mixture.log_likelihood - plain.mixture.log_likelihood < 0.005:
        return plain
    before = fit_partial_volume(patches.local_cloud, plain.mixture.means)
    after = fit_partial_volume(corrected.local_cloud, means)
    disagreement = estimate.disagreement(corrected.local_means, patches.flatness, labels, means)
    share = _support(
        gain=(after.log_likelihood - before.log_likelihood) / channels,
        agreement=estimate.log_field.std() / max(disagreement, 1e-4),
    )
    if share < 1:
        if share == 0:
            return plain
        mixture = place_classes(patches.without_bias(share * estimate.log_field), classes)
        history += mixture.log_likelihoods
    return TissueModel(replace(mixture, log_likelihoods=history), patches.noise, estimate.field(share))


def _support(gain: float, agreement: float) -> float:
    """The share of a fitted field to apply.

    Tissue itself varies by a few percent from region to region. A field that follows it gains up to about
    0.05 in the log-likelihood of a local mean, and flattens true contrast. So a field must gain more than that, or be
    many times larger than the classes' disagreement about it.
    """
    return float(max(np.interp(gain, [0.055, 0.09], [0, 1]), np.interp(agreement, [5, 8], [0, 1])))


def _least_gap(mixture: PartialVolumeMixture) -> float:
    distances = np.linalg.norm(mixture.means[:, None] - mixture.means, axis=2)
    return distances[np.triu_indices(len(distances), 1)].min()

"""Tissue classes of a scan: a partial-volume mixture, a bias field, and a Markov random field.

Classes and bias are fitted in one loop on a fixed sample of voxels and their surroundings. Every voxel is
then corrected and labelled. The fit costs the same for any scan; labelling is linear in the mask's box.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.tissue.bias_field import BiasField, TissueModel, with_bias
from voxlearn.algorithms.tissue.markov import Labelling, label_sites
from voxlearn.algorithms.tissue.partial_volume import (
    PartialVolumeMixture,
    place_classes,
)
from voxlearn.algorithms.tissue.patches import Patches, sample_patches
from voxlearn.algorithms.volumes.lattice import Lattice
from voxlearn.algorithms.volumes.regions import even_sample
from voxlearn.runtime.threads import serial_blas

_SAMPLE_SIZE = 24_000
_NEIGHBOUR_STRENGTH = 6.0
_FEWEST_FOR_BIAS = 1000  # sampled voxels


class TissueScan:
    """A scan's channels (3-D arrays) on a lattice, brought to unit range and ready to be fitted."""

    def __init__(self, channels: Sequence[NDArray[Any]], lattice: Lattice) -> None:
        self.lattice = lattice
        self.sites = even_sample(lattice.inside, _SAMPLE_SIZE)
        self.features = lattice.zeros(np.float32, len(channels))
        positions = tuple(lattice.positions(self.sites))
        self.origins, self.scales = np.zeros(len(channels)), np.ones(len(channels))
        self.fences = np.zeros((2, len(channels)))  # low and high: values beyond them do not shape the fit
        for index, channel in enumerate(channel[lattice.crop] for channel in channels):
            sample = channel[positions].astype(np.float64)
            low, high = np.quantile(sample, [0.005, 0.98], method="nearest")
            self.scales[index] = scale = high - low or np.ptp(sample) or abs(high) or 1
            # A bias multiplies, so zero stays where it is unless that would cost float32 its precision.
            self.origins[index] = origin = low if abs(low) > 50 * scale else 0
            self.fences[:, index] = (np.array([low, high]) - origin) / scale + [-0.5, 0.5]
            self._store_scaled(index, channel)

    def fit(self, classes: int, *, bias: bool) -> TissueModel:
        """Learn the classes and, if `bias` allows it and the data support it, a bias field.

        Taught models remove the bias by this fit, so its result must not change.
        """
        with serial_blas:
            plain = self._fit_classes(classes, self.sites, self.fences)
            if _cuts_up_one_tissue(plain.mixture):
                # The values beyond the fences may be all that there is of the other tissues.
                no_fences = np.full_like(self.fences, np.inf) * [[-1], [1]]
                unfenced = self._fit_classes(classes, self.sites, no_fences)
                if least_gap(unfenced.mixture) > max(3, least_gap(plain.mixture)):
                    plain = unfenced
            return self._with_bias(plain) if bias else plain

    def refit(
        self, classes: int, sites: NDArray[np.intp], fences: NDArray[np.float64], *, bias: bool
    ) -> TissueModel:
        """As `fit`, from the voxels at `sites` whose values lie within `fences`."""
        with serial_blas:
            plain = self._fit_classes(classes, sites, fences)
            return self._with_bias(plain) if bias else plain

    def remove_bias(self, field: BiasField) -> None:
        """Correct `features` in place."""
        first, *others = self.lattice.crop

        def correct(slab: slice) -> None:
            region = (slice(first.start + slab.start, first.start + slab.stop), *others)
            for channel, box in enumerate(self.lattice.box(self.features)):
                box[slab] *= field.correction(channel, region)

        with serial_blas:
            self.lattice.map_slabs(correct)

    def label(self, model: TissueModel, smoothing: float = 1) -> Labelling:
        """Label every voxel. This corrects the scan in place, so it is the last thing to ask of it."""
        if model.field:
            self.remove_bias(model.field)
        states = model.mixture.states(model.patches.noise)
        strength = smoothing * _NEIGHBOUR_STRENGTH
        return label_sites(self.lattice, self.features, states, strength=strength, sweeps=4)

    def _fit_classes(self, classes: int, sites: NDArray[np.intp], fences: NDArray[np.float64]) -> TissueModel:
        patches = sample_patches(self.lattice, self.features, sites, fences)
        return TissueModel(place_classes(patches, classes), patches, None)

    def can_show_bias(self, patches: Patches) -> bool:
        """Whether the sample is large enough, and its values start from zero."""
        return len(patches.sites) >= _FEWEST_FOR_BIAS and not self.origins.any()

    def _with_bias(self, plain: TissueModel) -> TissueModel:
        return with_bias(self.lattice, plain) if self.can_show_bias(plain.patches) else plain

    def _store_scaled(self, index: int, channel: NDArray[Any]) -> None:
        box = self.lattice.box(self.features[index])

        def fill(slab: slice) -> None:
            inside = self.lattice.mask[slab]
            values = (channel[slab][inside] - self.origins[index]) * (1 / self.scales[index])
            box[slab][inside] = values.clip(-1e6, 1e6, out=values)

        self.lattice.map_slabs(fill)


def _cuts_up_one_tissue(mixture: PartialVolumeMixture) -> bool:
    """Whether two classes lie within the noise of each other, or one holds nearly every voxel."""
    return bool(least_gap(mixture) < 1 or (mixture.weights @ mixture.mixes).max() > 0.9)


def least_gap(mixture: PartialVolumeMixture) -> float:
    """The distance between the two closest class means, in standard deviations of the noise."""
    distances = np.linalg.norm(mixture.means[:, None] - mixture.means, axis=2)
    return distances[np.triu_indices(len(distances), 1)].min()

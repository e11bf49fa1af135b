"""Tissue classes of a scan: a partial-volume mixture, a bias field, and a Markov random field.

Classes and bias are fitted in one loop on a fixed sample of voxels and their surroundings. Every voxel is
then corrected and labelled. The fit costs the same for any scan; labelling is linear in the mask's box.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.tissue.classes import place_classes
from voxlearn.algorithms.tissue.model import TissueModel, with_bias
from voxlearn.algorithms.tissue.partial_volume import PartialVolumeMixture
from voxlearn.algorithms.tissue.patches import sample_patches
from voxlearn.algorithms.volumes.lattice import Lattice
from voxlearn.algorithms.volumes.markov import Labelling, label_sites
from voxlearn.algorithms.volumes.regions import even_sample
from voxlearn.runtime.threads import serial_blas

_SAMPLE = 24_000
_STRENGTH = 6.0
_FEWEST_FOR_BIAS = 1000


class TissueScan:
    """A scan's channels (3-D arrays) on a lattice, brought to unit range and ready to be fitted."""

    def __init__(self, channels: Sequence[NDArray[Any]], lattice: Lattice) -> None:
        self.lattice = lattice
        self._sites = even_sample(lattice.inside, _SAMPLE)
        self._features = lattice.zeros(np.float32, len(channels))
        positions = tuple(lattice.positions(self._sites))
        self.origins, self.scales = np.zeros(len(channels)), np.ones(len(channels))
        self._fences = np.zeros((2, len(channels)))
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
            if _least_gap(mixture) < 1 or (mixture.weights @ mixture.mixes).max() > 0.9:
                # One tissue was cut up: the extreme values may be all that there is of the others.
                unfenced = np.broadcast_to([[-np.inf], [np.inf]], self._fences.shape)
                everything = sample_patches(self.lattice, self._features, self._sites, unfenced)
                if _least_gap(wider := place_classes(everything, classes)) > max(3, _least_gap(mixture)):
                    patches, mixture = everything, wider
            plain = TissueModel(mixture, patches, None)
            if bias and len(patches.sites) >= _FEWEST_FOR_BIAS and not self.origins.any():
                return with_bias(self.lattice, plain)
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
        states = model.mixture.states(model.patches.noise)
        return label_sites(self.lattice, self._features, states, strength=smoothing * _STRENGTH, sweeps=4)

    def _fill(self, index: int, channel: NDArray[Any]) -> None:
        box = self.lattice.box(self._features[index])

        def fill(slab: slice) -> None:
            inside = self.lattice.mask[slab]
            values = (channel[slab][inside] - self.origins[index]) * (1 / self.scales[index])
            box[slab][inside] = values.clip(-1e6, 1e6, out=values)

        self.lattice.map_slabs(fill)


def _least_gap(mixture: PartialVolumeMixture) -> float:
    distances = np.linalg.norm(mixture.means[:, None] - mixture.means, axis=2)
    return distances[np.triu_indices(len(distances), 1)].min()

"""Score each voxel of a brain against the healthy tissue that is expected there.

The tissue model removes the bias field and gives each tissue's level. What is left of regional shading is
the local mean of the healthy voxels' residuals. The yardstick is the cortex, which white-matter disease
spares however wide it spreads: a voxel deep in white matter is a finding if it outshines nearly all cortex.
The less sure the atlas is of white matter, the more it takes (Schmidt et al., NeuroImage 59(4), 2012).

The constants were chosen on four patients with multiple sclerosis and on simulated scans. Taught models
depend on these scores.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Flags, Floats, Singles
from voxlearn.algorithms.intensity_outliers import THRESHOLD, find_findings
from voxlearn.algorithms.registration.pyramid import smoothed
from voxlearn.algorithms.tissue.brain_tissues import FLUID, GREY, WHITE, fit_brain
from voxlearn.algorithms.tissue.tissue_scan import TissueScan
from voxlearn.anatomy.atlas import brain_atlas
from voxlearn.images.frame import Frame
from voxlearn.images.voxels import Voxels
from voxlearn.segmentation.brain import Brain
from voxlearn.segmentation.methods.tissue import may_be_biased, with_even_slices

RADIUS = 0.5  # mm
_HEALTHY = 2  # standard deviations round a tissue's level
_REGION = 5.0  # mm: the sigma over which shading is measured
_LEAST_HEALTHY = 0.1  # with a smaller share of healthy voxels round it, a voxel's shading tends to 0
_CORTEX = 0.6  # the atlas's probability of grey matter
_BRIGHTEST = 0.985  # the quantile of the cortex that scores `THRESHOLD`, as white matter scores 0
_OUTSIDE_WHITE = 5.0  # taken off the score where the atlas rules out white matter
_MIDLINE, _MIDLINE_WIDTH = 2.0, 10.0  # and on the midline, fading over so many mm: septum and cingulum
_RIM = 5.0  # mm below the surface over which scores fade in: fat, vessels and flowing fluid are bright
_FURTHER_CHANNELS = (6.0, 3.0)  # stand in for `_OUTSIDE_WHITE` where they show grey, and white matter
_OUTLINE = 0.5  # of the threshold: halfway from white matter to the brightest cortex


@dataclass(frozen=True, eq=False)
class PreparedBrain:
    """A brain without its bias field. Volumes are those of `frame.cropped`."""

    frame: Frame
    brain: Brain
    values: Singles
    """Channels by the volume: local means, in standard deviations from white matter."""
    levels: Floats
    """Tissues by channels, in the same unit."""
    radius: float

    @classmethod
    def of(cls, voxels: Voxels, brain: Brain, radius: float = RADIUS) -> Self:
        """Average over `radius` mm, and fit the tissue model."""
        bias = may_be_biased(voxels)
        frame = Frame(with_even_slices(voxels) if bias else voxels)
        scan = TissueScan(frame.channels, frame.lattice)
        values, inside = frame.lattice.box(scan.features), frame.lattice.mask
        sigmas = radius / np.array(frame.spacing)
        values[...] = inside * smoothed(values, sigmas) / np.maximum(smoothed(inside, sigmas), 1e-3)
        model = fit_brain(scan, brain.anatomy(frame.lattice.crop), bias=bias)
        if model.field:
            scan.remove_bias(model.field)
        means, deviations = model.mixture.means, np.sqrt(model.mixture.covariance.diagonal())
        for channel, noise, white, deviation in zip(
            values, model.patches.noise, means[WHITE], deviations, strict=True
        ):
            channel[...] = inside * (channel / noise - white) / deviation
        return cls(frame, brain, np.ascontiguousarray(values), (means - means[WHITE]) / deviations, radius)

    def from_atlas(self, values: Singles) -> Singles:
        """A map on the atlas's grid, as a volume."""
        whole = np.broadcast_to(values, brain_atlas().shape)
        return self.brain.head.from_atlas(whole, self.frame.lattice.crop[::-1]).T

    def scores(self, sign: int) -> Singles:
        """Minus infinity outside. A `sign` of 1 or -1 asks for what is bright or dark in the first channel.

        With 0, a FLAIR among the channels is searched for what is bright, since nothing there is darker than
        fluid. Without one, the first is searched both ways.
        """
        if sign:
            return self._scores(0, sign)
        flair = np.flatnonzero((self.levels[FLUID] < 0) & (self.levels[GREY] > 0))
        if len(flair):
            return self._scores(int(flair[0]), 1)
        return np.maximum(self._scores(0, 1), self._scores(0, -1))

    def findings(self, scores: Singles, threshold: float = THRESHOLD) -> tuple[NDArray[np.int32], Singles]:
        """The findings, numbered by falling peak, and those peaks."""
        return find_findings(scores, threshold, self.radius / np.array(self.frame.spacing), _OUTLINE)

    def _scores(self, channel: int, sign: int) -> Singles:
        atlas, inside = brain_atlas(), self.frame.lattice.mask
        grey, white = map(self.from_atlas, atlas.tissues[GREY:])
        levels = (sign * self.levels[:, channel]).tolist()
        values = _unshaded(sign * self.values[channel], levels[GREY], grey, inside, self.frame.spacing)

        cortex = values[inside & (grey >= _CORTEX * grey[inside].max())]
        # Where fluid or white matter outshines the cortex, as in T2 and T1, a finding lies well beyond it.
        beyond_white = min(_HEALTHY - levels[GREY], THRESHOLD)
        limit = max(float(np.quantile(cortex, _BRIGHTEST)), levels[FLUID] + THRESHOLD, beyond_white, _HEALTHY)

        doubt: float | Singles = _OUTSIDE_WHITE
        if others := [other for other in range(len(self.values)) if other != channel]:
            on_grey, on_white = _FURTHER_CHANNELS
            doubt = on_grey + (on_white - on_grey) * _whiteness(
                self.values[others], self.levels[GREY, others]
            )
        scores = THRESHOLD / limit * values - doubt * (1 - white)
        scores -= _MIDLINE * self.from_atlas(np.maximum(1 - np.abs(atlas.coordinates[0]) / _MIDLINE_WIDTH, 0))
        scores *= self.from_atlas(np.clip(-atlas.distance / _RIM, 0, 1))
        return np.where(inside, np.maximum(scores, 0), np.float32(-np.inf))


def _unshaded(
    values: Singles, grey_level: float, grey: Singles, inside: Flags, spacing: tuple[float, ...]
) -> Singles:
    """Less the local mean of how far healthy voxels lie from what the atlas expects."""
    healthy = inside & (values > min(grey_level, 0) - _HEALTHY) & (values < max(grey_level, 0) + _HEALTHY)
    residuals = (values - grey_level * grey) * healthy
    sums, shares = smoothed(np.stack([residuals, healthy]), _REGION / np.array(spacing))
    return values - sums / (shares + _LEAST_HEALTHY)


def _whiteness(values: Singles, grey_levels: Floats) -> NDArray[np.float32]:
    """From 0 for grey matter to 1 for white. Bright cortex is grey in a T1, and most lesions are less so."""
    way = (grey_levels / (grey_levels @ grey_levels + 1e-6)).astype(np.float32)
    return np.clip(1 - np.einsum("c,c...->...", way, values), 0, 1)

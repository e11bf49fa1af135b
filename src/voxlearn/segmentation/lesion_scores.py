"""Find lesions as islands of brightness in the white matter of a brain.

In FLAIR the cortex can be as bright as a lesion, and no atlas knows where one brain's folds lie. But the
cortex is a connected sheet, so the bright ribbon at the bottom of a sulcus is joined to the rest of it, and a
lesion is not. A voxel's height is therefore measured from the highest level at which a path joins it to the
cortex. Its unit is the cortex's own brightness, which disease of white matter spares at any load. The score
weighs that height by the probability of white matter (after Schmidt et al., NeuroImage 59(4), 2012). Scores
also fade beside the scan's own fluid, since cortex, septum and choroid plexus all border on it.

The constants were chosen on four patients with multiple sclerosis, and on lesions planted in real and
simulated scans. Taught models depend on these scores.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Flags, Floats, Singles
from voxlearn.algorithms.intensity_outliers import THRESHOLD
from voxlearn.algorithms.registration.pyramid import Volume, smoothed
from voxlearn.algorithms.tissue.brain_tissues import FLUID, GREY, WHITE, fit_brain
from voxlearn.algorithms.tissue.tissue_scan import TissueScan
from voxlearn.algorithms.volumes.reconstruction import reconstruct
from voxlearn.algorithms.volumes.regions import connected_pieces
from voxlearn.anatomy.atlas import brain_atlas
from voxlearn.images.frame import Frame
from voxlearn.images.voxels import Voxels
from voxlearn.segmentation.brain import Brain
from voxlearn.segmentation.methods.tissue import may_be_biased, with_even_slices

RADIUS = 0.5  # mm
_HEALTHY = 2  # standard deviations round a tissue's level
_REGION = 5.0  # mm: the sigma of regional means
_LEAST_HEALTHY = 0.1  # with a smaller share of healthy voxels round it, a voxel's shading tends to 0
_NEAR = 1.5  # mm: the sigma of a voxel's surroundings
_CORTEX, _CORTEX_DEPTH = 0.6, 20.0  # its least probability of grey matter, and mm that leave out deep nuclei
_BRIGHT_CORTEX = 0.95  # the quantile of the cortex that is the unit of brightness
_FULL_SCORE = 6.8  # of an island that is one unit high, where white matter is certain
_TRUST = 0.25  # the power of the probability of white matter: a low one keeps the lesions next to the cortex
_MARGIN = 5.0  # mm over which scores fade towards the septum, and towards the fat and vessels round the brain
_LINING = 0.25  # the share of fluid in its surroundings at which a voxel is only the lining of that fluid
_CORE = 0.5  # of the threshold: the score to which a finding's core extends
_BORDER = 0.45  # of the core's brightness: a voxel beside it that is this bright is mostly lesion
_BESIDE = 0.01  # the least share of its surroundings that the core fills
_GREY_BORDER = 0.5  # the further brightness that it needs where the atlas rules out white matter
_LEAST_EXCESS = 1.5  # over the threshold, summed over a finding's mm³, or larger voxels: noise only grazes it


class _Maps(NamedTuple):
    """What the search of one channel gives. All are 0 or more."""

    brightness: Singles
    """0 in white matter, and 1 in bright cortex."""
    own_scores: Singles
    """From that channel alone. They set a finding's extent, since a T1 is dark all through a large lesion."""
    scores: Singles


@dataclass(frozen=True, eq=False)
class PreparedBrain:
    """A brain without its bias field. Volumes are those of `frame.cropped`."""

    frame: Frame
    brain: Brain
    values: Singles
    """Channels by the volume: local means, in standard deviations from white matter."""
    levels: Floats
    """Tissues by channels, in the same unit."""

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
        return cls(frame, brain, np.ascontiguousarray(values), (means - means[WHITE]) / deviations)

    def from_atlas(self, values: Singles) -> Singles:
        """A map on the atlas's grid, as a volume."""
        whole = np.broadcast_to(values, brain_atlas().shape)
        return self.brain.head.from_atlas(whole, self.frame.lattice.crop[::-1]).T

    def search(self, sign: int, threshold: float = THRESHOLD) -> tuple[Singles, NDArray[np.int32], Singles]:
        """Each voxel's score, the findings numbered by falling peak, and those peaks.

        A `sign` of 1 or -1 asks for what is bright or dark in the first channel. With 0, a FLAIR among the
        channels is searched for what is bright, since nothing there is darker than fluid. Without one, the
        first is searched both ways.
        """
        flair = np.flatnonzero((self.levels[FLUID] < 0) & (self.levels[GREY] > 0))
        if sign:
            maps = self._score(0, sign)
        elif len(flair):
            maps = self._score(int(flair[0]), 1)
        else:
            maps = _Maps._make(map(np.maximum, self._score(0, 1), self._score(0, -1)))
        return maps.scores, *self._outline(maps, threshold)

    def _score(self, channel: int, sign: int) -> _Maps:
        atlas, inside = brain_atlas(), self.frame.lattice.mask
        fluid, grey, _ = (sign * self.levels[:, channel]).tolist()
        values = sign * self._unshaded(channel)
        cortex = inside & (self._grey > _CORTEX) & (self.from_atlas(atlas.distance) > -_CORTEX_DEPTH)
        if fluid > 0 or not cortex.any():
            # As in T2. The ventricles are islands too, so count standard deviations beyond the fluid.
            values -= max(fluid, grey, 0)
            unit = _FULL_SCORE
        else:
            # A cortex that is darker than white matter, as in T1, sets the unit by how much darker it is.
            unit = max(float(np.quantile(values[cortex], _BRIGHT_CORTEX)), _HEALTHY * (1 - grey), 1)
        brightness = inside * np.maximum(values / unit, 0)
        heights = brightness - reconstruct(self._cortex_level(brightness, cortex), brightness)

        off_midline = np.minimum(np.abs(atlas.coordinates[0]) / _MARGIN, 1)
        below_surface = np.clip(-atlas.distance / _MARGIN, 0, 1)
        full_scores = _FULL_SCORE * heights * self.from_atlas(off_midline * below_surface)
        scores = own_scores = full_scores * self._white**_TRUST
        if others := [other for other in range(len(self.values)) if other != channel]:
            white = self._white_around(others, inside & (_FULL_SCORE * heights < _CORE * THRESHOLD))
            scores = full_scores * np.minimum(self._white, white) ** _TRUST
        if fluid < 0:
            scores = scores * np.maximum(1 - self._near(inside & (values < fluid / 2)) / _LINING, 0)
        return _Maps(brightness, own_scores, scores)

    def _cortex_level(self, brightness: Singles, cortex: Flags) -> Singles:
        """The most that the cortex explains: one unit, and more where it is brighter than elsewhere.

        Without a limit, a lesion that reaches the cortex would explain itself.
        """
        visible = cortex & (brightness > 0)
        if not visible.any():
            return np.zeros_like(brightness)
        return visible * self._regional_mean(brightness, visible) / brightness[visible].mean()

    def _white_around(self, channels: list[int], healthy: Flags) -> Singles:
        """How much of each voxel's healthy surroundings is white matter in these channels.

        A lesion is itself grey in a T1, but it lies in white matter and the cortex does not.
        """
        greys = self.levels[GREY, channels]
        weights = (greys / (greys @ greys + 1e-6)).tolist()
        greyness = sum(weight * self._unshaded(own) for weight, own in zip(weights, channels, strict=True))
        white, seen = self._near(np.stack([np.clip(1 - greyness, 0, 1) * healthy, healthy]))
        return (white + _BESIDE * self._white) / (seen + _BESIDE)

    def _outline(self, maps: _Maps, threshold: float) -> tuple[NDArray[np.int32], Singles]:
        """Cores by hysteresis, each with the border of voxels that are about half as bright."""
        brightness, own_scores, scores = maps
        weight = min(float(np.prod(self.frame.spacing)), 1)
        cores = _findings(own_scores > _CORE * threshold, scores, threshold, weight)[0] > 0
        needed = _BORDER * self._regional_mean(brightness, cores) + _GREY_BORDER * (1 - self._white)
        borders = (self._near(cores) > _BESIDE) & (brightness > needed)
        return _findings(cores | borders, scores, threshold, weight)

    def _unshaded(self, channel: int) -> Singles:
        """A channel less the regional mean of how far healthy voxels lie from what the atlas expects."""
        values, grey = self.values[channel], float(self.levels[GREY, channel])
        residuals = values - grey * self._grey
        healthy = self.frame.lattice.mask & (np.abs(residuals) < _HEALTHY)
        return values - self._regional_mean(residuals, healthy, _LEAST_HEALTHY)

    @cached_property
    def _grey(self) -> Singles:
        return self.from_atlas(brain_atlas().tissues[GREY])

    @cached_property
    def _white(self) -> Singles:
        """Blurred by one of the atlas's voxels, since it fits no better than that."""
        return self.from_atlas(smoothed(brain_atlas().tissues[WHITE], 1))

    def _near(self, values: NDArray[Any]) -> Singles:
        return smoothed(values, _NEAR / np.array(self.frame.spacing))

    def _regional_mean(self, values: Singles, chosen: Flags, least: float = 1e-6) -> Singles:
        """The mean of the `chosen` voxels round each voxel. Below a share of `least` it tends to 0."""
        affine = np.diag([*self.frame.spacing, 1])
        sums, shares = (
            Volume(part, affine).shrunk(_REGION / 2).blurred(_REGION) for part in (values * chosen, chosen)
        )
        return Volume(sums.values / (shares.values + least), sums.affine).onto(affine, values.shape)


def _findings(
    marked: Flags, scores: Singles, threshold: float, voxel_weight: float
) -> tuple[NDArray[np.int32], Singles]:
    """The pieces that clearly pass the threshold, numbered by falling peak, and those peaks."""
    pieces, count = connected_pieces(marked, corners=True)
    owners, own_scores, peaks = pieces[marked], scores[marked], np.zeros(count + 1, np.float32)
    np.maximum.at(peaks, owners, own_scores)
    excess = voxel_weight * np.bincount(owners, np.maximum(own_scores - threshold, 0), count + 1)
    order = np.argsort(-peaks, kind="stable")
    kept = order[excess[order] > _LEAST_EXCESS]
    numbers = np.zeros(count + 1, np.int32)
    numbers[kept] = np.arange(1, len(kept) + 1)
    pieces[marked] = numbers[owners]
    return pieces, peaks[kept]

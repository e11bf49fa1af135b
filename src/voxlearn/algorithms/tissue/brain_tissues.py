"""Fluid, grey and white matter of a brain, under the guidance of an atlas.

The model is that of `tissue_scan.py`: pure and mixed classes, a bias field and a Markov random field. The
atlas says which class is which in any contrast, chooses the voxels that the field is fitted to, and gives
each voxel a prior (after Ashburner and Friston, NeuroImage 26(3), 2005). What no tissue explains is an
outlier and shapes no class (after Van Leemput et al., IEEE TMI 20(8), 2001).

The constants were chosen on OASIS brains with experts' labels, on two simulated brains and on clinical scans
of six patients. The benchmarks say which scans played no part.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Floats, Singles
from voxlearn.algorithms.tissue.bias_field import BiasEstimate, BiasField, TissueModel
from voxlearn.algorithms.tissue.captures import core_sites
from voxlearn.algorithms.tissue.markov import Labelling, States, label_sites
from voxlearn.algorithms.tissue.partial_volume import PartialVolumeMixture, mixes_between
from voxlearn.algorithms.tissue.patches import Patches, sample_patches
from voxlearn.algorithms.tissue.tissue_scan import TissueScan
from voxlearn.algorithms.volumes.regions import even_sample
from voxlearn.runtime.threads import serial_blas

FLUID, GREY, WHITE = range(3)

_MIXES = mixes_between([(FLUID, GREY), (GREY, WHITE)], 3)
# The states that share a covariance. Fluid mixes over a far wider range of values than grey and white matter
# do, which must not blur the border between those.
_TISSUE, _FLUID_STATES = [GREY, WHITE, 5, 6], ([FLUID], [3, 4])
_NEIGHBOUR_STRENGTH = 12.0  # for voxels of 1 mm or less. In larger ones it falls with the area.
# The atlas counts half, since it does not know where this brain's own folds lie.
_ATLAS_WEIGHTS = 0.5 * _MIXES.astype(np.float32)
_BIAS_DEGREES = (1, 1, 2, 2, 3, 3, 3, 3, 3, 3, 3, 3)
# Tissue itself varies across a brain, by about a tenth of the contrast between grey and white matter. A field
# that is no larger follows that and flattens true contrast. One twice as large is removed in full.
_FIELD_OVER_CONTRAST = (0.11, 0.2)
_SAMPLE_SIZE = 72_000  # voxels. Few of them are pure fluid, whose mean sets the cortex's outer border.
_STEPS = 12
_RIM = 0.04  # of the brain's length: within it, what looks like fluid may be bone
_OUTLIER_DISTANCE = 3.0  # in standard deviations, from the nearest pure or mixed class
_LEAST_VARIANCE = 0.01  # of the noise's
_FLUID_PENALTY = 1.4  # in log-odds: experts give a voxel that is half fluid to the cortex
# Log-odds of each tissue for an outlier. A vessel, dura or fat counts as fluid, and a lesion as white matter.
_VESSEL_ODDS, _LESION_ODDS = np.array([[1.5], [0.0], [0.0]]), np.array([[-2.0], [0.0], [1.5]])
_MOST_EVIDENCE = 3.0  # in log-likelihood: what an outlier's first channel may hold against a tissue
_RULED_OUT = -30.0


class Anatomy(NamedTuple):
    """What the atlas says of each voxel in the lattice's box, or of some of them."""

    fluid_odds: Singles
    white_odds: Singles
    """The log-odds of fluid, and of white matter, against grey matter."""
    whiteness: Singles
    """How much whiter a deep structure looks than its tissue, as a share of the grey-white contrast."""
    no_grey: NDArray[np.bool_]
    """The ventricles and the white matter round them, where no grey matter lies near."""
    brain: NDArray[np.bool_]
    """What else the mask holds shapes no class, and counts as fluid."""

    def at(self, index: Any) -> "Anatomy":
        return Anatomy._make(part[index] for part in self)

    def log_priors(self) -> Singles:
        """Tissues by voxels, up to a term that the tissues share."""
        return np.stack([self.fluid_odds, np.zeros_like(self.fluid_odds), self.white_odds])


@dataclass(frozen=True)
class BrainModel(TissueModel):
    """A tissue model whose classes are fluid, grey and white matter, in that order."""

    covariances: Floats
    """Of each pure or mixed class. The mixture's own is that of grey and white matter."""

    @property
    def deviations(self) -> Floats:
        return np.sqrt(self.covariances[:, 0, 0])

    @property
    def contrast(self) -> float:
        """The distance between grey and white matter, in standard deviations."""
        means = self.mixture.means
        return float(np.sqrt(_distances(means[[GREY]].T, means[[WHITE]], self.mixture.covariance).item()))


def fit_brain(scan: TissueScan, anatomy: Anatomy, *, bias: bool) -> BrainModel:
    """Learn the tissues' means, the bias field if `bias` allows it, and then the mixture."""
    lattice, brain = scan.lattice, scan.lattice.zeros(bool)
    lattice.box(brain)[...] = lattice.mask & anatomy.brain
    with serial_blas:
        patches = sample_patches(lattice, scan.features, even_sample(brain, _SAMPLE_SIZE), scan.fences)
        positions = lattice.positions(patches.sites)
        here = anatomy.at(tuple(positions))
        in_core = np.isin(patches.sites, core_sites(lattice, lattice.box(brain), patches.sites, _RIM))
        tissues, field = _PureTissues(patches, here.log_priors(), in_core), None
        if bias and scan.can_show_bias(patches):
            estimate = BiasEstimate(positions, lattice.crop, len(patches.values))
            typical = (np.abs(here.whiteness) < 0.05) & (here.fluid_odds < 0)  # no deep nuclei, and no dura
            patches, field = _without_bias(patches, tissues, estimate, typical)
            tissues = _PureTissues(patches, here.log_priors(), in_core)  # a strong field hides the fluid
        for _ in range(4):
            tissues.update(patches)
        return _fit_mixture(patches, field, here, tissues)


def label_brain(
    scan: TissueScan, anatomy: Anatomy, model: BrainModel, smoothing: float, voxel_size: float
) -> Labelling:
    """Label every voxel. This changes the scan in place, so it is the last thing to ask of it."""
    lattice, noise = scan.lattice, model.patches.noise[:, None]
    if model.field:
        scan.remove_bias(model.field)
    scores = lattice.zeros(np.float32, len(_MIXES))
    channels, box = lattice.box(scan.features), lattice.box(scores)

    def fill(slab: slice) -> None:
        inside = lattice.mask[slab]
        values = np.stack([channel[slab][inside] for channel in channels]) / noise
        here = anatomy.at(slab).at(inside)
        for row, own in zip(box, _log_posteriors(values, here, model), strict=True):
            row[slab][inside] = own

    with serial_blas:
        lattice.map_slabs(fill)
    states = States(np.eye(len(_MIXES)), np.zeros(len(_MIXES)), _MIXES)
    strength = smoothing * _NEIGHBOUR_STRENGTH / max(voxel_size, 1) ** 2
    return label_sites(lattice, scores, states, strength=strength, sweeps=4)


class _PureTissues:
    """The tissues' means, from the local means of flat voxels. They start where the atlas is sure."""

    def __init__(self, patches: Patches, log_priors: Singles, in_core: NDArray[np.bool_]) -> None:
        priors, values = _softmax(log_priors), patches.local_means
        self._log_priors = log_priors
        self._maybe_fluid = (priors[FLUID] * patches.flatness)[in_core]
        self._in_core = in_core
        self._place(values, priors**4 * patches.flatness)
        self.means[FLUID] = np.average(values[:, in_core], axis=1, weights=priors[FLUID, in_core] ** 2)
        self.means[FLUID] = self._pure_fluid(values[:, in_core])

    def update(self, patches: Patches) -> Floats:
        """Take one step of expectation-maximisation. Return each voxel's weight in each tissue."""
        values = patches.local_means
        distances = _distances(values, self.means, self.covariance)
        typicality = 1 / (1 + (distances.min(0) / (8 + 4 * len(values))) ** 2)
        weights = _softmax(self._log_priors - distances / 2) * (typicality * patches.flatness)
        fluid = self._pure_fluid(values[:, self._in_core])
        self._place(values, weights)
        self.means[FLUID] = fluid
        return weights

    def _place(self, values: Singles, weights: NDArray[Any]) -> None:
        self.means: Floats = weights.astype(np.float64) @ values.T / (weights.sum(1, keepdims=True) + 1e-30)
        self.covariance = _covariance(values, self.means[GREY:], weights[GREY:])

    def _pure_fluid(self, values: Singles) -> Floats:
        """Most fluid is mixed with grey matter. What is pure lies furthest from that, and is flat."""
        way = self.means[FLUID] - self.means[GREY]
        distance = np.linalg.solve(self.covariance, way) @ (values - self.means[GREY, :, None])
        weights = self._maybe_fluid * np.maximum(distance, 0) ** 3
        if not weights.any():
            return self.means[FLUID]
        far = np.quantile(distance, 0.85, weights=weights, method="inverted_cdf")
        return np.average(values, axis=1, weights=weights * (np.abs(distance - far) < 0.2 * far))


def _without_bias(
    patches: Patches, tissues: _PureTissues, estimate: BiasEstimate, typical: NDArray[np.bool_]
) -> tuple[Patches, BiasField | None]:
    """Fit the field to `typical` tissue, in turn with the means, and remove as much as is trusted."""
    corrected = patches
    for degree in _BIAS_DEGREES:
        weights = tissues.update(corrected)
        sureness = typical * (weights[GREY:] ** 2).sum(0) / (weights.sum(0) + 1e-30)
        weighted = replace(corrected, flatness=sureness.astype(np.float32))
        estimate.improve(weighted, tissues.means, weights.argmax(0), degree)
        corrected = patches.without_bias(estimate.log_field)
    _, grey, white = tissues.means
    contrast = 2 * np.abs(white - grey) / (np.abs(white + grey) + 1e-30)
    shares = np.interp(estimate.log_field.std(1) / (contrast + 1e-30), _FIELD_OVER_CONTRAST, [0, 1])
    if not shares.any():
        return patches, None
    column = shares.astype(np.float32)[:, None]
    return patches.without_bias(column * estimate.log_field), estimate.field(column)


def _fit_mixture(
    patches: Patches, field: BiasField | None, anatomy: Anatomy, tissues: _PureTissues
) -> BrainModel:
    """Fit the weights and covariances round the tissues' means, by expectation-maximisation."""
    values, levels = patches.values, _MIXES @ tissues.means
    priors = _softmax(_ATLAS_WEIGHTS @ anatomy.log_priors())
    covariances = np.array([tissues.covariance + np.eye(len(values)) / 2] * len(_MIXES))
    log_likelihoods = []
    for _ in range(_STEPS):
        log_densities, outlier_level = _log_densities(values, levels, covariances)
        joint = priors * np.exp(log_densities - outlier_level)
        total = joint.sum(0) + 1
        log_likelihoods.append(float(np.log(total).mean() + outlier_level))

        posteriors = joint / total
        weights = posteriors.mean(1)
        # The atlas says where each class is likelier, and the scan how much there is of it.
        priors *= ((weights + 1e-6) / priors.mean(1))[:, None]
        priors /= priors.sum(0)
        covariances[:] = tissue = _covariance(values, levels[_TISSUE], posteriors[_TISSUE])
        for states in _FLUID_STATES:
            scatter = _covariance(values, levels[states], posteriors[states])
            covariances[states] = _stretched(tissue, scatter, levels[FLUID] - levels[GREY])
    mixture = PartialVolumeMixture(tissues.means, _MIXES, weights, covariances[GREY], log_likelihoods)
    return BrainModel(mixture, patches, field, covariances)


def _log_posteriors(values: Singles, anatomy: Anatomy, model: BrainModel) -> Singles:
    """Pure and mixed classes by voxels, before the neighbours have had their say."""
    means = model.mixture.means.astype(np.float32)
    values -= (means[WHITE] - means[GREY])[:, None] * anatomy.whiteness
    # What looks grey there is a lesion, or a mix of fluid and white matter at a ventricle's wall.
    deep = np.flatnonzero(anatomy.no_grey)
    nearest = np.abs(values[0, deep] - means[[FLUID, WHITE], :1]).argmin(0)
    values[:, deep] = means[[FLUID, WHITE]][nearest].T
    scores, outlier_level = _log_densities(values, _MIXES @ means, model.covariances)
    outliers = np.flatnonzero(scores.max(0) < outlier_level)
    scores += _ATLAS_WEIGHTS @ anatomy.log_priors()
    scores -= _FLUID_PENALTY * _MIXES[:, [FLUID]].astype(np.float32)

    scores[:, outliers] = _RULED_OUT
    log_priors = anatomy.at(outliers).log_priors()
    scores[: len(means), outliers] = log_priors + _outlier_scores(values[0, outliers], model)
    scores[:, ~anatomy.brain] = _RULED_OUT
    scores[FLUID, ~anatomy.brain] = 0
    return scores


def _outlier_scores(first_channel: Singles, model: BrainModel) -> Floats:
    """Tissues by outliers. Only the first channel counts, for the others may be blurred or missing there."""
    fluid, grey, white = levels = model.mixture.means[:, :1]
    deviations = (first_channel - levels) / model.deviations[: len(levels), None]
    evidence = np.maximum(-(deviations**2) / 2, -_MOST_EVIDENCE)
    # In any sequence a lesion departs from white matter as grey matter does, and a vessel the other way.
    odds = np.where((first_channel - white) * (grey - white) > 0, _LESION_ODDS, _VESSEL_ODDS)
    nearest_fluid = (first_channel - (fluid + grey) / 2) * (fluid - grey) > 0
    return np.where(nearest_fluid, [[0.0], [_RULED_OUT], [_RULED_OUT]], evidence + odds)


def _log_densities(values: Singles, levels: Floats, covariances: Floats) -> tuple[Singles, float]:
    """Pure and mixed classes by voxels, and the level below which a voxel is an outlier."""
    peaks = -np.linalg.slogdet(2 * np.pi * covariances)[1] / 2
    densities = np.empty((len(levels), values.shape[1]), np.float32)
    for states in (_TISSUE, *_FLUID_STATES):
        distances = _distances(values, levels[states], covariances[states[0]])
        densities[states] = float(peaks[states[0]]) - distances / 2
    return densities, float(peaks[GREY] - _OUTLIER_DISTANCE**2 / 2 - len(values))


def _distances(values: NDArray[Any], levels: NDArray[Any], covariance: Floats) -> NDArray[Any]:
    """Squared Mahalanobis distances, levels by voxels."""
    whitening = np.linalg.inv(np.linalg.cholesky(covariance))
    whitened = np.einsum("ij,jk->ik", whitening.astype(values.dtype), values)
    centres = (levels @ whitening.T).astype(values.dtype)
    return np.stack([np.square(whitened - centre[:, None]).sum(0) for centre in centres])


def _covariance(values: Singles, levels: Floats, weights: NDArray[Any]) -> Floats:
    """The scatter of the values round each level, pooled by `weights`, which are levels by voxels."""
    scatter = np.zeros((len(values), len(values)))
    for level, own_weights in zip(levels, weights, strict=True):
        deviations = values - level[:, None]
        scatter += (deviations * own_weights) @ deviations.T
    return scatter / (weights.sum() + 1e-30) + _LEAST_VARIANCE * np.eye(len(values))


def _stretched(covariance: Floats, scatter: Floats, way: Floats) -> Floats:
    """`covariance`, with as much variance as `scatter` has along `way`, if that is more."""
    projection = np.linalg.solve(covariance, way)
    excess = projection @ (scatter - covariance) @ projection / ((projection @ way) ** 2 + 1e-30)
    return covariance + max(excess, 0) * np.outer(way, way)


def _softmax(logs: NDArray[Any]) -> NDArray[Any]:
    odds = np.exp(logs - logs.max(0))
    return odds / odds.sum(0)

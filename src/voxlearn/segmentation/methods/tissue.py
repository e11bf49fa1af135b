"""The tissue model, the default method."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.tissue.bias_field import BiasField, TissueModel, interleave_gains
from voxlearn.algorithms.tissue.brain_tissues import WHITE, fit_brain, label_brain
from voxlearn.algorithms.tissue.captures import fit_without_captures
from voxlearn.algorithms.tissue.class_count import count_classes
from voxlearn.algorithms.tissue.markov import Labelling
from voxlearn.algorithms.tissue.tissue_scan import TissueScan
from voxlearn.algorithms.volumes.boxes import whole_box
from voxlearn.images.frame import Frame
from voxlearn.images.image import Image
from voxlearn.images.labels import mask_array
from voxlearn.images.modality import is_ct
from voxlearn.images.voxels import Voxels
from voxlearn.runtime.checks import check_amount
from voxlearn.runtime.messages import note, warn
from voxlearn.runtime.threads import serial_blas
from voxlearn.segmentation.brain import TISSUES, Brain, check_tissues
from voxlearn.segmentation.methods.fit import Fit, Gaussian

_BRAIN_BYTES = 66  # measured, for each voxel of the box round a brain


def by_tissue(voxels: Voxels, classes: int, seed: int, *, bias: bool = True, smoothing: float = 1.0) -> Fit:
    """Classes of intensity, in any organ."""
    check_amount("smoothing", smoothing, 0, 100)
    frame = Frame(voxels)
    scan = TissueScan(frame.channels, frame.lattice)
    bias = bias and _allows_bias(voxels)
    model = fit_without_captures(scan, classes, bias=bias)
    if bias:
        _note_bias(model.field)
    return _as_fit(frame, scan, model, scan.label(model, smoothing))


def by_brain_tissue(
    voxels: Voxels, brain: Brain, lesions: Image | None, *, bias: bool, smoothing: float
) -> Fit:
    """Fluid, grey and white matter, under the guidance of the atlas. Any `lesions` are white matter."""
    check_amount("smoothing", smoothing, 0, 100)
    bias = bias and _allows_bias(voxels)
    frame = Frame(with_even_slices(voxels) if bias else voxels)
    sites = frame.lattice.inside.size
    frame.require_memory("Finding the tissues of", sites * (_BRAIN_BYTES + 4 * voxels.channel_count))
    scan, anatomy = TissueScan(frame.channels, frame.lattice), brain.anatomy(frame.lattice.crop)
    healthy = anatomy.brain
    if lesions is not None:
        healthy = healthy & ~frame.turn(mask_array(lesions))[frame.lattice.crop]
    model = fit_brain(scan, anatomy._replace(brain=healthy), bias=bias)
    if bias:
        _note_bias(model.field)
    fit = _as_fit(frame, scan, model, label_brain(scan, anatomy, model, smoothing, min(frame.spacing)))
    if lesions is not None:
        fit = _with_lesions(fit, voxels, lesions)

    counts = np.array([np.count_nonzero(fit.labels == tissue) for tissue in range(len(TISSUES))])
    volumes = counts * voxels.grid.voxel_size / 1000
    check_tissues(voxels.grid.name, volumes, model.contrast)
    fluid, grey, white = volumes.tolist()
    totals = {
        "csf_ml": fluid,
        "grey_matter_ml": grey,
        "white_matter_ml": white,
        "brain_volume_ml": grey + white,
    }
    return replace(fit, names=TISSUES, details={**fit.details, **totals})


def _with_lesions(fit: Fit, voxels: Voxels, lesions: Image) -> Fit:
    marked = mask_array(lesions)
    in_lesion = voxels.pick(marked)
    count, total = int(np.count_nonzero(in_lesion)), int(np.count_nonzero(marked))
    if count < 0.95 * total:
        warn(f"{1 - count / total:.0%} of {lesions.name} lies outside the brain, and was not counted.")
    return replace(
        fit,
        labels=np.where(in_lesion, WHITE, fit.labels),
        posteriors=fit.posteriors and partial(_surely_white, fit.posteriors, in_lesion),
        details={**fit.details, "lesion_ml": count * voxels.grid.voxel_size / 1000},
    )


def _surely_white(posteriors: Callable[[], NDArray[Any]], chosen: NDArray[np.bool_]) -> NDArray[Any]:
    shares = posteriors()
    shares[:, chosen] = np.eye(len(shares))[:, [WHITE]]
    return shares


def choose_classes(voxels: Voxels) -> int:
    """The number of classes that the scan shows, for any method."""
    frame = Frame(voxels)
    classes = count_classes(TissueScan(frame.channels, frame.lattice), bias=may_be_biased(voxels))
    if classes is None:
        warn("The scan shows no separate classes, so it was cut into 2.")
    else:
        note(f"The scan shows {classes} classes. Its histogram has no separate peaks for more.")
    return classes or 2


def may_be_biased(voxels: Voxels) -> bool:
    """A bias multiplies a signal. CT has none, and values well below zero show that zero has been moved."""
    sample = voxels.values[:, :: 1 + voxels.count // 10_000]
    negative = sample < -0.2 * np.quantile(np.abs(sample), 0.9, axis=1, keepdims=True)
    return negative.mean(1).max() < 0.02 and not any(map(is_ct, voxels.channels))


def _allows_bias(voxels: Voxels) -> bool:
    allowed = may_be_biased(voxels)
    if not allowed:
        note("No bias field was fitted: like CT, this scan's values do not start from zero.")
    return allowed


def with_even_slices(voxels: Voxels) -> Voxels:
    """Thick slices without the stripes that interleaving leaves."""
    spacing = voxels.grid.spacing
    axis = int(np.argmax(spacing))
    if spacing[axis] < 1.5 * min(spacing):
        return voxels
    channels = []
    for channel in voxels.channels:
        gains = interleave_gains(channel.data, voxels.inside, axis)
        along_axis = np.moveaxis(gains[:, None, None], 0, axis)
        channels.append(channel.with_data(channel.data * along_axis, channel.provenance))
    return replace(voxels, images=channels)


def _note_bias(field: BiasField | None) -> None:
    if field:
        low, high = np.exp(field.limits)
        note(f"A bias field, from {low:.0%} to {high:.0%} of the mean signal, was removed.")
    else:
        note("The scan shows no clear bias field, so none was removed.")


def _as_fit(frame: Frame, scan: TissueScan, model: TissueModel, labelling: Labelling) -> Fit:
    units = scan.scales * model.patches.noise
    return Fit(
        frame.per_voxel(labelling.labels) - 1,
        len(model.mixture.means),
        posteriors=partial(_posteriors, frame, labelling),
        corrected=partial(_corrected, frame, model.field),
        objective="log-likelihood per voxel",
        history=(np.array(model.mixture.log_likelihoods) - np.log(units).sum()).tolist(),
        gaussians=_gaussians(model, scan.origins[0], units[0]),
        details={"bias_range": np.exp(model.field.limits) if model.field else None},
    )


def _gaussians(model: TissueModel, origin: float, unit: float) -> list[Gaussian]:
    mixture = model.mixture
    levels = origin + unit * mixture.mixes @ mixture.means[:, 0]
    states = zip(
        mixture.mixes.argmax(1).tolist(), mixture.weights, levels, unit * model.deviations, strict=True
    )
    return [Gaussian(*state) for state in states]


def _posteriors(frame: Frame, labelling: Labelling) -> NDArray[np.float32]:
    return np.array([frame.per_voxel(row) for row in labelling.probabilities()])


def _corrected(frame: Frame, field: BiasField | None) -> Image:
    channels = frame.voxels.channels
    volume: NDArray[Any] = np.empty((*channels[0].shape, len(channels)), frame.voxels.values.dtype, order="F")
    for index, channel in enumerate(channels):
        volume[..., index] = channel.data
        if field:
            view = frame.turn(volume[..., index])
            with serial_blas:
                view *= field.correction(index, whole_box(view.shape))
    return channels[0].with_data(volume if len(channels) > 1 else volume[..., 0], channels[0].provenance)

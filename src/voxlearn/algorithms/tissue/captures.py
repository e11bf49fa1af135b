"""Keeping vessels, rims and the histogram's tails from capturing a class, where there is no atlas.

A few extreme voxels gain more likelihood from a class of their own than two similar tissues gain from being
told apart. The sign is that one class holds most of the voxels while an outermost one holds few. If that
small class is too thin to have flat voxels, or lies along the mask's edge, the model is fitted again without
it. If it is only a tail of the large class, as in ultrasound, k-means places the classes.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.tissue.bias_field import TissueModel
from voxlearn.algorithms.tissue.class_count import Pair, has_valley
from voxlearn.algorithms.tissue.partial_volume import (
    fit_partial_volume,
    kmeans_means,
    nearest_class,
    outermost_classes,
)
from voxlearn.algorithms.tissue.tissue_scan import TissueScan, least_gap
from voxlearn.algorithms.volumes.lattice import Lattice
from voxlearn.runtime.threads import serial_blas

# Grey matter is at most 60% of a brain. Vessels and bone took 1 to 3% of the clinical scans that they spoilt.
_LARGE_CLASS = 2 / 3
_SMALL_CLASS = 0.1
# Of the mean flatness. Bone and vessels had under 0.06, and lesions and ventricles over 0.14.
_LEAST_FLATNESS = 0.1
_RIM = 0.02  # of the mask's length: 3 mm of a brain, which is what a rough mask takes of the skull


def fit_without_captures(scan: TissueScan, classes: int, *, bias: bool) -> TissueModel:
    """`scan.fit`, mended if a class was captured."""
    model = scan.fit(classes, bias=bias)
    if not _small_outer_classes(model):
        return model

    core = core_sites(scan.lattice, scan.lattice.mask, scan.sites, _RIM)
    if thin := [pair for pair in _small_outer_classes(model) if _is_thin(model, pair[0], core)]:
        refit = scan.refit(classes, core, _fenced_off(model, thin, scan.fences), bias=bias)
        # Vessels keep their class if the other voxels show no further tissue to give it to.
        if least_gap(refit.mixture) >= 1:
            model = refit

    if any(not has_valley(model, pair) for pair in _small_outer_classes(model)):
        with serial_blas:
            means = kmeans_means(model.patches.local_cloud, classes)
            mixture = fit_partial_volume(model.patches.voxel_cloud, means[np.argsort(means[:, 0])])
        if least_gap(mixture) >= 1:
            model = replace(model, mixture=mixture)
    return model


def _small_outer_classes(model: TissueModel) -> list[Pair]:
    """Each such class with its neighbour, if one class holds most of the voxels."""
    means = model.mixture.means
    labels = nearest_class(model.patches.values, means)
    shares = np.bincount(labels, minlength=len(means)) / len(labels)
    if shares.max() < _LARGE_CLASS:
        return []
    return [(outer, inner) for outer, inner in outermost_classes(means) if 0 < shares[outer] < _SMALL_CLASS]


def _is_thin(model: TissueModel, label: int, core: NDArray[np.intp]) -> bool:
    """Whether a class has next to no flat voxels away from the mask's edge."""
    patches = model.patches
    flatness = patches.flatness * np.isin(patches.sites, core)
    members = nearest_class(patches.values, model.mixture.means) == label
    return bool(flatness[members].mean() < _LEAST_FLATNESS * flatness.mean())


def _fenced_off(model: TissueModel, pairs: list[Pair], fences: NDArray[np.float64]) -> NDArray[np.float64]:
    """`fences`, drawn in to halfway between each pair, in the channel that parts it best."""
    fences = fences.copy()
    for pair in pairs:
        captor, tissue = model.mixture.means[list(pair)]
        channel = np.abs(captor - tissue).argmax()
        side = int(captor[channel] > tissue[channel])
        fences[side, channel] = (captor + tissue)[channel] / 2 * model.patches.noise[channel]
    return fences


def core_sites(
    lattice: Lattice, mask: NDArray[np.bool_], sites: NDArray[np.intp], rim: float
) -> NDArray[np.intp]:
    """The sites further from the mask's edge than `rim` times its length, or all if the mask is thin."""
    positions, last = lattice.positions(sites), np.array(mask.shape) - 1
    depth = rim * (last * lattice.spacing).max()
    depths = np.ceil(depth / lattice.spacing).astype(np.intp) * lattice.rim
    core = np.ones(len(sites), bool)
    for step in (*np.diag(depths), *np.diag(-depths)):
        moved = positions + step[:, None]
        held = moved.clip(0, last[:, None])
        core &= mask[tuple(held)] & (moved == held).all(0)
    if core.mean() < 1 / 3:
        return sites
    return sites[core]

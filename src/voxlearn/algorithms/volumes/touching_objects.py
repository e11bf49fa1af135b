"""Parting objects that touch, by a watershed of each voxel's depth below the surface.

Every peak of the depth starts a basin (Vincent and Soille, IEEE TPAMI 13, 1991). Two basins stay apart only
if the neck between them is narrower than both, so small and large objects are treated alike. One pass
finds the peaks, floods and joins, as in Chazal et al., "Persistence-based clustering", JACM 60, 2013.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from voxlearn.algorithms.arrays import Flags, Floats, Indices
from voxlearn.algorithms.disjoint import flatten, root_of, unite
from voxlearn.algorithms.volumes.depth import depth_below_surface
from voxlearn.algorithms.volumes.regions import connected_pieces, piece_sizes
from voxlearn.runtime.jit import kernel

# Chosen on ten fluorescent pictures of the 2018 Data Science Bowl, and tried on ten others.
_NECK = 0.96  # of the narrower object's radius
_SMOOTHING = 0.2  # of the median depth
_SPECK = 0.28  # of the typical object's width

_LEAST_SMOOTHING = 0.7  # in voxels, whose steps would make peaks of their own
_PINHOLE = 2  # voxels; a larger hole may be the gap between three objects


def split_objects(mask: Flags, spacing: Floats) -> NDArray[np.int32]:
    """The object of each true voxel, numbered from 1 but with gaps. Some voxel must be false."""
    steps = spacing / spacing.min()
    depth = depth_below_surface(_without_pinholes(mask), steps)
    sigma = max(_SMOOTHING * float(np.median(depth[mask])), _LEAST_SMOOTHING)
    depth = ndimage.gaussian_filter(depth, sigma / steps, truncate=3)

    # With a rim round the array, neighbours lie at fixed offsets.
    padded = np.ascontiguousarray(np.pad(depth, 1))
    voxels = np.flatnonzero(np.pad(mask, 1))
    neighbours = np.indices((3,) * mask.ndim).reshape(mask.ndim, -1).T - 1
    offsets = neighbours @ padded.strides // padded.itemsize
    levels = (depth[mask] * (65_000 / depth.max())).astype(np.uint16)  # which NumPy sorts in linear time
    deepest_first = voxels[np.argsort(~levels, kind="stable")]
    faces = offsets[np.abs(neighbours).sum(1) == 1]
    basins, roots = np.zeros(padded.size, np.int32), np.arange(len(voxels) + 1)
    _flood(padded.ravel(), deepest_first, offsets, faces, basins, roots, np.empty(len(roots)))
    flatten(roots)
    return roots[basins[voxels]].astype(np.int32)


def speck_size(sizes: Indices, ndim: int) -> float:
    """The size below which an object is a speck beside the typical one.

    That is the median over voxels, not over objects, so specks do not count however many there are.
    """
    return _SPECK**ndim * float(np.quantile(sizes, 0.5, weights=sizes, method="inverted_cdf"))


def _without_pinholes(mask: Flags) -> Flags:
    """Noise leaves holes of a voxel or two, round which an object would fall apart."""
    gaps = connected_pieces(~mask)[0]
    sizes = piece_sizes(gaps)
    if sizes[1:].max() <= _PINHOLE or sizes[1:].min() > _PINHOLE:
        return mask
    return mask | (sizes <= _PINHOLE)[gaps]


@kernel
def _flood(
    depth: NDArray[np.float32],
    deepest_first: Indices,
    offsets: Indices,
    faces: Indices,
    basins: NDArray[np.int32],
    roots: Indices,
    radii: Floats,
) -> None:
    """Give each voxel its deepest neighbour's basin, or a new one, and join basins that meet at a wide neck.

    Basins are numbered from the deepest, so a set's root has its radius.
    """
    count = 0
    for voxel in deepest_first:
        own, deepest = 0, -1.0
        for offset in offsets:
            if basins[voxel + offset] and depth[voxel + offset] > deepest:
                own, deepest = basins[voxel + offset], depth[voxel + offset]
        if not own:
            count += 1
            own, radii[count] = count, depth[voxel]
        basins[voxel] = own
        for offset in faces:
            other = basins[voxel + offset]
            if other and other != own:
                narrower = min(radii[root_of(roots, own)], radii[root_of(roots, other)])
                if depth[voxel] > _NECK * narrower:
                    unite(roots, own, other)

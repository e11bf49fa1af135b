"""Greyscale reconstruction by dilation, in raster scans (Vincent, IEEE Trans. Image Processing 2(2), 1993).

scikit-image's sorts all voxels first, which for a brain takes longer than the rest of finding its lesions.
"""

import numpy as np

from voxlearn.algorithms.arrays import Indices, Singles, unsigned
from voxlearn.runtime.jit import kernel


def reconstruct(marker: Singles, values: Singles) -> Singles:
    """The highest level at which a path over faces joins each voxel to the marker, and stays within `values`.

    Both are volumes of numbers from 0 up.
    """
    ceiling = np.pad(np.ascontiguousarray(values, np.float32), 1)
    levels = np.pad(np.ascontiguousarray(np.minimum(marker, values), np.float32), 1)
    _, height, width = levels.shape
    steps = np.array([1, width, width * height])
    unsettled = np.flatnonzero(levels < ceiling)
    rose = True
    while rose:
        count, rose = _raise_levels(levels.ravel(), ceiling.ravel(), unsettled, steps)
        unsettled = unsettled[:count][::-1].copy()
    return levels[1:-1, 1:-1, 1:-1]


@kernel
def _raise_levels(levels: Singles, ceiling: Singles, voxels: Indices, steps: Indices) -> tuple[int, bool]:
    """One scan. Moves the voxels that can still rise to the front, and returns their number."""
    count, rose = 0, False
    for voxel in voxels:
        before = level = levels[unsigned(voxel)]
        for axis in range(3):
            level = max(level, levels[unsigned(voxel - steps[axis])], levels[unsigned(voxel + steps[axis])])
        level = min(level, ceiling[unsigned(voxel)])
        levels[unsigned(voxel)] = level
        rose |= level > before
        voxels[count] = voxel
        count += level < ceiling[unsigned(voxel)]
    return count, rose

"""Running any method on the means of supervoxels."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from voxlearn.images.voxels import Voxels
from voxlearn.segmentation.methods.fit import Fit
from voxlearn.segmentation.supervoxels import find_supervoxels


def fit_on_supervoxels(run: Callable[[Voxels], Fit], voxels: Voxels, count: int, classes: int) -> Fit:
    """Each supervoxel weighs as much as its voxels, and takes one class."""
    found = find_supervoxels(voxels, count)
    pooled = voxels.with_values(found.moments.means.T[:, found.owners])
    pooled.require_distinct(classes)
    fit = run(pooled)
    if fit.posteriors is None:
        return fit
    # Neighbours and bias can give a supervoxel's voxels different classes, so their posteriors are averaged.
    sums = np.array([np.bincount(found.owners, row) for row in fit.posteriors()])
    shares = (sums / sums.sum(0)).astype(np.float32)
    return replace(
        fit, labels=shares.argmax(0)[found.owners], posteriors=partial(np.take, shares, found.owners, 1)
    )

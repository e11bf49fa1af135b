"""Grey level run length features (Galloway, 1975).

Following each run to its end would mispredict a branch per run. Instead every voxel notes how long its run
is so far, which counts the runs of at least each length; differences give the matrix.
"""

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.radiomics.emphasis import averaged, emphases
from voxlearn.algorithms.radiomics.levels import Aggregation, Levels
from voxlearn.algorithms.radiomics.region import Indices, Values
from voxlearn.runtime.jit import kernel


def run_features(levels: Levels, aggregation: Aggregation) -> Values:
    offsets = levels.offsets(aggregation)
    so_far = np.zeros(len(levels.ranks), np.uint32)
    rows = []
    for part in levels.parts(aggregation):
        voxels = levels.region.kept[part]
        at_least = np.zeros((len(offsets), max(levels.region.mask.shape), len(levels.greys)), np.int32)
        _count_runs(levels.ranks, voxels, offsets, so_far, at_least)
        longest = np.count_nonzero(at_least.any((0, 2)))
        runs = (at_least[:, 1 : longest + 1] - at_least[:, 2 : longest + 2]).transpose(0, 2, 1).copy()
        rows.append(emphases(runs, levels.greys, np.arange(1, longest + 1), len(voxels) * offsets.shape[1]))
    return averaged("rlm", rows)


@kernel
def _count_runs(
    ranks: NDArray[np.uint16],
    voxels: Indices,
    offsets: NDArray[np.int64],
    so_far: NDArray[np.uint32],
    at_least: NDArray[np.int32],
) -> None:
    for row in range(len(offsets)):
        counts = at_least[row]
        for offset in offsets[row]:
            for voxel in voxels:
                behind = voxel - np.uint64(offset)
                length = np.uint32(so_far[behind] * np.uint32(ranks[behind] == ranks[voxel]) + np.uint32(1))
                so_far[voxel] = length
                counts[length, ranks[voxel]] += 1

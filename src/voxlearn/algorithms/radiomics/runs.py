"""Grey level run length features (Galloway, 1975).

Following each run to its end would mispredict a branch per run. Instead every voxel notes how long its run
is so far, which counts the runs of at least each length; differences give the matrix.
"""

import numpy as np

from voxlearn.algorithms.radiomics.emphasis import averaged, emphases
from voxlearn.algorithms.radiomics.levels import Aggregation, Levels
from voxlearn.algorithms.radiomics.types import Counts, Indices, Integers, Numbers, Ranks, Values
from voxlearn.runtime.jit import kernel


def run_features(levels: Levels, aggregation: Aggregation) -> Values:
    offsets = levels.offsets(aggregation)
    cells = np.zeros(len(levels.ranks), np.uint32)
    rows = []
    for part in levels.parts(aggregation):
        voxels = levels.region.kept[part]
        at_least = np.zeros((len(offsets), max(levels.region.mask.inside.shape), len(levels.greys)), np.int32)
        _count_runs(levels.ranks, voxels, offsets, cells, at_least)
        longest = np.count_nonzero(at_least.any((0, 2)))
        runs = (at_least[:, 1 : longest + 1] - at_least[:, 2 : longest + 2]).transpose(0, 2, 1).copy()
        rows.append(emphases(runs, levels.greys, np.arange(1, longest + 1), len(voxels) * offsets.shape[1]))
    return averaged("rlm", rows)


@kernel
def _count_runs(ranks: Ranks, voxels: Indices, offsets: Integers, cells: Numbers, at_least: Counts) -> None:
    """`cells` holds each voxel's place in its matrix, which moves down a row with each step of a run."""
    width = np.uint32(at_least.shape[2])
    for row in range(len(offsets)):
        counts = at_least[row, 1:].reshape(-1)
        for offset in offsets[row]:
            for voxel in voxels:
                rank, behind = ranks[voxel], voxel - np.uint64(offset)
                longer = np.uint32(cells[behind] + width)
                cells[voxel] = cell = longer if rank == ranks[behind] else np.uint32(rank)
                counts[cell] += 1

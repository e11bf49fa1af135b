"""The formulas that run length, size zone, distance zone and dependence matrices share.

Each matrix counts things (runs, zones or voxels) by grey level and by a size (length, voxels, distance to
the edge, or like neighbours).
"""

from collections.abc import Iterable

import numpy as np

from voxlearn.algorithms.arrays import Floats
from voxlearn.algorithms.radiomics.region import mean_of_defined
from voxlearn.algorithms.radiomics.types import Counts, Integers, Values
from voxlearn.runtime.jit import kernel

# The small, large, low and high emphases and their four pairs; then the non-uniformities and the rest.
_TAGS = {
    "rlm": "sre lre lgre hgre srlge srhge lrlge lrhge "
    "glnu glnu_norm rlnu rlnu_norm r_perc gl_var rl_var rl_entr",
    "szm": "sze lze lgze hgze szlge szhge lzlge lzhge "
    "glnu glnu_norm zsnu zsnu_norm z_perc gl_var zs_var zs_entr",
    "dzm": "sde lde lgze hgze sdlge sdhge ldlge ldhge "
    "glnu glnu_norm zdnu zdnu_norm z_perc gl_var zd_var zd_entr",
    "ngl": "lde hde lgce hgce ldlge ldhge hdlge hdhge "
    "glnu glnu_norm dcnu dcnu_norm dc_perc gl_var dc_var dc_entr dc_energy",
}


def emphases(matrices: Counts, greys: Integers, sizes: Integers, voxel_count: int) -> Floats:
    """A row of features for each matrix of [rank of grey level, place in `sizes`]."""
    rows = np.empty((len(matrices), 17))
    _describe_matrices(matrices, greys, sizes, voxel_count, np.zeros((len(matrices), len(sizes))), rows)
    return rows


def averaged(family: str, rows: Iterable[Floats]) -> Values:
    """The mean of `emphases` over all matrices, under the tags that `family` gives them."""
    means = mean_of_defined(np.concatenate(list(rows))).tolist()
    return dict(zip(_TAGS[family].split(), means, strict=False))


@kernel
def _describe_matrices(
    matrices: Counts, greys: Integers, sizes: Integers, voxel_count: int, by_size: Floats, rows: Floats
) -> None:
    for index in range(len(matrices)):
        total = low = high = small_low = small_high = large_low = large_high = 0.0
        grey_evenness = grey_sum = grey_squares = information = squares = 0.0
        for rank in range(1, len(greys)):
            count = small = large = 0.0
            for place in range(len(sizes)):
                if matrices[index, rank, place]:
                    cell, size = float(matrices[index, rank, place]), float(sizes[place])
                    by_size[index, place] += cell
                    count += cell
                    small += cell / size**2
                    large += cell * size**2
                    information += cell * np.log2(cell)
                    squares += cell**2
            grey, above_lowest = float(greys[rank]), float(greys[rank] - greys[1])
            total += count
            low += count / grey**2
            high += count * grey**2
            small_low += small / grey**2
            small_high += small * grey**2
            large_low += large / grey**2
            large_high += large * grey**2
            grey_evenness += count**2
            grey_sum += count * above_lowest
            grey_squares += count * above_lowest**2

        small = large = size_evenness = size_sum = 0.0
        for place in range(len(sizes)):
            count, size = by_size[index, place], float(sizes[place])
            small += count / size**2
            large += count * size**2
            size_evenness += count**2
            size_sum += count * size

        totals = (
            small, large, low, high, small_low, small_high, large_low, large_high,
            grey_evenness, grey_evenness / total, size_evenness, size_evenness / total,
            total**2 / voxel_count, grey_squares - grey_sum**2 / total, large - size_sum**2 / total,
            total * np.log2(total) - information, squares / total,
        )  # fmt: skip
        for column in range(len(totals)):
            rows[index, column] = totals[column] / total

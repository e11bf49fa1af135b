"""Moran's I and Geary's C.

Both sum over all pairs of voxels, weighted by inverse distance. Those sums are convolutions, so Fourier
transforms give them exactly in n log n.
"""

import numpy as np
from scipy import fft

from voxlearn.algorithms.arrays import Floats
from voxlearn.algorithms.radiomics.region import Region
from voxlearn.algorithms.radiomics.types import Values
from voxlearn.runtime.memory import require_memory


def autocorrelation_features(region: Region) -> Values:
    mask, inner = region.mask, region.mask.extent.tolist()
    shape = [fft.next_fast_len(2 * length - 1, real=True) for length in inner]
    require_memory(40.0 * np.prod(shape), purpose="Moran's I", instead="Use --resample, or leave out --all.")
    lags = np.ix_(*(fft.fftfreq(length, 1 / length) for length in shape))
    along_axes = (sum(step * lag for step, lag in zip(row, lags, strict=True) if step) for row in mask.steps)
    distances = np.sqrt(sum(along**2 for along in along_axes))
    distances[0, 0, 0] = np.inf
    spectrum = fft.rfftn(1 / distances)
    places = tuple(index - 1 for index in np.unravel_index(region.kept.view(np.int64), mask.inside.shape))

    def sum_over_others(values: Floats) -> Floats:
        volume = np.zeros(inner)
        volume[places] = values
        return fft.irfftn(fft.rfftn(volume, shape) * spectrum, shape)[places]

    gaps = region.values - region.values[0]
    gaps -= gaps.mean()
    nearness = sum_over_others(np.ones(len(gaps)))
    products = (gaps * sum_over_others(gaps)).sum()
    scale = nearness.sum() * (gaps**2).sum()
    return {
        "moran_i": len(gaps) * products / scale,
        "geary_c": (len(gaps) - 1) * ((gaps**2 * nearness).sum() - products) / scale,
    }

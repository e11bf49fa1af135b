"""A sample of voxels with their surroundings, from which the tissue model learns.

A voxel of one tissue has flat surroundings and a mixed voxel has not. Weighting by flatness therefore
shows the pure tissues even where the plain histogram hides them among mixed voxels.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.volumes.lattice import Lattice
from voxlearn.runtime.threads import map_blocks

_CELLS_PER_AXIS = {1: 256, 2: 40, 3: 14}


@dataclass(frozen=True)
class Cloud:
    """Points gathered into small cells, so that an iteration costs the same for any sample."""

    points: NDArray[np.float64]
    """Cells by channels: the mean of each cell."""
    counts: NDArray[np.float64]
    flatness: NDArray[np.float64]
    """Summed over each cell."""
    scatter: NDArray[np.float64]
    """The covariance within cells."""

    @classmethod
    def gather(cls, values: NDArray[Any], flatness: NDArray[Any]) -> "Cloud":
        """Bin channels-by-samples `values` along their leading principal axes."""
        values = values.astype(np.float64)
        mean = values.mean(1)
        centred = values - mean[:, None]
        total = centred @ centred.T / values.shape[1]
        projected = np.linalg.eigh(total)[1][:, -3:].T @ values
        cells = np.zeros(values.shape[1], np.intp)
        for row in projected:
            side = _CELLS_PER_AXIS[len(projected)]
            cells = cells * side + ((row - row.min()) * ((side - 0.5) / (np.ptp(row) or 1))).astype(np.intp)
        counts = np.bincount(cells).astype(np.float64)
        used = counts > 0
        points = np.column_stack([np.bincount(cells, row)[used] / counts[used] for row in values])
        between = ((points - mean).T * counts[used]) @ (points - mean) / values.shape[1]
        flat_sums: NDArray[Any] = np.bincount(cells, flatness)
        return cls(points, counts[used], flat_sums[used], total - between)


@dataclass(frozen=True)
class Patches:
    """Channels by samples, in units of each channel's `noise`."""

    values: NDArray[np.float32]
    local_means: NDArray[np.float32]
    flatness: NDArray[np.float32]
    sites: NDArray[np.intp]
    noise: NDArray[np.float32]

    @cached_property
    def voxel_cloud(self) -> Cloud:
        return Cloud.gather(self.values, self.flatness)

    @cached_property
    def local_cloud(self) -> Cloud:
        return Cloud.gather(self.local_means, self.flatness)

    def without_bias(self, log_field: NDArray[np.float32]) -> "Patches":
        gain = np.exp(-log_field)
        return replace(self, values=self.values * gain, local_means=self.local_means * gain)


def sample_patches(
    lattice: Lattice, features: NDArray[np.float32], sites: NDArray[np.intp], fences: NDArray[Any]
) -> Patches:
    """Describe the voxels at `sites`, without the values beyond `fences` (low and high, by channel)."""
    sites = sites[_within(features[:, sites], fences)]
    described = map_blocks(
        lambda start, stop: _local_moments(lattice, features, sites[start:stop], fences), len(sites), 2048
    )
    values, local_means, variances = np.concatenate(described, axis=2)
    varied = variances.any(0)
    if varied.mean() > 2 / 3:
        # Constant patches in a noisy scan were painted in, and would pass for the purest tissue of all.
        values, local_means, variances, sites = (
            a[..., varied] for a in (values, local_means, variances, sites)
        )
    noise = np.maximum(np.sqrt(np.median(variances, axis=1, keepdims=True)), np.float32(0.01))
    roughness = (variances / noise**2).mean(0)
    flatness = np.maximum(roughness, max(np.quantile(roughness, 0.1), 0.05)) ** -1.5
    return Patches(values / noise, local_means / noise, flatness / flatness.mean(), sites, noise[:, 0])


def _local_moments(
    lattice: Lattice, features: NDArray[np.float32], sites: NDArray[np.intp], fences: NDArray[Any]
) -> NDArray[np.float32]:
    """Each site's value, and the weighted mean and variance of its surroundings: 3 by channels by sites."""
    offsets, nearness = lattice.surroundings
    around = sites + offsets[:, None]
    values = features.take(around, axis=1)
    weights = (lattice.inside[around] & _within(values, fences[..., None])) * nearness[:, None]
    weights /= weights.sum(0)
    centres = features[:, sites]
    steps = values - centres[:, None]  # exactly 0 in a constant patch, which a mean would not give
    shifts = (weights * steps).sum(1)
    variances = (weights * steps**2).sum(1) - shifts**2
    freedom = np.maximum(1 - (weights**2).sum(0), np.float32(0.1))
    return np.stack([centres, centres + shifts, np.maximum(variances, 0) / freedom])


def _within(values: NDArray[Any], fences: NDArray[Any]) -> NDArray[np.bool_]:
    low, high = fences[..., None]
    return ((values >= low) & (values <= high)).all(0)

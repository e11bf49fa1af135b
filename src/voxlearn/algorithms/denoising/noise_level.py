"""The level and kind of an image's noise, from the image alone.

Small patches of the brighter part are taken to the cosine basis, where white noise has the same variance in
every band and bands are independent. Half of the bands pick the flattest patches and the other half measure
them, so the picking does not bias the measure. The cost is fixed: a few thousand patches.

Magnitude MR images have Rician noise, which is narrower where the signal is weak and lifts it to a floor of
1.25 sigma (Gudbjartsson and Patz, 1995).
"""

import math
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.volumes.boxes import bounding_box
from voxlearn.runtime.threads import serial_blas

_ENOUGH_PATCHES = 12
_FLATTEST = 0.3  # the share of the patches that is measured
_THICK = 2.0  # the ratio of spacings from which a volume is a stack of slices
_FLOOR = np.sqrt(np.pi / 2)  # the mean of Rician noise without a signal, in sigmas
_FLOOR_MARGIN = 1.3  # sets how far above the floor a mean still gives no signal
_MAD_TO_SD = 1.4826


@dataclass(frozen=True)
class Noise:
    """Noise of standard deviation `sigma`, added to the values or, if `rician`, to their complex source."""

    sigma: float
    rician: bool = False


def slice_axis(shape: tuple[int, ...], spacing: tuple[float, ...]) -> int | None:
    """The axis across which a volume is flat or coarse, if any. Patches do not extend along it."""
    if min(shape) == 1:
        return int(np.argmin(shape))
    return int(np.argmax(spacing)) if max(spacing) >= _THICK * min(spacing) else None


def estimate_noise(
    volume: NDArray[Any],
    inside: NDArray[np.bool_],
    spacing: tuple[float, ...],
    rician: bool | None = None,
    most_patches: int = 6000,
) -> Noise:
    """The noise `inside` a volume. Sigma is 0 where there is none, and NaN where no patch fits.

    Whether it is `rician` is found out unless the caller says.
    """
    patches = _patches(volume, inside, slice_axis(inside[bounding_box(inside)].shape, spacing), most_patches)
    if not len(patches):
        return Noise(np.nan, bool(rician))
    flat = patches.reshape(len(patches), -1)
    levels = flat.mean(1)
    bright = levels >= min(levels.mean(), levels.max())
    noisy = _is_noisy(patches)
    if noisy[bright].mean() < 0.5:
        return Noise(0.0, bool(rician))

    with serial_blas:
        bands = flat @ _cosine_basis(patches.shape[1:])
    sigma, level = _measure(bands[noisy & bright], levels[noisy & bright])
    # Where all that is bright is texture, as with beads on a dark ground, the ground bounds the noise.
    sigma = min(sigma, 2 * _measure(bands[noisy], levels[noisy])[0])
    if rician is None:
        rician = _has_floor(flat[noisy], sigma)
    if rician and sigma:  # what was measured is narrower than sigma, by a share that depends on sigma
        spread = sigma
        for _ in range(20):
            sigma = spread / np.sqrt(1 - _lost_variance(np.square(level / sigma)))
    return Noise(float(sigma), rician)


def rician_signal(mean: NDArray[np.float32]) -> NDArray[np.float32]:
    """The signal whose magnitude has this mean. Both are in units of sigma.

    The exact inverse is vertical at the floor, where it would blow up the mean's own error. So means that are
    barely above the floor give 0.
    """
    square = np.square(mean.clip(0, 1e9))
    lost = _lost_variance(square)
    return np.sqrt(np.maximum(square - 1 - lost - _FLOOR_MARGIN * np.square(lost), 0))


def _lost_variance(squared_mean: Any) -> Any:
    """1 less a Rician variable's variance, in units of sigma, fitted to within 0.01."""
    above_floor = np.maximum(squared_mean - np.pi / 2, 0)
    return (np.pi / 2 - 1) / (1 + above_floor * (0.5 + 0.05 * np.minimum(above_floor, 10)))


def _patches(
    volume: NDArray[Any], inside: NDArray[np.bool_], flat_axis: int | None, most: int
) -> NDArray[np.float64]:
    """Patches that lie wholly inside and do not overlap: 4 voxels wide, or 2 if too few of those fit."""
    for side in (4, 2):  # wider ones seldom fit between the edges of a detailed picture
        shape = tuple(1 if axis == flat_axis else min(side, volume.shape[axis]) for axis in range(3))
        masks = _cut_up(inside, shape)
        found = np.flatnonzero(masks[..., 0, 0, 0] & masks[..., -1, -1, -1])
        if len(found) > most:
            found = found[np.linspace(0, len(found) - 1, most).astype(int)]
        places = np.array(np.unravel_index(found, masks.shape[:3]))
        places = places[:, masks[*places].all((1, 2, 3))]
        if places.shape[1] >= _ENOUGH_PATCHES:
            break
    patches = _cut_up(volume, shape)[*places].astype(np.float64)
    return patches if math.prod(shape) >= 4 else patches[:0]


def _cut_up(volume: NDArray[Any], patch: tuple[int, ...]) -> NDArray[Any]:
    """A view with three axes of whole patches, and three within them."""
    z, y, x = patch
    depth, height, width = (length // side for length, side in zip(volume.shape, patch, strict=True))
    whole = volume[: depth * z, : height * y, : width * x]
    return whole.reshape(depth, z, height, y, width, x).transpose(0, 2, 4, 1, 3, 5)


def _is_noisy(patches: NDArray[np.float64]) -> NDArray[np.bool_]:
    """A plateau or a drawn edge has a few values in runs. Noise has many, or if faint a few that flicker."""
    ordered = np.sort(patches.reshape(len(patches), -1))
    noisy = (ordered[:, 1:] != ordered[:, :-1]).sum(1) >= 3
    if len(few := patches[~noisy]):
        steps = np.hstack([np.diff(few, axis=axis).reshape(len(few), -1) for axis in (1, 2, 3)])
        noisy[~noisy] = ((steps != 0).mean(1) > 0.35) & (steps.shape[1] > 12)
    return noisy


def _cosine_basis(shape: tuple[int, ...]) -> NDArray[np.float64]:
    """A patch's voxels by bands, from the lowest frequency up, without the mean."""
    bases = [np.cos(np.pi * np.outer(np.arange(n) + 0.5, np.arange(n)) / n) for n in shape]
    basis = reduce(np.kron, [basis / np.linalg.norm(basis, axis=0) for basis in bases])
    return basis[:, np.argsort(np.indices(shape).sum(0).ravel(), kind="stable")[1:]]


def _measure(bands: NDArray[np.float64], levels: NDArray[np.float64]) -> tuple[float, float]:
    """The spread of the flattest patches, and their intensity."""
    roughness = np.square(bands[:, 1::2]).sum(1)
    flattest = np.argsort(roughness, kind="stable")[: max(_ENOUGH_PATCHES, int(_FLATTEST * len(bands)))]
    spreads = _MAD_TO_SD * np.median(np.abs(bands[flattest, ::2]), axis=0)
    # Anatomy leaks into the lowest bands and interpolation empties the highest; the middle one has neither.
    return float(np.median(spreads)), float(np.median(levels[flattest]))


def _has_floor(patches: NDArray[np.float64], sigma: float) -> bool:
    """Whether the darkest patches come close enough to 0 for Gaussian noise to cross it, and none does."""
    darkest = np.sort(patches.mean(1))[len(patches) // 100]
    return bool(patches.min() >= 0 and 0.6 * _FLOOR * sigma < darkest < 3 * sigma)

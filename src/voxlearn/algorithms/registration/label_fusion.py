"""Fusing the labels of registered atlases by patch search (Coupé et al., NeuroImage 54, 2011).

Each atlas votes at a voxel with the labels of that voxel and of its neighbours. A vote weighs the inverse
square of the two patches' mean squared difference, once their brightness and contrast are taken out. Cost:
voxels times atlases. A voxel keeps only its leading labels, so memory does not grow with their number.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Indices, Singles, unsigned
from voxlearn.algorithms.registration.pyramid import smoothed
from voxlearn.algorithms.simd import f32
from voxlearn.runtime.jit import kernel

Classes = NDArray[np.uint8]

_KEPT = 6  # labels at a voxel
_FLAT = f32(1e-3)  # the variance of noise, in an image that runs from 0 to 1
_SURROUNDINGS = 1.5  # a Gaussian's sigma in voxels, as is the next
# On a head and four hippocampi, these were best. Steeper weights did harm, and more neighbours no good.
_PATCH = 0.7
_FLOOR = f32(0.1)


class WarpedAtlas(NamedTuple):
    """On the grid of the scan."""

    texture: Singles
    classes: Classes


class Votes(NamedTuple):
    """The leading classes of each voxel, along the last axis, with shares that sum to 1."""

    classes: Classes
    shares: Singles

    def winners(self) -> Classes:
        return np.take_along_axis(self.classes, self.shares.argmax(axis=-1)[..., None], -1)[..., 0]


def texture(values: Singles) -> Singles:
    """Values from 0 to 1, less their local mean and over their local spread."""
    centred = values - smoothed(values, _SURROUNDINGS)
    return centred / np.sqrt(smoothed(centred**2, _SURROUNDINGS) + _FLAT)


def fuse_labels(scan: Singles, atlases: Sequence[WarpedAtlas]) -> Votes:
    """The votes at each voxel of the `texture` of a scan."""
    is_long = np.array(scan.shape) > 1
    margins = [(int(long), int(long)) for long in is_long]
    inner = tuple(slice(1, -1) if long else slice(None) for long in is_long)
    target = np.pad(np.ascontiguousarray(scan), margins, mode="edge")
    padded = [WarpedAtlas(_padded(each.texture, margins), _padded(each.classes, margins)) for each in atlases]
    strides = np.array(target.strides)[is_long] // target.itemsize
    offsets = [0, *strides.tolist(), *(-strides).tolist()]

    # Votes are weighed only where the atlases differ, or at a border.
    first, differs = padded[0].classes, np.zeros(target.size, bool)
    for atlas in padded[1:]:
        differs |= atlas.classes != first
    differs |= np.logical_or.reduce([first != np.roll(first, at) for at in offsets])
    disputed = np.flatnonzero(np.pad(differs.reshape(target.shape)[inner], margins))
    classes, shares = np.zeros((target.size, _KEPT), np.uint8), np.zeros((target.size, _KEPT), np.float32)
    classes[:, 0], shares[:, 0] = first, ~differs

    for atlas in padded:
        for offset in offsets:
            squares = np.roll(atlas.texture, -offset).reshape(target.shape)
            squares -= target
            distances = smoothed(np.square(squares, out=squares), _PATCH).ravel()[disputed]
            _vote(
                disputed, offset, atlas.classes, np.reciprocal(np.square(distances + _FLOOR)), classes, shares
            )
    shares[disputed] /= shares[disputed].sum(axis=1, keepdims=True)
    shape = (*target.shape, _KEPT)
    return Votes(classes.reshape(shape)[inner], shares.reshape(shape)[inner])


def _padded(values: NDArray[Any], margins: list[tuple[int, int]]) -> NDArray[Any]:
    return np.pad(values, margins, mode="edge").ravel()


@kernel
def _vote(
    voxels: Indices, offset: int, offered: Classes, weights: Singles, classes: Classes, shares: Singles
) -> None:
    """Add each weight to its class. A new class takes the place of the weakest, if it is stronger."""
    for i in range(len(voxels)):
        voxel, wanted = unsigned(voxels[i]), offered[unsigned(voxels[i] + offset)]
        weakest = 0
        for slot in range(_KEPT):
            if classes[voxel, slot] == wanted:
                shares[voxel, slot] += weights[i]
                break
            if shares[voxel, slot] < shares[voxel, weakest]:
                weakest = slot
        else:
            if weights[i] > shares[voxel, weakest]:
                classes[voxel, weakest], shares[voxel, weakest] = wanted, weights[i]

"""The places in a brain where brightness misleads.

Anatomists count thalamus, pallidum and putamen as grey matter, and the brainstem as white. The atlas's tissue
maps go by brightness instead, so these are drawn here, as ellipsoids read off the atlas's T1. And where a
ventricle borders on white matter, the mix of the two looks like grey matter, as do the meninges.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from voxlearn.algorithms.arrays import Singles
from voxlearn.algorithms.registration.pyramid import smoothed
from voxlearn.anatomy.atlas import brain_atlas

_EDGE = 3.0  # mm over which a structure fades, which is about the error of a fitted atlas


class _Structure(NamedTuple):
    """An ellipsoid in MNI coordinates, and its mirror image."""

    centre: tuple[float, float, float]
    radii: tuple[float, float, float]
    slant: float
    """How far it moves outwards for each mm forwards."""
    whiteness: float
    """Chosen on brains with experts' labels."""


_STRUCTURES = {
    "thalamus": _Structure((11.5, -18, 7), (10, 17, 10.5), -0.3, 0.6),
    "pallidum": _Structure((19.5, -4, -1), (5, 11, 5.5), -0.5, 0.8),
    "putamen": _Structure((26, 1, 2), (5.5, 17, 10.5), -0.28, 0.35),
    "midbrain": _Structure((0, -21, -12), (18, 13, 9), 0, -0.15),
    "pons": _Structure((0, -28, -31), (17, 14, 19), 0, -0.15),
    "medulla": _Structure((0, -41, -57), (10, 10, 18), 0, -0.15),
}


@cache
def whiteness() -> Singles:
    """On the atlas's grid: how much more like white matter a place looks than the rest of its tissue.

    It is a share of the contrast between grey and white matter, so it serves for any sequence.
    """
    atlas = brain_atlas()
    x, y, z = atlas.coordinates
    whiter, greyer = np.zeros((2, *atlas.shape), np.float32)
    for centre, radii, slant, amount in _STRUCTURES.values():
        forwards = y - centre[1]
        offsets = np.abs(x) - centre[0] - slant * forwards, forwards, z - centre[2]
        distance = np.sqrt(sum((offset / radius) ** 2 for offset, radius in zip(offsets, radii, strict=True)))
        inside = np.clip((1 - distance) * (min(radii) / _EDGE) + 0.5, 0, 1)
        np.maximum(whiter, amount * inside, out=whiter)
        np.minimum(greyer, amount * inside, out=greyer)
    return whiter + greyer


@cache
def meninges() -> Singles:
    """On the atlas's grid: further log-odds against tissue, where dura and venous sinuses look like cortex.

    They lie beyond the brain's surface, and fill its grooves: between the hemispheres, round the tentorium
    and in the basal cisterns. The constants were chosen on six heads with experts' labels.
    """
    distance = brain_atlas().distance
    groove = np.maximum(distance - smoothed(distance, 3), 0)
    return 2 * np.clip(distance + 3 * groove - 2, 0, 4)


@cache
def ventricle_walls() -> Singles:
    """On the atlas's grid: 1 in and round the ventricles, where no grey matter lies within a few mm."""
    atlas = brain_atlas()
    fluid, grey = smoothed(atlas.tissues[:2], 1.5)
    return ((grey < 0.3) & (fluid > 0.03) & (atlas.distance < -20)).astype(np.float32)

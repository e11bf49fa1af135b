"""Tell a head by its skull, whatever the state of its brain and whatever voxel size the header states.

In MRI, a ray from the middle of a head passes brain, dark bone and brighter scalp just before it meets the
air. Where those lie along the ray does not change when the image is stretched.
"""

from operator import itemgetter
from typing import NamedTuple

import numpy as np

from voxlearn.algorithms.arrays import Floats, Singles
from voxlearn.algorithms.registration.pyramid import Volume
from voxlearn.algorithms.volumes.regions import sample_indices

FOREGROUND = 0.12
"""Of a scan's bright values: air and bone are darker."""

_RAYS = 400
_INNER, _OUTER = np.linspace(0.15, 0.55, 9), np.linspace(0.58, 1, 32)  # shares of the way to the skin
_USUAL_RADII = np.array([88.0, 98.0, 80.0])  # of an adult's scalp in mm: up, forwards and sideways
# Shares of the rising rays. Slabs of enhanced T1 gave as little as 0.2, and other organs up to 0.39.
_SOME_RAYS, MANY_RAYS, _MOST_RAYS = 0.15, 0.42, 0.6


class Skull(NamedTuple):
    """What may be a skull."""

    share: float
    """Of the rising rays, those that cross it."""
    sizes: Floats
    """Against an adult's, along the scan's three axes. The first is rough."""

    @property
    def has_usual_width(self) -> bool:
        return bool((np.abs(self.sizes[1:] - 1) < 0.25).all())

    @property
    def is_certain(self) -> bool:
        return self.has_usual_width and self.share > _MOST_RAYS


def find_skull(scan: Volume) -> Skull | None:
    """`scan` runs from 0 in air to about 1, and its first axis points up."""
    tissue = sample_indices(scan.values > FOREGROUND, 2000)
    if not len(tissue):
        return None
    directions = np.random.default_rng(0).normal(size=(_RAYS, 3))
    directions *= np.ptp(tissue, axis=0) / np.linalg.norm(directions, axis=1, keepdims=True)
    # A neck and shoulders draw the middle of all tissue down, so that of the upper half is tried too.
    middles = [tissue[tissue[:, 0] >= lowest].mean(axis=0) for lowest in np.quantile(tissue[:, 0], [0, 0.5])]
    share, scalp = max((_scalp(scan, middle, directions) for middle in middles), key=itemgetter(0))
    if share < _SOME_RAYS or len(scalp) > 0.95 * _RAYS:  # a phantom's shell is closed, but a head has a neck
        return None
    skull = Skull(share, _radii(scalp) * scan.spacing / _USUAL_RADII)
    return skull if skull.has_usual_width or share > MANY_RAYS else None


def _scalp(scan: Volume, middle: Floats, directions: Floats) -> tuple[float, Floats]:
    """The share of rising rays that cross a skull, and the indices at which any such ray leaves the skin."""
    by_index = Volume(scan.values, np.eye(4))

    def along(ends: Floats, shares: Floats) -> Singles:
        return by_index.at((middle + ends[:, None] * shares[:, None]).reshape(-1, 3)).reshape(_RAYS, -1)

    shares = np.linspace(1, 0, 128)
    is_tissue = along(directions, shares) > FOREGROUND
    skin = directions * shares[is_tissue.argmax(axis=1), None]
    brain, outer = np.median(along(skin, _INNER), axis=1, keepdims=True), along(skin, _OUTER)
    darkest = np.minimum.accumulate(outer, axis=1)
    layers = (brain > FOREGROUND) & (darkest < 0.6 * brain) & (outer > darkest + 0.3 * brain)
    crosses = layers.any(axis=1) & ~is_tissue[:, 0]
    return float(np.mean(crosses, where=directions[:, 0] >= 0)), middle + skin[crosses]


def _radii(points: Floats) -> Floats:
    """Of the ellipsoid along the axes that fits best. Along a tube it is very long."""
    offsets = points - points.mean(axis=0)
    terms = np.linalg.lstsq(np.hstack([offsets**2, offsets]), np.ones(len(offsets)))[0]
    squares, slopes = np.maximum(terms[:3], 1e-6), terms[3:]
    return np.sqrt((1 + (slopes**2 / (4 * squares)).sum()) / squares)

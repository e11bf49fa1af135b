"""Deform the atlas to a scan that lies on its grid already, and draw the brain's outline.

The atlas is painted in the scan's own contrast, with dark bone round it, and registered by local correlation.
That draws its surface onto the cortex. The outline lies a little beyond, to hold the fluid in the sulci, and
gives way where the scan shows bone or fat. The constants were chosen on ten T1 heads with labels, and looked
at on clinical T1, T2 and FLAIR.
"""

from typing import NamedTuple

import numpy as np

from voxlearn.algorithms.arrays import Flags, Indices, Singles
from voxlearn.algorithms.registration.deformable import Level, register_deformable
from voxlearn.algorithms.registration.pyramid import Volume, smoothed
from voxlearn.anatomy.atlas import VOXEL, Atlas

# Smoother and shorter than between two scans: the atlas is an average, and has no single gyrus to match.
_LEVELS = (Level(8, 10, 1.5, 0.7), Level(4, 20, 1.5, 0.6), Level(2, 5, 1.5, 0.6))
_RIM = 2.8  # mm from the atlas's surface to the outline
_FAT = 1.15  # times the brightest tissue: fat, marrow and enhancing vessels begin here
_BIAS_SIGMA = 14.0  # mm


class AtlasFit(NamedTuple):
    """All on the atlas's grid."""

    field: Singles
    distance: Singles
    """From the deformed atlas's surface in mm, negative inside."""
    values: Singles
    """The scan without its bias field."""
    means: Singles
    """Of fluid, grey and white matter."""

    def outline(self) -> Singles:
        """Positive in the brain: roughly the depth below its outline, in mm."""
        level = self.values / self.means[1:].min()
        bone = np.clip(2 - level / 0.2, 0, 1)
        fat = np.clip((self.values / self.means.max() - _FAT) / 0.2 + 0.25, 0, 1)
        tissue = np.clip((level - 0.6) / 0.3, 0, 1) * (1 - fat)
        fluid, brightest = self.means[0], self.means[1:].max()
        if fluid > brightest:  # as on T2. Dark fluid is taken for bone, and must give the same outline.
            bone += 1.5 * tissue * np.clip(2 * (self.values - brightest) / (fluid - brightest), 0, 1)
        return _RIM - smoothed(self.distance, 1.2) + smoothed(tissue / 2 - bone - 2 * fat, 0.6)


def fit_atlas(seen: Singles, covered: Flags, padded: Singles, atlas: Atlas) -> AtlasFit:
    """`seen` is the scan on the atlas's grid, with air at 0. It reaches the `covered` voxels.

    `padded` is the share of each voxel that another program has blanked.
    """
    values, means = _without_bias(seen, covered, atlas.tissues, atlas.distance)
    bone = means[:2].min() / 2
    outside = np.clip(atlas.distance / VOXEL, 0, 1)
    expected = _painted(atlas.tissues, means) * (1 - outside) + bone * outside

    # Fat is turned dark, else the scalp's edge would pass for the brain's. Deep lesions are only dimmed.
    excess = np.maximum(values - _FAT * means.max(), 0)
    excess[atlas.distance > -8] *= 4
    fixed = np.maximum(values - excess, np.minimum(values, 2 * bone))
    fixed += _filling(fixed, padded, atlas.distance, 0.6 * means[1:].min())
    weights = (np.clip((7 - atlas.distance) / 4, 0, 1) * covered).astype(np.float32)
    field = register_deformable(
        Volume(fixed, atlas.affine),
        Volume(expected, atlas.affine),
        np.eye(4),
        _LEVELS,
        weights,
        same_contrast=True,
    )

    distance = atlas.deformed(atlas.distance, field)
    tissues = np.stack([atlas.deformed(tissue, field) for tissue in atlas.tissues])
    return AtlasFit(field, distance, *_without_bias(seen, covered, tissues, distance))


def _filling(values: Singles, padded: Singles, distance: Singles, most: float) -> Singles:
    """The level of a stripped scan's rim, in its padding. Else a loose outline would pass for the brain's."""
    rim = (np.abs(padded - 0.5) < 0.4) & (distance < 15)
    level = min(np.median(values[rim] / (1 - padded[rim])), most) if rim.any() else 0
    return level * padded * np.clip((distance - 2) / 3, 0, 1)


def _without_bias(
    seen: Singles, covered: Flags, tissues: Singles, distance: Singles
) -> tuple[Singles, Singles]:
    """Scale the scan by its smoothed ratio to the painted atlas. Returns the tissues' values too."""
    inner = covered & (distance < -3)
    solid = inner & (tissues[0] < 0.2)
    ventricles = _purest(tissues[0], covered & (distance < -6))
    grey, white = (_purest(tissue, inner)[::7] for tissue in tissues[1:])

    def typical(values: Singles) -> Singles:
        means = [np.median(values.take(voxels)) for voxels in (grey, white)]
        # Small ventricles fill only a part of the atlas's, so fluid is taken from the far end.
        low, high = np.percentile(values.take(ventricles), [15, 85])
        is_bright = high - max(means) > min(means) - low
        return np.maximum([high if is_bright else low, *means], 1e-3).astype(np.float32)

    values = seen
    for _ in range(2):
        expected = _painted(tissues, typical(values))
        usual = solid & (np.abs(values - expected) < 0.4 * expected)
        found, wanted = (
            Volume(part * usual, np.diag([VOXEL] * 3 + [1])).shrunk(8).blurred(_BIAS_SIGMA)
            for part in (seen, expected)
        )
        gain = Volume((wanted.values + 1e-5) / (found.values + 1e-5), found.affine)
        values = seen * gain.onto(np.diag([VOXEL] * 3 + [1]), seen.shape)
    return values, typical(values)


def _purest(tissue: Singles, region: Flags) -> Indices:
    shares = tissue * region
    return np.flatnonzero(shares >= 0.75 * shares.max())


def _painted(tissues: Singles, means: Singles) -> Singles:
    return means[0] * tissues[0] + means[1] * tissues[1] + means[2] * tissues[2]

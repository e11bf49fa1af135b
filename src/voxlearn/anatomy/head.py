"""Find the brain in an MRI of the head, and lay the atlas over it."""

from dataclasses import dataclass

import numpy as np

from voxlearn.algorithms.arrays import Flags, Floats, Singles
from voxlearn.algorithms.registration.deformable import Level, register_deformable
from voxlearn.algorithms.registration.pyramid import Volume, smoothed
from voxlearn.algorithms.volumes.boxes import Box
from voxlearn.anatomy.atlas import VOXEL, brain_atlas
from voxlearn.anatomy.head_pose import FOREGROUND, find_pose
from voxlearn.images.axes import turned_to
from voxlearn.images.image import Image
from voxlearn.images.modality import modality_of

_LEVELS = (Level(8, 15, 1.5, 0.7), Level(4, 20, 1.5, 0.6), Level(2, 6, 1.5, 0.6))


@dataclass(frozen=True)
class Head:
    """A scan's brain, and the atlas as fitted to it.

    The methods take a `box` of the scan's grid, whose slices may have steps, or else cover the whole grid.
    """

    brain: Flags
    """On the scan's grid: the brain with its ventricles and the fluid in its sulci."""
    tissue_means: tuple[float, float, float]
    """Typical values of fluid, grey and white matter in this scan."""
    stripped: bool
    """The skull had been removed already."""
    quality: float
    """The correlation of the brain's inner detail with the atlas's, from 0 to 1."""
    to_atlas: Floats
    """Takes the scan's indices to MNI coordinates, before the deformation."""
    field: Singles
    """The deformation, on the atlas's grid and in its voxels."""

    def priors(self, box: Box | None = None) -> Singles:
        """The probabilities of fluid, grey and white matter, along the first axis."""
        return np.stack([self.from_atlas(tissue, box) for tissue in brain_atlas().tissues])

    def atlas_positions(self, box: Box | None = None) -> Singles:
        """Each voxel's MNI coordinates x, y and z in mm, along the first axis."""
        atlas = brain_atlas()
        return np.stack(
            [self.from_atlas(np.broadcast_to(axis, atlas.shape), box) for axis in atlas.coordinates]
        )

    def from_atlas(self, values: Singles, box: Box | None = None) -> Singles:
        """Any map on the grid of `brain_atlas()`, carried over to the scan."""
        atlas = brain_atlas()
        source = Volume(np.array(values, np.float32, order="C"), atlas.affine)
        warped = Volume(source.onto(atlas.affine, atlas.shape, self.field), atlas.affine)
        spans = [
            range(length)[part]
            for length, part in zip(self.brain.shape, box or [slice(None)] * 3, strict=True)
        ]
        to_scan = np.diag([*(span.step for span in spans), 1.0])
        to_scan[:3, 3] = [span.start for span in spans]
        return warped.onto(self.to_atlas @ to_scan, tuple(map(len, spans)))


def find_head(scan: Image, inside: Flags | None = None) -> Head | None:
    """Fit the atlas to one channel. None if that is no MRI of an adult's brain."""
    if not _may_be_brain_mri(scan, inside):
        return None
    turned = turned_to(scan, np.eye(3)[::-1])
    small = Volume(turned.data, turned.affine).shrunk(VOXEL)
    low, high = np.percentile(small.values[::2, ::2, ::2], [2, 99]).tolist()
    if high <= low:
        return None
    small = Volume((small.values - low) / (high - low), small.affine)
    atlas = brain_atlas()
    pose, quality = find_pose(small, atlas)
    seen = small.onto(pose @ atlas.affine, atlas.shape)
    covered = small.covers(pose @ atlas.affine, atlas.shape)
    if quality < 0.2:
        return None
    labels = atlas.labels
    means = np.array(
        [
            np.median(seen[(labels == k) & covered]) if ((labels == k) & covered).any() else 0
            for k in range(labels.max() + 1)
        ],
        np.float32,
    )
    tissue_means = [
        np.median(seen[(tissue > 0.8) & covered & (atlas.distance < -6)]) for tissue in atlas.tissues
    ]
    expected = np.where(atlas.distance < 0, np.tensordot(tissue_means, atlas.tissues, 1), means[labels])
    weights = (covered & (atlas.distance < 6)).astype(np.float32)
    field = register_deformable(
        Volume(seen, atlas.affine), Volume(smoothed(expected, 0.6), atlas.affine), np.eye(4), _LEVELS, weights
    )
    stripped = bool(np.mean(seen[covered & (atlas.distance > 8) & (labels >= 0)] > FOREGROUND / 2) < 0.1)
    to_atlas = np.linalg.solve(pose, scan.affine)
    distance = Volume(
        Volume(atlas.distance, atlas.affine).onto(atlas.affine, atlas.shape, field), atlas.affine
    ).onto(to_atlas, scan.shape)
    brain = (distance < 10) & (scan.data > low) if stripped else distance < 0
    fluid, grey, white = (float(low + mean * (high - low)) for mean in tissue_means)
    return Head(brain, (fluid, grey, white), stripped, quality, to_atlas, field)


def _may_be_brain_mri(scan: Image, inside: Flags | None) -> bool:
    if scan.ndim != 3 or modality_of(scan) not in (None, "MR", "OT") or max(scan.spacing) > 10:
        return False
    thinnest, middle, _ = np.sort(np.multiply(scan.shape, scan.spacing))
    if thinnest < 40 or middle < 110:
        return False
    return inside is None or np.count_nonzero(inside) * scan.voxel_size > 250_000

"""The ICBM152 2009a brain (Fonov et al., NeuroImage 54, 2011), from the files that nilearn ships.

They hold a T1 without the skull, and maps of grey and white matter. The rest is derived here. Positions are
MNI coordinates in mm: to the right, the front and the top.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from voxlearn.algorithms.arrays import Flags, Floats, Indices, Singles
from voxlearn.algorithms.registration.pyramid import Volume, smoothed, transformed
from voxlearn.algorithms.tissue.brain_tissues import WHITE
from voxlearn.algorithms.volumes.depth import depth_below_surface
from voxlearn.algorithms.volumes.regions import sample_indices
from voxlearn.images.image import Image
from voxlearn.io.image_files import read_image
from voxlearn.runtime.threads import map_threads

VOXEL = 2.0
"""The spacing of the atlas's maps, in mm."""

_SHELLS = (0, 3, 6, 10, 15)  # mm outside the brain: roughly fluid, bone, marrow and scalp
_RIM = 3  # mm
_MARGIN = 3  # voxels added above and below the grid of the files, which the brain nearly touches


@dataclass(frozen=True)
class Atlas:
    """Maps on one grid whose axes run to the top, the front and the right."""

    affine: Floats
    tissues: Singles
    """The probabilities of fluid, grey and white matter. Outside the brain all is fluid."""
    distance: Singles
    """From the brain's surface in mm, negative inside."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.distance.shape

    @cached_property
    def coordinates(self) -> tuple[Singles, ...]:
        """x, y and z of the voxels, as arrays that broadcast."""
        indices = np.indices(self.shape, np.float32, sparse=True)[::-1]
        return tuple(index * VOXEL + float(self.affine[axis, 3]) for axis, index in enumerate(indices))

    @cached_property
    def inner_detail(self) -> tuple[Floats, Flags, Singles]:
        """A grid of 4 mm: its affine, the voxels deep in the brain, and the `detail` of grey and white."""
        distance, *tissues = (
            Volume(part, self.affine).shrunk(4) for part in (self.distance, *self.tissues[1:])
        )
        core = distance.values < -6
        return distance.affine, core, np.stack([detail(tissue.values, core) for tissue in tissues])

    def deformed(self, values: Singles, field: Singles) -> Singles:
        """A map on this grid, looked up where `field` displaces each voxel to."""
        source = Volume(np.array(values, np.float32, order="C"), self.affine)
        return source.onto(self.affine, self.shape, field)

    def sample(self, count: int, *, shells: bool) -> tuple[Floats, Indices]:
        """Positions spread without a pattern, and labels of parts that are each of one brightness.

        They are the three tissues, with a rim of fluid. With `shells`, layers round the brain stand in for
        the missing skull and scalp. Those of the vault are apart from those of the base, by face and neck.
        """
        reach = _SHELLS[-1] if shells else _RIM
        indices = sample_indices(self.distance < reach, count)
        positions = transformed(self.affine, indices)
        labels = self.tissues[:, *indices.T].argmax(axis=0)
        if shells:
            shell = np.searchsorted(_SHELLS, self.distance[*indices.T])
            is_base = positions[:, 2] < 0.3 * positions[:, 1] - 10  # below a plane from brow to occiput
            labels = np.where(shell > 0, WHITE + shell + is_base * (len(_SHELLS) - 1), labels)
        return positions, labels


def detail(values: Singles, inside: Flags) -> Singles:
    """Values less the mean of those nearby that are `inside`."""
    sums, shares = smoothed(np.stack([values * inside, inside]), 1.5)
    return values - sums / (shares + 1e-6)


def enclosed(solid: Flags, axes: int) -> Flags:
    """What is solid, or has something solid on both sides along at least so many `axes`."""
    count = np.zeros(solid.shape, np.uint8)
    for axis, length in enumerate(solid.shape):
        places = np.expand_dims(np.arange(length, dtype=np.int16), tuple({0, 1, 2} - {axis}))
        last = (solid * (places + 1)).max(axis, keepdims=True) - 1
        first = length - (solid * (length - places)).max(axis, keepdims=True)
        count += (places >= first) & (places <= last)
    return count >= axes


def read_template(name: str) -> Image:
    """The file of "t1", "gm" or "wm", at 1 mm and from 0 to 255. Importing nilearn would take seconds."""
    package = find_spec("nilearn")
    if package is None or package.origin is None:
        raise ModuleNotFoundError("The brain atlas comes with nilearn. Install it with: pip install nilearn")
    folder = Path(package.origin).parent / "datasets" / "data"
    return read_image(folder / f"mni_icbm152_{name}_tal_nlin_sym_09a_converted.nii.gz")


@cache
def brain_atlas() -> Atlas:
    """The atlas, made once in a process."""
    (brain, affine), (grey, _), (white, _) = map_threads(_coarse_map, ("t1", "gm", "wm"))
    inside = enclosed(brain > 0.5, axes=3)  # the T1 has holes in the ventricles and cisterns
    inwards, outwards = (depth_below_surface(side, np.full(3, VOXEL)) for side in (inside, ~inside))
    distance = smoothed(np.where(inside, VOXEL / 2 - inwards, outwards - VOXEL / 2), 0.7)
    grey, white = grey * inside, white * inside
    return Atlas(affine, np.stack([np.maximum(1 - grey - white, 0), grey, white]), distance)


def _coarse_map(name: str) -> Volume:
    image = read_template(name)
    values = image.data.T
    if name == "t1":
        values = (values > 0) * np.uint8(255)
    coarse = Volume(values, image.affine[:, [2, 1, 0, 3]]).shrunk(VOXEL)
    affine = coarse.affine.copy()
    affine[:, 3] -= _MARGIN * affine[:, 0]
    return Volume(np.pad(coarse.values / 255, [(_MARGIN, _MARGIN), (0, 0), (0, 0)]), affine)

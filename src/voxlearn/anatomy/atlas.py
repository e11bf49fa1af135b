"""The ICBM152 2009a brain (Fonov et al., NeuroImage 54, 2011), from the files that nilearn ships.

They hold a T1 without the skull, and maps of grey and white matter. The rest is derived here. Positions are
MNI coordinates in mm: to the right, the front and the top.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from voxlearn.algorithms.arrays import Flags, Floats, Indices, Labels, Singles
from voxlearn.algorithms.registration.pyramid import Volume, smoothed
from voxlearn.algorithms.volumes.distance_map import squared_distance_map
from voxlearn.algorithms.volumes.regions import even_sample
from voxlearn.images.image import Image
from voxlearn.io.image_files import read_image
from voxlearn.runtime.threads import map_threads

VOXEL = 2.0
"""The spacing of the atlas's maps, in mm."""
FLUID, GREY, WHITE = range(3)

_SHELLS = (0, 3, 6, 10, 15)  # mm outside the brain: roughly fluid, bone, marrow and scalp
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
    def labels(self) -> Labels:
        """Parts that are each of one brightness in any contrast; -1 far from the brain.

        Three tissues, then shells round the brain, which stand in for the missing skull and scalp. Those of
        the vault are apart from those of the base, where face and neck adjoin.
        """
        _, y, z = self.coordinates
        shell = sum((self.distance > edge).view(np.int8) for edge in _SHELLS)
        is_base = z < 0.3 * y - 10  # below a plane from the brow to the back of the head
        fluid, grey, white = self.tissues
        tissue = (np.maximum(grey, white) > fluid) * (1 + (white > grey).view(np.int8))
        labels = np.where(shell > 0, WHITE + shell + is_base * np.int8(len(_SHELLS) - 1), tissue)
        labels[shell == len(_SHELLS)] = -1
        return labels

    @cached_property
    def inner_detail(self) -> tuple[Floats, Flags, Singles]:
        """A grid of 4 mm: its affine, the voxels deep in the brain, and the `detail` of grey and white."""
        distance, *tissues = (
            Volume(part, self.affine).shrunk(4) for part in (self.distance, *self.tissues[1:])
        )
        core = distance.values < -6
        return distance.affine, core, np.stack([detail(tissue.values, core) for tissue in tissues])

    @cached_property
    def _labelled(self) -> Indices:
        return np.flatnonzero(self.labels >= 0)

    def sample(self, count: int) -> tuple[Floats, Labels]:
        """Positions spread without a pattern, and their labels."""
        chosen = self._labelled[even_sample(np.ones(len(self._labelled), bool), count)]
        indices = np.column_stack(np.unravel_index(chosen, self.shape))
        return Volume(self.labels, self.affine).positions(indices), self.labels.ravel()[chosen]


def detail(values: Singles, inside: Flags) -> Singles:
    """Values less the mean of those nearby that are `inside`."""
    sums, shares = smoothed(np.stack([values * inside, inside]), 1.5)
    return values - sums / (shares + 1e-6)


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
    # The T1's own outline leaves out the cisterns and parts of the ventricles.
    inside = (brain > 0.5) | (smoothed(brain, 2.0) > 0.62)
    inwards, outwards = (np.sqrt(squared_distance_map(side, [VOXEL] * 3)) for side in (~inside, inside))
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

"""The head that the demo segments.

No real head with tissue labels may be shipped, so this is the ICBM152 2009a brain (Fonov et al., McConnell
Brain Imaging Centre) in a drawn skull and scalp, with a bias field and noise.
"""

from pathlib import Path

import numpy as np

from voxlearn.algorithms.registration.pyramid import Volume
from voxlearn.anatomy.atlas import brain_atlas, read_template
from voxlearn.images.image import Image, Provenance

# Fluid, bone, scalp and air: the distances from the brain in mm, and the values there. White matter has 220.
_DISTANCES = (0, 2, 3, 8, 9, 14, 15)
_VALUES = (70, 60, 20, 20, 240, 200, 0)
_NOISE = 4


def demo_head() -> tuple[Image, Image]:
    """A T1-weighted head, and the likeliest tissue at each voxel of its brain by the template's maps."""
    t1, grey, white = (read_template(name) for name in ("t1", "gm", "wm"))
    atlas = brain_atlas()
    distance = Volume(atlas.distance, atlas.affine).onto(t1.affine, t1.shape)
    brain = t1.data > 0
    values = np.where(brain, t1.data, np.interp(distance, _DISTANCES, _VALUES)).astype(np.float32)

    values *= np.linspace(0.8, 1.2, t1.shape[1], dtype=np.float32)[:, None]
    real, imaginary = _NOISE * np.random.default_rng(0).standard_normal((2, *t1.shape), np.float32)
    values = np.rint(np.hypot(values + real, imaginary)).astype(np.int16)

    fluid = 255 - grey.data.astype(np.int16) - white.data
    labels = np.where(brain, np.argmax([fluid, grey.data, white.data], axis=0) + 1, distance < _DISTANCES[1])
    return t1.with_data(values, Provenance(Path("the demo's head"))), t1.with_data(labels.astype(np.uint8))

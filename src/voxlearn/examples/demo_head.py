"""The head that the demo segments, and what it shares with the heads of the tutorial.

No real head with tissue labels may be shipped, so this is the ICBM152 2009a brain (Fonov et al., McConnell
Brain Imaging Centre) in a drawn skull and scalp, with a bias field and noise.
"""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Singles
from voxlearn.algorithms.registration.pyramid import Volume
from voxlearn.anatomy.atlas import brain_atlas, read_template
from voxlearn.images.image import Image, Provenance

LAYER_DISTANCES = (0, 2, 3, 8, 9, 14, 15)
"""From the brain in mm: two each for fluid, bone and scalp, and then air."""
_LAYER_VALUES = (70, 60, 20, 20, 240, 200, 0)  # white matter has 220
_NOISE = 4


def demo_head() -> tuple[Image, Image]:
    """A T1-weighted head, and the likeliest tissue at each voxel of its brain by the template's maps."""
    t1 = read_template("t1")
    tissues, distance = template_anatomy()
    brain = t1.data > 0
    values = np.where(brain, t1.data, np.interp(distance, LAYER_DISTANCES, _LAYER_VALUES))
    values = with_bias_and_noise(values.astype(np.float32), 0.2, np.random.default_rng(0))
    labels = np.where(brain, tissues.argmax(axis=0) + 1, distance < LAYER_DISTANCES[1])
    return t1.with_data(values, Provenance(Path("the demo's head"))), t1.with_data(labels.astype(np.uint8))


def template_anatomy() -> tuple[Singles, Singles]:
    """On the template's grid: the shares of fluid, grey and white matter, and the distance from the brain."""
    grey, white, atlas = read_template("gm"), read_template("wm"), brain_atlas()
    fluid = 255 - grey.data.astype(np.float32) - white.data
    distance = Volume(atlas.distance, atlas.affine).onto(grey.affine, grey.shape)
    return np.stack([fluid, grey.data, white.data]) / 255, distance


def with_bias_and_noise(values: Singles, bias: float, random: np.random.Generator) -> NDArray[np.int16]:
    """Darker by the share `bias` at the back and as much brighter at the front, with Rician noise."""
    biased = values * np.linspace(1 - bias, 1 + bias, values.shape[1], dtype=np.float32)[:, None]
    real, imaginary = _NOISE * random.standard_normal((2, *values.shape), np.float32)
    return np.rint(np.hypot(biased + real, imaginary)).astype(np.int16)

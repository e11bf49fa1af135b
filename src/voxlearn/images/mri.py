"""Whether an image may show a head, and the form in which one is looked for."""

import numpy as np

from voxlearn.algorithms.registration.pyramid import Volume
from voxlearn.images.axes import turned_to
from voxlearn.images.image import Image
from voxlearn.images.modality import modality_of

_THICKEST_SLICE = 10  # mm


def may_show_head(image: Image) -> bool:
    """Whether the grid and the modality allow an MRI of an adult's head, or of a slab of it."""
    if image.ndim != 3 or image.provenance.colour or max(image.spacing) > _THICKEST_SLICE:
        return False
    shortest, middle, longest = np.sort(np.multiply(image.shape, image.spacing))
    if shortest < 40 or not 110 < middle < 500 or longest > 1000:
        return False
    return modality_of(image) in (None, "MR", "OT")


def working_volume(image: Image) -> Volume:
    """A view of one channel in 3-D for registration, turned so that the order of storage cannot matter."""
    turned = turned_to(image, np.eye(3)[::-1])
    return Volume(turned.data, turned.affine)

"""What an image's values are: its modality and their unit."""

import numpy as np

from voxlearn.images.image import Image
from voxlearn.images.pictures import check_depth
from voxlearn.runtime.errors import InputError

# Floats, because NumPy 2.0 can crash on comparing strided unsigned values with a negative integer.
_AIR = (-1100.0, -900.0)  # in Hounsfield units, with room for noise
_MUCH_AIR = 0.05  # of the voxels, as round a patient
_SOME_AIR = 0.001  # as in the bowel or airways of a cropped scan


def modality_of(image: Image) -> str | None:
    """DICOM's code, such as CT, MR or PT; None if it is unknown.

    Most formats state none. Then CT is known by its air, at -1000 HU.

    >>> modality_of(Image(np.pad(np.full((20, 20), 40), 10, constant_values=-1000)))
    'CT'
    """
    stated = image.provenance.modality
    if stated in (None, "OT") and _shows_air(image):  # OT is "other"
        return "CT"
    return stated


def is_ct(image: Image) -> bool:
    return modality_of(image) == "CT"


def unit_of(image: Image) -> str | None:
    """The unit that the values were read in, or HU for CT; None if they have none that is known."""
    if image.provenance.unit is None and is_ct(image):
        return "HU"
    return image.provenance.unit


def check_calibrated(image: Image) -> None:
    """Refuse to measure a PET that could not be converted to SUV, or a stack without its slice distance."""
    check_depth(image)
    check_suv(image)


def check_suv(image: Image) -> None:
    if problem := image.provenance.suv_problem:
        raise InputError(
            f"{image.name} cannot be converted to SUV: {problem}.\n"
            f"To measure it in {image.provenance.unit or 'its stored unit'} instead, add `stored_unit=True`."
        )


def _shows_air(image: Image) -> bool:
    sample = image.data[::4, ::4]
    share = np.mean((sample > _AIR[0]) & (sample < _AIR[1]))
    # Other signed values pass through this range too, but in CT little lies below it besides the padding.
    below = sample[sample <= _AIR[0]]
    share_below = np.count_nonzero(below > below.min(initial=0)) / sample.size
    if share > _MUCH_AIR:
        return bool(share_below < share)
    return bool(share > _SOME_AIR and not share_below)

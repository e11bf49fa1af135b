"""The brain that the demo segments: MNI152 2009a (Fonov et al., McConnell Brain Imaging Centre)."""

from importlib.resources import files
from pathlib import Path

import numpy as np

from voxlearn.images.image import Image, Provenance
from voxlearn.io.image_files import read_image
from voxlearn.runtime.errors import import_extra

TISSUES = ("CSF", "grey matter", "white matter")


def template_brain() -> tuple[Image, Image]:
    """The T1 that nilearn ships, and the likeliest tissue at each voxel by its tissue maps."""
    folder = files(import_extra("nilearn", extra="demo", purpose="The demo")) / "datasets" / "data"
    scan, grey, white = (
        read_image(str(folder / f"mni_icbm152_{name}_tal_nlin_sym_09a_converted.nii.gz"))
        for name in ("t1", "gm", "wm")
    )
    fluid = 255 - grey.data.astype(np.int16) - white.data
    labels = (np.argmax([fluid, grey.data, white.data], axis=0) + 1) * (scan.data > 0)
    scan = scan.with_data(scan.data, Provenance(Path("MNI152 T1")))
    return scan, scan.with_data(labels.astype(np.uint8))

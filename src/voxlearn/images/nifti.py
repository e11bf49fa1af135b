"""NIfTI-1 and NIfTI-2 files."""

from pathlib import Path

import nibabel as nib
import numpy as np
from isal import igzip

from voxlearn.images.image import Image, Provenance


def read(path: Path) -> Image:
    """Read a .nii or .nii.gz file."""
    with (igzip.open if path.suffix == ".gz" else open)(path, "rb") as stream:
        nifti = nib.Nifti1Image.from_bytes(stream.read())
    data = np.asanyarray(nifti.dataobj)
    while data.ndim > 3 and data.shape[-1] == 1:
        data = data[..., 0]
    if data.ndim == 5:
        data = data[:, :, 0, 0] if data.shape[2] == 1 else data[:, :, :, 0]
        return Image(data, nifti.affine, multichannel=True, provenance=Provenance(path))
    return Image(data, nifti.affine, provenance=Provenance(path))


def write(image: Image, path: Path) -> None:
    """Write the values unscaled, in their own type."""
    data = image.data.view(np.uint8) if image.data.dtype == bool else image.data
    if image.ndim == 2 and image.multichannel:
        data = data[:, :, None, None]
    nifti = nib.Nifti1Image(data, image.affine, dtype=data.dtype)
    nifti.header.set_xyzt_units("mm")
    content = nifti.to_bytes()
    path.write_bytes(igzip.compress(content, 1, mtime=0) if path.suffix == ".gz" else content)

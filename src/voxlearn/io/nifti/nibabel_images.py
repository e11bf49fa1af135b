"""nibabel's image objects, and the older formats that it reads: MGH, and header and image pairs."""

from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from voxlearn.images.dtypes import storable
from voxlearn.images.image import Image, Provenance
from voxlearn.io.limits import check_size
from voxlearn.io.nifti.header import in_millimetres
from voxlearn.io.nifti.read import colours_as_axis, from_nifti_axes
from voxlearn.io.nifti.write import in_nifti_axes
from voxlearn.io.request import Request
from voxlearn.runtime.messages import warn


def read(path: Path, request: Request) -> Image:
    """Read a .mgz, .mgh, .hdr or .img file."""
    source: Any = nib.load(path, mmap=False)
    check_size(path, source.shape, source.get_data_dtype().itemsize)
    if not isinstance(source, nib.Nifti1Pair | nib.MGHImage):
        warn(f"{path.name} is an Analyze file, so its left and right are a guess.")
    return to_image(source, request, path)


def to_image(source: Any, request: Request | None = None, path: Path | None = None) -> Image:
    """The `Image` in a nibabel object."""
    data = np.asarray(source.dataobj)
    path = path or (Path(name) if (name := source.get_filename()) else None)
    affine = source.header.get_best_affine() if source.affine is None else source.affine
    if isinstance(source, nib.Nifti1Pair):
        affine = in_millimetres(affine, int(source.header["xyzt_units"]), path.name if path else "The image")
    provenance = Provenance(path, colour=bool(data.dtype.names))
    return from_nifti_axes(colours_as_axis(data.T), affine, provenance, request or Request()).read()


def from_image(image: Image) -> nib.Nifti1Image:
    """An `Image` as a nibabel object."""
    data = storable(in_nifti_axes(image))
    converted = nib.Nifti1Image(data, image.affine, dtype=data.dtype)
    converted.header.set_xyzt_units("mm")
    return converted

"""Arrays and affines to and from the image objects of nibabel and SimpleITK."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.images.dtypes import computable, storable
from voxlearn.images.units import dicom_unit
from voxlearn.runtime.errors import InputError, import_extra
from voxlearn.runtime.messages import note, warn

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
"""DICOM and ITK count x to the left and y to the back. The matrix is its own inverse."""

ITK_COLOUR_KEY, ITK_MODALITY_KEY = "voxlearn_colour", "voxlearn_modality"
ITK_FACTS_KEY = "voxlearn_facts"
QUATERNION = ("quatern_b", "quatern_c", "quatern_d")

_NIFTI_UNITS = {1: 1e3, 3: 1e-3}  # the codes of metres and microns
_SAME_STEP = 0.01  # relative

Contents = tuple[NDArray[Any], NDArray[np.float64], bool]
"""The values with any channels last, the voxel-to-RAS affine in mm, and whether there are channels."""


def nibabel_contents(source: Any) -> Contents:
    """What a nibabel image holds."""
    data = np.asarray(source.dataobj)
    ndim = nifti_ndim(data.shape)
    if np.count_nonzero(np.greater(data.shape[ndim:], 1)) > 1:
        raise InputError(f"An image of shape {data.shape} holds both time points and channels. Choose one.")
    data = _with_one_channel_axis(colours_as_axis(data), ndim)
    return data, nibabel_affine(source), data.ndim > ndim


def nibabel_affine(source: Any) -> NDArray[np.float64]:
    """A nibabel image's affine in mm."""
    import nibabel as nib

    affine = source.header.get_best_affine() if source.affine is None else source.affine
    if (header := nifti_header(source)) is not None:
        stated = nifti_affine(header, "the image")
        if not np.allclose(stated, affine, atol=1e-4):  # otherwise the object's has more digits
            return stated
    if isinstance(source, nib.Nifti1Pair):
        return in_millimetres(affine, source.header, "The image")
    return affine


def nifti_header(source: Any) -> Any:
    """A copy of a nibabel image's NIfTI header; None if it has none, or its affine has been changed since."""
    import nibabel as nib

    if not isinstance(source, nib.Nifti1Pair):
        return None
    is_current = source.affine is None or np.allclose(
        source.affine, source.header.get_best_affine(), atol=1e-4
    )
    if not is_current:
        return None
    tidy_qform(header := source.header.copy())
    return header


def tidy_qform(header: Any) -> None:
    """Accept, as the reference library does, sizes of 0 or below and a quaternion rounded past length 1."""
    spacing = np.abs(header["pixdim"][1:4])
    header["pixdim"][:4] = [-1 if header["pixdim"][0] < 0 else 1, *np.where(spacing > 0, spacing, 1)]
    if (length := math.hypot(*(float(header[field]) for field in QUATERNION))) > 1:
        for field in QUATERNION:
            header[field] = float(header[field]) / length


def nifti_description(header: Any) -> str:
    return header["descrip"].item().decode("latin-1")


def nifti_affine(header: Any, name: str) -> NDArray[np.float64]:
    """The sform, else the qform, else the spacing alone; in mm.

    An sform may be a placeholder with steps of 1, or be scaled to fit a template. Then its steps are not
    the voxel's size, which pixdim and the qform give.
    """
    affine = header.get_best_affine()
    ndim = 2 if header["dim"][0] < 3 or header["dim"][3] == 1 else 3
    steps, sizes = np.linalg.norm(affine[:3, :ndim], axis=0), header["pixdim"][1 : ndim + 1]
    are_sizes_stated = (sizes != 1).any() or not (steps > 0).all()
    if not (header["sform_code"] or header["qform_code"]):
        warn(f"No orientation is given in {name}, so its left and right are a guess.")
    elif are_sizes_stated and not np.allclose(steps, sizes, rtol=_SAME_STEP, atol=0):
        if header["qform_code"]:
            affine = header.get_qform()
            note(f"The sform of {name} contradicts its voxel size, so its qform was used.")
        elif np.allclose(steps, 1):
            affine[:3, :ndim] *= sizes
            note(f"The sform of {name} has steps of 1, so its voxel size was taken from pixdim.")
        else:
            warn(f"The sform and pixdim of {name} disagree on the voxel size. The sform was used.")
    elif header["qform_code"] and np.linalg.det(affine) * header["pixdim"][0] < 0:
        warn(f"The sform and qform of {name} disagree on left and right. The sform was used.")
    if ndim == 2 and not affine[:3, 2].any() and (normal := np.cross(*affine[:3, :2].T)).any():
        affine[:3, 2] = normal / np.linalg.norm(normal)
    return in_millimetres(affine, header, name)


def nibabel_image(data: NDArray[Any], affine: NDArray[np.float64], multichannel: bool) -> Any:
    """The reverse of `nibabel_contents`."""
    import nibabel as nib

    data = storable(in_nifti_axes(data, multichannel))
    target = nib.Nifti1Image(data, affine, dtype=data.dtype)
    target.header.set_xyzt_units("mm")
    return target


def nifti_ndim(shape: Sequence[int]) -> int:
    """How many of the axes of a NIfTI array are spatial."""
    is_flat = len(shape) < 3 or (len(shape) == 5 and tuple(shape[2:4]) == (1, 1))
    return 2 if is_flat else 3


def in_nifti_axes(data: NDArray[Any], multichannel: bool) -> NDArray[Any]:
    """The values with a 2-D image's channels on the fifth axis, where they cannot pass for slices."""
    return data[:, :, None, None] if multichannel and data.ndim == 3 else data


def colours_as_axis(data: NDArray[Any]) -> NDArray[Any]:
    """NIfTI's RGB and RGBA types as a last axis of red, green and blue."""
    return data[..., None].view(np.uint8)[..., :3] if data.dtype.names else data


def in_millimetres(affine: NDArray[np.float64], header: Any, name: str) -> NDArray[np.float64]:
    """Apply a NIfTI header's unit of length."""
    scale = _NIFTI_UNITS.get(int(header["xyzt_units"]) & 7, 1)
    longest = np.abs(affine[:3, :3]).max()
    if scale > 1 and longest >= 0.1:
        warn(f"{name} says that its voxels are {longest:g} metres wide. Taken as mm.")
        scale = 1
    return np.diag([scale, scale, scale, 1]) @ affine


def import_simpleitk() -> Any:
    return import_extra("SimpleITK", extra="itk", purpose="Reading or writing NRRD and MHA")


def simpleitk_contents(source: Any) -> Contents:
    """What a SimpleITK image holds, indexed x, y, z. A fourth axis and components both become channels."""
    rank = source.GetDimension()
    ndim = min(rank, 3)
    data = import_simpleitk().GetArrayFromImage(source)
    data = _with_one_channel_axis(np.moveaxis(data, range(rank), range(rank)[::-1]), ndim)
    return data, itk_affine(source), data.ndim > ndim


def itk_affine(source: Any) -> NDArray[np.float64]:
    """The voxel-to-RAS affine of an ITK image or reader."""
    rank = source.GetDimension()
    ndim = min(rank, 3)
    steps = np.reshape(source.GetDirection(), (rank, rank)) * source.GetSpacing()
    affine = np.eye(4)
    affine[:ndim, :ndim] = steps[:ndim, :ndim]
    affine[:ndim, 3] = source.GetOrigin()[:ndim]
    return LPS_TO_RAS @ affine


def simpleitk_image(data: NDArray[Any], affine: NDArray[np.float64], multichannel: bool) -> Any:
    """The reverse of `simpleitk_contents`. A 2-D image off the plane z = 0 becomes a volume of one slice."""
    if data.ndim - multichannel == 2 and affine[2, [0, 1, 3]].any():
        data = data[:, :, None]
    ndim, affine = data.ndim - multichannel, LPS_TO_RAS @ affine
    target = import_simpleitk().GetImageFromArray(storable(data).swapaxes(0, ndim - 1), isVector=multichannel)
    spacing = np.linalg.norm(affine[:ndim, :ndim], axis=0)
    target.SetSpacing(spacing.tolist())
    target.SetDirection((affine[:ndim, :ndim] / spacing).ravel().tolist())
    target.SetOrigin(affine[:ndim, 3].tolist())
    return target


def itk_field(source: Any, key: str) -> str:
    """A field of an ITK image's or reader's metadata; empty if there is none."""
    return source.GetMetaData(key).strip() if source.HasMetaDataKey(key) else ""


def itk_modality(source: Any) -> str | None:
    """The modality that voxlearn wrote, or that ITK kept from DICOM."""
    return itk_field(source, ITK_MODALITY_KEY) or itk_field(source, "0008|0060") or None


def itk_unit(source: Any) -> str | None:
    """The unit of a PET that ITK read from DICOM."""
    return dicom_unit(itk_field(source, "0054|1001"), itk_field(source, "0054|1006"))


def _with_one_channel_axis(data: NDArray[Any], ndim: int) -> NDArray[Any]:
    data = computable(data).reshape(*data.shape[:ndim], -1)
    return data if data.shape[-1] > 1 else data[..., 0]

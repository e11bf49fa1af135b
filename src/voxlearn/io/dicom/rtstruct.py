"""Reading RTSTRUCT: closed contours, filled on the grid of their scan."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.volumes.polygons import fill_polygons
from voxlearn.images.grid import as_volume
from voxlearn.images.image import Image, Provenance
from voxlearn.images.interop import LPS_TO_RAS
from voxlearn.io.dicom.frames import Header
from voxlearn.io.limits import check_size
from voxlearn.io.request import Request
from voxlearn.runtime.errors import FileFormatError, GeometryError
from voxlearn.runtime.messages import warn

Contours = list[NDArray[np.float64]]

_ON_SLICE = 0.2  # in slices
_SAME_PLANE = 0.05  # mm


def structure_names(header: Header) -> dict[int, str]:
    """Each structure's name, by number."""
    items = header["StructureSetROISequence"] or ()
    return {int(item.ROINumber): str(item.get("ROIName") or f"ROI {item.ROINumber}") for item in items}


def read_structures(header: Header, like: Image, request: Request) -> Image:
    """One structure as label 1: the voxels whose centres lie inside it. Structures often overlap."""
    path, names = header.path, structure_names(header)
    if not (names and header["ROIContourSequence"]):
        raise FileFormatError(f"{path.name} holds no contours, or is cut short.")
    if not like.space.placed:
        raise GeometryError(f"{path.name} holds positions in a patient, but {like.name} has none.")
    number = request.pick_region(path, names)
    definition = header["StructureSetROISequence"][list(names).index(number)]
    frame_of_reference = definition.get("ReferencedFrameOfReferenceUID") or None
    replace(request, like=like).check_frame(path.name, frame_of_reference)
    what = f"{names[number]} in {path.name}"
    contours = _contours(header, number)
    if not contours:
        raise FileFormatError(f"{what} has no closed contours, so it encloses nothing.")

    provenance = Provenance(path, label_names={1: names[number]})
    indices = _indices(contours, like)
    axis, offset = _slice_axis(indices)
    if offset > _ON_SLICE and not request.align:
        raise GeometryError(
            f"The contours of {what} lie up to {offset * np.linalg.norm(like.affine[:3, axis]):.3g} mm off "
            f"the slices of {like.name}.\nIf both show the same patient in the same position, add "
            "`align=True`."
        )
    planes = np.unique([np.rint(points[:, axis].mean()) for points in indices])
    sparse = len(planes) > 2 and np.diff(planes).min() > 1
    if request.align and (offset > _ON_SLICE or sparse):
        like, axis = _own_grid(contours, like, header), 2
    elif sparse:
        warn(f"{what} skips slices of {like.name}. To give each its nearest contour, add `align=True`.")
    return like.with_data(_filled(contours, like, axis, what), provenance)


def _contours(header: Header, number: int) -> Contours:
    """Each closed contour's points in RAS, once: a repeated contour would erase itself."""
    found: dict[bytes, None] = {}
    for structure in header["ROIContourSequence"]:
        if structure.ReferencedROINumber == number:
            for contour in structure.get("ContourSequence", ()):
                if str(contour.get("ContourGeometricType", "CLOSED")).startswith("CLOSED"):
                    # Raw, since pydicom would make an object of each number.
                    element = contour.get_item("ContourData")
                    if len(element.value or b"") < element.length:
                        raise EOFError
                    found[element.value] = None
    points = (np.array(text.strip(b" \0").split(b"\\"), float).reshape(-1, 3) for text in found if text)
    return [each @ LPS_TO_RAS[:3, :3] for each in points if len(each) > 2]


def _indices(contours: Contours, grid: Image) -> Contours:
    inverse = np.linalg.inv(grid.affine)
    return [points @ inverse[:3, :3].T + inverse[:3, 3] for points in contours]


def _slice_axis(contours: Contours) -> tuple[int, float]:
    """The axis across which the contours are flat, and how many slices their farthest point is from one."""
    distances = [np.abs(points - np.rint(points.mean(axis=0))) for points in contours]
    offsets = np.concatenate(distances).max(axis=0)
    return int(offsets.argmin()), float(offsets.min())


def _filled(contours: Contours, grid: Image, axis: int, what: str) -> NDArray[np.uint8]:
    mask = np.zeros(as_volume(grid).shape[:3], np.uint8, order="F")
    slices = np.moveaxis(mask, axis, 0)
    by_slice: dict[int, Contours] = {}
    indices = _indices(contours, grid)
    for points in indices:
        by_slice.setdefault(round(points[:, axis].mean()), []).append(np.delete(points, axis, axis=1))
    for index, polygons in by_slice.items():
        if 0 <= index < len(slices):
            slices[index] = fill_polygons(polygons, slices.shape[1:])
    if not mask.any():
        raise GeometryError(f"{what} encloses no voxel of {grid.name}. Was it drawn on another scan?")
    points = np.concatenate(indices)
    if points.min() < -1 + _ON_SLICE or (points.max(axis=0) > np.subtract(mask.shape, _ON_SLICE)).any():
        warn(f"Part of {what} lies outside {grid.name}, and was cut off.")
    return mask.reshape(grid.shape)


def _own_grid(contours: Contours, like: Image, header: Header) -> Image:
    """A grid whose slices are the contours' planes, finer within them than `like`."""
    centred = np.concatenate([points - points.mean(axis=0) for points in contours])
    axes = np.linalg.eigh(centred.T @ centred).eigenvectors[:, ::-1]
    gaps = np.diff(np.sort([points.mean(axis=0) @ axes[:, 2] for points in contours]))
    pixel = min(like.spacing) / 2
    steps = np.array([pixel, pixel, min(gaps[gaps > _SAME_PLANE], default=max(like.spacing))])
    extent = np.concatenate(contours) @ axes
    shape = np.rint(np.ptp(extent, axis=0) / steps).astype(int) + 1
    check_size(header.path, shape.tolist(), 1)
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = axes * steps, axes @ extent.min(axis=0)
    return Image(np.broadcast_to(False, shape), affine, provenance=like.provenance)

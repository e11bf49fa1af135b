"""Reading RTSTRUCT: closed contours, filled on the grid of their scan."""

from dataclasses import replace
from functools import lru_cache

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
from voxlearn.runtime.messages import note, warn

Contours = list[NDArray[np.float64]]

_ON_SLICE = 0.2  # in slices
_SAME_PLANE = 0.05  # mm
_ALIKE = 1.5  # steps between planes: rounding stays below this ratio, and a plane left out gives 2
_WIDEST_SLAB = 20  # mm: every fourth slice of 5 mm


def structure_names(header: Header) -> dict[int, str]:
    """Each structure's name, by number."""
    items = header["StructureSetROISequence"] or ()
    return {int(item.ROINumber): str(item.get("ROIName") or f"ROI {item.ROINumber}") for item in items}


def read_structures(header: Header, like: Image, request: Request) -> Image:
    """One structure as label 1: the voxels whose centres lie in or on it. Structures often overlap."""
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
    contours, xor = _contours(header, number)
    if not contours:
        raise FileFormatError(f"{what} has no closed contours, so it encloses nothing.")

    indices = _indices(contours, like)
    axis, tilt, offset = _slice_axis(indices)
    if offset > _ON_SLICE and not request.align:
        raise GeometryError(
            f"The contours of {what} lie up to {offset * np.linalg.norm(like.affine[:3, axis]):.3g} mm off "
            f"the slices of {like.name}.\nIf both show the same patient in the same position, add "
            "`align=True`."
        )
    grid = like
    if tilt > _ON_SLICE:
        grid, axis = _own_grid(contours, like, header), 2
    mask = _filled(contours, grid, axis, what, xor=xor, drawn_elsewhere=request.align)
    return grid.with_data(mask, Provenance(path, label_names={1: names[number]}))


def _contours(header: Header, number: int) -> tuple[Contours, bool]:
    """Each closed contour's points in RAS, and whether the file asks to combine them by XOR."""
    texts, xor = [], False
    for structure in header["ROIContourSequence"]:
        if structure.ReferencedROINumber == number:
            for contour in structure.get("ContourSequence", ()):
                kind = str(contour.get("ContourGeometricType", "CLOSED"))
                if kind.startswith("CLOSED"):
                    # Raw, since pydicom would make an object of each number.
                    element = contour.get_item("ContourData")
                    if len(element.value or b"") < element.length:
                        raise EOFError
                    texts.append(element.value)
                    xor |= kind == "CLOSEDPLANAR_XOR"
    points = (np.array(text.strip(b" \0").split(b"\\"), float).reshape(-1, 3) for text in texts if text)
    return [each @ LPS_TO_RAS[:3, :3] for each in points], xor


def _indices(contours: Contours, grid: Image) -> Contours:
    inverse = np.linalg.inv(grid.affine)
    return [points @ inverse[:3, :3].T + inverse[:3, 3] for points in contours]


def _slice_axis(contours: Contours) -> tuple[int, float, float]:
    """The axis across which the contours are flat; and, in slices, how far from flat and from a slice."""
    tilts = np.max([np.ptp(points, axis=0) / 2 for points in contours], axis=0)
    offsets = np.max(
        [np.abs(points - np.rint(points.mean(axis=0))).max(axis=0) for points in contours], axis=0
    )
    axis = 2 - int(tilts[::-1].argmin())  # single points are flat in every way
    return axis, float(tilts[axis]), float(offsets[axis])


def _filled(
    contours: Contours, grid: Image, axis: int, what: str, *, xor: bool, drawn_elsewhere: bool
) -> NDArray[np.uint8]:
    """Each slice takes the contours of the plane in whose slab it lies."""
    mask = np.zeros(as_volume(grid).shape[:3], np.uint8, order="F")
    slices, step = np.moveaxis(mask, axis, 0), grid.affine[:3, axis]
    distance = float(np.linalg.norm(step))
    indices = _indices(contours, grid)
    depths, planes = _planes(indices, axis, distance)

    @lru_cache(1)
    def filled(plane: int) -> NDArray[np.bool_]:
        return fill_polygons(planes[plane], slices.shape[1:], xor=xor)

    gaps = np.diff(depths)
    skipping = gaps > _ALIKE
    joined = ~skipping | (_is_regular(gaps) & (gaps * distance <= _WIDEST_SLAB))
    if (depths == np.rint(depths)).all():  # the slices between were seen, and may have been empty
        for gap in np.flatnonzero(joined & skipping).tolist():
            joined[gap] = len(gaps) > 1 and (filled(gap) & filled(gap + 1)).any()
    below, above = _slabs(gaps, joined, drawn_elsewhere)
    if (joined & skipping).any():
        note(f"The slices between the contours of {what} took the nearest contour.")
    # A slice midway goes to the same plane whichever way the axis runs.
    tie = 1e-3 * np.sign(step[np.abs(step).argmax()])
    bounds = np.ceil(np.array([depths - below, depths + above]) + tie).clip(0, len(slices)).astype(int)
    for plane, (start, stop) in enumerate(bounds.T.tolist()):
        if start < stop:
            slices[start:stop] |= filled(plane)

    if not mask.any():
        raise GeometryError(f"{what} encloses no voxel of {grid.name}. Was it drawn on another scan?")
    points = np.concatenate(indices)
    if points.min() < -1 + _ON_SLICE or (points.max(axis=0) > np.subtract(mask.shape, _ON_SLICE)).any():
        warn(f"Part of {what} lies outside {grid.name}, and was cut off.")
    return mask.reshape(grid.shape)


def _planes(contours: Contours, axis: int, distance: float) -> tuple[NDArray[np.float64], list[Contours]]:
    """Each plane's depth in slices, rising, and its polygons."""
    depths = np.array([points[:, axis].mean() for points in contours])
    if np.abs(depths - np.rint(depths)).max() <= _ON_SLICE:
        depths = np.rint(depths)
    order = np.argsort(depths)
    groups = np.split(
        order, np.flatnonzero(np.diff(depths[order]) * distance > min(_SAME_PLANE, distance / 2)) + 1
    )
    planes = [[np.delete(contours[index], axis, axis=1) for index in group] for group in groups]
    return depths[[group[0] for group in groups]], planes


def _is_regular(gaps: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Which gaps are the step at which contours were drawn: like the one before or after, or like most."""
    if len(gaps) < 2:
        return np.ones(len(gaps), bool)
    alike = np.maximum(gaps[1:], gaps[:-1]) <= _ALIKE * np.minimum(gaps[1:], gaps[:-1])
    usual = np.quantile(gaps, 0.5, method="lower")
    return np.r_[False, alike] | np.r_[alike, False] | (gaps <= _ALIKE * usual)


def _slabs(
    gaps: NDArray[np.float64], joined: NDArray[np.bool_], drawn_elsewhere: bool
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """How many slices each plane's slab reaches down and up: halfway to a plane that it is joined to.

    A lesion ends at its last contour's slice, which on another scan was as thick as the step before it.
    """
    halves = np.r_[np.nan, np.where(joined, gaps / 2, np.nan), np.nan]
    below, above = halves[:-1], halves[1:]
    end = np.fmax(np.fmax(below, above), 0.5) if drawn_elsewhere else 0.5
    return np.where(np.isnan(below), end, below), np.where(np.isnan(above), end, above)


def _own_grid(contours: Contours, like: Image, header: Header) -> Image:
    """A grid whose slices run along the contours' planes, two to a plane, with finer pixels than `like`."""
    centred = np.concatenate([points - points.mean(axis=0) for points in contours])
    axes = np.linalg.eigh(centred.T @ centred).eigenvectors[:, ::-1]
    gaps = np.diff(np.sort([points.mean(axis=0) @ axes[:, 2] for points in contours]))
    gaps = gaps[gaps > _SAME_PLANE]
    usual = np.quantile(gaps, 0.5, method="lower") if len(gaps) else max(like.spacing)
    pixel = min(like.spacing) / 2
    steps = np.array([pixel, pixel, usual / 2])
    # The halves keep voxel centres off the outermost paths and off the ends of slabs.
    margin = np.array([0, 0, np.ceil(min(gaps.max(initial=0), _WIDEST_SLAB) / usual)]) + 0.5
    extent = np.concatenate(contours) @ axes
    shape = np.ceil(np.ptp(extent, axis=0) / steps + 2 * margin).astype(int) + 1
    check_size(header.path, shape.tolist(), 1)
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = axes * steps, axes @ (extent.min(axis=0) - margin * steps)
    return Image(np.broadcast_to(False, shape), affine, provenance=like.provenance)

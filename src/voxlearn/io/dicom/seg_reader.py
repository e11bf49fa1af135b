"""Reading DICOM SEG: binary, fractional and label-map segmentations."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.images.image import Image, Provenance
from voxlearn.images.interop import LPS_TO_RAS
from voxlearn.io.dicom.frames import Frame, Header, frames_of
from voxlearn.io.dicom.pixels import stored_values
from voxlearn.io.dicom.stacks import SAME_POSITION, position_tolerance, stack_image, stack_space
from voxlearn.io.limits import check_size
from voxlearn.io.named_regions import NamedRegion, merge_regions
from voxlearn.io.request import Request
from voxlearn.runtime.errors import FileFormatError
from voxlearn.runtime.messages import note


def read_segmentation(header: Header, request: Request) -> Image:
    """The segments on the slices that they span. Empty slices are often left out of the file."""
    if header.pixels_at is None:
        raise EOFError
    if header["TotalPixelMatrixRows"]:
        raise FileFormatError(
            f"{header.path.name} is the segmentation of a whole slide, which is not supported."
        )
    frames = frames_of(header)
    request.check_frame(header.path.name, header["FrameOfReferenceUID"])
    first, step, slices = _slice_grid(frames, request.like)
    shape = (int(slices.max()) + 1, *first.shape)
    check_size(header.path, shape, 1)
    place = partial(
        stack_image, first=first, step=step, provenance=Provenance(header.path), space=stack_space(first)
    )
    names = {
        int(item.SegmentNumber): str(item.get("SegmentLabel") or f"Segment {item.SegmentNumber}")
        for item in header["SegmentSequence"]
    }
    if header["SegmentationType"] == "LABELMAP":
        _check_places(slices, header, "the labels")
        stored, names = _with_background_zero(stored_values(frames), names, header)
        labels = np.zeros(shape, stored.dtype)
        labels[slices] = stored
        image = place(labels, provenance=Provenance(header.path, label_names=names, cropped=True))
        regions = [
            NamedRegion(label, name, partial(np.equal, image.data, label)) for label, name in names.items()
        ]
        return image if request.roi is None else merge_regions(regions, image, request)

    names.pop(0, None)
    owners = np.array(
        [frame.value("SegmentIdentificationSequence", "ReferencedSegmentNumber") for frame in frames]
    )
    half = (header["MaximumFractionalValue"] or 1) // 2
    if half and all(stored_values([frame]).max() <= 1 for frame in frames):
        half = 0  # a binary mask that its writer did not scale

    def voxels(label: int) -> NDArray[np.bool_]:
        inside = np.zeros(shape, bool)
        if len(own := np.flatnonzero(owners == label)):
            _check_places(slices[own], header, names[label])
            inside[slices[own]] = stored_values([frames[index] for index in own]) > half
        return place(inside).data

    regions = [NamedRegion(label, name, partial(voxels, label)) for label, name in names.items()]
    return merge_regions(regions, place(np.broadcast_to(False, shape)), request)


def _check_places(slices: NDArray[np.intp], header: Header, what: str) -> None:
    if len(np.unique(slices)) < len(slices):
        raise FileFormatError(f"{header.path.name} holds several frames of {what} at one place.")


def _with_background_zero(
    stored: NDArray[Any], names: dict[int, str], header: Header
) -> tuple[NDArray[Any], dict[int, str]]:
    """A label map's background is its padding value. A segment numbered 0 changes places with it."""
    background = header["PixelPaddingValue"] or 0
    segments = {label or background: name for label, name in names.items() if label != background}
    if not background:
        return stored, segments
    if 0 in names:
        note(f"{names[0]} is segment 0 of {header.path.name}. It was read as label {background}.")
    labels = np.where(stored == background, 0, stored)
    labels[stored == 0] = background if 0 in names else 0
    return labels, segments


def _slice_grid(frames: list[Frame], like: Image | None) -> tuple[Frame, NDArray[Any], NDArray[np.intp]]:
    """The first slice, the step between slices, and the slice of each frame."""
    normal = frames[0].normal
    positions = np.array([frame.position or (0, 0, 0) for frame in frames])
    start = int((positions @ normal).argmin())
    offsets = positions - positions[start]
    depths = offsets @ normal
    for distance in _slice_distances(frames[0], depths, like):
        slices = np.rint(depths / distance).astype(np.intp)
        step = offsets[slices.argmax()] / slices.max() if slices.any() else normal * distance
        if np.abs(depths - slices * distance).max() > distance / 4:
            continue
        if np.linalg.norm(offsets - slices[:, None] * step, axis=1).max() <= position_tolerance(step):
            return _snapped(frames[start], step, slices, like)
    raise FileFormatError(f"The frames of {frames[0].header.path.name} do not lie on evenly spaced slices.")


def _slice_distances(first: Frame, depths: NDArray[Any], like: Image | None) -> list[float]:
    """The distances between slices that are worth trying, the most credible first."""
    gaps = np.diff(np.sort(depths))
    smallest = min(gaps[gaps > SAME_POSITION], default=0)
    stated = abs(first.value("PixelMeasuresSequence", "SpacingBetweenSlices") or 0)
    of_scan = abs(_scan_step(like, first) @ first.normal) if like is not None and like.space.placed else 0
    # A finer scan's slices would fit too, but leave every other one empty.
    too_fine = min(smallest, first.thickness or 0) > 1.5 * of_scan
    candidates = (0 if too_fine else of_scan, stated, smallest, first.thickness, 1)
    return [float(distance) for distance in candidates if distance]


def _scan_step(like: Image, frame: Frame) -> NDArray[np.float64]:
    """The scan's step, in LPS, along the axis that crosses the frame, and in the sense of its normal."""
    steps = (LPS_TO_RAS @ like.affine)[:3, :3]
    rises = frame.normal @ steps
    axis = np.abs(rises / np.linalg.norm(steps, axis=0)).argmax()
    return steps[:, axis] * np.sign(rises[axis])


def _snapped(
    first: Frame, step: NDArray[Any], slices: NDArray[np.intp], like: Image | None
) -> tuple[Frame, NDArray[Any], NDArray[np.intp]]:
    """Move the slices onto the scan's if only rounding keeps them apart: the scan's were evened out too."""
    if like is None or not like.space.placed or first.position is None:
        return first, step, slices
    affine = LPS_TO_RAS @ like.affine
    nearest = (affine @ np.rint(np.linalg.solve(affine, [*first.position, 1])))[:3]
    scan_step = _scan_step(like, first)
    errors = np.array([0, slices.max()])[:, None] * (scan_step - step) + nearest - first.position
    if np.linalg.norm(errors, axis=1).max() > position_tolerance(scan_step):
        return first, step, slices
    return replace(first, position=tuple(nearest)), scan_step, slices

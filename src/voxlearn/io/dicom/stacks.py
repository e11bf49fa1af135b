"""From parallel frames to one evenly spaced volume and its affine."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.images.image import Image, Provenance, Space
from voxlearn.images.interop import LPS_TO_RAS
from voxlearn.images.pictures import picture_affine
from voxlearn.io.dicom.frames import Frame
from voxlearn.io.dicom.pixels import stored_values
from voxlearn.io.request import Request
from voxlearn.runtime.errors import FileFormatError, GeometryError
from voxlearn.runtime.messages import note

SAME_POSITION = 0.01  # mm
_ROUNDED_POSITION = 0.11  # mm: some scanners keep one decimal


def one_volume(stack: Sequence[Frame], path: Path, request: Request) -> list[Frame]:
    """One frame for each position, in order along the normal: the requested one where there are several."""
    depths = np.array([frame.position or (0, 0, 0) for frame in stack]) @ stack[0].normal
    order = np.argsort(depths, kind="stable")
    places = np.split(order, np.flatnonzero(np.diff(depths[order]) > SAME_POSITION) + 1)
    repeats = [_in_order([stack[index] for index in place], path) for place in places]
    fewest, most = min(repeats, key=len), max(repeats, key=len)
    if len(fewest) != len(most):
        raise FileFormatError(
            f"{path.name} has {len(most)} images at the position of {most[0].header.path.name}, but "
            f"{len(fewest)} at that of {fewest[0].header.path.name}. Images are missing, or scans are mixed."
        )
    is_diffusion = len(most) > 1 and any(frame.diffusion[0] for frame in most)
    if is_diffusion and len({tuple(frame.diffusion for frame in frames) for frames in repeats}) > 1:
        # The frames' numbers tell no order, and would mix b-values or directions in one volume.
        repeats = [sorted(frames, key=lambda frame: frame.diffusion) for frames in repeats]
    what = "volumes (time points, echoes or the like)" if len(repeats) > 1 else "frames or pictures"
    if stack[0].position is None:
        what += " without a position in the patient"
    time = request.pick_time(path, len(most), what)
    return [frames[time] for frames in repeats]


def slice_step(frames: Sequence[Frame], path: Path) -> NDArray[np.float64]:
    """The step from slice to slice, which a tilted gantry turns away from the normal. It must be even."""
    normal = frames[0].normal
    if len(frames) == 1:
        return normal * (frames[0].thickness or 1)
    positions = np.array([frame.position for frame in frames])
    step: NDArray[np.float64] = (positions[-1] - positions[0]) / (len(frames) - 1)
    errors = np.linalg.norm(positions - positions[0] - np.arange(len(frames))[:, None] * step, axis=1)
    if errors.max() > position_tolerance(step):
        raise GeometryError(_uneven_message(frames, positions, errors, path))
    tilt = np.degrees(np.arccos(min(1.0, float(step @ normal / np.linalg.norm(step)))))
    if tilt > 0.5:
        note(f"The slices of {path.name} are tilted by {tilt:.3g} degrees. The affine keeps that shear.")
    return step


def position_tolerance(step: NDArray[np.float64]) -> float:
    """How far in mm rounding may have moved a slice."""
    length = float(np.linalg.norm(step))
    return min(length / 5, max(_ROUNDED_POSITION, length / 50))


def stack_image(
    values: NDArray[Any], first: Frame, step: NDArray[Any], provenance: Provenance, space: Space
) -> Image:
    """Decoded frames as an image: a volume by column, row and slice; one frame by row and column."""
    if first.position and first.directions and first.spacing:
        along, down = np.reshape(first.directions, (2, 3)) * np.reshape(first.spacing[::-1], (2, 1))
        steps = (along, down, step) if len(values) > 1 else (down, along, step)
        affine = LPS_TO_RAS @ np.vstack([np.column_stack([*steps, first.position]), [0, 0, 0, 1]])
    else:
        affine = picture_affine(first.spacing or (1, 1))
    data = values.swapaxes(0, 2) if len(values) > 1 else values[0]
    return Image(data, affine, multichannel=values.ndim == 4, provenance=provenance, space=space)


def stack_space(first: Frame, files: Sequence[Path] = ()) -> Space:
    """How much of the frame's geometry is known."""
    reference = first.header["FrameOfReferenceUID"]
    sources = tuple(file.absolute() for file in dict.fromkeys(files))
    return Space(first.position is not None, first.spacing is not None, reference and str(reference), sources)


def _in_order(frames: list[Frame], path: Path) -> list[Frame]:
    """The frames at one position in order, without copies of the same image."""
    if len(frames) == 1:
        return frames
    keyed = sorted(((frame.repeat_order, frame) for frame in frames), key=lambda pair: pair[0])
    distinct = []
    for _, pairs in groupby(keyed, key=lambda pair: pair[0]):
        first, *twins = (frame for _, frame in pairs)
        for twin in twins:
            if np.array_equal(*stored_values([first, twin])):
                note(f"{path.name} holds some images twice. The copies were left out.")
            elif first.position:
                raise FileFormatError(
                    f"{first.header.path.name} and {twin.header.path.name} in {path.name} differ, yet have "
                    "the same series, position and numbers. Put each scan in a folder of its own."
                )
            else:
                distinct.append(twin)
        distinct.append(first)
    return distinct


def _uneven_message(
    frames: Sequence[Frame], positions: NDArray[Any], errors: NDArray[Any], path: Path
) -> str:
    gaps = np.linalg.norm(np.diff(positions, axis=0), axis=1)
    typical = np.sort(gaps)[(len(gaps) - 1) // 2]
    usual = gaps[np.abs(gaps - typical) <= typical / 5].mean()
    worst = int(np.abs(gaps - usual).argmax())
    between = f"between {_name(frames[worst])} and {_name(frames[worst + 1])}"
    multiple = round(gaps[worst] / usual)
    if multiple > 1 and abs(gaps[worst] / usual - multiple) < 0.1:
        missing = "A slice is" if multiple == 2 else f"{multiple - 1} slices are"
        return (
            f"{path.name} has a gap of {multiple * usual:.3g} mm {between}; its other slices are {usual:.3g} "
            f"mm apart.\n{missing} missing there, or the spacing changes. Export the whole series again."
        )
    return (
        f"{path.name} is not evenly spaced: the gap {between} is {gaps[worst]:.3g} mm, most are {usual:.3g} "
        f"mm, and {_name(frames[int(errors.argmax())])} lies {errors.max():.3g} mm off an even stack.\nPut "
        "one evenly spaced run of slices in a folder of its own."
    )


def _name(frame: Frame) -> str:
    name = frame.header.path.name
    return f"frame {frame.index + 1} of {name}" if frame.header.frame_groups else name

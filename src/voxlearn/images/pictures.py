"""Pictures: images stored as [page,] row, column, with no position in a patient.

They lie where ITK and Slicer put them: the first pixel at the origin, columns running to the left, rows to
the back and pages to the head. So a mask drawn on a picture in those programs matches it.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.images.image import Image, Space
from voxlearn.images.interop import LPS_TO_RAS
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.messages import note, warn

_MOST_PALETTE_LABELS = 64
_FLAT_LABELS = 0.75  # more are labels if this share of their pixels equal the next, as in objects 5 wide
_INVERTING_TABLE = np.arange(256)[::-1, None].repeat(3, 1)  # with which ImageJ shows a mask black on white

ORIENTATIONS: dict[int, tuple[bool, tuple[int, ...]]] = {
    2: (False, (1,)),
    3: (False, (0, 1)),
    4: (False, (0,)),
    5: (True, ()),
    6: (True, (1,)),
    7: (True, (0, 1)),
    8: (True, (0,)),
}
"""To set upright a picture of TIFF's or EXIF's orientation: whether to transpose, then the axes to flip."""


def picture_affine(spacing: Sequence[float]) -> NDArray[np.float64]:
    """The affine of a picture with these steps between [pages,] rows and columns."""
    order = [1, 0, 2, 3] if len(spacing) == 2 else [2, 1, 0, 3]
    return LPS_TO_RAS[:, order] * [*spacing, 1, 1][:4]


def has_plain_affine(image: Image) -> bool:
    """Whether the affine is a positive diagonal: what people type to give a plain array a spacing."""
    return bool(np.array_equal(image.affine, np.diag(np.abs(image.affine.diagonal()))))


def with_spacing(image: Image, spacing: float | Sequence[float]) -> Image:
    """Give a picture or bare array its spacing in mm: one number, or one for each axis in stored order."""
    steps = np.atleast_1d(np.asarray(spacing, dtype=np.float64))
    if steps.shape not in ((1,), (image.ndim,)) or not (np.isfinite(steps) & (steps > 0)).all():
        raise InputError(
            f"`spacing=` takes one positive number, or {image.ndim} for the axes of {image.name} "
            f"{image.shape}; got {steps.tolist()}."
        )
    steps = np.broadcast_to(steps, image.ndim)
    if image.space.placed:
        if not np.allclose(steps, image.spacing, rtol=1e-3, atol=0):
            warn(f"`spacing=` was not used for {image.name}, whose header gives its geometry: {image!r}.")
        return image
    affine = np.diag([*steps, 1, 1][:4]) if has_plain_affine(image) else picture_affine(steps.tolist())
    space = replace(image.space, scaled=True, lacks_depth=False, unit=image.space.unit or "millimeter")
    return image.moved(affine, space=space)


def note_assumed_spacing(image: Image) -> None:
    """For jobs whose options or results are in mm."""
    if not image.space.scaled:
        note("The voxel size is unknown, so it was taken as 1 mm. For true sizes, give `spacing=`.")


def note_unknown_spacing(image: Image) -> None:
    """For writers whose format must state a spacing. They mark it as unknown, for `space_read_back`."""
    if not image.space.scaled:
        note("The spacing is unknown, and other programs will read it as 1 mm. Set it with `spacing=`.")


def space_without_depth(name: str, pixel_size: float) -> Space:
    """That of a stack whose file gives only the size of a pixel."""
    note(
        f"{name} has pixels of {pixel_size:.6g} mm but no slice distance, so the size of its voxels is "
        "unknown. Give all three steps with `spacing=`."
    )
    return Space(placed=False, scaled=False, lacks_depth=True)


def check_depth(image: Image) -> None:
    """Refuse work that needs the volume of a voxel, if the slice distance is unknown."""
    if image.space.lacks_depth:
        raise InputError(f"{image.name} gives no slice distance. Give all three steps with `spacing=`.")


def space_read_back(affine: NDArray[np.float64], marked_unknown: bool) -> Space:
    """A mark of unknown spacing holds unless another program has changed the affine since."""
    assumed = (np.eye(4), picture_affine((1, 1)), picture_affine((1, 1, 1))) if marked_unknown else ()
    known = not any(np.array_equal(affine, each) for each in assumed)
    return Space(placed=known, scaled=known)


def in_grey(image: Image) -> Image:
    """The mean of a picture's colours. Of other channels, the first."""
    if image.provenance.colour:
        return image.with_data(image.data.mean(axis=-1, dtype=np.float32))
    return image.channel(0)


def visible_colours(pixels: NDArray[Any], *, alpha: bool) -> NDArray[Any]:
    """Grey or RGB samples, last axis, as they are seen: transparent is 0, and grey has no channel axis."""
    if alpha and pixels.dtype == np.uint8 and pixels.shape[-1] == 4:
        # As below, but a whole pixel at a time: twice as fast, which shows in a long list of pictures.
        words = np.ascontiguousarray(pixels).view("<u4")
        words = words * (words >= 2**24)
        if ((words ^ words >> 8) & 0xFFFF).any():
            return words.view(np.uint8)[..., :3]
        if (grey := words[..., 0].astype(np.uint8)).any():
            return grey
    if alpha:
        pixels, opacity = pixels[..., :-1], pixels[..., -1]
        if opacity.min() < opacity.max():
            pixels = pixels * (opacity > 0)[..., None]
            if not pixels.any():  # drawn in black on a clear sheet
                return opacity
    first = pixels[..., 0]
    if all(np.array_equal(first, pixels[..., other]) for other in range(1, pixels.shape[-1])):
        return np.ascontiguousarray(first)
    return np.ascontiguousarray(pixels)


def from_palette(
    indices: NDArray[Any], palette: NDArray[np.uint8]
) -> tuple[NDArray[Any], dict[int, tuple[int, ...]]]:
    """What a palette of RGBA rows shows. If the indices are labels: those, and the colour of each but 0."""
    counts = np.bincount(indices.ravel())
    used = np.flatnonzero(counts)
    if len(used) <= _MOST_PALETTE_LABELS and np.array_equal(palette[:, :3], _INVERTING_TABLE):
        return indices, {}
    shown = visible_colours(palette[None, used], alpha=True)[0]
    if _are_labels(indices, counts, palette, shown.reshape(len(used), -1)):
        return indices, {index: tuple(palette[index, :3].tolist()) for index in used.tolist() if index}
    table = np.zeros((used[-1] + 1, *shown.shape[1:]), np.uint8)
    table[used] = shown
    return table[indices], {}


def _are_labels(
    indices: NDArray[Any], counts: NDArray[Any], palette: NDArray[np.uint8], shown: NDArray[Any]
) -> bool:
    """Whether index 0 is a background and the others are classes, whichever of them this picture has."""
    marks = shown[1:] if counts[0] else shown
    is_grey_palette = (palette[:, 1:3] == palette[:, :1]).all()
    is_black_and_white = len(marks) > 0 and (marks == 255).all()
    if is_grey_palette or is_black_and_white or not marks.any(axis=1).all():
        return False
    if len(shown) > _MOST_PALETTE_LABELS:
        is_flat = (indices[..., 1:] == indices[..., :-1])[indices[..., 1:] != 0]
        if is_flat.mean() < _FLAT_LABELS:
            return False
    return bool(counts[0] in (0, counts.max()) or not shown[0].any() or (shown[0] == 255).all())

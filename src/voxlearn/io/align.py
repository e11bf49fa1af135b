"""Resampling a mask or a channel onto another image's grid, by their headers alone."""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.volumes.regions import even_sample
from voxlearn.algorithms.volumes.regrid import TIE, regrid
from voxlearn.images.grid import as_volume, match_grid
from voxlearn.images.image import Image
from voxlearn.images.overlays import record_overlay
from voxlearn.io.image_files import ImageLike, as_image
from voxlearn.io.request import Request
from voxlearn.runtime.errors import GeometryError
from voxlearn.runtime.messages import note, warn

_MOST_GUESSED_LABELS = 32


def align(
    image: ImageLike, like: ImageLike, *, labels: bool | None = None, ignore_frame: bool = False
) -> Image:
    """`image` on the grid of `like`. This trusts the headers and does not register.

    Parameters
    ----------
    labels
        Labels take the nearest voxel, and are 0 beyond the image. Other values are interpolated linearly,
        and are NaN beyond it. By default an image of at most 32 distinct whole numbers counts as labels.
    ignore_frame
        Go on even though the two have different DICOM frames of reference.

    >>> coarse = Image(np.array([[0, 1]]), np.diag([2, 2, 1, 1]))
    >>> align(coarse, Image(np.zeros((1, 3)), np.diag([2, 0.8, 1, 1]))).data.tolist()
    [[0, 0, 1]]
    """
    grid = as_image(like)
    request = Request(like=grid, labels=bool(labels), align=True, ignore_frame=ignore_frame)
    source = as_image(image, request)
    request.check_frame(source.name, source.space.frame_of_reference)
    with suppress(GeometryError):
        return match_grid(source, grid)
    _check_comparable(source, grid)
    if labels is None:
        labels = _looks_like_labels(source)
    data, covered = _resampled(source, grid, labels)
    if not covered:
        raise GeometryError(
            f"{source.name} and {grid.name} do not overlap, so there is nothing to align. Register them "
            "first."
        )
    if labels and (lost := _share_outside(source, grid)) > 0.005:
        warn(f"{lost:.0%} of what {source.name} marks lies outside {grid.name}, and was cut off.")
    method = "nearest voxel" if labels else "linear"
    note(f"{source.name} was resampled to the grid of {grid.name} ({method}).")
    aligned = grid.with_data(data[:, :, 0] if grid.ndim == 2 else data, source.provenance)
    record_overlay(grid, aligned, labels)
    return aligned


def _check_comparable(source: Image, grid: Image) -> None:
    """Both must have a position in the patient, or both be pictures whose pixel size is known."""
    if source.space.placed == grid.space.placed and source.space.scaled and grid.space.scaled:
        return
    unplaced = grid if source.space.placed or not grid.space.scaled else source
    raise GeometryError(
        f"{source.name} ({source!r}) cannot be aligned to {grid.name} ({grid!r}): {unplaced.name} does not "
        "say where its voxels lie."
    )


def _looks_like_labels(image: Image) -> bool:
    if image.provenance.label_names or image.data.dtype == bool:
        return True
    if image.multichannel or image.provenance.modality:
        return False
    values = np.unique(image.data)
    return len(values) <= _MOST_GUESSED_LABELS and bool(np.all((values >= 0) & (values == np.rint(values))))


def _resampled(source: Image, grid: Image, labels: bool) -> tuple[NDArray[Any], int]:
    """The values at the centres of the grid's voxels, and how many of those the source covers."""
    shape = as_volume(grid).shape[:3]
    dtype = source.data.dtype if labels else np.result_type(source.data.dtype, np.float32)
    output = np.empty((*shape, source.channel_count), dtype, order="F")
    matrix: NDArray[Any] = np.linalg.solve(source.affine, grid.affine)
    for index, channel in enumerate(source.channels()):
        covered = regrid(as_volume(channel), matrix, output[..., index], linear=not labels)
    return output if source.multichannel else output[..., 0], covered


def _share_outside(labels: Image, grid: Image) -> float:
    volume = as_volume(labels.channel(0)).T
    marked = np.column_stack(np.unravel_index(even_sample(volume != 0, 20_000), volume.shape)[::-1])
    matrix = np.linalg.solve(grid.affine, labels.affine)
    places = marked @ matrix[:3, :3].T + matrix[:3, 3]
    outside = (places < -0.5 - TIE) | (places > np.subtract(as_volume(grid).shape[:3], 0.5 - TIE))
    return float(outside.any(axis=1).sum() / max(1, len(marked)))

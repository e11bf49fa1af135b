"""Resampling a mask or a channel onto another image's grid, by their headers or by rigid registration."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from voxlearn.algorithms.registration.linear_search import LinearFit
from voxlearn.algorithms.volumes.regions import sample_indices
from voxlearn.images.grid import as_volume, match_grid
from voxlearn.images.image import Alignment, Image
from voxlearn.images.labels import background_of, holds_labels
from voxlearn.images.matching import RegistrationImage, check_same_axes, fit_linear
from voxlearn.images.mri import may_show_head
from voxlearn.images.resampling import is_inside, moved_points, overlaps, resample
from voxlearn.io.image_files import ImageLike, as_image
from voxlearn.io.request import Request
from voxlearn.runtime.errors import GeometryError, InputError
from voxlearn.runtime.messages import note, warn

_SAMPLED_MARKS = 20_000
_RIGID_INFORMATION = 0.6  # nats. Clinical T1, T2 and FLAIR of one head share 0.8 or more.
_PLAIN_GAIN = 1.15  # times the information. PET gained 1.06 on the CT of its own scanner.
_LEAST_MOTION = 0.2  # mm: less is within the error of registration


def align(
    image: ImageLike, like: ImageLike, *, labels: bool | None = None, ignore_frame: bool = False
) -> Image:
    """`image` on the grid of `like`. This trusts the headers and does not register.

    Parameters
    ----------
    image, like
        Images, their files, or arrays.
    labels
        Labels take the nearest voxel, and are 0 beyond the image. Other values are interpolated linearly,
        and are NaN beyond it. By default whole numbers count as labels if they are few, or fill even regions.
    ignore_frame
        Go on even though the two have different DICOM frames of reference.

    Returns
    -------
    Image
        The values of `image` at the voxel centres of `like`.

    Examples
    --------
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
        labels = holds_labels(source)
    outside = background_of(source) if labels else None
    aligned = resample(source, grid, interpolation="nearest" if labels else "linear", outside=outside)
    if not overlaps(source, grid) and not np.nan_to_num(aligned.data).any():
        raise GeometryError(
            f"{source.name} and {grid.name} do not overlap, so there is nothing to align. Register them "
            "first."
        )
    if labels and (lost := _share_outside(source, grid)) > 0.005:
        warn(f"{lost:.0%} of what {source.name} marks lies outside {grid.name}, and was cut off.")
    method = "nearest voxel" if labels else "linear"
    note(f"{source.name} was resampled to the grid of {grid.name} ({method}).")
    return aligned.with_data(aligned.data, replace(source.provenance, alignment=Alignment(grid, labels)))


def register_channel(channel: Image, first: Image) -> Image | None:
    """A further channel on the grid of the first, with the motion between them undone.

    None where the headers should place it: if it has not plainly moved, or if the two do not match.
    """
    if not (channel.space.placed and first.space.placed) or holds_labels(first) or holds_labels(channel):
        return None
    try:
        check_same_axes(channel, first)
        fit = fit_linear(RegistrationImage.of(channel), RegistrationImage.of(first), "rigid")
    except InputError:  # too small or too even to be registered
        return None
    # A PET often looks unlike the CT of its own scanner, and the headers say that they are in register.
    frames = {image.space.frame_of_reference for image in (channel, first)}
    is_hybrid = (
        "PT" in (channel.provenance.modality, first.provenance.modality)
        and len(frames) == 1
        and None not in frames
    )
    if fit.problem and len(frames - {None}) > 1:
        return None  # its header cannot place it either, which `align` will say
    if fit.problem and not is_hybrid:
        warn(
            f"{channel.name} could not be registered to {first.name}, so the patient is assumed not to have "
            "moved between them. Check the overlay in the report."
        )
        return None
    if fit.problem or not _has_moved(channel, first, fit):
        note(f"No motion was found between {first.name} and {channel.name}, so neither was moved.")
        return None
    registered = None
    if fit.shift < _LEAST_MOTION:
        with suppress(GeometryError):
            registered = match_grid(channel, first)
    if registered is None:
        registered = resample(channel, first, fit.matrix)
    note(
        f"{channel.name} was registered rigidly to {first.name}. "
        f"It had moved by {fit.shift:.1f} mm and turned by {np.linalg.norm(fit.turn):.1f} degrees."
    )
    alignment = Alignment(first, labels=False, moved=fit.shift)
    return registered.with_data(registered.data, replace(channel.provenance, alignment=alignment))


def _has_moved(channel: Image, first: Image, fit: LinearFit) -> bool:
    """Whether the fit is to be trusted over the headers."""
    if len({image.space.frame_of_reference for image in (channel, first)} - {None}) > 1:
        return True
    if may_show_head(first) and may_show_head(channel) and fit.information > _RIGID_INFORMATION:
        return True  # a skull is rigid, so even a small motion is real
    return fit.gain > _PLAIN_GAIN and fit.shift > min(*first.spacing, *channel.spacing) / 2


def _check_comparable(source: Image, grid: Image) -> None:
    """Both must have a position in the patient, or both be pictures whose pixel size is known."""
    if source.space.placed == grid.space.placed and source.space.scaled and grid.space.scaled:
        return
    unplaced = grid if source.space.placed or not grid.space.scaled else source
    raise GeometryError(
        f"{source.name} ({source!r}) cannot be aligned to {grid.name} ({grid!r}): {unplaced.name} does not "
        "say where its voxels lie."
    )


def _share_outside(labels: Image, grid: Image) -> float:
    marked = sample_indices(as_volume(labels.channel(0)).T, _SAMPLED_MARKS)[:, ::-1]
    places = moved_points(np.linalg.solve(grid.affine, labels.affine), marked.T.astype(float))
    return np.count_nonzero(~is_inside(places, grid)) / max(1, len(marked))

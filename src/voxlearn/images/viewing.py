"""Images in a viewer that slices and paints only along its own axes, as napari does.

The viewer takes the axes of its first scan, with the slices as a radiologist views them. An image along those
axes then needs just a scale and a shift in mm, and none of its voxels changes. One that is tilted against
them is shown through a resampled copy.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.volumes.boxes import Box
from voxlearn.images.axes import AS_VIEWED, Axes, slice_axes, steps_along, turned_to
from voxlearn.images.grid import ROUNDING_NOISE, corners
from voxlearn.images.image import Image, pair_axes, unit_steps
from voxlearn.images.resampling import resample
from voxlearn.runtime.messages import note

DIRECTIONS = (("left", "right"), ("posterior", "anterior"), ("inferior", "superior"))
_MOST_DRIFT = 0.25  # voxels, at the corners: a smaller tilt cannot be seen
_SLAB = 0.2  # of its width: a volume thinner than this is viewed face on, whatever its voxels


@dataclass(frozen=True, eq=False)
class Viewed:
    """An image as its file stores it, and its place in the viewer."""

    image: Image
    frame: NDArray[np.float64]
    """The directions of the viewer's axes in RAS, as columns."""
    scale: NDArray[np.float64]
    shift: NDArray[np.float64]
    """Along each of the viewer's axes, a voxel lies at `index * scale + shift`."""
    stand_in: Image | None = None
    """The grid that is shown, if the image's own is tilted."""

    @classmethod
    def among(cls, image: Image, others: Iterable["Viewed"]) -> Self:
        """Place an image in a viewer that shows the `others`."""
        frame = shared_frame(others) if _is_in_patient(image) else None
        if frame is None:
            frame = _own_frame(image)
        axes = _axes_along(image, frame)
        to_viewer, indices = np.linalg.solve(frame, axes.affine[:3]).astype(float), corners(axes.shape)
        scale, shift, points = np.array(axes.spacing), to_viewer[:, 3], (to_viewer @ indices).T
        if (np.abs(points - (indices[:3].T * scale + shift)) <= _MOST_DRIFT * scale).all():
            return cls(image, frame, scale[: image.ndim], shift[: image.ndim])
        note(f"{image.name} is tilted against the first scan, so a resampled copy of it is shown.")
        shift, shape = points.min(axis=0), np.ceil(np.ptp(points, axis=0) / scale).astype(int) + 1
        stand_in = Image(np.broadcast_to(np.uint8(0), shape), viewer_affine(frame, scale, shift))
        return cls(image, frame, scale, shift, stand_in)

    @cached_property
    def axes(self) -> Axes:
        return _axes_along(self.stand_in or self.image, self.frame)

    @property
    def shape(self) -> tuple[int, ...]:
        """That of what is shown."""
        return self.axes.shape[: self.image.ndim]

    @property
    def directions(self) -> list[str] | None:
        """Where each of the viewer's axes runs in the patient."""
        if not _is_in_patient(self.image):
            return None
        return [
            DIRECTIONS[to][int(self.frame[to, axis] > 0)] for axis, to in enumerate(pair_axes(self.frame))
        ]

    def covers(self, shape: tuple[int, ...], scale: Any, shift: Any) -> bool:
        """Whether an array so placed lies on this one, voxel for voxel."""
        if self.shape != shape:
            return False
        first, last = shift - self.shift, shift - self.shift + (scale - self.scale) * shape
        return bool((np.abs([first, last]) < ROUNDING_NOISE * self.scale).all())

    def shown(self) -> NDArray[Any]:
        """The values along the viewer's axes."""
        image = self.image
        if self.stand_in is None:
            return self.turned(image.data)
        if image.provenance.labels or image.provenance.colour:
            return resample(image, self.stand_in, interpolation="nearest").data
        return resample(image, self.stand_in, outside=float(np.nanmin(image.data))).data

    def holding(self, shown: NDArray[Any], *, labels: bool) -> Self:
        """With the values that the viewer has now. Of a resampled copy, only what was painted is taken."""
        image = self.image
        if self.stand_in is None:
            values = self.stored(shown)
        elif labels:
            painted, changed = (
                resample(self.stand_in.with_data(array), image, interpolation="nearest").data
                for array in (shown, (shown != self.shown()).view(np.uint8))
            )
            values = np.where(changed, painted, image.data)
        else:
            return self
        return replace(self, image=image.with_data(values, replace(image.provenance, labels=labels)))

    def turned(self, array: NDArray[Any]) -> NDArray[Any]:
        """A view along the viewer's axes of an array along the file's."""
        turned = self.axes.turn(array)
        return turned[:, :, 0] if self.image.ndim == 2 else turned

    def stored(self, array: NDArray[Any]) -> NDArray[Any]:
        """The reverse of `turned`."""
        count = self.image.ndim
        array = np.flip(array, tuple(np.flatnonzero(self.axes.flipped[:count])))
        return array.transpose(*self.axes.stored(range(count)), *range(count, array.ndim))

    def stored_box(self, box: Box) -> Box:
        """A box of what is shown, as a box of the image."""
        sides = list(box)
        for axis in np.flatnonzero(self.axes.flipped[: len(box)]):
            sides[axis] = slice(self.shape[axis] - box[axis].stop, self.shape[axis] - box[axis].start)
        return self.axes.stored(sides)


def shared_frame(others: Iterable[Viewed]) -> NDArray[np.float64] | None:
    """The viewer's axes, if it shows a volume with a place in the patient."""
    return next((other.frame for other in others if _is_in_patient(other.image)), None)


def viewer_affine(
    frame: NDArray[np.float64], scale: NDArray[Any], shift: NDArray[Any]
) -> NDArray[np.float64]:
    """From the indices of a volume in the viewer to RAS."""
    return np.vstack([np.column_stack([frame * scale, frame @ shift]), [0, 0, 0, 1]])


def _is_in_patient(image: Image) -> bool:
    return image.space.placed and image.ndim == 3


def _own_frame(image: Image) -> NDArray[np.float64]:
    if not image.space.placed:
        return unit_steps(image.affine)
    if image.ndim == 2:
        return unit_steps(turned_to(image, AS_VIEWED).affine)
    upright = Axes(image, steps_along(image, AS_VIEWED))
    across, extents = (
        upright.order.index(slice_axes(image).order[0]),
        np.multiply(upright.shape, upright.spacing),
    )
    if extents.min() < _SLAB * np.median(extents):
        across = int(extents.argmin())
    frame = unit_steps(upright.affine)[:, [across, *np.delete(range(3), across)]]
    return frame * [np.sign(np.linalg.det(frame)), 1, 1]  # else a 3-D view would show the mirror image


def _axes_along(image: Image, frame: NDArray[np.float64]) -> Axes:
    return Axes(image, np.linalg.solve(unit_steps(image.affine), frame))

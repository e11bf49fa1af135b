"""A filter's response in any box of an image, whichever way its file stores the axes."""

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Singles
from voxlearn.algorithms.filters.filter_bank import Filter
from voxlearn.algorithms.radiomics.separable_resampling import with_nearest_known
from voxlearn.algorithms.volumes.boxes import Box, box_lengths, cut, enclosing, grown, relative, whole_box
from voxlearn.algorithms.volumes.convolution import extended, source_box
from voxlearn.images.axes import Axes
from voxlearn.images.image import pair_axes
from voxlearn.runtime.errors import LimitError
from voxlearn.runtime.memory import require_memory
from voxlearn.runtime.messages import note

_LONGEST_REACH = 1024  # voxels
_BYTES_A_VOXEL = 24  # of a box with its margin: the most is a LoG's, which holds five passes at once
_TILE = (12, 64)  # slices and rows, at least
_REACHES_A_TILE = 8
_LIKE_SPACING = 1.1


class FilterGrid:
    """A grid in the order of `slice_axes`, perhaps resampled.

    A 3-D filter's x, y and z run to the patient's left, back and head, as in IBSI's phantoms. A 2-D filter's
    x and y run along a row and down a column of the slice as it is viewed.
    """

    def __init__(self, axes: Axes, shape: Sequence[int], spacing: Sequence[float]) -> None:
        self.shape = shape
        self._spacing = np.array([float(f"{step:.6g}") for step in spacing])  # headers have 32 bits
        self._anatomical = np.argsort(pair_axes(axes.affine))[::-1]

    def reach(self, chosen: Filter) -> list[int]:
        order = self._order(chosen)
        reach = np.array(chosen.reach(self._spacing[order].tolist()))[np.argsort(order)].tolist()
        if max(reach) > _LONGEST_REACH:
            raise LimitError(
                f"A filter reaches {max(reach):,} voxels from its centre; at most {_LONGEST_REACH:,} are "
                "allowed. Check its size, and the image's spacing, which is in mm."
            )
        return reach

    def domain(self, chosen: Filter, box: Box) -> Box:
        """Where the response must be computed, to be known in `box`."""
        if chosen.local:
            return box
        return (*box[: 3 - chosen.dims], *whole_box(self.shape)[3 - chosen.dims :])

    def sources(self, chosen: Filter, box: Box) -> Box:
        """The part of the grid on which the response in `box` depends."""
        return source_box(self.domain(chosen, box), self.reach(chosen), self.shape, chosen.edges)

    def tiles(self, filters: Collection[Filter]) -> list[Box]:
        """Boxes of whole rows that cover the grid: small for the cache, but large beside the margins."""
        if not all(chosen.local for chosen in filters):
            return [whole_box(self.shape)]
        reach = np.max([self.reach(chosen) for chosen in filters], axis=0)
        counts = np.maximum(self.shape // np.maximum(_REACHES_A_TILE * reach, (*_TILE, self.shape[2])), 1)
        counts[counts.argmax()] += counts.prod() % 2 * (counts.max() > 1)  # threads come in even numbers
        return cut(self.shape, np.ceil(self.shape / counts).astype(int).tolist())

    def responses(
        self, read: Callable[[Box], NDArray[Any]], filters: Collection[Filter], box: Box
    ) -> Callable[[Filter], Singles]:
        """Read once what these filters need, and return a function that gives one's response in `box`.

        For a filter, a voxel that is not finite has the value of the nearest one that is. Its own response
        is NaN.
        """
        known = enclosing(*(self.sources(chosen, box) for chosen in filters))
        padded = (grown(self.domain(chosen, box), self.reach(chosen)) for chosen in filters)
        require_memory(
            _BYTES_A_VOXEL * max(math.prod(box_lengths(each)) for each in padded),
            purpose="Filtering",
            instead="Use a smaller filter, or crop or resample the image.",
        )
        values = np.ascontiguousarray(read(known), np.float32)
        unknown = ~np.isfinite(values)
        if has_gaps := unknown.any():
            values = with_nearest_known(values, unknown)

        def response(chosen: Filter) -> Singles:
            domain, order = self.domain(chosen, box), self._order(chosen)
            upwards = slice(None, None, -1 if chosen.dims == 3 else 1)
            turned = values.transpose(order)[upwards]  # before padding, so that one copy does both
            first, *others = (relative(domain, known)[axis] for axis in order)
            if chosen.dims == 3:
                first = slice(len(turned) - first.stop, len(turned) - first.start)
            spacing = self._spacing[order].tolist()
            window = extended(turned, (first, *others), chosen.reach(spacing), chosen.edges)
            found = chosen.respond(np.ascontiguousarray(window), spacing)
            found = found[upwards].transpose(np.argsort(order))[relative(box, domain)]
            if has_gaps:
                return np.where(unknown[relative(box, known)], np.nan, found)
            return found

        return response

    def note_unequal_steps(self, filters: Collection[Filter], way_out: str) -> None:
        steps = self._spacing[3 - max(chosen.dims for chosen in filters) :]
        if steps.max() > _LIKE_SPACING * steps.min():
            note(
                f"The voxels' sides range from {steps.min():.3g} to {steps.max():.3g} mm, so the filters do "
                f"not treat all directions alike. {way_out}"
            )

    def _order(self, chosen: Filter) -> NDArray[np.intp]:
        return self._anatomical if chosen.dims == 3 else np.arange(3)

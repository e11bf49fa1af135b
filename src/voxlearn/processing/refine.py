"""Tidying a label image, and numbering its objects."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Flags, Floats
from voxlearn.algorithms.volumes.boxes import Box, bounding_box, box_lengths, widened
from voxlearn.algorithms.volumes.depth import depth_below_surface, grown_labels
from voxlearn.algorithms.volumes.regions import connected_pieces, piece_sizes, renumber
from voxlearn.images.image import Image, Provenance
from voxlearn.images.labels import in_colour, label_array, label_dtype
from voxlearn.images.pictures import check_depth, note_assumed_spacing
from voxlearn.images.region_table import Columns, as_rows, object_columns, size_columns
from voxlearn.io.image_files import ImageLike
from voxlearn.io.reading import Reading
from voxlearn.runtime.checks import check_amount, check_count
from voxlearn.runtime.errors import InputError, LimitError
from voxlearn.runtime.formatting import listed, to_text
from voxlearn.runtime.memory import require_memory
from voxlearn.runtime.messages import note, warn
from voxlearn.runtime.results import Result, Row, job

if TYPE_CHECKING:
    import pandas as pd

Classes = NDArray[np.integer[Any]]
"""The labels that are kept or, if those are very large numbers, their ranks."""

_ROUNDING = 1e-5  # files hold voxel sizes in single precision
_BYTES_A_VOXEL = 16  # of the labels' box
_SPLITTING_BYTES = (16, 48)  # more, for each voxel of that box and for each labelled one
_MOST_PASSES, _FEW_VOXELS = 100, 10**9  # work on each label's box in turn is refused beyond both


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Refined(Result):
    """A tidied label image and its objects.

    Attributes
    ----------
    labels
        The tidied labels or, with `split`, each object's number.
    objects
        An image of the objects, numbered from the largest.
    count
        How many objects there are.
    table
        Each object's label in the input, size and centroid.
    """

    kind = "refined"

    source: Image
    labels: Image
    objects: Image
    object_labels: NDArray[Any]
    """The label that each object had in `source`."""

    @property
    def count(self) -> int:
        return len(self.object_labels)

    @property
    def table(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self._columns)  # with its columns even if nothing is left

    def rows(self) -> list[Row]:
        return as_rows(self._columns)

    def totals(self, label: int | None = None) -> Row:
        """The number and summed size of all objects, or of one label's."""
        voxels = self._columns["voxels"]
        if label is not None:
            voxels = voxels[self.object_labels == label]
        sizes = size_columns(self.labels, voxels.sum())
        return {"count": len(voxels)} | {name: size.item() for name, size in sizes.items()}

    def classes(self) -> list[Row]:
        """The totals of each label, with those that the file names but that have no object."""
        names, keep = self.source.provenance.label_names, self.settings["keep"]
        labels = {
            *self.object_labels.tolist(),
            *(label for label in names if label and (not keep or label in keep)),
        }
        return [
            {"label": label, "name": names.get(label, ""), **self.totals(label)} for label in sorted(labels)
        ]

    def tables(self) -> list[list[Row]]:
        return [self.rows(), [self.totals()]]

    def summary(self) -> dict[str, Any]:
        return {**self.totals(), "objects": self.rows()}

    @cached_property
    def _columns(self) -> Columns:
        columns = {"object": np.arange(1, self.count + 1), "label": self.object_labels}
        if names := self.source.provenance.label_names:
            columns["name"] = np.array([names.get(label, "") for label in self.object_labels.tolist()])
        return columns | object_columns(self.objects, self.count)


@job
def refine(
    labels: ImageLike,
    *,
    keep: Sequence[int] | int | None = None,
    drop_border: bool = False,
    fill_holes: bool = False,
    min_size: float | None = None,
    largest: int | None = None,
    grow: float = 0,
    split: bool = False,
    names: Sequence[str] = (),
    reading: Reading = Reading(),
) -> Refined:
    """Tidy a label image and list its objects. The steps run in the order of these parameters.

    An object is a piece of one label whose voxels touch, if only at a corner.

    Parameters
    ----------
    labels
        A mask or label image, in 2-D or 3-D.
    keep
        Keep only these labels.
    drop_border
        Drop the objects that touch the edge of the image.
    fill_holes
        Fill the background that one label encloses.
    min_size
        Drop the objects below this size, in mm³, or mm² in 2-D.
    largest
        Keep only so many of each label's objects, from the largest down.
    grow
        Grow the labels into the background by this many mm. A negative number shrinks them.
    split
        Part objects that touch, drop specks, and give each object its own number. `min_size=` says what a
        speck is; by default that follows from the objects' typical size.
    names
        What the tables call the labels of `keep=`, or else labels 1, 2 and so on.
    reading
        How images are read.

    Returns
    -------
    Refined
        The new labels, and a table of the objects.

    References
    ----------
    Vincent and Soille, Watersheds in digital spaces, IEEE TPAMI 13, 1991.

    Examples
    --------
    >>> refine(np.array([[1, 0, 1, 1, 0, 2]]), keep=[1], largest=1).labels.data.tolist()
    [[0, 0, 1, 1, 0, 0]]
    """
    check_amount("`grow=`", grow, -np.inf)
    if min_size is not None:
        check_amount("`min_size=`", min_size)
    if largest is not None:
        check_count("`largest=`", largest)
    if keep is not None:
        keep = [keep] if isinstance(keep, int | np.integer) else list(keep)
        if len(names) not in (0, len(keep)):
            raise InputError(f"`names=` needs one name for each label of `keep=`; got {len(names)}.")
    (image,) = reading.scan([labels])
    if reading.by_colour:
        image = in_colour(image)
    data = label_array(image)
    provenance = image.provenance
    if names:
        provenance = replace(
            provenance, label_names=dict(zip(keep or range(1, len(names) + 1), names, strict=True))
        )
    image = image.with_data(data, provenance)
    note_assumed_spacing(image)

    kept = _kept(image, keep)
    spacing = np.array(image.spacing)
    box = widened(bounding_box(kept), [2 + int(max(grow, 0) / step) for step in spacing], image.shape)[0]
    needed = _BYTES_A_VOXEL * kept[box].size
    if split:
        needed += _SPLITTING_BYTES[0] * kept[box].size + _SPLITTING_BYTES[1] * int(np.count_nonzero(kept))
    require_memory(needed, purpose=f"Refining {image.name}", instead="Crop it.")
    values, classes = _as_classes(data[box] * kept[box])
    if min_size is not None:
        check_depth(image)
    least_voxels = None if min_size is None else min_size / image.voxel_size * (1 - _ROUNDING)

    if drop_border:
        pieces, count = connected_pieces(classes, corners=True)
        classes[_on_border(pieces, count)[pieces]] = 0
    if fill_holes:
        _fill_holes(classes)
    if least_voxels or largest:
        _drop_small(classes, least_voxels or 0, largest)
    if 0 < abs(grow) * (1 + _ROUNDING) < spacing.min():
        warn(f"`grow={grow:g}` changes nothing, because the voxels are {spacing.min():.3g} mm or more apart.")
    elif grow and classes.any():
        classes = _grown(classes, grow * (1 + _ROUNDING), spacing)
    if split and classes.any():
        pieces = _split(classes, image, least_voxels)
    else:
        pieces = connected_pieces(classes, corners=True)[0]

    objects, owners = _by_falling_size(pieces, classes)
    if not len(owners):
        warn(f"No object of {image.name} is left.")
    numbered = _on_grid(image, box, objects, {})
    settings = {"keep": keep, "drop_border": drop_border, "fill_holes": fill_holes, "min_size": min_size}
    return Refined(
        source=image,
        labels=numbered if split else _on_grid(image, box, values[classes], image.provenance.label_names),
        objects=numbered,
        object_labels=values[owners],
        settings=settings | {"largest": largest, "grow": grow, "split": split},
    )


def _kept(image: Image, keep: Any) -> Flags:
    """Where the labels to keep are. One that the file names may well be absent, as lesions may."""
    data = image.data
    if keep is None:
        return data != 0
    kept = np.zeros_like(data, bool)
    for label in keep:
        check_count("`keep=`", label)
        kept |= data == label
    if not kept.any() and data.any() and not image.provenance.label_names.keys() & set(keep):
        held = listed(np.unique(data[data != 0]).tolist(), spell=str)
        raise InputError(f"{image.name} has no label {listed(keep, spell=str)} for `keep=`. It has {held}.")
    return kept


def _as_classes(labels: NDArray[Any]) -> tuple[NDArray[Any], Classes]:
    """The label that each class stands for, and each voxel's class."""
    highest = int(labels.max(initial=0))
    if highest < 2**20:
        return np.arange(highest + 1, dtype=labels.dtype), labels.astype(label_dtype(highest), order="C")
    values = np.union1d(labels, np.zeros(1, labels.dtype))
    return values, np.searchsorted(values, labels).astype(np.int32, order="C")


def _class_boxes(classes: Classes) -> dict[int, Box]:
    """The box round each class, with a rim of others."""
    from scipy.ndimage import find_objects

    boxes = {
        number: widened(tight, [1] * classes.ndim, classes.shape)[0]
        for number, tight in enumerate(find_objects(classes) if classes.size else (), 1)
        if tight
    }
    voxels = sum(math.prod(box_lengths(box)) for box in boxes.values())
    if voxels > max(_MOST_PASSES * classes.size, _FEW_VOXELS):
        raise LimitError(
            f"The {len(boxes):,} labels are each scattered all over the image; at most {_MOST_PASSES} such "
            "labels are filled, shrunk or split. Segment a scan first, or pick some labels with `keep=`."
        )
    return boxes


def _on_border(pieces: NDArray[np.int32], count: int) -> Flags:
    """Which pieces reach the array's edge. The two sides of a single slice are no edge."""
    touches = np.zeros(count + 1, bool)
    for axis, length in enumerate(pieces.shape):
        if length > 1:
            touches[pieces.take([0, -1], axis)] = True
    return touches


def _fill_holes(classes: Classes) -> None:
    # Of nested labels the inner fills its holes first, since its box is smaller.
    for number, box in sorted(_class_boxes(classes).items(), key=lambda each: classes[each[1]].size):
        others, count = connected_pieces(classes[box] != number)
        holes = (~_on_border(others, count))[others] & (classes[box] == 0)
        classes[box][holes] = number


def _drop_small(classes: Classes, least_voxels: float, largest: int | None) -> None:
    objects, owners = _by_falling_size(connected_pieces(classes, corners=True)[0], classes)
    dropped = piece_sizes(objects)[1:] < least_voxels
    if largest:
        by_class = np.argsort(owners, kind="stable")
        ranks = np.arange(len(owners)) - np.searchsorted(owners[by_class], owners[by_class])
        dropped[by_class[ranks >= largest]] = True
    classes[np.append(False, dropped)[objects]] = 0


def _grown(classes: Classes, distance: float, spacing: Floats) -> Classes:
    if distance > 0:
        return grown_labels(classes, spacing, distance)
    shrunk = classes.copy()
    for number, box in _class_boxes(classes).items():
        inside = classes[box] == number
        shrunk[box][inside & (depth_below_surface(inside, spacing) <= -distance)] = 0
    return shrunk


def _split(classes: Classes, image: Image, least_voxels: float | None) -> NDArray[np.int32]:
    """A number for each object that is no speck. Objects of different labels are never joined."""
    from voxlearn.algorithms.volumes.touching_objects import speck_size, split_objects

    if classes.all():
        raise InputError(f"{image.name} has no background. Name the objects' label with `keep=`.")
    pieces, count = np.zeros(classes.shape, np.int32), 0
    for number, box in _class_boxes(classes).items():
        inside = classes[box] == number
        own = split_objects(inside, np.array(image.spacing))
        pieces[box][inside] = count + own
        count += int(own.max())
    sizes = piece_sizes(pieces)
    sizes[0] = 0
    if least_voxels is None:
        least_voxels = speck_size(sizes, sum(length > 1 for length in image.shape))
        if specks := np.count_nonzero((sizes > 0) & (sizes < least_voxels)):
            size = f"{to_text(least_voxels * image.voxel_size)} mm{'²' if image.ndim == 2 else '³'}"
            note(f"Specks under {size} were dropped: {specks:,}. To keep smaller objects, give `min_size=`.")
    pieces[(sizes < least_voxels)[pieces]] = 0
    return pieces


def _by_falling_size(pieces: NDArray[np.int32], classes: Classes) -> tuple[NDArray[np.int32], Classes]:
    """The pieces, numbered in place from 1 for the largest, and the class of each."""
    sizes = piece_sizes(pieces)
    sizes[0] = 0
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    numbers, owners = np.zeros(len(sizes), np.int32), np.zeros(len(sizes), classes.dtype)
    numbers[order], owners[pieces] = np.arange(1, len(order) + 1), classes
    renumber(pieces.ravel(), numbers)
    return pieces, owners[order]


def _on_grid(image: Image, box: Box, labels: NDArray[Any], names: Any) -> Image:
    """In the memory order of `image`, since arithmetic between two orders is many times slower."""
    data = np.zeros_like(image.data, label_dtype(int(labels.max(initial=0))))
    data[box] = labels
    return image.with_data(data, Provenance(label_names=names, labels=True))

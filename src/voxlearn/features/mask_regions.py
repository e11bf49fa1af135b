"""Finding the regions of a mask: its labels, picked, merged or split."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Flags
from voxlearn.algorithms.volumes.boxes import (
    Box,
    bounding_box,
    box_affine,
    box_lengths,
    common,
    enclosing,
    is_empty,
    relative,
    whole_box,
    within,
)
from voxlearn.algorithms.volumes.regions import connected_pieces
from voxlearn.features.settings import FeatureSettings
from voxlearn.images.axes import Axes
from voxlearn.images.image import Image
from voxlearn.images.labels import label_array, warn_of_skipped_slices
from voxlearn.images.region_table import CENTROID, object_columns
from voxlearn.runtime.errors import InputError, LimitError
from voxlearn.runtime.formatting import listed

MOST_REGIONS = 200_000
_MOST_LISTED = 12
_MOST_SCATTERED = 100


@dataclass(frozen=True, eq=False)
class Patch:
    """One region before any resampling, and the cells that name its row."""

    names: dict[str, Any]
    box: Box
    labels: NDArray[Any]
    """The labels within `box`."""
    members: tuple[int, ...]
    """Those that belong to the region."""

    @property
    def mask(self) -> Flags:
        if len(self.members) == 1:
            return self.labels == self.members[0]
        return np.isin(self.labels, self.members)

    def mask_in(self, box: Box) -> Flags:
        """The mask in any box of the grid."""
        mask, shared = np.zeros(box_lengths(box), bool), common(box, self.box)
        if not is_empty(shared):
            mask[relative(shared, box)] = self.mask[relative(shared, self.box)]
        return mask

    @property
    def title(self) -> str:
        return " ".join(f"{kind} {name}" for kind, name in self.names.items() if kind in ("region", "lesion"))


class Labels:
    """A mask in the order of `slice_axes`."""

    def __init__(self, mask: Image, axes: Axes) -> None:
        self.image, self._affine = mask, axes.affine
        self.name = mask.name if mask.provenance.path else "the mask"
        self.label_names: Mapping[int, str] = mask.provenance.label_names
        self._frame = whole_box(axes.shape)
        if mask.data.dtype.kind == "f" and not mask.multichannel:
            # Checking that floats are whole is slow, so only the part that is not 0 is kept.
            values = axes.turn(mask.data)
            if not is_empty(marked := bounding_box(values != 0)):
                self._frame = marked
            self._data = label_array(Image(values[self._frame], provenance=mask.provenance))
        else:
            self._data = axes.turn(label_array(mask))

    @cached_property
    def boxes(self) -> dict[int, Box]:
        """Each label's bounding box, by rising label."""
        tight = bounding_box(self._data)
        if is_empty(tight):
            raise InputError(f"There is nothing to measure: {self.name} is empty. All its voxels are 0.")
        labels, whole = self._data[tight].copy("K"), within(tight, self._frame)
        warn_of_skipped_slices(labels, self.name)
        highest = int(labels.max())
        if np.count_nonzero(labels == highest) == np.count_nonzero(labels):
            return {highest: whole}
        if highest <= MOST_REGIONS:
            return _boxes(labels, range(1, highest + 1), whole)
        values = np.setdiff1d(labels, np.zeros(1, labels.dtype))
        _check_count(len(values), self.name)
        return _boxes(np.searchsorted(values, labels, side="right"), values.tolist(), whole)

    def patches(self, settings: FeatureSettings) -> list[Patch]:
        """A patch for each row of the table."""
        if settings.region:
            patches = [self.patch(each, settings.reference_label) for each in dict.fromkeys(settings.region)]
            if any(isinstance(patch.names["region"], str) for patch in patches):  # a column has one type
                for patch in patches:
                    patch.names["region"] = str(patch.names["region"])
        else:
            patches = [self._patch(label, (label,)) for label in self._measured(settings.reference_label)]
            self._check_labels(patches)
        if settings.split:
            patches = [lesion for patch in patches for lesion in _lesions(patch, self.name, self._affine)]
        return patches

    def patch(self, choice: str, reference_label: int | None = None) -> Patch:
        """The region that a label's number or name stands for, or several joined by `+`, or `all`."""
        by_name = {name.casefold() for name in self.label_names.values()}
        if choice.casefold() == "all" and "all" not in by_name:
            return self._patch("all", self._measured(reference_label))
        parts = [choice] if choice.casefold() in by_name else [part.strip() for part in choice.split("+")]
        wanted = [int(part) if part.isdecimal() else self._label_of(part) for part in parts]
        # A merged region, such as a whole tumour, need not have every one of its parts in every patient.
        members = tuple(label for label in wanted if label in self.boxes and label is not None)
        if not members or None in wanted:
            held = [f"{label} {self.label_names.get(label, '')}".strip() for label in self.boxes]
            raise InputError(f"{self.name} has no region {choice}. It has {listed(held, _MOST_LISTED, str)}.")
        return self._patch(members[0] if len(parts) == 1 else choice, members)

    def _label_of(self, name: str) -> int | None:
        found = [label for label, own in self.label_names.items() if own.casefold() == name.casefold()]
        found = [label for label in found if self.label_names[label] == name] or found
        if len(found) > 1:
            raise InputError(
                f"{self.name} has {len(found)} regions called {name}. Choose one by its number, or join "
                f'them with `region="{"+".join(map(str, found))}"`.'
            )
        return found[0] if found else None

    def _measured(self, reference_label: int | None) -> tuple[int, ...]:
        if labels := tuple(label for label in self.boxes if label != reference_label):
            return labels
        raise InputError(f"There is nothing to measure: {self.name} holds only the reference tissue.")

    def _patch(self, region: int | str, members: tuple[int, ...]) -> Patch:
        box = enclosing(*(self.boxes[label] for label in members))
        names: dict[str, Any] = {"region": region}
        if self.label_names:
            names["region_name"] = " + ".join(self.label_names.get(label, str(label)) for label in members)
        return Patch(names, box, self._data[relative(box, self._frame)], members)

    def _check_labels(self, patches: list[Patch]) -> None:
        """Catch a scan given as the mask."""
        if len(patches) > _MOST_SCATTERED:
            extent = self._data[relative(enclosing(*self.boxes.values()), self._frame)].size
            if sum(patch.labels.size for patch in patches) > _MOST_SCATTERED * extent:
                raise InputError(
                    f"{self.name} looks like a scan, not a mask: its {len(patches):,} values are scattered "
                    "all over it. Name the image first. If they are labels, pick some with `region=`."
                )


def _boxes(numbered: NDArray[Any], labels: Iterable[int], outer: Box) -> dict[int, Box]:
    from scipy.ndimage import find_objects

    return {
        label: within(box, outer) for label, box in zip(labels, find_objects(numbered), strict=True) if box
    }


def _lesions(patch: Patch, name: str, affine: NDArray[Any]) -> Iterator[Patch]:
    """The pieces that touch not even at a corner, largest first, each with its centroid."""
    from scipy.ndimage import find_objects

    pieces, count = connected_pieces(patch.mask, corners=True)
    _check_count(count, f"{name}, split into lesions,")
    boxes, columns = find_objects(pieces), object_columns(Image(pieces, box_affine(affine, patch.box)), count)
    for number, piece in enumerate(np.argsort(-columns["voxels"], kind="stable").tolist(), 1):
        box = boxes[piece]
        names = patch.names | {"lesion": number} | {axis: columns[axis][piece].item() for axis in CENTROID}
        yield Patch(names, within(box, patch.box), pieces[box], (piece + 1,))


def _check_count(count: int, name: str) -> None:
    if count > MOST_REGIONS:
        raise LimitError(
            f"{name} has {count:,} regions; at most {MOST_REGIONS:,} are measured. Is it a mask?"
        )

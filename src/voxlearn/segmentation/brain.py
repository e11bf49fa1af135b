"""The brain in a scan of a head: its voxels, what the atlas says of them, and checks of its tissues."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Singles
from voxlearn.algorithms.tissue.brain_tissues import Anatomy
from voxlearn.algorithms.volumes.boxes import Box
from voxlearn.anatomy.atlas import brain_atlas
from voxlearn.anatomy.deep_structures import meninges, ventricle_walls, whiteness
from voxlearn.anatomy.head import Head, find_head
from voxlearn.images.axes import Axes, steps_along
from voxlearn.images.image import Image
from voxlearn.images.labels import mask_array
from voxlearn.images.padding import find_padding, without_padding
from voxlearn.runtime.errors import MethodFailedError
from voxlearn.runtime.messages import note, warn

TISSUES = ("CSF", "grey matter", "white matter")

_LEAST_PRIOR = 0.02  # no tissue is impossible anywhere
_MARGIN = 3  # mm: what a given mask holds this far beyond the atlas's brain may still be brain
_LEAST_BRAIN_IN_MASK = 0.5  # a rough brain mask has over 0.8, and a mask of the head less than this
_LEAST_OF_BRAIN = 0.4  # a hemisphere holds all three tissues; a smaller mask may be of one, or of a tumour
_LARGEST_CUT = 1500  # mm² of brain on the image's edge. The brainstem's section is under 800.
# Limits that no brain passes. Grey matter is 50 to 65% of the two tissues, and fluid 10 to 35% of all three.
_GREY_SHARES = (0.35, 0.8)
_MOST_FLUID = 0.55
_LARGEST_BRAIN = 2400  # mL
# In standard deviations of a voxel. Clinical T1 scans gave about 2.5, and FLAIR as little as 1.
_LEAST_CONTRAST, _LOW_CONTRAST = 0.4, 1.5


@dataclass(frozen=True)
class Brain:
    """A head to which the atlas was fitted, and the region of it that is to be segmented."""

    head: Head
    """Along axes that run right, forwards and up, so that nothing depends on how the file stored them."""
    region: Image
    """The mask that was given or extracted, or all but the padding of a stripped scan."""
    extracted: bool

    def anatomy(self, box: Box) -> Anatomy:
        """What the atlas says of a box of a `Frame`, whose axes are the head's in reverse."""
        atlas = brain_atlas()

        def on_scan(values: Singles) -> Singles:
            return self.head.from_atlas(values, box[::-1]).T

        fluid, grey, white = np.log(atlas.tissues + np.float32(_LEAST_PRIOR))
        brain = self.head.brain.T[box] if self.extracted else on_scan(atlas.distance) < _MARGIN
        walls = on_scan(ventricle_walls()) > 0.5
        fluid_odds, white_odds = on_scan(fluid - grey + meninges()), on_scan(white - grey)
        return Anatomy(fluid_odds, white_odds, on_scan(whiteness()), walls, brain)


def find_brain(images: list[Image], mask: Image | None) -> Brain | None:
    """Fit the atlas to the first channel. None unless that shows a head, and any mask its brain."""
    scan = images[0].channel(0)
    if scan.ndim != 3 or not scan.space.placed or images[0].provenance.colour:
        return None
    axes = Axes(scan, steps_along(scan, np.eye(3)))
    inside = None if mask is None else axes.turn(mask_array(mask))
    head = find_head(scan.moved(axes.affine, axes.turn(scan.data)), inside)
    if head is None:
        return None
    if mask is not None and inside is not None:
        shared = np.count_nonzero(inside & head.brain)
        if shared < _LEAST_OF_BRAIN * np.count_nonzero(head.brain):
            return None
        if shared < _LEAST_BRAIN_IN_MASK * np.count_nonzero(inside):
            warn("The mask holds far more than the brain, so the classes are not the brain's tissues.")
            return None
        return Brain(head, mask, extracted=False)

    _warn_if_cut(head.brain, axes, scan.name)
    if head.stripped and (padding := find_padding([scan])):
        note("The scan is already skull-stripped, so the padding around its brain was left out.")
        return Brain(head, scan.with_data(without_padding([scan], padding)), extracted=False)
    brain = np.zeros(scan.shape, bool, order="F")
    axes.turn(brain)[...] = head.brain
    note('The scan shows a head, so its brain was extracted. To keep the rest, use `atlas="none"`.')
    return Brain(head, scan.with_data(brain), extracted=True)


def with_gaps_filled(images: list[Image], brain: Brain) -> list[Image]:
    """The scan with 0 where a further image has no value. Such voxels are outliers, but stay in the brain."""
    filled = images[:1]
    for image in images[1:]:
        known = np.isfinite(image.data)
        if missing := np.count_nonzero(~known[mask_array(brain.region)]):
            note(
                f"{image.name} lacks {missing:,} voxels of the brain. They were labelled from the first "
                "channel, and count as 0 in the table's means."
            )
            image = image.with_data(np.where(known, image.data, 0), image.provenance)
        filled.append(image)
    return filled


def check_tissues(name: str, volumes: NDArray[np.float64], contrast: float) -> None:
    """Fail unless a brain can have these volumes of fluid, grey and white matter, in mL."""
    fluid, grey, white = volumes
    if not contrast >= _LEAST_CONTRAST:
        fact = "its grey and white matter look alike"
    elif fluid > _MOST_FLUID * volumes.sum():
        fact = f"{fluid / volumes.sum():.0%} of the brain came out as fluid"
    elif not _GREY_SHARES[0] <= grey / (grey + white) <= _GREY_SHARES[1]:
        fact = f"{grey / (grey + white):.0%} of the brain's tissue came out as grey matter"
    elif grey + white > _LARGEST_BRAIN:
        fact = f"the brain came out as {grey + white:,.0f} mL"
    else:
        if contrast < _LOW_CONTRAST:
            warn(
                f"Grey and white matter differ little in {name}, so their border depends largely on the "
                "atlas. Their sum is more reliable than either volume. A T1 scan separates them best."
            )
        return
    raise MethodFailedError(
        f"The tissues of {name} were not found: {fact}. Check the scan for artefacts, and its voxel size. "
        'Give a T1-weighted scan first, or use `atlas="none"` for classes of intensity.'
    )


def _warn_if_cut(brain: NDArray[np.bool_], axes: Axes, name: str) -> None:
    for axis in range(3):
        area = np.prod(np.delete(axes.spacing, axis))
        faces = np.moveaxis(brain, axis, 0)
        if area * max(np.count_nonzero(faces[0]), np.count_nonzero(faces[-1])) > _LARGEST_CUT:
            warn(f"The edge of {name} cuts through the brain, so the volumes are of the part that it shows.")
            return

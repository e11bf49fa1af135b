"""Find the brain in an MRI of the head, and lay the atlas over it."""

from dataclasses import dataclass

import numpy as np

from voxlearn.algorithms.arrays import Flags, Floats, Singles
from voxlearn.algorithms.registration.pyramid import Volume
from voxlearn.algorithms.volumes.boxes import Box, box_affine, box_lengths, cut
from voxlearn.anatomy.atlas import VOXEL, brain_atlas
from voxlearn.anatomy.atlas_fit import fit_atlas
from voxlearn.anatomy.head_pose import SMALLEST_BRAIN, Pose, find_pose
from voxlearn.anatomy.skull import MANY_RAYS, Skull, find_skull
from voxlearn.images.image import Image
from voxlearn.images.mri import may_show_head, working_volume
from voxlearn.images.padding import find_padding, without_padding
from voxlearn.runtime.errors import MethodFailedError

# Other organs and phantoms reached a correlation of 0.07, and enhanced T1 in slices of 6.5 mm at least 0.22.
_LEAST_CORRELATION, _SURE_CORRELATION = 0.14, 0.22
_LEAST_OF_EVERY_SHIFT = 0.17  # among so many poses, other organs reached 0.11
_LEAST_CONTRAST = 0.1  # of fluid with white matter. In CT it is 0.03 of the step from air.
_USUAL_SCALES = (0.65, 1.25)  # of a brain along any axis, against the template
_STRIPPED_REACH = 10  # mm from the brain: what another program left beyond that is no brain


@dataclass(frozen=True)
class Head:
    """A scan's brain, and the atlas as fitted to it."""

    brain: Flags
    """On the scan's grid: the brain with its ventricles and the fluid in its sulci."""
    stripped: bool
    """The skull had been removed already."""
    to_atlas: Floats
    """Takes the scan's indices to MNI coordinates, before the deformation."""
    field: Singles
    """The deformation, on the atlas's grid and in its voxels."""

    def from_atlas(self, values: Singles, box: Box) -> Singles:
        """Any map on the grid of `brain_atlas()`, carried over to a box of the scan."""
        warped = brain_atlas().deformed(values, self.field)
        return _on_scan(warped, self.to_atlas, box)


def find_head(scan: Image, inside: Flags | None = None) -> Head | None:
    """Fit the atlas to one channel of a scan, and extract the brain.

    Parameters
    ----------
    scan
        T1 with or without contrast, T2 or FLAIR, with or without the skull.
    inside
        The user's mask. One that is too small for a brain marks something else, such as a tumour.

    Returns
    -------
    Head or None
        None if the scan is no MRI of an adult's brain.

    Raises
    ------
    MethodFailedError
        If it shows a head, but the atlas does not fit.
    """
    resized = (scan.moved(scan.affine * [size, size, size, 1], scan.data) for size in (1, 0.5, 2))
    if not any(map(may_show_head, resized)) or scan.data.dtype == bool:
        return None
    if inside is not None and np.count_nonzero(inside) * scan.voxel_size < SMALLEST_BRAIN:
        return None
    padding = find_padding([scan])
    small = _working_copy(scan, padding)
    if small is None:
        return None
    atlas = brain_atlas()
    pose = _brain_pose(small, scan.name)
    if pose is None:
        return None

    grid = pose.matrix @ atlas.affine
    seen, covered = small.onto(grid, atlas.shape), small.covers(grid, atlas.shape)
    padded = np.zeros_like(seen)
    if padding is not None:
        blank = working_volume(scan.with_data(~without_padding([scan], padding)))
        padded = blank.shrunk(VOXEL).onto(grid, atlas.shape)
    fit = fit_atlas(seen, covered, padded, atlas)
    if abs(fit.means[0] / fit.means[2] - 1) < _LEAST_CONTRAST:
        return None

    to_atlas = np.linalg.inv(pose.matrix) @ scan.affine
    scalp = seen[covered & (np.abs(fit.distance - _STRIPPED_REACH) < 3)]
    stripped = padding is not None and np.count_nonzero(scalp < 0.01) > 0.8 * len(scalp)
    if padding is not None and stripped:
        brain = _positive(_STRIPPED_REACH - fit.distance, to_atlas, scan.shape)
        brain &= without_padding([scan], padding)
    else:
        brain = _positive(fit.outline(), to_atlas, scan.shape)
    return Head(brain, bool(stripped), to_atlas, fit.field)


def _working_copy(scan: Image, padding: tuple[float, ...] | None) -> Volume | None:
    """The scan at about 2 mm, scaled from 0 in air to 1 in bright tissue. None if it has no contrast."""
    longest = np.multiply(scan.shape, scan.spacing).max()
    size = min(VOXEL, longest / 80)  # a skull stays visible where the stated voxel size is too small
    small = working_volume(scan).shrunk(size, float)
    sample = small.values[::2, ::2, ::2].ravel()
    darkest, brightest = np.percentile(sample, [2, 99.9]).tolist()
    sample = np.minimum(sample, brightest)
    high = float(np.percentile(sample[sample >= min(sample.mean(), brightest)], 97))
    if padding is not None and padding[0] > darkest + 0.05 * (high - darkest):
        # A brain in standard scores is padded with a value from amid its own.
        values = np.where(scan.data == padding[0], 2 * darkest - padding[0], scan.data)
        return _working_copy(scan.with_data(values), None)
    # In blocks, since noise lifts the air's mean.
    low = float(np.percentile(small.shrunk(8, float).values, 2))
    if high <= low:
        return None
    return small.scaled(low, high, most=4)


def _brain_pose(small: Volume, name: str) -> Pose | None:
    """Where the brain lies, if there is one. A skull without a brain that fits is a failure."""
    atlas = brain_atlas()
    pose = find_pose(small, atlas)
    if pose.correlation < _SURE_CORRELATION and (skull := find_skull(small)):
        shifted = find_pose(small, atlas, every_shift=True)
        if shifted.correlation > max(pose.correlation, _LEAST_OF_EVERY_SHIFT):
            pose = shifted
        if skull.share > MANY_RAYS and _fits_resized(small, skull, pose):
            raise _misfit(name, "it would fit with another voxel size")
        if pose.correlation < _LEAST_CORRELATION and skull.is_certain:
            raise _misfit(name, f"they correlate by only {pose.correlation:.2f}")
    if pose.correlation < _LEAST_CORRELATION:
        return None
    scales = np.linalg.svd(pose.matrix[:3, :3], compute_uv=False)
    if scales.min() < _USUAL_SCALES[0] or scales.max() > _USUAL_SCALES[1]:
        raise _misfit(name, f"its brain would be {scales.min():.2f} to {scales.max():.2f} times as wide")
    return pose


def _fits_resized(small: Volume, skull: Skull, pose: Pose) -> bool:
    """Whether a skull of the wrong size holds a brain that fits far better once it has the right one."""
    height, length, width = skull.sizes
    needed = max(_SURE_CORRELATION, 1.5 * pose.correlation)
    # A face and a neck make the skull seem up to twice as tall as it is.
    for guess in (width, height / 1.1, height / 1.5, height / 2):
        sizes = np.array([guess, length, width])
        if 0.2 < np.abs(np.log(sizes)).max() < 1.6:
            resized = Volume(small.values, small.affine / [*sizes, 1])
            if find_pose(resized, brain_atlas()).correlation > needed:
                return True
    return False


def _misfit(name: str, fact: str) -> MethodFailedError:
    return MethodFailedError(
        f"{name} shows a head, but the brain atlas does not fit it: {fact}.\n"
        'Check the scan for artefacts and a wrong voxel size, or give a brain mask and `atlas="none"`.'
    )


def _on_scan(values: Singles, to_atlas: Floats, box: Box) -> Singles:
    """A map on the atlas's grid, at the voxels of a box of the scan. It is in Fortran order, as scans are."""
    grid = box_affine(to_atlas, box)[:, [2, 1, 0, 3]]
    return Volume(values, brain_atlas().affine).onto(grid, tuple(box_lengths(box)[::-1])).T


def _positive(values: Singles, to_atlas: Floats, shape: tuple[int, ...]) -> Flags:
    """Where on the scan a map is positive. The atlas's faces are not, since their values go on outwards."""
    bounded = np.pad(values[1:-1, 1:-1, 1:-1], 1, constant_values=-1)
    inside = np.empty(shape, bool, order="F")
    for box in cut(shape, (*shape[:2], 64)):  # to bound the memory
        inside[box] = _on_scan(bounded, to_atlas, box) > 0
    return inside

"""Where in a scan the brain lies: the affine transform from the atlas.

Mutual information between the atlas's labels and the scan needs no skull in the template, and suits any
contrast. It has many local maxima, so a few steps are taken from many starts, and the best are taken further.
Where all of them go astray, as in a slab of an enhanced scan, every shift is tried by cross-correlation.
"""

from itertools import permutations, product
from typing import NamedTuple

import numpy as np

from voxlearn.algorithms.arrays import Flags, Floats
from voxlearn.algorithms.registration.mutual_information import MutualInformation, rotation
from voxlearn.algorithms.registration.pyramid import Volume, smoothed, transformed
from voxlearn.algorithms.volumes.regions import sample_indices
from voxlearn.anatomy.atlas import Atlas, detail, enclosed
from voxlearn.anatomy.skull import FOREGROUND
from voxlearn.runtime.threads import map_threads

SMALLEST_BRAIN = 250_000
"""In mm³: a fifth of a brain is the least that can be recognised."""

_USUAL_SCALE = 0.92  # the template is larger than most brains
_CENTRE = np.array([0.0, -20.0, 10.0])  # of the atlas's brain
_STIFFNESS = 0.3  # keeps a brain's proportions where the scan shows only a part of it
_CROWN = 78.0  # mm from there to the top of a head
_LARGEST_STRIPPED = 2.4e6  # mm³
_SEARCH_GRID = (64, 72, 64)  # voxels of 4 mm, which hold any head


class Pose(NamedTuple):
    matrix: Floats
    """Takes MNI coordinates to those of the scan."""
    correlation: float
    """Of the detail inside the brain with the atlas's, and less for a brain that is cut short."""


def find_pose(scan: Volume, atlas: Atlas, *, every_shift: bool = False) -> Pose:
    """Fit the atlas to a scan of about 2 mm whose values run from 0 in air to about 1.

    The search is through every turn of the head, or else through `every_shift` of one that is nearly upright.
    """
    coarse = scan.shrunk(4)
    body = enclosed(coarse.values > FOREGROUND, axes=2)
    volume = np.count_nonzero(body) * coarse.spacing.prod()
    if volume < SMALLEST_BRAIN:
        return Pose(np.eye(4), 0.0)
    even = _without_bias(coarse)
    sharp, without_shells = _equalised(even, body), atlas.sample(4000, shells=False)

    def stretched(poses: Floats, known: Flags | None) -> Floats:
        # Free to change its size, an atlas with shells would shrink until they lay on the cortex.
        close = MutualInformation(*without_shells, sharp, 16, known)
        return close.maximise(poses[:8], "affine", reach=4, steps=20, stiffness=_STIFFNESS).matrices

    # The skin is a stronger edge than the brain's, so the air is left out, unless the skull may be gone.
    under_skin = smoothed(body, 1.0) > 0.9
    if every_shift:
        shifted = _best_shifts(even, body, atlas)
        matrices = [*shifted[:8], *stretched(shifted, under_skin)]
    else:
        starts, matrices = _starts(Volume(body, coarse.affine)), []
        blurred, with_shells = _equalised(even.blurred(2), body), atlas.sample(1000, shells=True)
        for known in [under_skin, None] if volume < _LARGEST_STRIPPED else [under_skin]:
            rough = MutualInformation(*with_shells, blurred, 10, known)
            fits = rough.maximise(starts, "rigid", reach=8, steps=8)
            fits = rough.maximise(fits.matrices[:30], "rigid", reach=6, steps=12)
            matrices.extend(stretched(_distinct(fits.matrices), known)[:4])
    poses = map_threads(lambda matrix: Pose(matrix, _correlation(even, atlas, matrix)), matrices)
    return max(poses, key=lambda pose: pose.correlation)


def _best_shifts(scan: Volume, body: Flags, atlas: Atlas) -> Floats:
    """For each small turn, the place at which the atlas explains most of the detail; the best first."""
    from scipy.fft import irfftn, rfftn

    affine, core, patterns = atlas.inner_detail
    independent = np.zeros_like(patterns)
    independent[:, core] = np.linalg.qr(patterns[:, core].T)[0].T
    spectra = rfftn(independent, _SEARCH_GRID).conj()
    inner = (smoothed(body, 2.5) > 0.93) & (scan.values > 0.25)  # without scalp and bone
    found = detail(scan.values, inner) * inner
    usual = 1.5 * np.abs(found).sum() / max(np.count_nonzero(inner), 1)
    details = Volume(found.clip(-usual, usual).astype(np.float32), scan.affine)
    middle, half = scan.positions(np.argwhere(body).mean(axis=0)), np.array(core.shape) // 2

    def place(turn: Floats) -> tuple[float, Floats]:
        pose = _placed(turn, transformed(affine, np.divide(_SEARCH_GRID, 2)), middle)
        seen = details.onto(pose @ affine, _SEARCH_GRID) * details.covers(pose @ affine, _SEARCH_GRID)
        explained = np.square(irfftn(rfftn(seen) * spectra, _SEARCH_GRID)).sum(axis=0)
        shift = (np.unravel_index(explained.argmax(), _SEARCH_GRID) + half) % _SEARCH_GRID - half
        pose[:3, 3] += (pose @ affine)[:3, :3] @ shift
        return explained.max(), pose

    turns = [rotation(2, yaw) @ rotation(0, pitch) for pitch in range(-30, 31, 10) for yaw in (-10, 0, 10)]
    scores, poses = zip(*map_threads(place, turns), strict=True)
    return np.array(poses)[np.argsort(scores)[::-1]]


def _placed(turn: Floats, landmark: Floats, position: Floats) -> Floats:
    """The pose of a brain of the usual size that takes a `landmark` of the atlas to `position`."""
    pose = np.eye(4)
    pose[:3, :3] = _USUAL_SCALE * turn
    pose[:3, 3] = position - pose[:3, :3] @ landmark
    return pose


def _distinct(poses: Floats) -> Floats:
    """Without those that put the brain within a few mm of where an earlier one does."""
    landmarks = np.column_stack([_CENTRE + 60 * np.vstack([np.eye(3), -np.eye(3)]), np.ones(6)])
    places = poses @ landmarks.T
    gaps = np.linalg.norm(places[:, None] - places, axis=2).max(axis=2)
    return poses[~np.tril(gaps < 6, -1).any(axis=1)]


def _correlation(scan: Volume, atlas: Atlas, matrix: Floats) -> float:
    """How well the atlas's tissues explain the detail of 5 to 20 mm inside the brain.

    The outline does not count, so any other organ or phantom of the same shape scores near 0.
    """
    affine, core, patterns = atlas.inner_detail
    counted = core & scan.covers(matrix @ affine, core.shape)
    share = np.count_nonzero(counted) / np.count_nonzero(core)
    if share < 0.2:
        return 0.0
    found = detail(scan.onto(matrix @ affine, core.shape), counted)[counted]
    usual = 2 * np.abs(found).mean()  # beyond lie vessels and lesions
    rows = np.vstack([found.clip(-usual, usual), patterns[:, counted]], dtype=float)
    rows -= rows.mean(axis=1, keepdims=True)
    products = np.einsum("in,jn->ij", rows, rows) / rows.shape[1]
    explained = products[0, 1:] @ np.linalg.solve(products[1:, 1:], products[0, 1:])
    return float(np.sqrt(np.sqrt(share) * explained / (products[0, 0] + 1e-8)))


def _equalised(scan: Volume, body: Flags) -> Volume:
    """Halfway to the values' ranks in the body, so that faint contrast between tissues spans several bins."""
    steps = (np.clip(scan.values, 0, 1) * 255).astype(np.uint8)
    ranks = np.cumsum(np.bincount(steps[body], minlength=256)) / np.count_nonzero(body)
    levels = (ranks + np.linspace(0, 1, 256)) / 2
    return Volume(levels.astype(np.float32)[steps], scan.affine)


def _without_bias(scan: Volume) -> Volume:
    """Divided by twice the mean of the tissue nearby, which removes most of a bias field."""
    tissue = (scan.values > FOREGROUND).astype(np.float32)
    sums, shares = (
        Volume(part, scan.affine).shrunk(12).blurred(24) for part in (scan.values * tissue, tissue)
    )
    gain = Volume((shares.values + 1e-3) / (2 * sums.values + 1e-3), sums.affine)
    return Volume(scan.values * gain.onto(scan.affine, scan.values.shape), scan.affine)


def _starts(scan: Volume) -> Floats:
    """For each turn of the head: the brain under the crown, higher for a cut scan, and amid all tissue."""
    tissue = scan.positions(sample_indices(scan.values, 2000))
    starts = []
    for turn in _turns():
        up = turn[:, 2]
        heights = tissue @ up
        top = np.partition(heights, -len(heights) // 200)[-len(heights) // 200]
        cap = tissue[heights > top - _CROWN].mean(axis=0)
        under_crown = cap + (top - _CROWN - cap @ up) * up
        for centre in (under_crown, under_crown + 30 * up, tissue.mean(axis=0)):
            starts.append(_placed(turn, _CENTRE, centre))
    return np.array(starts)


def _turns() -> list[Floats]:
    """Tilts of an upright head, and the 24 ways in which a wrong or missing header can lay it."""
    turns = [rotation(0, pitch) for pitch in (-50, -25, 25, 50)]
    for pitch, axis, angle in product((-20, 15), (1, 2), (-35, 35)):
        turns.append(rotation(axis, angle) @ rotation(0, pitch))
    for order, signs in product(permutations(range(3)), product((1, -1), repeat=3)):
        if np.linalg.det(turn := np.eye(3)[list(order)] * signs) > 0:
            turns.append(turn)
    return turns

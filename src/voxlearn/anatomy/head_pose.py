"""Where in a scan the brain lies: the affine transform from the atlas.

Mutual information between the atlas's labels and the scan needs no skull in the template, and suits any
contrast. It has many local maxima, so a few steps are taken from many starts, and the best are taken further.
"""

from itertools import permutations, product
from typing import NamedTuple

import numpy as np

from voxlearn.algorithms.arrays import Flags, Floats
from voxlearn.algorithms.registration.mutual_information import MutualInformation, rotation
from voxlearn.algorithms.registration.pyramid import Volume, smoothed, transformed
from voxlearn.algorithms.volumes.regions import even_sample
from voxlearn.anatomy.atlas import Atlas, detail, enclosed
from voxlearn.runtime.threads import map_threads

FOREGROUND = 0.12
"""Of a scan's bright values: air and bone are darker."""
SMALLEST_BRAIN = 250_000
"""In mm³: a fifth of a brain is the least that can be recognised."""

_USUAL_SCALE = 0.92  # the template is larger than most brains
_CENTRE = np.array([0.0, -20.0, 10.0])  # of the atlas's brain
_SEMIAXES = np.array([70.0, 88.0, 70.0])  # of its vault
_STIFFNESS = 0.3  # keeps a brain's proportions where the scan shows only a part of it
_CROWN = 78.0  # mm from there to the top of a head
_LARGEST_STRIPPED = 2.4e6  # mm³


class Pose(NamedTuple):
    matrix: Floats
    """Takes MNI coordinates to those of the scan."""
    likeness: float
    """The correlation of the detail inside the brain with the atlas's, less for a brain that is cut short."""


def find_pose(scan: Volume, atlas: Atlas) -> Pose:
    """Fit the atlas to a scan of about 2 mm whose values run from 0 in air to about 1."""
    coarse = scan.shrunk(4)
    body = enclosed(coarse.values > FOREGROUND, axes=2)
    volume = np.count_nonzero(body) * coarse.spacing.prod()
    if volume < SMALLEST_BRAIN:
        return Pose(np.eye(4), 0.0)
    starts = _starts(Volume(body, coarse.affine))
    even = _evened(coarse)
    blurred, sharp = _equalised(even.blurred(2), body), _equalised(even, body)
    with_shells, without_shells = atlas.sample(1000, shells=True), atlas.sample(4000, shells=False)

    def candidates(known: Flags | None) -> Floats:
        rough = MutualInformation(*with_shells, blurred, 10, known)
        fits = rough.maximise(starts, "rigid", reach=8, steps=8)
        fits = rough.maximise(fits.matrices[:30], "rigid", reach=6, steps=12)
        # Free to change its size, the atlas would shrink until its shells lay on the cortex.
        close = MutualInformation(*without_shells, sharp, 16, known)
        fits = close.maximise(_distinct(fits.matrices)[:8], "affine", reach=4, steps=20, stiffness=_STIFFNESS)
        return fits.matrices[:4]

    # The skin is a stronger edge than the brain's, so the air is left out, unless the skull may be gone.
    matrices = list(candidates(smoothed(body, 1.0) > 0.9))
    if volume < _LARGEST_STRIPPED:
        matrices.extend(candidates(None))
    poses = map_threads(lambda matrix: Pose(matrix, _likeness(even, atlas, matrix)), matrices)
    return max(poses, key=lambda pose: pose.likeness)


def shows_skull(scan: Volume, matrix: Floats) -> bool:
    """Whether most rays through the vault pass tissue, dark bone, brighter scalp and air, above a face."""
    across, along = np.mgrid[-1:1:9j, -1:1:9j].reshape(2, -1)
    directions = np.column_stack([across, along, np.full_like(across, 0.8)])
    directions *= _SEMIAXES / np.linalg.norm(directions, axis=1, keepdims=True)
    rays = _nearest(scan, matrix, _CENTRE + directions[:, None] * np.arange(0.7, 1.5, 0.02)[:, None])
    brain = np.nanmedian(np.append(rays[:, :8], FOREGROUND))
    darkest = np.fmin.accumulate(rays, axis=1)
    has_scalp = ((darkest < 0.6 * brain) & (rays > darkest + 0.3 * brain)).any(axis=1)
    face = _nearest(scan, matrix, np.column_stack([40 * across, 62 + 8 * along, np.full_like(across, -60)]))
    last = np.maximum(np.isfinite(rays).sum(axis=1) - 1, 0)
    ends_in_air = rays[np.arange(len(rays)), last] < FOREGROUND
    return bool(np.mean(has_scalp & ends_in_air) > 0.7 and np.mean(face > FOREGROUND) > 0.35)


def _nearest(scan: Volume, matrix: Floats, positions: Floats) -> Floats:
    """The scan's values at MNI positions, and NaN beyond it."""
    indices = np.rint(transformed(np.linalg.inv(scan.affine) @ matrix, positions)).astype(int)
    clipped = indices.clip(0, np.subtract(scan.values.shape, 1))
    return np.where((indices == clipped).all(axis=-1), scan.values[*np.moveaxis(clipped, -1, 0)], np.nan)


def _distinct(poses: Floats) -> Floats:
    """Without those that put the brain within a few mm of where an earlier one does."""
    landmarks = np.column_stack([_CENTRE + 60 * np.vstack([np.eye(3), -np.eye(3)]), np.ones(6)])
    places = poses @ landmarks.T
    gaps = np.linalg.norm(places[:, None] - places, axis=2).max(axis=2)
    return poses[~np.tril(gaps < 6, -1).any(axis=1)]


def _likeness(scan: Volume, atlas: Atlas, matrix: Floats) -> float:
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


def _evened(scan: Volume) -> Volume:
    """Divided by twice the mean of the tissue nearby, which removes most of a bias field."""
    tissue = (scan.values > FOREGROUND).astype(np.float32)
    sums, shares = (
        Volume(part, scan.affine).shrunk(12).blurred(24) for part in (scan.values * tissue, tissue)
    )
    gain = Volume((shares.values + 1e-3) / (2 * sums.values + 1e-3), sums.affine)
    return Volume(scan.values * gain.onto(scan.affine, scan.values.shape), scan.affine)


def _starts(scan: Volume) -> Floats:
    """For each turn of the head: the brain under the crown, higher for a cut scan, and amid all tissue."""
    chosen = even_sample(scan.values, 2000)
    tissue = scan.positions(np.column_stack(np.unravel_index(chosen, scan.values.shape)))
    starts = []
    for turn in _turns():
        up = turn[:, 2]
        heights = tissue @ up
        top = np.partition(heights, -len(heights) // 200)[-len(heights) // 200]
        cap = tissue[heights > top - _CROWN].mean(axis=0)
        under_crown = cap + (top - _CROWN - cap @ up) * up
        for centre in (under_crown, under_crown + 30 * up, tissue.mean(axis=0)):
            start = np.eye(4)
            start[:3, :3] = _USUAL_SCALE * turn
            start[:3, 3] = centre - start[:3, :3] @ _CENTRE
            starts.append(start)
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

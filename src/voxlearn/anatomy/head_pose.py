"""Where in a scan the brain lies: the affine transform from the atlas.

Mutual information between the atlas's labels and the scan needs no skull in the template, and suits any
contrast. It has many local maxima, so a few steps are taken from many starts, and the best are taken further.
"""

from itertools import permutations, product

import numpy as np

from voxlearn.algorithms.arrays import Flags, Floats
from voxlearn.algorithms.registration.mutual_information import MutualInformation
from voxlearn.algorithms.registration.pyramid import Volume, smoothed
from voxlearn.algorithms.volumes.regions import even_sample
from voxlearn.anatomy.atlas import Atlas, detail

FOREGROUND = 0.12
"""Of a scan's bright values: air and bone are darker."""

_USUAL_SCALE = 0.92  # the template is larger than most brains
_CENTRE = np.array([0.0, -20.0, 10.0])  # of the atlas's brain
_CROWN = 78.0  # mm from there to the top of a head
_LARGEST_STRIPPED = 2.4e6  # mm³


def find_pose(scan: Volume, atlas: Atlas) -> tuple[Floats, float]:
    """Fit the atlas to a scan of about 2 mm whose values run from 0 to about 1. Returns the likeness too."""
    even = _evened(scan)
    coarse = even.shrunk(4)
    body = _enclosed(scan.shrunk(4).values > FOREGROUND)
    starts = _starts(Volume(body, coarse.affine))
    # The skin is a stronger edge than the brain's, so the air is left out, unless the skull may be gone.
    views = [smoothed(body, 1.0) > 0.9]
    if np.count_nonzero(body) * coarse.spacing.prod() < _LARGEST_STRIPPED:
        views.append(np.ones_like(body))
    blurred = _equalised(coarse.blurred(2), body)
    sharp = _equalised(coarse, body)
    found = []
    for known in views:
        rough = MutualInformation(*atlas.sample(1000), blurred, 10, known)
        fits = rough.maximise(starts, "rigid", reach=8, steps=8)
        fits = rough.maximise(fits.matrices[:30], "rigid", reach=6, steps=12)
        closer = MutualInformation(*atlas.sample(4000), sharp, 16, known)
        fits = closer.maximise(_distinct(fits.matrices)[:8], "affine", reach=4, steps=20, stiffness=0.3)
        found.extend(fits.matrices)
    scores = _likeness(even, atlas, found)
    best = int(np.argmax(scores))
    return found[best], scores[best]


def _distinct(poses: Floats) -> Floats:
    """Without those that put the brain within a few mm of where an earlier one does."""
    landmarks = np.column_stack([_CENTRE + 60 * np.vstack([np.eye(3), -np.eye(3)]), np.ones(6)])
    places = poses @ landmarks.T
    gaps = np.linalg.norm(places[:, None] - places, axis=2).max(axis=2)
    return poses[~np.tril(gaps < 6, -1).any(axis=1)]


def _likeness(scan: Volume, atlas: Atlas, poses: list[Floats]) -> list[float]:
    """How well the atlas's tissues explain the detail of 5 to 20 mm inside the brain, as a correlation.

    The outline does not count, so any other organ or phantom of the same shape scores near 0.
    """
    affine, core, patterns = atlas.inner_detail
    coarse = scan.blurred(1.5)
    scores = []
    for pose in poses:
        seen = np.minimum(coarse.onto(pose @ affine, core.shape), 1)
        counted = core & scan.covers(pose @ affine, core.shape)
        if counted.sum() < core.sum() / 5:
            scores.append(0.0)
            continue
        products = np.cov(np.vstack([detail(seen, counted)[counted], patterns[:, counted]]))
        explained = products[0, 1:] @ np.linalg.solve(products[1:, 1:], products[0, 1:])
        scores.append(float(np.sqrt(explained / (products[0, 0] + 1e-8))))
    return scores


def _enclosed(tissue: Flags) -> Flags:
    """Tissue, and what has tissue on both sides along two axes or more."""
    count = np.zeros(tissue.shape, np.uint8)
    for axis in range(3):
        before = np.logical_or.accumulate(tissue, axis)
        count += before & np.flip(np.logical_or.accumulate(np.flip(tissue, axis), axis), axis)
    return count >= 2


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
    turns = [_turn(0, pitch) for pitch in (-50, -25, 25, 50)]
    for pitch, axis, angle in product((-20, 15), (1, 2), (-35, 35)):
        turns.append(_turn(axis, angle) @ _turn(0, pitch))
    for order, signs in product(permutations(range(3)), product((1, -1), repeat=3)):
        if np.linalg.det(turn := np.eye(3)[list(order)] * signs) > 0:
            turns.append(turn)
    return turns


def _turn(axis: int, degrees: float) -> Floats:
    cross = np.cross(np.eye(3), np.eye(3)[axis])
    angle = np.radians(degrees)
    return np.eye(3) + np.sin(angle) * cross + (1 - np.cos(angle)) * cross @ cross

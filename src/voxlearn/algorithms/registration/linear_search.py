"""Rigid and affine registration of two images by mutual information, from coarse to fine.

The coarsest level tries many turns, so that no start need be given. If the match is weak, or one image shows
a small part of the other, a second search tries every place and turn. Each level looks at a fixed number of
points, so beyond shrinking the images the cost does not grow with their size.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from voxlearn.algorithms.arrays import Flags, Floats, Indices
from voxlearn.algorithms.registration.mutual_information import (
    Kind,
    MutualInformation,
    cayley,
    rotation,
    small_motions,
)
from voxlearn.algorithms.registration.pyramid import Volume, smoothed, transformed
from voxlearn.algorithms.volumes.regions import even_sample

_TURNS = (0, -20, 20, -40, 40)  # degrees: in fine texture, a start finds its way from about 15
_CLEARLY_BETTER = 1.1  # times the information: a symmetric object is not turned for less
_MUCH_SMALLER = 0.7
_SMALL_PART = 0.5  # of the other image's content: then their centres say little of where it lies
_SURE_PEAK = 1.2  # whole heads that were matched the wrong way round gave at most 1.1
_PLACES = 300  # about 25 mm apart in a head
_STIFFNESS = 0.2  # nats for a squared strain, while searching
_LEAST_OVERLAP = 0.1
_LEAST_INFORMATION = 0.1  # nats
_CHANCE = 800  # nats times voxels: a search finds nearly this much in a small picture of noise
_LEAST_PEAK = 1.08  # heads upside down, and other organs, gave at most 1.06; PET on CT gave 1.11, and MRI 1.3
_LEAST_RISE = 0.04  # nats: of the peak, since chance can raise a low one by a larger share
_PLAIN_MATCH = 1.0  # nats. What shares so much needs no peak, which a round object lacks.
_USUAL_DISTORTION = (
    1.2  # the greatest stretch over the least. More can fake a peak, so it needs a higher one.
)
_MOST_STRETCH = 2.5


class _Level(NamedTuple):
    voxels: int
    """Along a side of the fixed image, or fewer if it has no more."""
    points: int
    bins: int
    steps: int


_SEARCH = _Level(32, 1500, 12, 15)
_MIDDLE = _Level(64, 8000, 24, 20)
_ROUGH = _Level(48, 4000, 16, 10)
_FINEST = _Level(160, 50_000, 32, 15)


class LinearFit(NamedTuple):
    matrix: Floats
    """Takes positions in the fixed image to those in the moving one, in mm."""
    information: float
    """In nats. Unrelated images give under 0.05."""
    overlap: float
    """The share of the mask, or of the smaller image's content, that falls in the other image."""
    shift: float
    """How far the matrix moves that content on average, in mm."""
    peak: float
    """The information, over the highest after a small shift or rotation away from the match."""
    gain: float
    """The information, over that of the images as they lay."""
    voxels: int
    """Of the image that the points came from."""

    def inverted(self) -> "LinearFit":
        """The same match, with the fixed and the moving image exchanged."""
        return self._replace(matrix=np.linalg.inv(self.matrix).astype(float))

    @property
    def turn(self) -> Floats:
        """The axis of the matrix's rotation, with the angle in degrees as its length."""
        from scipy.spatial.transform import Rotation

        left, _, right = np.linalg.svd(self.matrix[:3, :3])
        return Rotation.from_matrix(left @ right).as_rotvec(degrees=True)

    @property
    def problem(self) -> str | None:
        """Why this cannot be the right match, if it cannot."""
        stretches = np.linalg.svd(self.matrix[:3, :3], compute_uv=False)
        if self.overlap < _LEAST_OVERLAP:
            return f"the best match has an overlap of only {self.overlap:.0%}"
        needed = _LEAST_PEAK * np.sqrt(max(1, stretches.max() / stretches.min() / _USUAL_DISTORTION))
        is_flat = self.peak < needed or self.information * (self.peak - 1) < _LEAST_RISE
        least = _LEAST_INFORMATION + _CHANCE / self.voxels
        if self.information < least or (is_flat and self.information < _PLAIN_MATCH):
            return "they match nowhere clearly better than elsewhere"
        if stretches.max() > _MOST_STRETCH or stretches.min() < 1 / _MOST_STRETCH:
            return "the best match distorts it beyond belief"
        return None


def register_linear(
    fixed: Volume, moving: Volume, kind: Kind = "rigid", inside: Flags | None = None, *, rough: bool = False
) -> LinearFit:
    """Find the transform. Only the fixed voxels that are `inside` count. Neither image may be constant.

    A `rough` fit tries no turns and skips the finest level, which makes it several times faster.
    """
    finest = min(fixed.side, moving.side) / _FINEST.voxels
    counted = None
    if inside is not None:
        shares = Volume(inside, fixed.affine).shrunk(finest)
        counted = Volume(shares.values >= shares.values.max() / 2, shares.affine)
    fixed, moving = fixed.shrunk(finest, float).normalised(), moving.shrunk(finest, float).normalised()
    regions = [_content(volume.shrunk(volume.side / _SEARCH.voxels)) for volume in (fixed, moving)]
    centres = [_points(region, _SEARCH.points).mean(axis=0) for region in regions]
    fixed_size, moving_size = (region.values.mean() * region.side**region.ndim for region in regions)

    def search(*, swapped: bool, rival: LinearFit | None = None) -> LinearFit:
        if not swapped:
            return _search(fixed, moving, [counted or regions[0], regions[1]], centres, kind, rough, rival)
        rival = rival.inverted() if rival else None
        return _search(moving, fixed, regions[::-1], centres[::-1], kind, rough, rival).inverted()

    # Points that the other image cannot cover would be squeezed into it, so they come from the smaller.
    swapped = counted is None and moving_size <= _MUCH_SMALLER * fixed_size
    fit = search(swapped=swapped)
    ratio = min(fixed_size, moving_size) / max(fixed_size, moving_size)
    if rough or (ratio > _SMALL_PART and fit.peak > _SURE_PEAK):
        return fit
    if counted is None and ratio > _MUCH_SMALLER:  # the points of a CT find its PET, though not the reverse
        swapped = True
    return max(fit, search(swapped=swapped, rival=fit), key=lambda each: (not each.problem, each.peak))


def _search(
    fixed: Volume,
    moving: Volume,
    regions: list[Volume],
    centres: list[Floats],
    kind: Kind,
    rough: bool,
    rival: LinearFit | None,
) -> LinearFit:
    """Search near where the images lie and round their centres or, to beat a `rival`, everywhere."""

    def measure_at(level: _Level) -> tuple[MutualInformation, Floats]:
        size = fixed.side / level.voxels
        points = _points(regions[0], min(level.points, max(_SEARCH.points, fixed.values.size // 4)))
        values = fixed.shrunk(size).blurred(size / 2).at(points)
        classes: Indices = np.minimum(values * level.bins, level.bins - 1).astype(np.intp)
        return MutualInformation(points, classes, moving.shrunk(size).blurred(size / 2), level.bins), points

    measure, _ = measure_at(_SEARCH)
    reach = 1.5 * fixed.side / _SEARCH.voxels
    unmoved = np.eye(4)[None]
    centre, moving_centre = centres
    middle, points = measure_at(_ROUGH if rough else _MIDDLE)
    if rough:
        starts = _starts(centre, moving_centre, np.eye(3)[None])
        fits = measure.maximise(np.concatenate([unmoved, starts]), kind, reach, _SEARCH.steps, _STIFFNESS)
        fits = middle.maximise(fits.matrices[:1], kind, reach / 3, _ROUGH.steps)
    else:
        nearby = measure.maximise(unmoved, "rigid", reach, 2 * _SEARCH.steps).matrices
        if rival is None:
            starts = _starts(centre, moving_centre, _turns(fixed.ndim))
            others = measure.maximise(starts, kind, reach, _SEARCH.steps, _STIFFNESS).matrices[:12]
            others = measure.maximise(others, kind, reach, 2 * _SEARCH.steps, _STIFFNESS).matrices[:2]
        else:  # the coarsest level has misled once, so more is left to the next
            starts = _wide_starts(centre, moving_centre, regions[1])
            others = measure.maximise(starts, "rigid", reach, _SEARCH.steps).matrices[:24]
            nearby, others = np.concatenate([nearby, unmoved]), np.concatenate([others, [rival.matrix]])
        near, far = (middle.maximise(each, kind, reach / 3, _MIDDLE.steps) for each in (nearby, others))
        best = far if far.merit[0] > _CLEARLY_BETTER * near.merit[0] else near
        measure, _ = measure_at(_FINEST)
        steps = _FINEST.steps
        if kind == "rigid" or fixed.ndim == 2:  # these can match exactly, and so narrow a peak takes longer
            steps *= 4
        fits = measure.maximise(best.matrices[:1], kind, fixed.side / _FINEST.voxels, steps)

    def merit(matrices: Floats) -> float:
        return float(middle.maximise(matrices, "rigid", reach, 0).merit[0]) + 1e-9

    matrix = fits.matrices[0]
    shift = np.linalg.norm(transformed(matrix, points) - points, axis=1).mean()
    found = merit(matrix[None])
    peak, gain = found / merit(matrix @ _perturbations(points)), found / merit(unmoved)
    return LinearFit(
        matrix,
        float(fits.information[0]),
        float(fits.overlap[0]),
        float(shift),
        peak,
        gain,
        fixed.values.size,
    )


def _perturbations(points: Floats) -> Floats:
    """Shifts and turns, each way about each axis, that move the points by a fifth of their spread."""
    motions = 0.2 * np.linalg.norm(points.std(axis=0)) * small_motions(points, "rigid")
    return cayley(np.concatenate([motions, -motions]))


def _content(volume: Volume) -> Volume:
    """Where the values vary: an object and its surroundings, whether the background is dark or bright."""
    variation = smoothed(np.abs(volume.values - smoothed(volume.values, 1.0)), 1.0)
    return Volume(variation >= variation.mean() / 2, volume.affine)


def _points(region: Volume, count: int) -> Floats:
    """Positions in a region, off the voxels' centres, at which interpolation would make false maxima."""
    voxels = np.resize(even_sample(region.values, count), count)
    indices = np.column_stack(np.unravel_index(np.sort(voxels), region.values.shape))
    offsets = np.random.default_rng(0).uniform(-0.5, 0.5, indices.shape)
    return region.positions(indices + offsets * (np.array(region.values.shape) > 1))


def _turns(ndim: int) -> Floats:
    """The rotations that are tried first. A picture turns in its plane."""
    if ndim == 2:
        return np.array([rotation(0, degrees) for degrees in range(0, 360, 20)])
    return np.array(
        [rotation(0, a) @ rotation(1, b) @ rotation(2, c) for a, b, c in product(_TURNS, repeat=3)]
    )


def _starts(centre: Floats, places: Floats, turns: Floats) -> Floats:
    """Turns about the fixed centre, which is laid on a place in the moving image."""
    starts = np.tile(np.eye(4), (len(turns), 1, 1))
    starts[:, :3, :3] = turns
    starts[:, :3, 3] = places - turns @ centre
    return starts


def _wide_starts(centre: Floats, moving_centre: Floats, moving_region: Volume) -> Floats:
    """Every place, for a part of the anatomy; and every turn, for a patient who lay another way."""
    from scipy.spatial.transform import Rotation

    starts = _starts(centre, _points(moving_region, _PLACES), np.tile(np.eye(3), (_PLACES, 1, 1)))
    if moving_region.ndim == 2:
        return starts
    turns = np.concatenate([Rotation.create_group(group).as_matrix() for group in "OI"])
    return np.concatenate([starts, _starts(centre, moving_centre, turns)])

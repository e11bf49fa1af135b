"""Rigid and affine registration of two images by mutual information, from coarse to fine.

The coarsest level tries many turns, so that no start need be given. Each level looks at a fixed number of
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
    if counted is not None or moving_size > _MUCH_SMALLER * fixed_size:
        return _search(fixed, moving, counted or regions[0], centres, kind, rough)
    # Points that the other image cannot cover would be squeezed into it, so they come from the smaller.
    fit = _search(moving, fixed, regions[1], centres[::-1], kind, rough)
    return fit._replace(matrix=np.linalg.inv(fit.matrix).astype(float))


def _search(
    fixed: Volume, moving: Volume, region: Volume, centres: list[Floats], kind: Kind, rough: bool
) -> LinearFit:
    def measure_at(level: _Level) -> tuple[MutualInformation, Floats]:
        size = fixed.side / level.voxels
        points = _points(region, min(level.points, max(_SEARCH.points, fixed.values.size // 4)))
        values = fixed.shrunk(size).blurred(size / 2).at(points)
        classes: Indices = np.minimum(values * level.bins, level.bins - 1).astype(np.intp)
        return MutualInformation(points, classes, moving.shrunk(size).blurred(size / 2), level.bins), points

    measure, _ = measure_at(_SEARCH)
    reach = 1.5 * fixed.side / _SEARCH.voxels
    starts, unmoved = _starts(*centres, is_picture=fixed.ndim == 2, turning=not rough), np.eye(4)[None]
    middle, points = measure_at(_ROUGH if rough else _MIDDLE)
    if rough:
        fits = measure.maximise(np.concatenate([unmoved, starts]), kind, reach, _SEARCH.steps, _STIFFNESS)
        fits = middle.maximise(fits.matrices[:1], kind, reach / 3, _ROUGH.steps)
    else:
        near = measure.maximise(unmoved, "rigid", reach, 2 * _SEARCH.steps)
        far = measure.maximise(starts, kind, reach, _SEARCH.steps, _STIFFNESS)
        far = measure.maximise(far.matrices[:12], kind, reach, 2 * _SEARCH.steps, _STIFFNESS)
        near, far = (
            middle.maximise(each.matrices[:2], kind, reach / 3, _MIDDLE.steps) for each in (near, far)
        )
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


def _starts(centre: Floats, moving_centre: Floats, *, is_picture: bool, turning: bool) -> Floats:
    """Turns about the centres, laid on each other. A picture turns in its plane."""
    if not turning:
        turns = [np.eye(3)]
    elif is_picture:
        turns = [rotation(0, degrees) for degrees in range(0, 360, 20)]
    else:
        turns = [rotation(0, a) @ rotation(1, b) @ rotation(2, c) for a, b, c in product(_TURNS, repeat=3)]
    starts = np.tile(np.eye(4), (len(turns), 1, 1))
    starts[:, :3, :3] = turns
    starts[:, :3, 3] = moving_centre - starts[:, :3, :3] @ centre
    return starts

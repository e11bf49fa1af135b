"""Deformable registration by greedy ascent of local correlation, from coarse to fine.

Each step follows the gradient of the squared correlation in a box round each voxel (Avants et al., Medical
Image Analysis 12, 2008). It is smoothed, scaled to at most a voxel and composed with the field so far, which
is then smoothed a little too. Such steps seldom fold, and what does is smoothed. Cost: voxels times steps.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from voxlearn.algorithms.arrays import Flags, Floats, Singles, unsigned
from voxlearn.algorithms.registration.displacements import unfold
from voxlearn.algorithms.registration.pyramid import BLOCK_VOXELS, Volume, filtered, smoothed, transformed
from voxlearn.algorithms.simd import f32
from voxlearn.algorithms.volumes.regions import sample_indices
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.threads import map_blocks

_BOX = np.array([[1.0, 1, 1, 0]] * 3)  # 5 voxels wide
_LONGEST_STEP = f32(0.7)  # in voxels, summed over the axes: beyond 1 the composition is unstable
_FLAT = f32(1e-3)  # of an image's variance: a box with less holds only noise


class Level(NamedTuple):
    """One resolution. The widths gave the best overlap of brain structures among those that did not fold."""

    size: float
    """Of a voxel, in mm."""
    steps: int
    step_sigma: float = 1.2
    """In voxels, as is `field_sigma`."""
    field_sigma: float = 0.45
    adaptive: bool = False
    """Whether both widths grow as the images correlate less, so that weak evidence bends less."""


_MOST_VOXELS = 8e6  # of the finest level, which takes 130 bytes for each
_COARSEST_SIDE = 16  # voxels
_STEPS = (15, 30, 40, 40)  # from the finest level up; the last serves all further ones
_SIGMAS = (1.0, 0.5)  # brains overlap as well as with the defaults of `Level`, and a lung matches better
_STIFFEST = 30  # times the field's width: a level with weaker evidence is passed over
_SAME_CONTRAST = 0.5  # the correlation from which bright is taken to match bright


def match_anatomy(
    fixed: Volume, moving: Volume, matrix: Floats, inside: Flags | None = None
) -> tuple[Singles, Floats]:
    """A field that does not fold, and its grid's affine. The levels and the measure suit the images.

    Only the fixed voxels that are `inside` count, and only if `matrix` takes them into `moving`.
    """
    is_long = np.array(fixed.values.shape) > 1
    size = fixed.spacing[is_long].min()
    while np.prod(fixed.values.shape / fixed.factors(size)) > _MOST_VOXELS:
        size *= 1.25
    grid, moving = fixed.shrunk(size, float).normalised(), moving.shrunk(size, float).normalised()
    weights = moving.covers(matrix @ grid.affine, grid.values.shape).astype(np.float32)
    if inside is not None:
        weights *= Volume(inside, fixed.affine).shrunk(size).values

    points = grid.positions(sample_indices(weights > 0, 20_000))
    (spread, shared), (_, moving_spread) = np.cov(grid.at(points), moving.at(transformed(matrix, points)))
    same_contrast = bool(shared > _SAME_CONTRAST * np.sqrt(spread * moving_spread))

    adaptive = not same_contrast or fixed.ndim == 2  # a picture's box has few pixels, which match by chance
    count = 1 + max(0, int(np.log2(fixed.side / size / _COARSEST_SIDE)))
    levels = [
        Level(size * 2**up, _STEPS[min(up, len(_STEPS) - 1)], *_SIGMAS, adaptive)
        for up in reversed(range(count))
    ]
    field = register_deformable(grid, moving, matrix, levels, weights, same_contrast=same_contrast)
    unfold(field)
    return field, grid.affine


def register_deformable(
    fixed: Volume,
    moving: Volume,
    matrix: Floats,
    levels: Sequence[Level],
    weights: Singles | None = None,
    *,
    same_contrast: bool = False,
) -> Singles:
    """The displacement of each fixed voxel along the three axes of its grid, in voxels.

    A fixed voxel matches the place in `moving` to which `matrix` takes its displaced position in mm.
    `weights`, from 0 to 1 on the fixed grid, say how much each voxel counts. With `same_contrast`, a
    negative correlation is a mismatch; otherwise it matches as well as a positive one.
    """
    if weights is None:
        weights = np.ones(fixed.values.shape, np.float32)
    moving = Volume(moving.values, np.linalg.solve(matrix, moving.affine).astype(float))
    grid = fixed.shrunk(levels[0].size)
    field = np.zeros((3, *grid.values.shape), np.float32)
    for level in levels:
        previous, grid = grid, _standardised(fixed.shrunk(level.size))
        counted = Volume(weights, fixed.affine).shrunk(level.size).values
        field = _resampled_field(field, previous, grid)
        field = _ascend(grid, _standardised(moving.shrunk(level.size)), counted, field, level, same_contrast)
    return _resampled_field(field, grid, fixed)


def _standardised(volume: Volume) -> Volume:
    centred = volume.values - f32(volume.values.mean(dtype=float))
    centred /= np.abs(centred).max() or 1  # so that no square overflows
    return Volume(centred / f32(centred.std(dtype=float) or 1), volume.affine)


def _resampled_field(field: Singles, old: Volume, new: Volume) -> Singles:
    """A field on another level's grid, in that one's voxels."""
    if old.values.shape == new.values.shape:
        return field
    parts = zip(field, (old.spacing / new.spacing).tolist(), strict=True)
    return np.stack(
        [Volume(part * ratio, old.affine).onto(new.affine, new.values.shape) for part, ratio in parts]
    )


def _ascend(
    fixed: Volume, moving: Volume, weights: Singles, field: Singles, level: Level, same_contrast: bool
) -> Singles:
    shape = fixed.values.shape
    is_long = np.array(shape) > 1
    fineness = np.where(is_long, fixed.spacing[is_long].min() / fixed.spacing, 0)
    strides = tuple(unsigned(stride) for stride in is_long * [shape[1] * shape[2], shape[2], 1])
    # The kernels run over flat arrays, in which the faces' voxels have false neighbours.
    interior = np.zeros(shape, np.float32)
    interior[tuple(slice(1, -1) if long else slice(None) for long in is_long)] = 1
    weights, margin = (weights * interior).ravel(), int(max(strides))

    def each_block(work: Any, *arguments: Any) -> list[Any]:
        run = partial(work, *arguments, strides)
        return map_blocks(
            lambda start, stop: run(start + margin, stop + margin), weights.size - 2 * margin, BLOCK_VOXELS
        )

    own = np.concatenate([fixed.values[None], filtered(np.stack([fixed.values, fixed.values**2]), _BOX)])
    products, force = np.empty_like(field), np.zeros_like(field)
    scales = (fineness**2).astype(np.float32)
    stiffness = 1.0
    for done in range(level.steps):
        products[0] = warped = moving.onto(fixed.affine, shape, field)
        np.multiply(warped, warped, out=products[1])
        np.multiply(warped, fixed.values, out=products[2])
        means = filtered(products, _BOX)
        if level.adaptive and not done:
            agreement = _agreement(_flat(own), _flat(means), weights)
            stiffness = agreement**-2
            if stiffness > _STIFFEST:
                break
        each_block(
            _correlation_gradient,
            _flat(own),
            warped.ravel(),
            _flat(means),
            weights,
            scales,
            same_contrast,
            _flat(force),
        )
        step = smoothed(force, level.step_sigma * stiffness**0.5 * fineness)
        longest = max(step.max(), -step.min())
        if longest < 1e-12:
            break
        np.copyto(products, field)
        each_block(_compose, _flat(field), _flat(step), f32(1 / longest), interior.ravel(), _flat(products))
        field = smoothed(products, level.field_sigma * stiffness * fineness)
    return field


def _agreement(fixed: Singles, means: Singles, weights: Singles) -> float:
    """The mean squared correlation of the boxes that show something.

    The arguments are as for `_correlation_gradient`.
    """
    variance, warped_variance = fixed[2] - fixed[1] ** 2, means[1] - means[0] ** 2
    squares = (means[2] - fixed[1] * means[0]) ** 2 / ((variance + _FLAT) * (warped_variance + _FLAT))
    counted = weights * (variance > 10 * _FLAT)
    return float((np.sum(counted * squares, dtype=float) + 1) / (counted.sum(dtype=float) + 1))


def _flat(stack: Singles) -> Singles:
    return stack.reshape(len(stack), -1)


@kernel(fastmath=True)
def _correlation_gradient(
    fixed: Singles,
    warped: Singles,
    means: Singles,
    weights: Singles,
    scales: Singles,
    same_contrast: bool,
    force: Singles,
    strides: tuple[Any, Any, Any],
    start: int,
    stop: int,
) -> None:
    """The gradient of each box's squared correlation for a move of its central voxel.

    `fixed` has the values, and the box means of them and their squares. `means` has those of the warped
    values, of their squares and of their products with the fixed ones.
    """
    first, count = unsigned(start), unsigned(stop - start)
    for offset in range(count):
        i = first + offset
        fixed_mean, warped_mean = fixed[1, i], means[0, i]
        fixed_variance = fixed[2, i] - fixed_mean * fixed_mean + _FLAT
        warped_variance = means[1, i] - warped_mean * warped_mean + _FLAT
        slope = (means[2, i] - fixed_mean * warped_mean) / warped_variance
        residual = (fixed[0, i] - fixed_mean) - slope * (warped[i] - warped_mean)
        gain = abs(slope) if same_contrast else slope
        force[2, i] = weights[i] * gain * residual / fixed_variance
    for axis in range(3):
        stride, scale = strides[axis], scales[axis]
        for offset in range(count):
            i = first + offset
            force[axis, i] = force[2, i] * scale * (warped[i + stride] - warped[i - stride])


@kernel(fastmath=True)
def _compose(
    field: Singles,
    step: Singles,
    scale: np.float32,
    interior: Singles,
    composed: Singles,
    strides: tuple[Any, Any, Any],
    start: int,
    stop: int,
) -> None:
    """The step, plus the field where it lands. That is within a voxel, so one-sided differences give it."""
    first, count = unsigned(start), unsigned(stop - start)
    for axis in range(3):
        part, target = field[axis], composed[axis]
        for offset in range(count):
            i = first + offset
            z, y, x = step[0, i], step[1, i], step[2, i]
            change = _change(part, i, strides[0], z) + _change(part, i, strides[1], y)
            change += _change(part, i, strides[2], x) + step[axis, i]
            stable = _LONGEST_STEP / (abs(z) + abs(y) + abs(x) + f32(1e-20))
            target[i] = part[i] + min(scale, stable) * interior[i] * change


@kernel(inline=True, fastmath=True)
def _change(values: Singles, at: Any, stride: Any, move: Any) -> Any:
    ahead, behind = values[at + stride] - values[at], values[at] - values[at - stride]
    return max(move, f32(0)) * ahead + min(move, f32(0)) * behind

"""Improve linear transforms by maximising mutual information, many starts at a time.

The fixed side is a sample of points with a class each: an atlas's label, or the bin of an image's value. The
moving side is a volume whose values are shared between two neighbouring bins, which makes the measure
differentiable (Thévenaz and Unser, IEEE Transactions on Image Processing 9, 2000). Each start climbs by BFGS
within a trust radius. Cost: points times starts times steps, whatever the size of the images.
"""

from itertools import combinations, permutations
from typing import Literal, NamedTuple

import numpy as np

from voxlearn.algorithms.arrays import Flags, Floats, Indices, Labels, Singles, unsigned
from voxlearn.algorithms.registration.pyramid import Volume, interpolate
from voxlearn.algorithms.simd import f32
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.threads import map_blocks

Kind = Literal["rigid", "affine"]

_BLOCK_LOOKUPS = 20_000
_PSEUDOCOUNT = 0.5  # Jeffreys' prior for a cell of the joint histogram
_UNKNOWN = -1e9  # a level that any share of is negative
_STEEPEST = f32(1e3)  # a slope beyond this leads to an unknown voxel
_SETTLED = 0.01  # of the first step's length


class Fits(NamedTuple):
    """Transforms from the fixed points to the moving volume, in mm, the best first."""

    matrices: Floats
    information: Floats
    """In nats, among the points that fall in the volume."""
    overlap: Floats
    """The share of the points that do."""

    @property
    def merit(self) -> Floats:
        """A small overlap can match well by chance, and a true one may be partial: the root is between."""
        return self.information * np.sqrt(self.overlap)


class MutualInformation:
    """Between the `classes` of `points`, which are rows of mm, and `moving`, whose values run from 0 to 1.

    Points count only where they fall among the `known` voxels of `moving`.
    """

    def __init__(
        self, points: Floats, classes: Indices, moving: Volume, bins: int, known: Flags | None = None
    ) -> None:
        self._points = np.ascontiguousarray(points, np.float32)
        self._classes = classes.astype(np.int32)
        self._levels = np.clip(moving.values, 0, 1 - 1e-4) * f32(bins - 1)
        if known is not None:
            self._levels[~known] = _UNKNOWN
        self._to_index = np.linalg.inv(moving.affine)
        self._table_shape = (int(classes.max()) + 2, bins)  # the last row holds the sums

    def maximise(self, starts: Floats, kind: Kind, reach: float, steps: int, stiffness: float = 0) -> Fits:
        """Climb from each of `starts` by at most `steps` steps, none longer than `reach` mm.

        `stiffness` is the cost, in nats, of the squared strain away from a start's shape.
        """
        motions = small_motions(self._points, kind)
        unstrained = np.linalg.inv(starts[:, :3, :3])

        def measure(matrices: Floats, which: Indices) -> tuple[Floats, Floats]:
            scores, slopes = self._measure(matrices)
            linear, undo = matrices[:, :3, :3], unstrained[which]
            stretch = linear @ undo
            strain = stretch.mT @ stretch - np.eye(3)
            slopes[:, :3, :3] -= stiffness * linear.mT @ stretch @ strain @ undo.mT
            return scores, np.einsum("kij,pij->kp", slopes, motions)

        matrices, active = starts.copy(), np.arange(len(starts))
        scores, slopes = measure(matrices, active)
        radii = np.full(len(starts), float(reach))
        inverse_hessians = np.eye(len(motions)) * (reach / _lengths(slopes))[:, None, None]
        for _ in range(steps):
            moves = np.einsum("kpq,kq->kp", inverse_hessians[active], slopes[active])
            moves *= np.minimum(1, radii[active] / _lengths(moves))[:, None]
            trials = matrices[active] @ cayley(np.einsum("kp,pij->kij", moves, motions))
            new_scores, new_slopes = measure(trials, active)
            inverse_hessians[active] = _bfgs(inverse_hessians[active], moves, slopes[active] - new_slopes)

            # The gain is judged by the slopes, since the score jumps as points enter and leave the volume.
            gained = np.einsum("kp,kp->k", moves, slopes[active] + new_slopes) > 0
            moved = active[gained]
            matrices[moved], scores[moved], slopes[moved] = (
                trials[gained],
                new_scores[gained],
                new_slopes[gained],
            )
            radii[active] = np.where(gained, np.minimum(1.5 * radii[active], reach), _lengths(moves) / 2)
            active = active[_lengths(moves) > _SETTLED * reach]
            if not len(active):
                break

        order = np.argsort(-Fits(matrices, *scores.T).merit, kind="stable")
        return Fits(matrices[order], *scores[order].T)

    def _measure(self, matrices: Floats) -> tuple[Floats, Floats]:
        """Information and overlap, and the former's slope for a small motion of the points."""
        to_index = self._to_index @ matrices
        scores, slopes = np.empty((len(matrices), 2)), np.zeros_like(matrices)
        count = len(self._points)

        def fill(start: int, stop: int) -> None:
            table, cells = np.empty(self._table_shape), np.empty((count, 4), np.float32)
            for k in range(start, stop):
                table.fill(0)
                found = _tally(self._points, self._classes, self._levels, to_index[k], table, cells)
                scores[k] = _information(self._points, self._classes, table, cells, slopes[k]), found / count

        map_blocks(fill, len(matrices), _BLOCK_LOOKUPS // count + 1)
        return scores, to_index.mT @ slopes


def rotation(axis: int, degrees: float) -> Floats:
    """The 3x3 matrix of a turn about one coordinate axis."""
    cross = np.cross(np.eye(3), np.eye(3)[axis])
    angle = np.radians(degrees)
    return np.eye(3) + np.sin(angle) * cross + (1 - np.cos(angle)) * cross @ cross


def small_motions(points: Floats | Singles, kind: Kind) -> Floats:
    """A basis of small motions as 4x4 matrices, each of which moves the points by 1 mm (root mean square)."""
    centre, spread = points.mean(axis=0, dtype=float), points.std(axis=0, dtype=float)
    axes = np.flatnonzero(spread > 1e-6 * spread.max()).tolist()  # a picture stays in its plane
    unit = np.eye(4)
    motions = [np.outer(unit[axis], unit[3]) for axis in axes]
    if kind == "rigid":
        for one, other in combinations(axes, 2):
            turn = np.outer(unit[one], unit[other]) - np.outer(unit[other], unit[one])
            motions.append(turn / np.hypot(spread[one], spread[other]))
    else:
        for one, other in [*permutations(axes, 2), *zip(axes, axes, strict=True)]:
            motions.append(np.outer(unit[one], unit[other]) / spread[other])
    basis = np.array(motions)
    basis[:, :3, 3] -= basis[:, :3, :3] @ centre
    return basis


def cayley(motions: Floats) -> Floats:
    """Finite transforms from small motions. A small turn gives an exact rotation."""
    return np.linalg.solve(np.eye(4) - motions / 2, np.eye(4) + motions / 2).astype(float)


def _lengths(rows: Floats) -> Floats:
    return np.sqrt(np.einsum("kp,kp->k", rows, rows)) + 1e-30


def _bfgs(inverses: Floats, moves: Floats, falls: Floats) -> Floats:
    """Update inverse Hessians from how far the slopes fell. Where they rose, the next step is longer."""
    curvature = np.einsum("kp,kp->k", moves, falls)
    concave = curvature > 0.05 * _lengths(moves) * _lengths(falls)
    scaled = (moves / np.where(concave, curvature, 1)[:, None])[:, :, None]
    projection = np.eye(moves.shape[1]) - scaled * falls[:, None, :]
    updated = projection @ inverses @ projection.mT + scaled * moves[:, None, :]
    return np.where(concave[:, None, None], updated, 2 * inverses)


@kernel(fastmath=True)
def _tally(
    points: Singles, classes: Labels, levels: Singles, to_index: Floats, table: Floats, cells: Singles
) -> int:
    """Fill the joint histogram, keep each point's level and its slopes, and count the points inside."""
    depth, height, width = levels.shape
    found = 0
    for i in range(len(points)):
        z, y, x = (
            _place(to_index, 0, points, i),
            _place(to_index, 1, points, i),
            _place(to_index, 2, points, i),
        )
        level, slope_z, slope_y, slope_x = interpolate(levels, z, y, x)
        is_inside = (min(z, y, x) >= -0.5) & (max(z - depth, y - height, x - width) <= -0.5)
        if is_inside & (min(level, _STEEPEST - abs(slope_z) - abs(slope_y) - abs(slope_x)) >= 0):
            row, below = unsigned(classes[i]), np.int64(level)
            table[row, unsigned(below)] += 1 - (level - below)
            table[row, unsigned(below + 1)] += level - below
            found += 1
        else:
            level = slope_z = slope_y = slope_x = f32(0)
        cells[i, 0], cells[i, 1], cells[i, 2], cells[i, 3] = slope_z, slope_y, slope_x, level
    return found


@kernel(inline=True, fastmath=True)
def _place(matrix: Floats, axis: int, points: Singles, i: int) -> np.float32:
    turned = matrix[axis, 0] * points[i, 0] + matrix[axis, 1] * points[i, 1] + matrix[axis, 2] * points[i, 2]
    return f32(turned + matrix[axis, 3])


@kernel(fastmath=True)
def _information(points: Singles, classes: Labels, table: Floats, cells: Singles, slopes: Floats) -> float:
    """The mutual information in `table`. Its slope for each entry of the matrix is added to `slopes`."""
    sums, bins = len(table) - 1, table.shape[1]
    total = 1e-9
    for row in range(sums):
        for column in range(bins):
            table[sums, column] += table[row, column]
            total += table[row, column]

    information = 0.0
    for row in range(sums):
        share = 1e-9
        for column in range(bins):
            share += table[row, column] / total
        for column in range(bins):
            count = table[row, column]
            prior = _PSEUDOCOUNT * sums
            table[row, column] = np.log((count / share + prior) / (table[sums, column] + prior)) / total
            information += count * table[row, column]

    for i in range(len(points)):
        own, below = unsigned(classes[i]), np.int64(cells[i, 3])
        gain = table[own, unsigned(below + 1)] - table[own, unsigned(below)]
        for axis in range(3):
            pull = gain * cells[i, axis]
            slopes[axis, 3] += pull
            for other in range(3):
                slopes[axis, other] += pull * points[i, other]
    return information

"""Convex hulls of a mask's mesh and of an outline, and the smallest box and ellipsoid round them."""

import numpy as np
from scipy.spatial import ConvexHull

from voxlearn.algorithms.arrays import Flags, Floats
from voxlearn.algorithms.radiomics.region import Integers, Mask, once_per_mask
from voxlearn.runtime.jit import kernel

_MOST_FACES = 48
_TOLERANCE = 1e-5
_MOST_STEPS = 20_000


@once_per_mask
def mesh_hull(mask: Mask) -> ConvexHull:
    """In mm. Qhull is given only those of the mesh's vertices that can be corners."""
    depth, height, width = mask.inside.shape
    half_steps = np.empty((12 * depth * height, 3))
    count = _outer_points(mask.inside.ravel(), height, width, mask.offsets, half_steps)
    return ConvexHull(half_steps[:count] @ mask.steps.T / 2)


def corners_of(hull: ConvexHull) -> Floats:
    """In a plane, they are in order round the hull."""
    return hull.points[hull.vertices]


def planar_diameters(mask: Mask) -> list[float]:
    """For each axis, the largest distance between two of the mesh's vertices in one plane across it."""
    vertices = []
    for axis in range(3):
        crossings = np.diff(mask.inside, axis=axis)
        places = np.unravel_index(np.flatnonzero(crossings), crossings.shape)
        vertices.append(2 * np.array(places) + (np.arange(3) == axis)[:, None])
    diameters, bounds = [], 2 * np.array(mask.inside.shape)
    for axis in range(3):
        half_steps = np.hstack(vertices)
        for order in ([axis, axis - 1, axis - 2], [axis, axis - 2, axis - 1]):  # only a line's ends can count
            keys = np.sort(np.ravel_multi_index(half_steps[order], bounds[order]))
            lines = keys // bounds[order[2]]
            ends = (np.diff(lines, prepend=-1) != 0) | (np.diff(lines, append=-1) != 0)
            half_steps = np.empty((3, np.count_nonzero(ends)), np.intp)
            half_steps[order] = np.unravel_index(keys[ends], bounds[order])
        starts = np.flatnonzero(np.diff(half_steps[axis])) + 1
        planes = np.split(half_steps * mask.spacing[:, None] / 2, starts, axis=1)
        diameters.append(max(diameter(*plane) for plane in planes))
    return diameters


@kernel(fastmath={"nnan", "nsz"})
def diameter(x: Floats, y: Floats, z: Floats) -> float:
    """The largest distance between two points. SciPy's `pdist` would hold all the distances in memory."""
    largest = 0.0
    for one in range(len(x)):
        for other in range(one):
            square = (x[one] - x[other]) ** 2 + (y[one] - y[other]) ** 2 + (z[one] - z[other]) ** 2
            largest = square if square > largest else largest
    return np.sqrt(largest)


@kernel
def _outer_points(mask: Flags, height: int, width: int, offsets: Integers, points: Floats) -> int:
    """The mesh's vertices round each voxel that ends a row and lies between no two others."""
    count = 0
    for line in range(len(mask) // width):
        for side in (1, -1):
            column = 0 if side == 1 else width - 1
            while 0 <= column < width and not mask[line * width + column]:
                column += side
            if not 0 <= column < width:
                break
            voxel, between = line * width + column, False
            for offset in offsets:
                between |= mask[voxel + offset] & mask[voxel - offset]
            for face in range(0 if between else 6):
                axis, sign = face // 2, 2 * (face % 2) - 1
                if not mask[voxel + sign * (height * width, width, 1)[axis]]:
                    points[count, 0], points[count, 1] = 2 * (line // height), 2 * (line % height)
                    points[count, 2] = 2 * column
                    points[count, axis] += sign
                    count += 1
    return count


def smallest_box(hull: ConvexHull) -> Floats:
    """The sides of the smallest box found that lies flat on one of the hull's largest faces or on an axis.

    The true minimum may touch only edges, and is then slightly smaller.
    """
    vertices, units = corners_of(hull), hull.equations[:, :3]
    a, b, c = hull.points[hull.simplices.T]
    areas = np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2
    _, firsts, faces = np.unique(units.round(9) + 0.0, axis=0, return_index=True, return_inverse=True)
    face_areas = np.bincount(faces, areas)
    large = face_areas >= np.sort(face_areas)[-_MOST_FACES:][0] * (1 - 1e-9)
    return min((_box_on(vertices, normal) for normal in [*np.eye(3), *units[firsts[large]]]), key=np.prod)


def _box_on(vertices: Floats, normal: Floats) -> Floats:
    """The smallest rectangle round a polygon has a side along one of its edges."""
    shadow = vertices @ np.linalg.svd(normal[None])[2][1:].T
    corners = corners_of(ConvexHull(shadow)) @ [1, 1j]
    edges = corners - np.roll(corners, 1)
    turned = corners * (np.abs(edges) / edges)[:, None]
    widths, heights = np.ptp(turned.real, axis=1), np.ptp(turned.imag, axis=1)
    best = (widths * heights).argmin()
    return np.array([widths[best], heights[best], np.ptp(vertices @ normal)])


def smallest_ellipsoid(vertices: Floats) -> Floats:
    """The semi-axes of the enclosing ellipsoid of least volume: Khachiyan's method with away steps."""
    points = vertices - vertices.mean(0)
    lifted = np.vstack([points.T / points.std(), np.ones(len(points))]).copy()
    weights = np.full(len(points), 1 / len(points))
    for _ in range(_MOST_STEPS):
        reach = np.einsum("ij,ij->j", np.linalg.inv(lifted * weights @ lifted.T) @ lifted, lifted)
        outermost, innermost = reach.argmax(), np.where(weights > 1e-15, reach, np.inf).argmin()
        if reach[outermost] < 4 * (1 + _TOLERANCE):
            break
        point = outermost if reach[outermost] - 4 > 4 - reach[innermost] else innermost
        step = max((reach[point] - 4) / (4 * (reach[point] - 1)), -weights[point] / (1 - weights[point]))
        weights *= 1 - step
        weights[point] += step
    return np.sqrt(3 * np.linalg.eigvalsh(np.cov(points.T, aweights=weights.clip(0), bias=True)))

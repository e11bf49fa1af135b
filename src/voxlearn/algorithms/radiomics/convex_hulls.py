"""The convex hull of a mask's mesh, its diameters, and the smallest box and ellipsoid round it."""

from typing import NamedTuple

import numpy as np

from voxlearn.algorithms.arrays import Flags, Floats
from voxlearn.algorithms.radiomics.mesh import area_scaling
from voxlearn.algorithms.radiomics.region import Integers, Mask, once_per_mask
from voxlearn.runtime.jit import kernel

_MOST_FACES = 48
_TOLERANCE = 1e-5
_MOST_STEPS = 20_000
_SEED_POINTS = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [-1, 0, 0]])
_SEED_FACES = ((0, 1, 2), (0, 3, 1), (1, 3, 2), (2, 3, 0))


class Hull(NamedTuple):
    """In mm. Some vertices may lie on an edge or a face."""

    vertices: Floats
    volume: float
    area: float


@once_per_mask
def mesh_hull(mask: Mask) -> Hull:
    """Grown one point at a time.

    The points lie on half steps of the grid, so every test of sides is exact. Qhull has to merge the many
    coplanar faces, which takes a fifth of a small region's time.
    """
    depth, height, width = shape = mask.inside.shape
    points = np.empty((4 + 12 * depth * height, 3))
    count = _outer_points(mask.inside.ravel(), height, width, mask.offsets, points[4:])
    points = points[: 4 + count]
    # Any voxel's own octahedron lies inside the hull. In a scattered order, few points are added in vain.
    points[:4] = 2 * np.array(np.unravel_index(int(mask.voxels[0]), shape)) + _SEED_POINTS
    points[4:] = points[4 + np.argsort(np.arange(count) * 0.6180339887 % 1)]
    faces, planes = np.empty((2 * len(points), 3), np.int64), np.empty((4, 2 * len(points)))
    faces[:4] = _SEED_FACES
    face_count = _grow_hull(points, faces, planes, np.empty((3 * len(faces), 2), np.int64))
    normals = planes[:3, :face_count].T @ area_scaling(mask.steps) / 8
    vertices = points[np.bincount(faces[:face_count].ravel()).nonzero()] @ mask.steps.T / 2
    volume = planes[3, :face_count].sum() / 48 * mask.voxel_size
    return Hull(vertices, volume, np.sqrt((normals**2).sum(1)).sum())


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
    """The mesh's vertices round each voxel that ends a row and lies between no two others.

    The vertex on a face is no corner if the voxel beyond it, or one of the four beside that, is inside.
    """
    count, steps = 0, (height * width, width, 1)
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
                beyond, one, other = voxel + sign * steps[axis], steps[axis - 1], steps[axis - 2]
                beside = mask[beyond - one] | mask[beyond + one] | mask[beyond - other] | mask[beyond + other]
                if not (mask[beyond] | beside):
                    points[count, 0], points[count, 1] = 2 * (line // height), 2 * (line % height)
                    points[count, 2] = 2 * column
                    points[count, axis] += sign
                    count += 1
    return count


@kernel
def _grow_hull(points: Floats, faces: Integers, planes: Floats, edges: Integers) -> int:
    """From the four faces of a first tetrahedron, replace those that each point sees by a cone."""
    a, b, c, level = planes[0], planes[1], planes[2], planes[3]
    count, placed = 4, 0
    for point in range(4, len(points) + 1):
        for face in range(placed, count):
            _set_plane(points, faces, planes, face)
        placed = count
        if point == len(points):
            break
        x, y, z = points[point, 0], points[point, 1], points[point, 2]
        seen = 0
        for face in range(count):
            seen += a[face] * x + b[face] * y + c[face] * z > level[face]
        edge_count, face = 0, count
        while edge_count < 3 * seen:
            face -= 1
            if a[face] * x + b[face] * y + c[face] * z > level[face]:
                count -= 1
                for corner in range(3):
                    edges[edge_count, 0], edges[edge_count, 1] = faces[face, corner], faces[face, corner - 1]
                    edge_count += 1
                for corner in range(3):
                    faces[face, corner] = faces[count, corner]
                a[face], b[face], c[face], level[face] = a[count], b[count], c[count], level[count]
        placed = count
        for edge in range(edge_count):
            end, start, shared = edges[edge, 0], edges[edge, 1], False
            for other in range(edge_count):
                shared |= (edges[other, 0] == start) & (edges[other, 1] == end)
            if not shared:
                faces[count, 0], faces[count, 1], faces[count, 2] = start, end, point
                count += 1
    return count


@kernel(inline=True)
def _set_plane(points: Floats, faces: Integers, planes: Floats, face: int) -> None:
    p, q, r = faces[face, 0], faces[face, 1], faces[face, 2]
    planes[3, face] = 0
    for axis in range(3):
        i, j = axis - 2, axis - 1
        normal = (points[q, i] - points[p, i]) * (points[r, j] - points[p, j])
        normal -= (points[q, j] - points[p, j]) * (points[r, i] - points[p, i])
        planes[axis, face] = normal
        planes[3, face] += normal * points[p, axis]


def smallest_box(vertices: Floats) -> Floats:
    """The sides of the smallest box found that lies flat on one of the hull's largest faces or on an axis.

    The true minimum may touch only edges, and is then slightly smaller.
    """
    from scipy.spatial import ConvexHull

    hull = ConvexHull(vertices)
    units = hull.equations[:, :3]
    a, b, c = hull.points[hull.simplices.T]
    areas = np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2
    _, firsts, faces = np.unique(units.round(9) + 0.0, axis=0, return_index=True, return_inverse=True)
    face_areas = np.bincount(faces, areas)
    large = face_areas >= np.sort(face_areas)[-_MOST_FACES:][0] * (1 - 1e-9)
    return min((_box_on(vertices, normal) for normal in [*np.eye(3), *units[firsts[large]]]), key=np.prod)


def _box_on(vertices: Floats, normal: Floats) -> Floats:
    """The smallest rectangle round a polygon has a side along one of its edges."""
    from scipy.spatial import ConvexHull

    shadow = vertices @ np.linalg.svd(normal[None])[2][1:].T
    corners = shadow[ConvexHull(shadow).vertices] @ [1, 1j]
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

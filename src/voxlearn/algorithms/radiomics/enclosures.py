"""The smallest box and ellipsoid round a convex hull. Both are iterative, and so among the slow features."""

import numpy as np

from voxlearn.algorithms.arrays import Floats
from voxlearn.algorithms.radiomics.hull import plane_hull

_MOST_FACES = 48
_TOLERANCE = 1e-5
_MOST_STEPS = 20_000


def smallest_box(vertices: Floats, normals: Floats) -> Floats:
    """The sides of the smallest box found that lies flat on one of the hull's largest faces or on an axis.

    The true minimum may touch only edges, and is then slightly smaller.
    """
    areas = np.linalg.norm(normals, axis=1)
    units = normals / areas[:, None]
    _, firsts, faces = np.unique(units.round(9) + 0.0, axis=0, return_index=True, return_inverse=True)
    face_areas = np.bincount(faces, areas)
    large = face_areas >= np.sort(face_areas)[-_MOST_FACES:][0] * (1 - 1e-9)
    return min((_box_on(vertices, normal) for normal in [*np.eye(3), *units[firsts[large]]]), key=np.prod)


def _box_on(vertices: Floats, normal: Floats) -> Floats:
    """The smallest rectangle round a polygon has a side along one of its edges."""
    shadow = vertices @ np.linalg.svd(normal[None])[2][1:].T
    corners = shadow[plane_hull(shadow)] @ [1, 1j]
    edges = corners - np.roll(corners, 1)
    edges = edges[edges != 0]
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

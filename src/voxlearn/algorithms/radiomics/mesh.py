"""The volume and area of a mask's marching-cubes mesh, without building the mesh.

On a binary mask, the piece of surface in a cube of eight voxels depends only on which of them are inside.
So one pass counts the cubes of each of the 256 kinds, and tables give their area and volume. The tables are
derived here from the rule that diagonal neighbours on a face stay apart. Where a piece can be cut into
triangles in several equally good ways, those are averaged, so a mirrored mask has the same mesh features.
"""

from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import pairwise
from math import hypot
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Floats
from voxlearn.algorithms.radiomics.region import Integers, Mask
from voxlearn.runtime.jit import kernel

Point = tuple[int, ...]
"""A place in the cube, in half steps."""
Triangle = tuple[Point, Point, Point]

# Corner c lies at (c >> 2, c >> 1 & 1, c & 1). Each face lists its corners anticlockwise from outside.
_FACES = ((0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3))
_DECIDING_CORNER = 6
_SQUARE_AREAS = np.array([0, 1, 1, 4, 1, 4, 2, 7, 1, 2, 4, 7, 4, 7, 7, 8]) / 8


def mesh_size(mask: Mask) -> tuple[float, float]:
    """The volume and surface area of the mesh."""
    counts = np.zeros(256, np.int64)
    _, height, width = mask.inside.shape
    _count_cubes(mask.inside.view(np.uint8).ravel(), height, width, np.empty(width, np.uint8), counts)
    volumes, areas = _cube_sizes(mask.steps.tobytes())
    return np.float64(counts @ volumes), np.float64(counts @ areas)


def oriented_mesh_size(mask: Mask) -> tuple[float, float]:
    """The volume and area of PyRadiomics' mesh, which depend on the order of the axes.

    Where one certain corner of a cube is inside, it takes the surface of the opposite kind of cube. That
    joins diagonal neighbours and leaves cracks, so the volume is summed as there: from the box's corner.
    """
    kinds = mask.inside.view(np.uint8)
    for axis in (2, 1, 0):
        along = np.moveaxis(kinds, axis, 0)
        kinds = np.moveaxis(along[:-1] | along[1:] << 2 ** (2 - axis), 0, axis)
    crossed = (kinds > 0) & (kinds < 255)
    places, kinds = np.argwhere(crossed), kinds[crossed]
    opposite = kinds >> _DECIDING_CORNER & 1
    kinds = np.where(opposite, ~kinds, kinds)
    owners, normals, centres = _triangles()
    sums = np.array([np.bincount(owners, part, 256) for part in (*normals.T, (normals * centres).sum(1))]).T
    fluxes = (sums[kinds, :3] * places).sum(1) + sums[kinds, 3]
    volume = np.where(opposite, -fluxes, fluxes).sum() / 3 * mask.voxel_size
    return volume, _cube_sizes(mask.steps.tobytes())[1][kinds].sum()


def area_scaling(steps: Floats) -> Floats:
    """The matrix that takes a triangle's area vector from voxels to mm²."""
    return _adjugate(steps.tobytes())


@lru_cache(maxsize=16)
def _adjugate(packed_steps: bytes) -> Floats:
    steps = np.frombuffer(packed_steps).reshape(3, 3)
    return np.linalg.det(steps) * np.linalg.inv(steps)


@lru_cache(maxsize=16)
def _cube_sizes(packed_steps: bytes) -> tuple[Floats, NDArray[Any]]:
    steps = np.frombuffer(packed_steps).reshape(3, 3)
    kinds, normals, centres = _triangles()
    # By the divergence theorem: the flux of height through the surface and through the top of the cube.
    volumes = np.bincount(kinds, normals[:, 0] * centres[:, 0], 256) + _SQUARE_AREAS[np.arange(256) >> 4]
    areas = np.bincount(kinds, np.linalg.norm(normals @ area_scaling(steps), axis=1), 256)
    return volumes * abs(np.linalg.det(steps)), areas


@cache
def _triangles() -> tuple[NDArray[np.intp], Floats, Floats]:
    """Each triangle's kind of cube, outward area vector times its weight, and centre."""
    rows = []
    for kind in range(256):
        for loop in _loops(kind):
            ways = _best_cuts(loop)[1]
            for triangle in (triangle for way in ways for triangle in way):
                centre = (sum(along) / 6 for along in zip(*triangle, strict=True))
                rows.append((kind, *(part / 8 / len(ways) for part in _normal(triangle)), *centre))
    table = np.array(rows)
    return table[:, 0].astype(np.intp), table[:, 1:4], table[:, 4:]


def _loops(kind: int) -> Iterator[tuple[Point, ...]]:
    """The closed lines in which the surface meets the cube's faces."""
    following = {}
    for face in _FACES:
        sides = [(a, b) for a, b in pairwise(face * 3) if kind >> a & 1 != kind >> b & 1]
        for entering, leaving in pairwise(sides):
            if kind >> entering[1] & 1:
                following[_midpoint(*entering)] = _midpoint(*leaving)
    while following:
        loop = [min(following)]
        while (point := following.pop(loop[-1])) != loop[0]:
            loop.append(point)
        yield tuple(loop)


@cache
def _best_cuts(loop: tuple[Point, ...]) -> tuple[float, list[list[Triangle]]]:
    """The ways to cut a loop into triangles that have the largest area, as the usual tables' cuts do."""
    if len(loop) < 3:
        return 0, [[]]
    options = []
    for apex in range(1, len(loop) - 1):
        triangle = (loop[0], loop[apex], loop[-1])
        (area, firsts), (more_area, seconds) = _best_cuts(loop[: apex + 1]), _best_cuts(loop[apex:])
        on_a_face = any(a == b == c != 1 for a, b, c in zip(*triangle, strict=True))
        area += more_area + (-1000 if on_a_face else hypot(*_normal(triangle)))
        options.append((area, [[*first, triangle, *second] for first in firsts for second in seconds]))
    largest = max(area for area, _ in options)
    return largest, [way for area, ways in options if area > largest - 1e-9 for way in ways]


def _midpoint(corner: int, other: int) -> Point:
    return tuple((corner >> shift & 1) + (other >> shift & 1) for shift in (2, 1, 0))


@cache
def _normal(triangle: Triangle) -> tuple[int, int, int]:
    u, v = ([b - a for a, b in zip(triangle[0], point, strict=True)] for point in triangle[1:])
    return u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]


@kernel
def _count_cubes(
    mask: NDArray[np.uint8], height: int, width: int, kinds: NDArray[np.uint8], counts: Integers
) -> None:
    """Cubes that wrap round the end of a row or slice lie in the border, and count as empty."""
    for start in range(0, len(mask) - (height + 1) * width, width):
        a, b = mask[start:], mask[start + width :]
        c, d = mask[start + height * width :], mask[start + (height + 1) * width :]
        for i in range(width):
            kinds[i] = a[i] | b[i] << 2 | c[i] << 4 | d[i] << 6
        full = 0
        for i in range(width - 1):
            kind = np.uint8(kinds[i] | kinds[i + 1] << 1)
            if 0 < kind < 255:
                counts[kind] += 1
            full += kind == 255
        counts[255] += full

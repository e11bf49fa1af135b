"""The voxels at a region's boundary, and the image along their normals."""

from typing import NamedTuple

import numpy as np

from voxlearn.algorithms.arrays import Flags, Floats
from voxlearn.algorithms.radiomics.region import (
    Indices,
    Integers,
    Mask,
    Pixels,
    moments,
    once_per_mask,
    padded,
    strides,
)
from voxlearn.runtime.jit import kernel

SECTORS = 27
FRONT, SIDES = [9, 10, 11], [12, 14]
"""The sectors of a picture that face up, and those that face left and right."""
_ENOUGH_VOXELS = 4096
_SECTOR_ROUNDING = 0.5 / np.sin(np.pi / 8)  # rounds a direction's parts to -1, 0 or 1 in equal eighths


class Boundary(NamedTuple):
    """One row for each voxel that has a face on the outside; of a large surface, an even sample."""

    places: Integers
    """Indices in `Mask.inside`."""
    radial: Floats
    """From the region's centre, in mm."""
    normals: Floats
    """Outward, in voxels per mm."""
    areas: Floats
    """In proportion to the surface that the voxel stands for."""
    sectors: Indices
    """The direction from the centre, as one of 8 in a picture or 26 in a volume."""


@once_per_mask
def find_boundary(mask: Mask) -> Boundary:
    offsets = strides(mask.inside.shape) * [not mask.flat, 1, 1]
    voxels = _exposed_voxels(mask.inside.ravel(), offsets[offsets > 0])
    places = np.empty((len(voxels), 3), np.int64)
    count = _thin_out(voxels, mask.inside.shape, _ENOUGH_VOXELS / len(voxels), places)
    radial, normals = np.empty((2, count, 3))
    boundary = Boundary(places[:count], radial, normals, np.empty(count), np.empty(count, np.uint64))
    _orient(mask.inside.ravel(), voxels, offsets, mask.spacing, boundary.normals, boundary.areas)
    _locate(boundary.places, mask.steps, moments(mask)[0], boundary.radial, boundary.sectors)
    return boundary


def profile_sums(mask: Mask, image: Pixels, depths: Floats, level: float) -> Floats:
    """By sector and depth in mm: the weight, sum and sum of squares of the image less `level`.

    `image` reaches equally far beyond `mask.inside` on both sides, and at least to the last depth.
    """
    boundary = find_boundary(mask)
    reach = (np.array(image.shape) - mask.inside.shape) // 2
    offsets = strides(image.shape)
    starts = (boundary.places + reach) @ offsets
    sums = np.zeros((SECTORS, len(depths), 3))
    inside = padded(mask.inside, reach).ravel()
    _sample(image.ravel(), inside, offsets, starts, boundary, depths, level, sums)
    return sums


def _exposed_voxels(inside: Flags, offsets: Integers) -> Integers:
    covered = inside.copy()
    for offset in offsets:
        covered[offset:] &= inside[:-offset]
        covered[:-offset] &= inside[offset:]
    return np.flatnonzero(inside != covered)


@kernel
def _thin_out(voxels: Integers, shape: tuple[int, ...], share: float, places: Integers) -> int:
    """Keep a share of the voxels by a hash of their distances from the middle, which mirroring preserves."""
    count = 0
    for voxel in voxels:
        line, column = voxel // shape[2], voxel % shape[2]
        place, mixed = (line // shape[1], line % shape[1], column), 0
        for axis in range(3):
            places[count, axis] = place[axis]
            mixed += abs(2 * place[axis] + 1 - shape[axis]) ** 3
        voxels[count] = voxel
        count += (mixed * 2654435769) & 0xFFFFFFFF < share * 2**32
    return count


@kernel
def _orient(
    mask: Flags, voxels: Integers, offsets: Integers, spacing: Floats, normals: Floats, areas: Floats
) -> None:
    """The normal is the mask's Sobel gradient, and the area that of the exposed faces, seen along it."""
    for index in range(len(areas)):
        voxel, a, b, c = voxels[index], 0, 0, 0
        for i in range(-1, 2):
            for j in range(-1, 2):
                for k in range(-1, 2):
                    weight = mask[np.uint64(voxel + i * offsets[0] + j * offsets[1] + k)] * (2 - abs(i))
                    weight *= (2 - abs(j)) * (2 - abs(k))
                    a, b, c = a - i * weight, b - j * weight, c - k * weight
        slope = (a / spacing[0], b / spacing[1], c / spacing[2])
        size = np.sqrt(slope[0] ** 2 + slope[1] ** 2 + slope[2] ** 2)
        areas[index] = 0
        for axis in range(3):
            normals[index, axis] = normal = slope[axis] / size / spacing[axis] if size else 0.0
            exposed = 2 - mask[np.uint64(voxel - offsets[axis])] - mask[np.uint64(voxel + offsets[axis])]
            areas[index] += exposed * abs(normal)


@kernel
def _locate(places: Integers, steps: Floats, centre: Floats, radial: Floats, sectors: Indices) -> None:
    for index in range(len(places)):
        square = 1e-300
        for axis in range(3):
            position = -centre[axis]
            for other in range(3):
                position += steps[axis, other] * places[index, other]
            radial[index, axis] = position
            square += position**2
        scale, sector = _SECTOR_ROUNDING / np.sqrt(square), 0.0
        for axis in range(3):
            sector = 3 * sector + np.rint(radial[index, axis] * scale) + 1
        sectors[index] = sector


@kernel
def _sample(
    image: Pixels,
    inside: Flags,
    offsets: Integers,
    starts: Integers,
    boundary: Boundary,
    depths: Floats,
    level: float,
    sums: Floats,
) -> None:
    """Samples that fall on the wrong side of the boundary, as across a narrow bay, are left out."""
    for index in range(len(starts)):
        area, sector = boundary.areas[index], boundary.sectors[index]
        if not area:
            continue
        a, b, c = boundary.normals[index, 0], boundary.normals[index, 1], boundary.normals[index, 2]
        to_face = 0.5 / max(abs(a), abs(b), abs(c))
        for place in range(len(depths)):
            along = to_face + depths[place]
            jump = np.rint(along * a) * offsets[0] + np.rint(along * b) * offsets[1] + np.rint(along * c)
            voxel = np.uint64(starts[index] + np.int64(jump))
            value = image[voxel] - level
            if inside[voxel] == (depths[place] < 0) and np.isfinite(value):
                sums[sector, place, 0] += area
                sums[sector, place, 1] += area * value
                sums[sector, place, 2] += area * value * value

"""IBSI's morphological features of a solid, and their counterparts for a flat region."""

import numpy as np
from scipy.special import elliprg

from voxlearn.algorithms.radiomics.enclosures import smallest_box, smallest_ellipsoid
from voxlearn.algorithms.radiomics.hull import diameter, mesh_hull, plane_hull
from voxlearn.algorithms.radiomics.mesh import area_scaling, mesh_size
from voxlearn.algorithms.radiomics.outline import enclosed_area, length, trace_outlines
from voxlearn.algorithms.radiomics.region import Floats, Region, Values


def solid_features(region: Region, *, slow: bool) -> Values:
    volume, area = mesh_size(region.mask, region.steps)
    hull = mesh_hull(region)
    least, minor, major = axes = _axis_lengths(region)
    extent = np.array(region.mask.shape) - 2
    box_area = 2 * extent.prod() * (np.sqrt((area_scaling(region.steps) ** 2).sum(1)) / extent).sum()
    enclosures = {
        "aabb": (extent.prod() * region.voxel_size, box_area),
        "aee": _ellipsoid_size(axes / 2),
        "conv_hull": (hull.volume, hull.area),
    }
    if slow:
        sides = smallest_box(hull.vertices, hull.normals)
        enclosures["ombb"] = sides.prod(), 2 * (sides.prod() / sides).sum()
        enclosures["mvee"] = _ellipsoid_size(smallest_ellipsoid(hull.vertices))
    sphericity = (36 * np.pi * volume**2) ** (1 / 3) / area
    return {
        "volume": volume,
        "vol_approx": region.size,
        "area_mesh": area,
        "av": area / volume,
        "comp_1": volume / np.sqrt(np.pi * area**3),
        "comp_2": sphericity**3,
        "sph_dispr": 1 / sphericity,
        "sphericity": sphericity,
        "asphericity": 1 / sphericity - 1,
        "com": _centre_of_mass_shift(region),
        "diam": diameter(hull.vertices),
        "pca_maj_axis": major,
        "pca_min_axis": minor,
        "pca_least_axis": least,
        "pca_elongation": minor / major,
        "pca_flatness": least / major,
        "integ_int": volume * region.mean,
        **{f"vol_dens_{name}": volume / size[0] for name, size in enclosures.items()},
        **{f"area_dens_{name}": area / size[1] for name, size in enclosures.items()},
    }


def flat_features(region: Region) -> Values:
    outlines = trace_outlines(region)
    area, perimeter = sum(map(enclosed_area, outlines)), sum(map(length, outlines))
    points = np.concatenate(outlines)
    hull = points[plane_hull(points)]
    _, minor, major = _axis_lengths(region)
    return {
        "area": area,
        "area_approx": region.size,
        "perimeter": perimeter,
        "perimeter_to_area": perimeter / area,
        "circularity": 4 * np.pi * area / perimeter**2,
        "com": _centre_of_mass_shift(region),
        "diam": diameter(hull),
        "pca_maj_axis": major,
        "pca_min_axis": minor,
        "pca_elongation": minor / major,
        "integ_int": area * region.mean,
        "extent": area / region.voxel_size / (region.mask.shape[1] - 2) / (region.mask.shape[2] - 2),
        "ellipse_fill": area / (np.pi * major * minor / 4),
        "solidity": area / abs(enclosed_area(hull)),
        "convexity": length(hull) / perimeter,
    }


def _axis_lengths(region: Region) -> Floats:
    """Four standard deviations along each principal axis, shortest first."""
    count = len(region.voxels)
    variances = np.linalg.eigvalsh(region.moments[1]) * count / max(count - 1, 1)
    return 4 * np.sqrt(variances * (variances > 1e-12 * variances[-1]) + 0.0)


def _ellipsoid_size(semi_axes: Floats) -> tuple[float, float]:
    """The area is the sum of IBSI's Legendre series, which is a few percent off the true one."""
    least, minor, major = semi_axes
    return 4 / 3 * np.pi * least * minor * major, 4 * np.pi * minor * elliprg(least**2, minor**2, major**2)


def _centre_of_mass_shift(region: Region) -> float:
    shift = region.weighted_moments(region.kept, region.values)[0] - region.moments[0]
    return float(np.sqrt(shift @ shift))

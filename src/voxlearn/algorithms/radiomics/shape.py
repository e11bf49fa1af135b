"""IBSI's morphological features of a solid, and their counterparts for a flat region."""

import numpy as np
from scipy.special import elliprg

from voxlearn.algorithms.arrays import Floats
from voxlearn.algorithms.radiomics.enclosures import smallest_box, smallest_ellipsoid
from voxlearn.algorithms.radiomics.hull import diameter, mesh_hull, plane_hull
from voxlearn.algorithms.radiomics.mesh import area_scaling, mesh_size
from voxlearn.algorithms.radiomics.outline import polygons, trace_outlines
from voxlearn.algorithms.radiomics.region import Mask, Region, moments, once_per_mask, position_sums
from voxlearn.algorithms.radiomics.types import Values


def shape_features(region: Region, *, slow: bool) -> Values:
    mask = region.mask
    values = _flat_features(mask) if mask.flat else _solid_features(mask)
    sums = position_sums(mask, region.kept, region.values)[0]
    shift = mask.steps @ sums[1:] / sums[0] - moments(mask)[0]
    size = values["area" if mask.flat else "volume"]
    values = values | {"com": np.sqrt(shift @ shift), "integ_int": size * region.mean}
    if slow:
        from voxlearn.algorithms.radiomics.autocorrelation import autocorrelation_features

        values |= autocorrelation_features(region) | ({} if mask.flat else _slow_densities(mask))
    return values


@once_per_mask
def _solid_features(mask: Mask) -> Values:
    (volume, area), hull, extent = mesh_size(mask), mesh_hull(mask), mask.extent
    least, minor, major = axes = _axis_lengths(mask)
    box_area = 2 * extent.prod() * (np.sqrt((area_scaling(mask.steps) ** 2).sum(1)) / extent).sum()
    sphericity = (36 * np.pi * volume**2) ** (1 / 3) / area
    return {
        "volume": volume,
        "vol_approx": mask.size,
        "area_mesh": area,
        "av": area / volume,
        "comp_1": volume / np.sqrt(np.pi * area**3),
        "comp_2": sphericity**3,
        "sph_dispr": 1 / sphericity,
        "sphericity": sphericity,
        "asphericity": 1 / sphericity - 1,
        "diam": diameter(*hull.vertices.T.copy()),
        "pca_maj_axis": major,
        "pca_min_axis": minor,
        "pca_least_axis": least,
        "pca_elongation": minor / major,
        "pca_flatness": least / major,
        **_densities(volume, area, "aabb", (extent.prod() * mask.voxel_size, box_area)),
        **_densities(volume, area, "aee", _ellipsoid_size(axes / 2)),
        **_densities(volume, area, "conv_hull", (hull.volume, hull.area)),
    }


@once_per_mask
def _slow_densities(mask: Mask) -> Values:
    (volume, area), hull = mesh_size(mask), mesh_hull(mask)
    sides = smallest_box(hull.vertices, hull.normals)
    box = sides.prod(), 2 * (sides.prod() / sides).sum()
    ellipsoid = _ellipsoid_size(smallest_ellipsoid(hull.vertices))
    return _densities(volume, area, "ombb", box) | _densities(volume, area, "mvee", ellipsoid)


def _densities(volume: float, area: float, name: str, enclosure: tuple[float, float]) -> Values:
    """The mesh's volume and area as shares of those of a shape that encloses it."""
    return {f"vol_dens_{name}": volume / enclosure[0], f"area_dens_{name}": area / enclosure[1]}


@once_per_mask
def _flat_features(mask: Mask) -> Values:
    points, _, areas, perimeter = trace_outlines(mask)
    area, corners = areas.sum(), points[plane_hull(points)]
    hull = polygons(corners, np.array([0, len(corners)]))
    _, minor, major = _axis_lengths(mask)
    return {
        "area": area,
        "area_approx": mask.size,
        "perimeter": perimeter,
        "perimeter_to_area": perimeter / area,
        "circularity": 4 * np.pi * area / perimeter**2,
        "diam": diameter(*np.vstack([corners.T, np.zeros(len(corners))]).copy()),
        "pca_maj_axis": major,
        "pca_min_axis": minor,
        "pca_elongation": minor / major,
        "extent": area / mask.voxel_size / mask.extent[1] / mask.extent[2],
        "ellipse_fill": area / (np.pi * major * minor / 4),
        "solidity": area / abs(hull.areas[0]),
        "convexity": hull.perimeter / perimeter,
    }


def _axis_lengths(mask: Mask) -> Floats:
    """Four standard deviations along each principal axis, shortest first."""
    count = len(mask.voxels)
    variances = np.linalg.eigvalsh(moments(mask)[1]) * count / max(count - 1, 1)
    return 4 * np.sqrt(variances * (variances > 1e-12 * variances[-1]) + 0.0)


def _ellipsoid_size(semi_axes: Floats) -> tuple[float, float]:
    """The area is the sum of IBSI's Legendre series, which is a few percent off the true one."""
    least, minor, major = semi_axes
    return 4 / 3 * np.pi * least * minor * major, 4 * np.pi * minor * elliprg(least**2, minor**2, major**2)

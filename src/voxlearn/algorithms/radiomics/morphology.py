"""IBSI's morphological features of a solid, and their counterparts for a flat region."""

import numpy as np
from scipy.special import elliprg

from voxlearn.algorithms.arrays import Floats
from voxlearn.algorithms.radiomics.convex_hulls import diameter, mesh_hull, smallest_box, smallest_ellipsoid
from voxlearn.algorithms.radiomics.mesh import area_scaling, mesh_size
from voxlearn.algorithms.radiomics.outline import curve_length, enclosed_area, hull_corners, trace_outlines
from voxlearn.algorithms.radiomics.region import Mask, Region, Values, moments, once_per_mask, position_sums
from voxlearn.runtime.memory import require_memory


def shape_features(region: Region, *, slow: bool) -> Values:
    mask = region.mask
    values = _flat_features(mask) if mask.flat else _solid_features(mask)
    sums = position_sums(mask, region.kept, region.values)[0]
    shift = mask.steps @ sums[1:] / sums[0] - moments(mask)[0]
    size = values["area" if mask.flat else "volume"]
    values = values | {"com": np.sqrt(shift @ shift), "integ_int": size * region.mean}
    if slow:
        values |= autocorrelation_features(region)
    if slow and not mask.flat:
        values |= _slow_densities(mask)
    return values


@once_per_mask
def _solid_features(mask: Mask) -> Values:
    (volume, area), hull, extent = mesh_size(mask), mesh_hull(mask), mask.extent
    least, minor, major = axes = _axis_lengths(mask)
    box_area = 2 * extent.prod() * (np.sqrt((area_scaling(mask.steps) ** 2).sum(1)) / extent).sum()
    return {
        **compactness(volume, area),
        "vol_approx": mask.size,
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


def compactness(volume: float, area: float) -> Values:
    """A mesh's size, and the features that follow from that alone."""
    sphericity = (36 * np.pi * volume**2) ** (1 / 3) / area
    return {
        "volume": volume,
        "area_mesh": area,
        "av": area / volume,
        "comp_1": volume / np.sqrt(np.pi * area**3),
        "comp_2": sphericity**3,
        "sph_dispr": 1 / sphericity,
        "sphericity": sphericity,
        "asphericity": 1 / sphericity - 1,
    }


@once_per_mask
def _slow_densities(mask: Mask) -> Values:
    (volume, area), hull = mesh_size(mask), mesh_hull(mask)
    sides = smallest_box(hull.vertices)
    box = sides.prod(), 2 * (sides.prod() / sides).sum()
    ellipsoid = _ellipsoid_size(smallest_ellipsoid(hull.vertices))
    return _densities(volume, area, "ombb", box) | _densities(volume, area, "mvee", ellipsoid)


def _densities(volume: float, area: float, name: str, enclosure: tuple[float, float]) -> Values:
    """The mesh's volume and area as shares of those of a shape that encloses it."""
    return {f"vol_dens_{name}": volume / enclosure[0], f"area_dens_{name}": area / enclosure[1]}


@once_per_mask
def _flat_features(mask: Mask) -> Values:
    outlines = trace_outlines(mask)
    area = sum(map(enclosed_area, outlines))
    perimeter = sum(map(curve_length, outlines))
    points = np.concatenate(outlines)
    corners = points[hull_corners(points)]
    _, minor, major = _axis_lengths(mask)
    return {
        "area": area,
        "area_approx": mask.size,
        "perimeter": perimeter,
        "perimeter_to_area": perimeter / area,
        "circularity": 4 * np.pi * area / perimeter**2,
        "diam": np.abs(corners - corners[:, None]).max(),
        "pca_maj_axis": major,
        "pca_min_axis": minor,
        "pca_elongation": minor / major,
        "extent": area / mask.voxel_size / mask.extent[1] / mask.extent[2],
        "ellipse_fill": area / (np.pi * major * minor / 4),
        "solidity": area / enclosed_area(corners),
        "convexity": curve_length(corners) / perimeter,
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


def autocorrelation_features(region: Region) -> Values:
    """Moran's I and Geary's C.

    Both sum over all pairs of voxels, weighted by inverse distance. Those sums are convolutions, so Fourier
    transforms give them exactly in n log n.
    """
    from scipy import fft

    mask, inner = region.mask, region.mask.extent.tolist()
    shape = [fft.next_fast_len(2 * length - 1, real=True) for length in inner]
    require_memory(
        40.0 * np.prod(shape), purpose="Moran's I", instead="Use `resample=`, or leave out `all=True`."
    )
    lags = np.ix_(*(fft.fftfreq(length, 1 / length) for length in shape))
    along_axes = (sum(step * lag for step, lag in zip(row, lags, strict=True) if step) for row in mask.steps)
    distances = np.sqrt(sum(along**2 for along in along_axes))
    distances[0, 0, 0] = np.inf
    spectrum = fft.rfftn(1 / distances)
    places = tuple(index - 1 for index in np.unravel_index(region.kept.view(np.int64), mask.inside.shape))

    def sum_over_others(values: Floats) -> Floats:
        volume = np.zeros(inner)
        volume[places] = values
        return fft.irfftn(fft.rfftn(volume, shape) * spectrum, shape)[places]

    gaps = region.values - region.values[0]
    gaps -= gaps.mean()
    nearness = sum_over_others(np.ones(len(gaps)))
    products = (gaps * sum_over_others(gaps)).sum()
    scale = nearness.sum() * (gaps**2).sum()
    return {
        "moran_i": len(gaps) * products / scale,
        "geary_c": (len(gaps) - 1) * ((gaps**2 * nearness).sum() - products) / scale,
    }

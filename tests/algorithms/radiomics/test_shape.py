from itertools import product

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import ConvexHull
from scipy.spatial.distance import pdist, squareform
from skimage.measure import find_contours, marching_cubes, mesh_surface_area

import voxlearn as vl
from voxlearn.algorithms.radiomics.convex_hulls import smallest_ellipsoid
from voxlearn.algorithms.radiomics.outline import enclosed_area, hull_corners

SPACING = (0.7, 1.1, 2.0)


def measure(mask, spacing, data=None, **options):
    image = vl.Image(mask * 1.0 if data is None else data, np.diag([*spacing, 1, 1][:4]))
    return vl.extract_features(image, mask, families="shape", **options).iloc[0]


def blobs(seed, shape, smoothing):
    return np.pad(ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), smoothing) > 0, 1)


@pytest.mark.parametrize("seed", range(6))
def test_the_hull_equals_qhulls(seed):
    mask = blobs(seed, (9, 14, 3 + 3 * seed), seed / 2)
    vertices = marching_cubes(mask, 0.5)[0].astype(float).round(1) * SPACING
    hull, row = ConvexHull(vertices), measure(mask, SPACING)
    assert row.morph_volume / row.morph_vol_dens_conv_hull == pytest.approx(hull.volume)
    assert row.morph_area_mesh / row.morph_area_dens_conv_hull == pytest.approx(hull.area)
    assert row.morph_diam == pytest.approx(pdist(vertices[hull.vertices]).max())


def test_the_mesh_is_marching_cubes():
    mask = blobs(0, (30, 30, 30), 3)
    vertices, faces, *_ = marching_cubes(mask, 0.5, spacing=SPACING)
    row = measure(mask, SPACING)
    assert row.morph_area_mesh == pytest.approx(mesh_surface_area(vertices, faces), rel=0.01)
    assert row.morph_volume == pytest.approx(abs(np.linalg.det(vertices[faces]).sum()) / 6, rel=0.01)
    assert measure(np.pad([[[True]]], 1), (1, 1, 1)).morph_volume == pytest.approx(1 / 6)


def test_every_kind_of_cube_is_the_same_when_mirrored_or_turned():
    mask = blobs(0, (16, 16, 16), 0)
    rows = [measure(turned, (1, 1, 1)) for turned in (mask, mask[::-1], mask.transpose(1, 2, 0), mask.T)]
    for row in rows[1:]:
        assert (row.morph_volume, row.morph_area_mesh) == pytest.approx(
            (rows[0].morph_volume, rows[0].morph_area_mesh)
        )


@pytest.mark.parametrize("smoothing", [0, 2])
def test_flat_shape_follows_marching_squares_round_holes_and_pieces(smoothing):
    mask = blobs(0, (40, 50), smoothing)
    outlines = [contour * SPACING[:2] for contour in find_contours(mask, 0.5)]
    hull, row = ConvexHull(np.concatenate(outlines)), measure(mask, SPACING[:2])
    assert row.morph_perimeter == pytest.approx(
        sum(np.hypot(*np.diff(line, axis=0).T).sum() for line in outlines)
    )
    area = sum(np.linalg.det(np.stack([line[:-1], line[1:]], 1)).sum() for line in outlines) / 2
    assert row.morph_area == pytest.approx(abs(area))
    assert row.morph_area / row.morph_solidity == pytest.approx(hull.volume)


TURN = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]


def test_the_smallest_box_finds_a_tilted_one():
    mask = (np.abs((np.indices((70, 70, 70)).T - 34.5) @ TURN) < [24, 16, 12]).all(-1)
    row = measure(mask, (1, 1, 1), all=True)
    assert row.morph_vol_dens_aabb < 0.5 < 0.9 < row.morph_vol_dens_ombb <= 1


def test_the_smallest_ellipsoid_round_a_box_is_root_three_times_as_long():
    corners = np.array(list(product((-1, 1), repeat=3)))
    points = np.vstack([corners, np.random.default_rng(0).uniform(-0.5, 1, (200, 3))]) * [2, 3, 7] @ TURN
    assert smallest_ellipsoid(points) == pytest.approx(3**0.5 * np.array([2, 3, 7]), rel=1e-3)


def test_spatial_autocorrelation_equals_the_sum_over_all_pairs():
    mask, data = blobs(0, (7, 8, 6), 1), np.random.default_rng(0).normal(size=(9, 10, 8)).cumsum(0)
    weights, gaps = squareform(1 / pdist(np.argwhere(mask) * SPACING)), data[mask] - data[mask].mean()
    row, scale = measure(mask, SPACING, data, all=True), weights.sum() * (gaps @ gaps)
    assert row.morph_moran_i == pytest.approx(len(gaps) * gaps @ weights @ gaps / scale)
    assert row.morph_geary_c == pytest.approx(
        (len(gaps) - 1) * (weights * (gaps - gaps[:, None]) ** 2).sum() / 2 / scale
    )


@pytest.mark.parametrize("on_a_grid", [False, True])
def test_the_corners_of_a_flat_hull_are_those_of_qhull(on_a_grid):
    """On a turned grid, many points lie on a side to within rounding."""
    points = np.random.default_rng(0).uniform(0, 9, (300, 2))
    curve = np.unique((points.round() if on_a_grid else points) @ [1, 1j]) * (0.6 + 0.8j)
    expected = ConvexHull(np.column_stack([curve.real, curve.imag]))
    corners = hull_corners(curve)
    assert sorted(corners) == sorted(expected.vertices)
    assert enclosed_area(curve[corners]) == pytest.approx(expected.volume)

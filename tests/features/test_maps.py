import numpy as np
import pytest

import voxlearn as vl
from voxlearn.algorithms.radiomics.cooccurrence import FORMULAS
from voxlearn.features.maps import feature_map

BINS = {"bin_width": 30, "bin_min": 0}


def brute_force(image, mask, radius, voxel, **options):
    """The features of the region that the ball round one voxel cuts from the mask."""
    offsets = (np.indices(image.shape).T - voxel) * image.spacing
    ball = (radius >= np.linalg.norm(offsets, axis=-1).T) & (mask.data > 0)
    return vl.extract_features(image, ball, **BINS, **options).iloc[0]


def check(image, mask, radius, names, **options):
    voxels = np.argwhere(mask.data)[:: np.count_nonzero(mask.data) // 7]
    rows = [brute_force(image, mask, radius, voxel, **options) for voxel in voxels]
    for name in names:
        values = feature_map(image, name, mask, radius=radius, **BINS).values.data
        assert np.isnan(values[mask.data == 0]).all()
        expected = [row[name] for row in rows]
        assert values[tuple(voxels.T)] == pytest.approx(expected, rel=1e-5, abs=1e-6, nan_ok=True), name


@pytest.mark.parametrize("aggregation", ["3D_avg", "3D_comb", "2_5D_avg"])
def test_cooccurrence_maps_equal_the_features_of_each_ball(lesion, aggregation):
    # The two normalised features divide by the bins of the whole mask, not of the ball.
    names = [f"cm_{tag}_{aggregation}" for tag in FORMULAS if not tag.endswith("_norm")]
    check(*lesion, 2.6, names, aggregation=aggregation)


def test_first_order_maps_equal_the_features_of_each_ball(lesion):
    names = ["stat_mean", "stat_kurt", "stat_median", "stat_min", "stat_rmad", "ih_entropy", "ih_mode"]
    check(*lesion, 3.1, names)
    check(lesion[0].with_data(lesion[0].data // 10 * 10), lesion[1], 6.1, names)


def test_a_picture_that_spans_several_tiles():
    image = vl.Image(np.random.default_rng(0).uniform(0, 255, (90, 400)))
    check(image, image.with_data(image.data > 20), 4, ["cm_joint_entr_2D_avg", "cm_corr_2D_avg", "stat_p90"])


@pytest.mark.parametrize("radius", [1, 1.5, 2.4])
@pytest.mark.parametrize("thin_axis", [0, 1, 2])
def test_a_mask_that_is_one_voxel_thick(thin_axis, radius):
    image = vl.Image(np.random.default_rng(0).uniform(0, 255, (7, 8, 9)), np.eye(4))
    mask = image.with_data(np.indices(image.shape)[thin_axis] == 3)
    check(image, mask, radius, ["cm_contrast_3D_avg", "cm_joint_entr_3D_avg", "stat_median"])


def test_a_voxel_that_is_alone_in_its_tile_finds_no_false_pair(monkeypatch):
    monkeypatch.setattr("voxlearn.features.maps._TILE_VOXELS", 1)  # tiles are then 6 slices by 6 rows
    mask = np.zeros((3, 9, 8), bool)
    mask[[2, 0, 0, 0, 0], [8, 6, 4, 2, 0], [0, 4, 4, 5, 7]] = True  # no two are neighbours
    image = vl.Image(np.random.default_rng(0).uniform(0, 255, mask.shape), np.diag([-1, -1, -1, 1]))
    assert np.isnan(feature_map(image, "cm_contrast", image.with_data(mask), radius=2.4).values.data).all()


def test_a_map_does_not_replace_the_folder_that_holds_its_mask(command, lesion, tmp_path):
    for image, name in ((lesion[0], "a.nii"), (lesion[0], "a.zarr"), (lesion[1], "a.zarr/labels/m.zarr")):
        vl.write_image(image, tmp_path / name)
    outcome = command("features", "a.nii", "a.zarr/labels/m.zarr", "--map", "stat_mean", "-o", "a.zarr")
    assert (outcome.status, (tmp_path / "a.zarr/labels/m.zarr").exists()) == (2, True)
    assert "m.zarr would be lost" in outcome.err


def test_flat_windows_have_no_correlation():
    data = np.full((12, 12), 7.0)
    data[0, 0] = 0
    result = feature_map(data, "cm_corr", "none", radius=2)
    assert np.isnan(result.values.data[4:]).all()
    assert "NaN" in result.notes[-1]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("cm_contrst", {}, "such as cm_contrast"),
        ("rlm_sre", {}, "no map"),
        ("cm_contrast", {"radius": 0.1}, "nearest voxel"),
        ("cm_contrast", {"radius": "2"}, "nearest voxel"),
        ("cm_contrast", {"resample": 2}, "image's grid"),
    ],
)
def test_bad_requests_are_named(lesion, name, options, message):
    with pytest.raises(vl.InputError, match=message):
        feature_map(lesion[0], name, lesion[1], **options)

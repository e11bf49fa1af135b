import json
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage, stats

import voxlearn as vl
from voxlearn.features.extract import measure_features
from voxlearn.features.feature_record import feature_record
from voxlearn.features.settings import FeatureSettings
from voxlearn.images.image import Provenance


def same(one, other, rtol=1e-9):
    pd.testing.assert_frame_equal(one, other, rtol=rtol, atol=1e-9)


def stored_as(image, order, flips):
    data, affine = image.data.transpose(order), image.affine[:, [*order, 3]]
    for axis in flips:
        data = np.flip(data, axis)
        affine[:, 3] += affine[:, axis] * (data.shape[axis] - 1)
        affine[:, axis] *= -1
    return vl.Image(data.copy(), affine)


def test_the_default_set_has_every_family_and_is_defined(lesion):
    table = vl.extract_features(*lesion)
    families = "morph loc stat ih ivh cm rlm szm dzm ngt ngl margin"
    assert " ".join(dict.fromkeys(name.split("_")[0] for name in table.columns[1:])) == families
    assert table.shape[1] > 160
    assert table.notna().all(axis=None)
    assert "morph_moran_i" not in table


def test_statistics_equal_scipys(lesion):
    row, values = vl.extract_features(*lesion).iloc[0], lesion[0].data[lesion[1].data > 0]
    shares = np.histogram(values, 32)[0] / len(values)
    expected = {
        "stat_std": values.std(),
        "stat_skew": stats.skew(values),
        "stat_kurt": stats.kurtosis(values),
        "stat_p10": np.percentile(values, 10),
        "stat_iqr": stats.iqr(values),
        "stat_smoothness": 1 - 1 / (1 + (values / np.ptp(values)).var()),
        "ih_entropy": stats.entropy(shares, base=2),
        "ih_uniformity": (shares**2).sum(),
    }
    assert row[list(expected)].to_dict() == pytest.approx(expected)


@pytest.mark.parametrize("options", [{"all": True}, {"resample": (1.1, 1.3), "interpolation": "cubic"}])
def test_the_stored_axis_order_changes_nothing(lesion, options):
    expected = vl.extract_features(*lesion, **options)
    for order, flips in zip(permutations(range(3)), [(0,), (1,), (2,), (0, 1), (), (0, 1, 2)], strict=True):
        same(vl.extract_features(stored_as(lesion[0], order, flips), lesion[1], **options), expected)


@pytest.mark.parametrize("axis", range(3))
def test_an_ellipsoid_and_its_mirror_image_resample_alike(axis):
    spacing = np.array([0.977, 0.977, 3])
    distance = np.linalg.norm((np.indices((70, 61, 20)).T - [30, 33, 9]) * spacing / [24, 17, 20], axis=-1).T
    data, affine = np.rint(200 * np.cos(4 * distance)), np.diag([*spacing, 1])
    tables = [
        vl.extract_features(vl.Image(turn(data), affine), turn(distance < 1), resample=2)
        for turn in (np.asarray, lambda array: np.flip(array, axis))
    ]
    same(*tables)


@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_the_default_binning_suits_any_units(lesion, factor):
    unitless = "^(ih|cm|rlm|szm|dzm|ngt|ngl|ivh_v|margin_(?!rim_mean|rim_diff))"
    for data in (lesion[0].data, np.rint(lesion[0].data / 8)):
        plain, scaled = (vl.extract_features(lesion[0].with_data(data * k), lesion[1]) for k in (1, factor))
        same(*(table.filter(regex=unitless) for table in (plain, scaled)))


def test_threads_do_not_change_a_byte():
    data = np.random.default_rng(0).normal(size=(40, 40, 40))
    for labels in (np.ones(data.shape, int), 1 + np.indices(data.shape)[0] // 20):
        outputs = []
        for count in (1, 4):
            with vl.use_threads(count):
                outputs.append(vl.extract_features(data, labels).to_numpy().tobytes())
        assert outputs[0] == outputs[1]


def test_a_bin_wider_than_the_range_is_refused():
    data = np.linspace(0.2, 0.9, 512).reshape(8, 8, 8)
    with pytest.raises(vl.InputError, match=r"0\.2 to 0\.9.*width 25"):
        vl.extract_features(data, data > 0, bin_width=25)


def test_very_fine_bins_use_occupied_levels_or_are_refused():
    data = np.random.default_rng(0).uniform(0, 60000, (30, 30, 30))
    with pytest.raises(vl.LimitError, match="grey levels"):
        vl.extract_features(data, data > 0, bin_width=0.5)
    with pytest.raises(vl.LimitError, match="Use wider bins"):
        vl.extract_features(data, data > 0, bin_width=1e-9)
    line = data[:1, 0]
    table = vl.extract_features(line, line > 0, bin_width=0.5, bin_min=0)
    assert table.cm_contrast_2D_avg.item() == pytest.approx(np.mean(np.diff(line // 0.5) ** 2))


def test_voxels_below_bin_min_go_to_the_first_bin(lesion):
    image, mask = lesion
    with pytest.warns(vl.VoxlearnWarning, match="below `bin_min=480`"):
        table = vl.extract_features(image, mask, bin_width=25, bin_min=480, families="texture")
    raised = image.with_data(np.maximum(image.data, 480))
    same(table, vl.extract_features(raised, mask, bin_width=25, bin_min=480, families="texture"))


@pytest.mark.parametrize(("interpolation", "order"), [("linear", 1), ("cubic", 3)])
def test_resampling_a_crop_equals_resampling_everything(lesion, interpolation, order):
    image, mask = lesion
    steps = 1.5 / np.array(image.spacing)
    axes = [
        np.clip((np.arange(count) - (count - 1) / 2) * step + (length - 1) / 2, 0, length - 1)
        for length, step, count in zip(image.shape, steps, np.ceil(image.shape / steps), strict=True)
    ]
    grid = np.meshgrid(*axes, indexing="ij")
    inside = ndimage.map_coordinates(mask.data.astype(float), grid, order=1, mode="nearest") >= 0.5 - 1e-9
    for data, finish in ((image.data, np.asarray), (np.rint(image.data), lambda x: np.rint(x.round(6)))):
        values = finish(ndimage.map_coordinates(data, grid, order=order, mode="mirror"))[inside]
        row = vl.extract_features(
            image.with_data(data), mask, resample=1.5, interpolation=interpolation
        ).iloc[0]
        assert (row.stat_mean, row.stat_max) == pytest.approx((values.mean(), values.max()), rel=1e-7)
        assert row.morph_vol_approx == pytest.approx(len(values) * 1.5**3)


@pytest.mark.parametrize("interpolation", ["linear", "cubic"])
def test_resampling_gives_a_constant_image_no_texture(lesion, interpolation):
    constant = lesion[0].with_data(np.full(lesion[0].shape, 0.1))
    row = vl.extract_features(constant, lesion[1], resample=0.7, interpolation=interpolation).iloc[0]
    assert (row.stat_mean, row.stat_range, row.cm_contrast_3D_avg) == (0.1, 0, 0)


@pytest.mark.parametrize("bin_count", [8, 2000])
def test_cooccurrence_equals_scikit_images_with_few_and_many_levels(bin_count):
    from skimage.feature import graycomatrix, graycoprops

    data = np.random.default_rng(0).integers(0, bin_count, (20, 24))
    row = vl.extract_features(data, "none", bin_width=1, bin_min=0, families="cm").iloc[0]
    used, ranks = np.unique(data, return_inverse=True)
    matrices = graycomatrix(ranks, [1], np.arange(4) * np.pi / 4, len(used), symmetric=True, normed=True)
    contrasts = np.einsum("ijda,ij->a", matrices, (used - used[:, None]) ** 2)
    assert row.cm_contrast_2D_avg == pytest.approx(contrasts.mean())
    assert row.cm_energy_2D_avg == pytest.approx(graycoprops(matrices, "ASM").mean())


def test_normalising_removes_the_scanners_gain(lesion):
    image, mask = lesion
    labels = mask.data.copy()
    labels[:2] = 7
    for options, shift in (
        ({"normalise": "zscore"}, 50),
        ({"normalise": "reference", "reference_label": 7}, 0),
    ):
        plain, other = (
            vl.extract_features(image.with_data(x), labels, **options)
            for x in (image.data, 3 * image.data + shift)
        )
        same(plain, other, 1e-6)
    assert plain.region.tolist() == [1]
    assert plain.stat_mean.item() == pytest.approx(image.data[labels == 1].mean() / image.data[:2].mean())
    same(vl.extract_features(image, labels == 1, normalise="reference", reference_mask=labels == 7), plain)


def test_regions_are_picked_merged_and_split():
    data = np.random.default_rng(0).normal(size=(20, 20))
    labels = np.zeros((20, 20), np.int32)
    labels[1:3, 1:3], labels[5:9, 5:9], labels[12:15, 12:15] = 2, 2, 2_000_000
    mask = vl.Image(labels, provenance=Provenance(label_names={2: "Core", 2_000_000: "rim"}))

    def rows(**options):
        table = vl.extract_features(data, mask, **options)
        return table.filter(regex="^(region|lesion|morph_area_approx)$").to_numpy().tolist()

    assert rows() == [[2, 20], [2_000_000, 9]]
    assert rows(region="core") == rows(region=2) == [[2, 20]]
    assert rows(region=["2+rim", "all", 2]) == [["2+rim", 29], ["all", 29], ["2", 20]]
    assert rows(split=True) == [[2, 1, 16], [2, 2, 4], [2_000_000, 1, 9]]
    with pytest.raises(vl.InputError, match=r"no region 3\. It has 2 Core, 2000000 rim"):
        rows(region=3)


def test_a_picture_or_single_slice_is_flat_and_colour_is_one_channel():
    rgb = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)
    mask = np.pad(np.ones((10, 20), bool), 5)
    table = vl.extract_features(vl.Image(rgb, multichannel=True, provenance=Provenance(colour=True)), mask)
    grey = np.floor(rgb @ [0.299, 0.587, 0.114] + 0.500001)
    same(table, vl.extract_features(grey, mask))
    same(table, vl.extract_features(grey[:, :, None], mask[:, :, None]))
    assert (table.morph_area.item(), table.margin_height_to_width.item()) == (199.5, 0.5)
    assert not table.filter(regex="volume|3D").size


def test_channels_get_suffixes_but_share_their_shape(lesion):
    image, mask = lesion
    table = vl.extract_features([image, image.with_data(2 * image.data)], mask)
    alone = vl.extract_features(image.with_data(2 * image.data), mask).iloc[0]
    second = table.filter(regex="_ch2$").iloc[0].rename(lambda name: name.removesuffix("_ch2"))
    assert second.to_dict() == alone[second.index].to_dict()
    assert list(table.filter(regex="^morph_(volume|com_)")) == [
        "morph_volume",
        "morph_com_ch1",
        "morph_com_ch2",
    ]


def test_a_sheared_grid_has_the_right_volume(lesion):
    affine = lesion[0].affine.copy()
    affine[1, 2] = 0.6
    sheared = vl.extract_features(vl.Image(lesion[0].data, affine), lesion[1].data)
    assert sheared.morph_volume.item() == pytest.approx(vl.extract_features(*lesion).morph_volume.item())


@pytest.mark.parametrize("options", [{}, {"resample": 1.2, "interpolation": "cubic"}])
def test_nan_voxels_are_left_out(lesion, options):
    image, mask = lesion
    data = image.data.copy()
    data[12, 16, 6] = data[0] = np.nan
    with pytest.warns(vl.VoxlearnWarning, match="NaN"):
        table = vl.extract_features(image.with_data(data), mask, **options)
    clean = vl.extract_features(image, mask, **options)
    assert table.notna().all(axis=None)
    assert table.morph_volume.item() == clean.morph_volume.item()
    assert table.stat_mean.item() == pytest.approx(clean.stat_mean.item(), rel=1e-3)


def test_what_is_undefined_is_nan_with_a_reason():
    mask = np.pad(np.ones((4, 4, 4), bool), 3)
    result = measure_features(np.full(mask.shape, 0.1), mask, bin_width=25)
    row = result.table.iloc[0]
    assert row[["stat_skew", "cm_corr_3D_avg", "cm_info_corr1_3D_avg", "margin_sharpness"]].isna().all()
    assert row[["stat_var", "cm_contrast_3D_avg", "ih_entropy"]].tolist() == [0, 0, 0]
    assert any("cm_corr_3D_avg" in note and "one grey level" in note for note in result.notes)


def test_an_emptied_region_is_nan_and_an_empty_mask_is_refused(lesion):
    image, mask = lesion
    labels = mask.data + 2 * (image.data == image.data.min())
    with pytest.warns(vl.VoxlearnWarning, match="`range=`.*region 2"):
        assert vl.extract_features(image, labels, range=(400, None)).stat_mean.isna().tolist() == [
            False,
            True,
        ]
    with pytest.raises(vl.InputError, match="no voxel"):
        vl.extract_features(image, mask, range=(-5, -1))
    with pytest.raises(vl.InputError, match="empty"):
        vl.extract_features(image, 0 * labels)


@given(
    arrays(np.uint8, array_shapes(min_dims=2, max_dims=3, max_side=5), elements=st.integers(0, 5)),
    st.booleans(),
)
def test_any_tiny_region_is_measured_without_infinities(data, resample):
    data.flat[0] = 3
    table = vl.extract_features(data, data // 2, all=True, resample=0.5 if resample else None)
    assert not np.isinf(table.to_numpy(float)).any()
    assert resample or table.stat_max.tolist() == [data[data // 2 == label].max() for label in table.region]


def test_a_float_mask_equals_an_integer_one(lesion):
    image, mask = lesion
    labels = mask.data * (1 + (image.data > 500))
    same(vl.extract_features(image, labels * 0.99999), vl.extract_features(image, labels))


def test_a_round_region_has_no_undefined_feature():
    mask = np.linalg.norm(np.indices((21, 21, 21)) - 10, axis=0) < 6
    data = np.random.default_rng(0).normal(size=mask.shape) + mask
    assert vl.extract_features(data, mask).notna().all(axis=None)
    assert vl.extract_features(data[10], mask[10]).notna().all(axis=None)


def test_a_scan_given_as_the_mask_is_refused(lesion):
    with pytest.raises(vl.InputError, match="looks like a scan"):
        vl.extract_features(lesion[1], lesion[0].data.astype(np.uint16))


def test_settings_survive_json_and_files(lesion, tmp_path):
    settings = FeatureSettings(
        bin_width=np.float32(5), range=(0, np.inf), resample=1, region=1, families="GLCM"
    )
    assert FeatureSettings.from_dict(json.loads(json.dumps(settings.to_dict()))) == settings
    vl.write_table(vl.extract_features(*lesion, settings=settings), tmp_path / "f.csv")
    record = feature_record(vl.read_table(tmp_path / "f.csv"))
    assert (record.settings, len(record.columns)) == (settings, 25)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bin_width": 25, "bin_count": 8}, "not both"),
        ({"bin_width": -1}, "above 0"),
        ({"bin_count": 2.5}, "whole number"),
        ({"bin_min": 0}, "Add `bin_width=`"),
        ({"range": (5, 1)}, "lower and then a higher"),
        ({"resample": (1, 1, 1, 1)}, "one, two or three"),
        ({"resample": 1e-4}, "larger spacing"),
        ({"resample": 100}, "leaves one voxel"),
        ({"families": "colour"}, "must be one of"),
        ({"settings": {"bin_with": 25}}, "A key of settings"),
        ({"binwidth": 25}, "bin_width"),
        ({"normalise": "reference"}, "needs a reference tissue"),
    ],
)
def test_bad_settings_are_named(lesion, options, message):
    with pytest.raises(vl.InputError, match=message):
        vl.extract_features(*lesion, **options)

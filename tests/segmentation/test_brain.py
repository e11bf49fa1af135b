import csv
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

import voxlearn as vl
from voxlearn.algorithms.tissue.bias_field import interleave_gains
from voxlearn.examples.demo_head import demo_head
from voxlearn.metrics import dice
from voxlearn.runtime.errors import MethodFailedError
from voxlearn.segmentation.brain import check_tissues


@pytest.fixture(scope="module")
def head():
    """The demo's head and its labels, at 2 mm."""
    return [
        vl.Image(image.data[::2, ::2, ::2], image.affine @ np.diag([2, 2, 2, 1])) for image in demo_head()
    ]


@pytest.fixture(scope="module")
def found(head):
    return vl.segment(head[0])


def volumes(result):
    """Of grey and white matter."""
    by_name = {row["name"]: row["volume_ml"] for row in result.rows()}
    return np.array([by_name["grey matter"], by_name["white matter"]])


def in_contrast(head, fluid, grey, white):
    """The same head with other values for its tissues."""
    scan, truth = head
    pure = ndimage.gaussian_filter(np.array([0, fluid, grey, white], float)[truth.data], 0.4)
    noise = np.random.default_rng(0).normal(0, 4, scan.shape)
    return scan.with_data(np.where(truth.data > 0, pure + noise, scan.data / 2))


def test_a_head_needs_no_mask(head, found):
    truth = head[1].data
    assert found.names == {1: "CSF", 2: "grey matter", 3: "white matter"}
    assert min(dice(truth, found.labels.data, label) for label in (2, 3)) > 0.89
    assert found.brain_volume_ml == pytest.approx(0.008 * np.count_nonzero(truth > 1), rel=0.03)
    assert found.brain_volume_ml == pytest.approx(volumes(found).sum())
    np.testing.assert_array_equal(found.brain_mask.data, found.labels.data > 0)
    probabilities = pickle.loads(pickle.dumps(found)).probabilities.data
    np.testing.assert_allclose(probabilities.sum(-1), found.brain_mask.data, atol=1e-5)


@pytest.mark.parametrize(
    ("means", "names"),
    [
        ((250, 120, 85), ["white matter", "grey matter", "CSF"]),
        ((20, 130, 100), ["CSF", "white matter", "grey matter"]),
    ],
    ids=["T2", "FLAIR"],
)
def test_tissues_are_named_in_any_contrast_and_numbered_by_their_means(head, means, names):
    result = vl.segment(in_contrast(head, *means))
    assert result.table["name"].tolist() == names
    assert result.table["mean"].is_monotonic_increasing
    grey = result.labels.data == 1 + names.index("grey matter")
    assert dice(head[1].data == 2, grey) > 0.88


def test_units_axis_order_and_threads_do_not_matter(head, found):
    scan = head[0]
    swap = np.array([[0, -1, 0, scan.shape[0] - 1], [0, 0, 1, 0], [1, 0, 0, 0], [0, 0, 0, 1]])
    turned = vl.Image(np.ascontiguousarray(scan.data[::-1].transpose(2, 0, 1)) * 2.0**-30, scan.affine @ swap)
    with vl.use_threads(1):
        labels = vl.segment(turned).labels.data
    np.testing.assert_array_equal(labels, found.labels.data[::-1].transpose(2, 0, 1))


def test_a_loose_mask_is_kept_but_its_bone_and_fat_are_no_tissue(head, found):
    loose = ndimage.binary_dilation(head[1].data > 0, iterations=5)
    result = vl.segment(head[0], loose)
    np.testing.assert_array_equal(result.labels.data > 0, loose)
    assert volumes(result) == pytest.approx(volumes(found), rel=0.03)


def test_a_mask_of_the_whole_head_gives_no_tissues(head):
    with pytest.warns(vl.VoxlearnWarning, match="far more than the brain"):
        assert not vl.segment(head[0], np.ones(head[0].shape, bool)).names


def test_a_hemisphere_has_tissues_and_a_smaller_region_has_classes(head, found):
    scan, truth = head
    left = np.indices(scan.shape)[0] < 49
    half = vl.segment(scan, left & (truth.data > 0))
    assert volumes(half) == pytest.approx(volumes(found) / 2, rel=0.05)
    assert not vl.segment(scan, truth.data == 3).names


def test_bright_lesions_count_as_white_matter(head):
    flair = in_contrast(head, 20, 130, 100)
    deep_white = ndimage.binary_erosion(head[1].data == 3, iterations=3)
    lesions = deep_white & (ndimage.gaussian_filter(np.random.default_rng(0).normal(size=flair.shape), 2) > 0)
    result = vl.segment(flair.with_data(np.where(lesions, 200, flair.data)))
    assert np.mean(result.voxels.to_image(result.fit.labels).data[lesions] == 2) > 0.95


@pytest.mark.parametrize("gap", [0, np.nan])
def test_a_channel_that_covers_only_part_of_the_brain_does_no_harm(head, found, gap):
    t2 = in_contrast(head, 250, 120, 85)
    t2.data[:, :, 60:] = gap
    assert volumes(vl.segment([head[0], t2])) == pytest.approx(volumes(found), rel=0.06)


@pytest.mark.parametrize("options", [{"method": "kmeans"}, {"classes": 4}])
def test_other_classes_are_of_the_brain_and_have_no_names(head, found, options):
    result = vl.segment(head[0], **options)
    np.testing.assert_array_equal(result.brain_mask.data, found.brain_mask.data)
    assert not result.names
    assert result.brain_volume_ml is None


@pytest.mark.parametrize(
    "options",
    [
        {"atlas": "none"},
        {"mask": "none"},
        {"method": "threshold", "classes": 2},
        {"method": "threshold", "thresholds": [50, 99]},
    ],
)
def test_the_whole_head_can_be_kept(head, options):
    result = vl.segment(head[0], **options)
    assert result.labels.data.all()
    with pytest.raises(vl.InputError, match="no brain mask"):
        _ = result.brain_mask


def test_a_brain_that_is_cut_short_is_said_to_be(head):
    with pytest.warns(vl.VoxlearnWarning, match="cuts through the brain"):
        vl.segment(vl.Image(head[0].data[:, :, :66], head[0].affine))


@pytest.mark.parametrize(
    ("found", "contrast", "fact"),
    [
        ((24, 176, 1107), 3, "14% of the brain's tissue"),
        ((300, 1510, 35), 3, "98% of the brain's tissue"),
        ((1000, 300, 200), 3, "67% of the brain came out as fluid"),
        ((900, 3500, 2600), 3, "6,100 mL"),
        ((200, 700, 500), 0.1, "look alike"),
    ],
)
def test_tissues_that_no_brain_has_are_a_failure(found, contrast, fact):
    with pytest.raises(MethodFailedError, match=fact):
        check_tissues("t1.nii", np.array(found, float), contrast)


def test_a_failed_head_exits_with_1_alone_and_in_a_cohort(command, head, tmp_path):
    vl.write_image(head[0], "good.nii")
    vl.write_image(in_contrast(head, 40, 120, 120), "flat.nii")
    alone = command("segment", "flat.nii", "-o", "labels.nii")
    assert alone.status == 1
    assert "flat.nii" in alone.err
    assert not (tmp_path / "labels.nii").exists()

    (tmp_path / "cases.csv").write_text("image\ngood.nii\nflat.nii\n")
    assert command("segment", "cases.csv", "-o", "out", "--brain-mask", "masks").status == 1
    table = pd.read_csv(next((tmp_path / "out").glob("*.csv")))
    assert table["brain_volume_ml"].notna().tolist() == [True, False]
    assert table["grey_matter_ml"][0] + table["white_matter_ml"][0] == pytest.approx(
        table["brain_volume_ml"][0]
    )
    assert [file.name for file in (tmp_path / "masks").glob("*.nii*")] == ["good_brain_mask.nii.gz"]


def test_the_step_between_interleaved_slices_is_found(head):
    stripes = np.resize([1.03, 1 / 1.03], head[0].shape[2])
    gains = interleave_gains(head[0].data * stripes, head[1].data > 0, 2)
    np.testing.assert_allclose(gains * stripes, 1, atol=0.003)


def test_against_experts_labels(data):
    folder = data / "brain" / "oasis"
    tissue_of = np.zeros(256, np.uint8)
    with (folder / "label_names.csv").open() as file:
        for row in csv.DictReader(file):
            if row["Class"] in ("GM", "WM"):
                tissue_of[int(row["Label Number"])] = 2 + (row["Class"] == "WM")
    structures = vl.read_image(folder / "1006_labels.nii.gz").data.astype(int)
    labels = vl.segment(folder / "1006_t1.nii.gz", folder / "1006_mask.nii.gz").labels.data
    assert dice(tissue_of[structures], labels, 2) > 0.93
    assert dice(tissue_of[structures], labels, 3) > 0.94
    thalamus, brainstem = np.isin(structures, (59, 60)), structures == 35
    assert np.mean(labels[thalamus] == 2) > 0.8
    assert np.mean(labels[brainstem] == 3) > 0.75


@pytest.mark.parametrize("stripped", [False, True])
def test_an_outline_that_holds_the_skull_adds_no_tissue(data, stripped):
    scan = vl.read_image(data / "heads/oasis/1008_t1.nii.gz")
    brain = vl.read_image(data / "heads/oasis/1008_labels.nii.gz").data > 0
    loose = ndimage.distance_transform_edt(~brain, scan.spacing) <= 12
    found = vl.segment(scan.with_data(scan.data * loose)) if stripped else vl.segment(scan, loose)
    assert volumes(found) == pytest.approx(volumes(vl.segment(scan)), rel=0.02)


def test_a_strong_bias_field_does_not_hide_the_fluid(data):
    scan = vl.read_image(data / "heads/oasis/1007_t1.nii.gz")
    positions = np.einsum("ij,j...->i...", scan.affine[:3, :3], np.indices(scan.shape))
    biased = scan.with_data(scan.data * np.exp(positions[1] / 170 + positions[2] / 250))
    plain, found = (vl.segment(image).table["volume_ml"].to_numpy() for image in (scan, biased))
    assert found[0] > plain[0] / 2
    assert found[1:] == pytest.approx(plain[1:], rel=0.07)


@pytest.mark.parametrize("patient", ["patient01", "patient12"])
def test_clinical_heads_agree_across_visits_and_channels(data, patient):
    folder = data / "heads" / "clinical" / patient
    first, second = (volumes(vl.segment(folder / f"study{visit}_T1W.nii.gz")) for visit in (1, 2))
    assert 0.45 < first[0] / first.sum() < 0.68
    assert second == pytest.approx(first, rel=0.05)
    channels = [folder / f"study1_{name}.nii.gz" for name in ("T1W", "T2W", "FLAIR")]
    assert volumes(vl.segment(channels, align=True)) == pytest.approx(first, rel=0.1)


@pytest.mark.parametrize("atlas", ["auto", "none"])
def test_real_vessels_and_bone_capture_no_class(data, atlas):
    clinical = data / "heads" / "clinical" / "patient01"
    with_bone = clinical / "study1_T1W.nii.gz", clinical / "study1_T1W_mask.nii.gz"
    for scan, mask in (with_bone, (data / "brain" / "mslesseg_p39" / "T1.nii.gz", None)):
        _, grey, white = vl.segment(scan, mask, atlas=atlas).table["voxels"]
        assert 0.35 < grey / (grey + white) < 0.68

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.distance import cdist
from sklearn.metrics import f1_score, jaccard_score

import voxlearn as vl
from voxlearn.metrics import dice, jaccard

SHEARED = np.array([[0.8, 0, 0, 3], [0, 1.1, 0.6, -7], [0, 0, 2.5, 1], [0, 0, 0, 1]])


def blobs(shape, seed):
    smooth = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 3)
    return np.digitize(smooth, np.quantile(smooth, [0.4, 0.7, 0.93])).astype(np.uint8)


@pytest.mark.parametrize("shape", [(22, 25, 14), (60, 70)])
@pytest.mark.parametrize("affine", [SHEARED, np.diag([0.8, 1.1, 2.5, 1])])
def test_scores_equal_brute_force(shape, affine):
    found, true = blobs(shape, 0), blobs(shape, 1)
    steps = affine[:3, : len(shape)]
    for row in vl.compare(vl.Image(found, affine), vl.Image(true, affine)).rows():
        first, second = found == row["label"], true == row["label"]
        assert row["dice"] == pytest.approx(f1_score(second.ravel(), first.ravel()))
        assert row["jaccard"] == pytest.approx(jaccard_score(second.ravel(), first.ravel()))
        assert dice(true, found, row["label"]) == pytest.approx(row["dice"])
        assert jaccard(second.ravel(), first.ravel()) == pytest.approx(row["jaccard"])
        between = cdist(
            *(np.argwhere(part & ~ndimage.binary_erosion(part)) @ steps.T for part in (first, second))
        )
        distances = np.concatenate([between.min(0), between.min(1)])
        assert row["hd95_mm"] == pytest.approx(np.percentile(distances, 95))
        assert row["mean_surface_distance_mm"] == pytest.approx(distances.mean())
        if len(shape) == 3:
            assert row["volume_difference_ml"] == pytest.approx((first.sum() - second.sum()) * 2.2e-3)


@pytest.mark.parametrize("order", ["C", "F"])
def test_many_large_labels_in_a_corner_equal_scipy(order):
    true = np.zeros((50, 44, 40), np.int64, order=order)
    true[:30, :24, 5:23] = 2**40 + np.arange(120).reshape(10, 4, 3).repeat(3, 0).repeat(6, 1).repeat(6, 2)
    found = np.roll(true, (1, 9), (0, 1))
    for row in vl.compare(found, true, pairing={1: 1}).rows()[::17]:
        first, second = (
            part & ~ndimage.binary_erosion(part) for part in (found == row["label"], true == row["label"])
        )
        edt = ndimage.distance_transform_edt
        distances = np.concatenate([edt(~first)[second], edt(~second)[first]])
        assert row["hd95_mm"] == pytest.approx(np.percentile(distances, 95))
        assert row["mean_surface_distance_mm"] == pytest.approx(distances.mean())


def test_dice_refuses_arrays_of_different_shapes():
    with pytest.raises(vl.InputError, match="one shape"):
        dice(np.ones((2, 3, 4, 5)), np.ones((2, 3, 5, 4)))


def test_single_voxels_far_apart():
    found, true = np.zeros((2, 40, 40, 40), np.uint8)
    found[0, 0, 0] = true[12, 24, 36] = 1
    assert vl.compare(found, true).rows()[0]["hd95_mm"] == pytest.approx(np.linalg.norm([12, 24, 36]))
    assert vl.compare(np.ones((1, 1)), np.ones((1, 1))).rows()[0]["hd95_mm"] == 0


@pytest.mark.parametrize(("source", "words"), [("cases.csv", "run_cohort"), (np.eye(3), "true labels")])
def test_a_missing_truth_is_explained(source, words):
    with pytest.raises(vl.InputError, match=words):
        vl.compare(source)


def test_reversed_classes_are_noticed_and_can_be_paired(command):
    true = blobs((20, 20, 20), 0)
    vl.write_image(true, "truth.nii")
    vl.write_image(np.array([0, 3, 2, 1], np.uint8)[true], "labels.nii")

    answer = command("compare", "labels.nii", "truth.nii", "--json").json
    assert [row["dice"] for row in answer["classes"]] == [0, 1, 0]
    assert [row["dice"] for row in answer["better_pairing"]["classes"]] == [1, 1, 1]
    assert "--map 1:3 3:1" in answer["warnings"][0]

    paired = command("compare", "labels.nii", "truth.nii", "--map", "1:3", "3:1", "--json").json
    assert (paired["mean_dice"], paired["warnings"]) == (1, [])
    assert command("compare", "labels.nii", "truth.nii", "--map", "one:3").status == 2


def test_what_is_undefined_is_not_zero():
    true = blobs((20, 20, 20), 0)
    result = vl.compare(np.where(true == 3, 0, true), true)
    assert result.rows()[2]["dice"] == 0
    assert np.isnan(result.rows()[2]["hd95_mm"])
    assert "Class 3 is missing" in result.notes[0]
    assert np.isnan(dice([0, 0], [0, 0]))

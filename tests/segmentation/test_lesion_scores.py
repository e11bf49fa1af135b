"""`anomalies`, `teach` and `segment` on heads with lesions."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

import voxlearn as vl
from voxlearn.examples.demo_head import demo_head
from voxlearn.metrics import dice

STORED_MODEL = Path(__file__).parents[1] / "models" / "fixtures" / "voxel_head.vxl"
CENTRES = np.array([[26, -12, 34], [-26, -36, 34], [-22, 24, 16]])  # in MNI space, deep in white matter
# Fluid, grey and white matter, and lesions.
FLAIR, T1, T2 = (30, 120, 100, 160), (40, 110, 160, 110), (220, 130, 100, 170)


@cache
def template():
    return [vl.Image(part.data[::2, ::2, ::2], part.affine @ np.diag([2, 2, 2, 1])) for part in demo_head()]


def patient(radius, levels=FLAIR, seed=0):
    """A head with its skull and a bias field, and its three round lesions."""
    scan, tissues = template()
    places = np.moveaxis(np.indices(scan.shape), 0, -1) @ scan.affine[:3, :3].T + scan.affine[:3, 3]
    lesions = np.any([np.linalg.norm(places - centre, axis=-1) < radius for centre in CENTRES], axis=0)
    pure = ndimage.gaussian_filter(np.array([0.0, *levels])[np.where(lesions, 4, tissues.data)], 0.4)
    pure *= np.linspace(0.8, 1.2, scan.shape[1])[:, None]
    pure += np.random.default_rng(seed).normal(0, 5, scan.shape)
    return scan.with_data(np.where(tissues.data > 0, pure, scan.data / 2)), scan.with_data(
        lesions * np.uint8(1)
    )


def test_lesions_are_found_where_they_lie_and_the_scalp_is_not():
    flair, lesions = patient(5)
    result = vl.anomalies(flair)
    assert dice(result.mask.data, lesions.data) > 0.8
    centroids = result.table.sort_values("y_mm")[["x_mm", "y_mm", "z_mm"]].to_numpy()
    np.testing.assert_allclose(centroids, CENTRES[[1, 0, 2]], atol=1.5)
    assert vl.anomalies(flair, atlas="none").voxels.count > 1.3 * result.voxels.count


@pytest.mark.parametrize("levels", [FLAIR, T1, T2])
def test_a_healthy_head_is_left_alone(levels):
    assert vl.anomalies(patient(0, levels)[0]).summary()["volume_ml"] < 0.3


def test_an_island_is_found_and_an_equally_bright_fold_of_the_cortex_is_not():
    """Both lie where the atlas is sure of white matter, and neither is brighter than the cortex."""
    flair, tissues = patient(0, (30, 135, 100, 100))[0], template()[1].data
    island, fold = np.zeros((2, *flair.shape), bool)
    to_indices = np.linalg.inv(flair.affine)[:3]
    x, y, z = np.rint(to_indices @ [26, -12, 34, 1]).astype(int)
    left = round(to_indices[0] @ [-26, -12, 34, 1])
    island[x - 1 : x + 2, y - 1 : y + 2, z - 1 : z + 2] = True
    fold[left - 1 : left + 2, y - 1 : y + 2, z - 1 :] = True
    fold &= tissues > 0
    found = vl.anomalies(flair.with_data(np.where(island | fold, 131, flair.data))).mask.data
    assert found[island].all()
    assert not found[fold].any()


def test_the_order_of_channels_units_and_storage_do_not_matter():
    (flair, lesions), (t1, _) = patient(5), patient(5, T1, seed=1)
    found = vl.anomalies([flair, t1], direction="bright").mask.data
    assert dice(found, lesions.data) > 0.8
    assert dice(vl.anomalies([t1, flair]).mask.data, found) > 0.9
    turned = [vl.Image(1e-3 * scan.data.T, scan.affine[:, [2, 1, 0, 3]]) for scan in (flair, t1)]
    assert dice(vl.anomalies(turned, direction="bright").mask.data.T, found) > 0.98


@pytest.mark.parametrize("name", ["mslesseg_p39", "ms_patient26"])
def test_small_lesions_of_a_real_patient_are_found(data, name):
    folder = data / "brain" / name
    found = vl.anomalies([folder / "FLAIR.nii.gz", folder / "T1.nii.gz"], direction="bright").mask
    scores = vl.compare(found, folder / "lesion_mask.nii.gz", objects=True, overlap="lesion")
    assert scores.objects.totals()["f1"] > 0.7
    assert dice(found, folder / "lesion_mask.nii.gz") > 0.7


def test_given_lesions_count_as_white_matter_and_are_reported_apart(command):
    t1, lesions = patient(8, T1)
    inside = lesions.data > 0
    assert (vl.segment(t1).labels.data[inside] == 3).mean() < 0.5
    result = vl.segment(t1, lesions=lesions)
    assert (result.labels.data[inside] == 3).all()
    assert (result.probabilities.data[inside] == [0, 0, 1]).all()

    vl.write_image(t1, "t1.nii")
    vl.write_image(lesions, "found.nii")
    Path("cases.csv").write_text("image,found\nt1.nii,found.nii\n")
    command("segment", "cases.csv", "--lesions", "found", "-o", "out")
    assert pd.read_csv("out/results.csv")["lesion_ml"][0] == pytest.approx(0.008 * inside.sum())


def test_lesions_need_a_brain():
    with pytest.raises(vl.InputError, match="lesions="):
        vl.segment(np.arange(400.0).reshape(20, 20), lesions=np.eye(20))


def taught(folder, radii, **options):
    for number, radius in enumerate(radii):
        for image, name in zip(patient(radius, seed=number), ("image", "labels"), strict=True):
            vl.write_image(image, folder / f"{name}{number}.nii")
    rows = "".join(f"image{number}.nii,labels{number}.nii\n" for number in range(len(radii)))
    (folder / "cases.csv").write_text("image,labels\n" + rows)
    return vl.teach(folder / "cases.csv", background=True, trees=5, scales=(2, 4), **options)


def test_a_model_carries_over_to_another_load_and_each_patient_counts_alike(tmp_path):
    teaching, (flair, lesions) = taught(tmp_path, (7, 10)), patient(4, seed=9)
    assert teaching.mean_dice == pytest.approx(np.mean([row["dice_1"] for row in teaching.cases]))
    teaching.model.save(tmp_path / "model.vxl")
    found = dice(vl.segment(flair, model=tmp_path / "model.vxl").labels.data, lesions.data)
    assert found >= dice(vl.anomalies(flair).mask.data, lesions.data) > 0.7


def test_marks_on_the_scalp_keep_the_whole_head():
    scan, tissues = template()
    marks = np.where(tissues.data > 0, 1, 2 * (scan.data > 150))
    assert not vl.teach(scan, scan.with_data(marks), classifier="bayes").model.recipe.atlas


def test_the_stored_model_of_heads_finds_lesions_inside_any_mask_and_refuses_other_scans():
    """It was taught to outline lesions 2 mm too wide, which takes more features than the anomalies."""
    flair, lesions = patient(5, seed=9)[0], patient(7)[1]
    found = vl.segment(flair, model=STORED_MODEL).labels.data
    assert dice(found, lesions.data) > 0.8
    part = ndimage.binary_dilation(lesions.data, iterations=3)
    part[: len(part) // 2] = False
    limited = vl.segment(flair, flair.with_data(part), model=STORED_MODEL).labels.data
    assert np.array_equal(limited, found * part)
    with pytest.raises(vl.InputError, match="no head"):
        vl.segment(np.random.default_rng(0).random((20, 20, 20)), model=STORED_MODEL)

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import voxlearn as vl
from voxlearn.algorithms.intensity_outliers import find_findings
from voxlearn.metrics.overlap import dice


def ball(shape, centre, radius):
    return np.linalg.norm(np.moveaxis(np.indices(shape), 0, -1) - centre, axis=-1) < radius


def organ(shape=(48, 48, 48), tissues=(100, 130), seed=0):
    """Two tissues in stripes, with noise."""
    stripes = np.indices(shape)[0] // 4 % 2
    return np.take(tissues, stripes) + np.random.default_rng(seed).normal(0, 6, shape)


def test_lesions_of_two_patients_are_found(data):
    scores = []
    for patient in ("ms_patient19", "ms_patient26"):
        folder = data / "brain" / patient
        result = vl.anomalies(folder / "FLAIR.nii.gz", direction="bright")
        scores.append(dice(result.mask.data > 0, vl.read_image(folder / "lesion_mask.nii.gz").data > 0))
    assert min(scores) > 0.65


@pytest.mark.parametrize("direction", ["bright", "dark"])
def test_a_healthy_brain_is_left_alone(data, direction):
    folder = data / "brain" / "brainweb"
    result = vl.anomalies(folder / "t1.nii.gz", folder / "mask.nii.gz", direction=direction)
    assert result.summary()["fraction"] < 0.002


@pytest.mark.parametrize("shape", [(48, 48, 48), (200, 200)])
def test_findings_are_ranked_outlined_and_chosen_by_direction(shape):
    bright, dark = ball(shape, 14, 5), ball(shape, 33, 6)
    image = organ(shape)
    image[bright], image[dark] = 400, 50
    labels = vl.anomalies(image).labels.data
    assert labels.max() == 2
    assert min(dice(labels == 1, bright), dice(labels == 2, dark)) > 0.85
    assert dice(vl.anomalies(image, direction="bright").mask.data > 0, bright) > 0.85
    assert dice(vl.anomalies(image, direction="dark").mask.data > 0, dark) > 0.85


def test_a_large_lesion_does_not_pass_for_healthy():
    image, lesion = organ(), ball((48, 48, 48), 20, 15)
    image[lesion] = 175 + np.random.default_rng(1).normal(0, 6, lesion.sum())
    assert dice(vl.anomalies(image).mask.data > 0, lesion) > 0.9


def test_usual_values_in_an_unusual_combination_are_found():
    first, second, lesion = organ(), organ(tissues=(200, 120), seed=1), ball((48, 48, 48), 20, 6)
    first[lesion], second[lesion] = 130, 200
    assert not vl.anomalies(first).mask.data.any()
    assert not vl.anomalies(second).mask.data.any()
    assert dice(vl.anomalies([first, second]).mask.data > 0, lesion) > 0.8


def test_neither_the_outside_nor_units_nor_threads_matter():
    image, mask = organ() + 90 * ball((48, 48, 48), 20, 4), ball((48, 48, 48), 24, 23)
    masks = []
    for threads, outside, scale in [(1, 0, 1), (4, 1e6, 1e-9), (2, np.nan, 1e9)]:
        with vl.use_threads(threads):
            masks.append(vl.anomalies(np.where(mask, image * scale, outside), mask).mask.data)
    assert masks[0].any()
    assert all(np.array_equal(masks[0], other) for other in masks[1:])


def test_a_table_without_findings_keeps_its_columns():
    table = vl.anomalies(organ()).table
    assert table.empty
    assert list(table)[:4] == ["label", "peak_score", "voxels", "volume_ml"]


def test_images_without_noise():
    assert not vl.anomalies(np.full((30, 30), 7)).scores.data.any()
    spot = ball((100, 100), 40, 6)
    assert dice(vl.anomalies(100 + 50 * spot).mask.data > 0, spot) > 0.9


@given(
    shape=st.sampled_from([(1, 300), (16, 16), (300, 1, 1), (7, 7, 7)]),
    levels=st.integers(1, 4),
    channels=st.integers(1, 3),
)
def test_odd_images_get_finite_scores(shape, levels, channels):
    scan = list(np.random.default_rng(0).integers(levels, size=(channels, *shape)))
    assert np.isfinite(vl.anomalies(scan, "none").scores.data).all()


@pytest.mark.parametrize(
    ("settings", "words"),
    [({"threshold": 0}, "threshold"), ({"radius": 1e9}, "radius"), ({"mask": np.eye(20)}, "20 voxels")],
)
def test_impossible_settings_are_refused(settings, words):
    with pytest.raises(vl.InputError, match=words):
        vl.anomalies(organ((20, 20)), **settings)


def test_the_command_writes_mask_scores_table_and_report(command, tmp_path):
    image = vl.Image(organ() + 200 * ball((48, 48, 48), (10, 20, 30), 4), np.diag([2, 2, 2, 1]))
    vl.write_image(image, tmp_path / "flair.nii.gz")
    outputs = ["-o", "m.nii.gz", "--scores", "s.nii.gz", "--table", "t.csv", "--report", "r.html"]
    (finding,) = command("anomalies", "flair.nii.gz", "--bright", *outputs, "--json").json["findings"]
    assert [finding["x_mm"], finding["y_mm"], finding["z_mm"]] == pytest.approx([20, 40, 60], abs=0.5)
    assert finding["voxels"] == vl.read_image("m.nii.gz").data.sum() == pd.read_csv("t.csv")["voxels"][0]
    assert finding["peak_score"] == vl.read_image("s.nii.gz").data.max()
    assert "1 finding of" in (tmp_path / "r.html").read_text()
    assert command("anomalies", "flair.nii.gz", "--dark", *outputs, "--json").json["count"] == 0


@pytest.mark.parametrize("shape", [(48, 48, 48), (160, 160)])
@pytest.mark.parametrize("layout", ["nested", "side by side"])
def test_a_tissue_that_lies_in_one_place_is_healthy(shape, layout):
    places = np.indices(shape) / (shape[0] / 2) - 1
    depth = -np.linalg.norm(places, axis=0) if layout == "nested" else places[0]
    tissue = np.digitize(depth, np.quantile(depth, [0.3, 0.75]))
    image = np.array([40, 100, 140])[tissue] + np.random.default_rng(0).normal(0, 5, shape)
    assert not vl.anomalies(image).mask.data.any()
    lesion = ball(shape, shape[0] // 2, 5)
    image[lesion] = 190
    assert dice(vl.anomalies(image, direction="bright").mask.data > 0, lesion) > 0.75


def test_uneven_disease_is_found_even_in_a_fifth_of_the_mask():
    image, lesion = organ(tissues=(100, 100)), ball((48, 48, 48), 20, 17)
    image[lesion] += 70 + 30 * np.sin(np.indices(image.shape)[0][lesion] / 3)
    assert dice(vl.anomalies(image).mask.data > 0, lesion) > 0.85


def test_a_bias_field_does_not_hide_a_lesion_on_its_dark_side():
    image, lesion = organ(), ball((48, 48, 48), (24, 10, 24), 5)
    image[lesion] = 155
    biased = image * np.linspace(0.8, 1.2, 48)[:, None]
    assert biased[lesion].max() < np.percentile(biased, 95)
    assert dice(vl.anomalies(biased, direction="bright").mask.data > 0, lesion) > 0.7


def test_a_spot_on_the_edge_of_the_mask_needs_a_higher_score():
    inner, outer = ball((48, 48, 48), 24, 3), ball((48, 48, 48), (24, 24, 44), 3)
    scores = np.where(ball((48, 48, 48), 24, 22), 4.5 * (inner | outer), -np.inf).astype(np.float32)
    assert np.array_equal(find_findings(scores, 4, np.ones(3))[0], inner)
    assert find_findings(2 * scores, 4, np.ones(3))[0].max() == 2

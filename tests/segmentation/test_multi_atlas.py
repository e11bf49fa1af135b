import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

import voxlearn as vl
from voxlearn.cli.main import main


def person(seed, shape):
    """One anatomy, bent in each person's own way, with its own brightness."""
    anatomy = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=shape), 2.5)
    random, indices = np.random.default_rng(seed), np.indices(shape)
    phases = random.uniform(0, 6, len(shape)).reshape(-1, *[1] * len(shape))
    values = ndimage.map_coordinates(
        anatomy, indices + 1.5 * np.sin(indices[::-1] / 8 + phases), mode="nearest"
    )
    labels = np.zeros(shape, np.uint16)
    middle = (slice(8, -8),) * len(shape)
    labels[middle] = np.array([7, 0, 300])[np.digitize(values / anatomy.std(), (-0.7, 0.7))][middle]
    return vl.Image(np.float32(values * seed), np.eye(4)), vl.Image(labels, np.eye(4))


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(shape):
        for seed in range(1, 5):
            for image, name in zip(person(seed, shape), "sl", strict=True):
                vl.write_image(image, f"{name}{seed}.nii")
        (tmp_path / "atlases.csv").write_text(
            "image,labels\n" + "".join(f"s{n}.nii,l{n}.nii\n" for n in "1234")
        )

    return write


@pytest.mark.parametrize("shape", [(36, 40, 44), (70, 80)])
def test_labels_are_carried_over(study, shape):
    study(shape)
    scan, truth = person(9, shape)
    result = vl.segment(scan, atlases="atlases.csv", truth=truth)
    assert result.table["label"].tolist() == [7, 300]
    assert result.comparison.summary()["mean_dice"] > 0.8
    assert 0.7 < result.summary()["left_out_dice"] < 1
    labelled, shares = result.labels.data > 0, result.probabilities.data
    np.testing.assert_allclose(shares[labelled].sum(axis=-1), 1, atol=1e-5)
    assert np.array_equal(np.array([0, 7, 300])[shares.argmax(axis=-1)], result.labels.data)
    wrong = result.labels.data != truth.data
    assert result.uncertainty.data[wrong].mean() > result.uncertainty.data[labelled & ~wrong].mean()


def test_a_scan_never_votes_on_itself_and_atlases_are_not_replaced(study):
    study((70, 80))
    assert vl.segment("s1.nii", atlases="atlases.csv").settings["atlases"] == 3
    assert main(["segment", "s1.nii", "--atlases", "atlases.csv", "-o", "l2.nii"]) == 2
    assert main(["segment", "s1.nii", "--atlases", "atlases.csv", "-o", "a.nii", "--report", "a.html"]) == 0
    with pytest.raises(vl.MethodFailedError):
        vl.segment(np.random.default_rng(0).normal(size=(70, 80)), atlases="atlases.csv")


def test_a_cohort_is_done_again_when_an_atlas_changes(study):
    study((70, 80))

    def run():
        return vl.run_cohort("segment", "atlases.csv", "out", atlases="atlases.csv", truth="labels")

    run()
    assert pd.read_csv("out/results.csv")["mean_dice"].min() > 0.75
    assert run().resumed
    vl.write_image(person(8, (70, 80))[1], "l4.nii")
    assert not run().resumed

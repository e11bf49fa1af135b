import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import log_loss, roc_auc_score

import voxlearn as vl

RNG = np.random.default_rng(0)
TRUTH = RNG.integers(0, 3, (8, 9, 10)).astype(np.uint8)
MAPS = softmax(RNG.normal(size=(*TRUTH.shape, 3)) + 2.5 * np.eye(3)[TRUTH], axis=-1)


def test_one_map_inside_a_mask(command):
    inside = np.indices(TRUTH.shape)[0] < 5
    for name, values in {"p": MAPS[..., 2], "t": TRUTH, "m": inside}.items():
        vl.write_image(vl.Image(values, np.eye(4)), f"{name}.nii")
    arguments = "p.nii t.nii --mask m.nii --map 1:2 --json --report r.html"
    found = command("compare", *arguments.split()).json
    truth, probability = TRUTH[inside] == 2, MAPS[inside, 2]
    assert found["auc"] == pytest.approx(roc_auc_score(truth, probability))
    assert found["cross_entropy"] == pytest.approx(log_loss(truth, probability))
    assert found["classes"][-1]["dice"] == pytest.approx(vl.metrics.dice(truth, probability >= 0.5))
    assert "Voxel-level ROC" in Path("r.html").read_text("utf-8")


def test_one_map_stands_for_all_labels():
    result = vl.compare(1 - MAPS[..., 0], TRUTH)
    assert result.probabilities.auc == pytest.approx(roc_auc_score(TRUTH.ravel() > 0, -MAPS[..., 0].ravel()))


@pytest.mark.parametrize("first", [0, 1])
def test_channels_with_or_without_one_for_the_background(first):
    result = vl.compare(MAPS[..., first:], TRUTH)
    assert np.array_equal(result.labels.data, MAPS.argmax(-1))
    assert result.probabilities.cross_entropy == pytest.approx(log_loss(TRUTH.ravel(), MAPS.reshape(-1, 3)))
    for row in result.scores:
        label = row["label"]
        assert row["auc"] == pytest.approx(roc_auc_score(TRUTH.ravel() == label, MAPS[..., label].ravel()))


def test_a_confident_map_is_not_taken_for_labels():
    assert vl.compare(np.where(TRUTH == 1, 0.99, 0.01), TRUTH == 1).probabilities.auc == 1
    assert vl.compare((TRUTH == 1) * 0.9999, TRUTH == 1).probabilities is None


def test_nan_voxels_are_left_out_and_counted():
    probability = MAPS[..., 1].copy()
    probability[0] = np.nan
    result = vl.compare(probability, TRUTH == 1)
    assert result.probabilities.auc == pytest.approx(
        roc_auc_score(TRUTH[1:].ravel() == 1, probability[1:].ravel())
    )
    assert "90 voxels" in result.warnings[0]


def test_neither_pandas_nor_scikit_learn_is_loaded():
    script = (
        "import sys, numpy as np, voxlearn as vl; t = np.eye(4, dtype='uint8');"
        "vl.compare(t, t); vl.compare(t * 0.7, t); assert not {'pandas', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)

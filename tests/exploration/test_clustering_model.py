"""The stored models were made once by `cluster --save`. Never remake them: every release must apply them."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import voxlearn as vl
from voxlearn.io.vxl import write_container

FIXTURES = Path(__file__).parents[1] / "models" / "fixtures"
KINDS = ["kmeans", "kmedoids", "gmm", "hierarchical", "dbscan", "meanshift", "som", "pca_softmax", "matrix"]


@pytest.mark.parametrize("kind", KINDS)
def test_stored_models_give_their_stored_predictions(kind):
    rows = FIXTURES / ("clustering_dissimilarities.csv" if kind == "matrix" else "clustering_rows.csv")
    found = vl.load_model(FIXTURES / f"clustering_{kind}.vxl").predict(rows)
    expected = pd.read_csv(FIXTURES / "clustering_predictions.csv").query("model == @kind").dropna(axis=1)
    assert found["prediction"].nunique() >= 3
    pd.testing.assert_frame_equal(found, expected.drop(columns="model").reset_index(drop=True), atol=1e-9)


def test_applying_a_model_needs_no_scikit_learn():
    code = "import sys, voxlearn; voxlearn.load_model(sys.argv[1]).predict(sys.argv[2])"
    code += "; sys.exit('sklearn' in sys.modules)"
    subprocess.run(
        [sys.executable, "-c", code, FIXTURES / "clustering_gmm.vxl", FIXTURES / "clustering_rows.csv"],
        check=True,
    )


def test_a_missing_column_is_named_and_nameless_ones_go_by_position():
    model, rows = (
        vl.load_model(FIXTURES / "clustering_kmeans.vxl"),
        pd.read_csv(FIXTURES / "clustering_rows.csv"),
    )
    with pytest.raises(vl.InputError, match="needs: 'age'"):
        model.predict(rows.drop(columns="age"))
    bare = rows[["volume", "age", "ratio"]].to_numpy()
    assert model.predict(bare)["prediction"].tolist() == model.predict(rows)["prediction"].tolist()


@pytest.mark.parametrize(
    ("kind", "part", "value"),
    [
        ("kmeans", "anchors", np.zeros((3, 2))),
        ("kmeans", "metric", "precomputed"),
        ("matrix", "anchors", np.array([0, 1, 999])),
        ("gmm", "covariances", np.zeros((3, 3, 3))),
    ],
)
def test_parts_that_do_not_fit_are_refused_at_load(tmp_path, kind, part, value):
    content = vl.load_model(FIXTURES / f"clustering_{kind}.vxl").to_content()
    content["rule"][part] = value
    write_container({"kind": "clustering", "kind_version": 1, "content": content}, tmp_path / "bad.vxl")
    with pytest.raises(vl.FileFormatError, match=r"bad\.vxl"):
        vl.load_model(tmp_path / "bad.vxl")

"""The options that messages about tables name can be given to every job on tables."""

import numpy as np
import pandas as pd
import pytest

import voxlearn as vl


@pytest.fixture
def files(tmp_path):
    """Features whose decimal commas could be thousands marks, and their labels in a second file."""
    labels = np.arange(40) % 2
    values = np.random.default_rng(0).normal(5, 1, (40, 2)) + labels[:, None]
    table = pd.DataFrame({"id": [f"p{row}" for row in range(40)], "a": values[:, 0], "b": values[:, 1]})
    table.to_csv(tmp_path / "features.csv", sep="\t", decimal=",", float_format="%.3f", index=False)
    table[["id"]].assign(ill=labels)[::-1].to_csv(tmp_path / "labels.csv", index=False)
    options = {"decimal": "comma", "join": str(tmp_path / "labels.csv")}
    return tmp_path / "features.csv", options, table.round(3).assign(ill=labels)


def test_train_predict_and_evaluate_read_as_told(files):
    path, options, table = files
    quick = {"target": "ill", "model": "bayes", "repeats": 1}
    study = vl.train(path, **quick, **options)
    pd.testing.assert_frame_equal(study.predictions, vl.train(table, **quick).predictions)
    predicted = vl.predict(study.model, path, decimal="comma").table
    pd.testing.assert_frame_equal(predicted, study.model.predict(table))
    auc = vl.evaluate(path, target="ill", score="a", **options).metrics["auc"]
    assert auc == vl.evaluate(table, target="ill", score="a").metrics["auc"]


def test_cluster_and_embed_read_as_told(files):
    path, options, table = files
    read, given = ({"table": path, **options}, {"table": table})
    clusterings = [vl.find_clusters(**each, label="ill", clusters=2) for each in (read, given)]
    assert clusterings[0].scores() == pytest.approx(clusterings[1].scores())
    pd.testing.assert_frame_equal(*(vl.embed_table(**each, label="ill").table for each in (read, given)))

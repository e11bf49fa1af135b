"""A result with a row for each input row can be assigned to the input, whatever its index."""

import numpy as np
import pandas as pd
import pytest

import voxlearn as vl

QUICK = {"model": "bayes", "scale": "zscore", "select": 99, "repeats": 1, "folds": 2}
ORDER = np.random.default_rng(0).permutation(60)
INDEXES = {
    "shuffled": pd.Index(ORDER),
    "duplicate": pd.Index(ORDER % 30),
    "text": pd.Index([f"p{row}" for row in ORDER]),
    "named": pd.Index([f"p{row}" for row in ORDER], name="patient"),
    "multi": pd.MultiIndex.from_arrays([ORDER, ORDER % 2], names=["patient", None]),
}


@pytest.fixture(scope="module")
def plain():
    label = np.arange(60) % 2
    values = np.random.default_rng(1).normal(size=(60, 3)) + label[:, None]
    return pd.DataFrame(values).add_prefix("f").assign(label=label)


@pytest.fixture(scope="module")
def jobs(plain):
    model, groups = vl.train(plain, target="label", **QUICK).model, vl.find_clusters(plain, clusters=2).model
    return [
        lambda table: model.predict(table)["probability_1"],
        lambda table: vl.predict(model, table).table["probability_1"],
        lambda table: groups.predict(table)["prediction"],
        lambda table: vl.find_clusters(table, clusters=2, columns="f*").table["cluster"],
        lambda table: vl.embed_table(table, columns="f*").table["component_1"],
        lambda table: vl.train(table, target="label", features="f*", **QUICK).predictions["probability_1"],
    ]


@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
def test_results_keep_the_index(plain, jobs, index):
    table = plain.set_axis(index)
    for job in jobs:
        pd.testing.assert_series_equal(job(table), job(plain).set_axis(index))
    pd.testing.assert_index_equal(vl.anomalies(table).table.index, index)


def test_an_id_in_the_index_is_written_once(plain, tmp_path):
    for kind, name in (("named", "patient"), ("text", "id")):
        vl.write_table(vl.embed_table(plain.set_axis(INDEXES[kind])).table, tmp_path / "map.csv")
        assert list(pd.read_csv(tmp_path / "map.csv")) == [name, "component_1", "component_2"]


def test_rows_without_features_are_left_out_and_named(plain):
    table = plain.set_axis(INDEXES["shuffled"])
    table.iloc[[3, 8], :3] = np.nan
    study = vl.train(table, target="label", **QUICK)
    predicted = vl.predict(study.model, table)
    for result, rows in ((study, study.predictions), (predicted, predicted.table)):
        assert rows.index.equals(table.dropna().index)
        assert any("data row 4" in text and "data row 9" in text for text in result.warnings)
        assert not any("copies" in text for text in result.warnings)


def test_measured_cases_keep_their_labels_past_one_that_fails(tmp_path):
    for value in (1, 3):
        np.save(tmp_path / f"{value}.npy", value + np.arange(64.0).reshape(4, 4, 4))
    cases = pd.DataFrame({"image": [str(tmp_path / f"{value}.npy") for value in (3, 2, 1)]}, [7, 0, 5])
    cases["top"] = vl.extract_features(cases)["stat_max"]
    np.testing.assert_array_equal(cases["top"], [66, np.nan, 64])


def test_the_target_may_be_a_series_or_an_array_and_the_joined_table_a_frame(plain):
    expected = vl.train(plain, target="label", **QUICK).predictions
    features, label = plain.drop(columns="label"), plain["label"]
    assert vl.train(features, target=label[::-1], **QUICK).predictions.equals(expected)
    assert vl.train(features, target=label.to_numpy(), **QUICK).predictions["score"].equals(expected["score"])
    labels = label.to_frame().assign(id=ORDER)[::-1]
    joined = vl.train(features.assign(id=ORDER), target="label", join=labels, **QUICK)
    assert joined.predictions["score"].equals(expected["score"])
    with pytest.raises(vl.InputError, match="index of `target=`"):
        vl.train(features, target=label[1:])

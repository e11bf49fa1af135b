"""Saving, loading and applying what `train` makes."""

import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pandas as pd
import pytest

import voxlearn as vl
from voxlearn.io.vxl import read_container, write_container
from voxlearn.runtime.messages import gather_messages

FIXTURES = Path(__file__).parents[1] / "models" / "fixtures"
STORED = sorted(FIXTURES.glob("trained_*.vxl"))


def patients(rows, seed):
    random = np.random.default_rng(seed)
    stage, age, marker = (
        random.choice(["I", "II", "III"], rows),
        random.normal(60, 10, rows),
        random.lognormal(size=rows),
    )
    risk = (stage == "III") + (age - 60) / 10 + np.log(marker) + random.normal(size=rows) / 2
    columns = {"ID": [f"s{seed}n{row}" for row in range(rows)], "stage": stage, "age": age, "marker": marker}
    return pd.DataFrame({**columns, "outcome": np.where(risk > 0.5, "malignant", "benign")})


@pytest.fixture(scope="module")
def model():
    return vl.train(patients(120, 0), target="outcome", folds=2, repeats=1).model


def remarks_on(model, table):
    with gather_messages(private=True) as messages:
        model.predict(table)
    return messages


def test_every_kind_of_predictor_has_a_stored_file():
    members = [member for path in STORED for member in vl.load_model(path).to_content()["members"]]
    assert {member["predictor"]["type"] for member in members} == {
        "linear",
        "gaussian",
        "neighbours",
        "support_vectors",
        "trees",
    }


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_stored_models_give_their_stored_predictions(path):
    predicted = vl.load_model(path).predict(FIXTURES / "trained_new.csv")
    pd.testing.assert_frame_equal(
        predicted, pd.read_csv(path.with_suffix(".csv")), check_dtype=False, rtol=1e-7
    )


def test_applying_a_model_imports_no_scikit_learn(tmp_path):
    line = [
        "predict",
        str(FIXTURES / "trained_default.vxl"),
        str(FIXTURES / "trained_new.csv"),
        "-o",
        str(tmp_path / "p.csv"),
    ]
    script = f"import sys, voxlearn.cli.main as cli; sys.exit(cli.main({line}) or 'sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0


def test_a_saved_model_predicts_the_same_from_columns_in_any_order_and_spelling(model, tmp_path):
    new = patients(200, 1)
    model.save(tmp_path / "m.vxl")
    shuffled = new.drop(columns="outcome").iloc[:, ::-1].rename(columns={"age": "Age "}).assign(extra=1.5)
    predicted = vl.load_model(tmp_path / "m.vxl").predict(shuffled.assign(stage=new["stage"].str.lower()))
    assert predicted.equals(model.predict(new))
    assert list(predicted) == ["ID", "prediction", "probability_benign", "probability_malignant"]
    assert (predicted["prediction"] == new["outcome"]).mean() > 0.8
    assert model.predict(new[7:8]).iloc[0, 2] == pytest.approx(predicted.iloc[7, 2])


def test_a_file_says_whether_it_holds_training_rows(model, tmp_path):
    assert not model.holds_training_rows
    for name in ("svm", "neighbours"):
        study = vl.train(patients(30, 0), target="outcome", model=name, folds=2, repeats=1).save(
            tmp_path / "m.vxl"
        )
        assert read_container(tmp_path / "m.vxl")["holds_training_rows"]
        assert any("rows of the training data" in note for note in study.notes)


def test_new_data_like_the_old_raise_no_warning(model):
    assert sum(bool(remarks_on(model, patients(50, seed)).warnings) for seed in range(1, 21)) <= 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda new: new.assign(age=new["age"] * 2), "outside the range.*'age'"),
        (lambda new: new.assign(age=np.nan), "'age' is empty in every row"),
        (lambda new: new.assign(age=new["age"] + 30), "outside the range.*'age'"),
        (lambda new: new.assign(age=[999, *new["age"][1:]]), "row 1.*'age'"),
        (lambda new: new.assign(stage=["IV", *new["stage"][1:]]), "'stage' has a value outside"),
        (lambda new: new.assign(stage=None, age=np.nan), "Most features are missing"),
    ],
)
def test_unfamiliar_data_are_named(model, change, message):
    with pytest.warns(vl.VoxlearnWarning, match=message):
        model.predict(change(patients(50, 1)))


def test_a_kernel_that_cannot_be_compiled_is_not_blamed_on_the_file(monkeypatch):
    def fail(*_):
        numba.njit(lambda: 0).compile(object())

    monkeypatch.setattr("voxlearn.training.trained_model._check_fit", fail)
    with pytest.raises(TypeError, match="signature"):
        vl.load_model(FIXTURES / "trained_steps.vxl")


def test_absent_columns_are_named(model):
    with pytest.raises(vl.InputError, match="'age', 'stage'"):
        model.predict(patients(5, 1).drop(columns=["age", "stage"]))


@pytest.mark.parametrize(
    ("part", "key"), [("preparation", "knots"), ("preparation", "means"), ("predictor", "coefficients")]
)
def test_arrays_that_do_not_fit_are_refused_at_load(tmp_path, part, key):
    document = read_container(FIXTURES / "trained_default.vxl")
    arrays = document["content"]["ensemble"]["members"][0][part]
    arrays[key] = arrays[key][..., 1:] if arrays[key].size else np.zeros((2, 99))
    write_container(document, tmp_path / "m.vxl")
    with pytest.raises(vl.FileFormatError, match="damaged"):
        vl.load_model(tmp_path / "m.vxl")


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_a_stored_model_that_is_saved_again_predicts_the_same(path, tmp_path):
    vl.load_model(path).save(tmp_path / "again.vxl")
    first, second = (vl.load_model(each) for each in (path, tmp_path / "again.vxl"))
    assert second.predict(FIXTURES / "trained_new.csv").equals(first.predict(FIXTURES / "trained_new.csv"))


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content["outcome"].update(prior=None),
        lambda content: content["outcome"].update(prior=np.ones(3)),
        lambda content: content["outcome"].update(positive=2),
        lambda content: content["outcome"].update(positive="yes"),
        lambda content: content["outcome"].update(positive=1.0),
        lambda content: content["outcome"].update(threshold=None),
        lambda content: content["outcome"].update(type="colour"),
        lambda content: content.update(outcome={"type": "regression", "name": "outcome"}),
        lambda content: content["members"][0]["steps"].pop(0),
        lambda content: content["members"][0]["steps"][-1].update(columns=np.array([99])),
        lambda content: content["members"].clear(),
    ],
)
def test_an_outcome_or_steps_that_do_not_fit_are_refused_at_load(tmp_path, damage):
    document = read_container(FIXTURES / "trained_steps.vxl")
    damage(document["content"])
    write_container(document, tmp_path / "m.vxl")
    with pytest.raises(vl.FileFormatError, match="damaged"):
        vl.load_model(tmp_path / "m.vxl")


@pytest.mark.parametrize(("level", "warned"), [(44, False), (90, True)])
def test_the_next_grey_level_is_not_unfamiliar(level, warned):
    table = patients(60, 0).assign(ih_p90=[42, 43] * 30)
    model = vl.train(table, target="outcome", model="forest", folds=2, repeats=1).model
    assert bool(remarks_on(model, table.head(1).assign(ih_p90=level)).warnings) == warned


def test_a_missing_feature_is_not_taken_for_another_feature(model):
    with pytest.raises(vl.InputError, match=r"no column 'stage' for the model. It has .*`join=`"):
        model.predict(patients(5, 1).drop(columns="stage"))

"""Unreliable and redundant features are dropped by the training rows alone."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

import voxlearn as vl
from voxlearn.algorithms.radiomics.reader_variation import intraclass_correlations
from voxlearn.datasets.feature_screening import ReliableFeatures, Screening, keep_uncorrelated

QUICK = {"target": "label", "model": "logistic", "folds": 3, "repeats": 1, "select": 1000}
# Shrout and Fleiss (1979), table 2.
JUDGES = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]

pytestmark = pytest.mark.filterwarnings("ignore::voxlearn.VoxlearnWarning")


def used(model):
    return {row["feature"] for row in model.coefficients()}


@pytest.mark.parametrize(("same_readers", "published"), [(True, 0.29), (False, 0.17)])
def test_each_feature_has_the_published_icc_of_its_complete_rows(same_readers, published):
    ratings = np.array([*JUDGES, [1, np.nan, 50, 3]])
    features = np.stack([ratings, 1e9 + 1e3 * ratings[::-1], np.ones((7, 4))], axis=1)
    found = intraclass_correlations(features, same_readers=same_readers)
    np.testing.assert_allclose(found, [published, published, np.nan], atol=0.005)


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """The second reader draws any size, and so agrees on the mean but not on the shape."""
    folder, random, rows = tmp_path_factory.mktemp("readers"), np.random.default_rng(0), []
    distance = np.hypot(*(np.indices((32, 32)) - 16))
    for index in range(24):
        images = {
            "image": random.normal(100 + 10 * (index % 2) + random.normal(0, 5), 3, distance.shape),
            "mask": distance < random.uniform(5, 12),
            "second_mask": distance < random.uniform(5, 12),
        }
        for name, values in images.items():
            vl.write_image(vl.Image(values, np.eye(4)), folder / f"{name}{index}.nii")
        files = {name: str(folder / f"{name}{index}.nii") for name in images}
        rows.append(files | {"label": index % 2, "modality": "CT", "age": random.uniform(40, 80)})
    return pd.DataFrame(rows)


@pytest.mark.parametrize("source", [{"second_mask": "second_mask"}, {"perturb": 2}])
def test_the_model_keeps_the_features_that_features_calls_reliable(cases, tmp_path, source):
    options = {"families": ["morph", "stat"], **source}
    study = vl.train(cases, min_icc=0.8, as_scanned=True, columns="age", **QUICK, **options)
    iccs = vl.measure_features(cases, **options).icc.set_index("feature")["icc"]
    study.model.save(tmp_path / "model.vxl")
    model = vl.load_model(tmp_path / "model.vxl")
    assert used(model) == {"age", *iccs.index[iccs >= 0.8]}
    assert 0 < (iccs >= 0.8).sum() < iccs.notna().sum()
    assert "was at least 0.8" in study.methods
    reopened = model.predict(cases.drop(columns="second_mask"))
    np.testing.assert_allclose(reopened["probability_1"], study.model.predict(cases)["probability_1"])


def test_a_fold_sees_only_its_own_patients_outlines(cases):
    partly = cases.assign(second_mask=cases["second_mask"].where(cases.index != 5))
    study = vl.train(partly, min_icc=0.8, families=["morph", "stat"], **QUICK)
    assert "stat_mean" in used(study.model)
    assert "morph_area" not in used(study.model)
    samples = study.dataset.samples
    ratings = np.repeat(samples.x[:, :, None], 2, axis=2)
    ratings[12:, 0, 1] = ratings[:11:-1, 0, 0] * 50
    fit = ReliableFeatures(Screening(min_icc=0.99), ratings, np.arange(ratings.shape[1]), samples.patients)
    assert 0 in fit(samples.take(slice(12))).columns
    assert 0 not in fit(samples).columns


def test_of_redundant_features_the_strongest_stays(tmp_path):
    random = np.random.default_rng(0)
    label = np.arange(120) % 2
    signal, noise = 2 * label + random.normal(size=120), random.normal(size=(3, 120))
    table = pd.DataFrame(
        {"blurred": -signal + 0.3 * noise[0] + 0.3 * label, "signal": signal, "a": noise[1], "b": noise[2]}
    ).assign(cubed=noise[1] ** 3, label=label)
    vl.train(table, max_correlation=0.9, **QUICK).model.save(tmp_path / "model.vxl")
    kept = used(vl.load_model(tmp_path / "model.vxl"))
    assert kept in ({"signal", "a", "b"}, {"signal", "cubed", "b"})
    assert np.abs(np.triu(spearmanr(table[list(kept)]).statistic, 1)).max() <= 0.9


def test_choosing_among_redundant_noise_does_not_leak():
    """Chosen on all rows, the strongest of so many would reach an AUC near 1."""
    table = pd.DataFrame(np.random.default_rng(1).normal(size=(60, 500))).add_prefix("f")
    study = vl.train(table.assign(label=np.arange(60) % 2), max_correlation=0.2, **QUICK)
    assert len(used(study.model)) < 50
    assert study.metrics["auc"].value < 0.7


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_icc": 75}, "min_icc"),
        ({"max_correlation": 0}, "max_correlation"),
        ({"perturb": 3}, "Add that"),
        ({"min_icc": 0.9, "families": "morph", "features": "morph_area*"}, "the highest ICC is"),
    ],
)
def test_mistakes_are_named(cases, options, message):
    with pytest.raises(vl.InputError, match=message):
        vl.train(cases, **QUICK, **options)


def test_a_table_of_features_has_no_outlines(cases):
    table = vl.extract_features(cases.drop(columns="second_mask"), families="stat")
    with pytest.raises(vl.InputError, match="Give that list"):
        vl.train(table, min_icc=0.8, **QUICK)


def test_a_wide_table_keeps_what_one_feature_after_another_would():
    random = np.random.default_rng(0)
    x = random.normal(size=(40, 12)) @ random.normal(size=(12, 700))
    outcome = SimpleNamespace(strengths=lambda x, y: -np.arange(700.0) + 700)
    correlations, expected = np.abs(spearmanr(x).statistic), []
    for column in range(700):
        if (correlations[column, expected] <= 0.7).all():
            expected.append(column)
    assert keep_uncorrelated(SimpleNamespace(x=x, y=None), outcome, 0.7).columns.tolist() == expected
    assert expected[-1] > 600

"""The estimate and its defences against leaks."""

import runpy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import roc_auc_score
from sklearn.svm import LinearSVC

import voxlearn as vl

EXAMPLE = Path(__file__).parents[2] / "examples" / "smote_outside_the_folds.py"
QUICK = {"model": "logistic", "scale": "rank", "select": 999, "repeats": 1}


def cohort(rows=60, features=4, effect=1.5, seed=0, positives=1 / 3):
    random = np.random.default_rng(seed)
    label = random.permutation(np.arange(rows) < rows * positives).astype(int)
    table = pd.DataFrame(random.normal(size=(rows, features))).add_prefix("f")
    table["f0"] += effect * label
    return table.assign(patient=[f"s{seed}p{row}" for row in range(rows)], label=label)


def train(table, **settings):
    return vl.train(table, **{"target": "label", **QUICK, **settings})


def test_no_signal_no_score_while_the_leaky_order_scores_high():
    example = runpy.run_path(EXAMPLE)
    aucs = [train(example["noise"](seed), balance="smote", seed=seed).metrics["auc"] for seed in range(20)]
    assert abs(np.mean([auc.value for auc in aucs]) - 0.5) < 0.05
    assert sum(auc.low <= 0.5 <= auc.high for auc in aucs) >= 17
    assert example["leaky_auc"](example["noise"](0)) > 0.8


def test_the_example_shows_both_orders(capsys):
    runpy.run_path(EXAMPLE, run_name="__main__")
    lines = [line for line in capsys.readouterr().out.splitlines() if "AUC" in line]
    aucs = [float(line.split("AUC ")[1][:5]) for line in lines]
    assert min(aucs[::2]) > 0.9
    assert max(aucs[1::2]) < 0.7


def test_near_copies_without_any_id_stay_together():
    table = runpy.run_path(EXAMPLE)["noise"](0, patients=40, features=50)
    study = train(table.drop(columns="patient"))
    assert (study.predictions.groupby(table["patient"])["fold"].nunique() == 1).all()
    assert "120 rows are copies" in study.warnings[0]
    assert train(table.drop(columns="patient"), split_duplicates=True).metrics["auc"].value > 0.8


def test_nothing_in_a_held_out_site_changes_how_it_is_predicted():
    table = cohort(90, 20).assign(site=list("abc") * 30)
    table.loc[::7, "f1"] = np.nan
    changed, rest = table.copy(), (table["site"] == "a") & (table.index > 0)
    changed.loc[rest, "label"] = 1 - changed["label"]
    changed.loc[rest, table.columns[:20]] *= 50
    settings = {"site": "site", "balance": "smote", "select": (20, 4), "sensitivity": 0.8, "scale": None}
    first, second = (train(rows, **settings) for rows in (table, changed))
    assert first.predictions.iloc[0].equals(second.predictions.iloc[0])
    assert (
        first.validation.folds[0].ensemble.outcome.threshold
        == second.validation.folds[0].ensemble.outcome.threshold
    )
    assert [group.cases for group in first.evaluation.subgroups] == [30, 30, 30]


def test_a_patients_own_label_has_no_say_in_their_probability():
    table = cohort(20, positives=0.5)
    flipped = table.assign(label=np.where(table.index == 0, 1 - table["label"], table["label"]))
    first, second = (train(rows, folds="loo").predictions.iloc[0].drop("label") for rows in (table, flipped))
    assert first.equals(second)


class Spy(ClassifierMixin, BaseEstimator):
    seen = []  # noqa: RUF012

    def fit(self, x, y):
        self.seen.append(np.bincount(y).tolist())
        return self

    def decision_function(self, x):
        return x[:, 0]


def test_smote_with_six_positives_in_three_folds_uses_fewer_neighbours_and_scores_real_rows_only():
    table = cohort(36, positives=1 / 6)
    study = train(table, balance="smote", folds=3, model=Spy())
    assert sum("fewer neighbours" in warning for warning in study.warnings) == 1
    assert all(negatives == positives for negatives, positives in Spy.seen)
    assert study.predictions[["patient", "label"]].equals(table[["patient", "label"]])


@pytest.mark.parametrize("balance", ["none", "weights", "over", "under", "smote"])
def test_probabilities_keep_the_true_prevalence_under_any_balancing(balance):
    study = train(cohort(200, positives=0.2), balance=balance, folds=2)
    assert study.predictions["probability_1"].mean() == pytest.approx(0.2, abs=0.04)
    assert study.metrics["auc"].value > 0.78


def test_leave_one_out_pools_its_scores_and_is_not_dragged_below_chance():
    study = train(cohort(24, positives=0.5), folds="loo")
    scored = study.predictions
    assert scored["fold"].nunique() == 24
    assert study.metrics["auc"].value == pytest.approx(roc_auc_score(scored["label"], scored["score"]))
    aucs = [train(cohort(16, 2, 0, seed, 0.5), folds="loo").metrics["auc"].value for seed in range(8)]
    assert np.mean(aucs) > 0.35


def test_sites_that_differ_in_prevalence_do_not_move_the_auc_of_noise():
    """Within a fold the AUC of noise is 0.5 on average, so a gap from it is the bias of pooling the folds."""
    site = np.repeat(list("abcabc"), [18, 8, 4, 12, 22, 26])
    gaps = []
    for seed in range(30):
        study = train(cohort(90, 10, 0, seed).assign(site=site, label=np.arange(90) < 30), site="site")
        within = [
            roc_auc_score(rows["label"], rows["score"]) for _, rows in study.predictions.groupby("fold")
        ]
        gaps.append(study.metrics["auc"].value - np.mean(within))
    assert abs(np.mean(gaps)) < 0.03


@pytest.mark.parametrize("repeats", [1, 3])
@pytest.mark.parametrize(
    ("ids", "patient", "patients"),
    [
        ({}, None, 60),
        ({"case_id": np.arange(60) // 3, "lesion_id": np.arange(60) + 100}, "case_id", 20),
        ({"who": [f"c{row // 2}" for row in range(60)]}, "who", 30),
        ({"name": [f"S{row // 4}_{row % 4}" for row in range(60)]}, None, 15),
        ({"name": [f"{'ABC'[row % 3]}_{row}" for row in range(60)]}, None, 60),
    ],
)
def test_evaluating_the_out_of_fold_table_counts_the_patients_that_train_did(ids, patient, patients, repeats):
    study = train(cohort().drop(columns="patient").assign(**ids), patient=patient, repeats=repeats)
    summary = vl.evaluate(study.predictions, target="label").summary()
    assert summary["patients"] == study.summary()["patients"] == patients


def test_the_luck_of_a_single_split_widens_its_interval():
    noise = cohort(60, 30, effect=0)
    assert train(noise, repeats=3).validation.widening <= 2**0.5 < train(noise).validation.widening < 1.59


def test_a_row_without_a_target_needs_no_patient():
    table = cohort().astype({"label": float})
    table.loc[7, ["patient", "label"]] = None
    assert train(table).summary()["patients"] == 59


def test_repeats_are_averaged_and_make_the_interval_no_narrower_than_a_fixed_models():
    study = train(cohort(), repeats=3)
    repeats = [
        vl.evaluate(rows, target="label", score="score").metrics["auc"]
        for _, rows in study.predictions.groupby("repeat")
    ]
    plain = [
        roc_auc_score(rows["label"], rows["probability_1"]) for _, rows in study.predictions.groupby("repeat")
    ]
    assert study.summary()["auc_of_probabilities"] == pytest.approx(np.mean(plain))
    assert f"{np.mean(plain):.3f}" in study.methods
    auc = study.metrics["auc"]
    assert auc.value == pytest.approx(np.mean([found.value for found in repeats]))
    assert 1 <= (auc.high - auc.low) / np.mean([found.high - found.low for found in repeats]) <= 1.42


def test_units_threads_and_clients_change_nothing(tmp_path):
    table, settings = cohort(40), {"target": "label", "folds": 2, "repeats": 1}
    with vl.use_threads(1):
        first = vl.train(table, **settings).save(tmp_path / "first.vxl")
    with vl.use_threads(3), ThreadPoolExecutor(2) as client:
        second = vl.train(table, client=client, **settings).save(tmp_path / "second.vxl")
    assert first.predictions.equals(second.predictions)
    assert (tmp_path / "first.vxl").read_bytes() == (tmp_path / "second.vxl").read_bytes()
    scaled = vl.train(table.assign(f0=table["f0"] * 1e-9, f1=table["f1"] * 1e9), **settings)
    np.testing.assert_allclose(
        scaled.predictions["probability_1"], first.predictions["probability_1"], atol=1e-4
    )


def test_the_search_follows_the_shape_of_the_signal():
    table = cohort(240, 3, effect=0)
    crossed = table.assign(label=(table["f0"] * table["f1"] > 0).astype(int))
    study = vl.train(crossed, target="label", folds=2, repeats=1)
    assert [member.name for member in study.model.members] == ["forest"]
    assert {row["feature"] for row in study.importance[:2]} == {"f0", "f1"}
    sparse = train(cohort(120, 200, effect=2), select=None, folds=3)
    assert sparse.model.members[0].settings["features"] == 4
    assert sparse.metrics["auc"].value > 0.85


def test_a_linear_quantity_is_recovered_in_its_own_units():
    table = cohort(100, 3)
    table["dose"] = 1e6 + 30 * table["f0"] - 20 * table["f1"] + np.random.default_rng(1).normal(size=100)
    study = vl.train(table, target="dose", drop="label", folds=2, repeats=1)
    slopes = {
        row["feature"]: row["coefficient"] / table[row["feature"]].std(ddof=0)
        for row in study.model.coefficients()
    }
    assert slopes == pytest.approx({"f0": 30, "f1": -20, "f2": 0}, abs=0.4)
    assert study.metrics["mae"].value < 1 < 20 < study.chance["mae"]


def test_a_required_sensitivity_is_met_on_held_out_patients():
    assert 0.82 < train(cohort(400), sensitivity=0.9, folds=3).metrics["sensitivity"].value < 0.97


@pytest.mark.parametrize("how", ["largest", "mean", "max"])
def test_results_per_patient(how):
    table = cohort(90).assign(
        patient=np.arange(90) // 3, volume_ml=np.tile([1.0, 9, 2], 30) + np.arange(90) / 99
    )
    table["label"] *= np.arange(90) // 3 % 3 > 0
    lesions, patients = train(table), train(table, per_patient=how)
    grouped = lesions.predictions.groupby("patient")["probability_1"]
    expected = grouped.nth(1) if how == "largest" else grouped.agg(how)
    np.testing.assert_allclose(patients.predictions["probability_1"], expected)
    assert patients.predictions["label"].tolist() == table.groupby("patient")["label"].max().tolist()
    assert "90 rows from 30 patients" in patients.headline()
    assert len(patients.model.predict(table)) == 30


def test_clinical_other_and_combined_models_are_compared():
    table = cohort(120, effect=0.3)
    table["age"] = 50 + 20 * table["label"] + 10 * np.random.default_rng(1).normal(size=120)
    sources = train(table, columns="age").sources
    assert list(sources) == ["clinical", "other", "combined"]
    assert sources["other"].metrics["auc"].value == train(table, drop="age").metrics["auc"].value
    assert sources["other"].gain.low > 0 > sources["clinical"].gain.low


def test_a_users_own_estimator_predicts_but_says_that_it_cannot_be_saved(tmp_path):
    study = train(cohort(), model=LinearSVC())
    assert study.metrics["auc"].value > 0.7
    assert len(study.model.predict(cohort(5, seed=1))) == 5
    with pytest.raises(vl.OutputError, match="LinearSVC cannot be saved"):
        study.model.save(tmp_path / "m.vxl")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (
            {"patient": np.arange(120) // 30, "label": np.arange(120) // 60},
            {},
            "4 unrelated patients, which cannot fill 5 folds",
        ),
        ({"label": [1, 1] + [0] * 118}, {}, "at least 3 unrelated patients, and '1' has fewer"),
        ({"label": 1}, {}, "nothing to learn"),
        ({"label": ["cyst", "mass"] * 60}, {}, "`positive=`"),
        ({"patient": [None, *range(119)]}, {}, "row 1.*is empty"),
        ({"f1": ["n.d.", *np.linspace(0, 1, 119)]}, {}, "'n.d.' is not a number"),
        ({"label": [0, 1] * 60, "site": ["a", "b"] * 60}, {"site": "site"}, "Without site 'a'"),
        ({}, {"columns": "patient"}, "cannot be a feature"),
        ({}, {"drop": "f*"}, "no column to learn from"),
        ({}, {"drop": "g7"}, "no column 'g7'"),
        ({}, {"folds": 1}, "from 2 up"),
        ({}, {"threshold": 50}, "between 0 and 1"),
        ({}, {"target": "f0", "balance": "smote"}, "needs classes"),
        ({}, {"per_patient": "largest"}, "`size=`"),
        ({"patient": np.arange(120) % 10}, {"per_patient": "max"}, "leaves 0 negative patients"),
        ({"label": np.arange(120) * 1e90}, {"model": "linear"}, "Rescale"),
        ({}, {"model": LinearSVC}, "scikit-learn classifier"),
        ({}, {"sensitivity": "high"}, "required rate"),
        ({}, {"seed": -1}, "from 0 up"),
    ],
)
def test_refusals(change, settings, message):
    with pytest.raises(vl.InputError, match=message):
        train(cohort(120).assign(**change), **settings)


def test_parkinsons_voice_gets_its_figure_by_subject(data):
    table = vl.read_table(data / "tables" / "parkinsons_voice" / "parkinsons.csv")
    study = vl.train(table, target="status", model="forest", repeats=1)
    assert study.summary()["patients"] == 32
    assert 0.65 < study.metrics["auc"].value < 0.87
    by_row = vl.train(table, target="status", model="forest", repeats=1, patient="none")
    assert by_row.metrics["auc"].value > 0.93


def test_five_heart_diseases_with_defaults(data):
    study = vl.train(data / "tables" / "acdc_features" / "acdc_features.csv", target="GROUP", repeats=1)
    assert study.metrics["accuracy"].value > 0.88
    assert list(study.predictions.columns[:4]) == ["Name", "repeat", "fold", "GROUP"]


def test_heart_disease_by_site_with_missing_cells(data):
    table = vl.read_table(data / "tables" / "uci_heart" / "uci_heart.csv")
    table["disease"] = table["num"] > 0
    with pytest.raises(vl.InputError, match="'num' predicts the target almost"):
        vl.train(table, target="disease", site="site")
    study = train(table, target="disease", site="site", drop="num")
    assert study.metrics["auc"].value > 0.82
    groups = pd.Series(study.dataset.samples.groups)
    assert groups[table.duplicated(keep=False)].value_counts().tolist() == [2, 2]  # its two known copies
    assert groups.nunique() > 910
    assert study.predictions["fold"].value_counts().sort_index().tolist() == [303, 294, 123, 200]


def test_telemonitoring_stops_for_its_subjects_and_then_finds_little(data):
    table = vl.read_table(data / "tables" / "parkinsons_telemonitoring" / "parkinsons_updrs.csv")
    with pytest.raises(vl.InputError, match="`patient='subject#'`"):
        vl.train(table, target="total_UPDRS")
    study = train(table, target="total_UPDRS", patient="subject#", drop="motor_UPDRS", model="linear")
    assert study.metrics["r2"].value < 0.15
    assert any("not shown to be better than chance" in warning for warning in study.warnings)


def test_smote_makes_whole_categories():
    seen = []

    class Keeper(Spy):
        def fit(self, x, y):
            seen.append(x)
            return self

    train(cohort(90).assign(kind=["cyst", "mass", "scar"] * 30), balance="smote", model=Keeper(), folds=2)
    for x in seen:
        assert len(np.unique(x[:, -3:], axis=0)) == 3


@pytest.mark.parametrize(
    ("values", "options"),
    [(["AA", "Aa", "aa"], {}), (["AABB", "AaBb", "aabb"], {}), ("Rrx", {"text": "gene"})],
)
def test_categories_that_differ_in_capitals_stay_apart(tmp_path, values, options):
    table = cohort().assign(gene=list(values) * 20)
    table.to_csv(tmp_path / "genes.csv", index=False)
    features = train(tmp_path / "genes.csv", **options).model.schema.features
    assert sorted(features.categories[0]) == sorted(values)
    assert (
        features.matrix(vl.read_table(tmp_path / "genes.csv", **options))[:, -3:].sum(0).tolist() == [20] * 3
    )


def test_pyradiomics_own_table_is_learnt_from_without_its_diagnostics():
    table = cohort().rename(columns=lambda name: name.replace("f", "original_glcm_"))
    table["Image"] = table["patient"] + ".nrrd"
    table["diagnostics_Image-original_Mean"] = np.arange(60) / 7
    expected = [f"original_glcm_{number}" for number in range(4)]
    assert train(table).model.schema.features.names == expected
    assert vl.embed_table(table).data.preparation.columns == expected


def test_features_without_their_settings_are_used_as_they_are_and_others_refused():
    names = ["ih_mean", "ih_var", "ih_entropy", "stat_mean", "stat_max"]
    table = cohort(features=5).set_axis([*names, "patient", "label"], axis=1)
    table["image"] = table["patient"] + ".nii"
    model = train(table.assign(age=np.arange(60) / 7)).model
    assert model.schema.features.names == names
    assert len(model.predict(table)) == 60
    with pytest.raises(vl.InputError, match="not to be measured as the training images were"):
        model.predict(table.assign(ih_mean=table["ih_mean"] + 16, ih_var=table["ih_var"] + 90))

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import roc_auc_score

import voxlearn as vl


def said(result):
    return " ".join([*result.notes, *result.warnings])


@pytest.fixture
def two():
    rng = np.random.default_rng(0)
    ill = np.arange(120) % 3 == 0
    risk = expit(rng.normal(size=120) + 2 * ill - 1)
    return pd.DataFrame({"label": np.where(ill, "malignant", "benign"), "risk": risk})


@pytest.fixture
def three():
    codes = np.arange(120) % 3
    scores = softmax(np.random.default_rng(0).normal(size=(120, 3)) + 1.5 * np.eye(3)[codes], axis=1)
    return pd.DataFrame(scores, columns=["probability_a", "probability_b", "probability_c"]).assign(
        label=np.array(["a", "b", "c"])[codes]
    )


def test_the_positive_class_is_asked_for_and_named():
    table = pd.DataFrame(
        {"y": ["cancer"] * 4 + ["healthy"] * 4, "s": [0.9, 0.8, 0.7, 0.35, 0.4, 0.3, 0.2, 0.1]}
    )
    with pytest.raises(vl.InputError, match="`positive=`"):
        vl.evaluate(table, target="y", score="s")
    result = vl.evaluate(table, target="y", score="s", positive="cancer")
    assert (result.metrics["auc"].value, result.positive) == (0.9375, "cancer")
    confusion = result.summary()["confusion"]
    assert [confusion[cell] for cell in ("tp", "fp", "tn", "fn")] == [3, 0, 4, 1]


def test_only_a_threshold_from_the_data_is_optimistic(two):
    for rule, optimistic in [({}, False), ({"threshold": 0.3}, False), ({"threshold": "youden"}, True)]:
        result = vl.evaluate(two, target="label", score="risk", **rule)
        assert result.threshold.optimistic == ("optimistic" in said(result)) == optimistic
    assert vl.evaluate(two, target="label", score="risk", sensitivity=0.9).metrics["sensitivity"].value == 0.9


def test_untidy_labels_and_gaps_give_the_tidy_result(two):
    untidy = pd.concat(
        [two, pd.DataFrame({"label": [None, " ", "benign"], "risk": [0.5, 0.5, np.nan]})], ignore_index=True
    )
    untidy.loc[[0, 1], "label"] = ["MALIGNANT ", " Benign"]
    result = vl.evaluate(untidy, target="label", score="risk")
    assert result.metrics == vl.evaluate(two, target="label", score="risk").metrics
    assert "3 of 123 rows" in said(result)
    assert "one class" in said(result)


@pytest.mark.parametrize(
    "score", [None, "probability_benign", ["probability_benign", "probability_malignant"]]
)
def test_probability_columns_are_matched_to_their_classes(two, score):
    table = two.assign(probability_benign=1 - two.risk, probability_malignant=two.risk).drop(columns="risk")
    result = vl.evaluate(table, target="label", score=score)
    assert result.metrics["auc"].value == pytest.approx(roc_auc_score(two.label, two.risk))
    assert not result.comparisons


def test_two_numbered_models_are_not_taken_for_two_classes(two):
    table = pd.DataFrame(
        {"y": (two.label == "malignant") * 1, "score_0": two.risk, "score_1": two.risk.round(1)}
    )
    result = vl.evaluate(table, target="y", score=["score_0", "score_1"])
    assert result.aucs["score_0"].value == pytest.approx(roc_auc_score(table.y, two.risk))


def test_a_cohort_without_positives_still_has_a_specificity(two):
    table = two[two.label == "benign"]
    figures = vl.evaluate(table, target="label", score="risk").metrics
    assert figures["specificity"].value == pytest.approx((table.risk < 0.5).mean())
    assert np.isnan([figures["auc"].value, figures["sensitivity"].value]).all()


def test_three_positives_among_many_get_finite_intervals():
    table = pd.DataFrame({"y": np.arange(300) < 3, "score": np.r_[0.6, 1e-4, 1e-3, np.full(297, 1e-9)]})
    for figure in vl.evaluate(table, target="y").metrics.values():
        assert -1 <= figure.low <= figure.value <= figure.high <= 1


def test_a_falling_score_is_not_turned_around(two):
    result = vl.evaluate(two.assign(risk=-two.risk), target="label", score="risk")
    assert result.metrics["auc"].high < 0.5
    assert "below 0.5" in said(result)


def test_scores_of_many_classes_are_matched_by_name_or_checked_by_content(three):
    expected = pytest.approx(roc_auc_score(three.label, three.iloc[:, :3], multi_class="ovo"))
    assert vl.evaluate(three.iloc[:, ::-1], target="label").metrics["auc"].value == expected
    unnamed = three.set_axis(["x", "y", "z", "label"], axis=1)
    assert vl.evaluate(unnamed, target="label", score=["x", "y", "z"]).metrics["auc"].value == expected
    with pytest.raises(vl.InputError, match="probability_a"):
        vl.evaluate(unnamed, target="label", score=["y", "x", "z"])


def test_one_of_many_classes_against_the_rest(three):
    result = vl.evaluate(three, target="label", positive="b")
    assert result.metrics["auc"].value == pytest.approx(
        roc_auc_score(three.label == "b", three.probability_b)
    )


def test_a_test_set_may_lack_a_class(three):
    table = three[three.label != "c"]
    result = vl.evaluate(table, target="label")
    likeliest = table.iloc[:, :3].idxmax(axis=1).str[-1]
    assert result.metrics["accuracy"].value == pytest.approx((likeliest == table.label).mean())
    assert np.isnan(result.classes["c"]["sensitivity"].value)


def test_a_column_named_patient_is_honoured_and_other_ids_are_pointed_out(two):
    def width(table, **options):
        result = vl.evaluate(table, target="label", score="risk", **options)
        return result.metrics["auc"].high - result.metrics["auc"].low, said(result)

    copies = two.rename_axis("patient").reset_index().loc[np.arange(120).repeat(9)]
    assert width(copies)[0] == pytest.approx(width(two)[0], rel=0.15)
    assert width(copies, patient="none")[0] == pytest.approx(width(two)[0] / 3, rel=0.05)
    with pytest.raises(vl.InputError, match="`patient='scan_id'`"):
        width(copies.rename(columns={"patient": "scan_id"}))


def test_separable_data_name_their_score_interval(two):
    result = vl.evaluate(two.assign(risk=(two.label == "malignant") + two.risk), target="label", score="risk")
    assert 0 < result.metrics["auc"].low < result.metrics["auc"].high == 1
    assert "score interval" in said(result)


def test_quantities_are_recognised_and_mape_says_why_it_is_undefined():
    result = vl.evaluate(
        pd.DataFrame({"grade": np.arange(40) % 4, "guess": np.arange(40) % 4 + 0.5}),
        target="grade",
        prediction="guess",
    )
    assert result.metrics["mae"].value == pytest.approx(0.5)
    assert "MAPE: undefined, because a true value is 0." in result.warnings


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "`score=` or `prediction=`"),
        ({"score": "rsk"}, "Did you mean 'risk'"),
        ({"score": "label"}, "is the truth"),
        ({"prediction": "risk"}, "`score=`"),
        ({"prediction": "coded"}, "same labels"),
        ({"score": "risk", "positive": "cancer"}, "does not occur"),
        ({"score": "risk", "patient": "gappy"}, "is empty"),
        ({"score": "risk", "threshold": "best"}, "number or youden"),
        ({"prediction": "copy", "sensitivity": 0.9}, "needs two classes and a `score=`"),
        ({"score": "copy"}, "not a number"),
    ],
)
def test_mistakes_are_named(two, options, message):
    table = two.assign(coded=np.arange(120) % 2, gappy=[None, *"a" * 119], copy=two.label)
    with pytest.raises(vl.InputError, match=message):
        vl.evaluate(table, target="label", **options)


def test_threads_do_not_change_the_result(three):
    results = []
    for count in (1, 4):
        with vl.use_threads(count):
            results.append(vl.evaluate(three, target="label", positive="a").metrics)
    assert results[0] == results[1]


@pytest.mark.parametrize("pattern", ["p{}", "prob{}", "{}_prob", "y_prob_{}", "P({})", "pred_class_{}"])
def test_columns_are_matched_to_classes_however_they_are_named(three, pattern):
    names = [pattern.format(code) for code in range(3)]
    table = three.set_axis([*names, "label"], axis=1).assign(label=np.arange(120) % 3)
    result = vl.evaluate(table, target="label", score=names[::-1])
    expected = roc_auc_score(table.label, table[names], multi_class="ovo")
    assert result.metrics["auc"].value == pytest.approx(expected)
    result = vl.evaluate(table, target="label", score=names, positive=2)
    assert result.metrics["auc"].value == pytest.approx(roc_auc_score(table.label == 2, table[names[2]]))


@pytest.mark.parametrize(("kind", "total"), [("prob", 1), ("score", 100), ("logit", None)])
def test_the_negative_class_s_column_is_no_rival(two, kind, total):
    shift = np.arange(120.0)
    benign, malignant = (total * (1 - two.risk), total * two.risk) if total else (shift, shift + two.risk)
    table = pd.DataFrame({"label": two.label, f"benign_{kind}": benign, f"malignant_{kind}": malignant})
    result = vl.evaluate(table, target="label", score=list(table.columns[1:]))
    assert result.metrics["auc"].value == pytest.approx(roc_auc_score(two.label, two.risk))
    assert not result.comparisons


def test_probabilities_of_unknown_classes_are_refused(two):
    with pytest.raises(vl.InputError, match="add up to 1"):
        vl.evaluate(two.assign(safety=1 - two.risk), target="label", score=["safety", "risk"])


def test_numbered_models_are_not_taken_for_numbered_classes(two):
    table = pd.DataFrame({"label": 1 + (two.label == "malignant"), "prob_1": two.risk, "prob_2": two.risk**2})
    result = vl.evaluate(table, target="label", score=["prob_1", "prob_2"], positive=2)
    expected = roc_auc_score(two.label, two.risk)
    assert [auc.value for auc in result.aucs.values()] == pytest.approx([expected, expected])


def test_a_test_set_may_lack_a_class_that_is_predicted(three):
    table = three.assign(prediction=three.iloc[:, :3].idxmax(axis=1).str[-1])[three.label != "c"]
    accuracy = vl.evaluate(table, target="label").metrics["accuracy"].value
    assert (table.prediction == "c").any()
    assert accuracy == pytest.approx((table.label == table.prediction).mean())


def test_the_predictions_tell_numbered_classes_from_counts():
    rng = np.random.default_rng(0)
    truth, wrong = rng.integers(30, size=600), rng.random(600) < 0.3
    tables = {
        "classes": {"y": truth, "p": np.where(wrong, rng.permutation(truth), truth)},
        "regression": {"y": truth, "p": truth + wrong},
    }
    for task, table in tables.items():
        assert vl.evaluate(table, target="y", prediction="p").summary()["task"] == task


def test_a_constant_quantity_has_no_r2():
    result = vl.evaluate({"y": [5] * 4, "p": [4.5, 5.5, 5.25, 4.75]}, target="y", prediction="p")
    assert result.metrics["mae"].value == 0.375
    assert result.metrics["r2"].reason == "all true values are equal"


def test_a_patient_column_is_used_under_any_usual_name(two):
    result = vl.evaluate(two.assign(PatientID=np.arange(120) // 4), target="label", score="risk")
    assert result.summary()["patients"] == 30


@pytest.mark.parametrize("sign", [1, -1])
def test_a_quantity_that_is_mostly_zero_still_makes_subgroups(two, sign):
    table = two.assign(dose=sign * np.maximum(np.arange(120) - 99, 0))
    groups = vl.evaluate(table, target="label", score="risk", by="dose").subgroups
    assert sorted(group.cases for group in groups) == [20, 100]


def test_a_reference_may_spell_its_columns_in_capitals(two):
    table = two.assign(size=np.arange(120.0) % 17)
    reference = table.assign(size=table["size"] + 20).rename(columns=str.upper)
    assert vl.evaluate(table, target="label", score="risk", reference=reference).shift.moved == ["size"]


@pytest.mark.parametrize("option", ["--sheet", "--join-sheet"])
def test_the_sheet_of_a_joined_workbook_is_not_asked_of_the_reference(two, command, tmp_path, option):
    table = two.assign(id=np.arange(120), size=np.arange(120.0) % 17)
    vl.write_table(table.drop(columns="label"), tmp_path / "scores.csv")
    vl.write_table(table[["id", "label"]], tmp_path / "labels.xlsx")
    line = "scores.csv --target label --score risk --reference scores.csv --join labels.xlsx --on id"
    assert command("evaluate", *line.split(), option, "Sheet1").status == 0

"""The formula and the nomogram give the model's predictions, and an explanation adds up to them."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit, softmax

import voxlearn as vl
from voxlearn.report.nomogram import nomogram
from voxlearn.report.training_plots import export_study
from voxlearn.report.write import render

QUICK = {"folds": 2, "repeats": 1}


def patients(rows=150, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {"patient": [f"s{seed}p{row}" for row in range(rows)], "age": random.normal(60, 10, rows)}
    )
    table["marker"], table["nodes"] = random.lognormal(8, 1, rows), random.poisson(1, rows)
    table["smoker"] = random.choice(["never", "former", "now"], rows)
    risk = (table["age"] - 60) / 8 + np.log(table["marker"]) - 8 + (table["smoker"] == "now")
    table.loc[::9, "nodes"] = np.nan
    return table, risk + random.normal(size=rows)


def by_hand(formula, table):
    """As the instructions say, from the table alone."""
    weights = formula.filter(like="coefficient")
    sums = np.tile(weights.iloc[0].to_numpy(float), (len(table), 1))
    for row, term in formula[1:].iterrows():
        name, _, category = term["term"].partition(" = ")
        values = 1.0 * (table[name] == category) if category else table[name].fillna(term["if_empty"])
        if term["enters_as"] == "rank":
            knots = term.filter(like="knot_").to_numpy(float)
            values = [
                np.flatnonzero(knots == value).mean()
                if value in knots
                else np.interp(value, knots, range(21))
                for value in values
            ]
        sums += np.outer(values, weights.loc[row])
    return sums


@pytest.mark.parametrize("scale", ["zscore", "rank"])
def test_the_formula_gives_the_predictions(scale):
    (table, risk), (new, _) = patients(), patients(40, 1)
    targets = {
        "probability_1": ((risk > 1).astype(int), ["logistic", "lasso", "lda"], expit),
        "probability_": (np.digitize(risk, [-0.5, 1]), "logistic", lambda sums: softmax(sums, axis=1)),
        "prediction": (100 * risk, "linear", np.asarray),
    }
    for columns, (target, model, link) in targets.items():
        study = vl.train(table.assign(y=target), target="y", model=model, scale=scale, **QUICK)
        found = link(by_hand(pd.DataFrame(study.formula.rows()), new))
        np.testing.assert_allclose(found, study.model.predict(new).filter(like=columns), atol=1e-9)


def test_the_formula_of_a_cox_model_gives_its_risk_and_survival():
    table, risk = patients()
    table = table.assign(months=np.exp(3 - risk / 2), died=np.arange(150) % 3 > 0)
    study = vl.train(table, target="months", event="died", horizon=20, model="cox", **QUICK)
    found, predicted = by_hand(pd.DataFrame(study.formula.rows()), table)[:, 0], study.model.predict(table)
    base = float(study.formula.instructions().split("at 20 is ")[1].split()[0])
    np.testing.assert_allclose(found, predicted["risk"], atol=1e-9)
    np.testing.assert_allclose(base ** np.exp(found), predicted["survival_at_20"], atol=1e-6)
    assert nomogram(study.formula)[-1].title == "Survival at 20"


def test_the_exported_formula_and_the_nomogram_give_the_predictions(tmp_path):
    table, risk = patients()
    table = table[["age", "marker"]].assign(y=(risk > 0).astype(int))
    study = vl.train(table, target="y", model="logistic", **QUICK)
    export_study(study, tmp_path)
    found = expit(by_hand(pd.read_csv(tmp_path / "formula.csv"), table))[:, 0]
    np.testing.assert_allclose(found, study.model.predict(table)["probability_1"], atol=1e-6)
    _, age, marker, total, chance = nomogram(study.formula)
    points = age.places[age.labels.index("60")] + marker.places[3]
    place = np.interp(points, np.array(total.labels, float), total.places)
    order = chance.places.argsort()
    read = expit(np.interp(place, chance.places[order], logit(np.array(chance.labels, float))[order]))
    case = pd.DataFrame({"age": [60], "marker": [float(marker.labels[3])]})
    assert read == pytest.approx(study.model.predict(case)["probability_1"].item(), abs=1e-3)
    assert "Nomogram" in render(study)


def test_a_forest_has_no_formula_but_its_parts_add_up_to_the_score():
    table, risk = patients()
    study = vl.train(table.assign(y=(risk > 0).astype(int)), target="y", model="forest", **QUICK)
    assert study.formula is None
    new = patients(5, 1)[0].assign(age=90, marker=3000)
    result = vl.predict(study.model, new, explain="s1p2")
    why = result.explanation
    assert why.own["probability_1"] == pytest.approx(result.table["probability_1"][2])
    moved = logit(why.own["probability_1"]) - logit(why.typical["probability_1"])
    assert sum(row["contribution"] for row in why.features) == pytest.approx(moved)
    assert why.features[0]["feature"] == "age"
    assert "s1p2" not in render(result, anonymous=True)
    with pytest.raises(vl.InputError, match="0 rows"):
        vl.predict(study.model, new, explain="nobody")

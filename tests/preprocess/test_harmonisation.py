"""ComBat against neuroCombat's values, and on sites that it has not seen."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import voxlearn as vl
from voxlearn.preprocess import ComBat

VARIANTS = {
    "default": {},
    "no_eb": {"empirical_bayes": False},
    "mean_only": {"mean_only": True},
    "nonparametric": {"parametric": False},
    "reference_1": {"reference": 1},
}


def three_sites():
    random = np.random.default_rng(0)
    site, age = np.arange(300) % 3, random.normal(60, 10, 300)
    x = random.normal(size=(300, 8)) * (1 + site[:, None]) + 5 * site[:, None] + 0.2 * age[:, None]
    return pd.DataFrame(x).add_prefix("f").assign(site=np.array(list("abc"))[site], age=age)


@pytest.mark.parametrize("variant", VARIANTS)
def test_each_variant_gives_neurocombats_values(data, variant):
    folder = data / "harmonisation" / "neurocombat"
    table = pd.read_csv(folder / "testdata.csv").T.assign(site=[1] * 5 + [2] * 5, sex=["m", "f"] * 5)
    found = ComBat(covariates="sex", **VARIANTS[variant]).fit_transform(table).drop(columns="sex")
    np.testing.assert_allclose(found, np.load(folder / "expected.npz")[variant], atol=1e-5, rtol=0)


def test_cortical_thickness_with_age_protected_and_on_held_out_rows(data):
    folder = data / "harmonisation" / "fcon1000"
    table = pd.read_csv(folder / "fcon1000.csv", index_col="sub_id")
    names = [name for name in table if name.endswith("_thickness") and "MeanThickness" not in name]
    found = ComBat(covariates=["age", "sex"]).fit_transform(table[["site", "age", "sex", *names]])
    np.testing.assert_allclose(found[names], np.load(folder / "expected_age_sex.npy"), atol=1e-5, rtol=0)
    folds = pd.read_csv(folder / "folds.csv", index_col="sub_id")["fold"].reindex(table.index)
    table = table[["site", *names]]
    found = ComBat().fit(table[folds > 0]).transform(table[folds == 0])
    np.testing.assert_allclose(found, np.load(folder / "expected_fold0_test_rows.npy"), atol=1e-5, rtol=0)


def test_a_new_site_is_adjusted_from_its_own_rows_or_refused():
    table = three_sites()
    table.iloc[::7, 0] = np.nan
    old, new = table[table.site != "c"], table[table.site == "c"]
    combat = ComBat(covariates="age").fit(old)
    before, after = combat.transform(old), combat.transform(new)
    assert after.isna().equals(new.drop(columns="site").isna())
    np.testing.assert_allclose(after.mean()[:8], before.mean()[:8], atol=0.7)
    spreads = [side.iloc[:, :8].sub(0.2 * side["age"], axis=0).std() for side in (after, before)]
    np.testing.assert_allclose(*spreads, rtol=0.2)
    assert np.polyfit(after["age"], after["f1"], 1)[0] == pytest.approx(0.2, abs=0.05)
    with pytest.raises(vl.InputError, match="not seen the site 'c'"):
        combat.transform(new[:3])


def test_it_runs_in_a_pipeline_and_refuses_to_protect_the_target():
    table = three_sites().assign(constant=0.1)
    old = (table["age"] > 60).to_numpy()
    assert cross_val_score(make_pipeline(ComBat(), LogisticRegression(max_iter=999)), table, old).mean() > 0.8
    with pytest.raises(vl.InputError, match="is the target"):
        ComBat(covariates="old").fit(table.assign(old=old), old)

"""Patients and sites under names that say nothing, and ordinary columns that must not be taken for them."""

import numpy as np
import pandas as pd
import pytest

import voxlearn as vl
from voxlearn.datasets.groupings import refuse_unnamed_patients, refuse_unnamed_sites, site_columns

QUICK = {"target": "label", "model": "bayes", "scale": "zscore", "select": 99, "repeats": 1, "folds": 2}


def repeated(sizes, likeness, seed=0, label_per_patient=True):
    random = np.random.default_rng(seed)
    who = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    x = likeness**0.5 * random.normal(size=(len(sizes), 8))[who]
    x += (1 - likeness) ** 0.5 * random.normal(size=x.shape)
    label = random.integers(2, size=len(who))[who if label_per_patient else slice(None)]
    return pd.DataFrame(x).add_prefix("f").assign(pseudonym=1000 + 7 * who, label=label)


def six_sites(name, values):
    random = np.random.default_rng(0)
    site = random.permutation(np.repeat(np.arange(6), 60))
    table = pd.DataFrame(random.normal(size=(360, 5)) + 2 * (site[:, None] < 3)).add_prefix("f")
    label = random.random(360) < np.where(site < 3, 0.8, 0.2)
    return table.assign(label=label.astype(int), **{name: np.array(values)[site]})


@pytest.mark.parametrize("spell", [int, float, lambda number: f"{number * 2654435761:x}"])
@pytest.mark.parametrize(
    ("sizes", "likeness", "label_per_patient"),
    [([4] * 60, 0, True), ([4] * 60, 0.99, True), ([1, 1, 2, 3] * 25, 0.6, False), ([40] * 14, 0.3, True)],
)
def test_patients_are_found_under_any_name(sizes, likeness, label_per_patient, spell):
    table = repeated(sizes, likeness, label_per_patient=label_per_patient)
    with pytest.raises(vl.InputError, match="`patient='pseudonym'`"):
        vl.train(table.assign(pseudonym=table["pseudonym"].map(spell)), **QUICK)


@pytest.mark.parametrize("name", ["case_no", "pseudonym"])
def test_evaluate_asks_too(name):
    table = repeated([4] * 60, 0.5).rename(columns={"pseudonym": name})
    with pytest.raises(vl.InputError, match=f"`patient='{name}'`"):
        vl.evaluate(table, target="label", score="f0")
    assert vl.evaluate(table, target="label", score="f0", patient=name).summary()["patients"] == 60


@pytest.mark.parametrize("rows", [40, 120, 600])
def test_ages_counts_grades_and_categories_are_neither_patients_nor_sites(rows):
    for seed in range(30):
        random = np.random.default_rng(seed)
        age, grade, kind = random.integers([30, 1, 0], [85, 5, 12], (rows, 3)).T
        sex = random.integers(2, size=rows)
        trend = (age - 57) / 15 + grade / 2 + sex
        x = pd.DataFrame(random.normal(size=(rows, 4)) + trend[:, None])
        y = (trend + kind % 2 + random.normal(size=rows) > 2 + seed % 3).astype(float)
        table = pd.DataFrame({"age": age, "grade": grade, "nodes": random.poisson(1 + 6 * y)})
        table = table.assign(kind=kind.astype(str), sex=np.array(["F", "M"])[sex])
        refuse_unnamed_patients(table, list(table), x, y, np.arange(rows))
        refuse_unnamed_sites(table, list(table), x, y)
        assert not site_columns(table, [])


def test_the_age_that_near_copies_share_is_no_id():
    table = repeated([4] * 60, 0.999)
    table["age"] = 40 + table.pop("pseudonym") % 31
    study = vl.train(table, **QUICK)
    assert study.dataset.samples.group_count == 60


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("centre", list("ABCDEF")),
        ("Hospital", range(6)),
        ("site_id", range(6)),
        ("origin", [f"{town} Hospital" for town in "ABCDEF"]),
    ],
)
def test_a_plain_site_is_the_site_and_no_feature(name, values):
    schema = vl.train(six_sites(name, values), **QUICK).model.schema
    assert schema.site == name
    assert name not in schema.features.names


@pytest.mark.parametrize("values", [list("ABCDEF"), range(6)])
def test_a_column_that_acts_like_a_site_is_asked_about(values):
    table = six_sites("origin", values)
    with pytest.raises(vl.InputError, match=r"`site='origin'`.*`allow='origin'`"):
        vl.train(table, **QUICK)
    assert "origin" in vl.train(table, allow="origin", **QUICK).model.schema.features.names


def test_a_tumours_site_and_a_coordinate_are_no_hospitals():
    table = pd.DataFrame({"tumour_site": ["larynx", "tongue"] * 5, "center": [0.5, 1.5] * 5})
    assert not site_columns(table, [])


def test_a_kind_of_place_is_no_site():
    table = pd.DataFrame(
        {"referral": ["GP", "hospital", "clinic"] * 4, "degree": ["school", "university"] * 6}
    )
    assert not site_columns(table, [])


@pytest.mark.parametrize("pattern", ["P{:02}L{}", "sub-{:02}_ses-{}_T1w.nii", "{:03}_{:04}"])
@pytest.mark.parametrize("name", ["file", "patient"])
def test_patients_are_found_inside_ids(name, pattern):
    table = repeated([4] * 60, 0.6)
    table[name] = [pattern.format(who, row) for row, who in enumerate(table.pop("pseudonym") // 7)]
    with pytest.raises(vl.InputError, match=f"begins an id in '{name}'.* 60 values"):
        vl.train(table, **QUICK)


def test_patients_are_found_in_an_index_but_not_in_that_of_joined_tables():
    table = repeated([4] * 60, 0.6)
    with pytest.raises(vl.InputError, match="the index repeats like an id"):
        vl.train(table.set_index("pseudonym").rename_axis(None), **QUICK)
    unrelated = repeated([1] * 120, 0).drop(columns="pseudonym").set_axis(np.arange(120) % 60)
    assert vl.train(unrelated, **QUICK).dataset.patient_count == 120


@pytest.mark.parametrize("values", [["Basel"] * 3 + ["Bern"] * 3, [1.5] * 3 + [3.0] * 3])
def test_two_sites_are_asked_about_too(values):
    with pytest.raises(vl.InputError, match="`site='origin'`"):
        vl.train(six_sites("origin", values), **QUICK)


def test_a_site_is_found_inside_ids():
    table = six_sites("patient", list("ABCDEF"))
    table["patient"] += [f"-{row:03}" for row in range(360)]
    with pytest.raises(vl.InputError, match="begins an id in 'patient' may be the site"):
        vl.train(table, **QUICK)
    assert vl.train(table, site="none", **QUICK).sites is None


def test_a_known_site_is_no_hidden_subclass():
    table = six_sites("hospital", range(6))
    table[["f0", "f1", "f2"]] += 4 * (table[["hospital"]].to_numpy() < 3)
    assert not vl.evaluate(table, target="label", score="f4").subclasses
    assert vl.evaluate(table, target="label", score="f4", site="none").subclasses


def test_diagnosis_codes_are_categories():
    table = repeated([1] * 120, 0).assign(pseudonym=[f"C{10 + row % 20}" for row in range(120)])
    assert vl.train(table, **QUICK).model.schema.features.text == ["pseudonym"]

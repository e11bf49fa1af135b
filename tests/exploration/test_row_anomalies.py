import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import voxlearn as vl


def flagged(rows):
    return np.flatnonzero(vl.anomalies(pd.DataFrame(rows)).table["anomaly"]).tolist()


@pytest.mark.parametrize(("count", "columns"), [(40, 3), (400, 2), (3000, 10), (60, 300)])
def test_a_few_rows_that_agree_with_each_other_are_flagged_in_any_units(count, columns):
    rows = np.random.default_rng(0).normal(size=(count, columns))
    rows[:2] += 9 / columns**0.25
    assert flagged(rows) == flagged(rows * np.geomspace(1e-9, 1e9, columns)) == [0, 1]


def test_an_unusual_combination_is_flagged():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(500, 1)) + rng.normal(0, 0.1, (500, 2))
    rows[7] = [1, -1]
    mahalanobis = np.sqrt((rows @ np.linalg.inv(1 + 0.01 * np.eye(2)) * rows).sum(1))
    assert np.abs(rows[7]).max() < 2 < 10 < mahalanobis[7]
    assert 7 in flagged(rows)
    assert mahalanobis[flagged(rows)].min() > 3.5


def test_a_second_group_is_normal_and_the_gap_is_not():
    rows = np.random.default_rng(0).normal(size=(600, 1))
    rows[:100] += 40
    rows[300] = 20
    assert flagged(rows) == [300]


@given(arrays(np.float64, st.tuples(st.integers(10, 15), st.integers(1, 4)), elements=st.integers(-2, 2)))
def test_any_rows_get_finite_scores(rows):
    assert (vl.anomalies(pd.DataFrame(rows)).table["score"] >= 0).all()


def test_the_command_keeps_ids_and_names_the_column(command, tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(50, 5, (60, 2)), columns=["age", "weight"])
    table.loc[4, "weight"], table.loc[9, "age"], table.loc[11] = 500, np.nan, np.nan
    table.insert(0, "patient", [f"p{number:03}" for number in range(60)])
    table.to_csv(tmp_path / "in.csv", index=False)
    summary = command(
        "anomalies", "in.csv", "-o", "out.csv", "--report", "r.html", "--anonymous", "--json"
    ).json
    assert [(row["patient"], row["unusual_column"]) for row in summary["findings"]] == [("p004", "weight")]
    assert len(summary["warnings"]) == 2
    written = pd.read_csv("out.csv")
    assert list(written["patient"]) == list(table["patient"])
    assert list(np.flatnonzero(written["score"].isna())) == [11]
    assert ">p004<" not in (tmp_path / "r.html").read_text()
    assert command("anomalies", "in.csv", "-o", "out.csv", "--bright").status == 2


def test_too_few_rows_are_refused():
    with pytest.raises(vl.InputError, match="3 rows"):
        vl.anomalies(pd.DataFrame(np.eye(3)))


def test_regions_are_scored_by_their_values_and_not_by_size_or_place():
    table = vl.supervoxels(np.random.default_rng(0).normal(size=(60, 60)), 50).table
    table.loc[3, ["voxels", "area_mm2", "x_mm"]], table.loc[7, "mean"] = 10**4, 50
    scores = vl.anomalies(table).table["score"]
    assert scores.equals(vl.anomalies(table[["mean", "sd"]]).table["score"])
    assert scores.argmax() == 7


def test_a_case_list_without_numbers_gets_a_pointer_to_its_scans():
    with pytest.raises(vl.InputError, match="run_cohort"):
        vl.anomalies(pd.DataFrame({"image": [f"scan{number}.nii.gz" for number in range(12)]}))

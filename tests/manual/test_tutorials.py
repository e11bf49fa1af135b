"""Each tutorial, followed in an empty folder, arrives at the truth that its example was made from."""

import html
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import voxlearn as vl
from voxlearn.survival import c_index, follow_up

TUTORIALS = Path(__file__).parents[2] / "docs" / "tutorials"


@pytest.fixture
def tutorial(follow):
    """Follow a page. A newcomer should meet no warning but those that it explains."""

    def run(name, explained=()):
        outcomes = follow(TUTORIALS / f"{name}.md")
        warnings = re.findall("Warning: .*", "".join(outcome.err for outcome in outcomes.values()))
        assert len(warnings) == len(explained), warnings
        assert all(part in warning for part, warning in zip(explained, warnings, strict=True))
        return {name: outcome.out for name, outcome in outcomes.items()}

    return run


def test_each_tutorial_is_followed_here():
    assert sorted(page.stem for page in TUTORIALS.glob("*.md")) == ["heads", "nuclei", "survival"]


def test_heads(tutorial):
    tutorial("heads")
    found, truth = (pd.read_csv(name, index_col="case") for name in ("lesions/results.csv", "truth.csv"))
    assert found["age"].tolist() == [29, 36, 44, 51]
    for tissue in ("grey_matter_ml", "white_matter_ml"):
        np.testing.assert_allclose(found[tissue], truth[tissue], rtol=0.1)
    np.testing.assert_allclose(found["volume_ml"], truth["lesions_ml"], rtol=0.35, atol=0.7)


def test_survival(tutorial):
    printed = tutorial("survival", explained=["data row 2 of validation.csv: 'stat_energy_pet'."])
    truth = pd.read_csv("truth.csv", index_col="patient").join(
        pd.read_csv("clinical.csv", index_col="patient")
    )
    assert vl.read_table("P001.csv")["pet_suv_max"][0] == pytest.approx(truth["suv_max"]["P001"], abs=0.01)

    features = vl.read_table("features.csv").set_index("patient")
    training = truth.loc[features.index]
    assert len(training) == 50
    np.testing.assert_allclose(features["morph_vol_approx"] / 1000, training["volume_ml"], rtol=0.1)
    assert (features["pet_suv_max_pet"] / training["suv_max"]).between(0.85, 1.001).all()

    # Neither estimate may fall far short of what the true risk reaches, or clearly pass it.
    for command, patients in (("train", training), ("evaluate", truth.iloc[50:75])):
        best = c_index(follow_up(event=patients["died"] == 1, time=patients["months"]), patients["risk"])
        best = best.value
        stated = float(re.search(r"(?i)c.index +(0\.\d+)", printed[command])[1])
        assert best - 0.1 < stated < best + 0.05

    assert "width 0.25 from 0 for the channel 'pet'" in html.unescape(Path("model.html").read_text("utf-8"))

    risks = pd.read_csv("risks.csv", index_col="patient")
    assert risks["survival_at_24"].idxmax() == truth.loc[risks.index, "risk"].idxmin()


def test_nuclei(tutorial):
    tutorial("nuclei")
    found, truth = (pd.read_csv(name, index_col="case") for name in ("objects/results.csv", "truth.csv"))
    np.testing.assert_allclose(found["count"], truth["nuclei"], atol=3)
    clusters = pd.read_csv("clusters.csv").assign(area=pd.read_csv("nuclei.csv")["morph_area"] * 1e6)
    areas = clusters.groupby("cluster")["area"].median().sort_values()
    np.testing.assert_allclose(np.sqrt(areas / np.pi), [4, 6.5], atol=0.5)  # the radii in µm, to one pixel
    condensed = pd.crosstab(clusters["case"], clusters["cluster"])[areas.index[0]]
    np.testing.assert_allclose(condensed, truth["condensed"], atol=3)


def test_an_example_replaces_nothing(command):
    Path("nuclei").mkdir()
    Path("nuclei/wells.csv").write_text("mine")
    for name in ("nuclei", "nuclei/wells.csv"):
        assert "Name a new or empty folder" in command("example", "nuclei", "-o", name).err
    assert Path("nuclei/wells.csv").read_text() == "mine"

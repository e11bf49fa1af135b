from pathlib import Path

import numpy as np
import pandas as pd
import pytest


def test_asah_as_json_and_report(command, data):
    arguments = "--target outcome --score ndka wfns --positive poor --by gender --json --report r.html"
    found = command("evaluate", data / "tables" / "asah" / "asah.csv", *arguments.split()).json
    assert found["metrics"]["auc"] == pytest.approx({"value": 0.6119580, "low": 0.5012450, "high": 0.7226710})
    assert found["comparisons"][0]["p_value"] == pytest.approx(0.00514558)
    assert found["positive"] == "Poor"
    assert [group["cases"] for group in found["subgroups"]] == [71, 42]
    assert "optimistic" in found["warnings"][0]
    assert "0.612 (0.501 to 0.723)" in Path("r.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("rule", "threshold"),
    [("--threshold 2", 2), ("--threshold youden", 4.5), ("--costs 1 5", 2.5), ("--specificity 1", 4.5)],
)
def test_threshold_options(command, rule, threshold):
    Path("t.csv").write_text("ill,score\n0,1\n0,2\n1,3\n0,4\n1,5\n1,6\n1,7\n")
    found = command("evaluate", "t.csv", "--target", "ill", *rule.split(), "--json").json
    assert found["threshold"]["value"] == threshold


def test_an_anonymous_report_hides_ids_and_text_stays_text(command):
    truth = np.arange(30) / 7
    table = {"patient": [f"Smith{row % 3}" for row in range(30)], "site": ["<b>$x$</b>", "b"] * 15}
    pd.DataFrame({**table, "y": truth, "prediction": truth + np.sin(9 * truth)}).to_csv(
        "ward7.csv", index=False
    )
    arguments = "ward7.csv --target y --by patient site --report r.html --anonymous"
    outcome = command("evaluate", *arguments.split())
    page = Path("r.html").read_text("utf-8")
    assert "Smith1" in outcome.out
    assert "Bland-Altman" in page
    assert "&lt;b&gt;$x$" in page
    assert not any(text in page for text in ("Smith", "ward7.csv", "<b>$x$"))


def test_a_report_never_replaces_the_reference(command):
    for name in ("t.csv", "reference.csv"):
        Path(name).write_text("ill,score\n0,1\n1,2\n")
    outcome = command(
        "evaluate", "t.csv", "--target", "ill", "--reference", "reference.csv", "--report", "reference.csv"
    )
    assert (outcome.status, Path("reference.csv").read_text()) == (2, "ill,score\n0,1\n1,2\n")

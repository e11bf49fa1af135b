from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import voxlearn as vl
from voxlearn.report.write import render

STRIPES = np.repeat([10.0, 50.0, 90.0], 400).reshape(30, 40)


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("/home/ann/John Smith/t1.nii.gz does not exist.", "t1.nii.gz does not exist."),
        (r"Cannot read C:\scans\smith\dicom now", "Cannot read dicom now"),
        ("images/smith/a.png is cut short", "a.png is cut short"),
        ("cystic/solid, 3/4 of 1.5 mg/dl and/or a / b", "cystic/solid, 3/4 of 1.5 mg/dl and/or a / b"),
    ],
)
def test_reports_hold_no_folders(message, shown):
    assert f"</b> {shown}</p>" in render(replace(vl.segment(STRIPES), warnings=(message,)))


def test_anonymous_reports_hold_no_file_names(command):
    vl.write_image(STRIPES, "smith_t1.nii")
    vl.write_image(STRIPES // 40 + 1, "smith_truth.nii")
    line = ["segment", "smith_t1.nii", "--truth", "smith_truth.nii", "-o", "a.nii", "--report", "r.html"]
    command(*line)
    assert "smith_t1" in Path("r.html").read_text("utf-8")
    command(*line, "--anonymous")
    assert "smith_t" not in Path("r.html").read_text("utf-8")


def test_anonymous_reports_hold_no_ids_from_a_join(command):
    Path("scores.csv").write_text("id,score\n" + "".join(f"P_{n},{n}\n" for n in range(30)))
    Path("ward_list.csv").write_text("id,truth\nJones_7,1\n" + "".join(f"P_{n},{n % 2}\n" for n in range(30)))
    options = ["--join", "ward_list.csv", "--on", "id", "--target", "truth", "--score", "score"]
    outcome = command("evaluate", "scores.csv", *options, "--report", "r.html", "--anonymous")
    assert "Jones_7" in outcome.err
    assert not any(word in Path("r.html").read_text("utf-8") for word in ("Jones_7", "ward_list"))


def test_a_result_shows_itself_in_a_notebook():
    assert vl.segment(STRIPES)._repr_html_().startswith('<iframe srcdoc="&lt;!doctype')


def test_only_results_have_reports(tmp_path):
    with pytest.raises(vl.InputError, match="not a list"):
        vl.write_report([], tmp_path / "r.html")

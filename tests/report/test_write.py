import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import voxlearn as vl
from voxlearn.report.write import render
from voxlearn.runtime.messages import private_detail

STRIPES = np.repeat([10.0, 50.0, 90.0], 400).reshape(30, 40)


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("/home/ann/John Smith/t1.nii.gz does not exist.", "t1.nii.gz does not exist."),
        (r"Cannot read C:\scans\smith\dicom now", "Cannot read dicom now"),
        ("/data/DOE^JOHN/Miller, Jo/t1.nii is cut short", "t1.nii is cut short"),
        ("images/smith/a.png is cut short", "a.png is cut short"),
        ("cystic/solid, 3/4 of 1.5 mg/dl and/or a / b", "cystic/solid, 3/4 of 1.5 mg/dl and/or a / b"),
    ],
)
def test_reports_hold_no_folders(message, shown):
    result = replace(vl.segment(STRIPES), warnings=(message,), marked={message: private_detail(message)})
    assert f"</b> {shown}</p>" in render(result)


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


@pytest.mark.parametrize(
    "line", [("segment", "-o", "out", "--method", "kmeans"), ("features", "-o", "f.csv")]
)
def test_failing_cases_are_not_named_and_figures_stay(command, line):
    rows = [f"{number},{number}.nii" for number in range(1, 5)]
    for number in range(1, 5):
        vl.write_image(STRIPES, f"{number}.nii")
    Path("DOE^JOHN").mkdir()
    Path("DOE^JOHN/t1.nii").write_text("damaged")
    Path("ward.csv").write_text("\n".join(["id,image", *rows, "6,DOE^JOHN/t1.nii", 'Jo,"Miller, Jo/t1.nii"']))
    for _ in ("computed", "resumed"):
        assert "Miller" in command(line[0], "ward.csv", *line[1:], "--report", "r.html", "--anonymous").err
        page = re.sub(r"data:[^\"]*", "", Path("r.html").read_text("utf-8"))
        assert not re.search(r"DOE|Miller|\bJo\b|ward\.csv|\.nii|[\ufdd0-\ufdd3]", page)
        assert "Segmentation of 6 cases" in page or "of 4 regions in 4 cases" in page
    command(line[0], "ward.csv", *line[1:], "--report", "r.html")
    assert not re.search("DOE|Miller", re.sub(r"data:[^\"]*", "", Path("r.html").read_text("utf-8")))


def test_a_file_that_a_reader_quotes_is_not_named(command):
    pydicom = pytest.importorskip("pydicom.data")
    Path("SMITH_ANN").mkdir()
    shutil.copy(pydicom.get_testdata_file("CT_small.dcm"), "SMITH_ANN/1.dcm")
    Path("SMITH_ANN/SMITH_ANN.loc.dcm").touch()
    assert "SMITH_ANN.loc" in command("info", "SMITH_ANN", "--report", "r.html", "--anonymous").err
    assert "SMITH" not in Path("r.html").read_text("utf-8")


def test_a_report_replaces_no_scan(tmp_path):
    (tmp_path / "t1.nii").write_text("a scan")
    with pytest.raises(vl.OutputError, match="would be lost"):
        vl.write_report(vl.segment(STRIPES), tmp_path / "t1.nii")


def test_a_result_shows_itself_in_a_notebook():
    assert vl.segment(STRIPES)._repr_html_().startswith('<iframe srcdoc="&lt;!doctype')


def test_only_results_have_reports(tmp_path):
    with pytest.raises(vl.InputError, match="not a list"):
        vl.write_report([], tmp_path / "r.html")

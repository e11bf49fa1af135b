import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pydicom
import pytest

import voxlearn as vl
from voxlearn.report.write import render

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
    Path("SMITH_ANN").mkdir()
    header = pydicom.dcmread(Path(pydicom.__file__).parent / "data/test_files/CT_small.dcm")
    for number in range(4):
        header.SOPInstanceUID, header.ImagePositionPatient = f"1.2.{number}", [0, 0, 5 * number]
        if number == 3:
            header.ImageOrientationPatient = [1, 0, 0, 0, 0, -1]
        header.save_as(f"SMITH_ANN/SMITH_ANN.{'loc' if number == 3 else number}.IMA")
    assert "SMITH_ANN.loc" in command("info", "SMITH_ANN", "--report", "r.html", "--anonymous").err
    assert "SMITH" not in Path("r.html").read_text("utf-8")


@pytest.mark.parametrize(
    "line",
    [
        "anomalies SMITH.csv -o a.csv",
        "cluster SMITH.csv -o a.csv --clusters 2",
        "embed SMITH.csv -o a.csv",
        "evaluate SMITH.csv --target y --score a --by id",
        "cases SMITH -o a.csv",
        "compare SMITH/SMITH_mask.nii SMITH/SMITH_mask.nii",
        "features SMITH/SMITH.nii SMITH/SMITH_mask.nii -o a.csv --families statistics",
        "compare SMITH/SMITH_mask.nii SMITH/SMITH_2_mask.nii --objects",
        "features SMITH/SMITH.nii SMITH/SMITH_mask.nii -o a.nii --map stat_mean",
        "supervoxels SMITH/SMITH.nii --mask SMITH/SMITH_mask.nii -o a.nii --count 8",
        "denoise SMITH/SMITH.nii -o a.nii",
        "filter SMITH/SMITH.nii -o a.nii --filter mean:size=3",
        "refine SMITH/SMITH_mask.nii -o a.nii",
        "convert SMITH/SMITH.nii a.nii",
        "segment SMITH/SMITH.nii -o a.nii --method kmeans --by-chunk",
    ],
)
def test_no_kind_of_anonymous_report_names_anybody(command, line):
    for name, values in (("", STRIPES), ("_mask", STRIPES > 20), ("_2_mask", STRIPES > 60)):
        vl.write_image(values, f"SMITH/SMITH{name}.nii")
    values = np.random.default_rng(0).normal(size=(30, 2))
    values[0] = 50
    rows = [f"SMITH_{n},{n % 2},{a},{b}" for n, (a, b) in enumerate(values)]
    Path("SMITH.csv").write_text("\n".join(["id,y,a,b", *rows]))
    outcome = command(*line.split(), "--report", "r.html", "--anonymous")
    assert outcome.status == 0, outcome.err
    assert not re.search("SMITH|[\ufdd0-\ufdd3]", Path("r.html").read_text("utf-8"))
    assert not re.search("[\ufdd0-\ufdd3]", outcome.out + outcome.err)


def test_a_report_replaces_no_scan(tmp_path):
    (tmp_path / "t1.nii").write_text("a scan")
    with pytest.raises(vl.OutputError, match="would be lost"):
        vl.write_report(vl.segment(STRIPES), tmp_path / "t1.nii")


def test_a_result_shows_itself_in_a_notebook():
    assert vl.segment(STRIPES)._repr_html_().startswith('<iframe srcdoc="&lt;!doctype')


def test_only_results_have_reports(tmp_path):
    with pytest.raises(vl.InputError, match="not a list"):
        vl.write_report([], tmp_path / "r.html")

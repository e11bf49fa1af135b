import subprocess
import sys

import numpy as np
import pytest

import voxlearn as vl


@pytest.fixture
def files(tmp_path):
    scan = np.random.default_rng(0).normal(10, 3, (40, 40, 6)) + 20 * (np.arange(40) >= 20)[:, None, None]
    marks = np.zeros(scan.shape, np.uint8)
    marks[[2, 9, 17], 5:35, 3], marks[[22, 30, 37], 5:35, 3] = 4, 2
    for name, values in (("scan", scan), ("again", 5 * scan), ("marks", marks)):
        vl.write_image(vl.Image(values, np.diag([1, 1, 3, 1])), tmp_path / f"{name}.nii.gz")


TEACH = ["teach", "scan.nii.gz", "--labels", "marks.nii.gz", "-o", "m.vxl"]
SEGMENT = ["segment", "again.nii.gz", "--model", "m.vxl", "-o", "labels.nii.gz"]


def test_teach_then_segment(command, files, tmp_path):
    taught = command(*TEACH, "--names", "<b>", "dark", "--json", "--report", "m.html").json
    assert taught["held_out"] == "strokes"
    assert taught["mean_dice"] > 0.9
    assert "&lt;b&gt;" in (tmp_path / "m.html").read_text()

    found = command(*SEGMENT, "--uncertainty", "u.nii", "--smoothing", 1, "--json", "--report", "s.html").json
    assert [(row["label"], row["name"]) for row in found["classes"]] == [(2, "<b>"), (4, "dark")]
    assert (vl.read_image("labels.nii.gz").data[:18] == 4).all()
    assert 0 <= vl.read_image("u.nii").data.min() < vl.read_image("u.nii").data.max() <= 1


def test_applying_a_model_loads_neither_scikit_learn_nor_pandas(command, files):
    assert command(*TEACH).status == 0
    script = (
        f"from voxlearn.cli.main import main; import sys; assert not main({SEGMENT}); print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not {"sklearn", "pandas"} & set(loaded.split())


def test_a_list_with_a_bad_case_still_gives_a_model(command, files, tmp_path):
    rows = [
        f"{name},{image}.nii.gz,marks.nii.gz"
        for name, image in [("Ann", "scan"), ("Bob", "gone"), ("Cy", "again")]
    ]
    (tmp_path / "cases.csv").write_text("\n".join(["case,image,labels", *rows]))
    outcome = command("teach", "cases.csv", "-o", "m.vxl", "--report", "m.html", "--anonymous")
    assert outcome.status == 1
    assert "Bob was left out" in outcome.err
    assert vl.load_model("m.vxl").labels.tolist() == [2, 4]
    report = (tmp_path / "m.html").read_text()
    assert not any(name in report for name in (">Ann<", "Bob was", "gone.nii", "scan.nii", str(tmp_path)))


def test_mistakes_exit_with_2_and_write_nothing(command, files, tmp_path):
    for line in ([*TEACH[:2], *TEACH[4:]], [*TEACH[:-1], "labels.nii.gz"], SEGMENT):
        assert command(*line).status == 2
    assert len(list(tmp_path.iterdir())) == 3


def test_options_reach_the_model(command, files):
    switches = ["--no-normalise", "--no-bias", "--position"]
    settings = command(*TEACH, *switches, "--scales", 2, 1, "--trees", 7, "--json").json["settings"]
    expected = {"normalise": False, "bias": False, "position": True, "scales": [1, 2], "trees": 7}
    assert {name: settings[name] for name in expected} == expected

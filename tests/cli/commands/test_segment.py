import signal
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

import voxlearn as vl


@pytest.fixture
def scan(tmp_path):
    """Three noisy shells in t1.nii.gz, stored as scaled integers, and their labels in truth.nii.gz."""
    radius = np.linalg.norm(np.indices((40, 40, 40)) - 19.5, axis=0)
    truth = (3 - np.digitize(radius, [10, 15, 19])).astype(np.uint8)
    values = (np.array([0, 40, 100, 135])[truth] + np.random.default_rng(0).normal(0, 4, truth.shape)) * (
        truth > 0
    )
    affine = np.diag([-1, 1, 2, 1])
    nib.save(nib.Nifti1Image(values, affine, dtype=np.int16), tmp_path / "t1.nii.gz")
    nib.save(nib.Nifti1Image(truth, affine), tmp_path / "truth.nii.gz")
    return truth


def test_every_output(command, scan):
    answer = command(
        *("segment", "t1.nii.gz", "--mask", "truth.nii.gz", "-o", "labels.nii.gz", "--truth", "truth.nii.gz"),
        *("--probabilities", "p.nii.gz", "--corrected", "c.nii", "--report", "r.html"),
        *("--names", "CSF", "grey", "<b>white", "--json"),
    ).json
    labels = nib.load("labels.nii.gz")
    np.testing.assert_array_equal(labels.dataobj, scan)
    np.testing.assert_array_equal(labels.affine, nib.load("t1.nii.gz").affine)
    assert labels.get_data_dtype() == np.uint8
    assert nib.load("p.nii.gz").shape == (40, 40, 40, 3)
    np.testing.assert_allclose(nib.load("c.nii").dataobj, nib.load("t1.nii.gz").dataobj, atol=1e-4)
    assert [row["volume_ml"] for row in answer["classes"]] == pytest.approx(
        np.bincount(scan.ravel())[1:] * 0.002
    )
    assert answer["comparison"]["mean_dice"] == 1
    assert "&lt;b&gt;white" in Path("r.html").read_text("utf-8")


@pytest.mark.parametrize(
    "options",
    [
        ["--method", "threshold", "--thresholds", "70", "117"],
        ["--method", "gmm", "--covariance", "tied"],
        ["--method", "kmeans", "--classes", "auto"],
        ["--no-bias", "--smoothing", "0.5"],
    ],
)
def test_methods_and_their_reports(command, scan, options):
    outcome = command("segment", "t1.nii.gz", "-o", "labels.nii", "--report", "r.html", *options)
    assert outcome.status == 0
    assert "volume_ml" in outcome.out
    assert "padding" in outcome.err
    assert np.mean(vl.read_image("labels.nii").data == scan) > 0.999


def test_the_same_bytes_on_any_number_of_threads(command, scan):
    for threads in "14":
        command("segment", "t1.nii.gz", "-o", f"{threads}.nii.gz", "--threads", threads)
    assert Path("1.nii.gz").read_bytes() == Path("4.nii.gz").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.nii", "-o", "a.nii"], "missing.nii does not exist"),
        (["t1.nii.gz", "-o", "t1.nii.gz"], "is an input"),
        (["t1.nii.gz", "-o", "a.nii", "--probabilities", "p.docx"], "p.docx"),
        (["t1.nii.gz", "-o", "a.nii", "--method", "kmeans", "--corrected", "c.nii"], "--method tissue"),
        (["t1.nii.gz", "-o", "a.nii", "--method", "magic"], "magic"),
        (["t1.nii.gz", "-o", "a.nii", "--report", "truth.nii.gz"], "should end in .html"),
        (["t1.nii.gz", "-o", "a.nii", "--threads", "0"], "threads"),
        (["truth.nii.gz", "-o", "a.nii", "--classes", "5"], "4 distinct values cannot make 5 classes"),
    ],
)
def test_a_mistake_exits_with_2_and_writes_nothing(command, scan, tmp_path, arguments, message):
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    outcome = command("segment", *arguments)
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_segment_loads_no_heavy_library(scan, tmp_path):
    program = """
import sys
from voxlearn.cli.main import main
for method in ("tissue", "threshold", "kmeans", "gmm"):
    assert main(f"segment t1.nii.gz -o a.nii.gz --method {method} --truth truth.nii.gz".split()) == 0
sys.exit(" ".join({"sklearn", "pandas", "matplotlib"} & set(sys.modules)) or 0)
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_ctrl_c_ends_a_fit_that_would_never_end(scan, tmp_path):
    program = """
import signal, sys
from voxlearn.cli.main import main
from voxlearn.algorithms.tissue import markov
import itertools
signal.signal(signal.SIGINT, signal.default_int_handler)

def for_ever(sweeps, description):
    yield sweeps[0]
    print("sweeping", flush=True)
    yield from itertools.cycle(sweeps)

markov.track = for_ever
sys.exit(main(["segment", "t1.nii.gz", "-o", "a.nii.gz"]))
"""
    with subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"sweeping\n"
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    assert sorted(file.name for file in tmp_path.iterdir()) == ["t1.nii.gz", "truth.nii.gz"]


def test_the_demo(command):
    answer = command("demo", "-o", "demo", "--json").json
    _, grey, white = (row["dice"] for row in answer["comparison"]["classes"])
    assert min(grey, white) > 0.9
    report = Path("demo/report.html").read_text("utf-8")
    assert "grey matter" in report
    assert "The outline of what was segmented" in report
    assert vl.read_image("demo/labels.nii.gz").shape == (197, 233, 189)


def test_areas_in_pixels_are_not_passed_off_as_mm(command):
    vl.write_image(vl.Image(np.arange(1, 101, dtype=np.uint8).reshape(10, 10)), "a.png")
    arguments = ("segment", "a.png", "--method", "threshold", "-o", "b.png")
    assert "taken as 1 mm" in command(*arguments).err
    assert "taken as 1 mm" not in command(*arguments, "--spacing", "0.5").err

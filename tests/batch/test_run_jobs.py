import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import voxlearn as vl
from voxlearn.batch.job_types import CaseSummary, Job, Output
from voxlearn.batch.run_jobs import run_job
from voxlearn.io.reading import Reading
from voxlearn.runtime.results import Result, job


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Difference(Result):
    image: vl.Image
    largest: float


@job
def subtract(image, baseline, *, reading=Reading()):
    first, second = reading.scan([image, baseline])
    difference = np.float32(first.data) - second.data
    return Difference(image=first.with_data(difference), largest=float(np.abs(difference).max()))


class NumberOutput(Output):
    def check(self, path, scan=None):
        pass

    def ending(self, case, file_format):
        return ".txt"

    def write(self, content, path, scan):
        path.write_text(str(content))


def summarise(result):
    return CaseSummary({"largest": result.largest}, "")


SUBTRACT = Job(
    function=subtract,
    inputs=("baseline",),
    per_case=("baseline",),
    outputs=(Output("image", "The difference."), NumberOutput("largest", "Its largest size.")),
    summarise=summarise,
    title="Subtraction",
    caption="",
)


def test_a_new_job_with_two_images_runs_on_a_scan_and_keeps_its_inputs(study, tmp_path):
    scan, options = study / "s0.nii.gz", {"baseline": study / "s1.nii.gz"}
    run_job(SUBTRACT, [scan], tmp_path / "d.nii", options)
    expected = np.float32(vl.read_image(scan).data) - vl.read_image(options["baseline"]).data
    assert np.array_equal(vl.read_image(tmp_path / "d.nii").data, expected)
    with pytest.raises(vl.OutputError, match="is an input"):
        run_job(SUBTRACT, [scan], options["baseline"], options)


def test_a_further_input_is_a_column_or_one_file_and_a_change_in_it_is_noticed(study, tmp_path):
    (study / "pairs.csv").write_text("image,unused_before\ns0.nii.gz,s0.nii.gz\ns1.nii.gz,s2.nii.gz\n")
    outputs = dict.fromkeys(("image", "largest"), tmp_path / "out")

    def run(baseline):
        cohort = run_job(SUBTRACT, study / "pairs.csv", outputs, {"baseline": baseline})
        return cohort.resumed, [row["largest"] > 0 for row in cohort.rows()]

    assert run("unused_before") == (0, [False, True])
    assert (tmp_path / "out/s0_largest.txt").read_text() == "0.0"
    (study / "s2.nii.gz").write_bytes((study / "s1.nii.gz").read_bytes())
    assert run("unused_before") == (1, [False, False])
    assert run(study / "s1.nii.gz") == (0, [True, False])


def test_options_of_reading_and_of_a_method_are_keywords(study, tmp_path):
    mask = vl.read_image(study / "s0_mask.nii.gz")
    vl.write_image(vl.Image(mask.data.repeat(2, 2), mask.affine * [1, 1, 0.5, 1]), study / "fine.nii.gz")
    cases = pd.DataFrame({"image": [str(study / "s0.nii.gz")], "mask": [str(study / "fine.nii.gz")]})
    options = {"method": "threshold", "thresholds": [100, 140]}
    with pytest.raises(vl.InputError, match="No case"):
        vl.run_cohort("segment", cases, tmp_path / "out", **options)
    cohort = vl.run_cohort("segment", cases, tmp_path / "out", align=True, **options)
    alone = vl.segment(study / "s0.nii.gz", study / "fine.nii.gz", align=True, **options)
    assert np.array_equal(vl.read_image(tmp_path / "out/s0.nii.gz").data, alone.labels.data)
    assert cohort.settings["thresholds"] == [100, 140]
    with pytest.raises(vl.InputError, match="Did you mean align"):
        vl.run_cohort("segment", cases, tmp_path / "out", allign=True)


def test_one_scan_needs_no_library_for_tables(study, tmp_path):
    line = ["segment", study / "s0.nii.gz", "-o", tmp_path / "l.nii.gz", "--method", "threshold"]
    command = [sys.executable, "-X", "importtime", "-m", "voxlearn", *line]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert imported & {"numpy", "pandas", "sklearn", "zarr", "dask"} == {"numpy"}

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import nibabel
import numpy as np
import pandas as pd
import PIL.Image
import pytest
import tifffile

import voxlearn as vl
from voxlearn.batch import cohorts as cases_module
from voxlearn.cases.output_folders import holding

KMEANS = ("--method", "kmeans")


def counts(command, *arguments):
    found = json.loads(command(*arguments, "--json").out)["counts"]
    return found["computed"], found["resumed"], found["failed"]


@pytest.mark.parametrize(
    ("job", "options", "extra"),
    [
        ("segment", ("--method", "gmm"), "probabilities"),
        ("supervoxels", ("--count", "20"), "mean"),
        ("anomalies", (), "scores"),
        ("denoise", (), None),
    ],
)
def test_each_case_gets_the_bytes_of_a_single_run(command, study, tmp_path, job, options, extra):
    more = [(f"--{extra}", place) if extra else () for place in ("out", "more.nii.gz")]
    assert command(job, study / "cases.csv", "-o", "out", *options, *more[0]).status == 0
    alone = command(
        job, study / "s3.nii.gz", "--mask", study / "s3_mask.nii.gz", "-o", "one.nii.gz", *options, *more[1]
    )
    assert alone.status == 0
    assert (tmp_path / "out/s3.nii.gz").read_bytes() == (tmp_path / "one.nii.gz").read_bytes()
    if extra:
        assert (tmp_path / f"out/s3_{extra}.nii.gz").read_bytes() == (tmp_path / "more.nii.gz").read_bytes()
    assert len(pd.read_csv("out/results.csv")) == 6


def test_a_second_run_does_only_what_is_missing_or_changed(command, study, tmp_path, phantom, contents):
    line = ("segment", study / "cases.csv", "-o", "out", *KMEANS)
    assert counts(command, *line) == (6, 0, 0)
    first = contents(tmp_path / "out")
    (study / "s0.nii.gz").touch()
    assert counts(command, *line) == (0, 6, 0)

    (tmp_path / "out/s1.nii.gz").unlink()
    (tmp_path / "out/.voxlearn/segment/s2.json").unlink()
    (tmp_path / "out/.voxlearn/segment/s3.json").write_text("{")
    (tmp_path / "out/.0123abcd.s4.nii.gz").write_bytes(b"half")
    assert counts(command, *line) == (3, 3, 0)
    assert contents(tmp_path / "out") == first

    vl.write_image(
        vl.read_image(study / "s5.nii.gz").with_data(phantom(radius=0.7)[1] > 0), study / "s5_mask.nii.gz"
    )
    assert counts(command, *line) == (1, 5, 0)
    assert counts(command, *line, "--classes", "2") == (6, 0, 0)
    assert counts(command, "segment", study / "cases.csv", "-o", "other", *KMEANS) == (6, 0, 0)


def test_what_a_worker_leaves_when_it_dies_during_the_run_is_cleared_away(study, tmp_path, contents):
    vl.run_cohort(vl.segment, study / "cases.csv", tmp_path / "whole", method="kmeans")

    class Untidy(ThreadPoolExecutor):
        def submit(self, *task):
            for part in ("new", "written", "segment"):
                folder = tmp_path / "out/.voxlearn" / part
                folder.mkdir(exist_ok=True)
                (folder / ".0123abcd.s4.nii.gz").write_bytes(b"half")
            return super().submit(*task)

    with Untidy(1) as client:
        vl.run_cohort(vl.segment, study / "cases.csv", tmp_path / "out", method="kmeans", client=client)
    assert contents(tmp_path / "out") == contents(tmp_path / "whole")


def test_corrected_labels_are_kept_and_still_listed(command, study, tmp_path):
    line, labels = ("segment", study / "cases.csv", "-o", "out", *KMEANS), tmp_path / "out/s1.nii.gz"
    command(*line)
    first = labels.read_bytes()
    shutil.copy(study / "s1_truth.nii.gz", labels)
    for more in ((), ("--classes", "2")):
        outcome = command(*line, *more)
        assert (outcome.status, labels.read_bytes()) == (0, (study / "s1_truth.nii.gz").read_bytes())
        assert "s1.nii.gz" in outcome.err
        row = pd.read_csv("out/results.csv").iloc[1]
        assert (row["labels"], np.isnan(row["volume_ml"])) == ("s1.nii.gz", True)
    assert command(*line, "--overwrite").status == 0
    assert labels.read_bytes() == first


def test_the_files_of_another_job_or_person_are_kept(command, study, tmp_path, contents):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/s1.nii.gz").write_text("an expert's")
    outcome = command("segment", study / "cases.csv", "-o", "out", *KMEANS)
    assert (outcome.status, (tmp_path / "out/s1.nii.gz").read_text()) == (1, "an expert's")
    assert "s1.nii.gz is not on record" in outcome.err
    assert pd.read_csv("out/results.csv")["labels"].isna().tolist() == [0, 1, 0, 0, 0, 0]
    before = contents(tmp_path / "out")
    assert command("denoise", study / "cases.csv", "-o", "out").status == 2
    assert contents(tmp_path / "out") == before
    (tmp_path / "out/results.csv").write_text("with my notes")
    assert "--overwrite" in command("segment", study / "cases.csv", "-o", "out", *KMEANS).err
    assert (tmp_path / "out/results.csv").read_text() == "with my notes"


def test_a_folder_serves_one_run_at_a_time(command, study, tmp_path):
    line = ("segment", study / "cases.csv", "-o", "out", *KMEANS)
    with holding([tmp_path / "out"]):
        assert "Another run is writing" in command(*line).err
    assert command(*line).status == 0


def test_a_changed_nibabel_mask_is_noticed(study, tmp_path, phantom):
    volumes = []
    for radius in (0.9, 0.6):
        vl.write_image(
            vl.read_image(study / "s0.nii.gz").with_data(phantom(radius=radius)[1] > 0), study / "m.nii.gz"
        )
        mask = nibabel.load(study / "m.nii.gz")
        cohort = vl.run_cohort("segment", study / "cases.csv", tmp_path / "out", mask=mask, method="kmeans")
        volumes.append(cohort.table["volume_ml"][0])
        assert volumes[-1] == pytest.approx(np.count_nonzero(mask.dataobj) * 0.008)


@pytest.mark.parametrize(
    ("column", "is_used"), [("MaskPath", True), ("roi", True), ("outline", False), ("seg", False)]
)
def test_a_column_of_images_is_used_or_stops_the_run(command, study, column, is_used):
    (study / "few.csv").write_text(f"id,image,{column}\ns0.nii.gz,s0.nii.gz,s0_truth.nii.gz\n")
    outcome = command("segment", study / "few.csv", "-o", "out", *KMEANS)
    assert outcome.status == (0 if is_used else 2)
    assert (f"{column!r} was taken as `mask`" if is_used else f"unused_{column}") in outcome.err


@pytest.mark.parametrize("column", ["mask_path", "segmentation", "seg", "label", "truth", "drawn"])
def test_features_never_pass_masks_by(study, column):
    cases = pd.DataFrame({"image": [study / "s0.nii.gz"], column: [study / "s0_truth.nii.gz"]})
    if column == "drawn":
        with pytest.raises(vl.InputError, match="would go unused"):
            vl.extract_features(cases)
    else:
        assert len(vl.extract_features(cases, families=["statistics"])) == 3


def test_beside_a_mask_an_unused_scan_stops_the_run_and_an_outline_does_not(command, study):
    for other, status in (("s1.nii.gz", 2), ("s0_truth.nii.gz", 0)):
        (study / "few.csv").write_text(f"image,mask,other\ns0.nii.gz,s0_mask.nii.gz,{other}\n")
        outcome = command("segment", study / "few.csv", "-o", "out", *KMEANS)
        assert (outcome.status, "'other'" in outcome.err) == (status, True)
    shutil.copy(study / "s0_truth.nii.gz", "out/s0.nii.gz")
    again = command("segment", study / "few.csv", "-o", "out", *KMEANS, "--report", "r.html", "--json")
    assert again.json["counts"]["kept"] == again.json["counts"]["cases"] == 1


def test_images_in_a_list_get_a_clear_error(study, tmp_path):
    cases = pd.DataFrame({"image": pd.Series([nibabel.load(study / "s0.nii.gz")], dtype=object)})
    with pytest.raises(vl.InputError, match="names files, but this one holds a Nifti1Image"):
        vl.run_cohort("denoise", cases, tmp_path / "out")
    with pytest.raises(vl.InputError, match="names files"):
        vl.extract_features(cases)


def test_a_change_that_keeps_size_and_time_is_noticed(command, tmp_path, phantom):
    (tmp_path / "cases.csv").write_text("image\na.nii\n")
    for seed in (0, 1):
        vl.write_image(vl.Image(phantom(seed=seed)[0], np.eye(4)), tmp_path / "a.nii")
        os.utime(tmp_path / "a.nii", (1e9, 1e9))
        assert counts(command, "segment", "cases.csv", "-o", "out", *KMEANS) == (1, 0, 0)


def test_another_version_or_model_resumes_nothing(command, study, monkeypatch):
    line = ("segment", study / "cases.csv", "-o", "out", "--model", "m.vxl")
    for scan in ("s0", "s1"):
        vl.teach(study / f"{scan}.nii.gz", study / f"{scan}_truth.nii.gz", classifier="bayes").model.save(
            "m.vxl"
        )
        assert counts(command, *line) == (6, 0, 0)
    monkeypatch.setattr("voxlearn.cases.runner.code_version", lambda: "next")
    assert counts(command, *line) == (6, 0, 0)


def test_moving_the_study_or_editing_other_cells_resumes_all(command, study, tmp_path):
    counts(command, "segment", study / "cases.csv", "-o", study / "out", *KMEANS)
    moved = shutil.move(study, tmp_path / "moved")
    pd.read_csv(moved / "cases.csv")[::-1].assign(age=50).to_csv(moved / "cases.csv", index=False)
    assert counts(command, "segment", moved / "cases.csv", "-o", moved / "out", *KMEANS) == (0, 6, 0)


def test_bad_cases_are_named_and_the_rest_finish(command, study, tmp_path):
    (study / "s1.nii.gz").write_bytes((study / "s1.nii.gz").read_bytes()[:500])
    (study / "s4_mask.nii.gz").rename(study / "away.nii.gz")
    line = ("segment", study / "cases.csv", "-o", "out", *KMEANS)
    outcome = command(*line)
    assert outcome.status == 1
    assert "s1 failed: s1.nii.gz is cut short" in outcome.err
    assert "s4_mask.nii.gz does not exist" in outcome.err
    assert sorted(path.name for path in tmp_path.glob("out/*.gz")) == [f"s{n}.nii.gz" for n in (0, 2, 3, 5)]
    results = pd.read_csv("out/results.csv")
    assert results["failure"].notna().tolist() == results["labels"].isna().tolist() == [0, 1, 0, 0, 1, 0]
    (study / "away.nii.gz").rename(study / "s4_mask.nii.gz")
    assert counts(command, *line) == (1, 4, 1)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("-o", "study"), "is an input"),
        (("-o", "labels.nii.gz"), "outputs are folders"),
        (("-o", "out", "--classes", "1"), 'classes, unless "auto", must be a whole number from 2 up'),
        (("-o", "out", "--format", "gif"), "Cannot write"),
        (("-o", "out", "--workers", "0"), "--workers must be"),
        (("-o", "out", "--workers", "2", "--scheduler", "x.json"), "only one"),
    ],
)
def test_mistakes_are_refused_and_nothing_is_lost(command, study, tmp_path, contents, arguments, words):
    before = contents(tmp_path)
    outcome = command("segment", study / "cases.csv", *KMEANS, *arguments)
    assert (outcome.status, contents(tmp_path)) == (2, before)
    assert words in outcome.err


def test_earlier_results_are_set_aside_by_a_run_that_fails_or_stops(command, study, tmp_path, monkeypatch):
    line = ("segment", study / "cases.csv", "-o", "out", *KMEANS)
    table, earlier = tmp_path / "out/results.csv", tmp_path / "out/results.earlier.csv"
    assert command(*line).status == 0
    first = table.read_bytes()
    for _ in range(2):
        outcome = command(*line, "--mask", "absent.nii")
        assert (outcome.status, outcome.err.count("absent.nii does not exist")) == (2, 3)
        assert (table.exists(), earlier.read_bytes()) == (False, first)

    def stop(*_):
        raise KeyboardInterrupt

    for _ in range(2):
        with monkeypatch.context() as patch:
            patch.setattr(cases_module, "run_scan", stop)
            assert command(*line, "--classes", "2").status == 130
        assert (table.exists(), earlier.read_bytes()) == (False, first)
        assert "is an input" in command("segment", earlier, "-o", "out", *KMEANS).err
        assert command(*line).status == 0
        assert (table.read_bytes(), earlier.exists()) == (first, False)


def test_python_mistakes_get_a_pointer(study, tmp_path):
    with pytest.raises(vl.InputError, match="extract_features"):
        vl.run_cohort("features", study / "cases.csv", tmp_path / "out")
    with pytest.raises(vl.InputError, match="Dask Client"):
        vl.extract_features(study / "cases.csv", client=2)


def test_an_empty_spacing_fails_its_case_by_chunk_too(command, tmp_path):
    for name in "ab":
        tifffile.imwrite(f"{name}.tif", np.random.default_rng(0).integers(1, 200, (32, 32), np.uint8))
    (tmp_path / "list.csv").write_text("image,spacing\na.tif,0.5\nb.tif,\n")
    outcome = command("segment", "list.csv", "-o", "out", "--by-chunk", *KMEANS)
    assert outcome.status == 1
    assert "b.tif carries no pixel size" in outcome.err


def test_scoring_the_rows_of_a_case_list_says_so():
    cases = pd.DataFrame({"image": [f"{n}.nii" for n in range(40)], "age": np.arange(40.0) % 7})
    assert "run_cohort" in vl.anomalies(cases).warnings[0]


def test_a_column_named_like_a_measure_is_kept(command, study):
    assert command("segment", study / "cases.csv", "-o", "out", *KMEANS).status == 0
    measure = pd.read_csv("out/results.csv").filter(like="volume_ml").columns[0]
    pd.read_csv(study / "cases.csv").assign(**{measure: -1}).to_csv(study / "mine.csv", index=False)
    assert command("segment", study / "mine.csv", "-o", "out", *KMEANS).status == 0
    results = pd.read_csv("out/results.csv")
    assert (results[f"input_{measure}"] == -1).all()
    assert (results[measure] > 0).all()


def test_the_results_are_a_case_list_for_the_next_command(command, study):
    scored = command("segment", study / "cases.csv", "-o", "out", *KMEANS, "--truth", "labels", "--json").json
    compared = command("compare", "out/results.csv", "-o", "dice.csv", "--json").json
    assert [row["mean_dice"] for row in compared["cases"]] == [row["mean_dice"] for row in scored["cases"]]
    alone = vl.compare("out/s2.nii.gz", study / "s2_truth.nii.gz").table
    assert pd.read_csv("dice.csv").query("case == 's2'")["dice"].tolist() == pytest.approx(
        alone["dice"].tolist()
    )
    assert command("features", "out/results.csv", "-o", "f.csv", "--families", "statistics").status == 0
    assert pd.read_csv("f.csv")["diagnosis"].tolist()[:4] == ["a", "a", "a", "b"]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("labels,truth", "{mask},{truth}"),
        ("image,labels", "{mask},{truth}"),
        ("image,mask", "{mask},{truth}"),
        ("Prediction,Labels", "{mask},{truth}"),
        ("image,mask,labels", "{scan},{mask},{truth}"),
        ("image,labels,truth", "{scan},{mask},{truth}"),
    ],
)
def test_compare_finds_its_columns(command, study, header, row):
    files = {"scan": "s0.nii.gz", "mask": "s0_mask.nii.gz", "truth": "s0_truth.nii.gz"}
    (study / "pairs.csv").write_text(f"{header}\n{row.format(**files)}\n")
    expected = vl.compare(study / files["mask"], study / files["truth"]).scores[0]
    found = command("compare", study / "pairs.csv", "--json").json["scores"][0]
    assert {name: found[name] for name in expected} == expected


def test_compare_does_not_take_a_scan_for_labels(command, study):
    (study / "pairs.csv").write_text("image,labels\ns0.nii.gz,s0_truth.nii.gz\n")
    outcome = command("compare", study / "pairs.csv")
    assert outcome.status == 2
    assert "--columns" in outcome.err


def test_features_resume_to_the_same_bytes(command, study, tmp_path, monkeypatch):
    line = ("features", study / "cases.csv", "-o", "f.csv", "--families", "statistics")
    assert command(*line).status == 0
    first = (tmp_path / "f.csv").read_bytes()
    monkeypatch.setattr("voxlearn.features.extract.measure_readings", None)
    assert command(*line).status == 0
    assert (tmp_path / "f.csv").read_bytes() == first
    assert command(*line, "--range", "0", "100").status == 2


def test_pictures_stay_pictures(command, tmp_path, phantom):
    PIL.Image.fromarray(phantom((30, 40), dtype=np.uint8)[0]).save(tmp_path / "a.png")
    (tmp_path / "cases.csv").write_text("image,spacing\na.png,0.5\n")
    found = command("segment", "cases.csv", "-o", "out", *KMEANS, "--json").json
    assert found["cases"][0]["area_mm2"] == np.count_nonzero(PIL.Image.open("out/a.png")) / 4


def test_the_report_shows_every_case_and_flags_the_odd_one(study, tmp_path, phantom, monkeypatch):
    vl.write_image(
        vl.read_image(study / "s5.nii.gz").with_data(phantom(radius=0.6)[1] > 0), study / "s5_mask.nii.gz"
    )
    result = vl.run_cohort(vl.segment, study / "cases.csv", tmp_path / "out", method="kmeans")
    assert list(result.outliers) == ["s5"]
    vl.write_report(result, tmp_path / "r.html", anonymous=True)
    page = (tmp_path / "r.html").read_text()
    assert (page.count("image/jpeg"), page.count("tile flagged")) == (6, 1)
    assert ">s5<" not in page
    monkeypatch.setattr(cases_module, "MOST_THUMBNAILS", 2)
    result = vl.run_cohort(vl.segment, study / "cases.csv", tmp_path / "out", method="kmeans")
    assert list(result.thumbnails) == ["s0", "s1", "s5"]


def test_a_job_on_one_scan_says_what_to_call_for_a_list(study):
    for source in (study / "cases.csv", pd.read_csv(study / "cases.csv")):
        with pytest.raises(vl.InputError, match="run_cohort"):
            vl.segment(source)


@pytest.mark.parametrize(
    ("table", "arguments"),
    [
        ("image,case\ns0.nii.gz,s1\n", ("-o", "study")),
        ("image,truth\ns0.nii.gz,drawn/s0.nii.gz\n", ("-o", "study/drawn")),
        ("image,case\ns0.nii.gz,new\n", ("-o", "study")),
        ("image\ns0.nii.gz\n", ("-o", "out", "--report", "study/s0.nii.gz")),
        ("image\ns0.nii.gz\n", ("-o", "out", "--report", "out/results.csv")),
    ],
)
def test_the_users_other_files_are_not_replaced(command, study, tmp_path, contents, table, arguments):
    (study / "drawn").mkdir()
    shutil.copy(study / "s0_truth.nii.gz", study / "drawn/s0.nii.gz")
    (study / ("results.csv" if "new" in table else "notes.csv")).write_text("patient,grade\n")
    (study / "few.csv").write_text(table)
    before = contents(tmp_path)
    assert command("segment", study / "few.csv", *KMEANS, *arguments).status == 2
    (study / ".voxlearn/lock").unlink(missing_ok=True)
    assert contents(tmp_path) == before


def test_outputs_beside_the_scans_are_replaced_by_later_runs(command, study):
    (study / "few.csv").write_text("image,case\ns0.nii.gz,new\n")
    for classes in ("2", "3"):
        line = ("segment", study / "few.csv", "-o", study, *KMEANS, "--classes", classes)
        assert counts(command, *line) == (1, 0, 0)


def test_the_results_keep_the_lists_truth_and_ids(command, study):
    (study / "few.csv").write_text(
        "image,truth,case\ns0.nii.gz,s0_truth.nii.gz,A 1\ns1.nii.gz,s1_truth.nii.gz,A 1\n"
    )
    for source, output in ((study / "few.csv", "out"), ("out/results.csv", "again")):
        assert command("segment", source, "-o", output, *KMEANS).status == 0
        results = pd.read_csv(f"{output}/results.csv")
        assert results["truth"].tolist() == [str(study / f"s{n}_truth.nii.gz") for n in (0, 1)]
        assert results["case_id"].tolist() == ["A 1", "A 1"]


@pytest.mark.parametrize("option", ["--mask", "--truth", "--probabilities"])
def test_what_lies_in_a_zarr_output_is_not_lost(command, study, tmp_path, contents, option):
    for name in ("old.zarr", "old.zarr/labels/brain.zarr"):
        vl.write_image(vl.read_image(study / "s0_mask.nii.gz"), name)
    before = contents(tmp_path)
    line = ("segment", study / "s0.nii.gz", "-o", "old.zarr", "--method", "gmm")
    outcome = command(*line, option, "old.zarr/labels/brain.zarr")
    assert (outcome.status, contents(tmp_path)) == (2, before)
    assert "would be lost" in outcome.err


def test_a_change_in_another_file_of_an_ome_tiff_is_noticed(command, tmp_path, phantom):
    planes = "".join(
        f'<TiffData FirstZ="{z}" IFD="0" PlaneCount="1"><UUID FileName="z{z}.ome.tif">urn:uuid:{z}</UUID>'
        "</TiffData>"
        for z in (0, 1)
    )

    def write(z, seed):
        description = (
            f'<?xml version="1.0"?><OME UUID="urn:uuid:{z}"><Image ID="Image:0"><Pixels ID="Pixels:0" '
            'DimensionOrder="XYZCT" Type="uint16" SizeX="40" SizeY="30" SizeZ="2" SizeC="1" SizeT="1">'
            f"{planes}</Pixels></Image></OME>"
        )
        tifffile.imwrite(f"z{z}.ome.tif", phantom((30, 40), seed)[0], description=description, metadata=None)

    write(0, 0)
    (tmp_path / "cases.csv").write_text("image\nz0.ome.tif\n")
    for seed, expected in ((1, (1, 0, 0)), (1, (0, 1, 0)), (2, (1, 0, 0))):
        write(1, seed)
        assert counts(command, "segment", "cases.csv", "-o", "out", *KMEANS) == expected
    assert vl.read_image("out/z0.tif").shape == (2, 30, 40)


def test_a_chain_of_jobs_loses_no_measure_and_no_doubt(command, study):
    cases = pd.read_csv(study / "cases.csv").drop(columns="labels").head(3)
    cases.to_csv(study / "three.csv", index=False)
    command("segment", study / "three.csv", "-o", "first", *KMEANS)
    first = pd.read_csv("first/results.csv")
    doubts = {"outlier": ["far", "", ""], "warnings": ["", "Cut short.", ""], "failure": ["", "", "Lost."]}
    first.assign(**doubts).to_csv("first/doubted.csv", index=False)

    assert "volume_ml as input_volume_ml" in command("anomalies", "first/doubted.csv", "-o", "second").err
    assert command("supervoxels", "second/results.csv", "-o", "third", "--count", "20").status == 0
    second, third = (
        pd.read_csv(f"{name}/results.csv", keep_default_na=False) for name in ("second", "third")
    )
    for results in (second, third):
        assert list(results)[-3:] == list(doubts)
        assert results["outlier"].tolist() == doubts["outlier"]
        assert results["warnings"].tolist() == ["", "Cut short.", "An earlier job failed: Lost."]
        assert results["failure"].tolist() == ["", "", ""]
        assert results["input_volume_ml"].tolist() == pytest.approx(first["volume_ml"].tolist())
        assert "truth" not in results
    assert third["input_input_volume_ml"].tolist() == pytest.approx(second["volume_ml"].tolist())
    assert second["input_labels"][0].endswith("first/s0.nii.gz")

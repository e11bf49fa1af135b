import json
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import zarr
from scipy import ndimage

import voxlearn as vl
from voxlearn.batch import one_scan
from voxlearn.batch.chunks import chunk_writer
from voxlearn.images.image import Provenance

AFFINE = np.array([[-1, 0, 0, 9], [0, 1, 0, -4], [0, 0, 1.5, 2], [0, 0, 0, 1]])
SHAPE = (50, 45, 38)


@pytest.fixture(autouse=True)
def _small_boxes(monkeypatch, tmp_path):
    monkeypatch.setattr(chunk_writer, "BOX_VALUES", 2**14)
    monkeypatch.chdir(tmp_path)


def both(job, image, output="out.ome.zarr", **options):
    chunked = vl.run_by_chunk(job, image, output, **options)
    assert chunked.chunks > 1
    return vl.read_image(output), chunked, job(image, **options)


@pytest.mark.parametrize("method", ["threshold", "kmeans", "gmm"])
@pytest.mark.parametrize(
    ("name", "dtype"), [("a.ome.zarr", np.uint16), ("a.nii", np.float32), ("a.tif", np.int16)]
)
def test_separate_fits_agree(phantom, method, name, dtype):
    data = phantom(SHAPE, dtype=dtype)[0]
    vl.write_image(vl.Image(data, AFFINE) if name == "a.nii" else data, name)
    labels, chunked, whole = both(vl.segment, name, method=method)
    assert (labels.data == whole.labels.data).mean() >= 0.999
    assert np.allclose(labels.affine, whole.labels.affine)
    assert chunked.notes == whole.notes
    assert np.allclose(chunked.table, whole.table, rtol=2e-3)


@pytest.mark.parametrize("method", ["kmeans", "gmm"])
def test_channels_with_a_turned_mask_and_nan(phantom, method):
    (first, truth), second = phantom(SHAPE, dtype=np.float32), phantom(SHAPE, seed=1)[0]
    first[25, 20, 20] = np.nan
    vl.write_image(vl.Image(first, AFFINE), "a.nii")
    vl.write_image(vl.Image(second, AFFINE), "b.nii.gz")
    inside = np.float32(truth > 0) * np.linspace(0, 1, SHAPE[2], dtype=np.float32)
    nib.Nifti1Image(inside, AFFINE).as_reoriented([[2, -1], [0, 1], [1, -1]]).to_filename("mask.nii")
    labels, chunked, whole = both(
        vl.segment, ["a.nii", "b.nii.gz"], "out.nii.gz", mask="mask.nii", method=method
    )
    assert ((labels.data > 0) == (whole.labels.data > 0)).all()
    assert (labels.data == whole.labels.data).mean() >= 0.999
    assert chunked.warnings == whole.warnings != ()


def test_given_thresholds_give_equal_labels_and_nothing_else_is_left(phantom, tmp_path):
    data, truth = phantom(SHAPE)
    vl.write_image(data, "a.ome.zarr")
    labels = both(vl.segment, "a.ome.zarr", mask=truth > 1, method="threshold", thresholds=[100, 140])[0]
    assert (labels.data == (1 + np.digitize(data, [100, 140], right=True)) * (truth > 1)).all()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.ome.zarr", "out.ome.zarr"]


def test_padding_is_kept_where_too_few_values_would_remain(phantom):
    vl.write_image(phantom(SHAPE)[1], "a.ome.zarr")
    labels, _, whole = both(vl.segment, "a.ome.zarr", method="kmeans", classes=4)
    assert labels.data.min() == 1
    assert (labels.data == whole.labels.data).all()
    with pytest.raises(vl.InputError, match="4 distinct values cannot make 5"):
        vl.run_by_chunk(vl.segment, "a.ome.zarr", "out.ome.zarr", method="kmeans", classes=5)
    assert (vl.read_image("out.ome.zarr").data == labels.data).all()


@pytest.mark.parametrize("ending", ["nii.gz", "tif"])
@pytest.mark.parametrize("shape", [SHAPE, (200, 150), (200, 150, 1)])
def test_large_outputs_are_converted_by_chunk(phantom, monkeypatch, ending, shape):
    vl.write_image(vl.Image(phantom(shape, radius=2)[0], AFFINE), "a.nii")
    for size, limit in (("small", 2**26), ("large", 100)):
        monkeypatch.setattr("voxlearn.io.by_chunk.LARGE_VALUES", limit)
        outputs = {part: f"{size}_{part}.{ending}" for part in ("labels", "probabilities")}
        vl.run_by_chunk(vl.segment, "a.nii", outputs, method="gmm")
    for part in outputs:
        small, large = (vl.read_image(f"{size}_{part}.{ending}") for size in ("small", "large"))
        assert np.array_equal(small.data, large.data)
        assert np.array_equal(small.affine, large.affine)


def test_probabilities_of_a_picture(phantom):
    vl.write_image(phantom((200, 150))[0], "a.ome.zarr")
    outputs = {"labels": "l.zarr", "probabilities": "p.zarr", "uncertainty": "u.tif"}
    vl.run_by_chunk(vl.segment, "a.ome.zarr", outputs, method="gmm")
    whole = vl.segment("a.ome.zarr", method="gmm")
    for part, path in outputs.items():
        assert np.allclose(vl.read_image(path).data, getattr(whole, part).data, atol=1e-3)


@pytest.mark.parametrize("scribbled", [False, True])
def test_one_model_gives_equal_labels(phantom, scribbled):
    data, truth = phantom(SHAPE, dtype=np.float32)
    scan, mask = vl.Image(data + 5 * scribbled * np.random.default_rng(0).random(SHAPE), AFFINE), truth > 0
    vl.write_image(scan, "a.nii")
    marks = truth + 1 if scribbled else truth
    model = vl.teach(
        scan, marks * (np.indices(SHAPE)[2] % 5 == 0) if scribbled else marks, scales=[1, 2], trees=10
    ).model
    labels, chunked, whole = both(vl.segment, "a.nii", mask=mask if scribbled else None, model=model)
    assert (labels.data == whole.labels.data).all()
    assert np.allclose(chunked.table, whole.table, equal_nan=True)


@pytest.mark.parametrize("shape", [SHAPE, (200, 170)])
def test_denoising_leaves_no_seams(phantom, shape):
    vl.write_image(phantom(shape)[0], "a.ome.zarr")
    image, chunked, whole = both(vl.denoise, "a.ome.zarr", sigma=9, noise="gaussian")
    assert image.data.dtype == whole.image.data.dtype
    assert (image.data == whole.image.data).all()
    assert chunked.rows()[0]["removed_sd"] == pytest.approx(whole.rows()[0]["removed_sd"])


def test_denoising_keeps_every_channel_of_a_list(phantom):
    vl.write_image(phantom(SHAPE)[0], "a.zarr")
    vl.write_image(phantom(SHAPE, seed=1, dtype=np.float32)[0], "b.zarr")
    image, _, whole = both(vl.denoise, ["a.zarr", "b.zarr"], sigma=9, noise="gaussian")
    assert np.array_equal(image.data, whole.image.data)


def test_a_denoised_png_is_rounded_as_in_memory(command, phantom, tmp_path):
    vl.write_image(phantom((200, 150), dtype=np.uint8)[0], "a.tif")
    for name, extra in (("whole.png", ()), ("chunked.png", ("--by-chunk",))):
        assert (
            command("denoise", "a.tif", "-o", name, "--sigma", "9", "--noise", "gaussian", *extra).status == 0
        )
    assert (tmp_path / "chunked.png").read_bytes() == (tmp_path / "whole.png").read_bytes()


def test_noise_is_measured_as_in_memory(phantom):
    vl.write_image(phantom((700, 600))[0], "a.ome.zarr")
    _, chunked, whole = both(vl.denoise, "a.ome.zarr")
    assert chunked.details["sigma"] == pytest.approx(whole.sigma, rel=0.03)


def test_the_command_goes_by_chunk_for_a_large_image(command, phantom, monkeypatch, tmp_path):
    vl.write_image(phantom(SHAPE)[0], "a.ome.zarr")
    line = ("segment", "a.ome.zarr", "-o", "l.ome.zarr", "--method", "kmeans", "--json")
    small = command(*line).json
    monkeypatch.setattr(one_scan, "LARGE_VALUES", 1000)
    large = command(*line, "--report", "r.html").json
    assert large.keys() - small.keys() == {"chunks", "resumed"}
    assert [row["voxels"] for row in large["classes"]] == [row["voxels"] for row in small["classes"]]
    assert "image-label" in json.loads((tmp_path / "l.ome.zarr/.zattrs").read_text())


@pytest.mark.parametrize(
    "line", [("segment",), ("segment", "--method", "kmeans", "--denoise"), ("supervoxels",)]
)
def test_what_cannot_go_by_chunk_says_so_with_its_memory(command, tmp_path, line):
    vl.write_image(np.zeros((4, 4, 4), np.uint8), "huge.ome.zarr")
    header = tmp_path / "huge.ome.zarr/0/.zarray"
    header.write_text(json.dumps(json.loads(header.read_text()) | {"shape": [10_000] * 3}))
    outcome = command(line[0], "huge.ome.zarr", "-o", "l.ome.zarr", *line[1:])
    assert outcome.status == 2
    assert "cannot run by chunk" in outcome.err
    assert ",000.0 GB of memory" in outcome.err
    assert not (tmp_path / "l.ome.zarr").exists()


def test_a_damaged_chunk_is_named_and_leaves_no_output(phantom, tmp_path):
    vl.write_image(phantom(SHAPE)[0], "a.ome.zarr")
    (tmp_path / "a.ome.zarr/0/0/0/0").write_bytes(b"damaged")
    with pytest.raises(vl.FileFormatError, match=r"a\.ome\.zarr is damaged"):
        vl.run_by_chunk(vl.segment, "a.ome.zarr", "l.ome.zarr", method="kmeans")
    assert [path.name for path in tmp_path.iterdir()] == ["a.ome.zarr"]


def interrupt(monkeypatch, *arguments, **options):
    """Stop a run by Ctrl-C once it has written four boxes."""
    fill_box, done = chunk_writer._fill_box, []

    def fill_a_few(*box):
        if len(done) == 4:
            raise KeyboardInterrupt
        done.append(fill_box(*box))
        return done[-1]

    with monkeypatch.context() as patch, vl.use_threads(1):
        patch.setattr(chunk_writer, "_fill_box", fill_a_few)
        with pytest.raises(KeyboardInterrupt):
            vl.run_by_chunk(*arguments, **options)


@pytest.mark.parametrize(
    ("job", "dtype", "options"),
    [
        ("segment", np.uint16, {"method": "kmeans"}),
        ("segment", np.float32, {"method": "gmm", "mask": np.indices(SHAPE)[0] > 3}),
        ("denoise", np.uint16, {"sigma": 9}),
    ],
)
def test_an_interrupted_run_goes_on(phantom, tmp_path, monkeypatch, contents, job, dtype, options):
    vl.write_image(phantom(SHAPE, dtype=dtype)[0], "a.ome.zarr")
    whole = vl.run_by_chunk(job, "a.ome.zarr", "whole/out.zarr", **options)
    interrupt(monkeypatch, job, "a.ome.zarr", "resumed/out.zarr", **options)
    assert not (tmp_path / "resumed/out.zarr").exists()
    resumed = vl.run_by_chunk(job, "a.ome.zarr", "resumed/out.zarr", **options)
    assert (whole.resumed, resumed.resumed) == (0, 4)
    assert contents(tmp_path / "resumed") == contents(tmp_path / "whole")
    assert resumed.rows() == whole.rows()
    assert (resumed.output.data == whole.output.data).all()


@pytest.mark.parametrize("extra", [(), ("--by-chunk",)])
def test_success_clears_what_a_killed_run_left(command, phantom, tmp_path, monkeypatch, extra):
    vl.write_image(phantom(SHAPE)[0], "a.nii")
    interrupt(monkeypatch, "segment", "a.nii", "out/l.nii.gz", method="kmeans")
    for ending in ("nii", "nii.gz"):
        (tmp_path / f"out/.0123abcd.l.{ending}").write_bytes(b"half")
    assert command("segment", "a.nii", "-o", "out/l.nii.gz", "--method", "kmeans", *extra).status == 0
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["l.nii.gz"]


def test_labels_inside_their_image_resume_too(phantom, monkeypatch):
    vl.write_image(phantom(SHAPE)[0], "a.zarr")
    interrupt(monkeypatch, "segment", "a.zarr", "a.zarr/labels/l.zarr", method="kmeans")
    assert vl.run_by_chunk("segment", "a.zarr", "a.zarr/labels/l.zarr", method="kmeans").resumed == 4


@pytest.mark.parametrize("change", ["image", "mask", "setting", "chunks"])
def test_nothing_stale_or_damaged_is_resumed(phantom, tmp_path, monkeypatch, contents, change):
    data, options = phantom(SHAPE)[0], {"method": "kmeans", "mask": np.ones(SHAPE, bool)}
    vl.write_image(data, "a.nii")
    interrupt(monkeypatch, "segment", "a.nii", "resumed/out.zarr", **options)
    if change == "image":
        vl.write_image(data[::-1], "a.nii")
    elif change == "chunks":
        for chunk in filter(Path.is_file, tmp_path.glob("resumed/.*/*/draft/0/*/*/*")):
            chunk.write_bytes(b"")
    else:
        options |= {"mask": data > 0} if change == "mask" else {"classes": 2}
    for folder in ("resumed", "whole"):
        assert vl.run_by_chunk("segment", "a.nii", f"{folder}/out.zarr", **options).resumed == 0
    assert contents(tmp_path / "resumed") == contents(tmp_path / "whole")


@pytest.mark.parametrize("in_file", [False, True])
def test_another_model_resumes_nothing(phantom, monkeypatch, in_file):
    data, truth = phantom(SHAPE)
    vl.write_image(data, "a.nii")
    for labels in (truth, np.minimum(truth, 2)):
        model = vl.teach(data, labels, classifier="bayes").model
        model.save("m.vxl")
        options = {"model": "m.vxl" if in_file else model}
        assert vl.run_by_chunk("segment", "a.nii", "out.zarr", **options).resumed == 0
        interrupt(monkeypatch, "segment", "a.nii", "out.zarr", **options)
    assert vl.run_by_chunk("segment", "a.nii", "out.zarr", **options).resumed == 4


@pytest.mark.parametrize(
    ("image", "output", "words"),
    [
        (np.zeros(SHAPE), "l.zarr", "path of an image"),
        ("a.nii", {"labels": "l.zarr", "corrected": "c.zarr"}, "no corrected scan"),
        ("a.nii", "l.zarr", "too large to square"),
    ],
)
def test_bad_requests_are_named(phantom, tmp_path, image, output, words):
    vl.write_image(phantom(SHAPE, dtype=float)[0] * 1e200, "a.nii")
    with pytest.raises(vl.InputError, match=words):
        vl.run_by_chunk(vl.segment, image, output, method="kmeans")
    assert [path.name for path in tmp_path.iterdir()] == ["a.nii"]


def test_a_smoothed_mask_is_cut_at_half_its_height(phantom):
    data, truth = phantom(SHAPE)
    shades = np.rint(255 * ndimage.gaussian_filter(np.float32(truth > 0), 0.7)).astype(np.uint8)
    vl.write_image(vl.Image(data, AFFINE), "a.nii")
    vl.write_image(vl.Image(shades, AFFINE), "mask.nii")
    labels = both(vl.segment, "a.nii", mask="mask.nii", method="kmeans")[0]
    assert np.array_equal(np.asarray(labels) > 0, shades > 127)


@pytest.mark.parametrize("dtype", [np.int16, np.float32])
@pytest.mark.parametrize("given", ["a mask", "a second channel", "a stated padding"])
def test_what_a_scanner_did_not_measure_is_left_out_as_in_memory(phantom, given, dtype):
    rng = np.random.default_rng(0)
    data = phantom(SHAPE, dtype=dtype)[0] + rng.integers(1, 20, SHAPE).astype(dtype)
    x, y, _ = np.indices(SHAPE)
    unmeasured = np.hypot(x - 24.5, y - 22) > 25
    files, options, provenance = ["ct.nii"], {"method": "kmeans"}, Provenance()
    if given == "a mask":
        options["mask"] = x < 40
    elif given == "a second channel":
        vl.write_image(vl.Image(data + rng.normal(0, 1, SHAPE), AFFINE), "pet.nii")
        files.append("pet.nii")
    else:
        unmeasured, provenance = np.hypot(x - 10, y - 10) < 4, Provenance(padding=-3024)
    vl.write_image(vl.Image(np.where(unmeasured, -3024, data), AFFINE, provenance=provenance), "ct.nii")

    labels, chunked, whole = both(vl.segment, files, **options)
    assert not labels.data[unmeasured].any()
    assert (labels.data == whole.labels.data).mean() >= 0.999
    assert chunked.notes == whole.notes


def test_a_model_of_volumes_is_applied_where_a_box_meets_only_one_face(phantom):
    data, truth = phantom((100, 100, 100))
    model = vl.teach(data[::2, ::2, ::2], truth[::2, ::2, ::2], classifier="bayes", bias=False).model
    zarr.create_array("a.zarr", data=data, chunks=(16, 16, 16))
    labels, _, whole = both(vl.segment, "a.zarr", model=model)
    assert (labels.data == whole.labels.data).all()

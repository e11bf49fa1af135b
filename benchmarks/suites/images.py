"""Reading and writing images.

The scan is the simulated 1 mm T1 (197x233x189, float32). The other arrays are a ramp with noise. nibabel and
SimpleITK compress at level 1, and Pillow at its default. The DICOM slices are 512x512, with the header of a
GE CT scan, and SimpleITK's time includes finding them.
Files are in the page cache. The rows by chunk are whole commands, with their peak memory. Refusals are whole
commands whose address space is capped at 1 GB; each file but the truncated one is a few kilobytes that claim
30000 voxels a side.
"""

import gzip
import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import voxlearn as vl
from benchmarks.data import scan, scan_path
from benchmarks.measure import Row, duration, peak_megabytes, race, run_command, timed

_PLUMBING = 0.5  # the peer is the library that does our work, so we add only checks and copies


def case_nifti():
    import nibabel as nib

    path = scan_path("t1")
    ours, peer = timed(lambda: vl.read_image(path).data), timed(lambda: np.asarray(nib.load(path).dataobj))
    same = np.array_equal(ours.answer, peer.answer)
    yield race("read .nii.gz", ours, "nibabel", peer, target=1.5, agree=same, answers="equal voxels")

    image = scan("t1")
    with TemporaryDirectory() as folder:
        own, other = Path(folder, "own.nii.gz"), Path(folder, "other.nii.gz")
        ours = timed(lambda: vl.write_image(image, own))
        peer = timed(lambda: nib.save(nib.Nifti1Image(image.data, image.affine), other))
        same = np.array_equal(nib.load(own).dataobj, image.data)
        answers = f"equal voxels; file {own.stat().st_size / other.stat().st_size:.2f}x the size"
    yield race("write .nii.gz", ours, "nibabel", peer, target=3, agree=same, answers=answers)

    thirds = np.quantile(image.data[image.data > 0], [0, 1 / 3, 2 / 3])
    labels = image.with_data(np.digitize(image.data, thirds).astype(np.uint8, order="F"))
    with TemporaryDirectory() as folder:
        own, other = Path(folder, "own.nii.gz"), Path(folder, "other.nii.gz")
        ours = timed(lambda: vl.write_image(labels, own))
        peer = timed(lambda: nib.save(nib.Nifti1Image(labels.data, labels.affine), other))
        same = np.array_equal(nib.load(own).dataobj, labels.data)
    yield race(
        "write its labels, .nii.gz", ours, "nibabel", peer, target=1.5, agree=same, answers="equal voxels"
    )


def case_formats():
    for ending, shape, dtype, order in [
        (".nii", (512, 512, 300), "int16", "F"),
        (".nii", (40, 40, 20, 200), "float32", "C"),
        (".nrrd", (192, 192, 96), "int16", "C"),
        (".nrrd", (40, 40, 20, 200), "float32", "C"),
        (".mha", (192, 192, 96), "int16", "F"),
        (".mha", (512, 512, 150), "int16", "F"),
        (".tif", (300, 512, 512), "uint16", "C"),
        (".png", (1000, 1000), "uint16", "C"),
    ]:
        image = _ramp(shape, dtype, order, placed=ending not in (".tif", ".png"))
        name = f"{ending}, {' x '.join(map(str, shape))}, {dtype}, {order} order"
        peer, write, read, as_array = _peer_for(ending, image)
        with TemporaryDirectory() as folder:
            own, other = Path(folder, f"own{ending}"), Path(folder, f"other{ending}")
            ours, theirs = _briefly(vl.write_image, image, own), _briefly(write, other)
            same = np.array_equal(as_array(read(own)), image.data)
            answers = f"equal voxels; file {own.stat().st_size / other.stat().st_size:.2f}x the size"
            yield race(f"write {name}", ours, peer, theirs, target=_PLUMBING, agree=same, answers=answers)
            ours, theirs = _briefly(vl.read_image, other), _briefly(read, other)
            same = np.array_equal(ours.answer.data, as_array(theirs.answer))
            yield race(
                f"read {name}", ours, peer, theirs, target=_PLUMBING, agree=same, answers="equal voxels"
            )


def case_by_chunk():
    import nibabel as nib

    for slices in (100, 1000):
        with TemporaryDirectory() as folder:
            source, target = Path(folder, "large.nii"), Path(folder, "large.ome.zarr")
            header, plane = nib.Nifti1Header(), _ramp((1000, 1000), "uint8", "F", placed=True).data
            header.set_data_shape((*plane.shape, slices))
            header.set_data_dtype(plane.dtype)
            with source.open("wb") as file:
                header.write_to(file)
                file.writelines(np.roll(plane, index).T.copy() for index in range(slices))
            for work, line in (("info", [source]), ("convert to OME-Zarr", [source, target])):
                command = partial(peak_megabytes, "-m", "voxlearn", work.split()[0], *line)
                run = timed(command, warm=False, budget=0)
                mean = json.loads(run_command("info", line[-1], "--json"))["mean"]
                same = np.isclose(mean, plane.mean(), rtol=1e-12)
                ours = f"{duration(run.seconds)}, {run.answer:.0f} MB"
                answers = "the right mean" if same else "DIFFER: a wrong mean"
                yield Row(
                    f"{work}, {slices / 1000:g} GB .nii",
                    ours,
                    "",
                    "300 MB",
                    same and run.answer < 300,
                    answers,
                )


def case_dicom():
    import SimpleITK as sitk

    for work, count, compressed in (
        ("read 500 DICOM slices", 500, False),
        ("read 100 JPEG lossless", 100, True),
    ):
        with TemporaryDirectory() as folder:
            _write_series(Path(folder), count, compressed)
            ours = timed(lambda: vl.read_image(folder))
            peer = timed(lambda: sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(folder)))
        other = vl.Image.from_simpleitk(peer.answer)
        same = np.array_equal(ours.answer.data, other.data) and np.allclose(ours.answer.affine, other.affine)
        yield race(work, ours, "SimpleITK", peer, target=1, agree=same, answers="equal voxels and affine")


def case_refusals():
    import nibabel as nib

    header = nib.Nifti1Header()
    header.set_data_shape((30000,) * 3)
    dataset = _ct_slice()
    dataset.Rows = dataset.Columns = dataset.NumberOfFrames = 30000
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "truncated.nii.gz").write_bytes(scan_path("t1").read_bytes()[:-1000])
        (folder / "huge.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(2**20)))
        (folder / "huge.nrrd").write_text(
            "NRRD0004\ntype: uchar\ndimension: 3\nsizes: 30000 30000 30000\nencoding: raw\n\n0"
        )
        dataset.save_as(folder / "huge.dcm")
        for path in sorted(folder.iterdir()):
            run = timed(lambda path=path: _capped_info(path), budget=0.5)
            clear = (
                run.answer.returncode == 2
                and path.name in run.answer.stderr
                and run.answer.stderr.count("\n") == 1
            )
            answers = "one line that names the file" if clear else "no clear refusal"
            yield Row(
                f"refuse {path.name}", duration(run.seconds), "", "2 s", clear and run.seconds < 2, answers
            )


def _briefly(function, *arguments):
    return timed(partial(function, *arguments), budget=0.6)


def _ramp(shape, dtype, order, *, placed):
    values = 20 * np.random.default_rng(0).random(shape, np.float32)
    values.T[...] += np.linspace(0, 200, shape[0], dtype=np.float32)
    return vl.Image(values.astype(dtype, order=order), np.diag([-1, -1, 2, 1]) if placed else None)


def _peer_for(ending, image):
    """The peer's name, its ways to write `image` and to read a file, and what it read as our array."""
    import nibabel as nib
    import PIL.Image
    import SimpleITK as sitk
    import tifffile

    if ending in (".nrrd", ".mha"):
        write = partial(sitk.WriteImage, image.to_simpleitk(), useCompression=True, compressionLevel=1)
        return "SimpleITK", write, sitk.ReadImage, lambda read: sitk.GetArrayFromImage(read).swapaxes(0, 2)
    if ending == ".tif":
        return "tifffile", partial(tifffile.imwrite, data=image.data), tifffile.imread, np.asarray
    if ending == ".png":
        write = PIL.Image.fromarray(image.data).save
        return "Pillow", write, lambda path: np.asarray(PIL.Image.open(path)), np.asarray
    write = nib.Nifti1Image(image.data, image.affine).to_filename
    return "nibabel", write, lambda path: np.asarray(nib.load(path, mmap=False).dataobj), np.asarray


def _capped_info(path):
    import resource

    return subprocess.run(
        [sys.executable, "-m", "voxlearn", "info", path],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30)),
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},  # each BLAS thread reserves address space
        capture_output=True,
        text=True,
    )


def _ct_slice():
    import pydicom

    return pydicom.dcmread(Path(pydicom.__file__).parent / "data" / "test_files" / "CT_small.dcm")


def _write_series(folder, count, compressed):
    import imagecodecs
    import pydicom

    dataset, rng = _ct_slice(), np.random.default_rng(0)
    pixels = np.kron(dataset.pixel_array, np.ones((4, 4), np.int16)) + rng.integers(
        0, 40, (512, 512), np.int16
    )
    dataset.Rows = dataset.Columns = 512
    for index in rng.permutation(count).tolist():
        values = np.roll(pixels, index)
        dataset.PixelData = values.tobytes()
        if compressed:
            stream = imagecodecs.jpeg8_encode(values.view(np.uint16), lossless=True, bitspersample=16)
            dataset.PixelData = pydicom.encaps.encapsulate([stream])
            dataset.file_meta.TransferSyntaxUID = pydicom.uid.JPEGLosslessSV1
        dataset.InstanceNumber, dataset.ImagePositionPatient = index + 1, [-158, -179, 0.625 * index]
        dataset.SOPInstanceUID = pydicom.uid.generate_uid()
        dataset.save_as(folder / dataset.SOPInstanceUID, enforce_file_format=True)

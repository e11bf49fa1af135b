"""Reading and writing images.

NIfTI: the simulated 1 mm T1 (197x233x189, float32), against nibabel's defaults, which write gzip at level 1.
DICOM: 500 slices of 512x512 with the header of a GE CT scan, against SimpleITK finding and reading them.
Files are in the page cache. Refusals are whole commands in a new process whose address space is capped at
1 GB; each file but the truncated one is a few kilobytes that claim 30000 voxels a side.
"""

import gzip
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import voxlearn as vl
from benchmarks.data import scan, scan_path
from benchmarks.measure import Row, duration, race, timed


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

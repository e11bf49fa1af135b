"""Small DICOM files, written with pydicom alone."""

from pathlib import Path

import numpy as np
import pydicom
import pytest
from pydicom import uid

import voxlearn as vl


def _slice(pixels, position, **fields):
    dataset = pydicom.Dataset()
    dataset.file_meta = pydicom.dataset.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.SOPClassUID, dataset.SOPInstanceUID = uid.CTImageStorage, uid.generate_uid()
    dataset.StudyInstanceUID, dataset.SeriesInstanceUID, dataset.FrameOfReferenceUID = (
        "1.2.3",
        "1.2.3.4",
        "1.2.5",
    )
    dataset.Modality, dataset.SeriesNumber, dataset.PatientName, dataset.PatientID = (
        "CT",
        2,
        "Doe^Jane",
        "P-0815",
    )
    pixels = np.ascontiguousarray(pixels)
    colours = fields.pop("PhotometricInterpretation", "MONOCHROME2")
    dataset.set_pixel_data(pixels, colours, 8 * pixels.itemsize)
    if position is not None:
        dataset.ImagePositionPatient = [round(float(number), 6) for number in position]
        dataset.ImageOrientationPatient, dataset.PixelSpacing = [1, 0, 0, 0, 1, 0], [0.5, 0.8]
    for keyword, value in fields.items():
        setattr(dataset, keyword, value)
    return dataset


@pytest.fixture(scope="session")
def dicom_slice():
    """Make an axial CT slice with rows 0.5 mm and columns 0.8 mm apart. Keywords set further fields."""
    return _slice


@pytest.fixture(scope="session")
def write_series():
    """Write slices by rows by columns into a folder, 2 mm apart. `edit(dataset, index)` changes each."""

    def write(folder, volume, positions=None, *, prefix="", edit=None, **fields):
        folder.mkdir(parents=True, exist_ok=True)
        for index, pixels in enumerate(volume):
            position = (-3, 4, 10 + 2 * index) if positions is None else positions[index]
            dataset = _slice(pixels, position, **{"InstanceNumber": index + 1, **fields})
            if edit:
                edit(dataset, index)
            dataset.save_as(folder / f"{prefix}{index * 37 % 101:03}", enforce_file_format=True)
        return folder

    return write


@pytest.fixture
def volume():
    return np.random.default_rng(0).integers(0, 1000, (5, 12, 16)).astype(np.uint16)


@pytest.fixture
def scan(write_series, volume, tmp_path):
    """`volume`, written to the folder `ct` as DICOM and read back."""
    return vl.read_image(write_series(tmp_path / "ct", volume))


@pytest.fixture(scope="session")
def pydicom_files():
    return Path(pydicom.__file__).parent / "data" / "test_files"

"""Calibration, padding and frame order as DICOM files state them."""

import shutil

import numpy as np
import pydicom
import pytest

import voxlearn as vl
from voxlearn.images.voxels import select_voxels


def item(**fields):
    dataset = pydicom.Dataset()
    dataset.update(fields)
    return dataset


def test_a_dose_ignores_a_stray_slope(write_series, volume, tmp_path):
    fields = {"Modality": "RTDOSE", "DoseGridScaling": 0.001, "RescaleSlope": 1, "DoseUnits": "GY"}
    dose = vl.read_image(write_series(tmp_path, volume, **fields))
    np.testing.assert_allclose(dose.data.T, volume / 1000)
    assert dose.provenance.unit == "Gy"


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize(
    "function",
    [
        {"RealWorldValueSlope": 1e-6, "RealWorldValueIntercept": 0},
        {"RealWorldValueLUTData": (np.arange(1000) / 1e6).tolist()},
    ],
)
def test_real_world_values(write_series, volume, tmp_path, shared, function):
    mapping = item(MeasurementUnitsCodeSequence=[item(CodeValue="mm2/s")], **function)
    mapping.add_new("RealWorldValueFirstValueMapped", "US", 0)
    fields = {"RealWorldValueMappingSequence": [mapping]}
    if shared:
        fields = {"SharedFunctionalGroupsSequence": [item(**fields)]}
    image = vl.read_image(write_series(tmp_path, volume, Modality="MR", RescaleSlope=1, **fields))
    np.testing.assert_allclose(image.data.T, volume / 1e6)
    assert image.provenance.unit == "mm2/s"


@pytest.mark.parametrize(("padding", "radius"), [(-2000, 20), (-2000, 25), (0, 20)])
def test_padding_round_the_field_of_view_is_left_out(write_series, tmp_path, padding, radius):
    field = np.broadcast_to(np.hypot(*np.indices((40, 40)) - 19.5) < radius, (4, 40, 40))
    stored = np.where(field, np.random.default_rng(0).integers(10, 1100, field.shape), padding).astype("i2")

    def state(dataset, _):
        if not padding:  # only the file can tell this from air
            dataset.add_new("PixelPaddingValue", "SS", 0)

    ct = vl.read_image(write_series(tmp_path / "ct", stored, RescaleIntercept=-1024, edit=state))
    vl.write_image(ct, tmp_path / "ct.nii")
    for scan in ([ct], [vl.read_image(tmp_path / "ct.nii")], [ct, ct.with_data(ct.data * 0 + np.arange(4))]):
        np.testing.assert_array_equal(select_voxels(scan).inside.T, field)
    assert select_voxels([ct], "none").inside.all()
    assert select_voxels([ct], np.ones(ct.shape)).count == (field.sum() if padding else field.size)


@pytest.mark.parametrize("indexed", [True, False])
def test_shuffled_frames_do_not_mix_b_values(dicom_slice, tmp_path, indexed):
    order = [(0, 1), (1, 0), (2, 1), (0, 0), (1, 1), (2, 0)]  # slice, volume
    groups = []
    for place, volume in order:
        group = item(PlanePositionSequence=[item(ImagePositionPatient=[0, 0, 2 * place])])
        if indexed:
            group.FrameContentSequence = [item(DimensionIndexValues=[place + 1, volume + 1])]
        else:
            group.MRDiffusionSequence = [item(DiffusionBValue=1000.0 * volume)]
        groups.append(group)
    pixels = np.array([np.full((4, 4), 10 * volume + place) for place, volume in order], np.uint16)
    dataset = dicom_slice(pixels, (0, 0, 0), Modality="MR", PerFrameFunctionalGroupsSequence=groups)
    dataset.save_as(tmp_path / "mr.dcm", enforce_file_format=True)
    assert vl.read_image(tmp_path / "mr.dcm", time=1).data[0, 0].tolist() == [10, 11, 12]


def test_what_is_not_one_whole_scan_is_refused(write_series, volume, tmp_path):
    def rename(dataset, index):
        dataset.PatientID = f"P{index // 3}"

    with pytest.raises(vl.FileFormatError, match="differ in their PatientID"):
        vl.read_image(write_series(tmp_path / "two", volume, edit=rename))
    slide = write_series(tmp_path / "slide", volume[:1], TotalPixelMatrixRows=24, TotalPixelMatrixColumns=32)
    with pytest.raises(vl.FileFormatError, match=r"whole slide.*not supported"):
        vl.read_image(slide)
    (write_series(tmp_path / "short", volume) / "last.dcm").touch()
    with pytest.raises(vl.FileFormatError, match=r"last\.dcm is empty"):
        vl.read_image(tmp_path / "short")


def test_a_zip_is_read_as_its_folder(scan, tmp_path):
    image = vl.read_image(shutil.make_archive(tmp_path / "study", "zip", tmp_path, "ct"))
    np.testing.assert_array_equal(image.data, scan.data)
    np.testing.assert_array_equal(image.affine, scan.affine)
    assert image.provenance.path == tmp_path / "study.zip"
    with pytest.raises(vl.OutputError, match="Unpack"):
        vl.write_image(image.with_data(image.data > 9), tmp_path / "seg.dcm")


def test_single_bits_under_rle(data):
    plain = pydicom.dcmread(pydicom.data.get_testdata_file("liver_1frame.dcm", download=False))
    first = np.unpackbits(np.frombuffer(plain.PixelData, np.uint8), bitorder="little").reshape(512, 512)
    labels = vl.read_image(data / "files" / "liver_rle.dcm")
    np.testing.assert_array_equal(labels.data[:, :, 0].T, first)


def test_a_mosaic_of_united_imaging(data):
    dataset = pydicom.dcmread(path := data / "files" / "uih_mosaic.dcm")
    image = vl.read_image(path)
    assert (*image.shape, *image.spacing) == pytest.approx((64, 64, 20, 3.5, 3.5, 4.2), abs=1e-3)
    np.testing.assert_array_equal(image.data[:, :, 7].T, dataset.pixel_array[64:128, 128:192])
    corner = dataset[0x00651051][7].ImagePositionPatient
    np.testing.assert_allclose((image.affine @ [0, 0, 7, 1])[:3] * [-1, -1, 1], corner, atol=1e-3)


def test_zipped_scans_are_listed_once(scan, tmp_path):
    shutil.make_archive(tmp_path / "p1", "zip", tmp_path, "ct")
    assert [row["image"] for row in vl.draft_cases(tmp_path, relative_to=tmp_path).cases] == ["ct"]
    vl.write_image(vl.read_image(tmp_path / "ct"), tmp_path / "p1_mask.nii")
    shutil.rmtree(tmp_path / "ct")
    shutil.make_archive(tmp_path / "other", "zip", tmp_path, "p1_mask.nii")
    (row,) = vl.draft_cases(tmp_path, relative_to=tmp_path).cases
    assert (row["image"], row["mask"]) == ("p1.zip", "p1_mask.nii")

"""What scanners really write, and every file that pydicom and nibabel ship."""

import gzip
from pathlib import Path

import nibabel as nib
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import uid

import voxlearn as vl
from voxlearn.images.grid import match_grid

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SHIPPED = sorted((Path(pydicom.__file__).parent / "data" / "test_files").glob("*.dcm"))
MR = {"Modality": "MR", "SOPClassUID": uid.MRImageStorage}


def item(**fields):
    dataset = pydicom.Dataset()
    dataset.update(fields)
    return dataset


def assert_read_as_itk_reads_it(folder):
    image = vl.read_image(folder)
    peer = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(folder), sitk.sitkFloat64)
    np.testing.assert_allclose(image.data, match_grid(vl.Image.from_simpleitk(peer), image).data)
    return image


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
def test_what_pydicom_decodes_is_read_alike_and_the_rest_gives_no_traceback(path):
    try:
        dataset = pydicom.dcmread(path, force=True)
        expected = pydicom.pixels.apply_modality_lut(dataset.pixel_array, dataset)
    except Exception:
        expected = None
    try:
        image = vl.read_image(path, time=0)
    except vl.FileFormatError as refusal:
        assert expected is None
        assert str(refusal).startswith(path.name)  # noqa: PT017
        return
    if expected is None:  # 12-bit JPEG, for which pydicom has no decoder here
        assert image.shape == (dataset.Rows, dataset.Columns)
        return
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        expected = pydicom.pixels.apply_color_lut(expected, dataset)
    if int(dataset.get("NumberOfFrames") or 1) > 1:
        expected = expected.T if image.ndim == 3 else expected[0]
    np.testing.assert_allclose(image.data, expected * float(dataset.get("DoseGridScaling", 1)))


def test_a_siemens_mosaic_is_cut_up_as_nibabel_does(tmp_path):
    from nibabel.nicom import dicomwrappers

    packed = Path(nib.__file__).parent / "nicom/tests/data/siemens_dwi_0.dcm.gz"
    dataset = pydicom.dcmread(gzip.open(packed))  # noqa: SIM115
    for number in (2, 1):
        dataset.PixelData = np.random.default_rng(number).integers(0, 999, 896**2, np.uint16).tobytes()
        dataset.AcquisitionNumber = dataset.InstanceNumber = number
        dataset.save_as(tmp_path / f"{3 - number}")
    wrapper = dicomwrappers.wrapper_from_data(dataset)
    image = vl.read_image(tmp_path, time=0)
    peer = match_grid(vl.Image(wrapper.get_data(), np.diag([-1, -1, 1, 1]) @ wrapper.affine), image)
    np.testing.assert_array_equal(image.data, peer.data)

    dataset.remove_private_tags()
    dataset.save_as(tmp_path / "1")
    with pytest.raises(vl.FileFormatError, match="without the private header"):
        vl.read_image(tmp_path)


def test_a_resized_mosaic_is_refused():
    with pytest.raises(vl.FileFormatError, match="does not divide into 7 by 7 tiles"):
        vl.read_image(Path(nib.__file__).parent / "tests/data/0.dcm")


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
@pytest.mark.parametrize("standard", [{}, {"RescaleSlope": 4, "RescaleIntercept": -2}])
def test_philips_private_scales_are_not_applied(tmp_path, write_series, volume, syntax, standard):
    def add_private(dataset, _):
        dataset.file_meta.TransferSyntaxUID = syntax
        dataset.add_new(0x20050010, "LO", "Philips MR Imaging DD 001")
        dataset.add_new(0x2005100E, "FL", 0.003)
        dataset.add_new(0x20050014, "LO", "Philips MR Imaging DD 005")
        dataset.add_new(0x20051409, "DS", -2)
        dataset.add_new(0x2005140A, "DS", 1.5)

    image = assert_read_as_itk_reads_it(write_series(tmp_path, volume, edit=add_private, **MR, **standard))
    np.testing.assert_array_equal(image.data, volume.T * 4.0 - 2 if standard else volume.T)


def test_ge_padding_outside_the_field_of_view_keeps_its_value(tmp_path, write_series, volume):
    stored = volume.astype(np.int16)
    stored[:, 0, 0] = -2000

    def add_padding(dataset, _):
        dataset.add_new("PixelPaddingValue", "SS", -2000)

    write_series(tmp_path, stored, edit=add_padding, RescaleIntercept=-1024, RescaleSlope=1)
    assert assert_read_as_itk_reads_it(tmp_path).data.min() == -3024


def test_pet_frames_in_time_with_a_slope_for_each_slice(tmp_path, write_series, volume):
    for time, name in ((60_000, "a"), (5000, "b")):

        def scale(dataset, index, time=time):
            dataset.RescaleSlope, dataset.RescaleIntercept = (index + 1) / time, 0

        fields = {"Modality": "PT", "SOPClassUID": uid.PositronEmissionTomographyImageStorage}
        write_series(tmp_path, volume, prefix=name, edit=scale, FrameReferenceTime=time, **fields)
    np.testing.assert_allclose(vl.read_image(tmp_path, time=0).data, volume.T * np.arange(1, 6) / 5000)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRBigEndian, uid.DeflatedExplicitVRLittleEndian])
def test_big_endian_and_deflated_series(tmp_path, write_series, volume, syntax):
    def encode(dataset, index):
        dataset.file_meta.TransferSyntaxUID = syntax
        dataset.PixelData = volume[index].astype("<u2" if syntax.is_little_endian else ">u2").tobytes()

    image = assert_read_as_itk_reads_it(write_series(tmp_path, volume, edit=encode))
    np.testing.assert_array_equal(image.data, volume.T)


@pytest.mark.parametrize("shift", [4, 0])
def test_twelve_bits_in_the_high_end_of_a_word_or_wrongly_said_to_be(tmp_path, write_series, volume, shift):
    values = volume.astype(np.int16) - 500
    values[0] = -2000  # by itself, this slice could have been stored high
    write_series(tmp_path, values << shift, BitsStored=12, HighBit=15)
    np.testing.assert_array_equal(vl.read_image(tmp_path).data, values.T)


def test_reports_and_private_objects_in_a_series_change_nothing(tmp_path, write_series, volume):
    def strip_pixels(dataset, index):
        kinds = [uid.XRayRadiationDoseSRStorage, uid.RawDataStorage, "1.3.12.2.1107.5.9.1"]
        dataset.SOPClassUID, dataset.Modality = kinds[index], "SR"
        del dataset.PixelData, dataset.Rows

    write_series(tmp_path, volume[:3], prefix="a", edit=strip_pixels)
    write_series(tmp_path, volume[:2, :5], prefix="b", ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    image = vl.read_image(write_series(tmp_path, volume, prefix="c"))
    np.testing.assert_array_equal(image.data, volume.T)
    assert image.provenance.modality == "CT"


def test_slices_without_positions_are_not_stacked(tmp_path, write_series, volume):
    with pytest.raises(vl.FileFormatError, match="5 frames or pictures without a position"):
        vl.read_image(write_series(tmp_path, volume, [None] * 5))


def test_a_monochrome1_radiograph_is_inverted_after_its_table(tmp_path, write_series):
    table = item()
    table.add_new("LUTDescriptor", "US", [4, 0, 16])
    table.add_new("LUTData", "US", [0, 10, 100, 65535])
    fields = {"Modality": "CR", "PhotometricInterpretation": "MONOCHROME1", "ModalityLUTSequence": [table]}
    write_series(tmp_path, np.uint16([[[0, 1, 2, 3]]]), [None], **fields)
    assert vl.read_image(tmp_path).data.tolist() == [[65535, 65525, 65435, 0]]


def test_a_mammogram_takes_its_calibrated_spacing_before_the_detectors(tmp_path, write_series, volume):
    fields = {"Modality": "MG", "ImagerPixelSpacing": [0.1, 0.1], "PixelSpacing": [0.09, 0.08]}
    assert vl.read_image(write_series(tmp_path, volume[:1], [None], **fields)).spacing == (0.09, 0.08)


@pytest.mark.parametrize(
    ("second", "spacing"),
    [
        ({"PhysicalUnitsXDirection": 4, "PhysicalUnitsYDirection": 7}, (0.2, 0.1)),  # a Doppler trace
        ({"PhysicalDeltaX": 0.03}, None),  # a second picture at another zoom
        ({"RegionLocationMaxX1": 31, "RegionLocationMaxY1": 23}, None),  # the picture was shrunk since
    ],
)
def test_ultrasound_has_a_pixel_size_only_if_its_regions_agree(
    tmp_path, write_series, volume, second, spacing
):
    tissue = {"PhysicalUnitsXDirection": 3, "PhysicalUnitsYDirection": 3}
    tissue |= {"PhysicalDeltaX": 0.01, "PhysicalDeltaY": 0.02}
    regions = [item(**tissue), item(**tissue | second)]
    image = vl.read_image(write_series(tmp_path, volume[:1], [None], SequenceOfUltrasoundRegions=regions))
    assert (image.spacing if image.space.scaled else None) == pytest.approx(spacing)


def test_a_coronal_slice_saved_as_nifti_lies_where_itk_reads_the_slice(tmp_path, write_series, volume):
    (file,) = write_series(tmp_path / "ct", volume[:1], ImageOrientationPatient=[1, 0, 0, 0, 0, -1]).iterdir()
    vl.write_image(vl.read_image(file), tmp_path / "a.nii.gz")
    original, saved = sitk.ReadImage(file), sitk.ReadImage(tmp_path / "a.nii.gz")
    np.testing.assert_array_equal(
        sitk.GetArrayFromImage(sitk.Resample(saved, original, interpolator=sitk.sitkNearestNeighbor)),
        volume[:1],
    )
    np.testing.assert_array_equal(vl.read_image(tmp_path / "a.nii.gz", like=file).data, volume[0])


@pytest.mark.parametrize(
    ("depths", "fields"),
    [([10, 12, 14], {"AcquisitionNumber": 2}), ([22, 27, 32], {"SliceThickness": 5})],
    ids=["a shorter contrast phase", "thicker slices higher up"],
)
def test_the_runs_of_one_series_can_be_chosen(write_series, volume, tmp_path, depths, fields):
    write_series(tmp_path, volume)
    write_series(tmp_path, volume[:3] + 1, [(-3, 4, depth) for depth in depths], prefix="b", **fields)
    with pytest.raises(vl.FileFormatError, match="2:2: 3 axial images"):
        vl.read_image(tmp_path)
    np.testing.assert_array_equal(vl.read_image(tmp_path, series="2:1").data.T, volume)
    np.testing.assert_array_equal(vl.read_image(tmp_path, series="2:2").data.T, volume[:3] + 1)


@pytest.mark.parametrize("name", ["x.png", "x.tif", "x.nii"])
def test_a_renamed_file_is_still_dicom(dicom_slice, volume, tmp_path, name):
    dicom_slice(volume[0], None).save_as(tmp_path / name, enforce_file_format=True)
    np.testing.assert_array_equal(vl.read_image(tmp_path / name).data, volume[0])

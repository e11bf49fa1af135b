import shutil
from contextlib import suppress

import imagecodecs
import nibabel as nib
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid
from scipy.spatial.transform import Rotation

import voxlearn as vl
from voxlearn.images.grid import match_grid

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize(
    "name",
    [
        "mr_sagittal",
        "mr_coronal_oblique",
        "mr_axial_oblique_rescaled",
        "mr_enhanced_multiframe",
        "mr_jpeg_lossless",
        "mr_rle",
    ],
)
def test_each_series_equals_its_reference(data, name):
    image = vl.read_image(data / "dicom" / name / "dicom")
    reference = match_grid(
        vl.Image.from_nibabel(nib.load(*(data / "dicom" / name).glob("reference*"))), image
    )
    np.testing.assert_allclose(image.data, reference.data, rtol=0, atol=1e-4 * ("enhanced" in name))
    assert image.provenance.modality == "MR"


def test_the_ct_phantom_equals_its_nifti(data):
    image = vl.read_image(data / "ibsi/ct_phantom/dicom")
    np.testing.assert_array_equal(
        image.data, vl.read_image(data / "ibsi/ct_phantom/image.nii.gz", like=image).data
    )
    assert (image.data.dtype, image.provenance.modality) == (np.int16, "CT")


@settings(max_examples=15)
@given(st.integers(0, 2**32))
def test_any_orientation_is_placed_as_itk_places_it(tmp_path_factory, write_series, seed):
    rng = np.random.default_rng(seed)
    axes = Rotation.random(rng=rng).as_matrix().round(7)
    positions = [rng.choice([-1.5, 2.5]) * axes[2]] * np.arange(4)[:, None] + rng.uniform(-99, 99, 3)
    folder = tmp_path_factory.mktemp("series")
    write_series(
        folder,
        rng.integers(-99, 99, (4, 3, 5), np.int16),
        positions,
        ImageOrientationPatient=[*axes[:2].flat],
    )
    peer = vl.Image.from_simpleitk(sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(folder)))
    image = vl.read_image(folder)
    np.testing.assert_array_equal(image.data, match_grid(peer, image).data)


def test_each_slice_has_its_own_scale(tmp_path, write_series):
    slopes = [1, 0.25, 0.5, 1.5, 0.1, 2]
    write_series(
        tmp_path,
        np.full((6, 2, 2), 3, np.int16),
        edit=lambda each, at: each.update({"RescaleSlope": slopes[at]}),
    )
    np.testing.assert_allclose(vl.read_image(tmp_path).data[0, 0], [3, 0.75, 1.5, 4.5, 0.3, 6])


@pytest.mark.parametrize(
    ("stored", "intercept"), [([0, 33000], -1024), ([0, 65535], -1024), ([0, 40000], -32768)]
)
def test_an_intercept_never_overflows(tmp_path, write_series, stored, intercept):
    write_series(tmp_path, np.uint16([[stored]]), RescaleIntercept=intercept, RescaleSlope=1)
    assert vl.read_image(tmp_path).data.tolist() == [[value + intercept for value in stored]]


def test_twelve_signed_bits(tmp_path, write_series):
    write_series(tmp_path, np.int16([[[0x0FFF, 0x0800, 0x07FF]]]), BitsStored=12, HighBit=11)
    assert vl.read_image(tmp_path).data.tolist() == [[-1, -2048, 2047]]


def test_monochrome1_is_inverted(tmp_path, write_series):
    fields = {"PhotometricInterpretation": "MONOCHROME1", "Modality": "DX", "ImagerPixelSpacing": [0.1, 0.2]}
    image = vl.read_image(
        write_series(tmp_path, np.uint16([[[0, 4000]]]), [None], BitsStored=12, HighBit=11, **fields)
    )
    assert (image.data.tolist(), image.spacing, image.orientation) == ([[4095, 95]], (0.1, 0.2), None)


def test_rounded_positions_are_sorted_and_a_gap_is_named(tmp_path, write_series):
    positions = [(0, 0, round(0.625 * index, 2)) for index in range(30)]
    write_series(
        tmp_path,
        np.arange(30, dtype=np.int16)[:, None, None] * np.ones((2, 2), np.int16),
        positions,
        InstanceNumber=1,
    )
    image = vl.read_image(tmp_path)
    assert image.data[0, 0].tolist() == list(range(30))
    assert image.spacing[2] == pytest.approx(0.625, abs=1e-3)
    (tmp_path / f"{14 * 37 % 101:03}").unlink()
    with pytest.raises(vl.GeometryError, match=r"gap of 1\.25 mm between 077 and 050"):
        vl.read_image(tmp_path)


@pytest.mark.parametrize(
    "positions", [[(0, 0, z) for z in (0, 2, 4, 7, 10)], [(z == 4, 0, z) for z in range(0, 10, 2)]]
)
def test_an_uneven_stack_is_refused(tmp_path, write_series, volume, positions):
    with pytest.raises(vl.GeometryError, match="not evenly spaced"):
        vl.read_image(write_series(tmp_path, volume, positions))


def test_gantry_tilt_is_kept_as_a_shear(tmp_path, write_series, volume):
    down = [0, round(np.cos(np.radians(15)), 7), round(-np.sin(np.radians(15)), 7)]
    write_series(
        tmp_path, volume, [(0, 0, 2.5 * z) for z in range(5)], ImageOrientationPatient=[1, 0, 0, *down]
    )
    image = vl.read_image(tmp_path)
    assert image.voxel_size / 0.4 == pytest.approx(2.415, abs=5e-4)
    np.testing.assert_allclose(image.affine @ [0, 0, 4, 1], [0, 0, 10, 1])


def test_stray_files_copies_and_a_localiser_change_nothing(
    scan, tmp_path, write_series, volume, pydicom_files
):
    folder = tmp_path / "ct"
    shutil.copytree(folder, tmp_path / "copy")
    (tmp_path / "copy").rename(folder / "copy")
    (folder / "000").unlink()
    for name, content in {
        "notes.txt": b"hello",
        "empty": b"",
        ".DS_Store": b"\0\0\0\1Bud1",
        "odd": b"\x08\0\0\0" * 99,
    }.items():
        (folder / name).write_bytes(content)
    for name in ("test-SR.dcm", "rtstruct.dcm", "liver_1frame.dcm", "dicomdirtests/DICOMDIR"):
        shutil.copy(pydicom_files / name, folder)
    write_series(folder, volume[:1], prefix="scout", ImageOrientationPatient=[0, 1, 0, 0, 0, -1])
    for path in (folder, folder / "DICOMDIR"):
        image = vl.read_image(path)
        np.testing.assert_array_equal(image.data, volume.T)
        np.testing.assert_array_equal(image.affine, scan.affine)


def test_several_series_are_listed_and_chosen(tmp_path, write_series, volume):
    write_series(tmp_path / "a", volume, SeriesDescription="native")
    write_series(
        tmp_path / "b", volume + 1, SeriesDescription="Venous", SeriesNumber=11, SeriesInstanceUID="1.9"
    )
    with pytest.raises(
        vl.FileFormatError, match=r"`series=`:\n  2: CT native, 5 images\n  11: CT Venous"
    ) as refusal:
        vl.read_image(tmp_path)
    assert "Doe" not in str(refusal.value)
    for key in (11, "venous", "1.9"):
        np.testing.assert_array_equal(vl.read_image(tmp_path, series=key).data, volume.T + 1)
    with pytest.raises(vl.FileFormatError, match="no series called '11'"):
        vl.read_image(tmp_path / "a", series=11)


def test_stacks_within_a_series_are_listed_and_chosen(tmp_path, write_series, volume):
    write_series(tmp_path, volume)
    write_series(
        tmp_path,
        volume[:3],
        [(x, 0, 0) for x in range(3)],
        prefix="s",
        ImageOrientationPatient=[0, 1, 0, 0, 0, -1],
    )
    with pytest.raises(vl.FileFormatError, match=r"2:1: 5 axial(.|\n)*2:2: 3 sagittal"):
        vl.read_image(tmp_path)
    assert vl.read_image(tmp_path, series="2:2").orientation == "PIR"


@pytest.mark.parametrize(
    "fields",
    [
        [{"EchoTime": 9}, {"EchoTime": 30}],
        [{"TemporalPositionIdentifier": 9}, {"TemporalPositionIdentifier": 10}],
        [{"AcquisitionTime": "095959"}, {"AcquisitionTime": "100004.5"}],
        [{"AcquisitionNumber": 1}, {"AcquisitionNumber": 2}],
        [{"ImageType": ["ORIGINAL", "PRIMARY", "M"]}, {"ImageType": ["ORIGINAL", "PRIMARY", "I"]}],
    ],
)
def test_repeated_positions_are_volumes(tmp_path, write_series, volume, fields):
    write_series(tmp_path, volume, prefix="z", **fields[0])
    write_series(tmp_path, volume + 1, prefix="a", **fields[1])
    with pytest.raises(vl.FileFormatError, match=r"2 volumes.*`time=` 0 to 1"):
        vl.read_image(tmp_path)
    for time in (0, 1):
        np.testing.assert_array_equal(vl.read_image(tmp_path, time=time).data, volume.T + time)
    (tmp_path / "a037").unlink()
    with pytest.raises(vl.FileFormatError, match="Images are missing"):
        vl.read_image(tmp_path, time=0)


def test_two_scans_with_the_same_numbers_are_not_mixed(tmp_path, write_series, volume):
    write_series(tmp_path / "a", volume)
    write_series(tmp_path / "b", volume + 1)
    with pytest.raises(vl.FileFormatError, match="differ, yet have the same"):
        vl.read_image(tmp_path, time=0)


@pytest.mark.parametrize(
    "syntax",
    [uid.RLELossless, uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.JPEGLosslessSV1, uid.HTJ2KLossless],
)
@pytest.mark.parametrize("dtype", [np.int16, np.uint16, np.uint8])
def test_lossless_compression(tmp_path, write_series, syntax, dtype):
    if syntax == uid.HTJ2KLossless and not hasattr(imagecodecs, "htj2k_encode"):
        pytest.skip("this imagecodecs cannot write the file")
    values = np.random.default_rng(0).integers(-999, 999, (2, 33, 35)).astype(dtype)

    def compress(dataset, index):
        if syntax in (uid.RLELossless, uid.JPEGLSLossless):
            dataset.compress(syntax, encoding_plugin="pydicom" if syntax == uid.RLELossless else "pyjpegls")
            return
        if syntax == uid.JPEGLosslessSV1:
            bits = values[index].view(f"u{values.itemsize}")
            stream = imagecodecs.jpeg8_encode(bits, lossless=True, bitspersample=8 * values.itemsize)
        elif syntax == uid.HTJ2KLossless:
            stream = imagecodecs.htj2k_encode(values[index], reversible=True)
        else:
            stream = imagecodecs.jpeg2k_encode(values[index], reversible=True, codecformat="j2k")
        dataset.PixelData, dataset.file_meta.TransferSyntaxUID = pydicom.encaps.encapsulate([stream]), syntax

    np.testing.assert_array_equal(vl.read_image(write_series(tmp_path, values, edit=compress)).data, values.T)
    (tmp_path / "037").write_bytes((tmp_path / "037").read_bytes()[:-99])
    with pytest.raises(vl.FileFormatError, match="037 is cut short"):
        vl.read_image(tmp_path)


def test_a_dose_grid_is_placed_as_itk_places_it(pydicom_files):
    image = vl.read_image(pydicom_files / "rtdose.dcm")
    peer = match_grid(vl.Image.from_simpleitk(sitk.ReadImage(pydicom_files / "rtdose.dcm")), image)
    np.testing.assert_allclose(image.data, peer.data * 1e-6)  # ITK leaves out the dose scaling


def test_files_without_a_preamble(tmp_path, dicom_slice, volume):
    for index, pixels in enumerate(volume):
        dataset = dicom_slice(pixels, (0, 0, index))
        del dataset.file_meta
        dataset.save_as(tmp_path / f"{index}.img", implicit_vr=bool(index % 2))
    np.testing.assert_array_equal(vl.read_image(tmp_path).data, volume.T)
    np.testing.assert_array_equal(vl.read_image(tmp_path / "1.img").data, volume[1])


@pytest.mark.parametrize("length", [140, 200, 400, 520, 700, -1])
def test_a_truncated_end_slice_is_never_dropped(scan, tmp_path, length):
    path = tmp_path / "ct" / "000"
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(vl.FileFormatError, match=r"^000 [^\n]*$"):
        vl.read_image(path.parent)


@settings(max_examples=80)
@given(st.dictionaries(st.integers(132, 800), st.integers(0, 255), min_size=1, max_size=3))
def test_changed_bytes_give_an_image_or_our_own_error(tmp_path_factory, write_series, changes):
    folder = tmp_path_factory.mktemp("fuzz")
    write_series(folder, np.ones((2, 9, 9), np.int16), SOPInstanceUID="1.2.3.9")
    content = bytearray((folder / "000").read_bytes())
    for place, byte in changes.items():
        content[place % len(content)] = byte
    (folder / "000").write_bytes(content)
    with suppress(vl.InputError):
        assert vl.read_image(folder).data.size


def test_enhanced_frames_in_any_order_with_two_time_points(data, tmp_path):
    (path,) = (data / "dicom/mr_enhanced_multiframe/dicom").iterdir()
    whole, dataset = vl.read_image(path), pydicom.dcmread(path)
    groups = dataset.PerFrameFunctionalGroupsSequence
    places = [group.PlanePositionSequence for group in groups]
    for group, place, time in zip(groups, [3, 0, 0, 1, 2, 3, 1, 2], [1, 2, 1, 1, 2, 2, 2, 1], strict=True):
        group.PlanePositionSequence, group.FrameContentSequence[0].TemporalPositionIndex = places[place], time
    dataset.save_as(tmp_path / "two.dcm")
    later = vl.read_image(tmp_path / "two.dcm", time=1)
    expected = dataset.pixel_array[[1, 6, 4, 5]].T * 4.25885225885225
    np.testing.assert_allclose(later.data, expected)
    np.testing.assert_allclose(later.affine, whole.affine, atol=1e-4)
    vl.write_image(later.with_data(later.data > 500), tmp_path / "seg.dcm")
    np.testing.assert_array_equal(vl.read_image(tmp_path / "seg.dcm", like=later).data, later.data > 500)


def test_pydicom_is_left_with_its_own_plugins(pydicom_files):
    vl.read_image(pydicom_files / "MR_small_RLE.dcm")
    assert "imagecodecs" not in pydicom.pixels.get_decoder(uid.RLELossless).available_plugins

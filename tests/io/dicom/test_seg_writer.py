import highdicom as hd
import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.sr.coding import Code

import voxlearn as vl
from voxlearn.io.reading import Reading


@pytest.mark.parametrize("values", [[0, 1, 2, 3, 7], [0, 5, 300], [0]])
def test_highdicom_reads_our_labels(scan, tmp_path, values):
    labels = np.random.default_rng(0).choice(values, scan.shape)
    vl.write_image(scan.with_data(labels), tmp_path / "seg.dcm")
    np.testing.assert_array_equal(vl.read_image(tmp_path / "seg.dcm").data, labels)
    sources = [pydicom.dcmread(file).SOPInstanceUID for file in scan.space.dicom_files]
    peer = hd.seg.segread(tmp_path / "seg.dcm")
    np.testing.assert_array_equal(
        peer.get_pixels_by_source_instance(sources, combine_segments=True), labels.T
    )
    assert (peer.PatientID, peer.FrameOfReferenceUID) == ("P-0815", "1.2.5")


@pytest.mark.parametrize("name", ["mr_enhanced_multiframe", "mr_coronal_oblique", "ct_gantry_tilt"])
def test_anonymised_series(data, tmp_path, name):
    scan = vl.read_image(data / "dicom" / name / "dicom")
    labels = scan.with_data(scan.data > scan.data.mean())
    vl.write_image(labels, tmp_path / "seg.dcm")
    np.testing.assert_array_equal(vl.read_image(tmp_path / "seg.dcm", like=scan).data, labels.data)


def test_only_labels_are_written_and_never_over_the_scan(scan, tmp_path):
    for image in (scan, scan.with_data(scan.data / 7)):
        with pytest.raises(vl.OutputError, match="only for labels"):
            vl.write_image(image, tmp_path / "x.dcm")
    path = (tmp_path / "ct" / "000").rename(tmp_path / "ct" / "0.dcm")
    scan = vl.read_image(path.parent)
    with pytest.raises(vl.OutputError, match="is an input"):
        vl.write_image(scan.with_data(scan.data > 9), path)


def foreign_seg(scan, masks, path, kind="BINARY"):
    """A SEG by highdicom's defaults, which leave out empty frames."""
    sources = [pydicom.dcmread(file) for file in scan.space.dicom_files]
    for source in sources:
        source.update(dict.fromkeys(["PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID"]))
        source.update({"StudyDate": "", "StudyTime": "", "SliceThickness": 2})
    tissue = Code("85756007", "SCT", "Tissue")
    segments = [
        hd.seg.SegmentDescription(at, name, tissue, tissue, "MANUAL") for at, name in enumerate(masks, 1)
    ]
    frames = np.stack([mask.T for mask in masks.values()], axis=-1)
    hd.seg.Segmentation(
        sources, frames, kind, segments, hd.UID(), 9, hd.UID(), 1, "a", "b", "c", "d"
    ).save_as(path)
    return path


@pytest.mark.parametrize("slices", [[1], [0, 4], [1, 2, 4]])
def test_sparse_segments_are_chosen_by_name(scan, tmp_path, slices):
    organ, lesion = np.zeros((2, *scan.shape), bool)
    organ[2:9, 3:7, slices], lesion[3, 4, slices[0]] = True, True
    path = foreign_seg(scan, {"Liver": organ, "Lesion": lesion}, tmp_path / "seg.dcm")
    np.testing.assert_array_equal(Reading(roi="liver").labels(path, scan).data, organ)
    np.testing.assert_array_equal(Reading(roi="2").labels(path, scan).data, lesion)
    np.testing.assert_array_equal(Reading().labels(vl.read_image(path, roi="Liver"), scan).data, organ)
    with pytest.raises(vl.FileFormatError, match="Liver and Lesion overlap"):
        Reading().labels(path, scan)


def test_fractions_are_cut_at_a_half(scan, tmp_path):
    fractions = np.random.default_rng(0).choice([0, 0.3, 0.7, 1], scan.shape)
    path = foreign_seg(scan, {"Liver": fractions}, tmp_path / "seg.dcm", "FRACTIONAL")
    np.testing.assert_array_equal(vl.read_image(path, like=scan).data, fractions > 0.5)


def test_rounded_slice_positions_still_fit(tmp_path, write_series):
    positions = [(0, 0, round(0.625 * index, 1)) for index in range(20)]
    scan = vl.read_image(write_series(tmp_path / "ct", np.ones((20, 3, 3), np.int16), positions))
    inside = np.zeros(scan.shape, bool)
    inside[1, 1, [2, 3, 6]] = True
    path = foreign_seg(scan, {"Node": inside}, tmp_path / "seg.dcm")
    np.testing.assert_array_equal(vl.read_image(path, like=scan).data, inside)


def test_a_finer_scan_gets_no_stripes(scan, tmp_path):
    path = foreign_seg(scan, {"All": np.ones(scan.shape, bool)}, tmp_path / "seg.dcm")
    finer = vl.Image(np.zeros((16, 12, 9)), scan.affine @ np.diag([1, 1, 0.5, 1]))
    with pytest.raises(vl.GeometryError, match="`align=True`"):
        Reading().labels(path, finer)
    assert Reading(align=True).labels(path, finer).data.all()


@pytest.mark.parametrize(
    "syntax", [uid.ExplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, uid.JPEG2000Lossless]
)
def test_frames_of_single_bits_that_do_not_start_on_a_byte(tmp_path, write_series, syntax):
    scan = vl.read_image(write_series(tmp_path / "ct", np.ones((9, 3, 5), np.int16)))
    labels = np.random.default_rng(0).integers(0, 3, scan.shape)
    labels[:2, 0] = [[1], [2]]  # no frame is empty
    dataset = pydicom.dcmread(foreign_seg(scan, {"A": labels == 1, "B": labels == 2}, tmp_path / "seg.dcm"))
    if syntax.is_compressed:
        bits = np.unpackbits(np.frombuffer(dataset.PixelData, np.uint8), bitorder="little")
        frames = bits[: 18 * 15].reshape(18, 3, 5)
        streams = [imagecodecs.jpeg2k_encode(frame, reversible=True, codecformat="j2k") for frame in frames]
        dataset.PixelData = pydicom.encaps.encapsulate(streams, has_bot=False)
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.save_as(tmp_path / "seg.dcm", implicit_vr=False, little_endian=True)
    np.testing.assert_array_equal(vl.read_image(tmp_path / "seg.dcm", like=scan).data, labels)


def test_only_the_required_patient_fields_are_copied(tmp_path, write_series, volume):
    private = ["PatientComments", "OtherPatientNames", "AdditionalPatientHistory", "StudyDescription"]
    private += ["InstitutionName", "StationName", "Occupation", "NameOfPhysiciansReadingStudy"]
    fields = dict.fromkeys(private, "Secret") | {"Manufacturer": "Maker"}
    scan = vl.read_image(write_series(tmp_path / "ct", volume, **fields))
    vl.write_image(scan.with_data(scan.data > 500), tmp_path / "seg.dcm")
    assert b"Secret" not in (tmp_path / "seg.dcm").read_bytes()
    assert hd.seg.segread(tmp_path / "seg.dcm").PatientName == "Doe^Jane"


def test_highdicom_opens_the_labels_of_an_x_ray(data, tmp_path):
    scan = vl.read_image(data / "files" / "dx_image.dcm")
    vl.write_image(scan.with_data(scan.data > 100), tmp_path / "seg.dcm")
    np.testing.assert_array_equal(hd.seg.segread(tmp_path / "seg.dcm").pixel_array, scan.data > 100)
    np.testing.assert_array_equal(vl.read_image(tmp_path / "seg.dcm", like=scan).data, scan.data > 100)


def test_fractions_that_were_never_scaled(scan, tmp_path):
    inside = scan.data > 500
    dataset = pydicom.dcmread(foreign_seg(scan, {"A": 1.0 * inside}, tmp_path / "seg.dcm", "FRACTIONAL"))
    dataset.PixelData = (dataset.pixel_array // 255).tobytes()
    dataset.save_as(tmp_path / "seg.dcm")
    np.testing.assert_array_equal(vl.read_image(tmp_path / "seg.dcm", like=scan).data, inside)


def test_a_label_map_s_background_is_its_padding_value(scan, tmp_path):
    masks = {"A": scan.data < 300, "Air": scan.data > 600}
    dataset = pydicom.dcmread(foreign_seg(scan, masks, tmp_path / "seg.dcm", "LABELMAP"))
    dataset.PixelPaddingValue, dataset.SegmentSequence[0].SegmentLabel = 2, "Rest"
    dataset.save_as(tmp_path / "seg.dcm")
    labels = vl.read_image(tmp_path / "seg.dcm", like=scan)
    np.testing.assert_array_equal(labels.data, np.select(list(masks.values()), [1, 0], 2))
    assert labels.provenance.label_names == {1: "A", 2: "Rest"}


def test_a_slide_s_segmentation_is_refused(data):
    with pytest.raises(vl.FileFormatError, match="whole slide"):
        vl.read_image(data / "files" / "seg_image_sm_control_labelmap.dcm")


def test_a_name_that_two_segments_share_is_refused(scan, tmp_path):
    dataset = pydicom.dcmread(foreign_seg(scan, {"A": scan < 300, "B": scan > 600}, tmp_path / "seg.dcm"))
    dataset.SegmentSequence[1].SegmentLabel = "A"
    dataset.save_as(tmp_path / "seg.dcm")
    for choice in ({"region": "A"}, {"roi": "A"}):
        with pytest.raises(vl.InputError, match="2 regions called"):
            vl.extract_features(scan, tmp_path / "seg.dcm", **choice)

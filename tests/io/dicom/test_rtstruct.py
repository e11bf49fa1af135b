import numpy as np
import pydicom
import pytest

import voxlearn as vl
from voxlearn.images.axes import turned_to
from voxlearn.io.reading import Reading


def item(**fields):
    dataset = pydicom.Dataset()
    dataset.update(fields)
    return dataset


def box(columns, rows, slice_index):
    """A contour round those voxels of the `scan` fixture."""
    left, right = -3 + 0.8 * (columns.start - 0.5), -3 + 0.8 * (columns.stop - 0.5)
    top, bottom = 4 + 0.5 * (rows.start - 0.5), 4 + 0.5 * (rows.stop - 0.5)
    corners = [(left, top), (right, top), (right, bottom), (left, bottom)]
    points = [round(number, 4) for corner in corners for number in (*corner, 10 + 2 * slice_index)]
    return item(ContourGeometricType="CLOSED_PLANAR", ContourData=points)


def write_structures(path, structures, frame="1.2.5"):
    dataset = item(Modality="RTSTRUCT", SOPClassUID=pydicom.uid.RTStructureSetStorage, SOPInstanceUID="1.7")
    dataset.StructureSetROISequence = [
        item(ROINumber=number, ROIName=name, ReferencedFrameOfReferenceUID=frame)
        for number, name in enumerate(structures, 1)
    ]
    dataset.ROIContourSequence = [
        item(ReferencedROINumber=number, ContourSequence=contours)
        for number, contours in reversed(list(enumerate(structures.values(), 1)))
    ]
    dataset.save_as(path, implicit_vr=True, enforce_file_format=True)
    return path


def test_the_ct_phantom_s_contours_match_its_mask(data):
    folder = data / "ibsi" / "ct_phantom"
    for like in (folder / "dicom", folder / "image.nii.gz", None):
        filled = vl.read_image(folder / "rtstruct.dcm", like=like)
        inside, truth = filled.data > 0, vl.read_image(folder / "mask.nii.gz", like=filled).data > 0
        assert 2 * (inside & truth).sum() / (inside.sum() + truth.sum()) > 0.999
        assert filled.provenance.label_names == {1: "GTV-1"}


def test_holes_islands_and_names(scan, tmp_path):
    nested = [(range(1, 12), range(1, 11)), (range(3, 10), range(3, 9)), (range(5, 7), range(5, 6))]
    structures = {
        "Ring": [box(*sides, 2) for sides in [*nested, nested[0]]],
        "Dot": [box(range(1), range(1), 0)],
    }
    path = write_structures(tmp_path / "rs.dcm", structures)
    expected = np.zeros(scan.shape, bool)
    for columns, rows in nested:
        expected[columns.start : columns.stop, rows.start : rows.stop, 2] ^= True
    for like in (scan, turned_to(scan, np.eye(3)[::-1])):
        np.testing.assert_array_equal(
            Reading().labels(Reading(roi="ring").labels(path, like), scan).data, expected
        )
    with pytest.raises(vl.FileFormatError, match=r"`roi=`:\n  1: Ring\n  2: Dot"):
        Reading().labels(path, scan)
    with pytest.raises(vl.FileFormatError, match=r"\(Ring, Dot\)(.|\n)*`like=`"):
        vl.read_image(path)


def test_contours_between_slices_need_align(scan, tmp_path):
    path = write_structures(
        tmp_path / "rs.dcm", {"A": [box(range(2, 9), range(3, 7), at + 0.4) for at in (1, 2)]}
    )
    with pytest.raises(vl.GeometryError, match=r"0\.8 mm off(.|\n)*`align=True`"):
        Reading().labels(path, scan)
    expected = np.zeros(scan.shape)
    expected[2:9, 3:7, 1:3] = 1
    np.testing.assert_array_equal(Reading(align=True).labels(path, scan).data, expected)


def test_another_frame_of_reference_is_refused(scan, tmp_path):
    path = write_structures(tmp_path / "rs.dcm", {"A": [box(range(2), range(3), 1)]}, frame="1.99")
    with pytest.raises(vl.GeometryError, match="`ignore_frame=True`"):
        Reading().labels(path, scan)
    assert Reading(ignore_frame=True).labels(path, scan).data.sum() == 6


def test_nothing_enclosed_is_an_error(scan, tmp_path):
    point = item(ContourGeometricType="POINT", ContourData=[0, 0, 10])
    path = write_structures(tmp_path / "rs.dcm", {"Far": [box(range(2), range(3), 50)], "Point": [point]})
    for name, cause in (("Far", "encloses no voxel"), ("Point", "no closed contours")):
        with pytest.raises(vl.InputError, match=cause):
            Reading(roi=name).labels(path, scan)


@pytest.mark.parametrize("kept", [0.3, 0.6, 0.9])
def test_a_truncated_file_is_refused(data, tmp_path, kept):
    content = (data / "ibsi/ct_phantom/rtstruct.dcm").read_bytes()
    (tmp_path / "rs.dcm").write_bytes(content[: int(kept * len(content))])
    with pytest.raises(vl.FileFormatError, match=r"rs\.dcm"):
        vl.read_image(tmp_path / "rs.dcm", like=data / "ibsi/ct_phantom/image.nii.gz")

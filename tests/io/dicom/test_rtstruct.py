import numpy as np
import pydicom
import pytest

import voxlearn as vl
from voxlearn.images.axes import turned_to
from voxlearn.io.contents import check_holds_only_labels, read_contents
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
        np.testing.assert_array_equal(inside, truth)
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


def through(corners, depth, kind="CLOSED_PLANAR"):
    """A contour through those voxel centres of a `cube`, at a depth in mm."""
    return item(ContourGeometricType=kind, ContourData=[n for x, y in corners for n in (x, y, depth)])


def square(low, high, depth=0, kind="CLOSED_PLANAR"):
    return through([(low, low), (high, low), (high, high), (low, high)], depth, kind)


def filled(tmp_path, contours, step=1.0, align=False):
    cube = vl.Image(np.zeros((24, 24, 60)), np.diag([-1, -1, step, 1]))
    return Reading(align=align).labels(write_structures(tmp_path / "rs.dcm", {"A": contours}), cube).data


KEYHOLE = [(0, 0), (9, 0), (9, 9), (0, 9), (0, 4), (2, 4), (2, 7), (7, 7), (7, 2), (2, 2), (2, 4), (0, 4)]


@pytest.mark.parametrize(
    ("contours", "count"),
    [
        ([square(2, 11)], 100),
        ([square(2.004, 10.996)], 100),
        ([through([(0, 0), (9, 0), (0, 9)], 0)], 55),
        ([square(1.5, 11.5), square(6.5, 16.5)], 175),
        ([square(2, 11), square(7, 16)], 175),
        ([square(low, low + 10, 0, "CLOSEDPLANAR_XOR") for low in (1.5, 6.5)], 150),
        ([square(2, 7), square(0, 9)], 100 - 16),
        ([through(KEYHOLE, 0)], 100 - 16),
        ([square(0.5, 20.5), square(2.5, 8.5), square(6.5, 12.5)], 400 - 68),
        ([square(2, 11), through([(11, 11), (2, 11), (2, 2), (11, 2)], 0)], 100),
        ([square(2, 11), through([(20, 20)], 0), through([(15, 1), (15, 4)], 0)], 105),
    ],
)
def test_paths_are_inside_and_only_enclosed_contours_are_holes(tmp_path, contours, count):
    assert filled(tmp_path, contours).sum() == count


@pytest.mark.parametrize(
    ("depths", "step", "align", "slices"),
    [
        ([2, 4, 6, 8], 1, False, range(2, 9)),
        ([2, 4, 5, 7, 9], 1, False, range(2, 10)),
        ([2, 3, 4, 6, 7, 8], 1, False, [2, 3, 4, 6, 7, 8]),
        ([2, 4, 6, 14, 16, 18], 1, False, [*range(2, 7), *range(14, 19)]),
        ([2, 6], 1, False, [2, 6]),
        ([1, 26, 51], 1, False, [1, 26, 51]),
        ([round(0.625 * index, 1) for index in range(4, 50)], 0.625, True, range(4, 50)),
        ([5, 7.5, 10, 12.5, 17.5, 22.5, 27.5], 1, True, range(4, 31)),
        ([5.4, 10.4], 1, True, range(3, 13)),
    ],
)
def test_a_contour_stands_for_its_slab_and_a_gap_stays(tmp_path, depths, step, align, slices):
    mask = filled(tmp_path, [square(2, 11, depth) for depth in depths], step, align)
    assert mask.sum(axis=(0, 1)).tolist() == [100 * (index in slices) for index in range(60)]


def test_oblique_uneven_planes_leave_no_gaps(tmp_path):
    depths = [10, 12.5, 15, 17.5, 22.5, 27.5, 32.5]
    path = write_structures(tmp_path / "rs.dcm", {"A": [square(0, 20, depth) for depth in depths]})
    tilted = np.array([[-1, 0, 0, 10], [0, -0.8, 0.6, -6], [0, 0.6, 0.8, -22], [0, 0, 0, 1]])
    mask = Reading(align=True).labels(path, vl.Image(np.zeros((40, 70, 70)), tilted))
    assert mask.data.sum() == pytest.approx(20 * 20 * (22.5 + 1.25 + 2.5), rel=0.06)


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("adjacent", [False, True])
def test_the_ct_phantom_contoured_on_alternate_slices(data, tmp_path, first, adjacent):
    folder = data / "ibsi" / "ct_phantom"
    dataset = pydicom.dcmread(folder / "rtstruct.dcm")
    structure = dataset.ROIContourSequence[0]
    depths = sorted({float(contour.ContourData[2]) for contour in structure.ContourSequence})
    kept = depths[first::2] + [depths[first + 11]] * adjacent
    structure.ContourSequence = [each for each in structure.ContourSequence if each.ContourData[2] in kept]
    dataset.save_as(tmp_path / "rs.dcm")
    mask = vl.read_image(tmp_path / "rs.dcm", like=folder / "image.nii.gz")
    truth = vl.read_image(folder / "mask.nii.gz", like=mask).data
    # An end slice without a contour cannot be known, and one of this tumour's is 4.5% of it.
    assert mask.data.sum() / truth[..., mask.data.any(axis=(0, 1))].sum() == pytest.approx(1, abs=0.03)
    assert np.diff(np.flatnonzero(mask.data.any(axis=(0, 1)))).max() == 1
    if first == 0:
        assert mask.data.sum() * mask.voxel_size == pytest.approx(358_405, rel=0.03)


def test_a_viewer_gets_each_structure_of_a_folder_on_the_scan_s_grid(scan, tmp_path):
    outer, inner = [box(range(1, 9), range(1, 9), 2)], [box(range(2, 4), range(2, 4), 2)]
    write_structures(tmp_path / "ct" / "rs.dcm", {"2": outer, "Inner": inner, "Marker": []})
    with pytest.warns(vl.VoxlearnWarning, match="3: Marker was left out"):
        found = dict(read_contents(tmp_path / "ct"))
    assert list(found) == ["ct", "2", "Inner"]
    assert [image.provenance.labels for image in found.values()] == [False, True, True]
    assert (found["2"].data.sum(), found["Inner"].data[2:4, 2:4, 2].sum()) == (64, 4)


def test_contours_go_to_the_finest_open_scan_and_are_never_replaced(scan, tmp_path):
    (tmp_path / "apart").mkdir()
    path = write_structures(tmp_path / "apart" / "rs.dcm", {"A": [box(range(1, 9), range(1, 9), 2)]})
    coarse = scan.moved(scan.affine * [2, 2, 1, 1], scan.data[::2, ::2])
    ((_, labels),) = read_contents(path, [coarse, scan])
    assert labels.shape == scan.shape
    with pytest.raises(vl.FileFormatError, match="no grid of their own"):
        read_contents(path)
    with pytest.raises(vl.OutputError, match="would be lost"):
        check_holds_only_labels(
            write_structures(tmp_path / "ct" / "rs.dcm", {"A": [box(range(4), range(4), 2)]})
        )

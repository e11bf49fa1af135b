import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

import voxlearn as vl
from voxlearn.io.describe import describe
from voxlearn.io.reading import Reading
from voxlearn.report.alignment import with_alignment
from voxlearn.report.pages.description import build

TURN = Rotation.from_euler("xz", [11, 23], degrees=True).as_matrix()
GRID = vl.Image(np.zeros((20, 17, 9)), nib.affines.from_matvec(TURN * [0.7, 0.9, 1.6], [0.3, -2.1, 1.2]))


@pytest.mark.parametrize(
    ("largest", "method", "outside"), [(5, sitk.sitkNearestNeighbor, 0), (999, sitk.sitkLinear, np.nan)]
)
def test_resampling_equals_simpleitk(largest, method, outside):
    source = vl.Image(
        np.random.default_rng(0).integers(0, largest, (11, 12, 8), np.int16), np.diag([1, 1.3, 2, 1])
    )
    peer = sitk.Resample(
        source.to_simpleitk(), GRID.to_simpleitk(), sitk.Transform(), method, outside, sitk.sitkFloat32
    )
    aligned = vl.align(source, GRID)
    np.testing.assert_allclose(aligned.data, sitk.GetArrayFromImage(peer).T, atol=1e-3)
    np.testing.assert_array_equal(aligned.affine, GRID.affine)


def test_channels_are_linear_and_masks_nearest_and_both_are_shown():
    source = vl.Image(np.random.default_rng(0).choice([0, 8], (30, 30, 30, 2)), np.diag([1, 1, 1, 1]))
    _, channels = Reading(align=True).scan([GRID, source])
    mask = Reading(align=True).labels(source.channels()[0], GRID)
    assert channels.channel_count == 2
    assert len(np.unique(channels.data)) > 99
    assert set(np.unique(mask.data)) == {0, 8}
    assert len(with_alignment(build(describe(GRID)), [GRID, channels, mask]).sections[-1].blocks) == 2


def test_images_that_do_not_meet_are_refused():
    with pytest.raises(vl.GeometryError, match="do not overlap"):
        vl.align(vl.Image(np.ones((3, 3, 3)), nib.affines.from_matvec(np.eye(3), [500, 0, 0])), GRID)
    with pytest.raises(vl.GeometryError, match="does not say where"):
        vl.align(np.ones((3, 3, 3)), GRID)


def test_frames_of_reference_must_agree(scan, tmp_path, write_series, volume):
    other = write_series(tmp_path / "other", volume, PixelSpacing=[1, 1], FrameOfReferenceUID="1.99")
    with pytest.raises(vl.GeometryError, match=r"frames of reference(.|\n)*`ignore_frame=True`"):
        Reading(align=True).scan([scan, other])
    assert Reading(align=True, ignore_frame=True).scan([scan, other])[1].shape == scan.shape


@pytest.mark.parametrize("job", [vl.denoise, vl.supervoxels, vl.anomalies, vl.segment, vl.measure_features])
def test_a_job_aligns_its_mask_on_request_and_its_report_shows_that(job, tmp_path):
    scan = vl.Image(np.random.default_rng(0).normal(100, 5, (60, 60)), np.eye(4))
    coarse = vl.Image(np.pad(np.ones((24, 24), np.uint8), 3), np.diag([2, 2, 1, 1]))
    with pytest.raises(vl.GeometryError, match="`align=True`"):
        job(scan, mask=coarse)
    vl.write_report(job(scan, mask=coarse, align=True), tmp_path / "report.html")
    assert "Headers alone placed it" in (tmp_path / "report.html").read_text()


def test_compare_aligns_the_truth_on_request():
    coarse = vl.Image(np.pad(np.ones((4, 4), np.uint8), 2), np.diag([3, 3, 1, 1]))
    fine = vl.Image(np.kron(coarse.data, np.ones((3, 3))), nib.affines.from_matvec(np.eye(3), [-1, -1, 0]))
    assert vl.compare(fine, coarse, align=True).table["dice"].item() == 1

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

import voxlearn as vl
from voxlearn.images.transform import Deformation, Transform

sitk = pytest.importorskip("SimpleITK")

FLIP = np.array([-1, -1, 1])


def oblique(ndim, seed=0):
    values = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(18, 20, 22)[:ndim]), 2)
    image = sitk.GetImageFromArray(values)
    image.SetSpacing((1.1, 0.9, 2.0)[:ndim])
    image.SetOrigin((-8, -5, -11)[:ndim])
    turn = Rotation.from_rotvec((0.2, -0.3, 0.4) if ndim == 3 else (0, 0, 0.4)).as_matrix()
    image.SetDirection(turn[:ndim, :ndim].ravel())
    return image


def points_in(image):
    indices = np.random.default_rng(0).uniform(1, 16, (30, image.GetDimension()))
    return np.array([image.TransformContinuousIndexToPhysicalPoint(index) for index in indices])


def assert_same(ours, theirs, points):
    flip = FLIP[: points.shape[1]]
    expected = [theirs.TransformPoint(point) for point in points]
    np.testing.assert_allclose(ours.apply(points * flip) * flip, expected, atol=1e-4)


def other_order():
    euler = sitk.Euler3DTransform((3, 4, 5), 0.1, 0.2, -0.3, (1, 2, 3))
    euler.SetComputeZYX(True)
    return euler


AFFINE = sitk.AffineTransform((1.1, 0.1, 0, -0.2, 0.9, 0.1, 0, 0.3, 1), (1, -2, 3), (4, 5, 6))
EULER = sitk.Euler3DTransform((3, 4, 5), 0.1, 0.2, -0.3, (1, 2, 3))
LINEAR = [
    AFFINE,
    EULER,
    other_order(),
    sitk.VersorRigid3DTransform((0, 0.6, 0.8), 0.5, (1, 2, 3), (4, 5, 6)),
    sitk.Similarity3DTransform(1.2, (0, 0.6, 0.8), 0.5, (1, 2, 3), (4, 5, 6)),
    sitk.TranslationTransform(3, (1, 2, 3)),
    sitk.ScaleTransform(3, (1, 2, 3)),
    sitk.Euler2DTransform((3, 4), 0.3, (1, 2)),
    sitk.Similarity2DTransform(1.2, 0.3, (1, 2), (3, 4)),
    sitk.AffineTransform((1.1, 0.1, -0.2, 0.9), (1, -2), (4, 5)),
]


@pytest.mark.parametrize("name", ["t.tfm", "t.txt", "t.mat"])
@pytest.mark.parametrize("theirs", LINEAR, ids=lambda each: each.GetName())
def test_linear_files_go_both_ways(tmp_path, theirs, name):
    path, points = tmp_path / name, points_in(oblique(theirs.GetDimension()))
    sitk.WriteTransform(theirs, path)
    ours = vl.read_transform(path)
    assert_same(ours, theirs, points)
    vl.write_transform(ours, path)
    assert_same(ours, sitk.ReadTransform(path), points)


def test_a_composite_is_applied_in_itks_order(tmp_path):
    theirs = sitk.CompositeTransform([AFFINE, EULER])
    sitk.WriteTransform(theirs, tmp_path / "t.tfm")
    assert_same(vl.read_transform(tmp_path / "t.tfm"), theirs, points_in(oblique(3)))


@pytest.mark.parametrize("ndim", [2, 3])
def test_fields_go_both_ways_and_invert(tmp_path, ndim):
    grid, path = oblique(ndim), tmp_path / "field.nii.gz"
    geometry = grid.GetSize(), grid.GetOrigin(), grid.GetSpacing(), grid.GetDirection()
    turn = EULER if ndim == 3 else sitk.Euler2DTransform((3, 4), 2.5, (1, 2))
    field = sitk.TransformToDisplacementField(turn, sitk.sitkVectorFloat64, *geometry)
    field += sitk.Compose([2 * oblique(ndim, seed) for seed in range(ndim)])
    sitk.WriteImage(field, path)
    ours, points = vl.read_transform(path), points_in(grid)
    assert_same(ours, sitk.DisplacementFieldTransform(field), points)
    np.testing.assert_allclose(ours.inverse().apply(ours.apply(points)), points, atol=1e-3)
    vl.write_transform(ours, path)
    assert_same(ours, sitk.DisplacementFieldTransform(sitk.ReadImage(path, sitk.sitkVectorFloat64)), points)


def test_two_steps_are_interpolated_once_as_by_simpleitk(tmp_path):
    image = oblique(3)
    field = sitk.Compose([9 * oblique(3, seed) for seed in range(3)])
    sitk.WriteImage(field, tmp_path / "warp.nii")
    sitk.WriteTransform(AFFINE, tmp_path / "affine.mat")
    both = sitk.CompositeTransform([AFFINE, sitk.DisplacementFieldTransform(field)])
    theirs = sitk.GetArrayFromImage(sitk.Resample(image, image, both, sitk.sitkLinear, np.nan)).T
    ours = vl.warp(image, tmp_path / "warp.nii", image, then=tmp_path / "affine.mat", outside=np.nan)
    assert np.isfinite(theirs).mean() > 0.3
    np.testing.assert_allclose(ours.image.data, theirs, atol=1e-5)


def test_what_is_no_transform_is_refused(tmp_path):
    np.savetxt(tmp_path / "flirt.mat", np.eye(4))
    vl.write_image(np.zeros((5, 5, 5, 3)), tmp_path / "fnirt.nii")
    sitk.WriteTransform(sitk.BSplineTransform(3), tmp_path / "spline.tfm")
    for name, fact in {"flirt.mat": "FSL", "fnirt.nii": "not ITK's", "spline.tfm": "BSpline"}.items():
        with pytest.raises(vl.FileFormatError, match=fact):
            vl.read_transform(tmp_path / name)
    bent = Transform((Deformation(np.zeros((3, 2, 2, 2), np.float32), np.eye(4)),))
    with pytest.raises(vl.OutputError, match="cannot hold a deformation"):
        vl.write_transform(bent, tmp_path / "t.tfm")

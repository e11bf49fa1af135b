import numpy as np
import pandas as pd
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

import voxlearn as vl
from voxlearn.algorithms.registration.displacements import unfold, volume_ratios
from voxlearn.cli.main import main
from voxlearn.images.image import Provenance
from voxlearn.images.transform import Transform
from voxlearn.io.convert import convert

MOTION = np.eye(4)
MOTION[:3] = np.c_[Rotation.from_rotvec((0.3, -0.2, 0.4)).as_matrix(), (12, -20, 7)]


def phantom(shape=(40, 44, 42), seed=0):
    values = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), max(shape) / 20)
    return vl.Image(np.float32(values / values.std() + 5), np.diag([2, 2, 2.5, 1]))


def bent(image):
    indices = np.indices(image.shape)
    places = indices + 1.5 * np.sin(np.roll(indices, 1, axis=0) / 7)
    return image.with_data(ndimage.map_coordinates(image.data, places, mode="nearest"))


@pytest.mark.parametrize("shape", [(40, 44, 42), (90, 1, 100)])
def test_a_volume_or_a_tilted_slice_is_put_back(shape):
    fixed = phantom(shape)
    result = vl.register(fixed.moved(MOTION @ fixed.affine, -fixed.data), fixed)
    np.testing.assert_allclose(result.transform.matrix, MOTION, atol=0.15)
    np.testing.assert_allclose(result.image.data, -fixed.data, atol=0.1)
    assert result.rows()[0]["rotation_degrees"] == pytest.approx(np.degrees(0.29**0.5), abs=0.1)


def test_the_jacobian_is_simpleitks(tmp_path):
    sitk = pytest.importorskip("SimpleITK")
    fixed = phantom()
    fixed = fixed.moved(np.diag([-2, -2, 2.5, 1]))  # ITK's filter ignores a grid's directions
    result = vl.register(bent(fixed), fixed, "deformable")
    vl.write_transform(result.transform, tmp_path / "field.nii")
    theirs = sitk.DisplacementFieldJacobianDeterminant(sitk.ReadImage(tmp_path / "field.nii"))
    inner = (slice(1, -1),) * 3
    np.testing.assert_allclose(
        result.jacobian.data[inner], sitk.GetArrayFromImage(theirs).T[inner], atol=1e-3
    )
    assert result.jacobian.data.min() > 0
    assert np.abs(result.image.data - fixed.data)[(slice(4, -4),) * 3].mean() < 0.08


def test_a_tangled_field_is_unfolded():
    field = np.zeros((3, 30, 30, 30), np.float32)
    field[:, 2:8, 2:8, 2:8] = np.random.default_rng(0).normal(0, 3, (3, 6, 6, 6))
    field[0, 25:] += 0.3
    assert volume_ratios(field)[0].min() < 0
    unfold(field)
    assert volume_ratios(field)[1].min() > 0
    assert np.all(field[0, 25:] == np.float32(0.3))


def test_many_labels_stay_whole_and_keep_their_names():
    grid = phantom()
    numbers = np.random.default_rng(0).permutation(125).reshape(5, 5, 5)
    labels = grid.with_data(np.kron(numbers, np.ones((8, 9, 9), np.int16))[:, :44, :42])
    moved = vl.warp(labels, Transform((MOTION,)), grid).image
    assert moved.data.dtype == labels.data.dtype
    named = labels.with_data(labels.data, Provenance(label_names={3: "liver"}))
    assert vl.warp(named, Transform((MOTION,)), grid).image.provenance.label_names == {3: "liver"}


def test_points_go_where_the_image_goes():
    grid, spot = phantom(), np.zeros((40, 44, 42), np.float32)
    spot[20, 15, 22] = 1
    moved = vl.warp(grid.with_data(ndimage.gaussian_filter(spot, 1.5)), Transform((MOTION,)), grid).image
    expected = np.multiply(ndimage.center_of_mass(moved.data), grid.spacing)
    points = pd.DataFrame({"name": ["spot", "lost"], "X": [40, None], "Y": [30, 1], "Z": [55, 1]})
    table = vl.warp(points, Transform((MOTION,))).table
    np.testing.assert_allclose(table[["X", "Y", "Z"]], [expected, [np.nan] * 3], atol=0.05)
    assert table["name"].tolist() == ["spot", "lost"]


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fixed = phantom()
    vl.write_image(fixed, "fixed.nii")
    vl.write_image(bent(fixed).moved(MOTION @ fixed.affine), "moving.nii")
    vl.write_image(phantom(seed=1), "other.nii")
    return tmp_path


def run(line):
    return main(line.split())


def test_the_commands_agree(files):
    outputs = "-o a.nii --transform t.nii.gz --jacobian j.nii --report r.html"
    assert run(f"register moving.nii fixed.nii --kind deformable {outputs}") == 0
    assert run("warp moving.nii --transform t.nii.gz --like fixed.nii -o b.nii --report w.html") == 0
    assert np.mean(abs(vl.read_image("a.nii").data - vl.read_image("b.nii").data) < 1e-3) > 0.999
    assert "turned by 3" in (files / "r.html").read_text()
    (files / "p.csv").write_text("x,y,z\n30,40,50\n")
    assert run("warp p.csv --transform t.nii.gz --inverse -o q.csv --report p.html") == 0
    assert run("warp q.csv --transform t.nii.gz -o back.csv") == 0
    np.testing.assert_allclose(pd.read_csv("back.csv"), [[30, 40, 50]], atol=1e-3)


def test_a_failure_writes_nothing(files):
    assert run("register other.nii fixed.nii -o a.nii") == 1
    assert run("register moving.nii fixed.nii -o a.nii --kind deformable --transform t.tfm") == 2
    assert run("register moving.nii fixed.nii -o a.nii --transform fixed.nii") == 2
    assert not (files / "a.nii").exists()


def test_case_lists(files):
    (files / "cases.csv").write_text("case,image,target\na,moving.nii,fixed.nii\nb,other.nii,fixed.nii\n")
    assert run("register cases.csv target -o out --transform out") == 1
    assert pd.read_csv("out/results.csv")["failure"].isna().tolist() == [True, False]
    (files / "next.csv").write_text("case,image,moves\na,moving.nii,out/a_transform.tfm\n")
    assert run("warp next.csv --transform moves --like fixed.nii -o again") == 0
    assert np.array_equal(vl.read_image("out/a.nii.gz").data, vl.read_image("again/a.nii.gz").data)


def test_a_time_point_is_moved_to_a_scan_that_has_only_one(tmp_path):
    fixed, series, still = phantom(), tmp_path / "series.nii", tmp_path / "still.nii"
    vl.write_image(fixed.with_data(np.stack([0 * fixed.data, fixed.data], axis=-1)), series)
    vl.write_image(fixed, still)
    result = vl.register(series, still, time=1)
    warped = vl.warp(series, result.transform, like=still, time=1)
    converted = convert(series, tmp_path / "one.nii", like=still, time=1)
    for moved in (result, warped, converted):
        np.testing.assert_allclose(moved.image.data, fixed.data, atol=0.1)
    with pytest.raises(vl.InputError, match="from 0 to 0"):
        vl.register(still, series, time=1)

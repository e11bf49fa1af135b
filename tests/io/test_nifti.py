import gzip
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import voxlearn as vl
from voxlearn.images.labels import label_array
from voxlearn.io.reading import Reading

VALUES = np.arange(60, dtype=np.int16).reshape(3, 4, 5)


def saved(nifti, path):
    nib.save(nifti, path)
    return vl.read_image(path)


@given(
    st.sampled_from([nib.Nifti1Image, nib.Nifti2Image]),
    st.sampled_from("<>"),
    st.sampled_from(["u1", "i2", "u2", "i4", "f4", "f8"]),
    st.tuples(*[st.sampled_from([0, 17, 90, 180, -133])] * 3),
    st.sampled_from([-1, 1]),
    st.booleans(),
)
def test_reads_and_writes_as_nibabel_does(tmp_path_factory, kind, order, dtype, angles, hand, only_qform):
    axes = Rotation.from_euler("xyz", angles, degrees=True).as_matrix() * [0.5, 2, 3 * hand]
    affine = nib.affines.from_matvec(axes, [7, -8, 9])
    nifti = kind(VALUES * 0.37 - 5, affine, kind.header_class(endianness=order), dtype=dtype)
    nifti.header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"moves the voxels along"))
    nifti.set_qform(affine, 1)
    nifti.set_sform(affine, 0 if only_qform else 1)
    path = tmp_path_factory.mktemp("nifti") / "x.nii.gz"
    image = saved(nifti, path)
    np.testing.assert_allclose(image.data, nib.load(path).get_fdata(), rtol=1e-7)
    np.testing.assert_allclose(image.affine, nib.load(path).affine, atol=1e-5)
    assert image.data.flags.writeable

    vl.write_image(image, path)
    copy = nib.Nifti1Image.from_bytes(gzip.decompress(path.read_bytes()))
    np.testing.assert_array_equal(copy.dataobj, image.data)
    np.testing.assert_allclose([copy.get_qform(), copy.get_sform()], [affine, affine], atol=2e-3)


def test_labels_beside_a_scaled_scan_are_written_unscaled(tmp_path):
    scan = saved(nib.Nifti1Image(VALUES * 0.37, np.eye(4), dtype=np.int16), tmp_path / "scan.nii")
    labels = np.resize(np.uint8([0, 1, 2, 3, 7]), scan.shape)
    vl.write_image(scan.with_data(labels), tmp_path / "labels.nii.gz")
    stored = nib.load(tmp_path / "labels.nii.gz").dataobj
    assert (stored.slope, stored.inter, stored.dtype) == (1, 0, np.uint8)
    np.testing.assert_array_equal(stored, labels)

    blurred = saved(nib.Nifti1Image(labels.astype(float), np.eye(4), dtype=np.int16), tmp_path / "scaled.nii")
    assert (blurred.data != labels).any()
    np.testing.assert_array_equal(label_array(blurred), labels)


def test_a_fourth_axis_of_one_is_dropped(tmp_path):
    nifti = nib.Nifti1Image(VALUES[..., None], np.eye(4))
    nifti.header.set_zooms((1, 1, 1, 0))
    assert saved(nifti, tmp_path / "x.nii").data.shape == VALUES.shape


def test_a_nearly_orthogonal_affine_survives(tmp_path):
    affine = nib.affines.from_matvec(Rotation.from_euler("z", 17, degrees=True).as_matrix(), [1, 2, 3])
    affine[0, 1] += 0.001
    vl.write_image(saved(nib.Nifti1Image(VALUES, affine), tmp_path / "x.nii"), tmp_path / "y.nii")
    np.testing.assert_allclose(nib.load(tmp_path / "y.nii").affine, affine, atol=1e-6)


def test_volumes_are_channels_unless_one_is_chosen(tmp_path):
    volumes = np.stack([VALUES, -VALUES], axis=-1)
    np.testing.assert_array_equal(
        saved(nib.Nifti1Image(volumes, np.eye(4)), tmp_path / "x.nii").data, volumes
    )
    np.testing.assert_array_equal(vl.read_image(tmp_path / "x.nii", time=1).data, -VALUES)
    with pytest.raises(vl.InputError, match="from 0 to 1"):
        vl.read_image(tmp_path / "x.nii", time=2)


@pytest.mark.parametrize(
    ("unit", "step", "spacing"), [("micron", 50, 0.05), ("meter", 0.002, 2), ("meter", 2, 2)]
)
def test_lengths_become_millimetres(tmp_path, unit, step, spacing):
    nifti = nib.Nifti1Image(VALUES, np.diag([step, step, step, 1]))
    nifti.header.set_xyzt_units(unit, "sec")
    assert saved(nifti, tmp_path / "x.nii").spacing == pytest.approx((spacing,) * 3)


def test_a_file_without_orientation_is_placed_as_nibabel_places_it(tmp_path):
    with pytest.warns(vl.VoxlearnWarning, match="left and right are a guess"):
        image = saved(nib.Nifti1Image(VALUES, None), tmp_path / "x.nii")
    np.testing.assert_array_equal(image.affine, nib.load(tmp_path / "x.nii").affine)


def test_colour_and_long_axes(tmp_path):
    colours = np.random.default_rng(0).integers(0, 255, (3, 4, 5, 3), np.uint8)
    packed = colours.view([("R", "u1"), ("G", "u1"), ("B", "u1")])[..., 0]
    image = saved(nib.Nifti1Image(packed, np.eye(4)), tmp_path / "rgb.nii")
    np.testing.assert_array_equal(image.data, colours)
    vl.write_image(image, tmp_path / "copy.nii")
    np.testing.assert_array_equal(nib.load(tmp_path / "copy.nii").dataobj, packed)

    vl.write_image(np.ones((40000, 2), np.uint8), tmp_path / "long.nii")
    assert nib.load(tmp_path / "long.nii").shape == (40000, 2)


def test_modality_comes_from_a_sidecar_and_is_kept(tmp_path):
    (tmp_path / "x.json").write_text('{"Modality": "CT"}')
    vl.write_image(saved(nib.Nifti1Image(VALUES, np.eye(4)), tmp_path / "x.nii.gz"), tmp_path / "y.nii")
    assert vl.read_image(tmp_path / "y.nii").provenance.modality == "CT"


def test_a_wrong_checksum_is_damage(tmp_path):
    vl.write_image(VALUES, path := tmp_path / "x.nii.gz")
    path.write_bytes(path.read_bytes()[:-8] + b"\0\0\0\0" + path.read_bytes()[-4:])
    with pytest.raises(vl.FileFormatError, match=r"x\.nii\.gz is damaged"):
        vl.read_image(path)


@pytest.mark.parametrize(("kind", "name"), [(nib.MGHImage, "x.mgz"), (nib.Nifti1Pair, "x.hdr")])
def test_older_formats(tmp_path, kind, name):
    image = saved(kind(VALUES, np.diag([-1.0, 2, 3, 1])), tmp_path / name)
    np.testing.assert_array_equal(image.data, VALUES)
    assert (image.spacing, image.orientation) == ((1, 2, 3), "LAS")


def with_forms(values, qform, qform_code, sform, sform_code):
    nifti = nib.Nifti1Image(values, None)
    nifti.set_qform(qform, qform_code)
    nifti.set_sform(sform, sform_code)
    return nifti


@pytest.mark.parametrize(
    ("qform_code", "steps", "sform_code"), [(1, (1, 1, 1), 2), (0, (1, 1, 1), 2), (1, (1.7, 1.6, 11), 4)]
)
def test_an_sform_does_not_overrule_the_voxel_size(tmp_path, qform_code, steps, sform_code):
    header = with_forms(
        VALUES, np.diag([1.5, 1.5, 10, 1]), qform_code, np.diag([*steps, 1]), sform_code
    ).header
    header.set_zooms((1.5, 1.5, 10))
    image = saved(nib.Nifti1Image(VALUES, None, header), tmp_path / "x.nii")
    vl.write_image(image.with_data(VALUES > 9), tmp_path / "labels.nii")
    for each in (
        image,
        vl.read_image(tmp_path / "labels.nii"),
        vl.Image.from_nibabel(nib.load(tmp_path / "x.nii")),
    ):
        assert each.voxel_size == pytest.approx(22.5)


def test_outputs_keep_both_forms_and_the_repetition_time(tmp_path):
    qform, sform = np.diag([2.0, 2, 3, 1]), nib.affines.from_matvec(np.diag([2, 2, 3]), [30, 0, 0])
    nifti = with_forms(np.stack([VALUES] * 2, -1), qform, 1, sform, 4)
    nifti.header.set_xyzt_units("mm", "msec")
    nifti.header["pixdim"][4] = 2500
    image = saved(nifti, tmp_path / "x.nii")
    vl.write_image(image, tmp_path / "copy.nii.gz")
    header = nib.load(tmp_path / "copy.nii.gz").header
    assert (header.get_zooms()[3], header.get_xyzt_units()) == (2500, ("mm", "msec"))

    crop = nib.affines.from_matvec(np.eye(3), [1, 0, 0])
    for step, labels in [
        (np.eye(4), image.with_data(VALUES)),
        (crop, image.channel(0).moved(sform @ crop, VALUES[1:])),
    ]:
        vl.write_image(labels, tmp_path / "labels.nii")
        header = nib.load(tmp_path / "labels.nii").header
        assert (header["qform_code"], header["sform_code"]) == (1, 4)
        np.testing.assert_allclose([header.get_qform(), header.get_sform()], [qform @ step, sform @ step])

    nib.save(nib.Nifti1Image(VALUES, qform), tmp_path / "drawn_on_the_qform.nii")
    np.testing.assert_array_equal(Reading().labels(tmp_path / "drawn_on_the_qform.nii", image).data, VALUES)


def test_a_rounded_quaternion(tmp_path):
    header = with_forms(VALUES, np.eye(4), 1, np.eye(4), 0).header
    header["quatern_b"] = header["quatern_c"] = 0.70711
    header["vox_offset"] = 352
    (tmp_path / "x.nii").write_bytes(header.binaryblock + bytes(4) + VALUES.tobytes("F"))
    np.testing.assert_allclose(
        vl.read_image(tmp_path / "x.nii").affine[:3, :3], [[0, 1, 0], [1, 0, 0], [0, 0, -1]], atol=1e-3
    )


@pytest.mark.parametrize("name", ["x.nii.bz2", "B.IMG", "x.img.gz", "x.hdr.gz", "x.mgh"])
def test_other_names_that_nibabel_writes(tmp_path, name):
    np.testing.assert_array_equal(saved(nib.Nifti1Image(VALUES, np.eye(4)), tmp_path / name).data, VALUES)


@pytest.mark.parametrize(
    "name",
    [
        "tiny.mnc",
        "minc1_4d.mnc",
        "small.mnc",
        "phantom_EPI_asc_CLEAR_2_1.PAR",
        "phantom_varscale.REC",
        "scaled+tlrc.HEAD",
        "example4d+orig.BRIK.gz",
    ],
)
def test_other_formats_that_nibabel_reads(name):
    if name == "small.mnc":  # MINC 2
        pytest.importorskip("h5py")
    path = Path(nib.__file__).parent / "tests" / "data" / name
    image, expected = vl.read_image(path), nib.load(path)
    values = np.moveaxis(expected.get_fdata(), 0, -1) if name == "minc1_4d.mnc" else expected.get_fdata()
    np.testing.assert_allclose(image.data, values.squeeze(), rtol=1e-6)
    np.testing.assert_allclose(image.affine, expected.affine)


@pytest.mark.parametrize("name", ["row_major.dconn.nii", "tinypet.v", "simple.trk"])
def test_a_format_that_is_not_supported_is_not_called_damaged(name):
    with pytest.raises(vl.FileFormatError, match="not supported") as error:
        vl.read_image(Path(nib.__file__).parent / "tests" / "data" / name)
    assert "damaged" not in str(error.value)

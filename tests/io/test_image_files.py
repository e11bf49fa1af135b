import gzip
import io
import subprocess
import sys
from contextlib import suppress

import nibabel as nib
import numpy as np
import PIL.Image
import pytest
import SimpleITK as sitk
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import voxlearn as vl
from voxlearn.io.image_files import check_writable_format
from voxlearn.io.reading import Reading

WITH_GEOMETRY = [".nii", ".nii.gz", ".nrrd", ".mha", ".tif", ".ome.tif"]


@st.composite
def images(draw):
    """Any axis order, flips, rotation, spacing and shear, in 2-D or 3-D, with or without channels."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    axes = np.eye(3)[:, draw(st.permutations(range(3)))] * rng.choice([-1, 1], 3) * rng.uniform(0.1, 5, 3)
    if draw(st.booleans()):
        axes = Rotation.random(rng=rng).as_matrix() @ axes
    axes[:, 2] += draw(st.sampled_from([0, 0, 0.25])) * np.linalg.norm(axes[:, 2]) * axes[:, 1] / 5
    affine = nib.affines.from_matvec(axes, rng.uniform(-200, 200, 3))
    shape = draw(st.lists(st.integers(1, 5), min_size=2, max_size=3))
    channels = draw(st.sampled_from([[], [], [2], [3]]))
    dtype = draw(st.sampled_from(["u1", "i1", "i2", "u2", "i4", "f4", "f8"]))
    return vl.Image(rng.uniform(0, 100, shape + channels).astype(dtype), affine, multichannel=bool(channels))


@settings(max_examples=150)
@given(images(), st.lists(st.sampled_from(WITH_GEOMETRY), min_size=1, max_size=3))
def test_any_orientation_survives_any_round_trip(tmp_path_factory, image, endings):
    folder, copy = tmp_path_factory.mktemp("trip"), image
    for ending in endings:
        vl.write_image(copy, folder / f"copy{ending}")
        copy = vl.read_image(folder / f"copy{ending}")
    assert (copy.data.dtype, copy.channel_count) == (image.data.dtype, image.channel_count)
    assert copy.shape[: image.ndim] == image.shape
    np.testing.assert_array_equal(copy.data.squeeze(), image.data.squeeze())
    used = [*range(image.ndim), 3]
    np.testing.assert_allclose(copy.affine[:, used], image.affine[:, used], atol=1e-4)


@given(images())
def test_objects_of_other_libraries_convert_both_ways(image):
    for copy in (vl.Image.from_nibabel(image.to_nibabel()), vl.Image.from_simpleitk(image.to_simpleitk())):
        np.testing.assert_array_equal(Reading().labels(copy, image).data, image.data)


@pytest.fixture
def bright_voxel():
    data = np.zeros((5, 7, 9), np.int16)
    data[1, 2, 3] = 100
    return vl.Image(data, [[1, 0, 0, 10], [0, 0, 3, -20], [0, 2, 0, 30], [0, 0, 0, 1]])


@pytest.mark.parametrize("ending", WITH_GEOMETRY)
def test_a_bright_voxel_keeps_its_place(bright_voxel, tmp_path, ending):
    path = tmp_path / f"spot{ending}"
    vl.write_image(bright_voxel, path)
    copy = vl.read_image(path)
    np.testing.assert_allclose(copy.affine @ [*np.argwhere(copy.data)[0], 1], [11, -11, 34, 1])
    if "tif" not in ending:
        peer = sitk.ReadImage(path)
        index = np.argwhere(sitk.GetArrayFromImage(peer))[0][::-1].tolist()
        np.testing.assert_allclose(peer.TransformIndexToPhysicalPoint(index), [-11, 11, 34], atol=1e-5)


def test_jobs_accept_nibabel_and_simpleitk_objects(bright_voxel):
    turned = sitk.DICOMOrient(bright_voxel.to_simpleitk(), "LPS")
    assert vl.compare(bright_voxel.to_nibabel(), turned).scores[0]["dice"] == 1


@pytest.mark.parametrize("ending", [*WITH_GEOMETRY, ".seg.nrrd", ".png", ".npy", ".dcm"])
@pytest.mark.parametrize("spacing", [None, (0.3,)])
@pytest.mark.parametrize("source", ["png", "tif", "stack", "npy", "nifti", "slice", "xray", "series"])
def test_labels_in_any_format_fit_their_input(tmp_path, write_series, source, spacing, ending):
    values = np.random.default_rng(0).integers(0, 200, (6, 6, 6), np.uint8)  # equal lengths hide a transpose
    if source == "png":
        PIL.Image.fromarray(values[0]).save(path := tmp_path / "in.png")
    elif source in ("tif", "stack"):
        data, axes = (values[0], "YX") if source == "tif" else (values, "ZYX")
        fields = {"axes": axes, "unit": "um", "spacing": 3}
        tifffile.imwrite(path := tmp_path / "in.tif", data, imagej=True, resolution=(2, 4), metadata=fields)
    elif source == "npy":
        np.save(path := tmp_path / "in.npy", values[0])
    elif source == "nifti":
        affine = np.array([[0, 0, -2, 5], [1, 0, 0, 6], [0, -3, 0, 7], [0, 0, 0, 1]])
        nib.save(nib.Nifti1Image(values[:, :, :1], affine), path := tmp_path / "in.nii")
    else:
        positions = [None] if source == "xray" else None
        path = write_series(tmp_path / "in", values if source == "series" else values[:1], positions)
    (scan,) = Reading(spacing=spacing).scan(path)
    labels, target = scan.with_data(scan.data % 4), tmp_path / f"labels{ending}"
    if (ending == ".dcm" and not path.is_dir()) or (ending == ".png" and source in ("stack", "series")):
        with pytest.raises(vl.OutputError, match=f"Cannot write labels{ending}"):
            check_writable_format(target, scan)
        return
    vl.write_image(labels, target)
    overridden = spacing and path.suffix == ".tif"
    for like in [scan] if overridden else [scan, vl.read_image(path)]:
        np.testing.assert_array_equal(Reading().labels(target, like).data, labels.data)


@pytest.mark.parametrize("ending", [*WITH_GEOMETRY, ".npy"])
def test_bytes_repeat_on_any_number_of_threads(tmp_path, ending):
    image = vl.Image(
        np.random.default_rng(0).integers(0, 9, (100, 100, 70), np.int32), np.diag([-1, 2, 3, 1])
    )
    for threads in (1, 4):
        with vl.use_threads(threads):
            vl.write_image(image, tmp_path / f"{threads}{ending}")
    assert (tmp_path / f"1{ending}").read_bytes() == (tmp_path / f"4{ending}").read_bytes()


@pytest.mark.parametrize("ending", [*WITH_GEOMETRY, ".png", ".npy"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.9])
def test_a_truncated_file_gets_one_line_that_names_it(tmp_path, capfd, ending, kept):
    shape = (70, 60) if ending == ".png" else (9, 30, 20)
    path = tmp_path / f"cut{ending}"
    vl.write_image(np.random.default_rng(0).integers(0, 9999, shape, np.uint16), path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(vl.FileFormatError, match=rf"^cut{ending} [^\n]*$") as refusal:
        vl.read_image(path)
    assert str(tmp_path) not in str(refusal.value)
    assert capfd.readouterr() == ("", "")


@settings(max_examples=200)
@given(
    st.sampled_from([".nii", ".nii.gz", ".nrrd", ".mha", ".tif", ".png", ".npy"]),
    st.dictionaries(st.integers(0, 350), st.integers(0, 255), min_size=1, max_size=4),
)
def test_changed_bytes_give_an_image_or_our_own_error(tmp_path_factory, ending, changes):
    path = tmp_path_factory.mktemp("fuzz") / f"x{ending}"
    vl.write_image(vl.Image(np.arange(600, dtype=np.uint16).reshape(20, 30), np.diag([-2, 1, 1, 1])), path)
    content = bytearray(path.read_bytes())
    for place, byte in changes.items():
        content[place % len(content)] = byte
    path.write_bytes(content)
    with suppress(vl.InputError):
        assert vl.read_image(path).data.size


_UNDER_A_CAP = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
import voxlearn as vl
for path in sys.argv[1:]:
    try:
        vl.read_image(path)
    except vl.InputError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory with RLIMIT_AS")
def test_huge_claims_are_refused_under_a_memory_cap(tmp_path, dicom_slice):
    for name, length in (("huge.nii.gz", 30000), ("large.nii.gz", 1200)):
        header = nib.Nifti1Header()
        header.set_data_shape((length,) * 3)
        (tmp_path / name).write_bytes(gzip.compress(header.binaryblock + bytes(9999)))
    (tmp_path / "huge.nrrd").write_text(
        "NRRD0004\ntype: short\ndimension: 3\nsizes: 30000 30000 30000\nendian: little\nencoding: raw\n\n0"
    )
    (tmp_path / "huge.mha").write_text(
        "ObjectType = Image\nNDims = 3\nDimSize = 30000 30000 30000\n"
        "ElementType = MET_SHORT\nElementDataFile = LOCAL\n0"
    )
    with (tmp_path / "huge.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f4", "fortran_order": False, "shape": (30000,) * 3}
        )
    tifffile.imwrite(tmp_path / "huge.tif", np.zeros((4, 4), np.uint8), metadata=None)
    with tifffile.TiffFile(tmp_path / "huge.tif", mode="r+") as file:
        for name in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            file.pages[0].tags[name].overwrite(10**6)
    PIL.Image.new("L", (8, 8)).save(stream := io.BytesIO(), "bmp")
    (tmp_path / "huge.bmp").write_bytes(
        stream.getvalue()[:18] + (10**6).to_bytes(4, "little") * 2 + stream.getvalue()[26:]
    )
    dicom_slice(np.zeros((2, 2), np.int16), None, Rows=30000, Columns=30000, NumberOfFrames=30000).save_as(
        tmp_path / "huge.dcm", enforce_file_format=True
    )
    paths = sorted(tmp_path.iterdir())
    lines = subprocess.check_output([sys.executable, "-c", _UNDER_A_CAP, *paths], text=True).splitlines()
    for path, line in zip(paths, lines, strict=True):
        assert path.name in line
        assert "the limits are" in line or path.name == "large.nii.gz"


def test_nifti_needs_no_heavy_library(tmp_path):
    script = (
        "import sys, voxlearn as vl; vl.write_image([[1, 2]], sys.argv[1]); vl.read_image(sys.argv[1]);"
        "heavy = 'highdicom SimpleITK zarr tifffile imagecodecs pandas sklearn scipy.ndimage numba'.split();"
        "print(*{*heavy} & {*sys.modules})"
    )
    assert not subprocess.check_output([sys.executable, "-c", script, tmp_path / "x.nii.gz"]).strip()


def test_formats_say_what_they_cannot_hold(bright_voxel, tmp_path):
    with pytest.warns(vl.VoxlearnWarning, match="holds no spacing"):
        vl.write_image(bright_voxel, tmp_path / "x.npy")
    with pytest.raises(vl.OutputError, match="whole numbers from 0 to 65535"):
        vl.write_image(np.full((3, 3), 0.5), tmp_path / "x.png")
    with pytest.raises(vl.OutputError, match="up to 32 bits"):
        vl.write_image(np.full((3, 3), 2**40), tmp_path / "x.tif")
    with pytest.raises(vl.OutputError, match="End its name with"):
        vl.write_image(bright_voxel, tmp_path / "x.jpg")
    assert [path.name for path in tmp_path.iterdir()] == ["x.npy"]


@pytest.mark.parametrize("ending", WITH_GEOMETRY)
@pytest.mark.parametrize("shape", [(4, 5), (4, 5, 6)])
def test_an_unknown_spacing_stays_unknown(tmp_path, ending, shape):
    tifffile.imwrite(tmp_path / "in.tif", np.ones(shape, np.uint8), photometric="minisblack")
    for source in (np.ones(shape), tmp_path / "in.tif"):
        vl.write_image(source, path := tmp_path / f"x{ending}")
        assert not vl.read_image(path).space.scaled
        assert vl.read_image(path, spacing=0.5).spacing == (0.5,) * len(shape)


@pytest.mark.parametrize("ending", [".nii", ".nrrd", ".mha"])
def test_a_spacing_that_another_program_set_since_is_known(command, ending):
    np.save("x.npy", np.ones((3, 4, 5)))
    assert "other programs will read it as 1 mm" in command("convert", "x.npy", f"x{ending}").err
    changed = sitk.ReadImage(f"x{ending}")
    changed.SetSpacing([1, 1, 2])
    sitk.WriteImage(changed, f"x{ending}")
    assert command("info", f"x{ending}", "--json").json["spacing_known"]


def test_a_position_that_another_program_set_since_is_known(tmp_path):
    vl.write_image(np.ones((3, 4, 5)), path := tmp_path / "x.nrrd")
    moved = sitk.ReadImage(path)
    moved.SetOrigin([0, 0, 5])
    sitk.WriteImage(moved, path)
    with pytest.raises(vl.GeometryError, match=r"5\.0 mm"):
        vl.read_image(path, like=vl.Image(np.ones((3, 4, 5)), np.eye(4)))


def test_an_array_file_is_never_unpickled(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([[{}, {}]]))
    with pytest.raises(vl.FileFormatError, match="holds object values"):
        vl.read_image(tmp_path / "objects.npy")

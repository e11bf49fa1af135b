import gzip
import zlib

import numpy as np
import pytest
import SimpleITK as sitk

import voxlearn as vl

GRID = vl.Image(np.zeros((8, 9, 7)), np.diag([-1, -2, 3, 1]))


@pytest.mark.parametrize(
    ("case", "shape", "spacing", "count", "mean"),
    [
        ("brain1", (256, 256, 25), (0.78125, 0.78125, 6.5), 4137, 825.235436),
        ("brain2", (256, 256, 23), (0.78125, 0.78125, 6.5), 453, 390.785872),
        ("breast1", (45, 120, 21), (0.664062, 0.664062, 2.1), 143, 131.125874),
    ],
)
def test_published_facts(data, case, shape, spacing, count, mean):
    image = vl.read_image(data / "nrrd" / f"{case}_image.nrrd")
    inside = vl.read_image(data / "nrrd" / f"{case}_label.nrrd", like=image).data == 1
    assert (image.shape, inside.sum()) == (shape, count)
    assert (*image.spacing, image.data[inside].mean()) == pytest.approx((*spacing, mean), rel=1e-5)


def write_slicer(path, layers, segments):
    """A segmentation cropped to start at voxel (2, 1, 3) of `GRID`, written as text the way Slicer does."""
    listed = len(layers) > 1
    lines = [
        "NRRD0004",
        "type: unsigned char",
        f"dimension: {3 + listed}",
        "space: left-posterior-superior",
        f"sizes: {f'{len(layers)} ' * listed}4 4 2",
        f"space directions: {'none ' * listed}(1,0,0) (0,2,0) (0,0,3)",
        f"kinds: {'list ' * listed}domain domain domain",
        "encoding: raw",
        "space origin: (2,2,9)",
        *(
            f"Segment{index}_{key}:={value}"
            for index, each in enumerate(segments)
            for key, value in each.items()
        ),
    ]
    path.write_bytes("\n".join([*lines, "", ""]).encode() + np.uint8(layers).tobytes("F"))
    return path


def test_slicer_segments_are_chosen_by_name_and_padded(tmp_path):
    layer = np.zeros((4, 4, 2))
    layer[0, 0, 0], layer[1, 2, 1] = 1, 5
    segments = [
        {"Name": "liver", "LabelValue": 1, "Layer": 0},
        {"Name": "Tumör", "LabelValue": 5, "Layer": 0},
    ]
    path = write_slicer(tmp_path / "x.seg.nrrd", [layer], segments)
    whole = vl.read_image(path, like=GRID)
    assert (whole.data[2, 1, 3], whole.data[3, 3, 4], whole.data.sum()) == (1, 5, 6)
    assert whole.provenance.label_names == {1: "liver", 5: "Tumör"}
    assert np.argwhere(vl.read_image(path, roi="tumör", like=GRID).data).tolist() == [[3, 3, 4]]
    with pytest.raises(vl.FileFormatError, match=r"no regions called 'lung'(.|\n)*1: liver"):
        vl.read_image(path, roi="lung")

    vl.write_image(whole, tmp_path / "copy.seg.nrrd")
    assert sitk.ReadImage(tmp_path / "copy.seg.nrrd").GetMetaData("Segment1_Name") == "Tumör"


@pytest.mark.parametrize("old", [False, True])
def test_overlapping_layers_need_a_choice(tmp_path, old):
    layers = np.zeros((2, 4, 4, 2))
    layers[0], layers[1, 0, 0, 0] = 1, 1
    segments = [
        {"Name": name, **({} if old else {"LabelValue": 1, "Layer": at})} for at, name in enumerate("ab")
    ]
    path = write_slicer(tmp_path / "x.seg.nrrd", layers, segments)
    assert [vl.read_image(path, roi=name).data.sum() for name in "ab"] == [32, 1]
    with pytest.raises(vl.FileFormatError, match=r"a and b overlap.*`roi=`"):
        vl.read_image(path)


@pytest.mark.parametrize("ending", [".nhdr", ".mhd", ".mha"])
def test_detached_and_uncompressed_files(tmp_path, ending):
    values = np.arange(24, dtype=np.int16).reshape(2, 3, 4)
    sitk.WriteImage(sitk.GetImageFromArray(values), tmp_path / f"x{ending}")
    np.testing.assert_array_equal(vl.read_image(tmp_path / f"x{ending}").data, values.T)
    voxels = next(tmp_path.glob("x.raw"), tmp_path / "x.mha")
    voxels.write_bytes(voxels.read_bytes()[:-9])
    with pytest.raises(vl.FileFormatError, match=f"x{ending}"):
        vl.read_image(tmp_path / f"x{ending}")


@pytest.mark.parametrize("ending", [".nrrd", ".mha"])
def test_a_changed_byte_never_gives_wrong_voxels(tmp_path, ending):
    vl.write_image(
        np.random.default_rng(0).integers(0, 99, (20, 20, 20), np.int16), path := tmp_path / f"x{ending}"
    )
    content = path.read_bytes()
    for place in range(1000, len(content), 500):
        path.write_bytes(content[:place] + bytes([content[place] ^ 0x55]) + content[place + 1 :])
        with pytest.raises(vl.FileFormatError, match=f"x{ending}"):
            vl.read_image(path)


def test_units_are_applied_and_no_grid_is_made_up(tmp_path):
    start = "NRRD0004\ntype: uchar\ndimension: 2\nsizes: 2 1\nencoding: raw\n"
    (tmp_path / "bare.nrrd").write_text(f"{start}\nab")
    assert not vl.read_image(tmp_path / "bare.nrrd").has_grid
    space = 'space dimension: 2\nspace directions: (2,0) (0,3)\nspace units: "microns" "microns"\n'
    (tmp_path / "fiji.nrrd").write_text(f"{start}{space}\nab")
    assert vl.read_image(tmp_path / "fiji.nrrd").spacing == pytest.approx((0.002, 0.003))


@pytest.mark.parametrize("endian", ["little", "big"])
@pytest.mark.parametrize("compress", [zlib.compress, gzip.compress])
def test_compressed_voxels_in_either_byte_order(tmp_path, endian, compress):
    values = np.arange(-12, 12).reshape(2, 3, 4) * 300
    voxels = values.astype("<i2" if endian == "little" else ">i2").tobytes("F")
    nrrd = f"NRRD0004\ntype: short\ndimension: 3\nsizes: 2 3 4\nendian: {endian}\nencoding: gzip\n\n"
    (tmp_path / "a.nrrd").write_bytes(nrrd.encode() + gzip.compress(voxels))
    packed = compress(voxels)
    mha = (
        f"ObjectType = Image\nNDims = 3\nBinaryData = True\nBinaryDataByteOrderMSB = {endian == 'big'}\n"
        f"CompressedData = True\nCompressedDataSize = {len(packed)}\nDimSize = 2 3 4\n"
        "ElementType = MET_SHORT\nElementDataFile = LOCAL\n"
    )
    (tmp_path / "a.mha").write_bytes(mha.encode() + packed)
    for name in ("a.nrrd", "a.mha"):
        np.testing.assert_array_equal(vl.read_image(tmp_path / name).data, values)


@pytest.mark.parametrize("ending", [".nrrd", ".mha"])
@pytest.mark.parametrize("shape", [(70, 80, 90), (3, 3, 3, 3), (4, 5, 6, 1)])
def test_simpleitk_reads_what_is_written(tmp_path, ending, shape):
    image = vl.Image(np.random.default_rng(0).integers(-9, 9, shape, np.int32), GRID.affine)
    vl.write_image(image, tmp_path / f"x{ending}")
    peer = sitk.ReadImage(tmp_path / f"x{ending}")
    np.testing.assert_array_equal(sitk.GetArrayFromImage(peer), image.data.swapaxes(0, 2).squeeze())
    assert peer.GetSpacing() == (1, 2, 3)


@pytest.mark.parametrize("axis", [0, 3])
def test_a_list_of_volumes_on_the_first_or_last_axis(tmp_path, axis):
    values = np.arange(81, dtype=np.uint8).reshape(3, 3, 3, 3)
    kinds, directions = ["domain"] * 3, ["(1,0,0)", "(0,1,0)", "(0,0,1)"]
    kinds.insert(axis, "list")
    directions.insert(axis, "none")
    header = (
        "NRRD0004\ntype: uchar\ndimension: 4\nspace: RAS\nsizes: 3 3 3 3\nencoding: gzip\n"
        f"kinds: {' '.join(kinds)}\nspace directions: {' '.join(directions)}\n\n"
    )
    (tmp_path / "x.nrrd").write_bytes(
        header.encode() + gzip.compress(np.moveaxis(values, 3, axis).tobytes("F"))
    )
    np.testing.assert_array_equal(vl.read_image(tmp_path / "x.nrrd").data, values)
    np.testing.assert_array_equal(vl.read_image(tmp_path / "x.nrrd", time=2).data, values[..., 2])


VALUES = np.arange(81, dtype="<i2") * 3
RAW = VALUES.tobytes()
_VOLUME = "dimension: 3\nsizes: 3 3 9\nspacings: 1 2 3"
_CHANNELS_LAST = "dimension: 4\nsizes: 3 3 3 3\nspace: LPS\nspace directions: (1,0,0) (0,2,0) (0,0,3) none"


def write_nrrd(path, content, grid=_VOLUME, endian="little", encoding="gzip"):
    header = f"NRRD0005\ntype: short\n{grid}\nendian: {endian}\nencoding: {encoding}\n\n"
    path.write_bytes(header.encode() + content)
    return path


@pytest.mark.parametrize(
    ("content", "fields"),
    [
        (VALUES.byteswap().tobytes(), {"endian": "BIG", "encoding": "RAW"}),
        (gzip.compress(RAW) + b"\n", {}),
        (gzip.compress(RAW[:50]) + gzip.compress(RAW[50:]), {}),
        (gzip.compress(RAW), {"grid": f"{_CHANNELS_LAST}\nkinds: ??? ??? ??? list"}),
    ],
    ids=["capitals", "newline at the end", "two streams", "as many channels as columns"],
)
def test_nrrd_as_other_programs_write_it(tmp_path, content, fields):
    image = vl.read_image(write_nrrd(tmp_path / "a.nrrd", content, **fields))
    np.testing.assert_array_equal(image.data.ravel("F"), VALUES)


@pytest.mark.parametrize("content", [RAW * 2, RAW[:-2]], ids=["more", "fewer"])
def test_more_or_fewer_voxels_than_the_header_states_are_refused(tmp_path, content):
    with pytest.raises(vl.FileFormatError, match=r"a\.nrrd is damaged"):
        vl.read_image(write_nrrd(tmp_path / "a.nrrd", gzip.compress(content)))


def test_of_two_byte_orders_the_one_that_itk_obeys_is_used(tmp_path):
    header = (
        "NDims = 3\nDimSize = 3 3 9\nBinaryData = True\nBinaryDataByteOrderMSB = False\n"
        "ElementByteOrderMSB = True\nElementType = MET_SHORT\nElementDataFile = LOCAL\n"
    )
    (path := tmp_path / "a.mha").write_bytes(header.encode() + RAW)
    np.testing.assert_array_equal(vl.read_image(path).data.T, sitk.GetArrayFromImage(sitk.ReadImage(path)))


@pytest.mark.parametrize("name", ["A.MHA", "A.NRRD"])
def test_an_ending_in_capitals_gives_one_file(tmp_path, name):
    vl.write_image(GRID, tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == [name]
    assert vl.read_image(tmp_path / name).spacing == GRID.spacing


def test_slicer_s_segments_state_their_extents(tmp_path):
    labels = np.zeros((8, 9, 10), np.uint8)
    labels[1:3, 2:6, 4], labels[7, 0, 9] = 2, 70
    vl.write_image(vl.Image(labels, np.eye(4)), tmp_path / "a.seg.nrrd")
    peer = sitk.ReadImage(tmp_path / "a.seg.nrrd")
    assert [peer.GetMetaData(f"Segment{index}_Extent") for index in (0, 1)] == ["1 2 2 5 4 4", "7 7 0 0 9 9"]


def test_units_for_each_axis(tmp_path):
    grid = 'dimension: 3\nsizes: 2 3 4\nspacings: 2 3 4\nunits: "um" "microns" "mm"\nsample units: "Gy"'
    (tmp_path / "a.nrrd").write_bytes(
        f"NRRD0004\ntype: uchar\n{grid}\nencoding: raw\n\n".encode() + bytes(24)
    )
    image = vl.read_image(tmp_path / "a.nrrd")
    assert (image.spacing, image.provenance.unit) == (pytest.approx((0.002, 0.003, 4)), "Gy")


@pytest.mark.parametrize(
    ("fields", "name", "streams"),
    [("CompressedData = True\n", "LOCAL", 1), ("CompressedData = True\n", "LOCAL", 2), ("", "a.raw.gz", 1)],
)
def test_gzip_and_calibration_in_metaimage(tmp_path, fields, name, streams):
    values = np.arange(24, dtype=np.uint8).reshape(2, 3, 4)
    packed = b"".join(gzip.compress(part.tobytes()) for part in np.split(values.ravel("F"), streams))
    header = (
        f"ObjectType = Image\nNDims = 3\nBinaryData = True\n{fields}DimSize = 2 3 4\n"
        "ElementType = MET_UCHAR\n"
        "ElementToIntensityFunctionSlope = 2\nElementToIntensityFunctionOffset = -5\n"
        f"ElementDataFile = {name}\n"
    )
    (tmp_path / "a.mha").write_bytes(header.encode() + packed * (name == "LOCAL"))
    (tmp_path / "a.raw.gz").write_bytes(packed)
    np.testing.assert_array_equal(vl.read_image(tmp_path / "a.mha").data, 2.0 * values - 5)


@pytest.mark.parametrize("name", ["a.nhdr", "a.mhd"])
def test_headers_beside_their_voxels(tmp_path, name):
    values = np.arange(24, dtype=np.int16).reshape(2, 3, 4)
    sitk.WriteImage(sitk.GetImageFromArray(values), tmp_path / name, useCompression=True)
    np.testing.assert_array_equal(vl.read_image(tmp_path / name).data.T, values)

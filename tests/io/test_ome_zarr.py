import json
import pickle
import zlib

import numpy as np
import pytest

import voxlearn as vl
from voxlearn.images.image import Provenance

ngff = pytest.importorskip("ngff_zarr")

SCALE, ORIGIN = {"z": 2.1, "y": 0.65, "x": 0.325}, {"z": -7.0, "y": 10.5, "x": 3.0}


def written_by_peer(path, data, dims, version="0.4", unit="micrometer", **options):
    pytest.importorskip("numpy", minversion="2.1", reason="ngff-zarr cannot write with an older NumPy")
    units = unit and dict.fromkeys("zyx", unit)
    image = ngff.to_ngff_image(data, dims=list(dims), scale=SCALE, translation=ORIGIN, axes_units=units)
    ngff.to_ngff_zarr(str(path), ngff.to_multiscales(image, [], chunks=4), version=version, **options)
    return path


@pytest.mark.parametrize(("version", "options"), [("0.4", {}), ("0.5", {}), ("0.5", {"chunks_per_shard": 2})])
def test_a_peers_image_is_read_at_one_time_with_channels_last(tmp_path, version, options):
    data = np.random.default_rng(0).integers(0, 999, (2, 3, 5, 6, 9)).astype(np.uint16)
    path = written_by_peer(tmp_path / "a.ome.zarr", data, "tczyx", version, **options)
    image = vl.read_image(path, time=1)
    assert (image.data == np.moveaxis(data[1], 0, -1)).all()
    assert image.spacing == pytest.approx((2.1e-3, 0.65e-3, 0.325e-3))
    with pytest.raises(vl.FileFormatError, match="2 time points"):
        vl.read_image(path)


@pytest.mark.parametrize("unit", ["micrometer", None])
def test_scale_origin_and_unit_are_kept(tmp_path, unit):
    data = np.arange(270, dtype=np.float32).reshape(5, 6, 9)
    image = vl.read_image(written_by_peer(tmp_path / "a.zarr", data, "zyx", unit=unit))
    vl.write_image(image, tmp_path / "b.ome.zarr")
    copy = ngff.from_ngff_zarr(str(tmp_path / "b.ome.zarr")).images[0]
    assert (copy.scale, copy.translation, copy.axes_units["x"]) == (SCALE, ORIGIN, unit)
    assert (np.asarray(copy.data) == data).all()


def test_a_scan_keeps_its_affine_and_label_names(tmp_path):
    affine = np.array([[1, 0, 0, 10], [0, 0, 3, -20], [0, 2, 0, 30], [0, 0, 0, 1]])
    data = np.random.default_rng(0).integers(0, 3, (5, 7, 9), np.uint8)
    vl.write_image(
        vl.Image(data, affine, provenance=Provenance(label_names={1: "grey"})), tmp_path / "a.zarr"
    )
    image = vl.read_image(tmp_path / "a.zarr")
    assert (image.data == data).all()
    assert (image.affine == affine).all()
    assert image.provenance.label_names == {1: "grey"}
    assert ngff.from_ngff_zarr(str(tmp_path / "a.zarr")).images[0].scale == {"z": 3, "y": 2, "x": 1}


def test_zlib_chunks_with_one_missing(tmp_path):
    data = np.arange(24, dtype=">f4").reshape(4, 6)
    description = {"zarr_format": 2, "shape": [4, 5], "chunks": [4, 2], "dtype": ">f4", "order": "F"}
    description |= {"fill_value": "NaN", "compressor": {"id": "zlib", "level": 1}, "filters": None}
    (tmp_path / ".zarray").write_text(json.dumps(description))
    for index in (0, 2):
        (tmp_path / f"0.{index}").write_bytes(zlib.compress(data[:, 2 * index :][:, :2].tobytes("F")))
    data[:, 2:4] = np.nan
    assert np.array_equal(vl.read_image(tmp_path).data, data[:, :5], equal_nan=True)


def test_a_large_image_gets_coarser_levels(tmp_path):
    data = np.random.default_rng(0).integers(0, 255, (2101, 1100), np.uint8)
    vl.write_image(data, tmp_path / "a.zarr")
    levels = ngff.from_ngff_zarr(str(tmp_path / "a.zarr")).images
    assert [level.scale["x"] for level in levels] == [1, 2, 4]
    assert (np.asarray(levels[2].data) == data[::4, ::4]).all()


def test_only_a_zarr_image_that_holds_no_input_is_replaced(tmp_path):
    (tmp_path / "notes.zarr").mkdir()
    (tmp_path / "notes.zarr/thesis.txt").touch()
    with pytest.raises(vl.OutputError, match="no Zarr image"):
        vl.write_image(np.ones((3, 3)), tmp_path / "notes.zarr")
    for value in (1, 0):
        vl.write_image(np.full((3, 3), value), tmp_path / "a.zarr")
    level = vl.read_image(tmp_path / "a.zarr/0")
    assert not level.data.any()
    with pytest.raises(vl.OutputError, match="holds an input"):
        vl.write_image(level, tmp_path / "a.zarr")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.zarr", "notes.zarr"]


@pytest.mark.parametrize("shape", [(5, 1, 1), (1, 3), (4, 5, 1), (4, 1, 5, 2)])
@pytest.mark.parametrize("order", "CF")
def test_axes_of_length_one_are_written(tmp_path, shape, order):
    data = np.arange(np.prod(shape), dtype=np.int16).reshape(shape, order=order)[::-1]
    vl.write_image(vl.Image(data, np.eye(4)), tmp_path / "a.zarr")
    np.testing.assert_array_equal(vl.read_image(tmp_path / "a.zarr").data, data)


@pytest.mark.parametrize(
    "codecs",
    [{"filters": [{"id": "pickle"}]}, {"compressor": {"id": "pickle"}}],
    ids=["filter", "compressor"],
)
def test_chunks_are_never_unpickled(tmp_path, codecs):
    description = {"zarr_format": 2, "shape": [2, 2], "chunks": [2, 2], "dtype": "|u1", "order": "C"}
    description |= {"fill_value": 0, "compressor": None, "filters": None, **codecs}
    (tmp_path / ".zarray").write_text(json.dumps(description))
    (tmp_path / "0.0").write_bytes(pickle.dumps(np.ones((2, 2), np.uint8)))
    with pytest.raises(vl.FileFormatError, match="'pickle'"):
        vl.read_image(tmp_path)


@pytest.mark.parametrize(("name", "kept"), [("0/0/0", 20), ("0/.zarray", 20), (".zattrs", 0)])
def test_a_damaged_part_is_named(tmp_path, name, kept):
    vl.write_image(np.random.default_rng(0).random((30, 30)), tmp_path / "a.zarr")
    part = tmp_path / "a.zarr" / name
    part.write_bytes(part.read_bytes()[:kept])
    with pytest.raises(vl.FileFormatError, match=r"^a\.zarr is damaged"):
        vl.read_image(tmp_path / "a.zarr")

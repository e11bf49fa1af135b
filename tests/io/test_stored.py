import pickle

import nibabel as nib
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from voxlearn.algorithms.volumes.boxes import box_shape, cut, thinned
from voxlearn.io.reading import Reading


def assert_boxes_make_the_whole(path, **options):
    stored, (whole,) = Reading(**options).stored(path), Reading(**options).scan(path)
    assert (stored.outline.data.shape, stored.outline.data.dtype) == (whole.data.shape, whole.data.dtype)
    assert (stored.affine == whole.affine).all()
    for box in cut(stored.shape, [3, 21, 30][-whole.ndim :]):
        assert (stored.read(box).data == whole.data[box]).all()
    assert (pickle.loads(pickle.dumps(stored)).read().data == whole.data).all()  # as Dask sends it


@pytest.mark.parametrize(
    ("shape", "options", "time"),
    [
        ((5, 40, 50), {"tile": (16, 16), "compression": "zlib", "predictor": True}, None),
        ((5, 40, 50), {"rowsperstrip": 7, "compression": "lzw", "byteorder": ">"}, None),
        ((5, 40, 50), {"imagej": True, "byteorder": ">", "metadata": {"axes": "ZYX"}}, None),
        ((2, 5, 2, 40, 50), {"ome": True, "tile": (16, 32), "metadata": {"axes": "TZCYX"}}, 1),
        ((40, 50, 3), {"tile": (16, 16), "photometric": "rgb", "compression": "jpeg"}, None),
        ((3, 40, 50), {"tile": (16, 16), "photometric": "rgb", "planarconfig": "separate"}, None),
    ],
)
def test_tiff(tmp_path, shape, options, time):
    data = np.random.default_rng(0).integers(
        0, 255, shape, np.uint8 if "photometric" in options else np.uint16
    )
    tifffile.imwrite(tmp_path / "a.tif", data, **options)
    assert_boxes_make_the_whole(tmp_path / "a.tif", time=time)


@pytest.mark.parametrize("time", [None, 1])
def test_scaled_big_endian_nifti(tmp_path, time):
    data = np.random.default_rng(0).random((7, 30, 40, 2))
    image = nib.Nifti1Image(data, np.diag([1, -2, 3, 1]), nib.Nifti1Header(endianness=">"), dtype=np.int16)
    image.to_filename(tmp_path / "a.nii")
    assert_boxes_make_the_whole(tmp_path / "a.nii", time=time)


@given(st.lists(st.integers(1, 40), min_size=4, max_size=4), st.integers(1, 500), st.integers(1, 7))
def test_boxes_tile_a_grid_and_its_lattices(lengths, voxels, step):
    grid = np.arange(lengths[0] * lengths[1]).reshape(lengths[:2])
    lattice = tuple(slice(length // 3, length - length // 4, step) for length in grid.shape)
    sides, gathered = box_shape(grid.shape, lengths[2:], voxels), np.zeros_like(grid[lattice])
    assert np.prod(sides) <= voxels
    for box in cut(grid.shape, sides):
        within, place = thinned(box, lattice)
        gathered[place] += grid[box][within]
    assert (gathered == grid[lattice]).all()

import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest
import tifffile
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import voxlearn as vl
from voxlearn.images.image import Provenance
from voxlearn.io import by_chunk, stored
from voxlearn.io.convert import convert

BY_CHUNK = [".nii", ".tif", ".ome.tif", ".ome.zarr"]


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(by_chunk, "LARGE_VALUES", 0)
    monkeypatch.setattr(by_chunk, "BOX_VALUES", 100)
    monkeypatch.setattr(stored, "_MOST_MAPPED_BYTES", 200)


@settings(max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 2**32), st.sampled_from(BY_CHUNK), st.sampled_from([*BY_CHUNK, ".nii.gz"]))
def test_by_chunk_gives_what_memory_gives(small_chunks, tmp_path_factory, seed, first, second):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("convert")
    shape, channels = rng.integers(2, 9, rng.integers(2, 4)).tolist(), [[], [], [2], [3]][rng.integers(4)]
    data = rng.uniform(0, 100, shape + channels).astype(rng.choice(["u1", "i2", "i8", "f4"]))
    axes = np.eye(3)[:, rng.permutation(3)] * rng.choice([-1, 1], 3) * rng.uniform(0.5, 3, 3)
    affine = nib.affines.from_matvec(axes, [4, 5, 6]) if rng.random() < 0.8 else None
    colour = Provenance(colour=channels == [3])
    vl.write_image(
        vl.Image(data, affine, multichannel=bool(channels), provenance=colour), folder / f"a{first}"
    )

    whole = vl.read_image(folder / f"a{first}")
    vl.write_image(whole, folder / f"whole{second}")
    facts = convert(folder / f"a{first}", folder / f"chunks{second}")
    assert facts.grid is not facts.image
    assert (facts.low, facts.high, facts.mean) == pytest.approx(
        (data.min(), data.max(), data.mean()), rel=1e-5
    )
    expected, found = (vl.read_image(folder / f"{name}{second}") for name in ("whole", "chunks"))
    np.testing.assert_array_equal(found.data, expected.data, strict=True)
    np.testing.assert_array_equal(found.affine, expected.affine)
    assert found.space == expected.space
    assert len(list(folder.iterdir())) == 3


@pytest.mark.parametrize(("largest", "dtype"), [(7, np.int32), (2**40 + 1, np.int64)])
def test_64_bit_integers_are_narrowed_only_if_all_fit(small_chunks, tmp_path, largest, dtype):
    data = np.zeros((9, 9, 9), np.int64)
    data[8, 8, 8] = largest
    nib.save(nib.Nifti1Image(data, np.eye(4), dtype=np.int64), tmp_path / "a.nii")
    convert(tmp_path / "a.nii", tmp_path / "b.nii")
    np.testing.assert_array_equal(nib.load(tmp_path / "b.nii").dataobj, data.astype(dtype), strict=True)


def test_a_damaged_tile_leaves_no_output(small_chunks, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.ones((64, 64), np.uint8), tile=(16, 16), compression="zlib")
    (tmp_path / "a.tif").write_bytes((tmp_path / "a.tif").read_bytes()[:-5])
    with pytest.raises(vl.FileFormatError, match=r"a\.tif"):
        convert(tmp_path / "a.tif", tmp_path / "b.nii.gz")
    assert [path.name for path in tmp_path.iterdir()] == ["a.tif"]


_UNDER_A_CAP = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
from voxlearn.cli.main import main
sys.exit(main(sys.argv[1:]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory with RLIMIT_AS")
def test_info_reads_an_image_larger_than_memory(tmp_path, monkeypatch):
    header = nib.Nifti1Header()
    header.set_data_shape((1024, 1024, 130))
    header.set_data_dtype(np.float64)
    with (tmp_path / "large.nii").open("wb") as file:  # a sparse file, which takes no disk
        header.write_to(file)
        file.seek(352 + 8 * (130 * 2**20 - 1))
        file.write(np.float64(-7).tobytes())
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # each thread reserves address space
    line = [sys.executable, "-c", _UNDER_A_CAP, "info", tmp_path / "large.nii", "--threads", "1"]
    assert "-7 to 0" in subprocess.check_output(line, text=True)

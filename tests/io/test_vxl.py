import io
import json
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from voxlearn.io import vxl as container
from voxlearn.io.vxl import read_container, write_container
from voxlearn.runtime.errors import FileFormatError, LimitError

DOCUMENT = {
    "names": ["größe", "=1+1"],
    "steps": [{"weights": np.arange(6.0).reshape(2, 3).T, "count": np.int64(3)}],
    "source": Path("/home/someone/study/t1.nii.gz"),
}


def rewritten(path, changes):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()} | changes
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            if content is not None:
                archive.writestr(name, content)
    return path


def npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


@pytest.fixture
def file(tmp_path):
    write_container(DOCUMENT, tmp_path / "m.vxl")
    return tmp_path / "m.vxl"


def test_a_document_comes_back_without_folders(file):
    document = read_container(file)
    assert (document["names"], document["source"]) == (DOCUMENT["names"], "t1.nii.gz")
    assert document["steps"][0]["count"] == 3
    assert np.array_equal(document["steps"][0]["weights"], DOCUMENT["steps"][0]["weights"])


def test_numpy_and_json_alone_can_read_it_and_it_holds_no_date(file):
    with np.load(file, allow_pickle=False) as archive:
        name = json.loads(archive["model.json"])["steps"][0]["weights"]["$array"]
        assert np.array_equal(archive[name], DOCUMENT["steps"][0]["weights"])
        assert {entry.date_time for entry in archive.zip.infolist()} == {(1980, 1, 1, 0, 0, 0)}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model.json": '{"format_version": 999}'}, "format version 999"),
        ({"model.json": "[]"}, "no format version"),
        ({"model.json": None}, "not a voxlearn model"),
        ({"arrays/0.npy": None}, "arrays/0.npy is missing"),
        ({"arrays/0.npy": npy(np.array([{}]))}, "damaged"),
        ({"arrays/0.npy": npy(np.zeros(100))[:-8]}, "header promises"),
    ],
)
def test_faulty_files_get_a_plain_refusal(file, changes, message):
    with pytest.raises(FileFormatError, match=message) as refusal:
        read_container(rewritten(file, changes))
    assert "m.vxl" in str(refusal.value)


def test_the_size_limit_holds_for_reading_and_writing(file, monkeypatch):
    monkeypatch.setattr(container, "_MOST_BYTES", 100)
    with pytest.raises(LimitError):
        read_container(file)
    with pytest.raises(LimitError):
        write_container(DOCUMENT, file.with_name("other.vxl"))
    assert not file.with_name("other.vxl").exists()


@given(st.floats(0, 0.999), st.integers(1, 255), st.booleans())
def test_a_damaged_file_is_refused_or_reads_the_same(tmp_path_factory, where, flip, cut):
    path = tmp_path_factory.mktemp("damage") / "m.vxl"
    write_container(DOCUMENT, path)
    content = bytearray(path.read_bytes())
    place = int(where * len(content))
    content[place] ^= flip
    path.write_bytes(content[:place] if cut else content)
    with suppress(FileFormatError, LimitError):
        assert np.array_equal(read_container(path)["steps"][0]["weights"], DOCUMENT["steps"][0]["weights"])

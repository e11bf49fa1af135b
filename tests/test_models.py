from dataclasses import dataclass

import numpy as np
import pytest

import voxlearn as vl
from voxlearn.io.stored_model import Model, open_model, stored_array
from voxlearn.io.vxl import write_container


@dataclass
class Ruler(Model):
    kind = "ruler"
    migrations = (lambda content: {"mm": content["cm"] * 10},)

    mm: np.ndarray

    def to_content(self):
        return {"mm": self.mm}

    @classmethod
    def from_content(cls, content):
        return cls(stored_array(content["mm"], np.float64, 2))


@pytest.fixture
def open_stored(tmp_path):
    def open_stored(version, content):
        write_container({"kind": "ruler", "kind_version": version, "content": content}, tmp_path / "m.vxl")
        return open_model(tmp_path / "m.vxl", [Ruler], otherwise="")

    return open_stored


def test_an_earlier_version_is_migrated_and_saved_as_the_present_one(open_stored, tmp_path):
    open_stored(1, {"cm": np.array([1.0, 2.0])}).save(tmp_path / "again.vxl")
    assert open_model(tmp_path / "again.vxl", [Ruler], otherwise="").mm.tolist() == [10, 20]


@pytest.mark.parametrize(
    ("version", "content", "message"),
    [(3, {}, "version 3.*Upgrade"), (2, {}, "'mm' is missing"), (2, {"mm": np.zeros(3)}, "shape")],
)
def test_content_that_cannot_be_used_is_refused_at_load(open_stored, version, content, message):
    with pytest.raises(vl.FileFormatError, match=message):
        open_stored(version, content)


def test_unknown_kinds_and_absent_files_are_refused(tmp_path):
    write_container({"kind": "os.path", "kind_version": 1, "content": {}}, tmp_path / "m.vxl")
    with pytest.raises(vl.FileFormatError, match="does not know"):
        vl.load_model(tmp_path / "m.vxl")
    with pytest.raises(vl.FileFormatError, match="No such file"):
        vl.load_model(tmp_path / "absent.vxl")

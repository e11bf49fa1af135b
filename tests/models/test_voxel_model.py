"""The stored models were written once. Every release must give their stored probabilities."""

from pathlib import Path

import numpy as np
import pytest

import voxlearn as vl
from voxlearn.models.container import read_container, write_container

FIXTURES = Path(__file__).with_name("fixtures")


def applied(name):
    with np.load(FIXTURES / f"voxel_{name}.npz") as stored:
        scan = vl.Image(stored["scan"], stored["affine"])
        result = vl.segment(scan, model=FIXTURES / f"voxel_{name}.vxl")
        return result.probabilities.data, stored["percent"] / 100


@pytest.mark.parametrize("name", ["forest", "bayes", "biased"])
def test_a_stored_model_gives_its_stored_probabilities(name):
    found, expected = applied(name)
    # On another processor a feature may round to the other side of a tree's threshold.
    assert (np.abs(found - expected) > 0.011).mean() < 1e-3


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("forest", lambda content: content.pop("labels")),
        ("forest", lambda content: content["recipe"].update(position=False)),
        ("forest", lambda content: content["recipe"].update(scales=[-1, 2, 4, 8])),
        ("forest", lambda content: content.update(labels=content["labels"][::-1].copy())),
        ("bayes", lambda content: content["bayes"].update(rows=content["bayes"]["rows"] + np.int32(99))),
        ("bayes", lambda content: content["bayes"]["mixture"].update(covariances=np.zeros((3, 2, 2)))),
    ],
)
def test_parts_that_do_not_fit_are_refused(tmp_path, name, damage):
    document = read_container(FIXTURES / f"voxel_{name}.vxl")
    damage(document["content"])
    write_container(document, tmp_path / "m.vxl")
    with pytest.raises(vl.FileFormatError, match="damaged"):
        vl.load_model(tmp_path / "m.vxl")

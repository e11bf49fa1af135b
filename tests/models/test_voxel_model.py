"""The stored models were written once. Every release must give their stored probabilities."""

from pathlib import Path

import numpy as np
import pytest

import voxlearn as vl
from voxlearn.algorithms.tissue.bias_field import BiasField
from voxlearn.io.vxl import read_container, write_container

FIXTURES = Path(__file__).with_name("fixtures")


def applied(name):
    with np.load(FIXTURES / f"voxel_{name}.npz") as stored:
        scan = vl.Image(stored["scan"], stored["affine"])
        result = vl.segment(scan, model=FIXTURES / f"voxel_{name}.vxl")
        return result.probabilities.data, stored["percent"] / 100


@pytest.mark.parametrize("name", ["forest", "bayes", "biased", "subjects"])
def test_a_stored_model_gives_its_stored_probabilities(name):
    found, expected = applied(name)
    # On another processor a feature may round to the other side of a tree's threshold.
    assert (np.abs(found - expected) > 0.011).mean() < 1e-3


def test_the_stored_probabilities_would_show_a_change_in_the_bias_fit(monkeypatch):
    """Models share that fit with the tissue method, which may be tuned without a thought for them."""
    correction = BiasField.correction
    monkeypatch.setattr(BiasField, "correction", lambda *arguments: correction(*arguments) ** 0.98)
    found, expected = applied("subjects")
    assert (np.abs(found - expected) > 0.011).mean() > 1e-3


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("forest", lambda content: content.pop("labels")),
        ("forest", lambda content: content["recipe"].update(position=False)),
        ("forest", lambda content: content["recipe"].update(scales=[-1, 2, 4, 8])),
        ("forest", lambda content: content.update(labels=content["labels"][::-1].copy())),
        ("forest", lambda content: content["forest"]["leaves"].fill(np.nan)),
        ("bayes", lambda content: content["bayes"]["mixture"]["means"].fill(np.nan)),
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

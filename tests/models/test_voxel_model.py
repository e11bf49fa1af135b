"""The stored models were written once. Every release must give their stored probabilities."""

from pathlib import Path

import numpy as np
import pytest

import voxlearn as vl
from voxlearn.algorithms.tissue.bias_field import BiasField
from voxlearn.images.image import Provenance
from voxlearn.io.vxl import read_container, write_container

FIXTURES = Path(__file__).with_name("fixtures")


def applied(name):
    with np.load(FIXTURES / f"voxel_{name}.npz") as file:
        stored = dict(file)
    colour = stored.get("colour")
    scan = vl.Image(
        stored["scan"],
        stored.get("affine"),
        multichannel=colour and True,
        provenance=Provenance(colour=bool(colour)),
    )
    smoothing = float(stored.get("smoothing", 0))
    return vl.segment(
        scan, stored.get("mask"), model=FIXTURES / f"voxel_{name}.vxl", smoothing=smoothing
    ), stored


def share_changed(result, stored):
    return (np.abs(result.probabilities.data - stored["percent"] / 100) > 0.011).mean()


@pytest.mark.parametrize(
    "name", ["strokes", "channels", "colour", "ct_outline", "bayes_picture", "bayes_biased"]
)
def test_a_stored_model_gives_its_stored_labels_and_probabilities(name):
    result, stored = applied(name)
    # On another processor a feature may round to the other side of a tree's threshold.
    assert (result.labels.data != stored["labels"]).mean() < 1e-3
    assert share_changed(result, stored) < 1e-3


def test_a_model_of_several_subjects_gives_its_stored_probabilities():
    assert share_changed(*applied("subjects")) < 1e-3


def test_the_stored_probabilities_would_show_a_change_in_the_bias_fit(monkeypatch):
    """Models share that fit with the tissue method, which may be tuned without a thought for them."""
    correction = BiasField.correction
    monkeypatch.setattr(BiasField, "correction", lambda *arguments: correction(*arguments) ** 0.98)
    assert share_changed(*applied("subjects")) > 1e-3


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("strokes", lambda content: content.pop("labels")),
        ("strokes", lambda content: content["recipe"].update(position=False)),
        ("strokes", lambda content: content["recipe"].update(scales=[-1, 2, 4, 8])),
        ("strokes", lambda content: content.update(labels=content["labels"][::-1].copy())),
        ("strokes", lambda content: content["forest"]["leaves"].fill(np.nan)),
        ("bayes_picture", lambda content: content["bayes"]["mixture"]["means"].fill(np.nan)),
        (
            "bayes_picture",
            lambda content: content["bayes"].update(rows=content["bayes"]["rows"] + np.int32(99)),
        ),
        (
            "bayes_picture",
            lambda content: content["bayes"]["mixture"].update(covariances=np.zeros((3, 2, 2))),
        ),
    ],
)
def test_parts_that_do_not_fit_are_refused(tmp_path, name, damage):
    document = read_container(FIXTURES / f"voxel_{name}.vxl")
    damage(document["content"])
    write_container(document, tmp_path / "m.vxl")
    with pytest.raises(vl.FileFormatError, match="damaged"):
        vl.load_model(tmp_path / "m.vxl")

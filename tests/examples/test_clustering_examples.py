import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def example(capsys, tmp_path, monkeypatch):
    """Run a script of examples/ in `tmp_path`, and return what it prints."""
    monkeypatch.chdir(tmp_path)

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(Path(__file__).parents[2] / "examples" / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_countries(example, data):
    assert "Around CUB: CHI, CUB, USS, YUG" in example(
        "countries.py", data / "tables/countries/countries.csv"
    )
    assert "A map by MDS" in Path("countries.html").read_text("utf-8")


def test_elbow(example, data):
    assert "at 5 clusters" in example("elbow.py")
    np.savetxt("wide.txt", np.loadtxt(data / "tables/clustering_benchmarks/sipu/r15.data.gz").T)
    assert "at 15 clusters" in example("elbow.py", "wide.txt")


def test_hearts(example, data):
    printed = example("hearts.py", data / "tables/acdc_features/acdc_features.csv")
    full, diag = map(float, re.findall(r"accuracy ([\d.]+)", printed))
    assert min(full, diag) >= 0.9


def test_digits(example):
    scores = np.array(re.findall(r"k-means ([\d.]+), DBSCAN ([\d.]+)", example("digits.py")), float)
    assert scores.shape == (3, 2)
    assert scores[:, 0].min() > 0.7
    assert scores[:, 1].max() > 0.7

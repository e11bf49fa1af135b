import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist
from sklearn.datasets import load_wine

import voxlearn as vl
from voxlearn.report.write import render


def test_eurodist_has_the_known_eigenvalues_and_fit(command, data):
    path = data / "tables" / "eurodist" / "eurodist.csv"
    found = command("embed", path, "--distances", "-o", "out.csv", "--json", "--report", "r.html").json
    assert found["eigenvalues"] == pytest.approx([19538377.0895, 11856555.3340])
    assert (found["goodness_of_fit"], found["goodness_of_fit_positive"]) == pytest.approx(
        (0.753754, 0.867913)
    )
    assert found["negative_eigenvalues"] == 9
    assert list(pd.read_csv("out.csv")) == ["city", "component_1", "component_2"]


def test_pca_of_named_columns_is_that_of_their_correlations():
    table = load_wine(as_frame=True).frame
    found = vl.embed_table(table, label="target", components=3)
    variances, axes = np.linalg.eigh(table.drop(columns="target").corr())
    np.testing.assert_allclose(found.summary()["explained_variance_ratio"], variances[:-4:-1] / 13)
    np.testing.assert_allclose(found.loadings.abs(), np.abs(axes[:, :-4:-1]))
    assert found.table["row"].tolist() == list(range(1, 179))
    assert "Loadings" in render(found)


@pytest.mark.parametrize("options", [{}, {"method": "mds"}, {"method": "mds", "smacof": True}])
def test_a_plane_keeps_its_distances(options):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(40, 2)) @ rng.normal(size=(2, 5))
    np.testing.assert_allclose(
        pdist(vl.embed_table(rows, **options).table.iloc[:, 1:]), pdist(rows), atol=1e-6
    )


def test_isomap_unrolls_a_spiral_and_a_quantity_shades_it():
    turn = np.linspace(3, 12, 200)
    table = pd.DataFrame({"x": turn * np.cos(turn), "y": turn * np.sin(turn), "turn": turn})
    found = vl.embed_table(table, method="isomap", label="turn", neighbours=4)
    assert abs(found.table["component_1"].corr(table["turn"], "spearman")) == pytest.approx(1)
    assert "Shaded by turn" in render(found)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "pca", "distances": True}, "use mds"),
        ({"neighbours": 3, "distances": True}, "belongs to isomap"),
        ({"distances": True, "scale": "zscore"}, "`scale=` applies to measurements"),
        ({"components": 0}, "whole number"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(vl.InputError, match=message):
        vl.embed_table(1 - np.eye(5), **options)

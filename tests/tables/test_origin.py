import numpy as np
import pandas as pd
import pytest

import voxlearn as vl
from voxlearn.tables.origin import table_record, with_record

RECORD = {"features": ["volume", "contrast"], "bin_width": 25, "long": "é" * 40_000}


@pytest.fixture
def features():
    volume, contrast = np.random.default_rng(0).lognormal(size=(2, 40)) * [[1e5], [1e-5]]
    table = pd.DataFrame({"id": [f"p{row}" for row in range(40)], "volume": volume, "contrast": contrast})
    return with_record(table, RECORD)


@pytest.mark.parametrize("ending", [".csv", ".tsv.gz", ".xlsx", ".parquet"])
def test_a_record_travels_with_its_table(tmp_path, features, ending):
    if ending == ".parquet":
        pytest.importorskip("pyarrow")
    path = tmp_path / f"features{ending}"
    vl.write_table(features, path)
    assert table_record(vl.read_table(path)) == RECORD
    vl.write_table(features[["id"]], path)
    assert table_record(vl.read_table(path)) == {}
    assert list(tmp_path.iterdir()) == [path]


def test_a_record_outlives_edits_in_a_spreadsheet(tmp_path, features):
    path = tmp_path / "features.csv"
    vl.write_table(features, path)
    edited = pd.read_csv(path).sort_values("volume").iloc[5:].assign(label=1)
    assert list(edited) == ["id", "volume", "contrast", "label"]
    edited.to_csv(path, index=False, sep=";", decimal=",", float_format="%.6g")
    assert table_record(vl.read_table(path)) == RECORD


@pytest.mark.parametrize("damage", ["other values", "other columns", "broken record"])
def test_a_stale_record_is_not_applied(tmp_path, features, damage):
    path = tmp_path / "features.csv"
    vl.write_table(features, path)
    if damage == "other values":  # as with another bin width, which leaves the volume alone
        features.assign(contrast=features["contrast"] * 1.01).to_csv(path, index=False)
    elif damage == "other columns":
        path.write_text("a,b\n1,2\n")
    else:
        (tmp_path / "features.csv.voxlearn.json").write_text("[1")
    with pytest.warns(vl.VoxlearnWarning, match="ignored"):
        assert table_record(vl.read_table(path)) == {}

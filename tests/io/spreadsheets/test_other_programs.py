"""Each format that the manual names, as another program writes it. Fixtures are named after their writer."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import voxlearn as vl

CELLS = {"id": ["007", "008", "010"], "age": [54, 61, 47], "volume": [1.5, 2.25, 0.125]}
TABLE = pd.DataFrame(CELLS).assign(kind=["cyst", "mass", "cyst"])
FIXTURES = Path(__file__).parent / "fixtures"


def write_parquet(path):
    pytest.importorskip("pyarrow")
    TABLE.to_parquet(path)


WRITERS = {
    "csv": lambda path: TABLE.to_csv(path, index=False),
    "tsv": lambda path: TABLE.to_csv(path, sep="\t", index=False),
    "txt": lambda path: path.write_text(TABLE.to_string(index=False)),
    "xlsx": lambda path: TABLE.to_excel(path, index=False, engine="openpyxl"),
    "xlsm": lambda path: TABLE.to_excel(path, index=False, engine="openpyxl"),
    "xls": lambda path: path.write_bytes((FIXTURES / "xlwt.xls").read_bytes()),
    "ods": lambda path: path.write_bytes((FIXTURES / "odfpy.ods").read_bytes()),
    "parquet": write_parquet,
}


@pytest.mark.parametrize("ending", WRITERS)
def test_a_table_plain_and_gzipped(tmp_path, ending):
    path, packed = tmp_path / f"table.{ending}", tmp_path / f"table.{ending}.gz"
    WRITERS[ending](path)
    packed.write_bytes(gzip.compress(path.read_bytes()))
    for each in (path, packed):
        assert vl.read_table(each).to_dict("list") == TABLE.to_dict("list")


@pytest.mark.parametrize(("name", "save"), [("a.npy", np.save), ("a.txt", np.savetxt)])
def test_numpys_arrays(tmp_path, name, save):
    values = np.random.default_rng(0).normal(size=(4, 3))
    save(tmp_path / name, values)
    np.testing.assert_array_equal(vl.read_table(tmp_path / name), values)

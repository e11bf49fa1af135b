import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import voxlearn as vl
from voxlearn.tables import bulk
from voxlearn.tables.formats import Hints

ODD_CELLS = [
    "",
    "NA",
    "n/a",
    " ",
    " 7 ",
    "007",
    "1e3",
    "oops",
    "BENIGN",
    "'=1",
    '"',
    '"1,5"',
    "1,5",
    "é",
    "inf",
]
ODD_ROWS = ["", ",,,,", "1,2", "id,code,x,label,y", "Total,1,2,,3"]


def outcome(path):
    try:
        return vl.read_table(path)
    except vl.VoxlearnError as error:
        return str(error)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=200)
@given(st.sampled_from([1, 2, 20, 30]), st.integers(0, 4), st.sampled_from(ODD_CELLS + ODD_ROWS))
def test_the_short_cut_changes_nothing(saved, monkeypatch, row, column, odd):
    rows = [["id", "code", "x", "label", "y"]]
    rows += [[str(index), str(5 * index), f"{index}.25", "benign", f"-{index}.5"] for index in range(30)]
    if odd in ODD_ROWS:
        rows[row] = [odd]
    else:
        rows[row][column] = odd
    path = saved("\n".join(map(",".join, rows)) + "\n")
    monkeypatch.setattr(bulk, "LEAST_BYTES", 10**9)
    expected = outcome(path)
    monkeypatch.setattr(bulk, "LEAST_BYTES", 1)
    if isinstance(expected, str):
        assert outcome(path) == expected
    else:
        assert_frame_equal(outcome(path), expected, check_exact=True)


@pytest.mark.parametrize(
    "dialect", [{}, {"sep": ";", "decimal": ","}, {"na_rep": "NA", "encoding": "utf-8-sig"}]
)
def test_a_large_clean_file_takes_the_short_cut(tmp_path, dialect):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 10))).add_prefix("x")
    table.iloc[500, -1] = np.nan
    table.insert(0, "id", [f"{row:04}" for row in range(1000)])
    path = tmp_path / "large.csv"
    table.to_csv(path, index=False, **dialect)
    header, _, rows = path.read_bytes().partition(b"\n")
    path.write_bytes(header + b"\n" + rows * 30)
    assert bulk.read_bulk(path, Hints()) is not None
    assert_frame_equal(vl.read_table(path), pd.concat([table] * 30, ignore_index=True), check_exact=True)


def test_a_late_code_keeps_its_zeros(saved):
    rows = "".join(f"{index % 90},{index}.5\n" for index in range(3000))
    path = saved(f"ward,size\nNA,1.5\n{rows}007,1.5\n{rows}")
    assert bulk.read_bulk(path, Hints()) is not None
    assert vl.read_table(path).ward[3000:3003].tolist() == ["29", "007", "0"]


@pytest.mark.parametrize("offset", range(2**16 - 2, 2**16 + 3))
def test_a_code_is_found_where_two_blocks_meet(saved, offset):
    rows = "ward,size\n" + "1,1.5\n" * 10_000 + "1,1.5"
    path = saved(rows.ljust(offset - 1, "0") + "\n07,1.5\n1,1.5\n")
    assert vl.read_table(path).ward.tolist()[-2:] == ["07", "1"]


def test_a_late_word_in_a_wide_file_is_named(saved):
    names, row = ",".join(f"x{index}" for index in range(1000)), ",".join(["1.5"] * 999)
    path = saved(f"{names}\n" + f"{row},2.5\n" * 900 + f"{row},oops\n{row},2.5\n")
    with pytest.raises(vl.InputError, match=r"row 902 .*'x999': 'oops'"):
        vl.read_table(path)

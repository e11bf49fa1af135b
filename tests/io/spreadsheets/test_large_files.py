"""Files that go on below the head, from which the types of their columns are first guessed."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import voxlearn as vl
from voxlearn.io.spreadsheets.sheets import Sheet

ODD_CELLS = ["", "NA", "-", " ", " 7 ", "007", "0x1F", "1e3", "oops", "BENIGN", "'=1", "1,5", "é", "inf"]
ODD_QUOTES = ['"', '"1,5"', '"a\nb"', ' "a"', '"open', '"5" disc', '"1.5"2', '5" disc', '"a ""b"""', '""']
ODD_ROWS = ["", ",,,,", ",,NA,,NA", "1,2", "id,code,x,label,y", "Total,1,2,,3"]


def outcome(path):
    try:
        return vl.read_table(path)
    except vl.VoxlearnError as error:
        return str(error)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=200)
@given(st.sampled_from([1, 2, 70, 80]), st.integers(0, 4), st.sampled_from(ODD_CELLS + ODD_QUOTES + ODD_ROWS))
def test_the_parsers_floats_are_those_that_the_text_gives(saved, monkeypatch, row, column, odd):
    rows = [["id", "code", "x", "label", "y"]]
    rows += [[str(index), str(5 * index), f"{index}.25", "benign", f"-{index}.5"] for index in range(80)]
    if odd in ODD_ROWS:
        rows[row] = [odd]
    else:
        rows[row][column] = odd
    path = saved("\n".join(map(",".join, rows)))
    with monkeypatch.context() as patch:
        body = Sheet.body
        patch.setattr(Sheet, "body", lambda sheet, start, convertible: body(sheet, start))
        expected = outcome(path)
    if isinstance(expected, str):
        assert outcome(path) == expected
    else:
        assert_frame_equal(outcome(path), expected, check_exact=True)


@pytest.mark.parametrize(
    "dialect",
    [
        {},
        {"sep": ";", "decimal": ","},
        {"sep": "\t", "decimal": ","},
        {"sep": " ", "na_rep": "NA"},
        {"encoding": "utf-8-sig"},
    ],
)
def test_a_long_file_reads_exactly(tmp_path, dialect):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 10))).add_prefix("x")
    table.iloc[500, -1] = np.nan
    table.insert(0, "id", [f"{row:04}" for row in range(2000)])
    table.to_csv(tmp_path / "large.csv", index=False, **dialect)
    assert_frame_equal(vl.read_table(tmp_path / "large.csv"), table, check_exact=True)


def test_a_late_code_keeps_its_zeros(saved):
    rows = "".join(f"{index},{index}.5\n" for index in range(90)) * 8000
    assert len(rows) > 5e6
    assert vl.read_table(saved(f"ward,size\n{rows}007,1.5\n"))["ward"].tail(2).tolist() == ["89", "007"]


def test_a_late_word_in_a_wide_file_is_named(saved):
    names, row = ",".join(f"x{index}" for index in range(1000)), ",".join(["1.5"] * 999)
    path = saved(f"{names}\n" + f"{row},2.5\n" * 90 + f"{row},oops\n{row},2.5\n")
    with pytest.raises(vl.InputError, match=r"row 92 .*'x999': 'oops'"):
        vl.read_table(path)


def test_a_late_row_settles_the_decimal_mark(saved):
    table = vl.read_table(saved("a;b\n" + "1,234;1\n" * 100 + "1,234;0,5\n"))
    assert table.iloc[-1].tolist() == [1.234, 0.5]


def test_a_row_of_missing_values_is_no_empty_row(saved):
    table = vl.read_table(saved("x,y\n1.5,2.5\nNA,NA\n\n3.5,4.5\n"))
    np.testing.assert_array_equal(table["x"], [1.5, np.nan, 3.5])


def test_values_of_several_lines_survive(saved):
    table = vl.read_table(saved("x,note\n" + '1.5,"first\n2.5,second"\n' * 10_000))
    assert table.drop_duplicates().to_numpy().tolist() == [[1.5, "first\n2.5,second"]]
    assert len(table) == 10_000


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.text('a1,"\n', max_size=5), min_size=1, max_size=8))
def test_any_quoted_text_is_read(saved, notes):
    table = pd.DataFrame({"x": 0.5, "id": [f"a{note}a" for note in notes]})
    assert_frame_equal(vl.read_table(saved(table.to_csv(index=False)), delimiter=","), table)


@pytest.mark.parametrize("last", ['"1.5"2,a', '1.5,"5" disc', '1.5,"' + "cut short " * 200])
def test_a_late_quote_out_of_place_is_refused(saved, last):
    with pytest.raises(vl.FileFormatError, match="row 102: a quote is not closed, or text follows it"):
        vl.read_table(saved("x,note\n" + "0.5,a\n" * 100 + last))

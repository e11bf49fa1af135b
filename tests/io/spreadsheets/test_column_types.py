import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import voxlearn as vl
from voxlearn.tables.columns import column_roles


def column(saved, cells, name="x", delimiter=";", **options):
    lines = [f"{name}{delimiter}kind", *(f'"{cell}"{delimiter}a' for cell in cells)]
    return vl.read_table(saved("\n".join(lines)), **options)[name]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1,234", "0.5"], [1234, 0.5]),
        (["1.234", "0,5"], [1234, 0.5]),
        (["1.234", "1.234.567"], [1234, 1234567]),
        (["1.5", "2,5"], [1.5, 2.5]),
        (["1'234.5", "−2", "+3", "１２"], [1234.5, -2, 3, 12]),
        (["1,5E-3", "2"], [0.0015, 2]),
        (["45%", "2,5 %"], [0.45, 0.025]),
        (["1", "N/A", "null", ".", "--", "None", "-inf"], [1, *[np.nan] * 5, -np.inf]),
    ],
)
def test_numbers_in_any_spelling(saved, cells, expected):
    np.testing.assert_array_equal(column(saved, cells).to_numpy(float), expected)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.floats(allow_nan=False), min_size=1), st.sampled_from(".,"))
def test_floats_come_back_exactly(saved, values, mark):
    values = [*values, 0.5]
    assert column(saved, [repr(value).replace(".", mark) for value in values]).tolist() == values


@pytest.mark.parametrize(("cell", "delimiter"), [("1,234", ";"), ("1.234", ";"), ("1,234", ",")])
def test_an_ambiguous_number_is_refused_until_the_mark_is_named(saved, cell, delimiter):
    with pytest.raises(vl.FileFormatError, match=r"row 3, column 'x'.*1\.234 or 1234.*`decimal="):
        column(saved, ["12", cell], delimiter=delimiter)
    readings = [
        column(saved, ["12", cell], delimiter=delimiter, decimal=mark)[1] for mark in ("point", "comma")
    ]
    assert readings == ([1234, 1.234] if "," in cell else [1.234, 1234])


def test_other_columns_settle_the_decimal_mark(saved):
    assert vl.read_table(saved("a;b;c\n1,234;1.234;0,5\n")).iloc[0].tolist() == [1.234, 1234, 0.5]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("x", ["12", "007"]),
        ("x", ["12345678901234567890", "12345678901234567891"]),
        ("patient", ["1e3", "1000"]),
        ("PatientID", ["1.1", "1.10"]),
        ("id", ["AB", "NA"]),
        ("x", ["+", "-", "None"]),
        ("x", ["AA", "Aa", "aa", "aa"]),
        ("x", ["scan.nii", "Scan.nii", "scan.nii"]),
        ("x", ["2", "3", "3", "4a", "5"]),
    ],
)
def test_ids_and_categories_stay_as_written(saved, name, cells):
    assert column(saved, cells, name).tolist() == cells


@pytest.mark.parametrize("odd", ["BENIGN", "benign.", "ｂｅｎｉｇｎ"])
def test_a_category_typed_another_way_is_no_further_class(saved, odd):
    cells = [odd, "benign", "benign", "malignant"]
    assert column(saved, cells).tolist() == ["benign"] * 3 + ["malignant"]
    assert column(saved, cells, text=["x"]).tolist() == cells


def test_ids_that_excel_has_rounded_are_pointed_out(saved):
    with pytest.warns(vl.VoxlearnWarning, match="rounded"):
        column(saved, ["1.23457E+11", "1.23457E+11"], "MRN")


def test_a_feature_that_is_named_like_an_id_is_a_number(saved):
    assert column(saved, ["0.25", "0.5"], "original_glcm_Id").tolist() == [0.25, 0.5]


@pytest.mark.parametrize("word", ["pending", "<0.5", "12 mm", "1..5", "#DIV/0!", "5%"])
@pytest.mark.parametrize("position", [0, 2, 9000])
def test_a_stray_word_is_refused_with_its_row_and_column(saved, word, position):
    cells = [str(index + 0.5) for index in range(max(position + 1, 4))]
    cells[position] = word
    with pytest.raises(vl.InputError, match=rf"row {position + 2} \(data row {position + 1}\), column 'x'"):
        column(saved, cells)


def test_a_stray_word_can_be_declared(saved):
    cells = ["1", "2", "3", "999", "pending"]
    assert column(saved, cells, missing=["pending", "999"]).isna().tolist() == [False] * 3 + [True] * 2
    assert column(saved, cells, text=["x"]).tolist() == cells


def test_a_code_for_missing_is_found_however_the_number_is_written(saved):
    assert column(saved, ["1,5", "999,0", "999"], missing=["999"]).isna().tolist() == [False, True, True]


@pytest.mark.parametrize("name", ["id", "Lfd"])
def test_a_code_for_missing_leaves_ids_alone(saved, name):
    rows = "".join(f"{number},{number},a\n" for number in range(1, 1001))
    table = vl.read_table(saved(f"{name},size,kind\n{rows}"), missing=[999])
    assert table[name].tolist() == list(range(1, 1001))
    assert table.index[table["size"].isna()].tolist() == [998]


def test_declared_text_stays_text_in_a_copy_of_the_table(saved):
    table = vl.read_table(saved("dose,x\n1.5,1\n2.5,2\n1.5,3\nnone,4\n"), text="dose")
    assert column_roles(pd.DataFrame({"dose": table["dose"].array})).text == ["dose"]


def test_a_missing_zero_is_not_false(saved):
    assert column(saved, ["True", "False"], missing=["0"]).tolist() == [True, False]


def test_a_short_code_is_one_category_with_a_full_stop_or_in_wide_letters(saved):
    table = vl.read_table(saved("age,stage\n61,II\n52,II\n70,II.\n45,ＩＩ\n58,III\n"))
    assert table["stage"].tolist() == ["II", "II", "II", "II", "III"]

import numpy as np
import pandas as pd
import pytest

import voxlearn as vl
from voxlearn.io.spreadsheets.table_files import as_table
from voxlearn.tables.columns import (
    column_roles,
    find_columns,
    id_columns,
    numbers,
    numeric_matrix,
    person_columns,
    require_column,
    row_ids,
)

PEOPLE = ["patient", "PatientID", "patient_id", "subject#", "Subject No.", "pat_id", "MRN", "participant_id"]
OTHER_IDS = ["ID", "Name", "case", "lesion_id", "SeriesInstanceUID", "Unnamed: 0", "index", "file_name", "#"]
FEATURES = ["patient_age", "lipid", "solid", "num", "gini_index", "lesion_count", "case_volume", "thyroid"]


def test_ids_by_name():
    table = pd.DataFrame({name: [3, 5, 5, 9] for name in PEOPLE + OTHER_IDS + FEATURES})
    assert id_columns(table) == PEOPLE + OTHER_IDS
    assert person_columns(table) == PEOPLE
    assert column_roles(table, exclude=["num", None]).numeric == [name for name in FEATURES if name != "num"]


def test_health_service_numbers_name_a_person():
    names = ["hospital_number", "NHS Number", "MedicalRecordNo"]
    table = pd.DataFrame({name: [4411, 4411, 972, 972] for name in [*names, "node_number"]})
    assert person_columns(table) == names


def test_ids_by_content():
    rows = np.arange(30)
    table = pd.DataFrame(
        {
            "Lfd": rows + 1,
            "city": [f"town {row}x" for row in rows],
            "who": [f"P{row // 2:03}" for row in rows],
            "stage": [f"T{row % 4}" for row in rows],
            "glcm_Id": rows / 40,
            "case": rows % 2,
            "size": (rows / 4).astype(str),
        }
    )
    roles = column_roles(table)
    assert (roles.ids, roles.numeric, roles.text) == (
        ["Lfd", "city", "who"],
        ["glcm_Id", "case", "size"],
        ["stage"],
    )


@pytest.mark.parametrize(
    ("file", "ids"),
    [
        ("acdc_features/acdc_features.csv", ["Name"]),
        ("parkinsons_telemonitoring/parkinsons_updrs.csv", ["subject#"]),
        ("parkinsons_voice/parkinsons.csv", ["name"]),
        ("radmlbench/Song2020.csv.gz", ["ID"]),
        ("radmlbench/LNDb.csv.gz", ["ID"]),
        ("uci_heart/uci_heart.csv", []),
    ],
)
def test_ids_of_public_tables(data, file, ids):
    assert id_columns(vl.read_table(data / "tables" / file)) == ids


def test_one_person_spelled_in_two_ways_is_refused():
    with pytest.raises(vl.InputError, match="P01, p01"):
        person_columns(pd.DataFrame({"patient": ["P01", "P02", "p01"]}))


def test_rows_without_ids_are_numbered_from_one():
    assert row_ids(as_table(np.eye(2))).to_dict("list") == {"row": [1, 2]}


def test_a_wrong_name_gets_the_likeliest():
    table = pd.DataFrame(columns=["Tumour size", "label"])
    assert require_column(table, "tumour_size") == "Tumour size"
    with pytest.raises(vl.InputError, match=r"no column 'lable' for `target=`. Did you mean 'label'\?"):
        require_column(table, "lable", "`target=`")
    with pytest.raises(vl.InputError, match="It has Tumour size, label"):
        require_column(table, "x")


def test_a_stray_word_stops_only_the_jobs_that_use_its_column(saved):
    with pytest.warns(vl.VoxlearnWarning, match="row 5"):
        table = as_table(saved("x,y\n1.5,1\n\n2.5,2\nabout 3,3\n4.5,4\n"))
    assert column_roles(table, exclude=["x"]).numeric == ["y"]
    assert id_columns(table) == []
    for use in (column_roles, lambda table: numbers(table, "x"), lambda table: require_column(table, "x")):
        with pytest.raises(vl.InputError, match=r"table.csv, data row 3, column 'x': 'about 3'"):
            use(table)


def test_numbers_are_finite_or_missing():
    table = pd.DataFrame({"a": pd.array([1, None]), "b": ["2", None], "c": [1, np.inf], "d": ["x", "y"]})
    np.testing.assert_array_equal(numeric_matrix(table, ["a", "b"]), [[1, 2], [np.nan, np.nan]])
    with pytest.raises(vl.InputError, match="row 2, column 'c' is infinite"):
        numeric_matrix(table, ["a", "c"])
    with pytest.raises(vl.InputError, match="row 1, column 'd': 'x'"):
        numbers(table, "d")


def test_many_names_are_found_at_once():
    table = pd.DataFrame(columns=["Tumour size", "age", "AGE"])
    assert find_columns(table, ["tumour_size", "AGE", "Age", "x"]) == ["Tumour size", "AGE", None, None]

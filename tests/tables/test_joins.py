import pandas as pd
import pytest

import voxlearn as vl
from voxlearn.io.spreadsheets.table_reading import TableReading
from voxlearn.runtime.messages import gather_messages
from voxlearn.tables.joins import join_tables
from voxlearn.tables.origin import table_folder


def test_every_row_stays_in_order_and_unmatched_ids_are_listed(saved, tmp_path):
    labels = saved("PatientID;label;site\n9;x;A\n1;a;A\n2;b;B\nK5;y;B\n;z;B\n", "labels.csv")
    features = saved("patient,size,site\n2,1.5,B\n1,2.5,\n2,3.5,B\n3,4.5,A\n")
    with gather_messages() as messages:
        table = TableReading(join=labels, on="patient=PatientID").table(features)
    assert table.fillna({"label": ""}).to_dict("list") == {
        "patient": [2, 1, 2, 3],
        "size": [1.5, 2.5, 3.5, 4.5],
        "site": ["B", "A", "B", "A"],
        "label": ["b", "a", "b", ""],
    }
    assert messages.warnings == ["labels.csv has no row for 1 of the ids in table.csv: 3."]
    assert messages.notes == ["table.csv has no row for 2 of the ids in labels.csv: 9, K5."]
    assert table_folder(table) == tmp_path


def test_missing_ids_do_not_match_each_other():
    table = join_tables(pd.DataFrame({"id": [1, None]}), pd.DataFrame({"id": ["1", None], "y": [5, 6]}))
    assert table["y"].fillna(0).tolist() == [5, 0]


@pytest.mark.parametrize(
    ("other", "on", "message"),
    [
        ({"id": ["007", "12", "12"]}, "id", "duplicate ids in column 'id': 12"),
        ({"id": [7, 12]}, "id", "'007' where the table has '7'.*leading zeros"),
        ({"id": ["a", "b"]}, "id", r"No id of the table \(007, 12\)"),
        ({"key": ["007"]}, "id", "`on=.id=NAME.`"),
        ({"key": ["007"]}, None, "`on=` which column"),
        ({"id": ["007", "12"], "x": [1, 3]}, "id", "both have a column 'x'.*row 2.*2 against 3"),
    ],
)
def test_doubtful_joins_are_refused(other, on, message):
    with pytest.raises(vl.InputError, match=message):
        join_tables(pd.DataFrame({"id": ["007", "12"], "x": [1, 2]}), pd.DataFrame(other), on)


def test_labels_join_a_matrix(saved):
    reading = TableReading(join=saved("city,land\nb,X\na,Y\n", "labels.csv"), on="city")
    assert reading.matrix(saved(",a,b\na,0,1\nb,1,0\n")).rows["land"].tolist() == ["Y", "X"]


def test_joined_ids_stay_exact_beside_unmatched_rows():
    other = pd.DataFrame({"scan_id": [1, 2], "patient": [2**60 + 1, 2**60 + 2]})
    table = join_tables(pd.DataFrame({"scan_id": [2, 3, 1]}), other)
    assert table["patient"].fillna("").tolist() == [str(2**60 + 2), "", str(2**60 + 1)]

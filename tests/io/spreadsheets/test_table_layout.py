import numpy as np
import pandas as pd
import pytest

import voxlearn as vl
from voxlearn.runtime.messages import gather_messages


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("1,2\n3,4\n", ["column_1", "column_2"], 2),
        ("1.5,NA\n3,4\n5,6\n", ["column_1", "column_2"], 3),
        ("p1,1.5,2\np2,3.5,4\n", ["column_1", "column_2", "column_3"], 2),
        ("5.1,3.5,setosa\n4.9,3.0,setosa\n", ["column_1", "column_2", "column_3"], 2),
        ("My points\n1.5,2\n3,4\n5,6\n", ["column_1", "column_2"], 3),
        ("0,1\n0.5,1.5\n2.5,3.5\n", ["0", "1"], 2),
        ("0,1\n1,1\n2,0\n", ["column_1", "column_2"], 3),
        (",0,1\n0,5,6\n1,7,8\n", ["Unnamed: 0", "0", "1"], 2),
        (",x\n0,5\n1,7\n", ["Unnamed: 0", "x"], 2),
        ("patient,2019,2020\na,5,6\nb,7,8\n", ["patient", "2019", "2020"], 2),
        ("tissue,400,410,430\na,.5,.6,.7\nb,.7,.8,.9\n", ["tissue", "400", "410", "430"], 2),
        ("age,1,2,3\n50,.5,.6,.7\n60,.7,.8,.9\n", ["age", "1", "2", "3"], 2),
        ("0,1,2,label\n.5,.6,.7,a\n.7,.8,.9,b\n", ["0", "1", "2", "label"], 2),
        ("image,mask\na.nii,b.nii\n", ["image", "mask"], 1),
        ("Cases\nimage,mask\na.nii,b.nii\nc.nii,\n", ["image", "mask"], 2),
        ('"x" "y"\n"a" 1 2\n"b" 3 4\n', ["Unnamed: 0", "x", "y"], 2),
        ("x y z\n1 2 3\n", ["x", "y", "z"], 1),
        ("Sizes of all tumours\nx y\n1 2\n3 4\n", ["x", "y"], 2),
        ("Study A, cohort B\n\nid,x\na,1\nb,3\n", ["id", "x"], 2),
        ("Cases, 2020\nimage,mask\na.nii,b.nii\nc.nii,d.nii\n", ["image", "mask"], 2),
        ("| id | x |\n|---|--:|\n| a | 1 |\n| b | 2 |\n", ["id", "x"], 2),
        ("# x y\n1 2\n3 4\n", ["x", "y"], 2),
        (",T1,,T2,\nid,mean,sd,mean,sd\na,1,2,3,4\n", ["id", "T1 mean", "T1 sd", "T2 mean", "T2 sd"], 1),
        ("id,x\na,-\nb,1\nc,2\nd,3\n", ["id", "x"], 4),
        ("surgery,age\npartial,50\npartial,60\npartial,65\ntotal,70\n", ["surgery", "age"], 4),
        ("site,age\na,50\na,60\nb,65\nTotal,175\n", ["site", "age"], 3),
        ("id,age\na,50\nb,60\nc,70\nMean,60\nSD,10\n", ["id", "age"], 3),
        ("name,x\nAnn,1\nBob,2\nEve,3\nMax,4\n", ["name", "x"], 4),
        ("name,x\nAnn,1\nBob,2\nEve,3\nJo Ann,\n", ["name", "x"], 4),
    ],
)
def test_names_are_told_from_data(saved, text, names, rows):
    table = vl.read_table(saved(text))
    assert (list(table), len(table)) == (names, rows)


def test_a_row_of_means_leaves_whole_numbers_whole(saved):
    table = vl.read_table(saved("id,ward,age\na,007,50\nb,008,61\nMean,7.5,55.5\n"))
    assert (table["ward"].tolist(), table["age"].dtype) == (["007", "008"], np.int64)


def test_the_user_can_settle_the_header(saved):
    assert list(vl.read_table(saved("10,20\n1,2\n"), header=True)) == ["10", "20"]
    assert len(vl.read_table(saved("a.nii,x\nb.nii,y\n"), header=False)) == 2


def test_what_is_left_out_is_said(saved):
    with gather_messages() as messages:
        vl.read_table(saved("Title\n\nid,x\n,mm\na,1\nb,2\nc,3\nMean,2\n"))
    assert messages.notes == [
        "Row 1 of table.csv was left out, above the table.",
        "Row 4 of table.csv was left out, as units.",
    ]
    assert "row 8 on (Mean)" in messages.warnings[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,x,y\na,1,2\nb,1,5,2\nc,3,4\n", "row 3 has 4 values where 3"),
        ("id,x,y\na,1,2\nb,1\nc,3,4\n", "row 3 has 2 values where 3"),
        ("id,x,y\na,1,2\nb,1,2\nc", "row 4 has 1 value.*cut short"),
        ("id,x\na,1,5\nb,2,5\n", "row 2 has 3 values where 2"),
        ("x,y\n1,5,2,5\n3,5,4,5\n5,5,6,5\n", "row 2 has 4 values where 2"),
        ("id,x,x\na,1,2\n", "several columns called 'x'"),
        ("0\n1 0\n2 3 0\n4 5 6 0\n", "`distances=True`"),
    ],
)
def test_rows_that_do_not_fit_the_names_are_refused(saved, text, message):
    with pytest.raises(vl.FileFormatError, match=message):
        vl.read_table(saved(text))


@pytest.mark.parametrize(
    "text",
    [
        "id,a,b,c\nx,1,2,3\nmean,4.5,5,6\n",
        "Title\nfeature,a,b,c\nx,1,2,3\nmean,4.5,5,6\n",
        "a b c\nx 1 2 3\nmean 4.5 5 6\n",
    ],
)
def test_columns_can_be_the_observations(saved, text):
    table = vl.read_table(saved(text), transpose=True)
    assert table.to_dict("list") == {"id": ["a", "b", "c"], "x": [1, 2, 3], "mean": [4.5, 5, 6]}


def test_plain_numbers_and_typed_tables_transpose(tmp_path):
    points = np.random.default_rng(0).normal(size=(2, 3000))
    np.savetxt(tmp_path / "points.txt", points)
    np.testing.assert_array_equal(vl.read_table(tmp_path / "points.txt", transpose=True), points.T)
    pytest.importorskip("pyarrow")
    pd.DataFrame({"gene": ["g", "h"], "a": [1, 2], "b": [3, 4]}).to_parquet(tmp_path / "t.parquet")
    table = vl.read_table(tmp_path / "t.parquet", transpose=True)
    assert table.to_dict("list") == {"id": ["a", "b"], "g": [1, 3], "h": [2, 4]}


def test_one_row_transposes(saved):
    assert vl.read_table(saved("size,1.5,2.5\n"), transpose=True).to_dict("list") == {"size": [1.5, 2.5]}


def test_comments_are_said_to_be_left_out(saved):
    with gather_messages() as messages:
        table = vl.read_table(saved("# made by hand\n# in May\nid,x\na,1\n"))
    assert (list(table), messages.notes) == (
        ["id", "x"],
        ["Rows 1 to 2 of table.csv were left out, above the table."],
    )

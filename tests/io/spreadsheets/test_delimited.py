import gzip
import re
import unicodedata

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import voxlearn as vl
from voxlearn.io.spreadsheets.table_files import as_table
from voxlearn.runtime.messages import gather_messages

CLEAN = "id,volume,grade,site\n007,1234.5,2,Zürich\n008,56.25,3,Köln\n010,,1,Zürich\n011,0.125,2,Köln\n"
EXPECTED = pd.DataFrame(
    {
        "id": ["007", "008", "010", "011"],
        "volume": [1234.5, 56.25, np.nan, 0.125],
        "grade": [2, 3, 1, 2],
        "site": ["Zürich", "Köln"] * 2,
    }
)


def european(text):
    return text.replace(",", ";").replace(".", ",")


SAVINGS = {
    "clean": lambda text: text,
    "tabs": lambda text: text.replace(",", "\t"),
    "bars": lambda text: text.replace(",", "|"),
    "spaces": lambda text: text.replace(",,", ",NA,").replace(",", "   "),
    "spaces and decimal commas": lambda text: european(text.replace(",,", ",NA,")).replace(";", " "),
    "decimal commas": european,
    "tabs and decimal commas": lambda text: european(text).replace(";", "\t"),
    "quoted decimal commas": lambda text: re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', text),
    "thousands commas": lambda text: text.replace("1234.5", '"1,234.5"'),
    "thousands points": lambda text: european(text).replace("1234", "1.234"),
    "thousands spaces": lambda text: european(text).replace("1234", "1\u202f234"),
    "sep line": lambda text: "sep=;\r\n" + european(text),
    "windows": lambda text: text.replace("\n", "\r\n"),
    "windows twice": lambda text: text.replace("\n", "\r\r\n"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "decomposed accents": lambda text: unicodedata.normalize("NFD", text),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace(",", "\t").encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-le"),
    "windows-1252": lambda text: european(text).encode("cp1252"),
    "ids as formulas": lambda text: re.sub(r"(?m)^\d+", r'="\g<0>"', text),
    "gzip": lambda text: gzip.compress(text.encode()),
    "all quoted": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text),
    "padded": lambda text: text.replace(",", " , "),
    "padded quotes": lambda text: re.sub(r"[^,\n]+", r' "\g<0>" ', text),
    "title": lambda text: "Tumours, 2020\n\n" + text,
    "title with a comma above semicolons": lambda text: "Tumours, 2020\n" + european(text),
    "padded title": lambda text: "Tumours,,,\n,,,\n" + text,
    "export details": lambda text: "Exported,2020-01-01\nPatients,4\n\n" + text,
    "comments": lambda text: "# by a, b, c, d\n# Source: PACS\n" + text,
    "commented names": lambda text: "# " + text,
    "code fence": lambda text: f"```csv\n{text}```\n",
    "groups": lambda text: ",Tumour,,Place\n" + text,
    "units": lambda text: text.replace("site\n", "site\n,mm³,-,\n"),
    "empty rows": lambda text: "\n" + text.replace("\n008", "\n\n  \n,,,\n008") + ",,,\n\n",
    "empty columns": lambda text: re.sub(r"(?m)^.+$", r",\g<0>,", text),
    "total": lambda text: text + "Total,1290.875,8,\n",
    "footnote": lambda text: text + "\n* measured twice\n",
    "repeated header": lambda text: text.replace("\n010", "\nid,volume,grade,site\n010"),
    **{
        word: lambda text, word=word: text.replace(",,", f",{word},")
        for word in ["n/a", "#N/A", "-", "?", "NaN"]
    },
}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("copies", [1, 2000])
def test_a_file_as_people_save_it_reads_like_the_clean_one(saved, saving, copies):
    header, _, rows = CLEAN.partition("\n")
    table = vl.read_table(saved(SAVINGS[saving](f"{header}\n{rows * copies}")))
    assert_frame_equal(table, pd.concat([EXPECTED] * copies, ignore_index=True), check_exact=True)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1,5;2,5\n3,5;4,25\n", [[1.5, 2.5], [3.5, 4.25]]),
        ("1,5 2,5\n3,5 4,25\n", [[1.5, 2.5], [3.5, 4.25]]),
        ("1, 5, 2\n3, 5, 4\n", [[1, 5, 2], [3, 5, 4]]),
        ("1, 5\n3, 5\n", [[1, 5], [3, 5]]),
        ("1,5\n3,5\n", [[1, 5], [3, 5]]),
        ("x y\n100 200\n300 400\n", [[100, 200], [300, 400]]),
        ("size\n1,5\n3,5\n", [[1.5], [3.5]]),
        ("tumour size\n1\n3\n", [[1], [3]]),
        ("image\nscan 1.nii\nscan 2.nii\n", [["scan 1.nii"], ["scan 2.nii"]]),
        ("name;x\nDoe, J, Dr;1\nRoe, K, Dr;2\n", [["Doe, J, Dr", 1], ["Roe, K, Dr", 2]]),
        ("name,x\na;b;c,1\nd;e;f,2\n", [["a;b;c", 1], ["d;e;f", 2]]),
        ("x,y,notes\n1,2,a;b\n3,4,c;d\n", [[1, 2, "a;b"], [3, 4, "c;d"]]),
        ("name\tx\na, b, c\t1\nd, e, f\t2\n", [["a, b, c", 1], ["d, e, f", 2]]),
        ('id,x\n#1,5" disc\n#2,none\n', [["#1", '5" disc'], ["#2", "none"]]),
    ],
)
def test_the_delimiter_is_found(saved, text, expected):
    assert vl.read_table(saved(text)).to_numpy().tolist() == expected


@pytest.mark.parametrize("age", [1, 12])  # an even number of bytes is valid UTF-16 too
def test_a_tiny_windows_file(saved, age):
    assert vl.read_table(saved(f"id,age\nMüller,{age}\n".encode("cp1252")))["id"].tolist() == ["Müller"]


def test_the_delimiter_and_encoding_can_be_named(saved):
    table = vl.read_table(saved("имя:x\nЖук:1\n".encode("cp1251")), delimiter=":", encoding="cp1251")
    assert table.to_dict("list") == {"имя": ["Жук"], "x": [1]}
    with pytest.raises(vl.InputError, match="klingon"):
        vl.read_table(saved(CLEAN), encoding="klingon")


@pytest.mark.parametrize("copies", [1, 20_000])
def test_an_open_quote_swallows_no_rows(saved, copies):
    with pytest.raises(vl.FileFormatError, match="row 3: a quote is not closed"):
        vl.read_table(saved('x,note\n1,a\n2,"b\n' + "3,c\n" * copies))


def test_tabs_and_spaces_may_both_line_the_columns_up(saved):
    table = vl.read_table(saved("a  b\tc\n 1 2\t\t3\n4\t5\t6\n", "table.txt"))
    assert table.to_dict("list") == {"a": [1, 4], "b": [2, 5], "c": [3, 6]}


def test_a_title_may_have_as_many_commas_as_the_names(saved):
    table = vl.read_table(saved("Study export, March 2024, v2\nid,a,b\nP1,1,2\nP2,3,4\nP3,5,6\n"))
    assert table.to_dict("list") == {"id": ["P1", "P2", "P3"], "a": [1, 3, 5], "b": [2, 4, 6]}


@pytest.mark.parametrize("column", ["a", "b"])
@pytest.mark.parametrize("late", ["007", '"007"', " 007", "9007199254740993", "2.5", ""])
def test_a_late_cell_decides_the_type_of_whole_numbers(tmp_path, column, late):
    rows = [f"{row},{row}" for row in range(200)]
    rows[150] = f"{late},1" if column == "a" else f"1,{late}"
    (tmp_path / "t.csv").write_text("\n".join(["a,b", *rows[:99], ",", *rows[99:]]))
    table = vl.read_table(tmp_path / "t.csv")
    expected = {"9007199254740993": 9007199254740993, "2.5": 2.5, "": None}.get(late, "007")
    assert table[column].astype(object).where(table[column].notna(), None)[150] == expected
    assert table.drop(columns=column).dtypes.tolist() == ["int64"]


@pytest.mark.parametrize("late", ["007", "pending", "True", str(2**63 + 1), ""])
def test_blocks_of_rows_give_what_the_whole_file_gives(tmp_path, monkeypatch, late):
    rows = [f"P{row},{row},{row}.5,{'word' if row < 9 else '1.50'}," for row in range(70)]
    path = tmp_path / "late.csv"
    path.write_text("\n".join(["id,count,size,remark,gap", *rows, *[""] * 9, f"P70,{late},{late},,{late}"]))
    with gather_messages(private=True):
        whole = as_table(path)
        monkeypatch.setattr("voxlearn.io.spreadsheets.delimited._BLOCK_CELLS", 1)
        monkeypatch.setattr("voxlearn.io.spreadsheets.delimited._LEAST_BLOCK_ROWS", 4)
        pd.testing.assert_frame_equal(as_table(path), whole)
    assert whole["remark"][69] == "1.50"

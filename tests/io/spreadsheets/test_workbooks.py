import datetime

import openpyxl
import pytest

import voxlearn as vl
from voxlearn.io.spreadsheets.table_reading import TableReading


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_sheet_as_people_lay_it_out(tmp_path):
    rows = [
        [None, "Study"],
        [],
        [None, "patient ", "size", "age", "seen"],
        [None, "007", 1.234, 50, datetime.date(2020, 1, 2)],
        [None, None, "2,5", "n/a", datetime.date(2020, 1, 2)],
        [None, 12, 3, " 60", None],
    ]
    book = openpyxl.load_workbook(workbook(tmp_path / "t.xlsx", data=rows))
    book["data"].merge_cells("B4:B5")
    book.save(tmp_path / "t.xlsx")
    assert vl.read_table(tmp_path / "t.xlsx").fillna({"age": -1, "seen": ""}).to_dict("list") == {
        "patient": ["007", "007", "12"],
        "size": [1.234, 2.5, 3],
        "age": [50, -1, 60],
        "seen": ["2020-01-02", "2020-01-02", ""],
    }


def test_a_stray_word_is_placed_as_the_sheet_shows_it(tmp_path):
    path = workbook(tmp_path / "t.xlsx", data=[[], ["x"], [1], [], [2], ["oops"], [3]])
    with pytest.raises(vl.InputError, match=r"row 6 \(data row 3\), column 'x': 'oops'"):
        vl.read_table(path)


def test_several_sheets_need_a_choice(tmp_path, saved):
    path = workbook(tmp_path / "t.xlsx", sizes=[["id", "x"], ["a", 1]], labels=[["id", "y"], ["a", 2]])
    with pytest.raises(vl.FileFormatError, match=r"sizes, labels.*`sheet=`"):
        vl.read_table(path)
    with pytest.raises(vl.FileFormatError, match="no sheet 'nope'"):
        vl.read_table(path, sheet="nope")
    assert list(TableReading(join=path, sheet="Labels").table(saved("id,z\na,3\n"))) == ["id", "z", "y"]
    assert list(TableReading(join=path, sheet="sizes", join_sheet="labels").table(path)) == ["id", "x", "y"]


def test_a_sheet_of_notes_is_passed_over(tmp_path):
    path = workbook(tmp_path / "t.xlsx", about=[["Made in 2020"], ["by Jo"]], data=[["id", "x"], ["a", 1]])
    assert list(vl.read_table(path)) == ["id", "x"]


def test_a_formatted_empty_cell_far_away_is_no_part_of_the_table(tmp_path):
    import xlsxwriter

    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row("A1", ["x", "y"])
        sheet.write_row("A2", [1, 2])
        sheet.write_blank("XFD1048576", None, book.add_format({"bold": True}))
    assert vl.read_table(tmp_path / "t.xlsx").to_dict("list") == {"x": [1], "y": [2]}


def test_opendocument_and_binary_workbooks(data):
    row = vl.read_table(data / "files/base.ods", header=False).iloc[0]
    assert row.tolist()[:6] == ["String", 1, 1.1, True, False, "2010-10-10"]
    assert vl.read_table(data / "files/any_sheets.xlsb").to_numpy().tolist() == [[1, 2], [3, 4], [5, 6]]


def test_a_cell_far_outside_the_table_is_refused_before_allocating(tmp_path):
    import xlsxwriter

    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "x")
        sheet.write("XFD1048576", 1)
    with pytest.raises(vl.LimitError, match="1,048,576 rows"):
        vl.read_table(tmp_path / "t.xlsx")

import gzip
import subprocess
import sys
import zipfile
from contextlib import suppress
from importlib.util import find_spec

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import voxlearn as vl
from voxlearn.io.spreadsheets import sheets
from voxlearn.io.spreadsheets.formats import check_table_output, is_table
from voxlearn.io.spreadsheets.matrices import as_dissimilarities
from voxlearn.io.spreadsheets.table_files import as_table
from voxlearn.runtime.errors import MissingExtraError

reusing_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
PARQUET = [".parquet"] if find_spec("pyarrow") else []
ENDINGS = [".csv", ".tsv", ".csv.gz", ".xlsx", *PARQUET]


def test_public_csv_files_read_as_pandas_reads_them(data):
    paths = [
        *data.glob("tables/*/*.csv*"),
        data / "breast_ultrasound/cases.csv",
        data / "ibsi/reference_values.csv",
    ]
    assert len(paths) > 15
    for path in paths:
        assert_frame_equal(
            vl.read_table(path), pd.read_csv(path).rename(columns=str.strip), rtol=1e-14, obj=path.name
        )


def test_public_files_without_names_read_as_numpy_reads_them(data):
    paths = [*data.glob("tables/clustering_benchmarks/*/*.gz"), *data.glob("tables/orlib_pmed/pmed1*.txt")]
    assert len(paths) > 40
    for path in paths:
        np.testing.assert_array_equal(vl.read_table(path), np.loadtxt(path, ndmin=2), path.name)


def test_pyradiomics_baseline_has_a_case_in_each_column(data):
    table = vl.read_table(data / "nrrd/baseline/baseline_firstorder.csv", transpose=True).set_index("id")
    assert table.loc["brain1", "original_firstorder_Mean"] == pytest.approx(825.235436)


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_table_survives_writing_and_reading(tmp_path, ending):
    table = pd.DataFrame(
        {
            "id": ["007", "7", "1e5", "NA", "1.10", "=1+1", "'=x", "-3", "12345678901234567890"],
            "=name": ["a,b", 'say "x"', "two\nlines", "Zoë", "@SUM(A1)", "+", "-", "a;b", np.nan],
            "size": [1.5, np.nan, -2.25, 1e-12, 1e20, 0, 3, 4, 1.234],
            "count": np.arange(9) * 3,
            "large": np.arange(9) + 2**60,
            "flag": [True, False, True] * 3,
        }
    )
    path = tmp_path / f"out{ending}"
    vl.write_table(table, path)
    first = path.read_bytes()
    assert_frame_equal(vl.read_table(path), table, check_exact=True)
    vl.write_table(vl.read_table(path), path)
    assert path.read_bytes() == first
    assert [file.name for file in tmp_path.iterdir()] == [path.name]


@reusing_folder
@given(
    st.lists(
        st.text("aé0 1.,;|'\"=-+@#\t\n", min_size=1, max_size=6).map(str.strip).filter(bool), min_size=1
    ),
    st.sampled_from(ENDINGS),
    st.booleans(),
)
@example([";0", ";0"], ".csv", False)
def test_any_ids_survive(tmp_path, ids, ending, alone):
    table = pd.DataFrame({"id": [*ids, "P1"]} | ({} if alone else {"x": 0.5}))
    vl.write_table(table, tmp_path / f"out{ending}")
    assert_frame_equal(vl.read_table(tmp_path / f"out{ending}"), table)


def test_text_cannot_become_a_formula(tmp_path):
    texts = ["=1+1", "+1+1", "-1+1", "@SUM(A1)", " =1", "\t=1", "{=1}"]
    table = pd.DataFrame({"=A1": texts, "kind": pd.Categorical(texts), "x": -1.5})
    vl.write_table(table, tmp_path / "out.csv")
    plain = pd.read_csv(tmp_path / "out.csv")
    assert not any(text.lstrip()[0] in "=+-@" for text in [*plain, *plain.iloc[:, 0], *plain["kind"]])
    assert (plain["x"] == -1.5).all()
    vl.write_table(table, tmp_path / "out.xlsx")
    column = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"]
    assert [(cell.value, cell.data_type) for cell in column] == [(text, "s") for text in ["=A1", *texts]]


@pytest.mark.parametrize("ending", ENDINGS)
def test_an_output_does_not_name_the_input_folder(tmp_path, saved, ending):
    vl.write_table(vl.read_table(saved("id,x\na,1\n")), tmp_path / f"out{ending}")
    assert tmp_path.name.encode() not in (tmp_path / f"out{ending}").read_bytes()


@pytest.mark.parametrize("kind", ["utf8[pyarrow]", "string", pd.SparseDtype(object)])
def test_no_type_of_text_can_become_a_formula(tmp_path, kind):
    if "pyarrow" in str(kind):
        pytest.importorskip("pyarrow")
    vl.write_table(pd.DataFrame({"note": pd.array(["=1+1", "a"], kind), "x": -1}), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "note,x\n'=1+1,-1\na,-1\n"


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("kind", [">f8", pd.SparseDtype(float, 0), pd.SparseDtype(float)])
def test_sparse_and_big_endian_columns_are_written(tmp_path, ending, kind):
    table = pd.DataFrame({"id": ["a", "b", "c"], "x": [0, 1.5, np.nan]})
    vl.write_table(table.astype({"x": kind}), tmp_path / f"out{ending}")
    assert_frame_equal(vl.read_table(tmp_path / f"out{ending}"), table)


@pytest.mark.parametrize("ending", ENDINGS)
def test_text_that_is_not_utf8_is_refused(tmp_path, ending):
    with pytest.raises(vl.OutputError, match="not UTF-8"):
        vl.write_table(pd.DataFrame({"image": ["M\udcfcller.nii"]}, dtype=object), tmp_path / f"out{ending}")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("first", ["# of lesions", "<size>"])
def test_an_odd_first_name_and_a_row_of_missing_values_survive(tmp_path, first):
    table = pd.DataFrame({first: [1, np.nan, 2], "y": [0.5, np.nan, 3]})
    vl.write_table(table, tmp_path / "out.csv")
    assert_frame_equal(vl.read_table(tmp_path / "out.csv"), table)
    assert_frame_equal(pd.read_csv(tmp_path / "out.csv"), table)


def test_booleans_are_written_as_r_spells_them(tmp_path):
    vl.write_table(pd.DataFrame({"flag": [True, False], "x": 1}), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "flag,x\nTRUE,1\nFALSE,1\n"


def test_a_type_that_parquet_lacks_is_refused(tmp_path):
    pytest.importorskip("pyarrow")
    with pytest.raises(vl.OutputError, match=r"Write \.csv"):
        vl.write_table(pd.DataFrame({"x": [1j]}), tmp_path / "out.parquet")


def test_parquet_without_pyarrow_names_the_extra(saved, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(MissingExtraError, match=r"in\.parquet.*voxlearn\[parquet\]"):
        vl.read_table(saved(b"PAR1\x15\x04", "in.parquet"))
    with pytest.raises(MissingExtraError, match=r"out\.parquet.*voxlearn\[parquet\]"):
        check_table_output(tmp_path / "out.parquet")


def test_an_unwritable_format_is_refused(tmp_path):
    with pytest.raises(vl.OutputError, match=r"\.xlsx, \.parquet"):
        check_table_output(tmp_path / "out.xls")
    with pytest.raises(vl.OutputError, match="16,384"):
        vl.write_table(pd.DataFrame(np.zeros((1, 16_385))), tmp_path / "out.xlsx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_numpy_archive_is_called_one(tmp_path, save):
    save(tmp_path / "x.npz", features=np.eye(2))
    with pytest.raises(vl.FileFormatError, match=r"x\.npz is a NumPy archive.*numpy\.save"):
        vl.read_table(tmp_path / "x.npz")


def test_arrays_and_frames_become_tables(tmp_path):
    np.save(tmp_path / "x.npy", np.eye(2))
    assert list(as_table(np.eye(2))) == list(vl.read_table(tmp_path / "x.npy")) == ["column_1", "column_2"]
    frame = pd.DataFrame({0: [1, 2], "patient": ["a", "b"]})
    assert list(as_table(frame.set_index("patient"))) == ["patient", "0"]
    assert as_table(frame.set_axis(["p", "q"]))["id"].tolist() == ["p", "q"]
    assert as_table(frame.iloc[::-1]).to_dict("list") == {"0": [2, 1], "patient": ["b", "a"]}
    assert list(frame) == [0, "patient"]


@pytest.mark.parametrize("ending", [".csv.gz", ".xlsx", *PARQUET])
def test_a_file_cut_short_gets_one_line(tmp_path, ending):
    path = tmp_path / f"cut{ending}"
    vl.write_table(pd.DataFrame({"x": np.arange(500) / 7}), path)
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(vl.FileFormatError, match=rf"^cut{ending} is damaged[^\n]*$"):
        vl.read_table(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", "is empty"),
        (b"\n,,\n", "is empty"),
        (b"a,b\n", "no rows"),
        (b"<html><table>", "HTML"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\1", "not a table"),
    ],
)
def test_what_is_no_table_is_refused(saved, text, message):
    with pytest.raises(vl.FileFormatError, match=message):
        vl.read_table(saved(text))


def test_unpacked_size_is_limited(saved, monkeypatch):
    monkeypatch.setattr(sheets, "MOST_BYTES", 10**5)
    with pytest.raises(vl.LimitError, match="limit"):
        vl.read_table(saved(gzip.compress(b"1\n" * 10**5), "big.csv.gz"))
    path = saved(b"", "big.xlsx")
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", b" " * 10**6)
    with pytest.raises(vl.LimitError, match="limit"):
        vl.read_table(path)


@settings(reusing_folder, max_examples=300)
@given(
    st.lists(
        st.lists(
            st.sampled_from(["", "0", "1", "2.5", "1,5", "a", "id", "NA", '"', "# x", "Total"]), max_size=4
        ),
        max_size=6,
    ),
    st.sampled_from(",;\t "),
    st.booleans(),
)
def test_any_text_gives_a_table_or_a_message(saved, rows, delimiter, transpose):
    path = saved("\n".join(map(delimiter.join, rows)))
    with suppress(vl.VoxlearnError):
        assert len(vl.read_table(path, transpose=transpose))
    with suppress(vl.VoxlearnError):
        matrix = as_dissimilarities(path)
        assert matrix.values.shape == (len(matrix.rows),) * 2


def test_commands_can_tell_tables_from_images_without_pandas():
    assert all(map(is_table, ["a.CSV", "a.tsv.gz", "a.xlsx", pd.DataFrame()]))
    assert not any(map(is_table, ["a.nii.gz", "a.npy", "dicom", np.eye(2), ["a.csv"]]))
    script = """if True:
        import sys, voxlearn.cli.main, voxlearn.cases.case_lists as cases
        assert not cases.is_case_list("t1.nii.gz") and not {"pandas", "duckdb", "pyarrow"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("note", ["plain", "with, a comma"])
def test_pandas_reads_back_what_we_write(tmp_path, note):
    values = np.random.default_rng(0).normal(size=40_000) * 10.0 ** np.tile(np.arange(-20, 20), 1000)
    table = pd.DataFrame({"x": values, "whole": 2.0, "count": -3, "flag": True, "note": note})
    table.loc[7, ["x", "whole", "note"]] = np.nan
    vl.write_table(table, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().startswith("x,whole,count,flag,note\n")
    exact = {"x": lambda cell: float(cell or "nan")}  # before 3.1, pandas is off in the last digit
    assert_frame_equal(pd.read_csv(tmp_path / "out.csv", converters=exact), table, check_exact=True)


def test_a_table_that_was_put_together_or_emptied_is_written(tmp_path):
    part = pd.DataFrame({"id": ["a"], "x": [1.5]})
    table = pd.concat([pd.concat([part, part], ignore_index=True), pd.DataFrame({"y": [1, 2]})], axis=1)
    vl.write_table(table, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "id,x,y\na,1.5,1\na,1.5,2\n"
    vl.write_table(table[table["y"] > 2], tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "id,x,y\n"

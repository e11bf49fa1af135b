import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import pdist, squareform

import voxlearn as vl
from voxlearn.io.spreadsheets.matrices import as_dissimilarities

VALUES = squareform([1.5, 2, 3, 4, 5, 6])
NAMES, NUMBERED = list("abcd"), [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("0 1.5 2 3\n1.5 0 4 5\n2 4 0 6\n3 5 6 0", NUMBERED),
        ("Distances\n0 1.5 2 3\n1.5 0 4 5\n2 4 0 6\n3 5 6 0", NUMBERED),
        ("a,b,c,d\n0,1.5,2,3\n1.5,0,4,5\n2,4,0,6\n3,5,6,0", NAMES),
        ("a b c d\na 0 1.5 2 3\nb 1.5 0 4 5\nc 2 4 0 6\nd 3 5 6 0", NAMES),
        ("Title\n\n;a;b;c;d\na;-;1,5;2;3\nb;1,5;-;4;5\nc;2;4;-;6\nd;3;5;6;-", NAMES),
        (",b,a,c,d\na,1.5,0,2,3\nb,0,1.5,4,5\nc,4,2,0,6\nd,5,3,6,0", NAMES),
        ("id,a,b,c,d,kind\na,0,1.5,2,3,x\nb,1.5,0,4,5,x\nc,2,4,0,6,y\nd,3,5,6,0,y", NAMES),
        (",0,1,2,3\n0,0,1.5,2,3\n1,1.5,0,4,5\n2,2,4,0,6\n3,3,5,6,0", list("0123")),
        ("0,1,2,3\n0,1.5,2,3\n1.5,0,4,5\n2,4,0,6\n3,5,6,0", list("0123")),
        ("id,07,08,09,10\n07,0,1.5,2,3\n08,1.5,0,4,5\n09,2,4,0,6\n10,3,5,6,0", ["07", "08", "09", "10"]),
        ("0\n1.5,0\n2,4,0\n3,5,6,0", NUMBERED),
        ("1.5\n2 4\n3 5 6", NUMBERED),
        ("1,5\n2;4\n3;5;6", NUMBERED),
        ("0,0,0,0\n1.5,0,0,0\n2,4,0,0\n3,5,6,0", NUMBERED),
        ("a,0\nb,1.5,0\nc,2,4,0\nd,3,5,6,0", NAMES),
        ("4\na\nb 1.5\nc 2 4\nd 3 5 6", NAMES),
        (",a,b,c,d\na,,,,\nb,1.5,,,\nc,2,4,,\nd,3,5,6,", NAMES),
        (",a,b,c,d\na,0\nb,1.5,0\nc,2,4,0\nd,3,5,6,0", NAMES),
        ("  a b c\nb 1.5\nc 2 4\nd 3 5 6", NAMES),
        (",a,b,c,d\na,0,1.5,2,3\nb,,0,4,5\nc,,,0,6\nd,,,,0", NAMES),
        (",a,b,c,d\na,,1.5,2,3\nb,,,4,5\nc,,,,6\nd,,,,", NAMES),
    ],
)
def test_any_layout_gives_the_same_matrix(saved, text, names):
    matrix = as_dissimilarities(saved(text, "d.txt"))
    np.testing.assert_array_equal(matrix.values, VALUES)
    assert matrix.rows.iloc[:, 0].tolist() == names


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=80)
@given(
    st.integers(3, 20), st.sampled_from([None, 0, -1]), st.booleans(), st.booleans(), st.sampled_from(",;\t")
)
def test_what_pandas_saves_is_read(tmp_path, size, triangle, header, index, delimiter):
    values = squareform(pdist(np.random.default_rng(size).normal(size=(size, 2))))
    names = [f"p{row}" for row in range(size)]
    shown = values if triangle is None else np.where(np.tri(size, k=triangle), values, np.nan)
    pd.DataFrame(shown, names, names).to_csv(tmp_path / "d.csv", sep=delimiter, header=header, index=index)
    matrix = as_dissimilarities(tmp_path / "d.csv")
    np.testing.assert_array_equal(matrix.values, values)
    assert matrix.rows.iloc[:, 0].tolist() == (names if header or index else list(range(1, size + 1)))


def test_arrays_and_frames_are_matrices():
    assert as_dissimilarities(VALUES).rows["row"].tolist() == NUMBERED
    matrix = as_dissimilarities(pd.DataFrame(VALUES, NAMES, NAMES))
    np.testing.assert_array_equal(matrix.values, VALUES)
    assert matrix.rows.iloc[:, 0].tolist() == NAMES


@pytest.mark.parametrize("name", ["countries", "eurodist"])
def test_public_matrices(data, name):
    path = data / "tables" / name / f"{name}.csv"
    expected = pd.read_csv(path, index_col=0)
    for matrix in (as_dissimilarities(path), as_dissimilarities(vl.read_table(path))):
        np.testing.assert_array_equal(matrix.values, expected)
        assert matrix.rows[expected.index.name].tolist() == expected.index.tolist()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n1,2\n3,4\n5,6\n7,9", "4 rows of 2 numbers"),
        (",a,b,c\na,0,1,2\nb,1,0,3\nc,2,4,0", "not symmetric: it has 4 in row c, column b, but 3"),
        (",a,b,c\na,0,1,2\nb,1,0,\nc,2,3,0", "no finite value in row b, column c"),
        (",a,b,c\na,0,1,2\nb,1,0,far\nc,2,3,0", "row 3, column 'c': 'far'"),
        ("0,-1\n-1,0", "negative"),
        ("1,.5\n.5,1", "diagonal.*similarities"),
        ("1\n.5,1\n.2,.3,1", "diagonal.*similarities"),
    ],
)
def test_what_is_no_dissimilarity_matrix_is_refused(saved, text, message):
    with pytest.raises(vl.InputError, match=message):
        as_dissimilarities(saved(text))


@pytest.mark.parametrize("delimiter", [" ", ","])
def test_a_large_triangle_of_short_values(saved, delimiter):
    values = squareform(np.random.default_rng(0).integers(1, 10, 400 * 399 // 2))
    text = "\n\n".join(delimiter.join(map(str, row[: index + 1])) for index, row in enumerate(values))
    np.testing.assert_array_equal(as_dissimilarities(saved(text)).values, values)

import pickle
import unicodedata

import numpy as np
import pandas as pd
import pytest

import voxlearn as vl
from voxlearn.cases.case_lists import case_columns, is_case_list, read_cases


def test_a_row_becomes_a_case(saved, tmp_path, monkeypatch):
    text = (
        "Image;image_t2;image_quality;Mask;labels;spacing;series;patient;age\n"
        "scans\\a.nii.gz;/data/b.nii;good;;benign;0,5 x 0,5 x 2;3;007;\n"
    )
    saved(text)
    monkeypatch.chdir(tmp_path)
    table = vl.read_table("table.csv")
    monkeypatch.chdir(tmp_path.parent)
    (case,) = read_cases(table)
    assert case.images == (tmp_path / "scans/a.nii.gz", tmp_path / "/data/b.nii")
    assert (case.name, case.mask, case.labels, case.spacing, case.series) == (
        "a",
        None,
        None,
        (0.5, 0.5, 2),
        "3",
    )
    assert case.columns == {"image_quality": "good", "labels": "benign", "patient": "007", "age": None}
    assert case_columns(table) == ["Image", "image_t2", "Mask", "spacing", "series"]
    assert pickle.loads(pickle.dumps(case)) == case


def test_a_case_loads_onto_one_grid(saved, tmp_path):
    mask_name = unicodedata.normalize("NFD", "é.npy")
    np.save(tmp_path / "a.npy", np.arange(12.0).reshape(3, 4))
    np.save(tmp_path / mask_name, np.eye(3, 4, dtype=np.uint8))
    (case,) = read_cases(saved(f"image,mask,spacing\na.npy,{mask_name},0.25\n"))
    scan, mask, labels = case.load()
    assert (scan[0].spacing, mask.spacing, mask.data.sum(), labels) == ((0.25, 0.25), (0.25, 0.25), 3, None)


@pytest.mark.parametrize(
    "spelling", ["0.5 0.5 2", "0.5,0.5,2", "(0.5, 0.5, 2)", "0,5 0,5 2", "0.5\\0.5\\2 mm"]
)
def test_spacings(spelling):
    assert read_cases(pd.DataFrame({"image": ["a.png"], "spacing": [spelling]}))[0].spacing == (0.5, 0.5, 2)


@pytest.mark.parametrize(
    ("columns", "names"),
    [
        ({"image": ["x/a.nii.gz", "x/b.png"]}, ["a", "b"]),
        ({"image": ["a.nii", "b.nii"], "case": ["../up", "CON"]}, ["up", "_CON"]),
        ({"image": ["p/t1.nii", "q/t1.nii"], "patient": [7, 8]}, ["7", "8"]),
        ({"image": ["p/t1.nii", "q/t1.nii"]}, ["p_t1", "q_t1"]),
        ({"image": ["a.nii", "a.nii"], "mask": ["m1.nii", "m2.nii"]}, ["a_m1", "a_m2"]),
        ({"image": ["a.nii", "A.nii"]}, ["a_1", "A_2"]),
    ],
)
def test_names_are_unique_and_safe(columns, names):
    assert [case.name for case in read_cases(pd.DataFrame(columns))] == names


def test_a_bad_row_fails_alone(saved):
    text = "image,mask,spacing\na.png,m.png,1\n,m.png,1\nc.png,,1\nd.png,m.png,-1\n"
    good, *bad = read_cases(saved(text), require=["mask"])
    assert good.problem is None
    for case, message in zip(
        bad, ["data row 2.*'image' is empty", "data row 3.*'mask'", "data row 4.*spacing"], strict=True
    ):
        with pytest.raises(vl.InputError, match=message):
            case.load()


def test_a_picture_needs_a_spacing_if_others_have_one(saved, tmp_path):
    np.save(tmp_path / "a.npy", np.eye(3))
    with pytest.raises(vl.InputError, match="spacing is empty"):
        read_cases(saved("image,spacing\na.npy,0.1\na.npy,\n"))[1].load()


def test_a_missing_column_is_named(saved):
    with pytest.raises(vl.InputError, match=r"no column 'mask'.*'maks'"):
        read_cases(saved("image,maks\na.png,m.png\n"), require=["mask"])


def test_case_lists_are_told_from_feature_tables(saved, tmp_path, data):
    (tmp_path / "dicom").mkdir()
    assert is_case_list(saved("image,label\ndicom,1\n"))
    assert not is_case_list(saved("image,size\nimg1,1.5\n"))
    cases = read_cases(data / "breast_ultrasound" / "cases.csv")
    assert len({case.name for case in cases}) == 180
    assert all(path.is_file() for case in cases for path in case.paths)

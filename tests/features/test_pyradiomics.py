"""The names and conversions in docs/pyradiomics.md, against PyRadiomics' own baseline values."""

import re
from ast import literal_eval
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import voxlearn as vl

pytest.importorskip("SimpleITK")

PAGE = (Path(__file__).parents[2] / "docs" / "pyradiomics.md").read_text("utf-8")
NAMES = re.findall(r"^\| `([a-z2D]+)_(\w+)` \| `(\w+)` \|(.*)\|$", PAGE, re.MULTILINE)
CASES = ["brain1", "brain2", "breast1"]
TEXTURES = ["glcm", "glrlm", "glszm", "ngtdm", "gldm"]
MESH_TOLERANCE = 0.005  # PyRadiomics joins or parts diagonal neighbours according to their orientation


def read_case(data, case):
    return [vl.read_image(data / "nrrd" / f"{case}_{part}.nrrd") for part in ("image", "label")]


def width_25(image, mask):
    return {"bin_width": 25, "bin_min": image.data[mask.data == 1].min() // 25 * 25}


def check(data, classes, column, image, mask, **options):
    found, n = vl.extract_features(image, mask, **options).iloc[0], np.count_nonzero(mask.data)
    conversions = {
        "x + 3": lambda x: x + 3,
        "√x": np.sqrt,
        "x √((n - 1)/n)": lambda x: x * np.sqrt((n - 1) / n),
    }
    for group in classes:
        baseline = pd.read_csv(data / "nrrd" / "baseline" / f"baseline_{group}.csv", index_col=0)[column]
        ours, theirs = {}, {}
        for _, name, tag, remark in (row for row in NAMES if row[0] == group):
            (value,) = found.filter(regex=rf"^{tag}(_[23_5]+D(_avg|_comb)?)?$")
            ours[name] = conversions.get(remark.strip(), lambda x: x)(value)
            tolerance = MESH_TOLERANCE if "Mesh" in remark else 1e-6
            theirs[name] = pytest.approx(float(baseline[f"original_{group}_{name}"]), rel=tolerance)
        assert ours
        assert ours == theirs


@pytest.mark.parametrize("case", CASES)
def test_default_settings(data, case):
    image, mask = read_case(data, case)
    check(data, [*TEXTURES, "shape"], case, image, mask, **width_25(image, mask))


@pytest.mark.parametrize("case", CASES)
def test_first_order(data, case):
    image, mask = read_case(data, case)
    baseline = pd.read_csv(data / "nrrd" / "baseline" / "baseline_firstorder.csv", index_col=0)[case]
    plain = vl.extract_features(image, mask, **width_25(image, mask)).iloc[0]
    shifted = vl.extract_features(image.with_data(image.data + 2000.0), mask).iloc[0]
    for _, name, tag, remark in (row for row in NAMES if row[0] == "firstorder"):
        value = shifted[tag] if "Shift" in remark else plain[tag] + 3 * ("+ 3" in remark)
        assert value == pytest.approx(float(baseline[f"original_firstorder_{name}"]), rel=1e-6), name


@pytest.mark.parametrize("case", CASES)
def test_other_settings(data, case):
    image, mask = read_case(data, case)
    check(data, TEXTURES, f"{case}_FBN", image, mask, bin_count=64)
    check(data, TEXTURES, f"{case}_2d", image, mask, aggregation="2_5D_avg", **width_25(image, mask))
    check(data, ["glcm"], f"{case}_combined", image, mask, aggregation="3D_comb", **width_25(image, mask))


@pytest.mark.parametrize(("case", "index"), [("brain1", 16), ("brain2", 8), ("breast1", 9)])
def test_flat_shape(data, case, index):
    image, mask = (vl.Image(part.data[:, :, index], part.affine) for part in read_case(data, case))
    check(data, ["shape2D"], f"{case}_shape2D", image, mask)


def test_parameter_files_give_pyradiomics_columns_and_values(data):
    folder = data / "pyradiomics"
    expected, missed = pd.read_csv(folder / "expected_features.csv"), []
    for (name, case), rows in expected.groupby(["parameters", "case"]):
        (file,) = [*folder.glob(f"params/{name}.yaml"), *folder.glob(f"in_use/{name}/*.y*ml")]
        if case == "ibsi_ct":
            scan = [data / "ibsi" / "ct_phantom" / f"{part}.nii.gz" for part in ("image", "mask")]
        else:
            scan = read_case(data, case)
        found = vl.extract_features(*scan, params=file).drop(columns="region").iloc[0]
        assert list(found.index) == list(rows.feature)
        missed += list(rows.feature[~np.isclose(found, rows.value, rtol=1e-3, atol=1e-9)])
    assert (len(expected), missed) == (20_238, [])


@pytest.mark.parametrize(
    "variant", ["FBN", "2d", "combined", "flatRegion", "normalization", "resegmentation"]
)
@pytest.mark.parametrize("case", CASES)
def test_parameters_give_the_baseline_values(data, case, variant):
    for group in ["firstorder", *TEXTURES]:
        baseline = pd.read_csv(data / "nrrd" / "baseline" / f"baseline_{group}.csv", index_col=0)
        if (column := baseline.get(f"{case}_{variant}")) is None:
            continue
        setting = literal_eval(column["diagnostics_Configuration_Settings"])
        params = {"setting": setting, "featureClass": {group: None}}
        found = vl.extract_features(*read_case(data, case), params=params).filter(like="original_").iloc[0]
        assert found.to_dict() == pytest.approx(column[found.index].astype(float).to_dict(), 1e-3, 1e-9)


def test_the_log_is_itks(lesion):
    import SimpleITK

    image, mask = lesion
    params = {"imageType": {"LoG": {"sigma": [2.5]}}, "featureClass": {"firstorder": ["Minimum", "Variance"]}}
    response = vl.Image.from_simpleitk(SimpleITK.LaplacianRecursiveGaussian(image.to_simpleitk(), 2.5, True))
    values = response.data[mask.data > 0]
    found = vl.extract_features(image, mask, params=params).filter(like="log-sigma-2-5-mm-3D_").iloc[0]
    assert list(found) == pytest.approx([values.min(), values.var()], rel=1e-5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("imageType: {LBP3D: {}}", "image type LBP3D is not supported"),
        ("voxelSetting: {kernelRadius: 2}", "section voxelSetting is not supported"),
        ("setting: {binwidth: 25}", "setting binwidth is not supported"),
        ("setting: {distances: [1, 2]}", "distances must be"),
        ("setting: {interpolator: sitkLanczosWindowedSinc}", "sitkLanczosWindowedSinc"),
        ("featureClass: {glcm: [Homogeneity1]}", "glcm feature Homogeneity1"),
        ("imageType: {LoG: {}}", "needs sigma"),
        ("setting: [", "not valid YAML"),
        ("", "is empty"),
        ("setting: {label: 2}", "no region 2"),
        ("setting: {minimumROISize: 99999}", "minimumROISize"),
        ("{setting: {force2D: true}, featureClass: {shape2D: }}", "region in one slice"),
    ],
)
def test_what_cannot_be_reproduced_is_refused_by_name(lesion, tmp_path, text, message):
    (tmp_path / "p.yaml").write_text(text)
    with pytest.raises(vl.InputError, match=message):
        vl.extract_features(*lesion, params=tmp_path / "p.yaml")


def test_force2d_leaves_a_picture_only_its_rows(tmp_path):
    stripes = np.repeat(np.arange(6, dtype=np.uint8)[:, None] * 25, 8, axis=1)
    vl.write_image(stripes, tmp_path / "stripes.png")
    params = {"setting": {"force2D": True}, "featureClass": {"glrlm": ["LongRunEmphasis"]}}
    found = vl.extract_features(tmp_path / "stripes.png", "none", params=params)
    assert found["original_glrlm_LongRunEmphasis"].item() == 8**2

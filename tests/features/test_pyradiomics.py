"""The names and conversions in docs/pyradiomics.md, against PyRadiomics' own baseline values."""

import re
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

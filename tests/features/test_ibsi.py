"""Every published reference value of IBSI's digital phantom and of its CT configurations."""

import pandas as pd
import pytest

import voxlearn as vl

CONFIGURATIONS = {
    "digital_phantom": ({"bin_width": 1}, 482),
    "config_A": ({"bin_width": 25, "range": (-500, 400)}, 346),
    "config_B": ({"bin_count": 32, "range": (-500, 400), "resample": (2, 2)}, 346),
    "config_C": ({"bin_width": 25, "range": (-1000, 400), "resample": 2, "ivh_bin_width": 2.5}, 210),
    "config_D": ({"bin_count": 32, "outliers": 3, "resample": 2}, 210),
    "config_E": (
        {"bin_count": 32, "outliers": 3, "range": (-1000, 400), "resample": 2}
        | {"interpolation": "cubic", "ivh_bin_count": 1000},
        210,
    ),
}


@pytest.mark.parametrize("name", CONFIGURATIONS)
def test_every_reference_value_is_met(data, name):
    options, count = CONFIGURATIONS[name]
    folder = data / "ibsi" / (name if name == "digital_phantom" else "ct_phantom")
    found = vl.extract_features(folder / "image.nii.gz", folder / "mask.nii.gz", all=True, **options).iloc[0]
    table = pd.read_csv(data / "ibsi" / "reference_values.csv").dropna(subset="value")
    table = table[(table.dataset == name) & ~table.family.str.startswith("Diagnostics")]
    missed = {
        row.tag: (found[row.tag], row.value)
        for row in table.itertuples()
        if not (
            abs(found[row.tag] - row.value) <= row.tolerance or float(f"{found[row.tag]:.3g}") == row.value
        )
    }
    assert (len(table), missed) == (count, {})

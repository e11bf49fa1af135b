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


FILTERS = {
    "A": [
        "mean:size=5,dims=2",
        "log:sigma=1.5,dims=2",
        "laws:kernels=L5E5,rotations=max,energy=7",
        "gabor:sigma=5,wavelength=2,gamma=1.5,rotations=mean,step=22.5",
        "wavelet:name=db3,band=LH,rotations=mean",
        "wavelet:name=db3,band=HH,level=2,rotations=mean",
        "simoncelli:dims=2,edges=periodic",
        "simoncelli:level=2,dims=2,edges=periodic",
    ],
    "B": [
        "mean:size=5",
        "log:sigma=1.5",
        "laws:kernels=L5E5E5,rotations=max,energy=7",
        "gabor:sigma=5,wavelength=2,gamma=1.5,rotations=mean,step=22.5,dims=3",
        "wavelet:name=db3,band=LLH,rotations=mean",
        "wavelet:name=db3,band=HHH,level=2,rotations=mean",
        "simoncelli:edges=periodic",
        "simoncelli:level=2,edges=periodic",
    ],
}


@pytest.mark.parametrize(
    ("name", "options", "count"), [("A", {}, 162), ("B", {"resample": 1, "interpolation": "cubic"}, 161)]
)
def test_every_reference_value_of_the_filtered_ct_is_met(data, name, options, count):
    files = (data / "ibsi" / "ct_phantom" / f"{part}.nii.gz" for part in ("image", "mask"))
    found = vl.extract_features(*files, range=(-1000, 400), families="stat", filters=FILTERS[name], **options)
    table = pd.read_csv(data / "ibsi2" / "phase2_reference_values.csv", sep=";")
    table = table[table.filter_id.str.endswith(name)].dropna(subset="consensus_value")
    missed = {}
    for row in table.itertuples():
        value = found.filter(regex=f"^{row.feature_tag}(_|$)").iloc[0, int(row.filter_id[0]) - 1]
        if not abs(value - row.consensus_value) <= row.tolerance:
            missed[row.filter_id, row.feature_tag] = value, row.consensus_value
    assert (len(table), missed) == (count, {})

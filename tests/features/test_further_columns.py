"""Filters, rings and each channel's settings, against measuring the same thing plainly."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial import cKDTree

import voxlearn as vl
from voxlearn.images.axes import turned_to

FAMILIES = ["stat", "ih", "ivh", "texture"]


def columns(table, ending):
    return table.filter(regex=f"{ending}$").rename(columns=lambda name: name.removesuffix(ending))


def assert_same(found, expected):
    expected = expected.drop(columns="region")
    pd.testing.assert_frame_equal(found[expected.columns], expected, rtol=1e-9)


@pytest.mark.parametrize(
    ("spec", "label"),
    [
        ("log:sigma=1", "log_sigma-1"),
        ("mean:size=9,edges=periodic", "mean_size-9_edges-periodic"),
        ("wavelet:name=db2,band=HLH,level=2,edges=zero", "wavelet_db2_HLH_level-2_edges-zero"),
        ("laws:kernels=L5E5,rotations=max,energy=2", "laws_L5E5_energy-2_dims-2_rotations-max"),
        ("simoncelli", "simoncelli"),
        ("riesz:order=11", "riesz_11_dims-2"),
    ],
)
def test_a_regions_box_gives_the_features_of_the_whole_response(lesion, spec, label):
    image, mask = lesion
    halves = mask.with_data(mask.data * (1 + (np.arange(14) > 6)))
    found = vl.extract_features(image, halves, filters=[spec, "mean:size=3"])
    expected = vl.extract_features(vl.filter_image(image, spec).image, halves, families=FAMILIES)
    assert_same(columns(found, f"_{label}"), expected)


def test_filtered_features_do_not_depend_on_the_stored_axes(lesion):
    options = {"filters": ["wavelet", "gabor:sigma=2,wavelength=3,angle=20"], "resample": 1.5, "ring": 3}
    turned = (turned_to(part, np.array([[0, 0, -1], [1, 0, 0], [0, -1, 0]])) for part in lesion)
    pd.testing.assert_frame_equal(
        vl.extract_features(*turned, **options), vl.extract_features(*lesion, **options)
    )


def test_the_scans_bins_and_range_do_not_apply_to_a_response(lesion):
    image, mask = lesion
    found = vl.extract_features(
        image, mask, filters="log:sigma=2", bin_width=25, range=(450, None), bin_count=8
    )
    kept = vl.filter_image(image, "log:sigma=2").image.data[(mask.data > 0) & (image.data >= 450)]
    assert found["stat_mean_log_sigma-2"].item() == pytest.approx(kept.mean(dtype=float))
    assert found["ih_max_log_sigma-2"].item() == 8
    assert found["ih_max"].item() == (found["stat_max"].item() - 450) // 25 + 1


def test_a_ring_holds_the_voxels_within_its_width(lesion):
    image, mask = lesion
    places = np.argwhere(np.ones(mask.shape)) * mask.spacing
    distances = cKDTree(places[mask.data.ravel() > 0]).query(places)[0].reshape(mask.shape)
    ring = mask.with_data((distances > 0) & (distances <= 4 + 1e-9))
    found = vl.extract_features(image, mask, ring=4)
    assert_same(found, vl.extract_features(image, mask))
    assert_same(columns(found, "_ring"), vl.extract_features(image, ring, families=["morph", *FAMILIES]))


def test_each_channel_has_its_own_settings(lesion, tmp_path, command):
    ct, mask = lesion
    pet = ct.with_data(ct.data[::-1] / 100)
    for name, image in {"image": ct, "pet": pet, "mask": mask}.items():
        vl.write_image(image, tmp_path / f"{name}.nii")
    (tmp_path / "cases.csv").write_text("image,image_pet,mask\nimage.nii,pet.nii,mask.nii\n")
    own = "image:bin_width=25,range=450..", "pet:bin_width=0.25,bin_min=0"
    outcome = command("features", tmp_path / "cases.csv", "-o", tmp_path / "f.csv", "--per-channel", *own)
    assert outcome.status == 0, outcome.err
    found = vl.read_table(tmp_path / "f.csv")
    for name, options in {
        "image": {"bin_width": 25, "range": (450, None)},
        "pet": {"bin_width": 0.25, "bin_min": 0},
    }.items():
        expected = vl.extract_features(tmp_path / f"{name}.nii", mask, families=FAMILIES, **options)
        np.testing.assert_allclose(columns(found, f"_{name}")[expected.columns[1:]], expected.iloc[:, 1:])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"per_channel": {"pet": {"bin_width": 1}}}, "one of ch1; got 'pet'"),
        ({"per_channel": ["ch1:resample=2"]}, "one of bin_width"),
        ({"per_channel": ["ch1:bin_width=wide"]}, "above 0"),
        ({"ring": 0.5}, "holds no voxel"),
        ({"filters": ["log:sigma=1"], "families": "shape"}, "only intensity and texture"),
        ({"params": {}, "bin_width": 5}, "Leave `bin_width=` out"),
    ],
)
def test_mistakes_are_named(lesion, options, message):
    with pytest.raises(vl.InputError, match=message):
        vl.extract_features(*lesion, **options)


@pytest.mark.parametrize("uses_file", [False, True])
def test_a_model_measures_new_scans_as_it_learnt(case_list, uses_file):
    file, stored = case_list.with_name("p.yaml"), case_list.with_name("model.vxl")
    file.write_text("imageType: {Wavelet: {}}\nfeatureClass: {firstorder: [Mean]}\nsetting: {label: 1}\n")
    options = {"filters": ["wavelet"], "ring": 0.3, "families": "stat", "per_channel": ["ch1:outliers=2"]}
    if uses_file:
        options = {"params": file}
    cases = vl.read_table(case_list)[["image", "mask", "spacing", "label"]]
    vl.train(
        cases, target="label", positive="b", model="logistic", folds=3, as_scanned=True, **options
    ).model.save(stored)
    measured = vl.extract_features(cases, **options)
    file.unlink()
    model = vl.load_model(stored)
    from_scans, from_table = (
        vl.predict(model, table).table.filter(like="probab") for table in (cases, measured)
    )
    assert from_scans.nunique().min() > 1
    pd.testing.assert_frame_equal(from_scans, from_table)

"""PET's own measures, and voxels that hold no value."""

import numpy as np
import pandas as pd
import pytest

import voxlearn as vl
from voxlearn.images.image import Provenance

SPACING = np.array([2.0, 2.5, 3.0])


def volume(values, **facts):
    return vl.Image(values, np.diag([*SPACING, 1]), provenance=Provenance(**facts))


@pytest.fixture
def lesion():
    places = np.moveaxis(np.indices((24, 20, 16)), 0, -1) * SPACING
    distance = np.linalg.norm(places - 24, axis=-1)
    suv = 1 + 9 * np.exp(-(distance**2) / 90) + np.random.default_rng(0).uniform(0, 0.3, distance.shape)
    suv[16, 10, 8] = 12  # the hottest voxel is not where the peak is
    return suv, distance < 13, places


@pytest.mark.parametrize("options", [{}, {"resample": 1, "normalise": "zscore", "outliers": 2, "ring": 4}])
def test_uptake_follows_its_definitions_whatever_the_preparation(lesion, options):
    suv, mask, places = lesion
    row = vl.extract_features(volume(suv, unit="SUV"), volume(mask), **options).iloc[0]
    radius, millilitres = (3000 / (4 * np.pi)) ** (1 / 3), SPACING.prod() / 1000
    peak = max(suv[np.linalg.norm(places - centre, axis=-1) <= radius].mean() for centre in places[mask])
    assert (row["pet_suv_max"], row["pet_suv_peak"]) == pytest.approx((12, peak))
    for ending, least in {"": 0, "_40": 4.8, "_41": 4.92, "_50": 6}.items():
        active = suv[mask & (suv >= least)]
        found = [
            row[f"pet_{tag}{ending}"] for tag in ("suv_mean", "metabolic_volume", "total_lesion_glycolysis")
        ]
        assert found == pytest.approx([active.mean(), active.size * millilitres, active.sum() * millilitres])


def test_uptake_is_measured_where_the_unit_is_suv_or_it_is_asked_for(lesion):
    suv, mask = volume(lesion[0]), volume(lesion[1])
    ct = volume(lesion[0], unit="HU")
    assert not vl.extract_features(suv, mask).filter(like="pet_").size
    asked = vl.extract_features([ct, suv], mask, families="pet", mtv_percent=42.5)
    assert list(asked.filter(like="volume")) == ["pet_metabolic_volume_ch2", "pet_metabolic_volume_42.5_ch2"]
    with pytest.raises(vl.InputError, match="PET volume in SUV"):
        vl.extract_features(ct, mask, families="pet")
    with pytest.raises(vl.InputError, match="percentages"):
        vl.extract_features(suv, mask, mtv_percent=0.41)


def test_the_printed_table_has_what_a_pet_report_gives(lesion):
    found = vl.measure_features(volume(lesion[0], unit="SUV"), volume(lesion[1]), families="pet")
    tags = ["suv_max", "suv_peak", "metabolic_volume", "total_lesion_glycolysis", "metabolic_volume_41"]
    assert {f"pet_{tag}" for tag in tags} <= found.rows()[0].keys()


def test_the_real_sarcoma_has_its_known_uptake(data):
    mask = next((data / "ibsi2/sarcoma/STS_002").glob("PET_mask*"))
    row = vl.extract_features(data / "pet/sarcoma_STS_002_PET.zip", mask, align=True).iloc[0]
    assert (row["pet_suv_mean"], row["pet_suv_max"]) == pytest.approx((7.369624, 21.675747))


@pytest.mark.filterwarnings("ignore:Voxels that are NaN")
@pytest.mark.parametrize("options", [{}, {"resample": 1.5}, {"filters": "log:sigma=3"}])
@pytest.mark.parametrize("kind", ["round field", "cropped", "masked"])
def test_voxels_without_a_value_count_only_towards_the_shape(lesion, kind, options):
    suv, mask, places = lesion
    ct = np.rint(20 * suv)
    outside = places[..., 0] > 30
    if kind == "round field":
        outside |= np.linalg.norm(places[..., :2] - 24, axis=-1) > 22
    image = volume(
        np.where(outside, -3024, ct).astype(np.int16), modality="CT" if kind == "cropped" else None
    )
    if kind == "masked":
        image = volume(np.ma.masked_array(ct.astype(np.int16), outside))
    found = vl.extract_features(image, volume(mask), **options)
    expected = vl.extract_features(volume(np.where(outside, np.nan, ct)), volume(mask), **options)
    pd.testing.assert_frame_equal(found, expected, rtol=1e-4)
    assert found["stat_min"].item() >= 20
    assert found.filter(like="stat_mean").notna().all(axis=None)
    if not options:
        assert found["stat_mean"].item() == pytest.approx(ct[mask & ~outside].mean())
        assert found["morph_vol_approx"].item() == pytest.approx(mask.sum() * SPACING.prod())


def test_pictures_with_and_without_a_pixel_size_make_no_table(lesion, tmp_path):
    picture = (20 * lesion[0][..., 8]).astype(np.uint8)
    vl.write_image(vl.Image(picture), tmp_path / "a.png")
    vl.write_image(vl.Image(picture, np.diag([0.1, 0.1, 1, 1])), tmp_path / "b.nii")
    with pytest.raises(vl.InputError, match=r"pixel size of .*a.* is unknown"):
        vl.extract_features(pd.DataFrame({"image": [str(tmp_path / "a.png"), str(tmp_path / "b.nii")]}))

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import voxlearn as vl
from voxlearn.features.extract import measure_features
from voxlearn.features.feature_record import feature_record
from voxlearn.features.settings import FeatureSettings
from voxlearn.io.reading import Reading


def test_a_list_keeps_its_columns_and_tells_them_from_features(case_list):
    table = vl.extract_features(case_list)
    carried = [name for name in table if name not in feature_record(table).columns]
    assert carried == ["image", "mask", "unused_second", "patient", "spacing", "label", "region"]
    assert table.patient[0] == "000"
    folder = case_list.parent
    alone = vl.extract_features(folder / "i3.png", folder / "m3.png", reading=Reading(spacing=(0.1,)))
    np.testing.assert_array_equal(table.loc[[3], alone.columns], alone)


def test_a_client_gives_the_same_table(case_list):
    with ThreadPoolExecutor(2) as client:
        pd.testing.assert_frame_equal(
            vl.extract_features(case_list, client=client), vl.extract_features(case_list)
        )


def test_bad_cases_are_named_and_the_rest_are_measured(case_list):
    (case_list.parent / "i1.png").unlink()
    case_list.write_text(case_list.read_text().replace("m4.png", ""))
    result = measure_features(case_list)
    assert list(result.failures) == ["i1", "i4"]
    assert result.table.image.tolist() == ["i0.png", "i2.png", "i3.png", "i5.png"]


def test_further_channels_are_named_by_their_columns(case_list):
    cases = vl.read_table(case_list)
    table = vl.extract_features(cases.assign(image_t2=cases.unused_second, region="left"), families="stat")
    assert table.stat_mean_t2.eq(1).all()
    assert table.stat_mean_image.gt(50).all()
    assert table.case_region.eq("left").all()


def test_a_second_reader_gives_each_features_icc(case_list):
    result = measure_features(case_list, second_mask="unused_second")
    iccs = {row["feature"]: row for row in result.reliability}
    assert iccs["morph_area"]["low"] < 0.9 < iccs["morph_area"]["icc"] < iccs["morph_area"]["high"] < 1
    assert iccs["stat_max"]["icc"] < 0.2  # the wider outline takes in the bright surroundings
    assert np.isnan(iccs["ngl_dc_perc_2D"]["icc"])
    pd.testing.assert_frame_equal(result.table, vl.extract_features(case_list))


def test_perturbed_masks_follow_the_seed(case_list):
    first, again, other = (
        pd.DataFrame(measure_features(case_list, perturb=2, seed=seed).reliability).set_index("feature").icc
        for seed in (0, 0, 1)
    )
    assert first.equals(again)
    assert not first.equals(other)
    assert 0.8 < first["morph_area"] < 1


def test_lesions_are_paired_by_overlap_not_by_rank():
    first, second = np.zeros((2, 12, 60), np.uint8)
    for place, (one, other) in enumerate([(4, 5), (5, 4), (9, 9), (2, 0)]):
        (
            first[2 : 2 + one, 12 * place : 12 * place + 5],
            second[2 : 2 + other, 12 * place : 12 * place + 5],
        ) = 1, 1
    image = np.broadcast_to(np.arange(60.0) // 12, first.shape)
    result = measure_features(image, first, second_mask=second, settings=FeatureSettings(split=True))
    (row,) = (row for row in result.reliability if row["feature"] == "stat_mean")
    assert (row["icc"], row["regions"]) == (1, 3)


def test_an_icc_of_one_region_is_refused(lesion):
    with pytest.raises(vl.InputError, match="at least 3 regions"):
        measure_features(*lesion, perturb=2)

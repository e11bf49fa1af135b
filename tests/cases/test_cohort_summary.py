import numpy as np

from voxlearn.cases.cohort_summary import find_outliers


def flagged(name, values):
    return [int(case) for case in find_outliers({str(n): {name: value} for n, value in enumerate(values)})]


def test_ordinary_cohorts_are_seldom_flagged():
    rng = np.random.default_rng(0)
    for size in (6, 20, 200):
        assert sum(len(flagged("volume_ml", rng.normal(1200, 130, size))) for _ in range(100)) < size


def test_far_cases_do_not_hide_each_other():
    assert flagged("volume_ml_2", [600, 640, 580, 620, 610, 590, 630, 90, 95, np.nan, None]) == [7, 8]


def test_a_trifle_among_copies_and_a_better_fit_are_not_flagged():
    assert flagged("volume_ml", [100] * 9 + [101]) == []
    assert flagged("mean_dice", [0.6, 0.61, 0.59, 0.6, 0.62, 0.99, 0.1]) == [6]
    assert flagged("worst_hd95_mm", [1] * 9 + [1.41, 2, 6]) == [11]
    assert flagged("volume_ml", [0] * 9 + [5]) == [9]


def test_sizes_that_vary_by_factors_are_judged_by_factors():
    lesions = np.random.default_rng(0).lognormal(5, 0.9, 200).tolist()
    assert flagged("area_mm2", [*lesions, 0.5, 50_000]) == [200, 201]
    assert flagged("volume_ml", [0, 0, 0, 0, 1, 2, 3, 4, 5, 9, 14]) == []


def test_heads_are_compared_by_tissue_and_not_by_label():
    t1 = {"csf_ml": 200, "white_matter_ml": 500, "volume_ml_1": 200, "volume_ml_3": 500}
    t2 = t1 | {"volume_ml_1": 500, "volume_ml_3": 200}
    atrophied = t1 | {"csf_ml": 600, "volume_ml_1": 600}
    found = find_outliers(dict.fromkeys("abcdefg", t1) | {"t2": t2, "atrophied": atrophied})
    assert found == {"atrophied": {"csf_ml": "csf_ml 600 (median 200)"}}

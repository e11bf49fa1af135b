import numpy as np
import pytest
from scipy import ndimage
from scipy.optimize import linear_sum_assignment

import voxlearn as vl

CORNERS = np.ones((3, 3, 3))


@pytest.fixture
def masks():
    random = np.random.default_rng(0)
    field, noise = ndimage.gaussian_filter(random.normal(size=(2, 30, 30, 20)), (0, 1, 1, 1))
    return field + 0.4 * noise > 0.3, field > 0.3


def pieces(mask, least=1):
    numbers, count = ndimage.label(mask, CORNERS)
    return [numbers == number for number in range(1, count + 1) if (numbers == number).sum() >= least]


def objects(found, true, **options):
    return vl.compare(found, true, objects=True, **options).summary()["objects"]


@pytest.mark.parametrize("overlap", [None, 0, 0.2, 0.7])
def test_one_to_one_equals_brute_force(masks, overlap):
    marked, true = map(pieces, masks)
    shares = np.array([[(one & other).sum() / (one | other).sum() for other in true] for one in marked])
    enough = shares > (0.5 if overlap is None else overlap)
    found = enough[linear_sum_assignment(enough, maximize=True)].sum()
    scores = objects(*masks, overlap=overlap)
    assert (scores["found"], scores["missed"]) == (found, len(true) - found)
    assert scores["f1"] == pytest.approx(2 * found / (len(marked) + len(true)))
    assert sum(row["false"] for row in scores["by_size"]) == len(marked) - found


def test_the_lesion_rule_equals_brute_force(masks):
    marked, true = (pieces(mask, 3) for mask in masks)
    recall = np.mean([masks[0][lesion].mean() >= 0.1 for lesion in true])
    precision = np.mean([np.any(true, axis=0)[piece].any() for piece in marked])
    scores = objects(*masks, overlap="lesion")
    assert (scores["recall"], scores["precision"]) == pytest.approx((recall, precision))
    assert scores["f1"] == pytest.approx(2 / (1 / recall + 1 / precision))


def test_numbered_objects_may_touch_be_in_pieces_and_have_any_numbers():
    true = np.arange(1, 11).repeat(4)[None].repeat(5, axis=0)
    true[2, :4] = 0
    scores = objects(np.where(true, 500 - true, 0), true)
    assert (scores["true"], scores["f1"]) == (10, 1)
    assert [(row["from_area_mm2"], row["true"]) for row in scores["by_size"]] == [(10, 10)]


def test_nothing_marked_has_no_precision(masks):
    scores = objects(np.zeros_like(masks[1]), masks[1])
    assert np.isnan(scores["precision"])
    assert scores["f1"] == scores["recall"] == 0


def test_a_good_dice_does_not_hide_missed_lesions(command):
    found = np.zeros((30, 30, 30), np.uint8)
    found[2:14, 2:14, 2:14] = 1
    true = found.copy()
    true[20:22, 2::4, 5:7] = 1
    with pytest.warns(vl.VoxlearnWarning, match="7 of its 8 true objects are missed"):
        vl.compare(found, true)
    np.save("found.npy", found)
    np.save("true.npy", true)
    for rule in "lesion", 0.3:
        outcome = command(
            "compare", "found.npy", "true.npy", "--overlap", rule, "--json", "--report", "r.html"
        )
        assert outcome.json["objects"]["f1"] == pytest.approx(2 / 9)
    assert command("compare", "found.npy", "true.npy", "--overlap", 50).status == 2

import numpy as np
import pytest

import voxlearn as vl
from voxlearn.images.voxels import select_voxels

NOISE = np.random.default_rng(0).normal(100, 5, (30, 32, 20))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(120, 100, 90, 2), (30, 20, 25, 50)])
def test_values_go_out_and_back_in_any_memory_order(order, shape):
    values = np.random.default_rng(0).normal(size=shape).astype(np.float32, order=order)
    mask = values[..., 0] > 0.3
    voxels = select_voxels(values, mask)
    np.testing.assert_array_equal(voxels.values[1], values[..., 1].ravel("F")[mask.ravel("F")])
    np.testing.assert_array_equal(voxels.to_image(voxels.values).data, values * mask[..., None])


@pytest.mark.parametrize("padding", [0, -1024, np.nan])
def test_padding_is_left_out_even_if_the_anatomy_is_cut_off(padding):
    inside = np.zeros(NOISE.shape, bool)
    inside[5:25, 5:25, :15] = True
    padded = np.where(inside, NOISE, padding)
    np.testing.assert_array_equal(select_voxels(padded).inside, inside)
    assert select_voxels(np.nan_to_num(padded), "none").count == NOISE.size


def test_a_noisy_or_merely_dark_border_is_not_padding():
    assert select_voxels(NOISE).count == NOISE.size
    assert select_voxels(np.random.default_rng(0).poisson(0.4, NOISE.shape)).count == NOISE.size


@pytest.mark.parametrize("step", [1, -1])
def test_padding_must_be_in_every_channel(step):
    channels = [np.pad(NOISE[1:-1, 1:-1, 1:-1], 1), NOISE][::step]
    assert select_voxels(np.stack(channels, axis=-1)).count == NOISE.size


@pytest.mark.parametrize("count", [2, 12])
def test_each_channel_has_its_own_padding(count):
    inside = np.pad(np.ones((28, 30, 18), bool), 1)
    fillers = [np.nan, *range(count)]
    channels = np.where(inside[..., None], NOISE[..., None], fillers)
    last = np.where(inside, 5, -7).astype(np.int16)
    np.testing.assert_array_equal(select_voxels([channels, last]).inside, inside)


def test_nan_is_no_distinct_value():
    values = np.pad(np.full((20, 20), 7.0), 5)
    values[10, 10:13] = np.nan
    voxels = select_voxels(values)  # one value would remain without the padding, so that is kept
    assert (voxels.count, voxels.count_distinct(5)) == (values.size - 3, 2)
    with pytest.raises(vl.InputError, match="2 distinct values cannot make 3 classes"):
        voxels.require_distinct(3)


def test_distinct_samples_are_counted_over_all_channels_and_voxels():
    values = np.zeros((40, 40, 40, 2))
    values[1, 1, 1, 0] = values[2, 2, 2, 1] = values[3, 3, 3] = 1
    assert [select_voxels(values, "none").count_distinct(enough) for enough in (2, 4, 9)] == [2, 4, 4]


@pytest.mark.parametrize("order", "CF")
def test_a_small_mask_in_a_large_volume(order):
    values = np.random.default_rng(0).random((90, 100, 110), np.float32).copy(order)
    mask = np.zeros(values.shape, bool, order)
    mask[40:50, 5:9, 100:] = True
    values[45, 6, 105] = values[0, 0, 0] = np.nan
    usable = mask & np.isfinite(values)
    np.testing.assert_array_equal(select_voxels(values, mask).values[0], values.T[usable.T])


def test_the_corners_round_a_fan_that_is_cut_off_are_padding():
    rows, columns = np.indices((80, 100))
    speckle = np.random.default_rng(0).integers(1, 255, rows.shape)
    fan = np.abs(columns - 50) < rows + 10
    np.testing.assert_array_equal(vl.segment(speckle * fan, method="kmeans").labels.data > 0, fan)
    assert vl.segment(speckle * (columns > 30), method="kmeans").labels.data.all()

import numpy as np
import pytest

from voxlearn.images.voxels import select_voxels

NOISE = np.random.default_rng(0).normal(100, 5, (30, 32, 20))


@pytest.mark.parametrize("order", "CF")
def test_values_go_out_and_back_in_any_memory_order(order):
    values = np.random.default_rng(0).normal(size=(120, 100, 90, 2)).astype(np.float32, order=order)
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

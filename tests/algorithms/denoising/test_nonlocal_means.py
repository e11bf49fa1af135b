import numpy as np
import pytest
from scipy import ndimage, stats

from voxlearn.algorithms.denoising.noise_level import Noise, rician_signal
from voxlearn.algorithms.denoising.nonlocal_means import REACH, nonlocal_means


def test_a_voxel_is_the_weighted_mean_that_the_formula_gives():
    volume = np.random.default_rng(0).normal(0, 1.3, (11, 11, 11))
    blur = ndimage.generate_binary_structure(3, 1) * 0.09
    blur[1, 1, 1] = 1 - 6 * 0.09
    guide = ndimage.convolve(volume, blur) / np.linalg.norm(blur)
    weights = np.zeros(volume.shape)
    for z, y, x in np.argwhere(np.ones((5, 5, 5))) + 3:
        distance = np.mean((guide[z - 1 : z + 2, y - 1 : y + 2, x - 1 : x + 2] - guide[4:7, 4:7, 4:7]) ** 2)
        weights[z, y, x] = np.exp(-max(distance - 2, 0) / 2.1)
    smooth = nonlocal_means(volume, np.ones(volume.shape, bool), (1, 1, 1), Noise(1))
    assert smooth[5, 5, 5] == pytest.approx(np.average(volume, weights=weights), abs=1e-5)


@pytest.mark.parametrize(
    ("shape", "spacing"), [((70, 50, 90), (1, 1, 1)), ((1, 130, 170), (1, 1, 1)), ((30, 40, 50), (1, 1, 3))]
)
def test_a_padded_chunk_gives_the_bytes_of_the_whole(shape, spacing):
    rng = np.random.default_rng(0)
    volume, inside = rng.rayleigh(size=shape).astype(np.float32), rng.random(shape) < 0.9
    whole = nonlocal_means(volume, inside, spacing, Noise(1, rician=True))
    chunk = nonlocal_means(volume[:, 7:, 11:], inside[:, 7:, 11:], spacing, Noise(1, rician=True))
    assert np.array_equal(chunk[:, REACH:, REACH:], whole[:, 7 + REACH :, 11 + REACH :])


def test_the_rician_mean_is_inverted():
    signals = np.array([0, 2, 3, 5, 10])
    assert rician_signal(stats.rice.mean(signals).astype(np.float32)) == pytest.approx(signals, abs=0.02)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter
from skimage.restoration import denoise_nl_means

import voxlearn as vl


def phantom(shape):
    radius = np.linalg.norm(np.indices(shape).T / shape - 0.5, axis=-1).T
    return np.select([radius < 0.2, radius < 0.42], [160.0, 100.0], 0)


def noisy(clean, sigma, rician=False):
    real, imaginary = np.random.default_rng(0).normal(0, sigma, (2, *clean.shape))
    return np.hypot(clean + real, imaginary) if rician else clean + real


def error(image, clean):
    return np.sqrt(np.mean((image - clean) ** 2))


@pytest.mark.parametrize("rician", [False, True])
@pytest.mark.parametrize(
    ("shape", "spacing"), [((48, 44, 40), (1, 1, 1)), ((160, 150), (1, 1, 1)), ((90, 6, 80), (0.8, 5, 0.8))]
)
def test_level_and_kind_of_noise_are_found_and_most_of_it_removed(shape, spacing, rician):
    clean = phantom(shape)
    result = vl.denoise(vl.Image(noisy(clean, 10, rician), np.diag([*spacing, 1])))
    assert result.sigma == pytest.approx(10, rel=0.08)
    assert result.noises[0].rician == rician
    assert error(result.image.data, clean) < 3.5
    assert abs(result.image.data[clean == 0].mean()) < 2.5  # Rician noise alone lifts it to 12.5


def test_a_weak_rician_signal_is_measured_without_bias():
    result = vl.denoise(noisy(np.full((40, 40, 40), 20.0), 10, rician=True), noise="rician")
    assert result.sigma == pytest.approx(10, rel=0.05)
    assert result.image.data.mean() == pytest.approx(20, abs=0.7)


def test_the_template_with_five_percent_noise_passes_34_decibels():
    from nilearn.datasets import load_mni152_template

    clean = load_mni152_template(resolution=1).get_fdata(dtype=np.float32)[40:140, 60:160, 60:120]
    result = vl.denoise(noisy(clean, 0.05), clean > 0)
    assert -20 * np.log10(error(result.image.data[clean > 0], clean[clean > 0])) > 35


def test_a_clean_image_is_unchanged():
    clean = phantom((40, 40, 40))
    result = vl.denoise(clean, "none")
    assert np.array_equal(result.image.data, clean)
    assert "No noise" in result.notes[0]


def test_the_outside_is_kept_and_has_no_influence():
    clean = phantom((30, 50, 80))
    mask, insides = clean > 0, []
    for threads, outside in [(1, 0), (4, 1e6), (2, np.nan)]:
        image = np.where(mask, noisy(clean, 10), outside)
        with vl.use_threads(threads):
            smooth = vl.denoise(image, mask).image.data
        assert np.array_equal(smooth[~mask], image[~mask], equal_nan=True)
        insides.append(smooth[mask].tobytes())
    assert len(set(insides)) == 1


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_units_do_not_matter(scale):
    image = noisy(phantom((24, 24, 24)), 10).astype(np.float32)
    assert vl.denoise(image * scale).image.data / scale == pytest.approx(
        vl.denoise(image).image.data, abs=0.01
    )


@pytest.mark.parametrize("scale", [1e-60, 1e60])
def test_units_beyond_float32_do_not_matter(scale):
    image = noisy(phantom((24, 24)), 10)
    assert vl.denoise(image * scale).image.data / scale == pytest.approx(
        vl.denoise(image).image.data, abs=0.01
    )


def test_a_list_gives_the_channels():
    first, second = noisy(phantom((40, 50)), 4), noisy(phantom((40, 50)), 12)
    assert np.array_equal(vl.denoise([first, second]).image.data[..., 1], vl.denoise(second).image.data)


def test_each_channel_has_its_own_noise():
    clean = phantom((120, 120))
    result = vl.denoise(vl.Image(np.dstack([noisy(clean, 4), noisy(clean, 12)]), multichannel=True))
    assert list(result.table["sigma"]) == pytest.approx([4, 12], rel=0.1)
    assert error(result.image.data, clean[..., None]) < 3


@given(
    shape=st.lists(st.integers(1, 9), min_size=2, max_size=3),
    dtype=st.sampled_from([np.uint8, np.int16, np.float32, bool]),
    sigma=st.sampled_from([None, 3.0]),
)
def test_any_small_image_stays_within_its_range(shape, dtype, sigma):
    image = np.random.default_rng(0).integers(20, size=shape).astype(dtype)
    smooth = vl.denoise(image, sigma=sigma, noise="gaussian").image.data
    assert smooth.shape == image.shape
    assert image.min() - 1e-4 <= smooth.min() <= smooth.max() <= image.max() + 1e-4


@pytest.mark.parametrize(
    ("settings", "words"),
    [({"sigma": -1}, "sigma"), ({"noise": "pink"}, "one of"), ({"noise": "rician"}, "negative")],
)
def test_impossible_settings_are_refused(settings, words):
    with pytest.raises(vl.InputError, match=words):
        vl.denoise(noisy(np.zeros((9, 9)), 1), **settings)


def test_the_command_keeps_the_grid_and_reports_sigma(command, tmp_path):
    clean, affine = phantom((32, 32, 32)), np.diag([-1.5, 1.5, 1.5, 1])
    vl.write_image(vl.Image(noisy(clean, 10).round().astype(np.int16), affine), tmp_path / "t1.nii.gz")
    summary = command("denoise", "t1.nii.gz", "-o", "out.nii.gz", "--report", "r.html", "--json").json
    assert summary["sigma"] == pytest.approx(10, rel=0.1)
    assert np.array_equal(vl.read_image("out.nii.gz").affine, affine)
    assert error(vl.read_image("out.nii.gz").data, clean) < 4
    assert "What was removed" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize("axis", range(3))
def test_a_mask_drawn_on_one_slice(axis):
    clean = np.full((48, 48, 48), 100.0)
    mask = np.indices(clean.shape)[axis] == 8
    result = vl.denoise(noisy(clean, 6), mask)
    assert result.sigma == pytest.approx(6, rel=0.25)
    assert error(result.image.data[mask], 100) < 3


def test_a_picture_full_of_edges_is_not_taken_for_noise():
    field = gaussian_filter(np.random.default_rng(1).normal(size=(128, 128)), 3)
    clean = 60.0 + 55 * np.digitize(field, np.quantile(field, [0.3, 0.7]))
    result = vl.denoise(noisy(clean, 8))
    assert result.sigma == pytest.approx(8, rel=0.15)
    assert error(result.image.data, clean) < 4.8


def test_sharp_edges_in_a_picture_come_out_as_well_as_from_scikit_image():
    field = gaussian_filter(np.random.default_rng(2).normal(size=(192, 192)), 3)
    clean = 60.0 + 55 * np.digitize(field, np.quantile(field, [0.3, 0.7]))
    image = noisy(clean, 8)
    theirs = denoise_nl_means(image, 3, 2, 8, sigma=8, preserve_range=True)
    assert error(vl.denoise(image).image.data, clean) < 1.02 * error(theirs, clean)

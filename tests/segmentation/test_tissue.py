from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import voxlearn as vl
from voxlearn.metrics import dice

MEANS = np.array([40, 100, 135.0])


def scores(result, truth):
    return np.array([dice(np.asarray(truth), result.labels.data, label) for label in (1, 2, 3)])


def ramp(shape, axis=0):
    return np.linspace(-1, 1, shape[axis]).reshape([-1 if other == axis else 1 for other in range(3)])


def winding(cuts, shape=(48, 48, 48), seed=0):
    smooth = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 4)
    return np.digitize(smooth, np.quantile(smooth, cuts))


def noisy(values, deviation):
    return values + np.random.default_rng(1).normal(0, deviation, values.shape)


@pytest.fixture(scope="module")
def brainweb(data):
    return [vl.read_image(data / "brain" / "brainweb" / f"{name}.nii.gz") for name in ("t1", "labels")]


@pytest.fixture(scope="module")
def as_experts_label(brainweb):
    """BrainWeb in a tight mask, with only the ventricles as CSF (under 2%) and the sulci as grey matter."""
    labels = brainweb[1].data
    deep = ndimage.distance_transform_edt(ndimage.binary_closing(labels > 0, iterations=3)) > 19
    inside = (ndimage.binary_closing(labels > 1) | deep) & (labels > 0)
    truth = np.where(deep, labels, np.maximum(labels, 2)) * inside
    assert 0.005 < np.mean(truth[inside] == 1) < 0.02
    return truth


@pytest.mark.parametrize("atlas", ["auto", "none"])
def test_brainweb(brainweb, atlas):
    scan, truth = brainweb
    assert (scores(vl.segment(scan, truth, atlas=atlas), truth) >= [0.925, 0.92, 0.92]).all()


def test_the_simulated_brain(simulated_brain):
    scan, mask, truth = (
        vl.read_image(simulated_brain / f"{name}.nii.gz") for name in ("t1", "mask", "labels")
    )
    one_channel = scores(vl.segment(scan, mask), truth)
    assert (one_channel >= [0.935, 0.96, 0.955]).all()
    channels = [scan, simulated_brain / "t2.nii.gz", simulated_brain / "pd.nii.gz"]
    assert (scores(vl.segment(channels, mask), truth) > one_channel).all()


@pytest.mark.parametrize("bias", [0, 0.4])
@pytest.mark.parametrize("atlas", ["auto", "none"])
def test_few_grey_levels_a_spike_of_zeros_and_little_csf(brainweb, as_experts_label, bias, atlas):
    scan, truth = brainweb[0], as_experts_label
    values = scan.data * (1 + 0.6 * bias * ramp(scan.shape, 1))
    values = np.rint(values * 79 / values[truth > 0].max())
    edge = np.argwhere((truth > 0) & ~ndimage.binary_erosion(truth > 0))
    values[tuple(edge[: np.count_nonzero(truth) // 100].T)] = 0
    assert (scores(vl.segment(scan.with_data(values), truth, atlas=atlas), truth)[1:] >= [0.87, 0.9]).all()


@pytest.mark.parametrize("atlas", ["auto", "none"])
def test_extreme_voxels_and_a_painted_block_capture_no_class(brainweb, atlas):
    scan, truth = brainweb
    values = scan.data.astype(np.float32)
    values[np.random.default_rng(0).random(scan.shape) < 0.002] = 1e7
    values[40:48, 20:40, 40:50] = 180
    assert (scores(vl.segment(scan.with_data(values), truth, atlas=atlas), truth) >= 0.91).all()


def test_thick_slices_are_smoothed_less_across(brainweb):
    scan, truth = brainweb
    thick = vl.Image(scan.data[:, :, ::3], scan.affine @ np.diag([1, 1, 3, 1]))
    truth = truth.data[:, :, ::3]
    found = scores(vl.segment(thick, truth, atlas="none"), truth)
    assert (found >= 0.915).all()
    assert found.mean() > scores(vl.segment(thick.data, truth), truth).mean()


def test_a_real_scan_keeps_three_tissues_and_its_contrast(data):
    result = vl.segment(data / "brain" / "ms_patient19" / "T1.nii.gz", atlas="none")
    assert result.table["percent"].between(15, 55).all()
    assert result.fit.details["bias_range"] is None


def test_a_known_field_is_recovered():
    tissue = winding([0.2, 0.65])
    clean = noisy(MEANS[tissue], 5)
    field = np.exp(0.2 * ramp(tissue.shape) - 0.15 * ramp(tissue.shape, 2) ** 2)
    result = vl.segment(clean * field)
    assert np.std(np.log(result.corrected.data / clean)) < 0.003
    assert np.mean(result.labels.data == tissue + 1) > 0.995


@pytest.mark.parametrize(
    "tissue", [winding([0.2, 0.65]), np.repeat([0, 1, 2], 16)[:, None, None] + np.zeros((40, 40), int)]
)
def test_a_scan_without_bias_is_left_as_it_is(tissue):
    values = noisy(MEANS[tissue], 8)
    result = vl.segment(values)
    np.testing.assert_array_equal(result.corrected.data, values)
    assert np.mean(result.labels.data == tissue + 1) > 0.995


def test_a_field_across_tissues_that_lie_side_by_side():
    tissue = np.repeat([0, 1, 2], 16)[:, None, None] + np.zeros((48, 48), int)
    values = noisy(MEANS[tissue] * (1 + 0.2 * ramp(tissue.shape, 1)), 6)
    assert np.mean(vl.segment(values).labels.data == tissue + 1) > 0.995


def test_ct_gets_no_field(phantom):
    scan, truth = phantom
    sloped = scan.with_data(scan.data * (1 + 0.2 * ramp(scan.shape)))
    assert vl.segment(sloped, truth).fit.details["bias_range"] is not None
    by_header = sloped.with_data(sloped.data, replace(scan.provenance, modality="CT"))
    by_air = sloped.with_data(np.where(truth.data, sloped.data, -1000))
    for image in (by_header, by_air):
        np.testing.assert_array_equal(vl.segment(image, truth).corrected.data, image.data)


@pytest.mark.parametrize("cuts", [[0.015, 0.6], [0.45, 0.99], [0.45, 0.48], [0.97, 0.99]])
def test_small_classes_are_found(cuts):
    tissue = winding(cuts)
    assert (scores(vl.segment(noisy(MEANS[tissue], 5)), tissue + 1) > 0.9).all()


def test_neighbours_overcome_noise():
    tissue = winding([0.2, 0.65])
    values = noisy(MEANS[tissue], 20)
    assert np.mean(vl.segment(values).labels.data == tissue + 1) > 0.96
    assert np.mean(vl.segment(values, smoothing=0).labels.data == tissue + 1) < 0.86


def test_classes_need_not_hang_together():
    tissue = np.random.default_rng(0).integers(0, 3, (30, 30, 30))
    np.testing.assert_array_equal(vl.segment(noisy(MEANS[tissue], 3)).labels.data, tissue + 1)


@pytest.mark.parametrize("count", [2, 3, 5])
def test_auto_finds_the_number_of_classes(count):
    tissue = winding(np.arange(1, count) / count)
    values = noisy(50 + 30.0 * tissue, 5) * (1 + 0.1 * ramp(tissue.shape))
    assert vl.segment(values, classes="auto").labels.data.max() == count


def test_auto_on_a_brain_and_on_noise(brainweb):
    assert vl.segment(*brainweb, classes="auto", atlas="none").labels.data.max() == 3
    assert (
        "no separate classes" in vl.segment(noisy(np.full((30, 30, 30), 100), 5), classes="auto").warnings[0]
    )


def similar_tissues():
    """A ball of three tissues, of which the brighter two are two deviations of the noise apart."""
    tissue = winding([0.12, 0.6], (64, 64, 64))
    radius = np.linalg.norm(np.indices(tissue.shape) - 31.5, axis=0)
    values = ndimage.gaussian_filter(np.array([50, 100, 112.0])[tissue], 0.8)
    return values, (tissue + 1) * (radius < 30), radius


def test_bright_vessels_capture_no_class():
    values, truth, _ = similar_tissues()
    axes = np.random.default_rng(2).random(values.shape[:2]) < 0.012
    vessels = ndimage.gaussian_filter(np.broadcast_to(axes[..., None] * 600.0, values.shape), 0.7)
    labels = vl.segment(noisy(values + vessels, 6), truth).labels.data
    assert np.mean((labels == truth)[(truth > 0) & (vessels < 2)]) > 0.85


def test_a_dark_rim_captures_no_class():
    values, truth, radius = similar_tissues()
    rim = (radius > 29.2) & (np.indices(truth.shape)[0] > 24)
    labels = vl.segment(noisy(np.where(rim, 0, values), 6), truth).labels.data
    assert np.mean((labels == truth)[(truth > 0) & ~rim]) > 0.85


def test_vessels_keep_their_class_where_there_is_no_other_tissue_for_it():
    vessels = np.broadcast_to(np.random.default_rng(2).random((48, 48, 1)) < 0.03, (48, 48, 48))
    labels = vl.segment(noisy(100 + 100.0 * vessels, 5), classes=2).labels.data
    np.testing.assert_array_equal(labels, 1 + vessels)


def test_the_tails_of_an_ultrasound_picture_take_no_classes(data):
    for picture in sorted((data / "breast_ultrasound" / "images").iterdir())[40:50]:
        assert vl.segment(picture).table["percent"].max() < 85

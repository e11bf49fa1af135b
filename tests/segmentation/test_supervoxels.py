import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.measure import label, regionprops

import voxlearn as vl


def disc(radius=20):
    y, x = np.indices((64, 64))
    return np.hypot(y - 31.5, x - 30) < radius


def assert_connected_from_one(labels, inside):
    assert np.array_equal(labels > 0, inside)
    assert np.array_equal(np.unique(labels[inside]), np.arange(1, labels.max() + 1))
    assert label(labels, connectivity=1).max() == labels.max()


@pytest.mark.parametrize(("radius", "count"), [(20, None), (20, 8), (20, 30), (20, 300), (4, 12)])
def test_a_disc_is_followed_in_any_type_and_units(radius, count):
    image = np.where(disc(radius), 900, 100)
    variants = [image.astype(np.int16), image.astype(np.float32), image * 0.001, image * 1e-9, image * 1e9]
    first, *others = (vl.supervoxels(variant, count).labels.data for variant in variants)
    assert all(np.array_equal(first, other) for other in others)
    assert not set(first[disc(radius)]) & set(first[~disc(radius)])
    assert_connected_from_one(first, np.ones((64, 64), bool))


@pytest.mark.parametrize("shape", [(60, 50), (24, 20, 18)])
def test_noise_with_a_bright_corner_gives_connected_labels(shape):
    image = np.random.default_rng(0).normal(size=shape)
    image[(slice(4),) * len(shape)] += 50
    result = vl.supervoxels(image, 40)
    assert result.count == 40
    assert_connected_from_one(result.labels.data, np.ones(shape, bool))


@given(
    shape=st.lists(st.integers(1, 12), min_size=2, max_size=3),
    filled=st.sampled_from([0.1, 0.6, 1]),
    share=st.floats(0, 1),
    levels=st.sampled_from([1, 2, 200]),
)
def test_any_mask_and_count_give_connected_labels(shape, filled, share, levels):
    rng = np.random.default_rng(0)
    mask = rng.random(shape) < filled
    mask.flat[0] = True
    count = max(1, int(share * mask.sum()))
    result = vl.supervoxels(rng.integers(levels, size=shape), count, mask)
    assert_connected_from_one(result.labels.data, mask)
    assert result.count <= count + label(mask, connectivity=1).max()


def test_supervoxels_are_round_in_mm():
    image = vl.Image(np.random.default_rng(0).normal(size=(64, 64, 16)), np.diag([1, 1, 4, 1]))
    labels = vl.supervoxels(image, 64).labels.data
    widths = np.mean([region.coords.std(0) for region in regionprops(labels)], axis=0) * image.spacing
    assert widths.max() / widths.min() < 1.2


def test_a_thin_shell_gets_the_count_in_even_sizes():
    radius = np.linalg.norm(np.indices((50, 50, 50)) - 24.5, axis=0)
    result = vl.supervoxels(np.ones(radius.shape), 60, (radius > 21) & (radius < 24))
    sizes = result.table["voxels"]
    assert result.count == 60
    assert sizes.max() < 2 * sizes.min()


def test_an_edge_in_any_channel_counts():
    flat = np.random.default_rng(0).normal(5000, 100, (64, 64))
    labels = vl.supervoxels([flat, disc() * 0.001], 30, "none").labels.data
    assert not set(labels[disc()]) & set(labels[~disc()])


def test_neither_the_outside_nor_the_threads_matter():
    image = np.random.default_rng(0).normal(size=(40, 90, 80))
    mask = np.linalg.norm(np.indices(image.shape) - 30, axis=0) < 45
    results = []
    for threads, outside in [(1, 0), (4, 1e6), (3, np.nan)]:
        with vl.use_threads(threads):
            results.append(vl.supervoxels(np.where(mask, image, outside), 100, mask).labels.data)
    assert np.array_equal(results[0], results[1])
    assert np.array_equal(results[0], results[2])


def test_the_table_and_mean_image_match_scikit_image():
    values = np.random.default_rng(0).normal(1e6, 1, (12, 14, 9))
    affine = np.array([[0, -2, 0, 10], [1, 0, 0, -20], [0, 0, 3, 5], [0, 0, 0, 1]])
    result = vl.supervoxels(vl.Image(values, affine), 9)
    for row, region in zip(result.rows(), regionprops(result.labels.data, values), strict=True):
        assert row["volume_ml"] == pytest.approx(region.area * 0.006)
        assert [row["x_mm"], row["y_mm"], row["z_mm"], 1] == pytest.approx(affine @ [*region.centroid, 1])
        assert row["sd"] == pytest.approx(values[result.labels.data == region.label].std())
        assert result.mean.data[tuple(region.coords.T)] == pytest.approx(region.intensity_mean, abs=1e-6)


def test_supervoxels_of_a_brain_keep_to_one_tissue(data):
    folder = data / "brain" / "brainweb"
    result = vl.supervoxels(folder / "t1.nii.gz", 2000, folder / "mask.nii.gz")
    tissues = result.voxels.pick(vl.read_image(folder / "labels.nii.gz").data)
    assert abs(result.count - 2000) < 100
    assert pd.crosstab(result.owners, tissues).max(axis=1).sum() / len(tissues) > 0.85


@pytest.mark.parametrize("settings", [{"count": 0}, {"count": 17}, {"count": 2.5}, {"compactness": np.nan}])
def test_impossible_settings_are_refused(settings):
    with pytest.raises(vl.InputError, match=next(iter(settings))):
        vl.supervoxels(np.arange(16).reshape(4, 4), **settings)


def test_the_command_writes_labels_means_table_and_report(command, tmp_path):
    vl.write_image(vl.Image(np.where(disc(), 900, 100).astype(np.int16), np.eye(4)), tmp_path / "disc.nii.gz")
    outputs = ["-o", "s.nii.gz", "--mean", "m.nii.gz", "--table", "t.csv", "--report", "r.html"]
    summary = command("supervoxels", "disc.nii.gz", *outputs, "--count", 25, "--json").json
    assert summary["count"] == vl.read_image("s.nii.gz").data.max() == len(pd.read_csv("t.csv")) == 25
    assert summary["variance_kept"] == pytest.approx(1)
    assert np.array_equal(vl.read_image("m.nii.gz").data, vl.read_image("disc.nii.gz").data)
    assert "25 supervoxels" in (tmp_path / "r.html").read_text()


def test_the_stored_order_of_the_axes_does_not_matter():
    image = vl.Image(np.random.default_rng(0).normal(size=(20, 24, 12)).cumsum(0), np.diag([1, 1, 2, 1]))
    turn = np.array([[0, -1, 0, 19], [0, 0, 1, 0], [1, 0, 0, 0], [0, 0, 0, 1]])
    other = vl.Image(image.data[::-1].transpose(2, 0, 1), image.affine @ turn)
    first, second = vl.supervoxels(image, 30), vl.supervoxels(other, 30)
    assert np.array_equal(first.labels.data[::-1].transpose(2, 0, 1), second.labels.data)
    pd.testing.assert_frame_equal(first.table, second.table)


def test_many_noisy_channels_follow_an_edge():
    channels = disc() + np.random.default_rng(0).normal(0, 0.5, (30, 64, 64))
    labels = vl.supervoxels(vl.Image(np.dstack(channels), multichannel=True), 20).labels.data
    assert not np.intersect1d(labels[disc()], labels[~disc()]).size

import multiprocessing
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from scipy.ndimage import gaussian_filter

import voxlearn as vl

METHODS = ["tissue", "threshold", "kmeans", "gmm"]
each_method = pytest.mark.parametrize("method", METHODS)


def labels_of(scan, mask=None, **options):
    return vl.segment(scan, mask, **options).labels.data


@each_method
def test_labels_table_and_probabilities_agree(phantom, method):
    scan, truth = phantom
    result = vl.segment(scan, method=method)
    labels = result.labels.data
    assert np.mean((labels == truth.data)[truth.data > 0]) > 0.98
    np.testing.assert_array_equal(labels > 0, truth.data > 0)
    np.testing.assert_array_equal(result.labels.affine, scan.affine)
    assert "padding" in result.notes[0]
    for row in result.rows():
        own = scan.data[labels == row["label"]].astype(float)
        assert [row["volume_ml"], row["mean"], row["sd"]] == pytest.approx(
            [own.size * 1.5e-3, own.mean(), own.std()]
        )
    probabilities = pickle.loads(pickle.dumps(result)).probabilities.data
    np.testing.assert_allclose(probabilities.sum(-1), labels > 0, atol=1e-5)
    np.testing.assert_array_equal((probabilities.argmax(-1) + 1)[labels > 0], labels[labels > 0])


@each_method
@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_units_do_not_matter(phantom, method, factor):
    scan = phantom[0].data.astype(float) * np.linspace(0.8, 1.2, 36)
    np.testing.assert_array_equal(labels_of(scan * factor, method=method), labels_of(scan, method=method))


@each_method
def test_the_stored_axis_order_does_not_matter(phantom, method):
    scan, mask = phantom
    swap = np.array([[0, -1, 0, 43], [0, 0, 1, 0], [1, 0, 0, 0], [0, 0, 0, 1]])
    turned = vl.Image(np.ascontiguousarray(scan.data[::-1].transpose(2, 0, 1)), scan.affine @ swap)
    expected = labels_of(scan, mask, method=method)
    np.testing.assert_array_equal(labels_of(turned, mask, method=method), expected[::-1].transpose(2, 0, 1))


@each_method
def test_what_lies_outside_the_mask_does_not_matter(phantom, method):
    scan, mask = phantom
    results = [
        labels_of(np.where(mask.data, scan.data, np.float32(outside)), mask, method=method)
        for outside in (0, 1e6, np.nan)
    ]
    np.testing.assert_array_equal(results[0], results[1])
    np.testing.assert_array_equal(results[0], results[2])


def test_a_nan_inside_is_left_out_and_counted(phantom):
    values = phantom[0].data.copy()
    values[20, 20, 20] = np.nan
    with pytest.warns(vl.VoxlearnWarning, match="1 voxel is NaN"):
        result = vl.segment(values, phantom[1])
    assert result.labels.data[20, 20, 20] == 0
    assert result.table["voxels"].sum() == np.count_nonzero(phantom[1].data) - 1


def fingerprint(values, method, threads=2):
    with vl.use_threads(threads):
        result = vl.segment(values, method=method)
        return result.labels.data.tobytes(), result.probabilities.data.tobytes(), result.rows()


@each_method
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_and_forks_give_the_same_bytes(phantom, method):
    values = np.tile(phantom[0].data, (2, 2, 2)) * np.linspace(0.8, 1.2, 72, dtype=np.float32)
    expected = fingerprint(values, method, 1)
    with ThreadPoolExecutor(4) as callers:
        assert all(
            found == expected for found in callers.map(lambda n: fingerprint(values, method, n), [4] * 4)
        )
    if sys.platform == "linux":
        with multiprocessing.get_context("fork").Pool(1) as child:
            assert child.apply_async(fingerprint, (values, method)).get(120) == expected


@each_method
def test_too_few_values_are_one_error(method):
    with pytest.raises(vl.InputError, match="2 distinct values cannot make 3 classes"):
        vl.segment(np.tile([50, 120], (20, 10)), method=method)


@each_method
def test_padding_stays_where_it_is_needed_as_a_class(method):
    squares = np.pad(np.pad(np.full((6, 6), 90), 5, constant_values=40), 5)
    np.testing.assert_array_equal(labels_of(squares, method=method), 1 + (squares > 0) + (squares > 40))


@pytest.mark.parametrize("method", ["tissue", "kmeans", "gmm"])
def test_channels_part_what_one_cannot_and_the_first_numbers_them(phantom, method):
    truth = phantom[1].data
    means = np.array([[0, 0], [12, 90], [10, 10], [60, 50]])
    values = means[truth] + np.random.default_rng(0).normal(0, 6, (*truth.shape, 2))
    labels = labels_of(vl.Image(values), truth, method=method)
    assert np.mean((labels == np.array([0, 2, 1, 3])[truth])[truth > 0]) > 0.999
    np.testing.assert_array_equal(labels_of([values[..., 0], values[..., 1]], truth, method=method), labels)


@pytest.mark.parametrize("method", ["tissue", "kmeans", "gmm"])
def test_channels_count_alike_whatever_their_units(phantom, method):
    truth = phantom[1].data
    means = np.array([[0, 0], [10, 10], [14, 90], [60, 50]])
    values = (means[truth] + np.random.default_rng(0).normal(0, 6, (*truth.shape, 2))) * [1000, 0.001]
    assert np.mean((labels_of(vl.Image(values), truth, method=method) == truth)[truth > 0]) > 0.999


def test_a_picture_is_measured_in_square_millimetres(phantom):
    result = vl.segment(vl.Image(phantom[0].data[:, :, 18], np.diag([0.5, 0.5, 7, 1])))
    assert result.labels.shape == (44, 48)
    assert result.table["area_mm2"].sum() == pytest.approx(np.count_nonzero(phantom[1].data[:, :, 18]) / 4)


@pytest.mark.parametrize(
    "options", [{"online": True}, {"classes": 2, "max_spread": 12}, {"classes": 12, "min_size": 4000}]
)
def test_the_variants_of_kmeans(phantom, options):
    table = vl.segment(*phantom, method="kmeans", **options).table
    assert table["sd"].max() < 12
    assert table["voxels"].min() >= 4000


def test_names_are_not_given_to_other_classes_than_they_were_meant_for(phantom):
    result = vl.segment(*phantom, method="kmeans", names=np.array(["dark", "bright"]), max_spread=12)
    assert result.fit.classes > 2
    assert not result.names
    assert "names were not used" in result.warnings[0]


def test_denoising_helps_a_method_without_neighbours(phantom):
    scan, truth = phantom
    values = scan.data + np.random.default_rng(1).normal(0, 12, scan.shape)
    errors = [
        np.sum(labels_of(values, truth, method="kmeans", denoise=flag) != truth.data)
        for flag in (False, True)
    ]
    assert errors[1] < errors[0] / 2


@each_method
def test_a_supervoxel_takes_one_class(phantom, method):
    scan, truth = phantom
    labels = labels_of(scan, truth, method=method, supervoxels=1500)
    pieces = vl.supervoxels(scan, count=1500, mask=truth).labels.data
    assert len(np.unique(pieces.astype(int) * 4 + labels)) == len(np.unique(pieces))
    assert np.mean((labels == truth.data)[truth.data > 0]) > 0.85


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "watershed"}, "one of tissue, threshold"),
        ({"classes": 1}, "from 2 up"),
        ({"classes": 300}, "At most 255"),
        ({"classes": 3, "names": ["a", "b"]}, "2 names"),
        ({"names": "tumour"}, "a list"),
        ({"classes": "auto", "names": ["a", "b"]}, "names fix"),
        ({"seed": -1}, "seed"),
        ({"method": "kmeans", "tol": "small"}, "tol must be a number"),
        ({"covariance": "diag"}, "tissue method has no option `covariance=`"),
        ({"method": "threshold", "classes": 4, "thresholds": [1]}, "need 3 different"),
        ({"mask": np.zeros((44, 48, 36))}, "empty"),
        ({"mask": np.ones((4, 4, 4))}, "shape"),
    ],
)
def test_mistakes_are_named(phantom, options, message):
    with pytest.raises(vl.InputError, match=message):
        vl.segment(phantom[0], **options)


@given(
    values=arrays.arrays(
        st.sampled_from([np.float32, np.float64, np.int16, np.uint8]),
        arrays.array_shapes(min_dims=2, max_dims=3, max_side=7),
    ),
    method=st.sampled_from(METHODS),
    classes=st.integers(2, 4),
)
def test_any_small_array_gives_labels_or_a_clear_error(values, method, classes):
    try:
        labels = labels_of(values, "none", method=method, classes=classes)
    except vl.InputError:
        finite = values[np.isfinite(values)].astype(float)
        assert len(np.unique(finite)) < classes or not 1e-100 <= np.abs(finite).max() <= 1e100
    else:
        np.testing.assert_array_equal(labels > 0, np.isfinite(values))
        assert labels.max() <= classes


def test_auto_counts_a_tissue_that_is_only_a_shoulder(data):
    assert (
        vl.segment(data / "brain" / "ms_patient19" / "T1.nii.gz", classes="auto", atlas="none").fit.classes
        == 3
    )


@pytest.mark.parametrize("share", [0.2, 0.5])
def test_auto_does_not_count_the_blurred_edge_between_two_tissues(share):
    rng = np.random.default_rng(0)
    field = gaussian_filter(rng.normal(size=(40, 40, 40)), 3)
    scan = gaussian_filter(50 + 60.0 * (field > np.quantile(field, share)), 1.5) + rng.normal(
        0, 2, field.shape
    )
    assert vl.segment(scan, classes="auto").fit.classes == 2

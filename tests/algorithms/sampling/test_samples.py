import pickle

import numpy as np
import pytest

from voxlearn import InputError
from voxlearn.algorithms.kmeans.kmeans_search import fit_kmeans
from voxlearn.algorithms.mixtures.mixture_search import fit_mixture
from voxlearn.algorithms.sampling.coreset import coreset, stand_in
from voxlearn.algorithms.sampling.nearest_centre import nearest_centres
from voxlearn.algorithms.sampling.samples import Samples


class Chunked(Samples):
    """Reads its chunks afresh for every pass, and is sent its work as bytes, as a distant worker would be."""

    def __init__(self, values):
        self.channels, self.count = values.shape
        self.chunks = np.array_split(values, 3, axis=1)

    def sum_blocks(self, statistic, *arguments):
        work = pickle.loads(pickle.dumps((statistic, *arguments)))
        first, *others = (
            Samples(chunk, part=part).sum_blocks(*work) for part, chunk in enumerate(self.chunks)
        )
        return sum(others, first)


def three_groups(channels, count=90_000):
    rng = np.random.default_rng(0)
    return (rng.normal(size=(channels, count)) + 4 * rng.integers(3, size=count)).astype(np.float32)


@pytest.mark.parametrize("channels", [1, 3, 100])
def test_summary_of_many_blocks_far_from_zero(channels):
    rng = np.random.default_rng(0)
    values = rng.normal(1e9, 2, (channels, 200_000 // channels))
    weights = rng.integers(3, size=values.shape[1])
    samples, repeated = Samples(values, weights), np.repeat(values - 1e9, weights, axis=1)
    assert len(samples.blocks) > 1
    np.testing.assert_allclose(samples.summary.mean - 1e9, repeated.mean(axis=1), atol=1e-6)
    np.testing.assert_allclose(samples.summary.variance, repeated.var(axis=1), rtol=1e-6)
    np.testing.assert_array_equal(samples.take(np.array([1999, 0, 700])), values.T[[1999, 0, 700]])


def test_distinct_samples_are_counted_across_blocks_and_without_weightless_ones():
    values, weights = np.zeros(200_000), np.ones(200_000)
    values[[5, 7, 150_001, 199_999]], weights[7] = [-0.0, 9, 1, 2], 0
    assert sorted(Samples(values, weights).distinct(10)[:, 0]) == [0, 1, 2]
    with pytest.raises(InputError, match="3 distinct values cannot make 4 classes"):
        Samples(values, weights).require_distinct(4)


def test_coreset_keeps_the_weight_and_a_few_far_samples():
    values = three_groups(2)
    values[:, :3] += 500
    draws = [coreset(Samples(values), 2000, seed) for seed in range(20)]
    assert np.mean([few.summary.weight for few in draws]) == pytest.approx(90_000, rel=0.01)
    for few in draws:
        assert few.count < 2100
        assert np.count_nonzero(few.gather()[0][0] > 400) == 3


def test_stand_in_keeps_rare_values_near_the_mean():
    values = np.tile(np.float32([-1, 1]), (2, 200_000))
    values[:, :4] = [0, 0.01, 0.02, 0.03]
    assert len(stand_in(Samples(values), 6, seed=0).distinct(6)) == 6


@pytest.mark.parametrize("channels", [1, 3])
def test_chunks_held_elsewhere_give_the_same_models(channels):
    values = three_groups(channels)
    here, there = (
        nearest_centres(values, fit_kmeans(samples, 3).centres) for samples in (values, Chunked(values))
    )
    assert np.mean(here == there) > 0.999
    here, there = (fit_mixture(samples, 3).mixture for samples in (values, Chunked(values)))
    np.testing.assert_allclose(here.means, there.means, atol=1e-3)
    parts = [here.labels(chunk) for chunk in np.array_split(values, [1, 700], axis=1)]
    np.testing.assert_array_equal(np.concatenate(parts), here.labels(values))

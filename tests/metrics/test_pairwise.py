import numpy as np
import pytest

from voxlearn.metrics.pairwise import pairwise_distances, pairwise_similarities
from voxlearn.runtime.errors import InputError


def test_similarity_is_one_over_distance():
    assert pairwise_similarities([[0, 0], [3, 4]]).tolist() == [[np.inf, 0.2], [0.2, np.inf]]
    assert pairwise_similarities([[0, 0]], [[3, 1]], "cityblock").tolist() == [[0.25]]


@pytest.mark.parametrize(
    ("others", "cause"),
    [
        ([[1, 2, 3]], "2 columns and Y has 3"),
        ([[1, np.nan]], "row 1"),
        ([["a", "b"]], "numbers"),
        ([1, 2], "shape"),
    ],
)
def test_bad_rows_are_named(others, cause):
    with pytest.raises(InputError, match=cause):
        pairwise_distances([[0, 0]], others)

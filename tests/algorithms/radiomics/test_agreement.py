import numpy as np
import pytest

from voxlearn.algorithms.radiomics.reader_variation import intraclass_correlation

# Shrout and Fleiss (1979), table 2: six targets and four judges.
RATINGS = np.array(
    [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]], float
)


@pytest.mark.parametrize(
    ("same_readers", "expected"), [(False, (0.17, -0.13, 0.72)), (True, (0.29, 0.02, 0.76))]
)
def test_the_published_example(same_readers, expected):
    assert intraclass_correlation(1e-9 * RATINGS, same_readers=same_readers) == pytest.approx(
        expected, abs=0.005
    )

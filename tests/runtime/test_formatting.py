import numpy as np
import pytest

from voxlearn.runtime.formatting import to_columns, to_text


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        ([44.812, 93.8, np.float32(128.24)], ["44.8", "93.8", "128.2"]),
        ([0.65, 0.73136, None, np.nan], ["0.6500", "0.7314", "–", "–"]),
        ([2.0, 0.0, 2.5], ["2.0", "0.0", "2.5"]),
        ([1234.56, -0.256, 7], ["1,234.56", "-0.26", "7"]),
        ([358405.2, 0.68341], ["358,405", "0.6834"]),
        ([1.25e-9, 3e-9], ["1.25e-09", "3e-09"]),
    ],
)
def test_a_column_lines_up_and_hides_no_small_value(values, shown):
    (column,) = to_columns([{"x": value} for value in values])
    assert column.numeric
    assert [to_text(cell) for cell in column.cells] == shown

import numpy as np
import pytest

import voxlearn as vl
from voxlearn.metrics import choose_threshold, classification_metrics

STRIPES = np.repeat([10.0, 50.0, 90.0], 400).reshape(30, 40)
SCORED = {"truth": [0, 1, 0, 1], "score": [0.1, 0.9, 0.6, 0.4]}


@pytest.mark.parametrize("odd", ["2", -1, np.nan, [1, 2, 3]])
@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("smoothing", lambda **given: vl.segment(STRIPES, **given)),
        ("classes", lambda **given: vl.segment(STRIPES, **given)),
        ("seed", lambda **given: vl.segment(STRIPES, **given)),
        ("compactness", lambda **given: vl.supervoxels(STRIPES, **given)),
        ("costs", lambda **given: vl.evaluate(SCORED, target="truth", score="score", **given)),
        ("costs", lambda **given: choose_threshold(*SCORED.values(), **given)),
        ("beta", lambda **given: classification_metrics([0, 1], [0, 1], **given)),
    ],
)
def test_an_odd_setting_is_refused_by_name(name, call, odd):
    with pytest.raises(vl.InputError, match=name):
        call(**{name: odd})

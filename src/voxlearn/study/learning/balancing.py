"""Making classes equally common, among the rows of a training fold only."""

from typing import Literal

import numpy as np

from voxlearn.runtime.remarks import warn
from voxlearn.study.learning.samples import Floats, Indices

Balance = Literal["none", "weights", "over", "under", "smote"]

_SMOTE_NEIGHBOURS = 5


def resample(x: Floats, classes: Indices, balance: Balance, seed: int) -> tuple[Floats, Indices]:
    """The rows after over-sampling, under-sampling or SMOTE. The other choices leave them alone."""
    if balance in ("none", "weights"):
        return x, classes
    from imblearn.over_sampling import SMOTE, RandomOverSampler
    from imblearn.under_sampling import RandomUnderSampler

    if balance == "smote":
        neighbours = min(_SMOTE_NEIGHBOURS, int(np.bincount(classes).min()) - 1)
        if neighbours < _SMOTE_NEIGHBOURS:
            warn(
                f"SMOTE used fewer neighbours than its usual {_SMOTE_NEIGHBOURS}, "
                "because the rarest class has so few rows inside the training folds."
            )
        if neighbours:
            return SMOTE(k_neighbors=neighbours, random_state=seed).fit_resample(x, classes)
    sampler = RandomUnderSampler if balance == "under" else RandomOverSampler
    return sampler(random_state=seed).fit_resample(x, classes)

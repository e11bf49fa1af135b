"""Thresholds on one channel."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

import numpy as np

from voxlearn.algorithms.sampling.histogram import histogram
from voxlearn.algorithms.sampling.samples import Block, Samples
from voxlearn.algorithms.thresholds.minimum_error import minimum_error_threshold
from voxlearn.algorithms.thresholds.partition import optimal_partition
from voxlearn.runtime.checks import check_choice
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.messages import note
from voxlearn.segmentation.methods.fit import Classifier, OnValues

Rule = Literal["minimum-error", "otsu"]

_BINS = 2**12  # of the first search, which is then refined around each cut


@OnValues
def fit(
    samples: Samples,
    classes: int,
    seed: int,
    *,
    thresholds: Sequence[float] | None = None,
    rule: Rule | None = None,
) -> Classifier:
    cuts = choose_thresholds(samples, classes, thresholds, rule)
    return Classifier(partial(_label, cuts), classes, findings={"details": {"thresholds": cuts}})


def choose_thresholds(
    samples: Samples, classes: int, given: Sequence[float] | None, rule: Rule | None
) -> list[float]:
    """The highest value of each class but the last."""
    if samples.channels > 1:
        raise InputError(f"Thresholds need one channel, not {samples.channels}. Use --method kmeans or gmm.")
    if given is not None:
        cuts = np.unique(given)
        if rule or len(cuts) != classes - 1 or cuts.dtype.kind not in "iuf" or not np.isfinite(cuts).all():
            raise InputError(
                f"{classes} classes need {classes - 1} different thresholds and no rule; got {list(given)}."
            )
        return cuts.astype(float).tolist()
    rule = rule or ("minimum-error" if classes == 2 else "otsu")
    check_choice("rule", rule, ("minimum-error", "otsu"))
    if rule == "minimum-error":
        if classes != 2:
            raise InputError(f"The minimum-error threshold makes 2 classes, not {classes}. Use --rule otsu.")
        if (cut := minimum_error_threshold(histogram(samples))) is not None:
            note("The minimum-error threshold was used. For Otsu's, add --rule otsu.")
            return [cut]
        note("The histogram has no minimum-error threshold, so Otsu's was used.")
    return optimal_partition(samples, classes, bins=max(_BINS, 64 * classes)).thresholds.tolist()


def _label(cuts: Sequence[float], samples: Samples) -> np.ndarray:
    return samples.per_sample(_label_block, cuts, dtype=np.uint8)


def _label_block(block: Block, cuts: Sequence[float]) -> np.ndarray:
    """How many of the thresholds each sample exceeds."""
    labels = np.zeros(len(block), np.uint8)
    for cut in cuts:
        labels += block.values[0] > cut
    return labels

"""Finding a feature that is the target under another name."""

from collections.abc import Collection

import numpy as np
from scipy.special import gammaln
from scipy.stats import rankdata

from voxlearn.metrics.classes import encode_classes, listed
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.remarks import warn
from voxlearn.study.dataset.dataset import Dataset
from voxlearn.study.learning.samples import Floats, Indices, Samples, balanced_weights

_PERFECT_ORDER = 0.99  # as 2 AUC - 1, or as Spearman's correlation
_PERFECT_LOOKUP = 0.97  # as balanced accuracy
_MOST_CODES = 20
_FALSE_ALARM = 1e-3


def check_giveaways(dataset: Dataset, allowed: Collection[str]) -> None:
    """Stop at a feature that tells the target alone. One measured from the images cannot be a copy: warn."""
    found = [name for name in find_giveaways(dataset) if name not in allowed]
    if copies := [name for name in found if name not in dataset.measured.features]:
        options = " ".join(f"'{name}'" for name in copies[:8])
        raise InputError(
            f"{listed(copies)} {'gives' if len(copies) == 1 else 'each give'} the target away, predicting it "
            "all but perfectly alone. Leave out what cannot be known before the target is, with --drop "
            f"{options}. If it can be, add --allow {options}."
        )
    if found:
        warn(
            f"Alone, {listed(found, 3)} would predict the target all but perfectly. "
            "Check that the classes were scanned and outlined in the same way."
        )


def find_giveaways(dataset: Dataset) -> list[str]:
    """The features whose order, categories or missing cells tell the target, beyond what chance would do."""
    table, inputs, samples = dataset.rows, dataset.layout.inputs, dataset.samples
    if _log_arrangements(samples) < np.log(2 * len(inputs.names) / _FALSE_ALARM):
        return []
    numbers = samples.x[:, : len(inputs.numeric)]
    telling = dict(zip(inputs.numeric, _order_agreement(numbers, samples) >= _PERFECT_ORDER, strict=True))
    if samples.class_count:
        for name, column in zip(inputs.numeric, numbers.T, strict=True):
            values, codes = np.unique(column, return_inverse=True)
            if len(values) <= _MOST_CODES or np.isnan(values[-1]):
                telling[name] |= _looks_up(codes if len(values) <= _MOST_CODES else np.isnan(column), samples)
        telling |= {name: _looks_up(encode_classes(table[name])[1][0] + 1, samples) for name in inputs.text}
    return [name for name, tells in telling.items() if tells]


def _log_arrangements(samples: Samples) -> float:
    """In how many ways the target could be dealt to the groups: few, and a perfect feature is no surprise."""
    if not samples.class_count:
        return float(gammaln(min(len(np.unique(samples.groups)), len(np.unique(samples.y))) + 1))
    counts = samples.groups_per_class()
    return float(gammaln(counts.sum() + 1) - gammaln(counts + 1).sum())


def _order_agreement(x: Floats, samples: Samples) -> Floats:
    """Per column, from 0 to 1, over the rows that have a value. It is 0 if most do not."""
    known = ~np.isnan(x)
    agreement = np.zeros(x.shape[1])
    complete = known.all(0)
    agreement[complete] = _complete_agreement(x[:, complete], samples)
    for column in np.flatnonzero(~complete & (known.mean(0) >= 0.5)):
        rows = known[:, column]
        agreement[column] = _complete_agreement(x[rows][:, [column]], samples.take(rows))[0]
    return agreement


def _complete_agreement(x: Floats, samples: Samples) -> Floats:
    if not samples.class_count:
        ranks = rankdata(np.column_stack([samples.y, x]), axis=0) - (len(x) + 1) / 2
        lengths = np.maximum(np.linalg.norm(ranks, axis=0), 1e-9)
        return np.abs(ranks[:, 0] @ ranks[:, 1:]) / lengths[0] / lengths[1:]
    agreement = np.ones(x.shape[1])
    for first, second in zip(*np.triu_indices(samples.class_count, 1), strict=True):
        columns = agreement >= _PERFECT_ORDER
        lower, upper = x[samples.y == first][:, columns], x[samples.y == second][:, columns]
        if not (len(lower) and len(upper)):
            return np.zeros(x.shape[1])
        mean_rank = rankdata(np.vstack([lower, upper]), axis=0)[len(lower) :].mean(0)
        agreement[columns] = np.abs(2 * (mean_rank - (len(upper) + 1) / 2) / len(lower) - 1)
    return agreement


def _looks_up(codes: Indices, samples: Samples) -> bool:
    """Whether a row's class follows from those of other patients' rows with the same code."""
    codes, truth = codes.astype(np.intp), np.eye(samples.class_count)[samples.y]
    cells = np.unique(codes * (samples.groups.max() + 1) + samples.groups, return_inverse=True)[1]

    def votes_sharing(keys: Indices) -> Floats:
        return np.stack([np.bincount(keys, column)[keys] for column in truth.T], axis=1)

    votes = votes_sharing(codes) - votes_sharing(cells)
    judged = votes.any(1)
    if judged.mean() < 0.5 or len(np.unique(samples.y[judged])) < samples.class_count:
        return False
    is_right = (votes / truth.sum(0)).argmax(1) == samples.y
    return bool(np.average(is_right[judged], weights=balanced_weights(samples.y[judged])) >= _PERFECT_LOOKUP)

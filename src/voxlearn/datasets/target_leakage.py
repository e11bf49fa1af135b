"""Finding a feature that is the target under another name."""

from collections.abc import Collection, Iterator
from itertools import combinations, compress
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import bdtr, gammaln

from voxlearn.algorithms.arrays import Floats, Indices
from voxlearn.algorithms.column_statistics import distinct_counts
from voxlearn.datasets.dataset import Dataset
from voxlearn.metrics.classes import encode_classes
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.formatting import listed
from voxlearn.runtime.messages import warn
from voxlearn.training.learning.samples import Samples, balanced_weights

_PERFECT_ORDER = 0.99  # as 2 AUC - 1, or as Spearman's correlation
_PERFECT_LOOKUP = 0.97  # as balanced accuracy
_MOST_CODES = 20
_FALSE_ALARM = 1e-3


class Giveaways(NamedTuple):
    whole: list[str]
    """The features that tell the target alone."""
    partial: list[str]
    """Those that settle it for some of the patients."""


def check_target_leakage(dataset: Dataset, allowed: Collection[str]) -> None:
    """Stop at a feature that tells the target alone. One measured from the images cannot be a copy: warn."""
    measured = set(dataset.measured.features)
    whole, partial = ([name for name in found if name not in allowed] for found in find_giveaways(dataset))
    if copies := [name for name in whole if name not in measured]:
        options = " ".join(f"'{name}'" for name in copies[:8])
        raise InputError(
            f"{listed(copies)} {'gives' if len(copies) == 1 else 'each give'} the target away, predicting it "
            "all but perfectly alone. Leave out what cannot be known before the target is, with --drop "
            f"{options}. If it can be, add --allow {options}."
        )
    if whole:
        warn(
            f"Alone, {listed(whole, 3)} would predict the target all but perfectly. "
            "Check that the classes were scanned and outlined in the same way."
        )
    if suspects := [name for name in partial if name not in measured]:
        warn(
            f"{listed(suspects, 5)} may give part of the target away, settling it for many patients alone. "
            "Leave out with --drop what is known only once the target is, such as how it was confirmed or "
            "treated. --allow silences this."
        )


def find_giveaways(dataset: Dataset) -> Giveaways:
    """The features whose order, categories or missing cells tell the target, beyond what chance would do."""
    inputs, samples = dataset.layout.inputs, dataset.samples
    if _log_arrangements(samples) < np.log(2 * len(inputs.names) / _FALSE_ALARM):
        return Giveaways([], [])
    orders = _orders_target(samples.x[:, : len(inputs.numeric)], samples)
    whole, partial = set(compress(inputs.numeric, orders)), set()
    for name, codes in _categories(dataset) if samples.class_count else ():
        if _looks_up(codes, samples):
            whole.add(name)
        elif _settles_some(codes, samples, _FALSE_ALARM / len(inputs.names)):
            partial.add(name)
    return Giveaways(
        *([name for name in inputs.names if name in found] for found in (whole, partial - whole))
    )


def _categories(dataset: Dataset) -> Iterator[tuple[str, Indices]]:
    """Text, numbers with few values and otherwise whether a cell is empty, each as codes from 0."""
    inputs, table = dataset.layout.inputs, dataset.rows
    x = dataset.samples.x[:, : len(inputs.numeric)]
    for name, column, count in zip(inputs.numeric, x.T, distinct_counts(x), strict=True):
        has_gaps = np.isnan(column).any()
        if count + has_gaps <= _MOST_CODES:
            yield name, pd.factorize(column, use_na_sentinel=False)[0]
        elif has_gaps:
            yield name, np.isnan(column).astype(np.intp)
    for name in inputs.text:
        yield name, encode_classes(table[name])[1][0] + 1


def _settles_some(codes: Indices, samples: Samples, false_alarm: float) -> bool:
    """Whether a tenth of the patients share a code and, all but by mistake, a class."""
    firsts = np.unique(samples.groups, return_index=True)[1]
    counts = np.zeros((codes.max() + 1, samples.class_count), np.intp)
    np.add.at(counts, (codes[firsts], samples.y[firsts]), 1)
    sizes, shares = counts.sum(1, keepdims=True), counts.sum(0) / len(firsts)
    exceptions = sizes - counts
    is_settled = (sizes >= len(firsts) / 10) & (exceptions <= sizes * (1 - shares) / 20)
    return bool((is_settled & (bdtr(exceptions, sizes, 1 - shares) < false_alarm / counts.size)).any())


def _log_arrangements(samples: Samples) -> float:
    """In how many ways the target could be dealt to the groups: few, and a perfect feature is no surprise."""
    if not samples.class_count:
        return float(gammaln(min(samples.group_count, len(np.unique(samples.y))) + 1))
    counts = samples.groups_per_class()
    return float(gammaln(counts.sum() + 1) - gammaln(counts + 1).sum())


def _orders_target(x: Floats, samples: Samples) -> NDArray[np.bool_]:
    """The columns that sort the rows all but perfectly by the target. Those that are mostly empty do not."""
    known = ~np.isnan(x)
    orders = known.mean(0) >= 0.5
    if not samples.class_count:
        ranks, target = _centred_ranks(x), _centred_ranks(np.where(known, samples.y[:, None], np.nan))
        lengths = np.linalg.norm(ranks, axis=0) * np.linalg.norm(target, axis=0)
        return orders & (np.abs((ranks * target).sum(0)) > _PERFECT_ORDER * lengths)
    for pair in combinations(range(samples.class_count), 2):
        if not orders.any():
            break
        lower, upper = (x[np.ix_(samples.y == code, orders)] for code in pair)
        pairs = np.count_nonzero(~np.isnan(lower), axis=0) * np.count_nonzero(~np.isnan(upper), axis=0)
        net_wins = 2 * _centred_ranks(np.vstack([lower, upper]))[len(lower) :].sum(0)
        orders[orders] = (pairs > 0) & (np.abs(net_wins) >= _PERFECT_ORDER * pairs)
    return orders


def _centred_ranks(x: Floats) -> Floats:
    """By column, and 0 where a value is missing."""
    ranks = pd.DataFrame(x).rank().to_numpy()
    return np.nan_to_num(ranks - (np.count_nonzero(~np.isnan(x), axis=0) + 1) / 2)


def _looks_up(codes: Indices, samples: Samples) -> bool:
    """Whether a row's class follows from those of other patients' rows with the same code."""
    truth = np.eye(samples.class_count)[samples.y]
    cells = np.unique(codes * (samples.groups.max() + 1) + samples.groups, return_inverse=True)[1]

    def votes_sharing(keys: Indices) -> Floats:
        return np.stack([np.bincount(keys, column)[keys] for column in truth.T], axis=1)

    votes = votes_sharing(codes) - votes_sharing(cells)
    judged = votes.any(1)
    if judged.mean() < 0.5 or len(np.unique(samples.y[judged])) < samples.class_count:
        return False
    is_right = (votes / truth.sum(0)).argmax(1) == samples.y
    return bool(np.average(is_right[judged], weights=balanced_weights(samples.y[judged])) >= _PERFECT_LOOKUP)

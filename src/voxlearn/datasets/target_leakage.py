"""Finding a feature that is the target under another name."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import bdtr, gammaln

from voxlearn.algorithms.arrays import Floats, Indices
from voxlearn.algorithms.column_statistics import distinct_counts
from voxlearn.algorithms.survival.risk_sets import FollowUp
from voxlearn.datasets.class_outcome import Classes, balanced_weights
from voxlearn.datasets.dataset import Dataset
from voxlearn.datasets.outcome import centred_ranks
from voxlearn.datasets.patient_rows import LabelledRows
from voxlearn.datasets.survival_outcome import Survival
from voxlearn.metrics.class_labels import encode_classes
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.formatting import listed
from voxlearn.runtime.messages import warn

_PERFECT_ORDER = 0.99  # as 2 AUC - 1, or as Spearman's correlation
_PERFECT_LOOKUP = 0.97  # as balanced accuracy
_MOST_CODES = 20
_FALSE_ALARM = 1e-3
_FEWEST_NUMBERED, _SHUFFLES = 30, 200


class Leaks(NamedTuple):
    whole: list[str]
    """The features that tell the target alone."""
    partial: list[str]
    """Those that settle it for some of the patients."""


def check_target_leakage(dataset: Dataset, allowed: Collection[str]) -> None:
    """Stop at a feature that tells the target alone. One measured from the images cannot be a copy: warn."""
    measured = set(dataset.measured.features)
    whole, partial = ([name for name in found if name not in allowed] for found in find_leaks(dataset))
    if copies := [name for name in whole if name not in measured]:
        raise InputError(
            f"{listed(copies)} {'predicts' if len(copies) == 1 else 'each predict'} the target almost "
            "perfectly, which suggests target leakage. If that is known only once the outcome is, leave it "
            f"out with `drop={copies[:8]}`. If it is known beforehand, add `allow={copies[:8]}`."
        )
    if numbered := [name for name in _running_numbers(dataset) if name not in {*allowed, *measured}]:
        raise InputError(
            f"{listed(numbered)} seems to number the cases, and goes with the target, so a model would learn "
            f"the order in which they were collected. Leave it out with `drop={numbered[:8]}`. If it is a "
            f"measurement by which the table is sorted, add `allow={numbered[:8]}`."
        )
    if whole:
        warn(
            f"Alone, {listed(whole, 3)} would predict the target almost perfectly. "
            "Check that the classes were scanned and outlined in the same way."
        )
    if suspects := [name for name in partial if name not in measured]:
        warn(
            f"{listed(suspects, 5)} may leak the target: many patients share one value and one class. "
            "Leave out with `drop=` what is known only once the target is, such as how it was confirmed or "
            "treated. `allow=` silences this."
        )


def find_leaks(dataset: Dataset) -> Leaks:
    """The features whose order, categories or missing cells tell the target, beyond what chance would do."""
    features, samples, outcome = dataset.schema.features, dataset.samples, dataset.outcome
    if outcome.log_arrangements(samples) < np.log(2 * len(features.names) / _FALSE_ALARM):
        return Leaks([], [])
    x = samples.x[:, : len(features.numeric)]
    is_mostly_known = np.isnan(x).mean(0) <= 0.5
    orders = is_mostly_known & outcome.is_ordered_by(x, samples.y, _PERFECT_ORDER)
    whole, partial = set(compress(features.numeric, orders)), set()
    if isinstance(outcome, Survival):
        events = replace(samples, y=samples.y["event"].astype(np.intp))
        for name, codes in _categories(dataset):
            if _looks_up(codes, events) or _cuts_the_time(codes, samples.y):
                whole.add(name)
    elif isinstance(outcome, Classes):
        for name, codes in _categories(dataset):
            if _looks_up(codes, samples):
                whole.add(name)
            elif _settles_some(codes, samples, _FALSE_ALARM / len(features.names)):
                partial.add(name)
    return Leaks(
        whole=[name for name in features.names if name in whole],
        partial=[name for name in features.names if name in partial and name not in whole],
    )


def _categories(dataset: Dataset) -> Iterator[tuple[str, Indices]]:
    """Text, numbers with few values and otherwise whether a cell is empty, each as codes from 0."""
    features, table = dataset.schema.features, dataset.rows
    x = dataset.samples.x[:, : len(features.numeric)]
    for name, column, count in zip(features.numeric, x.T, distinct_counts(x), strict=True):
        has_gaps = np.isnan(column).any()
        if count + has_gaps <= _MOST_CODES:
            yield name, pd.factorize(column, use_na_sentinel=False)[0]
        elif has_gaps:
            yield name, np.isnan(column).astype(np.intp)
    for name in features.text:
        yield name, encode_classes(table[name])[1][0] + 1


def _cuts_the_time(codes: Indices, y: FollowUp) -> bool:
    """Whether the codes are stretches of the events' times, as "alive at two years" is."""
    events = pd.Series(y["time"][y["event"]]).groupby(codes[y["event"]]).agg(["min", "max", "size"])
    events = events.sort_values("min")
    log_arrangements = gammaln(events["size"].sum() + 1) - gammaln(events["size"] + 1).sum()
    are_apart = (events["max"].to_numpy()[:-1] < events["min"].to_numpy()[1:]).all()
    return bool(are_apart and log_arrangements - gammaln(len(events) + 1) > -2 * np.log(_FALSE_ALARM))


def _running_numbers(dataset: Dataset) -> list[str]:
    """Whole numbers that never repeat, rise down the table or leave no gap, and go with the target."""
    samples, names = dataset.samples, dataset.schema.features.numeric
    x = samples.x[:, : len(names)]
    wholes = np.flatnonzero((x % 1 == 0).all(0))
    is_rising = (np.diff(x[:, wholes], axis=0) > 0).all(0)
    is_gapless = (np.diff(np.sort(x[:, wholes], axis=0), axis=0) == 1).all(0)
    columns = wholes[is_rising | is_gapless]
    if len(x) < _FEWEST_NUMBERED or not columns.size:
        return []
    ranks, random = centred_ranks(x[:, columns]), np.random.default_rng(0)
    shuffled = [dataset.outcome.strengths(random.permutation(ranks), samples.y) for _ in range(_SHUFFLES)]
    is_related = dataset.outcome.strengths(ranks, samples.y) > np.max(shuffled, axis=0)
    return [names[column] for column in columns[is_related]]


def _settles_some(codes: Indices, samples: LabelledRows, false_alarm: float) -> bool:
    """Whether a tenth of the patients share a code and, all but by mistake, a class."""
    firsts = np.unique(samples.groups, return_index=True)[1]
    counts = np.zeros((codes.max() + 1, samples.y.max() + 1), np.intp)
    np.add.at(counts, (codes[firsts], samples.y[firsts]), 1)
    sizes, shares = counts.sum(1, keepdims=True), counts.sum(0) / len(firsts)
    exceptions = sizes - counts
    is_settled = (sizes >= len(firsts) / 10) & (exceptions <= sizes * (1 - shares) / 20)
    return bool((is_settled & (bdtr(exceptions, sizes, 1 - shares) < false_alarm / counts.size)).any())


def _looks_up(codes: Indices, samples: LabelledRows) -> bool:
    """Whether a row's class follows from those of other patients' rows with the same code."""
    truth = np.eye(samples.y.max() + 1)[samples.y]
    cells = np.unique(codes * (samples.groups.max() + 1) + samples.groups, return_inverse=True)[1]

    def votes_sharing(keys: Indices) -> Floats:
        return np.stack([np.bincount(keys, column)[keys] for column in truth.T], axis=1)

    votes = votes_sharing(codes) - votes_sharing(cells)
    judged = votes.any(1)
    if judged.mean() < 0.5 or len(np.unique(samples.y[judged])) < truth.shape[1]:
        return False
    is_right = (votes / truth.sum(0)).argmax(1) == samples.y
    return bool(np.average(is_right[judged], weights=balanced_weights(samples.y[judged])) >= _PERFECT_LOOKUP)

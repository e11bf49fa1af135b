"""Results per subgroup, and whether the model does clearly worse on one."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Floats
from voxlearn.algorithms.ranks.ranking import Ranking
from voxlearn.algorithms.ranks.two_samples import excess_p_value
from voxlearn.evaluation.predictions import Metrics, Predictions
from voxlearn.metrics.classes import encode_classes
from voxlearn.runtime.errors import LimitError
from voxlearn.runtime.formatting import to_text
from voxlearn.runtime.messages import warn
from voxlearn.runtime.progress import track

FALSE_ALARMS = 0.04
_MOST_GROUPS = 100
_MOST_NUMBERED_GROUPS = 12
_CLEARLY_MORE_MISTAKES = 0.05  # a difference of error rates or of AUCs
_CLEARLY_LARGER_ERRORS = 1.25  # a ratio of mean absolute errors


@dataclass(frozen=True)
class Subgroup:
    """The rows that share a value of a column."""

    column: str
    value: str
    cases: int
    metrics: Metrics
    p_value: float
    """Of doing no worse than the other rows, allowing for the number of subgroups."""
    worse: bool

    @property
    def name(self) -> str:
        return _name(self.column, self.value)


class Losses:
    """How badly the model does on each row. Rows are only compared within their true class.

    A subgroup is thus not blamed for holding more of the class that is harder for everybody.
    """

    def __init__(self, predictions: Predictions) -> None:
        self.predictions = predictions
        truth, self.units = predictions.truth, predictions.units()
        if predictions.classes:
            self.strata = truth
            self.errors = (truth != predictions.prediction).astype(float)
        else:
            self.strata = np.zeros(len(truth), np.intp)
            self.errors = np.abs(predictions.prediction - truth)
        self.misranked = _misranked(predictions)
        total = self.errors if self.misranked is None else self.errors + self.misranked
        self.ranks = pd.Series(total).groupby(self.strata).rank(pct=True).to_numpy()

    def p_value(self, members: NDArray[np.bool_], classes: Sequence[int]) -> float:
        """The chance that as many patients of these classes, picked at random, would do as badly."""
        strata = []
        for code in classes:
            rows = self.strata == code
            # A patient with rows on both sides counts once on each.
            keys = 2 * self.units[rows] + members[rows]
            sizes = np.bincount(keys)
            used = np.flatnonzero(sizes)
            strata.append((np.bincount(keys, self.ranks[rows])[used] / sizes[used], used % 2 == 1))
        return excess_p_value(strata)

    def shortfall(self, members: NDArray[np.bool_], classes: Sequence[int]) -> str | None:
        """In words, how much worse the members do than others of their classes, if it matters."""
        shared = [code for code in classes if 0 < members[self.strata == code].mean() < 1]
        if not shared:
            return None
        inside, outside = self._means(self.errors, members, shared)
        if not self.predictions.classes:
            if inside < _CLEARLY_LARGER_ERRORS * outside:
                return None
            return f"its mean absolute error is {to_text(inside)}, against {to_text(outside)}"
        if inside - outside >= _CLEARLY_MORE_MISTAKES:
            return f"it is wrong on {inside:.0%} of them, against {outside:.0%}"
        if self.misranked is None:
            return None
        inside, outside = self._means(self.misranked, members, shared)
        clear = inside - outside >= _CLEARLY_MORE_MISTAKES
        return f"its AUC on them is {1 - inside:.2f}, against {1 - outside:.2f}" if clear else None

    def _means(self, losses: Floats, members: NDArray[np.bool_], classes: Sequence[int]) -> list[float]:
        """Among the members and among the others, both with the members' mix of classes."""
        strata = [self.strata == code for code in classes]
        mix = [np.count_nonzero(members & rows) for rows in strata]
        return [
            float(np.average([losses[side & rows].mean() for rows in strata], weights=mix))
            for side in (members, ~members)
        ]


def check_subgroups(
    predictions: Predictions, by: pd.DataFrame, *, beta: float = 1, seed: int = 0
) -> list[Subgroup]:
    """Measure each value of each column in `by`, and warn of those on which the model does clearly worse."""
    groups = {(column, value): rows for column in by for value, rows in _groups(by[column]).items()}
    if not groups:
        return []
    verdicts = judge_groups(predictions, {_name(*key): rows for key, rows in groups.items()})
    subgroups = []
    for key, rows in track(groups.items(), "Subgroups"):
        metrics = predictions.take(rows).measure(beta=beta, seed=seed)
        subgroups.append(Subgroup(*key, int(rows.sum()), metrics, *verdicts[_name(*key)]))
    return subgroups


def judge_groups(
    predictions: Predictions, groups: Mapping[str, NDArray[np.bool_]]
) -> dict[str, tuple[float, bool]]:
    """Each group's p-value and whether it does clearly worse: in all classes together, or in any one."""
    losses = Losses(predictions)
    classes = np.unique(losses.strata).tolist()
    scopes = [classes, *([code] for code in classes if len(classes) > 1)]
    verdicts = {}
    for name, members in groups.items():
        p_values = [losses.p_value(members, scope) for scope in scopes]
        scope = scopes[int(np.argmin(p_values))]
        p_value = min(min(p_values) * len(scopes) * len(groups), 1.0)  # Bonferroni's correction
        shortfall = p_value <= FALSE_ALARMS and losses.shortfall(members, scope)
        verdicts[name] = p_value, bool(shortfall)
        if shortfall:
            cases = "cases" if scope is classes else f"'{predictions.classes[scope[0]]}' cases"
            warn(
                f"The model does clearly worse on the {cases} with {name}: {shortfall} for the other {cases}."
            )
    return verdicts


def _name(column: str, value: str) -> str:
    return f"{column} = {value}"


def _groups(series: pd.Series) -> dict[str, NDArray[np.bool_]]:
    """The rows with each value. A quantity is cut at its quartiles."""
    if _is_quantity(series):
        names, codes = _quarters(series.to_numpy(np.float64, na_value=np.nan))
    else:
        names, (codes,) = encode_classes(series)
    if len(names) > _MOST_GROUPS:
        raise LimitError(f"'{series.name}' has {len(names):,} values; --by takes at most {_MOST_GROUPS}.")
    return {names[code] if code >= 0 else "(empty)": codes == code for code in np.unique(codes)}


def _quarters(values: Floats) -> tuple[tuple[str, ...], NDArray[np.intp]]:
    """The ranges between the quartiles, and each row's. Ties at either end leave at least two."""
    known = np.sort(values[~np.isnan(values)])
    quartiles = np.quantile(known, [0.25, 0.5, 0.75], method="lower")
    second_highest = known[known < known[-1]][-1]
    tops = np.unique([*np.minimum(quartiles, second_highest), known[-1]])
    bottoms = known[np.r_[0, np.searchsorted(known, tops[:-1], "right")]]
    names = tuple(f"{low:.6g} to {high:.6g}" for low, high in zip(bottoms, tops, strict=True))
    return names, np.where(np.isnan(values), -1, np.searchsorted(tops, values))


def _is_quantity(values: pd.Series) -> bool:
    """Many different numbers, and not the numbers of sites or patients."""
    numbered = re.search(
        r"(?i)site|cent(er|re)|hospital|scanner|fold|patient|subject|(\b|_)id\b", str(values.name)
    )
    return values.dtype.kind in "iuf" and values.nunique() > _MOST_NUMBERED_GROUPS and not numbered


def _misranked(predictions: Predictions) -> Floats | None:
    """For each row, the share of other classes' rows that the score of its class ranks wrongly against it."""
    truth, scores = predictions.truth, predictions.scores
    if scores is None or not np.ptp(truth):
        return None
    if scores.ndim == 1:
        return 1 - Ranking(truth == 1, scores).placements()
    misranked = np.empty(len(truth))
    for code in np.unique(truth):
        misranked[truth == code] = 1 - Ranking(truth == code, scores[:, code]).placements()[truth == code]
    return misranked

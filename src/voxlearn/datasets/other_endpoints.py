"""Finding the features of a survival table that belong to another endpoint, such as relapse beside death.

One endpoint's time is the limit of the other's, and many patients reach it: nobody relapses after death, and
whoever has neither event has the same time for both. That shows in the values, whatever the columns are
called and whatever their units. The other endpoint's event is then found by its name.
"""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from voxlearn.algorithms.arrays import Flags, Floats
from voxlearn.datasets.survival_outcome import Survival
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.formatting import listed
from voxlearn.tables.columns import name_words, numbers
from voxlearn.tables.origin import table_name

ENDPOINTS = "os|pfs|dfs|rfs|dss|efs|dmfs|surv|survival"
TIME_UNITS = "time|days?|weeks?|months?|years?|duration"
_TELLING_NAME = re.compile(
    rf"(.* )?({ENDPOINTS}|follow ?up|futime|death|died|dead|deadstatus|vital status)( .*)?"
)
_FILLER = re.compile(rf"{TIME_UNITS}|event|status|censor(ed)?|free|to|in|of|until|since")
_FEWEST_SHARED, _LEAST_SHARE = 8, 0.05  # of the distinct times. In Head-Neck-Radiomics-HN1, 10% are shared.
_MISTAKES = 0.02  # the share of the times that may lie past the limit
_ROUNDING = 0.01  # in the logarithm of a ratio, since one time may be in months and the other in days
_LEAST_RANGE = 1.3  # between the shared times' quartiles, or a constant would match times that are alike
_MOST_NAMED = 30
_FEWEST_SPANS, _MOST_PAIRED = 30, 2000  # times and columns
_SAME_SPAN = 0.95  # a correlation; ages in whole years blur a follow-up of a few


def refuse_other_endpoints(table: pd.DataFrame, outcome: Survival, features: Sequence[str]) -> None:
    """Stop at the `features` that are known only after follow-up."""
    times, rows = np.unique(numbers(table, outcome.name), return_index=True)
    times, rows = times[times > 0], rows[times > 0]
    numeric = table.drop(columns=outcome.name).select_dtypes("number")
    values = numeric.to_numpy(np.float64, na_value=np.nan)[rows]
    other_times = [name for name, own in zip(numeric, values.T, strict=True) if _shares_times(own, times)]
    endpoints = set(filter(None, map(_endpoint, other_times)))
    other_times += list(numeric.columns[_ends_of_spans(values, times)])
    later = [
        name
        for name in features
        if name in other_times or _endpoint(name) in endpoints or _TELLING_NAME.fullmatch(name_words(name))
    ]
    if later:
        named, verb = later[:_MOST_NAMED], "seems" if len(later) == 1 else "seem"
        raise InputError(
            f"{table_name(table)}: {listed(later, 3)} {verb} to be known only after follow-up, which would "
            f"leak the outcome. Add `drop={named}`. If one was known at the start, name it with `allow=`."
        )


def _shares_times(values: Floats, times: Floats) -> bool:
    """Whether the values' ratios to the times pile up at their highest or lowest."""
    values, times = values[values > 0], times[values > 0]
    count = max(_FEWEST_SHARED, int(_LEAST_SHARE * len(times)))
    mistakes = int(_MISTAKES * len(times))
    if len(times) < count + mistakes:
        return False
    ratios = np.log(values / times)
    for limit in np.sort(ratios)[[mistakes, -1 - mistakes]]:
        shared = times[np.abs(ratios - limit) < _ROUNDING]
        if len(shared) >= count and np.quantile(shared, 0.75) > _LEAST_RANGE * np.quantile(shared, 0.25):
            return True
    return False


def _ends_of_spans(values: Floats, times: Floats) -> Flags:
    """The columns that exceed another by the time, as the age at last contact does the age at diagnosis."""
    if len(times) < _FEWEST_SPANS or values.shape[1] > _MOST_PAIRED:
        return np.zeros(values.shape[1], bool)
    centred = np.nan_to_num(values - pd.DataFrame(values).mean().to_numpy())
    products, with_time = centred.T @ centred, (times - times.mean()) @ centred / np.std(times)
    squares = np.diag(products)
    spreads = np.sqrt(len(times) * np.maximum(squares[:, None] + squares - 2 * products, 0))
    is_span = with_time[:, None] - with_time > _SAME_SPAN * spreads + 1e-6 * np.sqrt(squares[:, None])
    is_copy = np.abs(with_time) > _SAME_SPAN * np.sqrt(len(times) * squares)  # it needs no second column
    return is_span[:, ~is_copy].any(axis=1) & ~is_copy


def _endpoint(column: str) -> tuple[str, ...]:
    """What a column's name is about: both `days_to_relapse` and `relapse_event` are about relapse."""
    return tuple(word for word in name_words(column).split() if not _FILLER.fullmatch(word))

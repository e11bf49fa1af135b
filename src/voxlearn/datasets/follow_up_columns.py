"""The two columns of a follow-up: reading how events are coded, and noticing the pair where nobody named it.

A follow-up shows in its values: the times that ended with the event start near 0, and are shorter than the
others. No other column goes with it as measurements of one lesion go with each other. Names only lower the
evidence that is needed.
"""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtr

from voxlearn.algorithms.arrays import Flags, Floats, Indices
from voxlearn.algorithms.column_statistics import distinct_counts
from voxlearn.datasets.other_endpoints import ENDPOINTS, TIME_UNITS, refuse_other_endpoints
from voxlearn.datasets.outcome import Outcome, centred_ranks
from voxlearn.datasets.survival_outcome import Survival
from voxlearn.metrics.class_labels import class_key, class_places, encode_classes
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.formatting import listed
from voxlearn.runtime.messages import note, warn
from voxlearn.tables.columns import date_columns, name_words, require_column
from voxlearn.tables.origin import table_name

_HAPPENED = (
    "event|dead|death|died|dod|deceased|expired|relapsed?|recurre(nce|d)|progress(ion|ed)|fail(ure|ed)"
)
_EVENT_VALUE = re.compile(rf"(1 )?({_HAPPENED})|1|yes|y|true")
_CENSORED_VALUE = re.compile(
    rf"(0 )?(alive|living|survived|ned|awd|censored|lost( to follow ?up)?|(no|not) ({_HAPPENED}))"
    r"|0|no|n|false"
)
_EVENT_NAME = re.compile(
    rf"(.* )?({_HAPPENED}|{ENDPOINTS}|mortality|cens|cnsr|censor(ed)?|alive|deadstatus)( .*)?"
    r"|(vital |f)?stat(us)?"
)
_REVERSED_NAME = re.compile(r"(.* )?(cens|cnsr|censor(ed|ing|ship)?|alive|living|survived)( .*)?")
_TIME_WORD = rf"{TIME_UNITS}|{ENDPOINTS}|fu|futime|survtime|follow ?up"
_FILLER = rf"{_HAPPENED}|overall|free|disease|to|of|in|or|until|last|contact|observed|length"
_TIME_NAME = re.compile(rf"(({_FILLER}) )*({_TIME_WORD})( ({_TIME_WORD}|{_FILLER}))*")

_FEWEST_TIMES, _MOST_SPELLINGS = 8, 6
_NEAR_ZERO = 0.2  # the first event, as a share of the median time
_LONGEST_TAIL = 2.5  # a study ends: with even recruitment, the 95th percentile is 1.9 times the median
_NEIGHBOURS = 100  # columns on each side, among which related measurements are looked for
_LEAST_SPAN = 3  # shares and scores lie below; a follow-up in years lasts longer
# The AUC with which short times tell the events, and its p-value: with one telling name, and with none.
_SOME_EVIDENCE, _CLEAR_EVIDENCE = (0.58, 0.01), (0.65, 1e-4)
_RELATED = 0.5  # a rank correlation among rows of the same status


def check_survival_options(event: str | None, horizon: float | None, task: str | None) -> None:
    if horizon is not None and not event:
        raise InputError("`horizon=` is for survival. Name the column of events with `event=`.")
    if event and task:
        raise InputError("`event=` makes this a survival analysis, so it does not go with `task=`.")


def find_survival(
    table: pd.DataFrame, time: str, event: str, positive: object, horizon: float | None
) -> Survival:
    """The outcome in these two columns. The horizon is by default the events' median time, rounded."""
    time, event = require_column(table, time, "`target=`"), require_column(table, event, "`event=`")
    if time == event:
        raise InputError("`target=` names the time and `event=` how it ended, so they must be two columns.")
    names, _ = encode_classes(table[event])
    if table[time].nunique() <= 2 or date_columns(table[[time]]):
        raise InputError(
            f"{table_name(table)}, column {time!r} holds no times. With `event=`, `target=` names the time "
            "to the event or to the last contact, as a number of days, months or years."
        )
    label = _event_label(names, event, positive, table_name(table))
    censored = [name for name in names if name != label] or ["0"]
    outcome = Survival(time, event, label, censored, 1.0 if horizon is None else horizon)
    y = outcome.read(table)[1]
    note(f"'{time}' is the time until '{event}' is '{label}': {y['event'].sum():,} of {len(y):,} rows.")
    if len(censored) > 1:
        warn(f"{listed(censored)} count as censored. If one is a competing event, risks are overstated.")
    times = y["time"][y["event"] & (y["time"] > 0)]
    if not len(times):
        raise InputError(f"{table_name(table)} has no event at a time above 0.")
    if horizon is None:
        horizon = float(f"{np.median(times):.2g}")
        note(f"The horizon is {horizon:g}, about the median time of the events. `horizon=` sets another.")
    return Survival(time, event, label, censored, float(horizon))


def _event_label(names: Sequence[str], column: str, positive: object, source: str) -> str:
    """1 and 2 are asked about: 2 is the event in R, and 1 in many registries. So is a column `censored`."""
    if positive is not None and (place := class_places([positive], names)[0]) >= 0:
        return names[place]
    events = [name for name in names if _EVENT_VALUE.fullmatch(_words(name))]
    censored = [name for name in names if _CENSORED_VALUE.fullmatch(_words(name))]
    is_plain = len(events) == 1 and len(events) + len(censored) == len(names)
    may_be_reversed = _REVERSED_NAME.fullmatch(name_words(column)) and not _says_event(names)
    if positive is None and is_plain and not may_be_reversed:
        return events[0]
    raise InputError(
        f"{source}, column {column!r} holds {listed(names) or 'no values'}. Say with `positive=` which of "
        "them means that the event happened. The others count as censored."
    )


def refuse_unnamed_follow_up(
    table: pd.DataFrame, outcome: Outcome, features: Sequence[str], others: Collection[str]
) -> None:
    """Stop where the target is one half of a follow-up, or where a feature is part of another follow-up.

    `features` may hold the time of a target with a few values; `others` may hold the event of a time.
    """
    target, source = outcome.name, table_name(table)
    if isinstance(outcome, Survival):
        refuse_other_endpoints(table, outcome, features)
        return
    numeric = table.select_dtypes("number")
    values = numeric.to_numpy(np.float64, na_value=np.nan)
    counts = dict(zip(numeric.columns, distinct_counts(values), strict=True))
    times = {name for name in numeric.columns[~(values < 0).any(0)] if counts[name] >= _FEWEST_TIMES}
    if target in times:
        words = [name for name in others if name not in counts and table[name].nunique() <= _MOST_SPELLINGS]
        pairs = [(target, name) for name in others if _may_be_status(name, counts.get(name)) or name in words]
        pairs.sort(key=lambda pair: not _EVENT_NAME.fullmatch(name_words(pair[1])))
        way_out = "If the target is a plain quantity, add `task='regression'`."
    else:
        pairs = [(name, target) for name in features if name in times]
        way_out = "If it was known at the start, add `allow={time!r}`."
    statuses = {event: encode_classes(table[event]) for event in {event for _, event in pairs}}
    for time, event in pairs:
        labels, (codes,) = statuses[event]
        endings = _endings(event, labels, codes)
        if any(_is_follow_up(numeric, time, event, *ending, len(pairs) * len(endings)) for ending in endings):
            raise InputError(
                f"{source}: {time!r} looks like a time of follow-up, and {event!r} like how it ended. "
                "Neither can be predicted alone, because some patients left before their event. For "
                f"survival analysis give `target={time!r}` and `event={event!r}`. {way_out.format(time=time)}"
            )


def _may_be_status(name: str, distinct: int | None) -> bool:
    """Numbers beyond two are grades or counts, unless their name tells of an event."""
    return distinct == 2 or (distinct in (3, 4) and bool(_EVENT_NAME.fullmatch(name_words(name))))


def _endings(event: str, labels: Sequence[str], codes: Indices) -> list[tuple[Sequence[str], Indices]]:
    """The ways to read a status as two values. With more, a name or a value must tell of an event."""
    if len(labels) == 2:
        return [(labels, codes)]
    if len(labels) > _MOST_SPELLINGS or not (_EVENT_NAME.fullmatch(name_words(event)) or _says_event(labels)):
        return []
    return [(("other", label), np.where(codes < 0, -1, codes == code)) for code, label in enumerate(labels)]


def _is_follow_up(
    numeric: pd.DataFrame, time: str, event: str, labels: Sequence[str], codes: Indices, tried: int
) -> bool:
    is_time_named = bool(_TIME_NAME.fullmatch(name_words(time)))
    is_event_named = bool(_EVENT_NAME.fullmatch(name_words(event))) or _says_event(labels)
    if is_time_named and is_event_named:
        return True
    times = numeric[time].to_numpy(np.float64, na_value=np.nan)
    rows = (codes >= 0) & ~np.isnan(times)
    times, is_second = times[rows], codes[rows] == 1
    if not is_second.any() or is_second.all() or times.max() < _LEAST_SPAN:
        return False
    is_short = is_second if np.median(times[is_second]) < np.median(times[~is_second]) else ~is_second
    if not is_time_named:
        if times[is_short].min() > _NEAR_ZERO * np.median(times) or np.mean(times == 0) > 0.1:
            return False
        if np.quantile(times[~is_short], 0.95) > _LONGEST_TAIL * np.median(times[~is_short]):
            return False
        if not is_event_named and _is_absence(labels[int(is_short is is_second)]):
            return False
    least, false_alarm = _SOME_EVIDENCE if is_time_named or is_event_named else _CLEAR_EVIDENCE
    auc, p_value = _shortness(times, is_short)
    if auc < least or p_value > false_alarm / tried:
        return False
    place = numeric.columns.get_loc(time)
    near = numeric.iloc[:, max(place - _NEIGHBOURS, 0) : place + _NEIGHBOURS]
    others = near[rows].drop(columns=[time, event], errors="ignore")
    return is_time_named or not _has_relatives(others, times, is_short)


def _shortness(times: Floats, is_short: Flags) -> tuple[float, float]:
    """Mann and Whitney's AUC and one-sided p-value."""
    pairs = is_short.sum() * (~is_short).sum()
    excess = centred_ranks(times[:, None])[~is_short].sum()
    return 0.5 + excess / pairs, float(ndtr(-excess / np.sqrt(pairs * (len(times) + 1) / 12)))


def _has_relatives(others: pd.DataFrame, times: Floats, is_short: Flags) -> bool:
    """Whether two columns go with it among the longer rows, whose censoring no measurement foretells."""
    ranks = centred_ranks(others.to_numpy(np.float64, na_value=np.nan)[~is_short])
    own = centred_ranks(times[~is_short, None])[:, 0]
    least = max(_RELATED, 4 / np.sqrt(len(own)))
    lengths = np.linalg.norm(own) * np.linalg.norm(ranks, axis=0)
    return bool(np.count_nonzero(np.abs(own @ ranks) > least * lengths) > 1)


def _says_event(labels: Sequence[str]) -> bool:
    return any(re.fullmatch(rf"(1 )?({_HAPPENED})", _words(label)) for label in labels)


def _is_absence(label: str) -> bool:
    return class_key(label) in map(class_key, ("0", "no", "n", "benign", "negative", "control", "normal"))


def _words(label: str) -> str:
    return label if label.startswith("-") else name_words(label)

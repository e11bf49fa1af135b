"""The public functions on follow-ups."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from voxlearn.algorithms.survival import risk_sets
from voxlearn.algorithms.survival.risk_sets import FollowUp, KaplanMeier, at_risk
from voxlearn.metrics.intervals import Z
from voxlearn.metrics.time_to_event import as_follow_up, c_index, log_rank_test
from voxlearn.runtime.errors import InputError

__all__ = ["c_index", "follow_up", "kaplan_meier", "log_rank_test"]


def follow_up(event: ArrayLike, time: ArrayLike) -> FollowUp:
    """Combine events and times into the `y` of a survival model, in scikit-survival's layout.

    Parameters
    ----------
    event
        True or 1 where the event happened, and false or 0 where the case was censored.
    time
        The time to the event, or to the last contact.

    Returns
    -------
    numpy.ndarray
        A structured array with the fields `event` and `time`.

    Examples
    --------
    >>> follow_up([1, 0], [3.5, 12])["event"]
    array([ True, False])
    """
    if np.shape(event) != np.shape(time) or not pd.Series(np.ravel(event)).isin([0, 1, False, True]).all():
        raise InputError("event must hold 1 or 0, or true or false, for each time. Try `status == 2`.")
    return as_follow_up(risk_sets.follow_up(event, time))


def kaplan_meier(y: ArrayLike) -> pd.DataFrame:
    """Estimate the Kaplan-Meier survival curve: the share of cases that are still free of the event.

    Parameters
    ----------
    y
        A structured array of event and time.

    Returns
    -------
    pandas.DataFrame
        For each `time` of an event: the number `at_risk`, the `survival` from then on, Greenwood's standard
        `error`, and the `low` and `high` end of the 95% interval, from the log-log scale.

    References
    ----------
    Kaplan and Meier, Journal of the American Statistical Association 53, 1958.

    Examples
    --------
    >>> kaplan_meier(follow_up([1, 0, 1, 0], [1, 2, 3, 4]))["survival"].tolist()
    [0.75, 0.375]
    """
    y = as_follow_up(y)
    curve = KaplanMeier.of(y)
    low, high = curve.limits(Z)
    error = curve.survival * np.sqrt(np.where(curve.survival > 0, curve.log_variance, np.nan))
    counts = {"time": curve.times, "at_risk": at_risk(y, curve.times)}
    return pd.DataFrame({**counts, "survival": curve.survival, "error": error, "low": low, "high": high})

"""The plots of a survival model. Each draws on the axes that it is given, for a report or for print."""

from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from voxlearn.algorithms.survival.cox_regression import RiskSets, fit_cox
from voxlearn.algorithms.survival.risk_sets import KaplanMeier, at_risk
from voxlearn.datasets.outcome import Predictions
from voxlearn.datasets.survival_outcome import RISK_GROUPS, one_row_each
from voxlearn.metrics.intervals import Z
from voxlearn.metrics.probabilities import calibration_bins
from voxlearn.metrics.time_to_event import horizon_metrics, observed_risk
from voxlearn.report.group_plots import shortened
from voxlearn.report.palette import GREY, INK, colour
from voxlearn.report.roc_plot import UNIT

_MOST_TICKS = 500  # of censored patients on a curve
_EVENTS_PER_BIN = 15


def draw_kaplan_meier(cases: Predictions[Any], axes: Any) -> None:
    """A curve for each risk group, and under the axis how many of its patients are at risk."""
    cases = one_row_each(cases)
    groups = {"all": cases.truth}
    if np.ptp(cases.prediction):
        groups = {
            f"{name} risk": cases.truth[cases.prediction == code] for code, name in enumerate(RISK_GROUPS)
        }
    longest = cases.truth["time"].max()
    ticks = [tick for tick in MaxNLocator(6).tick_values(0, longest) if 0 <= tick <= longest]
    under = {"xycoords": ("data", "axes fraction"), "textcoords": "offset points", "fontsize": 9}
    axes.annotate("Number at risk", (0, 0), (-8, -44), **under)
    for place, (name, y) in enumerate(groups.items()):
        curve, shade = KaplanMeier.of(y), colour(5 * place)
        times = np.r_[0, curve.times, y["time"].max()]
        survival, low, high = (
            np.pad(np.r_[1, values], (0, 1), "edge") for values in (curve.survival, *curve.limits(Z))
        )
        axes.step(times, survival, where="post", color=shade, label=name)
        axes.fill_between(times, low, high, step="post", color=shade, alpha=0.18, linewidth=0)
        if len(lost := y["time"][~y["event"]]) <= _MOST_TICKS:
            axes.plot(lost, curve.at(lost), "|", color=shade, markersize=5, markeredgewidth=0.7)
        line = -57 - 12 * place
        axes.annotate(name, (0, 0), (-20, line), ha="right", color=shade, **under)
        for tick, count in zip(ticks, at_risk(y, ticks), strict=True):
            axes.annotate(f"{count:,}", (tick, 0), (0, line), ha="center", color=shade, **under)
    axes.axvline(cases.outcome.horizon, color=GREY, linestyle=":")
    axes.set(xlabel=shortened(cases.outcome.name), ylabel="Free of the event", xticks=ticks, ylim=UNIT)
    axes.set_xlim(0, 1.02 * longest)
    axes.legend(fontsize=9)


def draw_horizon_calibration(cases: Predictions[Any], axes: Any) -> None:
    chances, horizon, units = np.asarray(cases.probabilities), cases.outcome.horizon, cases.units()
    places = calibration_bins(
        chances, _bin_count(np.sum(cases.truth["event"] & (cases.truth["time"] <= horizon)))
    )
    axes.plot([0, 1], [0, 1], color=GREY, linestyle=":")
    bins = [places == place for place in np.unique(places)]
    seen = [observed_risk(cases.truth[rows], horizon, units[rows]) for rows in bins]
    bars = np.abs([[each.value - each.low, each.high - each.value] for each in seen]).T
    means = [chances[rows].mean() for rows in bins]
    axes.errorbar(means, [each.value for each in seen], bars, marker="o", elinewidth=1)
    axes.set(xlabel=f"Predicted chance of the event by {horizon:g}", ylabel="Observed", xlim=UNIT, ylim=UNIT)


def draw_auc_over_time(cases: Predictions[Any], axes: Any) -> None:
    y, risk = cases.truth, np.asarray(cases.scores)
    times = np.union1d(np.quantile(y["time"][y["event"]], np.linspace(0.1, 0.9, 17)), cases.outcome.horizon)
    aucs = [horizon_metrics(y, risk, None, time, cases.units())["auc"] for time in times]
    axes.plot(times, [auc.value for auc in aucs])
    axes.fill_between(times, [auc.low for auc in aucs], [auc.high for auc in aucs], alpha=0.18, linewidth=0)
    axes.axhline(0.5, color=GREY, linestyle=":")
    axes.axvline(cases.outcome.horizon, color=GREY, linestyle=":")
    axes.set(xlabel=shortened(cases.outcome.name), ylabel="AUC", ylim=UNIT)


def draw_hazard_drift(cases: Predictions[Any], axes: Any) -> None:
    """Means of the scaled Schoenfeld residuals, which estimate the log hazard ratio in each period."""
    cases = one_row_each(cases)
    sets, risk = RiskSets.of(cases.truth), np.asarray(cases.scores)
    x = (risk[:, None] - risk.mean()) / risk.std()
    fit, x, is_event = fit_cox(x, sets), x[sets.order], sets.events > 0
    residuals = (x - sets.means_at_risk(x, x @ fit.coefficients))[is_event, 0]
    variance, times = is_event.sum() * fit.covariance.item(), cases.truth["time"][sets.order][is_event]
    places = calibration_bins(times, _bin_count(len(times)))
    bins = [places == place for place in np.unique(places)]
    ratios = [fit.coefficients.item() + variance * residuals[rows].mean() for rows in bins]
    bars = [Z * np.sqrt(variance / rows.sum()) for rows in bins]
    axes.errorbar([np.median(times[rows]) for rows in bins], ratios, bars, marker="o", elinewidth=1)
    axes.axhline(fit.coefficients.item(), color=INK, linestyle="--", linewidth=1)
    axes.axhline(0, color=GREY, linestyle=":")
    axes.set(xlabel=shortened(cases.outcome.name), ylabel="Log hazard ratio per SD of the risk")


def _bin_count(events: int) -> int:
    return int(np.clip(events // _EVENTS_PER_BIN, 2, 8))

"""The plots of an evaluation. Each draws on the axes that it is given, for a report or for print."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.ranks.ranking import Ranking, Tally
from voxlearn.datasets.outcome import Predictions
from voxlearn.evaluation.calibration import decision_curve
from voxlearn.evaluation.evaluation_result import Evaluation
from voxlearn.metrics.intervals import Estimate, score_interval
from voxlearn.metrics.probabilities import calibration_bins
from voxlearn.report import survival_plots
from voxlearn.report.group_plots import draw_counts, shortened
from voxlearn.report.palette import GREY, INK, colour
from voxlearn.report.roc_plot import UNIT, draw_roc_curves

_MOST_IN_LEGEND = 10
_MOST_POINTS = 20_000


class Drawing(NamedTuple):
    name: str
    """Of its file, when it is exported."""
    draw: Callable[[Any], object]
    caption: str


def main_plots(result: Evaluation, curve_name: str = "model") -> tuple[str, list[Drawing]]:
    """The plots that apply to an evaluation, after their heading."""
    assert result.predictions
    heading, drawings = _BY_TASK[result.predictions.outcome.task]
    return heading, list(drawings(result.predictions, result, curve_name))


def _quantity_plots(cases: Predictions[Any], result: Evaluation, _curve_name: str) -> Iterator[Drawing]:
    yield Drawing("scatter", partial(_scatter, cases), "On the dotted line the prediction is right.")
    caption = "Bland-Altman plot: the bias and the limits of agreement, with 95% intervals."
    yield Drawing("bland-altman", partial(_bland_altman, cases, result.metrics), caption)


def _class_plots(cases: Predictions[Any], result: Evaluation, curve_name: str) -> Iterator[Drawing]:
    if cases.scores is not None and not np.isnan(result.metrics["auc"].value):
        curves = result.compared_scores or {curve_name: cases.scores}
        each = "" if result.positive else ", for each class against the rest"
        if cases.sites is not None:
            each += ", pooled over sites"
        yield Drawing("roc", partial(draw_roc, cases, curves), f"ROC curve{each}. The dotted line is chance.")
        caption = f"Precision against recall{each}. Precision depends on how common the class is."
        yield Drawing("precision-recall", partial(_precision_recall, cases, curves), caption)
        if result.positive:
            cut = result.threshold.value if result.threshold else None
            yield Drawing("thresholds", partial(_trade_off, cases, cut), "The metrics at each threshold.")
    if cases.probabilities is not None:
        caption = "Calibration in groups of equal size, with 95% intervals. The dotted line is ideal."
        yield Drawing("calibration", partial(_calibration, cases), caption)
    if curve := decision_curve(cases):
        caption = (
            "Decision curve. The model is of use at the thresholds where it lies above both other lines."
        )
        yield Drawing("decision-curve", partial(_net_benefit, curve), caption)
    caption = "The confusion matrix, shaded by the share of each true class."
    yield Drawing("confusion", partial(_confusion, result), caption)


def _survival_plots(cases: Predictions[Any], result: Evaluation, _curve_name: str) -> Iterator[Drawing]:
    found = cases.outcome.findings(cases)
    caption = f"Kaplan-Meier curves with 95% bands. The dotted line is the horizon, {found['horizon']:g}."
    if "log_rank" in found:
        caption += (
            f" The cut-off between the groups comes from the training data. Hazard ratio "
            f"{found['hazard_ratio']}; log-rank p = {found['log_rank']['p_value']:.2g}."
        )
    yield Drawing("kaplan-meier", partial(survival_plots.draw_kaplan_meier, cases), caption)
    if cases.probabilities is not None and not np.isnan(result.metrics["brier"].value):
        caption = "Calibration against Kaplan-Meier, with 95% intervals. The dotted line is ideal."
        yield Drawing("calibration", partial(survival_plots.draw_horizon_calibration, cases), caption)
    if found["events"]:
        caption = "The time-dependent AUC, with a 95% band."
        yield Drawing("auc-over-time", partial(survival_plots.draw_auc_over_time, cases), caption)
    if drift := found["proportional_hazards"]:
        caption = (
            "If hazards are proportional, each period's ratio is that of the dashed line. "
            f"Grambsch and Therneau's test of a drift: p = {drift['p_value']:.2g}."
        )
        yield Drawing("proportional-hazards", partial(survival_plots.draw_hazard_drift, cases), caption)


_BY_TASK = {
    "classes": ("Classes", _class_plots),
    "regression": ("Agreement", _quantity_plots),
    "survival": ("Survival", _survival_plots),
}


def draw_roc(predictions: Predictions[Any], curves: Mapping[str, NDArray[Any]], axes: Any) -> None:
    """For two classes, a curve for each of the named scores. For more, one for each class."""
    tallies = {f"{name} (AUC {t.roc_area():.3f})": t for name, t in _tallies(predictions, curves).items()}
    lines = draw_roc_curves(axes, tallies, [colour(index) for index in range(len(tallies))])
    if predictions.outcome.positive_label:
        rates = [predictions.prediction[predictions.truth == code].mean() for code in (0, 1)]
        lines["operating point"] = axes.scatter(*rates, color=INK, zorder=3)
    _legend(axes, lines, "lower right")


def _precision_recall(predictions: Predictions[Any], curves: Mapping[str, NDArray[Any]], axes: Any) -> None:
    lines = {}
    for index, (name, tally) in enumerate(_tallies(predictions, curves).items()):
        precision = np.r_[tally.precision[1], tally.precision[1:]]
        (line,) = axes.step(tally.sensitivity, precision, where="pre", color=colour(index))
        lines[f"{name} (average {tally.average_precision():.3f})"] = line
    if predictions.outcome.positive_label:
        axes.axhline(predictions.truth.mean(), color=GREY, linestyle=":")
    axes.set(xlabel="Recall (sensitivity)", ylabel="Precision", xlim=UNIT, ylim=UNIT)
    _legend(axes, lines, "lower left")


def _calibration(predictions: Predictions[Any], axes: Any) -> None:
    """For more than two classes, the probability of the likeliest against how often that one is right."""
    scores, units = np.asarray(predictions.probabilities), predictions.units()
    if scores.ndim == 1:
        hits, labels = predictions.truth == 1, ("Predicted probability", "Share of positives")
    else:
        hits, scores = predictions.truth == scores.argmax(1), scores.max(1)
        labels = ("Probability of the likeliest class", "Share that are that class")
    places = calibration_bins(scores, int(np.clip(len(scores) // 25, 2, 10)))
    bins = [places == place for place in range(places.max() + 1)]
    shares = [score_interval(hits[rows].mean(), len(np.unique(units[rows])), "Wilson") for rows in bins]
    axes.plot([0, 1], [0, 1], color=GREY, linestyle=":")
    means = [scores[rows].mean() for rows in bins]
    axes.errorbar(means, [share.value for share in shares], _error_bars(shares), marker="o", elinewidth=1)
    axes.set(xlabel=labels[0], ylabel=labels[1], xlim=UNIT, ylim=UNIT)


def _net_benefit(curve: Sequence[Mapping[str, float]], axes: Any) -> None:
    thresholds, own, blanket = np.array([list(row.values()) for row in curve]).T
    axes.plot(thresholds, own, label="model")
    axes.plot(thresholds, blanket, label="treat all")
    axes.axhline(0, color=GREY, linestyle=":", label="treat none")
    axes.set(xlabel="Threshold probability", ylabel="Net benefit", xlim=UNIT)
    axes.set_ylim(-0.15 * own.max() - 0.01, 1.1 * max(own.max(), blanket.max(), 0.01))
    axes.legend(loc="upper right", fontsize=9)


def _trade_off(predictions: Predictions[Any], threshold: float | None, axes: Any) -> None:
    scores = predictions.scores if predictions.probabilities is None else predictions.probabilities
    tally = Ranking(predictions.truth == 1, np.asarray(scores)).tally()
    rates = {
        "sensitivity": tally.sensitivity,
        "specificity": 1 - tally.false_positive_rate,
        "precision": tally.precision,
    }
    curves = {
        name: axes.step(tally.thresholds[1:], rate[1:], where="post")[0] for name, rate in rates.items()
    }
    if threshold is not None:
        curves[f"threshold {threshold:.4g}"] = axes.axvline(threshold, color=INK, linestyle="--", linewidth=1)
    axes.set(xlabel="Threshold", ylim=UNIT)
    above = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": 4}
    axes.legend(curves.values(), curves, **above, columnspacing=1, handlelength=1.2, fontsize=9)


def _confusion(result: Evaluation, axes: Any) -> None:
    names = [shortened(name) for name in result.classes]
    draw_counts(axes, result.confusion, names, names)
    axes.set(xlabel="Predicted", ylabel="Truth", aspect="equal")
    if len(names) * max(map(len, names)) > 36:
        axes.tick_params(axis="x", rotation=90)
    if result.positive:
        for (row, column), kind in np.ndenumerate([["TN", "FP"], ["FN", "TP"]]):
            axes.text(column, row - 0.25, kind, ha="center", color=INK, backgroundcolor="white")


def _scatter(predictions: Predictions[Any], axes: Any) -> None:
    _dots(axes, predictions.truth, predictions.prediction)
    middle = predictions.truth.mean()
    axes.axline((middle, middle), slope=1, color=GREY, linestyle=":")
    axes.set(xlabel="Truth", ylabel="Prediction")


def _bland_altman(predictions: Predictions[Any], metrics: Mapping[str, Estimate], axes: Any) -> None:
    truth, prediction = predictions.truth, predictions.prediction
    _dots(axes, (truth + prediction) / 2, prediction - truth)
    for name, style in (("bias", "-"), ("lower_agreement_limit", "--"), ("upper_agreement_limit", "--")):
        axes.axhline(metrics[name].value, color=INK, linestyle=style, linewidth=1)
        axes.axhspan(metrics[name].low, metrics[name].high, color=GREY, alpha=0.25, linewidth=0)
    axes.set(xlabel="Mean of prediction and truth", ylabel="Prediction − truth")


def draw_intervals(axes: Any, estimates: Mapping[str, Estimate], marked: Sequence[bool], title: str) -> None:
    """One estimate per line, with its interval. Those that are marked are orange."""
    for place, (estimate, mark) in enumerate(zip(estimates.values(), marked, strict=True)):
        axes.errorbar(
            estimate.value, place, xerr=_error_bars([estimate]), marker="o", color=colour(5 if mark else 0)
        )
    axes.set_yticks(range(len(estimates)), [shortened(name, 40) for name in estimates])
    axes.set(xlabel=title, ylim=(len(estimates) - 0.5, -0.5))


def _tallies(predictions: Predictions[Any], curves: Mapping[str, NDArray[Any]]) -> dict[str, Tally]:
    truth, scores = predictions.truth, np.asarray(predictions.scores)
    if predictions.outcome.positive_label:
        return {name: Ranking(truth == 1, values).tally() for name, values in curves.items()}
    return {
        predictions.outcome.names[code]: Ranking(truth == code, scores[:, code]).tally()
        for code in np.unique(truth)
    }


def _legend(axes: Any, curves: Mapping[str, Any], corner: str) -> None:
    if len(curves) <= _MOST_IN_LEGEND:
        axes.legend(curves.values(), [shortened(name, 44) for name in curves], loc=corner, fontsize=9)


def _dots(axes: Any, x: NDArray[Any], y: NDArray[Any]) -> None:
    step = -(-len(x) // _MOST_POINTS)
    few = len(x) < 500
    axes.scatter(
        x[::step], y[::step], s=18 if few else 5, alpha=0.7 if few else 0.3, linewidths=0, rasterized=not few
    )


def _error_bars(estimates: Sequence[Estimate]) -> NDArray[np.float64]:
    return np.abs([[each.value - each.low, each.high - each.value] for each in estimates]).T

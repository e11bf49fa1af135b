"""The report of `evaluate`."""

import math
from functools import partial

from voxlearn.report import evaluation_plots as plots
from voxlearn.report.page import Block, Page, Section, Table
from voxlearn.report.plots import plot
from voxlearn.runtime.results import Row
from voxlearn.study.evaluation.predictions import Predictions
from voxlearn.study.evaluation.result import Evaluation, label
from voxlearn.study.evaluation.shift import Shift

_MEANINGS = {
    "auc": "the chance that a case of a class outscores a case of another",
    "auc_one_against_all": "the mean AUC of each class against the rest",
    "average_precision": "the area under the precision-recall curve",
    "accuracy": "the share of cases predicted rightly",
    "error_rate": "the share of cases predicted wrongly",
    "balanced_accuracy": "accuracy if the classes were equally common",
    "sensitivity": "recall: the share of positives that are found",
    "specificity": "the share of negatives that are cleared",
    "precision": "the share of positive predictions that are right",
    "npv": "the share of negative predictions that are right",
    "false_positive_rate": "1 − specificity",
    "false_negative_rate": "1 − sensitivity",
    "mcc": "the correlation of predicted and true classes",
    "cross_entropy": "the mean of −ln p for the true class; lower is better",
    "brier": "the mean squared error of the probabilities",
    "mae": "the mean absolute error",
    "mse": "the mean squared error",
    "rmse": "its square root",
    "mape": "the mean error as a fraction of the true value",
    "r2": "the share of the truth's variance that is explained",
    "bias": "the mean of the prediction less the truth",
    "lower_agreement_limit": "the bias less 1.96 standard deviations",
    "upper_agreement_limit": "the bias plus 1.96 standard deviations",
}


def build(result: Evaluation) -> Page:
    ids = [group.name for group in result.subgroups if group.column in result.id_groups]
    return Page(f"Evaluation of {result.source}", headline(result), sections(result), [result.source, *ids])


def headline(result: Evaluation) -> str:
    """The main figures in a sentence."""
    if not (predictions := result.predictions):
        return "The features were compared with those of a reference."
    main = [name for name in ("auc", "accuracy", "mae", "r2") if name in result.metrics]
    figures = " and ".join(f"{label(name)} {result.metrics[name]}" for name in main)
    cases, patients = len(predictions.truth), predictions.patient_count
    people = f" from {patients:,} patients" if patients < cases else ""
    positive = f", {predictions.truth.sum():,} of them '{result.positive}'" if result.positive else ""
    return f"On {cases:,} cases{people}{positive}: {figures}. Brackets hold 95% intervals."


def sections(result: Evaluation) -> list[Section]:
    """Everything below the report's head."""
    shift = [shift_section(result.shift)] if result.shift else []
    if not (predictions := result.predictions):
        return shift
    return [
        Section("Figures", [Table(_figure_rows(result), _figures_caption(result))]),
        Section("Classes", [*_scores(result, predictions), *_classes(result, predictions)])
        if predictions.classes
        else Section("Agreement", _agreement(result, predictions)),
        Section("Subgroups", _subgroups(result)),
        Section("Hidden subclasses", _subclasses(result)),
        *shift,
    ]


def shift_section(shift: Shift) -> Section:
    verdict = "can" if shift.differs else "cannot"
    caption = "Numbers are medians with quartiles. The p-values allow for the number of features."
    return Section(
        "Distribution shift",
        [
            f"The data {verdict} be told apart from the reference. Assigning each case to the table that it "
            f"is more like gives an AUC of {shift.auc:.2f}, where 0.5 is chance.",
            Table(
                [{key.replace("_", " "): cell for key, cell in row.items()} for row in shift.features],
                caption,
                40,
            ),
        ],
    )


def _unbroken(rows: list[Row]) -> list[Row]:
    """Narrow columns should fold before an interval, not inside it."""
    return [
        {
            key: cell.replace(" to ", "\u00a0to\u00a0")
            if str(cell).endswith(")") and key != "subgroup"
            else cell
            for key, cell in row.items()
        }
        for row in rows
    ]


def _figure_rows(result: Evaluation) -> list[Row]:
    return [
        {
            "figure": label(name),
            "value (95% interval)": str(figure),
            "interval": figure.method or figure.reason,
            "meaning": _MEANINGS.get(name)
            or (
                "weighted by class size"
                if name.startswith("weighted")
                else "precision and recall in one figure"
            ),
        }
        for name, figure in result.metrics.items()
    ]


def _figures_caption(result: Evaluation) -> str:
    if cut := result.threshold:
        caveat = " That was chosen on these data, so the figures at it are optimistic." * cut.optimistic
        return f"A case is predicted '{result.positive}' from a score of {cut.value:.6g} up.{caveat}"
    if len(result.classes) > 2:
        return "Figures of one class are means over the classes. The AUC is Hand and Till's mean over pairs."
    return ""


def _scores(result: Evaluation, predictions: Predictions) -> list[Block]:
    if "auc" not in result.metrics or math.isnan(result.metrics["auc"].value):
        return []
    of_each = "" if result.positive else ", for each class against the rest"
    blocks: list[Block] = [
        Table(
            result.comparison_rows(), "DeLong's paired test, two-sided, not adjusted for the number of pairs."
        ),
        plot(
            partial(plots.draw_roc, predictions=predictions, rivals=result.rivals),
            f"ROC curve{of_each}. The dotted line is chance.",
        ),
        plot(
            partial(plots.draw_precision_recall, predictions=predictions, rivals=result.rivals),
            f"Precision against recall{of_each}. Precision depends on how common the class is.",
        ),
    ]
    if result.positive:
        draw = partial(
            plots.draw_trade_off,
            predictions=predictions,
            threshold=result.threshold.value if result.threshold else None,
        )
        blocks.append(plot(draw, "What each threshold would give."))
    if predictions.has_probabilities:
        caption = "Calibration in equal bins, with 95% intervals. The dotted line is perfect."
        blocks.append(plot(partial(plots.draw_calibration, predictions=predictions), caption))
    return blocks


def _classes(result: Evaluation, predictions: Predictions) -> list[Block]:
    caption = "The confusion matrix, shaded by the share of each true class."
    return [
        plot(partial(plots.draw_confusion, predictions=predictions), caption),
        Table(
            _unbroken(result.class_rows()),
            "Each class as the positive one: true and false positives and negatives.",
        ),
    ]


def _agreement(result: Evaluation, predictions: Predictions) -> list[Block]:
    return [
        plot(
            partial(plots.draw_scatter, predictions=predictions),
            "On the dotted line the prediction is right.",
        ),
        plot(
            partial(plots.draw_bland_altman, predictions=predictions, metrics=result.metrics),
            "Bland-Altman plot: the bias and the limits of agreement, with 95% intervals.",
        ),
    ]


def _subgroups(result: Evaluation) -> list[Block]:
    if not result.subgroups:
        return []
    caption = (
        f"Each subgroup is compared with the other cases{' of the same true class' * bool(result.classes)}."
    )
    blocks: list[Block] = [Table(_unbroken(result.subgroup_rows()), caption)]
    drawn = [group for group in result.subgroups if group.column not in result.id_groups]
    for name in ("auc", "accuracy", "mae", "bias"):
        if drawn and name in result.metrics:
            figures = {group.name: group.metrics[name] for group in drawn}
            draw = partial(
                plots.draw_intervals,
                figures=figures,
                marked=[group.worse for group in drawn],
                title=label(name),
            )
            caption = f"The {label(name)} of each subgroup, with 95% intervals. Orange is clearly worse."
            blocks.append(plot(draw, caption, height=1 + 0.28 * len(drawn)))
    return blocks


def _subclasses(result: Evaluation) -> list[Block]:
    rows = [
        {
            "class": found.within,
            "cases": len(found.rows),
            "set apart by": found.marks,
            "the model": found.shortfall,
            "p": found.p_value,
        }
        for found in result.subclasses
    ]
    caption = (
        "Clusters of the features on which the model does clearly worse than on the rest of their class."
    )
    return [Table(rows, caption)] if rows else []

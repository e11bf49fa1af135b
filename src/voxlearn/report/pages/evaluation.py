"""The report of `evaluate`."""

from functools import partial

from voxlearn.datasets.survival_outcome import Survival
from voxlearn.evaluation.evaluation_result import Evaluation, metric_label
from voxlearn.evaluation.shift import Shift
from voxlearn.report import evaluation_plots as plots
from voxlearn.report.page import Block, Page, Section, Table
from voxlearn.report.plots import plot
from voxlearn.runtime.messages import private_name
from voxlearn.runtime.results import Result, Row

_MEANINGS = {
    "auc": "the probability that a positive case scores higher than a negative one",
    "auc_one_against_all": "the mean AUC of each class against the rest",
    "average_precision": "the area under the precision-recall curve",
    "accuracy": "the share of cases predicted correctly",
    "error_rate": "the share of cases predicted wrongly",
    "balanced_accuracy": "accuracy if the classes were equally common",
    "sensitivity": "recall: the share of positive cases that are predicted positive",
    "specificity": "the share of negative cases that are predicted negative",
    "precision": "PPV: the share of positive predictions that are correct",
    "npv": "the share of negative predictions that are correct",
    "false_positive_rate": "1 − specificity",
    "false_negative_rate": "1 − sensitivity",
    "mcc": "the correlation of predicted and true classes",
    "cross_entropy": "the mean of −ln p for the true class; lower is better",
    "brier": "the mean squared error of the probabilities",
    "c_index": "Harrell's: the chance that of two cases, the one with the earlier event has the higher risk",
    "uno_c_index": "the same for events up to the horizon, weighted to correct for censoring",
    "calibration_slope": "ideally 1; below 1 the predicted risks are too extreme",
    "observed_over_expected": "observed events by the horizon, divided by predicted events",
    "mae": "the mean absolute error",
    "mse": "the mean squared error",
    "rmse": "the square root of the mean squared error",
    "mape": "the mean error as a fraction of the true value",
    "r2": "the share of the truth's variance that is explained",
    "bias": "the mean of the prediction less the truth",
    "lower_agreement_limit": "the bias less 1.96 standard deviations",
    "upper_agreement_limit": "the bias plus 1.96 standard deviations",
}
_F_SCORE = "precision and recall in one number"  # its name holds its beta
_GRAVEST = (
    "better than chance", "below 0.5", "tuned to", "Harmonising", "miscalibrated", "Distribution shift",
    "optimistic", "left out", "clearly worse on",
)  # fmt: skip
_MOST_FINDINGS = 3


def build(result: Evaluation) -> Page:
    lead = f"{headline(result)} {result.against_size()}".strip()
    return Page(f"Evaluation of {private_name(result.source)}", lead, sections(result), findings(result))


def findings(result: Result) -> list[str]:
    """The few warnings that matter most."""

    def rank(message: str) -> int:
        return next((place for place, words in enumerate(_GRAVEST) if words in message), len(_GRAVEST))

    return sorted(result.warnings, key=rank)[:_MOST_FINDINGS]


def headline(result: Evaluation) -> str:
    """The main metrics in a sentence."""
    if not (predictions := result.predictions):
        return "The features were compared with those of a reference."
    main = [name for name in predictions.outcome.headline_metrics if name in result.metrics]
    figures = ("; " if predictions.sites is not None else " and ").join(map(result.figure, main))
    cases, patients = len(predictions.truth), predictions.patient_count
    people = f" from {patients:,} patients" if patients < cases else ""
    positive = f", {predictions.truth.sum():,} of them '{result.positive}'" if result.positive else ""
    return f"On {cases:,} cases{people}{positive}: {figures}. Brackets hold 95% intervals."


def sections(result: Evaluation, curve_name: str = "model") -> list[Section]:
    """Everything below the report's head."""
    shift = Section("Distribution shift", _shift(result.shift) if result.shift else [])
    if not result.predictions:
        return [shift]
    test = "DeLong's paired test" if result.classes else "A paired test"
    if result.predictions.sites is not None:
        test = "A paired test within sites"
    paired = f"{test}, two-sided, not adjusted for the number of pairs."
    ideal = (
        "With a slope below 1 the probabilities are too extreme. With an intercept above 0 they are too low."
    )
    heading, drawings = plots.main_plots(result, curve_name)
    blocks: list[Block] = [
        Table(result.comparison_rows(), paired),
        *(plot(draw, caption) for _, draw, caption in drawings),
        Table(result.calibration_rows(), ideal),
        *_per_class(result),
    ]
    return [
        Section("Metrics", [Table(_metric_rows(result), _metrics_caption(result))]),
        Section(heading, blocks),
        Section("Cohort", [Table(result.flow), Table(result.cohort, "Medians with quartiles, or counts.")]),
        Section("Subgroups", _subgroups(result)),
        Section("Hidden subclasses", _subclasses(result)),
        shift,
    ]


def _metric_rows(result: Evaluation) -> list[Row]:
    return [
        {
            "metric": metric_label(name),
            "value (95% interval)": str(estimate),
            "interval": estimate.method or estimate.reason,
            "meaning": _meaning(result, name),
        }
        for name, estimate in result.metrics.items()
    ]


def _meaning(result: Evaluation, name: str) -> str:
    if name.endswith("_pooled"):
        return "the same among all cases, which differences between sites can raise"
    meaning = _MEANINGS.get(name, "weighted by class size" if "weighted" in name else _F_SCORE)
    return f"{meaning}, within one site" if f"{name}_pooled" in result.metrics else meaning


def _metrics_caption(result: Evaluation) -> str:
    if cut := result.threshold:
        rule = f"A case is predicted '{result.positive}' from a score of {cut.value:.6g} up."
        caveat = "That was chosen on these data, so the metrics at it are optimistic."
        return f"{rule} {caveat}" if cut.optimistic else rule
    if result.predictions and isinstance(outcome := result.predictions.outcome, Survival):
        return (
            f"All but Harrell's C-index refer to the horizon, {outcome.name} = {outcome.horizon:g}, and are "
            "corrected for censoring."
        )
    if len(result.classes) > 2:
        return "Metrics of one class are means over the classes. The AUC is Hand and Till's mean over pairs."
    return ""


def _per_class(result: Evaluation) -> list[Block]:
    """The counts and, for more than two classes, the rates. One table would be wider than the page."""
    if len(result.classes) <= 2:
        return [Table(result.confusion_rows())]
    rows, counts = result.class_rows(), ("TP", "FP", "TN", "FN", "AUC")
    first = [{name: cell for name, cell in row.items() if name in ("class", *counts)} for row in rows]
    second = [{name: cell for name, cell in row.items() if name not in counts} for row in rows]
    return [
        Table(first, "Each class against the rest: true and false positives and negatives."),
        Table(second),
    ]


def _subgroups(result: Evaluation) -> list[Block]:
    if not (result.predictions and result.subgroups):
        return []
    others = "the other cases of the same true class" if result.classes else "the other cases"
    rows = result.subgroup_rows()
    for row, group in zip(rows, result.subgroups, strict=True):
        if group.column in result.id_groups:
            row["subgroup"] = private_name(group.name)
    blocks: list[Block] = [Table(rows, f"Each subgroup is compared with {others}.")]
    drawn = [group for group in result.subgroups if group.column not in result.id_groups]
    marked = [group.worse for group in drawn]
    for name in result.predictions.outcome.subgroup_metrics[:2]:
        if drawn and name in result.metrics:
            estimates, title = {group.name: group.metrics[name] for group in drawn}, metric_label(name)
            draw = partial(plots.draw_intervals, estimates=estimates, marked=marked, title=title)
            caption = f"The {title} of each subgroup, with 95% intervals. Orange is clearly worse."
            blocks.append(plot(draw, caption, height=1 + 0.28 * len(drawn)))
    return blocks


def _subclasses(result: Evaluation) -> list[Block]:
    if result.subclass_search is None:
        return []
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
    what = "on which the model does clearly worse than on the rest of the class"
    if not rows:
        return [f"No cluster of the features was found {what}."]
    return [Table(rows, f"Clusters of the features {what}.")]


def _shift(shift: Shift) -> list[Block]:
    verdict = f"The data {'can' if shift.differs else 'cannot'} be told apart from the reference."
    if shift.auc is None:
        verdict += " That is the model's summary of its training data, so each feature was tested by itself."
    else:
        verdict += (
            f" Assigning each case to the table that it is more like gives an AUC of {shift.auc:.2f}, where "
            "0.5 is chance."
        )
    caption = "Numbers are medians with quartiles. The p-values allow for the number of features."
    return [verdict, Table(spaced_names(shift.features), caption, most_rows=40)]


def spaced_names(rows: list[Row]) -> list[Row]:
    return [{name.replace("_", " "): cell for name, cell in row.items()} for row in rows]

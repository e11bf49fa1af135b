"""The report of `train`."""

from dataclasses import replace
from functools import partial

from voxlearn.evaluation.evaluation_result import metric_label
from voxlearn.report.nomogram import MOST_FEATURES, draw_nomogram, nomogram
from voxlearn.report.page import Block, Page, Section, Table
from voxlearn.report.pages import evaluation
from voxlearn.report.plots import plot
from voxlearn.report.training_plots import curve_name, draw_importance, draw_sources
from voxlearn.runtime.messages import private_name
from voxlearn.training.holdout import Holdout
from voxlearn.training.importance import leader_count
from voxlearn.training.study import Study

_SHOWN_FEATURES = 15
_MOST_TERMS = 2000


def build(result: Study) -> Page:
    return Page(
        title=f"Predicting {result.model.outcome.name} from {private_name(result.source)}",
        lead=f"{result.headline()} {result.evaluation.against_size()}".strip(),
        findings=evaluation.findings(result),
        sections=[
            Section("Estimate", _estimate(result)),
            Section("Sites", _sites(result)),
            Section("Kinds of feature", _sources(result)),
            Section("Features that matter", _features(result)),
            Section("Model", _model(result)),
            Section("Formula", _formula(result)),
            *evaluation.sections(result.evaluation, curve_name(result)),
            *(_holdout(result.holdout) if result.holdout else ()),
            Section("Methods", [result.methods]),
        ],
    )


def _estimate(study: Study) -> list[Block]:
    caption = (
        "Each case was predicted by a model that was prepared, tuned, chosen and calibrated without that "
        "patient. Chance is a model without features."
    )
    if len(study.design.repeats) > 1:
        caption += " Metrics are means over the repeats; curves, counts and subgroups show the first."
    events = (
        f"Events per candidate feature: {study.events_per_feature:.2g} ({study.events:,} events, "
        f"{study.dataset.samples.x.shape[1]:,} features)."
    )
    return [Table(study.main_rows(), f"{caption} {events}")]


def _sites(study: Study) -> list[Block]:
    if not (sites := study.sites):
        return []
    rows = [
        {
            "prediction": "site from the features",
            "measure": "balanced accuracy",
            "cross-validated": f"{sites.from_features:.3f}",
            "chance": f"{1 / sites.count:.3f}",
        },
        {
            "prediction": "outcome from the site alone",
            "measure": metric_label(study.main_metric),
            "cross-validated": str(sites.outcome_from_site or "undefined"),
            "chance": f"{study.chance[f'{study.main_metric}_pooled']:z.3f}",
        },
    ]
    caption = (
        f"'{sites.column}' names {sites.count} sites. If both figures are above chance, the site is a "
        f"confounder. Rely on the {metric_label(study.main_metric)} within sites, not on the pooled one."
    )
    return [Table(rows, caption)]


def _sources(study: Study) -> list[Block]:
    if not study.sources:
        return []
    caption = "The same search on the same folds. The saved model is the combined one."
    draw, height = partial(draw_sources, study=study), 3.6 if study.evaluation.positive else 1.8
    drawn = plot(draw, "Each kind of feature alone, and both together.", height=height)
    return [Table(study.source_rows(), caption), drawn]


def _features(study: Study) -> list[Block]:
    leaders = leader_count(len(study.importance))
    if study.stability > 0.75:
        verdict = "stable"
    elif study.stability > 0.4:
        verdict = "fairly stable"
    else:
        verdict = "unstable"
    summary = (
        f"The leading features are {verdict} across folds: Nogueira's index for the top {leaders} is "
        f"{study.stability:.2f}, where 1 is always the same and 0 is chance. Folds share most of their rows, "
        "so another cohort would agree less. Correlated features share their importance."
    )
    caption = (
        "Permutation importance: how much a case's score changes when the feature's value is replaced by "
        "another case's. Lines span 80% of the folds."
    )
    drawn = plot(partial(draw_importance, importance=study.importance), caption, wide=True)
    return [summary, drawn] if len(study.importance) > 1 else [drawn]


def _model(study: Study) -> list[Block]:
    model = study.model
    caption = "The saved model was fitted to all rows in the same way, and averages the models that it kept."
    if model.outcome.threshold is not None:
        positive, threshold = study.evaluation.positive, model.outcome.threshold
        caption += f" It predicts '{positive}' from a probability of {threshold:.3g} up."
    if model.holds_training_rows:
        caption += " Its file contains rows of the training data."
    about = (
        f"Linear coefficients, in {model.outcome.score_unit} per standard deviation of the scaled feature."
    )
    coefficients = evaluation.spaced_names(model.coefficients())
    return [Table(study.model_rows(), caption), Table(coefficients, about, _SHOWN_FEATURES)]


def _formula(study: Study) -> list[Block]:
    if not (formula := study.formula):
        return []
    rows = []
    for row in formula.rows():  # as text, since a table's usual rounding would change the predictions
        cells = {name: f"{cell:.6g}" if isinstance(cell, float) else cell for name, cell in row.items()}
        knots = [cells.pop(name) for name in row if name.startswith("knot_")]
        rows.append(cells | {"knots": ", ".join(knots)} if knots else cells)
    blank = dict.fromkeys(name for row in rows for name in row)
    table = Table(evaluation.spaced_names([blank | row for row in rows]), formula.instructions(), _MOST_TERMS)
    if not (rulers := nomogram(formula)):
        return [table, f"A nomogram is drawn for a model of one sum and at most {MOST_FEATURES} features."]
    caption = "Nomogram. Add up each feature's points, then read the prediction below their total."
    return [
        table,
        plot(partial(draw_nomogram, rulers=rulers), caption, wide=True, height=0.45 * len(rulers) + 0.3),
    ]


def _holdout(holdout: Holdout) -> list[Section]:
    use = "It was scored once, with the saved model."
    if holdout.times_scored > 1:
        use = f"It has been scored {holdout.times_scored} times, so its figures may be optimistic."
    about = f"It holds {holdout.row_count:,} rows from {holdout.patient_count:,} other patients."
    parts = evaluation.sections(holdout.evaluation)
    return [
        Section(
            "Hold-out set",
            [f"{about} {use} {evaluation.headline(holdout.evaluation)} {holdout.evaluation.against_size()}"],
        ),
        *(replace(part, title=f"Hold-out set: {part.title.lower()}") for part in parts),
    ]

"""The figures of a study: for its report, and as files for print."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from voxlearn.cases.output_folders import WAY_OUT, FolderWriter
from voxlearn.evaluation.evaluation_result import metric_label
from voxlearn.io.spreadsheets.delimited import write_delimited
from voxlearn.report import evaluation_plots as plots
from voxlearn.report.group_plots import shortened
from voxlearn.report.nomogram import draw_nomogram, nomogram
from voxlearn.report.palette import INK, colour
from voxlearn.report.plots import draw_figure, figure_bytes
from voxlearn.runtime.messages import warn
from voxlearn.runtime.outputs import PathLike, check_outputs, replacing
from voxlearn.runtime.results import Row
from voxlearn.training.study import Study

_DRAWN_FEATURES = 15
_LONGEST_NAME = 56
_TABLES = ("metrics", "importance", "coefficients", "cohort", "flow", "formula")


def draw_importance(axes: Any, importance: Sequence[Row]) -> None:
    rows = [row for row in importance[:_DRAWN_FEATURES] if row["importance"] > 0][::-1]
    places = np.arange(len(rows))
    means, lows, highs = (100 * np.array([row[key] for row in rows]) for key in ("importance", "low", "high"))
    axes.barh(places, means, color=colour(0), height=0.7)
    axes.hlines(places, lows, highs, color=INK, linewidth=1)
    axes.set_yticks(places, [shortened(row["feature"], _LONGEST_NAME) for row in rows], fontsize=9)
    axes.set(xlabel="Share of the model's reliance (%)")
    axes.tick_params(axis="y", length=0)


def draw_sources(axes: Any, study: Study) -> None:
    """The ROC curves of the clinical, image and combined models, or else their main metric."""
    predictions = study.evaluation.predictions
    if predictions and predictions.outcome.positive_label:
        curves = {name: np.asarray(source.predictions.scores) for name, source in study.sources.items()}
        plots.draw_roc(predictions, curves, axes)
    else:
        estimates = {name: source.metrics[study.main_metric] for name, source in study.sources.items()}
        plots.draw_intervals(axes, estimates, [False] * len(estimates), metric_label(study.main_metric))


def curve_name(study: Study) -> str:
    """Curves show one repeat, so their areas differ a little from the means over all repeats."""
    return "first repeat" if len(study.design.repeats) > 1 else "out of fold"


def check_export(folder: Path, inputs: Iterable[PathLike | None]) -> None:
    """Refuse, before the training, a folder in which an exported table would replace an input."""
    check_outputs([folder / f"{name}.csv" for name in _TABLES], inputs)


def export_study(study: Study, folder: PathLike, *, overwrite: bool = False) -> None:
    """Write the figures as PDF and 600 dpi PNG, the tables as CSV and the methods as text.

    A file that no export wrote, or that was changed since, is kept and named unless `overwrite` is set.
    """
    _, drawings = plots.main_plots(study.evaluation, curve_name(study))
    figures = {drawing.name: drawing.draw for drawing in drawings}
    figures["importance"] = partial(draw_importance, importance=study.importance)
    if study.sources:
        figures["sources"] = partial(draw_sources, study=study)
    if study.holdout:
        _, drawings = plots.main_plots(study.holdout.evaluation)
        figures |= {f"test-{drawing.name}": drawing.draw for drawing in drawings}
    files = {"methods.txt": f"{study.methods}\n".encode()}
    if formula := study.formula:
        files["formula.txt"] = f"{formula.instructions()}\n".encode()
        if rulers := nomogram(formula):
            figures["nomogram"] = partial(draw_nomogram, rulers=rulers)
    for name, draw in figures.items():
        figure = draw_figure(
            draw, wide=name in ("importance", "nomogram"), height=5.4 if name == "nomogram" else 3.6
        )
        files |= {f"{name}.{ending}": figure_bytes(figure, ending, dpi=600) for ending in ("pdf", "png")}
    tables = {
        "metrics": study.rows(),
        "importance": study.importance,
        "coefficients": study.model.coefficients(),
        "cohort": list(study.evaluation.cohort),
        "flow": list(study.evaluation.flow),
    }
    if formula:
        tables["formula"] = formula.rows()
    for name, rows in tables.items():
        files[f"{name}.csv"] = write_delimited(pd.DataFrame(rows or {"feature": []}), ",")
    writer = FolderWriter("train", overwrite)
    for name, content in files.items():
        path = Path(folder, name)
        if obstacle := writer.obstacle(path):
            warn(f"{name} {obstacle}, so it was kept and not exported. {WAY_OUT}")
            continue
        with writer.writing([path]) as drafts, replacing(drafts[path]) as temporary:
            temporary.write_bytes(content)

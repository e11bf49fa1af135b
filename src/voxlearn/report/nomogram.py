"""A linear model as rulers: each feature gives points, and their total gives the prediction."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator
from scipy.special import expit

from voxlearn.algorithms.arrays import Floats
from voxlearn.datasets.survival_outcome import Survival
from voxlearn.report.group_plots import shortened
from voxlearn.report.palette import GREY, INK, colour
from voxlearn.training.formula import Formula

MOST_FEATURES = 12
_RISKS = np.array([0.5, 0.1, 0.9, 0.3, 0.7, 0.01, 0.99, 0.05, 0.95, 0.2, 0.8, 0.4, 0.6])  # by priority
_POINTS_PER_LETTER = 1.15


class Ruler(NamedTuple):
    title: str
    places: Floats
    """From 0 to 100. A mark that would touch an earlier one is not drawn."""
    labels: Sequence[str]


def nomogram(formula: Formula) -> list[Ruler]:
    """Nothing if the model has several sums, or too many features to read."""
    columns = sorted({term.column for term in formula.terms})
    intercept, *others = formula.named(formula.intercepts).values()
    if others or not 0 < len(columns) <= MOST_FEATURES:
        return []
    names = formula.model.schema.features.labels()
    labels, parts = zip(*(_marks(formula, column) for column in columns), strict=True)
    per_point = max(map(np.ptp, parts)) / 100
    least, most = (intercept + sum(map(end, parts)) for end in (np.min, np.max))
    tens, total = np.arange(0.0, 101, 10), (most - least) / per_point
    totals = _round_values(0, total, 10)
    title, shown, sums = _predictions(formula, least, most)
    inside = (least <= sums) & (sums <= most)
    return [
        Ruler("Points", tens, _texts(tens)),
        *(
            Ruler(names[column], (part - part.min()) / per_point, texts)
            for column, part, texts in zip(columns, parts, labels, strict=True)
        ),
        Ruler("Total points", 100 * totals / total, _texts(totals)),
        Ruler(title, 100 * (sums[inside] - least) / (most - least), _texts(shown[inside])),
    ]


def draw_nomogram(axes: Any, rulers: Sequence[Ruler]) -> None:
    for line, (_, places, labels) in enumerate(rulers):
        is_feature = 0 < line < len(rulers) - 2
        end = places.max() if is_feature else 100
        axes.hlines(line, 0, end, color=colour(0) if is_feature else INK)
        drawn: list[tuple[float, int]] = []
        for place, label in zip(places, labels, strict=True):
            if all(
                abs(place - other) > _POINTS_PER_LETTER * (len(label) + width + 1) / 2
                for other, width in drawn
            ):
                drawn.append((place, len(label)))
                axes.vlines(place, line - 0.12, line, color=INK, linewidth=0.8)
                axes.text(place, line - 0.16, label, ha="center", va="bottom", fontsize=8)
    axes.vlines(rulers[0].places, 0, len(rulers) - 2.7, color=GREY, linewidth=0.4, alpha=0.5, zorder=0)
    axes.set_yticks(range(len(rulers)), [shortened(ruler.title, 40) for ruler in rulers])
    axes.set(xticks=[], xlim=(-4, 104), ylim=(len(rulers) - 0.6, -0.7))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def _marks(formula: Formula, column: int) -> tuple[list[str], Floats]:
    """Values across a feature's training range, its ends first, and what each adds to the sum."""
    features, terms = formula.model.schema.features, [term for term in formula.terms if term.column == column]
    if column < len(features.numeric):
        least, greatest = features.bounds[1:3, column]
        values = np.r_[least, greatest, _round_values(least, greatest, 8), terms[-1].knots[2:-2:2]]
        values = np.array([float(f"{value:.3g}") for value in values])
        summary = formula.model.summary
        if summary and not (np.r_[least, greatest, summary.octiles[:, column]] % 1).any():  # counts or codes
            values = values[values % 1 == 0]
        labels = _texts(values)
    else:
        values, labels = np.array([0.0, 1.0]), ["no", "yes"]
    parts = [formula.named(term.weights)["coefficient"] * term.entered(values) for term in terms]
    return labels, np.sum(parts, axis=0)


def _predictions(formula: Formula, least: float, most: float) -> tuple[str, Floats, Floats]:
    """The last ruler's title, its round values, and the sum that gives each."""
    outcome, sums = formula.model.outcome, np.linspace(least, most, 2001)
    if isinstance(outcome, Survival):
        title, chances = f"Survival at {outcome.horizon:g}", outcome.survival(sums)
    elif outcome.positive_label:
        title, chances = f"Probability of {outcome.positive_label}", expit(sums)
    else:
        return outcome.name, _round_values(least, most, 10), _round_values(least, most, 10)
    order = chances.argsort()
    return title, _RISKS, np.interp(_RISKS, chances[order], sums[order], np.nan, np.nan)


def _round_values(least: float, most: float, count: int) -> Floats:
    values = np.asarray(MaxNLocator(count, steps=[1, 2, 5, 10]).tick_values(least, most))
    return values[(least <= values) & (values <= most)]


def _texts(values: Floats) -> list[str]:
    return [f"{value:zg}" for value in values]

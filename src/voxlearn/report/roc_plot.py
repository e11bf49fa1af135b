"""ROC curves, of cases or of voxels."""

from collections.abc import Mapping, Sequence
from typing import Any

from voxlearn.algorithms.ranks.ranking import Tally
from voxlearn.report.palette import GREY

UNIT = (-0.02, 1.02)
"""The limits of an axis of rates, with room for a line at 0 or 1."""


def draw_roc_curves(axes: Any, tallies: Mapping[str, Tally], colours: Sequence[str]) -> dict[str, Any]:
    """Draw the curves over the line of chance, and return them by name for a legend."""
    axes.plot([0, 1], [0, 1], color=GREY, linestyle=":")
    axes.set(xlabel="False-positive rate (1 − specificity)", ylabel="Sensitivity", xlim=UNIT, ylim=UNIT)
    return {
        name: axes.plot(tally.false_positive_rate, tally.sensitivity, color=colour)[0]
        for (name, tally), colour in zip(tallies.items(), colours, strict=True)
    }

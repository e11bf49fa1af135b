"""A linear model as one equation in the features' own units, which anyone can compute without voxlearn."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from voxlearn.algorithms.arrays import Floats
from voxlearn.algorithms.column_statistics import climb_ramps
from voxlearn.datasets.class_outcome import Classes
from voxlearn.datasets.fold_steps import FillAndRank, Standardise, kept_columns
from voxlearn.datasets.survival_outcome import Survival
from voxlearn.runtime.results import Row
from voxlearn.training.predictors import Linear
from voxlearn.training.trained_model import TrainedModel


@dataclass(frozen=True, eq=False)
class Term:
    column: int
    weights: Floats
    """One for each of the model's scores."""
    fill: float
    knots: Floats
    """If there are any, the value enters as its place among them."""

    def entered(self, values: Floats) -> Floats:
        return climb_ramps(values[:, None], self.knots[:, None])[:, 0] if len(self.knots) else values


@dataclass(frozen=True, eq=False)
class Formula:
    """The scaling, the calibration, the prior and the mean over members, multiplied out."""

    model: TrainedModel
    intercepts: Floats
    terms: list[Term]

    @classmethod
    def of(cls, model: TrainedModel) -> Self | None:
        """None unless every model in the average is linear."""
        intercepts = np.zeros(len(model.members[0].calibration.offsets))
        if isinstance(model.outcome, Classes):
            intercepts += np.log(np.asarray(model.outcome.prior))
        terms: dict[tuple[int, int], Term] = {}
        for member in model.members:
            if not isinstance(member.predictor, Linear):
                return None
            for index, step in enumerate(member.steps):
                later = member.steps[index + 1 :]
                if isinstance(step, FillAndRank):
                    places = kept_columns(later, len(step.fills))
                    fills, knots = step.fills[places], step.knots[:, places]
                elif isinstance(step, Standardise):
                    places = kept_columns(later, len(step.means))
                    means, deviations = step.means[places], step.deviations[places]
            slopes = member.predictor.coefficients / deviations
            intercepts += member.calibration.apply(member.predictor.intercepts - slopes @ means) / len(
                model.members
            )
            slopes = slopes * member.calibration.slope / len(model.members)
            columns = kept_columns(member.steps, len(model.schema.features.labels())).tolist()
            for place in np.flatnonzero(slopes.any(0)):
                key = columns[place], len(knots)
                weights = slopes[:, place] + (terms[key].weights if key in terms else 0)
                terms[key] = Term(columns[place], weights, float(fills[place]), knots[:, place])
        return cls(model, intercepts, [terms[key] for key in sorted(terms)])

    def rows(self) -> list[Row]:
        """The intercept, then each term with its coefficient, the value for an empty cell, and any knots."""
        labels, rows = (
            self.model.schema.features.labels(),
            [{"term": "(intercept)", **self.named(self.intercepts)}],
        )
        for term in self.terms:
            row: Row = {"term": labels[term.column], **self.named(term.weights)}
            row |= {"enters_as": "rank" if len(term.knots) else "value", "if_empty": term.fill}
            rows.append(row | {f"knot_{place}": knot for place, knot in enumerate(term.knots.tolist())})
        return rows

    def named(self, weights: Floats) -> Row:
        """From a weight for each score to the outcome's coefficients, such as the one of the log-odds."""
        return {
            name: float(value[0]) for name, value in self.model.outcome.coefficients(weights[:, None]).items()
        }

    def instructions(self) -> str:
        """How to compute a prediction from `rows`."""
        outcome = self.model.outcome
        sentences = ["Multiply each term by its coefficient, and add these to the intercept."]
        if outcome.positive_label:
            sentences.append(f"The probability of '{outcome.positive_label}' is 1 / (1 + exp(−sum)).")
        elif isinstance(outcome, Classes):
            sentences.append(
                "A class's probability is exp(its sum), divided by the total of those over all classes."
            )
        elif isinstance(outcome, Survival):
            base = outcome.survival(np.zeros(1)).item()
            sentences.append(
                f"The sum is the risk. Survival at {outcome.horizon:g} is {base:.9g} ^ exp(sum)."
            )
        else:
            sentences.append("The sum is the prediction.")
        if self.model.schema.features.text:
            sentences.append("A category is 1 if the case has it, and otherwise 0.")
        if any(len(term.knots) for term in self.terms):
            sentences.append(
                "A term that enters as a rank is its place among its knots, from 0 to 20: interpolated "
                "between two knots, and the mean place of any knots that it equals."
            )
        if self.model.harmonising:
            sentences.append("The features are those after ComBat.")
        return " ".join(sentences)

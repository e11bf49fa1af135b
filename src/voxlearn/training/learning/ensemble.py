"""What a training fold yields: calibrated models, their average, and the decision that follows."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Floats
from voxlearn.io.stored_model import Content, stored_array
from voxlearn.runtime.threads import serial_blas
from voxlearn.training.learning.predictors import Predictor, predictor_content, stored_predictor
from voxlearn.training.learning.preparation import Preparation


@dataclass(frozen=True, eq=False)
class Calibration:
    """Turns scores into quantities, or into the log-probabilities of equally common classes."""

    slope: float
    offsets: Floats

    def apply(self, scores: Floats) -> Floats:
        return self.slope * scores + self.offsets

    def then(self, second: Self) -> Self:
        return type(self)(self.slope * second.slope, second.apply(self.offsets))


@dataclass(frozen=True, eq=False)
class Member:
    """One tuned model."""

    name: str
    settings: dict[str, Any]
    preparation: Preparation
    predictor: Predictor
    calibration: Calibration

    def scores(self, x: Floats) -> Floats:
        return self.calibration.apply(self.predictor.scores(self.preparation.apply(x)))

    def to_content(self) -> Content:
        return {
            "name": self.name,
            "settings": self.settings,
            "preparation": asdict(self.preparation),
            "predictor": predictor_content(self.predictor),
            "calibration": asdict(self.calibration),
        }

    @classmethod
    def from_content(cls, content: Content, outputs: int) -> Self:
        slope, offsets = content["calibration"]["slope"], content["calibration"]["offsets"]
        return cls(
            content["name"],
            content["settings"],
            Preparation(**content["preparation"]),
            stored_predictor(content["predictor"]),
            Calibration(float(slope), stored_array(offsets, np.float64, outputs)),
        )


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Models whose calibrated scores are averaged."""

    members: list[Member]
    prior: Floats | None
    """How common each class is. None for quantities."""
    positive: int | None = None
    threshold: float | None = None
    """Of two classes, the positive one is predicted from this probability up."""

    def outputs(self, x: Floats) -> Floats:
        """The probability of each class, or one column of quantities."""
        with serial_blas:
            return from_scores(np.mean([member.scores(x) for member in self.members], axis=0), self.prior)

    def decide(self, outputs: Floats) -> NDArray[Any]:
        """Class indices, or quantities."""
        if self.prior is None:
            return outputs[:, 0]
        if self.positive is None or self.threshold is None:
            return outputs.argmax(1)
        return np.where(outputs[:, self.positive] >= self.threshold, self.positive, 1 - self.positive)

    def to_content(self) -> Content:
        return {**vars(self), "members": [member.to_content() for member in self.members]}

    @classmethod
    def from_content(cls, content: Content, class_count: int) -> Self:
        members = [Member.from_content(member, class_count or 1) for member in content["members"]]
        prior = stored_array(content["prior"], np.float64, class_count) if class_count else None
        if not members or (class_count == 2) != (content["positive"] in (0, 1) and content["threshold"] >= 0):
            raise ValueError("it holds no model, or no positive class")
        return cls(members, prior, content["positive"], content["threshold"])


def from_scores(scores: Floats, prior: Floats | None) -> Floats:
    """Apply Bayes' rule to calibrated class scores."""
    if prior is None:
        return scores
    odds = prior * np.exp(scores - scores.max(-1, keepdims=True))  # SciPy's softmax is slow to import
    return odds / odds.sum(-1, keepdims=True)


def centred(scores: Floats) -> Floats:
    """Class scores without the constant that they may share. Quantities stay as they are."""
    return scores - scores.mean(-1, keepdims=True) if scores.shape[-1] > 1 else scores


def log_odds(probabilities: Floats) -> Floats:
    return centred(np.log(np.maximum(probabilities, 1e-300)))

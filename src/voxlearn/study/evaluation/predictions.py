"""A model's predictions beside the truth, and the figures that they earn."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.supervised.ranking import Floats
from voxlearn.metrics.auc_intervals import auc_interval, bootstrap_areas
from voxlearn.metrics.bootstrap import Bootstrap
from voxlearn.metrics.classification import Confusion
from voxlearn.metrics.confusion import confusion_matrix
from voxlearn.metrics.inputs import as_patients
from voxlearn.metrics.intervals import Estimate
from voxlearn.metrics.probabilities import are_probabilities, squared_errors, surprises
from voxlearn.metrics.regression import regression_metrics


@dataclass(frozen=True, eq=False)
class Predictions:
    """One row per case, none missing. Without `classes` the truth and the prediction are quantities."""

    truth: NDArray[Any]
    prediction: NDArray[Any]
    classes: tuple[str, ...] = ()
    """What the codes in `truth` and `prediction` stand for. Of two, the second is the positive one."""
    scores: Floats | None = None
    """The positive class's, or one column for each of more than two classes."""
    patients: NDArray[Any] | None = None

    @classmethod
    def of_classes(
        cls,
        truth: NDArray[np.intp],
        prediction: NDArray[np.intp],
        names: Sequence[str],
        *,
        positive: int | None = None,
        scores: Floats | None = None,
        patients: NDArray[Any] | None = None,
    ) -> "Predictions":
        """From indices into `names`. With `positive`, that class stands against all others."""
        if positive is None:
            return cls(truth, prediction, tuple(names), scores, patients)
        negative = names[1 - positive] if len(names) == 2 else f"not {names[positive]}"
        if scores is not None and scores.ndim == 2:
            scores = scores[:, positive].copy()
        truth, prediction = ((codes == positive).astype(np.intp) for codes in (truth, prediction))
        return cls(truth, prediction, (negative, names[positive]), scores, patients)

    @property
    def positive(self) -> str | None:
        return self.classes[1] if len(self.classes) == 2 else None

    @property
    def has_probabilities(self) -> bool:
        return self.scores is not None and are_probabilities(self.scores)

    @property
    def patient_count(self) -> int:
        return int(self.units().max()) + 1

    def units(self) -> NDArray[np.intp]:
        """Each row's patient, numbered from 0. Where no patients are known, each row is one."""
        codes = as_patients(self.patients)
        return np.arange(len(self.truth)) if codes is None else codes

    def take(self, rows: NDArray[Any]) -> "Predictions":
        fields: dict[str, Any] = {
            name: getattr(self, name) for name in ("truth", "prediction", "scores", "patients")
        }
        return replace(self, **{name: values[rows] for name, values in fields.items() if values is not None})

    def confusion(self) -> NDArray[np.int64]:
        return confusion_matrix(self.truth, self.prediction, labels=np.arange(len(self.classes)))

    def bootstrap(self, seed: int) -> Bootstrap:
        return Bootstrap(len(self.truth), as_patients(self.patients), seed)


def measure(predictions: Predictions, *, beta: float = 1, seed: int = 0) -> dict[str, Estimate]:
    """Every figure that applies, with its interval."""
    truth, scores, patients = predictions.truth, predictions.scores, predictions.patients
    if not predictions.classes:
        return regression_metrics(truth, predictions.prediction, patient=patients, seed=seed)
    bootstrap = predictions.bootstrap(seed)
    figures = {}
    if scores is not None:
        figures["auc"] = auc_interval(truth, scores, patient=patients)
        if scores.ndim == 1:
            figures["average_precision"] = bootstrap_areas(truth == 1, scores, bootstrap)[1]
        else:
            figures["auc_one_against_all"] = auc_interval(truth, scores, patient=patients, multi_class="ovr")
    figures |= Confusion(truth, predictions.prediction, predictions.classes, bootstrap, beta).overall()
    if scores is not None and predictions.has_probabilities:
        figures["cross_entropy"] = bootstrap.mean_loss(surprises(truth, scores))
        brier = bootstrap.mean_loss(squared_errors(truth, scores))
        figures["brier"] = replace(brier, high=float(np.minimum(brier.high, scores.ndim)))
    return figures


def measure_classes(
    predictions: Predictions, *, beta: float = 1, seed: int = 0
) -> dict[str, dict[str, Estimate]]:
    """The figures of each class against the rest."""
    truth, scores = predictions.truth, predictions.scores
    confusion = Confusion(
        truth, predictions.prediction, predictions.classes, predictions.bootstrap(seed), beta
    )
    figures = {name: confusion.of_class(index) for index, name in enumerate(predictions.classes)}
    if scores is not None and scores.ndim == 2:
        for index, name in enumerate(predictions.classes):
            figures[name]["auc"] = auc_interval(
                truth == index, scores[:, index], patient=predictions.patients
            )
    return figures

"""A model's predictions beside the truth, and their metrics."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Floats
from voxlearn.metrics.auc_intervals import auc_interval, bootstrap_areas
from voxlearn.metrics.bootstrap import Bootstrap
from voxlearn.metrics.classification import Confusion
from voxlearn.metrics.confusion import confusion_matrix
from voxlearn.metrics.inputs import as_patients
from voxlearn.metrics.intervals import Estimate
from voxlearn.metrics.probabilities import squared_errors, surprises
from voxlearn.metrics.regression import regression_metrics

Metrics = dict[str, Estimate]


@dataclass(frozen=True, eq=False)
class Predictions:
    """One row per case, none missing. Without `classes` the truth and the prediction are quantities."""

    truth: NDArray[Any]
    prediction: NDArray[Any]
    classes: tuple[str, ...] = ()
    """What the codes in `truth` and `prediction` stand for. Of two, the second is the positive one."""
    scores: Floats | None = None
    """What ranks the cases: the positive class's score, or a column for each of more than two classes."""
    probabilities: Floats | None = None
    """Shaped like `scores`, and often the same."""
    patients: NDArray[Any] | None = None

    @property
    def positive(self) -> str | None:
        return self.classes[1] if len(self.classes) == 2 else None

    @property
    def patient_count(self) -> int:
        return int(self.units().max()) + 1

    def units(self) -> NDArray[np.intp]:
        """Each row's patient, numbered from 0. Where no patients are known, each row is one."""
        codes = as_patients(self.patients)
        return np.arange(len(self.truth)) if codes is None else codes

    def take(self, rows: NDArray[Any]) -> Self:
        taken: dict[str, Any] = {
            name: values[rows] for name, values in vars(self).items() if isinstance(values, np.ndarray)
        }
        return replace(self, **taken)

    def confusion(self) -> NDArray[np.int64]:
        return confusion_matrix(self.truth, self.prediction, labels=np.arange(len(self.classes)))

    def measure(self, *, beta: float = 1, seed: int = 0) -> Metrics:
        """Every metric that applies, with its interval."""
        truth, scores, patients = self.truth, self.scores, self.patients
        if not self.classes:
            return regression_metrics(truth, self.prediction, patient=patients, seed=seed)
        bootstrap = Bootstrap(len(truth), as_patients(patients), seed)
        metrics = {}
        if scores is not None:
            metrics["auc"] = auc_interval(truth, scores, patient=patients)
            if scores.ndim == 1:
                _, metrics["average_precision"] = bootstrap_areas(truth == 1, scores, bootstrap)
            else:
                metrics["auc_one_against_all"] = auc_interval(
                    truth, scores, patient=patients, multi_class="ovr"
                )
        metrics |= Confusion(truth, self.prediction, self.classes, bootstrap, beta).overall()
        if self.probabilities is not None:
            metrics["cross_entropy"] = bootstrap.mean_loss(surprises(truth, self.probabilities))
            brier = bootstrap.mean_loss(squared_errors(truth, self.probabilities))
            metrics["brier"] = replace(brier, high=float(np.minimum(brier.high, 1 if self.positive else 2)))
        return metrics

    def measure_classes(self, *, beta: float = 1, seed: int = 0) -> dict[str, Metrics]:
        """The metrics of each class against the rest."""
        if not self.classes:
            return {}
        truth, scores, patients = self.truth, self.scores, self.patients
        bootstrap = Bootstrap(len(truth), as_patients(patients), seed)
        confusion = Confusion(truth, self.prediction, self.classes, bootstrap, beta)
        metrics = {name: confusion.of_class(code) for code, name in enumerate(self.classes)}
        if scores is not None and scores.ndim == 2:
            for code, name in enumerate(self.classes):
                metrics[name]["auc"] = auc_interval(truth == code, scores[:, code], patient=patients)
        return metrics


def against_the_rest(
    truth: NDArray[np.intp], prediction: NDArray[np.intp], names: Sequence[str], positive: int
) -> Predictions:
    """From indices into `names`, to two classes: all others, and the positive one."""
    negative = names[1 - positive] if len(names) == 2 else f"not {names[positive]}"
    truth, prediction = ((codes == positive).astype(np.intp) for codes in (truth, prediction))
    return Predictions(truth, prediction, (negative, names[positive]))

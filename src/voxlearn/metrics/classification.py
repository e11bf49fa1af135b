"""The confusion matrix and the figures that follow from it, with their intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voxlearn.algorithms.arrays import Floats
from voxlearn.algorithms.ranks.counting import count_pairs
from voxlearn.metrics.bootstrap import Bootstrap
from voxlearn.metrics.class_labels import class_key, class_places, positive_class, with_other_class
from voxlearn.metrics.inputs import as_classes, as_patients, as_weights, predicted_classes
from voxlearn.metrics.intervals import Estimate
from voxlearn.runtime.checks import check_amount
from voxlearn.runtime.errors import InputError, LimitError
from voxlearn.runtime.formatting import listed

_MOST_CLASSES = 200
_MOST_HALF_GRADES = 5  # true classes such as 0.5 that are never predicted


def confusion_matrix(
    truth: ArrayLike,
    prediction: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> NDArray[Any]:
    """Count the cases by true class (rows) and predicted class (columns).

    Classes are in sorted order, or are those of `labels`. For 0 and 1 that is [[TN, FP], [FN, TP]].

    Parameters
    ----------
    truth
        The true class of each case.
    prediction
        The predicted class of each case.
    labels
        The classes to show, in this order.
    sample_weight
        How much each case counts.

    Returns
    -------
    ndarray
        The counts, or the sums of the weights.

    Examples
    --------
    >>> confusion_matrix([0, 0, 1, 1, 1], [0, 1, 1, 1, 0]).tolist()
    [[1, 1], [1, 2]]
    """
    true, predicted, weights = predicted_classes(truth, prediction, sample_weight)
    if true.dtype.kind in "biuf" and predicted.dtype.kind in "biuf":
        found, matrix = count_pairs(true, predicted, as_weights(weights))
        if not (np.isfinite(found) & (found == np.rint(found))).all():
            raise InputError("A confusion matrix needs classes, but some values are fractions or missing.")
    else:
        names, codes = _comparable_classes(true, predicted)
        _, matrix = count_pairs(codes[0], codes[1], as_weights(weights))
        found = np.array(names)
        if isinstance(true[0], str):  # scikit-learn sorts words by their characters' codes
            order = np.argsort(found)
            found, matrix = found[order], matrix[np.ix_(order, order)]
    if labels is None:
        return matrix
    chosen = class_places(np.ravel(labels).tolist(), found.tolist())
    if (chosen < 0).all():
        raise InputError(f"None of the labels occurs. The classes are {listed(found.tolist())}.")
    return np.pad(matrix, (0, 1))[np.ix_(chosen, chosen)]


def classification_metrics(
    truth: ArrayLike,
    prediction: ArrayLike,
    *,
    positive: object = None,
    beta: float = 1,
    patient: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    seed: int = 0,
) -> dict[str, Estimate]:
    """Compute accuracy, sensitivity, specificity, precision, F-beta, MCC and more, with 95% intervals.

    With more than two classes, the metrics are averaged over the classes, unless one is named `positive`.

    Parameters
    ----------
    truth
        The true class of each case.
    prediction
        The predicted class of each case.
    positive
        The positive class. It is inferred for 1 against 0, true, yes, positive and malignant.
    beta
        How many times more recall counts than precision in the F score.
    patient
        The patient of each row. The intervals allow for the correlation between a patient's rows.
    sample_weight
        How much each case counts.
    seed
        The random seed of the bootstrap.

    Returns
    -------
    dict of str to Estimate
        Each metric by its name.

    Examples
    --------
    >>> print(classification_metrics([0, 0, 1, 1, 1], [0, 1, 1, 1, 0])["sensitivity"])
    0.667 (0.208 to 0.939)
    """
    true, predicted, patients, weights = predicted_classes(truth, prediction, patient, sample_weight)
    names, codes = _comparable_classes(true, predicted)
    names = with_other_class(names, positive)
    if len(names) <= 2 or positive is not None:
        index = positive_class(names, positive)
        names, codes = ("negative", names[index]), [(column == index).astype(np.intp) for column in codes]
    bootstrap = Bootstrap(len(true), as_patients(patients), seed, as_weights(weights))
    return Confusion(codes[0], codes[1], names, bootstrap, beta).overall()


def _comparable_classes(
    true: NDArray[Any], predicted: NDArray[Any]
) -> tuple[tuple[str, ...], list[NDArray[np.intp]]]:
    """`as_classes`, but scores and another set of names are refused, since all would count as errors."""
    names, codes = as_classes(true, predicted)
    in_truth, in_prediction = (np.bincount(column, minlength=len(names)) > 0 for column in codes)
    is_fraction = np.array([class_key(name)[0] % 1 > 0 for name in names])
    if (is_fraction & ~in_truth).any() or np.count_nonzero(is_fraction & ~in_prediction) > _MOST_HALF_GRADES:
        raise InputError(
            "These are scores or probabilities, not classes. Choose a threshold, as in "
            "probability >= 0.5, or score them with roc_auc."
        )
    if in_truth.sum() > 1 and not (in_truth & in_prediction).any():
        true_names, predicted_names = (np.array(names)[used].tolist() for used in (in_truth, in_prediction))
        raise InputError(
            f"The truth has the classes {listed(true_names)}, but the predictions have "
            f"{listed(predicted_names)}. Give both the same names."
        )
    return names, codes


def check_class_count(count: int) -> None:
    if count > _MOST_CLASSES:
        raise LimitError(f"There are {count:,} classes; at most {_MOST_CLASSES} are evaluated.")


@dataclass(frozen=True)
class _Rate:
    """A proportion, counted in the data and in each resample."""

    successes: Floats
    trials: Floats
    rows: NDArray[np.bool_]
    """Those that count as trials."""
    why_undefined: str


class Confusion:
    """Each class against the rest, in the data and in every resample. Of two, the second is positive."""

    def __init__(
        self,
        truth: NDArray[np.intp],
        prediction: NDArray[np.intp],
        names: Sequence[str],
        bootstrap: Bootstrap,
        beta: float = 1,
    ) -> None:
        check_amount("beta", beta, zero=False)
        check_class_count(len(names))
        self.truth, self.prediction, self.names = truth, prediction, names
        self.bootstrap, self.beta = bootstrap, beta
        self.right = bootstrap.sum_by_class(truth, len(names), truth == prediction)
        self.true = bootstrap.sum_by_class(truth, len(names))
        self.called = bootstrap.sum_by_class(prediction, len(names))
        self.total = self.true.sum(0)
        self.present = np.flatnonzero(self.true[:, 0])
        self.patients = np.array([bootstrap.patients_among(truth == index) for index in self.present])

    def overall(self) -> dict[str, Estimate]:
        """The figures of the positive class or the means over classes, and those of the whole matrix."""
        accuracy = self.bootstrap.proportion(self.right.sum(0), self.total, np.ones(len(self.truth), bool))
        by_class = self.of_class(1) if len(self.names) == 2 else self._averaged()
        recalls = _ratio(self.right, self.true)[self.present].mean(0)
        return {
            "accuracy": accuracy,
            "error_rate": accuracy.transformed(_complement),
            "balanced_accuracy": self._figure(
                recalls if len(self.present) > 1 else recalls * np.nan, "the truth holds only one class"
            ),
            **by_class,
            "false_positive_rate": by_class["specificity"].transformed(_complement),
            "false_negative_rate": by_class["sensitivity"].transformed(_complement),
            "mcc": self._figure(self._mcc(), "the truth or the predictions hold only one class", floor=-1),
        }

    def of_class(self, index: int) -> dict[str, Estimate]:
        """The figures of one class against the rest."""
        figures = {}
        for name, rate in self._rates(index).items():
            if not rate.rows.any() or rate.trials[0] <= 0:
                figures[name] = Estimate.undefined(rate.why_undefined)
            elif name == self._f_name:
                values = _ratio(rate.successes, rate.trials)
                figures[name] = self.bootstrap.bca(values, self.bootstrap.patients_among(rate.rows))
            else:
                figures[name] = self.bootstrap.proportion(rate.successes, rate.trials, rate.rows)
        return figures

    @property
    def _f_name(self) -> str:
        return f"f{self.beta:g}"

    def _rates(self, index: int) -> dict[str, _Rate]:
        right, true, called = self.right[index], self.true[index], self.called[index]
        is_true, is_called, name = self.truth == index, self.prediction == index, self.names[index]
        cleared = np.maximum(self.total - true - called + right, 0)
        square = self.beta**2
        return {
            "sensitivity": _Rate(right, true, is_true, f"no case is '{name}'"),
            "specificity": _Rate(cleared, self.total - true, ~is_true, f"every case is '{name}'"),
            "precision": _Rate(right, called, is_called, f"no case is predicted '{name}'"),
            "npv": _Rate(cleared, self.total - called, ~is_called, f"every case is predicted '{name}'"),
            self._f_name: _Rate(
                (1 + square) * right,
                square * true + called,
                is_true | is_called,
                f"no case is, or is predicted, '{name}'",
            ),
        }

    def _averaged(self) -> dict[str, Estimate]:
        """Means over the classes that occur in the truth: plain, and weighted by the classes' sizes."""
        values: dict[str, list[Floats]] = {}
        reasons: dict[str, str] = {}
        for index in self.present.tolist():
            for name, rate in self._rates(index).items():
                values.setdefault(name, []).append(_ratio(rate.successes, rate.trials))
                if np.isnan(values[name][-1][0]):
                    reasons[name] = rate.why_undefined
        shares = _ratio(self.true[self.present], self.total)
        plain = {name: self._figure(np.mean(rows, 0), reasons.get(name, "")) for name, rows in values.items()}
        return plain | {
            f"weighted_{name}": self._figure((shares * values[name]).sum(0), reasons.get(name, ""))
            for name in ("precision", self._f_name)
        }

    def _mcc(self) -> Floats:
        """Matthews's correlation, in Gorodkin's form for any number of classes."""
        true, called = _ratio(self.true, self.total), _ratio(self.called, self.total)
        covariance = _ratio(self.right.sum(0), self.total) - (true * called).sum(0)
        spread = (1 - np.square(true).sum(0)) * (1 - np.square(called).sum(0))
        return np.clip(_ratio(covariance, np.sqrt(np.maximum(spread, 0))), -1, 1)

    def _figure(self, values: Floats, why_undefined: str, floor: float = 0) -> Estimate:
        if np.isnan(values[0]):
            return Estimate.undefined(why_undefined)
        # A mean over classes is as certain as if each had the harmonic mean of their patients.
        effective_size = len(self.patients) ** 2 / np.sum(1 / self.patients)
        return self.bootstrap.bca(values, effective_size, floor)


def _ratio(part: Floats, whole: Floats) -> Floats:
    return part / np.where(whole > 0, whole, np.nan)


def _complement(share: float) -> float:
    return 1 - share

"""Platt's scaling for any number of classes: one slope, and an offset for each class."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from voxlearn.algorithms.arrays import Floats, Indices
from voxlearn.training.learning.ensemble import Calibration, centred
from voxlearn.training.learning.samples import balanced_weights


def fit_calibration(scores: Floats, classes: Indices, patient_count: int) -> Calibration:
    """Fit to held-out scores, as if the classes were equally common.

    Platt's softened targets keep the slope finite on separable data. All classes are softened alike: his own
    targets favour the commoner class, which decides every case when the slope is small. A logarithmic barrier
    keeps the slope above 0, so that weak evidence gives flat probabilities but never a reversed ranking.
    """
    row_weight = patient_count / len(classes)  # a patient's further rows are little further evidence
    counts, weights = row_weight * np.bincount(classes), row_weight * balanced_weights(classes)
    softening = np.mean(1 / (counts + len(counts)))
    targets = softening + (1 - len(counts) * softening) * np.eye(len(counts))[classes]
    centre = weights @ scores / weights.sum()
    deviations = centred(scores - centre)
    spread = deviations.std()
    if spread < 1e-12:
        return Calibration(0.0, np.zeros(len(counts)))
    standard = deviations / spread

    def loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
        slope = np.exp(parameters[0])
        logarithms = log_softmax(slope * standard + parameters[1:], axis=1)
        errors = weights[:, None] * (np.exp(logarithms) - targets)
        loss = -weights @ (targets * logarithms).sum(1) - parameters[0]
        return loss, np.append(slope * (errors * standard).sum() - 1, errors.sum(0))

    bounds = [(-12, 12)] + [(None, None)] * len(counts)
    found = minimize(loss_and_gradient, np.zeros(len(bounds)), jac=True, method="L-BFGS-B", bounds=bounds).x
    slope = float(np.exp(found[0]) / spread)
    return Calibration(slope, found[1:] - slope * centre)

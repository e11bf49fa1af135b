"""Platt's scaling for any number of classes: one slope, and an offset for each class."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from voxlearn.study.learning.ensemble import Calibration
from voxlearn.study.learning.samples import Floats, Indices, balanced_weights


def fit_calibration(scores: Floats, classes: Indices, patient_count: int) -> Calibration:
    """Fit to held-out scores, as if the classes were equally common.

    Platt's softened targets keep the slope finite on separable data. A logarithmic barrier keeps it above
    0, so that where the evidence is weak the probabilities are flat but the ranking is never turned over.
    """
    worth = patient_count / len(classes)  # a patient's further rows are little further evidence
    counts, weights = worth * np.bincount(classes), worth * balanced_weights(classes)
    doubt = 1 / (counts + len(counts))[classes, None]
    targets = doubt + (1 - len(counts) * doubt) * np.eye(len(counts))[classes]
    centre = weights @ scores / weights.sum()
    centred = scores - centre
    centred -= centred.mean(1, keepdims=True)
    spread = centred.std()
    if spread < 1e-12:
        return Calibration(0.0, np.zeros(len(counts)))
    standard = centred / spread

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

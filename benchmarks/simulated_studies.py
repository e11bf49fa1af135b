"""Studies whose truth is known, for checking intervals and false alarms."""

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from voxlearn.datasets.class_outcome import Classes
from voxlearn.datasets.outcome import Predictions
from voxlearn.datasets.quantity_outcome import Quantity

SHARED = 0.5  # of the variance, between the rows of a patient


def patients_of(rng, rows, repeated):
    """One row each, or from 1 to 7."""
    return np.repeat(np.arange(rows), rng.integers(1, 8, rows))[:rows] if repeated else np.arange(rows)


def noise(rng, patients, columns=1):
    """Standard normal columns, alike within a patient."""
    own = rng.standard_normal((len(patients), columns))
    return np.sqrt(SHARED) * rng.standard_normal(own.shape)[patients] + np.sqrt(1 - SHARED) * own


def diagnose(truth, evidence, patients):
    """A calibrated model for 35% positives whose standard normal `evidence` is 1.2 higher."""
    scores = expit(1.2 * evidence - 0.72 + np.log(0.35 / 0.65))
    outcome = Classes("ill", ["no", "yes"], positive=1)
    return Predictions(outcome, truth, (scores >= 0.5).astype(int), scores, scores, patients)


def ill(rng, patients):
    return (rng.random(len(patients)) < 0.35).astype(int)[patients]


def two_classes(rng, patients):
    truth = ill(rng, patients)
    return diagnose(truth, noise(rng, patients)[:, 0] + 1.2 * truth, patients)


def three_classes(rng, patients):
    truth = rng.choice(3, len(patients), p=[0.4, 0.35, 0.25])[patients]
    scores = softmax(1.2 * (noise(rng, patients, 3) + 1.2 * np.eye(3)[truth]), axis=1)
    return Predictions(Classes("kind", ["a", "b", "c"]), truth, scores.argmax(1), scores, scores, patients)


def quantities(rng, patients):
    truth, errors = noise(rng, patients, 2).T
    return Predictions(Quantity("age"), 50 + 8 * truth, 51 + 7 * truth + 4 * errors, patients=patients)


def one_cloud(rng, patients, shape):
    """Ten features with one mode in each class, and a model that is a function of them."""
    truth, latent = ill(rng, patients), noise(rng, patients, 10)
    latent[:, 1:5] = 0.6 * latent[:, :1] + 0.8 * latent[:, 1:5]
    features = shape(latent)
    features[:, 0] += 1.2 * truth * features[:, 0].std()
    evidence = (features[:, 0] - features[truth == 0, 0].mean()) / features[truth == 0, 0].std()
    return diagnose(truth, evidence, patients), pd.DataFrame(features).add_prefix("f")


def two_clouds(rng, patients, failing):
    """A third of the positives lie 5 deviations off in 2 of 10 features. If `failing`, they look well."""
    truth, features = ill(rng, patients), noise(rng, patients, 10)
    hidden = (rng.random(len(patients)) < 1 / 3)[patients] & (truth == 1)
    features[hidden, :2] += 5
    evidence = noise(rng, patients)[:, 0] + 2 * truth * ~(hidden & failing)
    return diagnose(truth, evidence, patients), pd.DataFrame(features).add_prefix("f")


def four_sites(rng, patients, failing):
    """Sites that differ in how many are ill. If `failing`, the model is blind at the first."""
    site = rng.integers(0, 4, len(patients))[patients]
    truth = (rng.random(len(patients))[patients] < np.array([0.5, 0.2, 0.3, 0.4])[site]).astype(int)
    separation = np.where(failing & (site == 0), 0, 2.5)
    evidence = noise(rng, patients)[:, 0] + 0.6 + separation * (truth - 0.5)
    return diagnose(truth, evidence, patients), {f"site {number}": site == number for number in range(4)}


def mixed_table(rng, patients, moved=0.0):
    """Eight correlated measures, one skewed and one with gaps, and a category. The first may have moved."""
    values = noise(rng, patients, 9)
    values[:, 1:4] += values[:, :1]
    values[:, 0] += moved
    values[:, 4] = np.exp(values[:, 4])
    values[rng.random(len(values)) < 0.05, 5] = np.nan
    table = pd.DataFrame(values[:, :8]).add_prefix("f")
    return table.assign(scanner=np.array(["a", "b", "c"])[np.digitize(values[:, 8], [0, 1.5])])


def feature_table(rows, features, classes=2, seed=0):
    """Correlated features, of which three decide the column `target`. With no classes it is a quantity."""
    rng = np.random.default_rng(seed)
    loadings = np.random.default_rng(0).normal(0, 0.5, (5, features))
    values = rng.standard_normal((rows, features)) + rng.standard_normal((rows, 5)) @ loadings
    target = values[:, 0] + values[:, 1] * values[:, 2] / 2 + rng.standard_normal(rows)
    if classes:
        target = target.argsort().argsort() * classes // rows
    return pd.DataFrame(values).add_prefix("f").assign(target=target)


def marker_table(rng, rows, positives, features, effect=0.0):
    """Independent features, of which the first is higher by `effect` in the first `positives` rows."""
    target = (np.arange(rows) < positives).astype(int)
    values = rng.standard_normal((rows, features))
    values[:, 0] += effect * target
    return pd.DataFrame(values).add_prefix("f").assign(target=target)

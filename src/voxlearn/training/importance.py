"""The features that a study's models lean on, and whether the folds agree about them."""

import numpy as np

from voxlearn.algorithms.arrays import Floats
from voxlearn.datasets.fold_steps import apply_steps, kept_columns
from voxlearn.datasets.outcome import centred
from voxlearn.datasets.patient_rows import FeatureRows
from voxlearn.runtime.results import Row
from voxlearn.runtime.threads import blocks
from voxlearn.training.predictors import Linear, Predictor
from voxlearn.training.trained_model import Ensemble

_ROWS = 32  # on which a model that is not linear is tried
_MOST_FEATURES = 256
_VALUES_AT_ONCE = 2**21


def reliance(ensemble: Ensemble, held_out: FeatureRows, training: FeatureRows, seed: int) -> Floats:
    """Per column, the mean change of the members' scores when it is taken from another row. Adds up to 1.

    It needs no labels, so it is far steadier on small tables than a fall in held-out accuracy.
    Held-out rows go first: a forest knows its training rows by features that otherwise do not matter.
    """
    random = np.random.default_rng(seed)
    first, second = (side.take(random.permutation(len(side))[: 4 * _ROWS]) for side in (held_out, training))
    rows = first.followed_by(second)
    changes = np.zeros(rows.x.shape[1])
    for member in ensemble.members:
        moved = _changes(member.predictor, apply_steps(member.steps, rows).x)
        changes[kept_columns(member.steps, len(changes))] += member.calibration.slope * moved
    return changes / (changes.sum() or 1)


def _changes(predictor: Predictor, rows: Floats) -> Floats:
    """How far the scores move when each column is taken from the row before."""
    others = np.roll(rows, 1, axis=0)
    if isinstance(predictor, Linear):
        return np.abs(rows - others).mean(0) * np.abs(centred(predictor.coefficients.T)).mean(1)
    scores = centred(predictor.scores(rows))
    # Trying every column of a wide table would take quadratic time: try those that the scores follow most.
    tried = np.argsort(-np.abs((scores - scores.mean(0)).T @ rows).sum(0), kind="stable")[:_MOST_FEATURES]
    own, changes = rows[:_ROWS], np.zeros(rows.shape[1])
    batch = int(np.clip(_VALUES_AT_ONCE // own.size, 1, len(tried)))
    copies = np.repeat(own.T[:, None], batch, axis=1)  # features first, as a forest reads them
    for start, stop in blocks(len(tried), batch):
        columns, places = tried[start:stop], np.arange(stop - start)
        copies[columns, places] = others[:_ROWS, columns].T
        after = centred(predictor.scores(copies.reshape(len(copies), -1).T)).reshape(batch, len(own), -1)
        changes[columns] = np.abs(after[places] - scores[:_ROWS]).mean((1, 2))
        copies[columns, places] = own[:, columns].T
    return changes


def importance_rows(names: list[str], shares: Floats) -> list[Row]:
    """From the reliance on each feature in each fold: its mean, its range and how often it leads."""
    low, high = np.quantile(shares, [0.1, 0.9], axis=0)
    means, leads = shares.mean(0), _leads(shares).mean(0)
    return [
        {"feature": names[i], "importance": means[i], "low": low[i], "high": high[i], "leads": leads[i]}
        for i in np.argsort(-means, kind="stable")
    ]


def stability(shares: Floats) -> float:
    """Nogueira's index (JMLR 18, 2018): 1 if the same features lead in every fold, 0 by chance."""
    leads = _leads(shares)
    by_chance = leads.mean() * (1 - leads.mean())
    return float(1 - leads.var(0, ddof=1).mean() / by_chance) if by_chance else np.nan


def leader_count(feature_count: int) -> int:
    """How many features count as a fold's leading ones."""
    return min(10, max(feature_count // 3, 1))


def _leads(shares: Floats) -> Floats:
    places = np.argsort(-shares, axis=1, kind="stable").argsort(1)
    return ((places < leader_count(shares.shape[1])) & (shares > 0)).astype(np.float64)

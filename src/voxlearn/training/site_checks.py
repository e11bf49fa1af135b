"""How well the features tell the site, and the site the outcome. Where both do, a pooled figure flatters."""

from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import RidgeClassifier

from voxlearn.datasets.outcome import centred_ranks
from voxlearn.datasets.patient_rows import LabelledRows, stratified_splits
from voxlearn.metrics.intervals import Estimate
from voxlearn.runtime.threads import serial_blas

_FOLDS = 5
_MOST_ROWS = 2000  # enough to see a site, and the time grows with their square


@dataclass(frozen=True)
class SiteEffects:
    column: str
    count: int
    from_features: float
    """The balanced accuracy with which the features tell the site. Chance is 1 / `count`."""
    outcome_from_site: Estimate | None
    """The pooled figure of a model that knows only the site."""


def site_accuracy(samples: LabelledRows, seed: int) -> float:
    """The cross-validated balanced accuracy of a ridge classifier of the site, on the features' ranks."""
    random = np.random.default_rng(seed)
    samples = samples.take(random.permutation(len(samples))[:_MOST_ROWS])
    sites = np.unique(samples.sites, return_inverse=True)[1]
    x = centred_ranks(samples.x)
    x /= np.maximum(x.std(0), 1e-12)
    firsts = np.unique(samples.groups, return_index=True)[1]
    hits = np.zeros(len(x))
    with serial_blas:
        for train, test in stratified_splits(samples.groups, sites[firsts], _FOLDS, random):
            if np.ptp(sites[train]):
                model = RidgeClassifier(alpha=np.sqrt(x.shape[1]), class_weight="balanced")
                hits[test] = model.fit(x[train], sites[train]).predict(x[test]) == sites[test]
    return float(np.mean(np.bincount(sites, hits) / np.bincount(sites)))

"""k-means on the voxels' values."""

from functools import partial

import numpy as np

from voxlearn.algorithms.kmeans.fit import fit_kmeans
from voxlearn.algorithms.kmeans.search import spread_seeds
from voxlearn.algorithms.kmeans.variants import SizeRules, isodata, online_kmeans
from voxlearn.algorithms.sampling.nearest import nearest_centres
from voxlearn.algorithms.sampling.samples import Samples
from voxlearn.runtime.checks import check_amount, check_count
from voxlearn.runtime.messages import note, warn
from voxlearn.segmentation.methods.fit import Classifier, OnValues


@OnValues
def fit(
    samples: Samples,
    classes: int,
    seed: int,
    *,
    max_iter: int = 300,
    tol: float = 1e-4,
    online: bool = False,
    min_size: int | None = None,
    max_size: int | None = None,
    max_spread: float | None = None,
) -> Classifier:
    check_count("max_iter", max_iter)
    check_amount("tol", tol)
    for name, limit in {"min_size": min_size, "max_size": max_size, "max_spread": max_spread}.items():
        check_amount(name, limit or 0)
    rules = SizeRules(min_size or 0, max_size or np.inf, max_spread or np.inf)
    if online:
        start = spread_seeds(samples, classes, np.random.default_rng(seed))
        found = online_kmeans(samples, start, max_iter=max_iter, tol=tol)
    else:
        found = fit_kmeans(samples, classes, seed=seed, max_iter=max_iter, tol=tol)
    if rules != SizeRules():
        found = isodata(samples, found, rules, max_iter=max_iter, tol=tol)
        note(f"The size rules made {len(found.centres)} classes of {classes}.")
    if not found.converged:
        warn("k-means did not settle. Raise --max-iter, or loosen any size rules.")
    findings = {
        "objective": "sum of squares within classes",
        "history": found.history,
        "details": {"centres": found.centres[np.argsort(found.centres[:, 0])]},
    }
    return Classifier(partial(nearest_centres, centres=found.centres), len(found.centres), None, findings)

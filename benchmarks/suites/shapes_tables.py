"""k-means and mixtures on tables of many shapes.

Tables without a name hold five overlapping blobs. Both sides are timed warm through `fit` or `predict`, and
"level" means at most 10% or 1 ms slower than the peer. Default mixtures do not do equal work: voxlearn tries
several starts and runs to convergence, where scikit-learn stops at a gain of 0.001. So each is timed again
beside scikit-learn with `tol=1e-6` ("settled"), and with 20 plain iterations on both sides.
"""

import warnings
from dataclasses import replace
from functools import partial

import numpy as np
from sklearn import cluster, datasets, mixture

from benchmarks.data import digits
from benchmarks.measure import race, timed
from benchmarks.suites.centres import inertia, kmeans_row, some_rows
from voxlearn.cluster import GaussianMixture, KMeans

quickly = partial(timed, budget=0.15)


def blobs(count, columns):
    spread = 2.5 * max(1, columns / 8) ** 0.5
    return datasets.make_blobs(count, columns, centers=5, cluster_std=spread, random_state=1)[0]


def level(work, ours, peer, agree, answers):
    row = race(work, ours, "scikit-learn", peer, target=1, agree=agree, answers=answers)
    allowed = max(1.1 * peer.seconds, peer.seconds + 0.001)
    return replace(row, target="level", met=bool(agree) and ours.seconds <= allowed)


def case_kmeans():
    tables = {
        "iris": (datasets.load_iris().data, 3),
        "8 x 8 digits": (datasets.load_digits().data, 10),
        "5,000 x 1": (blobs(5000, 1), 5),
        "2,000 x 8": (blobs(2000, 8), 5),
        "20,000 x 8, integers in Fortran order": (np.asfortranarray(10 * blobs(20_000, 8)).astype(int), 5),
        "20,000 x 40": (blobs(20_000, 40), 5),
        "100 x 200": (blobs(100, 200), 5),
        "20,000 x 200": (blobs(20_000, 200), 5),
    }
    for name, (rows, count) in tables.items():
        models = KMeans(count), cluster.KMeans(count, random_state=0)
        ours, peer = (quickly(partial(model.fit, rows)) for model in models)
        excess = ours.answer.inertia_ / peer.answer.inertia_ - 1
        yield level(f"k-means, {name}", ours, peer, excess < 1e-4, f"inertia {excess:+.2%}")
        if len(rows) >= 20_000:
            ours, peer = (quickly(partial(model.predict, rows)) for model in models)
            excess = inertia(rows, ours.answer) / inertia(rows, peer.answer) - 1
            yield level(f"k-means, {name}, predict", ours, peer, excess < 1e-4, f"inertia {excess:+.2%}")


def case_pixels():
    from sklearnex.cluster import KMeans as IntelKMeans

    peers = {"scikit-learn": cluster.KMeans, "scikit-learn-intelex": IntelKMeans}
    pixels = digits()[0]
    settings = {"n_clusters": 10, "init": some_rows(pixels, 10).astype(float), "max_iter": 20, "tol": 0}
    for dtype in ("uint8", "float32", "float64"):
        yield kmeans_row(
            f"k-means, MNIST as {dtype}, 20 iterations", pixels.astype(dtype), peers, 2, **settings
        )


def case_mixtures():
    warnings.filterwarnings("ignore", "Best performing initialization")
    tables = {
        "iris": (datasets.load_iris().data, 3, "full"),
        "iris, diagonal": (datasets.load_iris().data, 3, "diag"),
        "5,000 x 1": (blobs(5000, 1), 5, "full"),
        "2,000 x 8": (blobs(2000, 8), 5, "full"),
        "20,000 x 40, diagonal": (blobs(20_000, 40), 5, "diag"),
    }
    fixed = {"max_iter": 20, "tol": 0}
    settings = {
        "defaults": ({}, {}),
        "settled": ({}, {"tol": 1e-6, "max_iter": 1000}),
        "20 iterations": (fixed, fixed),
    }
    for name, (rows, count, kind) in tables.items():
        for work, (mine, theirs) in settings.items():
            model = GaussianMixture(count, covariance_type=kind, **mine)
            peer_model = mixture.GaussianMixture(count, covariance_type=kind, random_state=0, **theirs)
            ours, peer = quickly(partial(model.fit, rows)), quickly(partial(peer_model.fit, rows))
            gain = model.score(rows) - peer_model.score(rows)
            answers = f"mean log-likelihood {gain:+.1e}"
            yield level(f"mixture, {name}, {work}", ours, peer, gain > -1e-3, answers)

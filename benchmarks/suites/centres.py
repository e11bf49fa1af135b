"""k-means and Gaussian mixtures.

Voxels are the 1.9M of the simulated brain, as float32 rows. Both sides are timed warm through `fit` or
`fit_predict`, so input checks and final labels count. Runs with a fixed number of iterations start from the
same parameters, and the mixtures are timed once more with each side finding its own start. MNIST is the
10,000 test digits. The optimum in one channel comes from dynamic programming over every distinct value. A
SIPU set counts as solved when each true centre is the nearest of exactly one found centre and the reverse
(a centroid index of 0), over 100 seeds with default settings.
"""

import warnings

import numpy as np
from scipy.spatial.distance import cdist
from sklearn import cluster, mixture

from benchmarks.data import DATA, brain_voxels, digits, standard_voxels
from benchmarks.measure import Row, race, timed
from voxlearn.algorithms.sampling.histogram import Histogram
from voxlearn.algorithms.thresholding import partition_levels
from voxlearn.cluster import GaussianMixture, KMeans, elbow

SIPU = ["a1", "a2", "s1", "s2", "s3", "r15", "unbalance"]


def labelled(name):
    stem = next((DATA / "tables" / "clustering_benchmarks").glob(f"*/{name}.data.gz"))
    return np.loadtxt(stem), np.loadtxt(stem.with_name(f"{name}.labels0.gz"), dtype=int)


def inertia(rows, labels):
    parts = (rows[labels == label].astype(np.float64) for label in np.unique(labels))
    return sum(((part - part.mean(0)) ** 2).sum() for part in parts)


def some_rows(rows, count):
    return rows[np.random.default_rng(0).choice(len(rows), count, replace=False)]


def case_mixture():
    warnings.filterwarnings("ignore", "Best performing initialization")
    for channels, target in ((1, 80), (3, 40)):
        rows = np.ascontiguousarray(brain_voxels()[:, :channels])
        start = {
            "means_init": KMeans(3).fit(rows).cluster_centers_,
            "weights_init": np.full(3, 1 / 3),
            "precisions_init": np.array([np.diag(4 / rows.var(0, dtype=np.float64))] * 3),
        }
        fixed = {"n_components": 3, "max_iter": 20, "tol": 0, "random_state": 0}
        for name, theirs, given in (
            ("from given parameters", {"init_params": "random_from_data"}, start),
            ("own start", {}, {}),
        ):
            model = GaussianMixture(**fixed, **given)
            peer_model = mixture.GaussianMixture(**fixed, **given, **theirs)
            ours = timed(lambda: model.fit_predict(rows))  # noqa: B023
            peer = timed(lambda: peer_model.fit_predict(rows), warm=False)  # noqa: B023
            ranks = peer_model.means_[:, 0].argsort().argsort()
            same = np.mean(ours.answer == ranks[peer.answer])
            gain = model.score(rows) - peer_model.score(rows.astype(np.float64))
            yield race(
                f"mixture, 3 classes, 20 iterations, {channels}-channel, {name}",
                ours,
                "scikit-learn",
                peer,
                target=target,
                agree=same > 0.99 and gain > -1e-4,
                answers=f"{same:.2%} of labels; mean log-likelihood {gain:+.1e}",
            )


def case_one_channel():
    from flash1dkmeans import kmeans_1d

    values = np.ascontiguousarray(brain_voxels()[:, 0])
    levels, counts = np.unique(values.astype(np.float64), return_counts=True)
    optimum = partition_levels(Histogram(counts.astype(float), levels, levels, levels), 3).inertia
    ours = timed(lambda: KMeans(3).fit(values[:, None]).labels_)
    peer = timed(lambda: kmeans_1d(values, 3, random_state=0)[1])
    excess, peer_excess = (inertia(values, run.answer) / optimum - 1 for run in (ours, peer))
    answers = f"inertia above the optimum: {abs(excess):.0e}; peer {peer_excess:.0e}"
    yield race(
        "k-means, 1 channel, k=3", ours, "flash1dkmeans", peer, target=3, agree=excess < 1e-4, answers=answers
    )


def kmeans_row(work, rows, peers, target, *, slack=1e-4, **settings):
    ours = timed(lambda: KMeans(**settings).fit(rows))
    runs = {name: timed(lambda peer=peer: peer(**settings).fit(rows)) for name, peer in peers.items()}
    name = min(runs, key=lambda name: runs[name].seconds)
    excess = inertia(rows, ours.answer.labels_) / inertia(rows, runs[name].answer.labels_) - 1
    answers = f"inertia {excess:+.3%}; {ours.answer.n_iter_} and {runs[name].answer.n_iter_} iterations"
    return race(work, ours, name, runs[name], target=target, agree=excess < slack, answers=answers)


def case_three_channels():
    rows = standard_voxels()
    for count, target in ((8, 2), (64, 3)):
        work = f"k-means, 3 channels, 30 iterations from given centres, k={count}"
        settings = {"n_clusters": count, "init": some_rows(rows, count), "max_iter": 30, "tol": 0}
        yield kmeans_row(work, rows, {"scikit-learn": cluster.KMeans}, target, **settings)


def case_mnist():
    from sklearnex.cluster import KMeans as IntelKMeans

    rows = digits()[0]
    peers = {"scikit-learn": cluster.KMeans, "scikit-learn-intelex": IntelKMeans}
    yield kmeans_row(
        "k-means, MNIST, k=10, from given centres", rows, peers, 2, n_clusters=10, init=some_rows(rows, 10)
    )
    yield kmeans_row(
        "k-means, MNIST, k=10, defaults", rows, peers, 2, slack=5e-3, n_clusters=10, random_state=0
    )


def case_mnist_short():
    from sklearnex.cluster import KMeans as IntelKMeans

    rows = digits()[0]
    peers = {"scikit-learn": cluster.KMeans, "scikit-learn-intelex": IntelKMeans}
    settings = {"n_clusters": 10, "init": some_rows(rows, 10), "max_iter": 20, "tol": 0}
    yield kmeans_row("k-means, MNIST, k=10, first 20 iterations", rows, peers, 2, **settings)


def solved_share(estimator, rows, labels):
    truth = np.array([rows[labels == label].mean(0) for label in np.unique(labels)])
    solved = 0
    for seed in range(100):
        gaps = cdist(truth, estimator(len(truth), random_state=seed).fit(rows).cluster_centers_)
        solved += len(set(gaps.argmin(0))) == len(set(gaps.argmin(1))) == len(truth)
    return solved / 100


def case_sipu():
    for name in SIPU:
        ours, peer = (solved_share(estimator, *labelled(name)) for estimator in (KMeans, cluster.KMeans))
        yield Row(
            f"every cluster of {name} found",
            f"**{ours:.0%}** of seeds",
            f"scikit-learn: {peer:.0%}",
            "95%",
            ours >= 0.95,
        )


def case_elbow():
    from kneed import KneeLocator

    misses, peer_hits, names = [], 0, [*SIPU, "hepta", "tetra"]
    for name in names:
        rows, labels = labelled(name)
        count = labels.max()
        found = elbow(rows, 2 * count)
        misses += [name] * int(found.n_clusters != count)
        knee = KneeLocator(np.arange(1, 2 * count + 1), found.wcss, curve="convex", direction="decreasing")
        peer_hits += knee.elbow == count
    hits = len(names) - len(misses)
    work = "elbow at the true count: those sets, hepta and tetra"
    yield Row(
        work,
        f"**{hits}** of 9",
        f"kneed: {peer_hits}",
        "8",
        hits >= 8,
        ", ".join(f"not {name}" for name in misses),
    )

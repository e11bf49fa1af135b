"""Methods on distances.

Voxels are the z-scored T1, T2 and PD values of the simulated scan: all 1.9 million, or a fixed sample.
Digits are the first of the MNIST test set, with 784 features. Blobs are five overlapping Gaussian clusters.
voxlearn's times are medians after a first call, and cover the estimator's whole `fit`. Slow peers run once.
On rows, the time of `kmedoids` includes its matrix. On a given matrix voxlearn searches for the optimum,
where `kmedoids` stops at its first local one.
Memory is the peak of a new process that loads the rows and fits.
The p-median problems are OR-Library's pmed1 to pmed20, with their published optima.
"""

import tempfile
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist

from benchmarks.data import DATA, digits, standard_voxels
from benchmarks.measure import Row, duration, peak_megabytes, race, timed
from voxlearn.cluster import DBSCAN, Hierarchical, KMedoids
from voxlearn.embed import MDS, Isomap
from voxlearn.metrics import adjusted_rand, silhouette


def our_time(call):
    return timed(call, budget=0.8)


def peer_time(call):
    return timed(call, warm=False, budget=0.5)


def voxels():
    return standard_voxels(20_000).astype(np.float64)


def some_digits(count):
    return digits()[0][:count].astype(np.float64)


def blobs(count, features):
    random = np.random.default_rng(0)
    return random.normal(size=(count, features)) + 2 * random.normal(size=(5, features))[np.arange(count) % 5]


def memory(work, estimator, rows, limit):
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder) / "rows.npy", rows)
        script = f"import sys, numpy, voxlearn.cluster as c; c.{estimator}.fit(numpy.load(sys.argv[1]))"
        peak = peak_megabytes("-c", script, path)
    return Row(f"{work}, memory", f"{peak:.0f} MB", "", f"under {limit} MB", peak < limit)


def race_values(work, ours, peer_name, peer, target, what, tolerance=1e-6):
    error = np.abs(ours.answer - peer.answer).max() / np.abs(peer.answer).max()
    answers = f"{what} within {error:.0e}"
    return race(work, ours, peer_name, peer, target=target, agree=error <= tolerance, answers=answers)


def judge_dbscan(rows, model, peer_labels, peer_core):
    """Settle each sample whose kind is disputed by measuring its distance to all others."""
    core = model.kinds_ == "core"
    disputed = np.flatnonzero((core != peer_core) | ((model.labels_ < 0) != (peer_labels < 0)))
    right = adjusted_rand(model.labels_[core & peer_core], peer_labels[core & peer_core]) == 1
    for sample in disputed:
        near = cdist(rows[[sample]], rows)[0] <= model.eps
        right &= core[sample] == (near.sum() >= model.min_samples)
        right &= (model.labels_[sample] >= 0) == core[near].any()
    return right, f"same clusters; a direct count sides with voxlearn on all {len(disputed)} disputed samples"


def case_dbscan():
    import dbscan

    rows, work = standard_voxels().astype(np.float64), "DBSCAN, 1.9M voxels, eps 0.1, 20 neighbours"
    ours = our_time(lambda: DBSCAN(0.1, min_samples=20).fit(rows))
    peer = peer_time(lambda: dbscan.DBSCAN(rows, eps=0.1, min_samples=20))
    agree, answers = judge_dbscan(rows, ours.answer, *peer.answer)
    yield race(work, ours, "dbscan", peer, target=2, agree=agree, answers=answers)
    yield memory(work, "DBSCAN(0.1, min_samples=20)", rows, 600)


def race_linkage(rows, name, linkage, target=None):
    import fastcluster
    import genieclust

    ours = our_time(lambda: np.sort(Hierarchical(3, linkage).fit(rows).distances_))
    if linkage == "single":
        peer_name, genie = "genieclust", genieclust.Genie(3, gini_threshold=1.0)
        peer = timed(lambda: np.sort(genie.fit(rows.copy()).distances_), warm=rows.shape[1] < 10, budget=0.5)
    else:
        link = fastcluster.linkage if linkage in ("average", "complete") else fastcluster.linkage_vector
        peer_name, peer = "fastcluster", peer_time(lambda: np.sort(link(rows, linkage)[:, 2]))
    return race_values(f"{linkage} linkage, {name}", ours, peer_name, peer, target, "heights")


def case_linkage_by_pairs():
    for linkage in ("average", "complete"):
        yield race_linkage(voxels(), "20,000 voxels", linkage, 5)
        yield memory(f"{linkage} linkage, 20,000 voxels", f"Hierarchical(3, {linkage!r})", voxels(), 800)


def case_linkage_by_tree():
    for linkage, target in (("ward", 3), ("centroid", 2), ("single", 1)):
        yield race_linkage(voxels(), "20,000 voxels", linkage, target)


def race_medoids(rows, name, target=None, count=10, metric="euclidean"):
    import kmedoids
    from sklearn.metrics import pairwise_distances

    def matrix():
        return rows if metric == "precomputed" else pairwise_distances(rows)

    ours = our_time(lambda: KMedoids(count, metric).fit(rows).inertia_)
    peer = peer_time(lambda: kmedoids.fasterpam(matrix(), count, random_state=0).loss)
    excess = ours.answer / peer.answer - 1
    work, answers = f"k-medoids, {name}, k={count}", f"cost {excess:+.2%}"
    return race(work, ours, "kmedoids", peer, target=target, agree=excess <= 0.002, answers=answers)


def case_medoids():
    yield race_medoids(voxels(), "20,000 voxels", 5)
    yield memory("k-medoids, 20,000 voxels, k=10", "KMedoids(10)", voxels(), 400)


def case_p_median():
    import pandas as pd
    from scipy.sparse.csgraph import shortest_path

    folder, problems = DATA / "tables" / "orlib_pmed", []
    for problem in pd.read_csv(folder / "pmedopt.csv").itertuples():
        lengths = np.zeros((problem.n, problem.n))
        for one, other, length in np.loadtxt(folder / f"{problem.instance}.txt", int, skiprows=1):
            lengths[one - 1, other - 1] = lengths[other - 1, one - 1] = length
        problems.append((shortest_path(lengths), problem.p, problem.optimum))
    ours = our_time(
        lambda: sum(KMedoids(p, "precomputed").fit(d).inertia_ == best for d, p, best in problems)
    )
    met, answers = ours.answer >= 19 and ours.seconds < 5, f"{ours.answer} of 20 optimal"
    yield Row("k-medoids, 20 p-median problems", duration(ours.seconds), "", "19 in 5 s", met, answers)


def race_silhouette(rows, labels, name, target=None):
    from sklearn.metrics import silhouette_score

    ours, peer = our_time(lambda: silhouette(rows, labels)), peer_time(lambda: silhouette_score(rows, labels))
    return race_values(f"silhouette, {name}", ours, "scikit-learn", peer, target, "score")


def case_silhouette():
    yield race_silhouette(voxels(), np.digitize(voxels()[:, 0], [-1, 0.5]), "20,000 voxels", 10)


def race_embedding(work, rows, model, peer_model, target=None):
    ours, peer = (
        our_time(lambda: model.fit_transform(rows)),
        peer_time(lambda: peer_model.fit_transform(rows)),
    )
    return race_values(work, ours, "scikit-learn", peer, target, "coordinates")


def case_embeddings():
    from sklearn import manifold

    rows = some_digits(5000)
    yield race_embedding("Isomap, 5,000 digits", rows, Isomap(), manifold.Isomap(), 2)
    yield race_embedding("classical MDS, 5,000 digits", rows, MDS(), manifold.ClassicalMDS(), 20)
    settings = {"init": "random", "n_init": 1, "max_iter": 100, "eps": 0.0, "random_state": 0}
    models = MDS(method="smacof", **settings), manifold.MDS(**settings)
    yield race_embedding("SMACOF, 2,000 digits, 100 iterations", rows[:2000], *models, 10)


def case_usual_tables():
    yield race_medoids(voxels()[::4], "5,000 voxels", count=50)
    for shape in ((3000, 40), (6000, 8), (6000, 40)):
        rows = np.random.default_rng(0).normal(size=shape)
        yield race_linkage(rows, "{:,} x {} Gaussian".format(*shape), "ward")


def race_dbscan(rows, name, eps):
    from sklearn import cluster

    ours = our_time(lambda: DBSCAN(eps).fit_predict(rows))
    peer = peer_time(lambda: cluster.DBSCAN(eps, n_jobs=-1).fit_predict(rows))
    agree = np.array_equal(ours.answer, peer.answer)
    return race(f"DBSCAN, {name}", ours, "scikit-learn", peer, agree=agree, answers="same labels")


def case_given_matrix():
    rows = blobs(1000, 8)
    yield race_medoids(cdist(rows, rows), "matrix of 1,000 x 8 blobs", count=40, metric="precomputed")


def case_wide_rows():
    rows, name = some_digits(5000), "5,000 digits"
    yield race_dbscan(rows, name, 1300)
    yield race_medoids(rows, name)
    yield race_silhouette(rows, digits()[1][:5000], name)
    yield race_linkage(rows, name, "single")
    for linkage in ("average", "complete", "ward", "centroid"):
        yield race_linkage(rows[:2000], "2,000 digits", linkage)

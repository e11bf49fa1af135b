"""k-means, mixtures, mean shift and maps on large and wide tables.

Tables without a name hold five overlapping blobs; for mean shift and maps, four separate ones. Both sides are
timed warm. Default mixtures do not do equal work: voxlearn tries several starts and runs to convergence,
where scikit-learn stops at a gain of 0.001. That costs most where components are spare and EM creeps.
scikit-learn's times for mixtures vary severalfold between runs.
"""

import time
from functools import partial

import numpy as np
from sklearn import cluster, datasets, mixture

from benchmarks.data import digits
from benchmarks.measure import race, timed
from benchmarks.suites.centres import inertia, kmeans_row, some_rows
from voxlearn.cluster import SOM, GaussianMixture, KMeans, MeanShift


def blobs(count, columns):
    spread = 2.5 * max(1, columns / 8) ** 0.5
    return datasets.make_blobs(count, columns, centers=5, cluster_std=spread, random_state=1)[0]


def after_a_pause(call):
    """Idle BLAS and OpenMP threads spin for a while, and would take a core from the next call."""
    time.sleep(0.15)
    return timed(call, budget=0.15)


def beside(work, ours, peer, judge, peer_name="scikit-learn"):
    """A row for two calls. `judge` takes their answers, and says whether ours is as good and why."""
    ours, peer = after_a_pause(ours), after_a_pause(peer)
    agree, answers = judge(ours.answer, peer.answer)
    return race(work, ours, peer_name, peer, agree=agree, answers=answers)


def by_inertia(measure):
    def judge(ours, theirs):
        excess = measure(ours) / measure(theirs) - 1
        return excess < 1e-4, f"inertia {excess:+.2%}"

    return judge


def same_values(ours, theirs):
    gap = np.abs(ours - theirs).max()
    return gap < 1e-6, f"values differ by at most {gap:.0e}"


def case_kmeans():
    for name, rows, settings in [
        ("200,000 x 8", blobs(200_000, 8), {}),
        ("20,000 x 200", blobs(20_000, 200), {}),
        ("10,000 x 8, k=256", blobs(10_000, 8), {"n_clusters": 256}),
        ("5,000 x 64, k=256", blobs(5000, 64), {"n_clusters": 256}),
    ]:
        models = (make(**{"n_clusters": 5, **settings}, random_state=0) for make in (KMeans, cluster.KMeans))
        fits = (partial(model.fit, rows) for model in models)
        yield beside(f"k-means, {name}", *fits, by_inertia(lambda model: model.inertia_))


def case_kmeans_on_new_rows():
    count, columns = 2_000_000, 8
    rows, name = blobs(count, columns), f"k-means, {count:,} x {columns}"
    ours, theirs = (make(5, init=rows[:5]).fit(rows[:1000]) for make in (KMeans, cluster.KMeans))
    judge = by_inertia(partial(inertia, rows))
    yield beside(f"{name}, predict", partial(ours.predict, rows), partial(theirs.predict, rows), judge)
    calls = partial(ours.transform, rows), partial(theirs.transform, rows)
    yield beside(f"{name}, transform", *calls, same_values)


def case_pixels():
    from sklearnex.cluster import KMeans as IntelKMeans

    peers = {"scikit-learn": cluster.KMeans, "scikit-learn-intelex": IntelKMeans}
    pixels = digits()[0]
    settings = {"n_clusters": 10, "init": some_rows(pixels, 10).astype(float), "max_iter": 20, "tol": 0}
    for dtype in ("uint8", "float32", "float64"):
        yield kmeans_row(
            f"k-means, MNIST as {dtype}, 20 iterations", pixels.astype(dtype), peers, 2, **settings
        )


def mixture_row(name, rows, count, kind):
    def judge(ours, theirs):
        gain = ours.score(rows) - theirs.score(rows)
        return gain > -1e-3, f"mean log-likelihood {gain:+.1e}"

    kinds = GaussianMixture, mixture.GaussianMixture
    models = (make(count, covariance_type=kind, random_state=0) for make in kinds)
    return beside(f"mixture, {name}, {kind}", *(partial(model.fit, rows) for model in models), judge)


def case_mixtures():
    for name, rows, count, kinds in [
        ("2,000 x 8, 10 components", blobs(2000, 8), 10, ["full"]),
        ("100,000 x 8", blobs(100_000, 8), 5, ["full"]),
        ("5,000 x 200", blobs(5000, 200), 5, ["full", "tied"]),
    ]:
        yield from (mixture_row(name, rows, count, kind) for kind in kinds)


def case_mean_shift():
    import mlpack

    def judge(ours, theirs):
        own, other = len(ours.cluster_centers_), len(theirs["centroid"])
        return own == other, f"{own} modes against {other}"

    count, columns = 50_000, 8
    rows, width = datasets.make_blobs(count, columns, centers=4, random_state=0)[0], 2 * columns**0.5
    ours = partial(MeanShift(bandwidth=width).fit, rows)
    peer = partial(mlpack.mean_shift, input_=rows, radius=width, copy_all_inputs=True)
    yield beside(f"mean shift, {count:,} x {columns}", ours, peer, judge, "mlpack")


def case_som():
    from xpysom import XPySom

    def train(rows):
        som = XPySom(10, 10, rows.shape[1], random_seed=0, xp=np)
        som.train(rows, 10)
        return som

    def judge(rows, ours, theirs):
        own, other = ours.quantization_error(rows), theirs.quantization_error(rows)
        return own <= other, f"quantisation error {own:.3g} against {other:.3g}"

    for count, columns in [(50_000, 8), (20_000, 200)]:
        rows = datasets.make_blobs(count, columns, centers=4, random_state=0)[0]
        calls = partial(SOM().fit, rows), partial(train, rows)
        yield beside(f"SOM, {count:,} x {columns}", *calls, partial(judge, rows), "XPySom")

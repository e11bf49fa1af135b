"""k-means, mixtures, mean shift and maps on tables of many shapes.

Tables without a name hold five overlapping blobs; for mean shift and maps, four separate ones. Both sides are
timed warm, and "no slower" allows 10% or 1 ms. Default mixtures do not do equal work: voxlearn tries several
starts and runs to convergence, where scikit-learn stops at a gain of 0.001. That costs most where components
are spare and EM creeps. So some are timed again with 20 plain iterations from one shared start.
scikit-learn's times for mixtures vary severalfold between runs.
"""

import time
import warnings
from functools import partial

import numpy as np
from sklearn import cluster, datasets, mixture

from benchmarks.data import digits
from benchmarks.measure import race, timed
from benchmarks.suites.centres import inertia, kmeans_row, some_rows
from voxlearn.cluster import SOM, GaussianMixture, KMeans, MeanShift, elbow

IRIS = datasets.load_iris().data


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
        ("iris", IRIS, {"n_clusters": 3}),
        ("8 x 8 digits", datasets.load_digits().data, {"n_clusters": 10}),
        ("5,000 x 1", blobs(5000, 1), {}),
        ("2,000 x 8", blobs(2000, 8), {}),
        ("2,000 x 8, 10 starts", blobs(2000, 8), {"n_init": 10}),
        ("20,000 x 8, integers in Fortran order", np.asfortranarray(10 * blobs(20_000, 8)).astype(int), {}),
        ("200,000 x 8", blobs(200_000, 8), {}),
        ("100 x 200", blobs(100, 200), {}),
        ("20,000 x 200", blobs(20_000, 200), {}),
        ("10,000 x 8, k=256", blobs(10_000, 8), {"n_clusters": 256}),
        ("5,000 x 64, k=256", blobs(5000, 64), {"n_clusters": 256}),
    ]:
        models = (make(**{"n_clusters": 5, **settings}, random_state=0) for make in (KMeans, cluster.KMeans))
        fits = (partial(model.fit, rows) for model in models)
        yield beside(f"k-means, {name}", *fits, by_inertia(lambda model: model.inertia_))


def case_kmeans_on_new_rows():
    for count, columns in [(20_000, 8), (20_000, 200), (2_000_000, 8)]:
        rows, name = blobs(count, columns), f"k-means, {count:,} x {columns}"
        ours, theirs = (make(5, init=rows[:5]).fit(rows[:1000]) for make in (KMeans, cluster.KMeans))
        judge = by_inertia(partial(inertia, rows))
        yield beside(f"{name}, predict", partial(ours.predict, rows), partial(theirs.predict, rows), judge)
        calls = partial(ours.transform, rows), partial(theirs.transform, rows)
        yield beside(f"{name}, transform", *calls, same_values)


def case_elbow():
    rows = blobs(5000, 8)

    def sweep():
        return [cluster.KMeans(count, random_state=0).fit(rows).inertia_ for count in range(1, 16)]

    yield beside("elbow, 5,000 x 8, 1 to 15 clusters", lambda: elbow(rows, 15).wcss, sweep, by_inertia(sum))


def case_pixels():
    from sklearnex.cluster import KMeans as IntelKMeans

    peers = {"scikit-learn": cluster.KMeans, "scikit-learn-intelex": IntelKMeans}
    pixels = digits()[0]
    settings = {"n_clusters": 10, "init": some_rows(pixels, 10).astype(float), "max_iter": 20, "tol": 0}
    for dtype in ("uint8", "float32", "float64"):
        yield kmeans_row(
            f"k-means, MNIST as {dtype}, 20 iterations", pixels.astype(dtype), peers, 2, **settings
        )


def mixture_row(name, rows, count, kind, **settings):
    def judge(ours, theirs):
        gain = ours.score(rows) - theirs.score(rows)
        return gain > -1e-3, f"mean log-likelihood {gain:+.1e}"

    kinds = GaussianMixture, mixture.GaussianMixture
    models = (make(count, covariance_type=kind, random_state=0, **settings) for make in kinds)
    return beside(f"mixture, {name}, {kind}", *(partial(model.fit, rows) for model in models), judge)


def shared_start(rows, count, kind):
    start = mixture.GaussianMixture(count, covariance_type=kind, max_iter=0, random_state=0).fit(rows)
    given = {f"{name}_init": getattr(start, f"{name}_") for name in ("means", "weights", "precisions")}
    return {**given, "reg_covar": 1e-6, "init_params": "random_from_data"}


def case_mixtures():
    warnings.filterwarnings("ignore", "Best performing initialization")
    for name, rows, count, kinds in [
        ("iris", IRIS, 3, ["full", "diag"]),
        ("5,000 x 1", blobs(5000, 1), 5, ["full"]),
        ("2,000 x 8", blobs(2000, 8), 5, ["full", "tied", "spherical"]),
        ("2,000 x 8, 10 components", blobs(2000, 8), 10, ["full"]),
        ("100,000 x 8", blobs(100_000, 8), 5, ["full"]),
        ("20,000 x 40", blobs(20_000, 40), 5, ["diag"]),
        ("5,000 x 200", blobs(5000, 200), 5, ["full", "tied", "diag"]),
    ]:
        yield from (mixture_row(name, rows, count, kind) for kind in kinds)
        if count > 5 or len(rows) in (150, 20_000):
            steps = {"max_iter": 20, "tol": 0, **shared_start(rows, count, kinds[-1])}
            yield mixture_row(f"{name}, 20 iterations", rows, count, kinds[-1], **steps)


def case_mixtures_on_new_rows():
    for count, columns, kind in [(100_000, 3, "full"), (20_000, 40, "diag"), (5000, 100, "full")]:
        rows = blobs(count, columns)
        ours, theirs = GaussianMixture(5, covariance_type=kind).fit(rows[:3000]), mixture.GaussianMixture()
        vars(theirs).update(vars(ours))
        calls = partial(ours.predict_proba, rows), partial(theirs.predict_proba, rows)
        yield beside(f"mixture, {count:,} x {columns}, {kind}, predict_proba", *calls, same_values)


def case_mean_shift():
    import mlpack

    def judge(ours, theirs):
        own, other = len(ours.cluster_centers_), len(theirs["centroid"])
        return own == other, f"{own} modes against {other}"

    for count, columns in [(300, 2), (2000, 1), (2000, 8), (50_000, 8)]:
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

    for count, columns in [(300, 2), (50_000, 8), (1000, 200), (20_000, 200)]:
        rows = datasets.make_blobs(count, columns, centers=4, random_state=0)[0]
        calls = partial(SOM().fit, rows), partial(train, rows)
        yield beside(f"SOM, {count:,} x {columns}", *calls, partial(judge, rows), "XPySom")

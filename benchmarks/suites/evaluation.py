"""Evaluation.

Inputs are the 8.7M voxels of the simulated scan, through the public functions with their input checks. The
AUC is that of the T1 for white matter; the confusion matrix compares the true labels with a thresholded T1.
The bootstrap is that of 1,000 of those voxels, and ours includes a jackknife for its BCa correction. The
bootstrap of rapidstats 0.4.2 crashes now and then, so it runs in its own process. The other rows use seeded
random tables. How often the intervals are right is in [the simulations](simulations.md).
"""

import json
import subprocess
import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import softmax

import voxlearn as vl
from benchmarks.data import scan
from benchmarks.measure import Row, Timed, duration, race, timed
from benchmarks.simulated_studies import feature_table
from voxlearn import metrics


def white_matter():
    return scan("labels").data.ravel("F") == 3, scan("t1").data.ravel("F").astype(np.float32)


def case_speed_of_auc():
    import polars as pl
    import rapidstats

    truth, score = white_matter()
    # The background is one value; without these ties every voxel has to be sorted.
    spread = score + np.random.default_rng(0).normal(0, score.std() / 10, len(score))
    for name, values in (("as scanned", score), ("float64, no ties", spread)):
        ours = timed(lambda values=values: metrics.roc_auc(truth, values))
        series = pl.Series(truth), pl.Series(values)
        peer = timed(lambda series=series: rapidstats.metrics.roc_auc(*series))
        gap = abs(ours.answer - peer.answer)
        answers = f"{ours.answer:.6f}, {gap:.0e} apart"
        yield race(
            f"AUC, 8.7M voxels, {name}", ours, "rapidstats", peer, target=4, agree=gap < 1e-9, answers=answers
        )


def case_speed_of_confusion():
    from sklearn.metrics import confusion_matrix

    labels, t1 = (scan(name).data.ravel("F") for name in ("labels", "t1"))
    means = np.array([t1[labels == code].mean() for code in range(4)])
    found = np.digitize(t1, (means[1:] + means[:-1]) / 2)
    for dtype in ("uint8", "int64"):
        pair = labels.astype(dtype), found.astype(dtype)
        ours = timed(lambda pair=pair: metrics.confusion_matrix(*pair))
        peer = timed(lambda pair=pair: confusion_matrix(*pair), warm=False)
        agree = np.array_equal(ours.answer, peer.answer)
        work = f"confusion matrix, 8.7M voxels, {dtype}"
        yield race(work, ours, "scikit-learn", peer, target=10, agree=agree, answers="the same counts")


def bootstrap_input():
    rng = np.random.default_rng(0)
    rows = rng.choice(np.flatnonzero(scan("mask").data.ravel("F")), 1000, replace=False)
    truth, score = (values[rows] for values in white_matter())
    return truth, score + rng.normal(0, score.std(), len(score))


PEER_BOOTSTRAP = """
import json, sys, time, numpy as np, rapidstats
truth, score = map(np.array, json.load(sys.stdin))
for _ in range(6):
    start = time.perf_counter()
    interval = rapidstats.Bootstrap(2000, seed=0).roc_auc(truth, score)
    print(json.dumps([time.perf_counter() - start, interval]), flush=True)
"""


def time_peer_bootstrap(truth, score):
    """The median of the warm calls that finish in five processes."""
    calls = []
    for _ in range(5):
        cases = json.dumps([truth.tolist(), score.tolist()])
        done = subprocess.run(
            [sys.executable, "-c", PEER_BOOTSTRAP], input=cases, capture_output=True, text=True
        )
        calls += map(json.loads, done.stdout.splitlines()[1:])
    return Timed(*sorted(calls)[len(calls) // 2])


def case_speed_of_bootstrap():
    truth, score = bootstrap_input()
    ours = timed(lambda: metrics.auc_interval(truth, score, method="bootstrap"))
    peer = time_peer_bootstrap(truth, score)
    (low, _, high), found = peer.answer, ours.answer
    agree = max(abs(found.low - low), abs(found.high - high)) < (high - low) / 10
    answers = f"{found.low:.3f} to {found.high:.3f}; theirs {low:.3f} to {high:.3f}"
    yield race(
        "2,000 bootstrap AUCs, 1,000 rows", ours, "rapidstats", peer, target=3, agree=agree, answers=answers
    )


def case_tables():
    import sklearn.calibration
    import sklearn.metrics

    rng = np.random.default_rng(0)
    words = rng.choice(["no", "yes"], (2, 200_000))
    truth, score, weights = rng.integers(2, size=2_000_000), *rng.random((2, 2_000_000))
    many = np.arange(2000) % 30, rng.dirichlet(np.ones(30), 2000)
    auc = metrics.roc_auc, partial(sklearn.metrics.roc_auc_score, multi_class="ovo")
    confusion = metrics.confusion_matrix, sklearn.metrics.confusion_matrix
    calibration = (
        lambda *pair: metrics.calibration_curve(*pair)[:2],
        partial(sklearn.calibration.calibration_curve, n_bins=10, strategy="quantile"),
    )
    calls = {
        "AUC, 200,000 words": (auc, words[0], score[:200_000]),
        "AUC, 2M weighted rows": ([partial(call, sample_weight=weights) for call in auc], truth, score),
        "Hand and Till's AUC, 2,000 rows of 30 classes": (auc, *many),
        "average precision, 2M rows": (
            (metrics.average_precision, sklearn.metrics.average_precision_score),
            truth,
            score,
        ),
        "Brier score, 2M rows": ((metrics.brier_score, sklearn.metrics.brier_score_loss), truth, score),
        "calibration curve, 2M rows": (calibration, truth, score),
        "confusion matrix, 200,000 categoricals": (confusion, *map(pd.Categorical, words)),
        "confusion matrix, 200,000 rows of 1,000 classes": (
            confusion,
            *rng.integers(1000, size=(2, 200_000)),
        ),
    }
    for work, (functions, *pair) in calls.items():
        ours, peer = (timed(partial(call, *pair), budget=0.3) for call in functions)
        agree = np.allclose(ours.answer, peer.answer, rtol=1e-9)
        yield race(work, ours, "scikit-learn", peer, agree=agree, answers="equal to 1e-9")


def case_intervals():
    from scipy.stats import bootstrap

    def eight_metrics(truth, errors, axis):
        mae, mse, mape, bias = (
            np.mean(term, axis) for term in (abs(errors), errors**2, abs(errors / truth), errors)
        )
        reach = 1.96 * errors.std(axis, ddof=1)
        return np.array(
            [mae, mse, np.sqrt(mse), mape, 1 - mse / truth.var(axis), bias, bias - reach, bias + reach]
        )

    for rows in (200, 2000):
        truth, errors = np.random.default_rng(0).normal([[10], [0]], 1, (2, rows))
        ours = timed(partial(metrics.regression_metrics, truth, truth + errors), budget=0.3)
        resample = partial(bootstrap, [truth, errors], eight_metrics, paired=True, n_resamples=2000, rng=0)
        peer = timed(resample, budget=0.3)
        (low, high), found = np.array(peer.answer.confidence_interval)[:, 0], ours.answer["mae"]
        agree = max(abs(found.low - low), abs(found.high - high)) < (high - low) / 10
        answers = f"MAE {found.low:.3f} to {found.high:.3f}; theirs {low:.3f} to {high:.3f}"
        work = f"eight regression metrics with intervals, {rows:,} rows"
        yield race(work, ours, "SciPy's bootstrap", peer, agree=agree, answers=answers)


def case_evaluate():
    for rows, features, classes in ((200, 5, 2), (50_000, 20, 2), (200, 10_000, 2), (5000, 20, 50)):
        table, reference = (feature_table(rows, features, classes, seed) for seed in (0, 1))
        evidence = (
            np.random.default_rng(2).standard_normal((rows, classes)) + np.eye(classes)[table["target"]]
        )
        table = table.join(pd.DataFrame(softmax(evidence, axis=1)).add_prefix("probability_"))
        call = partial(vl.evaluate, table, target="target", task="classes", reference=reference)
        with warnings.catch_warnings(action="ignore", category=vl.VoxlearnWarning):
            found = timed(call, warm=rows * features < 10_000, budget=0.3)
        work = f"`evaluate` with a reference, {rows:,} rows, {features:,} features, {classes} classes"
        yield Row(work, duration(found.seconds), "", "under 5 s", found.seconds < 5)

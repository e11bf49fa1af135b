"""Evaluation.

**Speed.** Inputs are the 8.7M voxels of the simulated scan, through the public functions with their input
checks. The AUC is that of the T1 for white matter; the confusion matrix compares the true labels with a
thresholded T1. The bootstrap is that of 1,000 of those voxels, and ours includes a jackknife for its BCa
correction. The bootstrap of rapidstats 0.4.2 crashes now and then, so it runs in its own process.

**Coverage.** Each row is 2,000 simulated studies of 200 rows, and gives the lowest and highest share, over
all figures, of intervals that hold the true value (taken from 2M rows). With repeated patients, about 50
patients have 1 to 7 rows each, which share their class and half their variance. One standard error of a
share is 0.5 points; a target counts as met within two. DeLong's interval is symmetric, as in pROC,
so it falls short near an AUC of 1.

**Pitfalls.** False alarms are counted in 2,000 clean studies of 200 rows, and finds in 200 studies with a
planted fault: of 200 rows, or of 600 where patients repeat. The subclass lies 5 deviations off in 2 of 10
features; nearer ones are found less often. `benchmarks/simulated_studies.py` makes the studies.
"""

import json
import subprocess
import sys
from collections import Counter

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from benchmarks import simulated_studies as studies
from benchmarks.data import DATA, scan
from benchmarks.measure import Row, Timed, race, timed
from voxlearn import metrics
from voxlearn.runtime.remarks import gather_remarks
from voxlearn.study.evaluation_result import label
from voxlearn.study.predictions import measure
from voxlearn.study.shift import check_shift
from voxlearn.study.subclasses import check_subclasses
from voxlearn.study.subgroups import judge_groups

RUNS = 2000
PLANTED_RUNS = 200
ROWS = 200
SIMULATION_ERROR = 2 * np.sqrt(0.05 * 0.95 / RUNS)
DESIGNS = {"": False, ", repeated patients": True}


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


def simulate(repeated, runs=RUNS, rows=ROWS):
    """Yield a generator of random numbers and the rows' patients, for each run."""
    for run in range(runs):
        rng = np.random.default_rng([run, rows])
        yield rng, studies.patients_of(rng, rows, repeated)


def coverage_row(work, shares):
    low, high = (choose(shares, key=shares.get) for choose in (min, max))
    met = shares[low] >= 0.93 - SIMULATION_ERROR and shares[high] <= 0.97 + SIMULATION_ERROR
    if len(shares) == 1:
        return Row(work, f"{shares[low]:.1%}", "", "93% to 97%", met)
    ours = f"{shares[low]:.1%} ({label(low)}) to {shares[high]:.1%} ({label(high)})"
    return Row(work, ours, "", "93% to 97%", met, f"{len(shares)} figures")


def case_coverage():
    for study in (studies.two_classes, studies.three_classes, studies.quantities):
        truths = measure(study(np.random.default_rng(0), np.arange(2_000_000)))
        for design, repeated in DESIGNS.items():
            held = Counter()
            for run, (rng, patients) in enumerate(simulate(repeated)):
                for name, figure in measure(study(rng, patients), seed=run).items():
                    held[name] += figure.low <= truths[name].value <= figure.high
            work = f"coverage, {study.__name__.replace('_', ' ')}{design}"
            yield coverage_row(work, {name: count / RUNS for name, count in held.items()})


def case_coverage_of_differences():
    true_difference = ndtr(1.2 / np.sqrt(2)) - ndtr(0.8 / np.sqrt(2))
    for design, repeated in DESIGNS.items():
        held = 0
        for rng, patients in simulate(repeated):
            truth, (first, other) = studies.ill(rng, patients), studies.noise(rng, patients, 2).T
            scores = first + 1.2 * truth, 0.6 * first + 0.8 * other + 0.8 * truth
            found = metrics.compare_aucs(truth, *scores, patient=patients).difference
            held += found.low <= true_difference <= found.high
        yield coverage_row(f"coverage, difference of AUCs{design}", {"difference": held / RUNS})


def case_coverage_near_perfection():
    for method in ("delong", "bootstrap"):
        held = 0
        for run, (rng, patients) in enumerate(simulate(False)):
            truth = studies.ill(rng, patients)
            score = studies.noise(rng, patients)[:, 0] + np.sqrt(2) * ndtri(0.95) * truth
            found = metrics.auc_interval(truth, score, method=method, seed=run)
            held += found.low <= 0.95 <= found.high
        yield coverage_row(f"coverage, an AUC of 0.95, {found.method}", {"auc": held / RUNS})


def alarm_rows(work, fires, *, planted=False):
    """`fires(rng, patients)` says whether a check warns of one simulated study."""
    for design, repeated in DESIGNS.items():
        runs = (
            simulate(repeated, PLANTED_RUNS, 3 * ROWS if repeated else ROWS)
            if planted
            else simulate(repeated)
        )
        with gather_remarks(private=True):
            share = np.mean([bool(fires(*run)) for run in runs])
        if planted:
            yield Row(f"finds {work}{design}", f"{share:.1%}", "", "80% or more", share >= 0.8)
        else:
            yield Row(f"false alarms, {work}{design}", f"{share:.1%}", "", "5% at most", share <= 0.05)


def case_subgroups():
    def fires(failing):
        return lambda *run: [
            name
            for name, (_, worse) in judge_groups(*studies.four_sites(*run, failing)).items()
            if worse and (name == "site 0" or not failing)
        ]

    yield from alarm_rows("subgroups", fires(False))
    yield from alarm_rows("a site at which the model is blind", fires(True), planted=True)


def case_subclasses():
    def fires(study, setting):
        return lambda *run: check_subclasses(*study(*run, setting))

    for name, shape in (("Gaussian", np.array), ("skewed", np.exp), ("uniform", ndtr)):
        yield from alarm_rows(f"subclasses, one {name} cloud", fires(studies.one_cloud, shape))
    yield from alarm_rows("subclasses, a harmless cluster", fires(studies.two_clouds, False))
    yield from alarm_rows("a subclass that is missed", fires(studies.two_clouds, True), planted=True)


def case_shift():
    def shift(rng, patients, moved):
        tables = studies.mixed_table(rng, patients, moved), studies.mixed_table(rng, patients)
        return check_shift(*tables, patients=patients, reference_patients=patients, seed=rng.integers(2**31))

    yield from alarm_rows("shift", lambda *run: shift(*run, 0).differs)
    yield from alarm_rows(
        "a feature moved by 0.5 deviations", lambda *run: "f0" in shift(*run, 0.5).moved, planted=True
    )


def case_heart_sites():
    heart = pd.read_csv(DATA / "tables" / "uci_heart" / "uci_heart.csv")
    sites = {site: rows.drop(columns=["site", "num"]) for site, rows in heart.groupby("site")}
    reference = sites.pop("cleveland")
    for site, rows in sites.items():
        with gather_remarks(private=True):
            shift = check_shift(rows, reference)
        ours = f"AUC {shift.auc:.2f}, p = {shift.p_value:.2g}"
        work = f"uci_heart, {site} against cleveland"
        yield Row(work, ours, "", "told apart; names chol", "chol" in shift.moved, ", ".join(shift.moved))

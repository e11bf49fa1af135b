"""Intervals and pitfall checks, by simulation.

**Coverage.** Each row is 2,000 simulated studies of 200 rows, and gives the lowest and highest share, over
all figures, of intervals that hold the true value (taken from 2M rows). With repeated patients, about 50
patients have 1 to 7 rows each, which share their class and half their variance. One standard error of a
share is 0.5 points; a target counts as met within two. Nothing here is timed.

**Pitfalls.** False alarms are counted in 2,000 clean studies of 200 rows, and finds in 200 studies with a
planted fault: of 200 rows, or of 600 where patients repeat. The subclass lies 5 deviations off in 2 of 10
features; nearer ones are found less often. `benchmarks/simulated_studies.py` makes the studies.
"""

from collections import Counter

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from benchmarks import simulated_studies as studies
from benchmarks.data import DATA
from benchmarks.measure import Row
from voxlearn import metrics
from voxlearn.evaluation.evaluation_result import metric_label
from voxlearn.evaluation.shift import check_shift
from voxlearn.evaluation.subgroups import check_subclasses, judge_groups
from voxlearn.runtime.messages import gather_messages

RUNS = 2000
PLANTED_RUNS = 200
ROWS = 200
SIMULATION_ERROR = 2 * np.sqrt(0.05 * 0.95 / RUNS)
DESIGNS = {"": False, ", repeated patients": True}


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
    ours = f"{shares[low]:.1%} ({metric_label(low)}) to {shares[high]:.1%} ({metric_label(high)})"
    return Row(work, ours, "", "93% to 97%", met, f"{len(shares)} figures")


def case_coverage():
    for study in (studies.two_classes, studies.three_classes, studies.quantities):
        truths = study(np.random.default_rng(0), np.arange(2_000_000)).measure()
        for design, repeated in DESIGNS.items():
            held = Counter()
            for run, (rng, patients) in enumerate(simulate(repeated)):
                for name, figure in study(rng, patients).measure(seed=run).items():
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
    for method, name in (("delong", "DeLong"), ("bootstrap", "bootstrap")):
        held = 0
        for run, (rng, patients) in enumerate(simulate(False)):
            truth = studies.ill(rng, patients)
            score = studies.noise(rng, patients)[:, 0] + np.sqrt(2) * ndtri(0.95) * truth
            found = metrics.auc_interval(truth, score, method=method, seed=run)
            held += found.low <= 0.95 <= found.high
        yield coverage_row(f"coverage, an AUC of 0.95, {name}", {"auc": held / RUNS})


def alarm_rows(work, fires, *, planted=False):
    """`fires(rng, patients)` says whether a check warns of one simulated study."""
    for design, repeated in DESIGNS.items():
        runs = (
            simulate(repeated, PLANTED_RUNS, 3 * ROWS if repeated else ROWS)
            if planted
            else simulate(repeated)
        )
        with gather_messages(private=True):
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
        with gather_messages(private=True):
            shift = check_shift(rows, reference)
        ours = f"AUC {shift.auc:.2f}, p = {shift.p_value:.2g}"
        work = f"uci_heart, {site} against cleveland"
        yield Row(work, ours, "", "told apart; names chol", "chol" in shift.moved, ", ".join(shift.moved))

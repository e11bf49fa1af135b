"""Survival.

The timed tables are seeded and random: five features act on an exponential time, and a third of the rows are
censored. The C-index on public tables is that of `train` with its defaults, fitted to the training parts of
five fixed folds and averaged over their test parts. Its target is the mean of scikit-survival's better model
on each table, an elastic net or a forest, on the same folds.
"""

import warnings

import numpy as np
import pandas as pd

import voxlearn as vl
from benchmarks.data import DATA
from benchmarks.measure import Row, duration, race, timed
from voxlearn.survival import CoxNet, CoxPH, SurvivalForest, c_index, follow_up

# Each table, its folds, and the columns that are no features.
TABLES = {
    "lung1": ("survival/lung1/table.csv", "folds.csv", ["id"]),
    "hn1": ("survival/hn1/table.csv", "folds.csv", ["id"]),
    "radiogenomics": (
        "harmonisation/radiogenomics/table.csv",
        "folds.csv",
        ["id", "site", "kernel", "contrast"],
    ),
    "gbsg2": ("survival/classic/gbsg2.csv", "gbsg2_folds.csv", []),
    "veteran": ("survival/classic/veteran.csv", "veteran_folds.csv", []),
    "lung": ("survival/classic/lung.csv", "lung_folds.csv", ["inst"]),
    "rossi": ("survival/classic/rossi.csv", "rossi_folds.csv", []),
}


def simulated(rows, columns, seed=0, effect=0.4):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, columns))
    times, ends = random.exponential(np.exp(-effect * x[:, :5].sum(1))), random.exponential(2, rows)
    return x, follow_up(times <= ends, np.minimum(times, ends))


def train(table, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", vl.VoxlearnWarning)
        return vl.train(table, target="time", event="event", **options)


def case_speed_of_cox():
    from sksurv.linear_model import CoxPHSurvivalAnalysis

    x, y = simulated(5000, 30)
    ours = timed(lambda: CoxPH().fit(x, y))
    peer = timed(lambda: CoxPHSurvivalAnalysis(ties="efron").fit(x, y), warm=False)
    gap = np.abs(ours.answer.coef_ - peer.answer.coef_).max()
    answers = f"coefficients {gap:.0e} apart"
    yield race("Cox, 5,000 x 30", ours, "scikit-survival", peer, target=5, agree=gap < 1e-6, answers=answers)


def case_speed_of_elastic_net():
    from sksurv.linear_model import CoxnetSurvivalAnalysis

    x, y = simulated(500, 1000)
    peer = timed(lambda: CoxnetSurvivalAnalysis(l1_ratio=0.5).fit(x, y), warm=False)
    alphas = peer.answer.alphas_  # it may end its path early
    ours = timed(lambda: CoxNet(alphas=alphas).fit(x, y))
    exact = CoxNet(alphas=alphas, tol=1e-13).fit(x, y).coef_
    own, theirs = (np.abs(fit.answer.coef_ - exact).max() for fit in (ours, peer))
    answers = f"ours {own:.0e} from the converged coefficients, theirs {theirs:.0e}"
    work = f"elastic-net path, 500 x 1,000, {len(alphas)} penalties"
    yield race(work, ours, "scikit-survival", peer, target=3, agree=own <= max(theirs, 1e-3), answers=answers)


def case_speed_of_forest():
    from sksurv.ensemble import RandomSurvivalForest

    (x, y), new = simulated(5000, 30), simulated(2000, 30, seed=1)
    ours = timed(lambda: SurvivalForest(100, random_state=0).fit(x, y))
    forest = RandomSurvivalForest(100, min_samples_leaf=15, low_memory=True, n_jobs=-1, random_state=0)
    peer = timed(lambda: forest.fit(x, y), warm=False)
    own, theirs = ours.answer.score(*new), peer.answer.score(*new)
    answers = f"C on new rows {own:.3f} against {theirs:.3f}"
    work = "100 trees, 5,000 x 30"
    yield race(work, ours, "scikit-survival", peer, target=20, agree=own > theirs - 0.005, answers=answers)


def case_speed_of_train():
    seconds = timed(lambda: train(DATA / TABLES["lung1"][0])).seconds
    yield Row("`train` on lung1, 145 x 1,218", duration(seconds), "", "under 20 s", seconds < 20)


def case_public_tables():
    means = {}
    for name, (path, folds_name, others) in TABLES.items():
        table = pd.read_csv(DATA / path).drop(columns=others)
        folds = pd.read_csv((DATA / path).with_name(folds_name)).sort_values("row")["fold"].to_numpy()
        y, scores = follow_up(table["event"], table["time"]), []
        for fold in np.unique(folds):
            model = train(table[folds != fold], folds=2, repeats=1).model  # its own folds only estimate it
            scores.append(c_index(y[folds == fold], model.predict(table[folds == fold])["risk"]).value)
        means[name] = np.mean(scores)
    mean, each = np.mean(list(means.values())), ", ".join(f"{name} {c:.3f}" for name, c in means.items())
    yield Row(
        "C-index, mean of seven tables", f"{mean:.3f}", "scikit-survival: 0.651", "0.651", mean >= 0.651, each
    )


def case_noise():
    estimates = []
    for seed in range(20):
        x, y = simulated(150, 20, seed, effect=0)
        table = pd.DataFrame(x).add_prefix("x").assign(time=y["time"], event=y["event"])
        estimates.append(train(table).metrics["c_index"])
    mean, held = np.mean([each.value for each in estimates]), sum(e.low <= 0.5 <= e.high for e in estimates)
    ours, met = f"mean C {mean:.3f}; {held} intervals hold 0.5", abs(mean - 0.5) <= 0.03 and held >= 17
    yield Row("pure noise, 150 x 20, 20 seeds", ours, "", "within 0.03 of 0.5; 17", met)

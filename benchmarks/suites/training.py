"""Training and prediction.

Speed is that of a whole nested search on the radmlbench table LNDb (173 rows, 105 features), in 5 outer and
5 inner folds and with the final fit. Our time also covers the checks, the intervals, the importances and the
baseline of size alone. `GridSearchCV` gets the same outer folds and candidates, and every core. Its inner
folds and its trees are other random draws, so the predictions agree closely and not exactly.

The tuned logistic pipeline is median imputation, z-scores and ridge logistic regression, with C chosen
from 1e-4 to 1e4 by inner cross-validation, scored on our folds. Of tuning it for AUC and for cross-entropy,
the better mean counts.

The noise has 300 features, 60 patients with three near-copies each and 25% positives.
Such a mean of 20 AUCs has a standard error of about 0.025. The bias of pooling the folds is measured more
closely as the pooled AUC less the mean AUC within folds, which on noise is 0.5 on average. Those rows and
the coverage use ridge logistic regression on all z-scored features. The interval is to hold the saved
model's AUC on 3,000 new cases, for 60 patients and one weak marker among 30 features.

The telemonitoring run keeps `motor_UPDRS`, a part of its target, among its features.
"""

import contextlib
import json
import runpy
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import voxlearn as vl
from benchmarks.data import DATA, brain_voxels, scan
from benchmarks.measure import Row, duration, race, run_command, timed
from benchmarks.simulated_studies import feature_table, marker_table
from voxlearn.algorithms.forests import Forest
from voxlearn.metrics import roc_auc
from voxlearn.preprocess import ComBat

TABLES = DATA / "tables"
PENALTIES = 10 ** np.arange(1.5, -3.6, -0.5)
ONE_PATH = {"model": "logistic", "scale": "zscore", "select": 999}


def quietly():
    return warnings.catch_warnings(action="ignore", category=vl.VoxlearnWarning)


def train(table, **settings):
    with quietly():
        return vl.train(table, **settings)


def logistic_search(grid, scoring="neg_log_loss", refit=True, **settings):
    from sklearn.feature_selection import SelectKBest
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV, StratifiedKFold
    from sklearn.pipeline import Pipeline
    from sklearn.preprocessing import StandardScaler

    steps = {
        "fill": SimpleImputer(strategy="median"),
        "scale": StandardScaler(),
        "select": SelectKBest(k="all") if "select__k" in grid else "passthrough",
        "model": LogisticRegression(max_iter=1000, **settings),
    }
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    return GridSearchCV(
        Pipeline(list(steps.items())), grid, scoring=scoring, refit=refit, cv=folds, n_jobs=-1
    )


def first_variant_unless_beaten(results):
    """voxlearn's rule, with the standard error taken over the inner folds."""
    scores = np.array([results[f"split{fold}_test_score"] for fold in range(5)]).T
    is_usual = [
        found["select__k"] == "all" and "Quantile" in repr(found["scale"]) for found in results["params"]
    ]
    best, usual = scores.mean(1).argmax(), np.where(is_usual, scores.mean(1), -np.inf).argmax()
    gains = scores[best] - scores[usual]
    return int(best if gains.mean() > 2 * gains.std(ddof=1) / np.sqrt(5) else usual)


def peer_scores(x, y, new, *, default):
    """Log-odds for `new` from the default search, or from the ridge path alone."""
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.metrics import log_loss, make_scorer
    from sklearn.preprocessing import QuantileTransformer, StandardScaler

    grid = {"model__C": 2 / PENALTIES / (0.8 * len(y))}
    if default:
        ranks = QuantileTransformer(n_quantiles=81, output_distribution="normal")
        grid |= {"scale": [ranks, StandardScaler()], "select__k": ["all", 64, 16, 4]}
    loss = make_scorer(
        lambda truth, chance: -log_loss(truth, chance, sample_weight=1 / np.bincount(truth)[truth]),
        response_method="predict_proba",
    )
    search = logistic_search(
        grid, loss, first_variant_unless_beaten if default else True, class_weight="balanced"
    )
    models = [search.fit(x, y).best_estimator_]
    if default:
        models.append(
            RandomForestClassifier(67, class_weight="balanced", min_samples_leaf=3, random_state=0)
        )  # 400 trees in all
    calibrated = [CalibratedClassifierCV(model, ensemble=False, n_jobs=-1).fit(x, y) for model in models]
    return np.mean([np.log(model.predict_proba(new).clip(1e-4)) @ [-1, 1] for model in calibrated], axis=0)


def nested(study, score):
    """The peer's held-out scores on a study's folds, a row for each repeat."""
    x, y = study.dataset.samples.x, study.dataset.samples.y
    scores = np.empty((len(study.design.repeats), len(y)))
    for repeat, splits in zip(scores, study.design.repeats, strict=True):
        for known, held_out in splits:
            repeat[held_out] = score(x[known], y[known], x[held_out])
    return scores


def search_race(work, default, **settings):
    table = vl.read_table(TABLES / "radmlbench" / "LNDb.csv.gz")
    ours = timed(lambda: train(table, target="Target", repeats=1, **settings))
    study, samples = ours.answer, ours.answer.dataset.samples

    def peer_search():
        peer_scores(samples.x, samples.y, samples.x, default=default)
        return nested(study, lambda *arrays: peer_scores(*arrays, default=default))[0]

    peer = timed(peer_search, warm=not default)
    agreement = study.predictions["score"].corr(pd.Series(peer.answer), method="spearman")
    aucs = study.metrics["auc"].value, roc_auc(samples.y, peer.answer)
    answers = f"AUC {aucs[0]:.3f} against {aucs[1]:.3f}; ranks correlate at {agreement:.2f}"
    return race(
        work,
        ours,
        "GridSearchCV",
        peer,
        target=3,
        agree=aucs[0] > aucs[1] - 0.03 and agreement > 0.9,
        answers=answers,
    )


def case_search_speed():
    yield search_race("nested search, one path of 11 penalties", False, **ONE_PATH)
    yield search_race("default nested search: 88 logistic candidates and a forest", True)


def case_combat():
    from neuroCombat import neuroCombat

    random, site = np.random.default_rng(0), np.arange(200) % 4
    x = random.normal(size=(200, 100_000)) * (1 + site[:, None] / 4) + random.normal(size=(4, 100_000))[site]
    table = pd.DataFrame(x).add_prefix("f").assign(site=site)
    ours = timed(lambda: ComBat().fit_transform(table))
    with contextlib.redirect_stdout(None):
        peer = timed(lambda: neuroCombat(x.T, table[["site"]], "site")["data"].T, warm=False)
    gap = np.abs(ours.answer.to_numpy() - peer.answer).max()
    work, answers = "ComBat, 200 rows of 100,000 features", f"values within {gap:.0e}"
    yield race(work, ours, "neuroCombat", peer, target=5, agree=gap < 1e-5, answers=answers)


def case_breast_ultrasound():
    with tempfile.TemporaryDirectory() as folder:
        outputs = ["-o", Path(folder, "m.vxl"), "--report", Path(folder, "r.html"), "--json"]
        cases = DATA / "breast_ultrasound" / "cases.csv"
        found = timed(lambda: run_command("train", cases, "--target", "label", *outputs), warm=False)
    auc = json.loads(found.answer)["metrics"]["auc"]
    ours = f"AUC {auc['value']:.3f} ({auc['low']:.3f} to {auc['high']:.3f}) in {duration(found.seconds)}"
    met = auc["value"] >= 0.87 and found.seconds < 60
    yield Row("breast ultrasound: the command, from images to report", ours, "", "0.87 in 60 s", met)


def case_radmlbench():
    names, aucs = [], []
    for path in sorted((TABLES / "radmlbench").glob("*.csv.gz")):
        study = train(path, target="Target")
        peers = []
        for scoring in ("roc_auc", "neg_log_loss"):
            search = logistic_search({"model__C": np.logspace(-4, 4, 9)}, scoring)
            scores = nested(study, lambda x, y, new, search=search: search.fit(x, y).decision_function(new))
            peers.append(np.mean([roc_auc(study.dataset.samples.y, repeat) for repeat in scores]))
        names.append(path.name.partition(".")[0])
        aucs.append([study.metrics["auc"].value, *peers])
    ours, *peers = np.transpose(aucs)
    peer = max(peers, key=np.mean)
    each = "; ".join(
        f"{name} {own:.2f} against {other:.2f}" for name, own, other in zip(names, ours, peer, strict=True)
    )
    rival = f"tuned logistic pipeline: {peer.mean():.3f}"
    yield Row(
        "six radmlbench tables, mean AUC",
        f"{ours.mean():.3f}",
        rival,
        "no lower",
        ours.mean() >= peer.mean(),
        each,
    )


def case_noise():
    example = runpy.run_path(Path(__file__).parents[2] / "examples" / "smote_outside_the_folds.py")
    tables = [example["noise"](seed) for seed in range(20)]
    aucs = [
        train(table, target="label", balance="smote", seed=seed).metrics["auc"]
        for seed, table in enumerate(tables)
    ]
    mean, held = np.mean([auc.value for auc in aucs]), sum(auc.low <= 0.5 <= auc.high for auc in aucs)
    ours = f"mean AUC {mean:.3f}; {held} intervals hold 0.5"
    leaky = f"SMOTE, then folds by row: {np.mean([example['leaky_auc'](table) for table in tables]):.3f}"
    yield Row(
        "pure noise with SMOTE, 20 seeds",
        ours,
        leaky,
        "0.45 to 0.55; 17",
        abs(mean - 0.5) <= 0.05 and held >= 17,
    )


def case_bias_of_pooling():
    sites = np.repeat(list("abcabc"), [18, 8, 4, 12, 22, 26])
    designs = {
        "8 positives in 5 folds": (42, 8, {"repeats": 1}),
        "three sites with 60%, 27% and 13% positives": (90, 30, {"site": "site"}),
    }
    for name, (rows, positives, settings) in designs.items():
        gaps = []
        for seed in range(100):
            table = marker_table(np.random.default_rng([seed, rows]), rows, positives, 10)
            study = train(table.assign(site=sites[:rows]), target="target", seed=seed, **ONE_PATH, **settings)
            within = [roc_auc(fold["target"], fold["score"]) for _, fold in study.predictions.groupby("fold")]
            gaps.append(study.metrics["auc"].value - np.mean(within))
        ours = f"{np.mean(gaps):+.3f}, standard error {np.std(gaps) / np.sqrt(len(gaps)):.3f}"
        yield Row(
            f"bias of the pooled AUC on noise, {name}", ours, "", "within 0.02", abs(np.mean(gaps)) < 0.02
        )


def case_coverage():
    runs = []
    for seed in range(100):
        rng = np.random.default_rng([seed, 60])
        old, new = (marker_table(rng, rows, rows // 3, 30, effect=1) for rows in (60, 3000))
        study = train(old, target="target", seed=seed, **ONE_PATH)
        with quietly():
            truth, auc = (
                roc_auc(new["target"], study.model.predict(new)["probability_1"]),
                study.metrics["auc"],
            )
        runs.append([auc.low <= truth <= auc.high, auc.value, truth])
    held, estimate, truth = np.mean(runs, axis=0)
    answers = f"mean AUC {estimate:.3f}; on new cases {truth:.3f}"
    yield Row(
        "coverage of the cross-validated AUC, 100 studies",
        f"{held:.0%}",
        "",
        "90% or more",
        held >= 0.9,
        answers,
    )


def case_shapes():
    shapes = [(50, 5, 2), (200, 100, 2), (200, 10_000, 2), (50_000, 20, 2), (2000, 200, 0), (2000, 30, 20)]
    runs = [(*shape, None) for shape in shapes] + [(200, 1000, 2, "lasso"), (2000, 30, 2, "neighbours")]
    for rows, features, classes, model in runs:
        found = timed(
            partial(train, feature_table(rows, features, classes), target="target", model=model),
            warm=False,
            budget=0,
        )
        kind = f"{classes} classes" if classes else "regression"
        work = f"`train`, {model or 'defaults'}: {rows:,} rows, {features:,} features, {kind}"
        yield Row(
            work,
            duration(found.seconds),
            "",
            "under 60 s",
            found.seconds < 60,
            found.answer.headline().partition(" on ")[0],
        )


def case_prediction():
    from sklearn.ensemble import RandomForestClassifier, VotingClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    old, new = feature_table(200, 100), feature_table(50_000, 100, seed=1)
    model = train(old, target="target", folds=2, repeats=1).model
    members = {
        "ridge": LogisticRegression(C=0.01),
        "forest": RandomForestClassifier(200, min_samples_leaf=3, random_state=0),
    }
    peer = make_pipeline(StandardScaler(), VotingClassifier(list(members.items()), voting="soft"))
    peer.fit(old.drop(columns="target"), old["target"])
    truth, new = new["target"], new.drop(columns="target")
    with quietly():
        aucs = (
            roc_auc(truth, model.predict(new)["probability_1"]),
            roc_auc(truth, peer.predict_proba(new)[:, 1]),
        )
        answers = "AUC on new rows {:.3f} against {:.3f}".format(*aucs)
        for rows in (1, 50_000):
            ours, theirs = (
                timed(partial(call, new[:rows]), budget=0.5) for call in (model.predict, peer.predict_proba)
            )
            work = f"`predict`, {rows:,} by 100 features"
            yield race(
                work,
                ours,
                "a like scikit-learn pipeline",
                theirs,
                agree=aucs[0] > aucs[1] - 0.01,
                answers=answers,
            )


def case_public_tables():
    """Each with the range that its figure should lie in."""
    runs = [
        ("parkinsons_voice", {"target": "status", "model": "forest"}, "auc", (0.7, 0.84)),
        ("acdc_features", {"target": "GROUP"}, "accuracy", (0.2, 1)),
        ("uci_heart", {"target": "num", "site": "site"}, "auc", (0.5, 1)),
        ("parkinsons_telemonitoring", {"target": "total_UPDRS", "patient": "subject#"}, "r2", (0, 1)),
    ]
    for name, settings, figure, (low, high) in runs:
        path = next((TABLES / name).glob("*.csv"))
        found = timed(lambda path=path, settings=settings: train(path, **settings), warm=False)
        estimate = found.answer.metrics[figure]
        work = f"{name}: {', '.join(f'`--{option} {value}`' for option, value in settings.items())}"
        target = "above chance" if high == 1 else "about 0.77, by subject"
        yield Row(
            work,
            f"{figure} {estimate} in {duration(found.seconds)}",
            "",
            target,
            low < estimate.value <= high,
        )


def case_forest_prediction():
    from sklearn.ensemble import RandomForestClassifier

    voxels, labels = brain_voxels().astype(np.float32), scan("labels").data[scan("mask").data > 0]
    marked = np.random.default_rng(0).choice(len(voxels), 5000, replace=False)
    fitted = RandomForestClassifier(100, random_state=0, n_jobs=-1).fit(voxels[marked], labels[marked])
    forest, channels = Forest.from_trees(fitted.estimators_), np.ascontiguousarray(voxels.T)
    ours, peer = (
        timed(lambda: forest.predict(channels)),
        timed(lambda: fitted.predict_proba(voxels), warm=False),
    )
    gap = np.abs(ours.answer.T - peer.answer).max()
    answers = f"probabilities differ by {gap:.0e} at most"
    yield race(
        "100 trees on 1.9M voxels of 3 channels",
        ours,
        "scikit-learn",
        peer,
        target=2,
        agree=gap < 1e-12,
        answers=answers,
    )

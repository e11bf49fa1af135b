"""The pictures of the manual's pages on tables: training, survival, sites, evaluation and clustering."""

import functools

import numpy as np
import pandas as pd
from saving import DATA, draw, save_report
from sklearn.datasets import load_breast_cancer, make_blobs

import voxlearn as vl
from voxlearn.training.study import Study

BREASTS = DATA / "breast_ultrasound" / "cases.csv"
FEATURES = ["mean radius", "mean texture", "mean concavity", "mean smoothness"]  # few enough for a picture


def section(title: str) -> str:
    return f"section:has(h2:text-is('{title}'))"


def plot(caption: str) -> str:
    return f".plot:has-text('{caption}')"


@functools.cache
def breast_study() -> Study:
    return vl.train(BREASTS, target="label")


def nuclei() -> pd.DataFrame:
    """The size, shape and texture of cell nuclei in 569 breast aspirates."""
    data = load_breast_cancer(as_frame=True)
    return data.data.assign(diagnosis=data.target_names[data.target])


def train() -> None:
    save_report(breast_study(), "train.png", "h1", section("Estimate"))


def nomogram() -> None:
    features = breast_study().dataset.table
    study = vl.train(features, target="label", model="logistic", scale="zscore", select=4)
    save_report(study, "train-nomogram.png", plot("Nomogram"))


def evaluate() -> None:
    first_repeat = breast_study().predictions.query("repeat == 1")
    table = first_repeat.rename(columns={"probability_malignant": "model"})[["patient", "label", "model"]]
    table = table.merge(pd.read_csv(BREASTS)[["patient", "birads"]])
    result = vl.evaluate(table, target="label", score=["model", "birads"])
    save_report(result, "evaluate.png", plot("ROC curve"), plot("Precision against"), plot("Calibration"))


def survival() -> None:
    """Three of ten features raise the hazard, and follow-up ends after one to five years."""
    random = np.random.default_rng(0)
    features = random.normal(size=(300, 10))
    death = random.exponential(45 * np.exp(-features[:, :3] @ [0.7, 0.5, 0.3]))
    last_contact = random.uniform(12, 60, len(death))
    table = pd.DataFrame(features).add_prefix("feature_")
    table = table.assign(months=np.minimum(death, last_contact), died=death <= last_contact)
    study = vl.train(table, target="months", event="died", horizon=24)
    save_report(study, "survival.png", plot("Kaplan-Meier curves"), plot("Calibration"))


def sites() -> None:
    """The hospitals differ in their scanners and in their prevalence. No feature depends on the disease."""
    random = np.random.default_rng(0)
    hospital = np.arange(300) % 3
    features = random.normal(size=(300, 10)) + random.normal(size=(3, 10))[hospital]
    ill = random.random(300) < np.array([0.15, 0.5, 0.85])[hospital]
    table = pd.DataFrame(features).add_prefix("feature_").assign(hospital=hospital, ill=ill)
    table.to_csv("cohort.csv", index=False)
    study = vl.train("cohort.csv", target="ill")
    save_report(study, "sites.png", "h1", "text=better than chance", width=800)


def cluster() -> None:
    result = vl.find_clusters(nuclei(), label="diagnosis")
    save_report(result, "cluster.png", ".plot >> nth=0", ".plot >> nth=1")


def som() -> None:
    result = vl.find_clusters(nuclei(), method="som", columns=FEATURES, clusters=2, topology="hexagonal")
    save_report(result, "som.png", section("The map") + " .blocks")


def mean_shift() -> None:
    points, _ = make_blobs(
        [900, 300, 300], centers=[(0, 0), (6, 2), (-5, 4)], cluster_std=[1.5, 0.6, 0.8], random_state=0
    )
    result = vl.find_clusters(pd.DataFrame(points, columns=["x", "y"]), method="meanshift")
    save_report(result, "mean-shift.png", ".plot", width=700)


if __name__ == "__main__":
    draw(train, nomogram, evaluate, survival, sites, cluster, som, mean_shift)

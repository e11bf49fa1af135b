"""From a confusion matrix, by way of the ROC curve, to a threshold and an honest figure for it.

Run `python examples/choosing_a_threshold.py`. It writes threshold.html. The patients are simulated.
"""

import numpy as np
import pandas as pd

import voxlearn as vl
from voxlearn import metrics


def simulate(count, seed):
    """One patient in five is ill, and has on average a higher marker."""
    rng = np.random.default_rng(seed)
    ill = rng.random(count) < 0.2
    return pd.DataFrame({"ill": ill, "marker": rng.normal(10 + 3 * ill, 2)})


def show(title, patients, threshold):
    figures = metrics.classification_metrics(patients.ill, patients.marker >= threshold)
    print(f"   {title:26} {threshold:5.2f}  sensitivity {figures['sensitivity']}", end="")
    print(f"  specificity {figures['specificity']}")


study, later = simulate(150, seed=0), simulate(5000, seed=1)

print("1. A threshold turns the marker into a diagnosis. Take 14:")
(tn, fp), (fn, tp) = metrics.confusion_matrix(study.ill, study.marker >= 14)
print(f"   {tp} true positives, {fn} false negatives, {fp} false positives, {tn} true negatives.")
print(f"   Accuracy is {(tp + tn) / len(study):.0%}, yet {fn / (tp + fn):.0%} of the ill are missed.")

print("\n2. The ROC curve holds every threshold. Finding more of the ill costs more false alarms:")
false_alarms, found, thresholds = metrics.roc_curve(study.ill, study.marker)
for point in np.searchsorted(found, [0.25, 0.5, 0.75, 1]):
    print(
        f"   from {thresholds[point]:5.2f}: {found[point]:4.0%} found, {false_alarms[point]:.0%} false alarms"
    )
print(f"   The area under it is {metrics.auc_interval(study.ill, study.marker)}.")

print("\n3. Which threshold is best depends on what mistakes cost:")
rules = {
    "Youden's index": {},
    "specificity of 95% or more": {"specificity": 0.95},
    "a miss costs 2 alarms": {"costs": (1, 2)},
}
chosen = {title: metrics.choose_threshold(study.ill, study.marker, **rule) for title, rule in rules.items()}
for title, threshold in chosen.items():
    show(title, study, threshold)

print("\n4. Those figures are optimistic: the same patients chose the thresholds. On later patients:")
for title, threshold in chosen.items():
    show(title, later, threshold)

result = vl.evaluate(later, target="ill", score="marker", threshold=chosen["Youden's index"])
vl.write_report(result, "threshold.html")
print("\nWrote threshold.html")

"""What SMOTE outside the folds does to an estimate.

The data are pure noise, so an honest AUC is 0.5. Run it as: python examples/smote_outside_the_folds.py
"""

import numpy as np
import pandas as pd
from imblearn.over_sampling import SMOTE
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score

import voxlearn as vl


def noise(seed=0, patients=60, copies=3, features=300):
    """Random features and labels, a quarter of them positive, with near-copies of each patient's row."""
    random = np.random.default_rng(seed)
    patient = np.repeat(np.arange(patients), copies)
    values = random.normal(size=(patients, features))[patient]
    values += random.normal(0, 0.1, values.shape)
    label = random.permutation(np.arange(patients) % 4 == 0)[patient].astype(int)
    return pd.DataFrame(values).add_prefix("feature_").assign(patient=patient, label=label)


def leaky_auc(table):
    """The wrong order: synthetic rows are made first, so test rows have relatives in the training folds."""
    x, y = SMOTE(random_state=0).fit_resample(table.filter(like="feature_").to_numpy(), table["label"])
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    return cross_val_score(LogisticRegression(), x, y, cv=folds, scoring="roc_auc").mean()


def honest_auc(table):
    return vl.train(table, target="label", balance="smote", model="logistic", repeats=1).metrics["auc"]


if __name__ == "__main__":
    for title, table in {"One row": noise(patients=120, copies=1), "Three near-copies": noise()}.items():
        print(f"{title} per patient")
        print(f"  SMOTE, then cross-validation: AUC {leaky_auc(table):.3f}")
        print(f"  SMOTE inside each fold:       AUC {honest_auc(table)}")

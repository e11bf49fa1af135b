"""Why one case got its score: each feature's part in how it differs from that of a typical case.

The parts are Shapley values against a case with every feature at its training median (Sundararajan and Najmi,
ICML 2020). They are exact for a linear model. For others they are means over random orders of the features
(Strumbelj and Kononenko, KAIS 41, 2014), and still add up exactly.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from voxlearn.algorithms.arrays import Floats
from voxlearn.datasets.fold_steps import apply_steps, kept_columns
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.results import Row
from voxlearn.runtime.threads import blocks, serial_blas
from voxlearn.tables.origin import table_name
from voxlearn.training.predictors import Linear, Predictor
from voxlearn.training.trained_model import Ensemble, TrainedModel

_ORDERS = (2, 64)  # the fewest and the most; each is also taken backwards
_VALUES_AT_ONCE = 2**22


@dataclass(frozen=True)
class Explanation:
    case: str
    unit: str
    typical: Row
    """What the model predicts for a case with every feature at its training median."""
    own: Row
    features: list[Row]
    """Each feature's value and its `contribution`, the largest first."""


def explain_case(model: TrainedModel, table: pd.DataFrame, case: object) -> Explanation:
    """For the row that has `case` as an id. The other rows serve only to harmonise a new site."""
    features, outcome = model.schema.features, model.outcome
    row = _row_of(model, table, str(case))
    rows = replace(model.schema, patient=None, size=None).read(table)
    own = rows.take(np.array([row]))
    rows = rows.followed_by(replace(own, x=np.full(own.x.shape, np.nan), sites=np.array([""])))
    parts = np.zeros((len(model.members[0].calibration.offsets), len(features.names)))
    for member in model.members:
        x = apply_steps(member.steps, rows).x
        sources = features.sources()[kept_columns(member.steps, rows.x.shape[1])]
        with serial_blas:
            shares = _shapley_values(member.predictor, x[row], x[-1]) * member.calibration.slope
        np.add.at(parts.T, sources, shares / len(model.members))
    columns = {
        name.replace("coefficient", "contribution"): values
        for name, values in outcome.coefficients(parts).items()
    }
    values = features.columns(table).iloc[row].astype(object)
    values = values.where(values.notna(), None)
    lines = [
        {"feature": features.names[place], "value": values.iloc[place]}
        | {name: float(column[place]) for name, column in columns.items()}
        for place in np.argsort(-np.abs([*columns.values()]).max(0), kind="stable")
    ]
    outputs = Ensemble(model.members, outcome).outputs(rows)[[-1, row]]
    typical, predicted = pd.DataFrame(outcome.columns(outcome.decide(outputs), outputs)).to_dict("records")
    return Explanation(str(case), outcome.score_unit, typical, predicted, lines)


def _row_of(model: TrainedModel, table: pd.DataFrame, case: str) -> int:
    ids = replace(model.schema, pooling=None).ids(table)
    rows = np.flatnonzero((ids.astype(str) == case).any(axis=1))
    if len(rows) != 1:
        raise InputError(
            f"`explain=` needs one row's id, and {len(rows)} rows of {table_name(table)} have {case!r} in "
            f"{' or '.join(map(repr, ids))}. Give another id, or a table of that row alone."
        )
    return int(rows[0])


def _shapley_values(predictor: Predictor, own: Floats, typical: Floats) -> Floats:
    """Shaped (features, scores). The features take the case's own values one after another."""
    if isinstance(predictor, Linear):
        return (predictor.coefficients * (own - typical)).T
    random, count = np.random.default_rng(0), len(own)
    orders = [random.permutation(count) for _ in range(np.clip(_VALUES_AT_ONCE // count**2, *_ORDERS))]
    gains = []
    for turns in (*orders, *(count - 1 - order for order in orders)):
        scores = [
            predictor.scores(np.where(turns < np.arange(start, stop)[:, None], own, typical))
            for start, stop in blocks(count + 1, _VALUES_AT_ONCE // count + 1)
        ]
        gains.append(np.diff(np.concatenate(scores), axis=0)[turns])
    return np.mean(gains, axis=0)

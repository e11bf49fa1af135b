"""Dropping features that are unreliable or redundant, by a fold's training rows alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Self

import numpy as np
import pandas as pd

from voxlearn.algorithms.arrays import Floats, Indices
from voxlearn.algorithms.radiomics.reader_variation import intraclass_correlations
from voxlearn.datasets.dataset import Dataset
from voxlearn.datasets.fold_steps import KeepColumns
from voxlearn.datasets.measured_scans import Outlines
from voxlearn.datasets.outcome import Outcome
from voxlearn.datasets.patient_rows import LabelledRows
from voxlearn.runtime.errors import InputError, LimitError
from voxlearn.runtime.threads import blocks
from voxlearn.tables.columns import find_column
from voxlearn.tables.origin import table_name

_MOST_CORRELATED = 50_000
_FEATURES_AT_ONCE = 256
_ROUNDING = 1e-5  # of correlations in single precision, which halves the time of all their pairs
_USUAL_PERTURBATIONS = 3  # each costs one more measuring of the cohort


@dataclass(frozen=True)
class Screening:
    """Which features are dropped inside each fold, before any model sees them.

    Parameters
    ----------
    min_icc
        Keep only the image features whose ICC between outlines is at least this, such as 0.75.
    second_mask
        For `min_icc=`: the case list's column of a second reader's masks. By default `second_mask`, if
        there is one.
    perturb
        For `min_icc=`: how many randomly shifted outlines to measure. By default 3, without second masks.
    max_correlation
        Of features whose rank correlation is above this, such as 0.9, keep only the one most associated with
        the target.
    """

    min_icc: float | None = None
    second_mask: str | None = None
    perturb: int = 0
    max_correlation: float | None = None

    def __post_init__(self) -> None:
        for name in ("min_icc", "max_correlation"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and 0 < float(value) <= 1):
                raise InputError(f"`{name}=` must be above 0 and at most 1, such as 0.9; got {value!r}.")
        if self.min_icc is None and (self.second_mask or self.perturb):
            raise InputError("`second_mask=` and `perturb=` give the ICC for `min_icc=`. Add that.")

    def for_table(self, table: pd.DataFrame) -> Self:
        """With the source of the ICC settled."""
        if self.min_icc is None or self.second_mask or self.perturb:
            return self
        if column := find_column(table, "second_mask"):
            return replace(self, second_mask=column)
        return replace(self, perturb=_USUAL_PERTURBATIONS)

    def check_width(self, feature_count: int) -> None:
        if self.max_correlation and feature_count > _MOST_CORRELATED:
            raise LimitError(
                f"`max_correlation=` compares all pairs of features, and takes at most {_MOST_CORRELATED:,}; "
                f"there are {feature_count:,}. Leave it out, or choose fewer features."
            )

    def outlines(self, seed: int) -> Outlines:
        return Outlines(self.second_mask, self.perturb, seed)

    def describe(self) -> str:
        """For the methods paragraph."""
        sentences = []
        if self.min_icc:
            kind = "ICC(2,1) between two readers' outlines"
            if self.perturb:
                kind = f"ICC(1,1) over the outline and {self.perturb} random perturbations of it"
            sentences.append(f"Image features were kept if their {kind} was at least {self.min_icc:g}.")
        if self.max_correlation:
            sentences.append(
                "In order of their association with the outcome, features were dropped if their Spearman "
                f"correlation with one already kept exceeded {self.max_correlation:g} in magnitude."
            )
        return " ".join(sentences)


@dataclass(frozen=True, eq=False)
class ReliableFeatures:
    """Fits the step that keeps the features of a high ICC. Those that no image gave are always kept."""

    screening: Screening
    ratings: Floats
    """Shaped (samples, measured columns, outlines)."""
    measured: Indices
    patients: Indices
    """Each sample's. Folds hold whole patients, so these say which ratings a fold may see."""

    @classmethod
    def of(cls, screening: Screening, dataset: Dataset, names: Sequence[str]) -> Self:
        """For the samples with only the features `names`."""
        further, features = dataset.measured.further_readings, dataset.schema.features
        if further is None or not (dataset.measured.measuring and dataset.measured.measuring.masked):
            raise InputError(
                f"`min_icc=` measures further outlines, and {table_name(dataset.table)} is not a list of "
                "images and masks that is still to be measured. Give that list."
            )
        columns = dataset.columns_of(names)
        places = pd.Index(dataset.measured.features).get_indexer(features.names)[features.sources()[columns]]
        measured = np.flatnonzero(places >= 0)
        own = dataset.samples.x[:, columns[measured]]
        ratings = np.dstack([own, further[dataset.labelled][:, places[measured]]])
        return cls(screening, ratings, measured, dataset.samples.patients)

    def __call__(self, training: LabelledRows) -> KeepColumns:
        ratings, least = self.ratings[np.isin(self.patients, training.patients)], self.screening.min_icc or 0
        iccs = intraclass_correlations(ratings, same_readers=not self.screening.perturb)
        if iccs.size and np.isnan(iccs).all():
            raise InputError("A training fold has too few regions with two outlines for an ICC. Add some.")
        if iccs.size and np.nanmax(iccs) < least:
            raise InputError(
                f"In a training fold no feature reaches `min_icc={least:g}`: the highest ICC is "
                f"{np.nanmax(iccs):.3f}. Lower it, or check the outlines."
            )
        return KeepColumns(np.delete(np.arange(training.x.shape[1]), self.measured[~(iccs >= least)]))


def keep_uncorrelated(training: LabelledRows, outcome: Outcome, limit: float) -> KeepColumns:
    """From the strongest feature down, drop all weaker ones that repeat it. No column is constant."""
    from scipy.stats import rankdata

    order = strongest_first(training, outcome)
    ranks = rankdata(training.x.T[order], axis=1)
    ranks -= ranks.mean(1, keepdims=True)
    ranks /= np.linalg.norm(ranks, axis=1, keepdims=True)
    ranks, limit = ranks.astype(np.float32), limit + _ROUNDING
    kept = np.ones(len(order), bool)
    for start, stop in blocks(len(order), _FEATURES_AT_ONCE):
        own, stronger = ranks[start:stop], ranks[:start][kept[:start]]
        correlations = own @ stronger.T
        kept[start:stop] = np.abs(correlations, out=correlations).max(axis=1, initial=0) <= limit
        are_distinct = np.abs(own @ own.T) <= limit
        for place in range(len(own)):
            if kept[start + place]:
                kept[start + place + 1 : stop] &= are_distinct[place, place + 1 :]
    return KeepColumns(np.sort(order[kept]))


def strongest_first(training: LabelledRows, outcome: Outcome) -> Indices:
    """The columns by their association with the outcome."""
    strengths = outcome.strengths(training.x, training.y)
    # Rounded, so that a change of units cannot reorder features that are equally strong.
    return np.argsort(-np.round(strengths / (strengths.max(initial=0) or 1), 10), kind="stable")

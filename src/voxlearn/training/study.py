"""What `train` returns: as tables, as JSON and in words."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from voxlearn.datasets.dataset import Dataset
from voxlearn.datasets.outcome import Metrics, Outcome, Predictions
from voxlearn.evaluation.evaluation_result import Evaluation, as_text, metric_label
from voxlearn.evaluation.size_baseline import Baseline
from voxlearn.metrics.intervals import Estimate
from voxlearn.runtime.messages import gather_messages, warn
from voxlearn.runtime.outputs import PathLike
from voxlearn.runtime.results import Result, Row
from voxlearn.training.formula import Formula
from voxlearn.training.holdout import Holdout, count_scoring
from voxlearn.training.methods_paragraph import describe_methods
from voxlearn.training.out_of_fold import Validation
from voxlearn.training.outer_folds import Design
from voxlearn.training.search_space import SearchSpace
from voxlearn.training.site_checks import SiteEffects
from voxlearn.training.trained_model import TrainedModel

_SHOWN_FEATURES = 20


@dataclass(frozen=True)
class Source:
    """A model that had only one kind of feature, or the one that had all."""

    metrics: Metrics
    predictions: Predictions[Outcome]
    gain: Estimate | None
    """The combined model's AUC, R² or C-index less this one's, on the same folds."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Study(Result):
    """A model fitted to all rows, and the nested cross-validation of the way that it was made.

    Attributes
    ----------
    model
        It has `predict(table)`, `save(path)` and `coefficients()`.
    metrics, chance
        The cross-validated `Estimate` for each metric's name, and the value for a model without features.
    predictions
        The out-of-fold predictions: every case once per `repeat`, with its `fold` and its truth.
    evaluation
        Their `Evaluation`, with the pitfall checks.
    importance, stability
        A row for each feature, the most important first; and how well the folds agree on the leading ones.
    sources
        With `columns`, the `metrics` of the clinical, image and combined models.
    baseline, sites
        What size alone achieves; and how well the features tell the site, and the site the outcome.
    unharmonised
        With `harmonise`, the `metrics` without it.
    formula
        If the model is linear, its `rows()` in the features' own units and the `instructions()` for them.
    holdout
        With `test`, its `metrics` and `predictions`.
    methods
        A paragraph that says what was done, for a paper.
    failures
        Why each case that could not be measured was left out.
    """

    kind = "training"

    model: TrainedModel
    evaluation: Evaluation
    validation: Validation
    design: Design
    space: SearchSpace
    chance: Mapping[str, float]
    sources: Mapping[str, Source]
    sites: SiteEffects | None
    unharmonised: Source | None
    importance: list[Row]
    stability: float
    holdout: Holdout | None = None
    failures: Mapping[str, str]
    source: str

    @property
    def metrics(self) -> Mapping[str, Estimate]:
        return self.evaluation.metrics

    @property
    def main_metric(self) -> str:
        outcome = self.model.outcome
        return outcome.concordance_metric if self.sites else outcome.main_metrics[0]

    @property
    def baseline(self) -> Baseline | None:
        return self.evaluation.baseline

    @property
    def formula(self) -> Formula | None:
        return Formula.of(self.model)

    @property
    def events(self) -> int:
        """The patients of the rarest class, those with an event, or for a quantity all."""
        samples = self.dataset.samples
        truths = np.unique(samples.y, return_inverse=True)[1]
        firsts = np.unique([samples.patients, truths], axis=1, return_index=True)[1]
        return min(self.model.outcome.event_count(samples.y[firsts]), self.dataset.patient_count)

    @property
    def events_per_feature(self) -> float:
        return self.events / self.dataset.samples.x.shape[1]

    @property
    def predictions(self) -> pd.DataFrame:
        return self.validation.table()

    @property
    def dataset(self) -> Dataset:
        return self.validation.dataset

    @property
    def methods(self) -> str:
        sentences = describe_methods(self.model, self.dataset, self.design, self.space) + _results(self)
        software = f"voxlearn {version('voxlearn')} and scikit-learn {version('scikit-learn')}"
        sentences.append(f"The analysis used {software}, with seed {self.settings['seed']}.")
        return " ".join(sentences)

    def save(self, path: PathLike) -> Self:
        """Save the model, and count the hold-out set's use in its folder. Returns the study so counted."""
        with gather_messages() as messages:
            self.model.save(path)
            if not self.holdout:
                return self.with_messages(messages)
            count = count_scoring(Path(path).parent, self.holdout.fingerprint)
            if count > 1:
                warn(
                    f"This hold-out set has now been scored {count} times in this folder, so the model may "
                    "be tuned to it. Its figures are no longer an independent test."
                )
        return replace(self, holdout=replace(self.holdout, times_scored=count)).with_messages(messages)

    def rows(self) -> list[Row]:
        return [row | {"chance": self.chance[row["metric"]]} for row in self.evaluation.rows()]

    def tables(self) -> list[list[Row]]:
        evaluation = self.evaluation
        return [
            self.main_rows(),
            evaluation.baseline_rows(),
            self.source_rows(),
            evaluation.subgroup_rows(),
            self.model_rows(),
        ]

    def summary(self) -> dict[str, Any]:
        plain, formula = self.unharmonised, self.formula
        return {
            **self.evaluation.summary(),
            "rows": len(self.dataset.labelled),
            "patients": self.dataset.patient_count,
            "features": self.model.schema.features.names,
            "validation": self.design.description,
            "interval_widening": self.validation.widening,
            "auc_of_probabilities": self.validation.auc_of_probabilities(),
            "chance": self.chance,
            "model": {member.name: member.settings for member in self.model.members},
            "holds_training_rows": self.model.holds_training_rows,
            "threshold": self.model.outcome.threshold,
            "sources": {
                name: {"metrics": source.metrics, "gain": source.gain}
                for name, source in self.sources.items()
            },
            "sites": self.sites,
            "unharmonised": plain and {"metrics": plain.metrics, "gain": plain.gain},
            "formula": formula and formula.rows(),
            "events_per_feature": self.events_per_feature,
            "importance": self.importance[:_SHOWN_FEATURES],
            "stability": self.stability,
            "test": self.holdout and self.holdout.summary(),
            "failures": self.failures,
            "methods": self.methods,
        }

    def headline(self) -> str:
        """The estimate in a sentence, with both counts."""
        unit = " per patient" if self.model.schema.pooling else ""
        return (
            f"{self.evaluation.figure(self.main_metric)}{unit} on {len(self.dataset.labelled):,} rows from "
            f"{self.dataset.patient_count:,} patients, by nested {self.design.description}."
        )

    def main_rows(self) -> list[Row]:
        """The main metrics beside chance and any hold-out set."""
        rows = []
        shown = [each for name in self.model.outcome.main_metrics for each in (name, f"{name}_pooled")]
        for name in filter(self.metrics.__contains__, shown):
            chance = self.chance[name]
            row = {
                "metric": metric_label(name) + (", within sites" if f"{name}_pooled" in self.metrics else ""),
                "cross-validated (95% interval)": str(self.metrics[name]),
                "chance": f"{chance:z.3f}" if name.startswith("r2") else str(Estimate(chance)),
            }
            if self.unharmonised:
                row["without ComBat"] = str(self.unharmonised.metrics[name])
            if self.holdout:
                row["hold-out"] = str(self.holdout.metrics.get(name, ""))
            rows.append(row)
        return rows

    def source_rows(self) -> list[Row]:
        rows = []
        for name, source in self.sources.items():
            row = {"features": name, **as_text(source.metrics, self.model.outcome.source_metrics)}
            gained = metric_label(self.model.outcome.concordance_metric)
            row[f"{gained} gained by combining"] = source.gain and str(source.gain)
            rows.append(row)
        return rows

    def model_rows(self) -> list[Row]:
        """Each candidate: how often the folds kept it, and its settings in the saved model."""
        folds = self.validation.folds
        kept = Counter(name for fold in folds for name in fold.members)
        saved = {member.name: member.settings for member in self.model.members}
        return [
            {
                "model": learner.name,
                "kept in": f"{kept[learner.name]} of {len(folds)} folds",
                "in the saved model": saved.get(learner.name, "not kept"),
            }
            for learner in self.space.learners
        ]


def _results(study: Study) -> list[str]:
    name = study.main_metric
    repeats = " and averaged over the repeats" if len(study.design.repeats) > 1 else ""
    sentences = [
        f"Metrics were computed from the pooled out-of-fold predictions{repeats}. Their 95% intervals take "
        f"patients as units, and were widened {study.validation.widening:.2f} times for the dependence "
        "between folds.",
        f"The cross-validated {metric_label(name)} was {study.metrics[name]}.",
    ]
    if study.sites:
        sentences.append(
            f"That figure compares only cases of the same site; pooled over the sites it was "
            f"{study.metrics[f'{name}_pooled']}."
        )
    if (plain := study.validation.auc_of_probabilities()) is not None:
        sentences.append(
            "For the AUC, each fold's log-odds were centred on its training prevalence and scaled to a "
            f"common standard deviation; the probabilities of all cases gave an AUC of {plain:.3f}."
        )
    if study.unharmonised:
        sentences.append(f"Without ComBat the {metric_label(name)} was {study.unharmonised.metrics[name]}.")
    if size := study.baseline:
        sentences.append(
            f"On the same folds, a linear model of '{size.column}' alone gave {metric_label(size.metric)} "
            f"{size.estimate}; the paired difference was {size.gain}, p = {size.p_value:.2g}."
        )
    if holdout := study.holdout:
        times = "once" if holdout.times_scored == 1 else f"{holdout.times_scored} times during development"
        sentences.append(
            f"On a hold-out set of {holdout.row_count:,} rows from {holdout.patient_count:,} other patients, "
            f"which was scored {times}, the {metric_label(name)} was {holdout.metrics[name]}."
        )
    return sentences

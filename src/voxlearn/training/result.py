"""What `train` returns."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import pandas as pd

from voxlearn.datasets.dataset import Dataset
from voxlearn.datasets.design import Design
from voxlearn.evaluation.predictions import Metrics, Predictions
from voxlearn.evaluation.result import Evaluation, as_text, metric_label
from voxlearn.metrics.intervals import Estimate
from voxlearn.runtime.messages import gather_messages, warn
from voxlearn.runtime.outputs import PathLike
from voxlearn.runtime.results import Result, Row
from voxlearn.training.holdout import Holdout, count_scoring
from voxlearn.training.learning.recipe import Recipe
from voxlearn.training.methods_text import methods_paragraph
from voxlearn.training.trained_model import TrainedModel
from voxlearn.training.validation import Validation

_MAIN_FOR_CLASSES = ("auc", "accuracy", "balanced_accuracy", "sensitivity", "specificity", "brier")
_MAIN_FOR_QUANTITIES = ("mae", "rmse", "r2")
_SHOWN_FEATURES = 20


@dataclass(frozen=True)
class Source:
    """A model that had only one kind of feature, or the one that had all."""

    metrics: Metrics
    predictions: Predictions
    gain: Estimate | None
    """The combined model's AUC less this one's, on the same folds."""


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
    recipe: Recipe
    chance: Mapping[str, float]
    sources: Mapping[str, Source]
    importance: list[Row]
    stability: float
    holdout: Holdout | None
    failures: Mapping[str, str]
    source: str

    @property
    def metrics(self) -> Mapping[str, Estimate]:
        return self.evaluation.metrics

    @property
    def main_metric(self) -> str:
        return "auc" if "auc" in self.metrics else "mae"

    @property
    def predictions(self) -> pd.DataFrame:
        return self.validation.table()

    @property
    def dataset(self) -> Dataset:
        return self.validation.dataset

    @property
    def methods(self) -> str:
        return methods_paragraph(self)

    def save(self, path: PathLike) -> Self:
        """Save the model, and count the hold-out set's use in its folder. Returns the study so counted."""
        with gather_messages() as messages:
            self.model.save(path)
            if not self.holdout:
                return self.with_messages(messages)
            count = count_scoring(Path(path).parent, self.holdout.fingerprint)
            if count > 1:
                warn(
                    f"This hold-out set has now been scored {count} times beside this output, so it has been "
                    "tuned to. Its figures are no longer an independent test."
                )
        return replace(self, holdout=replace(self.holdout, times_scored=count)).with_messages(messages)

    def rows(self) -> list[Row]:
        return [row | {"chance": self.chance[row["metric"]]} for row in self.evaluation.rows()]

    def tables(self) -> list[list[Row]]:
        return [self.main_rows(), self.source_rows(), self.evaluation.subgroup_rows(), self.model_rows()]

    def summary(self) -> dict[str, Any]:
        ensemble, holdout = self.model.ensemble, self.holdout
        return {
            **self.evaluation.summary(),
            "rows": len(self.dataset.labelled),
            "patients": self.dataset.patient_count,
            "features": self.model.layout.inputs.names,
            "validation": self.design.description,
            "interval_widening": self.validation.widening,
            "auc_of_probabilities": self.validation.auc_of_probabilities(),
            "chance": self.chance,
            "model": {member.name: member.settings for member in ensemble.members},
            "holds_training_rows": self.model.holds_training_rows,
            "threshold": ensemble.threshold,
            "sources": {
                name: {"metrics": source.metrics, "gain": source.gain}
                for name, source in self.sources.items()
            },
            "importance": self.importance[:_SHOWN_FEATURES],
            "stability": self.stability,
            "test": holdout and holdout.summary(),
            "failures": self.failures,
            "methods": self.methods,
        }

    def headline(self) -> str:
        """The estimate in a sentence, with both counts."""
        name = self.main_metric
        unit = " per patient" if self.model.layout.pooling else ""
        return (
            f"{metric_label(name)} {self.metrics[name]}{unit} on {len(self.dataset.labelled):,} rows from "
            f"{self.dataset.patient_count:,} patients, by nested {self.design.description}."
        )

    def main_rows(self) -> list[Row]:
        """The main metrics beside chance and any hold-out set."""
        return [
            {
                "metric": metric_label(name),
                "cross-validated (95% interval)": str(self.metrics[name]),
                "chance": f"{self.chance[name]:z.3f}" if name == "r2" else str(Estimate(self.chance[name])),
                **({"hold-out": str(self.holdout.metrics[name])} if self.holdout else {}),
            }
            for name in (_MAIN_FOR_CLASSES if self.evaluation.classes else _MAIN_FOR_QUANTITIES)
        ]

    def source_rows(self) -> list[Row]:
        shown = [name for name in ("auc", "balanced_accuracy", "mae", "r2") if name in self.metrics]
        return [
            {
                "features": name,
                **as_text(source.metrics, shown),
                **({"AUC gained by combining": source.gain and str(source.gain)} if "auc" in shown else {}),
            }
            for name, source in self.sources.items()
        ]

    def model_rows(self) -> list[Row]:
        """Each candidate: how often the folds kept it, and its settings in the saved model."""
        folds = self.validation.folds
        kept = Counter(name for fold in folds for name in fold.members)
        saved = {member.name: member.settings for member in self.model.ensemble.members}
        return [
            {
                "model": learner.name,
                "kept in": f"{kept[learner.name]} of {len(folds)} folds",
                "in the saved model": saved.get(learner.name, "not kept"),
            }
            for learner in self.recipe.learners
        ]

"""Running a study once its data have passed every check."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from voxlearn.cases.runner import Executor
from voxlearn.datasets.dataset import Dataset
from voxlearn.datasets.design import Design
from voxlearn.evaluation.predictions import Metrics
from voxlearn.runtime.messages import warn
from voxlearn.tables.origin import table_name
from voxlearn.training.holdout import score_holdout
from voxlearn.training.importance import importance_rows, stability
from voxlearn.training.learning.recipe import Recipe
from voxlearn.training.learning.splits import Split
from voxlearn.training.outer_folds import Fold, fit_folds
from voxlearn.training.result import Source, Study
from voxlearn.training.trained_model import TrainedModel
from voxlearn.training.validation import Validation


@dataclass(frozen=True)
class Experiment:
    dataset: Dataset
    design: Design
    recipe: Recipe
    seed: int
    client: Executor | None

    def run(self, holdout: Dataset | None, subgroups: Sequence[str]) -> Study:
        """Cross-validate, fit the model to keep, and only then score the hold-out set."""
        dataset, inputs = self.dataset, self.dataset.layout.inputs
        names, rows = inputs.names, np.arange(len(dataset.labelled))
        *outer, final = self._fit(names, [*self.design.splits, Split(train=rows, test=rows[:0])])
        validation = Validation(dataset, outer, self.design, self.seed)
        model = TrainedModel(dataset.layout, final.ensemble, dataset.measured.measuring)
        chance = validation.chance()
        _warn_of_chance(validation.metrics, chance)
        by_feature = [np.bincount(inputs.sources(), fold.reliance, len(names)) for fold in outer]
        reliance = np.array(by_feature, np.float64)
        return Study(
            model=model,
            evaluation=validation.evaluation(subgroups),
            validation=validation,
            design=self.design,
            recipe=self._recipe(names),
            chance=chance,
            sources=self._compare_sources(validation),
            importance=importance_rows(names, reliance),
            stability=stability(reliance),
            holdout=score_holdout(model, dataset, holdout, subgroups, self.seed) if holdout else None,
            failures={**dataset.measured.failures, **(holdout.measured.failures if holdout else {})},
            source=table_name(dataset.table),
            settings=self._settings(),
        )

    def _fit(self, names: Sequence[str], splits: Sequence[Split]) -> list[Fold]:
        samples = replace(self.dataset.samples, x=self.dataset.samples.x[:, self.dataset.columns_of(names)])
        return fit_folds(samples, self._recipe(names), splits, self.seed, self.client)

    def _recipe(self, names: Sequence[str]) -> Recipe:
        """The default models get twins if these features include both shape and texture or intensity."""
        dataset, columns = self.dataset, self.dataset.columns_of(names)
        is_measured = np.isin(columns, dataset.columns_of(dataset.measured.features))
        is_bound = np.isin(columns, dataset.columns_of(dataset.measured.scanner_bound()))
        if self.recipe.is_default and is_bound.any() and (is_measured & ~is_bound).any():
            return self.recipe.with_shape_models(np.flatnonzero(~is_bound).tolist())
        return self.recipe

    def _compare_sources(self, combined: Validation) -> dict[str, Source]:
        """Cross-validate the clinical features alone and the others alone, on the same folds."""
        clinical, others = self.dataset.clinical, self.dataset.non_clinical
        if not (clinical and others):
            return {}
        kinds = {"clinical": clinical, "image" if self.dataset.measured.features else "other": others}
        sources = {}
        for kind, names in kinds.items():
            alone = Validation(self.dataset, self._fit(names, self.design.splits), self.design, self.seed)
            sources[kind] = Source(alone.metrics, alone.predictions[0], combined.auc_gain(alone))
        return {**sources, "combined": Source(combined.metrics, combined.predictions[0], None)}

    def _settings(self) -> dict[str, Any]:
        layout, recipe = self.dataset.layout, self.recipe
        return {
            "target": layout.target.name,
            "patient": layout.patient and layout.patient.name,
            "site": self.design.site,
            "per_patient": layout.pooling,
            "model": [learner.name for learner in recipe.learners],
            "balance": recipe.balance if layout.target.labels else None,
            "scale": recipe.scale,
            "select": recipe.select or None,
            "folds": len(self.design.repeats[0]),
            "repeats": len(self.design.repeats),
            "seed": self.seed,
        }


def _warn_of_chance(metrics: Metrics, chance: Mapping[str, float]) -> None:
    doubt = "The model is not shown to be better than chance"
    if "auc" in metrics and not metrics["auc"].low > 0.5:
        warn(f"{doubt}: its AUC is {metrics['auc']}, and chance is 0.5.")
    if "mae" in metrics and not metrics["mae"].high < chance["mae"]:
        warn(
            f"{doubt}: its MAE is {metrics['mae']}, and always predicting the mean gives {chance['mae']:.3g}."
        )

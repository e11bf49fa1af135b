"""Running a study once its data have passed every check."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from voxlearn.runtime.executor import Executor
from voxlearn.study.dataset.dataset import Dataset
from voxlearn.study.dataset.design import Design
from voxlearn.study.learning.folds import Split
from voxlearn.study.learning.recipe import Recipe
from voxlearn.study.learning.validation import Fold, fit_folds
from voxlearn.study.trained_model import TrainedModel
from voxlearn.study.training.assessment import assess, assess_holdout, compare_sources, warn_of_chance
from voxlearn.study.training.importance import importance_rows, stability
from voxlearn.study.training.out_of_fold import Validation, chance_metrics
from voxlearn.study.training.result import Study
from voxlearn.tables.origin import table_name


@dataclass(frozen=True)
class Experiment:
    dataset: Dataset
    design: Design
    recipe: Recipe
    seed: int
    client: Executor | None

    def run(self, holdout: Dataset | None, subgroups: Sequence[str]) -> Study:
        """Cross-validate, fit the model to keep, and only then score the hold-out set."""
        dataset, seed, inputs = self.dataset, self.seed, self.dataset.layout.inputs
        rows = np.arange(len(dataset.labelled))
        *outer, final = self._fit(inputs.names, [*self.design.splits, Split(rows, rows[:0])])
        validation = self._validation(outer)
        model = TrainedModel(dataset.layout, final.ensemble, dataset.measured.measuring)
        chance = chance_metrics(validation.repeats[0], seed)
        warn_of_chance(validation.metrics, chance)
        rivals = {
            kind: self._validation(self._fit(names, self.design.splits))
            for kind, names in self._kinds().items()
        }
        return Study(
            model=model,
            evaluation=assess(validation.repeats, validation.metrics, validation.widening, subgroups, seed),
            validation=validation,
            design=self.design,
            recipe=self._recipe(inputs.names),
            chance=chance,
            sources=compare_sources(validation, rivals),
            importance=importance_rows(inputs, outer),
            stability=stability(inputs, outer),
            holdout=assess_holdout(model, dataset, holdout, subgroups, seed) if holdout else None,
            failures={**dataset.measured.failures, **(holdout.measured.failures if holdout else {})},
            source=table_name(dataset.table),
            settings=self._settings(),
        )

    def _fit(self, names: Sequence[str], splits: Sequence[Split]) -> list[Fold]:
        samples = replace(self.dataset.samples, x=self.dataset.samples.x[:, self.dataset.columns_of(names)])
        return fit_folds(samples, self._recipe(names), splits, self.seed, self.client)

    def _recipe(self, names: Sequence[str]) -> Recipe:
        """By default, image features of both kinds get twin models that leave out those of the scanner."""
        dataset, columns = self.dataset, self.dataset.columns_of(names)
        is_measured = np.isin(columns, dataset.columns_of(dataset.measured.features))
        is_bound = np.isin(columns, dataset.columns_of(dataset.measured.scanner_bound()))
        if self.recipe.is_default and is_bound.any() and (is_measured & ~is_bound).any():
            return self.recipe.favouring(np.flatnonzero(~is_bound).tolist())
        return self.recipe

    def _validation(self, folds: list[Fold]) -> Validation:
        return Validation.of(self.dataset, folds, len(self.design.repeats), self.seed)

    def _kinds(self) -> dict[str, Sequence[str]]:
        """The features of the models that the combined one is compared with."""
        clinical, others = self.dataset.clinical, self.dataset.unclinical
        name = "image" if self.dataset.measured.features else "other"
        return {"clinical": clinical, name: others} if clinical and others else {}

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

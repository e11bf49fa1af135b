"""The inner cross-validation: tuning, calibration, the choice among models and the threshold.

On a few hundred patients the best of many candidates is mostly the luckiest. So each learner keeps all
features unless a variant is clearly better, and the learners are averaged unless fewer are clearly better.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from voxlearn.runtime.errors import InputError
from voxlearn.runtime.threads import map_threads, serial_blas
from voxlearn.study.learning.calibration import fit_calibration
from voxlearn.study.learning.ensemble import Calibration, Ensemble, Member, from_scores
from voxlearn.study.learning.fitting import Workbench
from voxlearn.study.learning.folds import Split, stratified_splits
from voxlearn.study.learning.learners import Learner
from voxlearn.study.learning.pooling import pool_outputs, pool_truth
from voxlearn.study.learning.preparation import Scaling
from voxlearn.study.learning.recipe import Recipe
from voxlearn.study.learning.samples import Floats, Samples, balanced_weights

_CLEARLY = 2  # standard errors
_MANY_GROUPS = 1000
_UNCHANGED = Calibration(1.0, np.zeros(1))


class Search(NamedTuple):
    ensemble: Ensemble
    spread: float
    """The standard deviation of the inner held-out scores."""
    wobble: float
    """The jackknife variance of the probe rows' scores: how much they owe to the luck of the training set."""


@dataclass(frozen=True)
class _Tuned:
    learner: Learner
    variant: int
    setting: int
    calibration: Calibration
    held_out: Floats
    probed: Floats

    def calibrated(self, further: Calibration) -> "_Tuned":
        held_out, probed = further.apply(self.held_out), further.apply(self.probed)
        return replace(self, calibration=self.calibration.then(further), held_out=held_out, probed=probed)


def inner_fold_count(samples: Samples) -> int:
    groups = len(np.unique(samples.groups))
    return int(min(5 if groups < _MANY_GROUPS else 3, groups, *samples.groups_per_class()))


def search(samples: Samples, recipe: Recipe, probe: Floats, seed: int) -> Search:
    """Fit the whole recipe to `samples`. The rows of `probe` are only scored, and change nothing."""
    splits = stratified_splits(samples, inner_fold_count(samples), np.random.default_rng(seed))
    with serial_blas:
        trials = map_threads(
            lambda fold: _try_all(samples, splits[fold], recipe, probe, seed + fold), range(len(splits))
        )
        tuned = [
            _tune(samples, splits, learner, [trial[index] for trial in trials])
            for index, learner in enumerate(recipe.learners)
        ]
        chosen = _calibrated_together(samples, _choose_blend(samples, tuned))
        bench = Workbench(samples, recipe.balance, seed, is_final=True)
        members = [_refit(bench, recipe, samples, choice) for choice in chosen]
    held_out = centred(np.mean([choice.held_out for choice in chosen], axis=0))
    prior = samples.class_shares() if samples.class_count else None
    threshold = _threshold(samples, recipe, from_scores(held_out, prior), prior)
    probed = centred(np.mean([choice.probed for choice in chosen], axis=0))
    wobble = (len(splits) - 1) * float(probed.var(0).mean()) if len(probe) else 0.0
    return Search(Ensemble(members, prior, recipe.positive, threshold), float(held_out.std(0).mean()), wobble)


def centred(scores: Floats) -> Floats:
    """Class scores without the constant that they may share. Quantities stay as they are."""
    return scores - scores.mean(-1, keepdims=True) if scores.shape[-1] > 1 else scores


def _try_all(samples: Samples, split: Split, recipe: Recipe, probe: Floats, seed: int) -> list[Floats]:
    """Per learner, the scores of the held-out rows, then the probe: (variants, settings, rows, outputs)."""
    training, x = samples.take(split.train), np.vstack([samples.x[split.test], probe])
    if not training.groups_per_class().all():
        raise InputError("A class has too few patients to tune a model. Leave it out or join it to another.")
    bench = Workbench(training, recipe.balance, seed, is_final=False)

    def scores(learner: Learner, variant: tuple[Scaling, int | None]) -> list[Floats]:
        members = bench.fit(learner, *variant, learner.settings)
        prepared = members[0].preparation.apply(x)
        return [member.calibration.apply(member.predictor.scores(prepared)) for member in members]

    return [
        np.array([scores(learner, variant) for variant in recipe.variants(learner, x.shape[1])])
        for learner in recipe.learners
    ]


def _tune(samples: Samples, splits: Sequence[Split], learner: Learner, trials: Sequence[Floats]) -> _Tuned:
    held_out = np.empty((*trials[0].shape[:2], len(samples.y), trials[0].shape[-1]))
    for split, trial in zip(splits, trials, strict=True):
        held_out[:, :, split.test] = trial[:, :, : len(split.test)]

    comparable = held_out
    if not learner.gives_log_odds:
        comparable = np.array(
            [[_calibration(samples, scores).apply(scores) for scores in row] for row in held_out]
        )
    losses = _losses(samples, comparable)
    settings = losses.mean(-1).argmin(1)
    variant = _first_unless_beaten(samples, losses[np.arange(len(losses)), settings])
    setting = int(settings[variant])
    found = _calibration(samples, held_out[variant, setting])
    probed = [trial[variant, setting, len(split.test) :] for split, trial in zip(splits, trials, strict=True)]
    raw = _Tuned(learner, variant, setting, _UNCHANGED, held_out[variant, setting], np.array(probed))
    return raw.calibrated(found)


def _calibration(samples: Samples, scores: Floats) -> Calibration:
    if not samples.class_count:
        return _UNCHANGED
    return fit_calibration(scores, samples.y, len(np.unique(samples.groups)))


def _calibrated_together(samples: Samples, chosen: list[_Tuned]) -> list[_Tuned]:
    """An average of calibrated models is less sure than it has a right to be."""
    if len(chosen) == 1:
        return chosen
    together = _calibration(samples, np.mean([choice.held_out for choice in chosen], axis=0))
    return [choice.calibrated(together) for choice in chosen]


def _choose_blend(samples: Samples, tuned: list[_Tuned]) -> list[_Tuned]:
    ranked = sorted(tuned, key=lambda choice: _losses(samples, choice.held_out).mean())
    blends = [ranked[:count] for count in range(len(ranked), 0, -1)]
    scores = np.array([np.mean([choice.held_out for choice in blend], axis=0) for blend in blends])
    best = blends[_first_unless_beaten(samples, _losses(samples, scores))]
    names = {choice.learner.name for choice in best}
    return [choice for choice in tuned if choice.learner.name in names]


def _losses(samples: Samples, scores: Floats) -> Floats:
    """Each row's squared error, or its cross-entropy weighted so that classes count equally."""
    if not samples.class_count:
        return np.square(scores[..., 0] - samples.y)
    own = log_softmax(scores, axis=-1)[..., np.arange(len(samples.y)), samples.y]
    return -own * balanced_weights(samples.y)


def _first_unless_beaten(samples: Samples, losses: Floats) -> int:
    """The candidate of least loss if it beats the first by a clear margin over groups, or else 0."""
    best = int(losses.mean(1).argmin())
    gains = losses[0] - losses[best]
    error = np.sqrt(np.square(np.bincount(samples.groups, gains - gains.mean())).sum())
    return best if gains.sum() > _CLEARLY * error else 0


def _refit(bench: Workbench, recipe: Recipe, samples: Samples, choice: _Tuned) -> Member:
    learner = choice.learner
    variant = recipe.variants(learner, samples.x.shape[1])[choice.variant]
    (member,) = bench.fit(learner, *variant, [learner.settings[choice.setting]])
    return replace(member, calibration=member.calibration.then(choice.calibration))


def _threshold(samples: Samples, recipe: Recipe, outputs: Floats, prior: Floats | None) -> float | None:
    if recipe.positive is None or prior is None:
        return None
    if recipe.cuts_at_prevalence:
        return float(prior[recipe.positive])
    truth = samples.y
    if recipe.pooling:
        pooling = (samples.patients, samples.sizes, recipe.pooling, recipe.positive)
        truth, outputs = pool_truth(truth, *pooling), pool_outputs(outputs, *pooling)
    return recipe.rule.apply(truth == recipe.positive, outputs[:, recipe.positive])

"""The inner cross-validation: tuning, calibration, the choice among models and the threshold.

On a few hundred patients the best of many candidates is mostly the luckiest. So each learner keeps all
features unless a variant is clearly better, and the learners are averaged unless fewer are clearly better.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import log_softmax

from voxlearn.algorithms.arrays import Floats
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.threads import map_threads, serial_blas
from voxlearn.training.learning.calibration import fit_calibration
from voxlearn.training.learning.ensemble import Calibration, Ensemble, Member, centred, from_scores
from voxlearn.training.learning.fitting import Fitter
from voxlearn.training.learning.learners import Learner, Setting
from voxlearn.training.learning.pooling import Pooler
from voxlearn.training.learning.predictors import scores_of_each
from voxlearn.training.learning.recipe import Recipe, Variant
from voxlearn.training.learning.samples import Samples, balanced_weights
from voxlearn.training.learning.splits import Split, stratified_splits

_CLEAR_MARGIN = 2  # standard errors
_MANY_GROUPS = 1000
_UNCHANGED = Calibration(1.0, np.zeros(1))


class SearchResult(NamedTuple):
    ensemble: Ensemble
    score_spread: float
    """The standard deviation of the inner held-out scores."""
    training_variance: float
    """The jackknife variance of a probe row's score over the inner folds' training sets."""


class _Trial(NamedTuple):
    """The scores that one variant of a learner gives in one inner fold, as (settings, rows, outputs)."""

    held_out: Floats
    probe: Floats


@dataclass(frozen=True)
class _Tuned:
    """A learner's best candidate, with its calibrated scores from the inner folds."""

    learner: Learner
    variant: Variant
    setting: Setting
    held_out: Floats
    probe: Floats
    """Shaped (folds, rows, outputs)."""
    calibration: Calibration = _UNCHANGED

    def calibrated(self, further: Calibration) -> Self:
        held_out, probe = further.apply(self.held_out), further.apply(self.probe)
        return replace(self, calibration=self.calibration.then(further), held_out=held_out, probe=probe)

    def refit(self, fitter: Fitter) -> Member:
        (member,) = fitter.fit(self.learner, self.variant, [self.setting])
        return replace(member, calibration=member.calibration.then(self.calibration))


def inner_fold_count(samples: Samples) -> int:
    usual = 5 if samples.group_count < _MANY_GROUPS else 3
    return int(min(usual, samples.group_count, *samples.groups_per_class()))


def search(samples: Samples, recipe: Recipe, probe: Floats, seed: int) -> SearchResult:
    """Fit the whole recipe to `samples`. The rows of `probe` are only scored, and change nothing."""
    splits = stratified_splits(samples, inner_fold_count(samples), np.random.default_rng(seed))
    with serial_blas:
        trials = map_threads(
            lambda fold: _run_trials(samples, splits[fold], recipe, probe, seed + fold), range(len(splits))
        )
        tuned = [
            _tune(samples, splits, learner, [fold[learner.name] for fold in trials])
            for learner in recipe.learners
        ]
        blend = _choose_blend(samples, tuned)
        if len(blend) > 1:  # an average of calibrated models is underconfident
            together = _calibration(samples, _mean_scores(blend))
            blend = [model.calibrated(together) for model in blend]
        fitter = Fitter(samples, recipe.balance, seed, is_final=True)
        members = [model.refit(fitter) for model in blend]
    held_out = centred(_mean_scores(blend))
    prior = samples.class_shares() if samples.class_count else None
    threshold = _threshold(samples, recipe, from_scores(held_out, prior))
    probed = centred(np.mean([model.probe for model in blend], axis=0))
    return SearchResult(
        Ensemble(members, prior, recipe.positive, threshold),
        score_spread=float(held_out.std(0).mean()),
        training_variance=(len(splits) - 1) * float(probed.var(0).mean()) if len(probe) else 0.0,
    )


def _run_trials(
    samples: Samples, split: Split, recipe: Recipe, probe: Floats, seed: int
) -> dict[str, dict[Variant, _Trial]]:
    """Fit and score every candidate of every learner in one inner fold."""
    training, x = samples.take(split.train), np.vstack([samples.x[split.test], probe])
    if not training.groups_per_class().all():
        raise InputError("A class has too few patients to tune a model. Leave it out or join it to another.")
    fitter = Fitter(training, recipe.balance, seed, is_final=False)

    def run(learner: Learner, variant: Variant) -> _Trial:
        members = fitter.fit(learner, variant, learner.settings)
        scores = scores_of_each([member.predictor for member in members], members[0].preparation.apply(x))
        return _Trial(*np.split(members[0].calibration.apply(scores), [len(split.test)], axis=1))

    return {
        learner.name: {variant: run(learner, variant) for variant in recipe.variants(learner, x.shape[1])}
        for learner in recipe.learners
    }


def _tune(
    samples: Samples, splits: Sequence[Split], learner: Learner, trials: Sequence[dict[Variant, _Trial]]
) -> _Tuned:
    """Take each variant's best setting, and then the first variant unless another is clearly better."""
    order = np.concatenate([split.test for split in splits]).argsort()
    candidates, losses = [], []
    for variant in trials[0]:
        held_out = comparable = np.concatenate([fold[variant].held_out for fold in trials], axis=1)[:, order]
        if not learner.gives_log_odds:
            comparable = np.array([_calibration(samples, scores).apply(scores) for scores in held_out])
        by_setting = _losses(samples, comparable)
        best = by_setting.mean(1).argmin()
        probe = np.array([fold[variant].probe[best] for fold in trials])
        candidates.append(_Tuned(learner, variant, learner.settings[best], held_out[best].copy(), probe))
        losses.append(by_setting[best])
    chosen = candidates[_first_unless_beaten(samples, np.array(losses))]
    return chosen.calibrated(_calibration(samples, chosen.held_out))


def _choose_blend(samples: Samples, tuned: list[_Tuned]) -> list[_Tuned]:
    """All the models, unless the average of only the best few is clearly better."""
    ranking = np.argsort([_losses(samples, model.held_out).mean() for model in tuned], kind="stable")
    blends = [[tuned[index] for index in sorted(ranking[:count])] for count in range(len(tuned), 0, -1)]
    losses = _losses(samples, np.array([_mean_scores(blend) for blend in blends]))
    return blends[_first_unless_beaten(samples, losses)]


def _mean_scores(blend: Sequence[_Tuned]) -> Floats:
    return np.mean([model.held_out for model in blend], axis=0)


def _calibration(samples: Samples, scores: Floats) -> Calibration:
    return fit_calibration(scores, samples.y, samples.group_count) if samples.class_count else _UNCHANGED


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
    return best if gains.sum() > _CLEAR_MARGIN * error else 0


def _threshold(samples: Samples, recipe: Recipe, outputs: Floats) -> float | None:
    if recipe.positive is None:
        return None
    if recipe.cuts_at_prevalence:
        return float(samples.class_shares()[recipe.positive])
    truth = samples.y
    if recipe.pooling:
        pooler = Pooler(recipe.pooling, samples.patients, samples.sizes, recipe.positive)
        truth, outputs = pooler.truth(truth), pooler.outputs(outputs)
    return recipe.rule.apply(truth == recipe.positive, outputs[:, recipe.positive])

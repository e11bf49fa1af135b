"""The inner cross-validation: tuning, calibration, the choice among models and the threshold.

On a few hundred patients the best of many candidates is mostly the luckiest. So each learner keeps all
features unless a variant is clearly better, and the learners are averaged unless fewer are clearly better.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import NamedTuple, Self

import numpy as np

from voxlearn.algorithms.arrays import Floats
from voxlearn.datasets.fold_steps import apply_steps
from voxlearn.datasets.outcome import Calibration, Outcome, centred
from voxlearn.datasets.patient_rows import FeatureRows, LabelledRows, Split
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.threads import map_threads, serial_blas
from voxlearn.training.learners import Learner, Setting
from voxlearn.training.predictors import scores_of_each
from voxlearn.training.search_space import PreparedFold, SearchSpace, Variant
from voxlearn.training.trained_model import Ensemble, Member

_CLEAR_MARGIN = 2  # standard errors
_MANY_GROUPS = 1000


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
    calibration: Calibration = field(default_factory=Calibration)

    def calibrated(self, further: Calibration) -> Self:
        held_out, probe = further.apply(self.held_out), further.apply(self.probe)
        return replace(self, calibration=self.calibration.then(further), held_out=held_out, probe=probe)

    def refit(self, fold: PreparedFold) -> Member:
        (member,) = fold.fit(self.learner, self.variant.feature_count, [self.setting], is_final=True)
        return replace(member, calibration=member.calibration.then(self.calibration))


def search(samples: LabelledRows, space: SearchSpace, probe: FeatureRows, seed: int) -> SearchResult:
    """Choose among the candidates and fit them to `samples`. The `probe` is only scored."""
    outcome = space.outcome
    splits = outcome.splits(samples, inner_fold_count(outcome, samples), np.random.default_rng(seed))
    with serial_blas:
        trials = map_threads(
            lambda fold: _run_trials(samples, splits[fold], space, probe, seed + fold), range(len(splits))
        )
        tuned = [
            _tune(outcome, samples, splits, learner, [fold[learner.name] for fold in trials])
            for learner in space.learners
        ]
        blend = _choose_blend(outcome, samples, tuned)
        if len(blend) > 1:  # an average of calibrated models is underconfident
            together = outcome.calibration(_mean_scores(blend), samples)
            blend = [model.calibrated(together) for model in blend]
        prepared = cache(partial(PreparedFold, samples, space, seed))
        members = [model.refit(prepared(model.variant.scaling)) for model in blend]
    held_out = centred(_mean_scores(blend))
    probed = centred(np.mean([model.probe for model in blend], axis=0))
    return SearchResult(
        Ensemble(members, outcome.fitted(samples, held_out, space.rule, space.pooling)),
        score_spread=float(held_out.std(0).mean()),
        training_variance=(len(splits) - 1) * float(probed.var(0).mean()) if len(probe) else 0.0,
    )


def inner_fold_count(outcome: Outcome, samples: LabelledRows) -> int:
    """Five, or three for large tables; but no more than can each hold every class."""
    count = min(5 if samples.group_count < _MANY_GROUPS else 3, samples.group_count)
    while outcome.rare_strata(samples, count):
        count -= 1
    return count


def _run_trials(
    samples: LabelledRows, split: Split, space: SearchSpace, probe: FeatureRows, seed: int
) -> dict[str, dict[Variant, _Trial]]:
    """Fit and score every candidate of every learner in one inner fold."""
    training, scored = samples.take(split.train), samples.take(split.test).followed_by(probe)
    if space.outcome.rare_strata(training, 1):
        raise InputError("A class has too few patients to tune a model. Leave it out or join it to another.")
    prepared = cache(partial(PreparedFold, training, space, seed))

    def run(learner: Learner, variant: Variant) -> _Trial:
        fold = prepared(variant.scaling)
        members = fold.fit(learner, variant.feature_count, learner.settings, is_final=False)
        x = apply_steps(members[0].steps, scored).x
        scores = members[0].calibration.apply(scores_of_each([member.predictor for member in members], x))
        return _Trial(*np.split(scores, [len(split.test)], axis=1))

    column_count = samples.x.shape[1]
    return {
        learner.name: {variant: run(learner, variant) for variant in space.variants(learner, column_count)}
        for learner in space.learners
    }


def _tune(
    outcome: Outcome,
    samples: LabelledRows,
    splits: Sequence[Split],
    learner: Learner,
    trials: Sequence[dict[Variant, _Trial]],
) -> _Tuned:
    """Take each variant's best setting, and then the first variant unless another is clearly better."""
    order = np.concatenate([split.test for split in splits]).argsort()
    candidates, losses = [], []
    for variant in trials[0]:
        held_out = comparable = np.concatenate([fold[variant].held_out for fold in trials], axis=1)[:, order]
        if not learner.is_calibrated:
            comparable = np.array([outcome.calibration(scores, samples).apply(scores) for scores in held_out])
        by_setting = outcome.losses(comparable, samples.y)
        best = by_setting.mean(1).argmin()
        probe = np.array([fold[variant].probe[best] for fold in trials])
        candidates.append(_Tuned(learner, variant, learner.settings[best], held_out[best].copy(), probe))
        losses.append(by_setting[best])
    chosen = candidates[_first_unless_beaten(samples, np.array(losses))]
    return chosen.calibrated(outcome.calibration(chosen.held_out, samples))


def _choose_blend(outcome: Outcome, samples: LabelledRows, tuned: list[_Tuned]) -> list[_Tuned]:
    """All the models, unless the average of only the best few is clearly better."""
    mean_losses = [outcome.losses(model.held_out, samples.y).mean() for model in tuned]
    ranking = np.argsort(mean_losses, kind="stable")
    blends = [[tuned[index] for index in sorted(ranking[:count])] for count in range(len(tuned), 0, -1)]
    losses = outcome.losses(np.array([_mean_scores(blend) for blend in blends]), samples.y)
    return blends[_first_unless_beaten(samples, losses)]


def _mean_scores(blend: Sequence[_Tuned]) -> Floats:
    return np.mean([model.held_out for model in blend], axis=0)


def _first_unless_beaten(samples: LabelledRows, losses: Floats) -> int:
    """The candidate of least loss if it beats the first by a clear margin over groups, or else 0."""
    best = int(losses.mean(1).argmin())
    gains = losses[0] - losses[best]
    error = np.sqrt(np.square(np.bincount(samples.groups, gains - gains.mean())).sum())
    return best if gains.sum() > _CLEAR_MARGIN * error else 0

"""Cox's proportional hazards model (J. R. Stat. Soc. B 34, 1972), with strata and tied times.

Two linear passes over the rows, sorted by time, give all that is needed: one sums over each event's risk set,
the other over the events that each row was at risk of. Efron's rule for ties (JASA 72, 1977) takes a further
share of the tied rows out of the risk set for each of them; Breslow's takes none.

Without a penalty the fit is Newton's. With one it is coordinate descent along a path (Simon, Friedman, Hastie
and Tibshirani, J. Stat. Softw. 39, 2011), which minimises the negative log partial likelihood per row plus
`lasso` times the coefficients' absolute values and `ridge` times half their squares.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from voxlearn.algorithms.arrays import Flags, Floats, Indices
from voxlearn.algorithms.linear_models import TOLERANCE, descend, principal_axes
from voxlearn.algorithms.survival.risk_sets import FollowUp, KaplanMeier
from voxlearn.runtime.jit import kernel

_MOST_STEPS, _MOST_HALVINGS, _MOST_ROUNDS = 30, 30, 10_000
_SETTLED = 1e-9  # a Newton step of the scores
_NEARLY = 0.95  # a feature that pulls this near to the penalty is likely to enter as the others move
_SHORT_STEP = 0.7  # while two steps lower the penalty less than this, a fit starts where they point
_LOWEST_SCORE = -300.0  # below the highest, so that no risk set sums to 0
_LARGEST_RESIDUAL, _LEAST_CURVATURE = 2.0, 1e-12  # these keep steps from overshooting, and change no solution


class RiskSets(NamedTuple):
    """Rows in the order of stratum and time. The methods take and give arrays in that order."""

    order: Indices
    events: Floats
    bounds: Indices
    """Of the runs of rows that share stratum and time."""
    opens_stratum: Flags
    """For each run, and once more at the end."""
    gone: Floats
    """For each event, the share of the events tied with it that counts as having left the risk set."""

    @classmethod
    def of(cls, y: FollowUp, strata: Indices | None = None, *, efron: bool = True) -> "RiskSets":
        if strata is None:
            strata = np.zeros(len(y), np.intp)
        order = np.lexsort([~y["event"], y["time"], strata])
        events = y["event"][order].astype(np.float64)
        opens = np.r_[True, np.diff(strata[order]) != 0, True]
        bounds = np.flatnonzero(opens | np.r_[True, np.diff(y["time"][order]) != 0, True])
        runs = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
        gone = (np.arange(len(y)) - bounds[runs]) / np.maximum(np.bincount(runs, events), 1)[runs]
        return cls(order, events, bounds, opens[bounds], gone * events * efron)

    def hazards(self, scores: Floats) -> tuple[Floats, Floats]:
        """Each row's hazard against the highest, and at each event 1 over the sum of those at risk."""
        hazards = np.exp(np.maximum(scores - scores.max(), _LOWEST_SCORE))
        return hazards, self.events / _sum_at_risk(self, hazards)

    def expected(self, scores: Floats) -> Floats:
        """How many events each row should have had. `events` less this is the likelihood's gradient."""
        hazards, steps = self.hazards(scores)
        return hazards * _sum_while_at_risk(self, steps)

    def log_likelihood(self, scores: Floats) -> float:
        hazards, steps = self.hazards(scores)
        return float(np.log((hazards * steps)[self.events > 0]).sum())

    def means_at_risk(self, x: Floats, scores: Floats) -> Floats:
        """At each event the mean of `x` among those at risk, weighted by their hazards. Elsewhere 0."""
        hazards, steps = self.hazards(scores)
        return np.array([steps * _sum_at_risk(self, hazards * column) for column in x.T]).T

    def information(self, x: Floats, scores: Floats, weights: Floats | float = 1.0) -> Floats:
        """The sum over events of the covariance of `x` among those at risk, each times its weight."""
        (hazards, steps), means = self.hazards(scores), self.means_at_risk(x, scores)
        return (x.T * (hazards * _sum_while_at_risk(self, steps * weights))) @ x - (means.T * weights) @ means

    def score_residuals(self, x: Floats, scores: Floats) -> Floats:
        """What each row adds to the gradient (Lin and Wei, JASA 84, 1989)."""
        (hazards, steps), means = self.hazards(scores), self.means_at_risk(x, scores)
        passed = np.array([hazards * _sum_while_at_risk(self, steps * column) for column in means.T]).T
        return x * (self.events - self.expected(scores))[:, None] - means + passed


class CoxFit(NamedTuple):
    coefficients: Floats
    covariance: Floats
    log_likelihood: float
    has_converged: bool
    """False if a coefficient grows without end, because its feature orders the events perfectly."""


def fit_cox(x: Floats, sets: RiskSets, ridge: float = 0) -> CoxFit:
    """Maximise the log partial likelihood less `ridge` times half the squared coefficients.

    Raises `LinAlgError` if the columns do not determine the coefficients.
    """
    x = x[sets.order] - x.mean(0)
    coefficients, scores = np.zeros(x.shape[1]), np.zeros(len(x))
    objective, has_converged = sets.log_likelihood(scores), False
    for done in range(_MOST_STEPS):
        information = sets.information(x, scores) + ridge * np.eye(x.shape[1])
        try:
            covariance = _inverse(information)
        except np.linalg.LinAlgError:
            if not done:
                raise
            break
        step = covariance @ ((sets.events - sets.expected(scores)) @ x - ridge * coefficients)
        if has_converged := bool(np.abs(x @ step).max() < _SETTLED):
            break
        for _ in range(_MOST_HALVINGS):
            tried = coefficients + step
            scores = x @ tried
            reached = sets.log_likelihood(scores) - ridge * tried @ tried / 2
            if reached >= objective - 1e-12 * abs(objective):
                break
            step /= 2
        coefficients, objective = tried, reached
    return CoxFit(coefficients, covariance, sets.log_likelihood(scores), has_converged)


def _inverse(information: Floats) -> Floats:
    """By way of correlations, so that the columns' units do not decide what counts as singular."""
    if not (np.diag(information) > 0).all():
        raise np.linalg.LinAlgError("A column does not vary.")
    sizes = np.sqrt(np.diag(information))
    values, vectors = np.linalg.eigh(information / np.outer(sizes, sizes))
    if values[0] < 1e-11:
        raise np.linalg.LinAlgError("A column is a combination of others.")
    return (vectors / values) @ vectors.T / np.outer(sizes, sizes)


def baseline_hazard(y: FollowUp, scores: Floats, *, efron: bool = True) -> tuple[Floats, Floats]:
    """The times of the events, and up to each the cumulative hazard of a row whose score is 0."""
    sets = RiskSets.of(y, efron=efron)
    steps = sets.hazards(scores[sets.order])[1] * np.exp(-scores.max())
    sums = np.add.reduceat(steps, sets.bounds[:-1])
    has_event = sets.events[sets.bounds[:-1]] > 0
    return y["time"][sets.order[sets.bounds[:-1]]][has_event], np.cumsum(sums)[has_event]


def hazard_trends(x: Floats, y: FollowUp, sets: RiskSets, coefficients: Floats) -> Floats:
    """Chi-squared for a drift of each coefficient with time, then for all together.

    It is Grambsch and Therneau's score test (Biometrika 81, 1994), with time on Kaplan-Meier's scale.
    """
    x, curve = x[sets.order] - x.mean(0), KaplanMeier.of(y)
    clock = 1 - np.r_[1, curve.survival][np.searchsorted(curve.times, y["time"][sets.order])]
    clock = (clock - np.average(clock, weights=sets.events)) * sets.events
    scores = x @ coefficients
    gradient = clock @ (x - sets.means_at_risk(x, scores))
    plain, mixed, timed = (sets.information(x, scores, clock**power) for power in range(3))
    variance = timed - mixed @ _inverse(plain) @ mixed
    together = gradient @ _inverse(variance) @ gradient
    return np.append(gradient**2 / np.diag(variance), together)


def cox_ridge_path(x: Floats, sets: RiskSets, penalties: Sequence[float]) -> Floats:
    """Coefficients shaped (penalties, features). Descent is quick on the principal axes."""
    _, axes, _, turned = principal_axes(x[sets.order], np.full(len(x), 1 / len(x)))
    design, fit = np.ascontiguousarray(turned), np.zeros(len(axes) + 1)
    path = np.empty((len(penalties), len(axes)))
    for solution, penalty in zip(path, penalties, strict=True):
        _minimise(design, sets, 0.0, float(penalty), TOLERANCE, fit[:-1] @ design, fit)
        solution[:] = fit[:-1]
    return path @ axes


def largest_penalty(x: Floats, sets: RiskSets) -> float:
    """The least lasso penalty at which every coefficient is 0."""
    return float(np.abs((sets.events - sets.expected(np.zeros(len(x)))) @ x[sets.order]).max() / len(x))


def cox_net_path(x: Floats, sets: RiskSets, penalties: Floats, lasso_share: float, tol: float) -> Floats:
    """Coefficients shaped (penalties, features). Give the strongest penalty first.

    Descent visits only the features that are in use or pull hard enough to enter, until no other does.
    """
    design = np.ascontiguousarray((x[sets.order] - x.mean(0)).T)
    path = np.zeros((len(penalties), len(design)))
    coefficients = np.zeros(len(design))
    pulls = np.abs(design @ (sets.events - sets.expected(np.zeros(len(x))))) / len(x)
    for step, penalty in enumerate(penalties.tolist()):
        lasso, ridge = penalty * lasso_share, penalty * (1 - lasso_share)
        if step > 1 and penalty > _SHORT_STEP * penalties[step - 2]:
            onward = 2 * coefficients - path[step - 2]
            coefficients = np.where(onward * coefficients > 0, onward, 0)
        visited = (coefficients != 0) | (pulls > _NEARLY * lasso)
        while visited.any():
            columns, fit = design[visited], np.append(coefficients[visited], 0)
            scores = fit[:-1] @ columns
            _minimise(columns, sets, lasso, ridge, tol, scores, fit)
            coefficients[visited] = fit[:-1]
            pulls = np.abs(design @ (sets.events - sets.expected(scores))) / len(x)
            if not (pulls[~visited] > lasso).any():
                break
            visited |= pulls > lasso
        path[step] = coefficients
    return path


@kernel(fastmath=True)
def _minimise(
    design: Floats, sets: RiskSets, lasso: float, ridge: float, tol: float, scores: Floats, fit: Floats
) -> None:
    """Improve `fit` and its `scores` in place, by weighted least squares on one parabola after another."""
    count = len(scores)
    hazards, weights, residuals = np.empty(count), np.empty(count), np.empty(count)
    last_fit, last_scores, last_gain, streak = fit.copy(), scores.copy(), 0.0, 0
    for _ in range(_MOST_ROUNDS):
        highest = scores[0]
        for score in scores:
            highest = max(highest, score)
        for row in range(count):
            hazards[row] = np.exp(max(scores[row] - highest, _LOWEST_SCORE))
        steps = _sum_at_risk(sets, hazards)
        for row in range(count):
            steps[row] = sets.events[row] / steps[row]
        exposures = _sum_while_at_risk(sets, steps)
        for row in range(count):
            expected = hazards[row] * exposures[row]
            error = sets.events[row] - expected
            curvature = max(expected, abs(error) / _LARGEST_RESIDUAL, _LEAST_CURVATURE)
            weights[row], residuals[row] = curvature / count, error / curvature
            scores[row] += residuals[row]  # now the target of the least-squares fit
        gain = descend(design, weights, lasso, ridge, tol, residuals, fit)
        for row in range(count):
            scores[row] -= residuals[row]
        if gain < tol:
            break
        streak = streak + 1 if gain < last_gain else 0
        last_gain = gain
        _carry_on(fit, last_fit, streak / (streak + 3))
        _carry_on(scores, last_scores, streak / (streak + 3))


@kernel
def _carry_on(values: Floats, last: Floats, share: float) -> None:
    """Nesterov's momentum: go on by a share of the way from `last`, which becomes the present values."""
    for index in range(len(values)):
        value = values[index]
        values[index] += share * (value - last[index])
        last[index] = value


@kernel
def _sum_at_risk(sets: RiskSets, values: Floats) -> Floats:
    """For each row, the sum of `values` over the rows that were at risk at its time."""
    sums, total = np.empty(len(values)), 0.0
    for run in range(len(sets.bounds) - 2, -1, -1):
        if sets.opens_stratum[run + 1]:
            total = 0.0
        tied = 0.0
        for row in range(sets.bounds[run], sets.bounds[run + 1]):
            total += values[row]
            tied += values[row] * sets.events[row]
        for row in range(sets.bounds[run], sets.bounds[run + 1]):
            sums[row] = total - sets.gone[row] * tied
    return sums


@kernel
def _sum_while_at_risk(sets: RiskSets, values: Floats) -> Floats:
    """For each row, the sum of `values` over the events that it was at risk of. Other values must be 0."""
    sums, total = np.empty(len(values)), 0.0
    for run in range(len(sets.bounds) - 1):
        if sets.opens_stratum[run]:
            total = 0.0
        missed = 0.0
        for row in range(sets.bounds[run], sets.bounds[run + 1]):
            total += values[row]
            missed += values[row] * sets.gone[row]
        for row in range(sets.bounds[run], sets.bounds[run + 1]):
            sums[row] = total - sets.events[row] * missed
    return sums

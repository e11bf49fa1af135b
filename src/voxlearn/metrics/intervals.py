"""A figure with its 95% interval."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import NormalDist

from voxlearn.runtime.errors import InputError

TAIL = 0.025
Z = NormalDist().inv_cdf(1 - TAIL)


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% confidence interval.

    Attributes
    ----------
    value, low, high
        The value and the limits of its interval. Any that is undefined is NaN.
    method
        How the interval was computed.
    reason
        Why the value or its interval is undefined, if it is.
    """

    value: float
    low: float = math.nan
    high: float = math.nan
    method: str = ""
    """How the interval was found."""
    reason: str = ""

    @classmethod
    def undefined(cls, reason: str) -> "Estimate":
        return cls(math.nan, reason=reason)

    def transformed(self, monotone: Callable[[float], float]) -> "Estimate":
        """The estimate of a function of this figure."""
        low, high = sorted([float(monotone(self.low)), float(monotone(self.high))])
        return replace(self, value=float(monotone(self.value)), low=low, high=high)

    def __str__(self) -> str:
        if math.isnan(self.value):
            return "undefined"
        numbers = (self.value, self.low, self.high)
        largest = max(abs(number) for number in numbers if not math.isnan(number))
        is_share = 0.01 <= largest <= 1
        value, low, high = (f"{number:z.3f}" if is_share else _three_digits(number) for number in numbers)
        return value if math.isnan(self.low) else f"{value} ({low} to {high})"


def wilson_interval(successes: float, trials: float) -> Estimate:
    """Compute a proportion with Wilson's 95% score interval.

    Parameters
    ----------
    successes
        The numerator, such as the number of true positives.
    trials
        The denominator, such as the number of positive cases.

    Returns
    -------
    Estimate
        Its `value`, `low` and `high`.

    References
    ----------
    Wilson, Journal of the American Statistical Association 22, 1927.

    Examples
    --------
    >>> print(wilson_interval(81, 263))
    0.308 (0.255 to 0.366)
    """
    if not 0 <= successes <= trials:
        raise InputError(f"Successes must lie between 0 and the {trials} trials; got {successes}.")
    if not trials:
        return Estimate.undefined("there are no cases")
    return score_interval(successes / trials, trials, "Wilson")


def score_interval(share: float, trials: float, method: str, quantile: float = Z) -> Estimate:
    """The proportions from which `share` lies within `quantile` standard errors."""
    pull = quantile**2 / trials
    centre = (share + pull / 2) / (1 + pull)
    reach = math.sqrt(max(pull * share * (1 - share), 0) + pull**2 / 4) / (1 + pull)
    low, high = (centre - reach if share > 0 else 0.0), (centre + reach if share < 1 else 1.0)
    return Estimate(float(share), float(low), float(high), method)


def student_quantile(freedom: float) -> float:
    """What replaces `Z` when a variance is itself estimated, with these degrees of freedom."""
    from scipy.special import stdtrit

    return float(stdtrit(max(freedom, 1), 1 - TAIL))


def _three_digits(number: float) -> str:
    if abs(number) >= 100:
        return f"{number:,.0f}" if abs(number) < 1e12 else f"{number:.3g}"
    return f"{number:.3f}" if 0.01 <= abs(number) < 1 or not number else f"{number:#.3g}"

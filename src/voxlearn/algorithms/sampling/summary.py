"""The mean and variance of weighted samples, in a form that adds up over blocks (Chan's update)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from voxlearn.algorithms.arrays import Floats, Reals
from voxlearn.runtime.jit import kernel


@dataclass(frozen=True)
class Summary:
    """The samples' total weight, and the mean and variance of each channel."""

    weight: float
    mean: Floats
    variance: Floats

    @cached_property
    def variation(self) -> float:
        """The weighted sum of squared distances from the mean."""
        return self.weight * float(self.variance.sum())

    @property
    def spread(self) -> float:
        """The root mean square distance from the mean, or 1 if all samples are equal."""
        return float(np.sqrt(self.variance.sum())) or 1.0

    def __add__(self, other: "Summary") -> "Summary":
        weight = self.weight + other.weight
        share = other.weight / weight if weight else 0.0
        gap = other.mean - self.mean
        variance = (1 - share) * self.variance + share * other.variance + share * (1 - share) * gap**2
        return Summary(weight, self.mean + share * gap, variance)


def summarise(values: Reals, weights: Floats, wide: bool) -> Summary:
    """Sums are taken about one of the samples, so values far from zero lose no digits."""
    origin = values[:, weights.argmax()].astype(np.float64)
    sums = np.zeros((2, len(origin)))
    (_sum_powers_wide if wide else _sum_powers)(values, weights, origin, sums)
    weight = float(weights.sum())
    shift, square = sums / (weight or 1)
    return Summary(weight, origin + shift, np.maximum(square - shift**2, 0))


@kernel(fastmath=True)
def _sum_powers(values: Reals, weights: Floats, origin: Floats, sums: Floats) -> None:
    for channel in range(len(values)):
        first = second = 0.0
        for sample in range(len(weights)):
            gap = values[channel, sample] - origin[channel]
            first += weights[sample] * gap
            second += weights[sample] * gap * gap
        sums[0, channel], sums[1, channel] = first, second


@kernel(fastmath=True)
def _sum_powers_wide(values: Reals, weights: Floats, origin: Floats, sums: Floats) -> None:
    for sample in range(len(weights)):
        weight = weights[sample]
        for channel in range(len(values)):
            gap = values[channel, sample] - origin[channel]
            sums[0, channel] += weight * gap
            sums[1, channel] += weight * gap * gap

"""First-order features: statistics, the intensity histogram and the intensity-volume histogram.

All work on a tally, the distinct values in order with their counts, so one kernel describes intensities,
grey levels and the sliding window of a feature map.
"""

from typing import NamedTuple

import numpy as np

from voxlearn.algorithms.arrays import Floats
from voxlearn.algorithms.radiomics.grey_levels import Bins, Levels
from voxlearn.algorithms.radiomics.region import Integers, Values
from voxlearn.runtime.jit import kernel

STATISTICS = (
    "mean", "var", "std", "skew", "kurt", "median", "min", "p10", "p90", "max", "iqr", "range", "mad", "rmad",
    "medad", "cov", "qcod", "energy", "rms", "smoothness", "mode", "entropy", "uniformity",
)  # fmt: skip


class Tally(NamedTuple):
    values: Floats
    counts: Integers


def tally(values: Floats) -> Tally:
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32)  # these sort twice as fast
    distinct = np.sort(narrow if (narrow == values).all() else values).astype(np.float64, copy=False)
    counts = np.empty(len(values), np.int64)
    size = _merge_equal(distinct, counts)
    return Tally(distinct[:size], counts[:size])


@kernel
def _merge_equal(values: Floats, counts: Integers) -> int:
    """Move the distinct ones of some sorted values to the front, and count each."""
    last, count, previous = 0, 0, values[0]
    for value in values:
        is_new = value > previous  # so NaN, which is sorted last, adds none
        last += is_new
        count = count * (not is_new) + 1
        values[np.uint64(last)], counts[np.uint64(last)], previous = value, count, value
    return last + 1


def statistics(tallied: Tally) -> Values:
    return dict(zip(STATISTICS, describe(*tallied), strict=True))


def histogram_features(levels: Levels) -> Values:
    greys, histogram = levels.greys[1:], levels.histogram
    values = statistics(Tally(greys.astype(np.float64), histogram[greys - 1]))
    if len(histogram) == 1:
        return values | dict.fromkeys(("max_grad", "max_grad_g", "min_grad", "min_grad_g"), np.nan)
    slopes = np.gradient(histogram)
    rise, fall = slopes.argmax(), slopes.argmin()
    steepest = {"max_grad": slopes[rise], "min_grad": slopes[fall]}
    return values | steepest | {"max_grad_g": rise + 1, "min_grad_g": fall + 1}


def intensity_volume_features(tallied: Tally, bins: Bins, first: float, step: float) -> Values:
    """Features of the share of the volume that reaches each bin. Bin k stands for `first + k * step`."""
    last = float(bins.number - 1)
    v10, v90, area, bin10, bin90 = _follow_curve(*tallied, float(bins.start), float(bins.width), last)
    i10, i90 = first + step * (bin10 + 1), first + step * (bin90 + 1)
    if not last:
        v10 = v90 = np.nan
    return {
        "v10": v10,
        "v90": v90,
        "i10": i10,
        "i90": i90,
        "diff_v10_v90": v10 - v90,
        "diff_i10_i90": i10 - i90,
        "auc": area / last if last else np.nan,
    }


@kernel
def _follow_curve(
    values: Floats, counts: Integers, start: float, width: float, last: float
) -> tuple[float, ...]:
    """V10, V90, the area under the curve, and the last bins that over 10% and 90% of the volume reach."""
    total = counts.sum()
    reaching, v10, v90, area, bin10, bin90 = total, 0, 0, 0.0, 0.0, 0.0
    for index in range(len(values)):
        place, count = min(max(np.floor((values[index] - start) / width + 1e-9), 0.0), last), counts[index]
        v10 += count * (place >= last / 10)
        v90 += count * (place >= 9 * last / 10)
        area += count * (place + (place < last) / 2)  # by the trapezoidal rule
        bin10 = place if 10 * reaching > total else bin10
        bin90 = place if 10 * reaching > 9 * total else bin90
        reaching -= count
    return v10 / total, v90 / total, area / total, bin10, bin90


@kernel
def describe(values: Floats, counts: Integers) -> tuple[float, ...]:
    """The STATISTICS of a tally."""
    low, high = values[0], values[-1]
    total, excess = 0, 0.0
    for index in range(len(values)):
        total += counts[index]
        excess += counts[index] * (values[index] - low)
    mean = low + excess / total
    p10, at = _percentile(values, counts, total, 10.0, (0, counts[0]))
    p25, at = _percentile(values, counts, total, 25.0, at)
    median, at = _percentile(values, counts, total, 50.0, at)
    p75, at = _percentile(values, counts, total, 75.0, at)
    p90, at = _percentile(values, counts, total, 90.0, at)

    second = third = fourth = from_mean = from_median = central = central_sum = 0.0
    for index in range(len(values)):
        value, count = values[index], counts[index]
        gap = value - mean
        second += count * gap**2
        third += count * gap**3
        fourth += count * gap**4
        from_mean += count * abs(gap)
        from_median += count * abs(value - median)
        if p10 <= value <= p90:
            central += count
            central_sum += count * gap

    from_central = information = squares = 0.0
    mode, most, central_gap = low, counts[0], central_sum / central
    for index in range(len(values)):
        value, count = values[index], counts[index]
        if p10 <= value <= p90:
            from_central += count * abs(value - mean - central_gap)
        if count > 1:
            information += count * np.log2(count)
        squares += float(count) ** 2
        if count > most or (count == most and abs(value - mean) < abs(mode - mean)):
            mode, most = value, count

    variance = second / total
    deviation, power = np.sqrt(variance), variance + mean**2
    scaled_variance = variance / (high - low) ** 2 if high > low else 0.0
    return (
        mean, variance, deviation, third / total / deviation**3, fourth / total / variance**2 - 3, median,
        low, p10, p90, high, p75 - p25, high - low, from_mean / total, from_central / central,
        from_median / total, deviation / mean, (p75 - p25) / (p75 + p25), power * total, np.sqrt(power),
        1 - 1 / (1 + scaled_variance), mode, (total * np.log2(total) - information) / total,
        squares / total / total,
    )  # fmt: skip


@kernel(inline=True)
def _percentile(
    values: Floats, counts: Integers, total: int, percent: float, start: tuple[int, int]
) -> tuple[float, tuple[int, int]]:
    """Interpolated between the two nearest values, as NumPy does.

    The search goes on from `start`, an index and the count up to it, and also returns where it stopped.
    """
    place = (total - 1) * percent / 100
    index, passed = start
    while passed <= place:
        index += 1
        passed += counts[index]
    beyond = place - (passed - 1)
    step = beyond * (values[index + 1] - values[index]) if beyond > 0 else 0.0
    return values[index] + step, (index, passed)

"""Outlines as other readers might have drawn them, and the agreement between readings."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import fdtri

from voxlearn.algorithms.arrays import Flags, Floats
from voxlearn.algorithms.radiomics.region import padded
from voxlearn.algorithms.volumes.depth import depth_below_surface

_SHARE_OF_RADIUS = 0.07
_SHIFTS_A_WAVE = 8
_UPPER = 0.975


def usual_shift(mask: Flags, spacing: Floats, flat: bool) -> float:
    """The standard deviation of the movement in mm: 7% of the radius, and at least half a voxel.

    The radius is that of a ball with the same volume for its surface, so thin shapes move less.
    """
    axes = range(int(flat), 3)
    bordered = padded(mask)
    surface = sum(np.count_nonzero(np.diff(bordered, axis=axis)) / spacing[axis] for axis in axes)
    radius = (8 / np.pi if flat else 4.5) * np.count_nonzero(mask) / surface  # voxels' faces make a staircase
    return max(_SHARE_OF_RADIUS * radius, spacing[axes].min() / 2)


def perturbed(mask: Flags, spacing: Floats, shift: float, random: np.random.Generator) -> Flags:
    """Outlines as another reader might have drawn them.

    The boundary moves along its normal by a smooth random amount, of which one part is the same all round, as
    when a reader draws generously, and one varies from place to place.
    """
    from scipy.ndimage import zoom

    if mask.all():
        return mask
    outside, inside = (depth_below_surface(side, spacing) for side in (~mask, mask))
    half_voxel = spacing[np.array(mask.shape) > 1].min() / 2
    distance = np.where(mask, half_voxel - inside, outside - half_voxel)
    knots = np.minimum(np.ceil(mask.shape * spacing / (_SHIFTS_A_WAVE * shift)).astype(int) + 1, mask.shape)
    waves = zoom(random.standard_normal(knots), mask.shape / knots, order=2, mode="nearest")
    return distance < shift * (random.standard_normal() + waves) / np.sqrt(2)


def intraclass_correlations(ratings: Floats, *, same_readers: bool) -> Floats:
    """Each feature's ICC from [subject, feature, reading] (Shrout and Fleiss, 1979).

    It is of single readings, for absolute agreement, over the subjects that have every reading.
    It is ICC(2,1) if each reading is one reader's, and ICC(1,1) if the readings are interchangeable.
    """
    return _Variances.of(ratings, same_readers).icc()


def intraclass_correlation(ratings: Floats, *, same_readers: bool) -> tuple[float, float, float]:
    """The ICC of one feature's [subject, reading], none of which is missing, and its 95% interval."""
    n, k = ratings.shape
    found = _Variances.of(ratings[:, None], same_readers)
    icc = found.icc().item()
    if np.isnan(icc) or icc > 1 - 1e-15:
        return icc, icc, icc
    above, below = n - 1, float(n * (k - 1))
    with np.errstate(all="ignore"):
        if same_readers:
            # Satterthwaite's degrees of freedom for the mixture of the readers' and the error's mean squares.
            of_readers = k * icc * found.readers.item()
            of_error = np.float64(n * (1 + (k - 1) * icc) - k * icc) * found.error.item()
            below = (k - 1) * above * (of_readers + of_error) ** 2 / (above * of_readers**2 + of_error**2)
        low, high = found.icc(np.array([1 / fdtri(above, below, _UPPER), fdtri(below, above, _UPPER)]))
    return icc, float(low), float(high)


class _Variances(NamedTuple):
    """The mean squares of each feature, and what the ICC's denominator adds to that between subjects."""

    between: Floats
    readers: Floats
    error: Floats
    rest: Floats

    @classmethod
    def of(cls, ratings: Floats, same_readers: bool) -> Self:
        complete = np.isfinite(ratings).all(2, keepdims=True)
        n, k = complete.sum((0, 2)), ratings.shape[2]
        with np.errstate(all="ignore"):
            values = np.where(complete, ratings, 0)
            values /= np.abs(values).max((0, 2), keepdims=True, initial=0)
            values = (values - (values.sum((0, 2)) / (n * k))[:, None]) * complete
            between = k * np.square(values.mean(2)).sum(0) / (n - 1)
            between[(n < 3) | ~(np.abs(values).max((0, 2), initial=0) > 1e-12)] = np.nan
            within = values.var(2, ddof=1).sum(0) / n
            readers = values.sum(0).var(1, ddof=1) / n
            if not same_readers:
                return cls(between, readers, within, (k - 1) * within)
            error = np.maximum(n * within - readers, 0) / (n - 1)
            return cls(between, readers, error, (k * readers + (k * n - k - n) * error) / n)

    def icc(self, factors: Floats | float = 1) -> Floats:
        with np.errstate(all="ignore"):
            return (self.between * factors - self.error) / (self.between * factors + self.rest)

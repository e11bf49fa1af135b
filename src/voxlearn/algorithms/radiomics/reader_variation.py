"""Outlines as other readers might have drawn them, and the agreement between readings."""

import numpy as np
from scipy.special import fdtri

from voxlearn.algorithms.arrays import Flags, Floats
from voxlearn.algorithms.radiomics.region import padded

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
    from scipy.ndimage import distance_transform_edt, zoom

    if mask.all():
        return mask
    outside, inside = (distance_transform_edt(side, spacing) for side in (~mask, mask))
    half_voxel = spacing[np.array(mask.shape) > 1].min() / 2
    distance = np.where(mask, half_voxel - inside, outside - half_voxel)
    knots = np.minimum(np.ceil(mask.shape * spacing / (_SHIFTS_A_WAVE * shift)).astype(int) + 1, mask.shape)
    waves = zoom(random.standard_normal(knots), mask.shape / knots, order=2, mode="nearest")
    return distance < shift * (random.standard_normal() + waves) / np.sqrt(2)


def intraclass_correlation(ratings: Floats, *, same_readers: bool) -> tuple[float, float, float]:
    """The ICC of [subject, reading] and its 95% interval (Shrout and Fleiss, 1979).

    It is of single readings, for absolute agreement.
    It is ICC(2,1) if each column is one reader's, and ICC(1,1) if the columns are interchangeable.
    """
    n, k = ratings.shape
    if n < 3 or np.ptp(ratings) <= 1e-12 * np.abs(ratings).max():
        return np.nan, np.nan, np.nan
    ratings = (ratings - ratings.mean()) / ratings.std()
    between = k * ratings.mean(1).var(ddof=1)
    within = ratings.var(1, ddof=1).mean()
    if within < 1e-15:
        return 1.0, 1.0, 1.0
    if not same_readers:
        factors = np.array([1, 1 / fdtri(n - 1, n * (k - 1), _UPPER), fdtri(n * (k - 1), n - 1, _UPPER)])
        return tuple(((between * factors - within) / (between * factors + (k - 1) * within)).tolist())

    readers = n * ratings.mean(0).var(ddof=1)
    error = max(n * within - readers, 0) / (n - 1)
    rest = (k * readers + (k * n - k - n) * error) / n
    icc = (between - error) / (between + rest)
    # Satterthwaite's degrees of freedom for the mixture of the readers' and the error's mean squares.
    of_readers, of_error = k * icc * readers, (n * (1 + (k - 1) * icc) - k * icc) * error
    with np.errstate(all="ignore"):
        freedom = (k - 1) * (n - 1) * (of_readers + of_error) ** 2 / ((n - 1) * of_readers**2 + of_error**2)
        factors = np.array([1, 1 / fdtri(n - 1, freedom, _UPPER), fdtri(freedom, n - 1, _UPPER)])
        return tuple(((between * factors - error) / (between * factors + rest)).tolist())

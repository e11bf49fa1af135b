"""Channels on one scale, for methods that measure distances across them."""

import numpy as np

from voxlearn.algorithms.arrays import Floats, Reals
from voxlearn.algorithms.sampling.samples import Samples


def equalised(values: Reals) -> tuple[Reals, Floats]:
    """Channels by voxels with the spread of the first that varies, and the factors that did it."""
    spreads = np.sqrt(Samples(values).summary.variance)
    varying = spreads > 0
    factors = np.divide(spreads[varying.argmax()], spreads, out=np.ones(len(values)), where=varying)
    return values * factors.astype(values.dtype)[:, None], factors

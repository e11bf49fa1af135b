"""A Gaussian mixture on the voxels' values."""

from functools import partial

import numpy as np

from voxlearn.algorithms.mixture import COVARIANCES, Covariance
from voxlearn.algorithms.mixture_fit import fit_mixture
from voxlearn.algorithms.samples import Samples
from voxlearn.images.voxels import Voxels
from voxlearn.runtime.errors import check_choice
from voxlearn.segmentation.methods.fit import Bell, Fit


def fit(voxels: Voxels, classes: int, seed: int, *, covariance: Covariance = "full") -> Fit:
    check_choice("covariance", covariance, COVARIANCES)
    samples = Samples(voxels.values)
    found = fit_mixture(samples, classes, covariance, seed=seed)
    mixture = found.mixture
    first_channel = zip(mixture.weights, mixture.means[:, 0], np.sqrt(mixture.variances[:, 0]), strict=True)
    return Fit(
        mixture.labels(samples),
        classes,
        posteriors=partial(mixture.posteriors, samples),
        objective="log-likelihood per voxel",
        history=found.history,
        bells=[Bell(index, *shape) for index, shape in enumerate(first_channel)],
        details={"bic": found.bic},
    )

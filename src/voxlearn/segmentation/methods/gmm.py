"""A Gaussian mixture on the voxels' values."""

import numpy as np

from voxlearn.algorithms.mixtures.fit import fit_mixture
from voxlearn.algorithms.mixtures.parameters import COVARIANCES, Covariance
from voxlearn.algorithms.sampling.samples import Samples
from voxlearn.runtime.checks import check_choice
from voxlearn.segmentation.methods.fit import Classifier, Gaussian, OnValues


@OnValues
def fit(samples: Samples, classes: int, seed: int, *, covariance: Covariance = "full") -> Classifier:
    check_choice("covariance", covariance, COVARIANCES)
    found = fit_mixture(samples, classes, covariance, seed=seed)
    mixture = found.mixture
    first_channel = zip(mixture.weights, mixture.means[:, 0], np.sqrt(mixture.variances[:, 0]), strict=True)
    findings = {
        "objective": "log-likelihood per voxel",
        "history": found.history,
        "gaussians": [Gaussian(index, *shape) for index, shape in enumerate(first_channel)],
        "details": {"bic": found.bic},
    }
    return Classifier(mixture.labels, classes, mixture.posteriors, findings)

"""k-means on the voxels' values."""

from voxlearn.algorithms.kmeans import fit_kmeans
from voxlearn.algorithms.nearest import nearest_centres
from voxlearn.algorithms.samples import Samples
from voxlearn.images.voxels import Voxels
from voxlearn.segmentation.methods.fit import Fit


def fit(voxels: Voxels, classes: int, seed: int) -> Fit:
    samples = Samples(voxels.values)
    found = fit_kmeans(samples, classes, seed=seed)
    return Fit(
        nearest_centres(samples, found.centres),
        len(found.centres),
        objective="sum of squares within classes",
        history=found.history,
        details={"centres": found.centres},
    )

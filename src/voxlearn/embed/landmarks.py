"""What MDS and Isomap share: landmarks, and placing new samples."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from voxlearn.algorithms.mds.classical_scaling import Scaling
from voxlearn.estimators.estimator_base import MetricEstimator, rows_to_place, seed_from
from voxlearn.runtime.checks import check_count
from voxlearn.runtime.messages import note, warn


class DistanceEmbedding(ClassNamePrefixFeaturesOutMixin, TransformerMixin, MetricEstimator):
    """A map made from distances, of all samples or of some landmarks around which the rest are placed."""

    n_components: int
    n_landmarks: int | str | None
    random_state: Any
    embedding_: NDArray[np.float64]

    def fit_transform(self, X: ArrayLike, y: object = None, **settings: Any) -> NDArray[np.float64]:
        """Make the map and return the samples' coordinates."""
        return self.fit(X, y, **settings).embedding_

    def transform(self, X: ArrayLike) -> NDArray[np.float64]:
        """Place samples on the fitted map."""
        rows = rows_to_place(self, X)
        return self.placement_.place(rows)

    @property
    def _n_features_out(self) -> int:
        return self.embedding_.shape[1]

    def _choose_landmarks(self, samples: int, *, exact_up_to: int, usual: int) -> NDArray[np.intp] | None:
        """A random subset, or None for all samples."""
        count = self.n_landmarks
        if count is None or (count == "auto" and samples <= exact_up_to):
            return None
        if count == "auto":
            count = max(usual, 2 * self.n_components)
        check_count('n_landmarks, unless "auto" or None,', count, self.n_components + 1)
        if int(count) >= samples:
            return None
        note(f"The map was made from {count:,} random landmarks, and the other samples were placed on it.")
        random = np.random.default_rng(seed_from(self.random_state))
        return np.sort(random.choice(samples, int(count), replace=False))


def warn_of_flat_axes(scaling: Scaling) -> None:
    """Say so if the distances span fewer dimensions than were asked for."""
    asked, spanned = scaling.axes.shape[1], np.count_nonzero(scaling.axes.any(0))
    if spanned < asked:
        warn(f"The distances span only {spanned} of the {asked} components asked for; the others are all 0.")

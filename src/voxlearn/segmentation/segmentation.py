"""The result of `segment`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.volumes.class_moments import ClassMoments
from voxlearn.images.image import Image
from voxlearn.images.voxels import Voxels
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.results import Result, Row
from voxlearn.segmentation.compare import Comparison
from voxlearn.segmentation.methods.fit import Fit
from voxlearn.segmentation.sizes import size_unit

MOST_CLASSES = 255


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Segmentation(Result):
    """A scan's labels, 1..K by rising mean of the first channel or as a model was taught, and 0 outside."""

    kind = "segmentation"

    labels: Image
    voxels: Voxels
    fit: Fit
    numbers: NDArray[np.intp]
    """The label that each of the fit's classes was given."""
    moments: ClassMoments
    """In the order of the fit's classes."""
    names: Mapping[int, str]
    comparison: Comparison | None = None

    @cached_property
    def probabilities(self) -> Image:
        """One channel for each class, summing to 1 inside the mask. A method without them gives 0 or 1."""
        order = np.argsort(self.numbers)
        if self.fit.posteriors is None:
            return self.voxels.to_image((self.fit.labels == order[:, None]).astype(np.float32))
        return self.voxels.to_image(self.fit.posteriors()[order])

    @cached_property
    def uncertainty(self) -> Image:
        """1 minus the lead of the likeliest class over the next: 0 is sure, and 1 a tie."""
        if self.fit.posteriors is None:
            raise InputError("There is no uncertainty without probabilities. Use tissue, gmm or a model.")
        second, first = np.partition(self.fit.posteriors(), -2, axis=0)[-2:]
        return self.voxels.to_image(1 - first + second)

    @cached_property
    def corrected(self) -> Image:
        """The scan without its bias field."""
        if self.fit.corrected is None:
            raise InputError("Only the tissue method estimates a bias field, so there is no corrected scan.")
        return self.fit.corrected()

    def rows(self) -> list[Row]:
        return class_rows(self.labels, self.moments, self.numbers, self.names)

    def tables(self) -> list[list[Row]]:
        scores = [self.comparison.scores, self.comparison.better_scores or []] if self.comparison else []
        return [self.rows(), *scores]

    def summary(self) -> dict[str, Any]:
        comparison = {"comparison": self.comparison.summary()} if self.comparison else {}
        return {"method": self.settings["method"], "classes": self.rows(), **self.fit.details, **comparison}


def class_rows(
    grid: Image, moments: ClassMoments, numbers: NDArray[np.intp], names: Mapping[int, str]
) -> list[Row]:
    """Each class's size, and its mean and spread in each channel, by rising label."""
    unit, size = size_unit(grid)
    rows = []
    for index in np.argsort(numbers):
        label, count = int(numbers[index]), int(moments.counts[index])
        row: Row = {"label": label, **({"name": names.get(label, "")} if names else {})}
        row |= {"voxels": count, unit: count * size, "percent": 100 * count / int(moments.counts.sum())}
        spreads = zip(moments.means[index].tolist(), moments.deviations[index].tolist(), strict=True)
        for channel, (mean, deviation) in enumerate(spreads, 1):
            suffix = f"_{channel}" if moments.means.shape[1] > 1 else ""
            row |= {f"mean{suffix}": mean, f"sd{suffix}": deviation}
        rows.append(row)
    return rows

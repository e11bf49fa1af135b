"""The result of `segment`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.volumes.class_moments import ClassMoments, class_moments
from voxlearn.images.image import Image, Provenance
from voxlearn.images.labels import label_dtype
from voxlearn.images.region_table import as_rows, size_columns, value_columns
from voxlearn.images.voxels import Voxels
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.memory import require_memory
from voxlearn.runtime.results import Result, Row
from voxlearn.segmentation.brain import Brain
from voxlearn.segmentation.compare import Comparison
from voxlearn.segmentation.methods.fit import Fit


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Segmentation(Result):
    """A scan's labels, and the volume of each class.

    Attributes
    ----------
    labels
        The label image, which is 0 outside the mask. Classes count from 1 by rising mean of the first
        channel, or have the values that a model was taught.
    table
        Each class's size, and its mean and standard deviation in each channel.
    probabilities
        An image with one channel per class. A method that has no probabilities gives 0 or 1.
    uncertainty
        An image of 1 minus the difference between the two highest probabilities: 0 is certain, and 1 is a
        tie.
    corrected
        The scan without its bias field, for the tissue method.
    brain_mask
        An image that is 1 in the brain, if the scan shows a head: the mask that was extracted, or given.
    brain_volume_ml
        Grey and white matter together, or None unless the classes are a brain's tissues.
    comparison
        The scores against `truth`, if that was given.
    """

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
    brain: Brain | None = None
    """The fitted atlas, if the scan shows a head."""

    @cached_property
    def probabilities(self) -> Image:
        require_memory(
            4 * self.fit.classes * (self.labels.data.size + 2 * self.voxels.count),
            purpose=f"A probability map of {self.fit.classes} classes",
            instead="Leave out `probabilities=`. `uncertainty=` takes one channel.",
        )
        order = np.argsort(self.numbers)
        if self.fit.posteriors is None:
            return self.voxels.to_image((self.fit.labels == order[:, None]).astype(np.float32))
        return self.voxels.to_image(self.fit.posteriors()[order])

    @cached_property
    def uncertainty(self) -> Image:
        if self.fit.posteriors is None:
            raise InputError("There is no uncertainty without probabilities. Use tissue, gmm or a model.")
        second, first = np.partition(self.fit.posteriors(), -2, axis=0)[-2:]
        return self.voxels.to_image(1 - first + second)

    @cached_property
    def corrected(self) -> Image:
        if self.fit.corrected is None:
            raise InputError(
                "A corrected scan needs `method='tissue'`, the only one that finds a bias field."
            )
        return self.fit.corrected()

    @cached_property
    def brain_mask(self) -> Image:
        if self.brain is None:
            raise InputError(
                f"There is no brain mask, since the atlas was not fitted to {self.voxels.grid.name}. "
                'That needs an MRI of an adult head, and `atlas="auto"`.'
            )
        return self.voxels.grid.with_data(self.voxels.inside.astype(np.uint8), Provenance(labels=True))

    @property
    def brain_volume_ml(self) -> float | None:
        return self.fit.details.get("brain_volume_ml")

    def totals(self) -> list[Row]:
        """The volumes of the brain and of any lesions, as a table of one row or of none."""
        details = self.fit.details
        row = {name: details[name] for name in ("brain_volume_ml", "lesion_ml") if name in details}
        return [row] if row else []

    def rows(self) -> list[Row]:
        return class_rows(self.labels, self.moments, self.numbers, self.names)

    def tables(self) -> list[list[Row]]:
        scores = self.comparison.tables() if self.comparison else []
        return [table for table in (self.rows(), self.totals(), *scores) if table]

    def summary(self) -> dict[str, Any]:
        comparison = {"comparison": self.comparison.summary()} if self.comparison else {}
        return {"method": self.settings["method"], "classes": self.rows(), **self.fit.details, **comparison}


def label_voxels(
    voxels: Voxels,
    fit: Fit,
    numbers: NDArray[np.intp] | None,
    names: Mapping[int, str],
    settings: Mapping[str, Any],
) -> Segmentation:
    """Label the fit's classes with `numbers`, or else by rising mean. `names` are by label."""
    found = np.add(fit.labels, 1, dtype=np.uint8, casting="unsafe")
    moments = class_moments(voxels.values, found, fit.classes)
    numbers = numbered_by_mean(moments) if numbers is None else numbers
    if numbers.tolist() != list(range(1, fit.classes + 1)):
        found = np.array([0, *numbers], label_dtype(numbers.max()))[found]
    names = names or dict(sorted(zip(numbers.tolist(), fit.names, strict=False)))
    labels = voxels.grid.with_data(voxels.to_image(found).data, Provenance(label_names=names, labels=True))
    return Segmentation(
        labels=labels,
        voxels=voxels,
        fit=fit,
        numbers=numbers,
        moments=moments,
        names=names,
        settings=settings,
    )


def class_rows(
    grid: Image, moments: ClassMoments, numbers: NDArray[np.intp], names: Mapping[int, str]
) -> list[Row]:
    """Each class's size, and its mean and spread in each channel, by rising label."""
    columns: dict[str, Any] = {"label": numbers}
    if names:
        columns["name"] = np.array([names.get(label, "") for label in numbers.tolist()])
    columns |= size_columns(grid, moments.counts)
    columns |= {"percent": 100 * moments.counts / moments.counts.sum(), **value_columns(moments)}
    return sorted(as_rows(columns), key=lambda row: row["label"])


def numbered_by_mean(moments: ClassMoments) -> NDArray[np.intp]:
    """Each class's label. An empty class keeps its place."""
    numbers = np.arange(1, len(moments.counts) + 1)
    filled = np.flatnonzero(moments.counts)
    numbers[filled[np.argsort(moments.means[filled, 0], kind="stable")]] = filled + 1
    return numbers

"""The methods of `segment` by name, and their options."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from voxlearn.algorithms.mixtures.gaussians import Covariance
from voxlearn.cluster.centre_options import CentreOptions
from voxlearn.runtime.checks import check_choice, check_count
from voxlearn.runtime.errors import InputError, LimitError
from voxlearn.runtime.messages import warn
from voxlearn.segmentation.methods.fit import MOST_CLASSES, Fit
from voxlearn.segmentation.methods.intensity import (
    Rule,
    by_gmm,
    by_kmeans,
    by_meanshift,
    by_som,
    by_threshold,
)
from voxlearn.segmentation.methods.tissue import by_tissue

Method = Literal["tissue", "threshold", "kmeans", "gmm", "meanshift", "som"]

METHODS: dict[str, Callable[..., Fit]] = {
    "tissue": by_tissue,
    "threshold": by_threshold,
    "kmeans": by_kmeans,
    "gmm": by_gmm,
    "meanshift": by_meanshift,
    "som": by_som,
}


@dataclass(frozen=True, kw_only=True)
class SegmentOptions(CentreOptions):
    """Options of single methods.

    It also has the options that are listed under `CentreOptions`.

    Parameters
    ----------
    bias
        tissue: remove a bias field where the scan shows one (the default), or never.
    smoothing
        tissue and a model: how strongly neighbouring voxels are drawn to the same class; 0 for not at all. By
        default 1 for tissue, and 0 for a model.
    thresholds
        threshold: the upper limit of each class but the last.
    rule
        threshold: by default minimum-error for two classes, otsu for more.
    covariance
        gmm: the form of the covariance matrices; full by default.
    bandwidth
        meanshift: the width of the kernel, in the scan's units. By default it is estimated.
    shape
        som: the map's rows and columns; 10 10 by default.
    """

    bias: bool | None = None
    smoothing: float | None = None
    thresholds: list[float] | None = None
    rule: Rule | None = None
    covariance: Covariance | None = None

    def for_method(self, method: str) -> dict[str, Any]:
        """Every option of `METHODS[method]`, with its default if it was not set. Others are refused."""
        check_choice("method", method, tuple(METHODS))
        parameters = inspect.signature(METHODS[method]).parameters.values()
        defaults = {each.name: each.default for each in parameters if each.kind == each.KEYWORD_ONLY}
        given = self.given()
        if unknown := given.keys() - defaults:
            known = ", ".join(f"`{name}=`" for name in defaults)
            raise InputError(f"The {method} method has no option `{min(unknown)}=`. It has: {known}.")
        if "thresholds" in given:
            given["thresholds"] = np.ravel(given["thresholds"]).tolist()
        return defaults | given


@dataclass(frozen=True)
class MethodPlan:
    """What the options of `segment` settle before a voxel is read, in memory or by chunk."""

    method: str
    classes: int | None
    """None if the scan is to decide."""
    options: dict[str, Any]
    """All of the method's own."""

    @property
    def keeps_padding(self) -> bool:
        """One threshold is there to part the foreground from what surrounds it."""
        return self.method == "threshold" and self.classes == 2

    @property
    def suits_brain_tissues(self) -> bool:
        """Whether the classes of a brain are to be fluid, grey and white matter."""
        return self.method == "tissue" and self.classes in (3, None)

    @property
    def fixed_cuts(self) -> bool:
        return self.options.get("thresholds") is not None

    def warn_of_empty(self, labels: Iterable[int]) -> None:
        for label in labels:
            warn(
                f"Class {label} has no voxels."
                + ("" if self.fixed_cuts else " The scan may show fewer classes.")
            )


def plan_method(
    method: str | None, classes: Any, names: Sequence[str], seed: int, options: SegmentOptions
) -> MethodPlan:
    """Check the options of `segment`, and fill in their defaults."""
    method = method or "tissue"
    own_options = options.for_method(method)
    check_count("seed", seed, 0)
    wanted = wanted_classes(classes, names, options)
    if method == "meanshift" and classes is None and not len(names):
        wanted = None
    return MethodPlan(method, wanted, own_options)


def check_model_alone(names: Sequence[str], options: SegmentOptions, **others: Any) -> None:
    """Refuse the options of `segment` that a model has no use for."""
    for name, value in (others | {"names": list(names) or None} | options.given()).items():
        if value is not None and name != "smoothing":
            raise InputError(f"A model brings its own classes and method, so leave `{name}=` out.")


def wanted_classes(classes: Any, names: Sequence[str], options: SegmentOptions) -> int | None:
    """The number of classes, or None if the scan is to decide."""
    if np.ndim(names) != 1:
        raise InputError(f"`names=` must be a list with one name for each class; got {names!r}.")
    if classes in (None, "auto") and options.thresholds is not None:
        classes = np.size(options.thresholds) + 1
    elif classes is None and len(names):
        classes = len(names)
    elif classes is None:
        classes = 2 if options.rule == "minimum-error" else 3
    if classes == "auto":
        if len(names):
            raise InputError('The names fix the number of classes. Leave out them or `classes="auto"`.')
        return None
    check_count('classes, unless "auto",', classes, 2)
    if len(names) not in (0, classes):
        raise InputError(f"{len(names)} names were given for {classes} classes.")
    if classes > MOST_CLASSES:
        raise LimitError(f"At most {MOST_CLASSES} classes can be made, not {classes}. Try `supervoxels`.")
    return int(classes)

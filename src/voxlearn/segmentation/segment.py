"""From a scan to labels."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib import import_module
from numbers import Integral
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.volumes.class_moments import ClassMoments, class_moments
from voxlearn.images.files import ImageLike
from voxlearn.images.image import Provenance
from voxlearn.images.reading import Reading, ScanLike
from voxlearn.images.voxels import Voxels, select_voxels
from voxlearn.models.model import Model
from voxlearn.runtime.errors import InputError, LimitError, check_choice
from voxlearn.runtime.outputs import PathLike
from voxlearn.runtime.remarks import warn
from voxlearn.runtime.results import job
from voxlearn.segmentation.compare import compare
from voxlearn.segmentation.methods.fit import Fit
from voxlearn.segmentation.segmentation import MOST_CLASSES, Segmentation

Method = Literal["tissue", "threshold", "kmeans", "gmm", "meanshift", "som"]


@job
def segment(
    scan: ScanLike,
    mask: ImageLike | None = None,
    *,
    method: Method | None = None,
    model: Model | PathLike | None = None,
    classes: int | Literal["auto"] | None = None,
    names: Sequence[str] = (),
    denoise: bool = False,
    supervoxels: int | None = None,
    truth: ImageLike | None = None,
    pairing: Mapping[int, int] | None = None,
    seed: int = 0,
    **options: Any,
) -> Segmentation:
    """Divide a scan's voxels into classes.

    Parameters
    ----------
    scan
        An image, path or array. A list gives the channels of one scan.
    mask
        The voxels to use. Without it padding is left out; "none" keeps every voxel.
    method
        "tissue" (partial volumes, neighbours and bias), the default, or "threshold", "kmeans", "gmm",
        "meanshift" or "som".
    model
        A model from `teach`, or its file, to apply instead. Its one option is `smoothing`.
    classes
        How many, or "auto". By default what `names` or `thresholds` imply, else 3; for meanshift, "auto".
    names
        The classes' names, from the darkest up.
    denoise
        Remove noise first, as `denoise` does.
    supervoxels
        Classify about this many supervoxels, by their means, instead of single voxels.
    truth, pairing
        Reference labels to score against, as in `compare`.
    **options
        The method's own: `bias` and `smoothing` for tissue, `thresholds` and `rule` for threshold,
        `max_iter`, `tol`, `online`, `min_size`, `max_size` and `max_spread` for kmeans, `covariance` for gmm,
        `bandwidth` and `kernel` for meanshift, `shape` and `topology` for som.

    Examples
    --------
    >>> stripes = np.repeat([10.0, 50.0, 90.0], 400).reshape(30, 40)
    >>> segment(stripes).table["voxels"].tolist()
    [400, 400, 400]
    """
    if options.get("client") is not None:
        raise InputError(
            "segment works on one scan in this process. To use a client, call vl.run_cohort(vl.segment, "
            '"cases.csv", "folder", client=client) for a case list, or vl.run_by_chunk for one huge image.'
        )
    if model is not None:
        from voxlearn.segmentation.teaching.applying import apply_model

        others: dict[str, Any] = {
            "method": method,
            "classes": classes,
            "names": names or None,
            "denoise": denoise or None,
        }
        return apply_model(scan, mask, model, truth, pairing, supervoxels=supervoxels, **others, **options)
    method = method or "tissue"
    run, options = method_options(method, options)
    counts_itself = method == "meanshift" and not names and classes in (None, "auto")
    wanted = None if counts_itself else wanted_classes(classes, names, options)
    given = options.get("thresholds") is not None
    voxels = select_voxels(
        scan, mask, keep_padding=method == "threshold" and wanted == 2, distinct=wanted or 2
    )
    true_labels = None if truth is None else Reading().labels(truth, voxels.grid)
    if not given:
        voxels.require_distinct(wanted or 2)
    fit = _fit(partial(run, seed=seed, **options), voxels, wanted, counts_itself, denoise, supervoxels)

    if fit.classes > MOST_CLASSES:
        raise LimitError(
            f"The {method} method made {fit.classes:,} classes; at most {MOST_CLASSES} are kept."
        )
    found = np.add(fit.labels, 1, dtype=np.uint8, casting="unsafe")
    moments = class_moments(voxels.values, found, fit.classes)
    numbers = numbered_by_mean(moments)
    if (numbers != np.arange(1, fit.classes + 1)).any():
        found = np.array([0, *numbers], np.uint8)[found]
    for label in numbers[moments.counts == 0]:
        warn(f"Class {label} has no voxels." + ("" if given else " The scan may show fewer classes."))
    named = dict(enumerate(names, 1))
    labels = voxels.grid.with_data(voxels.to_image(found).data, Provenance(label_names=named, labels=True))
    return Segmentation(
        labels=labels,
        voxels=voxels,
        fit=fit,
        numbers=numbers,
        moments=moments,
        names=named,
        comparison=None if true_labels is None else compare(labels, true_labels, pairing=pairing),
        settings={
            "method": method,
            "classes": fit.classes,
            **options,
            "denoise": denoise,
            "supervoxels": supervoxels,
            "seed": seed,
        },
    )


def _fit(
    run: Callable[..., Fit],
    voxels: Voxels,
    classes: int | None,
    counts_itself: bool,
    denoise: bool,
    supervoxels: int | None,
) -> Fit:
    if denoise:
        from voxlearn.segmentation.denoise import denoise_voxels

        voxels = denoise_voxels(voxels)
    if classes is None and not counts_itself:
        from voxlearn.segmentation.methods.tissue import choose_classes

        classes = choose_classes(voxels)
    if supervoxels is None:
        return run(voxels, classes)
    from voxlearn.segmentation.methods.pooled import fit_on_supervoxels

    return fit_on_supervoxels(partial(run, classes=classes), voxels, supervoxels, classes or 2)


def method_options(method: Method, options: Mapping[str, Any]) -> tuple[Callable[..., Fit], dict[str, Any]]:
    """The method's function and all its options, with defaults for those that are None or not given."""
    check_choice("method", method, get_args(Method))
    run = import_module(f"voxlearn.segmentation.methods.{method}").fit
    parameters = inspect.signature(run).parameters.values()
    defaults = {option.name: option.default for option in parameters if option.kind == option.KEYWORD_ONLY}
    given = {name: value for name, value in options.items() if value is not None}
    if unknown := given.keys() - defaults:
        raise InputError(
            f"The {method} method has no option {min(unknown)}. It has: {', '.join(defaults) or 'none'}."
        )
    if "thresholds" in given:
        given["thresholds"] = np.ravel(given["thresholds"]).tolist()
    return run, defaults | given


def wanted_classes(classes: object, names: Sequence[str], options: Mapping[str, Any]) -> int | None:
    """The number of classes, or None if the scan is to decide."""
    if classes is None:
        thresholds = options.get("thresholds")
        classes = (
            len(thresholds) + 1
            if thresholds
            else len(names) or (2 if options.get("rule") == "minimum-error" else 3)
        )
    if names and len(names) != classes:
        raise InputError(f"{len(names)} names were given for {classes} classes.")
    if classes == "auto":
        return None
    if not isinstance(classes, Integral) or int(classes) < 2:
        raise InputError(f'classes must be "auto" or a whole number from 2 up; got {classes!r}.')
    if int(classes) > MOST_CLASSES:
        raise LimitError(f"At most {MOST_CLASSES} classes can be made, not {classes}. Try `supervoxels`.")
    return int(classes)


def numbered_by_mean(moments: ClassMoments) -> NDArray[np.intp]:
    """Each class's label. An empty class keeps its place."""
    numbers = np.arange(1, len(moments.counts) + 1)
    filled = np.flatnonzero(moments.counts)
    numbers[filled[np.argsort(moments.means[filled, 0], kind="stable")]] = filled + 1
    return numbers

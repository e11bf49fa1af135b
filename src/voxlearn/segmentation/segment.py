"""From a scan to labels."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.volumes.class_moments import ClassMoments, class_moments
from voxlearn.images.image import Image, Provenance
from voxlearn.images.labels import label_dtype
from voxlearn.images.voxels import Voxels, select_voxels
from voxlearn.io.image_files import ImageLike
from voxlearn.io.reading import Reading, ScanLike
from voxlearn.io.stored_model import Model
from voxlearn.runtime.checks import check_count
from voxlearn.runtime.errors import InputError, LimitError
from voxlearn.runtime.messages import warn
from voxlearn.runtime.outputs import PathLike
from voxlearn.runtime.results import job
from voxlearn.segmentation.compare import compare
from voxlearn.segmentation.methods.fit import Fit
from voxlearn.segmentation.options import Method, method_options, wanted_classes
from voxlearn.segmentation.segmentation import MOST_CLASSES, Segmentation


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
    seed
        Fixes every random choice.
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
        unused: dict[str, Any] = {"method": method, "classes": classes, "supervoxels": supervoxels}
        unused |= {"names": list(names) or None, "denoise": denoise or None}
        return _by_model(scan, mask, model, truth, pairing, **unused, **options)
    method = method or "tissue"
    run, options = method_options(method, options)
    check_count("seed", seed, 0)
    finds_count = method == "meanshift"
    wanted = wanted_classes(classes, names, options)
    if finds_count and classes is None and not len(names):
        wanted = None

    keep_padding = method == "threshold" and wanted == 2
    voxels = select_voxels(scan, mask, keep_padding=keep_padding, distinct=wanted or 2)
    true_labels = None if truth is None else Reading().labels(truth, voxels.grid)
    fixed_cuts = options.get("thresholds") is not None
    if not fixed_cuts:
        voxels.require_distinct(wanted or 2)
    fit = _fit(partial(run, seed=seed, **options), voxels, wanted, finds_count, denoise, supervoxels)
    if fit.classes > MOST_CLASSES:
        raise LimitError(
            f"The {method} method made {fit.classes:,} classes; at most {MOST_CLASSES} are kept."
        )
    if len(names) not in (0, fit.classes):
        warn(f"The {len(names)} names were not used, because the {method} method made {fit.classes} classes.")
        names = ()

    preparation = {"denoise": denoise, "supervoxels": supervoxels}
    settings = {"method": method, "classes": fit.classes, **options, **preparation, "seed": seed}
    result = _result(voxels, fit, None, dict(enumerate(map(str, names), 1)), true_labels, pairing, settings)
    for label in result.numbers[result.moments.counts == 0]:
        warn(f"Class {label} has no voxels." + ("" if fixed_cuts else " The scan may show fewer classes."))
    return result


def _by_model(
    scan: ScanLike,
    mask: ImageLike | None,
    source: Model | PathLike,
    truth: ImageLike | None,
    pairing: Mapping[int, int] | None,
    smoothing: float | None = None,
    **unused: Any,
) -> Segmentation:
    from voxlearn.segmentation.teaching.applying import apply_model, as_voxel_model

    if given := [name for name, value in unused.items() if value is not None]:
        raise InputError(f"A model brings its own classes and method, so leave {given[0]} out.")
    model, images = as_voxel_model(source), Reading().scan(scan)
    true_labels = None if truth is None else Reading().labels(truth, images[0])
    voxels, fit = apply_model(model, images, mask, smoothing or 0)
    settings = {"method": model.method, "classes": fit.classes, "smoothing": smoothing or 0}
    return _result(voxels, fit, model.labels.astype(np.intp), model.names, true_labels, pairing, settings)


def _fit(
    run: Callable[..., Fit],
    voxels: Voxels,
    classes: int | None,
    finds_count: bool,
    denoise: bool,
    supervoxels: int | None,
) -> Fit:
    """Run a method after the steps that any method can have before it."""
    if denoise:
        from voxlearn.processing.denoise import denoise_voxels

        voxels = denoise_voxels(voxels)
    if classes is None and not finds_count:
        from voxlearn.segmentation.methods.tissue import choose_classes

        classes = choose_classes(voxels)
    if supervoxels is None:
        return run(voxels, classes)
    from voxlearn.segmentation.methods.pooled import fit_on_supervoxels

    return fit_on_supervoxels(partial(run, classes=classes), voxels, supervoxels, classes or 2)


def _result(
    voxels: Voxels,
    fit: Fit,
    numbers: NDArray[np.intp] | None,
    names: Mapping[int, str],
    truth: Image | None,
    pairing: Mapping[int, int] | None,
    settings: Mapping[str, Any],
) -> Segmentation:
    """Label the fit's classes with `numbers`, or else by rising mean."""
    found = np.add(fit.labels, 1, dtype=np.uint8, casting="unsafe")
    moments = class_moments(voxels.values, found, fit.classes)
    numbers = numbered_by_mean(moments) if numbers is None else numbers
    if numbers.tolist() != list(range(1, fit.classes + 1)):
        found = np.array([0, *numbers], label_dtype(numbers.max()))[found]
    labels = voxels.grid.with_data(voxels.to_image(found).data, Provenance(label_names=names, labels=True))
    return Segmentation(
        labels=labels,
        voxels=voxels,
        fit=fit,
        numbers=numbers,
        moments=moments,
        names=names,
        comparison=None if truth is None else compare(labels, truth, pairing=pairing),
        settings=settings,
    )


def numbered_by_mean(moments: ClassMoments) -> NDArray[np.intp]:
    """Each class's label. An empty class keeps its place."""
    numbers = np.arange(1, len(moments.counts) + 1)
    filled = np.flatnonzero(moments.counts)
    numbers[filled[np.argsort(moments.means[filled, 0], kind="stable")]] = filled + 1
    return numbers

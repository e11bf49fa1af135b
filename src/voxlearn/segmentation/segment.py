"""From a scan to labels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.volumes.class_moments import class_moments
from voxlearn.images.image import Image, Provenance
from voxlearn.images.labels import label_dtype
from voxlearn.images.voxels import Voxels, select_voxels
from voxlearn.io.image_files import ImageLike
from voxlearn.io.reading import Reading, ScanLike
from voxlearn.io.stored_model import Model
from voxlearn.processing.denoise import denoise_voxels
from voxlearn.runtime.checks import check_count
from voxlearn.runtime.errors import InputError, LimitError
from voxlearn.runtime.messages import warn
from voxlearn.runtime.outputs import PathLike
from voxlearn.runtime.results import job
from voxlearn.segmentation.compare import compare
from voxlearn.segmentation.methods.choices import METHODS, Method, SegmentOptions, wanted_classes
from voxlearn.segmentation.methods.fit import MOST_CLASSES, Fit
from voxlearn.segmentation.methods.tissue import choose_classes
from voxlearn.segmentation.segmentation import Segmentation, numbered_by_mean
from voxlearn.segmentation.supervoxels import find_supervoxels
from voxlearn.segmentation.voxel_model import apply_model, as_voxel_model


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
    options: SegmentOptions = SegmentOptions(),
    reading: Reading = Reading(),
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
    options
        What only one method takes. Each can be given as a keyword, as in `smoothing=0`.
    reading
        How the images are read. Each can be given as a keyword, as in `align=True`.

    Examples
    --------
    >>> stripes = np.repeat([10.0, 50.0, 90.0], 400).reshape(30, 40)
    >>> segment(stripes).table["voxels"].tolist()
    [400, 400, 400]
    """
    images = reading.scan(scan)
    region = reading.mask(mask, images[0])
    true_labels = None if truth is None else reading.labels(truth, images[0])
    if model is not None:
        unused: dict[str, Any] = {"method": method, "classes": classes, "supervoxels": supervoxels}
        unused |= {"names": list(names) or None, "denoise": denoise or None}
        return _by_model(images, region, model, true_labels, pairing, **unused, **options.given())
    method = method or "tissue"
    own_options = options.for_method(method)
    check_count("seed", seed, 0)
    finds_count = method == "meanshift"
    wanted = wanted_classes(classes, names, options)
    if finds_count and classes is None and not len(names):
        wanted = None

    keep_padding = method == "threshold" and wanted == 2
    voxels = select_voxels(images, region, keep_padding=keep_padding, distinct=wanted or 2)
    fixed_cuts = options.thresholds is not None
    if not fixed_cuts:
        voxels.require_distinct(wanted or 2)
    run = partial(METHODS[method], seed=seed, **own_options)
    fit = _fit(run, voxels, wanted, finds_count, denoise, supervoxels)
    if fit.classes > MOST_CLASSES:
        raise LimitError(
            f"The {method} method made {fit.classes:,} classes; at most {MOST_CLASSES} are kept."
        )
    if len(names) not in (0, fit.classes):
        warn(f"The {len(names)} names were not used, because the {method} method made {fit.classes} classes.")
        names = ()

    preparation = {"denoise": denoise, "supervoxels": supervoxels}
    settings = {"method": method, "classes": fit.classes, **own_options, **preparation, "seed": seed}
    result = _result(voxels, fit, None, dict(enumerate(map(str, names), 1)), true_labels, pairing, settings)
    for label in result.numbers[result.moments.counts == 0]:
        warn(f"Class {label} has no voxels." + ("" if fixed_cuts else " The scan may show fewer classes."))
    return result


def _by_model(
    images: list[Image],
    mask: Image | str | None,
    source: Model | PathLike,
    truth: Image | None,
    pairing: Mapping[int, int] | None,
    smoothing: float | None = None,
    **unused: Any,
) -> Segmentation:
    if given := [name for name, value in unused.items() if value is not None]:
        raise InputError(f"A model brings its own classes and method, so leave `{given[0]}=` out.")
    model = as_voxel_model(source)
    voxels, fit = apply_model(model, images, mask, smoothing or 0)
    settings = {"method": model.method, "classes": fit.classes, "smoothing": smoothing or 0}
    return _result(voxels, fit, model.labels.astype(np.intp), model.names, truth, pairing, settings)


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
        voxels = denoise_voxels(voxels)
    if classes is None and not finds_count:
        classes = choose_classes(voxels)
    if supervoxels is None:
        return run(voxels, classes)
    return _fit_on_supervoxels(partial(run, classes=classes), voxels, supervoxels, classes or 2)


def _fit_on_supervoxels(run: Callable[[Voxels], Fit], voxels: Voxels, count: int, classes: int) -> Fit:
    """Each supervoxel weighs as much as its voxels, and takes one class."""
    found = find_supervoxels(voxels, count)
    pooled = voxels.with_values(found.moments.means.T[:, found.owners])
    pooled.require_distinct(classes)
    fit = run(pooled)
    if fit.posteriors is None:
        return fit
    # Neighbours and bias can give a supervoxel's voxels different classes, so their posteriors are averaged.
    sums = np.array([np.bincount(found.owners, row) for row in fit.posteriors()])
    shares = (sums / sums.sum(0)).astype(np.float32)
    return replace(
        fit, labels=shares.argmax(0)[found.owners], posteriors=partial(np.take, shares, found.owners, 1)
    )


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

"""From a scan to labels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from voxlearn.images.image import Image
from voxlearn.images.voxels import Voxels, select_voxels
from voxlearn.io.image_files import ImageLike
from voxlearn.io.reading import Reading, ScanLike
from voxlearn.io.stored_model import Model
from voxlearn.processing.denoise import denoise_voxels
from voxlearn.runtime.errors import LimitError
from voxlearn.runtime.messages import warn
from voxlearn.runtime.outputs import PathLike
from voxlearn.runtime.results import job
from voxlearn.segmentation.compare import compare
from voxlearn.segmentation.methods.choices import (
    METHODS,
    Method,
    SegmentOptions,
    check_model_alone,
    plan_method,
)
from voxlearn.segmentation.methods.fit import MOST_CLASSES, Fit
from voxlearn.segmentation.methods.tissue import choose_classes
from voxlearn.segmentation.segmentation import Segmentation, label_voxels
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
        check_model_alone(
            names, options, method=method, classes=classes, supervoxels=supervoxels, denoise=denoise or None
        )
        return _scored(_by_model(images, region, model, options.smoothing or 0), true_labels, pairing)
    plan = plan_method(method, classes, names, seed, options)
    voxels = select_voxels(images, region, keep_padding=plan.keeps_padding, distinct=plan.classes or 2)
    if not plan.fixed_cuts:
        voxels.require_distinct(plan.classes or 2)
    run = partial(METHODS[plan.method], seed=seed, **plan.options)
    fit = _fit(run, voxels, plan.classes, plan.method == "meanshift", denoise, supervoxels)
    if fit.classes > MOST_CLASSES:
        raise LimitError(
            f"The {plan.method} method made {fit.classes:,} classes; at most {MOST_CLASSES} are kept."
        )
    if len(names) not in (0, fit.classes):
        warn(f"The {len(names)} names were not used, because {plan.method} made {fit.classes} classes.")
        names = ()

    preparation = {"denoise": denoise, "supervoxels": supervoxels}
    settings = {"method": plan.method, "classes": fit.classes, **plan.options, **preparation, "seed": seed}
    result = label_voxels(voxels, fit, None, dict(enumerate(map(str, names), 1)), settings)
    plan.warn_of_empty(result.numbers[result.moments.counts == 0])
    return _scored(result, true_labels, pairing)


def _by_model(
    images: list[Image], mask: Image | str | None, source: Model | PathLike, smoothing: float
) -> Segmentation:
    model = as_voxel_model(source)
    voxels, fit = apply_model(model, images, mask, smoothing)
    settings = {"method": model.method, "classes": fit.classes, "smoothing": smoothing}
    return label_voxels(voxels, fit, model.labels.astype(np.intp), model.names, settings)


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


def _scored(result: Segmentation, truth: Image | None, pairing: Mapping[int, int] | None) -> Segmentation:
    if truth is None:
        return result
    return replace(result, comparison=compare(result.labels, truth, pairing=pairing))

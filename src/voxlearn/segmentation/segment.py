"""From a scan to labels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from voxlearn.images.image import Image
from voxlearn.images.pictures import note_assumed_spacing
from voxlearn.images.voxels import Voxels, select_voxels
from voxlearn.io.image_files import ImageLike
from voxlearn.io.reading import Reading, ScanLike
from voxlearn.io.stored_model import Model
from voxlearn.processing.denoise import denoise_voxels
from voxlearn.runtime.checks import check_choice
from voxlearn.runtime.errors import InputError, LimitError
from voxlearn.runtime.messages import warn
from voxlearn.runtime.outputs import PathLike
from voxlearn.runtime.results import job
from voxlearn.segmentation.brain import Brain, find_brain, with_gaps_filled
from voxlearn.segmentation.compare import compare
from voxlearn.segmentation.methods.choices import (
    METHODS,
    Method,
    MethodPlan,
    SegmentOptions,
    check_model_alone,
    plan_method,
)
from voxlearn.segmentation.methods.fit import MOST_CLASSES, Fit
from voxlearn.segmentation.methods.tissue import by_brain_tissue, choose_classes
from voxlearn.segmentation.multi_atlas import by_atlases
from voxlearn.segmentation.segmentation import Segmentation, label_voxels
from voxlearn.segmentation.supervoxels import find_supervoxels
from voxlearn.segmentation.voxel_model import VoxelModel, apply_model, as_voxel_model


@job
def segment(
    scan: ScanLike,
    mask: ImageLike | None = None,
    *,
    method: Method | None = None,
    model: Model | PathLike | None = None,
    atlases: PathLike | Any = None,
    atlas: Literal["auto", "none"] = "auto",
    lesions: ImageLike | None = None,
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
    """Divide a head into fluid, grey and white matter, or any other scan into classes.

    In an MRI of an adult's head the brain is found first, and an atlas guides the tissue model.

    Parameters
    ----------
    scan
        An image, path or array. A list gives the channels of one scan.
    mask
        Segment only the voxels inside this mask. By default the brain of a head, or else everything but the
        image's padding. "none" uses every voxel.
    method
        "tissue", the default, models partial volumes, neighbouring voxels and the bias field. "threshold",
        "kmeans", "gmm", "meanshift" and "som" use intensities alone.
    model
        Apply this model from `teach`, or its file, instead of a method. The labels have the values that it
        was taught.
    atlases
        Segment by multi-atlas label fusion, from this case list with the columns `image` and `labels`.
    atlas
        "auto" looks for a head, extracts its brain and names its tissues. "none" uses no brain atlas.
    lesions
        A mask of lesions, which count as white matter and are reported separately. For a case list, the
        column that names those masks.
    classes
        The number of classes, or "auto". By default it follows from the names or thresholds, or is 3. Mean
        shift finds the number itself.
    names
        The classes' names, from the darkest up.
    denoise
        Remove noise first.
    supervoxels
        Classify about this many supervoxels, by their means, instead of single voxels.
    truth
        Score the result against these reference labels. For a case list, the column that names them.
    pairing
        Which label stands for which true class, as in `compare`.
    seed
        Fixes every random choice.
    options
        The options of single methods; see `SegmentOptions`. Give them as keywords, as in `smoothing=0`.
    reading
        How the images are read. Each can be given as a keyword, as in `align=True`.

    Returns
    -------
    Segmentation
        The labels, their table of volumes, and a head's `brain_mask` and `brain_volume_ml`.

    Raises
    ------
    MethodFailedError
        If the atlas fits a head poorly, or the tissues come out in shares that no brain has.

    References
    ----------
    Santago and Gage, IEEE TMI 12(3), 1993. Van Leemput et al., IEEE TMI 18(10), 1999.
    Fonov et al., NeuroImage 54(1), 2011.

    Examples
    --------
    >>> stripes = np.repeat([10.0, 50.0, 90.0], 400).reshape(30, 40)
    >>> segment(stripes).table["voxels"].tolist()
    [400, 400, 400]
    """
    check_choice("atlas", atlas, ("auto", "none"))
    if model is not None:
        model = as_voxel_model(model)
        reading = model.recipe.value_units.reading(reading)
    images = reading.scan(scan)
    if images[0].provenance.path:  # whoever passes an array knows that it has no pixel size
        note_assumed_spacing(images[0])
    region = reading.mask(mask, images[0])
    true_labels = None if truth is None else reading.labels(truth, images[0])
    if atlases is not None:
        others = {"method": method, "model": model, "classes": classes, "supervoxels": supervoxels}
        others["lesions"] = lesions is not None
        for name, value in {**others, "names": names, "denoise": denoise, **options.given()}.items():
            if value:
                raise InputError(f"The atlases decide the labels, so leave out `{name}=`.")
        return _scored(by_atlases(images, region, atlases, reading), true_labels, pairing)
    if isinstance(model, VoxelModel):
        check_model_alone(
            names,
            options,
            method=method,
            classes=classes,
            supervoxels=supervoxels,
            denoise=denoise or None,
            lesions=lesions,
        )
        smoothing = options.smoothing or 0
        voxels, fit = apply_model(model, images, region, smoothing)
        return _scored(model_segmentation(model, voxels, fit, smoothing), true_labels, pairing)
    plan = plan_method(method, classes, names, seed, options)
    brain = _brain_for(plan, images, region) if atlas == "auto" else None
    guided = plan.suits_brain_tissues and supervoxels is None
    if lesions is not None and not (brain and guided):
        raise InputError(
            f"`lesions=` counts as white matter, but {images[0].name} is not being divided into a brain's "
            "tissues. That takes an MRI of an adult's head, and the default method, classes and atlas."
        )
    if brain:
        region = brain.region
        if guided:
            images = with_gaps_filled(images, brain)
    voxels = select_voxels(
        images, region, keep_padding=plan.keeps_padding, distinct=plan.classes or 2, corners=True
    )
    if not plan.fixed_cuts:
        voxels.require_distinct(plan.classes or 2)
    prepared = denoise_voxels(voxels) if denoise else voxels
    if brain and guided:
        lesion_mask = None if lesions is None else reading.labels(lesions, images[0])
        fit = by_brain_tissue(prepared, brain, lesion_mask, **plan.options)
    else:
        fit = _by_intensity(prepared, plan, seed, supervoxels)
    if fit.classes > MOST_CLASSES:
        raise LimitError(
            f"The {plan.method} method made {fit.classes:,} classes; at most {MOST_CLASSES} are kept."
        )
    if len(names) not in (0, fit.classes):
        warn(f"The {len(names)} names were not used, because {plan.method} made {fit.classes} classes.")
        names = ()

    preparation = {"atlas": atlas, "denoise": denoise, "supervoxels": supervoxels}
    settings = {"method": plan.method, "classes": fit.classes, **plan.options, **preparation, "seed": seed}
    if names:
        settings["names"] = list(names)
    result = label_voxels(voxels, fit, None, dict(enumerate(map(str, names), 1)), settings)
    plan.warn_of_empty(result.numbers[result.moments.counts == 0])
    return _scored(replace(result, brain=brain), true_labels, pairing)


def model_segmentation(model: VoxelModel, voxels: Voxels, fit: Fit, smoothing: float = 0) -> Segmentation:
    """The classes that a model found, with the labels and names that it was taught."""
    settings = {"method": model.method, "classes": fit.classes, "smoothing": smoothing}
    return label_voxels(voxels, fit, model.labels.astype(np.intp), model.names, settings)


def _brain_for(plan: MethodPlan, images: list[Image], mask: Image | str | None) -> Brain | None:
    """The brain, unless the options ask for something other than tissues or leave the atlas nothing to do."""
    if isinstance(mask, str) or plan.keeps_padding or plan.fixed_cuts:
        return None
    if mask is not None and not plan.suits_brain_tissues:
        return None
    return find_brain(images, mask)


def _by_intensity(voxels: Voxels, plan: MethodPlan, seed: int, supervoxels: int | None) -> Fit:
    run, classes = partial(METHODS[plan.method], seed=seed, **plan.options), plan.classes
    if classes is None and plan.method != "meanshift":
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

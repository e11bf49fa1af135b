"""`segment` by chunk: one fit to all voxels, then labels box by box."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.sampling.samples import Samples
from voxlearn.algorithms.volumes.boxes import Box
from voxlearn.algorithms.volumes.class_moments import ClassMoments, class_moments, merged_moments
from voxlearn.batch.chunks.levels import count_levels, has_levels, level_moments, level_painter
from voxlearn.batch.chunks.result import Chunked
from voxlearn.batch.chunks.scan import Passes, StoredScan
from voxlearn.batch.chunks.selection import ChunkedSamples, select, take_census
from voxlearn.batch.chunks.writer import ChunkWriter, Painted, Statistics
from voxlearn.images.image import Provenance
from voxlearn.images.labels import label_dtype
from voxlearn.images.voxels import Voxels
from voxlearn.runtime.checks import check_count
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.messages import warn
from voxlearn.segmentation.methods.choices import METHODS, SegmentOptions, wanted_classes
from voxlearn.segmentation.methods.fit import Classifier, Fit, OnValues
from voxlearn.segmentation.segmentation import Segmentation, class_rows, numbered_by_mean

Numbers = NDArray[np.intp]
"""The label of each of a fit's classes."""

_NOT_OF_METHODS = ("model", "denoise", "supervoxels", "pairing")


def segment_by_chunk(
    scan: StoredScan,
    passes: Passes,
    canvas: ChunkWriter,
    keep_padding: bool,
    *,
    method: Any,
    classes: int | None = None,
    names: Sequence[str] = (),
    seed: int = 0,
    **options: Any,
) -> Chunked:
    given = {name: value for name, value in options.items() if name not in _NOT_OF_METHODS}
    group = SegmentOptions(**given)
    run, options = METHODS[method], group.for_method(method)
    check_count("seed", seed, 0)
    if "uncertainty" in canvas.parts and method != "gmm":
        raise InputError("There is no uncertainty without probabilities. Use gmm or a model.")
    classes = wanted_classes(classes, names, group) or 2
    named, in_order = dict(enumerate(map(str, names), 1)), np.arange(1, classes + 1)
    open_labels(canvas, in_order, named)

    keep_padding |= method == "threshold" and classes == 2
    count = count_levels if has_levels(scan) else take_census
    scan, census = select(scan, passes, keep_padding=keep_padding, distinct=classes, count=count)
    if options.get("thresholds") is None:
        Samples(census.distinct.T).require_distinct(classes)
    by_level = census.weights is not None
    samples = Samples(census.distinct.T, census.weights) if by_level else ChunkedSamples(scan, passes, census)
    classifier = cast(OnValues, run).learn(samples, classes, seed, **options)

    if by_level and len(canvas.parts) == 1:
        found = classifier.label(samples)
        moments = level_moments(census, found, classes)
        numbers = numbered_by_mean(moments)
        canvas.fill(level_painter(scan, census, numbers[found]), "Labelling")
    else:
        paint = partial(_paint, scan, classifier, canvas.parts)
        moments = total_moments(canvas.fill(partial(paint, in_order), "Labelling"))
        numbers = numbered_by_mean(moments)
        if (numbers != in_order).any():  # seldom, since a fit's classes are sorted already
            canvas.fill(partial(paint, numbers), "Renumbering", again=True)
    for label in numbers[moments.counts == 0]:
        warn(f"Class {label} has no voxels.")
    rows = class_rows(scan.grid, moments, numbers, named)
    details = {"method": method, "classes": rows, **classifier.findings["details"]}
    return canvas.finish(rows, details, {"method": method, "classes": classes, **options, "seed": seed})


def open_labels(canvas: ChunkWriter, numbers: Numbers, names: Mapping[int, str]) -> None:
    """Start the outputs that a segmentation by chunk can have."""
    if "corrected" in canvas.parts:
        raise InputError("Only the tissue method estimates a bias field, so there is no corrected scan.")
    labels = canvas.blank(label_dtype(numbers.max()), None, Provenance(label_names=names, labels=True))
    probabilities, uncertainty = canvas.blank(np.float32, len(numbers)), canvas.blank(np.float32, None)
    canvas.open({"labels": labels, "probabilities": probabilities, "uncertainty": uncertainty})


def paint_fit(voxels: Voxels, fit: Fit | None, numbers: Numbers, parts: Sequence[str]) -> Painted:
    """A box of each of `parts`, with the classes' moments in it. A box without voxels has no fit."""
    if fit is None:
        shapes = {"probabilities": (*voxels.inside.shape, len(numbers))}
        empty = {part: np.zeros(shapes.get(part, voxels.inside.shape), np.uint8) for part in parts}
        return Painted(voxels.grid.data, empty)
    found = np.add(fit.labels, 1, dtype=np.uint8, casting="unsafe")
    moments = class_moments(voxels.values, found, fit.classes)
    labels = voxels.to_image(numbers.astype(label_dtype(numbers.max()))[fit.labels])
    result = Segmentation(labels=labels, voxels=voxels, fit=fit, numbers=numbers, moments=moments, names={})
    images = {part: getattr(result, part).data for part in parts}
    return Painted(voxels.grid.data, images, (moments.counts, moments.means, moments.deviations))


def total_moments(boxes: Sequence[Statistics]) -> ClassMoments:
    """Merge the statistics that `paint_fit` gave."""
    return merged_moments(ClassMoments(*statistics) for statistics in boxes)


def _paint(
    scan: StoredScan, classifier: Classifier, parts: Sequence[str], numbers: Numbers, box: Box
) -> Painted:
    voxels = scan.voxels(box, turned=True)
    fit = classifier.apply(Samples(voxels.values)) if voxels.count else None
    return paint_fit(voxels, fit, numbers, parts).viewed(scan.turn)

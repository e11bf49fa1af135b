"""`segment` by chunk: one fit to all voxels, then labels box by box."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.centres.samples import Samples
from voxlearn.algorithms.volumes.class_moments import ClassMoments, class_moments, merged_moments
from voxlearn.cohort.chunks.census import ChunkedSamples, select, take_census
from voxlearn.cohort.chunks.levels import LevelPainter, count_levels, has_levels, level_moments
from voxlearn.cohort.chunks.result import Chunked
from voxlearn.cohort.chunks.scan import Passes, StoredScan
from voxlearn.cohort.chunks.writing import Filled, Painted, blank, writing
from voxlearn.images.image import Image, Provenance
from voxlearn.images.labels import label_dtype
from voxlearn.images.stored import Box
from voxlearn.images.voxels import Voxels
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.remarks import warn
from voxlearn.segmentation.methods.fit import Classifier, Fit, OnValues
from voxlearn.segmentation.segment import method_options, numbered_by_mean, wanted_classes
from voxlearn.segmentation.segmentation import Segmentation, class_rows

_NOT_OF_METHODS = ("model", "denoise", "supervoxels", "pairing")


def segment_by_chunk(
    scan: StoredScan,
    passes: Passes,
    outputs: Mapping[str, Path],
    scratch: Path,
    *,
    keep_padding: bool,
    method: Any,
    classes: int | None = None,
    names: Sequence[str] = (),
    seed: int = 0,
    **options: Any,
) -> Chunked:
    run, options = method_options(
        method, {name: value for name, value in options.items() if name not in _NOT_OF_METHODS}
    )
    if "uncertainty" in outputs and method != "gmm":
        raise InputError("There is no uncertainty without probabilities. Use gmm or a model.")
    classes = wanted_classes(classes, names, options) or 2
    scan, census = select(
        scan,
        passes,
        keep_padding=keep_padding or (method == "threshold" and classes == 2),
        distinct=classes,
        count=count_levels if has_levels(scan) else take_census,
    )
    levels = None if census.weights is None else Samples(census.distinct.T, census.weights)
    if options.get("thresholds") is None:
        Samples(census.distinct.T).require_distinct(classes)
    classifier = cast(OnValues, run).learn(
        levels or ChunkedSamples(scan, passes, census), classes, seed, **options
    )

    named, numbers = dict(enumerate(names, 1)), np.arange(1, classes + 1)
    with writing(scan.grid, outputs, output_kinds(scan.grid, numbers, named), passes, scratch) as canvas:
        painter = _Painter(scan, classifier, numbers, tuple(outputs))
        if levels is not None and len(outputs) == 1:
            found = classifier.label(levels)
            moments = level_moments(census, found, classes)
            numbers = numbered_by_mean(moments)
            filled = canvas.fill(LevelPainter.of(scan, census, numbers[found]), passes, "Labelling")
        else:
            filled = canvas.fill(painter, passes, "Labelling")
            moments = merged_moments(filled.statistics)
            if ((numbers := numbered_by_mean(moments)) != painter.numbers).any():  # seldom: a fit is sorted
                filled = canvas.fill(replace(painter, numbers=numbers), passes, "Renumbering")
    for label in numbers[moments.counts == 0]:
        warn(f"Class {label} has no voxels.")
    settings = {"method": method, "classes": classes, **options, "seed": seed}
    return labelled(
        scan.grid, passes, filled, moments, numbers, named, settings, classifier.findings["details"]
    )


def output_kinds(grid: Image, numbers: NDArray[np.intp], names: Mapping[int, str]) -> dict[str, Image]:
    return {
        "labels": blank(grid, label_dtype(numbers.max()), None, Provenance(label_names=names, labels=True)),
        "probabilities": blank(grid, np.float32, len(numbers)),
        "uncertainty": blank(grid, np.float32, None),
    }


def paint_fit(
    voxels: Voxels, fit: Fit | None, numbers: NDArray[np.intp], parts: Sequence[str]
) -> tuple[dict[str, NDArray[Any]], ClassMoments | None]:
    """A box of each of `parts`, and the classes' moments in it. A box without voxels has no fit."""
    if fit is None:
        kinds = output_kinds(voxels.grid, numbers, {})
        return {part: kinds[part].data for part in parts}, None
    found = np.add(fit.labels, 1, dtype=np.uint8, casting="unsafe")
    result = Segmentation(
        labels=voxels.to_image(numbers.astype(label_dtype(numbers.max()))[fit.labels]),
        voxels=voxels,
        fit=fit,
        numbers=numbers,
        moments=class_moments(voxels.values, found, fit.classes),
        names={},
    )
    return {part: getattr(result, part).data for part in parts}, result.moments


def labelled(
    grid: Image,
    passes: Passes,
    filled: Filled,
    moments: ClassMoments,
    numbers: NDArray[np.intp],
    names: Mapping[int, str],
    settings: Mapping[str, Any],
    details: Mapping[str, Any],
) -> Chunked:
    rows = class_rows(grid, moments, numbers, names)
    return Chunked(
        shape=grid.shape,
        chunks=len(passes.boxes),
        scan=filled.scan,
        output=filled.output,
        findings=rows,
        details={"method": settings["method"], "classes": rows, **details},
        settings=settings,
    )


@dataclass(frozen=True, eq=False)
class _Painter:
    scan: StoredScan
    classifier: Classifier
    numbers: NDArray[np.intp]
    parts: tuple[str, ...]

    def __call__(self, box: Box) -> Painted:
        voxels, turn = self.scan.voxels(box, turned=True), self.scan.turn
        fit = self.classifier.apply(Samples(voxels.values)) if voxels.count else None
        parts, moments = paint_fit(voxels, fit, self.numbers, self.parts)
        return Painted(turn(voxels.grid.data), {part: turn(data) for part, data in parts.items()}, moments)

"""`segment` by chunk: one fit to all voxels, or one survey for a model, and then labels box by box."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, replace
from functools import partial
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.ranks.counting import translate
from voxlearn.algorithms.sampling.samples import Samples
from voxlearn.algorithms.volumes.boxes import Box, enclosing, thinned, widened
from voxlearn.algorithms.volumes.class_moments import ClassMoments, merged_moments
from voxlearn.batch.chunks.census import Census, ChunkedSamples, has_levels, select
from voxlearn.batch.chunks.chunk_writer import BoxOutput, ChunkWriter, Statistics
from voxlearn.batch.chunks.stored_scan import Passes, StoredScan
from voxlearn.batch.job_types import Options
from voxlearn.cases.chunk_summary import Chunked
from voxlearn.images.image import Image, Provenance
from voxlearn.images.labels import label_dtype
from voxlearn.images.pictures import note_assumed_spacing
from voxlearn.images.voxels import Voxels
from voxlearn.runtime.errors import InputError
from voxlearn.segmentation.methods.choices import METHODS, MethodPlan, check_model_alone, plan_method
from voxlearn.segmentation.methods.fit import Fit, IntensityClassifier, OnValues
from voxlearn.segmentation.segmentation import class_rows, label_voxels, numbered_by_mean
from voxlearn.segmentation.voxel_features import Survey, overview_lattice
from voxlearn.segmentation.voxel_model import Labeller, VoxelModel, as_voxel_model
from voxlearn.segmentation.voxel_recipe import Recipe

Numbers = NDArray[np.intp]
"""The label of each of a fit's classes."""

_WHOLE_IMAGE = (
    "truth",
    "lesions",
    "denoise",
    "supervoxels",
    "smoothing",
    "online",
    "min_size",
    "max_size",
    "max_spread",
)


def check_segment(options: Options) -> MethodPlan | VoxelModel:
    """The method or the model that the options of `segment` ask for, if they agree with each other."""
    method, classes, names, group = (options[name] for name in ("method", "classes", "names", "options"))
    if options["model"] is None:
        return plan_method(method, classes, names, options["seed"], group)
    check_model_alone(names, group, method=method, classes=classes)
    return as_voxel_model(options["model"])


def needs_whole_image(options: Options) -> str | None:
    """The method or option of `segment` that cannot run by chunk, if there is one."""
    if options["atlases"] is not None:
        return "`atlases=`"
    method, given = options["method"] or "tissue", {**options, **options["options"].given()}
    if options["model"] is None and not isinstance(METHODS[method], OnValues):
        return f"The {method} method"
    if options["model"] is not None and as_voxel_model(options["model"]).recipe.atlas:
        return "A model of heads"
    if options["classes"] == "auto":
        return '`classes="auto"`'
    for name in _WHOLE_IMAGE:
        value = given.get(name)
        if value is not None and (np.ndim(value) or value):
            return f"`{name}=`"
    return None


def segment_by_chunk(scan: StoredScan, writer: ChunkWriter, options: Options) -> Chunked:
    plan, passes = check_segment(options), writer.passes
    note_assumed_spacing(scan.grid)
    if isinstance(plan, VoxelModel):
        return _by_model(scan, writer, plan)
    if "uncertainty" in writer.parts and plan.method != "gmm":
        raise InputError("There is no uncertainty without probabilities. Use gmm or a model.")
    classes, by_level = plan.classes or 2, has_levels(scan)
    names, in_order = dict(enumerate(map(str, options["names"]), 1)), np.arange(1, classes + 1)
    _open_labels(writer, in_order, names)
    scan, census = select(scan, passes, keep_padding=plan.keeps_padding, distinct=classes, by_level=by_level)
    if not plan.fixed_cuts:
        Samples(census.distinct.T).require_distinct(classes)
    samples = Samples(census.distinct.T, census.weights) if by_level else ChunkedSamples(scan, passes, census)
    classifier = cast(OnValues, METHODS[plan.method]).learn(samples, classes, options["seed"], **plan.options)

    if by_level and len(writer.parts) == 1:
        found = classifier.label(samples)
        moments = _level_moments(census, found, classes)
        numbers = numbered_by_mean(moments)
        table = _level_table(scan, census, numbers[found])
        writer.fill(partial(_label_box_by_table, scan, table), "Labelling")
    else:
        label_box = partial(_label_box, scan, classifier, writer.parts)
        moments = _total_moments(writer.fill(partial(label_box, in_order), "Labelling"))
        numbers = numbered_by_mean(moments)
        if (numbers != in_order).any():  # seldom, since a fit's classes are sorted already
            writer.fill(partial(label_box, numbers), "Renumbering")
    plan.warn_of_empty(numbers[moments.counts == 0])
    rows = class_rows(scan.grid, moments, numbers, names)
    details = {"method": plan.method, "classes": rows, **classifier.findings["details"]}
    settings = {"method": plan.method, "classes": classes, **plan.options, "seed": options["seed"]}
    return writer.finish(rows, details, settings)


def _by_model(scan: StoredScan, writer: ChunkWriter, model: VoxelModel) -> Chunked:
    passes = writer.passes
    recipe, sees_all = model.recipe, model.recipe.region == "all"
    numbers = model.labels.astype(np.intp)
    _open_labels(writer, numbers, model.names)
    recipe.matched([image.outline for image in scan.images])  # a box may be flat, so it cannot be checked
    scan = replace(scan, convert=recipe.with_taught_channels)
    seen = replace(scan, mask=None) if sees_all else scan
    seen, census = select(seen, passes, keep_padding=sees_all)
    if not (sees_all or scan.keep_padding or seen.mask or seen.padding or seen.unmeasured):
        recipe.check_unmasked(scan.grid.name)
    wanted = select(scan, passes)[0] if sees_all and scan.mask else None
    labeller = Labeller(model, _survey(seen, passes, census, recipe))
    moments = _total_moments(
        writer.fill(partial(_label_box_by_model, seen, wanted, labeller, writer.parts), "Labelling")
    )
    rows = class_rows(scan.grid, moments, numbers, model.names)
    method = {"method": model.method}
    return writer.finish(rows, method | {"classes": rows}, method | {"classes": len(numbers)})


def _open_labels(writer: ChunkWriter, numbers: Numbers, names: Mapping[int, str]) -> None:
    """Start the outputs that a segmentation by chunk can have."""
    if "corrected" in writer.parts:
        raise InputError("Only the tissue method estimates a bias field, so there is no corrected scan.")
    if "brain_mask" in writer.parts:
        raise InputError("A run by chunk extracts no brain, so there is no brain mask.")
    labels = writer.blank(label_dtype(numbers.max()), None, Provenance(label_names=names, labels=True))
    probabilities, uncertainty = writer.blank(np.float32, len(numbers)), writer.blank(np.float32, None)
    writer.open({"labels": labels, "probabilities": probabilities, "uncertainty": uncertainty})


def _box_output(voxels: Voxels, fit: Fit | None, numbers: Numbers, parts: Sequence[str]) -> BoxOutput:
    """A box of each of `parts`, with the classes' moments in it. A box without voxels has no fit."""
    if fit is None:
        shapes = {"probabilities": (*voxels.inside.shape, len(numbers))}
        empty = {part: np.zeros(shapes.get(part, voxels.inside.shape), np.uint8) for part in parts}
        return BoxOutput(voxels.grid.data, empty)
    result = label_voxels(voxels, fit, numbers, {}, {})
    images = {part: getattr(result, part).data for part in parts}
    return BoxOutput(voxels.grid.data, images, astuple(result.moments))


def _total_moments(boxes: Sequence[Statistics]) -> ClassMoments:
    """Merge the statistics that `_box_output` gave."""
    return merged_moments(ClassMoments(*statistics) for statistics in boxes)


def _label_box(
    scan: StoredScan, classifier: IntensityClassifier, parts: Sequence[str], numbers: Numbers, box: Box
) -> BoxOutput:
    voxels = scan.voxels(box, turned=True)
    fit = classifier.apply(Samples(voxels.values)) if voxels.count else None
    return _box_output(voxels, fit, numbers, parts).viewed(scan.turn)


def _level_moments(census: Census, found: NDArray[np.integer], classes: int) -> ClassMoments:
    """The classes' moments, given the class (from 0) that each of the census's levels was `found` in."""
    values, weights = census.distinct[:, 0], np.asarray(census.weights)
    counts = np.bincount(found, weights, classes)
    sizes = np.where(counts > 0, counts, np.nan)
    means = np.bincount(found, weights * values, classes) / sizes
    variances = np.bincount(found, weights * (values - means[found]) ** 2, classes) / sizes
    return ClassMoments(counts.astype(np.int64), means[:, None], np.sqrt(variances)[:, None])


def _level_table(scan: StoredScan, census: Census, labels: NDArray[np.integer]) -> NDArray[np.uint8]:
    """`labels` are those of the census's levels. Any other level, such as the padding's, gets 0."""
    dtype = scan.grid.data.dtype
    table = np.zeros(256**dtype.itemsize, np.uint8)
    table[census.distinct[:, 0].astype(dtype).view(f"u{dtype.itemsize}")] = labels
    return table


def _label_box_by_table(scan: StoredScan, table: NDArray[np.uint8], box: Box) -> BoxOutput:
    data, inside = scan.read(box)[0].data, scan.masked(box)
    labels = scan.turn(translate(scan.turn(data).T, table).T)
    return BoxOutput(data, {"labels": labels if inside is None else labels * inside})


def _survey(scan: StoredScan, passes: Passes, census: Census, recipe: Recipe) -> Survey:
    """What the model must know of the whole scan, from a thinned copy that is put together box by box."""
    axes = recipe.axes_of(scan.grid)
    lattice = overview_lattice(axes, enclosing(*(box for box, _ in census.occupied)), census.usable)
    inside = np.zeros(scan.outlines[0].data[lattice].shape, bool, "F")
    channels = [
        Image(np.zeros(inside.shape, each.data.dtype), provenance=each.provenance) for each in scan.outlines
    ]
    for place, arrays in passes.each(_overview, scan, lattice, doing="Surveying"):
        for whole, piece in zip((inside, *(channel.data for channel in channels)), arrays, strict=True):
            whole[place] = piece
    return Survey.of_overview(Voxels(channels, inside), lattice, axes, recipe)


def _overview(scan: StoredScan, lattice: Box, box: Box) -> tuple[Box, list[NDArray[Any]]]:
    voxels, (within, place) = scan.voxels(box), thinned(box, lattice)
    return place, [data[within].copy() for data in (voxels.inside, *(each.data for each in voxels.channels))]


def _label_box_by_model(
    seen: StoredScan, wanted: StoredScan | None, labeller: Labeller, parts: Sequence[str], box: Box
) -> BoxOutput:
    """Features are made of the `seen` voxels. The mask of `wanted` limits which of them are labelled."""
    wide, core = widened(box, labeller.margin, seen.grid.shape)
    voxels = seen.voxels(wide)
    inside = np.zeros_like(voxels.inside)
    limit = None if wanted is None else wanted.chosen(box).inside
    inside[core] = voxels.inside[core] if limit is None else voxels.inside[core] & limit
    chosen = Voxels(voxels.images, inside)
    fit = labeller.classify(voxels, chosen, wide) if chosen.count else None
    output = _box_output(chosen, fit, labeller.model.labels.astype(np.intp), parts)
    return output.viewed(lambda data: data[core])

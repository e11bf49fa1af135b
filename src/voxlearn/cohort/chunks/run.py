"""A job on an image that no memory holds."""

import math
import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any, cast

import numpy as np

from voxlearn.cohort.chunks.result import Chunked
from voxlearn.cohort.chunks.scan import Passes, StoredScan
from voxlearn.cohort.task import Job, Task, full_options, job_name, named_outputs
from voxlearn.images.boxes import box_shape
from voxlearn.images.files import ImageLike, write_image
from voxlearn.images.image import Image, Provenance
from voxlearn.images.labels import mask_array
from voxlearn.images.reading import Reading, ScanLike
from voxlearn.images.stored import StoredImage
from voxlearn.runtime.errors import InputError, LimitError
from voxlearn.runtime.executor import Executor
from voxlearn.runtime.outputs import PathLike, check_outputs
from voxlearn.runtime.results import Result, job
from voxlearn.tables.cases import Case

BOX_VALUES = 2**22
_MOST_BOXES = 2**21


@job
def run_by_chunk(
    job: Job,
    image: PathLike | Sequence[PathLike],
    output: PathLike | Mapping[str, PathLike],
    *,
    mask: ImageLike | None = None,
    reading: Reading = Reading(),
    client: Executor | None = None,
    **options: Any,
) -> Result:
    """Segment or denoise an image from file to file, with only a few chunks in memory at a time.

    Parameters
    ----------
    job
        `segment`, with a model or the method threshold, kmeans or gmm; or `denoise`.
    image
        OME-Zarr, uncompressed NIfTI or TIFF. A list gives the channels of one scan.
    output
        An .ome.zarr folder, or any format if the output fits in memory. Several are given by name, as in
        `{"labels": ..., "probabilities": ...}`.
    client
        A Dask `Client`, whose workers read and write the chunks.
    **options
        The job's own.
    """
    name = job_name(job)
    outputs = named_outputs(name, output)
    images = (Path(image),) if isinstance(image, str | os.PathLike) else tuple(map(Path, image))
    if not images or "truth" in options:
        raise InputError("Give an image, and no truth: labels cannot be scored by chunk.")
    check_outputs(outputs.values(), [*images, mask if isinstance(mask, str | Path) else None])
    return Task(name, full_options(name, options), reading, mask, by_chunk=True).run(
        Case("", images), outputs, client
    )


def run_chunked(
    job: str,
    images: Sequence[Path],
    mask: ImageLike | None,
    outputs: Mapping[str, Path],
    options: Mapping[str, Any],
    reading: Reading,
    client: Executor | None,
) -> Chunked:
    """Masks and further channels that cannot be read by chunk are first copied to a form that can."""
    keep_padding = isinstance(mask, str) and mask == "none"
    main = next(iter(outputs.values()))
    scratch = main.with_name(f".{main.name}.parts")
    shutil.rmtree(scratch, ignore_errors=True)
    try:
        scan = _opened(images, None if keep_padding else mask, reading, scratch)
        passes = _passes(scan, client, many_maps=len(outputs) > 1)
        return _function(job, options)(scan, passes, outputs, scratch, keep_padding=keep_padding, **options)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _function(job: str, options: Mapping[str, Any]) -> Callable[..., Chunked]:
    """Imported late, since each brings its own algorithms."""
    module, name = ("model", "apply") if options.get("model") is not None else (job, job)
    return getattr(import_module(f"voxlearn.cohort.chunks.{module}"), f"{name}_by_chunk")


def _opened(images: Sequence[Path], mask: ImageLike | None, reading: Reading, scratch: Path) -> StoredScan:
    first = reading.stored(images[0])
    assert first is not None
    grid = first.outline

    def copied(image: Image, name: str) -> StoredImage:
        write_image(image, scratch / name)
        stored = Reading().stored(scratch / name, grid)
        assert stored is not None
        return replace(stored, provenance=image.provenance)

    stored = [first]
    for number, path in enumerate(images[1:]):
        if (channel := reading.stored(path, grid)) is None:
            whole = reading.scan(cast(ScanLike, [grid, path]))[1]
            channel = copied(whole, f"{number}.zarr")
        stored.append(channel)
    if mask is None:
        return StoredScan(stored)
    region = reading.stored(mask, grid)
    if region is None or region.provenance.colour or region.provenance.lossy:
        whole = reading.labels(mask, grid)
        inside = grid.with_data(mask_array(whole).view(np.uint8), Provenance(whole.provenance.path))
        region = copied(inside, "mask.zarr")
    return StoredScan(stored, region)


def _passes(scan: StoredScan, client: Executor | None, *, many_maps: bool) -> Passes:
    shape = scan.grid.shape
    voxels = max(1, BOX_VALUES // max(len(scan.outlines), 4 * many_maps))
    sides = box_shape(shape, scan.images[0].grain, voxels)
    if math.prod(shape) / math.prod(sides) > _MOST_BOXES:
        raise LimitError(
            f"{scan.grid.name} claims {'x'.join(map(str, shape))} voxels, which is more than "
            f"{_MOST_BOXES:,} chunks. Is its header damaged?"
        )
    return Passes(shape, sides, client)

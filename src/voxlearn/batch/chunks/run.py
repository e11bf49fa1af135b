"""A job on an image that is larger than memory."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from voxlearn.algorithms.volumes.boxes import box_shape
from voxlearn.batch.chunks.drafts import Drafts, draft_folder
from voxlearn.batch.chunks.result import Chunked
from voxlearn.batch.chunks.scan import Passes, StoredScan
from voxlearn.batch.chunks.writer import ChunkWriter
from voxlearn.batch.task import Job, Task, named_outputs
from voxlearn.cases.case_lists import Case
from voxlearn.cases.checkpoints import code_version, file_stamps, fingerprint
from voxlearn.cases.runner import Executor
from voxlearn.images.image import Image, Provenance
from voxlearn.images.labels import mask_array
from voxlearn.io.by_chunk import BOX_VALUES, box_sides
from voxlearn.io.image_files import ImageLike, as_image, write_image
from voxlearn.io.reading import Reading, ScanLike
from voxlearn.io.stored import StoredImage
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.outputs import PathLike, check_outputs
from voxlearn.runtime.results import job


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
) -> Chunked:
    """Segment or denoise an image from file to file, with only a few chunks in memory at a time.

    If the run is interrupted, the same call keeps the chunks that were written.

    Parameters
    ----------
    job
        `segment`, with a model or the method threshold, kmeans or gmm; or `denoise`.
    image
        OME-Zarr, uncompressed NIfTI or TIFF. A list gives the channels of one scan.
    output
        OME-Zarr, NIfTI or TIFF; or any format if the output fits in memory. Several are given by name, as in
        `{"labels": ..., "probabilities": ...}`.
    client
        A Dask `Client`, whose workers read and write the chunks.
    **options
        The keywords of `segment` or `denoise`.
    """
    files: Sequence[Any] = image if isinstance(image, list | tuple) else [image]
    if not (files and all(isinstance(file, str | os.PathLike) for file in files)):
        raise InputError("run_by_chunk takes the path of an image. For one in memory, call the job itself.")
    if "truth" in options:
        raise InputError("Labels cannot be scored by chunk. Leave truth out.")
    task = Task.checked(job, options, reading, mask, by_chunk=True)
    outputs = named_outputs(task.job, output)
    check_outputs(outputs.values(), [*files, *task.shared_files])
    return task.run(Case("", tuple(map(Path, files))), outputs, client)


def run_chunked(
    task: Task, images: Sequence[Path], outputs: Mapping[str, Path], client: Executor | None
) -> Chunked:
    """Run a task whose mask and reading are those of these images."""
    keep_padding = isinstance(task.mask, str) and task.mask == "none"
    mask = None if keep_padding else task.mask
    with Drafts(outputs, _key(task, images, outputs)) as drafts:
        scan = _open_scan(images, mask, task.reading, drafts.main)
        # Several outputs take about as much memory as four channels.
        voxels = max(1, BOX_VALUES // max(len(scan.outlines), 4 * (len(outputs) > 1)))
        box_sides(scan.images[0])  # refuses a header that claims an absurd size
        passes = Passes(scan.grid.shape, box_shape(scan.grid.shape, scan.images[0].grain, voxels), client)
        canvas = ChunkWriter(scan.grid, passes, drafts)
        # Each job brings its own algorithms, so it is imported late.
        if task.job == "denoise":
            from voxlearn.batch.chunks.denoise import denoise_by_chunk

            return denoise_by_chunk(scan, passes, canvas, keep_padding, **task.options)
        if task.options.get("model") is not None:
            from voxlearn.batch.chunks.model import apply_by_chunk

            return apply_by_chunk(scan, passes, canvas, keep_padding, **task.options)
        from voxlearn.batch.chunks.segment import segment_by_chunk

        return segment_by_chunk(scan, passes, canvas, keep_padding, **task.options)


def _key(task: Task, images: Sequence[Path], outputs: Mapping[str, Path]) -> str:
    """Huge files count by their sizes and times, since reading them for a digest would take a whole pass."""
    mask: Any = task.mask
    if mask is not None:
        mask = os.fspath(mask) if isinstance(mask, str | os.PathLike) else as_image(mask)
    drafts = tuple(str(draft_folder(path)) for path in outputs.values())  # labels may lie in their image
    stamps = [stamp for path in (*images, *task.shared_files) for stamp in file_stamps(path)]
    stamps = [stamp for stamp in stamps if not stamp[0].startswith(drafts)]
    targets = {part: str(path) for part, path in outputs.items()}
    return fingerprint([code_version(), BOX_VALUES, replace(task, mask=mask), stamps, targets])[:16]


def _open_scan(images: Sequence[Path], mask: ImageLike | None, reading: Reading, scratch: Path) -> StoredScan:
    """A mask or further channel that cannot be read by chunk is first copied to a form that can."""
    first = reading.stored(images[0])
    assert first is not None
    grid = first.outline

    def copied(image: Image, name: str) -> StoredImage:
        write_image(image, scratch / f"{name}.zarr")
        stored = Reading().stored(scratch / f"{name}.zarr", grid)
        assert stored is not None
        return replace(stored, provenance=image.provenance)

    others = [
        reading.stored(path, grid)
        or copied(reading.scan(cast(ScanLike, [grid, path]))[1], f"channel{number}")
        for number, path in enumerate(images[1:], 2)
    ]
    region = None if mask is None else reading.stored(mask, grid)
    if mask is not None and (region is None or region.provenance.colour or region.provenance.lossy):
        whole = reading.labels(mask, grid)
        inside = grid.with_data(mask_array(whole).view(np.uint8), Provenance(whole.provenance.path))
        region = copied(inside, "mask")
    return StoredScan([first, *others], region)

"""One job on one scan, from its files to its outputs: in memory or by chunk."""

import math

from voxlearn.batch.chunks.chunk_writer import discard_drafts, run_chunked
from voxlearn.batch.job_types import Job, Options
from voxlearn.cases.case_lists import Case
from voxlearn.cases.runner import Client
from voxlearn.io.by_chunk import LARGE_VALUES
from voxlearn.io.image_files import ending
from voxlearn.runtime.errors import InputError, LimitError
from voxlearn.runtime.messages import gather_messages, note
from voxlearn.runtime.results import Result
from voxlearn.segmentation.voxel_model import as_voxel_model

_SUITED_TO_CHUNKS = 'Chunks suit denoise, and segment with `model=` or `method="threshold"`, kmeans or gmm.'


def run_scan(job: Job, options: Options, by_chunk: bool, case: Case, client: Client | None = None) -> Result:
    """Read the case, do the job and write the case's outputs. With `by_chunk`, no whole image is held."""
    reading = case.reading(options["reading"])
    if options.get("model") is not None:
        reading = as_voxel_model(options["model"]).recipe.value_units.reading(reading)
    options = {**options, **case.inputs, "reading": reading}
    outputs = job.named_outputs(case.outputs)
    if _goes_by_chunk(job, options, case, asked=by_chunk, has_client=client is not None):
        return run_chunked(job, options, case.images, outputs, client)
    (first,) = reading.scan(case.images[0])
    case.check_spacing(first)
    for output, path in outputs.items():
        output.check(path, first)
    others = case.images[1:]
    result = job.function([first, *others] if others else first, **options)
    contents = {output: getattr(result, output.name) for output in outputs}  # if one fails, none is written
    for output, path in outputs.items():
        output.write(contents[output], path, first)
        discard_drafts(path)
    return result


def _goes_by_chunk(job: Job, options: Options, case: Case, *, asked: bool, has_client: bool) -> bool:
    """Chunks are used where they are asked for, needed, or better. It is settled from the headers alone."""
    with gather_messages(private=True):  # the real reading will repeat them
        stored = options["reading"].stored(case.images[0])
    if stored is None:
        reason = f"{case.images[0].name} cannot be read by chunk, as OME-Zarr, .nii and TIFF can"
        if asked:
            raise InputError(f"{reason}. Convert it, or leave out `by_chunk=True`.")
        if has_client:
            note(f"{reason}, so the workers were not used.")
        return False

    import psutil

    grid, free = stored.outline, psutil.virtual_memory().available
    case.check_spacing(grid)
    voxels, channels = math.prod(grid.shape), grid.channel_count + len(case.images) - 1
    needed = voxels * (job.memory[0] + job.memory[1] * channels)
    large = voxels * channels > LARGE_VALUES
    obstacle = None if job.by_chunk else f"`{job.name}`"
    if job.needs_whole_image:
        obstacle = job.needs_whole_image(options)
    if obstacle is None:
        to_zarr = all(ending(path) == ".zarr" for path in case.outputs.values())
        return asked or needed > free or sum([large, to_zarr, has_client]) >= 2
    size = f"{needed / 1e9:,.1f} GB" if needed > 1e8 else f"{math.ceil(needed / 1e6)} MB"
    fact = f"{obstacle} cannot run by chunk, and for {grid.name} needs about {size} of memory"
    if needed > free:
        raise LimitError(f"{fact}; {free / 1e9:,.1f} GB is free. Crop it. {_SUITED_TO_CHUNKS}")
    if asked or (has_client and large):
        raise LimitError(
            f"{fact}. To run it here, use no workers and no `by_chunk=True`. {_SUITED_TO_CHUNKS}"
        )
    if has_client:
        note(f"{obstacle} cannot run by chunk, so the workers were not used.")
    return False

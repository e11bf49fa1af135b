"""Whether a job runs in memory, by chunk, or not at all. It is settled from the headers alone."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from voxlearn.cases.case_lists import Case
from voxlearn.io.by_chunk import LARGE_VALUES
from voxlearn.io.image_files import ending
from voxlearn.runtime.errors import InputError, LimitError
from voxlearn.runtime.messages import gather_messages, note

if TYPE_CHECKING:
    from voxlearn.batch.task import Task

_BY_VALUE = ("threshold", "kmeans", "gmm")
_WHOLE_IMAGE_OPTIONS = ("denoise", "supervoxels", "online", "min_size", "max_size", "max_spread")
# Peak bytes for each voxel, and for each of its channels: a little over what 16-bit images take.
_BYTES = {
    **dict.fromkeys(_BY_VALUE, (8, 12)),
    "denoise": (4, 20),
    "supervoxels": (24, 12),
    "anomalies": (32, 12),
}
_USUAL_BYTES = (20, 16)


def runs_by_chunk(task: "Task", case: Case, outputs: Mapping[str, Path], *, has_client: bool) -> bool:
    """Chunks are used where they are asked for, needed, or better. What can do neither is refused."""
    reading = case.reading(task.reading)
    with gather_messages(private=True):  # the real reading will repeat them
        stored = reading.stored(case.images[0])
    if stored is None:
        reason = f"{case.images[0].name} cannot be read by chunk, as OME-Zarr, .nii and TIFF can"
        if task.by_chunk:
            raise InputError(f"{reason}. Leave out --by-chunk.")
        if has_client:
            note(f"{reason}, so the workers were not used.")
        return False

    import psutil

    case.check_spacing(stored.outline)
    grid, free = stored.outline, psutil.virtual_memory().available
    method = task.options.get("method") or task.job
    fixed, per_channel = _BYTES.get(method, _USUAL_BYTES)
    voxels, channels = math.prod(grid.shape), grid.channel_count + len(case.images) - 1
    needed, large = voxels * (fixed + per_channel * channels), voxels * channels > LARGE_VALUES
    obstacle = _obstacle(task.job, task.options, scored=case.labels is not None)
    if obstacle is None:
        to_zarr = all(ending(path) == ".zarr" for path in outputs.values())
        pays = sum([large, to_zarr, has_client]) >= 2
        return task.by_chunk or needed > free or pays
    size = f"{needed / 1e9:,.1f} GB" if needed > 1e8 else f"{math.ceil(needed / 1e6)} MB"
    fact = f"{obstacle} cannot run by chunk, and for {grid.name} needs about {size} of memory"
    ways = "Chunks suit denoise, and segment with --method threshold, kmeans or gmm, or with --model."
    if needed > free:
        raise LimitError(f"{fact}; {free / 1e9:,.1f} GB is free. {ways}")
    if task.by_chunk or (has_client and large):
        raise LimitError(f"{fact}. To run it here, leave out --by-chunk, --workers and --scheduler. {ways}")
    if has_client:
        note(f"{obstacle} cannot run by chunk, so the workers were not used.")
    return False


def _obstacle(job: str, options: Mapping[str, Any], *, scored: bool) -> str | None:
    """What needs the whole image at once, if anything."""
    if job != "segment":
        return None if job == "denoise" else f"`{job}`"
    method = options.get("method") or "tissue"
    if options.get("model") is None and method not in _BY_VALUE:
        return f"The {method} method"
    flags = [name.replace("_", "-") for name in (*_WHOLE_IMAGE_OPTIONS, "smoothing") if options.get(name)]
    flags += ["classes auto"] * (options.get("classes") == "auto") + ["truth"] * scored
    return f"--{flags[0]}" if flags else None

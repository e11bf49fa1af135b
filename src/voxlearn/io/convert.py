"""Writing an image in another format."""

import os
from pathlib import Path

import numpy as np

from voxlearn.images.dtypes import storable
from voxlearn.io.by_chunk import box_sides, open_if_large
from voxlearn.io.describe import Description, describe, describe_by_chunk
from voxlearn.io.image_files import (
    ImageLike,
    check_writable_format,
    filling,
    is_written_by_chunk,
    write_image,
)
from voxlearn.io.reading import Reading
from voxlearn.io.stored import StoredImage
from voxlearn.runtime.memory import require_memory
from voxlearn.runtime.outputs import PathLike, check_outputs
from voxlearn.runtime.results import job


@job
def convert(
    source: ImageLike, target: PathLike, *, like: ImageLike | None = None, reading: Reading = Reading()
) -> Description:
    """Write `source` to `target`, on the grid of `like` if that is given, and describe what was written.

    A large image goes chunk by chunk if both formats allow it.
    """
    check_writable_format(target)
    check_outputs([target], [each for each in (source, like) if isinstance(each, str | os.PathLike)])
    stored = open_if_large(source, reading) if like is None else None
    if stored and min(stored.shape) > 1:
        if is_written_by_chunk(target):
            return _convert_by_chunk(stored, target)
        instead = "Write .ome.zarr, .nii, .nii.gz or .tif, which go by chunk."
        require_memory(stored.outline.data.nbytes, purpose=f"Writing {Path(target).name}", instead=instead)
    image = reading.scan([source])[0] if like is None else reading.onto(source, reading.reference(like))
    write_image(image, target)
    return describe(image)


def _convert_by_chunk(stored: StoredImage, target: PathLike) -> Description:
    outline = stored.outline
    extremes = np.zeros(2, outline.data.dtype)
    if extremes.dtype.kind in "iu" and extremes.itemsize == 8:  # narrowed if all values allow it
        facts = describe_by_chunk(stored)
        extremes[:] = np.clip([facts.low, facts.high], -(2**40), 2**40)
    blank = outline.with_data(np.broadcast_to(storable(extremes)[0], outline.data.shape), outline.provenance)
    with filling(blank, target, box_sides(stored)) as output:
        return describe_by_chunk(stored, output.write)

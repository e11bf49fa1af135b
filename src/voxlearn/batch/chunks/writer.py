"""Writing a job's images box by box, so that an interrupted run can go on where it stopped.

Each output is first an OME-Zarr draft, and each box leaves a small record once it is written.
"""

import math
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from voxlearn.algorithms.volumes.boxes import Box, thinned
from voxlearn.batch.chunks.drafts import Drafts
from voxlearn.batch.chunks.result import Chunked
from voxlearn.batch.chunks.scan import Passes
from voxlearn.batch.task import write_part
from voxlearn.images.image import Image, Provenance
from voxlearn.io import image_files as files
from voxlearn.io.by_chunk import box_sides, map_boxes, open_if_large
from voxlearn.io.ome_zarr import Pyramid
from voxlearn.io.reading import Reading
from voxlearn.runtime.folders import replacing_folder
from voxlearn.runtime.memory import require_memory
from voxlearn.runtime.results import Row

Statistics = Sequence[NDArray[Any]]

_PREVIEW_VOXELS = 4e6


class Painted(NamedTuple):
    """A box of the scan's first channel and of each output, the main one first, and any sums over it."""

    scan: NDArray[Any]
    parts: Mapping[str, NDArray[Any]]
    statistics: Statistics = ()

    def viewed(self, view: Callable[[NDArray[Any]], NDArray[Any]]) -> "Painted":
        """With each image cropped or turned by `view`."""
        parts = {part: view(data) for part, data in self.parts.items()}
        return Painted(view(self.scan), parts, self.statistics)


class ChunkWriter:
    """The outputs of a run: `open` them, `fill` them, and `finish`."""

    def __init__(self, grid: Image, passes: Passes, drafts: Drafts) -> None:
        self.grid, self.parts = grid, tuple(drafts.outputs)
        self._passes, self._drafts, self._records = passes, drafts, drafts.main / "records"
        self._step = step = math.ceil((math.prod(grid.shape) / _PREVIEW_VOXELS) ** (1 / grid.ndim))
        self._lattice = tuple(slice(min(step, length) // 2, length, step) for length in grid.shape)
        self._previews = np.zeros((2, *grid.data[self._lattice].shape[: grid.ndim]), np.float32)

    def blank(self, dtype: DTypeLike, channels: int | None, provenance: Provenance | None = None) -> Image:
        """What an output will be like. It takes no memory."""
        shape = self.grid.shape if channels is None else (*self.grid.shape, channels)
        return self.grid.with_data(np.broadcast_to(np.zeros((), dtype), shape), provenance)

    def open(self, blanks: Mapping[str, Image]) -> None:
        """Start a draft of each output, or refuse one that could not be written in the end."""
        self._blanks, self._pyramids = blanks, {}
        for part, path in self._drafts.outputs.items():
            files.check_writable_format(path, like=blanks[part])
            if files.ending(path) != ".zarr" and not _can_stream(blanks[part], path):
                size, purpose = 3 * blanks[part].data.nbytes, f"Writing {path.name}"
                require_memory(size, purpose=purpose, instead="Write .ome.zarr, which goes by chunk.")
            self._pyramids[part] = Pyramid.create(self._drafts.images[part], blanks[part], self._passes.sides)

    def fill(self, paint: Callable[[Box], Painted], doing: str, *, again: bool = False) -> list[Statistics]:
        """Paint the boxes that have no record, or all `again`, and return the boxes' statistics."""
        if again:
            shutil.rmtree(self._records)
        self._records.mkdir(exist_ok=True)
        self._resumed = 0
        found: list[Statistics] = []
        work = partial(_fill_box, paint, self._pyramids, self._lattice, self._records)
        outcomes = self._passes.each(work, doing=doing)
        for box, (resumed, (preview, *statistics)) in zip(self._passes.boxes, outcomes, strict=True):
            self._previews[:, *thinned(box, self._lattice)[1]] = preview
            self._resumed += resumed
            if statistics:
                found.append(statistics)
        return found

    def finish(self, rows: list[Row], details: Mapping[str, Any], settings: Mapping[str, Any]) -> Chunked:
        """Give the outputs their names and formats, and return the job's result."""
        for part, path in self._drafts.outputs.items():
            if files.ending(path) == ".zarr":
                self._add_coarser_levels(self._pyramids[part])
                with replacing_folder(path) as empty:
                    empty.rmdir()
                    self._drafts.images[part].rename(empty)
            else:
                self._convert(part, path)
        affine, space = self.grid.affine * [*[self._step] * 3, 1], self.grid.space
        preview = partial(Image, affine=affine, provenance=Provenance(self.grid.provenance.path), space=space)
        return Chunked(
            shape=self.grid.shape,
            chunks=len(self._passes.boxes),
            resumed=self._resumed,
            scan=preview(self._previews[0]),
            output=preview(self._previews[1]),
            findings=rows,
            details=details,
            settings=settings,
        )

    def _convert(self, part: str, path: Path) -> None:
        like, stored = self._blanks[part], open_if_large(self._drafts.images[part], Reading())
        if stored and _can_stream(like, path):
            with files.filling(like, path, box_sides(stored)) as file:
                map_boxes(lambda box, image: file.write(box, image.data), stored, f"Writing {path.name}")
        else:
            whole = like.with_data(files.read_image(self._drafts.images[part]).data, like.provenance)
            write_part(part, whole, path, self.grid)

    def _add_coarser_levels(self, pyramid: Pyramid) -> None:
        for level in range(1, len(pyramid.levels)):
            chunks = pyramid.chunks(level)
            list(self._passes.each(pyramid.shrink, level, doing="Adding a coarser level", items=chunks))


def _fill_box(
    paint: Callable[[Box], Painted], pyramids: Mapping[str, Pyramid], lattice: Box, records: Path, box: Box
) -> tuple[bool, list[NDArray[Any]]]:
    """Whether the box was done already; and its part of the previews, followed by its statistics."""
    record = records / f"{'_'.join(str(span.start) for span in box)}.npz"
    # A power cut may leave a record without its chunks, so it holds their counts of voxels that are not 0.
    with suppress(Exception), record.open("rb") as file:
        counts, *kept = np.load(file).values()
        if counts.tolist() == [np.count_nonzero(pyramid.read(box)) for pyramid in pyramids.values()]:
            return True, kept
    scan, parts, statistics = paint(box)
    for part, pyramid in pyramids.items():
        pyramid.write(box, parts[part])
    within, main = thinned(box, lattice)[0], next(iter(parts.values()))
    first_channel = main if main.ndim == len(box) else main[..., 0]
    with np.errstate(over="ignore"):
        preview = np.array([scan[within], first_channel[within]], np.float32)
    with suppress(OSError):
        np.savez(record, [np.count_nonzero(parts[part]) for part in pyramids], preview, *statistics)
    return False, [preview, *statistics]


def _can_stream(like: Image, path: Path) -> bool:
    return files.is_written_by_chunk(path) and min(like.shape) > 1

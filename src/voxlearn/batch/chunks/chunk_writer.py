"""Running a job by chunk, and writing its images box by box so that an interrupted run can go on.

Each output is first an OME-Zarr draft in a hidden folder, and each box leaves a record in a checkpoint there.
The folder is named by a key of the inputs and settings, so only the same run goes on with what is in it.
"""

import shutil
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from voxlearn.algorithms.volumes.boxes import Box, thinned
from voxlearn.batch.chunks.stored_scan import Passes, open_scan
from voxlearn.batch.job_types import Job, Options, Output, files_in
from voxlearn.cases.checkpoints import Checkpoint, code_version, file_stamps, fingerprint
from voxlearn.cases.chunk_summary import Chunked
from voxlearn.cases.runner import Client
from voxlearn.cases.submission import ClusterError
from voxlearn.images.image import Image, Provenance
from voxlearn.io import image_files as files
from voxlearn.io.by_chunk import BOX_VALUES, blank_preview, box_sides, map_boxes, open_if_large
from voxlearn.io.reading import Reading
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.memory import require_memory
from voxlearn.runtime.outputs import move_folder, remove_unfinished
from voxlearn.runtime.results import Result, Row

if TYPE_CHECKING:
    from voxlearn.io.ome_zarr import Pyramid

Statistics = Sequence[NDArray[Any]]


class BoxOutput(NamedTuple):
    """A box of the scan's first channel and of each output, the main one first, and any sums over it."""

    scan: NDArray[Any]
    parts: Mapping[str, NDArray[Any]]
    statistics: Statistics = ()

    def viewed(self, view: Callable[[NDArray[Any]], NDArray[Any]]) -> "BoxOutput":
        """With each image cropped or turned by `view`."""
        parts = {part: view(data) for part, data in self.parts.items()}
        return BoxOutput(view(self.scan), parts, self.statistics)


def run_chunked(
    job: Job, options: Options, images: Sequence[Path], outputs: Mapping[Output, Path], client: Client | None
) -> Result:
    """The drafts outlast the run only if it is interrupted or loses its cluster."""
    assert job.by_chunk is not None
    key, resumable = _key(job, options, images, outputs), False
    drafts = {output.name: _draft_folder(path) / key / "draft" for output, path in outputs.items()}
    for path in outputs.values():
        discard_drafts(path, unless_key=key)
    scratch = drafts[job.outputs[0].name].parent
    try:
        scan = open_scan(images, options.get("mask"), options["reading"], scratch)
        # Several outputs take about as much memory as four channels.
        voxels = max(1, BOX_VALUES // max(len(scan.outlines), 4 * (len(outputs) > 1)))
        passes = Passes(scan.grid.shape, box_sides(scan.images[0], voxels), client)
        writer = ChunkWriter(scan.grid, passes, outputs, drafts, Checkpoint(scratch / "records"))
        return job.by_chunk(scan, writer, options)
    except (KeyboardInterrupt, SystemExit, ClusterError):
        resumable = True
        raise
    finally:
        if not resumable:
            for path in outputs.values():
                discard_drafts(path)


def discard_drafts(output: Path, *, unless_key: str | None = None) -> None:
    """Delete what an interrupted run left beside an output."""
    if (folder := _draft_folder(output)).exists():
        # A .nii.gz is first written as a .nii.
        remove_unfinished(output.parent, [output.name, output.name.removesuffix(".gz")])
        if not (unless_key and (folder / unless_key).exists()):
            shutil.rmtree(folder, ignore_errors=True)


def _draft_folder(output: Path) -> Path:
    return output.with_name(f".{output.name}.parts")


def _key(job: Job, options: Options, images: Sequence[Path], outputs: Mapping[Output, Path]) -> str:
    """Huge files count by their sizes and times, since reading them for a digest would take a whole pass."""
    drafts = tuple(str(_draft_folder(path)) for path in outputs.values())  # labels may lie in their image
    stamps = [stamp for path in (*images, *files_in(options)) for stamp in file_stamps(path)]
    stamps = [stamp for stamp in stamps if not stamp[0].startswith(drafts)]
    settings = {name: value for name, value in options.items() if not isinstance(value, Path)}
    targets = {output.name: str(path) for output, path in outputs.items()}
    return fingerprint([code_version(), BOX_VALUES, job.name, settings, stamps, targets])[:16]


class ChunkWriter:
    """The outputs of a run: `open` them, `fill` them, and `finish`."""

    def __init__(
        self,
        grid: Image,
        passes: Passes,
        outputs: Mapping[Output, Path],
        drafts: Mapping[str, Path],
        checkpoint: Checkpoint,
    ) -> None:
        self.grid, self.passes, self.parts = grid, passes, tuple(drafts)
        self._outputs, self._drafts, self._checkpoint = outputs, drafts, checkpoint
        self._lattice, self._preview = blank_preview(
            self.blank(np.float32, None, Provenance(grid.provenance.path))
        )
        self._previews = np.zeros((2, *self._preview.shape), np.float32)

    def blank(self, dtype: DTypeLike, channels: int | None, provenance: Provenance | None = None) -> Image:
        """What an output will be like. It takes no memory."""
        shape = self.grid.shape if channels is None else (*self.grid.shape, channels)
        return self.grid.with_data(np.broadcast_to(np.zeros((), dtype), shape), provenance)

    def open(self, blanks: Mapping[str, Image]) -> None:
        """Start a draft of each output, or refuse one that could not be written in the end."""
        from voxlearn.io.ome_zarr import Pyramid  # most runs need no Zarr, which is slow to import

        self._blanks, self._pyramids = blanks, {}
        for output, path in self._outputs.items():
            if (blank := blanks.get(output.name)) is None:
                raise InputError(f"`{output.name}=` cannot be written by chunk.")
            output.check(path, blank)
            if files.ending(path) != ".zarr" and not _can_stream(blank, path):
                size, purpose = 3 * blank.data.nbytes, f"Writing {path.name}"
                require_memory(size, purpose=purpose, instead="Write .ome.zarr, which goes by chunk.")
            self._pyramids[output.name] = Pyramid.create(self._drafts[output.name], blank, self.passes.sides)

    def fill(self, compute: Callable[[Box], BoxOutput], doing: str) -> list[Statistics]:
        """Compute and write each box that has no record of this `doing`. Returns the boxes' statistics."""
        self._resumed = 0
        found: list[Statistics] = []
        work = partial(_fill_box, compute, self._pyramids, self._lattice, self._checkpoint, doing)
        outcomes = self.passes.each(work, doing=doing)
        for box, (resumed, (preview, *statistics)) in zip(self.passes.boxes, outcomes, strict=True):
            self._previews[:, *thinned(box, self._lattice)[1]] = preview
            self._resumed += resumed
            if statistics:
                found.append(statistics)
        return found

    def finish(self, rows: list[Row], details: Mapping[str, Any], settings: Mapping[str, Any]) -> Chunked:
        """Give the outputs their names and formats, and return the job's result."""
        for output, path in self._outputs.items():
            if files.ending(path) == ".zarr":
                pyramid = self._pyramids[output.name]
                for level in range(1, len(pyramid.levels)):
                    chunks = pyramid.chunks(level)
                    list(
                        self.passes.each(pyramid.shrink, level, doing="Adding a coarser level", items=chunks)
                    )
                move_folder(self._drafts[output.name], path)
            else:
                self._convert(output, path)
        scan, main = (self._preview.with_data(data, self._preview.provenance) for data in self._previews)
        return Chunked(
            shape=self.grid.shape,
            chunks=len(self.passes.boxes),
            resumed=self._resumed,
            scan=scan,
            output=main,
            findings=rows,
            details=details,
            settings=settings,
        )

    def _convert(self, output: Output, path: Path) -> None:
        like, stored = self._blanks[output.name], open_if_large(self._drafts[output.name], Reading())
        if stored and _can_stream(like, path):
            with files.filling(like, path, box_sides(stored)) as file:
                map_boxes(lambda box, image: file.write(box, image.data), stored, f"Writing {path.name}")
        else:
            whole = like.with_data(files.read_image(self._drafts[output.name]).data, like.provenance)
            output.write(whole, path, self.grid)


def _fill_box(
    compute: Callable[[Box], BoxOutput],
    pyramids: Mapping[str, "Pyramid"],
    lattice: Box,
    checkpoint: Checkpoint,
    key: str,
    box: Box,
) -> tuple[bool, list[NDArray[Any]]]:
    """Whether the box was done already; and its part of the previews, followed by its statistics."""
    name = "_".join(str(span.start) for span in box)
    # A power cut may leave a record without its chunks, so it holds their counts of voxels that are not 0.
    if kept := checkpoint.fetch(
        name, key, lambda: [np.count_nonzero(each.read(box)) for each in pyramids.values()]
    ):
        return True, kept
    scan, parts, statistics = compute(box)
    for part, pyramid in pyramids.items():
        pyramid.write(box, parts[part])
    within, main = thinned(box, lattice)[0], next(iter(parts.values()))
    first_channel = main if main.ndim == len(box) else main[..., 0]
    with np.errstate(over="ignore"):
        preview = np.array([scan[within], first_channel[within]], np.float32)
    checkpoint.keep(name, key, [np.count_nonzero(parts[part]) for part in pyramids], [preview, *statistics])
    return False, [preview, *statistics]


def _can_stream(like: Image, path: Path) -> bool:
    return files.is_written_by_chunk(path) and min(like.shape) > 1

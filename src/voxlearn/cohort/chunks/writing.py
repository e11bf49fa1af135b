"""Writing a job's images box by box, and keeping a small copy to show."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from voxlearn.cohort.chunks.scan import Passes
from voxlearn.images.boxes import thinned
from voxlearn.images.files import check_writable_format, ending, read_image, write_image
from voxlearn.images.formats.ome_zarr.write import Pyramid
from voxlearn.images.image import Image, Provenance
from voxlearn.images.stored import Box
from voxlearn.runtime.folders import replacing_folder
from voxlearn.runtime.memory import require_memory

_PREVIEW_VOXELS = 4e6


@dataclass(frozen=True, eq=False)
class Painted:
    """A box of the scan's first channel and of each output, the main one first; and any statistic of it."""

    scan: NDArray[Any]
    parts: Mapping[str, NDArray[Any]]
    statistic: Any = None


@dataclass(frozen=True, eq=False)
class Filled:
    """Evenly thinned copies of the scan's first channel and of the main output, and each box's statistic."""

    scan: Image
    output: Image
    statistics: list[Any]


@dataclass(frozen=True, eq=False)
class Canvas:
    """Outputs that are being written."""

    grid: Image
    pyramids: Mapping[str, Pyramid]

    def fill(self, painter: Callable[[Box], Painted], passes: Passes, doing: str) -> Filled:
        grid = self.grid
        step = math.ceil((math.prod(grid.shape) / _PREVIEW_VOXELS) ** (1 / grid.ndim))
        lattice = tuple(slice(min(step, length) // 2, length, step) for length in grid.shape)
        copies = np.zeros((2, *grid.data[lattice].shape[: grid.ndim]), np.float32)
        statistics = []
        for place, samples, statistic in passes.each(_paint, painter, self.pyramids, lattice, doing=doing):
            copies[(slice(None), *place)] = samples
            statistics.append(statistic)
        provenance = Provenance(grid.provenance.path)
        scan, output = (
            Image(copy, grid.affine * [step, step, step, 1], provenance=provenance, space=grid.space)
            for copy in copies
        )
        return Filled(scan, output, statistics)


def blank(grid: Image, dtype: DTypeLike, channels: int | None, provenance: Provenance | None = None) -> Image:
    """What an output will be like. It takes no memory."""
    shape = grid.shape if channels is None else (*grid.shape, channels)
    return grid.with_data(np.broadcast_to(np.zeros((), dtype), shape), provenance)


@contextmanager
def writing(
    grid: Image, outputs: Mapping[str, Path], likes: Mapping[str, Image], passes: Passes, scratch: Path
) -> Iterator[Canvas]:
    """The outputs take their names only if the block succeeds. Other formats go by way of OME-Zarr."""
    with ExitStack() as stack:
        stores = {}
        for part, path in outputs.items():
            check_writable_format(path, like=likes[part])
            if ending(path) == ".zarr":
                stores[part] = stack.enter_context(replacing_folder(path))
            else:
                size, purpose = 3 * likes[part].data.nbytes, f"Writing {path.name}"
                require_memory(size, purpose=purpose, instead="Write .ome.zarr, which goes by chunk.")
                stores[part] = scratch / part
        pyramids = {part: Pyramid.create(store, likes[part], passes.sides) for part, store in stores.items()}
        yield Canvas(grid, pyramids)
        for part, pyramid in pyramids.items():
            if ending(outputs[part]) != ".zarr":
                data = read_image(stores[part]).data
                write_image(likes[part].with_data(data, likes[part].provenance), outputs[part])
                continue
            for level in range(1, len(pyramid.levels)):
                list(
                    passes.each(
                        pyramid.shrink, level, doing="Adding a coarser level", items=pyramid.chunks(level)
                    )
                )


def _paint(
    painter: Callable[[Box], Painted], pyramids: Mapping[str, Pyramid], lattice: Box, box: Box
) -> tuple[Box, NDArray[np.float32], Any]:
    painted = painter(box)
    for part, pyramid in pyramids.items():
        pyramid.write(box, painted.parts[part])
    within, place = thinned(box, lattice)
    main = next(iter(painted.parts.values()))[within]
    samples = [painted.scan[within], main if main.ndim == len(box) else main[..., 0]]
    with np.errstate(over="ignore"):
        return place, np.array(samples, np.float32), painted.statistic

"""Reading a box of a TIFF file from only the tiles or strips that it touches."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from voxlearn.algorithms.volumes.boxes import Box, box_lengths, pieces_in


@dataclass(frozen=True, eq=False)
class TiledArray:
    """A series, with the axes of its stack of pages and then: plane of samples, row, column, sample."""

    path: Path
    pages: NDArray[np.int64]
    """Where each page's tags start."""
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    grain: tuple[int, ...]

    def __getitem__(self, box: Box) -> NDArray[Any]:
        values = np.zeros(box_lengths(box), self.dtype)
        pages = self.pages[box[:-4]]
        with tifffile.TiffFile(self.path, _multifile=False) as file:
            for place in np.ndindex(pages.shape):
                file.filehandle.seek(int(pages[place]))
                self._fill(values[place], tifffile.TiffPage(file, 0), box[-4:])
        return values

    def _fill(self, values: NDArray[Any], page: tifffile.TiffPage, box: Box) -> None:
        grain, handle = self.grain[-4:-1], page.parent.filehandle
        counts = [math.ceil(length / side) for length, side in zip(self.shape[-4:-1], grain, strict=True)]
        for index, source, target in pieces_in(box[:-1], grain):
            number = int(np.ravel_multi_index(index, counts))
            if not (size := page.databytecounts[number]):
                continue
            handle.seek(page.dataoffsets[number])
            if len(content := handle.read(size)) < size:
                raise EOFError
            tile: Any = page.decode(content, number, jpegtables=page.jpegtables, jpegheader=page.jpegheader)
            values[target] = tile[0][(*source, box[-1])]


def page_axes(series: Any) -> tuple[int, ...] | None:
    """The lengths of the axes along which a series stacks its pages; None if it is no plain stack."""
    page = series.keyframe
    stack = series.shape[: len(series.shape) - len(page.shape)]
    return stack if len(series) == math.prod(stack) and series.shape[len(stack) :] == page.shape else None


def tiled_array(path: Path, series: Any) -> tuple[TiledArray, str] | None:
    """The array and the letters of its axes; None if pages are missing, elsewhere, or themselves volumes."""
    page, stack = series.keyframe, page_axes(series)
    if stack is None or series.is_multifile or page.imagedepth > 1 or any(each is None for each in series):
        return None
    planes, _, rows, columns, samples = page.shaped
    tile = (page.tilelength, page.tilewidth) if page.is_tiled else (min(page.rowsperstrip, rows), columns)
    array = TiledArray(
        path.absolute(),
        np.reshape([each.offset for each in series], stack),
        (*stack, planes, rows, columns, samples),
        series.dtype,
        (*[1] * len(stack), 1, *tile, samples),
    )
    return array, series.axes[: len(stack)] + "SYXS"

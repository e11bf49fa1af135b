"""A volume's values at the voxel centres of another grid: the nearest voxel's, or linearly interpolated.

Each row of the new grid is a line through the volume. The part of it inside is found first, so that the
kernels run along it without a branch.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxlearn.runtime.jit import kernel
from voxlearn.runtime.threads import map_blocks

TIE = 1e-4  # in voxels: a centre on the border of two voxels takes the later one, despite rounding
_BLOCK_VOXELS = 2**18
u64 = np.uint64


class _Lines(NamedTuple):
    """The rows of the new grid, in the indices of a volume of this `shape`."""

    starts: NDArray[np.float64]
    step: tuple[float, float, float]
    spans: NDArray[np.int64]
    """The first and the end index of each row's part inside the volume."""
    shape: tuple[int, int, int]


def regrid(volume: NDArray[Any], matrix: NDArray[np.float64], output: NDArray[Any], *, linear: bool) -> int:
    """Fill `output`, and count its voxels that `volume` covers. The others are NaN if `linear`, else 0.

    `output` is in Fortran order, and `matrix` takes its indices to those of `volume`.
    """
    values = np.asarray(volume, output.dtype, order="F").ravel("F")
    values.flags.writeable = False  # else the kernel is compiled again for read-only input
    rows = output.T.reshape(-1, len(output))
    if not linear:  # values are only copied, so one compiled kernel serves all types of a size
        values, rows = values.view(f"u{rows.itemsize}"), rows.view(f"u{rows.itemsize}")
    lines = _lines(matrix, output.shape, volume.shape)
    fill = _interpolate if linear else _copy_nearest

    def fill_rows(start: int, stop: int) -> None:
        rows[start:stop] = np.nan if linear else 0
        fill(values, lines, rows, start, stop)

    map_blocks(fill_rows, len(rows), _BLOCK_VOXELS // len(output) + 1)
    return int(np.diff(lines.spans).sum())


def _lines(matrix: NDArray[np.float64], new_shape: Any, shape: Any) -> _Lines:
    starts = matrix[:3, :3] @ np.indices((1, *new_shape[1:])).reshape(3, -1, order="F") + matrix[:3, 3:]
    step = np.where(matrix[:3, :1], matrix[:3, :1], 1e-30)  # a row parallel to a face meets it far away
    near = (-0.5 - TIE - starts) / step
    far = (np.reshape(shape, (3, 1)) - 0.5 - TIE - starts) / step
    first, end = np.minimum(near, far).max(axis=0), np.maximum(near, far).min(axis=0)
    spans = np.ceil([first, np.maximum(first, end)]).clip(0, new_shape[0]).astype(np.int64)
    return _Lines(starts.T.copy(), tuple(matrix[:3, 0].tolist()), spans.T.copy(), shape)


@kernel
def _copy_nearest(values: NDArray[Any], lines: _Lines, rows: NDArray[Any], start: int, stop: int) -> None:
    (nx, ny, nz), (dx, dy, dz) = lines.shape, lines.step
    for row in range(start, stop):
        x, y, z = lines.starts[row, 0], lines.starts[row, 1], lines.starts[row, 2]
        for index in range(lines.spans[row, 0], lines.spans[row, 1]):
            line = _nearest(y + index * dy, ny) + ny * _nearest(z + index * dz, nz)
            rows[row, u64(index)] = values[u64(_nearest(x + index * dx, nx) + nx * line)]


@kernel
def _interpolate(values: NDArray[Any], lines: _Lines, rows: NDArray[Any], start: int, stop: int) -> None:
    (nx, ny, nz), (dx, dy, dz) = lines.shape, lines.step
    for row in range(start, stop):
        x, y, z = lines.starts[row, 0], lines.starts[row, 1], lines.starts[row, 2]
        for index in range(lines.spans[row, 0], lines.spans[row, 1]):
            column, to_x, u = _between(x + index * dx, nx, 1)
            line, to_y, v = _between(y + index * dy, ny, nx)
            plane, to_z, w = _between(z + index * dz, nz, nx * ny)
            near = _bilinear(values, column + line + plane, to_x, to_y, u, v)
            far = _bilinear(values, column + line + plane + to_z, to_x, to_y, u, v)
            rows[row, u64(index)] = _mix(near, far, w)


@kernel(inline=True)
def _nearest(place: float, length: int) -> int:
    return min(max(int(place + (0.5 + TIE)), 0), length - 1)


@kernel(inline=True)
def _between(place: float, length: int, stride: int) -> tuple[Any, Any, float]:
    """The offset of the voxel before, that from it to the next, and the next one's share.

    A voxel without a share is not read, so that it cannot spread its NaN.
    """
    place = min(max(place, 0.0), length - 1.0)
    before = np.int64(place)
    return u64(before * stride), u64(stride if place > before else 0), place - before


@kernel(inline=True)
def _bilinear(values: NDArray[Any], at: int, to_x: int, to_y: int, u: float, v: float) -> float:
    first = _mix(values[at], values[at + to_x], u)
    return _mix(first, _mix(values[at + to_y], values[at + to_y + to_x], u), v)


@kernel(inline=True)
def _mix(first: float, second: float, share: float) -> float:
    return first + share * (np.float64(second) - first)

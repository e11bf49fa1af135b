"""A volume's values at the voxel centres of another grid: the nearest voxel's, or linearly interpolated."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.runtime.jit import kernel
from voxlearn.runtime.threads import map_blocks

TIE = 1e-4  # in voxels: a centre on the border of two voxels takes the later one, despite rounding
_BLOCK_VOXELS = 2**18
u64 = np.uint64


def regrid(volume: NDArray[Any], matrix: NDArray[np.float64], output: NDArray[Any], *, linear: bool) -> int:
    """Fill those voxels of `output` that `volume` covers, and count them.

    `output` is in Fortran order, and `matrix` takes its indices to those of `volume`.
    """
    values = np.array(volume, output.dtype, order="F", copy=None).T.view()
    values.flags.writeable = False  # else the kernel is compiled again for read-only input
    rows, matrix = output.T.reshape(-1, len(output)), np.ascontiguousarray(matrix)
    if not linear:  # values are only copied, so one compiled kernel serves all types of a size
        values, rows = values.view(f"u{rows.itemsize}"), rows.view(f"u{rows.itemsize}")
    row_starts = np.indices((1, *output.shape[1:])).reshape(3, -1, order="F")
    starts = np.ascontiguousarray((matrix[:3, :3] @ row_starts + matrix[:3, 3:]).T)
    step = tuple(matrix[:3, 0].tolist())
    fill = _interpolate if linear else _copy_nearest

    def fill_rows(start: int, stop: int) -> int:
        return fill(values, starts[start:stop], step, rows[start:stop])

    return sum(map_blocks(fill_rows, len(rows), _BLOCK_VOXELS // len(output) + 1))


@kernel
def _copy_nearest(values: NDArray[Any], starts: NDArray[Any], step: Any, rows: NDArray[Any]) -> int:
    covered = 0
    for row in range(len(rows)):
        start = (starts[row, 0], starts[row, 1], starts[row, 2])
        for index in range(rows.shape[1]):
            x, y, z = _along(start, step, index)
            if _covers(values.shape, x, y, z):
                rows[row, index] = values[_nearest(z), _nearest(y), _nearest(x)]
                covered += 1
    return covered


@kernel
def _interpolate(values: NDArray[Any], starts: NDArray[Any], step: Any, rows: NDArray[Any]) -> int:
    covered = 0
    for row in range(len(rows)):
        start = (starts[row, 0], starts[row, 1], starts[row, 2])
        for index in range(rows.shape[1]):
            x, y, z = _along(start, step, index)
            if _covers(values.shape, x, y, z):
                x0, x1, u = _between(x, values.shape[2])
                y0, y1, v = _between(y, values.shape[1])
                z0, z1, w = _between(z, values.shape[0])
                near0 = _mix(values[z0, y0, x0], values[z0, y0, x1], u)
                near1 = _mix(values[z0, y1, x0], values[z0, y1, x1], u)
                far0 = _mix(values[z1, y0, x0], values[z1, y0, x1], u)
                far1 = _mix(values[z1, y1, x0], values[z1, y1, x1], u)
                rows[row, index] = _mix(_mix(near0, near1, v), _mix(far0, far1, v), w)
                covered += 1
    return covered


@kernel(inline=True)
def _along(start: Any, step: Any, index: int) -> tuple[float, float, float]:
    return start[0] + index * step[0], start[1] + index * step[1], start[2] + index * step[2]


@kernel(inline=True)
def _covers(shape: tuple[int, ...], x: float, y: float, z: float) -> bool:
    x, y, z = x + (0.5 + TIE), y + (0.5 + TIE), z + (0.5 + TIE)
    return min(x, y, z) >= 0 and x < shape[2] and y < shape[1] and z < shape[0]


@kernel(inline=True)
def _nearest(place: float) -> Any:
    return u64(np.int64(place + (0.5 + TIE)))


@kernel(inline=True)
def _between(place: float, length: int) -> tuple[Any, Any, float]:
    """The voxels on either side, and the share of the second. One without a share cannot spread its NaN."""
    place = min(max(place, 0.0), length - 1.0)
    before = np.int64(place)
    return u64(before), u64(before + (place > before)), place - before


@kernel(inline=True)
def _mix(first: float, second: float, share: float) -> float:
    return first + share * (np.float64(second) - first)

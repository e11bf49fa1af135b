"""PyRadiomics 3.1's resampled and filtered images (van Griethuysen et al., Cancer Research 77(21), 2017).

Volumes are [z, y, x] as the file stores them. A 2-D image is one slice. Settings have PyRadiomics' names.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Flags, Floats
from voxlearn.algorithms.filters.filter_bank import cascade, laplacian
from voxlearn.algorithms.radiomics.separable_resampling import SPLINE_REACH, interpolate
from voxlearn.algorithms.volumes.boxes import Box, grown, whole_box, widened
from voxlearn.algorithms.volumes.convolution import convolve, convolve_axes, extended
from voxlearn.runtime.memory import require_memory

Settings = Mapping[str, Any]
Derived = Iterator[tuple[str, Callable[[], NDArray[Any] | None]]]
"""Each image's name, and a function that gives it in the region's box, or None if the image is too small."""

# ITK's recursive Gaussian is a sum of two damped waves, with the constants of Farnebäck and Westin
# (Journal of Mathematical Imaging and Vision 26(3), 2006): their decay and frequency, and their amplitudes
# in the Gaussian and in its second derivative.
_WAVES = np.array([-1.3932 + 0.6681j, -1.3732 + 2.0787j])
_AMPLITUDES = np.array([[1.3530 - 1.8151j, -0.3531 - 0.0902j], [-1.3563 - 5.2318j, 0.3446 + 2.2355j]])
_SINGLE_REACH, _DOUBLE_REACH = 10, 30  # standard deviations, at which they are down to 1e-6 and 1e-18
_BYTES_A_VOXEL = 40


class MaskedImage(NamedTuple):
    """An image as PyRadiomics hands it to its filters, and a region's box and mask in it."""

    values: NDArray[Any]
    spacing: Floats
    axes: tuple[int, ...]
    """Those that the image has."""
    box: Box
    mask: Flags
    largest: Callable[[], float] | None = None
    """Gives the `largest_size` of `values`, where many regions share that work."""

    def cropped(self, margin: int) -> "MaskedImage":
        wide, core = widened(self.box, [margin] * 3, self.values.shape)
        return self._replace(values=self.values[wide], box=core, largest=None)


def largest_size(values: NDArray[Any]) -> float:
    """The largest absolute value."""
    return max(np.float64(values.max()), -np.float64(values.min()))


def resampled(volume: MaskedImage, spacing: Floats, degree: int, margin: int) -> tuple[NDArray[Any], Flags]:
    """The values and the mask round the region, on a grid that shares the image's corner.

    `degree` is the spline's: 0, 1 or 3. The values keep their type, and are 0 beyond the image.
    """
    positions = []
    for side, length, old, new in zip(volume.box, volume.values.shape, volume.spacing, spacing, strict=True):
        ratio = old / new
        first = max(math.floor((side.start - 0.5) * ratio - margin), 0)
        last = min(math.ceil((side.stop - 0.5) * ratio + margin), math.ceil(length * ratio) - 1)
        positions.append(np.arange(first, last + 1) / ratio + (new - old) / old / 2)
    require_memory(
        _BYTES_A_VOXEL * math.prod(map(len, positions)),
        purpose="Resampling",
        instead="Give resampledPixelSpacing larger sizes, in mm.",
    )
    nearest = [np.floor(along + 0.5 + 1e-9).astype(np.intp) for along in positions]
    mask = np.pad(volume.mask, 1)
    for axis, (places, side) in enumerate(zip(nearest, volume.box, strict=True)):
        mask = mask.take(places - side.start + 1, axis, mode="clip")

    sources, places = [], []
    for along, rounded, length in zip(positions, nearest, volume.values.shape, strict=True):
        if degree == 3:  # a spline is mirrored at the last voxel's centre
            along = length - 1 - np.abs(length - 1 - np.abs(along))
        along = np.clip(along if degree else rounded, 0, length - 1).astype(np.float64)
        start = max(int(along.min()) - SPLINE_REACH, 0)
        sources.append(slice(start, int(along.max()) + 2 + SPLINE_REACH))
        places.append(along - start)
    values = interpolate(volume.values[tuple(sources)], places, cubic=degree == 3)
    for axis, (rounded, length) in enumerate(zip(nearest, volume.values.shape, strict=True)):
        np.moveaxis(values, axis, 0)[rounded >= length] = 0
    kind = volume.values.dtype
    if kind.kind != "f":
        values.clip(np.iinfo(kind).min, np.iinfo(kind).max, out=values)
    return values.astype(kind), mask


def _original(volume: MaskedImage, settings: Settings) -> Derived:
    yield "original", lambda: volume.values[volume.box]


def _logs(volume: MaskedImage, settings: Settings) -> Derived:
    for sigma in settings["sigma"]:
        yield f"log-sigma-{str(sigma).replace('.', '-')}-mm-3D", partial(_log, volume, sigma)


def _log(volume: MaskedImage, sigma: float) -> NDArray[Any] | None:
    """ITK's filter, times sigma², by convolving with its response to an impulse."""
    widths, shape = sigma / volume.spacing, volume.values.shape
    if any(shape[axis] < max(4, math.ceil(widths[axis]) + 1) for axis in volume.axes):
        return None
    sources, core = widened(volume.box, np.ceil(_SINGLE_REACH * widths).astype(int).tolist(), shape)

    def along(values: NDArray[Any], taps: Floats, axis: int) -> NDArray[Any]:
        box, margin = list(whole_box(values.shape)), [0, 0, 0]
        box[axis], margin[axis] = core[axis], len(taps) // 2
        return convolve(extended(values, tuple(box), margin, "nearest"), taps, axis)

    kernels = {axis: _recursive_gaussian(widths[axis], shape[axis]) for axis in volume.axes}
    return laplacian(np.ascontiguousarray(volume.values[sources], np.float32), kernels, along)


def _recursive_gaussian(width: float, length: int) -> tuple[Floats, Floats]:
    """The kernels of the Gaussian and of its second derivative times `width`², which is in voxels."""
    far = math.ceil(_DOUBLE_REACH * width)
    places = np.abs(np.arange(-far, far + 1)) / width
    gaussian, curvature = (_AMPLITUDES[..., None] * np.exp(_WAVES[:, None] * places)).real.sum(1)
    gaussian /= gaussian.sum()
    curvature -= curvature.sum() * gaussian
    curvature *= 2 / (curvature @ places**2)
    # The last tap takes the weight of those beyond it. Past the image's edge they all meet the same value.
    cut = far - min(math.ceil(_SINGLE_REACH * width), length)
    halves = (np.append(taps[: cut + 1].sum(), taps[cut + 1 : far + 1]) for taps in (gaussian, curvature))
    gaussian, curvature = (np.append(half, half[-2::-1]) for half in halves)
    return gaussian, curvature


def _wavelets(volume: MaskedImage, settings: Settings) -> Derived:
    """Edges are periodic, once an odd axis has its first voxel again. Each level has the first one's taps."""
    axes = [axis for axis in reversed(volume.axes) if axis != planar_axis(volume, settings)]
    levels, first = settings["level"], settings["start_level"]
    reach = len(cascade(settings["wavelet"], "L", [1] * (first + levels))) // 2
    margin = [reach * (axis in axes) for axis in range(3)]
    places = [
        np.arange(side.start, side.stop) % (length + length % 2) % length
        for side, length in zip(grown(volume.box, margin), volume.values.shape, strict=True)
    ]
    window = np.ascontiguousarray(volume.values[np.ix_(*places)], np.float64)

    def band(letters: str, level: int) -> NDArray[Any]:
        kernels = [np.ones(1)] * 3
        for axis, letter in zip(axes, letters, strict=True):
            kernels[axis] = cascade(settings["wavelet"], letter, [1] * (first + level))
        return convolve_axes(window, kernels, margin)

    low, *details = map("".join, product("LH", repeat=len(axes)))
    for level, letters in [*product(range(1, levels + 1), details), (levels, low)]:
        yield f"wavelet{level if level > 1 else ''}-{letters}", partial(band, letters, level)


def planar_axis(volume: MaskedImage, settings: Settings) -> int | None:
    """The axis across which `force2D` looks at no neighbours. It leaves a 2-D image only one."""
    if settings["force2D"] and settings["force2Ddimension"] < len(volume.axes):
        return volume.axes[settings["force2Ddimension"]]
    return None


def _gradient(volume: MaskedImage, settings: Settings) -> Derived:
    def magnitude() -> NDArray[Any]:
        window = extended(volume.values, volume.box, (1, 1, 1), "nearest").astype(np.float64)
        steps = volume.spacing if settings["gradientUseSpacing"] else np.ones(3)
        return np.linalg.norm(np.gradient(window, *steps), axis=0)[1:-1, 1:-1, 1:-1].astype(np.float32)

    yield "gradient", magnitude


def _pointwise(
    name: str, formula: Callable[[Floats, float], Floats], volume: MaskedImage, _: Settings
) -> Derived:
    """`formula` also gets the image's largest absolute value, by which it keeps the range."""
    largest = volume.largest() if volume.largest else largest_size(volume.values)
    yield name, lambda: formula(volume.values[volume.box].astype(np.float64), largest)


DERIVED: dict[str, Callable[[MaskedImage, Settings], Derived]] = {
    "Original": _original,
    "LoG": _logs,
    "Wavelet": _wavelets,
    "Square": partial(_pointwise, "square", lambda x, top: (x * (1 / np.sqrt(top))) ** 2),
    "SquareRoot": partial(_pointwise, "squareroot", lambda x, top: np.sign(x) * np.sqrt(np.abs(x) * top)),
    "Logarithm": partial(
        _pointwise, "logarithm", lambda x, top: np.sign(x) * np.log(np.abs(x) + 1) * (top / np.log(top + 1))
    ),
    "Exponential": partial(_pointwise, "exponential", lambda x, top: np.exp(np.log(top) / top * x)),
    "Gradient": _gradient,
}
"""By image type."""

"""The filters of IBSI's second chapter (Depeursinge et al., arXiv:2006.05470).

A filter is a subclass of `Filter` that is listed in `FILTERS`. Its fields are the settings of its SPEC, and
the commands, the columns' names and the models follow from those. Volumes are [z, y, x], in 32 bits.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations, product
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Floats, Singles
from voxlearn.algorithms.volumes.convolution import Edges, convolve, convolve_axes
from voxlearn.runtime.checks import check_amount, check_count
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.threads import map_blocks, thread_count

Rotations = Literal["none", "mean", "max"]
Spacing = Sequence[float]
Reach = list[int]

_LAWS = {
    "L3": (1, 2, 1), "E3": (-1, 0, 1), "S3": (-1, 2, -1), "L5": (1, 4, 6, 4, 1), "E5": (-1, -2, 0, 2, 1),
    "S5": (-1, 0, 2, 0, -1), "W5": (-1, 2, 0, -2, 1), "R5": (1, -4, 6, -4, 1),
}  # fmt: skip
_MOST_LEVELS = 6
_LEAST_SAMPLED_SIGMA = (
    0.6  # voxels. At this width the samples miss a Gaussian's variance by 2%, at 0.5 by 14%
)
_GABOR_CUTOFF = 4  # standard deviations. At 3, a CT's mean would leak in as strongly as its noise
_FOURIER_MARGIN = 16  # voxels. It halves the error of IBSI's tests 9.b.1 and 10.b.1
_BLOCK_VOXELS = 2**16
_POOLS: dict[str, np.ufunc] = {"none": np.add, "mean": np.add, "max": np.maximum}
_NO_KERNEL = np.ones(1)


@dataclass(frozen=True, kw_only=True)
class Filter:
    """A filter of a volume, or with `dims=2` of each of its slices."""

    dims: Literal[2, 3] = 3
    edges: Edges = "mirror"

    local = True
    """The response depends on nothing beyond the reach. If not, the filter must be given the whole grid."""

    def reach(self, spacing: Spacing) -> Reach:
        """The margin that the filter needs along each axis, in voxels."""
        raise NotImplementedError

    def respond(self, padded: Singles, spacing: Spacing) -> Singles:
        """The response in a box that is given with that margin."""
        raise NotImplementedError

    def bands(self) -> Sequence["Filter"]:
        """The filters that this one stands for, each with one response."""
        return [self]

    def _along_axes(self, values: Sequence[Any], unused: Any) -> list[Any]:
        """One value for each axis, where a 2-D filter has `unused` across the slices."""
        return [unused] * (3 - self.dims) + list(values)[-self.dims :]

    def _set_dims(self, dims: int) -> None:
        """For the settings that name each axis."""
        if dims > self.dims:
            raise InputError("It names three axes, but the filter or the image is 2-D. Name two.")
        object.__setattr__(self, "dims", dims)


@dataclass(frozen=True, kw_only=True)
class Mean(Filter):
    """The mean of a box that is `size` voxels wide."""

    size: int

    def __post_init__(self) -> None:
        if self.size < 1 or self.size % 2 == 0:
            raise InputError(f"size must be an odd number of voxels; got {self.size}.")

    def reach(self, spacing: Spacing) -> Reach:
        return self._along_axes([self.size // 2] * 3, 0)

    def respond(self, padded: Singles, spacing: Spacing) -> Singles:
        kernels = self._along_axes([np.full(self.size, 1 / self.size)] * 3, _NO_KERNEL)
        return convolve_axes(padded, kernels, self.reach(spacing))


@dataclass(frozen=True, kw_only=True)
class LaplacianOfGaussian(Filter):
    """Of a Gaussian of `sigma` mm, cut off at `cutoff` times that. Derivatives are per voxel."""

    sigma: float
    cutoff: float = 4.0

    def __post_init__(self) -> None:
        check_amount("sigma", self.sigma, zero=False)
        check_amount("cutoff", self.cutoff, 1, 10)

    def reach(self, spacing: Spacing) -> Reach:
        return self._along_axes([max(int(self.cutoff * self.sigma / step + 0.5), 1) for step in spacing], 0)

    def respond(self, padded: Singles, spacing: Spacing) -> Singles:
        kernels = {}
        for axis, radius in enumerate(self.reach(spacing)):
            if radius:
                kernels[axis] = _gaussian_and_curvature(self.sigma / spacing[axis], radius)
        return laplacian(padded, kernels)


def _gaussian_and_curvature(sigma: float, radius: int) -> tuple[Floats, Floats]:
    squares = np.arange(-radius, radius + 1.0) ** 2
    gaussian = np.exp(-squares / (2 * max(sigma, 0.1) ** 2))  # a narrower one would underflow
    gaussian /= gaussian.sum()
    if sigma >= _LEAST_SAMPLED_SIGMA:
        return gaussian, gaussian * (squares - sigma**2) / sigma**4
    # The formula's samples would be far from summing to 0, and give the intensity instead of its curvature.
    curvature = gaussian * (squares - gaussian @ squares)
    return gaussian, 2 * curvature / (curvature @ squares)


def laplacian(
    volume: NDArray[Any], kernels: dict[int, tuple[Floats, Floats]], along: Callable[..., Any] = convolve
) -> NDArray[Any]:
    """From each axis's kernels for smoothing and for the second derivative. Passes are shared."""
    total = None
    for axis, (smoothing, curvature) in kernels.items():
        curved = along(volume, curvature, axis)
        if total is not None:
            curved += along(total, smoothing, axis)
        total = curved
        if axis != max(kernels):
            volume = along(volume, smoothing, axis)
    return np.asarray(total)


@dataclass(frozen=True, kw_only=True)
class _Separable(Filter):
    """A kernel along each axis, perhaps pooled over the right-angle rotations: 24, or 4 in a plane."""

    rotations: Rotations = "none"

    @cached_property
    def _kernels(self) -> list[Floats]:
        """Along x, y and perhaps z."""
        raise NotImplementedError

    def reach(self, spacing: Spacing) -> Reach:
        return self._along_axes([max(map(len, self._kernels)) // 2] * 3, 0)

    def respond(self, padded: Singles, spacing: Spacing) -> Singles:
        kernels, margin = self._kernels[::-1], _Separable.reach(self, spacing)

        def response(taps: Sequence[Any]) -> Singles:
            return convolve_axes(padded, self._along_axes(list(map(np.array, taps)), _NO_KERNEL), margin)

        if self.rotations == "none":
            return response(kernels)
        if self.rotations == "mean":
            responses = (response(taps) for taps in _mean_of_rotations(kernels))
        else:
            responses = (_largest(response(taps), signs) for taps, signs in _rotations(kernels).items())
        pooled = next(responses)
        for other in responses:
            _POOLS[self.rotations](pooled, other, out=pooled)
        return pooled


def _orders(kernels: Sequence[Floats]) -> Iterator[tuple[list[Floats], int]]:
    """Each order of the kernels, with -1 if that order is a mirror image."""
    for order in permutations(range(len(kernels))):
        yield [kernels[axis] for axis in order], round(np.linalg.det(np.eye(len(order))[list(order)]))


def _rotations(kernels: Sequence[Floats]) -> dict[tuple[Any, ...], set[float]]:
    """The rotated kernels that differ in more than their sign, and the signs with which each occurs."""
    signs_of = defaultdict(set)
    for ordered, handedness in _orders(kernels):
        for flips in product((1, -1), repeat=len(kernels)):
            if math.prod(flips) == handedness:
                turned = [taps[::flip] for taps, flip in zip(ordered, flips, strict=True)]
                signs = [np.sign(taps[taps != 0][0]) for taps in turned]
                signs_of[tuple(map(tuple, map(np.multiply, turned, signs)))].add(math.prod(signs))
    return signs_of


def _largest(response: Singles, signs: set[float]) -> Singles:
    if len(signs) == 2:
        return np.abs(response, out=response)
    return np.multiply(response, np.float32(min(signs)), out=response)


def _mean_of_rotations(kernels: Sequence[Floats]) -> list[list[Floats]]:
    """A few separable kernels whose sum is the mean of all the rotated ones.

    Split each kernel into its even and odd part. Over the flips that keep an order a rotation, every product
    of parts cancels but that of all the even ones and that of all the odd ones.
    """
    weights: dict[tuple[Any, ...], int] = defaultdict(int)
    for ordered, handedness in _orders(kernels):
        weights[tuple(tuple((taps + taps[::-1]) / 2) for taps in ordered)] += 1
        weights[tuple(tuple((taps - taps[::-1]) / 2) for taps in ordered)] += handedness
    share = 1 / math.factorial(len(kernels))
    return [
        [np.array(first) * weight * share, *map(np.array, others)]
        for (first, *others), weight in weights.items()
        if weight
    ]


@dataclass(frozen=True, kw_only=True)
class Laws(_Separable):
    """Laws' `kernels`, as in E5L5S5. `energy` takes the mean absolute response within that many voxels."""

    kernels: str
    energy: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "kernels", self.kernels.upper())
        if not re.fullmatch(f"({'|'.join(_LAWS)}){{2,3}}", self.kernels):
            raise InputError(f"kernels must be two or three of {', '.join(_LAWS)}, as in E5L5S5.")
        check_count("energy", self.energy, 0)
        self._set_dims(len(self.kernels) // 2)

    @cached_property
    def _kernels(self) -> list[Floats]:
        return [np.array(_LAWS[name]) / math.hypot(*_LAWS[name]) for name in re.findall("..", self.kernels)]

    def reach(self, spacing: Spacing) -> Reach:
        return self._along_axes([radius + self.energy for radius in super().reach(spacing)], 0)

    def respond(self, padded: Singles, spacing: Spacing) -> Singles:
        response = super().respond(padded, spacing)
        if not self.energy:
            return response
        return Mean(size=2 * self.energy + 1, dims=self.dims).respond(np.abs(response, out=response), spacing)


@dataclass(frozen=True, kw_only=True)
class Wavelet(_Separable):
    """A `band`, such as HHL, of the undecimated transform by the wavelet of this `name`; or every band."""

    name: str = "coif1"
    band: str = ""
    level: int = 1

    def __post_init__(self) -> None:
        wavelet_taps(self.name)
        check_count("level", self.level, 1, _MOST_LEVELS)
        object.__setattr__(self, "band", self.band.upper())
        if not re.fullmatch("([LH]{2,3})?", self.band):
            raise InputError(f"band must be L or H for each axis, as in HHL; got {self.band!r}.")
        self._set_dims(len(self.band) or self.dims)

    def bands(self) -> Sequence[Filter]:
        if self.band:
            return [self]
        names = ["".join(letters) for letters in product("LH", repeat=self.dims)]
        if self.rotations != "none":  # the bands that are rotations of each other have one pooled response
            names = list(dict.fromkeys("".join(sorted(name, reverse=True)) for name in names))
        return [replace(self, band=name) for name in names]

    @cached_property
    def _kernels(self) -> list[Floats]:
        return [cascade(self.name, letter, [2**level for level in range(self.level)]) for letter in self.band]


def wavelet_taps(name: str) -> dict[str, list[float]]:
    """The low-pass and high-pass kernels of a wavelet, by L and H."""
    import pywt

    try:
        wavelet = pywt.Wavelet(name)
    except (ValueError, TypeError):
        raise InputError(
            f"There is no discrete wavelet {name!r}. Use a name of PyWavelets, such as haar, db2 or coif1."
        ) from None
    return {"L": wavelet.dec_lo, "H": wavelet.dec_hi}


def cascade(name: str, letter: str, strides: Sequence[int]) -> Floats:
    """One kernel for a low pass at each level but the last. A level's taps lie its stride apart."""
    taps, combined = wavelet_taps(name), _NO_KERNEL
    for level, stride in enumerate(strides, 1):
        spread = np.zeros(len(taps["L"]) * stride + 1)  # the last zero centres it
        spread[:-1:stride] = taps[letter if level == len(strides) else "L"]
        combined = np.convolve(combined, spread)
    return combined


@dataclass(frozen=True, kw_only=True)
class Gabor(Filter):
    """The modulus of the response to a wave under a Gaussian, in mm and degrees.

    `rotations` pools the angles that lie `step` apart, and `dims=3` the three planes.
    """

    sigma: float
    wavelength: float
    gamma: float = 1.0
    angle: float = 0.0
    rotations: Rotations = "none"
    step: float = 45.0
    dims: Literal[2, 3] = 2

    def __post_init__(self) -> None:
        for name in ("sigma", "wavelength", "gamma"):
            check_amount(name, getattr(self, name), zero=False)
        check_amount("angle", self.angle, -360, 360)
        check_amount("step", self.step, 1, 180)
        if self.rotations == "none" and self.step != Gabor.step:
            raise InputError("step is the angle between rotations. Add rotations=mean or rotations=max.")

    def reach(self, spacing: Spacing) -> Reach:
        radius = _GABOR_CUTOFF * self.sigma / min(self.gamma, 1)
        return self._along_axes([math.ceil(radius / step - 1e-3) for step in spacing], 0)

    def respond(self, padded: Singles, spacing: Spacing) -> Singles:
        reach = self.reach(spacing)
        pooled = np.zeros(np.subtract(padded.shape, 2 * np.array(reach)), np.float32)
        normals = range(3 if self.dims == 3 else 1)
        for normal in normals:
            planes = np.moveaxis(padded, normal, 0)[reach[normal] : padded.shape[normal] - reach[normal]]
            in_plane = np.delete(reach, normal).tolist(), np.delete(spacing, normal)
            self._pool_planes(planes, *in_plane, np.moveaxis(pooled, normal, 0))
        if self.rotations != "max":
            pooled /= len(normals) * len(self._angles())
        return pooled

    def _angles(self) -> Floats:
        if self.rotations == "none":
            return np.radians([self.angle])
        turns = np.arange(0, 360 - 1e-6, self.step)
        return np.radians(self.angle + np.unique((turns % 180).round(6)))  # half a turn keeps the modulus

    def _pool_planes(self, planes: Singles, reach: Reach, spacing: Floats, pooled: Singles) -> None:
        from scipy import fft

        y, x = np.ix_(*(np.arange(-n, n + 1) * step for n, step in zip(reach, spacing, strict=True)))
        shape = [fft.next_fast_len(length) for length in planes.shape[1:]]
        gains = []
        for angle in self._angles():
            u, v = x * np.cos(angle) + y * np.sin(angle), x * np.sin(angle) - y * np.cos(angle)
            exponent = (
                -(u**2 + (self.gamma * v) ** 2) / (2 * self.sigma**2) + 2j * np.pi * u / self.wavelength
            )
            gains.append(fft.fft2(np.exp(exponent).astype(np.complex64), shape))
        rows, columns = (slice(2 * n, length) for n, length in zip(reach, planes.shape[1:], strict=True))
        pool = _POOLS[self.rotations]

        def fill(start: int, stop: int) -> None:
            spectra, found = fft.fft2(planes[start:stop], shape), pooled[start:stop].copy()
            for gain in gains:
                lines = fft.ifft(spectra * gain, axis=1, overwrite_x=True)[:, rows]
                pool(found, np.abs(fft.ifft(lines, overwrite_x=True)[..., columns]), out=found)
            pooled[start:stop] = found

        map_blocks(fill, len(planes), 1 + _BLOCK_VOXELS // math.prod(shape))


@dataclass(frozen=True, kw_only=True)
class _Fourier(Filter):
    """A filter that is defined by its spectrum, and so has no end in space."""

    local = False

    def _gain(self, indices: Sequence[NDArray[np.intp]], shape: Sequence[int]) -> NDArray[Any]:
        """At these places in the spectrum of this shape. Both have an entry for each axis in use."""
        raise NotImplementedError

    def reach(self, spacing: Spacing) -> Reach:
        return self._along_axes([0 if self.edges == "periodic" else _FOURIER_MARGIN] * 3, 0)

    def respond(self, padded: Singles, spacing: Spacing) -> Singles:
        from scipy import fft

        axes, shape = range(3 - self.dims, 3), padded.shape[-self.dims :]
        spectrum = fft.rfftn(padded, axes=axes, workers=thread_count())

        def weigh(start: int, stop: int) -> None:
            places = np.ix_(*map(np.arange, spectrum.shape[-self.dims :]))
            places = (places[0][start:stop], *places[1:])
            opposite = [-along % length for along, length in zip(places, shape, strict=True)]
            # The mean of the two gives the real part of the response.
            gain = (self._gain(places, shape) + self._gain(opposite, shape).conj()) / 2
            spectrum[(slice(None),) * axes[0] + (slice(start, stop),)] *= gain

        map_blocks(weigh, shape[0], 1 + _BLOCK_VOXELS * shape[0] // spectrum.size)
        lines = fft.ifftn(spectrum, axes=axes[:-1], overwrite_x=True, workers=thread_count())
        response = fft.irfft(lines, shape[-1], workers=thread_count())  # `irfftn` would copy the spectrum
        margin = _Fourier.reach(self, spacing)
        return response[tuple(slice(n, length - n) for n, length in zip(margin, padded.shape, strict=True))]


@dataclass(frozen=True, kw_only=True)
class Simoncelli(_Fourier):
    """The band of Simoncelli's isotropic wavelet at a `level`."""

    level: int = 1

    def __post_init__(self) -> None:
        check_count("level", self.level, 1, _MOST_LEVELS)

    def _gain(self, indices: Sequence[NDArray[np.intp]], shape: Sequence[int]) -> NDArray[Any]:
        # IBSI's reference maps space the frequencies from -1 to 1 inclusive, which the transform does not.
        along = (((at + n // 2) % n * 2 / max(n - 1, 1) - 1) for at, n in zip(indices, shape, strict=True))
        gain: Any = sum(np.square(frequency * 2**self.level, dtype=np.float32) for frequency in along)
        np.log(gain.clip(1 / 4, 4, out=gain), out=gain)  # NumPy vectorises `log` more widely than `log2`
        gain *= np.pi / 4 / math.log(2)
        return np.cos(gain, out=gain).clip(0, 1, out=gain)


@dataclass(frozen=True, kw_only=True)
class Riesz(_Fourier):
    """The Riesz transform of an `order`, such as 020.

    It is of the image, of its LoG at `sigma`, or of its Simoncelli band at `level`.
    """

    order: str
    sigma: float = 0.0
    level: int = 0

    def __post_init__(self) -> None:
        if not re.fullmatch("[0-9]{2,3}", self.order) or not int(self.order):
            raise InputError(f"order must be a digit for each axis, as in 100 or 020; got {self.order!r}.")
        check_amount("sigma", self.sigma)
        check_count("level", self.level, 0, _MOST_LEVELS)
        if self.sigma and self.level:
            raise InputError("Give sigma for a LoG or level for a Simoncelli band, not both.")
        self._set_dims(len(self.order))

    def reach(self, spacing: Spacing) -> Reach:
        if not self.sigma:
            return super().reach(spacing)
        return np.add(super().reach(spacing), self._log().reach(spacing)).tolist()

    def respond(self, padded: Singles, spacing: Spacing) -> Singles:
        return super().respond(self._log().respond(padded, spacing) if self.sigma else padded, spacing)

    def _log(self) -> Filter:
        return LaplacianOfGaussian(sigma=self.sigma, dims=self.dims)

    def _gain(self, indices: Sequence[NDArray[np.intp]], shape: Sequence[int]) -> NDArray[Any]:
        orders = [int(digit) for digit in reversed(self.order)]
        along = [np.fft.fftfreq(n).astype(np.float32)[at] for n, at in zip(shape, indices, strict=True)]
        radius = np.sqrt(sum(map(np.square, along), np.float32(1e-30)))  # never 0
        gain: Any = math.sqrt(math.factorial(sum(orders)) / math.prod(map(math.factorial, orders)))
        for frequency, order in zip(along, orders, strict=True):
            if order:
                gain = gain * (frequency / radius) ** order
        if self.level:
            gain *= Simoncelli(level=self.level)._gain(indices, shape)
        return gain * (1, -1j, -1, 1j)[sum(orders) % 4]


FILTERS: dict[str, type[Filter]] = {
    "mean": Mean,
    "log": LaplacianOfGaussian,
    "laws": Laws,
    "gabor": Gabor,
    "wavelet": Wavelet,
    "simoncelli": Simoncelli,
    "riesz": Riesz,
}

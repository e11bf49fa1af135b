"""Weighted samples, cut into blocks.

Thresholds, k-means and mixtures see their data only through `Samples.sum_blocks`: the statistics of each
block, merged in order. So one copy of each serves a histogram, the threads of this machine and the chunks
of an image that no memory holds.
"""

import copy
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from math import ceil
from operator import add
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voxlearn.algorithms.arrays import Floats, Indices, Reals
from voxlearn.runtime.checks import check_distinct
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.threads import blocks, map_threads

Statistic = TypeVar("Statistic")

WIDE = 24
"""With more channels than this, vector instructions run along a sample instead of across samples."""

_MERGED_AT_ONCE = 64


@dataclass(frozen=True, eq=False)
class Block:
    """What one thread works on at a time."""

    values: Reals
    """Channels by samples; in C order, or in Fortran order if the block is wide or was left in place."""
    weights: Floats
    key: tuple[int, int]
    """The part, and the block's first sample within it."""
    memory: dict[Hashable, Any] = field(default_factory=dict)
    """What an earlier pass left here to save work. A statistic must give the same result without it."""

    @property
    def wide(self) -> bool:
        return len(self.values) > WIDE

    @property
    def span(self) -> slice:
        """Its place among the samples of its part."""
        return slice(self.key[1], self.key[1] + len(self.weights))

    def __len__(self) -> int:
        return len(self.weights)


@dataclass(frozen=True)
class Summary:
    """The samples' total weight, and the mean and variance of each channel. Adds up by Chan's update."""

    weight: float
    mean: Floats
    variance: Floats

    @cached_property
    def variation(self) -> float:
        """The weighted sum of squared distances from the mean."""
        return self.weight * float(self.variance.sum())

    @property
    def spread(self) -> float:
        """The root mean square distance from the mean, or 1 if all samples are equal."""
        return float(np.sqrt(self.variance.sum())) or 1.0

    def __add__(self, other: "Summary") -> "Summary":
        weight = self.weight + other.weight
        share = other.weight / weight if weight else 0.0
        gap = other.mean - self.mean
        variance = (1 - share) * self.variance + share * other.variance + share * (1 - share) * gap**2
        return Summary(weight, self.mean + share * gap, variance)


class Samples:
    """Finite values, channels by samples, with weights that count as repeats.

    Samples held elsewhere are a subclass that sets `channels` and `count`, leaves `blocks` empty, and
    overrides `sum_blocks` to add up `Samples(chunk, part=number).sum_blocks(...)` over its chunks.

    Narrow values are copied into the layout that kernels read fastest, unless `in_place`. That suits
    a single search for the nearest centres, which would not repay the copy.
    """

    blocks: Sequence[Block] = ()

    def __init__(
        self, values: ArrayLike, weights: ArrayLike | None = None, *, part: int = 0, in_place: bool = False
    ) -> None:
        values = self._source = np.atleast_2d(values)
        self.channels, self.count = values.shape
        size = _block_size(self.channels, self.count)
        bounds = blocks(self.count, size)
        given = None if weights is None else _read_only(np.ascontiguousarray(weights, np.float64).view())
        ones = unit_weights(min(size, self.count))

        def blocks_of(dtype: type[np.floating]) -> list[Block]:
            pieces = _laid_out(values, bounds, dtype, in_place)
            return [
                Block(piece, ones[: stop - start] if given is None else given[start:stop], (part, start))
                for piece, (start, stop) in zip(pieces, bounds, strict=True)
            ]

        single = np.result_type(np.float32, values.dtype) == np.float32
        self.blocks = blocks_of(np.float32 if single else np.float64)
        if values.dtype == np.float32 and self.largest and not 1e-12 < self.largest < 1e15:
            self.blocks = blocks_of(np.float64)  # float32 would not hold the squares

    def sum_blocks(self, statistic: Callable[..., Statistic], *arguments: Any) -> Statistic:
        """The sum, by `+` and in order, of `statistic(block, *arguments)`. Lists are thus joined."""
        batches = (self.blocks[start:stop] for start, stop in blocks(len(self.blocks), _MERGED_AT_ONCE))
        sums = (reduce(add, map_threads(lambda b: statistic(b, *arguments), batch)) for batch in batches)
        return reduce(add, sums)

    def per_sample(
        self, measure: Callable[..., NDArray[Any]], *arguments: Any, rows: int | None = None, dtype: Any
    ) -> NDArray[Any]:
        """Join `measure(block, *arguments)`, which gives one value, or `rows` of them, for each sample."""
        joined = np.empty(self.count if rows is None else (rows, self.count), dtype)

        def fill(block: Block) -> None:
            joined[..., block.span] = measure(block, *arguments)

        map_threads(fill, self.blocks)
        return joined

    def remembering(self) -> Self:
        """The same samples, each block with an empty memory of its own."""
        twin = copy.copy(self)
        twin.blocks = [Block(block.values, block.weights, block.key) for block in self.blocks]
        return twin

    def gather(self) -> tuple[Reals, Floats]:
        """All values and weights, as two arrays."""
        return join(self.sum_blocks(_contents))

    def take(self, indices: Indices) -> Floats:
        """Some of the samples in memory, one a row."""
        return np.ascontiguousarray(self._source.T[indices], np.float64)

    @cached_property
    def weights(self) -> Floats:
        """The weights of the samples in memory."""
        return np.concatenate([block.weights for block in self.blocks])

    @cached_property
    def summary(self) -> Summary:
        return self.sum_blocks(_summarise)

    @cached_property
    def largest(self) -> float:
        """The largest absolute value, or NaN if there is one."""
        if not self.count:
            return 0.0
        return float(np.abs(self.sum_blocks(extremes)).max())

    def distinct(self, enough: int) -> Floats:
        """`enough` samples that differ, one a row, or all that there are."""
        if not self.count:
            return np.empty((0, self.channels))
        found = sorted(set(self.sum_blocks(_distinct, enough)))[:enough]
        return np.frombuffer(b"".join(found)).reshape(-1, self.channels)

    def require_distinct(self, needed: int, noun: str = "classes") -> None:
        """Refuse samples that take too few different values to make `needed` groups."""
        check_distinct(len(self.distinct(needed)), needed, self.channels, noun)


def as_samples(samples: Samples | ArrayLike) -> Samples:
    """Samples as they are, or made of an array of channels by samples."""
    return samples if isinstance(samples, Samples) else Samples(samples)


def unit_weights(count: int) -> Floats:
    """Ones, of the same type to a kernel as a block's weights."""
    return _read_only(np.ones(count))


def extremes(block: Block) -> list[float]:
    """A block's lowest and highest value."""
    return [block.values.min(), block.values.max()]


def join(pieces: list[tuple[Reals, Floats]]) -> tuple[Reals, Floats]:
    """One array of values and one of weights from those of many blocks."""
    values, weights = zip(*pieces, strict=True)
    return np.concatenate(values, axis=1), np.concatenate(weights)


def _block_size(channels: int, count: int) -> int:
    """Enough blocks to share among threads, each long enough to outweigh the Python around its kernels."""
    parts, least, most = (4, 2**17, 2**21) if channels > WIDE else (16, 2**16, 2**20)
    longest = max(64, min(max(count / parts, least / channels), most / channels))
    return ceil(count / ceil(count / longest)) if count else 1


def _laid_out(
    values: NDArray[Any], bounds: list[tuple[int, int]], dtype: type[np.floating], in_place: bool
) -> list[Reals]:
    """The values of each block, contiguous."""
    channels = len(values)
    # A few values are always copied, which is quicker than compiling kernels for another layout.
    by_sample = not 1 < channels <= WIDE or (in_place and values.size > 2**18)
    if by_sample and values.dtype == dtype and values.flags.f_contiguous:
        return [_read_only(values[:, start:stop]) for start, stop in bounds]
    store = np.empty(values.size, dtype)

    def lay_out(span: tuple[int, int]) -> Reals:
        flat = store[span[0] * channels : span[1] * channels]
        piece = flat.reshape(-1, channels).T if channels > WIDE else flat.reshape(channels, -1)
        piece[:] = values[:, span[0] : span[1]]
        return _read_only(piece)

    return map_threads(lay_out, bounds)


def _read_only(view: NDArray[Any]) -> NDArray[Any]:
    view.flags.writeable = False  # else each kernel is compiled again for callers whose arrays are so
    return view


def _contents(block: Block) -> list[tuple[Reals, Floats]]:
    return [(block.values, block.weights)]


def _summarise(block: Block) -> Summary:
    """Sums are taken about one of the samples, so values far from zero lose no digits."""
    origin = block.values[:, block.weights.argmax()].astype(np.float64)
    sums = np.zeros((2, len(origin)))
    sum_powers = _sum_powers_wide if block.wide else _sum_powers
    sum_powers(block.values, block.weights, origin, sums)
    weight = float(block.weights.sum())
    shift, square = sums / (weight or 1)
    return Summary(weight, origin + shift, np.maximum(square - shift**2, 0))


def _distinct(block: Block, enough: int) -> list[bytes]:
    """At least `enough` different samples, or all that there are. A few usually show that many."""
    step = max(1, len(block) // (2 * enough))
    found = _as_bytes(block.values[:, ::step][:, block.weights[::step] > 0])
    if len(found) < enough:
        unseen = block.weights > 0
        for _ in range(enough):
            if not unseen.any():
                break
            sample = block.values[:, [unseen.argmax()]]
            found |= _as_bytes(sample)
            unseen &= (block.values != sample).any(axis=0)
    return list(found)


def _as_bytes(values: Reals) -> set[bytes]:
    rows = np.add(values.T, 0.0, dtype=np.float64)  # adding 0 turns -0 into 0
    return {row.tobytes() for row in rows}


@kernel(fastmath=True)
def _sum_powers(values: Reals, weights: Floats, origin: Floats, sums: Floats) -> None:
    for channel in range(len(values)):
        first = second = 0.0
        for sample in range(len(weights)):
            gap = values[channel, sample] - origin[channel]
            first += weights[sample] * gap
            second += weights[sample] * gap * gap
        sums[0, channel], sums[1, channel] = first, second


@kernel(fastmath=True)
def _sum_powers_wide(values: Reals, weights: Floats, origin: Floats, sums: Floats) -> None:
    for sample in range(len(weights)):
        weight = weights[sample]
        for channel in range(len(values)):
            gap = values[channel, sample] - origin[channel]
            sums[0, channel] += weight * gap
            sums[1, channel] += weight * gap * gap

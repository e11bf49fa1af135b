"""Self-organising maps (Kohonen, 1982): a sheet of units that bends to lie through the samples.

The sheet starts flat on the two main axes of the samples, so it need not untangle itself. Each unit then
moves towards the samples that it or its neighbours win, and the neighbourhood shrinks. An epoch costs samples
x units.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args

import numpy as np

from voxlearn.algorithms.arrays import Flags, Floats, Labels, Reals
from voxlearn.algorithms.kmeans.kmeans_search import fit_kmeans
from voxlearn.algorithms.sampling.coreset import coreset
from voxlearn.algorithms.sampling.nearest_centre import label_block, nearest_centres, squared_distances
from voxlearn.algorithms.sampling.samples import Block, Samples, Summary
from voxlearn.algorithms.simd import exp32, f32
from voxlearn.runtime.checks import check_choice
from voxlearn.runtime.errors import InputError, LimitError
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.progress import track
from voxlearn.runtime.threads import blocks, map_blocks, serial_blas

Training = Literal["batch", "online"]

FINAL_SIGMA = 0.4
_FINAL_RATE = 0.01
_FEWEST_STEPS_PER_UNIT = 20
_POWER_ITERATIONS = 4

Topology = Literal["rectangular", "hexagonal"]

MOST_UNITS = 2**12


@dataclass(frozen=True, eq=False)
class Sheet:
    """The units' places, row by row and 1 apart. On a hexagonal sheet odd rows lie half a unit right."""

    shape: tuple[int, int]
    topology: Topology = "rectangular"

    def __post_init__(self) -> None:
        check_choice("topology", self.topology, get_args(Topology))
        sides = np.array(self.shape, object)
        if sides.shape != (2,) or not all(np.issubdtype(type(n), np.integer) and n > 0 for n in sides):
            raise InputError(f"A map's shape is its rows and columns, as in (10, 10); got {self.shape!r}.")
        if int(sides[0]) * int(sides[1]) > MOST_UNITS:
            raise LimitError(f"A map has at most {MOST_UNITS:,} units; got {sides[0]} x {sides[1]}.")

    @cached_property
    def places(self) -> Floats:
        """Down and across, by units."""
        rows, columns = np.indices(self.shape, np.float64).reshape(2, -1)
        if self.topology == "hexagonal":
            return np.array([rows * np.sqrt(0.75), columns + rows % 2 / 2])
        return np.array([rows, columns])

    @cached_property
    def squared_gaps(self) -> Floats:
        down, across = self.places
        return np.square(down[:, None] - down) + np.square(across[:, None] - across)

    @cached_property
    def adjacent(self) -> Flags:
        """Which units touch: six around each hexagon, eight around each square."""
        return (self.squared_gaps > 0) & (self.squared_gaps < 2.5)


@dataclass(frozen=True, eq=False)
class MapQuality:
    """How a map fits some samples."""

    winners: Labels
    """Each sample's nearest unit."""
    hits: Floats
    """The weight that each unit wins."""
    quantisation_error: float
    """The mean distance from a sample to its unit."""
    topographic_error: float
    """The share of samples whose two nearest units do not touch."""


@dataclass(frozen=True, eq=False)
class Chart:
    """What a picture of a map shows, for each unit."""

    sheet: Sheet
    components: Floats
    u_matrix: Floats
    hits: Floats
    groups: Labels | None


@dataclass(frozen=True, eq=False)
class Map:
    """A trained sheet: `units` has one row of channels for each."""

    sheet: Sheet
    units: Floats

    def u_matrix(self) -> Floats:
        """Each unit's mean distance to those that touch it. Ridges part clusters."""
        ones, others = np.nonzero(self.sheet.adjacent)
        gaps = np.linalg.norm(self.units[ones] - self.units[others], axis=1)
        return np.bincount(ones, gaps, len(self.units)) / np.maximum(self.sheet.adjacent.sum(1), 1)

    def chart(self, hits: Floats, groups: Labels | None, components: Floats | None = None) -> Chart:
        """`components` are the units on the data's own scale, if that is not the one they were trained on."""
        components = self.units if components is None else components
        return Chart(self.sheet, components, self.u_matrix(), hits, groups)

    def survey(self, samples: Samples) -> MapQuality:
        values, weights = samples.gather()
        ranks, squares = np.empty((2, samples.count), np.int32), np.empty(samples.count)

        def rank(start: int, stop: int) -> None:
            distances = squared_distances(values[:, start:stop], self.units).T.copy()
            ranks[0, start:stop] = winners = distances.argmin(axis=1)
            won = np.arange(stop - start), winners
            squares[start:stop] = distances[won]
            distances[won] = np.inf
            ranks[1, start:stop] = distances.argmin(axis=1)

        # Both a block's values and its distances should stay in the cache.
        map_blocks(rank, samples.count, min(2**18 // len(self.units), 2**17 // samples.channels + 64))
        torn = ~self.sheet.adjacent[ranks[0], ranks[1]] & (len(self.units) > 1)
        errors = (float(np.average(error, weights=weights)) for error in (np.sqrt(squares), torn))
        return MapQuality(
            ranks[0], np.bincount(ranks[0], weights, len(self.units)).astype(np.float64), *errors
        )

    def group_units(self, hits: Floats, count: int, seed: int = 0) -> Labels:
        """Each unit's class, by k-means on the units weighted by their hits, in the first channel's order."""
        if (used := np.count_nonzero(hits)) < count:
            raise InputError(
                f"The samples fall on {used} of the map's units, which cannot make {count} classes. "
                "Ask for fewer classes, or a larger map."
            )
        groups = fit_kmeans(Samples(self.units[hits > 0].T, hits[hits > 0]), count, seed=seed)
        return nearest_centres(self.units.T, groups.centres)


def fit_map(
    samples: Samples,
    sheet: Sheet,
    *,
    epochs: int = 10,
    training: Training = "batch",
    sigma: float | None = None,
    final_sigma: float = FINAL_SIGMA,
    learning_rate: float = 0.5,
    seed: int = 0,
) -> Map:
    """Train a map. The neighbourhood shrinks from `sigma`, by default a quarter of the longer side."""
    first_sigma = sigma or max(max(sheet.shape) / 4, final_sigma)
    sigmas = np.clip([first_sigma, final_sigma], 1e-3, 1e9)  # beyond these, nothing changes but for overflow
    with serial_blas:
        units = _flat_start(samples, sheet)
        if training == "batch":
            return Map(sheet, _train_batch(samples.remembering(), sheet, units, epochs, sigmas))
    return Map(sheet, _train_online(samples, sheet, units, epochs, sigmas, learning_rate, seed))


def _train_batch(samples: Samples, sheet: Sheet, units: Floats, epochs: int, sigmas: Floats) -> Floats:
    """Once an epoch, move each unit to the mean of all samples, weighted by how near their winners are."""
    for width in track(np.geomspace(sigmas[1], sigmas[0], epochs)[::-1], "Training the map"):
        tally = samples.sum_blocks(_tally, units, samples.summary)
        won = tally[:, -1] > 0
        gaps = sheet.squared_gaps[:, won]
        # Measured from the nearest unit that won anything, so that a far unit's pull cannot underflow.
        exponents = (gaps.min(1, keepdims=True) - gaps) / (2 * width**2)
        pooled = np.exp(np.maximum(exponents, -300)) @ tally[won]
        units = pooled[:, :-1] / pooled[:, -1:]
    return units


def _tally(block: Block, units: Floats, summary: Summary) -> Floats:
    """For each unit, the weighted sum of the samples that it wins, and their weight."""
    winners = _wide_winners(block, units, summary) if block.wide else label_block(block, units)
    tally = np.zeros((len(units), units.shape[1] + 1))
    _add_rows(block.values.T, block.weights, winners, tally)
    return tally


def _wide_winners(block: Block, units: Floats, summary: Summary) -> Labels:
    """One matrix product ranks wide samples several times faster, and once they are centred loses little."""
    if not block.memory:
        block.memory["standard"] = _standardised(block.values.T, summary)
    standard = _standardised(units, summary)
    likeness = block.memory["standard"] @ standard.T
    likeness -= np.vecdot(standard, standard) / 2
    return likeness.argmax(1).astype(np.int32)


def _standardised(rows: Reals, summary: Summary) -> Reals:
    """Centred, without units and in single precision."""
    return np.multiply(rows - summary.mean, 1 / summary.spread, out=np.empty(rows.shape, f32))


def _flat_start(samples: Samples, sheet: Sheet) -> Floats:
    """The sheet laid on the first two principal axes, its longer side along the first."""
    values, weights = coreset(samples, 1000, 0).gather()
    centred = values.T - samples.summary.mean
    centred *= np.sqrt(weights / weights.sum())[:, None]
    axes = centred[np.argsort(-np.vecdot(centred, centred), kind="stable")[:8]].T
    for _ in range(_POWER_ITERATIONS):  # a full decomposition of wide rows would outlast the training
        axes = np.linalg.qr(centred.T @ (centred @ axes))[0]
    _, spreads, turns = np.linalg.svd(centred @ axes, full_matrices=False)
    main = spreads[:2, None] * turns[:2] @ axes.T
    main *= np.sign(main[np.arange(len(main)), np.abs(main).argmax(1)])[:, None]
    places = sheet.places[np.argsort(sheet.shape, kind="stable")[::-1]]
    places = (places - places.mean(1, keepdims=True)) / np.maximum(places.std(1, keepdims=True), 0.5)
    if len(main) == 1:  # one channel: rows are staggered, so that no two units start as one
        places[0] += places[1] / max(sheet.shape)
    return samples.summary.mean + places[: len(main)].T @ main


def _train_online(
    samples: Samples, sheet: Sheet, start: Floats, epochs: int, sigmas: Floats, rate: float, seed: int
) -> Floats:
    """Move the map after every sample. Few samples are shown more than once an epoch."""
    values, weights = samples.gather()
    rows, units = _standardised(values.T, samples.summary), _standardised(start, samples.summary).T.copy()
    length = max(len(rows), _FEWEST_STEPS_PER_UNIT * len(start))
    # Evenly spaced marks on the running weight show each sample as often as its weight asks.
    order = np.searchsorted(np.cumsum(weights), (np.arange(length) + 0.5) * (weights.sum() / length))
    rng, places, scratch = np.random.default_rng(seed), sheet.places.astype(f32), np.empty(len(start), f32)
    parts = blocks(length, 2**26 // max(units.size, 2**10) + 1)
    for number in track(range(epochs * len(parts)), "Training the map"):
        epoch, part = divmod(number, len(parts))
        if not part:
            rng.shuffle(order)
        done = ((epoch * length + np.arange(*parts[part])) / (epochs * length)).astype(f32)
        rates = f32(rate) * np.exp(done * f32(np.log(min(1, _FINAL_RATE / rate))))
        widths = f32(sigmas[0]) * np.exp(done * f32(np.log(sigmas[1] / sigmas[0])))
        _learn(rows.take(order[slice(*parts[part])], axis=0), rates, widths, places, scratch, units)
    return samples.summary.mean + units.T.astype(np.float64) * samples.summary.spread


@kernel
def _add_rows(rows: Reals, weights: Floats, winners: Labels, tally: Floats) -> None:
    for sample in range(len(rows)):
        sums, weight = tally[winners[sample]], weights[sample]
        for channel in range(rows.shape[1]):
            sums[channel] += weight * rows[sample, channel]
        sums[-1] += weight


@kernel(fastmath=True)
def _learn(rows: Reals, rates: Reals, widths: Reals, places: Reals, scratch: Reals, units: Reals) -> None:
    channels, count = units.shape
    for step in range(len(rows)):
        for unit in range(count):
            scratch[unit] = 0
        for channel in range(channels):
            value = rows[step, channel]
            for unit in range(count):
                scratch[unit] += (units[channel, unit] - value) * (units[channel, unit] - value)
        best = np.int64(2**62)
        for unit in range(count):  # positive floats rank as their bits do, so one minimum finds the unit too
            best = min(best, np.int64(f32(scratch[unit]).view(np.int32)) << 32 | unit)
        down, across = places[0, best & 0xFFFFFFFF], places[1, best & 0xFFFFFFFF]
        rate, falloff = rates[step], f32(-0.5) / (widths[step] * widths[step])
        for unit in range(count):
            y, x = places[0, unit] - down, places[1, unit] - across
            scratch[unit] = rate * exp32(max(falloff * (y * y + x * x), f32(-40)))
        for channel in range(channels):
            value = rows[step, channel]
            for unit in range(count):
                units[channel, unit] += scratch[unit] * (value - units[channel, unit])

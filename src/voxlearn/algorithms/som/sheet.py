"""A self-organising map's sheet of units, and what is measured on one that is trained."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args

import numpy as np

from voxlearn.algorithms.arrays import Flags, Floats, Labels
from voxlearn.algorithms.kmeans.fit import fit_kmeans
from voxlearn.algorithms.sampling.nearest import nearest_centres, squared_distances
from voxlearn.algorithms.sampling.samples import Samples
from voxlearn.runtime.checks import check_choice
from voxlearn.runtime.errors import InputError, LimitError
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.threads import map_blocks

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
class Survey:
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

    def survey(self, samples: Samples) -> Survey:
        values, weights = samples.gather()
        ranks, squares = np.zeros((2, samples.count), np.int32), np.full((2, samples.count), np.inf)

        def rank(start: int, stop: int) -> None:
            _best_two(squared_distances(values[:, start:stop], self.units), start, ranks, squares)

        # Both a block's values and its distances should stay in the cache.
        map_blocks(rank, samples.count, min(2**18 // len(self.units), 2**17 // samples.channels + 64))
        torn = ~self.sheet.adjacent[ranks[0], ranks[1]] & (len(self.units) > 1)
        errors = (float(np.average(error, weights=weights)) for error in (np.sqrt(squares[0]), torn))
        return Survey(ranks[0], np.bincount(ranks[0], weights, len(self.units)).astype(np.float64), *errors)

    def group_units(self, hits: Floats, count: int, seed: int = 0) -> Labels:
        """Each unit's class, by k-means on the units weighted by their hits, in the first channel's order."""
        if (used := np.count_nonzero(hits)) < count:
            raise InputError(
                f"The samples fall on {used} of the map's units, which cannot make {count} classes. "
                "Ask for fewer classes, or a larger map."
            )
        groups = fit_kmeans(Samples(self.units[hits > 0].T, hits[hits > 0]), count, seed=seed)
        return nearest_centres(self.units.T, groups.centres)


@kernel(fastmath={"nnan", "nsz"})
def _best_two(distances: Floats, start: int, ranks: Labels, squares: Floats) -> None:
    """Keep, from `start` on, each sample's two nearest units and its squared distances to them."""
    winners, runners_up = ranks[0, start:], ranks[1, start:]
    least, second = squares[0, start:], squares[1, start:]
    for unit in range(len(distances)):
        for sample in range(distances.shape[1]):
            distance = distances[unit, sample]
            if distance < second[sample]:
                wins = distance < least[sample]
                runners_up[sample] = winners[sample] if wins else unit
                winners[sample] = unit if wins else winners[sample]
                second[sample], least[sample] = max(least[sample], distance), min(least[sample], distance)

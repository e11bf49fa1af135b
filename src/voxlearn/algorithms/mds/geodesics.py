"""Isomap's distances: shortest paths in the graph that links each sample to its nearest neighbours.

Paths from 32 sources are relaxed together, one vector lane each, in sweeps back and forth through an
order that keeps neighbours close. A sweep visits only the nodes beside a change.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import csgraph

from voxlearn.algorithms.arrays import Floats, Indices, unsigned
from voxlearn.algorithms.linkage.spanning_tree import Edges, spanning_edges
from voxlearn.algorithms.mds.classical_scaling import triangulate
from voxlearn.algorithms.pairwise.distances import Anchored, Metric, Space, stack_strips, tiles
from voxlearn.algorithms.pairwise.neighbours import nearest_neighbours
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.memory import require_memory
from voxlearn.runtime.progress import track
from voxlearn.runtime.threads import blocks, map_threads, thread_count

_LANES = 32


class Graph(NamedTuple):
    """Undirected edges in compressed rows, on nodes numbered so that neighbours are close."""

    offsets: Indices
    targets: Indices
    lengths: Floats
    nodes: Indices  # each sample's node


class Neighbourhood(NamedTuple):
    """So many nearest samples, or else those within a radius."""

    size: int | None
    radius: float = np.inf

    def search(self, space: Space, queries: Space | None = None) -> tuple[Floats, Indices]:
        """As `nearest_neighbours`. Those beyond the radius, but for the nearest, are infinitely far."""
        if self.size is not None:
            return nearest_neighbours(space, self.size + (queries is None), queries)
        asked = space if queries is None else queries

        def count_within(start: int, stop: int) -> Indices:
            return np.sum([(tile <= self.radius).sum(1) for _, tile in tiles(asked[start:stop], space)], 0)

        most = int(stack_strips(count_within, len(asked), len(space)).max(initial=1))
        require_memory(48 * most * len(asked), purpose="The neighbours", instead="Use a smaller radius.")
        lengths, others = nearest_neighbours(space, most, queries)
        lengths[:, 1:][lengths[:, 1:] > self.radius] = np.inf
        return lengths, others


@dataclass(frozen=True, eq=False)
class GeodesicTriangulation(Anchored):
    """Places a sample by its shortest paths to the landmarks, which lead through its nearest anchors."""

    anchors: NDArray[Any]
    metric: Metric
    neighbours: Neighbourhood
    geodesics: Floats  # (anchors, landmarks)
    centre: Floats
    axes: Floats

    def place(self, samples: NDArray[Any]) -> Floats:
        queries, anchors = self.spaces(samples)
        steps, through = self.neighbours.search(anchors, queries)

        def place_strip(start: int, stop: int) -> Floats:
            paths = np.full((stop - start, self.geodesics.shape[1]), np.inf)
            for step, anchor in zip(steps[start:stop].T, through[start:stop].T, strict=True):
                np.minimum(paths, self.geodesics[anchor] + step[:, None], out=paths)
            return triangulate(paths, self.centre, self.axes)

        return stack_strips(place_strip, len(samples))


def neighbour_graph(space: Space, neighbours: Neighbourhood) -> tuple[Graph, int]:
    """The graph, and how many parts it fell into. The shortest edges between parts join them."""
    count = len(space)
    lengths, others = neighbours.search(space)
    linked = np.isfinite(lengths)
    edges = Edges(np.repeat(np.arange(count), linked.sum(1)), others[linked], lengths[linked])
    part_count, parts = csgraph.connected_components(_numbered_links(edges, count), directed=False)
    if part_count > 1:
        edges = edges.plus(spanning_edges(space, parts.astype(np.intp)))
    links = _numbered_links(edges, count)
    order = csgraph.reverse_cuthill_mckee(links, symmetric_mode=True)
    links = links[order][:, order]
    offsets, targets = links.indptr.astype(np.intp), links.indices.astype(np.intp)
    return Graph(offsets, targets, edges.lengths[links.data - 1], np.argsort(order)), part_count


def geodesics(graph: Graph, sources: Indices) -> Floats:
    """The length of the shortest path from each sample (rows) to each source (columns)."""
    count = len(graph.nodes)
    require_memory(
        8 * count * len(sources),
        purpose=f"Isomap of {count:,} samples with {len(sources):,} landmarks",
        instead="Use fewer landmarks, or fit a subset and place the other samples.",
    )
    paths = np.empty((count, len(sources)))
    # Sources that are close share their shortest paths, and so settle in the same sweeps.
    by_node = np.argsort(graph.nodes[sources])
    everyone = np.array_equal(sources, np.arange(count))

    def solve(batch: tuple[int, int]) -> None:
        columns = by_node[slice(*batch)]
        lanes = np.full((count, _LANES), np.inf)
        _relax(graph, graph.nodes[sources[columns]], lanes, np.zeros(count, np.bool_))
        if everyone:  # the matrix is symmetric, and rows are quicker to write
            paths[columns] = lanes[graph.nodes, : len(columns)].T
        else:
            paths[:, columns] = lanes[graph.nodes, : len(columns)]

    batches = blocks(len(sources), _LANES)
    for first, last in track(blocks(len(batches), 8 * thread_count()), "Finding shortest paths"):
        map_threads(solve, batches[first:last])
    return paths


def _numbered_links(edges: Edges, count: int) -> Any:
    """A symmetric sparse matrix of edge numbers from 1. Lengths would lose the edges between equal rows."""
    links = sparse.csr_array((np.arange(1, len(edges.ones) + 1), (edges.ones, edges.others)), (count, count))
    return links.maximum(links.T).tocsr()


@kernel(fastmath={"nnan", "nsz"})
def _relax(graph: Graph, sources: Indices, lanes: Floats, stale: NDArray[np.bool_]) -> None:
    """Shorten the paths in `lanes` until none changes. A node is stale if a neighbour's paths have."""
    count, width = lanes.shape
    for lane, node in enumerate(sources):
        lanes[node, lane] = 0
        for edge in range(graph.offsets[node], graph.offsets[node + 1]):
            stale[graph.targets[edge]] = True
    best, forward, changed = np.empty(width), True, True
    while changed:
        forward, changed = not forward, False
        for step in range(count):
            node = step if forward else count - 1 - step
            if not stale[node]:
                continue
            stale[node] = False
            edges = range(unsigned(graph.offsets[node]), unsigned(graph.offsets[node + 1]))
            for lane in range(width):
                best[lane] = lanes[node, lane]
            for edge in edges:
                other, length = unsigned(graph.targets[edge]), graph.lengths[edge]
                for lane in range(width):
                    best[lane] = min(best[lane], lanes[other, lane] + length)
            shorter = 0
            for lane in range(width):
                shorter += best[lane] < lanes[node, lane]
                lanes[node, lane] = best[lane]
            if shorter:
                changed = True
                for edge in edges:
                    stale[unsigned(graph.targets[edge])] = True

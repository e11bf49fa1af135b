"""Reducing the pieces of an over-segmentation to a given number of connected regions.

Large pieces are kept, and so are small ones that differ sharply from all their neighbours. The others are
merged across the most alike borders first: a minimum spanning forest with one kept piece in each tree.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.disjoint import root_of
from voxlearn.algorithms.volumes.class_moments import class_moments
from voxlearn.algorithms.volumes.regions import number_sets, renumber
from voxlearn.runtime.jit import kernel

_SPECK = 20  # a piece this many times smaller than the mean region is never kept for its contrast
u32 = np.uint32


def absorb_pieces(
    pieces: NDArray[np.int32], piece_count: int, features: NDArray[np.float32], count: int
) -> NDArray[np.int32]:
    """Renumber `pieces` in place as regions from 1. An island with no kept piece is one more region."""
    moments = class_moments(features.reshape(len(features), -1), pieces.ravel(), piece_count)
    sizes, borders = np.append(0, moments.counts), _borders(pieces)
    unlikeness = np.zeros(len(borders), np.float32)
    for means in moments.means.T.astype(np.float32):
        unlikeness += np.square(means[borders[:, 0] - 1] - means[borders[:, 1] - 1])

    contrast = np.full(piece_count + 1, unlikeness.max(initial=0), np.float32)
    for side in borders.T:
        np.minimum.at(contrast, side, unlikeness)
    importance = sizes * (1 + contrast * (sizes * _SPECK * count >= sizes.sum()))
    kept = np.zeros(piece_count + 1, bool)
    kept[np.argsort(-importance, kind="stable")[:count]] = True

    loose = np.flatnonzero(~(kept[borders[:, 0]] & kept[borders[:, 1]]))
    # Positive floats sort as their bits do, and the index breaks ties the same way on every processor.
    keys = np.sort(unlikeness[loose].view(u32).astype(np.uint64) << 32 | loose.astype(np.uint64))
    parents = np.arange(piece_count + 1, dtype=np.int32)
    _join(borders, keys.astype(u32), kept, parents)
    number_sets(parents)
    renumber(pieces.ravel(), parents)
    return pieces


def _borders(pieces: NDArray[np.int32]) -> NDArray[np.int32]:
    """The pairs of pieces that share a face, some of them more than once."""
    recent = np.zeros(2**16, np.int64)
    found = np.empty((3 * pieces[0].size + 1, 2), np.int32)
    return np.concatenate(
        [found[: _plane_borders(pieces, z, recent, found)].copy() for z in range(len(pieces))]
    )


@kernel
def _plane_borders(pieces: NDArray[Any], z: int, recent: NDArray[Any], found: NDArray[Any]) -> int:
    """List a plane's borders, except those that the hash table `recent` still remembers. No branches."""
    count = 0
    for y in range(pieces.shape[1]):
        row, above, behind = pieces[z, y], pieces[z, max(y - 1, 0)], pieces[max(z - 1, 0), y]
        before = row[0]
        for x in range(len(row)):
            piece = row[x]
            if piece:
                for other in (before, above[x], behind[x]):
                    key = np.int64(piece) << 32 | other
                    slot = (piece * 40503 + other) & (len(recent) - 1)
                    found[u32(count), 0], found[u32(count), 1] = piece, other
                    count += (other != piece) & (other != 0) & (recent[u32(slot)] != key)
                    recent[u32(slot)] = key
            before = piece
    return count


@kernel
def _join(borders: NDArray[Any], order: NDArray[Any], kept: NDArray[Any], parents: NDArray[Any]) -> None:
    """Merge across each border in turn, unless both sides already hold a kept piece."""
    for border in order:
        first, second = root_of(parents, borders[border, 0]), root_of(parents, borders[border, 1])
        if not (kept[first] and kept[second]):
            parents[max(first, second)] = min(first, second)
            kept[min(first, second)] = kept[first] or kept[second]

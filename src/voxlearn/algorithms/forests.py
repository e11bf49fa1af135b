"""Applying a forest of decision trees that is held in plain arrays.

Sixty-four samples go down the trees together. A node compares all of them at once and hands each child a bit
mask of those that it gets; a child that gets none is never visited. Nodes wait in a queue, so the loop has no
branch to mispredict. The cost is one step per node that any of the 64 reaches, and samples are first sorted
by their leaf in the first tree so that they mostly travel together.

Numba cannot turn comparisons into a bit mask or back by itself. Two intrinsics do that, written in LLVM's
portable vector types, which become the widest instructions that the processor has.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from voxlearn.runtime.errors import InputError
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.threads import map_blocks

_BLOCK_VALUES = 2**19
_BLOCK_SAMPLES = (960, 16000)  # not powers of two, whose rows would compete for the same cache lines
_TREES_AT_ONCE = 32
u32, u64 = np.uint32, np.uint64

LANES = 64


@dataclass(frozen=True, eq=False)
class Forest:
    """Trees whose leaves are averaged. A link n >= 0 leads to split n, and n < 0 to leaf -n - 1.

    A model stores `dataclasses.asdict(forest)`, and `Forest(**stored)` takes it back.
    """

    feature_count: int
    roots: NDArray[np.int32]
    features: NDArray[np.int32]
    thresholds: NDArray[np.float32]
    children: NDArray[np.int32]
    """Per split, the link for values up to the threshold and the link for the others."""
    leaves: NDArray[np.float64]
    """Per leaf, the probability of each class, or one predicted value."""

    def __post_init__(self) -> None:
        """Check all that the kernels trust: they test no index."""
        splits, links = len(self.features), np.concatenate([self.roots, self.children.ravel()])
        layouts = [(array.dtype, array.shape) for array in (self.features, self.thresholds, self.children)]
        if not (
            layouts == [(np.int32, (splits,)), (np.float32, (splits,)), (np.int32, (splits, 2))]
            and (self.roots.dtype, self.leaves.dtype, self.leaves.ndim) == (np.int32, np.float64, 2)
            and self.leaves.size
            and np.isfinite(self.leaves).all()
            and np.all((self.features >= 0) & (self.features < self.feature_count))
            and np.array_equal(np.sort(links), np.arange(-len(self.leaves), splits))  # one way to each node
            and len(self.roots)
        ):
            raise InputError("The forest's arrays do not describe trees.")

    @classmethod
    def from_trees(cls, fitted: Sequence[Any]) -> Self:
        """A forest of fitted scikit-learn trees. A regression tree may have several outputs."""
        trees = [estimator.tree_ for estimator in fitted]
        sizes = [tree.node_count for tree in trees]
        starts = np.cumsum([0, *sizes[:-1]])
        left, right, features, thresholds, values = (
            np.concatenate([getattr(tree, name) for tree in trees])
            for name in ("children_left", "children_right", "feature", "threshold", "value")
        )
        is_split = left >= 0
        split_numbers, leaf_counts = np.cumsum(is_split) - 1, np.cumsum(~is_split, dtype=np.intp)
        links = np.where(is_split, split_numbers, -leaf_counts).astype(np.int32)
        children = np.stack([left, right], axis=1) + np.repeat(starts, sizes)[:, None]
        return cls(
            feature_count=int(trees[0].n_features),
            roots=links[starts],
            features=features[is_split].astype(np.int32),
            thresholds=_rounded_down(thresholds[is_split]),
            children=links[children[is_split]],
            leaves=values.reshape(len(values), -1)[~is_split],
        )

    def predict(self, samples: NDArray[Any]) -> NDArray[np.float64]:
        """The mean leaf, shaped (classes, samples), of finite samples shaped (features, samples)."""
        if samples.ndim != 2 or len(samples) != self.feature_count:
            raise InputError(
                f"The forest takes {self.feature_count} features; got the shape {samples.shape}."
            )
        means = np.empty((self.leaves.shape[1], samples.shape[1]))

        def predict_block(start: int, stop: int) -> None:
            block = np.ascontiguousarray(samples[self._used, start:stop], np.float32)
            means[:, start:stop] = self._block_means(block)

        size = np.clip(_BLOCK_VALUES // (len(self._used) + len(means)), *_BLOCK_SAMPLES)
        map_blocks(predict_block, samples.shape[1], int(size))
        return means

    def _block_means(self, block: NDArray[np.float32]) -> NDArray[np.float64]:
        count = block.shape[1]
        first_leaves = np.full(count, self.roots[0])
        _find_leaves(block, self._splits, first_leaves, np.arange(count, dtype=np.int32))
        # 16 bits sort by radix. Wrapping round only makes the order a little worse.
        order = np.argsort((~first_leaves).astype(np.uint16), kind="stable")
        order = np.resize(order, (-(-count // LANES), LANES))
        tiles = np.zeros((len(order), len(block), LANES), np.float32)
        _gather_tiles(block, order, tiles)
        sums = np.zeros((len(order), self.leaves.shape[1], LANES), np.float64)
        links = np.empty(len(self.features) + len(self.leaves) + 2, np.int32)
        masks = np.empty(len(links), np.uint64)
        for first in range(0, len(self.roots), _TREES_AT_ONCE):
            roots = self.roots[first : first + _TREES_AT_ONCE]
            _add_trees(tiles, roots, self._splits, self.leaves, self._sole_outputs, links, masks, sums)
        means = np.empty((sums.shape[1], count))
        means[:, order.ravel()] = sums.transpose(1, 0, 2).reshape(len(means), -1) / len(self.roots)
        return means

    @cached_property
    def _used(self) -> NDArray[np.int32]:
        """The features that some split compares. A block holds only these."""
        return np.unique(self.features)

    @cached_property
    def _splits(self) -> NDArray[np.int32]:
        """Row of the block, threshold and both links side by side, so that a step reads one cache line."""
        rows = np.searchsorted(self._used, self.features).astype(np.int32)
        return np.column_stack([rows, self.thresholds.view(np.int32), self.children])

    @cached_property
    def _sole_outputs(self) -> NDArray[np.int32]:
        """Per leaf, its only output that is not 0, as in most leaves of a classifier, or else -1."""
        used = self.leaves != 0
        return np.where(used.sum(1) == 1, used.argmax(1), -1).astype(np.int32)


def _rounded_down(thresholds: NDArray[np.float64]) -> NDArray[np.float32]:
    """The float32 thresholds that split float32 values exactly as the float64 ones do."""
    nearest = thresholds.astype(np.float32)
    return np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)


def _row_and_spread_value(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, Any]:
    rows, row, value = arguments[:3]
    vector = ir.VectorType(value.type, LANES)
    start = context.make_array(signature.args[0])(context, builder, rows).data
    pointer = builder.gep(builder.bitcast(start, vector.as_pointer()), [row])
    first = builder.insert_element(vector(ir.Undefined), value, ir.IntType(32)(0))
    return pointer, builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


@kernel
def _find_leaves(
    block: NDArray[Any], splits: NDArray[Any], links: NDArray[Any], moving: NDArray[Any]
) -> None:
    """Follow each sample's link to a leaf, a level at a time, so that no step waits for the one before it."""
    count = len(moving) if links[0] >= 0 else 0
    while count:
        kept = u64(0)
        for index in range(count):
            sample = u32(moving[index])
            split = u32(links[sample])
            above = block[u32(splits[split, 0]), sample] > np.int32(splits[split, 1]).view(np.float32)
            link = splits[split, u32(2 + above)]
            links[sample], moving[kept] = link, sample
            kept += u64(link >= 0)
        count = int(np.int64(kept))


@kernel
def _gather_tiles(block: NDArray[Any], order: NDArray[Any], tiles: NDArray[Any]) -> None:
    for feature in range(len(block)):
        for tile in range(len(order)):
            for lane in range(LANES):
                tiles[tile, feature, lane] = block[feature, u64(order[tile, lane])]


@kernel(inline=True)
def _enqueue(
    links: NDArray[Any], masks: NDArray[Any], link: int, mask: Any, front: Any, back: Any
) -> tuple[Any, Any]:
    """Put a split at the front of the free space or a leaf at its back. An empty mask is written over."""
    is_leaf, is_reached = u64(link < 0), u64(mask != 0)
    place = front ^ ((front ^ back) & (u64(0) - is_leaf))
    links[place], masks[place] = link, mask
    return front + (is_reached & ~is_leaf), back - (is_reached & is_leaf)


@kernel
def _add_trees(
    tiles: NDArray[Any],
    roots: NDArray[Any],
    splits: NDArray[Any],
    leaves: NDArray[Any],
    sole_outputs: NDArray[Any],
    links: NDArray[Any],
    masks: NDArray[Any],
    sums: NDArray[Any],
) -> None:
    last = u64(len(links) - 1)
    for tile in range(len(tiles)):
        values, totals = tiles[tile], sums[tile]
        done, front, back = u64(0), u64(0), last
        for root in roots:
            front, back = _enqueue(links, masks, root, ~u64(0), front, back)
        while done < front:
            split, mask = u32(links[done]), masks[done]
            below = lanes_at_most(values, u32(splits[split, 0]), np.int32(splits[split, 1]).view(np.float32))
            front, back = _enqueue(links, masks, splits[split, 2], mask & below, front, back)
            front, back = _enqueue(links, masks, splits[split, 3], mask & ~below, front, back)
            done += u64(1)
        for step in range(last - back):
            place = last - u64(step)
            leaf, mask = u32(~links[place]), masks[place]
            sole = sole_outputs[leaf]
            if sole >= 0:
                add_to_lanes(totals, u32(sole), leaves[leaf, u32(sole)], mask)
            else:
                for output in range(leaves.shape[1]):
                    add_to_lanes(totals, output, leaves[leaf, output], mask)


@intrinsic
def lanes_at_most(_context: Any, rows: Any, row: Any, limit: Any) -> Any:
    """A word whose bit i says whether `rows[row, i] <= limit`. `rows` is C-contiguous and 64 wide."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer, limits = _row_and_spread_value(context, builder, signature, arguments)
        below = builder.fcmp_ordered("<=", builder.load(pointer, align=4, typ=limits.type), limits)
        return builder.bitcast(below, ir.IntType(LANES))

    return types.uint64(rows, types.uintp, rows.dtype), generate


@intrinsic
def add_to_lanes(_context: Any, rows: Any, row: Any, amount: Any, mask: Any) -> Any:
    """Add `amount` to `rows[row, i]` for each bit i of `mask`. `rows` is C-contiguous and 64 wide."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer, amounts = _row_and_spread_value(context, builder, signature, arguments)
        chosen = builder.bitcast(arguments[3], ir.VectorType(ir.IntType(1), LANES))
        before = builder.load(pointer, align=4, typ=amounts.type)
        builder.store(builder.select(chosen, builder.fadd(before, amounts), before), pointer, align=4)

    return types.void(rows, types.uintp, rows.dtype, types.uint64), generate

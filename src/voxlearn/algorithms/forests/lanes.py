"""Sixty-four samples at a time, with one bit of a word for each.

Numba cannot turn comparisons into a bit mask or back by itself. These two operations are written in LLVM's
portable vector types, and become the widest instructions that the processor has.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

LANES = 64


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


def _row_and_spread_value(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, Any]:
    rows, row, value = arguments[:3]
    vector = ir.VectorType(value.type, LANES)
    start = context.make_array(signature.args[0])(context, builder, rows).data
    pointer = builder.gep(builder.bitcast(start, vector.as_pointer()), [row])
    first = builder.insert_element(vector(ir.Undefined), value, ir.IntType(32)(0))
    return pointer, builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

"""Asking for memory ahead of its use, which Numba has no word for."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


@intrinsic
def prefetch(_context: Any, rows: Any, row: Any, column: Any) -> Any:
    """Start loading the cache line that holds `rows[row, column]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(signature.args[0])(context, builder, arguments[0])
        pointer = cgutils.get_item_pointer(context, builder, signature.args[0], array, arguments[1:])
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        reading, second_level, data = word(0), word(2), word(1)
        builder.call(hint, [builder.bitcast(pointer, cgutils.voidptr_t), reading, second_level, data])

    return types.void(rows, types.intp, types.intp), generate

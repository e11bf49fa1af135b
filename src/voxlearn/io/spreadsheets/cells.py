"""Columns of cells as Arrow arrays, on which text is checked and converted without a Python loop."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from voxlearn.runtime.threads import map_blocks

Cells: TypeAlias = pa.Array | pa.ChunkedArray

TEXT = pa.large_string()
PADDING = " \t\r\n\0\x1a\xa0\u2009\u200b\u202f\u3000\ufeff"
_BATCH_CELLS = 2**16


def end_to_end(columns: Sequence[Cells]) -> pa.Array:
    """Several columns as one array."""
    parts = [part for cells in columns for part in getattr(cells, "chunks", [cells])]
    return parts[0] if len(parts) == 1 else pa.chunked_array(parts, columns[0].type).combine_chunks()


def split_evenly(cells: pa.Array, count: int) -> list[Cells]:
    """Undo `end_to_end`."""
    height = len(cells) // count
    return [cells.slice(index * height, height) for index in range(count)]


def map_together(
    change: Callable[[pa.Array], pa.Array | None], columns: list[Cells], among: Iterable[int] | None = None
) -> list[Cells]:
    """Apply `change` to the text columns, or to those `among` some positions.

    Short columns go many in one call, as wide tables need. Where `change` gives None, they stay as they are.
    """
    columns = list(columns)
    positions = range(len(columns)) if among is None else among
    chosen = [index for index in positions if columns[index].type == TEXT]

    def change_batch(start: int, stop: int) -> None:
        batch = chosen[start:stop]
        changed = change(end_to_end([columns[index] for index in batch]))
        if changed is not None:
            for index, cells in zip(batch, split_evenly(changed, len(batch)), strict=True):
                columns[index] = cells

    map_blocks(change_batch, len(chosen), _BATCH_CELLS // (len(columns[0]) or 1) + 1)
    return columns


def utf8_of(cells: pa.Array) -> bytes:
    """All the cells' text in one piece, in which a character is quickly ruled out."""
    _, offsets, text = cells.buffers()
    bounds = np.frombuffer(offsets, np.int64)
    return text[bounds[cells.offset] : bounds[cells.offset + len(cells)]].to_pybytes() if text else b""


def trimmed(cells: pa.Array) -> pa.Array:
    """The cells without padding, and null where nothing is left."""
    text = np.frombuffer(utf8_of(cells), np.int8)  # signed, so that all but ASCII is negative
    if text.min(initial=127) <= ord(" "):
        cells = pc.utf8_trim(cells, PADDING)
    lengths = pc.binary_length(cells)
    return null_where(pc.equal(lengths, 0), cells) if pc.min(lengths).as_py() == 0 else cells


def null_where(flags: Cells, cells: Cells) -> Cells:
    """The cells, null where `flags` is true."""
    return pc.if_else(flags, pa.scalar(None, cells.type), cells) if any_of(flags) else cells


def matches(cells: Cells, pattern: str) -> Cells:
    """Which cells match the pattern in full."""
    return pc.match_substring_regex(cells, f"^(?:{pattern})$")


def any_of(flags: Cells) -> bool:
    """Whether any flag is true."""
    return bool(pc.any(flags).as_py())


def all_of(flags: Cells) -> bool:
    """Whether the flags are true, nulls aside. False if there are only nulls."""
    return bool(pc.all(flags).as_py())

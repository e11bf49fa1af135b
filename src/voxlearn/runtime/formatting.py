"""Values as JSON and as text."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from pathlib import PurePath
from typing import Any, NamedTuple


def to_plain(value: Any) -> Any:
    """Turn arrays, dataclasses and paths into JSON's types. What is undefined or infinite becomes None."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {str(key): to_plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [to_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, PurePath) else value


def to_text(value: Any) -> str:
    """A value as a table shows it: four significant digits, and a dash where it is undefined."""
    value = to_plain(value)
    if value is None:
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, list):
        return ", ".join(map(to_text, value))
    if isinstance(value, dict):
        return ", ".join(f"{key}: {to_text(item)}" for key, item in value.items())
    return str(value)


class Column(NamedTuple):
    """A table's column, ready for `to_text`."""

    name: Any
    cells: list[Any]
    numeric: bool


def to_columns(rows: Sequence[Mapping[Any, Any]]) -> list[Column]:
    """The first row's columns. Floats of like size are given the same decimals, so that they line up."""
    columns = []
    for name in rows[0]:
        cells = [row.get(name) for row in rows]
        numeric = any(isinstance(cell, Real) and not isinstance(cell, bool) for cell in cells)
        columns.append(Column(name, _with_same_decimals(cells) if numeric else cells, numeric))
    return columns


def _with_same_decimals(cells: list[Any]) -> list[Any]:
    """Four significant digits for the largest float and two for the smallest, if five decimals can do so."""
    values = [to_plain(cell) for cell in cells]
    sizes = [abs(value) for value in values if isinstance(value, float) and value]
    if not sizes or max(sizes) > min(1e9, 1e4 * min(sizes)):
        return cells
    decimals = max(0, 3 - math.floor(math.log10(max(sizes))), 1 - math.floor(math.log10(min(sizes))))
    while decimals and all(round(size, decimals - 1) == size for size in sizes):
        decimals -= 1
    if decimals > 5:
        return cells
    return [f"{value:z,.{decimals}f}" if isinstance(value, float) else value for value in values]


def listed(items: Sequence[object], most: int = 8, spell: Callable[[object], str] = "'{}'".format) -> str:
    """The first few of `items`, for a message: in quotes, unless `spell` writes them otherwise."""
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(spell, items[:most])) + more


def counted(count: int, noun: str) -> str:
    """A number with its noun, for a message.

    >>> counted(1, "row"), counted(1200, "row"), counted(0, "class")
    ('1 row', '1,200 rows', '0 classes')
    """
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}es" if noun.endswith("s") else f"{count:,} {noun}s"

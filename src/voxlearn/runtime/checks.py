"""Checks of settings, which refuse in the same words everywhere."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any, NoReturn

from voxlearn.runtime.errors import InputError

LARGEST_VALUE = 1e100


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Refuse a setting that is not among `choices`, and list those."""
    if value not in tuple(choices):
        raise InputError(f"{name} must be one of {', '.join(map(str, choices))}; got {value!r}.")


def check_range(largest: float, *, may_be_tiny: bool = False) -> None:
    """Require that the largest of some values can be squared."""
    if largest > LARGEST_VALUE or (0 < largest < 1 / LARGEST_VALUE and not may_be_tiny):
        size = "large" if largest > 1 else "small"
        raise InputError(f"Values of about {largest:.0e} are too {size} to square. Rescale the data.")


def check_count(
    name: str, value: Any, least: int = 1, most: float = math.inf, *, samples: int | None = None
) -> None:
    """Refuse a setting that is not a whole number from `least` to `most`, or that exceeds `samples`."""
    if not isinstance(value, Integral) or isinstance(value, bool) or not least <= int(value) <= most:
        _refuse(name, value, f"a whole number {_span(least, most)}")
    if samples is not None and int(value) > samples:
        raise InputError(f"{name}={value} needs at least as many samples; got n_samples={samples}.")


def check_amount(name: str, value: Any, low: float = 0, high: float = math.inf, *, zero: bool = True) -> None:
    """Refuse a setting that is not a finite number from `low` to `high`, or that is 0 unless `zero`."""
    is_number = isinstance(value, Real) and math.isfinite(value)
    if not (is_number and low <= value <= high and (value or zero)):
        _refuse(name, value, f"a number {_span(low, high) if zero else 'above 0'}")


def check_distinct(found: int, needed: int, channels: int, noun: str = "classes") -> None:
    """Refuse data whose `found` different samples are too few to make `needed` groups."""
    if found < needed:
        kind = ("value" if channels == 1 else "sample") + "s" * (found != 1)
        raise InputError(f"{found} distinct {kind} cannot make {needed} {noun}. Ask for fewer {noun}.")


def _span(low: float, high: float) -> str:
    return f"from {low:,} " + ("up" if high == math.inf else f"to {high:,}")


def _refuse(name: str, value: Any, wanted: str) -> NoReturn:
    is_short = value is None or isinstance(value, str | Real)  # not an image or array in the wrong place
    raise InputError(f"{name} must be {wanted}; got {repr(value) if is_short else type(value).__name__}.")

"""Refusing work that cannot fit, before it allocates."""

import psutil

from voxlearn.runtime.errors import LimitError


def require_memory(size: float, *, purpose: str, instead: str) -> None:
    """Raise unless `size` more bytes are available. `instead` is a sentence that gives the way out."""
    if size < 2**26:
        return
    available = psutil.virtual_memory().available
    if size > available:
        raise LimitError(
            f"{purpose} needs {size / 1e9:,.1f} GB of memory and {available / 1e9:,.1f} GB is free. {instead}"
        )

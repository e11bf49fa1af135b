"""What `align` resampled during a job, so that its report can show whether the result fits."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from voxlearn.images.image import Image

_MOST_KEPT = 4  # a case list may align thousands


@dataclass(frozen=True)
class Overlay:
    """An image, and another that was resampled to its grid."""

    scan: Image
    aligned: Image
    labels: bool


_gathered: ContextVar[list[Overlay] | None] = ContextVar("overlays", default=None)


def record_overlay(scan: Image, aligned: Image, labels: bool) -> None:
    """Keep the pair, if anybody is gathering."""
    if (overlays := _gathered.get()) is not None and len(overlays) < _MOST_KEPT:
        overlays.append(Overlay(scan, aligned, labels))


@contextmanager
def gather_overlays() -> Iterator[list[Overlay]]:
    """Collect the first few pairs that are aligned inside."""
    overlays: list[Overlay] = []
    token = _gathered.set(overlays)
    try:
        yield overlays
    finally:
        _gathered.reset(token)

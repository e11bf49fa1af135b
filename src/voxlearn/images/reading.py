"""Reading the images of one job onto one grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from voxlearn.images.files import ImageLike, as_image
from voxlearn.images.grid import match_grid
from voxlearn.images.image import Image
from voxlearn.runtime.errors import InputError

ScanLike = ImageLike | Sequence[ImageLike]


@dataclass(frozen=True)
class Reading:
    """How images are read. Every command on images takes these as options."""

    def scan(self, sources: ScanLike) -> list[Image]:
        """Read an image, or a list of them that are channels of one scan, onto the first one's grid."""
        listed: Sequence[Any] = sources if isinstance(sources, list | tuple) else [sources]
        if not listed:
            raise InputError("No image was given.")
        first, *others = (as_image(source) for source in listed)
        return [first, *(match_grid(other, first) for other in others)]

    def labels(self, source: ImageLike, like: Image) -> Image:
        """Read a mask or label image onto the grid of `like`."""
        return match_grid(as_image(source), like)

    def mask(self, source: ImageLike | None, like: Image) -> Image | str | None:
        """As `labels`, but None (find the padding) and "none" (use every voxel) pass through."""
        if source is None or (isinstance(source, str) and source == "none"):
            return source
        return self.labels(source, like)

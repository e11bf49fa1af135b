"""Reading the images of one job onto one grid."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from voxlearn.images.grid import long_axes, match_grid
from voxlearn.images.image import FEW_CHANNELS, Image
from voxlearn.images.labels import check_background, in_colour
from voxlearn.images.pictures import with_spacing
from voxlearn.images.voxels import Voxels, select_voxels
from voxlearn.io.image_files import ImageLike, as_image, open_stored
from voxlearn.io.request import Request
from voxlearn.io.stored import StoredImage
from voxlearn.io.suv import Calibration
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.messages import warn

ScanLike = ImageLike | Sequence[ImageLike]

_MOST_NUMBERED_CHANNELS = 8  # a microscope's files are often ch1 to ch5 or so


@dataclass(frozen=True)
class Reading(Calibration):
    """How images are read. Every command on images takes these as options.

    It also has the options for PET that are listed under `Calibration`.

    Parameters
    ----------
    series
        Which series of a DICOM folder or TIFF file: its number, description or UID.
    time
        Which time point, echo or volume, counted from 0.
    spacing
        The pixel size in mm, for formats that carry none: one number, or one for each axis in stored order.
    roi
        Which region of an RTSTRUCT, DICOM SEG or Slicer segmentation: its name or number.
    align
        Resample masks and further channels to the first image's grid. A channel is first registered rigidly
        if it has clearly moved, or has another frame of reference. Other images are placed by their headers.
    ignore_frame
        Overlay DICOM files even though their frames of reference differ.
    by_colour
        Number the regions of a mask with a palette by their colours, not by their indices.
    """

    series: str | None = None
    time: int | None = None
    spacing: tuple[float, ...] | None = None
    roi: str | None = None
    align: bool = False
    ignore_frame: bool = False
    by_colour: bool = False

    def scan(self, sources: ScanLike) -> list[Image]:
        """Read an image, or a list of them that are channels of one scan, onto the first one's grid."""
        listed: Sequence[Any] = sources if isinstance(sources, list | tuple) else [sources]
        if not listed:
            raise InputError("No image was given.")
        first = self._on_own_grid(listed[0], self._request(None))
        _refuse_slices(listed, first)
        others = (as_image(source, self._request(first)) for source in listed[1:])
        return [first, *(self._channel(other, first) for other in others)]

    def reference(self, source: ImageLike) -> Image:
        """Read the image that a scan is registered or resampled to. It may have just one time point."""
        return self._on_own_grid(source, replace(self._request(None), is_further=True))

    def labels(self, source: ImageLike, like: Image) -> Image:
        """Read a mask or label image onto the grid of `like`."""
        image = as_image(source, self._request(like, labels=True))
        is_file = isinstance(source, str | os.PathLike)
        if self.roi is not None and is_file and not image.provenance.label_names:
            warn(f"`roi={self.roi!r}` was not used for {image.name}, whose regions have no names.")
        image = self._fitted(image, like, labels=True)
        return in_colour(image) if self.by_colour else image

    def mask(self, source: ImageLike | None, like: Image) -> Image | str | None:
        """As `labels`, but None (find the padding) and "none" (use every voxel) pass through."""
        if source is None or (isinstance(source, str) and source == "none"):
            return source
        check_background(mask := self.labels(source, like))
        return mask

    def voxels(self, scan: ScanLike, mask: ImageLike | None = None) -> Voxels:
        """Read a scan and its mask, and choose the voxels as `select_voxels` does."""
        images = self.scan(scan)
        return select_voxels(images, self.mask(mask, images[0]))

    def onto(self, source: ImageLike, like: Image) -> Image:
        """Read an image that may or may not hold labels onto the grid of `like`."""
        return self._fitted(as_image(source, self._request(like)), like, labels=None)

    def stored(self, source: ImageLike, like: Image | None = None) -> StoredImage | None:
        """An image to be read by chunk, on the grid of `like`; None if it has to be read whole."""
        if not isinstance(source, str | os.PathLike) or (like is not None and self.align):
            return None
        if (stored := open_stored(Path(source), self._request(like))) is None:
            return None
        if self.spacing is not None and (like is None or not (stored.space.placed or like.space.placed)):
            stored = stored.with_grid(with_spacing(stored.outline, self.spacing))
        return stored if like is None else stored.matched(like)

    def _request(self, like: Image | None, *, labels: bool = False) -> Request:
        return Request(self.series, self.time, self.roi, like, labels, self.align, self.ignore_frame, self)

    def _on_own_grid(self, source: ImageLike, request: Request) -> Image:
        image = as_image(source, request)
        return image if self.spacing is None else with_spacing(image, self.spacing)

    def _channel(self, image: Image, first: Image) -> Image:
        if self.align:
            from voxlearn.io.align import register_channel  # it loads Numba, which plain reading does without

            if registered := register_channel(image, first):
                return registered
        return self._fitted(image, first, labels=False)

    def _fitted(self, image: Image, like: Image, *, labels: bool | None) -> Image:
        if self.spacing is not None and image.space.scaled and not (image.space.placed or like.space.placed):
            image = with_spacing(image, self.spacing)
        if not self.align:
            return match_grid(image, like)
        from voxlearn.io.align import align

        return align(image, like, labels=labels, ignore_frame=self.ignore_frame)


def _refuse_slices(sources: Sequence[Any], first: Image) -> None:
    """A list holds channels, but a long one of flat arrays or of numbered pictures is a volume's slices."""
    if len(long_axes(first.shape)) > 2:
        return
    if all(isinstance(source, str | os.PathLike) for source in sources):
        stems = {re.sub(r"\d+", "", Path(source).name) for source in sources}
        if len(sources) > _MOST_NUMBERED_CHANNELS and len(stems) == 1:
            raise InputError(
                f"{first.name} and {len(sources) - 1} more files look like slices, but several images are "
                "taken as channels. Give the folder of a DICOM series; save other pictures as one TIFF stack."
            )
    elif len(sources) > FEW_CHANNELS and not any(isinstance(source, Image) for source in sources):
        raise InputError(
            f"A list of {len(sources)} flat images could be slices or channels. For a volume give "
            "np.stack(slices); for channels, vl.Image(np.dstack(channels), multichannel=True)."
        )

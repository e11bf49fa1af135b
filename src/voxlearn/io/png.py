"""PNG, and the other everyday pictures: JPEG, BMP and GIF."""

import logging
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import BmpImagePlugin, ExifTags, GifImagePlugin, JpegImagePlugin, PngImagePlugin
from PIL import Image as Pillow

from voxlearn.images.dtypes import exactly_as
from voxlearn.images.grid import long_axes
from voxlearn.images.image import Image, Provenance, Space
from voxlearn.images.pictures import ORIENTATIONS, from_palette, picture_affine, visible_colours
from voxlearn.io import geometry_note
from voxlearn.io.limits import check_length, check_size
from voxlearn.io.request import Request
from voxlearn.runtime.errors import FileFormatError, LimitError, OutputError

# Opened by class, since `PIL.Image.open` has a size limit of its own that only a global can lift.
_KINDS: dict[bytes, Any] = {
    b"\x89P": PngImagePlugin.PngImageFile,
    b"\xff\xd8": JpegImagePlugin.JpegImageFile,
    b"BM": BmpImagePlugin.BmpImageFile,
    b"GI": GifImagePlugin.GifImageFile,
}
_FACTS_KEY = "voxlearn_facts"
_MOST_PIXELS = 500_000_000

logging.getLogger("imagecodecs").addHandler(logging.NullHandler())  # libpng messages on colour profiles


def read(path: Path, request: Request) -> Image:
    """Read a picture as it is seen: upright, in grey or RGB. Its resolution for printing is no spacing."""
    with path.open("rb") as file:
        start = file.peek(32)
        if start[:2] not in _KINDS:
            raise FileFormatError(f"{path.name} is not a PNG, JPEG, BMP or GIF picture, or it is damaged.")
        source = _KINDS[start[:2]](file)
        check_size(path, source.size[::-1], 2 * len(source.getbands()))
        if source.width * source.height > _MOST_PIXELS:
            raise LimitError(
                f"{path.name} claims {source.height}x{source.width} pixels; the limit for its format is "
                f"{_MOST_PIXELS // 10**6} million. Use TIFF."
            )
        check_length(path, source.width * source.height // 8, deflated=True)
        frame_count = getattr(source, "n_frames", 1)
        source.seek(request.pick_time(path, frame_count, "frames"))
        colour_png = source.format == "PNG" and source.mode in ("RGB", "RGBA", "LA") and frame_count == 1
        orientation = 1
        if "exif" in source.info or not colour_png:  # else Pillow would decode the pixels to look for it
            orientation = source.getexif().get(ExifTags.Base.Orientation, 1)
        turned = orientation if orientation in range(2, 9) else 0
        palette: dict[int, tuple[int, ...]] = {}
        if source.mode == "P":
            pixels, palette = _indexed(source)
        else:
            pixels = _decoded_by_libpng(path) if colour_png else _pixels(source)
    transposed, flipped = ORIENTATIONS.get(turned, (False, ()))
    pixels = np.ascontiguousarray(np.flip(pixels.swapaxes(0, int(transposed)), flipped))
    colour, space = pixels.ndim == 3, Space(placed=False, scaled=False, turned=turned)
    lossy = source.format == "JPEG"
    provenance = Provenance(path, colour=colour, lossy=lossy, palette=palette, upright=bool(turned))
    provenance = provenance.with_facts(source.info.get(_FACTS_KEY, ""))
    picture = Image(pixels, picture_affine((1, 1)), multichannel=colour, provenance=provenance, space=space)
    return geometry_note.restored(picture, source.info.get(geometry_note.PNG_KEY))


def stored_palette(path: Path) -> bytes:
    """The palette in a picture's header, or nothing."""
    with path.open("rb") as file:
        if palette := _KINDS[file.peek(2)[:2]](file).palette:
            return bytes(palette.palette)
    return b""


def write(image: Image, path: Path) -> None:
    """Write one slice of grey in 8 or 16 bits, or of RGB in 8."""
    stored, geometry = geometry_note.as_picture(image, path)
    plane = long_axes(stored.shape) if stored.ndim == 3 else stored.shape
    if len(plane) > 2 or image.channel_count not in (1, 3):
        raise OutputError(f"PNG holds one grey or RGB slice, not {image!r}. Use .tif or .nii.gz.")
    rgb = image.channel_count == 3
    pixels = exactly_as(stored.data, np.uint8) if rgb else exactly_as(stored.data, np.uint8, np.uint16)
    if pixels is None:
        raise OutputError(
            f"PNG holds whole numbers from 0 to {255 if rgb else 65535}, but these are {image.data.dtype} "
            f"values from {np.nanmin(image.data):g} to {np.nanmax(image.data):g}. Use .tif or .nii.gz."
        )
    texts = PngImagePlugin.PngInfo()
    if image.facts:
        texts.add_text(_FACTS_KEY, image.facts)
    if geometry:
        texts.add_text(geometry_note.PNG_KEY, geometry)
    pixels = pixels.reshape((*plane, 1, 1)[:2] + (3,) * rgb)
    Pillow.fromarray(np.ascontiguousarray(pixels)).save(path, "png", pnginfo=texts, compress_type=zlib.Z_RLE)


def _decoded_by_libpng(path: Path) -> NDArray[Any]:
    """Pillow is slower on colour, and would drop the low byte of 16 bits."""
    from imagecodecs import png_decode

    samples = png_decode(path.read_bytes())
    return visible_colours(samples, alpha=samples.shape[-1] != 3)


def _indexed(source: Pillow.Image) -> tuple[NDArray[Any], dict[int, tuple[int, ...]]]:
    """A palette picture's pixels; and, if those are its indices, the colour of each."""
    source.apply_transparency()
    palette = np.array(source.getpalette("RGBA") or [], np.uint8).reshape(-1, 4)
    return from_palette(np.array(source), palette)


def _pixels(source: Pillow.Image) -> NDArray[Any]:
    if source.mode in ("CMYK", "YCbCr"):
        source = source.convert("RGB")
    pixels = np.array(source)
    if pixels.dtype == bool:
        return pixels.astype(np.uint8)
    return pixels if pixels.ndim == 2 else visible_colours(pixels, alpha=source.mode.endswith("A"))

"""Frames as arrays: pydicom decodes them, and here they are gathered and rescaled.

This module is also the plugin through which pydicom uses imagecodecs. Of pydicom's own plugins, GDCM can end
the process on bad data, the one for 12-bit JPEG is under the GPL, and Pillow lacks lossless JPEG.
"""

import io
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, BinaryIO

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom import uid
from pydicom.datadict import keyword_for_tag
from pydicom.encaps import encapsulate, generate_frames
from pydicom.filereader import data_element_generator
from pydicom.pixels import apply_color_lut, apply_modality_lut, unpack_bits
from pydicom.pixels.decoders.base import Decoder

from voxlearn.images.dtypes import exactly_as
from voxlearn.io.dicom.frames import NATIVE, Frame, Header
from voxlearn.io.limits import check_size, naming_damage
from voxlearn.runtime.errors import FileFormatError
from voxlearn.runtime.messages import note
from voxlearn.runtime.threads import map_threads

_PIXEL_GROUP = 0x7FE0
_MEASUREMENTS = ("CT", "PT", "RTDOSE")
_CODECS = {
    **dict.fromkeys(uid.JPEGTransferSyntaxes, "jpeg_decode"),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "jpegls_decode"),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, "jpeg2k_decode"),
    uid.RLELossless: "dicomrle_decode",
}


def real_values(frames: Sequence[Frame]) -> tuple[NDArray[Any], float | None]:
    """Frames by rows by columns, and any colours: rescaled, and with bright as high. Then any padding."""
    values, header = stored_values(frames), frames[0].header
    if header["PhotometricInterpretation"] == "PALETTE COLOR":
        return apply_color_lut(values, header.dataset)[..., :3], None
    if values.ndim == 4:
        return values, None
    padding = None
    if isinstance(stated := header["PixelPaddingValue"], int) and values.dtype.kind != "f":
        limit = header["PixelPaddingRangeLimit"]
        # Many scanners give a signed value as if it were unsigned, which the cast undoes.
        ends = np.array([stated, limit if isinstance(limit, int) else stated]).astype(values.dtype)
        if ends[0] != ends[1]:
            values[(values >= ends.min()) & (values <= ends.max())] = ends[0]
        by_frame = _calibrated(np.full((len(frames), 1, 1), ends[0]), frames)
        if by_frame.min() == by_frame.max():
            padding = float(by_frame.min())
    return _calibrated(values, frames), padding


def _calibrated(values: NDArray[Any], frames: Sequence[Frame]) -> NDArray[Any]:
    header, mapping = frames[0].header, frames[0].mapping
    if mapping and "RealWorldValueLUTData" in mapping:
        return np.stack(
            [_looked_up(plane, frame.mapping) for plane, frame in zip(values, frames, strict=True)]
        )
    is_measurement = header["Modality"] in _MEASUREMENTS or mapping is not None
    inverted = header["PhotometricInterpretation"] == "MONOCHROME1" and not is_measurement
    if inverted:
        note(f"{header.path.name} stores white as its lowest value (MONOCHROME1), so it was inverted.")
    if not mapping and (tables := header["ModalityLUTSequence"]):
        values = apply_modality_lut(values, header.dataset)
        return _inverse(values, tables[0].LUTDescriptor[2]) if inverted else values
    return _rescaled(_inverse(values, header["BitsStored"]) if inverted else values, frames)


def _looked_up(values: NDArray[Any], mapping: Any) -> NDArray[np.float64]:
    """Values outside the table have no real-world value."""
    table = np.ravel(mapping.RealWorldValueLUTData)
    stored = mapping.RealWorldValueFirstValueMapped + np.arange(len(table))
    return np.interp(values, stored, table, left=np.nan, right=np.nan)


def stored_values(frames: Sequence[Frame]) -> NDArray[Any]:
    """The frames' values as their files hold them, with colour as RGB."""
    first = frames[0].header
    places: dict[Header, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for place, frame in enumerate(frames):
        places[frame.header][frame.index].append(place)
    shape = (len(frames), *frames[0].shape) + (3,) * (first["SamplesPerPixel"] == 3)
    dtype = np.result_type(*{_stored_type(header) for header in places})
    check_size(first.path, shape, dtype.itemsize)
    values = np.empty(shape, dtype)

    def fill(header: Header) -> None:
        indices = sorted(places[header])
        with naming_damage(header.path):
            for index, pixels in zip(indices, _decoded(header, indices), strict=True):
                _keep_low_bits(pixels, _bits_in_use(header))
                for place in places[header][index]:
                    (top, left), (rows, columns) = frames[place].corner, frames[place].shape
                    values[place] = pixels[top : top + rows, left : left + columns]

    map_threads(fill, places)
    # Some old scanners store the value in a word's high bits, but more often HighBit is set wrongly.
    if first["BitsStored"] and (below := _bits_in_use(first) - first["BitsStored"]) > 0:
        if not (values % 2**below).any():
            return values >> below
        _keep_low_bits(values, first["BitsStored"])
    return values


def _stored_type(header: Header) -> np.dtype[Any]:
    size = max(1, header["BitsAllocated"] // 8)
    if header["BitsStored"] is None and size >= 4:  # only floating-point pixels go without
        return np.dtype(f"f{size}")
    return np.dtype(f"{'i' if header['PixelRepresentation'] else 'u'}{size}")


def _decoded(header: Header, indices: list[int]) -> Iterator[NDArray[Any]]:
    """These frames of one file, of which no others are read."""
    if not (header.syntax in uid.UncompressedTransferSyntaxes or header.syntax in _CODECS):
        raise FileFormatError(
            f"{header.path.name} is encoded as {header.syntax.name}, which cannot be read. Export it "
            "uncompressed."
        )
    options: dict[str, Any] = {
        "rows": header["Rows"],
        "columns": header["Columns"],
        "number_of_frames": header.frame_count,
        "samples_per_pixel": header["SamplesPerPixel"] or 1,
        "planar_configuration": header["PlanarConfiguration"] or 0,
        "photometric_interpretation": header["PhotometricInterpretation"] or "MONOCHROME2",
        "bits_allocated": header["BitsAllocated"],
        "bits_stored": header["BitsStored"] or header["BitsAllocated"],
        "pixel_representation": header["PixelRepresentation"] or 0,
        "correct_unused_bits": False,
        "allow_excess_frames": False,
    }
    decoder = _decoder(header.syntax)
    with _pixel_data(header) as (element, file):
        options |= {"pixel_keyword": keyword_for_tag(element.tag), "pixel_vr": element.VR}
        if header.syntax.is_compressed:
            # Found in one pass and decoded apart: pydicom would search for each, and use one thread.
            streams = list(generate_frames(file, number_of_frames=header.frame_count))
            options["number_of_frames"] = 1
            yield from map_threads(
                lambda at: decoder.as_array(encapsulate([streams[at]]), **options)[0], indices
            )
        elif header["BitsAllocated"] == 1:
            yield from _bit_frames(file, header, indices)
        else:
            yield from (pixels for pixels, _ in decoder.iter_array(file, indices=indices, **options))


@contextmanager
def _pixel_data(header: Header) -> Iterator[tuple[Any, BinaryIO]]:
    """The element that holds the pixels, and a file that stands at the start of its value."""
    if header.syntax.is_deflated:
        *_, whole = pydicom.dcmread(header.path, force=True).group_dataset(_PIXEL_GROUP)
        yield whole, io.BytesIO(whole.value)
        return
    with header.path.open("rb") as file:
        file.seek(header.pixels_at or 0)
        implicit, little = map(bool, header.dataset.original_encoding)
        element: Any = next(data_element_generator(file, implicit, little, defer_size=0))
        if header.syntax in NATIVE and element.length < header.pixel_bytes:
            raise EOFError
        file.seek(element.value_tell)
        yield element, file


@cache
def _decoder(syntax: uid.UID) -> Decoder:
    """One of our own, so that pydicom behaves as before for its other users."""
    decoder = Decoder(syntax)
    if syntax.is_compressed:
        decoder.add_plugin("imagecodecs", (__name__, decode_frame.__name__))
    return decoder


def _bit_frames(file: BinaryIO, header: Header, indices: list[int]) -> Iterator[NDArray[Any]]:
    """pydicom 3.0 loses the end of a frame of single bits that does not start on a byte."""
    start, size = file.tell(), header["Rows"] * header["Columns"]
    for index in indices:
        skipped, spare = divmod(index * size, 8)
        file.seek(start + skipped)
        bits: Any = unpack_bits(file.read(size // 8 + 2))
        yield bits[spare : spare + size].reshape(header["Rows"], header["Columns"])


def _bits_in_use(header: Header) -> int:
    """How many of a word's bits, from the lowest up, may belong to its value."""
    allocated = header["BitsAllocated"]
    return min(allocated, max(header["BitsStored"] or allocated, (header["HighBit"] or 0) + 1))


def _keep_low_bits(values: NDArray[Any], bits: int) -> None:
    """Clear the higher bits in place, or fill them with the sign."""
    if (unused := 8 * values.itemsize - bits) > 0:
        values <<= unused
        values >>= unused


def _inverse(values: NDArray[Any], bits: int) -> NDArray[Any]:
    return ~values if values.dtype.kind == "i" else 2**bits - 1 - values


def _rescaled(values: NDArray[Any], frames: Sequence[Frame]) -> NDArray[Any]:
    slopes, intercepts = np.array([frame.rescale for frame in frames]).T[..., None, None]
    if (slopes == 1).all() and not intercepts.any():
        return values
    if (slopes == 1).all() and not (intercepts % 1).any() and values.dtype.kind != "f":
        return _shifted(values, intercepts.astype(np.int64))
    check_size(frames[0].header.path, values.shape, 8)
    real = values * slopes
    real += intercepts
    return real


def _shifted(values: NDArray[Any], intercepts: NDArray[np.int64]) -> NDArray[Any]:
    """Add whole intercepts, in the values' own memory if the sums fit 16 bits, as those of CT do."""
    extremes = np.array([int(values.min()) + intercepts.min(), int(values.max()) + intercepts.max()])
    narrow = exactly_as(extremes, np.int16, np.int32)
    dtype = np.dtype(np.int64) if narrow is None else narrow.dtype
    sums = values.view(dtype) if dtype.itemsize == values.itemsize else values.astype(dtype)
    sums += intercepts.astype(dtype)  # wrapping round on the way does no harm, since each sum fits
    return sums


def is_available(syntax: uid.UID) -> bool:
    """What pydicom asks of a plugin."""
    return syntax in _CODECS


def decode_frame(stream: bytes, runner: Any) -> bytearray:
    """One frame's samples. `runner` holds pydicom's description of them, and is told how they come."""
    import imagecodecs

    syntax = runner.transfer_syntax
    decode = getattr(imagecodecs, _CODECS[syntax])
    runner.set_option("planar_configuration", int(syntax == uid.RLELossless))
    if syntax == uid.RLELossless:
        samples = decode(stream, runner.pixel_dtype)
        count = runner.rows * runner.columns
        if runner.bits_allocated == 1 and len(samples) < count:  # eight pixels to a byte
            samples = np.unpackbits(np.frombuffer(samples, np.uint8), bitorder="little")[:count]
        return bytearray(samples)
    options = {}
    if syntax in uid.JPEGTransferSyntaxes and runner.samples_per_pixel == 3:
        options = {"colorspace": "RGB", "outcolorspace": "RGB"}  # as stored: pydicom converts the colours
    room = bytearray(runner.rows * runner.columns * runner.samples_per_pixel * runner.pixel_dtype.itemsize)
    samples = decode(stream, out=room, **options)  # a stream that claims more is refused
    return bytearray(samples.astype(runner.pixel_dtype, order="C", copy=False))

"""Decoding frames into stored values.

Grey frames, which make up nearly every volume, are read straight into their array or decoded by imagecodecs,
both without the GIL. Colour and rare encodings go through pydicom.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom import uid
from pydicom.encaps import generate_frames
from pydicom.pixels import apply_color_lut, apply_modality_lut, iter_pixels

from voxlearn.images.dtypes import exactly_as
from voxlearn.io.damage import naming_damage
from voxlearn.io.dicom.frames import Frame
from voxlearn.io.dicom.headers import NATIVE, Header
from voxlearn.io.limits import check_size
from voxlearn.runtime.errors import FileFormatError
from voxlearn.runtime.messages import note
from voxlearn.runtime.threads import map_threads

_CODECS = {
    **dict.fromkeys(uid.JPEGTransferSyntaxes, "jpeg_decode"),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "jpegls_decode"),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, "jpeg2k_decode"),
    uid.RLELossless: "dicomrle_decode",
}
# pydicom would try GDCM first, which can end the process on bad data.
_PYDICOM_PLUGINS = {uid.JPEGBaseline8Bit: "pillow", **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "pyjpegls")}
_PIXEL_DATA = b"\xe0\x7f\x10\0"
_END_OF_FRAGMENTS = b"\xfe\xff\xdd\xe0\0\0\0\0"
_MEASUREMENTS = ("CT", "PT", "RTDOSE")


def real_values(frames: Sequence[Frame]) -> NDArray[Any]:
    """Frames by rows by columns, and any colours: rescaled, and with bright as high."""
    values, header = stored_values(frames), frames[0].header
    if (photometric := header["PhotometricInterpretation"]) == "PALETTE COLOR":
        return apply_color_lut(values, header.dataset)[..., :3]
    if values.ndim == 4:
        return values
    inverted = photometric == "MONOCHROME1" and header["Modality"] not in _MEASUREMENTS
    if inverted:
        note(f"{header.path.name} stores white as its lowest value (MONOCHROME1), so it was inverted.")
    if tables := header["ModalityLUTSequence"]:
        values = apply_modality_lut(values, header.dataset)
        return _inverse(values, tables[0].LUTDescriptor[2]) if inverted else values
    return _rescaled(_inverse(values, header["BitsStored"]) if inverted else values, frames)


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
    grey = header["SamplesPerPixel"] in (1, None) and (header.syntax in NATIVE or header.syntax in _CODECS)
    decodes_to_rgb = header["PhotometricInterpretation"] in ("RGB", "YBR_RCT", "YBR_ICT")
    if grey or (header.syntax in uid.JPEG2000TransferSyntaxes and decodes_to_rgb):
        with header.path.open("rb") as file:
            file.seek(header.pixels_at or 0)
            start = file.read(8)
            if start[:4] == _PIXEL_DATA:
                length = file.read(4) if start[4:] in (b"OB\0\0", b"OW\0\0", b"UN\0\0") else start[4:]
                if header.syntax in NATIVE:
                    yield from _native_frames(header, file, indices, int.from_bytes(length, "little"))
                else:
                    yield from _compressed_frames(header, file.read(), indices)
                return
    yield from _decoded_by_pydicom(header, indices)


def _native_frames(header: Header, file: BinaryIO, indices: list[int], length: int) -> Iterator[NDArray[Any]]:
    shape, depth, start = (header["Rows"], header["Columns"]), header["BitsAllocated"], file.tell()
    bits = math.prod(shape) * depth
    for index in indices:
        skipped, spare = divmod(index * bits, 8)  # frames of single bits need not start on a byte
        content = np.empty((spare + bits + 7) // 8, np.uint8)
        file.seek(start + skipped)
        if skipped + len(content) > length or file.readinto(content) < len(content):  # type: ignore[attr-defined]
            raise EOFError
        if depth == 1:
            content = np.unpackbits(content, bitorder="little")[spare : spare + bits]
        yield content.view(_stored_type(header)).reshape(shape)


def _compressed_frames(header: Header, content: bytes, indices: list[int]) -> list[NDArray[Any]]:
    import imagecodecs

    if content.rfind(_END_OF_FRAGMENTS) < 0:
        raise EOFError
    streams = list(generate_frames(content, number_of_frames=header.frame_count))
    shape = (header["Rows"], header["Columns"]) + (3,) * (header["SamplesPerPixel"] == 3)
    dtype = _stored_type(header)
    decode = getattr(imagecodecs, _CODECS[header.syntax])

    def frame(index: int) -> NDArray[Any]:
        if header.syntax == uid.RLELossless:
            return np.frombuffer(decode(streams[index], dtype), dtype).reshape(shape).copy()
        room = bytearray(math.prod(shape) * dtype.itemsize)  # a stream that claims more is refused
        return decode(streams[index], out=room).astype(dtype, copy=False).reshape(shape)

    return map_threads(frame, indices)


def _decoded_by_pydicom(header: Header, indices: list[int]) -> Iterator[NDArray[Any]]:
    if header.syntax not in (*uid.UncompressedTransferSyntaxes, *_CODECS):
        raise FileFormatError(
            f"{header.path.name} is encoded as {header.syntax.name}, which cannot be read. Export it "
            "uncompressed."
        )
    dataset = pydicom.dcmread(header.path, force=True)
    dataset.file_meta.TransferSyntaxUID = header.syntax
    plugin = _PYDICOM_PLUGINS.get(header.syntax, "")
    return iter_pixels(dataset, indices=indices, decoding_plugin=plugin, correct_unused_bits=False)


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

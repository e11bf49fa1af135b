"""imagecodecs as a decoding plugin of pydicom.

Of pydicom's own plugins, GDCM can end the process on bad data, the one for 12-bit JPEG is under the GPL, and
Pillow lacks lossless JPEG.
"""

from typing import Any

from pydicom import uid

_CODECS = {
    **dict.fromkeys(uid.JPEGTransferSyntaxes, "jpeg_decode"),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "jpegls_decode"),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, "jpeg2k_decode"),
    uid.RLELossless: "dicomrle_decode",
}


def is_available(syntax: uid.UID) -> bool:
    return syntax in _CODECS


def decode_frame(stream: bytes, runner: Any) -> bytearray:
    """One frame's samples. `runner` holds pydicom's description of them, and is told how they come."""
    import imagecodecs

    syntax = runner.transfer_syntax
    decode = getattr(imagecodecs, _CODECS[syntax])
    runner.set_option("planar_configuration", int(syntax == uid.RLELossless))
    if syntax == uid.RLELossless:
        return bytearray(decode(stream, runner.pixel_dtype))
    options = {}
    if syntax in uid.JPEGTransferSyntaxes and runner.samples_per_pixel == 3:
        options = {"colorspace": "RGB", "outcolorspace": "RGB"}  # as stored: pydicom converts the colours
    room = bytearray(runner.rows * runner.columns * runner.samples_per_pixel * runner.pixel_dtype.itemsize)
    samples = decode(stream, out=room, **options)  # a stream that claims more is refused
    return bytearray(samples.astype(runner.pixel_dtype, order="C", copy=False))

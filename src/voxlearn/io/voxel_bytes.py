"""Voxels as the one run of bytes, plain or deflated, that follows a NIfTI, NRRD or MetaImage header."""

import struct
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from voxlearn.algorithms.volumes.boxes import cut, slab_shape
from voxlearn.runtime.outputs import GZIP_LEVEL
from voxlearn.runtime.threads import map_blocks

GZIP_MAGIC = b"\x1f\x8b"
SLAB_BYTES = 2**24
_GZIP_HEADER = GZIP_MAGIC + b"\x08\0\0\0\0\0\0\xff"  # no name and no time, so that the bytes repeat
_ZLIB_HEADER = b"\x78\x01"
_LAST_BLOCK = b"\x03\0"
_BLOCK_BYTES = 2**19

Bytes = bytes | memoryview


def slabs_of(data: NDArray[Any]) -> Iterator[Bytes]:
    """An array's bytes in C order, a slab at a time, so that a view is never copied whole."""
    for box in cut(data.shape, slab_shape(data.shape, SLAB_BYTES // data.itemsize)):
        yield data[box].ravel().view(np.uint8).data


def deflated(parts: Iterable[Bytes], *, gzip: bool) -> Iterator[bytes]:
    """One gzip or zlib stream, whose blocks are deflated apart, in threads, as pigz does."""
    add_to_checksum = isal_zlib.crc32 if gzip else isal_zlib.adler32
    checksum, size = add_to_checksum(b""), 0
    yield _GZIP_HEADER if gzip else _ZLIB_HEADER
    for part in parts:
        yield from _deflated_blocks(memoryview(part))
        checksum, size = add_to_checksum(part, checksum), size + len(part)
    yield _LAST_BLOCK + (struct.pack("<II", checksum, size % 2**32) if gzip else struct.pack(">I", checksum))


def _deflated_blocks(content: memoryview) -> list[bytes]:
    def deflate(start: int, stop: int) -> bytes:
        deflater = isal_zlib.compressobj(GZIP_LEVEL, wbits=-15)
        return deflater.compress(content[start:stop]) + deflater.flush(isal_zlib.Z_SYNC_FLUSH)

    return map_blocks(deflate, len(content), _BLOCK_BYTES)

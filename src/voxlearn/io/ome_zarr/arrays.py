"""The arrays and attributes of a Zarr folder, in format 2 or 3."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from voxlearn.algorithms.volumes.boxes import Box, box_lengths, pieces_in
from voxlearn.io.stored import FileArray
from voxlearn.runtime.errors import FileFormatError, OutputError, import_extra
from voxlearn.runtime.threads import thread_count

zarrista = import_extra("zarrista", extra="dask", purpose="OME-Zarr")


@dataclass(frozen=True)
class ZarrArray:
    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    grain: tuple[int, ...]

    @classmethod
    def create(cls, path: Path, shape: tuple[int, ...], dtype: np.dtype[Any], grain: tuple[int, ...]) -> Self:
        """An array of zeros in format 2, which every viewer reads."""
        description = {
            "zarr_format": 2,
            "shape": shape,
            "chunks": grain,
            "dtype": dtype.str,
            "order": "C",
            "fill_value": 0,
            "compressor": {"id": "blosc", "cname": "zstd", "clevel": 1, "shuffle": 1, "blocksize": 0},
            "filters": None,
            "dimension_separator": "/",
        }
        write_json(path / ".zarray", description)
        return cls(path.absolute(), shape, dtype, grain)

    def __getitem__(self, box: Box) -> NDArray[Any]:
        return _opened(self.path).retrieve_array_subset(box, **_threads()).to_numpy()

    def write(self, box: Box, values: NDArray[Any]) -> None:
        """Boxes that are written at the same time must share no chunk."""
        try:
            # Reshaped, since zarrista also checks the stride of an axis of length 1.
            values = np.require(values, self.dtype, ["C", "W"]).ravel().reshape(values.shape)
            _opened(self.path).store_array_subset(box, values, **_threads())
        except zarrista.exceptions.ZarristaError as error:
            raise OutputError(f"Cannot write in {self.path.parents[1]}: {error}") from error


@dataclass(frozen=True)
class DeflatedArray:
    """Format 2 with the zlib codec, which bioformats2raw offers and zarrista lacks."""

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    grain: tuple[int, ...]
    description: dict[str, Any]

    def __getitem__(self, box: Box) -> NDArray[Any]:
        values = np.full(box_lengths(box), np.array(self.description["fill_value"] or 0, self.dtype))
        separator = self.description.get("dimension_separator") or "."
        for index, source, target in pieces_in(box, self.grain):
            if (file := self.path / separator.join(map(str, index))).exists():
                size = math.prod(self.grain) * self.dtype.itemsize
                content = isal_zlib.decompressobj().decompress(file.read_bytes(), size + 1)
                chunk = np.frombuffer(content, self.dtype)
                values[target] = chunk.reshape(self.grain, order=self.description["order"])[source]
        return values


def open_array(path: Path) -> FileArray:
    described = json.loads((path / ".zarray").read_bytes()) if (path / ".zarray").is_file() else {}
    if (described.get("compressor") or {}).get("id") == "zlib" and not described.get("filters"):
        shape, grain = tuple(described["shape"]), tuple(described["chunks"])
        return DeflatedArray(path.absolute(), shape, np.dtype(described["dtype"]), grain, described)
    try:
        array = _opened(path)
    except zarrista.exceptions.ArrayCreateError as error:
        if "not supported" not in str(error):
            raise
        raise FileFormatError(
            f"Cannot read {path.name}: {error}. Save it with Blosc, Zstandard or gzip."
        ) from error
    grain = array.effective_subchunk_shape or array.chunk_shape([0] * array.ndim)
    return ZarrArray(path.absolute(), tuple(array.shape), np.dtype(array.dtype.name), tuple(grain))


def attributes(node: Path) -> dict[str, Any]:
    """What a group or array says of itself, with OME's part at the top as before version 0.5."""
    if (node / "zarr.json").is_file():
        description = json.loads((node / "zarr.json").read_bytes())
        found = {"_ARRAY_DIMENSIONS": description.get("dimension_names"), **description.get("attributes", {})}
    else:
        found = json.loads((node / ".zattrs").read_bytes()) if (node / ".zattrs").is_file() else {}
    return {**found, **found.get("ome", {})}


def is_array(node: Path) -> bool:
    if (node / "zarr.json").is_file():
        return bool(json.loads((node / "zarr.json").read_bytes())["node_type"] == "array")
    return (node / ".zarray").is_file()


def write_json(path: Path, content: dict[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content, indent=2), "utf-8")


def _opened(path: Path) -> Any:
    return zarrista.Array.open(zarrista.store.FilesystemStore(path))


def _threads() -> dict[str, int]:
    return {"concurrent_target": thread_count(), "chunk_concurrent_minimum": 1}

"""A DICOM file's header, and each picture in it with its place and scale, however its scanner stored them."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import product
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pydicom
from isal import isal_zlib
from numpy.typing import NDArray
from pydicom import uid
from pydicom.datadict import DicomDictionary, keyword_dict
from pydicom.dataelem import RawDataElement, convert_raw_data_element
from pydicom.filereader import read_dataset, read_preamble
from pydicom.multival import MultiValue
from pydicom.tag import BaseTag

from voxlearn.images.units import dicom_unit, value_unit
from voxlearn.io.limits import check_length, check_size
from voxlearn.runtime.errors import FileFormatError, LimitError
from voxlearn.runtime.messages import note

NATIVE = (uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.ExplicitVRBigEndian)
_STARTS_WITHOUT_PREAMBLE = (b"\x02\0", b"\x08\0", b"\0\x08")  # the first tag's group, in either byte order
_MOST_INFLATED = 500_000_000
_MOST_FRAMES = 100_000
_CONTEXT_FREE = {tag for tag, entry in DicomDictionary.items() if entry[0] in ("US", "IS", "DS", "CS", "UI")}
Numbers = tuple[float, ...]

_PHILIPS_B_VALUE, _PHILIPS_GRADIENT = 0x20051412, 0x20051413
# What tells apart the frames at one position, the slowest to change first.
_REPEAT_ORDER = (
    ("MREchoSequence", "EffectiveEchoTime"),
    (None, "EchoNumbers"),
    (None, "EchoTime"),
    ("FrameContentSequence", "TemporalPositionIndex"),
    (None, "TemporalPositionIdentifier"),
    ("CardiacSynchronizationSequence", "NominalCardiacTriggerDelayTime"),
    (None, "TriggerTime"),
    (None, "FrameReferenceTime"),
    (None, _PHILIPS_B_VALUE),
    (None, _PHILIPS_GRADIENT),
    (None, "AcquisitionNumber"),
    (None, "AcquisitionDate"),
    (None, "AcquisitionTime"),
    (None, "InstanceNumber"),
)
_MOSAICS = {"MOSAIC", "GRID", "VFRAME"}  # the words of Siemens and of United Imaging
_UIH_SLICES = 0x00651051
_CENTIMETRES = 3


@dataclass(frozen=True, eq=False)
class Header:
    """A file's elements up to its pixels."""

    path: Path
    dataset: pydicom.Dataset
    syntax: uid.UID
    pixels_at: int | None
    """Where the pixel data's element starts, if there is one."""

    def __getitem__(self, keyword: str) -> Any:
        return value_of(self.dataset, keyword)

    @cached_property
    def frame_groups(self) -> tuple[pydicom.Dataset, ...]:
        return self["PerFrameFunctionalGroupsSequence"] or ()

    @cached_property
    def shared_groups(self) -> tuple[pydicom.Dataset, ...]:
        return self["SharedFunctionalGroupsSequence"] or ()

    @property
    def frame_count(self) -> int:
        count = self["NumberOfFrames"] or 1
        if not isinstance(count, int):
            raise FileFormatError(f"{self.path.name} is damaged: its NumberOfFrames is {count}.")
        if count > _MOST_FRAMES:
            raise LimitError(f"{self.path.name} claims {count:,} frames; the limit is {_MOST_FRAMES:,}.")
        return count

    @property
    def pixel_bytes(self) -> int:
        """The least that the frames take, uncompressed."""
        return self.frame_count * self["Rows"] * self["Columns"] * (self["BitsAllocated"] or 8) // 8

    @property
    def kind(self) -> str:
        """The SOP class in words, such as "CT Image Storage"; empty if the file ends before it."""
        stated = self["SOPClassUID"] or value_of(self.dataset.file_meta, "MediaStorageSOPClassUID")
        return uid.UID(stated or "").name


def value_of(dataset: pydicom.Dataset, keyword: str | int) -> Any:
    """A number, code, UID or sequence; a tuple if there are several; None if it is absent or empty."""
    tag = BaseTag(keyword_dict[keyword] if isinstance(keyword, str) else keyword)
    element = dataset.get_item(tag)
    if isinstance(element, RawDataElement) and tag in _CONTEXT_FREE:
        return _converted(element._replace(value_tell=0))
    return None if element is None else _plain(dataset[tag].value)


@lru_cache(256)
def _converted(element: RawDataElement) -> Any:
    """pydicom is slow to convert a value, and the slices of a series repeat nearly all of theirs."""
    return _plain(convert_raw_data_element(element).value)


def read_header(path: Path) -> Header | None:
    """The header, or None if this is no DICOM file."""
    with path.open("rb", buffering=2**14) as file:
        start = file.read(1024)
        file.seek(0)
        if start[128:132] == b"DICM":
            return _parsed(path, file, start)
        if start[:2] in _STARTS_WITHOUT_PREAMBLE and start[2:4].count(0):
            with suppress(Exception):  # two bytes are only a hint, and any stray file may start with them
                header = _parsed(path, file, start)
                return header if header["SOPClassUID"] or header["Rows"] else None
        return None


@contextmanager
def lenient() -> Iterator[None]:
    """Silence pydicom on the small breaches of the standard that most scanners commit."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pydicom|highdicom")
        warnings.filterwarnings("ignore", "The DICOM readers are highly experimental")
        yield


def _parsed(path: Path, file: BinaryIO, start: bytes) -> Header:
    deflated = uid.DeflatedExplicitVRLittleEndian.encode() in start
    if deflated:
        _check_inflated_size(path, file)
    dataset = pydicom.dcmread(file, stop_before_pixels=True, force=True)
    implicit, little = dataset.original_encoding
    explicit = uid.ExplicitVRLittleEndian if little else uid.ExplicitVRBigEndian
    found = uid.ImplicitVRLittleEndian if implicit else explicit
    syntax = value_of(dataset.file_meta, "TransferSyntaxUID") or found
    position = file.tell()
    has_pixels = "Rows" in dataset if deflated else b"\x7f" in file.read(2)
    return Header(path, dataset, uid.UID(syntax), position if has_pixels else None)


def _check_inflated_size(path: Path, file: BinaryIO) -> None:
    """A deflated file hides even its header, and pydicom would inflate all of it."""
    read_preamble(file, force=True)
    read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2)
    inflater, size = isal_zlib.decompressobj(-15), 0
    while not inflater.eof and (chunk := file.read(2**14)):
        size += len(inflater.decompress(chunk))
        if size > _MOST_INFLATED:
            raise LimitError(
                f"{path.name} inflates past {_MOST_INFLATED // 10**6} MB, the limit for deflated DICOM."
            )
    file.seek(0)


def _plain(value: Any) -> Any:
    if isinstance(value, MultiValue | list | pydicom.Sequence):
        return tuple(map(_plain, value)) or None
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    return None if isinstance(value, str | bytes) and not value else value


@dataclass(frozen=True, eq=False)
class Frame:
    """One picture. Positions and directions are DICOM's: LPS, in mm."""

    header: Header
    index: int
    shape: tuple[int, int]
    position: Numbers | None
    directions: Numbers | None
    """Along a row, then down a column."""
    spacing: Numbers | None
    """Between rows, then between columns."""
    corner: tuple[int, int] = (0, 0)
    """The first row and column of a mosaic's tile."""
    uses_mapping: bool = True

    def value(self, group: str | None, keyword: str | int) -> Any:
        """A value from this frame's functional group, else the shared one, else the file's top level."""
        return _frame_value(self.header, self.index, group, keyword)

    @property
    def normal(self) -> NDArray[np.float64]:
        normal = np.cross(*np.reshape(self.directions or (1, 0, 0, 0, 1, 0), (2, 3)))
        return normal / np.linalg.norm(normal)

    @property
    def thickness(self) -> float | None:
        """The stated step to the next slice."""
        keywords = ("SpacingBetweenSlices", "SliceThickness")
        steps = (self.value("PixelMeasuresSequence", keyword) for keyword in keywords)
        return next((abs(step) for step in steps if isinstance(step, float) and step), None)

    @cached_property
    def mapping(self) -> pydicom.Dataset | None:
        """The first real-world value mapping. It takes stored values, so it replaces any rescale."""
        if not self.uses_mapping:
            return None
        own = self.header.frame_groups[self.index : self.index + 1]
        for holder in (*own, *self.header.shared_groups, self.header.dataset):
            if items := value_of(holder, "RealWorldValueMappingSequence"):
                pieces = {value_of(item, "RealWorldValueFirstValueMapped") for item in items}
                if len(pieces) > 1:
                    raise FileFormatError(
                        f"{self.header.path.name} maps its values to real ones piece by piece, which is not "
                        "supported. Export it with one slope."
                    )
                return items[0]
        return None

    @property
    def rescale(self) -> tuple[float, float]:
        if scaling := self.header["DoseGridScaling"]:
            return float(scaling), 0
        if self.mapping and (slope := value_of(self.mapping, "RealWorldValueSlope")):
            return float(slope), number_in(value_of(self.mapping, "RealWorldValueIntercept"))
        group = "PixelValueTransformationSequence"
        return float(self.value(group, "RescaleSlope") or 1), float(
            self.value(group, "RescaleIntercept") or 0
        )

    @property
    def unit(self) -> str | None:
        """That of the rescaled values."""
        header = self.header
        if self.mapping and (codes := value_of(self.mapping, "MeasurementUnitsCodeSequence")):
            return value_unit(value_of(codes[0], "CodeValue") or value_of(codes[0], "LongCodeValue"))
        if stated := dicom_unit(header["Units"], header["SUVType"]) or value_unit(header["DoseUnits"]):
            return stated
        kind = self.value("PixelValueTransformationSequence", "RescaleType")
        if header["Modality"] == "CT":  # where no type means HU
            return value_unit(kind or "HU")
        return value_unit(kind) if header["Modality"] == "PT" else None

    @property
    def repeat_order(self) -> tuple[Any, ...]:
        """Sorts the frames at one position: magnitude before phase, then by echo, then in time."""
        kind = self.value("MRImageFrameTypeSequence", "FrameType") or self.header["ImageType"] or ()
        part = self.value("MRImageFrameTypeSequence", "ComplexImageComponent") or "MAGNITUDE"
        magnitude = part == "MAGNITUDE" and not {"P", "R", "I"}.intersection(kind)
        numbers = [number_in(self.value(*where)) for where in _REPEAT_ORDER]
        indices = np.ravel(self.value("FrameContentSequence", "DimensionIndexValues") or ()).tolist()
        acquired = str(self.value("FrameContentSequence", "FrameAcquisitionDateTime"))
        return ("DERIVED" in kind, not magnitude, part, str(kind), *numbers, indices, acquired, self.index)

    @property
    def diffusion(self) -> tuple[float, ...]:
        """The b-value and the gradient's direction, or zeros."""
        holder = (
            self.value("MRDiffusionSequence", "DiffusionGradientDirectionSequence") or [self.header.dataset]
        )[0]
        direction = value_of(holder, "DiffusionGradientOrientation") or (0, 0, 0)
        return tuple(
            np.round([number_in(self.value("MRDiffusionSequence", "DiffusionBValue")), *direction], 2)
        )


def frames_of(header: Header) -> list[Frame]:
    """The frames of one file."""
    count, bits = header.frame_count, header["BitsAllocated"] or 8
    shape = (header["Rows"] or 0, header["Columns"] or 0)
    check_size(header.path, (count, *shape), max(1, bits // 8))
    if header.syntax in NATIVE:
        check_length(header.path, (header.pixels_at or 0) + header.pixel_bytes)
    frames = [_frame(header, index, shape) for index in range(count)]
    if count > 1 and frames[0].position and not header.frame_groups:
        return _stacked(frames)
    if count == 1 and _MOSAICS.intersection(header["ImageType"] or ()):
        return _uih_tiles(frames[0]) or _siemens_tiles(frames[0])
    return frames


def _frame(header: Header, index: int, shape: tuple[int, int]) -> Frame:
    def numbers(group: str, keyword: str, count: int) -> Numbers | None:
        found = _frame_value(header, index, group, keyword)
        if found is None and (detectors := header["DetectorInformationSequence"]):
            found = value_of(detectors[0], keyword)
        if found is not None and not (
            isinstance(found, tuple)
            and len(found) == count
            and all(isinstance(number, float) and math.isfinite(number) for number in found)
        ):
            raise FileFormatError(f"{header.path.name} is damaged: its {keyword} is {found}.")
        return found

    position = numbers("PlanePositionSequence", "ImagePositionPatient", 3)
    directions = numbers("PlaneOrientationSequence", "ImageOrientationPatient", 6)
    spacing = numbers("PixelMeasuresSequence", "PixelSpacing", 2) or _projection_spacing(header)
    if spacing and min(spacing) <= 0:
        spacing = None
    if not (position and spacing and directions and any(directions[:3]) and any(directions[3:])):
        position = directions = None
    return Frame(header, index, shape, position, directions, spacing)


def _frame_value(header: Header, index: int, group: str | None, keyword: str | int) -> Any:
    if group:
        for holder in (*header.frame_groups[index : index + 1], *header.shared_groups):
            if (items := value_of(holder, group)) and (found := value_of(items[0], keyword)) is not None:
                return found
    return value_of(header.dataset, keyword)


def _projection_spacing(header: Header) -> Numbers | None:
    """The pixel size of an X-ray at its detector, of a scanned film, or of an ultrasound picture."""
    for keyword in ("ImagerPixelSpacing", "ImagePlanePixelSpacing", "NominalScannedPixelSpacing"):
        if isinstance(header[keyword], tuple):
            return header[keyword]
    sizes = set()
    for region in header["SequenceOfUltrasoundRegions"] or ():
        right, bottom = (value_of(region, f"RegionLocationMax{axis}1") or 0 for axis in "XY")
        if right > 1.05 * header["Columns"] and bottom > 1.05 * header["Rows"]:
            note(f"{header.path.name} was shrunk or cropped after scanning, so its pixel size is unknown.")
            return None
        if region.get("PhysicalUnitsXDirection") == region.get("PhysicalUnitsYDirection") == _CENTIMETRES:
            sizes.add((10 * abs(region.PhysicalDeltaY), 10 * abs(region.PhysicalDeltaX)))
    return sizes.pop() if len(sizes) == 1 else None


def _stacked(frames: list[Frame]) -> list[Frame]:
    """Place the frames of a dose grid or a SPECT volume, which state only the first one's position."""
    first, header = frames[0], frames[0].header
    if offsets := header["GridFrameOffsetVector"]:
        depths = np.subtract(offsets, offsets[0])
    elif (slices := header["SliceVector"]) and header["SpacingBetweenSlices"]:
        depths = np.subtract(slices, 1) * header["SpacingBetweenSlices"]
    else:
        return frames
    places = first.position + depths[:, None] * first.normal
    return [replace(frame, position=tuple(place)) for frame, place in zip(frames, places, strict=True)]


def _uih_tiles(mosaic: Frame) -> list[Frame]:
    """Cut up a mosaic of United Imaging, which lists each slice's position. It has no empty rows."""
    header = mosaic.header
    slices, directions = value_of(header.dataset, _UIH_SLICES), header["ImageOrientationPatient"]
    if not (isinstance(slices, tuple) and directions and mosaic.spacing):
        return []
    across = math.isqrt(len(slices) - 1) + 1
    shape = _tile_shape(mosaic, len(slices), math.ceil(len(slices) / across), across)
    positions = [value_of(item, "ImagePositionPatient") for item in slices]
    return _tiles(replace(mosaic, directions=directions), shape, positions)


def _siemens_tiles(mosaic: Frame) -> list[Frame]:
    """Cut up a Siemens mosaic, whose stated position is that of one huge slice with the same centre."""
    from nibabel.nicom import csareader

    private = csareader.get_csa_header(mosaic.header.dataset)
    count = private and csareader.get_n_mosaic(private)
    normal = csareader.get_slice_normal(private) if count else None
    if normal is None or not (mosaic.directions and mosaic.spacing and mosaic.thickness):
        raise FileFormatError(
            f"{mosaic.header.path.name} is a mosaic of slices without the private header that says how to "
            "cut it up. Export the series again with its private fields, or as single slices."
        )
    across = math.isqrt(count - 1) + 1
    shape = _tile_shape(mosaic, count, across, across)
    margin = np.subtract(mosaic.shape, shape) * mosaic.spacing / 2
    first = mosaic.position + margin[::-1] @ np.reshape(mosaic.directions, (2, 3))
    return _tiles(mosaic, shape, [tuple(first + tile * mosaic.thickness * normal) for tile in range(count)])


def _tile_shape(mosaic: Frame, count: int, down: int, across: int) -> tuple[int, int]:
    rows, columns = mosaic.shape
    if rows % down or columns % across:
        raise FileFormatError(
            f"{mosaic.header.path.name} is a mosaic of {count} slices, but its size does not divide into "
            f"{down} by {across} tiles. It was resized or cropped; export the series again."
        )
    return rows // down, columns // across


def _tiles(mosaic: Frame, shape: tuple[int, int], positions: list[Numbers]) -> list[Frame]:
    corners = product(range(0, mosaic.shape[0], shape[0]), range(0, mosaic.shape[1], shape[1]))
    return [
        replace(mosaic, shape=shape, position=position, corner=corner)
        for position, corner in zip(positions, corners, strict=False)
    ]


def number_in(value: Any) -> float:
    """The first number in a value of any type, such as the bytes of a private element; 0 if there is none."""
    with suppress(TypeError, ValueError):
        return float(value[0] if isinstance(value, tuple) else value)
    return 0

"""Each picture in a DICOM file, with its place and scale, however its scanner stored them."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.io.dicom.headers import NATIVE, Header, value_of
from voxlearn.io.limits import check_length, check_size
from voxlearn.runtime.errors import FileFormatError
from voxlearn.runtime.messages import note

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
_CENTIMETRES = 3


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

    @property
    def rescale(self) -> tuple[float, float]:
        group = "PixelValueTransformationSequence"
        slope = self.value(group, "RescaleSlope") or self.header["DoseGridScaling"] or 1
        return float(slope), float(self.value(group, "RescaleIntercept") or 0)

    @property
    def repeat_order(self) -> tuple[Any, ...]:
        """Sorts the frames at one position: magnitude before phase, then by echo, then in time."""
        kind = self.value("MRImageFrameTypeSequence", "FrameType") or self.header["ImageType"] or ()
        part = self.value("MRImageFrameTypeSequence", "ComplexImageComponent") or "MAGNITUDE"
        magnitude = part == "MAGNITUDE" and not {"P", "R", "I"}.intersection(kind)
        numbers = (_number(self.value(*where)) for where in _REPEAT_ORDER)
        return ("DERIVED" in kind, not magnitude, part, str(kind), *numbers, self.index)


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
        return _tiles(frames[0])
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


def _tiles(mosaic: Frame) -> list[Frame]:
    """Cut up a Siemens mosaic, whose stated position is that of one huge slice with the same centre."""
    from nibabel.nicom import csareader

    header = mosaic.header
    private = csareader.get_csa_header(header.dataset)
    count = private and csareader.get_n_mosaic(private)
    normal = csareader.get_slice_normal(private) if count else None
    if normal is None or not (mosaic.directions and mosaic.spacing and mosaic.thickness):
        raise FileFormatError(
            f"{header.path.name} is a mosaic of slices without the Siemens header that says how to cut it "
            "up. Export the series again with its private fields, or as single slices."
        )
    across = math.isqrt(count - 1) + 1
    if any(length % across for length in mosaic.shape):
        raise FileFormatError(
            f"{header.path.name} is a mosaic of {count} slices, but its size does not divide into {across} "
            f"by {across} tiles. It was resized or cropped; export the series again."
        )
    rows, columns = (length // across for length in mosaic.shape)
    margin = np.subtract(mosaic.shape, (rows, columns)) * mosaic.spacing / 2
    first = mosaic.position + margin[::-1] @ np.reshape(mosaic.directions, (2, 3))
    return [
        replace(
            mosaic,
            shape=(rows, columns),
            position=tuple(first + tile * mosaic.thickness * normal),
            corner=(tile // across * rows, tile % across * columns),
        )
        for tile in range(count)
    ]


def _number(value: Any) -> float:
    with suppress(TypeError, ValueError):
        return float(value[0] if isinstance(value, tuple) else value)
    return 0

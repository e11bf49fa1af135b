"""Sorting a folder's files into series, and a series into stacks of parallel frames."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from voxlearn.io.dicom.frames import Frame, Header, frames_of, read_header
from voxlearn.io.dicom.stacks import SAME_POSITION
from voxlearn.io.limits import naming_damage
from voxlearn.io.request import Option, Request
from voxlearn.runtime.errors import FileFormatError, VoxlearnError
from voxlearn.runtime.messages import note

_SAME_PLANE = 2e-3  # in direction cosines and mm of pixel size, which scanners round slice by slice
_MOST_RUNS = 5  # more acquisitions are time points or turns of the gantry, which lack a slice if uneven


@dataclass(frozen=True, eq=False)
class Series:
    """The files that share a series UID."""

    uid: str
    headers: list[Header]

    @cached_property
    def modality(self) -> str:
        """That of its images, since reports and presentation states may be filed among them."""
        return str(next(filter(_should_have_pixels, self.headers), self.headers[0])["Modality"] or "")

    @property
    def number(self) -> str:
        number = self.headers[0]["SeriesNumber"]
        return "" if number is None else str(number)

    @property
    def description(self) -> str:
        dataset = self.headers[0].dataset
        return str(dataset.get("SeriesDescription") or dataset.get("ProtocolName") or "").strip()

    @property
    def is_segmentation(self) -> bool:
        return self.modality in ("SEG", "RTSTRUCT")

    @cached_property
    def is_scan(self) -> bool:
        return not self.is_segmentation and any(_should_have_pixels(header) for header in self.headers)


def find_series(paths: Iterable[Path]) -> tuple[list[Series], dict[Path, VoxlearnError]]:
    """The series among these files, in order of number; and the DICOM files too damaged to tell theirs."""
    found: dict[str, list[Header]] = defaultdict(list)
    damaged: dict[Path, VoxlearnError] = {}
    for path in paths:
        try:
            with naming_damage(path):
                if header := read_header(path):
                    found[_series_uid(header)].append(header)
                elif path.suffix.lower() == ".dcm" and not path.name.startswith("."):
                    raise FileFormatError(f"{path.name} is empty or not DICOM. Copy it again, or remove it.")
        except VoxlearnError as error:
            damaged[path] = error
    series = [Series(uid, headers) for uid, headers in found.items()]
    return sorted(series, key=lambda each: (len(each.number), each.number)), damaged


def series_keys(series: Sequence[Series]) -> list[str]:
    """What `series=` calls each: its number if no other has that, else its UID."""
    counts = Counter(each.number for each in series)
    return [each.number if each.number and counts[each.number] == 1 else each.uid for each in series]


def drawn_on(mask: Header, series: Sequence[Series]) -> list[Series]:
    """The scans that a SEG or RTSTRUCT refers to; failing that, those in its frame of reference."""
    frames = mask["ReferencedFrameOfReferenceSequence"] or ()
    studies = [study for frame in frames for study in frame.get("RTReferencedStudySequence", ())]
    references = [item for study in studies for item in study.get("RTReferencedSeriesSequence", ())]
    references += mask["ReferencedSeriesSequence"] or ()
    uids = {item.get("SeriesInstanceUID") for item in references}
    spaces = {mask["FrameOfReferenceUID"], *(frame.get("FrameOfReferenceUID") for frame in frames)} - {None}
    scans = [each for each in series if each.is_scan and each.modality != "RTDOSE"]
    named = [each for each in scans if each.uid in uids]
    return named or [each for each in scans if each.headers[0]["FrameOfReferenceUID"] in spaces]


def pick_series(series: Sequence[Series], path: Path, request: Request) -> tuple[Series, str | None]:
    """The requested series; and the stack within it, if the request was for one such as "3:2"."""
    wanted, _, stack = str(request.series).rpartition(":")
    keys = series_keys(series)
    if wanted in keys and stack.isdigit():
        return series[keys.index(wanted)], stack
    options = []
    for key, each in zip(keys, series, strict=True):
        count = sum(header.frame_count for header in each.headers)
        line = f"{key}: {each.modality} {each.description}".strip() + f", {count} image{'s' * (count != 1)}"
        options.append(Option(line, (key, each.uid, each.number, each.description, each.modality)))
    return series[request.pick_series(path, options)], None


def pick_stack(series: Series, key: str, wanted: str | None, path: Path) -> list[Frame]:
    """The series' frames of one size and orientation, without any localiser stored among them."""
    _check_one_scan(series, path)
    stacks = sorted((run for stack in _stacks(series) for run in _runs(stack)), key=len, reverse=True)
    others = [frame for stack in stacks[1:] for frame in stack]
    has_main_stack = len(stacks[0]) > 2 and not _is_localiser(stacks[0][0])
    if wanted is None and has_main_stack and others and (len(others) == 1 or all(map(_is_localiser, others))):
        name = others[0].header.path.name
        note(f"Left out of {path.name} as a localiser, in another plane or size: {name}.")
        return stacks[0]
    options = [
        Option(f"{key}:{number}: {_describe(stack)}", (f"{key}:{number}",))
        for number, stack in enumerate(stacks, 1)
    ]
    request = Request(series=wanted and f"{key}:{wanted}")
    return stacks[request.pick_series(path, options, f"stacks of images in series {key}")]


def _check_one_scan(series: Series, path: Path) -> None:
    """Refuse the tiles of a whole slide, and the slices of several patients."""
    for header in series.headers:
        whole = (header["TotalPixelMatrixRows"] or 0) * (header["TotalPixelMatrixColumns"] or 0)
        if whole and whole > header["Rows"] * header["Columns"]:
            raise FileFormatError(
                f"{header.path.name} is a whole slide in tiles, which is not supported in DICOM. Convert it "
                "to OME-TIFF or OME-Zarr."
            )
    for keyword in ("PatientID", "PatientName"):
        # Compared as bytes first, since decoding a name for each slice is slow.
        files = {str(getattr(each.dataset.get_item(keyword), "value", "")): each for each in series.headers}
        patients = {str(each.dataset.get(keyword) or "").strip("^ ").upper(): each for each in files.values()}
        patients.pop("", None)
        if len(patients) > 1:
            first, second, *_ = (each.path.name for each in patients.values())
            raise FileFormatError(
                f"{first} and {second} in {path.name} share a series UID, but differ in their {keyword}. Put "
                "each patient's files in a folder of their own."
            )


def _series_uid(header: Header) -> str:
    if header.pixels_at is None and _should_have_pixels(header) and not header["Rows"]:
        raise EOFError
    return str(header["SeriesInstanceUID"] or "")


def _is_localiser(frame: Frame) -> bool:
    return "LOCALIZER" in (frame.header["ImageType"] or ())


def _should_have_pixels(header: Header) -> bool:
    return header.pixels_at is not None or "Image Storage" in header.kind or not header.kind


def _stacks(series: Series) -> list[list[Frame]]:
    """The frames, grouped by size, pixel size and orientation."""
    exact: dict[tuple[tuple[float, ...], ...], list[Frame]] = defaultdict(list)
    for header in filter(_should_have_pixels, series.headers):
        if header.pixels_at is None:
            raise FileFormatError(f"{header.path.name} has no pixels: it was cut short, or stripped of them.")
        with naming_damage(header.path):
            for frame in frames_of(header):
                size = (*frame.shape, header["SamplesPerPixel"] or 1)
                exact[size, frame.spacing or (0, 0), frame.directions or (0,) * 6].append(frame)
    planes = np.array([np.concatenate(plane) for plane in exact])
    stacks: dict[int, list[Frame]] = defaultdict(list)
    for plane, frames in zip(planes, exact.values(), strict=True):
        stacks[int((np.abs(planes - plane).max(axis=1) < _SAME_PLANE).argmax())] += frames
    return list(stacks.values())


def _runs(stack: list[Frame]) -> list[list[Frame]]:
    """A stack, cut into its slice thicknesses or acquisitions if only those are even.

    Such are a head CT with thinner slices at the base, and contrast phases that cover different lengths.
    """
    if not stack[0].position or _is_even(stack):
        return [stack]
    for where in (("PixelMeasuresSequence", "SliceThickness"), (None, "AcquisitionNumber")):
        runs = defaultdict(list)
        for frame in stack:
            runs[frame.value(*where)].append(frame)
        if len(runs) <= _MOST_RUNS and all(len(run) > 2 and _is_even(run) for run in runs.values()):
            return list(runs.values())
    return [stack]


def _is_even(stack: list[Frame]) -> bool:
    """Whether the positions are about evenly spaced, and each has as many frames."""
    depths = np.sort(np.array([frame.position for frame in stack]) @ stack[0].normal)
    starts = np.flatnonzero(np.diff(depths, prepend=-np.inf) > SAME_POSITION)
    gaps = np.diff(depths[starts])
    if np.ptp(np.diff(starts, append=len(depths))):
        return False
    return not len(gaps) or gaps.max() < 1.5 * gaps.min()


def _describe(stack: list[Frame]) -> str:
    first = stack[0]
    plane = ("sagittal ", "coronal ", "axial ")[np.abs(first.normal).argmax()] if first.position else ""
    size = f"{first.shape[1]}x{first.shape[0]}" + (
        f", {first.thickness:g} mm thick" if first.thickness else ""
    )
    return f"{len(stack)} {plane}image{'s' * (len(stack) != 1)} of {size}"

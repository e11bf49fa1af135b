"""Reading a DICOM folder or file: a scan, a segmentation or a structure set."""

from itertools import islice
from pathlib import Path

from voxlearn.images.image import Image, Provenance
from voxlearn.images.pictures import visible_colours
from voxlearn.io.dicom.headers import Header, lenient
from voxlearn.io.dicom.pixels import real_values
from voxlearn.io.dicom.rtstruct import read_structures, structure_names
from voxlearn.io.dicom.seg_reader import read_segmentation
from voxlearn.io.dicom.series import (
    Series,
    drawn_on,
    find_series,
    pick_series,
    pick_stack,
    series_keys,
)
from voxlearn.io.dicom.stacks import one_volume, slice_step, stack_image, stack_space
from voxlearn.io.request import Request
from voxlearn.runtime.errors import FileFormatError
from voxlearn.runtime.folders import files_under
from voxlearn.runtime.messages import gather_messages, note
from voxlearn.runtime.progress import track

_MOST_FILES_SEARCHED = 5000


def read(path: Path, request: Request) -> Image:
    """Read the one series at `path`, or the requested one. A DICOMDIR stands for its folder."""
    if path.name.upper() == "DICOMDIR" and path.is_file():
        path = path.absolute().parent
    with lenient():
        files = list(files_under(path)) if path.is_dir() else [path]
        found, damaged = find_series(track(files, "Reading DICOM"))
        if damaged:  # it may be the first or last slice, which no gap would betray
            raise next(iter(damaged.values()))
        scans = [series for series in found if series.is_scan]
        masks = [header for series in found if series.is_segmentation for header in series.headers]
        if masks and (request.labels or not scans):
            return _read_mask(_only_mask(masks, path), request)
        if not scans:
            raise FileFormatError(_no_image(path, found))
        series, stack = pick_series(scans, path, request)
        return _read_scan(series, series_keys(scans)[scans.index(series)], stack, path, request)


def _read_scan(series: Series, key: str, stack: str | None, path: Path, request: Request) -> Image:
    frames = one_volume(pick_stack(series, key, stack, path), path, request)
    step = slice_step(frames, path)
    values = real_values(frames)
    if values.ndim == 4:
        values = visible_colours(values, alpha=False)
    if len(frames) == 1 and path.is_file() and series.modality in ("CT", "MR", "PT"):
        note(f"One slice of {path.name} was read. For a volume stored slice by slice, give its folder.")
    provenance = Provenance(path, series.modality or None, colour=values.ndim == 4)
    space = stack_space(frames[0], [frame.header.path for frame in frames])
    return stack_image(values, frames[0], step, provenance, space)


def _only_mask(masks: list[Header], folder: Path) -> Header:
    if len(masks) > 1:
        names = ", ".join(str(header.path.relative_to(folder)) for header in masks[:20])
        raise FileFormatError(
            f"{folder.name} holds {len(masks)} segmentations. Give one of the files: {names}."
        )
    return masks[0]


def _read_mask(header: Header, request: Request) -> Image:
    if header["Modality"] == "SEG":
        return read_segmentation(header, request)
    return read_structures(header, request.like or _scan_beside(header, request.time), request)


def _scan_beside(structures: Header, time: int | None) -> Image:
    """The scan that contours were drawn on, if it is in their folder or below."""
    path = structures.path
    with gather_messages(private=True):
        found, _ = find_series(islice(files_under(path.absolute().parent), _MOST_FILES_SEARCHED))
    scans = drawn_on(structures, found)
    if len(scans) != 1:
        raise FileFormatError(
            f"{path.name} holds contours ({', '.join(structure_names(structures).values())}), which have no "
            "grid of their own.\nGive it as the mask of its scan, or convert it with that scan as `like=`."
        )
    return _read_scan(scans[0], scans[0].uid, None, scans[0].headers[0].path.parent, Request(time=time))


def _no_image(path: Path, found: list[Series]) -> str:
    if found:
        kinds = ", ".join(sorted({header.kind for series in found for header in series.headers}))
        return f"{path.name} holds DICOM, but no image: {kinds}."
    if path.suffix.lower() in (".zip", ".gz", ".tar", ".7z"):
        return f"{path.name} is an archive. Unpack it first."
    if path.is_dir():
        return f"The folder {path.name} holds no DICOM files. To list other images in it, use voxlearn cases."
    return (
        f"{path.name} is not DICOM, or is damaged. Other formats are known by their endings: .nii, .nii.gz, "
        ".nrrd, .mha, .tif, .png, .jpg and .npy."
    )

"""Reading a DICOM folder or file, be it a scan or a mask; and listing the scans and masks of many cases."""

import os
import shutil
import tempfile
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice, tee
from pathlib import Path

import numpy as np

from voxlearn.images.image import Image, Provenance
from voxlearn.images.pictures import visible_colours
from voxlearn.images.units import SUV
from voxlearn.io.dicom.frames import Header, lenient
from voxlearn.io.dicom.pet import earliest_acquisition, lacks_attenuation_correction, suv_factors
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
from voxlearn.io.limits import MOST_BYTES, naming_damage
from voxlearn.io.request import Request
from voxlearn.io.suv import NoSuvError
from voxlearn.runtime.errors import FileFormatError, LimitError, VoxlearnError
from voxlearn.runtime.folders import files_under
from voxlearn.runtime.messages import gather_messages, note
from voxlearn.runtime.progress import track
from voxlearn.runtime.results import Row

_MOST_FILES_SEARCHED = 5000
_MOST_ZIPPED_FILES = 200_000
_PET_CT_COLUMNS = {"PT": "image_pet", "CT": "image_ct"}


def read(path: Path, request: Request) -> Image:
    """Read the one series at `path`, or the requested one. A DICOMDIR stands for its folder."""
    if path.name.upper() == "DICOMDIR" and path.is_file():
        path = path.absolute().parent
    if _is_zip(path):
        return _read_zip(path, request)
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


def _is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


@contextmanager
def _unpacked(path: Path) -> Iterator[Path]:
    """A zip file's content, in a folder which only this user can open and which is removed at once."""
    with zipfile.ZipFile(path) as archive, tempfile.TemporaryDirectory() as scratch:
        members = archive.infolist()
        if any(member.flag_bits & 1 for member in members):
            raise FileFormatError(f"{path.name} has a password. Unpack it first.")
        size = sum(member.file_size for member in members)
        if size > min(MOST_BYTES, shutil.disk_usage(scratch).free / 2) or len(members) > _MOST_ZIPPED_FILES:
            raise LimitError(
                f"{path.name} holds {len(members):,} files of {size / 1e9:,.1f} GB. Unpack the series first."
            )
        folder = Path(scratch, path.name)
        folder.mkdir()
        archive.extractall(folder)
        yield folder


def _read_zip(path: Path, request: Request) -> Image:
    with _unpacked(path) as folder:
        image = read(folder, request)
    if image.space.dicom_files and (request.like is None or image.space is not request.like.space):
        image = image.moved(image.affine, space=replace(image.space, dicom_files=(path.absolute(),)))
    return image.with_data(image.data, replace(image.provenance, path=path))


def _read_scan(series: Series, key: str, stack: str | None, path: Path, request: Request) -> Image:
    frames = one_volume(pick_stack(series, key, stack, path), path, request)
    if series.modality == "PT" and request.calibration.stored_unit:  # a PET's mapping usually leads to SUV
        frames = [replace(frame, uses_mapping=False) for frame in frames]
    step = slice_step(frames, path)
    values, padding = real_values(frames)
    if values.ndim == 4:
        values = visible_colours(values, alpha=False)
    if len(frames) == 1 and path.is_file() and series.modality in ("CT", "MR", "PT"):
        note(f"One slice of {path.name} was read. For a volume stored slice by slice, give its folder.")
    colour = values.ndim == 4
    unit = None if colour else frames[0].unit
    provenance = Provenance(path, series.modality or None, colour, unit=unit, padding=padding)
    if series.modality == "PT" and unit != SUV and not (colour or request.calibration.stored_unit):
        try:
            factors = suv_factors(frames, unit, earliest_acquisition(series.headers), request.calibration)
        except NoSuvError as error:
            provenance = replace(provenance, suv_problem=str(error))
        else:
            note(f"The PET was converted from {unit} to body-weight SUV.")
            values = values * np.reshape(factors, (-1, 1, 1))
            provenance = replace(provenance, unit=SUV, converted_from=unit, padding=None)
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
    if path.is_dir():
        return f"The folder {path.name} holds no DICOM files. To list other images in it, use voxlearn cases."
    if path.suffix.lower() in (".gz", ".tgz", ".bz2", ".xz", ".tar", ".7z", ".rar"):
        return f"{path.name} is an archive. Unpack it first."
    return (
        f"{path.name} is not DICOM, and its format is not supported. Others are known by their endings, such "
        "as .nii, .nii.gz, .nrrd, .mha, .tif, .png, .jpg and .npy. Convert it to one of those."
    )


def list_dicom(files: Iterable[Path]) -> tuple[dict[Path, list[Row]], dict[Path, str]]:
    """Rows of a case list, by the file or folder to be read; and the files left out, with the reason."""
    with lenient():
        searched, zips = tee(files)
        found, damaged = find_series(searched)
        left_out = {path: str(error) for path, error in damaged.items()}
        loose = {series.uid for series in found}  # a download often lies beside its unpacked copy
        for path in track(list(filter(_is_zip, zips)), "Listing zip files"):
            try:
                found += [series for series in _zipped_series(path) if series.uid not in loose]
            except VoxlearnError as error:
                left_out[path] = str(error)
        scans = {scan: _common_path(scan.headers) for each in found if each.is_scan for scan in _copies(each)}
        regions: dict[Series, list[Row]] = defaultdict(list)
        for mask in (header for each in found if each.is_segmentation for header in each.headers):
            if owner := _nearest(mask, drawn_on(mask, list(scans)), scans):
                names = _structure_keys(mask) or [""]
                regions[owner] += [{"mask": mask.path, "roi": name} for name in names]
            else:
                left_out[mask.path] = "no one scan matches this mask"

        return _case_rows(scans, regions), left_out


def _zipped_series(path: Path) -> list[Series]:
    """The series in a zip file, which stands for each of their files."""
    with naming_damage(path):
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if not member.flag_bits & 1]
            if members and not any(archive.open(member).read(132).endswith(b"DICM") for member in members):
                return []
        with _unpacked(path) as folder:
            found, damaged = find_series(files_under(folder))
    if damaged:
        raise next(iter(damaged.values()))
    return [Series(each.uid, [replace(header, path=path) for header in each.headers]) for each in found]


def _structure_keys(mask: Header) -> list[str]:
    """What `roi=` calls each structure: its name if no other has that, else its number."""
    names = structure_names(mask)
    return [name if list(names.values()).count(name) == 1 else str(number) for number, name in names.items()]


def _case_rows(scans: dict[Series, Path], regions: dict[Series, list[Row]]) -> dict[Path, list[Row]]:
    # Reading a folder finds its subfolders' scans too, so those count in deciding whether to name a series.
    within: dict[Path, list[Series]] = defaultdict(list)
    for scan, path in scans.items():
        for place in (path, *path.parents):
            within[place].append(scan)
    partners = _partners([scan for scan, path in scans.items() if len(within[path]) == 1], regions)
    channels = set(partners.values())
    rows: dict[Path, list[Row]] = {}
    for scan, path in scans.items():
        if scan in channels:
            continue
        key = series_keys(within[path])[within[path].index(scan)] if len(within[path]) > 1 else None
        row = {"image": path, "series": key, "patient": str(scan.headers[0].dataset.get("PatientID") or "")}
        if partner := partners.get(scan):
            row[_PET_CT_COLUMNS[partner.modality]] = scans[partner]
        rows.setdefault(path, []).extend(row | region for region in regions.get(scan, [{}]))
    return rows


def _partners(scans: list[Series], regions: dict[Series, list[Row]]) -> dict[Series, Series]:
    """The other half of each PET/CT that has contours on one half, if most contoured scans have one."""
    examinations: dict[tuple[str, ...], list[Series]] = defaultdict(list)
    for scan in scans:
        header = scan.headers[0]
        if (
            scan.modality in _PET_CT_COLUMNS
            and header["FrameOfReferenceUID"]
            and not lacks_attenuation_correction(header)
        ):
            keys = (header.dataset.get(keyword) for keyword in ("PatientID", "FrameOfReferenceUID"))
            examinations[tuple(map(str, keys))].append(scan)
    partners = {}
    for series in examinations.values():
        for scan in filter(regions.get, series):
            others = [other for other in series if other.modality != scan.modality]
            if len(others) == 1 and others[0] not in regions:
                partners[scan] = others[0]
    is_usual = len(partners) > 2 / 3 * len(regions) and len({scan.modality for scan in partners}) == 1
    return partners if is_usual else {}


def _copies(series: Series) -> list[Series]:
    """A series; or one for each folder that repeats its images, as when all were given one UID."""
    folders: dict[Path, list[Header]] = defaultdict(list)
    for header in series.headers:
        folders[header.path if _is_zip(header.path) else header.path.parent].append(header)
    numbers = [{header["InstanceNumber"] for header in headers} for headers in folders.values()]
    if len(set().union(*numbers)) == sum(map(len, numbers)):
        return [series]
    return [Series(series.uid, headers) for headers in folders.values()]


def _common_path(headers: Iterable[Header]) -> Path:
    return Path(os.path.commonpath([header.path for header in headers]))


def _nearest(mask: Header, candidates: list[Series], paths: dict[Series, Path]) -> Series | None:
    """The one candidate that shares the most folders with the mask."""
    depths = [len(Path(os.path.commonpath([mask.path, paths[scan]])).parts) for scan in candidates]
    return candidates[depths.index(max(depths))] if depths and depths.count(max(depths)) == 1 else None

"""The DICOM scans in a folder of many cases, each with the masks that refer to it."""

import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from voxlearn.io.dicom.headers import Header, lenient
from voxlearn.io.dicom.rtstruct import structure_names
from voxlearn.io.dicom.series import Series, drawn_on, find_series, series_keys
from voxlearn.runtime.results import Row


def list_dicom(files: Iterable[Path]) -> tuple[dict[Path, list[Row]], dict[Path, str]]:
    """Rows of a case list, by the file or folder to be read; and the files left out, with the reason."""
    with lenient():
        found, damaged = find_series(files)
        left_out = {path: str(error) for path, error in damaged.items()}
        scans = {scan: _common_path(scan.headers) for each in found if each.is_scan for scan in _copies(each)}
        regions: dict[Series, list[Row]] = defaultdict(list)
        for mask in (header for each in found if each.is_segmentation for header in each.headers):
            if owner := _nearest(mask, drawn_on(mask, list(scans)), scans):
                names = list(structure_names(mask).values()) or [""]
                regions[owner] += [{"mask": mask.path, "roi": name} for name in names]
            else:
                left_out[mask.path] = "no one scan matches this mask"

        return _case_rows(scans, regions), left_out


def _case_rows(scans: dict[Series, Path], regions: dict[Series, list[Row]]) -> dict[Path, list[Row]]:
    # Reading a folder finds its subfolders' scans too, so those count in deciding whether to name a series.
    within: dict[Path, list[Series]] = defaultdict(list)
    for scan, path in scans.items():
        for place in (path, *path.parents):
            within[place].append(scan)
    rows: dict[Path, list[Row]] = {}
    for scan, path in scans.items():
        key = series_keys(within[path])[within[path].index(scan)] if len(within[path]) > 1 else None
        row = {"image": path, "series": key, "patient": str(scan.headers[0].dataset.get("PatientID") or "")}
        rows.setdefault(path, []).extend(row | region for region in regions.get(scan, [{}]))
    return rows


def _copies(series: Series) -> list[Series]:
    """A series; or one for each folder that repeats its images, as when all were given one UID."""
    folders: dict[Path, list[Header]] = defaultdict(list)
    for header in series.headers:
        folders[header.path.parent].append(header)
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

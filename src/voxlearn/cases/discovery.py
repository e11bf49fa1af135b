"""Drafting a case list from a folder of scans and masks."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

from voxlearn.cases.case_lists import holds_outlines
from voxlearn.cases.pairing import Group, pair_names, parse_names, usual_channels
from voxlearn.io.bids import is_bids, list_bids
from voxlearn.io.dicom.dicom_files import list_dicom
from voxlearn.io.image_files import IMAGE_ENDINGS, ending
from voxlearn.runtime.errors import InputError, OutputError, VoxlearnError
from voxlearn.runtime.folders import files_under
from voxlearn.runtime.formatting import listed
from voxlearn.runtime.messages import gather_messages, note, private_name, warn
from voxlearn.runtime.outputs import PathLike
from voxlearn.runtime.progress import track
from voxlearn.runtime.results import Result, Row, job

_NO_SCAN = "no one scan matches this mask"
PLAIN_REASONS = (_NO_SCAN, "no mask matches this scan")
"""The reasons for leaving a file out that quote nothing of it."""
_BIDS_SUBJECT = re.compile(r"\bsub-[A-Za-z0-9]+")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CaseDraft(Result):
    """A case list to be checked by eye, and the files that were left out of it.

    Attributes
    ----------
    table
        The case list, to be saved with `write_table`.
    unpaired
        A `file` and a `reason` for each file that was left out.
    """

    kind = "case_draft"

    cases: list[Row]
    unpaired: list[Row]

    def rows(self) -> list[Row]:
        return self.cases

    def summary(self) -> dict[str, Any]:
        return {"cases": self.cases, "unpaired": self.unpaired}


@job
def draft_cases(folder: PathLike, *, relative_to: PathLike = ".", roi: Sequence[str] = ()) -> CaseDraft:
    """Make a case list by pairing the scans in a folder with their masks.

    Files are paired by name, and DICOM masks by the series that they refer to. If any scan has a mask, those
    without one are left out. A BIDS folder is read by the rules of BIDS, and keeps every visit.

    Parameters
    ----------
    folder
        The folder to search, with its subfolders.
    relative_to
        The folder in which the list will be saved. Paths are given from there.
    roi
        Keep only these structures of each RTSTRUCT, such as `GTV`. Capitals do not matter, and `*` stands
        for any text.

    Returns
    -------
    CaseDraft
        The case list, and the files that were left out.

    Examples
    --------
    >>> vl.write_image(np.arange(8.0).reshape(2, 2, 2), "ann.nii.gz")
    >>> vl.write_image(np.ones((2, 2, 2), int), "ann_mask.nii.gz")
    >>> draft_cases(".").table["mask"].tolist()
    ['ann_mask.nii.gz']
    """
    root = Path(folder).resolve()
    if not root.is_dir():
        raise InputError(f"{folder} is not a folder. Give the folder that holds the scans and masks.")
    if is_bids(root):
        rows, left_out = list_bids(root)
        unpaired = _with_reasons(left_out)
    else:
        rows, unpaired = _paired(root)
    if roi:
        rows, lacking = _with_structures(rows, [roi] if isinstance(roi, str) else roi)
        unpaired += lacking
    elif len({row.get("roi") for row in rows}) > 1 and len({row.get("mask") for row in rows}) < len(rows):
        note(f"Each structure has its own row: {_structures(rows)}. To keep only some, add `roi=`.")
    if unpaired:
        counts = Counter(row["file"].name for row in unpaired)
        names = [f"{name} ({count} times)" if count > 1 else name for name, count in counts.items()]
        warn(f"Not paired, and left out of the list: {listed(names, 10, private_name)}.")
    base = Path(relative_to).resolve()
    return CaseDraft(cases=_relative(rows, base), unpaired=_relative(unpaired, base))


def check_unedited(path: Path, draft: CaseDraft) -> None:
    """Refuse to replace a list to which columns were added, such as the patients' outcomes."""
    from voxlearn.io.spreadsheets.table_files import as_table

    columns: list[str] = []
    with suppress(VoxlearnError), gather_messages(private=True):  # it may be empty
        columns = list(as_table(path))
    drafted = (*draft.cases[0], "mask", "labels", "series", "roi")
    if added := [name for name in columns if name not in drafted and not name.startswith("image")]:
        raise OutputError(
            f"{path} has columns that would be lost: {listed(added)}. Choose another name, or add "
            "`overwrite=True`."
        )


def _with_structures(rows: list[Row], patterns: Sequence[str]) -> tuple[list[Row], list[Row]]:
    """The rows of the wanted structures, and the files of contours that have none of them."""
    by_file: dict[Path, list[Row]] = defaultdict(list)
    for row in rows:
        by_file[row.get("mask") or row["image"]].append(row)
    kept, lacking = [], []
    for file, own in by_file.items():
        wanted = [row for row in own if _is_called(row.get("roi") or "", patterns)]
        kept += wanted
        if not wanted:
            lacking.append({"file": file, "reason": f"its structures are {_structures(own)}"})
    if not kept:
        raise InputError(f"No structure is called {listed(patterns)}. Those found are: {_structures(rows)}.")
    return kept, lacking


def _is_called(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name.lower(), pattern.lower().replace("[", "[[]")) for pattern in patterns)


def _structures(rows: list[Row]) -> str:
    """Their names, from the commonest down."""
    counts = Counter(row["roi"] for row in rows if row.get("roi"))
    return listed([name for name, _ in counts.most_common()], 20) or "none"


def _with_reasons(left_out: dict[Path, str]) -> list[Row]:
    return [{"file": path, "reason": reason} for path, reason in left_out.items()]


def _paired(root: Path) -> tuple[list[Row], list[Row]]:
    """The rows of a folder of any layout, and the files that were left out."""
    files = _files_and_stores(root)
    images = [path for path in files if ending(path) not in ("", ".dcm", ".img")]
    dicom, left_out = list_dicom(track(sorted(set(files) - set(images)), "Listing"))
    paths = [path.relative_to(root) for path in (*images, *dicom)]
    names = parse_names(paths, cache(lambda path: root / path not in dicom and holds_outlines(root / path)))
    groups, unmatched = pair_names(names)
    left_out |= {root / mask.path: _NO_SCAN for mask in unmatched}
    channels = usual_channels(groups)
    rows = [row for group in groups for row in _rows(group, root, channels, dicom, left_out)]
    if not rows:
        found = "masks, but no scans" if unmatched else "no scans"
        raise InputError(f"{root} holds {found}. Looked for DICOM and {', '.join(sorted(IMAGE_ENDINGS))}.")
    unpaired = _with_reasons(left_out)
    if any(map(_has_region, rows)):
        unpaired += [_maskless(row) for row in rows if not _has_region(row)]
        rows = list(filter(_has_region, rows))
    if not any("mask" in row and "labels" in row for row in rows) and any("mask" in row for row in rows):
        rows = [
            {"mask": row.pop("labels", None), **row} for row in rows
        ]  # one column, however they are named
    return _tidied(rows), unpaired


def _has_region(row: Row) -> bool:
    return "mask" in row or "labels" in row


def _files_and_stores(root: Path) -> list[Path]:
    """The files that are not hidden, with each OME-Zarr folder in place of its files."""
    found = []
    for path in (path.relative_to(root) for path in files_under(root)):
        if not any(part.startswith(".") for part in path.parts):
            found.append(next((each for each in reversed(path.parents) if ending(each) == ".zarr"), path))
    return [root / path for path in dict.fromkeys(found)]


def _rows(
    group: Group, root: Path, channels: list[str], dicom: dict[Path, list[Row]], left_out: dict[Path, str]
) -> list[Row]:
    """A row for each of a case's scans and masks. What cannot be used is added to `left_out`."""
    paths = {channel: root / name.path for channel, name in group.channels.items()}
    series_count = max(len({row["series"] for row in dicom.get(path, ())}) for path in paths.values())
    if not channels or "" in paths or series_count:
        scans = [row for path in paths.values() for row in dicom.get(path, [{"image": path}])]
    elif missing := [channel for channel in channels if channel not in paths]:
        files = (root / name.path for name in (*group.channels.values(), *group.masks))
        left_out |= dict.fromkeys(files, f"its case has no {missing[0]}")
        return []
    else:
        left_out |= {
            path: f"most cases have no {name}" for name, path in paths.items() if name not in channels
        }
        scans = [{"image": paths[channels[0]], **{f"image_{name}": paths[name] for name in channels[1:]}}]
    if series_count > 1:
        left_out |= {root / mask.path: _NO_SCAN for mask in group.masks}
    if series_count > 1 or not group.masks:
        return scans
    distinct = {scan["image"]: scan for scan in scans}.values()
    named = [{**scan, "roi": None, **cells} for scan in distinct for cells in _mask_cells(group, root)]
    return [scan for scan in scans if "mask" in scan] + named


def _maskless(row: Row) -> Row:
    scan = f"series {row['series']}" if row.get("series") else "this scan"
    return {"file": row["image"], "reason": f"no mask matches {scan}"}


def _mask_cells(group: Group, root: Path) -> list[Row]:
    """Each mask makes a row; but one mask and one label image share theirs."""
    if sorted(mask.role for mask in group.masks) == ["labels", "mask"]:
        return [{mask.role: root / mask.path for mask in group.masks}]
    return [{mask.role: root / mask.path} for mask in group.masks]


def _tidied(rows: list[Row]) -> list[Row]:
    """The same columns in every row, none of them empty, and `patient` only if it is known for all."""
    for row in rows:
        subjects = _BIDS_SUBJECT.findall(row["image"].name)
        row["patient"] = row.get("patient") or (subjects[0] if subjects else None)
    channels = dict.fromkeys(name for row in rows for name in row if name.startswith("image"))
    possible = (*channels, "mask", "labels", "series", "roi")
    columns = [name for name in possible if any(row.get(name) for row in rows)]
    columns += ["patient"] * all(row["patient"] for row in rows)
    return [{name: row.get(name) for name in columns} for row in rows]


def _relative(rows: list[Row], base: Path) -> list[Row]:
    def cell(value: Any) -> Any:
        if not isinstance(value, Path):
            return value
        return Path(os.path.relpath(value, base) if value.drive == base.drive else value).as_posix()

    return [{name: cell(value) for name, value in row.items()} for row in rows]

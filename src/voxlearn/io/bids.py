"""A BIDS folder as a case list: a row for each visit, with its channels, masks and participant's facts.

Names are read as the specification gives them: `key-value` entities and a suffix, joined by underscores.
"""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from voxlearn.runtime.errors import FileFormatError
from voxlearn.runtime.folders import files_under
from voxlearn.runtime.formatting import listed
from voxlearn.runtime.messages import private_name, warn
from voxlearn.runtime.results import Row

if TYPE_CHECKING:
    import pandas as pd

_KINDS = ("anat", "ct", "pet")  # the folders of scans that are one volume each
_FIRST = ("t1w", "t2w", "flair")
_REGION = re.compile(r"mask|seg|roi|label-|lesion|tumou?r")
_TRUTH = re.compile(r"seg|lesion|tumou?r|manual|truth|(?<![a-z])gt(?![a-z])|label-")
_BRAIN = re.compile(r"(desc|label)-brain(?![a-z])|brain_?mask")
_NO_REGION = re.compile(r"probseg|defacemask")
_OWN_SPACES = ("orig", "native", "individual", "scanner", "anat", *_FIRST)
_OF_ONE_SCAN = ("acq", "ce", "rec", "run", "echo")


@dataclass(frozen=True)
class _File:
    path: Path
    entities: dict[str, str]
    words: str
    """Its name without the subject, session and ending, in lower case."""

    @property
    def channel(self) -> str:
        return self.words.rpartition("_")[2] + "_ce" * ("ce" in self.entities)

    def differences(self, other: "_File") -> int:
        """In how many of the entities that both have they differ, as `run-1` does from `run-2`."""
        shared = self.entities.keys() & other.entities.keys() & {*_OF_ONE_SCAN}
        return sum(self.entities[key] != other.entities[key] for key in shared)


def is_bids(folder: Path) -> bool:
    """Whether a folder holds subjects with anatomical scans in BIDS's layout."""
    patterns = (f"sub-*/{session}{kind}/sub-*.nii*" for kind in _KINDS for session in ("", "ses-*/"))
    return folder.is_dir() and any(next(folder.glob(pattern), None) for pattern in patterns)


def bids_table(root: Path) -> "pd.DataFrame":
    """The case list, with a warning that names what was left out."""
    import pandas as pd

    rows, left_out = list_bids(root.absolute())
    if left_out:
        names = listed([path.name for path in left_out], 5, private_name)
        warn(f"Left out of the BIDS folder's cases: {names}. `voxlearn cases` says why.")
    return pd.DataFrame(
        [{name: str(cell) if isinstance(cell, Path) else cell for name, cell in row.items()} for row in rows]
    )


def list_bids(root: Path) -> tuple[list[Row], dict[Path, str]]:
    """The rows, which all have the same columns, and the files that were left out, with the reason."""
    scans, regions = _files_by_visit(root)
    if not scans:
        raise FileFormatError(f"{root.name} holds masks, but no scans, in its subjects' folders.")
    counts = Counter(channel for files in scans.values() for channel in {file.channel for file in files})
    channels = sorted(counts, key=lambda name: ((*_FIRST, name).index(name), name))
    first = next(name for name in channels if 2 * counts[name] > max(counts.values()))
    columns = {first: "image"} | {name: f"image_{name}" for name in channels if name != first}

    rows, facts = [], _participants(root)
    for (subject, session), files in scans.items():
        leading = [file for file in files if file.channel == first] or files[:1]
        for scan in leading:
            name = "_".join(filter(None, [subject, session, scan.words if len(leading) > 1 else ""]))
            cells = _cells(scan, files, regions.get((subject, session), []), columns, root)
            rows.append({"case": name, **cells, "patient": subject, "session": session or None})

    used = {cell for row in rows for cell in row.values()}
    reasons = (scans, "its visit has another scan of this kind"), (regions, "no one scan matches this mask")
    left_out = {
        file.path: reason
        for by_visit, reason in reasons
        for files in by_visit.values()
        for file in files
        if file.path not in used
    }
    order = ("case", *columns.values(), "mask", "labels", "patient", "session")
    filled = [name for name in order if any(row.get(name) for row in rows)]
    further = [name for name in next(iter(facts.values()), {}) if name not in order]
    return [
        {name: row.get(name) for name in filled}
        | {name: facts.get(row["patient"], {}).get(name) for name in further}
        for row in rows
    ], left_out


Visits = dict[tuple[str, str], list[_File]]


def _files_by_visit(root: Path) -> tuple[Visits, Visits]:
    """The raw scans, and the masks that lie beside them or in `derivatives`, by subject and session."""
    scans: Visits = defaultdict(list)
    regions: Visits = defaultdict(list)
    for folder in (*sorted(root.glob("sub-*")), root / "derivatives"):
        for path in files_under(folder):
            if not (named := re.fullmatch(r"(sub-[^_]+)_(?:(ses-[^_]+)_)?(.+)\.nii(\.gz)?", path.name)):
                continue
            words = named[3].lower()
            file = _File(path, dict(re.findall(r"([a-z]+)-([^_]+)", words)), words)
            visit = named[1], named[2] or next(filter(_is_session, path.relative_to(root).parts), "")
            if _NO_REGION.search(words) or file.entities.get("space", "orig") not in _OWN_SPACES:
                continue
            if path.parent.name in ("func", "dwi", "fmap", "perf"):
                continue
            if _REGION.search(re.sub(r"(acq|rec|ce)-[^_]+", "", words)):
                regions[visit].append(file)
            elif (
                folder.name != "derivatives"
                and path.parent.name in _KINDS
                and file.entities.get("part", "mag") == "mag"
            ):
                scans[visit].append(file)
    return scans, regions


def _is_session(folder: str) -> bool:
    return folder.startswith("ses-")


def _cells(scan: _File, scans: list[_File], regions: list[_File], columns: dict[str, str], root: Path) -> Row:
    """For each channel the file that is most like `scan`; a mask and labels only where there is no choice."""
    cells: Row = {}
    for file in sorted(scans, key=lambda file: (file is not scan, scan.differences(file))):
        cells.setdefault(columns[file.channel], file.path)
    used = [file for file in scans if file.path in cells.values()]
    by_role = defaultdict(list)
    for region in regions:
        drawn_on = next((file for file in used if file.channel in region.words.split("_")), scan)
        if not region.differences(drawn_on):
            by_role[_role(region, root)].append(region.path)
    return cells | {role: paths[0] for role, paths in by_role.items() if len(paths) == 1}


def _role(region: _File, root: Path) -> str:
    """A brain's mask says where to look. An outline of anything else is what should be found."""
    top, pipeline, *_ = region.path.relative_to(root).parts
    is_named_truth = (
        top == "derivatives" and not pipeline.startswith("sub-") and _TRUTH.search(pipeline.lower())
    )
    if not _BRAIN.search(region.words) and (_TRUTH.search(region.words) or is_named_truth):
        return "labels"
    return "mask"


def _participants(root: Path) -> dict[str, Row]:
    """The other cells of participants.tsv, by subject."""
    import pandas as pd

    path = root / "participants.tsv"
    if not path.is_file():
        return {}
    try:
        table = pd.read_csv(
            path,
            sep="\t",
            dtype={"participant_id": str},
            na_values=["n/a", ""],
            keep_default_na=False,
            index_col=False,
        )
        subjects = "sub-" + table.pop("participant_id").str.strip().str.removeprefix("sub-")
        return table.astype(object).where(table.notna(), None).set_axis(subjects).to_dict("index")
    except (KeyError, ValueError) as error:
        raise FileFormatError(
            f"{path.name} should be tab-separated UTF-8, with each participant_id once: {error}"
        ) from error

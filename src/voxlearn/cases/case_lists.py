"""Case lists: tables whose rows name an image and what belongs to it.

Importing this module does not import pandas, so a worker can load a `Case` without it.
"""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from voxlearn.images.image import Image
from voxlearn.images.labels import indices_disagree
from voxlearn.io.image_files import as_image, ending, starts_as_dicom, stored_palettes
from voxlearn.io.reading import Reading
from voxlearn.io.spreadsheets.formats import TableLike, is_table
from voxlearn.io.suv import SUV_FACTS
from voxlearn.runtime.errors import InputError, VoxlearnError
from voxlearn.runtime.folders import files_under
from voxlearn.runtime.messages import gather_messages, note, warn
from voxlearn.tables.origin import row_place, table_folder, table_name

if TYPE_CHECKING:
    import pandas as pd

_FILE_ENDING = re.compile(r"(\.ome)?\.[A-Za-z]\w{1,4}(\.gz)?$")
_SETTINGS = ("mask", "labels", "spacing", "series", "roi")
_PATH_WORDS = "s?[ _.-]?(path|file|file_?name)?s?"
# What other tools call a column of masks or labels, as in `MaskPath`. `lesion_mask` could be either.
_OTHER_NAMES = {
    "mask": re.compile(f"(mask|roi){_PATH_WORDS}"),
    "labels": re.compile(f"(label(map)?|seg|segmentation|gt|(ground_?)?truth){_PATH_WORDS}"),
}
_CARRIED = ("mask", "labels", "truth", "within", "reference_mask", "input_labels")
"""Columns of images whose meaning is documented, so that a job which has no use for one may pass it by."""
_NAMING_COLUMNS = ("case", "case_id", "id", "name")
_LONGEST_NAME = 100
_MOST_TRIED = 50
_FEW_VALUES = 32


class CaseImages(NamedTuple):
    """A case's images on the grid of its first channel."""

    scan: list[Image]
    mask: Image | None
    labels: Image | None


@dataclass(frozen=True)
class Case:
    """One row of a case list, with absolute paths."""

    name: str
    """Unique in its list, and safe as a file name."""
    images: tuple[Path, ...]
    """The channels: `image`, then each `image_<name>`."""
    channels: tuple[str, ...] = ("image",)
    """The column that each of `images` came from."""
    mask: Path | None = None
    labels: Path | None = None
    spacing: tuple[float, ...] | None = None
    series: str | None = None
    roi: str | None = None
    columns: Mapping[str, Any] = field(default_factory=dict)
    """The row's other cells, None where empty."""
    row: int = 0
    """The position in the table, from 0."""
    needs_spacing: bool = False
    """Other rows give a spacing, so that pixels of 1 mm would put this one on another scale."""
    by_colour: bool = False
    """The palettes of the list's masks differ, so that only a colour means the same in all."""
    problem: str | None = None
    """What is wrong with the row. It is raised on loading, so that the other cases still run."""
    inputs: Mapping[str, Path | None] = field(default_factory=dict)
    """Further files that a job reads for this case, by the job's keywords."""
    outputs: Mapping[str, Path] = field(default_factory=dict, compare=False)
    """The files that a job writes for it. They are no part of its key, so that a study can move."""

    @property
    def paths(self) -> list[Path]:
        """Every file or folder that the case reads."""
        return [path for path in (*self.images, self.mask, self.labels, *self.inputs.values()) if path]

    def bare(self, *kept: str) -> "Case":
        """Without its row's place and other cells, so that a change in those is not one of the case."""
        kept += SUV_FACTS
        columns = {name: cell for name, cell in self.columns.items() if name.lower() in kept}
        return replace(self, columns=columns, row=0)

    def reading(self, defaults: Reading = Reading()) -> Reading:
        """`defaults`, overridden by what the row says."""
        if self.problem:
            raise InputError(self.problem)
        if defaults.roi and self.roi and str(defaults.roi).casefold() != self.roi.casefold():
            warn(
                f"The list's column `roi` names {self.roi}, which was used instead of `roi={defaults.roi!r}`."
            )
        own: dict[str, Any] = {"spacing": self.spacing, "series": self.series, "roi": self.roi}
        if self.by_colour:
            own["by_colour"] = True
        for name, cell in self.columns.items():
            if name.lower() in SUV_FACTS and re.fullmatch(r"\d+(\.\d*)?", str(cell)):
                own[name.lower()] = float(cell)
        return replace(defaults, **{name: value for name, value in own.items() if value is not None})

    def scan(self, defaults: Reading = Reading()) -> list[Image]:
        """Read the channels onto the first one's grid."""
        scan = self.reading(defaults).scan(self.images)
        self.check_spacing(scan[0])
        return scan

    def check_spacing(self, image: Image) -> None:
        """Refuse to measure in 1 mm pixels a picture whose neighbours in the list have their spacing."""
        if self.needs_spacing and not image.space.scaled:
            raise InputError(
                f"{image.name} carries no pixel size, and its row's spacing is empty. Fill it in."
            )

    def load(self, defaults: Reading = Reading()) -> CaseImages:
        """Read the scan, and the mask and labels where the row names them."""
        reading, scan = self.reading(defaults), self.scan(defaults)
        mask, labels = (reading.labels(path, scan[0]) if path else None for path in (self.mask, self.labels))
        return CaseImages(scan, mask, labels)


def is_case_list(source: Any) -> bool:
    """Whether `source` is a table whose `image` column holds paths. A table's path is read to find out."""
    if not is_table(source):
        return False
    from voxlearn.io.spreadsheets.table_files import as_table
    from voxlearn.tables.columns import find_column

    table = as_table(source)
    column = find_column(table, "image")
    return column is not None and holds_paths(table, column)


def case_columns(table: "pd.DataFrame") -> list[str]:
    """The columns that say what to read and how. The others end up in `Case.columns`."""
    return [*_channel_columns(table), *_setting_columns(table).values()]


def calibration_columns(table: "pd.DataFrame") -> list[str]:
    """Those of a list of PET that serve the conversion to SUV. Elsewhere weight and height are clinical."""
    found = [name for name in table if name.lower() in SUV_FACTS]
    of_tracer = any(name.lower() not in ("weight_kg", "height_cm") for name in found)
    if (of_tracer and "image" in table) or any(name.startswith("pet_suv_") for name in table):
        return found
    return []


def names_regions(table: "pd.DataFrame") -> bool:
    """Whether the list has masks, labels or named structures, under whichever names."""
    return bool(_setting_columns(table).keys() & {"mask", "labels", "roi"})


def read_cases(
    source: TableLike, *, require: Sequence[str] = (), channel: Sequence[str] = (), all_channels: bool = True
) -> list[Case]:
    """Read a case list. `require` names those of "mask" and "labels" that the job cannot do without.

    `channel` chooses among the channels. Without that or `all_channels`, a row needs only the first.
    """
    from voxlearn.io.spreadsheets.table_files import as_table
    from voxlearn.tables.columns import find_column, missing_column

    table = as_table(source)
    channels, settings = _channel_columns(table), _setting_columns(table, require)
    for role in ("image", *require):
        if role not in settings and not find_column(table, role):
            raise missing_column(table, role, "a case list")
    if table.empty:
        raise InputError(f"{table_name(table)} lists no cases.")
    for role, name in settings.items():
        if name.strip().lower() != role:
            note(f"Column {name!r} was taken as `{role}`.")
    if channel:
        channels = [
            _find_channel(table, name) for name in ([channel] if isinstance(channel, str) else channel)
        ]
    needed = [*(channels if channel or all_channels else channels[:1]), *(settings[role] for role in require)]
    has_spacings = "spacing" in settings and bool(table[settings["spacing"]].notna().any())
    folder, cases = table_folder(table), []
    for position, row in enumerate(table.astype(object).where(table.notna(), None).to_dict("records")):
        problems = [f"column {name!r} is empty." for name in needed if row[name] is None]
        images = {name: path for name in channels if (path := _path(row.pop(name), folder))}
        given = {role: _text(row.pop(name)) for role, name in settings.items()}
        if (spacing := _spacing(given.get("spacing") or "")) is None and given.get("spacing"):
            problems.append(
                f"spacing {given['spacing']!r} should be one to three sizes in mm, such as 0.5 0.5 2."
            )
        case = Case(
            name="",
            images=tuple(images.values()),
            channels=tuple(images or channels),
            mask=_path(given.get("mask"), folder),
            labels=_path(given.get("labels"), folder),
            spacing=spacing,
            series=given.get("series"),
            roi=given.get("roi"),
            columns=row,
            row=position,
            needs_spacing=has_spacings and spacing is None,
            problem=f"{table_name(table)}, {row_place(table, position)}: {problems[0]}" if problems else None,
        )
        cases.append(case)
    by_colour = _palettes_differ(case.mask for case in cases) or _palettes_differ(
        case.labels for case in cases
    )
    if by_colour:
        note("The masks' palettes differ, so their regions are numbered by colour.")
    return [
        replace(case, name=name, by_colour=by_colour) for case, name in zip(cases, _names(cases), strict=True)
    ]


def column_paths(table: "pd.DataFrame", column: str, purpose: str) -> list[Path | None]:
    """The files that any column of a case list names."""
    from voxlearn.tables.columns import require_column

    cells, folder = table[require_column(table, column, purpose)], table_folder(table)
    return [_path(cell, folder) for cell in cells.astype(object).where(cells.notna(), None)]


def holds_paths(table: "pd.DataFrame", name: str) -> bool:
    """Tell a column of files from `image_quality`, `image_date` or a `labels` column of diagnoses."""
    folder = table_folder(table)
    paths = filter(None, (_path(cell, folder) for cell in table[name].dropna().head(_MOST_TRIED)))
    return any(_FILE_ENDING.search(path.name) or os.path.isdir(path) or _is_dicom(path) for path in paths)  # noqa: PTH112


def refuse_unused_images(table: "pd.DataFrame", cases: Sequence[Case]) -> None:
    """Stop if a column names images that the cases do not read: it may hold the masks that were meant."""
    read = {path for case in cases for path in case.paths}
    names, folders = {path.name for path in read}, {folder for path in read for folder in path.parents}
    for column in table:
        role = column.strip().lower()
        if role in _CARRIED or role.startswith(("image_", "unused_")) or role == "image":
            continue
        # Ids are often the names of the scans' own files or folders.
        paths = [path for path in _image_files(table, column) if path not in read and path not in folders]
        if not any(path.name not in names or os.path.lexists(path) for path in paths):
            continue
        if any(case.mask for case in cases) and holds_outlines(paths[0]):  # such as a second reader's
            note(f"The masks were used, and not the further outlines in column {column!r}.")
            continue
        raise InputError(
            f"Column {column!r} of {table_name(table)} names images that would go unused. Call it `mask` "
            f"if it outlines where to look, `labels` if it holds the true regions, `image_{column}` "
            f"if it is a further channel, or `unused_{column}` to pass it by."
        )


def looks_like_labels(image: Image) -> bool:
    """Labels take few values, or are mostly equal to their neighbours."""
    data = image.channels()[0].data
    if len(np.unique(data)) <= _FEW_VALUES:
        return True
    return bool((data[1:] == data[:-1])[data[1:] != 0].mean() > 0.7)


def _palettes_differ(paths: Iterable[Path | None]) -> bool:
    """Programs that shrink a picture give each file a palette of its own."""
    palettes = stored_palettes(set(filter(None, paths)))
    if len(set(palettes.values())) < 2:
        return False
    found = []
    for path in palettes:
        with suppress(VoxlearnError, OSError), gather_messages(private=True):  # its own case will fail
            found.append(as_image(path).provenance)
    return indices_disagree(found)


def holds_outlines(path: Path) -> bool:
    """Whether a file can be read, and looks like labels."""
    with suppress(VoxlearnError), gather_messages(private=True):
        return looks_like_labels(as_image(path))
    return False


def _image_files(table: "pd.DataFrame", column: str) -> list[Path]:
    """Those of a column's first cells that name an image, by its ending or as DICOM."""
    if table[column].dtype.kind != "O":
        return []
    folder = table_folder(table)
    cells = [cell for cell in table[column].dropna().head(_MOST_TRIED) if _is_text(cell) or _is_image(cell)]
    paths = filter(None, (_path(cell, folder) for cell in cells))
    return [path for path in paths if ending(path) or _is_dicom(path)]


def _is_dicom(path: Path) -> bool:
    """Whether this file, or one of the first in this folder, starts as DICOM does."""
    with suppress(OSError, ValueError):
        return any(map(starts_as_dicom, islice(files_under(path), _MOST_TRIED) if path.is_dir() else [path]))
    return False


def _is_text(cell: Any) -> bool:
    return isinstance(cell, str | os.PathLike)


def _is_image(cell: Any) -> bool:
    """An array, or an image of voxlearn, nibabel or SimpleITK."""
    return len(getattr(cell, "shape", ())) > 1 or hasattr(cell, "GetSpacing")


def _channel_columns(table: "pd.DataFrame") -> list[str]:
    from voxlearn.tables.columns import find_column

    further = [name for name in table if name.lower().startswith("image_") and holds_paths(table, name)]
    return [name for name in (find_column(table, "image"), *further) if name]


def _find_channel(table: "pd.DataFrame", name: str) -> str:
    """The column called `name` or `image_<name>`, or else the one with that word in its files' names."""
    columns, wanted = _channel_columns(table), name.lower()
    found = [
        column for column in columns if wanted in (column.lower(), column.lower().removeprefix("image_"))
    ]
    word = re.compile(rf"(?i)(?<![a-z0-9]){re.escape(name)}w?(?![a-z0-9])[^/\\]*$")
    found = found or [column for column in columns if all(map(word.search, map(str, table[column].dropna())))]
    if len(found) != 1:
        raise InputError(
            f"{table_name(table)} has no one channel {name!r}. Give `channel=` some of: {', '.join(columns)}."
        )
    return found[0]


def _setting_columns(table: "pd.DataFrame", require: Sequence[str] = ()) -> dict[str, str]:
    """The table's name for each setting that it has. Other tools write `Mask` for `mask`."""
    from voxlearn.tables.columns import find_columns

    settings = {
        role: name for role, name in zip(_SETTINGS, find_columns(table, _SETTINGS), strict=True) if name
    }
    if "labels" in settings and "labels" not in require and not holds_paths(table, settings["labels"]):
        del settings["labels"]
    if "roi" in settings and _image_files(table, settings["roi"]):
        del settings["roi"]
    for role, spelling in _OTHER_NAMES.items():
        if role in require or not settings.keys() & {role, "mask"}:
            named = [name for name in table if spelling.fullmatch(name.strip().lower())]
            named = [name for name in named if _image_files(table, name)]
            if role not in settings and len(named) == 1:
                settings[role] = named[0]
    return settings


def _text(cell: Any) -> str | None:
    if _is_image(cell):
        raise InputError(
            f"A case list names files, but this one holds a {type(cell).__name__}. Save each image, as with "
            "vl.write_image, and list its path; or call the job on each image in turn."
        )
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    return None if cell is None else str(cell).strip() or None


def _path(cell: Any, folder: Path) -> Path | None:
    text = _text(cell)
    if text is None:
        return None
    text = os.path.expanduser(text.strip('"').replace("\\", "/"))  # noqa: PTH111 (never raises)
    decomposed = unicodedata.normalize("NFD", text)  # as files from a Mac are named
    return folder / (decomposed if decomposed != text and os.path.lexists(folder / decomposed) else text)


def _spacing(text: str) -> tuple[float, ...] | None:
    """Read `0.5`, `0.5 0.5 2`, `0,5 x 0,5 x 2 mm` or `(0.5, 0.5, 2)`. Anything else gives None."""
    text = text.lower().replace("mm", " ").strip("()[] ")
    parts = re.split(r",\s+|[\s;x×*\\]+", text)
    if "." in text or (len(parts) == 1 and text.count(",") > 1):
        parts = [part for piece in parts for part in piece.split(",")]
    try:
        sizes = tuple(float(part.replace(",", ".")) for part in parts if part)
    except ValueError:
        return None
    return sizes if 1 <= len(sizes) <= 3 and all(0 < size < float("inf") for size in sizes) else None


def _names(cases: list[Case]) -> list[str]:
    """The first way of naming that tells all cases apart, even on a disk that ignores capitals."""
    for candidates in _namings(cases):
        names = [_safe(name) or f"row{case.row + 1}" for name, case in zip(candidates, cases, strict=True)]
        if len({name.casefold() for name in names}) == len(names):
            break
    return names


def _namings(cases: list[Case]) -> Iterator[list[str]]:
    cells = [{name.lower(): _text(cell) or "" for name, cell in case.columns.items()} for case in cases]
    yield from ([row[name] for row in cells] for name in _NAMING_COLUMNS if name in cells[0])
    images = [case.images[0] if case.images else None for case in cases]
    stems = [_tail(image, 1) for image in images]
    yield stems
    if "patient" in cells[0]:
        yield [row["patient"] for row in cells]
    yield from ([_tail(image, depth) for image in images] for depth in (2, 3, 4))
    yield [f"{stem}_{_tail(case.mask, 1)}" for stem, case in zip(stems, cases, strict=True)]
    yield [f"{stem}_{case.roi or case.series or ''}" for stem, case in zip(stems, cases, strict=True)]
    yield [f"{stem[: _LONGEST_NAME - 10]}_{case.row + 1}" for stem, case in zip(stems, cases, strict=True)]


def _tail(path: Path | None, depth: int) -> str:
    """The last parts of a path, without the file's ending."""
    return _FILE_ENDING.sub("", "/".join(path.parts[-depth:])) if path else ""


def _safe(name: str) -> str:
    name = re.sub(r"[^\w.-]+", "_", name).strip("._-").encode()[:_LONGEST_NAME].decode(errors="ignore")
    return f"_{name}" if re.fullmatch(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?", name) else name

"""Which files a job on a case list writes."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from voxlearn.cohort.result import Cohort
from voxlearn.cohort.task import LABELS, OUTPUTS
from voxlearn.images.files import check_replaceable, check_writable_format, ending, is_zarr
from voxlearn.runtime.errors import OutputError
from voxlearn.runtime.outputs import check_outputs, replacing
from voxlearn.runtime.results import Row
from voxlearn.runtime.resuming import RECORDS
from voxlearn.tables.cases import Case, column_paths
from voxlearn.tables.formats import is_table

if TYPE_CHECKING:
    import pandas as pd

RESULTS = "results.csv"
_CLAIMS = Path(RECORDS, "outputs.txt")
_PICTURES = (".png", ".jpg", ".jpeg", ".bmp")
_KEPT_FORMATS = {".zarr": ".ome.zarr", ".tif": ".tif", ".tiff": ".tif", ".npy": ".npy"}


def case_outputs(
    job: str, case: Case, folders: Mapping[str, Path], file_format: str | None
) -> dict[str, Path]:
    """FOLDER/CASE.ENDING for the main output, and FOLDER/CASE_PART.ENDING for the others."""
    return {
        part: folder
        / f"{case.name}{f'_{part}' * (part != OUTPUTS[job][0])}{_ending(part, case, file_format)}"
        for part, folder in folders.items()
    }


def check_folders(folders: Iterable[Path], file_format: str | None) -> None:
    for folder in folders:
        if folder.is_file() or ending(folder) or is_table(folder):
            raise OutputError(
                f"With a case list, outputs are folders that get a file for each case, and {folder.name} "
                "names a file. For another format, add --format."
            )
        check_outputs([folder / RESULTS])
    if file_format:
        check_writable_format(f"case.{file_format.lstrip('.')}")


def check_apart(outputs: Sequence[Path], inputs: Iterable[Path]) -> None:
    """As `check_outputs`, in a time that does not grow with the product of their numbers."""
    sources = {_identity(path): path for path in inputs}
    stores = {parent for path in sources.values() for parent in path.parents if ending(parent) == ".zarr"}
    named: set[str] = set()
    for output in outputs:
        if (identity := _identity(output)) and identity in sources:
            check_outputs([output], [sources[identity]])
        if ending(output) == ".zarr":
            check_replaceable(output, stores)
        if (name := os.path.normpath(output).casefold()) in named:
            raise OutputError(f"{output} is named for two outputs. Give each kind a folder of its own.")
        named.add(name)


def claim(outputs: Sequence[Path], listed: Iterable[Path]) -> None:
    """Record these names as outputs. Beside the `listed` files, one that is taken may be the user's own."""
    homes = {_identity(folder) for folder in {path.parent for path in listed}}
    claims = {}
    for folder in {path.parent for path in outputs}:
        record = folder / _CLAIMS
        earlier = set(record.read_text("utf-8", "replace").splitlines() if record.is_file() else ())
        new = {path.name for path in outputs if path.parent == folder} - earlier
        if _identity(folder) in homes and (taken := [name for name in new if (folder / name).exists()]):
            raise OutputError(
                f"{folder / min(taken)} would be lost: it lies among the study's own files, and no earlier "
                "run is known to have written it. Choose another folder for the output."
            )
        if new:
            claims[record] = earlier | new
    for record, names in claims.items():
        with replacing(record) as temporary:
            temporary.write_text("\n".join(sorted(names)), "utf-8")


def with_other_files(cases: Sequence[Case], table: "pd.DataFrame") -> list[Case]:
    """The images that the list's other columns name become paths, which hold in another folder too."""
    columns = {
        column: column_paths(table, column, "")
        for column in cases[0].columns
        if any(isinstance(cell, str) and ending(cell.strip()) for cell in table[column])
    }

    def files(case: Case) -> dict[str, Path]:
        named = {column: path for column, paths in columns.items() if (path := paths[case.row])}
        return {name: path for name, path in named.items() if path not in case.images and _identity(path)}

    return [replace(case, columns={**case.columns, **files(case)}) for case in cases]


def results_rows(
    result: Cohort,
    cases: Sequence[Case],
    outputs: Sequence[Path],
    warnings: Mapping[str, Sequence[str]],
    *,
    scored: bool,
) -> list[Row]:
    """A case list of the outputs, for the next command, with each case's measures or cause of failure."""
    blank = dict.fromkeys(name for row in result.measures.values() for name in row)
    renamed = any(str(case.columns.get("case", case.name)) != case.name for case in cases)
    rows = []
    for case, output in zip(cases, outputs, strict=True):
        others = {name: str(cell) if isinstance(cell, Path) else cell for name, cell in case.columns.items()}
        if renamed:  # ids that are repeated, or unfit for a file's name
            others.setdefault("case_id", others["case"])
        written = None if case.name in result.failures else output.name
        row: Row = {"case": case.name, **dict(zip(case.channels, map(str, case.images), strict=False))}
        mask, labels = (path and str(path) for path in (case.mask, case.labels))
        if result.job == "denoise":
            row |= {case.channels[0]: written, "mask": mask, "labels": labels}
        else:  # under another name, since `features` would measure a mask rather than the labels
            truth = labels if scored else others.get("truth", labels)
            row |= {"labels": written, "within": mask, "truth": truth, "series": case.series}
        row |= {"spacing": case.spacing and " ".join(map(str, case.spacing)), "roi": case.roi}
        row = {name: cell for name, cell in row.items() if cell is not None}
        for name, cell in others.items():
            if name not in row and name != "labels":
                row[f"input_{name}" if name in blank else name] = cell
        row |= blank | result.measures.get(case.name, {})
        remarks = {"outlier": result.flag(case.name), "warnings": " ".join(warnings.get(case.name, ()))}
        rows.append(row | remarks | {"failure": result.failures.get(case.name, "")})
    return rows


def _ending(part: str, case: Case, file_format: str | None) -> str:
    """Pictures, stacks and arrays keep their kind of format. All that has a position becomes NIfTI."""
    if part == "table":
        return ".csv"
    if file_format:
        return f".{file_format.lstrip('.')}"
    own = ending(case.images[0]) if case.images else ""
    if own in _PICTURES:
        return ".png" if part in LABELS else ".tif"
    return _KEPT_FORMATS.get(
        ".zarr" if not own and case.images and is_zarr(case.images[0]) else own, ".nii.gz"
    )


def _identity(path: Path) -> tuple[int, int] | None:
    with suppress(OSError, ValueError):
        status = path.stat()
        return status.st_dev, status.st_ino
    return None

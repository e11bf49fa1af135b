"""Which files a job on a case list writes."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from voxlearn.cohort.result import Cohort
from voxlearn.cohort.task import LABELS, OUTPUTS
from voxlearn.images.files import check_replaceable, check_writable_format, ending, is_zarr
from voxlearn.runtime.errors import OutputError
from voxlearn.runtime.outputs import check_outputs
from voxlearn.runtime.results import Row
from voxlearn.tables.cases import Case
from voxlearn.tables.formats import is_table

RESULTS = "results.csv"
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


def results_rows(
    result: Cohort, cases: Sequence[Case], outputs: Sequence[Path], warnings: Mapping[str, Sequence[str]]
) -> list[Row]:
    """A case list of the outputs, for the next command, with each case's measures or cause of failure."""
    blank = dict.fromkeys(name for row in result.measures.values() for name in row)
    rows = []
    for case, output in zip(cases, outputs, strict=True):
        written = None if case.name in result.failures else output.name
        row: Row = {"case": case.name, **dict(zip(case.channels, map(str, case.images), strict=False))}
        mask, labels = (path and str(path) for path in (case.mask, case.labels))
        if result.job == "denoise":
            row |= {case.channels[0]: written, "mask": mask, "labels": labels}
        else:  # under another name, since `features` would measure a mask rather than the labels
            row |= {"labels": written, "within": mask, "truth": labels, "series": case.series}
        row |= {"spacing": case.spacing and " ".join(map(str, case.spacing)), "roi": case.roi}
        row = {name: cell for name, cell in row.items() if cell is not None}
        row |= {name: cell for name, cell in case.columns.items() if name not in row and name != "labels"}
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

"""Where a job on a case list writes, and the checks that it replaces none of the user's files."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from voxlearn.batch.task import LABELS, OUTPUTS
from voxlearn.cases.case_lists import Case
from voxlearn.cases.checkpoints import RECORDS
from voxlearn.io.image_files import check_replaceable, check_writable_format, ending, is_zarr
from voxlearn.io.spreadsheets.formats import check_table_output, is_table
from voxlearn.runtime.errors import OutputError
from voxlearn.runtime.folders import remove_unfinished
from voxlearn.runtime.outputs import check_outputs, replacing

_RESULTS, _EARLIER_RESULTS = "results.csv", "results.earlier.csv"
_CLAIMS = Path(RECORDS, "outputs.txt")
_PICTURES = (".png", ".jpg", ".jpeg", ".bmp")
_KEPT_FORMATS = {".zarr": ".ome.zarr", ".tif": ".tif", ".tiff": ".tif", ".npy": ".npy"}


@dataclass(frozen=True)
class Destination:
    """A folder for each part of the job's result; or for `compare`, at most one table."""

    job: str
    targets: Mapping[str, Path]
    file_format: str | None

    @property
    def folders(self) -> Mapping[str, Path]:
        return {} if self.job == "compare" else self.targets

    @property
    def main(self) -> Path | None:
        """The output beside which finished cases are kept."""
        return next(iter(self.targets.values()), None)

    @property
    def table(self) -> Path | None:
        """The table of all cases."""
        return self.main / _RESULTS if self.main and self.folders else self.main

    @property
    def earlier_table(self) -> Path | None:
        """Where the last run's results.csv waits, so that it neither passes for this run's nor is lost."""
        return self.main / _EARLIER_RESULTS if self.main and self.folders else None

    def files(self, case: Case) -> dict[str, Path]:
        """FOLDER/CASE.ENDING for the main output, and FOLDER/CASE_PART.ENDING for the others."""
        files = {}
        for part, folder in self.folders.items():
            stem = case.name if part == OUTPUTS[self.job][0] else f"{case.name}_{part}"
            files[part] = folder / (stem + self._ending(part, case))
        return files

    def prepare(self, cases: Sequence[Case], shared: Iterable[Path]) -> None:
        """Refuse outputs that cannot be written or would replace an input, and set old results aside."""
        if self.table is None:
            return
        for folder in self.folders.values():
            if folder.is_file() or ending(folder) or is_table(folder):
                raise OutputError(
                    f"With a case list, outputs are folders that get a file for each case, and {folder.name} "
                    "names a file. For another format, add --format."
                )
            check_outputs([folder / _RESULTS])
        if self.file_format:
            check_writable_format(f"case.{self.file_format.lstrip('.')}")
        check_table_output(self.table)
        check_outputs([self.table])
        tables = filter(None, [self.table, self.earlier_table])
        outputs = [*tables, *(path for case in cases for path in self.files(case).values())]
        inputs = [*shared, *(path for case in cases for path in case.paths)]
        _check_apart(outputs, inputs)
        if self.earlier_table:
            others = [cell for case in cases for cell in case.columns.values() if isinstance(cell, Path)]
            _claim(outputs, [*inputs, *others])
            if self.table.exists():
                self.table.replace(self.earlier_table)

    def tidy(self, cases: Sequence[Case]) -> None:
        """Once results.csv is written, delete the earlier one and the temporary files of any killed run."""
        written = [path.name for case in cases for path in self.files(case).values()]
        for folder in set(self.folders.values()):
            remove_unfinished(folder, [_RESULTS, *written])
        if self.earlier_table:
            self.earlier_table.unlink(missing_ok=True)

    def _ending(self, part: str, case: Case) -> str:
        """Pictures, stacks and arrays keep their kind of format. All that has a position becomes NIfTI."""
        if part == "table":
            return ".csv"
        if self.file_format:
            return f".{self.file_format.lstrip('.')}"
        if not case.images:
            return ".nii.gz"
        own = ending(case.images[0]) or (".zarr" if is_zarr(case.images[0]) else "")
        if own in _PICTURES:
            return ".png" if part in LABELS else ".tif"
        return _KEPT_FORMATS.get(own, ".nii.gz")


def _check_apart(outputs: Sequence[Path], inputs: Iterable[Path]) -> None:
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


def _claim(outputs: Sequence[Path], study: Iterable[Path]) -> None:
    """Record the outputs' names. In a folder with files of the `study`, only recorded ones are replaced."""
    homes = {_identity(folder) for folder in {path.parent for path in study}}
    by_folder = defaultdict(set)
    for path in outputs:
        by_folder[path.parent].add(path.name)
    for folder, names in by_folder.items():
        record = folder / _CLAIMS
        earlier = set(record.read_text("utf-8", "replace").splitlines() if record.is_file() else ())
        if _identity(folder) in homes and (taken := [n for n in names - earlier if (folder / n).exists()]):
            raise OutputError(
                f"{folder / min(taken)} would be lost: it lies among the study's own files, and no earlier "
                "run is known to have written it. Choose another folder for the output."
            )
        names |= earlier
    for folder, names in by_folder.items():
        with replacing(folder / _CLAIMS) as temporary:
            temporary.write_text("\n".join(sorted(names)), "utf-8")


def _identity(path: Path) -> tuple[int, int] | None:
    with suppress(OSError, ValueError):
        status = path.stat()
        return status.st_dev, status.st_ino
    return None

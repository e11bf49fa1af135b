"""Writing into a folder, where a job replaces only what it wrote itself and nobody has changed since.

The folder keeps a record of each output: the job, and a digest of the content. An output is written aside and
recorded before it takes its name, so a run that is killed leaves no file without a record.
"""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout

from voxlearn.cases.checkpoints import RECORDS, content_digest
from voxlearn.runtime.errors import OutputError
from voxlearn.runtime.outputs import file_identity, move_folder, remove_unfinished, replacing

CHANGED = "was changed after it was written"
FOREIGN = "is not on record as this job's output"
WAY_OUT = "Choose another folder, or add `overwrite=True`."


@dataclass(frozen=True)
class FolderWriter:
    """One job's right to the files in its output folders. It can be sent to another process."""

    job: str
    overwrite: bool = field(default=False, compare=False)

    def obstacle(self, path: Path) -> str | None:
        """Why the file at `path` must be kept: `CHANGED` or `FOREIGN`. None if it may be written."""
        if self.overwrite or not os.path.lexists(path):
            return None
        with suppress(OSError, ValueError, KeyError, TypeError):  # no record, or a damaged one
            record = json.loads(_record_of(path).read_bytes())
            if record["job"] == self.job:
                return None if content_digest(path) in record["digests"] else CHANGED
        return FOREIGN

    def check(self, paths: Iterable[Path]) -> None:
        """Refuse to go on if any of these files must be kept."""
        for path in paths:
            if obstacle := self.obstacle(path):
                raise OutputError(f"{path} would be lost: it {obstacle}. {WAY_OUT}")

    @contextmanager
    def writing(self, paths: Iterable[Path]) -> Iterator[dict[Path, Path]]:
        """Yield the place at which to write each file. They take their names if the block succeeds."""
        drafts = {path: path.parent / RECORDS / "new" / path.name for path in paths}
        yield drafts
        self.check(drafts)  # somebody may have been at work meanwhile
        for path, draft in drafts.items():
            self.move(draft, path)

    def move(self, source: Path, path: Path) -> None:
        """Give a finished file or Zarr folder the name `path`."""
        digest = content_digest(source)
        is_replaced = os.path.lexists(path)
        self.record(path, digest, *[content_digest(path)] * is_replaced)
        if source.is_dir():
            move_folder(source, path)
        else:
            source.replace(path)
        if is_replaced:
            self.record(path, digest)

    def record(self, path: Path, *digests: str | None) -> None:
        """Note that the job wrote this file: as it is now, or with any of these digests."""
        record = {"job": self.job, "digests": digests or [content_digest(path)]}
        with replacing(_record_of(path)) as temporary:
            temporary.write_text(json.dumps(record), "utf-8")

    def remove(self, path: Path) -> None:
        path.unlink(missing_ok=True)
        _record_of(path).unlink(missing_ok=True)


def _record_of(path: Path) -> Path:
    return path.parent / RECORDS / "written" / f"{path.name}.json"


@contextmanager
def holding(folders: Iterable[Path]) -> Iterator[None]:
    """Keep other runs out of these folders, and then clear away what killed runs and workers left."""
    records = [folder / RECORDS for folder in folders]
    for folder in records:
        folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        for folder in {file_identity(folder): folder for folder in records}.values():
            try:
                with suppress(NotImplementedError):  # some clusters' disks have no locks
                    stack.enter_context(FileLock(folder / "lock", timeout=0))
            except Timeout:
                raise OutputError(
                    f"Another run is writing to {folder.parent}. Wait for it, or choose another folder."
                ) from None
        yield
        for folder in records:
            remove_unfinished(folder / "new")
            remove_unfinished(folder / "written")

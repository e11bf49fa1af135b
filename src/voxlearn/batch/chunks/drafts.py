"""The hidden folders in which a run by chunk builds its outputs.

A folder is named by a key of the inputs and settings, so only the same run can go on with what is in it.
"""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from voxlearn.cases.runner import ClusterError
from voxlearn.runtime.folders import remove_unfinished


def draft_folder(output: Path) -> Path:
    return output.with_name(f".{output.name}.parts")


def discard_drafts(output: Path, *, unless_key: str | None = None) -> None:
    """Delete what an interrupted run left beside an output."""
    if (folder := draft_folder(output)).exists():
        # A .nii.gz is first written as a .nii.
        remove_unfinished(output.parent, [output.name, output.name.removesuffix(".gz")])
        if not (unless_key and (folder / unless_key).exists()):
            shutil.rmtree(folder, ignore_errors=True)


class Drafts:
    """The folders of one run. They outlast it only if it is interrupted or loses its cluster."""

    def __init__(self, outputs: Mapping[str, Path], key: str) -> None:
        self.outputs, self._key = outputs, key
        self.images = {part: draft_folder(path) / key / "draft" for part, path in outputs.items()}
        self.main = next(iter(self.images.values())).parent

    def __enter__(self) -> Self:
        for path in self.outputs.values():
            discard_drafts(path, unless_key=self._key)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if not isinstance(error, KeyboardInterrupt | SystemExit | ClusterError):
            for path in self.outputs.values():
                discard_drafts(path)

"""One job on one scan, from its files to its outputs. Every command on images comes through here."""

import inspect
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any, Self

import numpy as np

from voxlearn.batch.chunks.drafts import discard_drafts
from voxlearn.batch.route import runs_by_chunk
from voxlearn.cases.case_lists import Case
from voxlearn.cases.runner import Executor, as_runner
from voxlearn.images.image import Image
from voxlearn.io.image_files import ImageLike, check_replaceable, check_writable_format, ending, write_image
from voxlearn.io.reading import Reading
from voxlearn.io.spreadsheets.formats import check_table_output
from voxlearn.runtime.checks import check_choice
from voxlearn.runtime.errors import InputError, OutputError
from voxlearn.runtime.outputs import PathLike
from voxlearn.runtime.results import Result

OUTPUTS = {
    "segment": ("labels", "probabilities", "uncertainty", "corrected"),
    "supervoxels": ("labels", "mean", "table"),
    "anomalies": ("mask", "scores", "table"),
    "denoise": ("image",),
    "compare": ("table",),
}
"""The parts of each job's result that can be written, the main one first."""
LABELS = ("labels", "mask")
"""The parts that hold labels."""

Job = str | Callable[..., Result]


@dataclass(frozen=True)
class Task:
    """A job with its settings. It can be sent to another process."""

    job: str
    options: Mapping[str, Any]
    reading: Reading = Reading()
    mask: ImageLike | None = None
    """Used instead of each case's own."""
    by_chunk: bool = False
    """Go by chunk even if the image fits in memory."""

    @classmethod
    def checked(
        cls, job: Job, options: Mapping[str, Any], reading: Reading, mask: ImageLike | None, by_chunk: bool
    ) -> Self:
        """A task for long work: its options are checked now, and its files named in full for the workers."""
        name = str(getattr(job, "__name__", job))
        if name.endswith("features"):
            raise InputError('To measure a case list, call vl.extract_features("cases.csv").')
        check_choice("job", name, OUTPUTS)
        options = _full_options(name, {**options, "model": _absolute(options.get("model"))})
        return cls(name, options, reading, _absolute(mask), by_chunk)

    @property
    def shared_files(self) -> list[Path]:
        """The files that every case reads: any mask and model."""
        sources = map(_absolute, (self.mask, self.options.get("model")))
        return [source for source in sources if isinstance(source, Path)]

    def run(self, case: Case, outputs: Mapping[str, Path], client: Executor | None = None) -> Any:
        """Read the case, do the job and write `outputs`. The case's labels are the truth to score against."""
        check_formats(outputs, [*case.paths, *self.shared_files])
        case, reading = self._in_model_order(case), case.reading(self.reading)
        mask = case.mask if self.mask is None else self.mask
        if runs_by_chunk(self, case, outputs, has_client=as_runner(client).client is not None):
            from voxlearn.batch.chunks.run import run_chunked

            return run_chunked(replace(self, mask=mask, reading=reading), case.images, outputs, client)
        scan = case.scan(self.reading)
        for path in (path for part, path in outputs.items() if part != "table"):
            check_writable_format(path, like=scan[0])
        options = {**self.options, "mask": reading.mask(mask, scan[0])}
        if case.labels:
            options["truth"] = reading.labels(case.labels, scan[0])
        result = _function(self.job)(scan[0] if self.job in ("denoise", "compare") else scan, **options)
        contents = {part: getattr(result, part) for part in outputs}  # if one fails, nothing is written
        for part, path in outputs.items():
            write_part(part, contents[part], path, scan[0])
            discard_drafts(path)
        return result

    def _in_model_order(self, case: Case) -> Case:
        """A list's channels are matched with those that taught a model by the names of their columns."""
        if self.options.get("model") is None or len(case.channels) < 2 or case.problem:
            return case
        from voxlearn.segmentation.voxel_model import as_voxel_model

        taught = tuple(as_voxel_model(self.options["model"]).recipe.channels)
        if sorted(taught) != sorted(case.channels):
            return case
        return replace(case, images=tuple(case.images[case.channels.index(name)] for name in taught))


def named_outputs(job: str, output: PathLike | Mapping[str, PathLike | None] | None) -> dict[str, Path]:
    """The outputs that are asked for, the main one first. A lone path is for that one."""
    main = OUTPUTS[job][0]
    given = output if isinstance(output, Mapping) else {main: output}
    for part in given:
        check_choice(f"An output of {job}", part, OUTPUTS[job])
    if job != "compare" and not given.get(main):
        raise InputError(f"Name an output for the {main}.")
    return {part: Path(path).absolute() for part in OUTPUTS[job] if (path := given.get(part))}


def check_formats(outputs: Mapping[str, Path], inputs: list[Path]) -> None:
    """Refuse an unknown format, and a Zarr output whose folder holds an input or another output."""
    for part, path in outputs.items():
        if part == "table":
            check_table_output(path)
            continue
        check_writable_format(path)
        if ending(path) == ".zarr":
            check_replaceable(path, inputs)
            if lost := next((other for other in outputs.values() if path in other.parents), None):
                raise OutputError(
                    f"{lost.name} would be lost when {path.name} is written. Put it beside that."
                )


def write_part(part: str, content: Any, path: Path, scan: Image) -> None:
    if part == "table":
        from voxlearn.io.spreadsheets.table_files import write_table

        write_table(content, path)
        return
    if part in LABELS:
        content = content.with_data(content.data, replace(content.provenance, labels=True))
    elif part in ("image", "mean") and ending(path) == ".png" and scan.data.dtype.kind != "f":
        content = content.with_data(np.rint(content.data), content.provenance)  # PNG holds whole numbers
    write_image(content, path)


def _function(job: str) -> Callable[..., Result]:
    package = "processing" if job == "denoise" else "segmentation"
    return getattr(import_module(f"voxlearn.{package}.{job}"), job)


def _absolute(source: Any) -> Any:
    """The full path, if `source` names a file."""
    return Path(source).absolute() if isinstance(source, str | os.PathLike) and source != "none" else source


def _full_options(job: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options with their defaults and in one order, checked as far as can be without an image."""
    parameters = inspect.signature(_function(job)).parameters.values()
    defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
    defaults = {name: value for name, value in defaults.items() if name not in ("options", "reading")}
    full = defaults | {name: value for name, value in sorted(options.items()) if value is not None}
    others = {name: value for name, value in full.items() if name not in defaults}
    if job != "segment" and others:
        raise InputError(f"{job} has no option {min(others)}. It has: {', '.join(defaults)}.")
    if full.get("model") is not None:
        from voxlearn.segmentation.voxel_model import as_voxel_model

        as_voxel_model(full["model"])
    elif job == "segment":
        from voxlearn.segmentation.methods.choices import SegmentOptions, wanted_classes

        SegmentOptions(**others).for_method(full["method"] or "tissue")
        wanted_classes(full["classes"], full["names"], SegmentOptions(**others))
    return {name: value for name, value in full.items() if value is not None}

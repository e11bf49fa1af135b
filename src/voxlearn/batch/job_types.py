"""How a job on images declares what it reads, what it writes and what is kept of each case."""

import inspect
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from voxlearn.cases.case_lists import Case, read_cases
from voxlearn.images.image import Image
from voxlearn.io.image_files import (
    PICTURE_ENDINGS,
    as_image,
    check_writable_format,
    ending,
    is_zarr,
    write_image,
)
from voxlearn.io.spreadsheets.formats import check_table_output
from voxlearn.runtime.checks import check_choice
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.formatting import listed
from voxlearn.runtime.messages import private_name, warn
from voxlearn.runtime.options import grouped
from voxlearn.runtime.outputs import PathLike
from voxlearn.runtime.results import Result, Row

if TYPE_CHECKING:
    import pandas as pd

Options = Mapping[str, Any]
"""The keywords of a job's function."""
OutputsLike = PathLike | Mapping[str, PathLike | None] | None
"""Paths by the outputs' names, or one for the main output."""

_KEPT_FORMATS = {".zarr": ".ome.zarr", ".tif": ".tif", ".tiff": ".tif", ".npy": ".npy"}


@dataclass(frozen=True)
class Output:
    """An image of a job's result that can be written. Other kinds of file override its methods."""

    name: str
    """The attribute of the result."""
    help: str
    labels: bool = False
    intensities: bool = False
    """Its values are in the scan's units, so those of a picture can be rounded to fit a PNG."""

    def for_options(self, options: Options) -> "Output":
        """This output, if the job's options bear on its format."""
        return self

    def check(self, path: Path, scan: Image | None = None) -> None:
        """Refuse, before the work, a name whose format could not be written."""
        check_writable_format(path, like=scan)

    def ending(self, case: Case, file_format: str | None) -> str:
        """Pictures, stacks and arrays keep their kind of format. All that has a position becomes NIfTI."""
        if file_format:
            return f".{file_format.lstrip('.')}"
        if not case.images:
            return ".nii.gz"
        if ending(case.images[0]) in PICTURE_ENDINGS:
            return ".png" if self.labels else ".tif"
        if is_zarr(case.images[0]):
            return ".ome.zarr"
        return _KEPT_FORMATS.get(ending(case.images[0]), ".nii.gz")

    def write(self, content: Any, path: Path, scan: Image) -> None:
        if self.labels:
            content = content.with_data(content.data, replace(content.provenance, labels=True))
        elif self.intensities and ending(path) == ".png" and scan.data.dtype.kind != "f":
            content = content.with_data(np.rint(content.data), content.provenance)
        write_image(content, path)


class TableOutput(Output):
    """A table of a job's result."""

    def check(self, path: Path, scan: Image | None = None) -> None:
        check_table_output(path)

    def ending(self, case: Case, file_format: str | None) -> str:
        return ".csv"

    def write(self, content: Any, path: Path, scan: Image) -> None:
        from voxlearn.io.spreadsheets.table_files import write_table

        write_table(content, path)


@dataclass(frozen=True)
class CaseSummary:
    """All that is kept of the result of one case of a list."""

    measures: Row
    thumbnail: str
    scores: list[Row] = field(default_factory=list)
    """The agreement with the truth, for each class."""


def listed_cases(table: "pd.DataFrame", options: Options, *, channel: tuple[str, ...] = ()) -> list[Case]:
    """The cases, each with the channels that it has.

    Parameters
    ----------
    channel
        Use only these channels of a case list, in this order, such as `flair t1w`.
    """
    cases = read_cases(table, channel=channel, all_channels=False)
    most = max(len(case.images) for case in cases)
    if fewer := [case.name for case in cases if len(case.images) < most and not case.problem]:
        warn(
            f"Some cases lack a channel, and go without it: {listed(fewer, 5, private_name)}. "
            "To treat all alike, choose with `channel=`."
        )
    return cases


@dataclass(frozen=True, kw_only=True)
class Job:
    """What the runner and the command line know of a job. It is sent to workers, so it holds no lambda.

    Attributes
    ----------
    function
        Takes an image, or a list of channels, and then keywords, of which one is `reading`.
    inputs
        The function's keywords that name further files. Each case of a list brings its own `mask`.
    listed_inputs
        Finds, given the options, the files that one of `inputs` names in turn.
    per_case
        Those of `inputs` that, with a case list, may name one of its columns instead of a file.
    arguments
        Those of `inputs` that a command takes without a flag, after the image.
    channels
        Whether a scan may come as several images.
    on_labels
        Whether, in a case list, the function takes each case's labels in place of its scan.
    outputs
        The main one first. If that is a table it is optional, and a case list gets one for all cases.
    summarise
        Reduces the result of one case of a list.
    title, caption
        The heading of a case list's report, and what its thumbnails show.
    list_cases
        Reads a case list, given the options. Its own keywords are options that only a case list takes.
    check
        Refuses wrong options once, before each case of a list would.
    memory
        The peak bytes for each voxel, and for each of its channels: a little over what 16-bit images take.
    by_chunk
        Does the job on a `StoredScan`, given a `ChunkWriter` and the options.
    needs_whole_image
        Names what among the options cannot run by chunk, if anything.
    """

    function: Callable[..., Result]
    inputs: tuple[str, ...] = ("mask",)
    listed_inputs: Callable[[Options], list[Path]] | None = None
    per_case: tuple[str, ...] = ()
    arguments: tuple[str, ...] = ()
    channels: bool = True
    on_labels: bool = False
    outputs: tuple[Output, ...]
    summarise: Callable[[Any], CaseSummary]
    title: str
    caption: str
    list_cases: Callable[..., list[Case]] = listed_cases
    check: Callable[[Options], object] | None = None
    memory: tuple[int, int] = (20, 16)
    by_chunk: Callable[..., Result] | None = None
    needs_whole_image: Callable[[Options], str | None] | None = None

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def fills_folder(self) -> bool:
        """Whether each case of a list gets files of its own."""
        return not isinstance(self.outputs[0], TableOutput)

    @property
    def list_options(self) -> list[str]:
        parameters = inspect.signature(self.list_cases).parameters.values()
        return [each.name for each in parameters if each.kind == each.KEYWORD_ONLY]

    def full_options(self, given: Options) -> dict[str, Any]:
        """Every keyword of the function, in its order, with defaults for those that are None or missing."""
        stated = {name: value for name, value in given.items() if value is not None}
        bound = inspect.signature(self.function).bind_partial(**grouped(self.function, stated))
        bound.apply_defaults()
        options = dict(bound.arguments)
        if self.check:
            self.check(options)
        return options

    def with_full_paths(self, options: Options) -> dict[str, Any]:
        """The options with each input as an absolute `Path`, which workers can find, or else as its data."""
        located = dict(options)
        for name in self.inputs:
            source = options.get(name)
            if isinstance(source, str | os.PathLike):
                located[name] = "none" if os.fspath(source) == "none" else Path(source).absolute()
            elif source is not None and (name == "mask" or hasattr(source, "dataobj")):  # nibabel reads late
                located[name] = as_image(source)
        return located

    def files_read(self, options: Options) -> list[Path]:
        """The files that the options stand for."""
        return files_in(options) + (self.listed_inputs(options) if self.listed_inputs else [])

    def named_outputs(self, output: OutputsLike) -> dict[Output, Path]:
        """The outputs that are asked for, the main one first."""
        main = self.outputs[0].name
        given = output if isinstance(output, Mapping) else {main: output}
        for name in given:
            check_choice(f"An output of {self.name}", name, [each.name for each in self.outputs])
        if self.fills_folder and not given.get(main):
            raise InputError(f"Name an output for the {main}.")
        return {each: Path(path).absolute() for each in self.outputs if (path := given.get(each.name))}


def files_in(cells: Mapping[str, Any]) -> list[Path]:
    """The paths among options or a row's cells, and those that images among them were read from."""
    found = (cell.provenance.path if isinstance(cell, Image) else cell for cell in cells.values())
    return [cell for cell in found if isinstance(cell, Path)]

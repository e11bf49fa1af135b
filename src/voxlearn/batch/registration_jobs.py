"""The jobs `register` and `warp`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from voxlearn.batch.job_types import CaseSummary, Job, Options, Output
from voxlearn.cases.case_lists import Case, column_paths, read_cases
from voxlearn.images.image import Image
from voxlearn.io.transforms import check_transform_output, write_transform
from voxlearn.registration.register import Registration, register
from voxlearn.registration.warp import Warped, warp
from voxlearn.report.thumbnail import chequerboard, thumbnail
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.messages import note

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class TransformOutput(Output):
    linear: bool = True

    def for_options(self, options: Options) -> Output:
        return replace(self, linear=options.get("kind") != "deformable")

    def check(self, path: Path, scan: Image | None = None) -> None:
        check_transform_output(path, linear=self.linear)

    def ending(self, case: Case, file_format: str | None) -> str:
        return ".tfm" if self.linear else ".nii.gz"

    def write(self, content: Any, path: Path, scan: Image) -> None:
        write_transform(content, path)


def _moved_cases(table: "pd.DataFrame", options: Options, *, channel: tuple[str, ...] = ()) -> list[Case]:
    """One image of each case. Its others stay where they were, so they must not be listed with the result.

    Parameters
    ----------
    channel
        Move this channel of a case list instead of the first, such as `flair`.
    """
    cases = read_cases(table, channel=channel, all_channels=False)
    if any(case.mask or case.labels or case.images[1:] for case in cases):
        note("Only each case's first image was moved. Its masks and other channels can follow with `warp`.")
    return [
        replace(case, images=case.images[:1], channels=case.channels[:1], mask=None, labels=None)
        for case in cases
    ]


def _registered_cases(
    table: "pd.DataFrame", options: Options, *, channel: tuple[str, ...] = ()
) -> list[Case]:
    """As `_moved_cases`, each with the mask of its fixed image.

    Parameters
    ----------
    channel
        Move this channel of a case list instead of the first, such as `flair`.
    """
    if "fixed" not in options:
        raise InputError("Name the fixed image, or the column of the case list that holds each case's.")
    cases = _moved_cases(table, options, channel=channel)
    if "fixed_mask" not in table:
        return cases
    masks = column_paths(table, "fixed_mask", "")
    return [replace(case, mask=mask) for case, mask in zip(cases, masks, strict=True)]


def _check_warp(options: Options) -> None:
    if "transform" not in options:
        raise InputError("Name the transform with `transform=`.")


def _summarise_register(result: Registration) -> CaseSummary:
    return CaseSummary(result.rows()[0], thumbnail(chequerboard(result.fixed, result.image)))


def _summarise_warp(result: Warped) -> CaseSummary:
    return CaseSummary({"voxels": result.rows()[0]["voxels"]}, thumbnail(result.image))


REGISTER = Job(
    function=register,
    inputs=("fixed", "mask"),
    per_case=("fixed",),
    arguments=("fixed",),
    channels=False,
    outputs=(
        Output("image", "The moved image, on the fixed one's grid.", intensities=True),
        TransformOutput("transform", "Also write the transform: .tfm, .txt or .mat, or a field as .nii.gz."),
        Output("jacobian", "Also write the map of volume change. Above 1, the moving image is larger."),
    ),
    summarise=_summarise_register,
    title="Registration",
    caption="The fixed and the moved image, as a chequerboard. Edges should run on from square to square.",
    list_cases=_registered_cases,
    memory=(16, 8),
)

WARP = Job(
    function=warp,
    inputs=("transform", "like", "then"),
    per_case=("transform", "like", "then"),
    channels=False,
    outputs=(Output("image", "The moved image, or table of points.", intensities=True),),
    summarise=_summarise_warp,
    title="Warping",
    caption="The middle slice of the moved image.",
    list_cases=_moved_cases,
    check=_check_warp,
    memory=(4, 10),
)

"""The jobs on images. Each one in `JOBS` runs on a scan or a case list, resumes, and is a command."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from voxlearn.algorithms.filters.filter_specs import parse_filters
from voxlearn.batch.chunks.denoising import denoise_by_chunk
from voxlearn.batch.chunks.labelling import check_segment, needs_whole_image, segment_by_chunk
from voxlearn.batch.job_types import CaseSummary, Job, Options, Output, TableOutput, listed_cases
from voxlearn.batch.label_columns import labelled_cases, paired_cases
from voxlearn.batch.registration_jobs import REGISTER, WARP
from voxlearn.cases.case_lists import Case, read_cases
from voxlearn.cases.chunk_summary import Chunked
from voxlearn.images.region_table import size_unit
from voxlearn.processing.denoise import Denoised, denoise
from voxlearn.processing.filtering import Filtered, filter_image
from voxlearn.processing.refine import Refined, refine
from voxlearn.report.thumbnail import thumbnail
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.results import Row
from voxlearn.segmentation.anomalies import Anomalies, anomalies
from voxlearn.segmentation.compare import Comparison, compare
from voxlearn.segmentation.multi_atlas import atlas_files
from voxlearn.segmentation.segment import segment
from voxlearn.segmentation.segmentation import Segmentation
from voxlearn.segmentation.supervoxels import Supervoxels, supervoxels
from voxlearn.segmentation.voxel_model import as_voxel_model

if TYPE_CHECKING:
    import pandas as pd

_MOST_CLASSES = 12  # that get columns of their own
_RED = 6  # the label that the palette draws in red


def _in_model_order(table: "pd.DataFrame", options: Options, *, channel: tuple[str, ...] = ()) -> list[Case]:
    """A list's channels are matched with those that taught a model by the names of their columns.

    Parameters
    ----------
    channel
        Use only these channels of a case list, in this order, such as `t1w`.
    """
    if options["model"] is None:
        return listed_cases(table, options, channel=channel)
    cases = read_cases(table, channel=channel)
    taught = tuple(as_voxel_model(options["model"]).recipe.channels)
    for row, case in enumerate(cases):
        # The name `image` alone does not say which of several channels taught the model.
        if set(taught) <= set(case.channels) and taught != ("image",) and not case.problem:
            images = tuple(case.images[case.channels.index(name)] for name in taught)
            cases[row] = replace(case, images=images, channels=taught)
    return cases


def _summarise_segment(result: Segmentation | Chunked) -> CaseSummary:
    if isinstance(result, Chunked):
        scan, labels = result.scan, result.output
    else:
        scan, labels = result.voxels.grid, result.labels
    rows, summary, unit = result.rows(), result.summary(), size_unit(labels)[0]
    measures = {unit: sum(row[unit] for row in rows), "misfit": _unexplained_variance(rows)}
    if summary.get("brain_volume_ml"):
        measures |= {name: value for name, value in summary.items() if name.endswith("_ml")}
    if "comparison" in summary:
        measures["mean_dice"] = float(summary["comparison"]["mean_dice"])
    # A head's tissues have named columns already, beside the numbered ones.
    named = "names" in result.settings or not summary.get("brain_volume_ml")
    return CaseSummary(measures | _by_class(rows, unit, named=named), thumbnail(scan, labels))


def _unexplained_variance(classes: list[Row]) -> float:
    """The share of the first channel's variance that lies within classes. It has no unit."""
    suffix = "" if "mean" in classes[0] else "_1"
    filled = [(row["voxels"], row[f"mean{suffix}"], row[f"sd{suffix}"]) for row in classes if row["voxels"]]
    counts, means, deviations = np.transpose(filled)
    within = counts @ deviations**2
    total = within + counts @ (means - counts @ means / counts.sum()) ** 2
    return float(within / total) if total else np.nan


def _by_class(rows: list[Row], measure: str, *, named: bool = True) -> Row:
    """A column for each class, which ends in its name if all have their own, else in its label."""
    if len(rows) > _MOST_CLASSES:
        return {}
    endings = ["_".join(row.get("name", "").split()) for row in rows]
    if not (named and all(endings) and len(set(endings)) == len(rows)):
        endings = [row["label"] for row in rows]
    return {f"{measure}_{ending}": row[measure] for ending, row in zip(endings, rows, strict=True)}


def _summarise_refine(result: Refined) -> CaseSummary:
    measures, classes = result.totals(), result.classes()
    if len(classes) > 1:
        measures |= _by_class(classes, "count") | _by_class(classes, size_unit(result.labels)[0])
    return CaseSummary(measures, thumbnail(result.source, result.objects))


def _summarise_supervoxels(result: Supervoxels) -> CaseSummary:
    summary, (unit, size) = result.summary(), size_unit(result.labels)
    misfit = None if summary["variance_kept"] is None else 1 - summary["variance_kept"]
    measures = {"count": result.count, unit: summary["voxels"] * size, "misfit": misfit}
    return CaseSummary(measures, thumbnail(result.voxels.grid, result.labels))


def _summarise_anomalies(result: Anomalies) -> CaseSummary:
    findings = result.mask.with_data(_RED * result.mask.data)
    return CaseSummary(result.tables()[-1][0], thumbnail(result.voxels.grid, findings))


def _summarise_denoise(result: Denoised | Chunked) -> CaseSummary:
    measures = {name: value for name, value in result.rows()[0].items() if name != "channel"}
    return CaseSummary(measures, thumbnail(result.output if isinstance(result, Chunked) else result.image))


def _check_filter(options: Options) -> None:
    parse_filters(options["filter"], flat=False)


def _summarise_filter(result: Filtered) -> CaseSummary:
    measures = {name: value for name, value in result.rows()[0].items() if name != "response"}
    return CaseSummary(measures, thumbnail(result.image.channel(0)))


def _summarise_compare(result: Comparison) -> CaseSummary:
    rows, summary = result.scores, result.summary()
    measures = {
        "mean_dice": float(summary["mean_dice"]),
        "worst_hd95_mm": float(np.fmax.reduce([row["hd95_mm"] for row in rows])),
    }
    if "auc" in summary:
        measures["auc"] = summary["auc"]
    if result.objects:
        measures |= result.objects.totals()
    if len(rows) > 1:
        measures |= _by_class(rows, "dice")
    differences = result.truth.with_data(_RED * (result.labels.data != result.truth.data).view(np.uint8))
    return CaseSummary(measures, thumbnail(result.truth, differences), rows)


JOBS = (
    REGISTER,
    WARP,
    Job(
        function=segment,
        inputs=("mask", "truth", "model", "lesions", "atlases"),
        listed_inputs=atlas_files,
        per_case=("truth", "lesions"),
        outputs=(
            Output("labels", "The labels: 1, 2, ... from the darkest class up, and 0 outside.", labels=True),
            Output("probabilities", "Also write each class's probability, one channel for each."),
            Output("uncertainty", "Also write how close the two likeliest classes are, from 0 to 1 (a tie)."),
            Output("corrected", "Also write the scan without its bias field."),
            Output("brain_mask", "Also write the mask of a head's brain.", labels=True),
        ),
        summarise=_summarise_segment,
        title="Segmentation",
        caption="The labels. A volume is cut through their middle.",
        list_cases=_in_model_order,
        check=check_segment,
        by_chunk=segment_by_chunk,
        needs_whole_image=needs_whole_image,
    ),
    Job(
        function=refine,
        inputs=(),
        channels=False,
        on_labels=True,
        outputs=(
            Output("labels", "The tidied labels.", labels=True),
            Output("objects", "Also write each object's number, as in the table.", labels=True),
            TableOutput("table", "Also write each object's label, size and centroid."),
        ),
        summarise=_summarise_refine,
        title="Refinement",
        caption="The objects, over the labels that they came from. A volume is cut through their middle.",
        list_cases=labelled_cases,
        memory=(12, 4),
    ),
    Job(
        function=supervoxels,
        outputs=(
            Output("labels", "The labels, from 1 up.", labels=True),
            Output("mean", "Also write the image of the supervoxels' means.", intensities=True),
            TableOutput("table", "Also write each supervoxel's size, position, mean and spread."),
        ),
        summarise=_summarise_supervoxels,
        title="Supervoxels",
        caption="The supervoxels. A volume is cut through their middle.",
        memory=(24, 12),
    ),
    Job(
        function=anomalies,
        outputs=(
            Output("mask", "The mask of the findings.", labels=True),
            Output("scores", "Also write each voxel's score."),
            TableOutput("table", "Also write each finding's score, size and position."),
        ),
        summarise=_summarise_anomalies,
        title="Anomalies",
        caption="The findings, in orange. A volume is cut through their middle.",
        memory=(48, 16),
    ),
    Job(
        function=denoise,
        channels=False,
        outputs=(Output("image", "The denoised image.", intensities=True),),
        summarise=_summarise_denoise,
        title="Denoising",
        caption="The middle slice of the denoised image.",
        memory=(4, 20),
        by_chunk=denoise_by_chunk,
    ),
    Job(
        function=filter_image,
        inputs=(),
        channels=False,
        outputs=(Output("image", "The response map. Several bands are its channels."),),
        summarise=_summarise_filter,
        title="Filtering",
        caption="The middle slice of the response.",
        check=_check_filter,
        memory=(8, 8),
    ),
    Job(
        function=compare,
        inputs=("truth", "mask"),
        arguments=("truth",),
        channels=False,
        outputs=(TableOutput("table", "Also write the scores to this table."),),
        summarise=_summarise_compare,
        title="Agreement",
        caption="The truth in grey, and in red where the labels differ from it.",
        list_cases=paired_cases,
    ),
)


def find_job(wanted: Any) -> Job:
    """The job of a function such as `vl.segment`, or of its name."""
    name, jobs = str(getattr(wanted, "__name__", wanted)), {job.name: job for job in JOBS}
    if name not in jobs:
        raise InputError(
            f"The job must be one of {', '.join(jobs)}; got {name!r}. "
            'To measure a case list, call vl.extract_features("cases.csv").'
        )
    return jobs[name]

"""Turning an image and a mask, or a case list, into one table of features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from voxlearn.cases.case_lists import Case, column_paths, read_cases, refuse_unused_images
from voxlearn.cases.runner import Executor, run_cases
from voxlearn.features.feature_table import Features, feature_table
from voxlearn.features.pyradiomics_scan import PyRadiomicsScan
from voxlearn.features.reliability import FurtherOutlines, further_readings, measure_readings, reliability
from voxlearn.features.scan_features import Measured, Scan
from voxlearn.features.settings import FeatureSettings
from voxlearn.io.channel_units import ChannelUnits
from voxlearn.io.image_files import ImageLike
from voxlearn.io.reading import Reading, ScanLike
from voxlearn.io.spreadsheets.formats import TableLike, is_table
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.formatting import listed
from voxlearn.runtime.messages import note, private_name
from voxlearn.runtime.results import job
from voxlearn.tables.origin import row_place, table_name

if TYPE_CHECKING:
    import pandas as pd

_LIKE_SPACING = 1.2


def extract_features(
    source: "ScanLike | TableLike", mask: ImageLike | None = None, **options: Any
) -> "pd.DataFrame":
    """Measure the intensity, shape, texture and margin of each region, and return only the table.

    Parameters
    ----------
    source, mask, **options
        As for `measure_features`, such as `bin_width=25` or `roi="GTV"`.

    Returns
    -------
    pandas.DataFrame
        One row for each region, with columns named by IBSI's tags.

    Examples
    --------
    >>> import numpy as np
    >>> image = np.arange(64.0).reshape(4, 4, 4)
    >>> extract_features(image, image > 31, bin_width=4)["stat_mean"].item()
    47.5
    """
    return measure_features(source, mask, **options).table


@job
def measure_features(
    source: "ScanLike | TableLike",
    mask: ImageLike | None = None,
    *,
    settings: FeatureSettings = FeatureSettings(),
    reference_mask: ImageLike | None = None,
    second_mask: ImageLike | None = None,
    perturb: int = 0,
    seed: int = 0,
    reading: Reading = Reading(),
    client: Executor | None = None,
) -> Features:
    """Measure the intensity, shape, texture and margin of each region, as IBSI defines them.

    Parameters
    ----------
    source
        An image, several that are channels of one scan, or a case list. A case list keeps its columns; a case
        that fails is named in a warning and has no row.
    mask
        The regions, as labels. Without it, the whole image but its padding is one region.
    settings
        How regions are prepared and what is measured. Its fields, such as `bin_width`, are keywords too.
    reference_mask
        The tissue whose mean `normalise="reference"` divides by. A case list names it in a column of this
        name.
    second_mask
        A second reader's mask, or the case list's column of those. Each feature then gets an intraclass
        correlation (ICC).
    perturb
        Give each feature's ICC over this many randomly shifted outlines.
    seed
        Fixes every random choice.
    reading
        How images are read.
    client
        Where the cases of a list run. By default, on this machine's threads.

    Returns
    -------
    Features
        The table, the cases that failed, and any ICCs.

    References
    ----------
    Zwanenburg et al., The Image Biomarker Standardization Initiative, Radiology 295(2), 2020.

    Examples
    --------
    >>> import numpy as np
    >>> image = np.arange(64.0).reshape(4, 4, 4)
    >>> measure_features(image, 1 + (image > 31)).table["stat_max"].tolist()
    [31.0, 63.0]
    """
    outlines = FurtherOutlines(perturb, seed, second_mask is not None)
    if is_table(source):
        if mask is not None or reference_mask is not None:
            raise InputError("A case list names its own masks, in the columns mask and reference_mask.")
        from voxlearn.io.spreadsheets.table_files import as_table, input_index

        table = as_table(source)
        cases = case_files(table, settings, second_mask)
        found = measure_cases(table, cases, CaseJob(settings, reading, outlines), client)
        if (index := input_index(source)) is None:
            return found
        return replace(found, index=index.take(found.case_rows))
    if settings.channel:
        raise InputError("`channel=` chooses among the columns of a case list. Give only the images to use.")
    images = reading.scan(source)
    scan = _scan_type(settings)(images, mask, reference_mask, settings, reading)
    measured = measure_readings(scan, second_mask, outlines)
    frame, record = feature_table(measured[:1], settings, scan.units)
    return Features(
        frame=frame,
        record=record,
        row_names=measured[0].names,
        reliability=reliability([measured], outlines),
        images=images,
        mask=scan.labels.image,
        settings=settings.stated(),
    )


@dataclass(frozen=True)
class CaseJob:
    """What is done to each case. It can be sent to another process."""

    settings: FeatureSettings
    reading: Reading
    outlines: FurtherOutlines
    learnt: ChannelUnits | None = None
    """The units of the model that the case is measured for."""

    def __call__(self, case: Case) -> list[Measured]:
        reference_mask, second_mask = case.inputs.get("reference_mask"), case.inputs.get("second_mask")
        images, reading = case.scan(self.reading), case.reading(self.reading)
        mask = case.mask or case.labels
        scan = _scan_type(self.settings)(
            images, mask, reference_mask, self.settings, reading, case.channels, self.learnt
        )
        return measure_readings(scan, second_mask, self.outlines)


def case_files(
    table: "pd.DataFrame", settings: FeatureSettings, second_column: Any = None, *, cases: Sequence[Case] = ()
) -> list[Case]:
    """The cases, with the further masks that only this job reads. Give `cases` if they are parsed already."""
    cases = _all_or_no_masks(table, cases or read_cases(table, channel=settings.channel))
    further = {}
    if settings.normalise == "reference" and settings.reference_label is None:
        further["reference_mask"] = column_paths(table, "reference_mask", '`normalise="reference"`')
    if second_column is not None:
        further["second_mask"] = column_paths(table, str(second_column), "`second_mask=`")
    return [
        replace(case, inputs={name: paths[case.row] for name, paths in further.items()}) for case in cases
    ]


def measure_cases(
    table: "pd.DataFrame", cases: Sequence[Case], work: CaseJob, client: Executor | None
) -> Features:
    refuse_unused_images(table, cases)
    bare = [case.bare() for case in cases]
    headers: dict[tuple[str, ...], dict[str, str]] = {}

    def sharing_header(readings: list[Measured]) -> list[Measured]:
        columns = headers.setdefault(tuple(readings[0].columns), readings[0].columns)
        return [replace(reading, columns=columns) for reading in readings]

    results = run_cases(work, bare, "Measuring", client, restore=_restored, shrink=sharing_header)
    results.announce(
        if_none=f"No case of {table_name(table)} could be measured.", if_failed="was not measured:"
    )
    done = [(case, results.values[case.name]) for case in cases if case.name in results.values]
    firsts = [measured[0] for _, measured in done]
    units = ChannelUnits.of_cohort({case.name: measured[0].units for case, measured in done})
    if work.learnt is None:
        _check_scaled({case.name: measured[0] for case, measured in done})
    _check_spacings(firsts, work.settings)
    frame, record = feature_table(firsts, work.settings, units, table.iloc[[case.row for case, _ in done]])
    return Features(
        frame=frame,
        record=record,
        row_names=[{"case": case.name} | names for case, measured in done for names in measured[0].names],
        case_rows=[case.row for case, measured in done for _ in measured[0].names],
        failures=results.failures,
        reliability=reliability([measured for _, measured in done], work.outlines),
        further_readings=further_readings([measured for _, measured in done], record.columns),
        settings=work.settings.stated(),
    )


def _scan_type(settings: FeatureSettings) -> type[Scan]:
    return PyRadiomicsScan if settings.params else Scan


def _all_or_no_masks(table: "pd.DataFrame", cases: Sequence[Case]) -> list[Case]:
    """If any case has a mask, one without is a mistake, and no wish to measure the whole image."""
    roles = [role for role in ("mask", "labels") if any(getattr(case, role) for case in cases)]
    checked = []
    for case in cases:
        if roles and not getattr(case, roles[0]):
            place = f"{table_name(table)}, {row_place(table, case.row)}"
            case = replace(case, problem=case.problem or f"{place}: column {roles[0]!r} is empty.")
        checked.append(case)
    return checked


def _restored(content: list[dict[str, Any]]) -> list[Measured]:
    return [
        replace(Measured(**each), spacing=tuple(each["spacing"]), units=ChannelUnits(**each["units"]))
        for each in content
    ]


def _check_scaled(scans: Mapping[str, Measured]) -> None:
    """Pixels that are taken as 1 mm cannot stand in one table with others of a known size."""
    unscaled = [name for name, scan in scans.items() if not scan.scaled]
    if unscaled and any(set(scan.spacing) != {1} for scan in scans.values()):
        raise InputError(
            f"The pixel size of {listed(unscaled, 3, private_name)} is unknown, and that of other cases is "
            "known, so their sizes cannot be compared. Add the column `spacing`, or give `spacing=`."
        )


def _check_spacings(scans: Sequence[Measured], settings: FeatureSettings) -> None:
    sizes = np.array([np.prod(scan.spacing) ** (1 / len(scan.spacing)) for scan in scans])
    if not (settings.resample or settings.params) and sizes.max() > _LIKE_SPACING * sizes.min():
        note(
            f"Voxel sizes range from {sizes.min():.3g} to {sizes.max():.3g} mm, and texture depends on them. "
            f"To compare the cases, use `resample={np.median(sizes):.2g}`."
        )

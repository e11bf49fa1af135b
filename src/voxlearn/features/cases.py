"""Measuring a case list."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from voxlearn.cases.case_lists import Case, column_paths, read_cases
from voxlearn.cases.runner import Executor, run_cases
from voxlearn.features.feature_table import Features, feature_table
from voxlearn.features.reliability import Readings, measure_readings, reliability
from voxlearn.features.scan_features import Measured, Scan
from voxlearn.features.settings import FeatureSettings
from voxlearn.io.reading import Reading
from voxlearn.runtime.messages import note
from voxlearn.tables.origin import row_place, table_name

if TYPE_CHECKING:
    import pandas as pd

_LIKE_SPACING = 1.2


class CaseFiles(NamedTuple):
    """A case, with the further masks that only this job reads."""

    case: Case
    reference_mask: Path | None
    second_mask: Path | None

    @property
    def name(self) -> str:
        return self.case.name

    @property
    def paths(self) -> list[Path]:
        return [*self.case.paths, *(path for path in self[1:] if isinstance(path, Path))]


@dataclass(frozen=True)
class CaseJob:
    """What is done to each case. It can be sent to another process."""

    settings: FeatureSettings
    reading: Reading
    readings: Readings

    def __call__(self, files: CaseFiles) -> list[Measured]:
        case, reference_mask, second_mask = files
        images, reading = case.scan(self.reading), case.reading(self.reading)
        names = [name.removeprefix("image_") for name in case.channels]
        scan = Scan(images, case.mask or case.labels, reference_mask, self.settings, reading, names)
        return measure_readings(scan, second_mask, self.readings)


def case_files(
    table: "pd.DataFrame", settings: FeatureSettings, second_column: Any = None, *, cases: Sequence[Case] = ()
) -> list[CaseFiles]:
    """What each case reads. `cases` are the table's, if they have been parsed already."""
    cases = _all_or_no_masks(table, cases or read_cases(table))
    by_file = settings.normalise == "reference" and settings.reference_label is None
    references = _paths(table, "reference_mask" if by_file else None, "--normalise reference")
    return list(map(CaseFiles, cases, references, _paths(table, second_column, "--second-mask")))


def measure_cases(
    table: "pd.DataFrame", files: Sequence[CaseFiles], work: CaseJob, client: Executor | None
) -> Features:
    bare = [entry._replace(case=entry.case.bare()) for entry in files]
    headers: dict[tuple[str, ...], dict[str, str]] = {}

    def sharing_header(readings: list[Measured]) -> list[Measured]:
        columns = headers.setdefault(tuple(readings[0].columns), readings[0].columns)
        return [replace(reading, columns=columns) for reading in readings]

    results = run_cases(work, bare, "Measuring", client, restore=_restored, shrink=sharing_header)
    results.announce(
        if_none=f"No case of {table_name(table)} could be measured.", if_failed="was not measured:"
    )
    done = [(entry.case, results.values[entry.name]) for entry in files if entry.name in results.values]
    firsts = [measured[0] for _, measured in done]
    _check_spacings(firsts, work.settings)
    frame, record = feature_table(firsts, work.settings, table.iloc[[case.row for case, _ in done]])
    return Features(
        frame=frame,
        record=record,
        row_names=[{"case": case.name} | names for case, measured in done for names in measured[0].names],
        failures=results.failures,
        reliability=reliability([measured for _, measured in done], work.readings),
        settings=work.settings.stated(),
    )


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


def _paths(table: "pd.DataFrame", column: Any, option: str) -> list[Path | None]:
    return [None] * len(table) if column is None else column_paths(table, str(column), option)


def _restored(content: list[dict[str, Any]]) -> list[Measured]:
    return [replace(Measured(**each), spacing=tuple(each["spacing"])) for each in content]


def _check_spacings(scans: Sequence[Measured], settings: FeatureSettings) -> None:
    sizes = np.array([np.prod(scan.spacing) ** (1 / len(scan.spacing)) for scan in scans])
    if not settings.resample and sizes.max() > _LIKE_SPACING * sizes.min():
        note(
            f"Voxel sizes range from {sizes.min():.3g} to {sizes.max():.3g} mm, and texture depends on them. "
            f"To compare the cases, use --resample {np.median(sizes):.2g}."
        )

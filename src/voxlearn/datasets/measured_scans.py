"""Features from a case list's images, measured in the same way for training and ever after.

The settings that make a cohort's scans comparable are chosen from the scans alone: no label is looked at.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from voxlearn.algorithms.arrays import Indices
from voxlearn.cases.case_lists import Case, is_case_list, read_cases
from voxlearn.cases.runner import Executor, as_runner, run_cases
from voxlearn.features.catalogue import VERSION, family_of, feature_named
from voxlearn.features.channels import measured_spacing
from voxlearn.features.feature_record import ROW_NAMES, feature_record
from voxlearn.features.settings import DEFAULTS, FeatureSettings
from voxlearn.images.image import Image
from voxlearn.images.modality import modality_of
from voxlearn.images.pictures import with_spacing
from voxlearn.io.reading import Reading, ScanLike
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.formatting import listed, to_text
from voxlearn.runtime.messages import note, warn
from voxlearn.tables.origin import table_name, with_origin

_CHOICE_OF_OUTPUT = ("families", "aggregation", "all", "region", "split", "filters")  # these change no value
_SHAPE_AND_MARGIN = ("morph_", "margin_", "original_shape")
_IN_SCANNER_UNITS = ("morph_integ_int", "margin_rim_mean", "margin_rim_difference")
_PYRADIOMICS = re.compile(r"diagnostics_Versions_|original_(shape|shape2D|firstorder|gl[a-z]+|ngtdm)_")
_FEWEST_MEASURED = 5  # fewer, such as a volume, are notes in a list that is still to be measured
_SAMPLED_VOXELS = 50_000
_CALIBRATED = ("CT", "PT", "PET")
_WITHOUT_UNIT = {"MR": "MR", "MRI": "MR", "US": "ultrasound", "ULTRASOUND": "ultrasound"}
_WIDE_FOR_MOST, _WIDE_FOR_ANY = 2, 5  # ratios of intensity ranges: among 90% of the scans, and among all


@dataclass(frozen=True)
class Measuring:
    """What a model stores of how its features were measured."""

    settings: dict[str, Any]
    version: int
    """Of the features' definitions."""
    usual_spacing: Sequence[float] | None = None
    """The training scans' median, if it is known."""
    masked: bool = False
    """The features are those of a mask's regions, not of whole images."""


@dataclass(frozen=True)
class MeasuredTable:
    table: pd.DataFrame
    features: Sequence[str] = ()
    """The columns that came from images."""
    measuring: Measuring | None = None
    failures: Mapping[str, str] = field(default_factory=dict)
    """Why each case that has no rows could not be measured."""
    case_rows: Sequence[int] | None = None
    """If images were measured, the position in the case list that each row comes from."""
    index: pd.Index | None = None
    """Each row's label in the user's DataFrame."""

    def tied_to(self, index: pd.Index | None) -> Self:
        """With the index that the table had before it was read and measured."""
        if index is not None and self.case_rows is not None:
            index = index.take(self.case_rows)
        return replace(self, index=index)

    def labels_of(self, rows: Indices) -> pd.Index | None:
        return None if self.index is None else self.index[rows]

    def scanner_bound(self) -> list[str]:
        """The features of texture and intensity, which change with a scanner's gain and resolution."""
        return [
            name
            for name in self.features
            if not name.startswith(_SHAPE_AND_MARGIN) or name.startswith(_IN_SCANNER_UNITS)
        ]


@dataclass(frozen=True)
class _ReadingWithUsualSpacing(Reading):
    """A picture without a pixel size would be taken as 1 mm, and its lesion as many times too large."""

    usual_spacing: tuple[float, ...] = ()

    def scan(self, sources: ScanLike) -> list[Image]:
        images = super().scan(sources)
        if images[0].space.scaled or images[0].ndim != len(self.usual_spacing):
            return images
        warn(
            "The pixel size is unknown, so the training scans' median was assumed, "
            f"{spacing_text(self.usual_spacing)}. For true sizes, add the column `spacing` or give "
            "`spacing=`."
        )
        return [with_spacing(image, self.usual_spacing) for image in images]


@dataclass(frozen=True)
class _ScanSummary:
    spacing: tuple[float, ...] | None
    modality: str | None
    ranges: list[tuple[float, float]]
    """For each image of the case, the 1st and 99th percentile."""

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Self:
        spacing = content["spacing"] and tuple(content["spacing"])
        return cls(spacing, content["modality"], list(map(tuple, content["ranges"])))


def measure_for_training(
    table: pd.DataFrame,
    settings: FeatureSettings | None,
    as_scanned: bool,
    reading: Reading,
    client: Executor | None,
) -> MeasuredTable:
    """Measure a case list. A table that was measured before, or that names no images, stays as it is."""
    settings, record = settings or DEFAULTS, feature_record(table)
    cases = read_cases(table) if is_case_list(table) else []
    if cases and not record and not _holds_features(table):
        spacing = None
        if not (as_scanned or settings.params):
            settings, spacing = _comparable_settings(cases, settings, reading, client)
        measuring = Measuring(settings.to_dict(), VERSION, spacing, _has_masks(cases))
        return _measure(table, cases, measuring, reading, client)
    if settings != DEFAULTS and not (record and settings == record.settings):
        raise InputError(
            f"{table_name(table)} holds its features already. Feature settings apply to a case list."
        )
    if record is None:
        return MeasuredTable(table, _feature_columns(table) if cases else ())
    measuring = Measuring(record.settings.to_dict(), record.version, record.usual_spacing, _has_masks(cases))
    return MeasuredTable(table, record.columns, measuring)


def measure_like(
    table: pd.DataFrame,
    measuring: Measuring | None,
    needed: Sequence[str],
    reading: Reading,
    client: Executor | None,
) -> MeasuredTable:
    """The table with the `needed` features, measured as those of a model were."""
    if measuring is None:
        return MeasuredTable(table)
    record = feature_record(table)
    version = record.version if record else VERSION
    if version != measuring.version:
        warn(
            f"The model learnt from features of definition version {measuring.version}, and these have "
            f"version {version}. Values may differ: train it again."
        )
    if record:
        _check_settings(table, record.settings, FeatureSettings.from_dict(measuring.settings))
    if record or set(needed) <= set(table.columns) or not is_case_list(table):
        return MeasuredTable(table)
    cases = read_cases(table)
    if measuring.masked and not _has_masks(cases):
        raise InputError(
            f"{table_name(table)} names no masks, and the model learnt from outlined regions. "
            "Add the column `mask`."
        )
    measured = _measure(table, cases, measuring, reading, as_runner(client).step("new cases"))
    if absent := [name for name in filter(family_of, needed) if name not in measured.table]:
        raise InputError(
            f"The scans of {table_name(table)} do not give {listed(absent, 3)}, which the model needs. "
            "They must have the same channels as the training scans, and be 2-D or 3-D as those were."
        )
    return measured


def _holds_features(table: pd.DataFrame) -> bool:
    """Whether a case list was measured already: by PyRadiomics, or by `features` and then saved by Excel."""
    if any(map(_PYRADIOMICS.match, table.columns)):
        return True
    if len(_feature_columns(table)) < _FEWEST_MEASURED:
        return False
    note(
        f"{table_name(table)} holds features, but not the settings that they were measured with. They are "
        "used as they are, so the model predicts from such tables and not from images."
    )
    return True


def _feature_columns(table: pd.DataFrame) -> list[str]:
    return list(filter(feature_named, table.columns))


def _has_masks(cases: list[Case]) -> bool:
    return any(case.mask or case.labels for case in cases)


def _measure(
    table: pd.DataFrame, cases: list[Case], measuring: Measuring, reading: Reading, client: Executor | None
) -> MeasuredTable:
    from voxlearn.features.extract import CaseJob, case_files, measure_cases
    from voxlearn.features.reliability import FurtherOutlines

    settings = FeatureSettings.from_dict(measuring.settings)
    reading = _ReadingWithUsualSpacing(**vars(reading), usual_spacing=tuple(measuring.usual_spacing or ()))
    files = case_files(table, settings, cases=cases)
    found = measure_cases(table, files, CaseJob(settings, reading, FurtherOutlines()), client)
    # A column of the list such as `region` may be the site or the target, so it keeps its name.
    renamed = [name for name in ROW_NAMES if name in table and f"case_{name}" in found.frame]
    frame = found.frame.drop(columns=renamed).rename(columns={f"case_{name}": name for name in renamed})
    frame = with_origin(frame, table, found.frame)
    measuring = replace(measuring, usual_spacing=measuring.usual_spacing or found.record.usual_spacing)
    return MeasuredTable(frame, found.record.columns, measuring, found.failures, found.case_rows)


def _check_settings(table: pd.DataFrame, used: FeatureSettings, needed: FeatureSettings) -> None:
    found = used.to_dict()
    differences = "; ".join(
        f"`{name}=` {to_text(found[name] or 'none')} instead of {to_text(value or 'none')}"
        for name, value in needed.to_dict().items()
        if name not in _CHOICE_OF_OUTPUT and found[name] != value
    )
    if differences:
        raise InputError(
            f"{table_name(table)} was not measured as the training images were: {differences}. "
            "Give the case list itself, and it is measured with the model's settings."
        )


def _comparable_settings(
    cases: list[Case], settings: FeatureSettings, reading: Reading, client: Executor | None
) -> tuple[FeatureSettings, tuple[float, ...] | None]:
    """`settings`, with a spacing and a normalisation where they have none; and any median spacing."""
    cases = [replace(case.bare("modality"), mask=None, labels=None) for case in cases]
    results = run_cases(
        partial(_summarise, reading), cases, "Surveying the scans", client, restore=_ScanSummary.from_json
    )
    scans = list(results.values.values())  # measuring will name the bad cases
    spacings = [scan.spacing for scan in scans if scan.spacing]
    median = _median_spacing(spacings) if len(spacings) > len(scans) / 2 else None
    if median and not settings.resample:
        settings = replace(settings, resample=median)  # even if all agree, because new scans may not
        _note_resampling(spacings, median)
    if scans and not (settings.normalise or settings.per_channel) and (reason := _reason_to_normalise(scans)):
        if settings.range or settings.bin_width:
            warn(
                f"{reason}, but they were not normalised, because `range=` or `bin_width=` is in their own "
                "units."
            )
        else:
            note(
                f"{reason}, so each was normalised to z-scores. To measure them as they are, "
                "add `as_scanned=True`."
            )
            settings = replace(settings, normalise="zscore")
    return settings, median


def spacing_text(spacing: tuple[float, ...]) -> str:
    return f"{' x '.join(f'{step:.3g}' for step in spacing)} mm"


def _summarise(defaults: Reading, case: Case) -> _ScanSummary:
    images = case.scan(defaults)
    ranges = []
    for image in images:
        data = image.data[..., :3] if image.provenance.colour else image.data
        step = max(round((np.prod(image.shape) / _SAMPLED_VOXELS) ** (1 / image.ndim)), 1)
        values = data[(slice(None, None, step),) * image.ndim].astype(np.float64)
        values = values[np.isfinite(values)]
        inside = values[values > values.min()]  # the lowest value is often padding
        low, high = np.percentile(inside if inside.size else values, [1, 99])
        ranges.append((float(low), float(high)))
    stated = [cell for name, cell in case.columns.items() if name.lower() == "modality" and cell]
    modality = str(stated[0]).strip().upper() if stated else modality_of(images[0])
    spacing = measured_spacing(images[0]) if images[0].space.scaled else None
    return _ScanSummary(spacing, modality or None, ranges)


def _median_spacing(spacings: list[tuple[float, ...]]) -> tuple[float, ...]:
    axes = Counter(map(len, spacings)).most_common(1)[0][0]
    steps = [spacing for spacing in spacings if len(spacing) == axes]
    return tuple(np.quantile(steps, 0.5, axis=0, method="lower").tolist())


def _note_resampling(spacings: list[tuple[float, ...]], median: tuple[float, ...]) -> None:
    steps = np.array([spacing for spacing in spacings if len(spacing) == len(median)])
    if (steps.max(0) > 1.001 * steps.min(0)).any():
        note(
            f"Spacings range from {spacing_text(steps.min(0))} to {spacing_text(steps.max(0))}, so the scans "
            f"were resampled to their median, {spacing_text(median)}."
        )


def _reason_to_normalise(scans: list[_ScanSummary]) -> str | None:
    modality = Counter(scan.modality for scan in scans).most_common(1)[0][0]
    if modality in _WITHOUT_UNIT:
        return f"The scans are {_WITHOUT_UNIT[modality]}, whose intensities have no unit"
    if modality in _CALIBRATED:
        return None
    for channel in zip(*(scan.ranges for scan in scans), strict=False):
        lows, highs = np.array(channel).T
        least, low, middle, high, most = np.percentile(highs - lows, [0, 5, 50, 95, 100])
        is_offset = np.ptp(np.percentile(lows, [5, 95])) > middle
        if high > _WIDE_FOR_MOST * low or most > _WIDE_FOR_ANY * least or is_offset:
            return "The scans' intensity ranges differ widely"
    if modality is None:
        note(
            "The scans' intensity ranges are alike, so they were not normalised. For MR, "
            "add `normalise='zscore'`."
        )
    return None

"""Choosing the feature settings that make a cohort's scans comparable. No label is looked at."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from voxlearn.cases.case_lists import Case, read_cases
from voxlearn.cases.runner import Executor, run_cases
from voxlearn.features.channels import measured_spacing
from voxlearn.features.settings import FeatureSettings
from voxlearn.images.modality import modality_of
from voxlearn.io.reading import Reading
from voxlearn.runtime.messages import note, warn

_SAMPLED_VOXELS = 50_000
_CALIBRATED = ("CT", "PT", "PET")
_WITHOUT_UNIT = {"MR": "MR", "MRI": "MR", "US": "ultrasound", "ULTRASOUND": "ultrasound"}
_WIDE_FOR_MOST, _WIDE_FOR_ANY = 2, 5  # ratios of intensity ranges: among 90% of the scans, and among all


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


def harmonised(
    table: pd.DataFrame, settings: FeatureSettings, reading: Reading, client: Executor | None
) -> tuple[FeatureSettings, tuple[float, ...] | None]:
    """`settings`, with a spacing and a normalisation where they have none; and any median spacing."""
    cases = [replace(case.bare("modality"), mask=None, labels=None) for case in read_cases(table)]
    results = run_cases(
        partial(_summarise, reading), cases, "Surveying the scans", client, restore=_ScanSummary.from_json
    )
    scans = list(results.values.values())  # measuring will name the bad cases
    spacings = [scan.spacing for scan in scans if scan.spacing]
    median = _median_spacing(spacings) if len(spacings) > len(scans) / 2 else None
    if median and not settings.resample:
        settings = replace(settings, resample=median)  # even if all agree, because new scans may not
        _note_resampling(spacings, median)
    if scans and not settings.normalise and (reason := _reason_to_normalise(scans)):
        if settings.range or settings.bin_width:
            warn(
                f"{reason}, but they were not normalised, because --range or --bin-width is in their own "
                "units."
            )
        else:
            note(
                f"{reason}, so each was normalised to z-scores. To measure them as they are, "
                "add --as-scanned."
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
            "add --normalise zscore."
        )
    return None

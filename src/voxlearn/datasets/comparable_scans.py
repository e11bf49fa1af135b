"""The spacing and normalisation that make a cohort's scans comparable. No label is looked at.

Calibrated values, such as HU and SUV, are never normalised unasked: their differences are the findings.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from voxlearn.cases.case_lists import Case
from voxlearn.cases.runner import Executor, run_cases
from voxlearn.features.channels import measured_spacing
from voxlearn.features.settings import FeatureSettings
from voxlearn.images.image import Image
from voxlearn.images.modality import modality_of
from voxlearn.io.reading import Reading
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.messages import note, warn

_SAMPLED_VOXELS = 50_000
_KINDS = {
    **dict.fromkeys(["CT", "PT", "PET", "SUV", "ADC", "RTDOSE"], "calibrated"),
    **{"MR": "MR", "MRI": "MR", "US": "ultrasound", "ULTRASOUND": "ultrasound"},
    **dict.fromkeys(["CR", "DX", "MG", "XA", "RF", "SM", "GM", "OP", "XC", "ES"], "picture"),
}
_WIDE_FOR_MOST, _WIDE_FOR_ANY = 2, 5  # ratios of intensity ranges: among 90% of the scans, and among all


class _ChannelSummary(NamedTuple):
    name: str
    kind: str | None
    """One of "calibrated", "MR", "ultrasound" or "picture", if it is known."""
    low: float
    high: float
    """The 1st and 99th percentile."""


@dataclass(frozen=True)
class _ScanSummary:
    spacing: tuple[float, ...] | None
    channels: list[_ChannelSummary]

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Self:
        spacing = content["spacing"] and tuple(content["spacing"])
        return cls(spacing, [_ChannelSummary(*channel) for channel in content["channels"]])


def comparable_settings(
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
    if not settings.normalise:
        settings = _normalised(settings, list(zip(*(scan.channels for scan in scans), strict=False)))
    return settings, median


def spacing_text(spacing: tuple[float, ...]) -> str:
    return f"{' x '.join(f'{step:.3g}' for step in spacing)} mm"


def _summarise(defaults: Reading, case: Case) -> _ScanSummary:
    from voxlearn.features.scan_features import named_channels

    images = case.scan(defaults)
    channels, _, names = named_channels(images, case.channels)
    stated = next(
        (str(cell) for name, cell in case.columns.items() if name.lower() == "modality" and cell), ""
    )
    summaries = []
    for image, name in zip(channels, names, strict=True):
        data = image.data[..., :3] if image.provenance.colour else image.data
        step = max(round((np.prod(image.shape) / _SAMPLED_VOXELS) ** (1 / image.ndim)), 1)
        values = data[(slice(None, None, step),) * image.ndim].astype(np.float64)
        values = values[np.isfinite(values)]
        inside = values[values > values.min()]  # the lowest value is often padding
        low, high = np.percentile(inside if inside.size else values, [1, 99])
        # One cell cannot speak for channels that say what they are, as the MR beside a PET does.
        modality = (modality_of(image) or stated) if len(channels) > 1 else (stated or modality_of(image))
        kind = _kind(image, name, (modality or "").strip().upper())
        summaries.append(_ChannelSummary(name, kind, float(low), float(high)))
    return _ScanSummary(measured_spacing(images[0]) if images[0].space.scaled else None, summaries)


def _kind(image: Image, name: str, modality: str) -> str | None:
    """By its unit, else by the name of its column, else by its modality. PET/MR does not say which it is."""
    if image.provenance.unit:
        return "calibrated"
    for text in (name.upper(), modality):
        words = re.findall("[A-Z]+", text)
        if len(kinds := {_KINDS[word] for word in words if word in _KINDS}) == 1:
            return kinds.pop()
    if image.provenance.colour or (image.ndim == 2 and image.data.itemsize == 1):
        return "picture"
    return None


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


def _normalised(settings: FeatureSettings, channels: list[Sequence[_ChannelSummary]]) -> FeatureSettings:
    """With z-scores for each channel that needs them, and for which the user has not decided."""
    per_channel, chosen = dict(settings.per_channel or {}), 0
    for number, scans in enumerate(channels, 1):
        name, alias = scans[0].name, f"ch{number}"
        if any("normalise" in per_channel.get(key, {}) for key in (name, alias)):
            continue
        subject = "The scans" if len(channels) == 1 else f"The scans of channel {name}"
        own = settings.of_channel(name, alias)
        has_own_units = bool(own.range or own.bin_width)
        if not (reason := _reason_to_normalise(scans, subject, may_ask=not has_own_units)):
            continue
        if has_own_units:
            warn(
                f"{reason}, but they were not normalised, as `range=` or `bin_width=` is in their own units."
            )
            continue
        note(
            f"{reason}, so each was normalised to z-scores. To measure them as they are, "
            "add `as_scanned=True`."
        )
        per_channel[name] = {**per_channel.get(name, {}), "normalise": "zscore"}
        chosen += 1
    if chosen and chosen == len(channels):
        return replace(settings, normalise="zscore")
    return replace(settings, per_channel=per_channel)


def _reason_to_normalise(scans: Sequence[_ChannelSummary], subject: str, *, may_ask: bool) -> str | None:
    kinds = Counter(scan.kind for scan in scans if scan.kind)
    kind = max(kinds, key=kinds.__getitem__, default=None)
    if kind == "calibrated":
        return None
    if kind in ("MR", "ultrasound"):
        return f"{subject} are {kind}, whose intensities have no unit"
    if not _differ_widely(scans):
        note(
            f"{subject} have similar ranges of intensity, so they were not normalised. For MR, add the "
            "column `modality` with the value MR."
        )
        return None
    if kind is None and may_ask:
        raise InputError(
            f"{subject} differ widely in their ranges of intensity, and do not say what they are. That may "
            "be a scanner's gain, to be removed, or a finding, as in SUV.\nAdd the column `modality` to the "
            "list: MR or US to normalise each scan, or PT, CT or ADC to keep the values. For one of several "
            "channels, put that word into its column's name, as in `image_t2_mr`. To neither normalise nor "
            "resample, add `as_scanned=True`."
        )
    return f"{subject} differ widely in their ranges of intensity"


def _differ_widely(scans: Sequence[_ChannelSummary]) -> bool:
    lows, highs = np.array([(scan.low, scan.high) for scan in scans]).T
    least, low, middle, high, most = np.percentile(highs - lows, [0, 5, 50, 95, 100])
    is_offset = np.ptp(np.percentile(lows, [5, 95])) > middle
    return bool(high > _WIDE_FOR_MOST * low or most > _WIDE_FOR_ANY * least or is_offset)

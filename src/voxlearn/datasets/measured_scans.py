"""Features from a case list's images, measured in the same way for training and ever after."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import pandas as pd

from voxlearn.algorithms.arrays import Floats, Indices
from voxlearn.cases.case_lists import Case, is_case_list, read_cases
from voxlearn.cases.runner import Executor, as_runner
from voxlearn.datasets.comparable_scans import comparable_settings, spacing_text
from voxlearn.features.catalogue import VERSION, family_of, feature_named
from voxlearn.features.feature_record import ROW_NAMES, feature_record
from voxlearn.features.settings import DEFAULTS, FeatureSettings
from voxlearn.images.image import Image
from voxlearn.images.pictures import with_spacing
from voxlearn.io.channel_units import ChannelUnits
from voxlearn.io.reading import Reading, ScanLike
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.formatting import listed, to_text
from voxlearn.runtime.messages import note, warn
from voxlearn.tables.origin import table_name, with_origin

# These change no value.
_CHOICE_OF_OUTPUT = ("families", "aggregation", "all", "region", "split", "filters", "mtv_percent")
_SHAPE_AND_MARGIN = ("morph_", "margin_", "original_shape")
_IN_SCANNER_UNITS = ("morph_integ_int", "margin_rim_mean", "margin_rim_difference")
_PYRADIOMICS = re.compile(r"diagnostics_Versions_|original_(shape|shape2D|firstorder|gl[a-z]+|ngtdm)_")
_FEWEST_MEASURED = 5  # fewer, such as a volume, are notes in a list that is still to be measured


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
    units: ChannelUnits = ChannelUnits()

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Self:
        return replace(cls(**content), units=ChannelUnits(**content.get("units", {})))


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
    further_readings: Floats | None = None
    """The `features` of any further outlines, as (rows, features, outlines)."""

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
class _ReadingAtOneScale(Reading):
    """A picture without a pixel size would be taken as 1 mm, and its lesion as many times too large."""

    usual_spacing: tuple[float, ...] = ()
    assumes_spacing: bool = False
    """As the first release's models do."""
    in_pixels: bool = False
    """The model learnt from pictures without a pixel size."""

    def scan(self, sources: ScanLike) -> list[Image]:
        images = super().scan(sources)
        first = images[0]
        if self.in_pixels and set(first.spacing) != {1}:
            raise InputError(
                f"The model learnt sizes in pixels, and {first.name} has a pixel size in mm. "
                "Train it again with the column `spacing`, or give pictures like those that it learnt from."
            )
        if first.space.scaled or first.ndim != len(self.usual_spacing):
            return images
        usual, advice = spacing_text(self.usual_spacing), "add the column `spacing` or give `spacing=`."
        if not self.assumes_spacing:
            raise InputError(
                f"The pixel size of {first.name} is unknown, and the training scans' median is {usual}. "
                f"To measure it, {advice}"
            )
        warn(
            f"The pixel size is unknown, so the training scans' median was assumed, {usual}. "
            f"For true sizes, {advice}"
        )
        return [with_spacing(image, self.usual_spacing) for image in images]


class Outlines(NamedTuple):
    """Further outlines to measure: a column of second masks, or so many random ones."""

    second_mask: str | None = None
    perturb: int = 0
    seed: int = 0


def measure_for_training(
    table: pd.DataFrame,
    settings: FeatureSettings | None,
    as_scanned: bool,
    reading: Reading,
    client: Executor | None,
    outlines: Outlines = Outlines(),
) -> MeasuredTable:
    """Measure a case list. A table that was measured before, or that names no images, stays as it is."""
    settings, record = settings or DEFAULTS, feature_record(table)
    cases = read_cases(table, channel=settings.channel) if is_case_list(table) else []
    if cases and not record and not _holds_features(table):
        spacing = None
        if not (as_scanned or settings.params):
            settings, spacing = comparable_settings(cases, settings, reading, client)
        measuring = Measuring(settings.to_dict(), VERSION, spacing, _has_masks(cases))
        reading = _ReadingAtOneScale(**vars(reading), usual_spacing=spacing or ())
        return _measure(table, cases, measuring, reading, client, outlines)
    if settings != DEFAULTS and not (record and settings == record.settings):
        raise InputError(
            f"{table_name(table)} holds its features already. Feature settings apply to a case list."
        )
    if record is None:
        return MeasuredTable(table, _feature_columns(table) if cases else ())
    measuring = Measuring(
        record.settings.to_dict(), record.version, record.usual_spacing, _has_masks(cases), record.units
    )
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
        raise InputError(
            f"The model learnt from features of definition version {measuring.version}, and these have "
            f"version {version}. Their values differ: measure the scans and train it again."
        )
    settings, units = FeatureSettings.from_dict(measuring.settings), measuring.units
    if record:
        _check_settings(table, record.settings, settings)
        units.require(record.units, table_name(table))
    if record or set(needed) <= set(table.columns) or not is_case_list(table):
        return MeasuredTable(table)
    cases = read_cases(table, channel=settings.channel)
    if measuring.masked and not _has_masks(cases):
        raise InputError(
            f"{table_name(table)} names no masks, and the model learnt from outlined regions. "
            "Add the column `mask`."
        )
    reading = _ReadingAtOneScale(
        **vars(units.reading(reading)),
        usual_spacing=tuple(measuring.usual_spacing or ()),
        assumes_spacing=not units.recorded,
        in_pixels=units.recorded and not measuring.usual_spacing,
    )
    measured = _measure(table, cases, measuring, reading, as_runner(client).step("new cases"), learnt=units)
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
    table: pd.DataFrame,
    cases: list[Case],
    measuring: Measuring,
    reading: Reading,
    client: Executor | None,
    outlines: Outlines = Outlines(),
    learnt: ChannelUnits | None = None,
) -> MeasuredTable:
    from voxlearn.features.extract import CaseJob, case_files, measure_cases
    from voxlearn.features.reliability import FurtherOutlines

    settings = FeatureSettings.from_dict(measuring.settings)
    files = case_files(table, settings, outlines.second_mask, cases=cases)
    further = FurtherOutlines(outlines.perturb, outlines.seed, outlines.second_mask is not None)
    found = measure_cases(table, files, CaseJob(settings, reading, further, learnt), client)
    # A column of the list such as `region` may be the site or the target, so it keeps its name.
    renamed = [name for name in ROW_NAMES if name in table and f"case_{name}" in found.frame]
    frame = found.frame.drop(columns=renamed).rename(columns={f"case_{name}": name for name in renamed})
    frame = with_origin(frame, table, found.frame)
    record = found.record
    spacing = measuring.usual_spacing or record.usual_spacing
    measuring = replace(measuring, usual_spacing=spacing, units=record.units)
    measured = MeasuredTable(frame, record.columns, measuring, found.failures, found.case_rows)
    return replace(measured, further_readings=found.further_readings)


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

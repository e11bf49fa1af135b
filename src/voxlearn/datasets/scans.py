"""Features from a case list's images, measured in the same way for training and ever after."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from voxlearn.cases.case_lists import is_case_list, read_cases
from voxlearn.cases.runner import Executor, as_runner
from voxlearn.datasets.survey import harmonised, spacing_text
from voxlearn.features.catalogue import VERSION, feature_named
from voxlearn.features.feature_record import ROW_NAMES, feature_record
from voxlearn.features.settings import DEFAULTS, FeatureSettings
from voxlearn.images.image import Image
from voxlearn.images.pictures import with_spacing
from voxlearn.io.reading import Reading, ScanLike
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.formatting import listed, to_text
from voxlearn.runtime.messages import warn
from voxlearn.tables.origin import table_name

_CHOICE_OF_OUTPUT = ("families", "aggregation", "all", "region", "split")  # these change no feature's value
_SHAPE_AND_MARGIN = ("morph_", "margin_")
_IN_SCANNER_UNITS = ("morph_integ_int", "margin_rim_mean", "margin_rim_difference")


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
class Measured:
    table: pd.DataFrame
    features: Sequence[str] = ()
    """The columns that came from images."""
    measuring: Measuring | None = None
    failures: Mapping[str, str] = field(default_factory=dict)
    """Why each case that has no rows could not be measured."""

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
            f"{spacing_text(self.usual_spacing)}. For true sizes, add the column `spacing` or give --spacing."
        )
        return [with_spacing(image, self.usual_spacing) for image in images]


def measure_for_training(
    table: pd.DataFrame,
    given: FeatureSettings | Mapping[str, Any] | None,
    as_scanned: bool,
    reading: Reading,
    client: Executor | None,
) -> Measured:
    """Measure a case list. A table that was measured before, or that names no images, stays as it is."""
    settings = given if isinstance(given, FeatureSettings) else FeatureSettings.from_dict(given or {})
    record = feature_record(table)
    if not record and _needs_measuring(table):
        settings, spacing = (settings, None) if as_scanned else harmonised(table, settings, reading, client)
        return _measure(
            table, Measuring(settings.to_dict(), VERSION, spacing, _has_masks(table)), reading, client
        )
    if settings != DEFAULTS and not (record and settings == record.settings):
        raise InputError(
            f"{table_name(table)} holds its features already. Feature settings apply to a case list."
        )
    if record is None:
        return Measured(table, _feature_columns(table) if is_case_list(table) else ())
    measuring = Measuring(record.settings.to_dict(), record.version, record.usual_spacing, _has_masks(table))
    return Measured(table, record.columns, measuring)


def measure_like(
    table: pd.DataFrame,
    measuring: Measuring | None,
    needed: Sequence[str],
    reading: Reading,
    client: Executor | None,
) -> Measured:
    """The table with the `needed` features, measured as those of a model were."""
    if measuring is None:
        return Measured(table)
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
        return Measured(table)
    if measuring.masked and not _has_masks(table):
        raise InputError(
            f"{table_name(table)} names no masks, and the model learnt from outlined regions. "
            "Add the column `mask`."
        )
    measured = _measure(table, measuring, reading, as_runner(client).step("new cases"))
    if absent := [name for name in filter(feature_named, needed) if name not in measured.table]:
        raise InputError(
            f"The scans of {table_name(table)} do not give {listed(absent, 3)}, which the model needs. "
            "They must have the same channels as the training scans, and be 2-D or 3-D as those were."
        )
    return measured


def _needs_measuring(table: pd.DataFrame) -> bool:
    """A table that `features` wrote loses its settings when another program saves it under a new name."""
    if not (is_case_list(table) and _feature_columns(table)):
        return is_case_list(table)
    cases = read_cases(table)
    is_listed_once = len({(*case.paths, case.series, case.roi) for case in cases}) == len(cases)
    again = is_listed_once and all(path.exists() for case in cases for path in case.paths)
    outcome = "They were used as they are, so the model predicts from such tables and not from images."
    if again:
        outcome = "The images were measured again. To use the columns instead, name them with --features."
    warn(
        f"{table_name(table)} holds features, but not the settings that they were measured with. {outcome} "
        "Labels from another table can be added with --join."
    )
    return again


def _feature_columns(table: pd.DataFrame) -> list[str]:
    return list(filter(feature_named, table.columns))


def _has_masks(table: pd.DataFrame) -> bool:
    return is_case_list(table) and any(case.mask or case.labels for case in read_cases(table))


def _measure(
    table: pd.DataFrame, measuring: Measuring, reading: Reading, client: Executor | None
) -> Measured:
    from voxlearn.features.extract import measure_features

    reading = _ReadingWithUsualSpacing(**vars(reading), usual_spacing=tuple(measuring.usual_spacing or ()))
    found = measure_features(
        table, settings=FeatureSettings.from_dict(measuring.settings), reading=reading, client=client
    )
    # A column of the list such as `region` may be the site or the target, so it keeps its name.
    renamed = [name for name in ROW_NAMES if name in table and f"case_{name}" in found.frame]
    frame = found.frame.drop(columns=renamed).rename(columns={f"case_{name}": name for name in renamed})
    frame.attrs = table.attrs | found.frame.attrs
    measuring = replace(measuring, usual_spacing=measuring.usual_spacing or found.record.usual_spacing)
    return Measured(frame, found.record.columns, measuring, found.failures)


def _check_settings(table: pd.DataFrame, used: FeatureSettings, needed: FeatureSettings) -> None:
    found = used.to_dict()
    differences = "; ".join(
        f"--{name.replace('_', '-')} {to_text(found[name] or 'none')} instead of {to_text(value or 'none')}"
        for name, value in needed.to_dict().items()
        if name not in _CHOICE_OF_OUTPUT and found[name] != value
    )
    if differences:
        raise InputError(
            f"{table_name(table)} was not measured as the training images were: {differences}. "
            "Give the case list itself, and it is measured with the model's settings."
        )

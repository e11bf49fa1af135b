"""Which columns are features, their matrix, and whether new values lie where the training values did."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Self, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Floats, Indices
from voxlearn.algorithms.column_statistics import column_quantiles, distinct_counts
from voxlearn.cases.case_lists import calibration_columns
from voxlearn.datasets.follow_up_columns import check_survival_options
from voxlearn.features.catalogue import feature_named
from voxlearn.features.feature_record import feature_record
from voxlearn.io.stored_model import Content, stored_array
from voxlearn.metrics.class_labels import Task, class_places, encode_classes
from voxlearn.runtime.checks import LARGEST_VALUE, check_choice
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.formatting import listed
from voxlearn.runtime.messages import note, warn
from voxlearn.tables.columns import (
    as_names,
    column_roles,
    date_columns,
    diagnostic_columns,
    find_columns,
    id_columns,
    matching,
    missing_column,
    numeric_matrix,
    require_column,
    wildcard_matches,
)
from voxlearn.tables.origin import row_place, table_name

_SIZE_WORDS = ("volume", "area", "size", "diameter")
_NO_SIZE = re.compile(r"(?i)(voxel|pixel|matrix|sample|file|bin)[_ ]?size|body|^diagnostics_")
_FEW_CATEGORIES = 10
_MOST_CATEGORIES = 50
_FALSE_ALARM = 1e-3
_FEWEST_TO_COMPARE = 5
_OTHER_UNIT = 5  # the least factor between units: months and years, or centimetres and millimetres, have more
_MISSING_CODES = (-9999, -999, -99, -9, 99, 999, 9999, 99999)


@dataclass(frozen=True)
class ColumnOptions:
    """Which columns are used, and for what.

    Parameters
    ----------
    patient
        The column that says whose row it is: by default `patient`. `none` makes each row a patient.
    event
        For survival: the column that says whether the target, a time, ended with the event.
    horizon
        For survival: the time at which it is predicted and scored. By default the events' median time.
    positive
        The positive class, or the value that means an event. It is inferred for 1 against 0, true, yes,
        positive and malignant.
    task
        Whether the target holds classes or a quantity. By default this is told from its values.
    features
        Use only these features. A star stands for any text, as in `'morph_*'`.
    columns
        Add these clinical columns, and compare clinical, image and combined models.
    drop
        Leave these columns out.
    allow
        Use these features although they look like target leakage, or like a site.
    """

    patient: str | None = None
    event: str | None = None
    horizon: float | None = None
    positive: str | None = None
    task: Task | None = None
    features: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    allow: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.task is not None:
            check_choice("`task=`", self.task, get_args(Task))
        check_survival_options(self.event, self.horizon, self.task)
        for name in ("features", "columns", "drop", "allow"):
            object.__setattr__(self, name, tuple(as_names(getattr(self, name))))

    def finds_features_in(self, table: pd.DataFrame) -> bool:
        """Whether the features asked for are columns from another tool, so that no image need be measured."""
        return (
            bool(self.features)
            and not feature_record(table)
            and all(wildcard_matches(table, name) for name in self.features)
        )


@dataclass(frozen=True, eq=False)
class FeatureColumns:
    """The matrix holds the numeric columns, then an indicator for each category of each text column.

    An indicator that does not vary in a training fold is dropped there, so no fold gains from another's.
    """

    numeric: list[str]
    text: list[str]
    categories: list[list[str]]
    bounds: Floats
    """Per numeric column: far below, the least and the greatest training value, and far above."""
    row_count: int

    @classmethod
    def learn(cls, table: pd.DataFrame, numeric: list[str], text: list[str]) -> Self:
        categories = []
        for name in text:
            names, (codes,) = encode_classes(table[name])
            counts = np.bincount(codes[codes >= 0])
            common = np.sort(np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES])
            categories.append([names[code] for code in common if counts[code] > 1])
        return cls(numeric, text, categories, _bounds(feature_values(table, numeric)), len(table))

    @classmethod
    def from_content(cls, content: Content) -> Self:
        stored_array(content["bounds"], np.float64, 4, len(content["numeric"]))
        return cls(**content)

    @property
    def names(self) -> list[str]:
        return [*self.numeric, *self.text]

    def labels(self) -> list[str]:
        """What each column of the matrix holds."""
        pairs = zip(self.text, self.categories, strict=True)
        return [*self.numeric, *(f"{name} = {value}" for name, values in pairs for value in values)]

    def sources(self) -> Indices:
        """For each column of the matrix, its place in `names`."""
        widths = [1] * len(self.numeric) + list(map(len, self.categories))
        return np.repeat(np.arange(len(widths)), widths)

    def matrix(self, table: pd.DataFrame) -> Floats:
        """Columns are found by name, in any order."""
        table = self.columns(table)
        parts = [feature_values(table, self.numeric)]
        for name, categories in zip(self.text, self.categories, strict=True):
            found, (codes,) = encode_classes(table[name])
            places = np.append(class_places(found, categories), -1)[codes]
            parts.append(np.where(codes[:, None] < 0, np.nan, places[:, None] == np.arange(len(categories))))
        return np.hstack(parts)

    def gaps(self, x: Floats) -> NDArray[np.bool_]:
        """Which cells of the matrix are missing, with one column for all the indicators of a text."""
        return np.isnan(x)[:, np.unique(self.sources(), return_index=True)[1]]

    def filled_rows(self, table: pd.DataFrame, x: Floats, rows: Indices) -> Indices:
        """Those of `rows` that have features. A failed measurement leaves none, or only an age and a sex."""
        known = np.count_nonzero(~self.gaps(x), axis=1)[rows]
        is_empty = known <= np.median(known) / 10
        if is_empty.all():
            raise InputError(f"The features are empty in every row of {table_name(table)}.")
        if is_empty.any():
            places = listed([row_place(table, row) for row in rows[is_empty]], 10, str)
            warn(f"Rows of {table_name(table)} whose features are empty were left out: {places}.")
        return rows[~is_empty]

    def refuse_other_settings(self, table: pd.DataFrame, x: Floats) -> None:
        """Where no record tells how image features were measured, their values must."""
        columns = [place for place, name in enumerate(self.numeric) if feature_named(name)]
        _, least, greatest, _ = self.bounds[:, columns]
        slack = 1e-5 * np.maximum(np.abs(least), np.abs(greatest))  # a spreadsheet rounds
        outside = (x[:, columns] < least - slack) | (x[:, columns] > greatest + slack)
        shifted = np.flatnonzero(self._shifted_columns(outside) & (outside.mean(0) > 0.75))
        if len(x) >= _FEWEST_TO_COMPARE and len(shifted) > max(len(columns) / 20, 1):
            raise InputError(
                f"{table_name(table)} seems not to be measured as the training images were: in most rows, "
                f"{listed([self.numeric[columns[place]] for place in shifted], 3)} lie outside all that the "
                "model learnt from. Measure both with the same settings, and keep the tables as written."
            )

    def refuse_other_units(self, table: pd.DataFrame, x: Floats, used: Indices) -> None:
        """Stop at a feature that is many times larger or smaller than in training, in nearly every row.

        Among hundreds of features, a few may well differ so between scanners.
        """
        columns = used[used < len(self.numeric)]
        _, least, greatest, _ = self.bounds[:, columns]
        values = x[:, columns]
        known = np.count_nonzero(~np.isnan(values), axis=0)
        is_outside = ((values < least) | (values > greatest)).sum(0) >= 0.9 * known
        medians = np.full(len(columns), np.nan)
        medians[is_outside] = column_quantiles(values[:, is_outside], np.array([0.5]))[0]
        is_scaled = (medians > _OTHER_UNIT * (least + greatest) / 2) | (medians < least / 2)
        others = np.flatnonzero(is_scaled & (known >= _FEWEST_TO_COMPARE) & (least >= 0))
        if len(others) > len(columns) / 20:
            first = others[0]
            raise InputError(
                f"{table_name(table)}: {listed([self.numeric[columns[place]] for place in others], 5)} seems "
                f"to be in another unit. The median of {self.numeric[columns[first]]!r} is "
                f"{medians[first]:.4g}, and the model learnt from {least[first]:.4g} to "
                f"{greatest[first]:.4g}. Convert the values, or empty them to predict without them."
            )

    def refuse_other_spellings(self, table: pd.DataFrame, x: Floats, used: Indices) -> None:
        """Stop where unknown categories have taken the place of known ones, as `female` that of `F`."""
        numeric = used[used < len(self.numeric)]
        for column in numeric[self.bounds[2, numeric] - self.bounds[1, numeric] == 1]:  # as 1, 2 for 0, 1
            known, codes = self.bounds[1:3, column], np.unique(x[~np.isnan(x[:, column]), column])
            if len(x) >= _FEWEST_TO_COMPARE and codes.tolist() in ([*known - 1], [*known + 1]):
                raise _recoded(
                    table, self.numeric[column], map("{:g}".format, codes), map("{:g}".format, known)
                )
        sources = self.sources()
        for source in np.unique(sources[used[used >= len(self.numeric)]]):
            name, marks = self.names[source], x[:, sources == source]
            is_unknown = (marks == 0).all(1)
            if is_unknown.sum() < max(len(x) / 5, _FEWEST_TO_COMPARE) or marks.shape[1] > _FEW_CATEGORIES:
                continue
            if not (marks == 1).any(0).all():
                found = self.columns(table)[name][is_unknown].astype(str).unique()
                raise _recoded(table, name, found, self.categories[source - len(self.numeric)])

    def check(self, table: pd.DataFrame, x: Floats, used: Indices) -> None:
        """Warn where the `used` columns of new rows are missing, or unlike anything that was trained on."""
        missing = np.isnan(x[:, used])
        if missing.any():
            note(
                f"{missing.sum():,} missing values of {table_name(table)} were filled with the training "
                "medians."
            )
        if len(x) >= _FEWEST_TO_COMPARE and len(empty := np.unique(self.sources()[used[missing.all(0)]])):
            names = listed([self.names[source] for source in empty], 5)
            warn(f"{names} is empty in every row of {table_name(table)}, so the model predicts without it.")
        if len(sparse := np.flatnonzero(missing.mean(1) > 0.5)):
            warn(f"Most features are missing in {_rows(table, sparse)}, so the prediction there says little.")
        self._check_ranges(table, x, used[used < len(self.numeric)])
        sources = self.sources()
        for source in np.unique(sources[used[used >= len(self.numeric)]]):
            if len(unknown := np.flatnonzero((x[:, sources == source] == 0).all(1))):
                warn(
                    f"'{self.names[source]}' has a value outside those that the model learnt from, "
                    f"in {_rows(table, unknown)}."
                )

    def _check_ranges(self, table: pd.DataFrame, x: Floats, columns: Indices) -> None:
        far_below, least, greatest, far_above = self.bounds[:, columns]
        values, slack = x[:, columns], 1e-6 * (greatest - least)
        outside = (values < least - slack) | (values > greatest + slack)
        is_far = (values < far_below) | (values > far_above)
        # A feature that is a grey level may take only two in training. The next level is not far from them.
        is_level = np.array([self.numeric[column].startswith("ih_") for column in columns], bool)
        is_far &= ~(is_level & ((values == least - 1) | (values == greatest + 1)))
        is_odd_row = outside.sum(1, keepdims=True) > max(len(columns) / 2, 4)
        suspect = is_far | (outside & (is_odd_row | self._shifted_columns(outside)))
        if suspect.any():
            worst = np.argsort(-suspect.sum(0), kind="stable")[: suspect.any(0).sum()]
            warn(
                "Values lie outside the range that the model was trained on, in "
                f"{_rows(table, np.flatnonzero(suspect.any(1)))}: "
                f"{listed([self.numeric[columns[place]] for place in worst], 5)}. "
                "Check their units and source; predictions there may be unreliable."
            )

    def _shifted_columns(self, outside: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Those in which more of the rows lie outside the training range than chance explains."""
        rows, columns = outside.shape
        shifted = outside.sum(0) > max(rows / 5, 1)
        if not shifted.any():
            return shifted
        from scipy.special import bdtrc

        # Two in n + 1 like rows fall outside the range of n. Allow several times that, for an unlucky range.
        chance = bdtrc(outside.sum(0) - 1, rows, min(16 / (self.row_count + 1), 0.5))
        return shifted & (chance < _FALSE_ALARM / columns)

    def columns(self, table: pd.DataFrame) -> pd.DataFrame:
        """The table's features, under the names that they had in training."""
        found = find_columns(table, self.names)
        if absent := [name for name, spelling in zip(self.names, found, strict=True) if spelling is None]:
            if len(absent) == 1:
                others = table.drop(columns=[name for name in found if name is not None])
                error = missing_column(others, absent[0], "the model")
                raise InputError(f"{error} If it is in another table, add that with `join=` and `on=`.")
            raise InputError(f"{table_name(table)} lacks columns that the model needs: {listed(absent)}.")
        return table[found].set_axis(self.names, axis=1)


def choose_features(
    table: pd.DataFrame, options: ColumnOptions, *, measured: Sequence[str], taken: Collection[str]
) -> tuple[FeatureColumns, list[str]]:
    """The features, and those of them that `columns=` added. `taken` are the target, patient and site."""
    unusable = {*taken, *matching(table, options.drop, "`drop=`")}
    allowed = {*matching(table, options.allow, "`allow=`"), *measured}
    ids = set(id_columns(table)) - allowed
    if named := [name for name in (*options.features, *options.columns) if name in {*ids, *taken}]:
        raise InputError(f"{listed(named)} cannot be a feature: it is an id, the site or the target.")
    clinical = matching(table, options.columns, "`columns=`")
    base = matching(table, options.features, "`features=`") or measured
    base = base or list(table.columns.drop(calibration_columns(table)))
    if diagnostics := diagnostic_columns(table):
        note(f"PyRadiomics' {len(diagnostics)} columns of diagnostics are no features, and were left out.")
        unusable.update(diagnostics)
    names = [name for name in dict.fromkeys([*base, *clinical]) if name not in unusable]
    if repeating := [name for name in names if name in ids and not table[name].dropna().is_unique]:
        note(f"These columns look like ids, and were left out: {listed(repeating, 5)}. `allow=` uses one.")
    names = [name for name in names if name not in ids]
    varying = _varying(table[names])
    if constant := [name for name in names if name not in varying]:
        note(f"These columns do not vary, and were left out: {listed(constant, 5)}.")
    names = [name for name in names if name in varying]
    numeric, text = _by_type(table[names], allowed)
    if not (numeric or text):
        raise InputError(f"{table_name(table)} has no column to learn from, besides ids and the target.")
    usable = {*numeric, *text}
    return FeatureColumns.learn(table, numeric, text), [name for name in clinical if name in usable]


def size_column(table: pd.DataFrame, name: str | None, taken: Collection[str | None]) -> str | None:
    """The column of the lesions' size: the one named, or a volume or an area that is not `taken`."""
    if name == "none":
        return None
    if name:
        return require_column(table, name, "`size=`")
    if (record := feature_record(table)) and record.size_column and record.size_column not in taken:
        return record.size_column
    names = [name for name in table.select_dtypes("number") if not (name in taken or _NO_SIZE.search(name))]
    for word in _SIZE_WORDS:
        for found in names:
            if re.search(rf"(?i){word}([_ ]?\(?(ml|[cm]m[23²³]?)\)?)?$", found):
                return found
    return None


def refuse_missing_codes(table: pd.DataFrame, names: Sequence[str]) -> None:
    """Stop at a 999 or -99 that repeats, and lies further from a column's other values than they span."""
    numeric = table[list(names)].select_dtypes("number", exclude="timedelta")
    values = numeric.to_numpy(np.float64, na_value=np.nan)
    is_code = np.isin(values, _MISSING_CODES)
    for column in np.flatnonzero(is_code.sum(0) > 1):
        others = np.unique(values[~is_code[:, column] & ~np.isnan(values[:, column]), column])
        code = max(values[is_code[:, column], column], key=abs)
        if len(others) > 1 and max(code - others[-1], others[0] - code) > np.ptp(others):
            name = numeric.columns[column]
            raise InputError(
                f"{table_name(table)}, column {name!r} holds {code:g} beside values from {others[0]:g} to "
                f"{others[-1]:g}. Add `missing='{code:g}'` if it stands for a missing value, or "
                f"`allow={name!r}` if it was measured."
            )


def _varying(table: pd.DataFrame) -> set[str]:
    floats = table.select_dtypes("floating")  # thousands of them would take seconds in pandas
    counts = table.drop(columns=floats.columns).nunique()
    varies = distinct_counts(floats.to_numpy(np.float64, na_value=np.nan)) > 1
    return {*floats.columns[varies], *counts.index[counts > 1]}


def _by_type(table: pd.DataFrame, allowed: set[str]) -> tuple[list[str], list[str]]:
    """The numbers and the categories. Dates and free text are neither."""
    roles, dates = column_roles(table), date_columns(table) - allowed
    others = [name for name in (*roles.ids, *roles.text) if name not in dates]
    numeric = [*roles.numeric, *(name for name in others if table[name].dtype.kind in "biuf")]
    words = list(table.columns.drop(numeric))
    free = [name for name in words if name in dates or _is_free_text(table[name])]
    if free:
        note(f"These columns hold dates or free text, and were left out: {listed(free, 5)}.")
    return numeric, [name for name in words if name not in free]


def _is_free_text(column: pd.Series) -> bool:
    return column.dtype.kind in "mM" or column.nunique() > max(column.count() / 2, _FEW_CATEGORIES)


def feature_values(table: pd.DataFrame, names: list[str]) -> Floats:
    """These columns as a matrix. A value too large to be squared is refused."""
    values = numeric_matrix(table, names)
    if (too_large := np.abs(values) > LARGEST_VALUE).any():
        row, column = np.argwhere(too_large)[0]
        raise InputError(
            f"{table_name(table)}, {row_place(table, row)}, column {names[column]!r}: "
            f"{values[row, column]:g} is too large to be a measurement. Correct it, "
            "or empty the cell to mark it as missing."
        )
    return values


def _bounds(values: Floats) -> Floats:
    """What counts as far lies further out for a feature with a long tail."""
    least, low, high, greatest = column_quantiles(values, np.array([0, 0.1, 0.9, 1]))
    span = greatest - least
    tail = span / np.maximum(high - low, span / 100 + np.finfo(float).tiny)
    return np.stack([least - span * tail / 2, least, greatest, greatest + span * tail / 2])


def _recoded(table: pd.DataFrame, name: str, found: Iterable[str], known: Iterable[str]) -> InputError:
    return InputError(
        f"{table_name(table)}, column {name!r} holds {listed(list(found), 5)}, where the model learnt "
        f"{listed(list(known))}. Code them as in training, or empty the cells to predict without them."
    )


def _rows(table: pd.DataFrame, positions: Indices) -> str:
    first = row_place(table, int(positions[0]))
    where = first if len(positions) == 1 else f"{len(positions):,} of {len(table):,} rows (first in {first})"
    return f"{where} of {table_name(table)}"

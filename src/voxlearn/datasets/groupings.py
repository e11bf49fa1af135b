"""Columns that group the rows, as patients and sites do, told by their content under any name.

Rows of one patient are alike. So are rows of one age, but no more than rows a year apart, and that is how
an id is told from a measurement. A site has many rows, shifts most features, and has its own share of the
outcome. The limits were set on simulated cohorts; no column of the public test tables reaches them wrongly.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import fdtrc

from voxlearn.algorithms.arrays import Floats, Indices
from voxlearn.datasets.outcome import centred_ranks
from voxlearn.runtime.errors import InputError
from voxlearn.tables.columns import is_person_name, name_words, require_column
from voxlearn.tables.origin import table_name

_MOST_FEATURES = 32
_FEWEST_REPEATED = 8
_FEWEST_PATIENTS = 15  # where only the features are alike, as they also are within a category
_ALIKE_FEATURES, _ALIKE_TARGET = 0.2, 0.6  # intraclass correlations
_SHUFFLES, _BEYOND_CHANCE = 100, 4.5  # in standard deviations of the shuffled likeness
_MOST_SITES, _FEWEST_PER_SITE = 50, 8
_SITE_SHIFT, _BLOCK_SHIFT = 0.15, 0.03  # of the median feature's variance
_TWO_SITES_SHIFT = 0.25  # many a yes or no shifts the features a little
_MOST_PARTS = 8
_FALSE_ALARM = 1e-3

_PLACE = (
    "site|cent(re|er|ro|rum)|hospital|h[oô]pital|ospedale|inst(itut(e|ion)?)?|clinic|klinik(um)?|zentrum"
    "|krankenhaus|standort|ziekenhuis|医院"
)
_SEX = re.compile(r"(?i)[fmw]|(fe)?male|(wo)?man")
_SEX_NAME = re.compile(r"(.* )?(sex[eo]?|gender|geschlecht|(fe)?male)")
_SITE_NAME = re.compile(
    r"((study|trial|clinical|medical|imaging|scan|acquisition|recruiting|treating|source) )?"
    rf"({_PLACE}) ?(id|no|nr|number|code|name)?"
)
_SITE_VALUE = re.compile(
    rf"(?i)^(?=.*\w\W+\w).*\b(hospital|clinic|klinikum|university|infirmary)\b|^({_PLACE})[ _-]?(\d+|\w)$"
)


def site_columns(table: pd.DataFrame, used: Collection[str]) -> list[str]:
    """The columns that plainly hold sites, by their name or by their values' names, less those `used`."""
    sites = []
    for name, dtype in table.dtypes.items():
        is_named = _SITE_NAME.fullmatch(name_words(name)) and not is_person_name(name)
        if name in used or not (is_named or dtype.kind == "O") or not _holds_codes(table[name]):
            continue
        values = table[name].dropna().unique()
        if not 0 < len(values) <= len(table) / 2:
            continue
        if is_named or np.mean([bool(_SITE_VALUE.search(str(value))) for value in values[:100]]) >= 0.5:
            sites.append(name)
    return sites


def find_site(table: pd.DataFrame, site: str | None, used: Collection[str]) -> str | None:
    """The column that `site=` names, or else the first that plainly holds sites."""
    if site == "none":
        return None
    if site:
        return require_column(table, site, "`site=`")
    return next(iter(site_columns(table, used)), None)


def id_beginnings(table: pd.DataFrame, names: Iterable[str]) -> dict[str, pd.Series]:
    """The ways in which these ids may begin with a group's code, as `P01L2` does, by description."""
    beginnings = {}
    for name in names:
        if table[name].dtype.kind != "O" or not table[name].is_unique:
            continue
        ends = [[part.end() for part in re.finditer(r"\d+|[^\W\d_]+", str(cell))] for cell in table[name]]
        for part in range(min(map(len, ends)) - 1)[-_MOST_PARTS:]:
            starts = [str(cell)[: own[part]] for cell, own in zip(table[name], ends, strict=True)]
            if len(set(starts)) > 1:
                beginnings[f"the {starts[0]!r} that begins an id in {name!r}"] = pd.Series(
                    starts, table.index
                )
    return beginnings


def refuse_unnamed_patients(
    table: pd.DataFrame,
    candidates: Sequence[str],
    x: pd.DataFrame,
    y: Floats,
    copies: Indices,
    hidden: Mapping[str, pd.Series] = {},
) -> None:
    """Stop at a column whose values repeat in rows that are as alike as one patient's.

    `x` holds each row's features and `y` its truth. Rows with the same number in `copies` are kept together
    anyway, so an age that they share shows nothing. `hidden` are further candidates that are no columns.
    """
    values = {**{name: table[name] for name in candidates}, **hidden}
    features, truth = _standardised(x), _standardised(pd.DataFrame(y)).to_numpy()
    firsts = np.unique(copies, return_index=True)[1]
    likeness = {}
    for name, codes in _coded(values):
        rows = np.flatnonzero(codes >= 0)
        if codes.max() + 1 < 0.9 * len(firsts):
            rows = firsts[codes[firsts] >= 0]
        codes = np.unique(codes[rows], return_inverse=True)[1]
        counts = np.bincount(codes)
        if np.count_nonzero(counts > 1) < _FEWEST_REPEATED:
            continue
        likeness[name] = _clear_likeness(truth[rows], codes, _ALIKE_TARGET)
        if len(counts) >= max(_FEWEST_PATIENTS, np.sqrt(len(rows))):
            others = features.to_numpy()[:, features.columns != name]
            likeness[name] += _clear_likeness(others[rows], codes, _ALIKE_FEATURES)
    if any(likeness.values()):
        name = max(likeness, key=likeness.__getitem__)
        what, way_out = f"column {name!r}", f"Add `patient={name!r}`"
        if name in hidden:
            what, way_out = name, "Put it in a column `patient`"
        raise InputError(
            f"{table_name(table)}, {what} repeats like an id: it has {values[name].nunique():,} "
            f"values in {len(table):,} rows, and rows that share one are as alike as a patient's. Taken as "
            f"unrelated, they would flatter the result. {way_out} if it names the patients, "
            "or add `patient='none'` if the rows are unrelated."
        )


def refuse_unnamed_sites(
    table: pd.DataFrame,
    candidates: Sequence[str],
    x: pd.DataFrame,
    y: Floats,
    hidden: Mapping[str, pd.Series] = {},
) -> None:
    """Stop at a category that shifts most features and differs in its outcome, as a hospital does."""
    features, truth = _standardised(x), _standardised(pd.DataFrame(y)).to_numpy()
    constant = np.ones((len(table), 1))
    values = {**{name: table[name] for name in candidates}, **hidden}
    for name, codes in _coded(values):
        count, others = codes.max() + 1, features.to_numpy()[:, features.columns != name]
        if not 2 <= count <= min(_MOST_SITES, len(table) / _FEWEST_PER_SITE) or not others.size:
            continue
        in_blocks = np.count_nonzero(np.diff(codes)) < count  # as when the sites' tables were put end to end
        if count == 2 and not in_blocks and _is_sex(name, values[name]):
            continue
        if _explained(truth, constant, codes)[1] > _FALSE_ALARM:
            continue
        known = [constant, truth]
        if values[name].dtype.kind != "O" and count > 2:  # a grade shifts features too, but steadily
            known.append(codes[:, None])
        share, chance = _explained(others, np.hstack(known), codes)
        least = _BLOCK_SHIFT if in_blocks and count > 2 else _SITE_SHIFT
        if count == 2 and not in_blocks:
            least = _TWO_SITES_SHIFT
        if share < least or chance >= _FALSE_ALARM:
            continue
        what = f"column {name!r}"
        way_out = f"Add `site={name!r}` if it is the site, or `allow={name!r}` if it describes the patient."
        if name in hidden:
            what, way_out = name, "Put it in a column `site` if it is the site, or else add `site='none'`."
        raise InputError(
            f"{table_name(table)}, {what} may be the site: both the outcome and most features differ "
            f"between its {count} values. A model would learn where a patient came from. {way_out}"
        )


def _is_sex(name: str, column: pd.Series) -> bool:
    return bool(_SEX_NAME.fullmatch(name_words(name))) or all(
        _SEX.fullmatch(str(value)) for value in column.dropna().unique()
    )


def _holds_codes(column: pd.Series) -> bool:
    if column.dtype.kind == "f":
        return not (column.to_numpy(np.float64, na_value=np.nan) % 1 > 0).any()
    return column.dtype.kind in "iuOM"


def _coded(columns: Mapping[str, pd.Series]) -> Iterator[tuple[str, Indices]]:
    """Text, whole numbers and two values, such as 1.5 and 3 T, as ordered codes. Missing is -1."""
    for name, column in columns.items():
        if _holds_codes(column) or len(pd.unique(column.array)) == 2:
            yield name, pd.factorize(column, sort=column.dtype.kind != "O")[0]


def _standardised(x: pd.DataFrame) -> pd.DataFrame:
    """The ranks of some evenly spaced columns, with variance 1."""
    x = x.iloc[:, :: x.shape[1] // _MOST_FEATURES + 1]
    ranks = centred_ranks(x.to_numpy(np.float64, na_value=np.nan))
    varies = ranks.any(0)
    return pd.DataFrame(ranks[:, varies] / ranks[:, varies].std(0), columns=x.columns[varies])


def _clear_likeness(z: Floats, codes: Indices, least: float) -> float:
    """The likeness, or 0 if it is below `least` or may be chance."""
    if not z.size or (likeness := _likeness(z, codes)) < least:
        return 0
    random = np.random.default_rng(0)
    shuffled = [_likeness(z, random.permutation(codes)) for _ in range(_SHUFFLES)]
    return likeness if likeness > _BEYOND_CHANCE * np.std(shuffled) else 0


def _likeness(z: Floats, codes: Indices) -> float:
    """How much closer the rows of one value are than rows of successive values, up to 1 for copies.

    It is an intraclass correlation from which any steady trend is removed. Each value counts once.
    """
    counts = np.bincount(codes)
    means = csr_array((1 / counts[codes], (codes, np.arange(len(codes))))) @ z
    variances = np.bincount(codes, np.square(z).mean(1)) / counts - np.square(means).mean(1)
    successive = np.square(np.diff(means, axis=0)).mean(1) + variances[1:] + variances[:-1]
    beside = np.convolve(np.pad(successive, 1, "edge"), [0.5, 0.5], "valid")
    repeats = counts > 1
    within = 2 * variances[repeats] * counts[repeats] / (counts[repeats] - 1)
    return float(1 - within.mean() / max(beside[repeats].mean(), 1e-9)) * min(beside[repeats].mean(), 1)


def _explained(z: Floats, known: Floats, codes: Indices) -> tuple[float, float]:
    """The share of the median column's variance that `codes` explain beyond `known`, and its F test's p."""
    squares, ranks = [], []
    for design in (known, np.hstack([known, np.eye(codes.max() + 2)[codes]])):
        weights, _, rank, _ = np.linalg.lstsq(design, z)
        squares.append(np.square(z - design @ weights).sum(0) + 1e-9)
        ranks.append(rank)
    share = float(np.clip(np.median(1 - squares[1] / squares[0]), 0, 1 - 1e-9))
    added, left = max(ranks[1] - ranks[0], 1), len(z) - ranks[1]
    return share, float(fdtrc(added, left, share / added / ((1 - share) / left)))

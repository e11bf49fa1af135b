"""Options that name several columns."""

import re
from collections.abc import Sequence

import pandas as pd

from voxlearn.tables.columns import require_column

Names = str | Sequence[str] | None


def as_names(names: Names) -> list[str]:
    return [] if names is None else [names] if isinstance(names, str) else list(names)


def matching(table: pd.DataFrame, patterns: Names, option: str) -> list[str]:
    """The columns that `patterns` name. One that names none is an error, which mentions `option`."""
    found: list[str] = []
    for pattern in as_names(patterns):
        found += wildcard_matches(table, pattern) or [require_column(table, pattern, option)]
    return list(dict.fromkeys(found))


def wildcard_matches(table: pd.DataFrame, pattern: str) -> list[str]:
    """The column of exactly this name, or else those that fit it if * stands for any text."""
    if pattern in table:
        return [pattern]
    wildcard = re.compile(".*".join(map(re.escape, pattern.split("*"))))
    return list(filter(wildcard.fullmatch, table.columns))

"""A small JSON record that travels with a table, such as the settings that its features were measured with.

A stored record is sealed with a few of the table's values. It still applies once a spreadsheet has rounded,
sorted or added to the table, but not to another table that has taken the file's name.
"""

import json
import math
from collections.abc import Mapping
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from voxlearn.runtime.formatting import to_plain
from voxlearn.runtime.messages import warn
from voxlearn.tables.origin import table_name

_RECORD = "voxlearn.record"
_VERSION = 1
_PROBE_ROWS = 8
_ROUNDING = 1e-5  # Excel saves as few as six digits


def with_record(table: pd.DataFrame, record: Mapping[str, Any]) -> pd.DataFrame:
    """The table with `record` attached. `write_table` stores it and `read_table` brings it back."""
    table = table.copy(deep=False)
    table.attrs[_RECORD] = json.dumps({"record": to_plain(record), "columns": list(map(str, table))})
    return table


def table_record(table: pd.DataFrame) -> dict[str, Any]:
    """The table's record, or an empty one. A selection that keeps none of its numbers has lost it."""
    if _RECORD not in table.attrs:
        return {}
    attached = json.loads(table.attrs[_RECORD])
    kept = table.dtypes[table.columns.isin(attached["columns"])]
    is_whole = len(kept) == len(attached["columns"])
    return attached["record"] if is_whole or any(dtype.kind == "f" for dtype in kept) else {}


def seal_record(table: pd.DataFrame) -> str | None:
    """The table's record as it is stored in a file."""
    record = table_record(table)
    if not record:
        return None
    rows = _probe_rows(table).select_dtypes("number")
    values = rows.to_numpy(np.float64, na_value=np.nan).T.tolist()
    finite = {name: list(filter(math.isfinite, cells)) for name, cells in zip(rows, values, strict=True)}
    # Whole numbers are labels and counts, which say little of which table this is and are often edited.
    probes = {name: cells for name, cells in finite.items() if any(cell % 1 for cell in cells)} or finite
    seal = {name: [float(f"{cell:.8g}") for cell in cells] for name, cells in probes.items() if cells}
    stored = {"version": _VERSION, "record": record, "rows": len(table), "columns": list(table), "seal": seal}
    return json.dumps(stored, separators=(",", ":"))


def unseal_record(table: pd.DataFrame, stored: str | bytes | None) -> pd.DataFrame:
    """Attach a stored record, if it was written for this table."""
    if not stored:
        return table
    try:
        contents = json.loads(stored)
        if contents["version"] == _VERSION and _fits(table, contents):
            return with_record(table, dict(contents["record"]))
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    warn(
        f"The settings stored with {table_name(table)} were ignored: "
        "they are damaged, or the table's values are no longer those that they were written for."
    )
    return table


def _fits(table: pd.DataFrame, contents: dict[str, Any]) -> bool:
    """Every sealed column that is left must hold some of its values: other settings change only a few."""
    if not contents["seal"]:
        return len(table) == contents["rows"] and set(contents["columns"]) <= set(table.columns)
    seal = {name: probes for name, probes in contents["seal"].items() if name in table}
    if not seal:
        return False
    sealed, rows_left = table[list(seal)], min(len(table) / contents["rows"], 1)
    probes = np.array(list(zip_longest(*seal.values(), fillvalue=np.nan)), np.float64)
    # Unless the table was edited, the values are where they were taken from.
    shares = (_shares_found(probes, rows) for rows in (_probe_rows(sealed), sealed))
    return any(found.min() > 0 and found.mean() >= rows_left / 2 for found in shares)


def _probe_rows(table: pd.DataFrame) -> pd.DataFrame:
    return table.take(np.linspace(0, len(table) - 1, min(len(table), _PROBE_ROWS)).astype(int))


def _shares_found(probes: NDArray[np.float64], table: pd.DataFrame) -> NDArray[np.float64]:
    """For each column, the share of its probes that it holds. `probes` is padded with NaN."""
    if any(dtype.kind == "O" for dtype in table.dtypes.tolist()):
        table = table.apply(pd.to_numeric, errors="coerce")
    values = table.to_numpy(np.float64, na_value=np.nan)
    # In fixed notation Excel keeps nine decimals, whatever the size of the number.
    tolerances = _ROUNDING * np.abs(probes) + 1e-9 * (np.abs(probes) > 1e-9)
    found = [
        (np.abs(values - row) <= tolerance).any(axis=0)
        for row, tolerance in zip(probes, tolerances, strict=True)
    ]
    return np.sum(found, axis=0) / np.isfinite(probes).sum(axis=0)

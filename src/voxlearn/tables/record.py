"""A small JSON record that travels with a table, such as the settings that its features were measured with.

A stored record is sealed with a few of the table's values. It still applies once a spreadsheet has rounded,
sorted or added to the table, but not to another table that has taken the file's name.
"""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from voxlearn.runtime.plain import to_plain
from voxlearn.runtime.remarks import warn
from voxlearn.tables.origin import table_name

_RECORD = "voxlearn.record"
_VERSION = 1
_PROBE_ROWS = 8
_ROUNDING = 1e-5  # Excel saves as few as six digits


def with_record(table: pd.DataFrame, record: Mapping[str, Any]) -> pd.DataFrame:
    """The table with `record` attached. `write_table` stores it and `read_table` brings it back."""
    table = table.copy(deep=False)
    table.attrs[_RECORD] = json.dumps(
        {"record": to_plain(record), "columns": table.columns.astype(str).tolist()}
    )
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
    rows = table.iloc[np.unique(np.linspace(0, len(table) - 1, min(len(table), _PROBE_ROWS)).astype(int))]
    probes = {name: _finite(cells) for name, cells in rows.select_dtypes("number").items()}
    # Whole numbers are labels and counts, which say little of which table this is and are often edited.
    probes = {name: values for name, values in probes.items() if (values % 1).any()} or probes
    seal = {
        name: [float(f"{value:.8g}") for value in values] for name, values in probes.items() if values.size
    }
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
    shares = [_share_found(probes, table[name]) for name, probes in contents["seal"].items() if name in table]
    rows_left = min(len(table) / contents["rows"], 1)
    return bool(shares) and min(shares) > 0 and sum(shares) / len(shares) >= rows_left / 2


def _share_found(probes: list[float], column: pd.Series) -> float:
    values = _finite(column)
    # In fixed notation Excel keeps nine decimals, whatever the size of the number.
    found = [
        (np.abs(values - probe) <= _ROUNDING * abs(probe) + 1e-9 * (abs(probe) > 1e-9)).any()
        for probe in probes
    ]
    return sum(found) / len(found)


def _finite(column: pd.Series) -> np.ndarray:
    values = pd.to_numeric(column, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    return values[np.isfinite(values)]

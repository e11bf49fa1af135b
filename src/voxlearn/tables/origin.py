"""Where a table came from: its file, and a record such as the settings that measured its features.

These two are all that `DataFrame.attrs` carries. They cannot be arguments, because the user's own code holds
the table between `read_table` and the job that needs its relative paths or its settings.
"""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from voxlearn.runtime.formatting import to_plain
from voxlearn.runtime.messages import file_name, warn

if TYPE_CHECKING:
    import pandas as pd

# The values are strings, because pandas copies `attrs` deeply in every operation.
_PATH, _RECORD = "voxlearn.path", "voxlearn.record"
_VERSION = 1
_PROBE_ROWS = 8
_ROUNDING = 1e-5  # Excel saves as few as six digits


def remember_path(table: "pd.DataFrame", path: Path) -> None:
    """Keep the file that the table was read from."""
    table.attrs[_PATH] = str(path.absolute())


def table_path(table: "pd.DataFrame") -> Path | None:
    """The file that the table was read from, if any."""
    return Path(table.attrs[_PATH]) if _PATH in table.attrs else None


def table_name(table: "pd.DataFrame") -> str:
    """The file's name without its folder, for messages and reports."""
    return file_name(path) if (path := table_path(table)) else "the table"


def table_folder(table: "pd.DataFrame") -> Path:
    """The folder that the table's relative paths start from: its file's, or else the working folder."""
    return path.parent if (path := table_path(table)) else Path.cwd()


def row_place(table: "pd.DataFrame", position: int) -> str:
    """The row at `position`, for a message. A selection from `as_table`'s rows keeps their numbers."""
    if table.index.dtype.kind == "i":
        position = table.index[position]
    return f"data row {position + 1}"


def with_index(result: "pd.DataFrame", index: "pd.Index | None") -> "pd.DataFrame":
    """A result under its input's index, so that pandas assigns each value to the row that it is for.

    Ids that came from the index go back there: pandas refuses a name that is both a level and a column.
    """
    if index is None:
        return result
    levels = [name for name in index.names if name in result.columns]
    repeated = [name for name in levels if result[name].tolist() == index.get_level_values(name).tolist()]
    return result.drop(columns=repeated).set_axis(index)


def with_origin(table: "pd.DataFrame", *sources: "pd.DataFrame") -> "pd.DataFrame":
    """The table with the file and the record of the last source that has them. Without sources, with none."""
    table = table.copy(deep=False)
    table.attrs = {key: value for source in sources for key, value in source.attrs.items()}
    return table


def with_record(table: "pd.DataFrame", record: Mapping[str, Any]) -> "pd.DataFrame":
    """The table with `record` attached. `write_table` stores it and `read_table` brings it back."""
    table = table.copy(deep=False)
    table.attrs[_RECORD] = json.dumps({"record": to_plain(record), "columns": list(map(str, table))})
    return table


def table_record(table: "pd.DataFrame") -> dict[str, Any]:
    """The table's record, or an empty one. A selection that keeps none of its numbers has lost it."""
    if _RECORD not in table.attrs:
        return {}
    attached = json.loads(table.attrs[_RECORD])
    kept = table.dtypes[table.columns.isin(attached["columns"])]
    is_whole = len(kept) == len(attached["columns"])
    return attached["record"] if is_whole or any(dtype.kind == "f" for dtype in kept) else {}


def seal_record(table: "pd.DataFrame") -> str | None:
    """The table's record as it is stored in a file, sealed with a few of the table's values.

    It then still applies once a spreadsheet has rounded, sorted or added to the table, but not to another
    table that has taken the file's name.
    """
    record = table_record(table)
    if not record:
        return None
    positions = np.linspace(0, len(table) - 1, min(len(table), _PROBE_ROWS)).astype(int)
    rows = table.take(positions).select_dtypes("number")
    values = rows.to_numpy(np.float64, na_value=np.nan).T.tolist()
    finite = {name: list(filter(math.isfinite, cells)) for name, cells in zip(rows, values, strict=True)}
    # Whole numbers are labels and counts, which say little of which table this is and are often edited.
    probes = {name: cells for name, cells in finite.items() if any(cell % 1 for cell in cells)} or finite
    seal = {name: [float(f"{cell:.8g}") for cell in cells] for name, cells in probes.items() if cells}
    stored = {"version": _VERSION, "record": record, "rows": len(table), "columns": list(table), "seal": seal}
    return json.dumps(stored, separators=(",", ":"))


def unseal_record(table: "pd.DataFrame", stored: str | bytes | None) -> "pd.DataFrame":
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


def _fits(table: "pd.DataFrame", contents: dict[str, Any]) -> bool:
    """Every sealed column that is left must hold some of its values: other settings change only a few."""
    seal = contents["seal"]
    if not seal:
        return len(table) == contents["rows"] and set(contents["columns"]) <= set(table.columns)
    shares = [_share_found(probes, table[name]) for name, probes in seal.items() if name in table]
    rows_left = min(len(table) / contents["rows"], 1)
    return min(shares, default=0) > 0 and sum(shares) / len(shares) >= rows_left / 2


def _share_found(probes: list[float], column: "pd.Series") -> float:
    import pandas as pd

    values = pd.to_numeric(column, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    wanted = np.array(probes, np.float64)[:, None]
    # In fixed notation Excel keeps nine decimals, whatever the size of the number.
    tolerance = _ROUNDING * np.abs(wanted) + 1e-9 * (np.abs(wanted) > 1e-9)
    return (np.abs(values - wanted) <= tolerance).any(axis=1).mean()

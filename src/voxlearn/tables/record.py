"""A small JSON record that travels with a table, such as the settings that its features were measured with."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from voxlearn.runtime.plain import to_plain

if TYPE_CHECKING:
    import pandas as pd

RECORD = "voxlearn.record"


def with_record(table: "pd.DataFrame", record: Mapping[str, Any]) -> "pd.DataFrame":
    """The table with `record` attached. `write_table` stores it and `read_table` brings it back."""
    table = table.copy(deep=False)
    table.attrs[RECORD] = json.dumps({"record": to_plain(record)})
    return table


def table_record(table: "pd.DataFrame") -> dict[str, Any]:
    """The table's record, or an empty one."""
    return json.loads(table.attrs[RECORD])["record"] if RECORD in table.attrs else {}

"""Parquet files, which keep their own names and types."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from voxlearn.io.spreadsheets.contents import check_bytes
from voxlearn.runtime.errors import FileFormatError, OutputError

_RECORD_KEY = b"voxlearn"


def read_parquet(name: str, data: memoryview) -> tuple[pd.DataFrame, bytes | None]:
    """The table, and the record that was stored with it."""
    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        layout = file.metadata
        packed = sum(layout.row_group(index).total_byte_size for index in range(layout.num_row_groups))
        check_bytes(name, max(packed, 8 * layout.num_rows * layout.num_columns))
        table = file.read().to_pandas()
    except (pa.ArrowException, OSError) as error:
        raise FileFormatError(f"{name} is damaged or cut short: {str(error).splitlines()[0]}") from error
    table.attrs = {}
    return table, (file.schema_arrow.metadata or {}).get(_RECORD_KEY)


def write_parquet(name: str, table: pd.DataFrame, record: str | None) -> bytes:
    """The table and `record`, without the `attrs` that name the user's folders."""
    table = table.copy(deep=False)
    table.attrs = {}
    buffer = pa.BufferOutputStream()
    try:
        columns = pa.Table.from_pandas(table, preserve_index=False)
        if record:
            columns = columns.replace_schema_metadata({**columns.schema.metadata, _RECORD_KEY: record})
        pq.write_table(columns, buffer)
    except (pa.ArrowException, OverflowError) as error:
        raise OutputError(f"{name} cannot hold mixed or unusual types: {error}. Write .csv.") from error
    return buffer.getvalue().to_pybytes()

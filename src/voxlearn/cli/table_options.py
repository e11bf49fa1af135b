"""The options of every command on tables."""

from typing import Annotated

from cyclopts import Parameter

from voxlearn.io.spreadsheets.table_reading import TableReading

TableOptions = Annotated[TableReading, Parameter(name="*", group="Reading tables", show_default=False)]
"""Declare `tables: TableOptions = TableReading()`, and list `tables.join` among the command's inputs."""

"""Messages and tables as the rich text of a panel."""

import html
import re

from voxlearn.runtime.formatting import to_columns, to_text
from voxlearn.runtime.results import Row

WARNING, ERROR = "#d98e04", "#e5484d"  # legible in the light theme and the dark
_MOST_ROWS = 200


def paragraph(text: str, colour: str = "") -> str:
    """An option that the text names as Python code is shown as the form names it."""

    def as_field(match: re.Match[str]) -> str:
        value = "" if match[2] in ("", "True") else ": " + match[2].strip('"')
        return f"<i>{match[1].replace('_', ' ')}{value}</i>"

    text = re.sub(r"`(\w+)=([^`]*)`", as_field, html.escape(text, quote=False)).replace("\n", "<br>")
    return f'<p style="color: {colour}">{text}</p>' if colour else f"<p>{text}</p>"


def table(rows: list[Row]) -> str:
    """A panel is narrow, so a table with few rows or very many columns lies on its side."""
    shown = rows[:_MOST_ROWS]
    if len(rows) <= 4 or len(rows[0]) > 20:
        lines = [
            _cell(name, "th", "left") + "".join(_cell(row.get(name)) for row in shown) for name in rows[0]
        ]
    else:
        columns = [[_cell(column.name, "th"), *map(_cell, column.cells)] for column in to_columns(shown)]
        lines = ["".join(cells) for cells in zip(*columns, strict=True)]
    more = f"Save the table for all its {len(rows):,} rows." * (len(rows) > _MOST_ROWS)
    return f'{more}<table cellpadding="3" style="margin: 6px 0"><tr>{"</tr><tr>".join(lines)}</tr></table>'


def _cell(value: object, tag: str = "td", side: str = "right") -> str:
    return f'<{tag} align="{side}" style="white-space: pre">{html.escape(to_text(value))}</{tag}>'

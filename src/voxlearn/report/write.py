"""A result as one HTML file that loads nothing from anywhere."""

import html
import importlib
import os
import re
from functools import partial
from importlib.metadata import version
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import jinja2

from voxlearn.runtime.errors import DETAIL_END, DETAIL_START, NAME_END, NAME_START, InputError
from voxlearn.runtime.formatting import to_columns, to_text
from voxlearn.runtime.messages import drawing_page, private_name
from voxlearn.runtime.outputs import PathLike, check_same_kind, replacing
from voxlearn.runtime.results import Result

if TYPE_CHECKING:
    import pandas as pd

_PRIVATE = re.compile(f"(?s){NAME_START}(.*?){NAME_END}|{DETAIL_START}(.*?){DETAIL_END}")
_WITHHELD = "(The cause is left out of an anonymous report.)"
_ID_COLUMNS = ("case", "patient")
# The folders before a file's name, as an error may quote them: of an absolute path, or of a relative one.
_FOLDERS = re.compile(
    r"""(?x) (?<![\w/\\.]) (?:[A-Z]:)? [/\\] (?:[^\s/\\]+ (?:\ [^\s/\\]+){0,4} [/\\])+
           | (?<![\w.~-]) (?:[\w.~^-]+ [/\\])+ (?=[\w.~-]+ \.[A-Za-z]{3,7} \b)"""
)


def write_report(
    result: "Result | pd.DataFrame",
    path: PathLike,
    *,
    anonymous: bool = False,
) -> None:
    """Write any result, or a table of features, as a self-contained HTML file.

    Parameters
    ----------
    result
        What a job returned.
    path
        The file to write.
    anonymous
        Replace file names and ids by numbers, and leave out why cases failed. Pictures are kept.

    Examples
    --------
    >>> write_report(vl.refine(np.eye(8, dtype=int)), "report.html")
    """
    if hasattr(result, "attrs"):
        from voxlearn.features.feature_table import Features

        result = Features.from_table(result)
    if not isinstance(result, Result):
        raise InputError(f"A report shows the result of a voxlearn job, not a {type(result).__name__}.")
    check_same_kind(path, (".html", ".htm"))
    content = render(result, anonymous=anonymous)
    with replacing(path) as temporary:
        temporary.write_text(content, encoding="utf-8", errors="replace")  # a file's name may be no UTF-8


def render(result: Result, *, anonymous: bool = False) -> str:
    """The report's HTML."""
    result = result.anonymised() if anonymous else result
    with drawing_page():
        page = importlib.import_module(f"voxlearn.report.pages.{result.kind}").build(result)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("voxlearn.report"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["text"] = partial(_shown, {} if anonymous else None)
    environment.filters["columns"] = to_columns
    template = environment.get_template("report.html")
    return template.render(page=page, result=result, version=version("voxlearn"))


def render_inline(result: Result) -> str:
    """The report for a notebook, in a frame that keeps its style and script to itself."""
    content = html.escape(render(result))
    style = "width:100%;height:46em;border:0"
    return f'<iframe srcdoc="{content}" sandbox="allow-scripts" style="{style}"></iframe>'


def _shown(aliases: dict[str, str] | None, value: Any, column: Any = None) -> str:
    """A value as the page shows it. With `aliases`, which grow, each private name gets a number."""
    if isinstance(value, PurePath):
        value = private_name(value.name)
    elif column in _ID_COLUMNS and value is not None:
        value = private_name(value)
    elif isinstance(value, list | tuple):
        return ", ".join(_shown(aliases, item) for item in value)

    def replacement(match: re.Match[str]) -> str:
        name, detail = match.groups()
        if name is None:
            return detail if aliases is None else _WITHHELD
        if PurePath(name).is_absolute() or os.path.lexists(name):
            name = PurePath(name).name
        return name if aliases is None else aliases.setdefault(name, f"item {len(aliases) + 1}")

    return _FOLDERS.sub("", _PRIVATE.sub(replacement, to_text(value)))

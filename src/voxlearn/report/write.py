"""A result as one HTML file that loads nothing from anywhere."""

import html
import importlib
import re
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import jinja2

from voxlearn.runtime.errors import InputError
from voxlearn.runtime.formatting import to_columns, to_text
from voxlearn.runtime.outputs import PathLike, replacing
from voxlearn.runtime.results import Result

if TYPE_CHECKING:
    import pandas as pd

# The folders before a file's name, as the cause of a case's failure may quote them.
_FOLDERS = re.compile(
    r"""(?x) (?: (?<![\w/\\.]) (?:[A-Z]:)? [/\\] (?:[\w.~-]+ (?:\ [\w.~-]+){0,3} [/\\])+
           | (?<![\w.~-]) (?:[\w.~-]+ [/\\])+ (?=[\w.~-]+ \.[A-Za-z]{3,7} \b) )"""
)


def write_report(
    result: "Result | pd.DataFrame",
    path: PathLike,
    *,
    anonymous: bool = False,
) -> None:
    """Write any result, or a table of features, as a self-contained HTML file.

    `anonymous` replaces file names and ids.
    """
    if hasattr(result, "attrs"):
        from voxlearn.features.feature_table import Features

        result = Features.from_table(result)
    if not isinstance(result, Result):
        raise InputError(f"A report shows the result of a voxlearn job, not a {type(result).__name__}.")
    content = render(result, anonymous=anonymous)
    with replacing(path) as temporary:
        temporary.write_text(content, encoding="utf-8", errors="replace")  # a file's name may be no UTF-8


def render(result: Result, *, anonymous: bool = False) -> str:
    """The report's HTML."""
    result = result.anonymised() if anonymous else result
    page = importlib.import_module(f"voxlearn.report.pages.{result.kind}").build(result)
    hide = _replacer([*page.private_names, *result.private_names] if anonymous else ())
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("voxlearn.report"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["text"] = lambda value: hide(_FOLDERS.sub("", to_text(_without_folder(value))))
    environment.filters["columns"] = to_columns
    template = environment.get_template("report.html")
    return template.render(page=page, result=result, version=version("voxlearn"))


def render_inline(result: Result) -> str:
    """The report for a notebook, in a frame that keeps its style and script to itself."""
    content = html.escape(render(result))
    style = "width:100%;height:46em;border:0"
    return f'<iframe srcdoc="{content}" sandbox="allow-scripts" style="{style}"></iframe>'


def _without_folder(value: Any) -> Any:
    return value.name if isinstance(value, PurePath) else value


def _replacer(names: Sequence[str]) -> Callable[[str], str]:
    names = [name for name in names if name and name not in ("the image", "the table")]
    if not names:
        return lambda text: text
    aliases = {name: f"item {number}" for number, name in enumerate(dict.fromkeys(names), 1)}
    longest_first = "|".join(map(re.escape, sorted(aliases, key=len, reverse=True)))
    pattern = re.compile(rf"(?<![\w.])(?:{longest_first})(?!\w|\.\w)")
    return lambda text: pattern.sub(lambda match: aliases[match[0]], text)

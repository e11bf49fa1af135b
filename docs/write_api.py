"""Write api.md from the docstrings of the public names."""

import dataclasses
import importlib
import inspect
import re
from pathlib import Path
from typing import Any

import docstring_parser

from voxlearn.runtime.results import Result

PACKAGES = [
    "voxlearn",
    "voxlearn.cluster",
    "voxlearn.embed",
    "voxlearn.preprocess",
    "voxlearn.survival",
    "voxlearn.metrics",
]
HEAD = """# API reference

Every public name of `voxlearn`, `voxlearn.cluster`, `voxlearn.embed`, `voxlearn.preprocess`,
`voxlearn.survival` and `voxlearn.metrics`. Names that are not listed here are private. `help(name)` adds
examples, and `python docs/write_api.py` writes this page.

A job takes paths or loaded objects and returns a result. Besides what is listed, every result has `.table`,
`.notes`, `.warnings` and `.settings`, goes to `write_report`, and shows its report in a notebook."""


def one_line(text: str | None) -> str:
    return " ".join((text or "").split())


def call(name: str, value: Any) -> str:
    """The signature without types, and with a dataclass's default shortened to its name."""
    parameters = [p.replace(annotation=p.empty) for p in inspect.signature(value).parameters.values()]
    arguments = str(inspect.Signature(parameters))
    for parameter in parameters:
        if dataclasses.is_dataclass(parameter.default):
            arguments = arguments.replace(repr(parameter.default), f"{type(parameter.default).__name__}()")
    return f"`{name}{arguments}`"


def parsed(value: Any) -> docstring_parser.Docstring:
    text = re.sub(r"\n\n>>>.*", "", inspect.getdoc(value) or "", flags=re.DOTALL)
    return docstring_parser.parse(text, docstring_parser.Style.NUMPYDOC)


def section(value: Any, kind: str, lead: str = "") -> str:
    """The docstring's entries of one kind, "param" or "attribute", as a list."""
    entries = [entry for entry in parsed(value).params if entry.args[0] == kind]
    lines = [f"- `{entry.arg_name}`: {one_line(entry.description)}" for entry in entries]
    return lead + "\n".join(lines) if lines else ""


def entry(name: str, value: Any) -> str:
    if not value.__module__.startswith("voxlearn"):
        return f"### {name}\n\nscikit-learn's own."
    returned = inspect.signature(value).return_annotation
    is_job = isinstance(returned, type) and issubclass(returned, Result)
    parts = [
        f"### {name}",
        call(name, value),
        *map(one_line, (parsed(value).description or "").split("\n\n")),
        section(value, "param"),
        section(value, "attribute", "It has:\n\n"),
        section(returned, "attribute", "The result has:\n\n") if is_job else "",
    ]
    return "\n\n".join(filter(None, parts))


def reference() -> str:
    sections, errors = [HEAD], []
    for package in map(importlib.import_module, PACKAGES):
        sections.append(f"## `{package.__name__}`")
        for name in sorted(package.__all__, key=str.lower):
            value = getattr(package, name)
            if isinstance(value, type) and issubclass(value, Exception):
                errors.append(f"- `voxlearn.{name}`: {one_line(value.__doc__)}")
            elif callable(value):
                sections.append(entry(name, value))
    return "\n\n".join([*sections, "## Errors", "\n".join(errors)]) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(reference(), "utf-8")

"""Write api.md from the docstrings of the public names."""

import dataclasses
import importlib
import inspect
from pathlib import Path
from typing import Any

PACKAGES = ["voxlearn", "voxlearn.cluster", "voxlearn.embed", "voxlearn.preprocess", "voxlearn.metrics"]
HEAD = """# API reference

Every public name, with its arguments and the start of its docstring; `help(name)` gives the rest. Names that
are not listed here are private. `python docs/write_api.py` writes this page.

A job takes paths or loaded objects and returns a result. Every result has `.table`, `.notes`, `.warnings` and
`.settings`, goes to `write_report`, and shows its report in a notebook.
"""


def entry(name: str, value: Any) -> str:
    if not value.__module__.startswith("voxlearn"):
        return f"- **`{name}`**: scikit-learn's."
    summary = " ".join((inspect.getdoc(value) or "").partition("\n\n")[0].split())
    if isinstance(value, type) and issubclass(value, Exception):
        return f"- **`{name}`**: {summary}"
    parameters = [p.replace(annotation=p.empty) for p in inspect.signature(value).parameters.values()]
    arguments = str(inspect.Signature(parameters))
    for parameter in parameters:
        if dataclasses.is_dataclass(parameter.default):
            arguments = arguments.replace(repr(parameter.default), f"{type(parameter.default).__name__}()")
    return f"- **`{name}`**`{arguments}`: {summary}"


def reference() -> str:
    sections = [HEAD]
    for package in map(importlib.import_module, PACKAGES):
        values = {name: getattr(package, name) for name in sorted(package.__all__, key=str.lower)}
        entries = [entry(name, value) for name, value in values.items() if callable(value)]
        sections.append("\n".join([f"## `{package.__name__}`\n", *entries, ""]))
    return "\n".join(sections)


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(reference(), "utf-8")

"""Every public name is in the reference, and its docstring is complete."""

import importlib
import inspect
import re
from dataclasses import is_dataclass
from pathlib import Path

import docstring_parser
import pytest

import voxlearn as vl
from voxlearn.runtime.options import option_groups
from voxlearn.runtime.results import Result

PAGES = Path(__file__).parents[2] / "docs" / "api"
REFERENCE = "".join(page.read_text("utf-8") for page in PAGES.glob("*.rst"))
PACKAGES = [vl, *map(importlib.import_module, re.findall(r"automodule:: (\S+)", REFERENCE))]
PUBLIC = [
    value
    for package in PACKAGES
    for value in (getattr(package, name) for name in package.__all__)
    if callable(value) and value.__module__.startswith("voxlearn")
]
FUNCTIONS = [value for value in PUBLIC if inspect.isfunction(value) and value is not vl.use_threads]
GROUPS = {type(group) for function in FUNCTIONS for group in option_groups(function).values()}
CLASSES = {value for value in PUBLIC if inspect.isclass(value) and not issubclass(value, Exception)} | GROUPS


def each(values):
    ordered = sorted(values, key=lambda value: value.__name__)
    return pytest.mark.parametrize("value", ordered, ids=lambda value: value.__name__)


def parsed(value):
    return docstring_parser.parse(value.__doc__, docstring_parser.Style.NUMPYDOC)


def test_the_reference_names_every_job_with_its_result_and_options():
    returned = [inspect.signature(function).return_annotation for function in FUNCTIONS]
    results = [kind for kind in returned if inspect.isclass(kind) and issubclass(kind, Result)]
    names = {*vl.__all__, *(kind.__name__ for kind in [*results, *GROUPS])}
    assert names - set(re.findall(r":: voxlearn\S*\.(\w+)", REFERENCE)) == set()


@each([*FUNCTIONS, *CLASSES])
def test_every_parameter_is_described(value):
    owners = [
        owner for owner in getattr(value, "__mro__", [value]) if owner.__module__.startswith("voxlearn")
    ]
    entries = [entry for owner in owners for entry in parsed(owner).params if entry.description]
    described = {name.strip("* ") for entry in entries for name in entry.arg_name.split(",")}
    assert inspect.signature(value).parameters.keys() - described == set()


@each(FUNCTIONS)
def test_a_function_says_what_it_returns(value):
    if inspect.signature(value).return_annotation is not None:
        assert parsed(value).returns.description


@each([*FUNCTIONS, *(kind for kind in CLASSES if hasattr(kind, "fit") or not is_dataclass(kind))])
def test_there_is_an_example_that_runs(value):
    assert [line for line in value.__doc__.splitlines() if ">>>" in line and "+SKIP" not in line]

"""Options, declared once for Python and the command line.

An option is a keyword of a job's function, or a field of a frozen dataclass that is the default of such a
keyword (an option group). Its help is its entry in that docstring. A message names it as Python code in
backticks, such as `align=True`, `classes="auto"` or `spacing=`, and the command line shows that as a flag.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass, replace
from difflib import get_close_matches
from functools import cache, wraps
from typing import Any, TypeVar

from voxlearn.runtime.checks import check_choice
from voxlearn.runtime.errors import InputError

Returned = TypeVar("Returned")

_signature = cache(inspect.signature)  # asked for each case of a list


def option_groups(function: Callable[..., Any]) -> dict[str, Any]:
    """The default of each of a function's option groups, by its keyword."""
    parameters = _signature(function).parameters.values()
    return {each.name: each.default for each in parameters if is_dataclass(type(each.default))}


def grouped(function: Callable[..., Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords as `function` takes them, with each group's fields in that group. Others are refused."""
    own, groups, keywords = _signature(function).parameters, option_groups(function), dict(keywords)
    group_of = {field.name: name for name, group in groups.items() for field in fields(group)}
    for name, default in groups.items():
        given = keywords.get(name) or default
        if isinstance(given, Mapping):
            for key in given:
                check_choice(f"A key of {name}", key, [field.name for field in fields(default)])
            given = replace(default, **given)
        loose = [key for key in keywords if key not in own and group_of.get(key) == name]
        keywords[name] = replace(given, **{key: keywords.pop(key) for key in loose})
    takes_any = any(each.kind == each.VAR_KEYWORD for each in own.values())
    if not takes_any and (unknown := keywords.keys() - own.keys()):
        raise InputError(_no_such_option(function.__name__, min(unknown), [*own, *group_of]))
    return keywords


def with_option_groups(function: Callable[..., Returned]) -> Callable[..., Returned]:
    """Let callers give a group's fields as keywords: `align=True` for `reading=Reading(align=True)`."""

    @wraps(function)
    def call(*args: Any, **keywords: Any) -> Returned:
        return function(*args, **grouped(function, keywords))

    return call


def _no_such_option(job: str, name: str, known: list[str]) -> str:
    if similar := get_close_matches(name, known, n=1):
        return f"{job} has no option {name}. Did you mean {similar[0]}?"
    return f"{job} has no option {name}. It has: {', '.join(known)}."

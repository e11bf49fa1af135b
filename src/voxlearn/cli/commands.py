"""A command's flags and help, made from the signature and docstring of the library function behind it."""

import inspect
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, is_dataclass, replace
from functools import partial, reduce
from operator import or_
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import docstring_parser
from cyclopts import Group, Parameter
from cyclopts.validators import Number

import voxlearn as vl
from voxlearn.cli.flags import flag, with_flags
from voxlearn.runtime.options import grouped

_UNGROUPED = "More about the job"
_ALWAYS_FIRST = ("output", "report", "json")
_SPECIAL: dict[str, dict[str, Any]] = {
    "output": {"alias": "-o"},
    "neighbours": {"alias": "--neighbors"},
    "seed": {"validator": Number(gte=0, lt=2**32)},
}


@dataclass(frozen=True)
class Option:
    """A parameter with its help, and the heading under which it is listed."""

    parameter: inspect.Parameter
    help: str
    heading: str = _UNGROUPED

    @property
    def name(self) -> str:
        return self.parameter.name

    @property
    def is_argument(self) -> bool:
        return self.parameter.kind == inspect.Parameter.POSITIONAL_ONLY


@dataclass(frozen=True)
class Command:
    """A subcommand. Its options are found only once it is called, because that imports its job."""

    name: str
    description: str
    function: Callable[..., int | None]
    """Takes some options itself, and hands the others to the library as `**options`."""
    find_options: Callable[[], list[Option]]
    first: Sequence[str]
    """The options that `--help` explains. It only names the others."""

    def for_cyclopts(self, *, explain_all: bool) -> tuple[Callable[..., int | None], str]:
        """A function with one typed and documented parameter for each flag, and the end of its help."""
        options = self.find_options()
        first = [option for option in options if self._is_first(option)]
        others = [option for option in options if not self._is_first(option)]
        headings = dict.fromkeys(["Inputs", "Main options", _UNGROUPED, *(each.heading for each in others)])
        groups = {heading: Group(heading, sort_key=place) for place, heading in enumerate(headings)}
        parameters = [
            _annotated(option, groups["Inputs" if option.is_argument else "Main options"], show=True)
            for option in first
        ]
        parameters += [_annotated(option, groups[option.heading], show=explain_all) for option in others]

        def call(*arguments: Any, **flags: Any) -> int | None:
            return self.function(*arguments, **grouped(self.function, flags))

        call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return call, "" if explain_all else _named_by_heading(others, list(headings))

    def _is_first(self, option: Option) -> bool:
        is_required = option.parameter.default is inspect.Parameter.empty
        return option.is_argument or is_required or option.name in (*self.first, *_ALWAYS_FIRST)


def command(library: str | None = None, *, first: Sequence[str] = ()) -> Callable[[Any], Command]:
    """Make a command of a function. It also gets the options of the public function called `library`."""

    def decorate(function: Callable[..., int | None]) -> Command:
        description = (inspect.getdoc(function) or "").partition("\nParameters\n")[0]
        return Command(function.__name__, description, function, partial(_both, function, library), first)

    return decorate


def options_of(function: Callable[..., Any], heading: str = _UNGROUPED) -> Iterator[Option]:
    """A function's parameters, with the fields of each option group in that group's place."""
    entries = _help_entries(function)
    for parameter in inspect.signature(function).parameters.values():
        group = type(parameter.default)
        if is_dataclass(group):
            first_sentence = str(inspect.getdoc(group)).partition(".")[0]
            yield from map(as_flag, options_of(group, first_sentence))
        elif parameter.kind != parameter.VAR_KEYWORD:
            yield Option(parameter, entries.get(parameter.name, ""), heading)


def as_flag(option: Option) -> Option:
    return replace(option, parameter=option.parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY))


def with_library_options(own: Sequence[Option], library: Callable[..., Any]) -> list[Option]:
    """A command's own options, and as flags those of `library` but its first parameter and `client`."""
    offered = {option.name: option for option in options_of(library)}
    del offered[next(iter(offered))]
    offered.pop("client", None)
    documented = []
    for option in own:
        same = offered.pop(option.name, option)
        documented.append(replace(option, help=option.help or same.help))
    plain = [option for option in documented if option.heading == _UNGROUPED]
    shared = [option for option in documented if option.heading != _UNGROUPED]
    return [*plain, *map(as_flag, offered.values()), *shared]


def _both(function: Callable[..., Any], library: str | None) -> list[Option]:
    own = list(options_of(function))
    return with_library_options(own, getattr(vl, library)) if library else own


def _help_entries(source: Any) -> dict[str, str]:
    """The Parameters of a function's docstring, or of a class's and its bases'."""
    entries = {}
    for owner in reversed(getattr(source, "__mro__", [source])):
        for entry in docstring_parser.parse(owner.__doc__ or "", docstring_parser.Style.NUMPYDOC).params:
            for name in entry.arg_name.split(", "):
                entries[name] = " ".join((entry.description or "").split())
    return entries


class _SkipPydantic:
    """If anything has imported pydantic, Cyclopts has it check each default, and None is no valid path.

    Adding None to the types instead would change how the word "none" is parsed.
    """

    def __get_pydantic_core_schema__(self, *_: object) -> dict[str, str]:
        return {"type": "any"}


def _annotated(option: Option, group: Group, *, show: bool) -> inspect.Parameter:
    parameter, kind = option.parameter, _typed_as(option.parameter.annotation)
    settings: dict[str, Any] = {"help": with_flags(option.help), "group": group, "show": show}
    if not option.is_argument:
        settings |= {"name": flag(option.name), **_SPECIAL.get(option.name, {})}
    if kind is bool and parameter.default is not False:
        settings["negative"] = flag(f"no_{option.name}")
    if _names_a_file(parameter.annotation):
        settings["metavar"] = "PATH"
    if not parameter.default:
        settings["show_default"] = False
    if get_origin(kind) is tuple and ... not in get_args(kind):
        settings["consume_multiple"] = False
    return parameter.replace(annotation=Annotated[kind, Parameter(**settings), _SkipPydantic()])


def _members(annotation: Any) -> tuple[Any, ...]:
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)


def _names_a_file(annotation: Any) -> bool:
    return any(get_origin(member) is os.PathLike for member in _members(annotation))


def _typed_as(annotation: Any) -> Any:
    """The part of a Python type that can be typed: words, numbers, paths and lists of those."""
    if _names_a_file(annotation):
        return str  # not a Path, since "none" and a column's name may stand in its place
    for member in _members(annotation):
        if get_origin(member) in (tuple, list):
            return member
        if get_origin(member) is Sequence:
            return list[_typed_as(get_args(member)[0])]  # type: ignore[misc]
        if get_origin(member) is Mapping:
            return list[str]
    plain = [
        member
        for member in _members(annotation)
        if member in (bool, int, float, str, Path) or get_origin(member) is Literal
    ]
    return reduce(or_, plain or [str])


def _named_by_heading(options: Sequence[Option], headings: Sequence[str]) -> str:
    lines = ["`--help-all` also explains these options:", ""]
    for heading in headings:
        if flags := [flag(option.name) for option in options if option.heading == heading]:
            lines.append(f"- **{heading}:** {' '.join(flags)}")
    return "\n".join(lines)

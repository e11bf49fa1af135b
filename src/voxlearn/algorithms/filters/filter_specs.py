"""A filter as text: the SPEC that a user types, and the label that ends its columns' names."""

from dataclasses import MISSING, fields
from typing import Any, get_args

from voxlearn.algorithms.filters.filter_bank import FILTERS, Filter
from voxlearn.runtime.checks import check_choice
from voxlearn.runtime.errors import InputError


def split_spec(spec: Any, example: str) -> tuple[str, dict[str, str]]:
    """The name and the settings of `name:key=value,key=value`."""
    name, _, listed = str(spec).partition(":")
    pairs = [
        [part.strip() for part in setting.split("=")] for setting in listed.split(",") if setting.strip()
    ]
    if any(len(pair) != 2 for pair in pairs) or len({pair[0] for pair in pairs}) < len(pairs):
        raise InputError(f"{spec!r} must be a name and settings, each given once, as in {example}.")
    return name.strip(), {key.lower().replace("-", "_"): value for key, value in pairs}


def parse_filters(spec: str, *, flat: bool) -> dict[str, Filter]:
    """The filters that a SPEC stands for, by label. Those of a `flat` image are 2-D."""
    name, texts = split_spec(spec, "wavelet:name=coif1,band=HHL")
    name = name.lower()
    check_choice("A filter's name", name, FILTERS)
    known = {field.name: field for field in fields(FILTERS[name])}
    try:
        for key in texts:
            check_choice("A setting", key, known)
        if absent := [key for key, field in known.items() if field.default is MISSING and key not in texts]:
            raise InputError(f"It needs {' and '.join(absent)}, as in {name}:{absent[0]}=...")
        settings = {key: _typed(key, text, known[key].type) for key, text in texts.items()}
        if flat:
            settings["dims"] = 2
        bands = FILTERS[name](**settings).bands()
    except InputError as error:
        raise InputError(f"The filter {spec} cannot be used. {error}") from None
    return {_label(name, band, flat): band for band in bands}


def _typed(key: str, text: str, kind: Any) -> Any:
    if choices := {str(choice): choice for choice in get_args(kind)}:
        check_choice(key, text, choices)
        return choices[text]
    try:
        return kind(text)
    except ValueError:
        raise InputError(f"{key} must be a {'whole ' * (kind is int)}number; got {text!r}.") from None


def _label(name: str, chosen: Filter, flat: bool) -> str:
    """The name, the settings that are words of their own, and the others that are not the default."""
    parts = [name]
    for field in sorted(fields(chosen), key=lambda field: field.name in ("rotations", "dims", "edges")):
        value = getattr(chosen, field.name)
        if field.type is str:
            parts.append(value)
        elif value != field.default and not (flat and field.name == "dims"):
            parts.append(f"{field.name}-{str(value).removesuffix('.0')}")
    return "_".join(parts)

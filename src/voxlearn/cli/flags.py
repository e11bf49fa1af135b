"""Showing the options that a message names as the flags that the command line knows."""

import re

RENAMED = {"pairing": "map", "file_format": "format", "catalogue": "list", "mapped": "map"}
"""The flags whose names are not their keywords'."""

_KEYWORD = re.compile(r"`([a-z][a-z_0-9]*)=([^`]*)`")


def flag(keyword: str) -> str:
    """The flag for a Python keyword."""
    return "--" + RENAMED.get(keyword, keyword).replace("_", "-")


def with_flags(text: str) -> str:
    """Turn each keyword in backticks into its flag.

    >>> with_flags('Add `align=True`, `classes="auto"`, `spacing=(1, 2)`, `bias=False` or `roi=`.')
    'Add --align, --classes auto, --spacing 1 2, --no-bias or --roi.'
    """
    return _KEYWORD.sub(lambda match: _as_typed(*match.groups()), text)


def _as_typed(keyword: str, value: str) -> str:
    if value in ("", "True"):
        return flag(keyword)
    if value == "False":
        return flag(f"no_{keyword}")
    value = value.replace(": ", ":")  # a dictionary's pairs
    quoted = r"""(["'])(.*?)\1|([^\s,(){}\[\]]+)"""
    words = [text or bare for _, text, bare in re.findall(quoted, value)]
    return " ".join(
        [flag(keyword), *(f"'{word}'" if re.search(r"[\s*;|]", word) else word for word in words)]
    )

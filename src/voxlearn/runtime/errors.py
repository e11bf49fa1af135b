"""Named errors. Each message gives the file, the fact and the way out."""

import importlib
from types import ModuleType

NAME_START, NAME_END, DETAIL_START, DETAIL_END = "\ufdd0\ufdd1\ufdd2\ufdd3"
"""Marks round private text (see `messages`). Unicode keeps these code points for a program's own use."""

_MARKS = str.maketrans("", "", NAME_START + NAME_END + DETAIL_START + DETAIL_END)


def unmarked(text: str) -> str:
    """The text as its user should read it."""
    return text.translate(_MARKS)


class VoxlearnError(Exception):
    """A problem that the user can mend. Commands print it and exit with status 2."""

    def __str__(self) -> str:
        return unmarked(super().__str__())


class InputError(VoxlearnError, ValueError):
    """The data or a setting does not suit the job."""


class FileFormatError(InputError):
    """A file is missing, damaged, ambiguous or of an unknown kind."""


class GeometryError(InputError):
    """Images that must share a grid do not, or an affine is unusable."""


class LimitError(InputError):
    """The input is past a stated limit, or the job would not fit in memory."""


class MethodFailedError(VoxlearnError):
    """The input was sound, but the method gave no result that can be right. Commands exit with 1."""


class OutputError(VoxlearnError, OSError):
    """An output cannot be written where it was asked for."""


class MissingExtraError(VoxlearnError, ImportError):
    """An optional dependency is not installed."""


class VoxlearnWarning(UserWarning):
    """The job finished, but its result needs a second look."""


def import_extra(module: str, *, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{purpose} needs the extra voxlearn[{extra}]. Install it with: pip install {_packages(extra)}\n"
            f'or, in a clone of voxlearn: pip install ".[{extra}]"'
        ) from error


def _packages(extra: str) -> str:
    """The extra's requirements, by which it can be installed wherever voxlearn itself came from."""
    from importlib.metadata import requires

    lines = [line.partition(";") for line in requires("voxlearn") or ()]
    return " ".join(f'"{package.strip()}"' for package, _, marker in lines if extra in marker)

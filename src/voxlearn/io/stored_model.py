"""What a kind of model provides in order to be saved and loaded."""

import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from voxlearn.io.vxl import read_container, write_container
from voxlearn.runtime.errors import FileFormatError
from voxlearn.runtime.messages import file_name, note
from voxlearn.runtime.outputs import PathLike, check_same_kind

Content = dict[str, Any]
"""Nested dicts and lists of JSON's types and numeric arrays."""


class Model(ABC):
    """A fitted model that is plain data. `load_model` lists the kinds."""

    kind: ClassVar[str]
    first_version: ClassVar[int] = 1
    """The oldest version that a release has written."""
    migrations: ClassVar[Sequence[Callable[[Content], Content]]] = ()
    """Each step turns a version's content into the next one's. Steps are never removed."""

    @abstractmethod
    def to_content(self) -> Content:
        """All that `from_content` needs."""

    @classmethod
    @abstractmethod
    def from_content(cls, content: Content) -> Self:
        """The model again. A `LookupError`, `TypeError` or `ValueError` is reported as a damaged file."""

    @property
    def holds_training_rows(self) -> bool:
        """Whether whoever gets the file also gets some of the data."""
        return False

    def save(self, path: PathLike) -> None:
        """Write the model as a .vxl file."""
        check_same_kind(path, (".vxl",))
        document = {
            "kind": self.kind,
            "kind_version": self.first_version + len(self.migrations),
            "written_by": f"voxlearn {version('voxlearn')}",
            "holds_training_rows": self.holds_training_rows,
            "content": self.to_content(),
        }
        write_container(document, path)
        if self.holds_training_rows:
            note("The model file contains rows of the training data. Share it only as you would share those.")


AnyModel = TypeVar("AnyModel", bound=Model)


def open_model(path: PathLike, kinds: Sequence[type[AnyModel]], *, otherwise: str) -> AnyModel:
    """Open a file of one of these `kinds`. `otherwise` tells the user what to do with another kind."""
    file_name(path)
    document = read_container(path)
    by_name = {model_class.kind: model_class for model_class in kinds}
    try:
        kind, kind_version, content = document["kind"], document["kind_version"], document["content"]
        if kind not in by_name:
            raise FileFormatError(f"{path} holds a {kind} model. {otherwise}")
        first, migrations = by_name[kind].first_version, by_name[kind].migrations
        if not first <= kind_version <= first + len(migrations):
            raise FileFormatError(
                f"{path} holds a {kind} model of version {kind_version}, which this voxlearn does not know. "
                "Upgrade voxlearn to open it."
            )
        for migrate in migrations[kind_version - first :]:
            content = migrate(content)
        return by_name[kind].from_content(content)
    except FileFormatError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        if _is_from_compiler(error):
            raise
        fault = f"{error} is missing" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise FileFormatError(f"{path} is damaged: {fault}. Copy or train it again.") from error


def _is_from_compiler(error: Exception) -> bool:
    """Checking a model runs kernels. If one cannot be compiled or loaded, the file is not to blame."""
    frames = traceback.walk_tb(error.__traceback__)
    return any(frame.f_globals.get("__name__", "").startswith("numba.") for frame, _ in frames)


def stored_array(value: Any, dtype: DTypeLike, *shape: int | None) -> NDArray[Any]:
    """Check an array from a file against its dtype and shape, in which None is any length."""
    if not isinstance(value, np.ndarray) or value.dtype != dtype or value.ndim != len(shape):
        raise ValueError(f"an array of {np.dtype(dtype)} with {len(shape)} axes was expected")
    if any(length not in (None, found) for length, found in zip(shape, value.shape, strict=True)):
        raise ValueError(f"an array has the shape {value.shape} instead of {shape}")
    return np.ascontiguousarray(value)

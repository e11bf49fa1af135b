"""What a kind of model provides in order to be saved and loaded."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from voxlearn.io.vxl import write_container
from voxlearn.runtime.messages import note
from voxlearn.runtime.outputs import PathLike

if TYPE_CHECKING:
    import pandas as pd

Content = dict[str, Any]
"""Nested dicts and lists of JSON's types and numeric arrays."""


class Model(ABC):
    """A fitted model that is plain data. `load_model` lists the kinds."""

    kind: ClassVar[str]
    migrations: ClassVar[Sequence[Callable[[Content], Content]]] = ()
    """Step i turns the content of version i + 1 into that of version i + 2. Steps are never removed."""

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
        document = {
            "kind": self.kind,
            "kind_version": len(self.migrations) + 1,
            "written_by": f"voxlearn {version('voxlearn')}",
            "holds_training_rows": self.holds_training_rows,
            "content": self.to_content(),
        }
        write_container(document, path)
        if self.holds_training_rows:
            note("The model file contains rows of the training data. Share it only as you would share those.")


class TableModel(Model):
    """A model that `voxlearn predict` can apply."""

    @abstractmethod
    def predict(self, table: "pd.DataFrame | PathLike") -> "pd.DataFrame":
        """One row per row of `table`: its id columns, `prediction`, and any `probability_<class>`."""


def stored_array(value: Any, dtype: DTypeLike, *shape: int | None) -> NDArray[Any]:
    """Check an array from a file against its dtype and shape, in which None is any length."""
    if not isinstance(value, np.ndarray) or value.dtype != dtype or value.ndim != len(shape):
        raise ValueError(f"an array of {np.dtype(dtype)} with {len(shape)} axes was expected")
    if any(length not in (None, found) for length, found in zip(shape, value.shape, strict=True)):
        raise ValueError(f"an array has the shape {value.shape} instead of {shape}")
    return np.ascontiguousarray(value)

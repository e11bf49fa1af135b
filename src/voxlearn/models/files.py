"""Opening a saved model of any kind."""

import importlib
from pathlib import Path
from typing import Any

from voxlearn.models.container import read_container
from voxlearn.models.model import Model
from voxlearn.runtime.errors import FileFormatError
from voxlearn.runtime.outputs import PathLike


def load_model(path: PathLike) -> Any:
    """Open a .vxl file from `train`, `cluster --save` or `teach`. The file is data: nothing in it is run.

    Examples
    --------
    >>> vl.load_model("model.vxl").predict(vl.read_table("new.csv"))  # doctest: +SKIP
    """
    document = read_container(path)
    try:
        kind, version, content = document["kind"], document["kind_version"], document["content"]
        model_class = _class_of(kind)
        if model_class is None or not 1 <= version <= len(model_class.migrations) + 1:
            raise FileFormatError(
                f"{path} holds a {kind} model of version {version}, which this voxlearn does not know. "
                "Upgrade voxlearn to open it."
            )
        for migrate in model_class.migrations[version - 1 :]:
            content = migrate(content)
        return model_class.from_content(content)
    except FileFormatError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        fault = f"{error} is missing" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise FileFormatError(f"{path} is damaged: {fault}. Copy or train it again.") from error


def _class_of(kind: str) -> type[Model] | None:
    """Kinds live beside the jobs that make them, in higher layers, so they are found by file name."""
    package = Path(__file__).parents[1]
    for file in package.rglob("*_model.py"):
        if file.stem == f"{kind}_model":
            module = importlib.import_module(".".join(file.relative_to(package.parent).with_suffix("").parts))
            classes = (item for item in vars(module).values() if isinstance(item, type))
            return next(
                item for item in classes if issubclass(item, Model) and vars(item).get("kind") == kind
            )
    return None

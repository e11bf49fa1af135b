"""Opening a saved model of any kind."""

from pkgutil import resolve_name
from typing import Any

from voxlearn.io.vxl import read_container
from voxlearn.runtime.errors import FileFormatError
from voxlearn.runtime.outputs import PathLike

# By name, since each kind lives beside the job that makes it, in a higher layer.
_KINDS = {
    "clustering": "voxlearn.exploration.clustering_model:ClusteringModel",
    "trained": "voxlearn.training.trained_model:TrainedModel",
    "voxel": "voxlearn.segmentation.voxel_model:VoxelModel",
}


def load_model(path: PathLike) -> Any:
    """Open a .vxl file from `train`, `cluster --save` or `teach`. The file is data: nothing in it is run.

    Examples
    --------
    >>> vl.load_model("model.vxl").predict(vl.read_table("new.csv"))  # doctest: +SKIP
    """
    document = read_container(path)
    try:
        kind, version, content = document["kind"], document["kind_version"], document["content"]
        model_class = resolve_name(_KINDS[kind]) if kind in _KINDS else None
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

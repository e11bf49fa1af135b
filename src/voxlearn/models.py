"""Opening a saved model of any kind."""

from typing import Any

from voxlearn.exploration.clustering_model import ClusteringModel
from voxlearn.io.stored_model import Model, open_model
from voxlearn.runtime.outputs import PathLike
from voxlearn.segmentation.voxel_model import VoxelModel
from voxlearn.training.trained_model import TrainedModel


def load_model(path: PathLike) -> Any:
    """Open a .vxl file from `train`, `cluster` or `teach`. The file is data: nothing in it is run.

    Parameters
    ----------
    path
        The model file.

    Returns
    -------
    TrainedModel, ClusteringModel or VoxelModel
        The first two have `predict(table)`. Give the last to `segment` as its `model`.

    Examples
    --------
    >>> rows = pd.DataFrame({"size": [1.5, 2.5, 3.5, 20.5, 21.5, 22.5]})
    >>> vl.find_clusters(rows, clusters=2).model.save("clusters.vxl")
    >>> load_model("clusters.vxl").predict(rows)["prediction"].nunique()
    2
    """
    kinds: list[type[Model]] = [TrainedModel, ClusteringModel, VoxelModel]
    return open_model(path, kinds, otherwise="This voxlearn does not know that kind. Upgrade it.")

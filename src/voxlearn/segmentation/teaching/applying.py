"""What `segment` does when it is given a model."""

import os
from typing import Any

from voxlearn.images.image import Image
from voxlearn.images.voxels import Voxels, select_voxels
from voxlearn.io.stored_model import open_model
from voxlearn.runtime.errors import InputError
from voxlearn.segmentation.methods.fit import Fit
from voxlearn.segmentation.teaching.labeller import Labeller
from voxlearn.segmentation.teaching.survey import Survey
from voxlearn.segmentation.voxel_model import VoxelModel


def as_voxel_model(source: Any) -> VoxelModel:
    """From a model, its file, or the result of `teach`."""
    otherwise = "Only a model from `teach` can label voxels. Models of tables are applied by `predict`."
    if isinstance(source, str | os.PathLike):
        return open_model(source, [VoxelModel], otherwise=otherwise)
    model = getattr(source, "model", source)
    if not isinstance(model, VoxelModel):
        raise InputError(f"The model was not made by `teach`. {otherwise}")
    return model


def apply_model(
    model: VoxelModel, scan: list[Image], mask: Image | str | None, smoothing: float
) -> tuple[Voxels, Fit]:
    """The voxels to label, and their classes."""
    seen = voxels = model.recipe.select(scan, mask)
    if model.recipe.region == "all" and isinstance(mask, Image):
        voxels = select_voxels(seen.channels, mask)
    return voxels, Labeller(model, Survey.of(seen, model.recipe), smoothing).classify(seen, voxels)

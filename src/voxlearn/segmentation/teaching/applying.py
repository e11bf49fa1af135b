"""What `segment` does when it is given a model."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from voxlearn.algorithms.volumes.class_moments import class_moments
from voxlearn.images.files import ImageLike
from voxlearn.images.image import Image, Provenance
from voxlearn.images.labels import label_dtype
from voxlearn.images.reading import Reading, ScanLike
from voxlearn.images.voxels import select_voxels
from voxlearn.models.files import load_model
from voxlearn.runtime.errors import InputError
from voxlearn.segmentation.compare import compare
from voxlearn.segmentation.segmentation import Segmentation
from voxlearn.segmentation.teaching.labeller import Labeller
from voxlearn.segmentation.teaching.survey import Survey
from voxlearn.segmentation.voxel_model import VoxelModel


def as_voxel_model(source: Any) -> VoxelModel:
    """From a model, its file, or the result of `teach`."""
    is_path = isinstance(source, str | os.PathLike)
    model = load_model(source) if is_path else getattr(source, "model", source)
    if not isinstance(model, VoxelModel):
        raise InputError(
            f"{source if is_path else 'The model'} was not made by `teach`, so it cannot label voxels. "
            "Models of tables are applied by `predict`."
        )
    return model


def apply_model(
    scan: ScanLike,
    mask: ImageLike | None,
    source: Any,
    truth: ImageLike | None,
    pairing: Mapping[int, int] | None,
    smoothing: float | None = None,
    **others: Any,
) -> Segmentation:
    """`others` are the options of `segment` that a model has no use for."""
    if given := [name for name, value in others.items() if value is not None]:
        raise InputError(f"A model brings its own classes and method, so leave {given[0]} out.")
    model, images = as_voxel_model(source), Reading().scan(scan)
    region = Reading().mask(mask, images[0])
    true_labels = None if truth is None else Reading().labels(truth, images[0])
    seen = voxels = model.recipe.select(images, region)
    if model.recipe.region == "all" and isinstance(region, Image):
        voxels = select_voxels(seen.channels, region)
    fit = Labeller(model, Survey.of(seen, model.recipe), smoothing or 0).classify(seen, voxels)

    values = model.labels.astype(label_dtype(model.labels[-1]))[fit.labels]
    labels = voxels.grid.with_data(
        voxels.to_image(values).data, Provenance(label_names=model.names, labels=True)
    )
    return Segmentation(
        labels=labels,
        voxels=voxels,
        fit=fit,
        numbers=model.labels.astype(np.intp),
        moments=class_moments(voxels.values, fit.labels + np.uint8(1), fit.classes),
        names=model.names,
        comparison=None if true_labels is None else compare(labels, true_labels, pairing=pairing),
        settings={"method": model.method, "classes": fit.classes, "smoothing": smoothing or 0},
    )

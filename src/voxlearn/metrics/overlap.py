"""How far two segmentations overlap."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from voxlearn.images.image import Image
from voxlearn.images.labels import are_one_region, label_array, mask_array
from voxlearn.io.reading import Reading
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.threads import map_blocks


def dice(truth: ArrayLike | Image, prediction: ArrayLike | Image, label: int | None = None) -> float:
    """Compute the Dice coefficient: twice the overlap of two regions, divided by the sum of their sizes.

    Images are matched by their position in the patient. Arrays may have any shape.

    Parameters
    ----------
    truth
        The reference labels: an image, its file or an array.
    prediction
        The labels to score.
    label
        The label to compare. By default all non-zero voxels form one region.

    Returns
    -------
    float
        From 0 to 1, or NaN if both are empty.

    References
    ----------
    Dice, Measures of the amount of ecologic association between species, Ecology 26, 1945.

    Examples
    --------
    >>> dice([1, 1, 0, 0], [1, 0, 0, 0])
    0.6666666666666666
    """
    images = Reading().scan(_as_grids(truth, prediction))
    arrays = [mask_array(image) if label is None else label_array(image) for image in images]
    painted = [image.provenance.colour for image in images]
    if label and are_one_region(arrays, painted) and label in (array.max() for array in arrays):
        arrays, label = [array != 0 for array in arrays], None
    order: Literal["C", "F"] = "F" if arrays[0].flags.f_contiguous else "C"
    flat = [array.ravel(order) for array in arrays]

    def count(start: int, stop: int) -> tuple[Any, Any]:
        first, second = (each[start:stop] if label is None else each[start:stop] == label for each in flat)
        return np.count_nonzero(first & second), np.count_nonzero(first) + np.count_nonzero(second)

    shared, sizes = np.sum(map_blocks(count, len(flat[0]), 2**19), axis=0).tolist()
    return 2 * shared / sizes if sizes else np.nan


def jaccard(truth: ArrayLike | Image, prediction: ArrayLike | Image, label: int | None = None) -> float:
    """Compute the Jaccard index: the overlap of two regions, divided by their union.

    Parameters
    ----------
    truth, prediction, label
        As for `dice`.

    Returns
    -------
    float
        From 0 to 1, or NaN if both are empty.

    Examples
    --------
    >>> round(jaccard([1, 1, 0, 0], [1, 0, 0, 0]), 3)
    0.5
    """
    score = dice(truth, prediction, label)
    return score / (2 - score)


def _as_grids(*sources: Any) -> list[Any]:
    """Two arrays in a shape that images can have. Images and paths stay as they are."""
    if not all(isinstance(each, np.ndarray | list | tuple) or hasattr(each, "to_numpy") for each in sources):
        return list(sources)
    first, second = (np.asarray(np.ma.filled(each, 0)) for each in sources)
    if first.squeeze().shape != second.squeeze().shape or not first.size:
        raise InputError(
            f"Overlap needs two arrays of one shape, not empty; got {first.shape} and {second.shape}."
        )
    return [
        array if first.ndim == second.ndim in (2, 3) else array.reshape(-1, 1) for array in (first, second)
    ]

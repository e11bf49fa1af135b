"""Applying a transform to an image, to labels or to a table of points."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from voxlearn.images.image import Image
from voxlearn.images.labels import background_of, holds_labels
from voxlearn.images.modality import is_ct
from voxlearn.images.region_table import CENTROID
from voxlearn.images.resampling import Interpolation, overlaps, resample
from voxlearn.images.transform import Transform
from voxlearn.io.image_files import ImageLike
from voxlearn.io.reading import Reading
from voxlearn.io.spreadsheets.formats import TableLike, is_table
from voxlearn.io.transforms import TransformLike, as_transform
from voxlearn.runtime.checks import check_choice
from voxlearn.runtime.errors import GeometryError, InputError, MethodFailedError
from voxlearn.runtime.messages import note
from voxlearn.runtime.results import Result, Row, job

if TYPE_CHECKING:
    import pandas as pd

Coordinates = Literal["ras", "lps"]

_POINT_COLUMNS = {CENTROID: "ras", ("r", "a", "s"): "ras", ("l", "p", "s"): "lps", ("x", "y", "z"): None}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Warped(Result):
    """An image that was taken through a transform.

    Attributes
    ----------
    image
        On the grid of `like`.
    """

    kind = "warped"

    image: Image
    like: Image

    def rows(self) -> list[Row]:
        return [{"voxels": int(np.prod(self.image.shape)), "interpolation": self.settings["interpolation"]}]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class WarpedPoints(Result):
    """Points that were taken through a transform.

    Attributes
    ----------
    table
        The table that was given, with the new coordinates.
    """

    kind = "warped"

    points: "pd.DataFrame"

    @property
    def table(self) -> "pd.DataFrame":
        return self.points

    def rows(self) -> list[Row]:
        return self.points.to_dict("records")

    def tables(self) -> list[list[Row]]:
        return [[{"points": len(self.points), "coordinates": self.settings["coordinates"]}]]


@job
def warp(
    image: ImageLike | TableLike,
    transform: TransformLike,
    like: ImageLike | None = None,
    *,
    inverse: bool = False,
    then: TransformLike | None = None,
    interpolation: Interpolation | None = None,
    outside: float | None = None,
    coordinates: Coordinates | None = None,
    reading: Reading = Reading(),
) -> Warped | WarpedPoints:
    """Apply a transform to an image, labels or points, to bring them from the moving to the fixed image.

    Parameters
    ----------
    image
        An image or labels, or a table of points with the columns x, y and, in 3-D, z.
    transform
        A transform from `register`, or an ITK transform file. For a case list, a file or a column.
    like
        The image whose grid the result gets: the fixed one, or with `inverse=True` the moving one.
    inverse
        Go the other way, from the fixed image to the moving one.
    then
        A second transform, applied to a fixed point after the first. For ANTs, give the warp first and the
        affine here.
    interpolation
        "nearest", "linear" or "cubic". By default nearest for labels, and linear for other images.
    outside
        The value to fill in beyond the image. By default 0, or for CT its lowest value.
    coordinates
        Whether the points are in "ras" or "lps" coordinates. By default RAS; in a picture, x and y run along
        its columns and rows.
    reading
        How the images are read.

    Returns
    -------
    Warped or WarpedPoints
        The moved `image`, interpolated once; or the `table` of moved points.

    Examples
    --------
    >>> shift = np.eye(4)
    >>> shift[1, 3] = 1
    >>> labels = np.array([[0, 0, 7]])
    >>> warp(labels, Transform((shift,)), like=labels).image.data.tolist()
    [[0, 7, 0]]
    """
    whole = as_transform(transform)
    if then is not None:
        whole = whole.then(as_transform(then))
    if inverse:
        whole = whole.inverse()
    if is_table(image):
        return _warp_points(image, whole.inverse(), coordinates)
    (source,) = reading.scan([image])
    grid = whole.grid if like is None else reading.reference(like)
    if grid is None:
        wanted = "moving" if inverse else "fixed"
        raise InputError(f"Name the {wanted} image with `like=`, so that the result gets its grid.")
    if whole.ndim == 2 and source.ndim == 3 and min(source.shape) > 1:
        raise GeometryError(f"The transform is for pictures, but {source.name} is {source!r}.")
    if not overlaps(source, grid, whole.map_columns):
        raise GeometryError(
            f"The transform puts all of {source.name} outside {grid.name}. Check `like=` and `inverse=True`."
        )
    interpolation = interpolation or _suited(source)
    moved = warp_image(source, whole, grid, interpolation, outside)
    return Warped(image=moved, like=grid, settings={"inverse": inverse, "interpolation": interpolation})


def warp_image(
    image: Image,
    transform: Transform,
    like: Image,
    interpolation: Interpolation | None = None,
    outside: float | None = None,
) -> Image:
    """`image` on the grid of `like`, with the defaults of `warp`."""
    interpolation = interpolation or _suited(image)
    if outside is None and is_ct(image):
        outside = float(np.nanmin(image.data))
    elif outside is None:
        outside = background_of(image) if interpolation == "nearest" else 0
    if interpolation == "nearest" and not np.can_cast(_narrowest(outside), image.data.dtype):
        image = image.with_data(image.data.astype(np.result_type(image.data, np.float32)), image.provenance)
    mapping = transform.matrix if transform.is_linear else transform.map_columns
    moved = resample(image, like, mapping, interpolation=interpolation, outside=outside)
    return moved.with_data(moved.data, replace(image.provenance, path=None, cropped=False))


def _narrowest(value: float) -> Any:
    if value in (0, 1):
        return bool
    return np.min_scalar_type(int(value) if float(value).is_integer() else value)


def _suited(image: Image) -> Interpolation:
    return "nearest" if holds_labels(image) else "linear"


def _warp_points(source: Any, transform: Transform, coordinates: str | None) -> WarpedPoints:
    import pandas as pd

    from voxlearn.io.spreadsheets.table_files import as_table
    from voxlearn.tables.origin import table_name

    if coordinates is not None:
        check_choice("coordinates", coordinates, get_args(Coordinates))
    table = as_table(source).copy()
    spelt = {str(name).strip().lower(): name for name in table}
    names = next((names for names in _POINT_COLUMNS if set(names[: transform.ndim]) <= spelt.keys()), None)
    if names is None:
        raise InputError(
            f"{table_name(table)} needs the points' columns {', '.join('xyz'[: transform.ndim])}."
        )
    columns = [spelt[name] for name in names[: transform.ndim]]
    if not all(pd.api.types.is_numeric_dtype(table[column]) for column in columns):
        raise InputError(f"The columns {', '.join(columns)} of {table_name(table)} must hold only numbers.")
    coordinates = coordinates or _POINT_COLUMNS[names]
    if coordinates is None and transform.ndim == 2:
        coordinates = "lps"
    elif coordinates is None:
        coordinates = "ras"
        note('The points were taken as RAS mm. For those of ITK, DICOM or ANTs, add `coordinates="lps"`.')
    signs = [-1, -1, 1][: transform.ndim] if coordinates == "lps" else 1
    points = table[columns].to_numpy(float, na_value=np.nan)
    moved = transform.apply(points * signs) * signs
    if lost := np.isfinite(points).all(axis=1).sum() - np.isfinite(moved).all(axis=1).sum():
        raise MethodFailedError(f"The deformation folds at {lost} of the points, so it has no inverse there.")
    table[columns] = moved
    return WarpedPoints(points=table, settings={"coordinates": coordinates})

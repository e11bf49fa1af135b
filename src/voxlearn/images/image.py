"""An array and its place in the world."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike, NDArray

from voxlearn.images import interop
from voxlearn.runtime.errors import GeometryError, InputError
from voxlearn.runtime.messages import file_name

FEW_CHANNELS = 4  # as in RGBA, or the four MR contrasts of a tumour study
_ARRAY_HABITS = {"all", "any", "astype", "dtype", "flatten", "max", "mean", "min", "ravel", "std", "sum"}


@dataclass(frozen=True)
class Provenance:
    """What is known of an image's values. It holds no patient fields."""

    path: Path | None = None
    modality: str | None = None
    """DICOM's code, such as CT, MR or PT."""
    colour: bool = False
    """The channels are red, green and blue."""
    lossy: bool = False
    """Compression has changed the values, as in JPEG."""
    label_names: Mapping[int, str] = field(default_factory=dict)
    palette: Mapping[int, tuple[int, ...]] = field(default_factory=dict)
    """The colour of each label but 0, if the values are the indices of a palette picture."""
    cropped: bool = False
    """The format may leave out the empty part of a scan's grid, as DICOM SEG and Slicer's do."""
    labels: bool = False
    """The values are labels, which OME-Zarr can tell a viewer."""
    unit: str | None = None
    """The unit of the values, such as HU, SUV, Bq/ml or Gy, if the file or its reader knows it."""
    converted_from: str | None = None
    """The unit that a PET was stored in, if it was converted to SUV."""
    suv_problem: str | None = None
    """Why a PET could not be converted to SUV, and the way out. See `modality.check_calibrated`."""
    padding: float | None = None
    """The value that the file says stands for "not measured"."""
    upright: bool = False
    """The file says which way up it is meant, so it fits a picture that was turned on reading."""
    lacks_depth: bool = False
    """The file was made from a stack without a slice distance. See `Space.lacks_depth`."""
    alignment: "Alignment | None" = None
    """Set if the values were resampled to fit another image, so that a report can show how well they do."""

    def with_facts(self, text: str) -> "Provenance":
        """With what `Image.facts` wrote into a file. Any other text says nothing."""
        facts = dict(re.findall(r"(?<!\S)(modality|unit|from|upright|depth)=(\S+)", text))
        padding = re.search(r"(?<!\S)padding=(-?\d+)(?!\S)", text)
        return replace(
            self,
            modality=facts.get("modality", self.modality),
            unit=unquote(facts["unit"]) if "unit" in facts else self.unit,
            converted_from=unquote(facts["from"]) if "from" in facts else self.converted_from,
            padding=int(padding[1]) if padding else self.padding,
            upright=self.upright or "upright" in facts,
            lacks_depth="depth" in facts,
        )


@dataclass(frozen=True)
class Alignment:
    """The scan that an image was fitted to, and whether it was resampled as labels."""

    scan: "Image"
    labels: bool
    moved: float | None = None
    """How far registration found it to have moved on average, in mm. None if the headers placed it."""


@dataclass(frozen=True)
class Space:
    """How much of the affine is known, and where it came from. Images on one grid share this."""

    placed: bool = True
    """The affine gives a position. A picture has none, and lies where ITK would put it."""
    scaled: bool = True
    """The spacing was measured, not assumed to be 1 mm."""
    frame_of_reference: str | None = None
    dicom_files: tuple[Path, ...] = ()
    """The series that the grid came from, which a DICOM segmentation must refer to."""
    unit: str | None = "millimeter"
    """The unit in which OME-Zarr gave the spacing, and gives it again. The affine is in mm all the same."""
    lacks_depth: bool = False
    """A stack's file gives its pixel size but no slice distance. So its voxels have no volume."""
    turned: int = 0
    """The EXIF orientation, 2 to 8, by which a picture was turned upright. From 5 on it swaps the axes."""
    nifti_header: Any = field(default=None, compare=False, repr=False)
    """That of the NIfTI file that the grid came from. Outputs keep its qform and sform."""


class Image(NDArrayOperatorsMixin):
    """A 2-D or 3-D image: an array of values, and the affine that places them in the patient.

    A three-dimensional array is a volume unless `multichannel` says that its last axis holds channels.
    Comparisons, arithmetic, indexing and NumPy's functions act on `data`, and give plain arrays.

    Parameters
    ----------
    data
        The values, with any channels on the last axis. The hidden voxels of a masked array become NaN, which
        every job leaves out.
    affine
        The 4x4 matrix from a voxel's indices to RAS coordinates in mm. Without it, voxels are 1 mm cubes and
        the image takes the grid of any other that it is used with.
    multichannel
        Whether the last axis of a three-dimensional array holds channels.
    provenance
        What is known of the image's origin, such as its file and unit. The readers fill it in.
    space
        Whether the position and spacing are known, and any DICOM frame of reference. The readers fill it in.

    Examples
    --------
    >>> Image(np.zeros((4, 5, 6)), np.diag([1, 1, 2.5, 1])).spacing
    (1.0, 1.0, 2.5)
    """

    reverses_arrays = False
    """It stands for a SimpleITK object, whose arrays run z, y, x. Images made from it do not."""

    def __init__(
        self,
        data: ArrayLike,
        affine: ArrayLike | None = None,
        *,
        multichannel: bool | None = None,
        provenance: Provenance | None = None,
        space: Space | None = None,
    ) -> None:
        self.data: NDArray[Any] = _unmasked(data)
        if affine is None and multichannel is None:
            self.data = _without_batch_axes(self.data)
        self.multichannel = self.data.ndim == 4 if multichannel is None else multichannel
        self.provenance = provenance or Provenance()
        if self.provenance.colour and not self.multichannel:
            self.provenance = replace(self.provenance, colour=False)
        if self.data.dtype.kind not in "biuf":
            raise InputError(f"{self.name} holds {self.data.dtype} values; an image needs real numbers.")
        if self.ndim not in (2, 3) or not self.data.size:
            raise InputError(
                f"{self.name} has shape {self.data.shape}; an image needs two or three spatial axes, "
                "then any channels."
            )
        self.affine = np.eye(4) if affine is None else _checked_affine(affine, self.name)
        self.has_grid = affine is not None
        self.space = space or Space(placed=self.has_grid, scaled=self.has_grid)

    @property
    def name(self) -> str:
        """The file's name without its folder, for messages and reports."""
        return file_name(self.provenance.path) if self.provenance.path else "the image"

    @property
    def ndim(self) -> int:
        """The number of spatial axes."""
        return self.data.ndim - self.multichannel

    @property
    def shape(self) -> tuple[int, ...]:
        """The lengths of the spatial axes."""
        return self.data.shape[: self.ndim]

    @property
    def channel_count(self) -> int:
        """The number of channels."""
        return self.data.shape[-1] if self.multichannel else 1

    @property
    def spacing(self) -> tuple[float, ...]:
        """The step along each spatial axis, in mm."""
        return tuple(math.hypot(*step) for step in self.affine[:3, : self.ndim].T.tolist())

    @property
    def voxel_size(self) -> float:
        """A voxel's volume in mm³, or in 2-D a pixel's area in mm². Right for sheared grids too."""
        if self.space.lacks_depth:
            return math.nan
        steps = self.affine[:3, : self.ndim]
        return float(np.sqrt(np.linalg.det(steps.T @ steps)))

    @property
    def orientation(self) -> str | None:
        """Where each axis runs in the patient, such as RAS or LPS. None for a picture or a bare array."""
        if not self.space.placed:
            return None
        pairs = enumerate(pair_axes(self.affine)[: self.ndim])
        return "".join(("RAS" if self.affine[to, axis] > 0 else "LPI")[to] for axis, to in pairs)

    @property
    def facts(self) -> str:
        """What most formats have no field for, as a short line for their free text."""
        known = self.provenance
        facts = {
            "modality": known.modality,
            "unit": known.unit and quote(known.unit),
            "from": known.converted_from and quote(known.converted_from),
            "padding": None if known.padding is None or known.padding % 1 else int(known.padding),
            "upright": "yes" if known.upright or self.space.turned else None,
            "depth": "unknown" if self.space.lacks_depth else None,
        }
        return " ".join(f"{name}={value}" for name, value in facts.items() if value is not None)

    def channel(self, index: int) -> "Image":
        """One channel as an image of its own, sharing this one's memory."""
        if not self.multichannel:
            return self
        channel = self.with_data(self.data[..., index], self.provenance)
        channel.reverses_arrays = self.reverses_arrays
        return channel

    def channels(self) -> list["Image"]:
        """Each channel as an image of its own."""
        return [self.channel(index) for index in range(self.channel_count)]

    def with_data(self, data: ArrayLike, provenance: Provenance | None = None) -> "Image":
        """A new image with these values on the same grid. An axis beyond the spatial ones holds channels."""
        data = _unmasked(data)
        if data.shape[: self.ndim] != self.shape:
            raise GeometryError(f"An array of shape {data.shape} does not fit {self.name}, {self.shape}.")
        affine = self.affine if self.has_grid else None
        return Image(
            data, affine, multichannel=data.ndim > self.ndim, provenance=provenance, space=self.space
        )

    def moved(self, affine: ArrayLike, data: ArrayLike | None = None, space: Space | None = None) -> "Image":
        """These values, or others of their kind, with another affine. Nothing is resampled."""
        return Image(
            self.data if data is None else data,
            affine,
            multichannel=self.multichannel,
            provenance=self.provenance,
            space=space or self.space,
        )

    @staticmethod
    def from_nibabel(source: Any) -> "Image":
        """The image that a nibabel object holds."""
        data, affine, multichannel = interop.nibabel_contents(source)
        file = source.get_filename()
        provenance = Provenance(Path(file) if file else None, colour=bool(source.dataobj.dtype.names))
        header = interop.nifti_header(source)
        if header is not None:
            provenance = provenance.with_facts(interop.nifti_description(header))
        space = Space(nifti_header=header)
        return Image(data, affine, multichannel=multichannel, provenance=provenance, space=space)

    def to_nibabel(self) -> Any:
        """This image as a `nibabel.Nifti1Image`."""
        target = interop.nibabel_image(self.data, self.affine, self.multichannel)
        target.header["descrip"] = self.facts
        return target

    @staticmethod
    def from_simpleitk(source: Any) -> "Image":
        """The image that a `SimpleITK.Image` holds, indexed as ITK indexes it: x, y, z."""
        data, affine, multichannel = interop.simpleitk_contents(source)
        return Image(data, affine, multichannel=multichannel, provenance=itk_provenance(source))

    def to_simpleitk(self) -> Any:
        """This image as a `SimpleITK.Image`."""
        target = interop.simpleitk_image(self.data, self.affine, self.multichannel)
        if self.facts:
            target.SetMetaData(interop.ITK_FACTS_KEY, self.facts)
        return target

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.data, dtype=dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        if "out" in keywords:
            keywords["out"] = self._arrays(keywords["out"])
        return getattr(ufunc, method)(*self._arrays(inputs), **keywords)

    def __eq__(self, other: object) -> Any:
        if other is None or isinstance(other, str):  # what a mask may be in an image's place
            return False
        return self.data == self._arrays([other])[0]

    def __ne__(self, other: object) -> Any:
        return np.logical_not(self == other)

    __hash__ = object.__hash__

    def __getitem__(self, index: Any) -> Any:
        return self.data[self._arrays([index])[0]]

    def __setitem__(self, index: Any, values: ArrayLike) -> None:
        self.data[self._arrays([index])[0]] = values

    if not TYPE_CHECKING:  # a type checker would accept any misspelt attribute

        def __getattr__(self, name: str) -> Any:
            if name in _ARRAY_HABITS:
                return getattr(self.data, name)
            raise AttributeError(f"An Image has no attribute {name!r}. Its array is `.data`.")

    def _arrays(self, operands: Iterable[Any]) -> tuple[Any, ...]:
        """The operands with each image as its array, which is right only if it lies on this grid."""
        arrays = []
        for operand in operands:
            if not isinstance(operand, Image):
                arrays.append(operand)
            elif (
                self.has_grid and operand.has_grid and not np.allclose(self.affine, operand.affine, atol=1e-3)
            ):
                raise GeometryError(
                    f"{self!r} and {operand!r} lie on different grids. Match them with vl.align(image, like)."
                )
            else:
                arrays.append(operand.data)
        return tuple(arrays)

    def __repr__(self) -> str:
        channels = f", {self.channel_count} channels" if self.multichannel else ""
        spacing = "x".join(f"{step:.4g}" for step in self.spacing)
        return f"Image({'x'.join(map(str, self.shape))}{channels}, {self.data.dtype}, {spacing} mm)"


def itk_provenance(source: Any, path: Path | None = None) -> Provenance:
    """What voxlearn wrote into the metadata of an ITK image or reader, or ITK kept from DICOM."""
    colour = source.HasMetaDataKey(interop.ITK_COLOUR_KEY)
    known = Provenance(path, interop.itk_modality(source), colour, unit=interop.itk_unit(source))
    return known.with_facts(interop.itk_field(source, interop.ITK_FACTS_KEY))


def unit_steps(affine: NDArray[Any]) -> NDArray[np.float64]:
    """The directions of the three axes, as columns of length 1."""
    steps = affine[:3, :3]
    return steps / np.hypot.reduce(steps)


def is_sheared(affine: NDArray[Any], tolerance: float, ndim: int = 3) -> bool:
    """Whether the cosine between any two axes exceeds `tolerance`."""
    directions = unit_steps(affine)[:, :ndim]
    return bool(np.abs(directions.T @ directions - np.eye(ndim)).max() > tolerance)


def pair_axes(steps: NDArray[Any]) -> list[int]:
    """For each of a matrix's first three columns, the axis that it most nearly runs along, each used once."""
    likeness = np.abs(unit_steps(steps))
    order = [0, 0, 0]
    for _ in range(3):
        axis, column = divmod(int(likeness.argmax()), 3)
        order[column] = axis
        likeness[axis, :] = likeness[:, column] = -1
    return order


def _unmasked(data: ArrayLike) -> NDArray[Any]:
    """A plain array, with NaN for what a masked array hides."""
    if isinstance(data, np.ma.MaskedArray) and data.mask.any():
        return np.ma.filled(data.astype(np.result_type(np.float32, data.dtype)), np.nan)
    return np.asarray(data)


def _without_batch_axes(data: NDArray[Any]) -> NDArray[Any]:
    """Deep-learning libraries put a batch and channels before a volume's axes."""
    while data.ndim > 3 and len(data) == 1 and (data.ndim > 4 or data.shape[-1] > FEW_CHANNELS):
        data = data[0]
    if data.ndim == 4 and len(data) <= FEW_CHANNELS < min(data.shape[1:]):
        raise InputError(
            f"An array of shape {data.shape} seems to have its channels first. Put them last with "
            "np.moveaxis(array, 0, -1); or, if they are last, give vl.Image(array, multichannel=True)."
        )
    return data


def _checked_affine(affine: ArrayLike, name: str) -> NDArray[np.float64]:
    matrix = np.array(affine, dtype=np.float64)
    if matrix.shape != (4, 4) or not np.isfinite(matrix).all() or math.dist(matrix[3], (0, 0, 0, 1)) > 1e-5:
        raise GeometryError(f"The affine of {name} must be a finite 4x4 matrix whose last row is 0, 0, 0, 1.")
    if abs(np.linalg.det(matrix[:3, :3])) <= 1e-14 * np.hypot.reduce(matrix[:3, :3]).prod():
        raise GeometryError(f"The affine of {name} is singular: it gives a voxel no extent along one axis.")
    return matrix

"""ITK's transform files, which Slicer, ANTs and SimpleITK share. They count in LPS millimetres."""

import math
import re
from pathlib import Path

import numpy as np

from voxlearn.algorithms.arrays import Floats
from voxlearn.images import interop
from voxlearn.images.grid import as_volume
from voxlearn.images.image import Image
from voxlearn.images.interop import LPS_TO_RAS
from voxlearn.images.resampling import box_points, moved_points
from voxlearn.images.transform import Deformation, Transform
from voxlearn.io.image_files import ending
from voxlearn.io.limits import check_length, naming_damage
from voxlearn.runtime.errors import FileFormatError, InputError, OutputError
from voxlearn.runtime.memory import require_memory
from voxlearn.runtime.outputs import PathLike, replacing
from voxlearn.runtime.threads import map_threads

TransformLike = Transform | PathLike

_LINEAR = (".tfm", ".txt", ".mat")
_FIELDS = (".nii", ".nii.gz")
_KINDS = "ITK's .tfm, .txt or .mat, or a displacement field as .nii or .nii.gz"
_ENTRY = re.compile(r"^Transform: *(\w+)\s+Parameters:(.*)\s+FixedParameters:(.*)", re.MULTILINE)
_MATRICES = ("AffineTransform", "MatrixOffsetTransformBase", "Rigid3DTransform")
_VECTOR, _DISPLACEMENT = 1007, 1006  # NIfTI's intents. ITK takes the former as LPS, and the latter as RAS.


def read_transform(path: PathLike) -> Transform:
    """Read a transform that voxlearn, Slicer, ANTs or SimpleITK wrote.

    Parameters
    ----------
    path
        A linear transform as .tfm, .txt or .mat, or a displacement field as .nii or .nii.gz.

    Returns
    -------
    Transform
        It maps points of the fixed image to the moving image.

    Examples
    --------
    >>> from skimage.data import camera
    >>> vl.write_transform(vl.register(camera()[10:410, :400], camera()[:400, :400]).transform, "shift.tfm")
    >>> read_transform("shift.tfm").matrix.shape
    (4, 4)
    """
    path = Path(path)
    if not path.is_file():
        raise FileFormatError(f"{path} does not exist.")
    with naming_damage(path):
        if ending(path) in _FIELDS:
            return _read_field(path)
        if path.suffix.lower() not in _LINEAR:
            raise FileFormatError(f"{path.name} cannot be read as a transform. Save it as {_KINDS}.")
        entries = _matlab_entries(path) if path.suffix.lower() == ".mat" else _text_entries(path)
        # A composite transform applies its last entry first.
        steps = [LPS_TO_RAS @ _matrix(path, *entry) @ LPS_TO_RAS for entry in reversed(entries)]
    if not steps:
        raise FileFormatError(f"{path.name} holds no ITK transform. Those of FSL and elastix are not read.")
    if not (np.isfinite(steps).all() and np.linalg.det(steps).all()):
        raise FileFormatError(f"The matrix in {path.name} is singular or not finite.")
    return Transform(tuple(steps), None, int(entries[0][0][-1]))


def write_transform(transform: Transform, path: PathLike) -> None:
    """Write a transform for Slicer, ANTs, SimpleITK or `warp`.

    Parameters
    ----------
    transform
        As `register` or `read_transform` gave it.
    path
        The file to write. .tfm, .txt and .mat hold a rigid or affine transform. .nii and .nii.gz hold any
        transform, as a displacement field on the fixed image's grid.

    Examples
    --------
    >>> from skimage.data import camera
    >>> write_transform(vl.register(camera()[10:410, :400], camera()[:400, :400]).transform, "shift.tfm")
    """
    check_transform_output(Path(path), linear=transform.is_linear)
    with replacing(path) as temporary:
        if ending(path) in _FIELDS:
            _write_field(transform, temporary)
        else:
            _write_linear(transform, temporary)


def as_transform(source: TransformLike) -> Transform:
    if isinstance(source, Transform):
        return source
    if not isinstance(source, str) and not hasattr(source, "__fspath__"):
        raise InputError(
            f"A transform is a file, or a registration's `.transform`; got {type(source).__name__}."
        )
    return read_transform(source)


def check_transform_output(path: Path, *, linear: bool) -> None:
    """Refuse a name whose format could not hold the transform."""
    if ending(path) in _FIELDS:
        return
    if path.suffix.lower() not in _LINEAR:
        raise OutputError(f"Cannot write {path.name} as a transform. That is {_KINDS}.")
    if not linear:
        raise OutputError(f"{path.name} cannot hold a deformation. End its name with .nii.gz.")


def _text_entries(path: Path) -> list[tuple[str, Floats, Floats]]:
    text = path.read_text("latin-1")
    found = _ENTRY.findall(text)
    if len(found) != len(re.findall(r"^Transform: *(?!Composite)\w", text, re.MULTILINE)):
        raise FileFormatError(f"{path.name} is incomplete: a transform in it lacks its parameters.")
    return [
        (name, np.array(own.split(), float), np.array(fixed.split(), float)) for name, own, fixed in found
    ]


def _matlab_entries(path: Path) -> list[tuple[str, Floats, Floats]]:
    from scipy.io import loadmat

    if b"Transform" not in path.read_bytes():  # FSL's files of this ending are text
        return []
    arrays = {name: values.ravel().astype(float) for name, values in loadmat(path).items()}
    fixed = arrays.pop("fixed")
    return [(name, values, fixed) for name, values in arrays.items()]


def _matrix(path: Path, name: str, parameters: Floats, fixed: Floats) -> Floats:
    """The 4x4 matrix of one of ITK's linear transforms, which turn about the centre in `fixed`."""
    from scipy.spatial.transform import Rotation

    kind, ndim = name.partition("_")[0], int(name[-1])
    linear, shift, centre = np.eye(3), np.zeros(3), np.zeros(3)
    if kind in _MATRICES and ndim in (2, 3):
        linear[:ndim, :ndim], shift[:ndim] = parameters[:-ndim].reshape(ndim, ndim), parameters[-ndim:]
    elif kind == "TranslationTransform":
        shift[:ndim] = parameters
    elif kind == "ScaleTransform":
        linear[:ndim, :ndim] = np.diag(parameters)
    elif kind in ("Euler2DTransform", "Rigid2DTransform", "Similarity2DTransform"):
        linear, shift[:2] = Rotation.from_euler("z", parameters[-3]).as_matrix(), parameters[-2:]
        if kind == "Similarity2DTransform":
            linear[:2] *= parameters[0]
    elif kind == "Euler3DTransform":
        order = "ZYX" if fixed[3:].any() else "ZXY"
        angles = [parameters["XYZ".index(axis)] for axis in order]
        linear, shift = Rotation.from_euler(order, angles).as_matrix(), parameters[3:]
    elif kind in ("VersorRigid3DTransform", "Similarity3DTransform"):
        versor, shift = parameters[:3], parameters[3:6]
        linear = Rotation.from_quat([*versor, np.sqrt(np.maximum(0, 1 - versor @ versor))]).as_matrix()
        linear *= parameters[6:].prod()
    elif kind != "IdentityTransform":
        raise FileFormatError(f"{path.name} holds a {kind}. Save it as an affine or a displacement field.")
    if len(fixed):
        centre[:ndim] = fixed[:ndim]
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = linear, shift + centre - linear @ centre
    return matrix


def _write_linear(transform: Transform, path: Path) -> None:
    ndim, matrix = transform.ndim, LPS_TO_RAS @ transform.matrix @ LPS_TO_RAS
    name = f"AffineTransform_double_{ndim}_{ndim}"
    parameters = np.append(matrix[:ndim, :ndim], matrix[:ndim, 3])
    if path.suffix.lower() == ".mat":
        from scipy.io import savemat

        savemat(path, {name: parameters, "fixed": np.zeros(ndim)}, format="4", oned_as="column")
        return
    path.write_text(
        f"#Insight Transform File V1.0\n#Transform 0\nTransform: {name}\n"
        f"Parameters: {' '.join(map(repr, parameters.tolist()))}\nFixedParameters:{' 0' * ndim}\n"
    )


def _read_field(path: Path) -> Transform:
    """The field's linear part is split off, so that the rest is small, inverts, and can go on outwards."""
    import nibabel as nib

    source = nib.Nifti1Image.from_filename(path)
    intent, shape = int(source.header["intent_code"]), source.shape
    if intent not in (_VECTOR, _DISPLACEMENT) or shape[3:] not in ((1, 2), (1, 3)):
        raise FileFormatError(
            f"{path.name} is not ITK's displacement field, which has a vector in each voxel."
        )
    size = math.prod(shape) * source.get_data_dtype().itemsize
    check_length(path, size, deflated=ending(path) != ".nii")
    require_memory(size + 12 * math.prod(shape[:3]), purpose=f"Reading {path.name}", instead="Free memory.")
    shape, ndim, affine = shape[:3], shape[4], interop.nibabel_affine(source)
    if ndim == 2:
        affine[2] = [0, 0, 1, 0]
    shifts = np.zeros((3, *shape[::-1]), np.float32)
    shifts[:ndim] = np.asarray(source.dataobj)[:, :, :, 0].T
    if not np.isfinite(shifts).all():
        raise FileFormatError(f"{path.name} holds displacements that are not finite.")
    if intent == _VECTOR:
        shifts[:2] *= -1

    # On a full grid the least-squares slope along each axis is that of the means across it.
    grid = affine[:, [2, 1, 0, 3]]
    trend = np.zeros((4, 4))
    trend[:3, 3] = shifts.mean(axis=(1, 2, 3), dtype=float)
    for axis, index in enumerate(np.indices(shifts.shape[1:], sparse=True)):
        centred = index.ravel() - index.mean()
        means = shifts.mean(axis=tuple({1, 2, 3} - {axis + 1}), dtype=float)
        trend[:3, axis] = means @ centred / (centred @ centred or 1)
        trend[:3, 3] -= trend[:3, axis] * index.mean()
        shifts -= (trend[:3, axis, None, None, None] * index).astype(np.float32)
    shifts -= trend[:3, 3, None, None, None].astype(np.float32)
    field = np.einsum("ij,j...->i...", np.linalg.inv(grid + trend)[:3, :3].astype(np.float32), shifts)
    steps = (Deformation(np.ascontiguousarray(field), grid), (grid + trend) @ np.linalg.inv(grid))
    return Transform(steps, Image(np.broadcast_to(np.uint8(0), shape[:ndim]), affine), ndim)


def _write_field(transform: Transform, path: Path) -> None:
    import nibabel as nib

    if transform.grid is None:
        raise InputError("A displacement field needs the fixed image's grid, which this transform lacks.")
    shape, affine = as_volume(transform.grid).shape[:3], transform.grid.affine
    require_memory(
        4 * transform.ndim * math.prod(shape),
        purpose="The displacement field",
        instead="Crop the fixed image, or leave out `transform=`.",
    )
    shifts = np.empty((*shape, 1, transform.ndim), np.float32, order="F")

    def fill(z: int) -> None:
        points = box_points((slice(0, shape[0]), slice(0, shape[1]), slice(z, z + 1)), affine)
        moves = moved_points(LPS_TO_RAS, transform.map_columns(points) - points)
        shifts[:, :, z, 0] = moves[: transform.ndim].reshape(-1, shape[1], shape[0]).T

    map_threads(fill, range(shape[2]))
    target = nib.Nifti1Image(shifts, affine)
    target.set_qform(affine, "scanner")
    target.header.set_intent(_VECTOR)
    target.header.set_xyzt_units("mm")
    target.to_filename(path)

"""Everything that a file or folder holds, for a viewer: each series and each region as an image."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from voxlearn.images.image import Image
from voxlearn.images.labels import holds_labels, label_array
from voxlearn.io.dicom.frames import Header, lenient
from voxlearn.io.dicom.series import Series, drawn_on, find_series
from voxlearn.io.image_files import ending, is_zarr
from voxlearn.io.reading import Reading
from voxlearn.io.request import ChoiceError
from voxlearn.runtime.errors import GeometryError, InputError, OutputError
from voxlearn.runtime.folders import files_under
from voxlearn.runtime.messages import gather_messages, warn
from voxlearn.runtime.progress import track

Named = tuple[str, Image]

MOST_SCANS = 8
"""More series or channels than these are not opened unasked."""


def read_contents(path: Path, scans: Sequence[Image] = (), reading: Reading = Reading()) -> list[Named]:
    """The scans at `path` and then its label images, each with a short name.

    Labels have `provenance.labels` set. They lie on the grid of the scan that they fit, which may be one
    of `scans`.
    """
    series = _dicom_series(path)
    masks = [header for each in series if each.is_segmentation for header in each.headers]
    found = []
    if not masks or any(each.is_scan for each in series):
        found = _every_choice(partial(_read_image, path, scans), _stem(path), reading)
    for mask in masks:
        candidates = _likeliest_first(
            mask, [*(image for _, image in found if not image.provenance.labels), *scans]
        )
        read = partial(_read_labels, mask.path, candidates)
        try:
            found += _every_choice(read, _stem(mask.path), replace(reading, series=None))
        except InputError as error:
            if not found:
                raise
            warn(f"{mask.path.name} was left out: {error}")
    return found


def check_holds_only_labels(path: Path) -> None:
    """Refuse to let one label image replace a file that holds anything else."""
    if not path.exists():
        return
    are_contours = any(each.modality == "RTSTRUCT" for each in _dicom_series(path))
    with suppress(InputError), gather_messages(private=True):
        if not are_contours and holds_labels(Reading().scan(path)[0]):
            return
    raise OutputError(f"{path.name} holds a scan or contours, and would be lost. Choose another name.")


def _dicom_series(path: Path) -> list[Series]:
    if ending(path) not in ("", ".dcm") or not path.exists() or is_zarr(path):
        return []
    with lenient():
        return find_series(track(list(files_under(path)) if path.is_dir() else [path], "Listing DICOM"))[0]


def _every_choice(read: Callable[[Reading], Image], name: str, reading: Reading) -> list[Named]:
    """Where a reader asks which series or region is meant, take each. Those that fail are left out."""
    try:
        image = read(reading)
    except ChoiceError as question:
        if question.keyword == "series" and len(question.options) > MOST_SCANS:
            raise
        keyword, choices = question.keyword, question.choices()
    else:
        names = list(image.provenance.label_names.values())
        return [(names[0] if len(names) == 1 else name, image)]
    found, errors = [], []
    for key, line in choices.items():
        title = line.split(",")[0]
        try:
            found += _every_choice(read, title, replace(reading, **{keyword: key}))  # type: ignore[arg-type]
        except InputError as error:
            errors.append((title, error))
    if not found:
        raise errors[0][1]
    for title, cause in errors:
        warn(f"{title} was left out: {cause}")
    return found


def _read_image(path: Path, scans: Sequence[Image], reading: Reading) -> Image:
    (image,) = reading.scan(path)
    return _read_labels(path, scans, reading) if holds_labels(image) else image


def _read_labels(path: Path, scans: Iterable[Image], reading: Reading) -> Image:
    """On the grid of the first scan that they fit without resampling, or else on their own."""
    for scan in scans:
        with suppress(GeometryError):
            image = reading.labels(path, scan)
            break
    else:
        (image,) = reading.scan(path)
    return image.with_data(label_array(image), replace(image.provenance, labels=True, cropped=False))


def _likeliest_first(mask: Header, scans: list[Image]) -> list[Image]:
    """The series that the mask names, then the finest: contours of a CT may fit its PET too."""
    with lenient():
        series, _ = find_series(file for scan in scans for file in scan.space.dicom_files[:1])
        named = {header.path for each in drawn_on(mask, series) for header in each.headers}
    return sorted(scans, key=lambda scan: (named.isdisjoint(scan.space.dicom_files), scan.voxel_size))


def _stem(path: Path) -> str:
    name = path.resolve().name if path.name in ("", "..") else path.name
    return name[: len(name) - len(ending(name))].removesuffix(".zip") or name

"""Writing labels as a DICOM SEG that refers to the series they were made from."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.sr.coding import Code

from voxlearn.images.image import Image
from voxlearn.images.interop import LPS_TO_RAS
from voxlearn.images.labels import label_array, label_dtype
from voxlearn.io.dicom.frames import lenient, read_header
from voxlearn.io.dicom.stacks import position_tolerance
from voxlearn.runtime.errors import InputError, OutputError, import_extra

hd = import_extra("highdicom", extra="seg", purpose="Writing DICOM SEG")

_MOST_BINARY_SEGMENTS = 32  # every viewer reads binary segments, but each takes a volume of its own
_MOST_SEGMENTS = 2**16 - 1
_TISSUE = Code("85756007", "SCT", "Tissue")
_ALGORITHM_FAMILY = Code("123110", "DCM", "Artificial Intelligence")
# A SEG must repeat these, if only empty; anonymisers often remove them.
_PATIENT_FIELDS = ("PatientID", "PatientName", "PatientBirthDate", "PatientSex")
_STUDY_FIELDS = ("AccessionNumber", "StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName")


class _Segmentation(hd.seg.Segmentation):  # type: ignore[name-defined]
    """With the patient and study fields that the standard requires. highdicom would copy all others too."""

    def copy_patient_and_study_information(self, dataset: pydicom.Dataset) -> None:
        pass

    copy_specimen_information = copy_patient_and_study_information


def write(image: Image, path: Path) -> None:
    """Write labels under their own numbers. The file names the scan's patient and study."""
    labels = _checked_labels(image)
    largest = max(1, int(labels.max()))
    binary = largest <= _MOST_BINARY_SEGMENTS
    numbers = range(1, largest + 1) if binary else np.setdiff1d(labels, [0]).tolist()
    frames = labels.T if image.ndim == 3 else labels[None]
    with lenient():
        sources = [_source(file) for file in image.space.dicom_files]
        _complete_patient(sources[0])
        geometry = {}
        if image.space.placed:
            geometry = _geometry(image, sources, frames.shape)
            _complete(sources, geometry)
        else:  # highdicom opens no pixel size without a thickness, which a projection does not have
            sources[0].SliceThickness = sources[0].get("SliceThickness") or 1
        try:
            segmentation = _Segmentation(
                sources,
                np.ascontiguousarray(frames, label_dtype(largest)),
                "BINARY" if binary else "LABELMAP",
                [_segment(number, image.provenance.label_names.get(number)) for number in numbers],
                series_instance_uid=hd.UID(),
                series_number=1000 + int(sources[0].get("SeriesNumber") or 0) % 10**6,
                sop_instance_uid=hd.UID(),
                instance_number=1,
                manufacturer="voxlearn",
                manufacturer_model_name="voxlearn",
                software_versions=version("voxlearn"),
                device_serial_number="none",
                series_description="voxlearn segmentation",
                specific_character_set="ISO_IR 192",
                omit_empty_frames=False,
                **geometry,
            )
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise OutputError(f"A DICOM SEG cannot refer to this series: {error} Use .nii.gz.") from error
        segmentation.pop("ContributingEquipmentSequence", None)  # names the hospital and its scanner
        segmentation.save_as(path)


def _checked_labels(image: Image) -> Any:
    try:
        labels = label_array(image)
    except InputError as error:
        raise OutputError(f"DICOM is written only for labels: {error} Use .nii.gz.") from error
    is_scan = image.provenance.modality is not None and labels.max() > _MOST_BINARY_SEGMENTS
    if is_scan or labels.max() > _MOST_SEGMENTS:
        raise OutputError(f"DICOM is written only for labels, up to {_MOST_SEGMENTS:,} of them. Use .nii.gz.")
    return labels


def _source(file: Path) -> pydicom.Dataset:
    header = read_header(file) if file.exists() else None
    if header is None:
        raise OutputError(f"A DICOM SEG refers to its scan, but {file.name} is no longer there. Use .nii.gz.")
    return header.dataset


def _complete_patient(source: pydicom.Dataset) -> None:
    source.decode()
    for keyword in _PATIENT_FIELDS + _STUDY_FIELDS:
        source.setdefault(keyword, "")
    if source.PatientSex not in ("M", "F", "O"):
        source.PatientSex = None


def _complete(sources: list[pydicom.Dataset], geometry: dict[str, Any]) -> None:
    """Supply what highdicom expects of a scan, but anonymisers remove or scanners give frame by frame."""
    frame_of_reference = sources[0].get("FrameOfReferenceUID") or hd.UID()
    for source in sources:
        source.FrameOfReferenceUID = frame_of_reference
        source.SliceThickness = source.get("SliceThickness") or geometry["pixel_measures"][0].SliceThickness
        if "PerFrameFunctionalGroupsSequence" in source:
            groups = source.get("SharedFunctionalGroupsSequence") or [pydicom.Dataset()]
            source.SharedFunctionalGroupsSequence, shared = groups, groups[0]
            shared.PixelMeasuresSequence = geometry["pixel_measures"]
            shared.PlaneOrientationSequence = geometry["plane_orientation"]


def _segment(number: int, name: str | None) -> pydicom.Dataset:
    algorithm = hd.AlgorithmIdentificationSequence("voxlearn", _ALGORITHM_FAMILY, version("voxlearn"))
    label = (name or f"Class {number}").replace("\\", "/")[:64]
    return hd.seg.SegmentDescription(number, label, _TISSUE, _TISSUE, "AUTOMATIC", algorithm)


def _geometry(image: Image, sources: list[pydicom.Dataset], shape: tuple[int, ...]) -> dict[str, Any]:
    along, down, step, origin = (LPS_TO_RAS @ image.affine)[:3].T
    if image.ndim == 2:
        along, down = down, along
    spacing = [float(np.linalg.norm(down)), float(np.linalg.norm(along))]
    directions = np.concatenate([along / spacing[1], down / spacing[0]])
    distance = float(abs(step @ np.cross(directions[:3], directions[3:])))
    geometry = {
        "pixel_measures": hd.PixelMeasuresSequence(spacing, distance, distance),
        "plane_orientation": hd.PlaneOrientationSequence("PATIENT", directions.tolist()),
    }
    # Given positions, highdicom searches all slices for each. So they are given only if they are new.
    positions = origin + np.arange(shape[0])[:, None] * step
    stated = np.array([source.get("ImagePositionPatient") or [np.nan] * 3 for source in sources], float)
    is_same_stack = shape == (len(sources), sources[0].Rows, sources[0].Columns)
    if not (is_same_stack and np.abs(stated - positions).max() <= position_tolerance(step)):
        geometry["plane_positions"] = [hd.PlanePositionSequence("PATIENT", at) for at in positions.tolist()]
    return geometry

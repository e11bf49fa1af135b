"""A simulated PET/CT study of lung tumours as DICOM, with contours and follow-up.

The scans are small blocks round a drawn tumour. Its uptake and its volume raise the hazard of death, and so
does age. Nothing else does.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from scipy.ndimage import gaussian_filter

from voxlearn.algorithms.arrays import Floats
from voxlearn.io.spreadsheets.table_files import write_table
from voxlearn.runtime.progress import track

_COHORTS = {"training": 50, "validation": 25, "new": 3}
_WIDTH, _SLICES, _THICKNESS = 96, 12, 5  # mm, count, mm
_CT_PIXEL, _PET_PIXEL = 2, 4  # mm
_HALF_LIFE = 6586.2  # of fluorine-18, in seconds
_UPTAKE_TIME = 3600  # seconds
_CLASSES = {
    "CT": uid.CTImageStorage,
    "PT": uid.PositronEmissionTomographyImageStorage,
    "RTSTRUCT": uid.RTStructureSetStorage,
}


@dataclass(frozen=True)
class Patient:
    name: str
    weight_kg: int
    radii: Floats
    """Of the tumour, an ellipsoid in the middle of the scan: along x, y and z in mm."""
    suv: float
    """In the tumour, before the scanner blurs it."""

    def uid(self, *parts: object) -> str:
        return uid.generate_uid(entropy_srcs=[f"voxlearn example {self.name} {parts}"])


def write(folder: Path, random: np.random.Generator) -> None:
    """Write the folders `training`, `validation` and `new`, with `clinical.csv` and `truth.csv`."""
    cohorts = [name for name, count in _COHORTS.items() for _ in range(count)]
    clinical, truths = [], []
    for number, cohort in enumerate(track(cohorts, "Simulating"), 1):
        size, uptake, years = random.normal(size=3).clip(-2, 2)
        radii = 14 * np.exp(0.2 * size + random.uniform(-0.15, 0.15, 3))
        patient = Patient(f"P{number:03}", int(random.integers(55, 100)), radii, 8 * np.exp(0.45 * uptake))
        suv_max = write_examination(folder / cohort / patient.name, patient, random)

        risk = 1.1 * uptake + 0.5 * size + 0.3 * years
        death, last_seen = random.exponential(30 * np.exp(-risk)), random.uniform(24, 72)
        follow_up = {"months": round(min(death, last_seen) + 0.1, 1), "died": int(death < last_seen)}
        if cohort == "new":
            follow_up = {}
        clinical.append({"patient": patient.name, "age": round(66 + 8 * years), **follow_up})
        volume = 4 / 3 * np.pi * radii.prod() / 1000
        truths.append({"patient": patient.name, "volume_ml": volume, "suv_max": suv_max, "risk": risk})
    write_table(pd.DataFrame(clinical).convert_dtypes(), folder / "clinical.csv")
    write_table(pd.DataFrame(truths).round(2), folder / "truth.csv")


def write_examination(folder: Path, patient: Patient, random: np.random.Generator) -> float:
    """Write a patient's CT, PET and contours, and return the PET's highest SUV."""
    _write_ct(folder / "ct", patient, random)
    _write_contours(folder / "rtstruct.dcm", patient)
    return _write_pet(folder / "pet", patient, random)


def _centres(count: int, step: float) -> Floats:
    return (np.arange(count) - (count - 1) / 2) * step


def _anatomy(patient: Patient, pixel: float, lung: float, chest_wall: float, tumour: float) -> Floats:
    """These three values by slice, row and column."""
    across = _centres(round(_WIDTH / pixel), pixel)
    z, y, x = np.meshgrid(_centres(_SLICES, _THICKNESS), across, across, indexing="ij")
    in_tumour = np.linalg.norm(np.stack([x, y, z], axis=-1) / patient.radii, axis=-1) < 1
    return np.select([in_tumour, np.hypot(x + 25, y) > 62], [tumour, chest_wall], lung).astype(float)


def _write_ct(folder: Path, patient: Patient, random: np.random.Generator) -> None:
    values = gaussian_filter(_anatomy(patient, _CT_PIXEL, -800, 40, random.normal(35, 10)), (0, 0.5, 0.5))
    values += random.normal(0, 20, values.shape)
    _write_slices(folder, _header(patient, "CT"), values, _CT_PIXEL)


def _write_pet(folder: Path, patient: Patient, random: np.random.Generator) -> float:
    """Write it in Bq/ml, as scanners do, and return its highest SUV."""
    suv = gaussian_filter(_anatomy(patient, _PET_PIXEL, 0.4, 0.9, patient.suv), 0.7)
    suv *= random.normal(1, 0.06, suv.shape)
    dose = round(3.5e6 * patient.weight_kg * random.uniform(0.8, 1.2))
    tracer = _item(
        RadiopharmaceuticalStartTime="090000", RadionuclideTotalDose=dose, RadionuclideHalfLife=_HALF_LIFE
    )
    header = _header(patient, "PT")
    header.Units, header.DecayCorrection, header.CorrectedImage = "BQML", "START", ["DECY", "ATTN"]
    header.RadiopharmaceuticalInformationSequence = [tracer]
    activity = suv * dose * 0.5 ** (_UPTAKE_TIME / _HALF_LIFE) / (1000 * patient.weight_kg)
    _write_slices(folder, header, activity, _PET_PIXEL, slope=4)
    return float(suv.max())


def _write_contours(path: Path, patient: Patient) -> None:
    """The gross tumour volume, and a planning volume with a margin of 5 mm."""
    header, frame = _header(patient, "RTSTRUCT"), patient.uid("frame")
    series = _item(RTReferencedSeriesSequence=[_item(SeriesInstanceUID=patient.uid("CT"))])
    header.SOPInstanceUID, header.StructureSetLabel = patient.uid("contours"), "Simulated"
    header.ReferencedFrameOfReferenceSequence = [
        _item(FrameOfReferenceUID=frame, RTReferencedStudySequence=[series])
    ]
    header.StructureSetROISequence, header.ROIContourSequence = [], []
    for number, (name, radii) in enumerate({"GTV": patient.radii, "PTV": patient.radii + 5}.items(), 1):
        definition = _item(ROINumber=number, ROIName=name, ReferencedFrameOfReferenceUID=frame)
        contours = [_contour(radii, z) for z in _centres(_SLICES, _THICKNESS) if abs(z) < radii[2]]
        header.StructureSetROISequence.append(definition)
        header.ROIContourSequence.append(_item(ReferencedROINumber=number, ContourSequence=contours))
    header.save_as(path, enforce_file_format=True)


def _contour(radii: Floats, z: float) -> Dataset:
    angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    half_x, half_y = radii[:2] * np.sqrt(1 - (z / radii[2]) ** 2)
    points = np.column_stack([half_x * np.cos(angles), half_y * np.sin(angles), np.full_like(angles, z)])
    return _item(
        ContourGeometricType="CLOSED_PLANAR",
        NumberOfContourPoints=len(points),
        ContourData=points.round(2).ravel().tolist(),
    )


def _header(patient: Patient, modality: str) -> Dataset:
    header = _item(
        SOPClassUID=_CLASSES[modality],
        Modality=modality,
        PatientName="Simulated",
        PatientID=patient.name,
        PatientWeight=patient.weight_kg,
        StudyInstanceUID=patient.uid("study"),
        SeriesInstanceUID=patient.uid(modality),
        FrameOfReferenceUID=patient.uid("frame"),
        SeriesNumber=list(_CLASSES).index(modality) + 1,
        SeriesDate="20200101",
        SeriesTime="100000",
    )
    header.file_meta = FileMetaDataset()
    header.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return header


def _write_slices(folder: Path, header: Dataset, values: Floats, pixel: float, slope: float = 1) -> None:
    folder.mkdir(parents=True)
    header.PixelSpacing, header.SliceThickness = [pixel, pixel], _THICKNESS
    header.ImageOrientationPatient = [1, 0, 0, 0, 1, 0]
    header.RescaleSlope, header.RescaleIntercept = slope, 0
    corner = (pixel - _WIDTH) / 2
    for number, (z, plane) in enumerate(zip(_centres(_SLICES, _THICKNESS), values, strict=True), 1):
        header.InstanceNumber, header.ImagePositionPatient = number, [corner, corner, float(z)]
        header.set_pixel_data(np.rint(plane / slope).astype(np.int16), "MONOCHROME2", 16)
        header.save_as(folder / f"{number:02}.dcm", enforce_file_format=True)


def _item(**elements: Any) -> Dataset:
    item = Dataset()
    for keyword, value in elements.items():
        setattr(item, keyword, value)
    return item

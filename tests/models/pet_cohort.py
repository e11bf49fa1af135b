"""Small PET series in Bq/ml, the same at every call. The models `pet_*.vxl` were made from them."""

import nibabel as nib
import numpy as np
import pandas as pd
import pydicom
from pydicom import uid

SHAPE = (10, 14, 14)
AFFINE = np.diag([-4.0, -4.0, 4.0, 1])
BALL = ((np.indices(SHAPE).T - [5, 7, 7]) ** 2).sum(-1).T <= 7


def write_pet(folder, activity, weight=70):
    """Half of 140 MBq is left after an hour. In 70 kg, 1000 Bq/ml is an SUV of 1."""
    folder.mkdir(parents=True)
    for index, pixels in enumerate(activity):
        dataset, tracer = pydicom.Dataset(), pydicom.Dataset()
        dataset.file_meta = pydicom.dataset.FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        dataset.SOPClassUID = uid.PositronEmissionTomographyImageStorage
        dataset.SOPInstanceUID, dataset.SeriesInstanceUID = uid.generate_uid(), "1.2.3.4"
        dataset.Modality, dataset.Units, dataset.DecayCorrection = "PT", "BQML", "START"
        dataset.SeriesDate, dataset.SeriesTime, dataset.AcquisitionTime = "20200101", "110000", "110000"
        tracer.RadionuclideTotalDose, tracer.RadionuclideHalfLife = 140e6, 3600
        tracer.RadiopharmaceuticalStartTime = "100000"
        dataset.RadiopharmaceuticalInformationSequence, dataset.PatientWeight = [tracer], weight
        dataset.ImagePositionPatient, dataset.PixelSpacing = [0, 0, 4 * index], [4, 4]
        dataset.ImageOrientationPatient = [1, 0, 0, 0, 1, 0]
        dataset.set_pixel_data(pixels.astype(np.uint16), "MONOCHROME2", 16)
        dataset.save_as(folder / f"{index}.dcm", enforce_file_format=True)


def write_cohort(folder, count=16):
    """A case list whose label is a hotter lesion, with `ball.nii` as the mask and `marks.nii` to teach."""
    random, rows = np.random.RandomState(0), []
    for index in range(count):
        lesion = random.uniform(2500, 4000) + 3000 * (index % 2)
        activity = np.where(BALL, lesion, 1000) + random.normal(0, 150, SHAPE)
        write_pet(folder / f"pet{index}", activity, weight=50 + 2 * index)
        rows.append({"image": f"pet{index}", "mask": "ball.nii", "label": index % 2})
    for name, labels in {"ball": BALL, "marks": 1 + BALL}.items():
        nib.save(nib.Nifti1Image(labels.T.astype(np.uint8), AFFINE), folder / f"{name}.nii")
    pd.DataFrame(rows).to_csv(folder / "cases.csv", index=False)
    return folder / "cases.csv"

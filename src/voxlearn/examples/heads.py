"""A BIDS folder of simulated heads, each with a T1 and a FLAIR, and with known tissues and lesions.

All are the ICBM152 2009a brain (Fonov et al., NeuroImage 54, 2011) in a drawn skull, at different sizes and
tilts. That is also voxlearn's atlas, so they are easier than real heads.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

from voxlearn.algorithms.arrays import Flags, Floats, Singles
from voxlearn.algorithms.registration.pyramid import Volume
from voxlearn.anatomy.atlas import read_template
from voxlearn.examples.demo_head import LAYER_DISTANCES, template_anatomy, with_bias_and_noise
from voxlearn.images.image import Image
from voxlearn.io.image_files import write_image
from voxlearn.io.spreadsheets.table_files import write_table

_PARTICIPANTS = (  # age, sex, the head's width as a share of the template's, and the number of lesions
    (29, "F", 0.88, 0),
    (36, "M", 0.94, 6),
    (44, "F", 0.89, 14),
    (51, "M", 0.92, 30),
)
_VOXELS = {"T1w": (1.5, 1.5, 1.5), "FLAIR": (1.2, 1.2, 3.0)}
_TISSUES = {"T1w": (60, 160, 225), "FLAIR": (25, 170, 135)}  # fluid, grey and white matter
_LESION = {"T1w": 175, "FLAIR": 250}
# At the `LAYER_DISTANCES`.
_LAYERS = {"T1w": (60, 60, 20, 20, 240, 200, 0), "FLAIR": (25, 25, 15, 15, 200, 170, 0)}
_FIELD_OF_VIEW = np.array([180, 216, 180])  # mm
_CENTRE = np.array([0, -16, 10])  # of the template's head, in mm


def write(folder: Path, random: np.random.Generator) -> None:
    """Write the BIDS folder `study`, and the true volumes as `truth.csv`."""
    grid = read_template("gm")
    shares, distance = template_anatomy()
    deep_white = np.argwhere((shares[2] > 0.95) & (distance < -25))
    healthy = {name: _healthy(name, shares, distance) for name in _VOXELS}

    participants, truths = [], []
    for number, (age, sex, size, lesion_count) in enumerate(_PARTICIPANTS, 1):
        subject = f"sub-{number:02}"
        lesions = _lesions(random.choice(deep_white, lesion_count), grid.shape, random) & (shares[2] > 0.5)
        for name in _VOXELS:
            head = Volume(np.where(lesions, np.float32(_LESION[name]), healthy[name]), grid.affine)
            path = folder / "study" / subject / "anat" / f"{subject}_{name}.nii.gz"
            write_image(_scanned(head, size, np.array(_VOXELS[name]), random), path)
        participants.append({"participant_id": subject, "age": age, "sex": sex})
        volumes = {"grey_matter_ml": shares[1], "white_matter_ml": shares[2], "lesions_ml": lesions}
        millilitres = {name: round(float(part.sum()) * size**3 / 1000, 1) for name, part in volumes.items()}
        truths.append({"case": subject, **millilitres})

    description = {"Name": "Simulated heads", "BIDSVersion": "1.10.0"}
    (folder / "study" / "dataset_description.json").write_text(json.dumps(description), "utf-8")
    write_table(pd.DataFrame(participants), folder / "study" / "participants.tsv")
    write_table(pd.DataFrame(truths), folder / "truth.csv")


def _healthy(name: str, shares: Singles, distance: Singles) -> Singles:
    brain = np.tensordot(np.array(_TISSUES[name], np.float32), shares, 1)
    layers = np.interp(distance, LAYER_DISTANCES, _LAYERS[name])
    return np.where(distance < 0, brain, layers).astype(np.float32)


def _lesions(centres: Floats, shape: tuple[int, ...], random: np.random.Generator) -> Flags:
    """An ellipsoid with radii of 3 to 8 voxels round each centre."""
    lesions = np.zeros(shape, bool)
    offsets = np.argwhere(np.ones((17, 17, 17))) - 8
    for centre in centres:
        stretched = Rotation.from_rotvec(random.normal(size=3)).apply(offsets) / random.uniform(3, 8, 3)
        lesions[tuple((centre + offsets[np.linalg.norm(stretched, axis=1) < 1]).T)] = True
    return lesions


def _scanned(head: Volume, size: float, voxel: Floats, random: np.random.Generator) -> Image:
    """The head at this size and slightly tilted, with a bias field and Rician noise."""
    shape = tuple(np.rint(_FIELD_OF_VIEW / voxel).astype(int).tolist())
    affine = np.diag([*voxel, 1])
    affine[:3, 3] = -_FIELD_OF_VIEW / 2
    to_template = np.eye(4)
    to_template[:3, :3] = Rotation.from_rotvec(random.normal(0, 3, 3), degrees=True).as_matrix() / size
    to_template[:3, 3] = _CENTRE
    values = head.onto(to_template @ affine, shape)
    return Image(with_bias_and_noise(values, 0.15, random), affine)

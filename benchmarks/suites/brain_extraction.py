"""Finding the brain in a head, and registering its channels.

The reference mask is a head's labels, closed by two voxels and with holes filled. Those of OASIS are by
Neuromorphometrics' experts, and those of IXI by the program DLMUSE. Every second head of each set was used to
choose the constants, and the others are held out. "Lost" is the share of the reference outside the mask. A
registration's error is the mean distance in the brain from the transform of Lesjak and others (2016), which
is an estimate too. Times are for warm calls on loaded images.
"""

import numpy as np
from scipy import ndimage

import voxlearn as vl
from benchmarks.data import DATA
from benchmarks.measure import Row, duration, timed
from voxlearn.algorithms.registration.linear_search import register_linear
from voxlearn.algorithms.registration.pyramid import transformed
from voxlearn.anatomy.head import find_head
from voxlearn.images.mri import working_volume

LPS = np.diag([-1.0, -1.0, 1.0, 1.0])


def dice_and_loss(path):
    labels = np.pad(vl.read_image(path.with_name(path.name.replace("_t1", "_labels"))).data > 0, 3)
    truth = ndimage.binary_fill_holes(ndimage.binary_closing(labels, iterations=2))[3:-3, 3:-3, 3:-3]
    brain = find_head(vl.read_image(path)).brain
    shared = np.count_nonzero(brain & truth)
    return 2 * shared / (brain.sum() + truth.sum()), 1 - shared / truth.sum()


def case_masks():
    for name in ("oasis", "ixi"):
        scores = np.array(
            [dice_and_loss(path) for path in sorted((DATA / "heads" / name).glob("*_t1.nii.gz"))]
        )
        for part, rows in (("all", scores), ("held out", scores[1::2])):
            (dice, lost), lowest = rows.mean(axis=0), rows[:, 0].min()
            yield Row(
                f"brain mask, {name.upper()}, {part} ({len(rows)} heads)",
                f"Dice {dice:.3f}, lowest {lowest:.3f}; {lost:.1%} lost",
                "",
                "0.965, 0.94; 2%",
                dice >= 0.965 and lowest >= 0.94 and lost <= 0.02,
            )


def case_sequences():
    for folder in sorted((DATA / "heads" / "clinical").iterdir()):
        scans = (vl.read_image(folder / f"study1_{series}.nii.gz") for series in ("T1W", "T2W", "FLAIR"))
        volumes = (np.count_nonzero(find_head(scan).brain) * scan.voxel_size / 1000 for scan in scans)
        found = ", ".join(f"{volume:,.0f} mL" for volume in volumes)
        yield Row(f"the mask of {folder.name} on T1, T2 and FLAIR", found, "", "", True)


def case_times():
    head = vl.read_image(DATA / "heads/clinical/patient01/study1_T1W.nii.gz")
    found = timed(lambda: find_head(head))
    yield Row("extract a clinical brain", duration(found.seconds), "", "1 s", found.seconds < 1)
    lung = vl.read_image(DATA / "registration/lung/fixed.mha")
    chest = lung.with_data(lung.data - lung.data.min())  # so that its values do not give it away
    refused = timed(lambda: find_head(chest))
    met = refused.answer is None and refused.seconds < 0.3
    yield Row("tell that a chest is no head", duration(refused.seconds), "", "0.3 s", met)


def authors_transform(path):
    lines = [line for line in path.read_text().splitlines() if "Parameters" in line]
    parameters, centre = (np.array(line.split()[1:], float) for line in lines)
    matrix = np.eye(4)
    matrix[:3, :3] = parameters[:9].reshape(3, 3)
    matrix[:3, 3] = parameters[9:] + centre - matrix[:3, :3] @ centre
    return LPS @ matrix @ LPS


def channel_row(patient, series):
    folder = DATA / "heads/clinical" / patient
    first, mask, channel = (
        working_volume(vl.read_image(folder / f"study1_{name}.nii.gz"))
        for name in ("T1W", "T1W_mask", series)
    )
    truth = np.linalg.inv(authors_transform(folder / "study1_T1W_intrastudy_to_FLAIR.txt"))
    if series != "FLAIR":
        truth = authors_transform(folder / f"study1_{series}_intrastudy_to_FLAIR.txt") @ truth
    fit = timed(lambda: register_linear(first, channel))
    points = mask.positions(np.argwhere(mask.values)[::100])
    error = np.linalg.norm(transformed(fit.answer.matrix, points) - transformed(truth, points), axis=1).mean()
    ours = f"{error:.2f} mm in {duration(fit.seconds)}"
    return Row(f"rigid, {series} to T1W of {patient}", ours, "", "0.6 mm", error <= 0.6)


def case_channels():
    for patient in ("patient01", "patient12"):
        for series in ("FLAIR", "T2W"):
            yield channel_row(patient, series)

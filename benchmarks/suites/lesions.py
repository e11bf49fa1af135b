"""Lesions of the brain's white matter, found by `anomalies` and by `teach`.

The patients are two of Lesjak and others (2017) and two of MSLesSeg, with 50, 8, 0.8 and 73 mL of lesions.
**The constants were chosen on these four**, so other patients may score lower. A lesion is a 26-connected
piece of 3 voxels or more, and is found if a tenth of it is marked.

The simulated FLAIR scans are painted from the labels of healthy OASIS brains, with grey matter 20% and
lesions 45% above white matter, a level that varies by 3% between structures, blur, a bias field and 6% noise.
Their lesions are those of further patients of Lesjak's, with 0.5 to 2 mL. Real lesions are less even, and
real scans have artefacts. These six also served to choose the constants.

No constant was chosen on the held-out scans, but their scores were known when this method was preferred to a
simpler one. They are the raw FLAIR scans of two patients' second visits, in slices of 3 to 4 mm; their first
visits did serve to choose constants. Each planted lesion is 30 to 60% brighter than the white matter that it
replaces, and is then blurred. The small loads are those above, mirrored, and the larger ones come from four
masks that are used nowhere else. The patients have lesions of their own and no masks, so whatever is marked
before planting is left out: these rows do not count a healthy brain's false marks.
"""

import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import ndimage

import voxlearn as vl
from benchmarks.data import DATA
from benchmarks.measure import Row, duration, mean_and_each, timed
from voxlearn.algorithms.volumes.boxes import whole_box
from voxlearn.anatomy.atlas import brain_atlas
from voxlearn.anatomy.head import find_head
from voxlearn.metrics.overlap import dice

BRAINS = DATA / "brain"
PATIENTS = [BRAINS / name for name in ("ms_patient19", "ms_patient26", "mslesseg_p18", "mslesseg_p39")]
HEALTHY = ("1000", "1001", "1002", "1006", "1122", "1110")


def agreement(found, truth):
    """Dice, and F1 of the lesions."""
    return dice(truth, found), vl.compare(found, truth, objects=True, overlap="lesion").objects.totals()["f1"]


def case_patients():
    for names in (["FLAIR"], ["FLAIR", "T1"]):
        scores = []
        for folder in PATIENTS:
            found = vl.anomalies([folder / f"{name}.nii.gz" for name in names], direction="bright")
            scores.append(agreement(found.mask, folder / "lesion_mask.nii.gz"))
        for measure, own, target in zip(
            ("Dice", "lesion F1"), np.transpose(scores), (0.68, 0.6), strict=True
        ):
            work = f"`anomalies` on {' and '.join(names)}: {measure}"
            yield Row(work, mean_and_each(own), "", f"{target:.2f}", bool(own.mean() >= target))


def small_loads():
    masks = map(vl.read_image, sorted((BRAINS / "ms_lesion_masks").glob("*.nii.gz")))
    return [mask for mask in masks if 500 <= np.count_nonzero(mask.data) * mask.voxel_size <= 2000]


def mni_positions(scan):
    head, atlas, box = find_head(scan), brain_atlas(), whole_box(scan.shape)
    return np.stack([head.from_atlas(np.broadcast_to(axis, atlas.shape), box) for axis in atlas.coordinates])


def placed(lesions, positions, white):
    """Which of a scan's `white` voxels fall in the `lesions` of MNI space."""
    to_indices = np.linalg.inv(lesions.affine)
    places = to_indices[:3, :3] @ positions[:, white] + to_indices[:3, 3:]
    planted = np.zeros(white.shape, bool)
    planted[white] = ndimage.map_coordinates(lesions.data, places, order=0) > 0
    return planted


def simulated_flair(name, lesions):
    """A healthy scan, the same with the `lesions` of MNI space that fall in its white matter, and those."""
    t1, labels = (vl.read_image(BRAINS / "oasis" / f"{name}_{part}.nii.gz") for part in ("t1", "labels"))
    structures = pd.read_csv(BRAINS / "oasis" / "label_names.csv", index_col="Label Number")["Class"]
    levels = structures.reindex(range(256)).map({"GM": 1.2, "WM": 1.0}).fillna(0.2).to_numpy()
    numbers, rng = labels.data.astype(int), np.random.default_rng(int(name))
    planted = placed(lesions, mni_positions(t1), levels[numbers] == 1)

    healthy = (levels * rng.normal(1, 0.03, len(levels)))[numbers]
    bias, noise = np.linspace(0.8, 1.2, t1.shape[1])[:, None], rng.normal(0, 0.06, t1.shape)
    scans = [
        t1.with_data((t1.data > 0) * np.abs(ndimage.gaussian_filter(pure, 0.6) * bias + noise))
        for pure in (healthy, np.where(planted, 1.45, healthy))
    ]
    return *scans, planted


def case_planted():
    marked, dices = [], []
    for name, lesions in zip(HEALTHY, small_loads(), strict=False):
        healthy, ill, planted = simulated_flair(name, lesions)
        marked.append(vl.anomalies(healthy, direction="bright").summary()["volume_ml"])
        dices.append(dice(planted, vl.anomalies(ill, direction="bright").mask.data > 0))
    yield Row("healthy simulated FLAIR: mL marked", mean_and_each(marked), "", "under 0.3", max(marked) < 0.3)
    yield Row("planted lesions: Dice", mean_and_each(dices), "", "0.45", bool(np.mean(dices) >= 0.45))


def planted_in_second_visit(patient, masks):
    """Dice and lesion F1 for each of the `masks`, planted in the white matter that the visit's T1 shows."""
    flair, t1 = (DATA / "heads" / "clinical" / patient / f"study2_{name}.nii.gz" for name in ("FLAIR", "T1W"))
    flair, t1 = vl.Reading(align=True).scan([flair, t1])
    white = vl.segment(t1.with_data(np.nan_to_num(t1.data))).labels.data == 3
    rng = np.random.default_rng(0)
    own = ndimage.binary_dilation(vl.anomalies(flair, direction="bright").mask.data, np.ones((5, 5, 3)))
    positions = mni_positions(flair)
    for mask in masks:
        planted = placed(mask, positions, white & ~own)
        pieces, count = ndimage.label(planted, np.ones((3, 3, 3)))
        gains = planted * rng.uniform(0.3, 0.6, count + 1)[pieces]
        ill = flair.with_data(
            flair.data * (1 + ndimage.gaussian_filter(gains, 0.6 / np.array(flair.spacing)))
        )
        found = vl.anomalies(ill, direction="bright").mask.data * ~own
        yield agreement(flair.with_data(found), flair.with_data(planted.view(np.uint8)))


def case_held_out():
    small = [vl.Image(mask.data, np.diag([-1, 1, 1, 1]) @ mask.affine) for mask in small_loads()]
    larger = [vl.read_image(BRAINS / "ms_lesion_masks" / f"patient{n}.nii.gz") for n in (11, 14, 20, 28)]
    for load, masks in (("small", small), ("larger", larger)):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* cuts through the brain")
            scores = [
                *planted_in_second_visit("patient01", masks[::2]),
                *planted_in_second_visit("patient12", masks[1::2]),
            ]
        dices, f1s = np.transpose(scores)
        work, met = f"held out, {load} loads planted in real FLAIR: Dice", bool(dices.mean() >= 0.45)
        yield Row(work, mean_and_each(dices), "", "0.45", met, f"lesion F1 {f1s.mean():.2f}")


def case_healthy():
    scans = [BRAINS / "oasis" / f"{name}_t1.nii.gz" for name in HEALTHY]
    marked = [vl.anomalies(scan, direction="bright").summary()["volume_ml"] for scan in scans]
    yield Row("healthy real T1: mL marked", mean_and_each(marked), "", "under 0.3", max(marked) < 0.3)


def case_time():
    flair = vl.read_image(DATA / "heads" / "clinical" / "patient12" / "study1_FLAIR.nii.gz")
    ours, tissues = timed(lambda: vl.anomalies(flair, direction="bright")), timed(lambda: vl.segment(flair))
    peer, met = f"`segment`: {duration(tissues.seconds)}", ours.seconds < 2 * tissues.seconds
    yield Row("`anomalies` on a raw FLAIR", duration(ours.seconds), peer, "under twice as long", met)


def case_teaching():
    stated, found, untaught = [], [], []
    cases = pd.DataFrame(
        {"image": folder / "FLAIR.nii.gz", "labels": folder / "lesion_mask.nii.gz"} for folder in PATIENTS
    )
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* outside the mask")
        for row, (flair, truth) in enumerate(cases.to_numpy()):
            cases.drop(row).to_csv(Path(folder, "cases.csv"), index=False)
            taught = vl.teach(Path(folder, "cases.csv"), background=True)
            stated.append(taught.mean_dice)
            found.append(dice(truth, vl.segment(flair, model=taught.model).labels))
            untaught.append(dice(truth, vl.anomalies(flair, direction="bright").mask))
    peer, met = f"`anomalies`: {mean_and_each(untaught)}", bool(np.greater_equal(found, untaught).all())
    yield Row(
        "`teach`, each patient from the other three: Dice", mean_and_each(found), peer, "none lower", met
    )
    met = bool(abs(np.mean(stated) - np.mean(found)) < 0.1)
    yield Row("the Dice that `teach` stated", mean_and_each(stated), "", "within 0.1 of that", met)

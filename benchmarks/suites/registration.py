"""Registration and label fusion, all with the defaults.

elastix (its default rigid, or affine and B-spline, stages) and greedy (`-m WNCC 2x2x2 -n 100x50x10`, affine
and then `-sv`) run in the Python that `REGISTRATION_PYTHON` names. Times are for loaded images, and include
the moved image. Structure Dice is the mean over the labels of Neuromorphometrics' experts, less six. The
constants were chosen on other pairs of brains, and on other targets of fusion, than these. The lung and the
sections are the only ones at hand, and did guide them.
"""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import ndimage
from scipy.spatial.transform import Rotation

import voxlearn as vl
from benchmarks.data import DATA
from benchmarks.measure import Row, Timed, duration, peak_megabytes, race, timed
from voxlearn.algorithms.registration.pyramid import transformed
from voxlearn.algorithms.volumes.boxes import bounding_box

PEER = Path(__file__).parents[1] / "peers" / "run_registration.py"
UNSCORED = (0, 42, 43, 46, 63, 64, 69)


def structure_dice(found, truth):
    true, given, shared = (
        np.bincount(each.ravel().astype(int), minlength=256) for each in (truth, found, truth[found == truth])
    )
    scored = np.setdiff1d(np.flatnonzero(true), UNSCORED)
    return np.mean(2 * shared[scored] / (true + given)[scored])


def ours(moving, fixed, kind):
    def call():
        result = vl.register(moving, fixed, kind)
        assert result.image.shape == fixed.shape
        return result.transform

    return timed(call)


def theirs(tool, moving, fixed, kind):
    with tempfile.TemporaryDirectory() as folder:
        files = [f"{folder}/{name}.nii" for name in ("moving", "fixed", "field")]
        for image, file in zip((moving, fixed), files, strict=False):
            grey = image.data.mean(axis=-1) if image.multichannel else image.data
            plain = image.with_data(grey.astype(np.float32))
            if image.ndim == 2:  # ITK's rows are the second axis
                plain = vl.Image(plain.data.T, image.affine[:, [1, 0, 2, 3]])
            vl.write_image(plain, file)
        line = [os.environ["REGISTRATION_PYTHON"], PEER, tool, kind, *files]
        printed = subprocess.run(line, cwd=folder, capture_output=True, text=True, check=True).stdout
        return Timed(float(printed.split()[-1]), vl.read_transform(files[2]))


def contest(work, tool, moving, fixed, kind, score, is_good, target):
    """`is_good` judges our score and the peer's."""
    own = ours(moving, fixed, kind)
    if "REGISTRATION_PYTHON" not in os.environ:
        return Row(work, duration(own.seconds), f"{tool}: not run", "", False, f"{score(own.answer):.3f}")
    peer = theirs(tool, moving, fixed, kind)
    scores = score(own.answer), score(peer.answer)
    answers = "{:.3f} against {:.3f}".format(*scores)
    return race(work, own, tool, peer, agree=is_good(*scores), answers=answers, target=target)


def displaced_t1(patient, series, degrees, mm, random):
    """A T1 whose header was moved, the fixed image, and the error in the brain against Lesjak and others."""
    folder = DATA / "heads/clinical" / patient
    t1, mask, fixed = (
        vl.read_image(folder / f"study1_{name}.nii.gz") for name in ("T1W", "T1W_mask", series)
    )
    truth = vl.read_transform(folder / "study1_T1W_intrastudy_to_FLAIR.txt").inverse()
    if series != "FLAIR":
        truth = truth.then(vl.read_transform(folder / f"study1_{series}_intrastudy_to_FLAIR.txt"))
    points = transformed(mask.affine, np.argwhere(mask.data)[::100])
    axis, way = (each / np.linalg.norm(each) for each in random.normal(size=(2, 3)))
    motion, centre = np.eye(4), points.mean(axis=0)
    motion[:3, :3] = Rotation.from_rotvec(degrees * axis, degrees=True).as_matrix()
    motion[:3, 3] = centre - motion[:3, :3] @ centre + mm * way

    def error(transform):
        return np.linalg.norm(
            transform.apply(truth.apply(points)) - transformed(motion, points), axis=1
        ).mean()

    return t1.moved(motion @ t1.affine), fixed, error


CLINICAL = [(patient, series) for patient in ("patient01", "patient12") for series in ("FLAIR", "T2W")]


def case_rigid():
    for patient, series in CLINICAL:
        moving, fixed, error = displaced_t1(patient, series, 10, 20, np.random.default_rng(0))
        work = f"rigid, T1 to {series} of {patient}, mm"
        yield contest(work, "elastix", moving, fixed, "rigid", error, lambda own, _: own <= 0.6, 5)


def case_starts(count=200):
    random, errors = np.random.default_rng(1), np.full(count, np.nan)
    for start in range(count):
        moving, fixed, error = displaced_t1(*CLINICAL[start % 4], *random.uniform(0, (45, 50)), random)
        try:
            errors[start] = error(vl.register(moving, fixed).transform)
        except vl.MethodFailedError:
            continue
    right, wrong = np.sum(errors <= 1), np.sum(errors > 1)
    found = f"{right} within 1 mm; {wrong} wrong and not reported"
    yield Row(
        f"{count} starts, to 45 degrees and 50 mm", found, "", "98%; 0", right >= 0.98 * count and not wrong
    )


def brain(folder, number):
    """Stripped and cropped, with its labels."""
    t1, labels = (vl.read_image(DATA / folder / f"{number}_{name}.nii.gz") for name in ("t1", "labels"))
    if folder == "brain/oasis":
        return t1, labels
    closed = ndimage.binary_closing(np.pad(labels.data > 0, 3), iterations=2)
    inside = ndimage.binary_fill_holes(closed)[3:-3, 3:-3, 3:-3]
    box = tuple(slice(max(side.start - 4, 0), side.stop + 4) for side in bounding_box(inside))
    affine = t1.affine.copy()
    affine[:3, 3] += affine[:3, :3] @ [side.start for side in box]
    return vl.Image((t1.data * inside)[box], affine), vl.Image(labels.data[box], affine)


def brain_row(folder, source, target, is_good, ratio):
    (moving, labels), (fixed, truth) = brain(folder, source), brain(folder, target)

    def dice(transform):
        return structure_dice(
            vl.warp(labels, transform, fixed, interpolation="nearest").image.data, truth.data
        )

    work = f"deformable, {source} to {target} at {fixed.spacing[0]:g} mm, structure Dice"
    return contest(work, "greedy", moving, fixed, "deformable", dice, is_good, ratio)


def case_brains():
    for pair in ((1001, 1000), (1006, 1002), (1008, 1007)):
        yield brain_row("heads/oasis", *pair, lambda own, peer: own >= peer + 0.03, 8)


def case_fine_brain():
    yield brain_row("brain/oasis", 1001, 1000, lambda own, _: own >= 0.66, 15)
    with tempfile.TemporaryDirectory() as folder:
        files = [DATA / f"brain/oasis/{number}_t1.nii.gz" for number in (1001, 1000)]
        peak = peak_megabytes(
            "-m", "voxlearn", "register", *files, "--kind=deformable", "-o", f"{folder}/a.nii"
        )
    yield Row("that command's memory", f"{peak:.0f} MB", "", "1500 MB", peak < 1500)


def landmark_error(fixed, moving):
    count = min(len(fixed), len(moving))
    return lambda transform: np.linalg.norm(transform.apply(fixed[:count]) - moving[:count], axis=1).mean()


def case_lung():
    folder, names = DATA / "registration/lung", ("fixed", "moving")
    error = landmark_error(
        *(np.loadtxt(folder / f"{name}_points.txt", skiprows=2) * [-1, -1, 1] for name in names)
    )
    fixed, moving = (vl.read_image(folder / f"{name}.mha") for name in names)
    yield contest(
        "lung landmarks, mm", "greedy", moving, fixed, "deformable", error, lambda own, _: own <= 1.3, 10
    )


def case_histology():
    for tissue, stain in (("Izd2-29-041-w35", "proSPC"), ("Rat-Kidney", "PanCytokeratin")):
        stems = [DATA / f"registration/histology/{tissue}_{each}" for each in ("HE", stain)]
        error = landmark_error(*(-pd.read_csv(f"{stem}.csv")[["X", "Y"]].to_numpy() for stem in stems))
        fixed, moving = (vl.read_image(f"{stem}.jpg") for stem in stems)
        work = f"landmarks of {tissue}, pixels"
        yield contest(work, "elastix", moving, fixed, "deformable", error, np.less_equal, None)


def fusion_row(work, images, labels, scored, dice, seconds):
    atlases = pd.DataFrame({"image": map(str, images), "labels": map(str, labels)})
    vl.segment(images[0], atlases=atlases[:4])
    runs = [
        timed(lambda at=at: vl.segment(images[at], atlases=atlases).labels.data, warm=False, budget=0)
        for at in scored
    ]
    mean = np.mean(
        [
            structure_dice(run.answer, vl.read_image(labels[at]).data)
            for run, at in zip(runs, scored, strict=True)
        ]
    )
    taken = np.mean([run.seconds for run in runs])
    found, target = f"Dice {mean:.3f} in {duration(taken)}", f"{dice} in {seconds} s"
    return Row(
        f"{work} ({len(runs)} scans, from files)", found, "", target, mean >= dice and taken <= seconds
    )


def case_fused_heads(scored=(0, 1, 2, 3, 4, 5, 7, 8, 9, 10, 11)):
    images, labels = (sorted(DATA.glob(f"heads/oasis/*_{name}.nii.gz")) for name in ("t1", "labels"))
    yield fusion_row("a head from the other 11", images, labels, scored, 0.72, 10)


def case_fused_hippocampi(scored=range(1, 52, 4)):
    images, labels = (
        sorted(DATA.glob(f"registration/hippocampus/{name}/*")) for name in ("images", "labels")
    )
    yield fusion_row("a hippocampus from the other 51", images, labels, scored, 0.85, 3)

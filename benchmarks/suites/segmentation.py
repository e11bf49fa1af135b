"""Segmentation.

The scan is the simulated T1: 197x233x189 at 1 mm, with 1.9M brain voxels, 5% Rician noise and a bias field.
Atropos runs with `i="kmeans[3]", m="[0.2,1x1x1]", c="[5,0]"` on images in memory. Two methods cannot give the
same labels, so here the answers agree if voxlearn's Dice against the truth (CSF, grey, white) is no lower
for any tissue. The command reads and writes .nii.gz; its first run starts with an empty kernel cache.

The real brain is the T1 of subject S1 that comes with pycortex (Gallant lab), with its white and pial
surfaces. It has no bias field, and no default was chosen on it. The mask is what the pial surface encloses,
with the sulci closed. Grey matter is sampled halfway between the surfaces, and white matter 1 mm under the
white one. Here the answers agree if voxlearn's mean of the two shares is no lower.
"""

import os
import tempfile
from functools import cache
from importlib import metadata
from pathlib import Path

import nibabel
import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

import voxlearn as vl
from benchmarks.data import DATA, scan, scan_path
from benchmarks.measure import Row, peak_megabytes, race, run_command, timed
from voxlearn.metrics import dice


def dices(labels, truth):
    return np.array([dice(np.asarray(truth), np.asarray(labels), label) for label in (1, 2, 3)])


def listed(scores):
    return ", ".join(f"{score:.3f}" for score in scores)


def atropos(image, mask):
    import ants

    image, mask = (ants.image_read(str(path)) for path in (image, mask))
    settings = {"i": "kmeans[3]", "m": "[0.2,1x1x1]", "c": "[5,0]"}
    return timed(lambda: ants.atropos(a=image, x=mask, **settings)["segmentation"].numpy(), warm=False)


@cache
def atropos_on_the_scan():
    return atropos(scan_path("t1"), scan_path("mask"))


def against_atropos(work, ours, labels, target):
    peer = atropos_on_the_scan()
    our_dice, peer_dice = dices(labels, scan("labels")), dices(peer.answer, scan("labels"))
    answers = f"Dice {listed(our_dice)} against {listed(peer_dice)}"
    return race(
        work, ours, "ANTs Atropos", peer, target=target, agree=all(our_dice >= peer_dice), answers=answers
    )


def case_tissue():
    ours = timed(lambda: vl.segment(scan("t1"), scan("mask")).labels)
    yield against_atropos("`vl.segment`, in memory", ours, ours.answer, 40)


def case_command():
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "labels.nii.gz")
        line = ["segment", scan_path("t1"), "--mask", scan_path("mask"), "-o", output]
        warm = timed(lambda: run_command(*line), budget=3)
        yield against_atropos("`voxlearn segment`", warm, vl.read_image(output), 10)
        first = timed(
            lambda: run_command(*line, env={**os.environ, "NUMBA_CACHE_DIR": folder}), warm=False, budget=0
        )
        yield against_atropos("its very first run", first, vl.read_image(output), 2)
        peak = peak_megabytes("-m", "voxlearn", *line)
        yield Row("its peak memory", f"{peak:.0f} MB", "", "700 MB", peak < 700)


def case_accuracy():
    folder = DATA / "brain" / "brainweb"
    image, mask, truth = (folder / f"{name}.nii.gz" for name in ("t1", "mask", "labels"))
    brainweb = vl.segment(image, mask).labels, atropos(image, mask).answer, vl.read_image(truth)
    simulated = vl.segment(scan("t1"), scan("mask")).labels, atropos_on_the_scan().answer, scan("labels")
    for name, (ours, peer, truth), target in (
        ("BrainWeb", brainweb, [0.925, 0.92, 0.92]),
        ("the simulated T1", simulated, [0.935, 0.96, 0.955]),
    ):
        scores, peer_scores = dices(ours, truth), dices(peer, truth)
        yield Row(
            f"Dice on {name}",
            listed(scores),
            f"ANTs Atropos: {listed(peer_scores)}",
            listed(target),
            all(scores >= target),
        )


def pycortex_brain():
    """The scan's path, a mask, and the indices of voxels in its grey and its white matter."""
    files = {file.name: file.locate() for file in metadata.files("pycortex") if "S1" in file.parts}
    image = vl.read_image(files["raw.nii.gz"])
    white, pial = (
        np.vstack([nibabel.load(files[f"{name}_{side}.gii"]).agg_data("pointset") for side in ("lh", "rh")])
        for name in ("wm", "pia")
    )

    def voxels_at(points):
        return tuple(np.rint(apply_affine(np.linalg.inv(image.affine), points)).astype(int).T)

    outside = np.ones(image.shape, bool)
    outside[voxels_at(pial)] = False
    grown = ndimage.binary_fill_holes(ndimage.distance_transform_edt(outside) <= 4)
    mask = image.with_data((ndimage.distance_transform_edt(grown) > 3).astype(np.uint8))
    thickness = np.linalg.norm(pial - white, axis=1)
    cortex = thickness > 1  # the surfaces meet on the medial wall
    white, across = white[cortex], (pial - white)[cortex]
    samples = voxels_at(white + across / 2), voxels_at(white - across / thickness[cortex, None])
    return files["raw.nii.gz"], mask, samples


def case_real_brain():
    path, mask, (grey, white) = pycortex_brain()
    with tempfile.TemporaryDirectory() as folder:
        vl.write_image(mask, mask_path := Path(folder, "mask.nii"))
        peer = atropos(path, mask_path)
    image = vl.read_image(path)
    ours = timed(lambda: vl.segment(image, mask).labels.data)
    right = [
        np.array([np.mean(run.answer[grey] == 2), np.mean(run.answer[white] == 3)]) for run in (ours, peer)
    ]
    answers = f"share of grey and white samples right: {listed(right[0])} against {listed(right[1])}"
    agree = right[0].mean() >= right[1].mean()
    yield race("a real brain", ours, "ANTs Atropos", peer, target=40, agree=agree, answers=answers)


def case_thresholds():
    from skimage.filters import threshold_multiotsu

    values = scan("t1").data[scan("mask").data > 0]

    def within(cuts):
        classes = np.digitize(values, cuts, right=True)
        return sum(np.var(values[classes == k], dtype=float) * np.sum(classes == k) for k in range(5))

    ours = timed(lambda: vl.segment(scan("t1"), scan("mask"), method="threshold", classes=5))
    peer = timed(lambda: threshold_multiotsu(values, 5), warm=False)
    ratio = within(ours.answer.summary()["thresholds"]) / within(peer.answer)
    answers = f"sum of squares {ratio:.5f} of the peer's, which uses 256 bins"
    yield race(
        "Otsu, 5 classes, with labels",
        ours,
        "scikit-image",
        peer,
        target=20,
        agree=0.99 < ratio <= 1,
        answers=answers,
    )


def case_compare():
    import SimpleITK as itk

    labels, truth = vl.segment(scan("t1"), scan("mask")).labels, scan("labels")
    pair = [image.to_simpleitk() for image in (labels, truth)]

    def with_itk():
        overlap = itk.LabelOverlapMeasuresImageFilter()
        overlap.Execute(*pair)
        scores = []
        for label in (1, 2, 3):
            edges = [itk.BinaryContour(image == label) for image in pair]
            maps = [
                itk.Abs(itk.SignedMaurerDistanceMap(edge, squaredDistance=False, useImageSpacing=True))
                for edge in edges
            ]
            view = itk.GetArrayViewFromImage
            distances = np.concatenate([view(maps[side])[view(edges[1 - side]) > 0] for side in (0, 1)])
            scores.append([overlap.GetDiceCoefficient(label), np.percentile(distances, 95)])
        return scores

    ours, peer = timed(lambda: vl.compare(labels, truth)), timed(with_itk, warm=False)
    agree = np.allclose([[row["dice"], row["hd95_mm"]] for row in ours.answer.rows()], peer.answer)
    yield race(
        "`vl.compare`, 3 classes",
        ours,
        "SimpleITK",
        peer,
        target=2,
        agree=agree,
        answers="equal Dice and HD95",
    )

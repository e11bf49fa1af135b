"""Segmentation.

The scan is the simulated T1: 197x233x189 at 1 mm, with 1.9M brain voxels, 5% Rician noise and a bias field.
Atropos runs with `i="kmeans[3]", m="[0.2,1x1x1]", c="[5,0]"` on images in memory. Two methods cannot give the
same labels, so here the answers agree if voxlearn's Dice against the truth (CSF, grey, white) is no lower
for any tissue. The command reads and writes .nii.gz; its first run starts with an empty kernel cache.

The clinical head is patient01's first T1, with the skull on and 3 mm slices. Its peer is ANTs: the template's
brain carried over by SyN at 2 mm, then N4 and Atropos. It has no labels, so the answers agree if grey matter
is 45 to 68% of voxlearn's grey and white matter.

The experts' labels are those of Neuromorphometrics for OASIS. They leave out the fluid in the sulci, so only
grey and white matter are scored. A head's reference mask is its labels, closed by two voxels and filled. The
tissue model's constants were chosen on the six brains at 1 mm, eight of the heads, BrainWeb, the simulated
scan and the clinical scans. Heads 1008, 1010, 1012 and 1014, which are of other people, are held out from
all but the choice of how many voxels to sample. The further brain below played no part.

That brain is the T1 of subject S1 that comes with pycortex (Gallant lab), with its white and pial surfaces.
The mask is what the pial surface encloses, with the sulci closed. Grey matter is sampled halfway between the
surfaces, and white matter 1 mm under the white one. Here the answers agree if voxlearn's mean of the two
shares is no lower.
"""

import json
import os
import tempfile
from functools import cache
from importlib import metadata
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
from nibabel.affines import apply_affine
from scipy import ndimage

import voxlearn as vl
from benchmarks.data import DATA, scan, scan_path
from benchmarks.measure import Row, peak_megabytes, race, run_command, timed
from voxlearn.anatomy.atlas import read_template
from voxlearn.metrics import dice

CLINICAL = DATA / "heads" / "clinical"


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
    yield against_atropos("`vl.segment`, in memory", ours, ours.answer, 20)
    ours = timed(lambda: vl.segment(scan("t1"), scan("mask"), atlas="none").labels)
    yield against_atropos('the same with `atlas="none"`', ours, ours.answer, 150)


def ants_brain_mask(head):
    """The template has no skull, so only its brain is compared. Else it would be stretched to the scalp."""
    import ants

    template = ants.resample_image(ants.image_read(str(read_template("t1").provenance.path)), (2, 2, 2))
    brain = ants.threshold_image(template, 1)
    coarse = ants.resample_image(head, (2, 2, 2))
    rigid = ants.registration(template, coarse, "Rigid")["fwdtransforms"][0]
    fit = ants.registration(template, coarse, "SyN", rigid, mask=brain, mask_all_stages=True)
    return ants.apply_transforms(
        head, brain, fit["invtransforms"], "nearestNeighbor", whichtoinvert=[True, False]
    )


def ants_pipeline(path):
    """The volumes of fluid, grey and white matter in mL."""
    import ants

    head = ants.image_read(str(path))
    mask = ants_brain_mask(head)
    corrected = ants.n4_bias_field_correction(head, mask)
    labels = ants.atropos(a=corrected, x=mask, i="kmeans[3]", m="[0.2,1x1x1]", c="[5,0]")["segmentation"]
    return np.bincount(labels.numpy().astype(int).ravel())[1:] * np.prod(head.spacing) / 1000


def in_ml(volumes):
    return "/".join(f"{volume:.0f}" for volume in volumes)


def case_command():
    path = CLINICAL / "patient01" / "study1_T1W.nii.gz"
    peer = timed(lambda: ants_pipeline(path), warm=False)
    with tempfile.TemporaryDirectory() as folder:
        line = ["segment", path, "-o", Path(folder, "labels.nii.gz"), "--json"]
        warm = timed(lambda: run_command(*line), budget=6)
        empty_cache = {**os.environ, "NUMBA_CACHE_DIR": folder}
        first = timed(lambda: run_command(*line, env=empty_cache), warm=False, budget=0)
        peak = peak_megabytes("-m", "voxlearn", *line)
    for work, ours, target in (
        ("`voxlearn segment`, a clinical head", warm, 8),
        ("its very first run", first, 1.5),
    ):
        _, grey, white = volumes = [row["volume_ml"] for row in json.loads(ours.answer)["classes"]]
        answers = f"{in_ml(volumes)} mL against {in_ml(peer.answer)}"
        yield race(work, ours, "ANTs", peer, target=target, agree=is_plausible(grey, white), answers=answers)
    yield Row("its peak memory", f"{peak:.0f} MB", "", "1,000 MB", peak < 1000)


def is_plausible(grey, white):
    return 0.45 <= grey / (grey + white) <= 0.68


def expert_tissues(path):
    """The structures that the experts drew, and 2 for their grey and 3 for their white matter."""
    names = pd.read_csv(DATA / "brain" / "oasis" / "label_names.csv", index_col="Label Number")["Class"]
    structures = vl.read_image(path).data
    grey, white = (np.isin(structures, names.index[names == tissue]) for tissue in ("GM", "WM"))
    return structures, 2 * grey + 3 * white


def case_experts():
    scores = []
    for path in sorted((DATA / "brain" / "oasis").glob("*_t1.nii.gz")):
        mask, labels = (str(path).replace("_t1.", f"_{part}.") for part in ("mask", "labels"))
        scores.append(dices(vl.segment(path, mask).labels, expert_tissues(labels)[1])[1:])
    mean = np.mean(scores, 0)
    work = "Dice of grey and white against experts, 6 brains at 1 mm"
    yield Row(
        work,
        listed(mean),
        "",
        "0.930, 0.940",
        all(mean >= [0.93, 0.94]),
        f"lowest {listed(np.min(scores, 0))}",
    )

    scores = []
    for path in sorted((DATA / "heads" / "oasis").glob("*_t1.nii.gz")):
        structures, truth = expert_tissues(str(path).replace("_t1.", "_labels."))
        closed = ndimage.binary_closing(np.pad(structures > 0, 2), iterations=2)
        reference = ndimage.binary_fill_holes(closed)[2:-2, 2:-2, 2:-2]
        scores.append([dices(vl.segment(path, mask).labels, truth)[1:] for mask in (None, reference)])
    for heads, chosen in (("12 heads", slice(None)), ("the 4 held-out heads", slice(5, None, 2))):
        unmasked, masked = np.mean(scores[chosen], 0)
        work = f"the same on {heads} at 2 mm, with no mask"
        peer = f"with the reference mask: {listed(masked)}"
        yield Row(work, listed(unmasked), peer, "within 0.01", all(masked - unmasked <= 0.01))


@cache
def grey_and_white(*paths):
    found = vl.segment(list(paths), align=len(paths) > 1).summary()
    return np.array([found["grey_matter_ml"], found["white_matter_ml"]])


def case_clinical():
    scans = [*CLINICAL.glob("*/study?_T1W.nii.gz"), *(DATA / "brain").glob("*/T1.nii.gz")]
    volumes = [grey_and_white(path) for path in scans]
    shares = [grey / (grey + white) for grey, white in volumes]
    work, found = (
        f"grey's share of the tissue, {len(scans)} patients' T1",
        f"{min(shares):.0%} to {max(shares):.0%}",
    )
    yield Row(work, found, "", "45% to 68%", all(is_plausible(*pair) for pair in volumes))

    for work, names, limit in (
        ("a second visit", ["study2_T1W"], 0.05),
        ("adding T2 and FLAIR", ["study1_T1W", "study1_T2W", "study1_FLAIR"], 0.1),
    ):
        changes = []
        for folder in sorted(CLINICAL.iterdir()):
            other = grey_and_white(*(folder / f"{name}.nii.gz" for name in names))
            changes.append(np.abs(other / grey_and_white(folder / "study1_T1W.nii.gz") - 1))
        grey, white = np.max(changes, 0)
        found = f"{grey:.1%}, {white:.1%}"
        yield Row(
            f"largest change of grey and white by {work}",
            found,
            "",
            f"{limit:.0%}",
            max(grey, white) <= limit,
        )


def case_accuracy():
    folder = DATA / "brain" / "brainweb"
    image, mask, truth = (folder / f"{name}.nii.gz" for name in ("t1", "mask", "labels"))
    brainweb = vl.segment(image, mask).labels, atropos(image, mask).answer, vl.read_image(truth)
    simulated = vl.segment(scan("t1"), scan("mask")).labels, atropos_on_the_scan().answer, scan("labels")
    for name, (ours, peer, truth), target in (
        ("BrainWeb", brainweb, [0.923, 0.919, 0.923]),
        ("the simulated T1", simulated, [0.934, 0.963, 0.956]),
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
    yield race("a real brain", ours, "ANTs Atropos", peer, target=20, agree=agree, answers=answers)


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


def case_nuclei():
    """The fluorescent pictures that played no part in choosing the constants of `refine`."""
    from skimage.feature import peak_local_max
    from skimage.filters import gaussian, threshold_otsu
    from skimage.segmentation import watershed

    pictures = map(vl.read_image, sorted((DATA / "microscopy" / "nuclei").glob("????????.png")))
    pictures = [picture for picture in pictures if np.median(picture.data) < 60][1::2]
    truths = [vl.read_image(str(each.provenance.path).replace(".png", "_labels.png")) for each in pictures]

    def with_voxlearn(picture):
        labels = vl.segment(picture, method="threshold", classes=2).labels
        return vl.refine(labels, keep=[2], split=True).labels.data

    def with_scikit_image(picture):
        smooth = gaussian(picture.data, 1.5)
        mask = smooth > threshold_otsu(smooth)
        depth, markers = ndimage.distance_transform_edt(mask), np.zeros(mask.shape, int)
        peaks = peak_local_max(depth, min_distance=7, labels=mask, exclude_border=False)
        markers[tuple(peaks.T)] = np.arange(1, len(peaks) + 1)
        return watershed(-depth, markers, mask=mask)

    def mean_f1(found):
        pairs = zip(found, truths, strict=True)
        return np.mean([vl.compare(*pair, objects=True).objects.totals()["f1"] for pair in pairs])

    ours = timed(lambda: list(map(with_voxlearn, pictures)))
    peer = timed(lambda: list(map(with_scikit_image, pictures)))
    scores = mean_f1(ours.answer), mean_f1(peer.answer)
    answers = "mean F1 {:.3f} against {:.3f}".format(*scores)
    title = "nuclei in ten pictures, by threshold and `refine --split`"
    yield race(title, ours, "scikit-image", peer, target=1, agree=scores[0] >= scores[1], answers=answers)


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

"""Nuclei and lungs, by a threshold or `teach`, and then `refine`.

F1 is the mean over the pictures, and two objects match if their intersection exceeds half of their union.
The pictures are 24 of the 2018 Data Science Bowl (Caicedo and others, 2019), with their makers' outlines.
Every other fluorescent one served to choose the constants of `--split`, and the rest are held out. The
[time beside scikit-image](segmentation.md) is measured on those.

The four stained pictures are of two kinds. `teach` learns from whole outlines, with `--background`.

The volume of nuclei is StarDist's noisy synthetic example. The lung CT is elastix's, at two visits. The
scan's edge cuts it, so it is refined with `--keep 1 --fill-holes --largest 1`.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import voxlearn as vl
from benchmarks.data import DATA
from benchmarks.measure import Row, mean_and_each
from voxlearn.metrics import dice

NUCLEI = DATA / "microscopy" / "nuclei"


def pictures(*, stained):
    """Pairs of a picture and its outlines."""
    for path in sorted(NUCLEI.glob("????????.png")):
        picture = vl.read_image(path)
        if (np.median(picture.data) >= 60) == stained:
            yield picture, vl.read_image(path.with_stem(f"{path.stem}_labels"))


def two_classes(scan):
    return vl.segment(scan, method="threshold", classes=2).labels


def split_f1(labels, keep, truth):
    objects = vl.refine(labels, keep=[keep], split=True).labels
    return vl.compare(objects, truth, objects=True).objects.totals()["f1"]


def reported(work, result):
    return Row(work, result, "", "none", True)


def case_fluorescent():
    scores = [split_f1(two_classes(picture), 2, truth) for picture, truth in pictures(stained=False)]
    work, mean = f"{len(scores)} fluorescent pictures, by a threshold: F1", np.mean(scores)
    halves = (
        f"{np.mean(scores[::2]):.2f} where the constants were chosen, {np.mean(scores[1::2]):.2f} held out"
    )
    yield Row(work, f"{mean:.2f}", "", "0.80", bool(mean >= 0.8), halves)


def case_stained():
    stained, from_others, from_half = list(pictures(stained=True)), [], []
    with tempfile.TemporaryDirectory() as folder:
        masks = [Path(folder, f"{number}.png") for number in range(len(stained))]
        for path, (_, truth) in zip(masks, stained, strict=True):
            vl.write_image(truth.with_data((truth.data > 0).view(np.uint8)), path)
        cases = pd.DataFrame({"image": [picture.provenance.path for picture, _ in stained], "labels": masks})
        for row, (picture, truth) in enumerate(stained):
            cases.drop(row).to_csv(Path(folder, "cases.csv"), index=False)
            model = vl.teach(Path(folder, "cases.csv"), background=True).model
            from_others.append(split_f1(vl.segment(picture, model=model).labels, 1, truth))
    yield reported("stained pictures, each taught by the other three: F1", mean_and_each(from_others))

    for picture, truth in stained:
        middle = truth.shape[0] // 2
        upper, lower = (picture.moved(picture.affine, part) for part in np.split(picture.data, [middle]))
        model = vl.teach(upper, truth.data[:middle] > 0, background=True).model
        from_half.append(split_f1(vl.segment(lower, model=model).labels, 1, truth.data[middle:]))
    yield reported("their lower halves, each taught by its upper half: F1", mean_and_each(from_half))


def case_volume():
    scan, truth = vl.read_image(NUCLEI / "img3d.tif"), vl.read_image(NUCLEI / "mask3d.tif")
    yield reported("a volume of nuclei, by a threshold: F1", f"{split_f1(two_classes(scan), 2, truth):.2f}")
    mask = truth.with_data((truth.data > 0).view(np.uint8))
    yield reported("the same from the true mask: F1", f"{split_f1(mask, 1, truth):.2f}")


def case_lungs():
    folder, dices = DATA / "registration" / "lung", []
    for visit in ("fixed", "moving"):
        lung = vl.refine(two_classes(folder / f"{visit}.mha"), keep=[1], fill_holes=True, largest=1).labels
        dices.append(dice(folder / f"{visit}_mask.mha", lung))
    yield Row("a lung CT, by a threshold: Dice", mean_and_each(dices), "", "0.95", min(dices) >= 0.95)

"""Teaching a segmentation.

5,000 random brain voxels of the simulated T1 (197x233x189 at 1 mm) are marked with their true tissue. The
peer is scikit-image's `multiscale_basic_features` (sigma 1 to 4) and a scikit-learn forest of 100 trees on
all cores, which labels the brain's voxels; it always runs in one process, with its imports and reading
done. The answers agree if voxlearn's Dice (CSF, grey, white) is no lower for any tissue. BrainWeb has 2 mm
voxels and another range of values. The lesions are those of two real FLAIR scans, against their consensus
masks.
"""

import tempfile
import warnings
from functools import cache
from pathlib import Path

import numpy as np

import voxlearn as vl
from benchmarks.data import DATA, scan, scan_path
from benchmarks.measure import Row, peak_megabytes, race, run_command, timed
from benchmarks.suites.segmentation import dices, listed
from voxlearn.metrics import dice


@cache
def marks():
    truth = scan("labels")
    chosen = np.random.default_rng(0).choice(np.flatnonzero(scan("mask").data), 5000, replace=False)
    data = np.zeros(truth.shape, np.uint8)
    data.flat[chosen] = truth.data.flat[chosen]
    return truth.with_data(data)


@cache
def recipe():
    from skimage.feature import multiscale_basic_features
    from sklearn.ensemble import RandomForestClassifier

    image, inside, marked = scan("t1").data, scan("mask").data > 0, marks().data

    def label():
        features = multiscale_basic_features(image, sigma_min=1, sigma_max=4)
        forest = RandomForestClassifier(100, n_jobs=-1, random_state=0)
        labels = np.zeros_like(marked)
        labels[inside] = forest.fit(features[marked > 0], marked[marked > 0]).predict(features[inside])
        return labels

    return timed(label, warm=False)


def against_recipe(work, ours, labels, target):
    our_dice, peer_dice = dices(labels, scan("labels")), dices(recipe().answer, scan("labels"))
    answers = f"Dice {listed(our_dice)} against {listed(peer_dice)}"
    peer = "scikit-image and scikit-learn"
    return race(work, ours, peer, recipe(), target=target, agree=all(our_dice >= peer_dice), answers=answers)


def taught(**options):
    return vl.teach(scan("t1"), marks(), scan("mask"), **options).model


def case_in_memory():
    ours = timed(lambda: vl.segment(scan("t1"), scan("mask"), model=taught()).labels, budget=3)
    yield against_recipe("`vl.teach` and `vl.segment`", ours, ours.answer, 5)


def case_commands():
    with tempfile.TemporaryDirectory() as folder:
        painted, model, output = (Path(folder, name) for name in ("marks.nii.gz", "m.vxl", "labels.nii.gz"))
        vl.write_image(marks(), painted)
        inputs = [scan_path("t1"), "--mask", scan_path("mask")]
        lines = [
            ["teach", *inputs, "--labels", painted, "-o", model],
            ["segment", *inputs, "--model", model, "-o", output],
        ]
        ours = timed(lambda: [run_command(*line) for line in lines], warm=False, budget=7)
        yield against_recipe("`voxlearn teach` and `voxlearn segment`", ours, vl.read_image(output), 2)
        peak = max(peak_megabytes("-m", "voxlearn", *line) for line in lines)
        yield Row("their peak memory", f"{peak:.0f} MB", "", "1000 MB", peak < 1000)


def case_carrying_over():
    image, mask, truth = (DATA / "brain" / "brainweb" / f"{name}.nii.gz" for name in ("t1", "mask", "labels"))
    for classifier in ("forest", "bayes"):
        scores = dices(
            vl.segment(image, mask, model=taught(classifier=classifier)).labels, vl.read_image(truth)
        )
        work = f"that model on BrainWeb, {classifier}"
        yield Row(work, f"Dice {listed(scores)}", "", "above 0.88", bool(scores.min() > 0.88))


def case_lesions():
    def patient(number):
        folder = DATA / "brain" / f"ms_patient{number}"
        return vl.read_image(folder / "FLAIR.nii.gz"), vl.read_image(folder / "lesion_mask.nii.gz")

    for teacher, pupil in ((19, 26), (26, 19)):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* outside the mask")
            model = vl.teach(*patient(teacher), background=True).model
        flair, truth = patient(pupil)
        ours, smoothed = (dice(truth, vl.segment(flair, model=model, smoothing=s).labels) for s in (0, 1))
        untaught = dice(truth, vl.anomalies(flair).labels)
        yield Row(
            f"lesions taught on patient {teacher}, found in patient {pupil}",
            f"Dice {ours:.3f}; {smoothed:.3f} with `--smoothing 1`",
            f"`anomalies`: Dice {untaught:.3f}",
            "higher",
            ours > untaught,
        )

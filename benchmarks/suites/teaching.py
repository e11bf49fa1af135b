"""Teaching a segmentation.

5,000 random brain voxels of the simulated T1 (197x233x189 at 1 mm) are marked with their true tissue. The
peer is scikit-image's `multiscale_basic_features` (sigma 1 to 4) and a scikit-learn forest of 100 trees on
all cores, which labels the brain's voxels; it always runs in one process, with its imports and reading
done. The answers agree if voxlearn's Dice (CSF, grey, white) is no lower for any tissue. BrainWeb has 2 mm
voxels and another range of values. By default voxlearn also fits its atlas to a head and corrects the bias
field, both when it learns and when it labels. The peer does neither.

The other shapes show three winding classes in noise, of which 600 voxels are marked.
There the answers agree if voxlearn's share of right labels is no more than 0.01 lower. The forests have 100
trees and are fitted to 2,000 rows of 20 features.
"""

import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np

import voxlearn as vl
from benchmarks.data import DATA, scan, scan_path
from benchmarks.measure import Row, peak_megabytes, race, run_command, timed
from benchmarks.suites.segmentation import dices, listed
from voxlearn.algorithms.forests import Forest

PEER = "scikit-image and scikit-learn"


@cache
def marks():
    truth = scan("labels")
    chosen = np.random.default_rng(0).choice(np.flatnonzero(scan("mask").data), 5000, replace=False)
    data = np.zeros(truth.shape, np.uint8)
    data.flat[chosen] = truth.data.flat[chosen]
    return truth.with_data(data)


def peer_labels(channels, marked, inside):
    from skimage.feature import multiscale_basic_features
    from sklearn.ensemble import RandomForestClassifier

    stack = np.stack(channels, axis=-1)
    features = multiscale_basic_features(stack, sigma_min=1, sigma_max=4, channel_axis=-1)
    forest = RandomForestClassifier(100, n_jobs=-1, random_state=0)
    labels = np.zeros_like(marked)
    labels[inside] = forest.fit(features[marked > 0], marked[marked > 0]).predict(features[inside])
    return labels


@cache
def recipe():
    return timed(partial(peer_labels, [scan("t1").data], marks().data, scan("mask").data > 0), warm=False)


def against_recipe(work, ours, labels, target):
    our_dice, peer_dice = dices(labels, scan("labels")), dices(recipe().answer, scan("labels"))
    answers = f"Dice {listed(our_dice)} against {listed(peer_dice)}"
    return race(work, ours, PEER, recipe(), target=target, agree=all(our_dice >= peer_dice), answers=answers)


def taught(**options):
    return vl.teach(scan("t1"), marks(), scan("mask"), **options).model


def case_in_memory():
    def labels(atlas):
        return vl.segment(scan("t1"), scan("mask"), model=taught(atlas=atlas)).labels

    for work, atlas in (("`vl.teach` and `vl.segment`", "auto"), ('the same with `atlas="none"`', "none")):
        ours = timed(partial(labels, atlas), budget=3)
        yield against_recipe(work, ours, ours.answer, 5)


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


def on_shape(work, shape, channels=1, sparse=False):
    rng = np.random.default_rng(0)
    axes = np.ogrid[tuple(map(slice, shape))]
    waves = sum(np.sin(axis / (5 + 2 * number) + number) for number, axis in enumerate(axes))
    truth = (np.digitize(waves, [-0.5, 0.5]) + 1).astype(np.uint8)
    images = [30 * truth + 12 * rng.standard_normal(shape, np.float32) for _ in range(channels)]
    inside = sum(np.sin(axis / 3) for axis in axes) > 2.7 if sparse else np.ones(shape, bool)
    painted, chosen = np.zeros_like(truth), rng.choice(np.flatnonzero(inside), 600, replace=False)
    painted.flat[chosen] = truth.flat[chosen]

    image, mask = vl.Image(np.stack(images, axis=-1), multichannel=True), inside if sparse else None
    ours = timed(lambda: vl.segment(image, mask, model=vl.teach(image, painted, mask)).labels.data, budget=1)
    peer = timed(partial(peer_labels, images, painted, inside), warm=False, budget=0.5)
    our_share, peer_share = ((run.answer == truth)[inside].mean() for run in (ours, peer))
    answers = f"{our_share:.3f} right against {peer_share:.3f}"
    return race(work, ours, PEER, peer, agree=our_share >= peer_share - 0.01, answers=answers)


def case_shapes():
    yield on_shape("teach and segment, 512x512", (512, 512))
    yield on_shape("teach and segment, 64x64x64 of 8 channels", (64, 64, 64), channels=8)
    yield on_shape("teach and segment, 100x100 of 200 channels", (100, 100), channels=200)
    yield on_shape("teach and segment, a scattered 1% of 128x128x128", (128, 128, 128), sparse=True)


def case_tenfold():
    yield on_shape("teach and segment, 4400x4400", (4400, 4400))


def case_forest():
    from sklearn.ensemble import RandomForestClassifier

    rng = np.random.default_rng(0)
    rows = rng.standard_normal((1_000_000, 20), np.float32)
    classes = np.digitize(rows[:2000, :2].sum(1) + rng.normal(size=2000), [-0.7, 0.7])
    fitted = RandomForestClassifier(100, random_state=0).fit(rows[:2000], classes)
    forest = Forest.from_trees(fitted.estimators_)
    for count in (1, 1000, len(rows)):
        fitted.n_jobs = -1 if count > 1000 else 1  # whichever is quicker
        ours = timed(partial(forest.predict, rows[:count].T), budget=1)
        peer = timed(partial(fitted.predict_proba, rows[:count]), warm=False, budget=1)
        gap = np.abs(ours.answer.T - peer.answer).max()
        work = f"a stored forest on {count:,} row" + "s" * (count > 1)
        yield race(
            work, ours, "scikit-learn", peer, agree=gap < 1e-12, answers=f"differ by {gap:.0e} at most"
        )


def case_carrying_over():
    image, mask, truth = (DATA / "brain" / "brainweb" / f"{name}.nii.gz" for name in ("t1", "mask", "labels"))
    for classifier in ("forest", "bayes"):
        scores = dices(
            vl.segment(image, mask, model=taught(classifier=classifier)).labels, vl.read_image(truth)
        )
        work = f"that model on BrainWeb, {classifier}"
        yield Row(work, f"Dice {listed(scores)}", "", "above 0.88", bool(scores.min() > 0.88))

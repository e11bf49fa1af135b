"""Time and memory on large inputs.

Each row is one whole command in a new process, files in and out, with its kernels compiled already. Memory is
the process's peak. A row is met if its answer is right and it stays within its memory. No default was chosen
on these sizes, but the heads, the CT and the nuclei are public scans of the other suites, enlarged.

The heads are of OASIS, interpolated from 2 mm, with noise added. The CT is elastix's pair of lungs,
interpolated to 512 x 512 x 800 voxels; its landmarks start 35.3 mm apart. The slide is tiled from pictures of
the 2018 Data Science Bowl. In the tables, half of the columns are noisy copies of the others and two columns
set the risk, so the best possible score is known. Images are stored without compression.
"""

import json
import tempfile
from collections import namedtuple
from contextlib import chdir, contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

import voxlearn as vl
from benchmarks.data import DATA
from benchmarks.measure import Row, duration, measure_python
from voxlearn.images.resampling import resample
from voxlearn.metrics import dice, roc_auc
from voxlearn.survival import c_index, follow_up

CT_SHAPE = (512, 512, 800)
LUNGS = DATA / "registration" / "lung"
SURVIVAL = "--target months --event died"

Run = namedtuple("Run", "figures gigabytes answer")


def run(line):
    seconds, megabytes, output = measure_python("-m", "voxlearn", *line.split(), "--json")
    return Run(f"{duration(seconds)}, {megabytes / 1000:.1f} GB", megabytes / 1000, json.loads(output))


def row(work, done, most_gigabytes, is_right, answer):
    met = bool(is_right) and done.gigabytes < most_gigabytes
    return Row(work, done.figures, "", f"under {most_gigabytes:g} GB", met, answer)


@contextmanager
def in_new_folder():
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        yield


def enlarged(image, shape, *, labels=False):
    """The image on another number of voxels. Scans are interpolated and get noise, as finer ones have."""
    steps = np.divide(image.shape, shape)
    affine = image.affine.copy()
    affine[:3, 3] += affine[:3, :3] @ (steps - 1) / 2
    affine[:3, :3] *= steps
    if labels:
        values = image.data.T.astype(np.uint8)
        for axis, (length, step) in enumerate(zip(shape[::-1], steps[::-1], strict=True)):
            values = values.take(((np.arange(length) + 0.5) * step).astype(int), axis)
        return vl.Image(values.T, affine)
    values = resample(image, vl.Image(np.broadcast_to(0, shape), affine)).data
    noise = np.random.default_rng(0).normal(0, np.ptp(image.data) / 200, (7, shape[1], shape[0]))
    for index, section in enumerate(values.T):
        section += noise[index % len(noise)]
    return vl.Image(values.astype(np.int16), affine)


def write_head(number, millimetres):
    """Write a head and its labels with voxels of these sizes, and return the names of both files."""
    names = []
    for kind in ("t1", "labels"):
        image = vl.read_image(DATA / "heads" / "oasis" / f"{number}_{kind}.nii.gz")
        shape = np.rint(np.multiply(image.shape, image.spacing) / millimetres).astype(int).tolist()
        names.append(f"{number}_{kind}.nii")
        vl.write_image(enlarged(image, shape, labels=kind == "labels"), names[-1])
    return names


def case_heads():
    classes = pd.read_csv(DATA / "brain" / "oasis" / "label_names.csv", index_col="Label Number")["Class"]
    with in_new_folder():
        run(f"segment {write_head(1000, 2)[0]} -o out.nii")  # compiles
        for name, voxel, most in [("1 mm", 1, 1), ("1 x 1 x 5 mm", (1, 1, 5), 1), ("0.5 mm", 0.5, 3)]:
            scan, labels = write_head(1000, voxel)
            done = run(f"segment {scan} -o out.nii --report out.html")
            true = np.isin(vl.read_image(labels).data.T, classes.index[classes == "WM"])
            score = dice(true, vl.read_image("out.nii").data.T == 3, 1)
            work = f"`segment`, a head at {name}, with its report"
            yield row(work, done, most, score > 0.8, f"white matter's Dice {score:.2f}")


def case_atlases():
    with in_new_folder():
        for voxel in (2, 1):  # the first compiles
            (scan, labels), *atlases = (write_head(number, voxel) for number in (1000, 1001, 1002, 1006))
            pd.DataFrame(atlases, columns=["image", "labels"]).to_csv("atlases.csv", index=False)
            done = run(f"segment {scan} --atlases atlases.csv -o out.nii")
        score = vl.compare("out.nii", labels).table["dice"].median()
        yield row(
            "`segment`, a head at 1 mm from 3 atlases", done, 2.5, score > 0.6, f"median Dice {score:.2f}"
        )


def case_ct():
    with in_new_folder():
        for shape in [(64, 64, 100), CT_SHAPE]:  # the first compiles
            for name in ("fixed", "moving"):
                vl.write_image(enlarged(vl.read_image(LUNGS / f"{name}.mha"), shape), f"{name}.nii")
                lung = enlarged(vl.read_image(LUNGS / f"{name}_mask.mha"), shape, labels=True)
                vl.write_image(lung, f"{name}_lung.nii")
            rows = list(ct_rows(" x ".join(map(str, shape))))
        yield from rows


def ct_rows(size):
    lung = vl.read_image("fixed_lung.nii")
    fixed, moving = (
        np.loadtxt(LUNGS / f"{name}_points.txt", skiprows=2) * [-1, -1, 1] for name in ("fixed", "moving")
    )
    done = run("register moving.nii fixed.nii --kind deformable -o out.nii --transform field.nii")
    error = np.linalg.norm(vl.read_transform("field.nii").apply(fixed) - moving, axis=1).mean()
    work = f"`register`, deformable, a CT of {size}, and writing its field"
    yield row(work, done, 6, error < 2, f"landmarks {error:.1f} mm apart")

    done = run("warp moving_lung.nii --transform field.nii -o out.nii")
    score = dice(lung.data.T, vl.read_image("out.nii").data.T, 1)
    yield row("`warp`, its lungs by that field", done, 6, score > 0.95, f"Dice {score:.2f}")

    done = run("refine fixed_lung.nii -o out.nii --fill-holes --largest 2 --grow 3 --report out.html")
    grown = vl.read_image("out.nii").data
    ratio = np.count_nonzero(grown) / np.count_nonzero(lung.data)
    is_right = (grown >= lung.data).all() and 1.1 < ratio < 1.3
    work = "`refine`, its lungs filled and grown by 3 mm, with the report"
    yield row(work, done, 3.5, is_right, f"{ratio:.2f} times the volume")

    done = run("features fixed.nii fixed_lung.nii -o out.csv --resample 1 --ring 5 --filters log:sigma=3")
    ratio = pd.read_csv("out.csv")["morph_vol_approx"].item() / (
        np.count_nonzero(lung.data) * lung.voxel_size
    )
    work = "`features`, its lungs at 1 mm, with a ring and a LoG"
    yield row(work, done, 6, abs(ratio - 1) < 0.02, f"{ratio:.3f} times the mask's volume")

    done = run("filter fixed.nii --filter mean:size=5 -o out.nii")
    scan, response = (vl.read_image(name).data[30:35, 30:35, 50:55] for name in ("fixed.nii", "out.nii"))
    is_right = np.isclose(response[2, 2, 2], scan.mean(), atol=0.01)
    yield row("`filter`, its local mean", done, 3, is_right, "a voxel equals its box's mean")


def write_slide(tiles_a_side):
    """Tile fluorescent pictures, and write the slide, its true nuclei and a threshold's mask."""
    tiles = []
    for path in sorted((DATA / "microscopy" / "nuclei").glob("*_labels.png")):
        labels = vl.read_image(path).data[:256, :256]
        grey = vl.read_image(str(path).replace("_labels", "")).channel(0).data[:256, :256]
        if np.median(grey) < 60 and labels.shape == (256, 256) and labels.any():
            dark, bright = np.median(grey[labels == 0]), np.median(grey[labels > 0])
            even = np.clip(20 + 100 * (grey - dark) / (bright - dark), 0, 255)
            tiles.append((even, np.unique(labels, return_inverse=True)[1].reshape(labels.shape)))
    slide, nuclei = (np.zeros((256 * tiles_a_side,) * 2, dtype) for dtype in (np.uint8, np.uint16))
    count = 0
    for index, (y, x) in enumerate(256 * np.argwhere(np.ones((tiles_a_side, tiles_a_side)))):
        grey, labels = tiles[index % len(tiles)]
        slide[y : y + 256, x : x + 256] = grey
        nuclei[y : y + 256, x : x + 256] = np.where(labels, labels + count, 0)
        count += labels.max()
    for name, values in {"slide": slide, "nuclei": nuclei, "mask": (slide > 70).view(np.uint8)}.items():
        vl.write_image(vl.Image(values), f"{name}.tif")
    return nuclei


def case_slide():
    with in_new_folder():
        for tiles_a_side in (2, 36):  # the first compiles
            nuclei = write_slide(tiles_a_side)
            split = run("refine mask.tif -o split.tif --split --report out.html")
            scored = run("compare split.tif nuclei.tif --objects --report out.html")
        objects = scored.answer["objects"]
        work = f"`refine --split`, a slide of {len(nuclei):,} pixels a side, with the report"
        yield row(
            work,
            split,
            2.5,
            objects["f1"] > 0.75,
            f"{split.answer['count']:,} nuclei, F1 {objects['f1']:.2f}",
        )
        work = "`compare --objects` of those, with the report"
        yield row(work, scored, 2.5, objects["true"] == nuclei.max(), f"{objects['true']:,} true nuclei")

        for tiles_a_side in (2, 12):
            nuclei = write_slide(tiles_a_side)
            done = run("features slide.tif nuclei.tif -o out.csv")
        areas = np.bincount(nuclei.ravel())[1:]
        is_right = np.array_equal(pd.read_csv("out.csv")["morph_area_approx"], areas)
        yield row(f"`features` of {len(areas):,} nuclei", done, 1, is_right, "areas equal the pixel counts")


def write_table(rows, columns):
    """Write a table of follow-up, and one whose sites shift the features. Return their best scores."""
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, columns))
    x[:, columns // 2 :] = x[:, : columns // 2] + 0.2 * x[:, columns // 2 :]
    risk, sites = x[:, 0] + 0.5 * x[:, 1], random.integers(4, size=rows)
    months, followed = random.exponential(30 * np.exp(-risk)), random.uniform(10, 90, rows)
    y = follow_up(months < followed, np.minimum(months, followed))
    ill = (2 * risk + random.logistic(size=rows) > 0).astype(int)
    plain, shifted = (
        pd.DataFrame(values.round(4)).add_prefix("f")
        for values in (x, x + random.normal(size=(4, columns))[sites])
    )
    vl.write_table(plain.assign(months=y["time"], died=y["event"].astype(int)), "survival.csv")
    vl.write_table(shifted.assign(hospital=np.array(list("ABCD"))[sites], ill=ill), "sites.csv")
    return c_index(y, risk).value, roc_auc(ill, risk)


def case_tables():
    combat = "--target ill --site hospital --harmonise combat --max-correlation 0.9 --model logistic"
    with in_new_folder():
        for rows, columns in [(200, 6), (50_000, 30)]:  # the first compiles
            best_c_index, _ = write_table(rows, columns)
            done = run(f"train survival.csv {SURVIVAL} -o out.vxl")
        yield table_row(f"`train`, survival, {rows:,} rows of {columns}", done, "c_index", best_c_index, 0.01)
        for rows, columns in [(200, 6), (300, 5000)]:
            _, best_auc = write_table(rows, columns)
            done = run(f"train sites.csv {combat} -o out.vxl")
        work = f"`train`, ComBat and `--max-correlation`, {rows} rows of {columns:,}"
        yield table_row(work, done, "auc", best_auc, 0.06)


def table_row(work, done, metric, best, tolerance):
    score = done.answer["metrics"][metric]["value"]
    return row(
        work, done, 1.5, abs(score - best) < tolerance, f"`{metric}` {score:.3f}, of a possible {best:.3f}"
    )


def case_bids():
    with in_new_folder():
        for subject, session in np.ndindex(2500, 2):
            folder = Path(f"study/sub-{subject}/ses-{session}/anat")
            folder.mkdir(parents=True)
            for channel in ("T1w", "FLAIR"):
                (folder / f"sub-{subject}_ses-{session}_{channel}.nii.gz").touch()
        done = run("cases study -o cases.csv")
        count = pd.read_csv("cases.csv")["image_flair"].nunique()
        yield row("`cases`, a BIDS folder of 5,000 visits", done, 0.5, count == 5000, f"{count:,} rows")

"""Features of regions.

The peers need other versions of Python, so they run in subprocesses of the interpreters that
`PICTOLOGICS_PYTHON` and `PYRADIOMICS_PYTHON` name, and time themselves there. Give Pictologics a lasting
`PICTOLOGICS_CACHE` folder: it compiles for minutes on its first import.

Each tool measures its default features: voxlearn 186 of a volume, Pictologics 170 and PyRadiomics 107.
Imports are not timed. Beside Pictologics, images are in memory and a time is the median of up to 40 calls.
Pictologics merges the directions of its texture matrices, so its answers are compared with `3D_comb`.
PyRadiomics uses one thread, and the others use all.
"""

import json
import os
import statistics
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter

import voxlearn as vl
from benchmarks.data import DATA, scan
from benchmarks.measure import Row, Timed, duration, race, run_command, timed

PHANTOM = [DATA / "ibsi" / "ct_phantom" / f"{name}.nii.gz" for name in ("image", "mask")]
BREAST = DATA / "breast_ultrasound" / "cases.csv"
BINS = {"bin_width": 25, "bin_min": -1000}

# One feature of each family that the peer has.
IBSI_CODES = {
    "morph_area_mesh": "C0JK", "morph_vol_dens_conv_hull": "R3ER", "stat_kurt": "IPH6", "ih_entropy": "TLU2",
    "cm_joint_entr_3D_comb": "TU9B", "rlm_rl_entr_3D_comb": "HJ9O", "szm_zs_entr_3D": "GU8N",
    "dzm_zd_entr_3D": "GBDU", "ngt_busyness_3D": "NQ30", "ngl_dc_entr_3D": "FCBV",
}  # fmt: skip
PYRADIOMICS_NAMES = {
    "stat_mean": "firstorder_Mean", "ih_entropy": "firstorder_Entropy", "cm_contrast_{}_avg": "glcm_Contrast",
    "rlm_rl_entr_{}_avg": "glrlm_RunEntropy", "szm_zs_entr_{}": "glszm_ZoneEntropy",
    "ngt_busyness_{}": "ngtdm_Busyness", "ngl_dc_entr_{}": "gldm_DependenceEntropy",
}  # fmt: skip


def run_peer(name, *arguments, part=""):
    interpreter = os.environ.get(f"{name.upper()}_PYTHON")
    if not interpreter:
        raise SystemExit(f"Set {name.upper()}_PYTHON to a Python that has {name} installed.")
    script = Path(__file__).parents[1] / "peers" / f"run_{name}{part}.py"
    cache_folder = os.environ.get(f"{name.upper()}_CACHE")
    env = os.environ | ({"NUMBA_CACHE_DIR": cache_folder} if cache_folder else {})
    output = subprocess.run([interpreter, script, *arguments], env=env, check=True, stdout=subprocess.PIPE)
    return Timed(**json.loads(output.stdout))


def time_in_memory(files, settings):
    """Timed as Pictologics times itself."""
    measure = partial(vl.extract_features, *map(vl.read_image, files), **settings)
    table, times = measure(), []
    while len(times) < 40 and sum(times) < 1:
        times.append(timed(measure, warm=False, budget=0).seconds)
    return Timed(statistics.median(times), table)


def agreement(pairs, tolerance):
    gap = max(np.abs(np.asarray(ours) / theirs - 1).max() for ours, theirs in pairs)
    return {"agree": gap < tolerance, "answers": f"{len(pairs)} features compared, within {gap:.0e}"}


def beside_pictologics(work, files, settings, *, tolerance=1e-3, **target):
    ours, peer = time_in_memory(files, settings), run_peer("pictologics", *files, json.dumps(settings))
    merged = vl.extract_features(*files, aggregation="3D_comb", **settings).iloc[-1]
    by_code = {name.rpartition("_")[2]: value for name, value in peer.answer.items()}
    pairs = [(merged[name], by_code[code]) for name, code in IBSI_CODES.items()]
    return race(work, ours, "Pictologics", peer, **target, **agreement(pairs, tolerance))


def pyradiomics_pairs(table, answer, space):
    names = PYRADIOMICS_NAMES.items()
    return [(table[ours.format(space)], answer[f"original_{theirs}"]) for ours, theirs in names]


def within(work, seconds, limit, answers):
    return Row(work, duration(seconds), "", f"under {limit} s", seconds < limit, answers)


def ball(side, radius):
    return np.linalg.norm(np.indices([side] * 3, np.float32) - side / 2 + 0.3, axis=0) < radius


def case_phantom():
    yield beside_pictologics("CT phantom, 125,000 voxels", PHANTOM, BINS, target=2)


def case_pyradiomics_phantom():
    ours, peer = time_in_memory(PHANTOM, BINS), run_peer("pyradiomics", *PHANTOM)
    pairs = pyradiomics_pairs(ours.answer, peer.answer, "3D")
    yield race("CT phantom", ours, "PyRadiomics", peer, target=70, **agreement(pairs, 1e-6))


def case_breast():
    ours, peer = timed(lambda: vl.extract_features(BREAST)), run_peer("pyradiomics", BREAST)
    pairs = pyradiomics_pairs(ours.answer, peer.answer, "2D")
    pairs.append((ours.answer["morph_perimeter"], peer.answer["original_shape2D_Perimeter"]))
    work = "180 breast ultrasound cases, read too"
    yield race(work, ours, "PyRadiomics", peer, target=4, **agreement(pairs, 1e-2))


def case_other_settings():
    yield beside_pictologics("CT phantom, resampled to 1 mm", PHANTOM, BINS | {"resample": 1}, tolerance=0.01)
    yield beside_pictologics("CT phantom, 1,024 grey levels", PHANTOM, {"bin_count": 1024}, tolerance=0.01)


def case_other_regions():
    z, y, x = np.ogrid[:150, :150, :150]
    masks = {
        "A ball of 1.3 million voxels": ball(150, 68),
        "A thin diagonal tube in a box of 150³": (z - y) ** 2 + (y - x) ** 2 + (x - z) ** 2 < 20,
        "216 cubes of 1,000 voxels": (1 + z // 10 * 36 + y // 10 * 6 + x // 10)[:60, :60, :60],
    }
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder, "image.nii"), Path(folder, "mask.nii")
        for work, mask in masks.items():
            noise = gaussian_filter(np.random.default_rng(0).normal(0, 1000, mask.shape), 0.8)
            for path, data in zip(files, (noise, mask.astype(np.uint8)), strict=True):
                vl.write_image(vl.Image(data, np.eye(4)), path)
            yield beside_pictologics(work, files, {}, tolerance=0.01)


def case_first_run():
    with tempfile.TemporaryDirectory() as folder:
        cold, start = os.environ | {"NUMBA_CACHE_DIR": folder}, time.perf_counter()
        run_command("features", *PHANTOM, "-o", f"{folder}/f.csv", env=cold)
        yield within("The command's first run, compiling included", time.perf_counter() - start, 26, "")


def case_maps():
    image, mask = scan("t1"), scan("mask")
    for name, radius in (("cm_contrast", 3), ("cm_joint_entr", 3), ("stat_median", 3), ("ih_entropy", 8)):
        vl.feature_map(image.data[80:100, 80:100, 80:100], name)
        made = timed(partial(vl.feature_map, image, name, mask, radius=radius), warm=False, budget=0)
        voxels = f"{made.answer.rows()[0]['voxels']:,} voxels"
        yield within(f"Map of `{name}` over a 1 mm brain, radius {radius} mm", made.seconds, 10, voxels)


def case_supervoxels():
    image = scan("t1")
    labels = vl.supervoxels(image, count=2000, mask=scan("mask")).labels
    vl.extract_features(image, labels, region=1)
    made = timed(lambda: vl.extract_features(image, labels), warm=False, budget=0)
    yield within("Supervoxels of a 1 mm brain", made.seconds, 5, f"{len(made.answer):,} rows")

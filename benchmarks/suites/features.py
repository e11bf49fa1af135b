"""Features of regions.

The peers need other versions of Python, so they run in subprocesses of the interpreters that
`PICTOLOGICS_PYTHON` and `PYRADIOMICS_PYTHON` name, and time themselves there. Give Pictologics a lasting
`PICTOLOGICS_CACHE` folder: it compiles for minutes on its first import. Both measure their default features;
imports are not timed. On the CT phantom, voxlearn and Pictologics each give the median of 40 warm calls.
Pictologics merges the directions of its texture matrices, so its answers are compared with `3D_comb`.
PyRadiomics uses one thread, and the others use all.
"""

import json
import os
import statistics
import subprocess
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np

import voxlearn as vl
from benchmarks.data import DATA, scan
from benchmarks.measure import Row, Timed, duration, race, run_command, timed
from voxlearn.features.maps import feature_map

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


def run_peer(name, *arguments):
    interpreter = os.environ.get(f"{name.upper()}_PYTHON")
    if not interpreter:
        raise SystemExit(f"Set {name.upper()}_PYTHON to a Python that has {name} installed.")
    script = Path(__file__).parents[1] / "peers" / f"run_{name}.py"
    cache_folder = os.environ.get(f"{name.upper()}_CACHE")
    env = os.environ | ({"NUMBA_CACHE_DIR": cache_folder} if cache_folder else {})
    output = subprocess.run([interpreter, script, *arguments], env=env, check=True, stdout=subprocess.PIPE)
    return Timed(**json.loads(output.stdout))


def agreement(pairs, tolerance):
    gap = max(np.abs(np.asarray(ours) / theirs - 1).max() for ours, theirs in pairs)
    return {"agree": gap < tolerance, "answers": f"{len(pairs)} features compared, within {gap:.0e}"}


def against_pyradiomics(table, answer, space):
    names = PYRADIOMICS_NAMES.items()
    return [(table[ours.format(space)], answer[f"original_{theirs}"]) for ours, theirs in names]


def within(work, seconds, limit, answers):
    return Row(work, duration(seconds), "", f"under {limit} s", seconds < limit, answers)


@cache
def phantom():
    image, mask = map(vl.read_image, PHANTOM)
    runs = [timed(lambda: vl.extract_features(image, mask, **BINS), warm=False, budget=0) for _ in range(41)]
    return Timed(statistics.median(run.seconds for run in runs[1:]), runs[0].answer)


def case_phantom():
    ours, peer = phantom(), run_peer("pictologics", *PHANTOM)
    merged = vl.extract_features(*PHANTOM, aggregation="3D_comb", **BINS)
    by_code = {name.rpartition("_")[2]: value for name, value in peer.answer.items()}
    pairs = [(merged[name], by_code[code]) for name, code in IBSI_CODES.items()]
    work = f"CT phantom in memory, {ours.answer.shape[1] - 1} features"
    yield race(
        work, ours, f"Pictologics, {len(peer.answer)} features", peer, target=2, **agreement(pairs, 1e-3)
    )


def case_pyradiomics_phantom():
    ours, peer = phantom(), run_peer("pyradiomics", *PHANTOM)
    pairs = against_pyradiomics(ours.answer, peer.answer, "3D")
    name = f"PyRadiomics, {len(peer.answer)} features"
    yield race("CT phantom in memory", ours, name, peer, target=70, **agreement(pairs, 1e-6))


def case_breast():
    ours, peer = timed(lambda: vl.extract_features(BREAST)), run_peer("pyradiomics", BREAST)
    pairs = against_pyradiomics(ours.answer, peer.answer, "2D")
    pairs.append((ours.answer["morph_perimeter"], peer.answer["original_shape2D_Perimeter"]))
    yield race(
        "180 breast ultrasound cases, read too", ours, "PyRadiomics", peer, target=4, **agreement(pairs, 1e-2)
    )


def case_first_run():
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        run_command(
            "features", *PHANTOM, "-o", f"{folder}/f.csv", env=os.environ | {"NUMBA_CACHE_DIR": folder}
        )
        yield within("The command's first run, compiling included", time.perf_counter() - start, 26, "")


def case_maps():
    image, mask = scan("t1"), scan("mask")
    corner = (slice(80, 100),) * 3
    for name in ("cm_contrast", "cm_corr", "cm_joint_entr", "stat_median"):
        feature_map(image.data[corner], name)
        made = timed(lambda name=name: feature_map(image, name, mask, radius=3), warm=False, budget=0)
        voxels = f"{made.answer.rows()[0]['voxels']:,} voxels"
        yield within(f"Map of `{name}` over a 1 mm brain, radius 3 mm", made.seconds, 10, voxels)


def case_supervoxels():
    image = scan("t1")
    labels = vl.supervoxels(image, count=2000, mask=scan("mask")).labels
    phantom()
    made = timed(lambda: vl.extract_features(image, labels), warm=False, budget=0)
    yield within("Supervoxels of a 1 mm brain", made.seconds, 5, f"{len(made.answer):,} rows")

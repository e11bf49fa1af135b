"""The benchmarks' inputs."""

import os
from functools import cache
from pathlib import Path

import numpy as np

import voxlearn as vl
from benchmarks.measure import run_python

DATA = Path(os.environ.get("VOXLEARN_DATA", Path(__file__).parents[2] / "shared" / "data"))


def scan_path(name):
    """The simulated 1 mm scan's t1, t2, pd, mask or labels, made on first use."""
    path = Path(__file__).with_name(".data") / f"{name}.nii.gz"
    if not path.exists():
        run_python(DATA.parent / "tools" / "simulate_scan.py", path.parent)
    return path


@cache
def scan(name):
    return vl.read_image(scan_path(name))


@cache
def brain_voxels():
    """The 1.9M brain voxels as float32 rows of T1, T2 and PD."""
    inside = scan("mask").data > 0
    return np.column_stack([scan(name).data[inside] for name in ("t1", "t2", "pd")])


def standard_voxels(count=None):
    """The same, z-scored: all of them, or a fixed random sample."""
    rows = brain_voxels().astype(np.float64)
    rows = ((rows - rows.mean(0)) / rows.std(0)).astype(np.float32)
    return rows if count is None else rows[np.random.default_rng(0).choice(len(rows), count, replace=False)]


def digits():
    """The 10,000 MNIST test digits as float32 rows, and their labels."""
    with np.load(DATA / "tables" / "mnist" / "mnist_test.npz") as archive:
        return archive["images"].astype(np.float32), archive["labels"]

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from hashlib import sha256

import numpy as np
import pytest

import voxlearn as vl


def phantom(shape=(24, 22, 20), seed=0, dtype=np.uint16, radius=0.9):
    """Three noisy shells in padding of 0, and their labels."""
    axes = np.meshgrid(*(np.linspace(-1, 1, length) for length in shape), indexing="ij")
    distance = np.sqrt(sum((axis - 0.02 * number) ** 2 for number, axis in enumerate(axes))) / radius
    labels = (3 - np.digitize(distance, [0.55, 0.8, 1])).astype(np.uint8)
    noise = np.random.default_rng(seed).normal(0, 9, shape)
    return ((50 * labels + 20 + noise) * (labels > 0)).astype(dtype), labels


@pytest.fixture(name="phantom", scope="session")
def phantom_fixture():
    return phantom


@pytest.fixture
def study(tmp_path):
    """A list of six small scans, with masks, true labels and a diagnosis."""
    folder, lines = tmp_path / "study", ["image,mask,labels,diagnosis"]
    affine = np.diag([-2.0, 2, 2, 1])
    for number in range(6):
        scan, labels = phantom(seed=number)
        for suffix, data in (("", scan), ("_mask", labels > 0), ("_truth", labels)):
            vl.write_image(vl.Image(data, affine), folder / f"s{number}{suffix}.nii.gz")
        lines.append(f"s{number}.nii.gz,s{number}_mask.nii.gz,s{number}_truth.nii.gz,{'ab'[number % 2]}")
    (folder / "cases.csv").write_text("\n".join(lines) + "\n")
    return folder


@pytest.fixture(scope="session")
def contents():
    """A digest of every file under a folder, hidden ones too, by its relative name."""

    def digests(folder):
        files = sorted(path for path in folder.rglob("*") if path.is_file())
        return {file.relative_to(folder).as_posix(): sha256(file.read_bytes()).hexdigest() for file in files}

    return digests


@dataclass
class Scheduler:
    address: str
    client: object


@pytest.fixture(scope="session")
def scheduler(tmp_path_factory):
    """`dask scheduler` and two `dask worker` processes, on loopback."""
    distributed = pytest.importorskip("distributed")
    folder = tmp_path_factory.mktemp("dask")
    file = folder / "scheduler.json"
    shared = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    shared += ["--scheduler-file", str(file)]
    environment = {name: value for name, value in os.environ.items() if name != "VOXLEARN_THREADS"}
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", "dask", *role, *shared],
            cwd=folder,
            env=environment,
            stderr=subprocess.DEVNULL,
        )
        for role in (["scheduler", "--port", "0"], ["worker", "--nworkers", "2", "--nthreads", "1"])
    ]
    try:
        while not (file.exists() and file.read_text().endswith("}")):
            assert processes[0].poll() is None
            time.sleep(0.1)
        address = json.loads(file.read_text())["address"]
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            yield Scheduler(address, client)
    finally:
        for process in reversed(processes):
            process.terminate()
            process.wait()

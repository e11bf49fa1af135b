import subprocess
import sys

import numpy as np
import pytest
from scipy import ndimage

import voxlearn as vl


@pytest.fixture(scope="session")
def phantom():
    """A noisy scan of three winding tissues, 1 x 1 x 1.5 mm, and its labels with 0 outside a ball."""
    rng = np.random.default_rng(0)
    shape = (44, 48, 36)
    smooth = ndimage.gaussian_filter(rng.normal(size=shape), (3, 3, 2))
    tissue = np.digitize(smooth, np.quantile(smooth, [0.2, 0.65]))
    inside = np.linalg.norm(np.indices(shape).T / np.array(shape) - 0.49, axis=-1).T < 0.46
    values = (np.array([40, 100, 135])[tissue] + rng.normal(0, 8, shape)) * inside
    scan = vl.Image(values.astype(np.float32), np.diag([1, 1, 1.5, 1]))
    return scan, scan.with_data(((tissue + 1) * inside).astype(np.uint8))


@pytest.fixture(scope="session")
def simulated_brain(data, tmp_path_factory):
    """The folder of the full-size simulated scan: t1, t2, pd, mask and labels."""
    pytest.importorskip("nilearn")
    folder = tmp_path_factory.mktemp("brain")
    subprocess.run([sys.executable, data.parent / "tools" / "simulate_scan.py", folder], check=True)
    return folder

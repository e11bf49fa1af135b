import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import voxlearn as vl


@pytest.fixture
def lesion():
    """An irregular, textured lesion on a grid of unequal steps, and its mask."""
    random = np.random.default_rng(0)
    shape = (26, 30, 14)
    distance = np.linalg.norm((np.indices(shape).T - [12, 16, 6]) / [8, 10, 4], axis=-1).T
    mask = distance + 3 * gaussian_filter(random.normal(size=shape), 1.5) < 1
    data = 300 * gaussian_filter(random.normal(size=shape), 0.8) + 100 * mask + 400
    affine = np.diag([0.8, 0.9, 2.0, 1.0])
    return vl.Image(data, affine), vl.Image(mask.astype(np.uint8), affine)


@pytest.fixture
def case_list(tmp_path):
    """Six pictures of discs, with a second reader's masks."""
    random = np.random.default_rng(0)
    distance = np.hypot(*(np.indices((60, 70)) - 30))
    lines = ["image,mask,unused_second,patient,spacing,label"]
    for index in range(6):
        radius = 6 + 2 * index
        picture = random.integers(100, 160, distance.shape) - 12 * index * (distance < radius)
        for name, array in {"i": picture, "m": distance < radius, "s": distance < radius + 1}.items():
            vl.write_image(array.astype(np.uint8), tmp_path / f"{name}{index}.png")
        lines.append(f"i{index}.png,m{index}.png,s{index}.png,00{index},0.1,{'ab'[index % 2]}")
    (tmp_path / "cases.csv").write_text("\n".join(lines) + "\n")
    return tmp_path / "cases.csv"

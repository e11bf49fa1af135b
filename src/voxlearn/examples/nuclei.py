"""Simulated fluorescence pictures of two kinds of nuclei, with their true outlines and a few strokes.

The lighting is uneven, and some nuclei touch. Treated wells have more of the small, bright, condensed kind.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import tifffile
from numpy.typing import NDArray
from scipy.ndimage import distance_transform_edt, gaussian_filter
from skimage.draw import ellipse

from voxlearn.io.spreadsheets.table_files import write_table

_Bytes = NDArray[np.uint8]

_SHAPE = (320, 400)
_PIXELS_A_MICROMETRE = 2
_GLOW = (60, 330)  # the row and column at which the background is brightest
_WELLS = {  # the treatment, the number of nuclei, and the share of them that are condensed
    "A1": ("control", 60, 0.15),
    "A2": ("control", 66, 0.15),
    "A3": ("control", 57, 0.15),
    "B1": ("treated", 44, 0.6),
    "B2": ("treated", 49, 0.6),
    "B3": ("treated", 41, 0.6),
}
# The radius in pixels, the ratio of the axes, the brightness, and the strength of the speckle.
_KINDS = {"normal": (13, 1.35, 70, 0.6), "condensed": (8, 1.1, 130, 0.2)}
_BACKGROUND, _NUCLEUS = 1, 2


def write(folder: Path, random: np.random.Generator) -> None:
    """Write `pictures`, `outlines`, `strokes.tif` for the first picture, `wells.csv` and `truth.csv`."""
    wells, truths = [], []
    for well, (treatment, count, share) in _WELLS.items():
        kinds = random.choice(list(_KINDS), count, p=[1 - share, share]).tolist()
        outlines = _outlines(kinds, random)
        files = {"image": f"pictures/{well}.tif", "labels": f"outlines/{well}.tif"}
        _write_tiff(_picture(outlines, kinds, random), folder / files["image"])
        _write_tiff(outlines, folder / files["labels"])
        if well == "A1":
            _write_tiff(_strokes(outlines), folder / "strokes.tif")
        wells.append({**files, "treatment": treatment})
        truths.append({"case": well, "nuclei": count, "condensed": kinds.count("condensed")})
    write_table(pd.DataFrame(wells), folder / "wells.csv")
    write_table(pd.DataFrame(truths), folder / "truth.csv")


def _write_tiff(values: _Bytes, path: Path) -> None:
    """As Fiji saves it, with its pixel size."""
    path.parent.mkdir(parents=True, exist_ok=True)
    resolution = (_PIXELS_A_MICROMETRE, _PIXELS_A_MICROMETRE)
    tifffile.imwrite(path, values, imagej=True, resolution=resolution, metadata={"unit": "um"})


def _outlines(kinds: list[str], random: np.random.Generator) -> _Bytes:
    """An ellipse for each nucleus, numbered from 1. They may touch, but hardly overlap."""
    outlines = np.zeros(_SHAPE, np.uint8)
    for number, kind in enumerate(kinds, 1):
        radius, ratio, *_ = _KINDS[kind]
        radii = radius * random.uniform(0.88, 1.12, 2) * [ratio**0.5, ratio**-0.5]
        while number not in outlines:
            centre = random.uniform(20, np.subtract(_SHAPE, 20))
            pixels = ellipse(*centre, *radii, _SHAPE, rotation=random.uniform(0, np.pi))
            if (outlines[pixels] > 0).mean() < 0.02:
                outlines[pixels] = number
    return outlines


def _picture(outlines: _Bytes, kinds: list[str], random: np.random.Generator) -> _Bytes:
    brightness, speckle = np.array([(0, 0), *(_KINDS[kind][2:] for kind in kinds)]).T
    brightness *= random.uniform(0.85, 1.15, len(brightness))
    chromatin = 1 + speckle[outlines] * gaussian_filter(random.normal(size=_SHAPE), 1)
    rows, columns = np.indices(_SHAPE)
    glow = 15 + 75 * np.exp(-((np.hypot(rows - _GLOW[0], columns - _GLOW[1]) / 170) ** 2))
    light = gaussian_filter(brightness[outlines] * chromatin, 0.8) + glow
    return random.normal(light, 5).clip(0, 255).astype(np.uint8)


def _strokes(outlines: _Bytes) -> _Bytes:
    """What a person might paint: lines across eight nuclei that go on into the background."""
    is_clear = distance_transform_edt(outlines == 0) > 1
    classes = np.select([outlines > 0, is_clear], [_NUCLEUS, _BACKGROUND]).astype(np.uint8)
    is_painted = np.zeros(_SHAPE, bool)
    for number in range(2, 10):
        row, column = np.argwhere(outlines == number).mean(axis=0).astype(int)
        is_painted[row - 1 : row + 2, max(0, column - 20) : column + 50] = True
    return classes * is_painted

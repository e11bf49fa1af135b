"""Time PyRadiomics on a case list of pictures, or on one image and mask, and print the outcome as JSON.

A third argument holds a parameter file's contents as JSON.
It runs under PyRadiomics' own interpreter, so it imports nothing from this project.
"""

import csv
import json
import logging
import sys
import time
from pathlib import Path

import numpy as np
import SimpleITK
from PIL import Image
from radiomics.featureextractor import RadiomicsFeatureExtractor


def picture(path, spacing):
    image = SimpleITK.GetImageFromArray(np.asarray(Image.open(path).convert("L")))
    image.SetSpacing([spacing, spacing])
    return image


def pictures(case_list):
    with case_list.open(newline="") as file:
        for row in csv.DictReader(file):
            yield [picture(case_list.parent / row[name], float(row["spacing"])) for name in ("image", "mask")]


logging.disable(logging.WARNING)
if len(sys.argv) == 2:
    extractor = RadiomicsFeatureExtractor(binCount=32, label=255, additionalInfo=False)
    extractor.enableFeatureClassByName("shape", False)
    extractor.enableFeatureClassByName("shape2D")
    cases = pictures(Path(sys.argv[1]))
else:
    extractor = RadiomicsFeatureExtractor(*map(json.loads, sys.argv[3:]), additionalInfo=False)
    cases = [[SimpleITK.ReadImage(path) for path in sys.argv[1:3]]]
start = time.perf_counter()
rows = [extractor.execute(*case) for case in cases]
seconds = time.perf_counter() - start
print(
    json.dumps({"seconds": seconds, "answer": {name: [float(row[name]) for row in rows] for name in rows[0]}})
)

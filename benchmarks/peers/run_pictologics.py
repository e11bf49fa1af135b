"""Time Pictologics on an image and mask in memory, and print the seconds and features as JSON.

The third argument holds the settings as JSON, under voxlearn's names. This runs under Pictologics' own
interpreter, so it imports nothing from this project.
"""

import json
import statistics
import sys
import time

import pictologics

image, mask = map(pictologics.load_image, sys.argv[1:3])
settings = json.loads(sys.argv[3])
steps = []
if spacing := settings.get("resample"):
    as_ibsi = {"round_intensities": True, "mask_interpolation": "linear"}
    steps.append(("resample", {"new_spacing": [spacing] * 3, **as_ibsi}))
if "bin_width" in settings:
    binning = {"method": "FBS", "bin_width": settings["bin_width"], "min_val": settings["bin_min"]}
else:
    binning = {"method": "FBN", "n_bins": settings.get("bin_count", 32)}
steps += [("discretise", binning), ("extract_features", {})]
pipeline = pictologics.RadiomicsPipeline()
pipeline.add_config("timed", [{"step": step, "params": params} for step, params in steps])
labels = int(mask.array.max())


def measure():
    """The features of the mask's last label."""
    if labels == 1:
        return pipeline.run(image, mask, config_names=["timed"])["timed"]
    return list(pipeline.run_rois(image, mask, config_names=["timed"]).values())[-1]["timed"]


measure()
times = []
while len(times) < 40 and sum(times) < 1:
    start = time.perf_counter()
    values = measure()
    times.append(time.perf_counter() - start)
print(json.dumps({"seconds": statistics.median(times), "answer": values.to_dict()}))

"""Time Pictologics on an image and mask in memory, and print the seconds and features as JSON.

It runs under Pictologics' own interpreter, so it imports nothing from this project.
"""

import json
import statistics
import sys
import time

import pictologics

image, mask = map(pictologics.load_image, sys.argv[1:])
pipeline = pictologics.RadiomicsPipeline()
binning = {"step": "discretise", "params": {"method": "FBS", "bin_width": 25, "min_val": -1000}}
pipeline.add_config("default", [binning, {"step": "extract_features", "params": {}}])
times = []
for _ in range(41):
    start = time.perf_counter()
    values = pipeline.run(image, mask, config_names=["default"])["default"]
    times.append(time.perf_counter() - start)
print(json.dumps({"seconds": statistics.median(times[1:]), "answer": values.to_dict()}))

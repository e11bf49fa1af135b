"""Time Pictologics' filters on an image in memory, and print the seconds and the answer as JSON.

With an image, a function's name and its keywords, the answer is a sample of the response. With an image, a
mask, a list of filter steps and a spacing, it is the features of the region before and after each filter.
This runs under Pictologics' own interpreter, so it imports nothing from this project.
"""

import json
import statistics
import sys
import time

import pictologics
from pictologics import filters

image = pictologics.load_image(sys.argv[1])
if len(sys.argv) == 4:

    def work():
        return getattr(filters, sys.argv[2])(image.array, **json.loads(sys.argv[3]))

    def answer(response):
        return response[::7, ::7, ::7].tolist()

else:
    mask, pipeline = pictologics.load_image(sys.argv[2]), pictologics.RadiomicsPipeline()
    first, chosen = [], json.loads(sys.argv[3])
    if spacing := json.loads(sys.argv[4]):
        as_ibsi = {"round_intensities": True, "mask_interpolation": "linear"}
        first.append(("resample", {"new_spacing": [spacing] * 3, **as_ibsi}))
    binning = ("discretise", {"method": "FBN", "n_bins": 32})
    without_shape = ("extract_features", {"families": ["intensity", "texture", "histogram", "ivh"]})
    configs = {"original": [*first, binning, ("extract_features", {})]}
    configs |= {label: [*first, ("filter", step), binning, without_shape] for label, step in chosen.items()}
    for label, steps in configs.items():
        pipeline.add_config(label, [{"step": step, "params": params} for step, params in steps])

    def work():
        return pipeline.run(image, mask, config_names=list(configs))

    def answer(features):
        return {label: values.to_dict() for label, values in features.items()}


work()
times = []
while len(times) < 9 and sum(times) < 1.5:
    start = time.perf_counter()
    found = work()
    times.append(time.perf_counter() - start)
print(json.dumps({"seconds": statistics.median(times), "answer": answer(found)}))

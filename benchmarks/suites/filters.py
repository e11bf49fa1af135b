"""Filters, and features of filtered images.

The image is IBSI's lung CT, 204 x 201 x 60 voxels of 0.98 x 0.98 x 3 mm, in memory. The peers are set up as
for the features of regions. The signature is the tumour's features in 32 bins: as it is, in the 8 bands of
coif1, and after LoG at 1 to 5 mm. Filtered images have no shape features in any tool. A LoG of 1 mm on 3 mm
slices is left out of the comparison with Pictologics, whose kernel then does not sum to zero.
"""

import json
import os
import tempfile
import time
from functools import partial
from itertools import product

import numpy as np
import pywt
from scipy import ndimage

import voxlearn as vl
from benchmarks.measure import Row, duration, peak_megabytes, race, run_command, timed
from benchmarks.suites.features import PHANTOM, agreement, run_peer, time_in_memory

SIGMAS = [1.0, 2.0, 3.0, 4.0, 5.0]
SIGNATURE = ["wavelet:name=coif1", *(f"log:sigma={sigma}" for sigma in SIGMAS)]
SPACING = [0.977, 0.977, 3.0]
CODES = {"stat_var": "ECT3", "ih_entropy": "TLU2", "szm_zs_entr_3D": "GU8N", "ngl_dc_entr_3D": "FCBV"}
POOLED = {"rotation_invariant": True}
GABOR = {"sigma_mm": 5, "lambda_mm": 2, "gamma": 1.5, "spacing_mm": SPACING}
PERIODIC = {"boundary": "periodic"}


def convolved(kernels, values):
    for axis, taps in enumerate(kernels):
        values = ndimage.convolve1d(values, taps, axis)
    return values


COIF1 = [[*taps, 0] for taps in pywt.Wavelet("coif1").filter_bank[:2]]
LAWS = [taps / np.linalg.norm(taps) for taps in ([-1, -2, 0, 2, 1], [1, 4, 6, 4, 1], [-1, 0, 2, 0, -1])]
# By SPEC: Pictologics' function and keywords, and SciPy's equal if it has one.
WHOLE = {
    "mean:size=5": ("mean_filter", {"support": 5}, partial(ndimage.uniform_filter, size=5)),
    "log:sigma=3": (
        "laplacian_of_gaussian",
        {"sigma_mm": 3, "spacing_mm": SPACING},
        partial(ndimage.gaussian_laplace, sigma=np.divide(3, SPACING)),
    ),
    "laws:kernels=E5L5S5": ("laws_filter", {"kernels": "E5L5S5"}, partial(convolved, LAWS)),
    "wavelet:band=HHL": (
        "wavelet_transform",
        {"wavelet": "coif1", "decomposition": "HHL"},
        partial(convolved, [COIF1[1], COIF1[1], COIF1[0]]),
    ),
    "gabor:sigma=5,wavelength=2,gamma=1.5": ("gabor_filter", GABOR, None),
    "simoncelli:edges=periodic": ("simoncelli_wavelet", PERIODIC, None),
    "riesz:order=020,edges=periodic": ("riesz_transform", {"order": [0, 2, 0]} | PERIODIC, None),
    "laws:kernels=L5E5E5,rotations=max,energy=7": (
        "laws_filter",
        {"kernels": "L5E5E5", "compute_energy": True} | POOLED,
        None,
    ),
    "wavelet:name=db3,band=LLH,rotations=mean": (
        "wavelet_transform",
        {"wavelet": "db3", "decomposition": "LLH"} | POOLED,
        None,
    ),
    "gabor:sigma=5,wavelength=2,gamma=1.5,rotations=mean,step=22.5": (
        "gabor_filter",
        GABOR | POOLED | {"delta_theta": np.pi / 8},
        None,
    ),
}


def case_whole_image():
    image = vl.read_image(PHANTOM[0])
    for spec, (function, keywords, in_scipy) in WHOLE.items():
        ours = timed(partial(vl.filter_image, image, spec), budget=0.5)
        keywords = json.dumps({"boundary": "mirror"} | keywords)
        peers = {"Pictologics": run_peer("pictologics", PHANTOM[0], function, keywords, part="_filters")}
        if in_scipy:
            peers["SciPy"] = timed(partial(in_scipy, image.data.T.copy().T), budget=0.5)
        name = min(peers, key=lambda name: peers[name].seconds)
        response = ours.answer.image.data
        sample = response if name == "SciPy" else response[::7, ::7, ::7]
        gap = np.abs(sample - peers[name].answer).max() / np.ptp(response)
        answers = f"within {gap:.0e} of the range"
        target = 2 if "rotations" in spec else 1
        yield race(f"`{spec}`", ours, name, peers[name], agree=gap < 0.01, answers=answers, target=target)


def case_signature():
    steps = {
        f"wavelet_coif1_{band}": {"type": "wavelet", "wavelet": "coif1", "decomposition": band}
        for band in map("".join, product("LH", repeat=3))
    }
    steps |= {f"log_sigma-{sigma:g}": {"type": "log", "sigma_mm": sigma} for sigma in SIGMAS}
    for work, spacing in (("The signature", None), ("The signature at 1 mm", 1)):
        ours = time_in_memory(PHANTOM, {"filters": SIGNATURE, "resample": spacing})
        peer = run_peer("pictologics", *PHANTOM, json.dumps(steps), json.dumps(spacing), part="_filters")
        pairs = []
        for label in steps.keys() - ({"log_sigma-1"} if spacing is None else set()):
            by_code = {name.rpartition("_")[2]: value for name, value in peer.answer[label].items()}
            pairs += [(ours.answer[f"{name}_{label}"], by_code[code]) for name, code in CODES.items()]
        yield race(work, ours, "Pictologics", peer, target=2, **agreement(pairs, 0.01))


def case_parameter_file():
    types = {"Original": {}, "Wavelet": {}, "LoG": {"sigma": SIGMAS}}
    for work, setting in (("", {}), (" at 1 mm", {"resampledPixelSpacing": [1, 1, 1]})):
        params = {"imageType": types, "setting": {"binCount": 32} | setting}
        ours = time_in_memory(PHANTOM, {"params": params})
        peer = run_peer("pyradiomics", *PHANTOM, json.dumps(params))
        close = [np.isclose(ours.answer[name], value, 1e-3, 0).all() for name, value in peer.answer.items()]
        answers = f"{sum(close):,} of {len(close):,} within 0.1%"
        work = f"The signature{work}, from a parameter file"
        yield race(work, ours, "PyRadiomics", peer, target=40, agree=np.mean(close) >= 0.99, answers=answers)


def case_memory():
    with tempfile.TemporaryDirectory() as folder:
        line = "-m", "voxlearn", "features", *PHANTOM, "-o", f"{folder}/f.csv", "--resample", 1, "--filters"
        more = [f"wavelet:name=db{order}" for order in range(1, 6)]
        few, many = (peak_megabytes(*line, *specs) for specs in (SIGNATURE, [*SIGNATURE, *more]))
    yield Row(
        "Memory at 1 mm, with 53 filters",
        f"{many:.0f} MB",
        f"with 13: {few:.0f} MB",
        "level",
        many < 1.1 * few,
    )


def case_first_run():
    with tempfile.TemporaryDirectory() as folder:
        cold, start = os.environ | {"NUMBA_CACHE_DIR": folder}, time.perf_counter()
        run_command("features", *PHANTOM, "-o", f"{folder}/f.csv", "--filters", *SIGNATURE, env=cold)
        seconds = time.perf_counter() - start
    yield Row(
        "The signature's first run, compiling included", duration(seconds), "", "under 26 s", seconds < 26
    )

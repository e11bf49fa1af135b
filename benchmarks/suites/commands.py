"""Whole commands.

Each runs in a new process, files in and out. A first run starts with an empty kernel cache; later runs have
it. Images are the simulated 1 mm T1, and tables the 100 hearts of acdc_features. `compare` is given its worst
case, a mask against tissue labels. Ctrl-C is sent to a warm run at five moments, and the figure is the
longest wait until the process has ended.
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from functools import partial

from benchmarks.data import DATA, scan_path
from benchmarks.measure import Row, duration, run_command, timed

HEARTS = DATA / "tables" / "acdc_features" / "acdc_features.csv"


def lines():
    t1, mask, labels = map(scan_path, ("t1", "mask", "labels"))
    in_brain = [t1, "--mask", mask, "-o", "out.nii.gz"]
    return {
        "info": [t1],
        "convert": [t1, "out.nii"],
        **{
            f"segment --method {method}": in_brain
            for method in ("threshold", "kmeans", "gmm", "meanshift", "som")
        },
        **dict.fromkeys(["supervoxels", "denoise", "anomalies"], in_brain),
        "compare": [mask, labels],
        "features": [t1, labels, "-o", "out.csv"],
        **{name: [HEARTS, "-o", "out.csv"] for name in ("cluster", "embed")},
        "train": [HEARTS, "--target", "GROUP", "-o", "model.vxl"],
        "predict": ["model.vxl", HEARTS, "-o", "predicted.csv"],
        "evaluate": ["model.out-of-fold.csv", "--target", "GROUP"],
    }


def case_help():
    seconds = timed(lambda: run_command("--help")).seconds
    yield Row("`--help`", duration(seconds), "", "under 0.3 s", seconds < 0.3)


def case_first_and_later_runs():
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name, arguments in lines().items():
            environment = {**os.environ, "NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=folder)}
            run = partial(run_command, *name.split(), *arguments, env=environment)
            first, later = timed(run, warm=False, budget=0), timed(run, warm=False, budget=0)
            figures = f"first {duration(first.seconds)}, later {duration(later.seconds)}"
            yield Row(f"`{name}`", figures, "", "the same output", first.answer == later.answer)


def wait_after_interrupt(line, delay):
    """None if the command had finished by then."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-m", "voxlearn", *map(str, line)], **quiet) as process:
        time.sleep(delay)
        process.send_signal(signal.SIGINT)
        start = time.perf_counter()
        return time.perf_counter() - start if process.wait() else None


def case_interrupts():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # children would inherit a shell's "ignore"
    channels = [*map(scan_path, ("t1", "t2", "pd")), "--mask", scan_path("mask"), "-o", "out.nii.gz"]
    voices = DATA / "tables" / "parkinsons_telemonitoring" / "parkinsons_updrs.csv"
    long_fits = {
        "a mixture of 8 classes": ["segment", *channels, "--method", "gmm", "--classes", "8"],
        "k-means with 200 classes": [
            "segment",
            *channels,
            "--method",
            "kmeans",
            "--classes",
            "200",
            "--tol",
            "0",
        ],
        "`train`": ["train", voices, "--target", "total_UPDRS", "--patient", "subject#", "-o", "model.vxl"],
    }
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name, line in long_fits.items():
            whole = min(timed(lambda line=line: run_command(*line), budget=0).seconds, 6)
            waits = [wait_after_interrupt(line, whole * share) for share in (0.4, 0.5, 0.6, 0.7, 0.8)]
            longest = max(wait for wait in waits if wait is not None)
            yield Row(f"Ctrl-C during {name}", duration(longest), "", "under 1 s", longest < 1)

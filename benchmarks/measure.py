"""Timing, memory and the rows of a benchmark's table."""

import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Timed:
    seconds: float
    answer: Any


@dataclass(frozen=True)
class Row:
    """One line of a table. A row whose answers differ never counts as met."""

    work: str
    ours: str
    peer: str
    target: str
    met: bool
    answers: str = ""


def timed(call, *, warm=True, budget=1.5):
    """The median of up to 9 calls within `budget` seconds. Slow peers with nothing to compile skip `warm`."""
    if warm:
        call()
    times = []
    while not times or (len(times) < 9 and sum(times) < budget):
        start = time.perf_counter()
        answer = call()
        times.append(time.perf_counter() - start)
    return Timed(statistics.median(times), answer)


def race(work, ours, peer_name, peer, *, agree, answers, target=None):
    """A row for two timings. `answers` gives the measured agreement in words, and `agree` judges it.

    Without a `target` ratio, only the answers have to agree.
    """
    ratio = peer.seconds / ours.seconds
    return Row(
        work,
        f"{duration(ours.seconds)}, **{ratio:.{1 if ratio < 20 else 0}f}x**",
        f"{peer_name}: {duration(peer.seconds)}",
        f"{target:g}x" if target else "same answer",
        bool(agree) and ratio >= (target or 0),
        answers if agree else f"DIFFER: {answers}",
    )


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def mean_and_each(scores):
    return f"{statistics.fmean(scores):.2f} ({', '.join(f'{score:.2f}' for score in scores)})"


def run_python(*arguments, env=None):
    """Run Python in a new process and return its stdout."""
    line = [sys.executable, *map(str, arguments)]
    process = subprocess.run(line, env=env, capture_output=True, text=True)
    if process.returncode:
        raise RuntimeError(process.stderr)
    return process.stdout


def run_command(*arguments, env=None):
    """Run `voxlearn ...` in a new process and return its stdout."""
    return run_python("-m", "voxlearn", *arguments, env=env)


# A child starts with its parent's peak, so a small process stands between this one and the measured one.
_REPORT_COSTS = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run([sys.executable, *sys.argv[1:]], check=True)
print(f"\\n{time.perf_counter() - start} {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss}", end="")
"""


def measure_python(*arguments):
    """The seconds, the peak resident megabytes and the stdout of `python ARGUMENTS`."""
    output, _, costs = run_python("-c", _REPORT_COSTS, *arguments).rpartition("\n")
    seconds, peak = map(float, costs.split())
    return seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6, output


def peak_megabytes(*arguments):
    return measure_python(*arguments)[1]

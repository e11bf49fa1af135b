"""Cohorts and huge images.

Commands are timed once, in a new process, with warm caches. "Alone" is the time that one case takes in a
running process, reading and writing included.

The brains are the simulated 1 mm T1 scan with its mask, segmented by the default method. Tiny cases have
512 voxels; their overhead is the command's whole time, less that of the cases alone. The client's memory is
the peak of the command's own process.

The huge volumes hold noisy blobs in chunks of 128³, compressed by Zstandard. Their chunk files are links to
one file, so that the times leave out the disk but include all decoding. They are segmented by k-means on
`dask scheduler` and two single-threaded `dask worker --memory-limit 1GB`.
"""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
import zarr

import voxlearn as vl
from benchmarks.data import scan_path
from benchmarks.measure import Row, duration, timed
from voxlearn.io.ome_zarr import Pyramid

SIDE = 128


def watched(*arguments, others=()):
    """A command's JSON, its seconds, its own peak memory in MB, and the highest peak among `others`."""
    with TemporaryDirectory() as folder, Path(folder, "out").open("w+") as out:
        start = time.perf_counter()
        line = [sys.executable, "-m", "voxlearn", *map(str, arguments), "--json"]
        process = psutil.Popen(line, stdout=out, stderr=subprocess.DEVNULL)
        peaks = np.zeros(1 + len(others))
        while process.poll() is None:
            peaks = np.maximum(peaks, [each.memory_info().rss / 1e6 for each in (process, *others)])
            time.sleep(0.03)
        seconds = time.perf_counter() - start
        out.seek(0)
        return json.load(out), seconds, peaks[0], peaks[1:].max(initial=0)


def listing(folder, count, **files):
    rows = [["case", *files], *([f"c{number}", *map(str, files.values())] for number in range(count))]
    path = Path(folder, f"cases{count}.csv")
    path.write_text("\n".join(map(",".join, rows)))
    return path


def case_brains():
    t1, mask = scan_path("t1").absolute(), scan_path("mask").absolute()
    with TemporaryDirectory() as folder:
        one = timed(lambda: vl.write_image(vl.segment(t1, mask).labels, Path(folder, "one.nii.gz"))).seconds
        line = ("segment", listing(folder, 50, image=t1, mask=mask), "-o", Path(folder, "out"))
        seconds, limit = watched(*line)[1], 50 * one + 5
        same = {path.read_bytes() for path in Path(folder).rglob("*.nii.gz")}
        answers = "the same bytes" if len(same) == 1 else "DIFFER"
        met, alone = seconds <= limit and len(same) == 1, f"alone: {duration(one)} each"
        yield Row("50 brains", duration(seconds), alone, f"{limit:.1f} s", met, answers)
        found, seconds, *_ = watched(*line)
        resumed = found["counts"]["resumed"]
        yield Row(
            "the same again", duration(seconds), "", "nothing redone", resumed == 50, f"{resumed} resumed"
        )


def case_tiny():
    with TemporaryDirectory() as folder:
        image, labels = Path(folder, "tiny.nii.gz"), Path(folder, "one.nii.gz")
        vl.write_image(vl.Image(np.random.default_rng(0).random((8, 8, 8), np.float32), np.eye(4)), image)
        one = timed(lambda: vl.write_image(vl.segment(image, method="kmeans").labels, labels)).seconds
        for place, options in (("in one process", ()), ("with --workers 2", ("--workers", 2))):
            peaks = []
            for count in (500, 5000):
                line = (
                    "segment",
                    listing(folder, count, image=image),
                    "-o",
                    Path(folder, f"{count} {place}"),
                )
                found, seconds, peak, _ = watched(*line, "--method", "kmeans", *options)
                peaks.append(peak)
            overhead, done = seconds / 5000 - one, found["counts"]["computed"]
            work, alone = f"5,000 tiny cases {place}: overhead a case", f"alone: {duration(one)} each"
            met = overhead < 0.01 and done == 5000
            yield Row(work, duration(overhead), alone, "10 ms", met, f"{done:,} done in {duration(seconds)}")
            work, figures = "the client's memory, 500 and 5,000 cases", "{:.0f} and {:.0f} MB".format(*peaks)
            yield Row(work, figures, "", "level (1.2x)", peaks[1] <= 1.2 * peaks[0])


def huge_volume(path, shape, dtype):
    waves = np.sin(np.arange(SIDE) * 2 * np.pi / SIDE)
    classes = np.digitize(waves[:, None, None] + waves[:, None] + waves, [-0.6, 0.6])
    chunk = (400 + 300 * classes + np.random.default_rng(0).normal(0, 50, classes.shape)).astype(dtype)
    like = vl.Image(np.broadcast_to(chunk[0, 0, 0], shape))
    Pyramid.create(path, like, [SIDE] * 3)
    layout = zarr.open_array(path / "0")  # made anew, so that one chunk can stand for all
    encoding = {"compressors": layout.compressors, "chunk_key_encoding": {"name": "v2", "separator": "/"}}
    encoding |= {"zarr_format": 2, "overwrite": True}
    array = zarr.create_array(path / "0", shape=shape, dtype=chunk.dtype, chunks=chunk.shape, **encoding)
    array[(slice(0, SIDE),) * 3] = chunk
    for index in list(np.ndindex(*np.array(shape) // SIDE))[1:]:
        link = path.joinpath("0", *map(str, index))
        link.parent.mkdir(parents=True, exist_ok=True)
        os.link(path / "0/0/0/0", link)
    counts = [row["voxels"] for row in vl.segment(chunk, "none", method="kmeans").rows()]
    return np.multiply(counts, np.prod(shape) // SIDE**3)


@contextmanager
def capped_workers(folder):
    """The scheduler's file, and the two workers' processes."""
    from distributed import Client

    file = Path(folder, "scheduler.json")
    shared = [
        "--host=127.0.0.1",
        "--no-dashboard",
        "--dashboard-address=127.0.0.1:0",
        f"--scheduler-file={file}",
    ]
    roles = (
        ["scheduler", "--port", "0"],
        ["worker", "--nworkers", "2", "--nthreads", "1", "--memory-limit", "1GB"],
    )
    processes = [
        subprocess.Popen([sys.executable, "-m", "dask", *role, *shared], stderr=subprocess.DEVNULL)
        for role in roles
    ]
    try:
        with Client(scheduler_file=str(file), timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
            workers = [psutil.Process(pid) for pid in client.run(os.getpid).values()]
        yield file, workers
    finally:
        for process in reversed(processes):
            process.terminate()
            process.wait()


def case_huge():
    with TemporaryDirectory() as folder, capped_workers(folder) as (scheduler, workers):

        def run(shape, dtype):
            source = Path(folder, f"{shape[0]}{dtype}.ome.zarr")
            expected = huge_volume(source, shape, dtype)
            line = ("segment", source, "-o", Path(folder, "labels.ome.zarr"), "--method", "kmeans")
            found, seconds, client, worker = watched(*line, "--scheduler", scheduler, others=workers)
            gap = np.abs(expected - [row["voxels"] for row in found["classes"]]).sum() / expected.sum()
            figures = f"{duration(seconds)}; peaks: worker {worker:.0f} MB, client {client:.0f} MB"
            return seconds, np.array([client, worker]), figures, gap

        run((256, 256, 256), "uint16")
        small, large = run((1024, 640, 640), "uint16"), run((2560, 1280, 1280), "uint16")
        floats = run((512, 640, 640), "float32")
        for work, (_, peaks, figures, gap) in (
            ("0.84 GB of uint16", small),
            ("8.4 GB of uint16", large),
            ("0.84 GB of float32", floats),
        ):
            answers = f"class sizes within {gap:.3%} of in memory"
            yield Row(work, figures, "", "1 GB a worker", peaks[1] < 1000 and gap < 1e-3, answers)
        slower, larger = large[0] / small[0], (large[1] / small[1]).max()
        yield Row("from 0.84 to 8.4 GB: time", f"{slower:.1f}x", "", "at most 11x", slower <= 11)
        yield Row("from 0.84 to 8.4 GB: peak memory", f"{larger:.2f}x", "", "level (1.2x)", larger <= 1.2)

"""Painting in napari.

The Teach panel runs in a real window, with its default options and no mask, so the simulated T1
(197x233x189 at 1 mm) is prepared as a head. A stroke is the part of one tissue in a band of 3 by 60 voxels,
on a random slice. Its time runs from the change of the labels layer until the new prediction and
uncertainty have been drawn. Start includes loading the compiled code and the atlas. The answers agree if
Label all gives the labels that `vl.segment` gives with the same model.

This suite needs the extra `napari` and a display. On a server, run it under `xvfb-run -a`, which draws in
software.
"""

import os
import sys
import time

import numpy as np

import voxlearn as vl
from benchmarks.data import scan, scan_path
from benchmarks.measure import Row, duration


def seconds_until_drawn(panel, action):
    from qtpy.QtCore import QEventLoop, QTimer

    start = time.perf_counter()
    action()
    quiet_turns = 0
    while quiet_turns < 2:  # the second turn without a job draws the window
        loop = QEventLoop()
        QTimer.singleShot(5, loop.quit)
        loop.exec()
        quiet_turns = 0 if panel.jobs else quiet_turns + 1
    return time.perf_counter() - start


def paint(panel, truth, label, rng):
    """One stroke, and the time that its answer took."""
    while True:
        z, y, x = rng.integers([60, 50, 40], [130, 180, 100])
        rows, columns = np.nonzero(truth[z, y : y + 3, x : x + 60] == label)
        if len(rows) >= 30:
            break
    seconds_until_drawn(panel, lambda: panel.viewer.dims.set_current_step(0, z))
    voxels = (np.full(len(rows), z), rows + y, columns + x)
    return seconds_until_drawn(panel, lambda: panel.strokes.data_setitem(voxels, label))


def case_brain():
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        yield Row("painting", "not run, for want of a display", "", "", False)
        return
    import napari

    viewer = napari.Viewer()
    viewer.window.resize(1400, 860)
    viewer.open(scan_path("t1"), plugin="voxlearn")
    panel = viewer.window.add_plugin_dock_widget("voxlearn", "Teach")[1]
    yield Row("Start, once for each scan", duration(seconds_until_drawn(panel, panel.run)), "", "", True)

    place, rng = panel.strokes.metadata["voxlearn"], np.random.default_rng(0)
    truth = place.turned(scan("labels").data)
    paint(panel, truth, 1, rng)  # one class alone teaches nothing
    times = [paint(panel, truth, 1 + number % 3, rng) for number in range(1, 31)]
    yield stroke_row("each of the first 30 strokes", panel, times)

    for z in (70, 95, 120):
        panel.strokes.data[z, 60:180:2] = truth[z, 60:180:2]
    times = [paint(panel, truth, 1 + number % 3, rng) for number in range(9)]
    yield stroke_row("each of 9 strokes after much painting", panel, times)

    step = seconds_until_drawn(panel, lambda: viewer.dims.set_current_step(0, 85))
    yield Row("going to another slice", duration(step), "", "500 ms", step < 0.5)
    whole = seconds_until_drawn(panel, panel.volume_button.click)
    expected = vl.segment(scan("t1"), model=panel.result.model).labels.data
    same = np.array_equal(viewer.layers["t1 labels"].data, place.turned(expected))
    yield Row("Label all", duration(whole), "", "same answer", same, "the same labels" if same else "DIFFER")
    viewer.close()


def stroke_row(work, panel, times):
    work += f", up to {np.count_nonzero(panel.strokes.data):,} marked voxels"
    ours = f"median {duration(np.median(times))}, slowest {duration(max(times))}"
    return Row(work, ours, "", "500 ms", max(times) < 0.5)

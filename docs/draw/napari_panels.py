"""The pictures of napari.md. They need the extra `napari`, and a display or `xvfb-run`."""

from pathlib import Path

import napari
import numpy as np
from PIL import Image
from qtpy.QtCore import QEventLoop, QTimer
from saving import DATA, draw, save_picture

from voxlearn.napari.panel import Panel

# The label, and the row and column of each end, on slice 90.
STROKES = [
    (1, (92, 64), (112, 60)),
    (1, (100, 36), (100, 52)),
    (1, (46, 76), (50, 108)),
    (1, (116, 80), (128, 72)),
    (1, (160, 104), (158, 126)),
    (1, (84, 106), (104, 130)),
    (2, (131, 116), (139, 124)),
    (2, (134, 54), (136, 62)),
    (2, (67, 118), (67, 120)),
]


def open_panel(name: str, path: Path) -> tuple[napari.Viewer, Panel]:
    viewer = napari.Viewer()
    viewer.window.resize(1300, 790)
    viewer.open(path, plugin="voxlearn")
    return viewer, viewer.window.add_plugin_dock_widget("voxlearn", name)[1]


def wait(panel: Panel) -> None:
    while True:
        loop = QEventLoop()
        QTimer.singleShot(500, loop.quit)
        loop.exec()
        if not panel.jobs:
            return


def save_window(viewer: napari.Viewer, panel: Panel, name: str) -> None:
    viewer.reset_view(margin=0)
    wait(panel)
    save_picture(
        Image.fromarray(viewer.window.screenshot(flash=False)).resize((1118, 679), Image.LANCZOS), name
    )
    viewer.close()


def teach() -> None:
    viewer, panel = open_panel("Teach", DATA / "brain" / "ms_patient19" / "FLAIR.nii.gz")
    panel.form["names"].value = "healthy, lesion"
    panel.run()
    wait(panel)
    viewer.dims.set_current_step(0, 90)
    for label, start, end in STROKES:
        for row, column in np.linspace(start, end, 40):
            panel.strokes.paint((90, row, column), label)
    wait(panel)
    save_window(viewer, panel, "napari-teach.jpg")


def segment() -> None:
    viewer, panel = open_panel("Segment", DATA / "heads" / "clinical" / "patient12" / "study1_T1W.nii.gz")
    panel.run()
    wait(panel)
    save_window(viewer, panel, "napari-segment.jpg")


if __name__ == "__main__":
    draw(teach, segment)

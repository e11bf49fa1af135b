"""A real napari window. On Linux without a screen: xvfb-run -a python -m pytest tests/napari"""

import gc
import importlib.util
import os
import sys

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import voxlearn as vl


@pytest.fixture(scope="session")
def window(tmp_path_factory):
    has_display = sys.platform != "linux" or os.environ.get("DISPLAY")
    if not (has_display and importlib.util.find_spec("napari")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs the extra napari, and a display")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NAPARI_CONFIG", str(tmp_path_factory.mktemp("napari") / "settings.yaml"))
        import napari

        viewer = napari.Viewer()
        viewer.window.resize(1200, 700)
        gc.freeze()  # napari collects all garbage whenever a layer is removed
        yield viewer
        gc.unfreeze()
        viewer.close()


@pytest.fixture
def viewer(window):
    yield window
    window.layers.clear()
    window.dims.ndisplay = 2


class User:
    """Works the window as a person would."""

    def __init__(self, viewer, monkeypatch):
        self.viewer, self.monkeypatch, self.panels = viewer, monkeypatch, []

    def open(self, *paths):
        return self.viewer.open(list(paths), plugin="voxlearn")

    def panel(self, name, **values):
        panel = self.viewer.window.add_plugin_dock_widget("voxlearn", name)[1]
        if panel not in self.panels:
            self.panels.append(panel)
        for field, value in values.items():
            panel.form[field].value = value
        return panel

    def run(self, name, **values):
        panel = self.panel(name, **values)
        panel.run_button.click()
        self.wait()
        return panel

    def save(self, panel, what, path):
        self.monkeypatch.setattr("qtpy.QtWidgets.QFileDialog.getSaveFileName", lambda *_: (str(path), ""))
        panel.save_buttons[what].click()
        self.wait()

    def wait(self, until=None):
        """Let the window work until every job has ended, however long that takes."""
        from qtpy.QtCore import QEventLoop, QTimer

        turns = 0
        while turns < 2:  # a job may be due in the next turn
            loop = QEventLoop()
            QTimer.singleShot(5, loop.quit)
            loop.exec()
            is_done = until() if until else not any(panel.jobs for panel in self.panels)
            turns = turns + 1 if is_done else 0

    def drag(self, layer, label, start, end):
        """A stroke of the mouse between two of the layer's voxels."""
        from qtpy.QtCore import QPoint, Qt
        from qtpy.QtTest import QTest

        self.wait(lambda: True)
        self.viewer.reset_view()
        canvas, camera = self.viewer.window._qt_viewer.canvas.native, self.viewer.scene.camera

        def on_canvas(voxel):
            place = np.take(layer.data_to_world(voxel), self.viewer.dims.displayed)
            y, x = (place - camera.center[1:]) * camera.zoom + [canvas.height() / 2, canvas.width() / 2]
            return QPoint(round(x), round(y))

        layer.selected_label, expected = label, tuple(end)
        QTest.mousePress(canvas, Qt.MouseButton.LeftButton, pos=on_canvas(start))
        QTest.mouseMove(canvas, on_canvas(end))
        self.wait(lambda: layer.data[expected] == label)  # napari may hold a move back
        QTest.mouseRelease(canvas, Qt.MouseButton.LeftButton, pos=on_canvas(end))


@pytest.fixture
def user(viewer, monkeypatch):
    faults = []
    monkeypatch.setattr(sys, "excepthook", lambda _, error, __: faults.append(error))  # those in Qt's slots
    user = User(viewer, monkeypatch)
    yield user
    for panel in user.panels:
        viewer.window.remove_dock_widget(panel)
    user.wait()
    assert not faults


@pytest.fixture
def scan(tmp_path):
    """The file of an oblique scan with thick slices, stored front to back, foot to head and left to right.

    It is bright on the patient's right, which the viewer must show on the left.
    """
    affine = np.eye(4)
    turn = Rotation.from_euler("xyz", [10, -6, 14], degrees=True).as_matrix()
    affine[:3] = np.column_stack([turn @ [[0, 0, 1], [-1, 0, 0], [0, 3, 0]], [-20, 15, 7]])
    values = np.random.default_rng(0).normal(100, 8, (36, 10, 40)).astype(np.float32)
    values[:, :, 20:] += 80
    vl.write_image(vl.Image(values, affine), tmp_path / "t1.nii.gz")
    return tmp_path / "t1.nii.gz"

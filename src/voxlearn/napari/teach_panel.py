"""Paint, and see the prediction follow."""

from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np
from magicgui.widgets import CheckBox, ComboBox, Widget
from napari import Viewer
from napari.layers import Labels, Layer
from numpy.typing import NDArray
from qtpy.QtCore import QTimer

import voxlearn as vl
from voxlearn.algorithms.volumes.boxes import Box, whole_box
from voxlearn.images.image import Provenance
from voxlearn.napari.job_panels import NO_MASK, UNCERTAINTY, on_scan, segmented
from voxlearn.napari.layers import Placed
from voxlearn.napari.panel import TABLE_AND_REPORT, JobOutput, Panel, Typed
from voxlearn.segmentation.teach import Teaching
from voxlearn.segmentation.teaching.marks import ClassifierName

_BRUSH_VOXELS = 3
_ADVICE = "Paint a few strokes of each class, each class with its own label. Then paint over the mistakes."


class _Lesson(NamedTuple):
    """The work that is done off the main thread."""

    scan: Placed
    live: vl.LiveTeaching
    names: dict[int, str]

    def learn(self, strokes: Labels) -> Teaching:
        known = Provenance(Path(strokes.name), label_names=self.names, labels=True)
        return self.live.teach(self.scan.image.with_data(self.scan.stored(np.asarray(strokes.data)), known))

    def follow(self, strokes: Labels, box: Box | None) -> tuple[Teaching | str, list[NDArray[Any]]]:
        """The model and its preview of a box; or what the strokes still lack."""
        try:
            taught = self.learn(strokes)
        except vl.InputError as error:
            return str(error) if np.any(strokes.data) else _ADVICE, []
        parts = self.live.preview(taught.model, self.scan.stored_box(box)) if box else ()
        return taught, [self.scan.turned(part) for part in parts]

    def label_all(self, strokes: Labels) -> JobOutput:
        taught = self.learn(strokes)
        whole = segmented(self.scan, self.live.segment(taught.model), colormap=strokes.colormap)
        return JobOutput(taught, [*whole.tables, taught.rows()], whole.layers)


class TeachPanel(Panel):
    action, documented_by = "Start", vl.teach
    hint = "Choose a scan and press Start. Then paint, and the prediction for the slice in view follows."
    savers = {"model": ("*.vxl", lambda result, path: result.model.save(path))} | TABLE_AND_REPORT

    def __init__(self, napari_viewer: Viewer) -> None:
        self._lesson: _Lesson | None = None
        self._previews: list[Layer] = []
        self._volumes: list[Layer] = []
        self._drawn: list[Box] = []
        self._is_stale = False
        super().__init__(napari_viewer)
        self._soon = QTimer(self, singleShot=True, timeout=self.idle)
        self.volume_button = self.add_button(self.buttons, "Label all", self._label_all)
        self.buttons.addWidget(self.cancel_button)

    def fields(self) -> list[Widget]:
        return [
            *self.scan_fields(*NO_MASK),
            self.layer_field("strokes", Labels, ("a new layer", None)),
            Typed("names", "of labels 1, 2, … with commas", str, many=True),
            ComboBox(name="classifier", choices=get_args(ClassifierName)),
            ComboBox(name="atlas", choices=("auto", "none")),
            CheckBox(name="background", text="learn what is unmarked as background"),
        ]

    def choices(self, kind: type[Layer]) -> list[tuple[str, Layer]]:
        return [(name, layer) for name, layer in super().choices(kind) if layer not in self._previews]

    def run(self) -> None:
        if self._lesson:
            self.closed()
        else:
            self.start(partial(self.work, **self.values()), partial(self._begin, self.form["strokes"].value))
            self.run_button.setEnabled(False)

    def work(self, scan: Placed, channels: list[Placed], mask: Any = None, **options: Any) -> _Lesson:
        strokes, names = options.pop("strokes", scan), dict(enumerate(options.pop("names", ()), 1))
        if scan.stand_in:
            raise vl.GeometryError(
                f"{scan.name} is shown resampled. To teach on it, open it before the others."
            )
        if not scan.covers(strokes.shape, strokes.scale, strokes.shift):
            raise vl.GeometryError(f"{strokes.name} is not on the grid of {scan.name}. Paint on a new layer.")
        live = vl.LiveTeaching(*on_scan(scan, channels, mask), **options)
        return _Lesson(scan, live, names or dict(strokes.image.provenance.label_names))

    def closed(self) -> None:
        """Take the previews away. The strokes stay, and the model can still be saved."""
        self.cancel()
        if self._lesson:
            for event in self._events():
                event.disconnect(self._follow)
            self._set_lesson(None)
        previews, self._previews = self._previews, []
        for layer in previews:
            if layer in self.viewer.layers:
                self.viewer.layers.remove(layer)

    def layers_changed(self) -> None:
        super().layers_changed()
        if self._lesson and not all(layer in self.viewer.layers for layer in (self.strokes, *self._previews)):
            self.closed()

    def idle(self) -> None:
        """Strokes that come while a job runs are learnt together, afterwards."""
        if self._lesson and self._is_stale and not self.jobs:
            self._is_stale, box = False, self._box_in_view(self._lesson.scan.shape)
            self.start(partial(self._lesson.follow, self.strokes, box), partial(self._draw, box))

    def _begin(self, strokes: Labels | None, lesson: _Lesson) -> None:
        def blank(name: str, dtype: Any, **style: Any) -> Layer:
            grid, known = lesson.scan.image, Provenance(label_names=lesson.names, labels=dtype != np.float32)
            image = grid.with_data(np.zeros(grid.shape, dtype, order="F"), known)
            return Layer.create(*lesson.scan.layer(image, name, **style))

        if strokes is None or strokes not in self.viewer.layers:
            strokes = self.viewer.add_layer(blank(f"{lesson.scan.name} strokes", np.uint8, opacity=1))
            strokes.brush_size = _BRUSH_VOXELS
        self.strokes = self.form["strokes"].value = strokes
        self._previews = [
            blank("prediction", strokes.data.dtype, colormap=strokes.colormap, opacity=0.35),
            blank("uncertainty", np.float32, opacity=0.5, **UNCERTAINTY),
        ]
        self.viewer.layers.extend(self._previews)
        self._previews[0].editable = False
        self._hand_over_brush()
        self._set_lesson(lesson)
        for event in self._events():
            event.connect(self._follow)
        self._follow()

    def _events(self) -> list[Any]:
        """Undoing sends no event of its own, but it has the layer drawn again."""
        own, dims = self.strokes.events, self.viewer.dims.events
        return [own.paint, own.set_data, dims.point, dims.order, dims.ndisplay]

    def _follow(self) -> None:
        self._is_stale = True
        self._soon.start()  # not at once: some tools announce an edit before they make it

    def _box_in_view(self, shape: tuple[int, ...]) -> Box | None:
        dims, box = self.viewer.dims, list(whole_box(shape))
        if len(shape) == 3 and dims.ndisplay == 3:
            return None
        for axis, index in enumerate(map(round, self.strokes.world_to_data(dims.point))):
            if len(shape) == 3 and axis + dims.ndim - 3 not in dims.displayed:
                box[axis] = slice(index, index + 1)
                return tuple(box) if 0 <= index < shape[axis] else None
        return tuple(box)

    def _draw(self, box: Box | None, followed: tuple[Teaching | str, list[NDArray[Any]]]) -> None:
        taught, parts = followed
        if taught is not self.result:  # nothing stays in sight that another model predicted
            self._show_volumes([])
            for layer, old in product(self._previews, self._drawn):
                layer.data[old] = 0
            self._drawn = []
            if isinstance(taught, str):
                self.finish(JobOutput(None, []), taught)
            else:
                self.finish(JobOutput(taught, [taught.rows()]))
        for layer, part in zip(self._previews, parts, strict=False):
            layer.data[box] = part
        self._drawn += [box] if box else []
        for layer in self._previews:
            layer.refresh(extent=False)

    def _label_all(self) -> None:
        if self._lesson:
            self.start(partial(self._lesson.label_all, self.strokes), self._finish_all)

    def _finish_all(self, outcome: JobOutput) -> None:
        """The labels get a layer of their own, so that no later stroke undoes their corrections."""
        self.finish(outcome)
        self._show_volumes(self.viewer.layers[-len(outcome.layers) :])
        self._hand_over_brush()

    def _show_volumes(self, volumes: list[Layer]) -> None:
        """The previews and the layers of the whole scan take turns."""
        for layer in self._volumes:
            layer.visible = False
        if volumes or self._volumes:
            for layer in self._previews:
                layer.visible = not volumes
        self._volumes = list(volumes)

    def _hand_over_brush(self) -> None:
        layers = self.viewer.layers
        layers.move(layers.index(self.strokes), len(layers))
        layers.selection.active = self.strokes
        self.strokes.visible, self.strokes.mode = True, "paint"

    def _set_lesson(self, lesson: _Lesson | None) -> None:
        self._lesson = lesson
        self.form_box.setEnabled(lesson is None)
        self.volume_button.setEnabled(lesson is not None)
        self.run_button.setText("Stop" if lesson else "Start")

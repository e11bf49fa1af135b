"""What all panels share: a form, jobs off the main thread, and their messages and tables."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, ClassVar, NamedTuple

import docstring_parser
import napari
from magicgui.widgets import ComboBox, LineEdit, Select, Widget
from napari.layers import Image, Labels, Layer
from qtpy import QtCore, QtWidgets

import voxlearn as vl
from voxlearn.napari.layer_files import check_keeps_scans
from voxlearn.napari.layers import LayerData, Placed, make_removing_safe
from voxlearn.napari.panel_text import ERROR, WARNING, paragraph, table
from voxlearn.runtime.background import BackgroundJob
from voxlearn.runtime.messages import Messages
from voxlearn.runtime.options import option_groups
from voxlearn.runtime.results import Result, Row

Savers = dict[str, tuple[str, Callable[[Any, str], None]]]
"""For each thing that can be saved, its endings and the function that writes it from a result."""
TABLE_AND_REPORT: Savers = {
    "table": ("*.csv *.xlsx *.tsv", lambda result, path: vl.write_table(result.table, path)),
    "report": ("*.html", lambda result, path: vl.write_report(result, path)),
}


class JobOutput(NamedTuple):
    """What a job hands to the main thread."""

    result: Result | None
    tables: Sequence[list[Row]]
    layers: Sequence[LayerData] = ()
    hides: str = ""
    """The name of an input's layer, which the result would be confused with."""


class Typed(LineEdit):
    """An option that may be left empty. `parse` reads a value, and `many` allows several with commas."""

    def __init__(self, name: str, hint: str, parse: Callable[[str], Any] = float, many: bool = False) -> None:
        super().__init__(name=name)
        self.native.setPlaceholderText(hint)
        self._parse, self._many = parse, many

    def parsed(self) -> Any:
        if not (text := self.value.strip()):
            return None
        try:
            return (
                tuple(self._parse(part.strip()) for part in text.split(","))
                if self._many
                else self._parse(text)
            )
        except ValueError:
            kind = "number" if self._parse is float else "whole number"
            takes = f"{kind}s with commas between them" if self._many else f"a {kind}"
            raise vl.InputError(f"`{self.name}=` takes {takes}, not {text!r}.") from None


class Panel(QtWidgets.QWidget):
    """A subclass gives its `fields`, and the `work` that is done with their values off the main thread."""

    action: ClassVar[str]
    hint: ClassVar[str]
    documented_by: ClassVar[Any]
    """The function whose parameters give the fields their tooltips."""
    savers: ClassVar[Savers] = TABLE_AND_REPORT
    fields: Callable[..., list[Widget]]
    work: Callable[..., Any]

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(minimumWidth=410)
        # napari hands a plugin a proxy, whose layers would not be the ones that its events name.
        self.viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        self.result: Any = None
        self.jobs: dict[BackgroundJob, Callable[[Any], None]] = {}
        self._messages, self._thread = Messages(), ThreadPoolExecutor(1)
        # A job never touches Qt. The main thread looks in on it instead.
        self._timer = QtCore.QTimer(self, interval=10, timeout=self._poll)

        self.form = {widget.name: widget for widget in self.fields()}
        self.form_box = QtWidgets.QWidget()
        self._fill_form(QtWidgets.QFormLayout(self.form_box))
        self.buttons, saving = QtWidgets.QHBoxLayout(), QtWidgets.QHBoxLayout()
        self.run_button = self.add_button(self.buttons, self.action, self.run)
        self.cancel_button = self.add_button(self.buttons, "Cancel", self.cancel)
        self.save_buttons = {
            what: self.add_button(saving, f"Save {what}…", partial(self._save, what)) for what in self.savers
        }
        self.progress = QtWidgets.QProgressBar(textVisible=False, maximumHeight=8)
        self.status = QtWidgets.QLabel()
        self.output = QtWidgets.QTextBrowser(plainText=self.hint)
        column = QtWidgets.QVBoxLayout(self)
        column.addWidget(self.form_box)
        column.addLayout(self.buttons)
        column.addWidget(self.progress)
        column.addWidget(self.status)
        column.addWidget(self.output, stretch=1)
        column.addLayout(saving)
        self.run_button.setEnabled(True)

        make_removing_safe(self.viewer)
        self.layers_changed()
        for event in ("inserted", "removed", "moved", "renamed"):
            getattr(self.viewer.layers.events, event).connect(self.layers_changed)
        for signal in (self.destroyed, QtWidgets.QApplication.instance().aboutToQuit):
            signal.connect(partial(_cancel, self.jobs))  # Python would else wait for the job to end

    def add_button(self, row: Any, text: str, action: Callable[[], None]) -> QtWidgets.QPushButton:
        button = QtWidgets.QPushButton(text, enabled=False, clicked=lambda: self._guarded(action))
        row.addWidget(button)
        return button

    def layer_field(self, name: str, kind: type[Layer], *others: tuple[str, str | None]) -> ComboBox:
        """A choice among the `others`, each a text and its value, and the layers of a kind."""
        return ComboBox(name=name, choices=lambda _: [*others, *self.choices(kind)])

    def choices(self, kind: type[Layer]) -> list[tuple[str, Layer]]:
        return [(layer.name, layer) for layer in self.viewer.layers if isinstance(layer, kind)]

    def scan_fields(self, *no_mask: tuple[str, str | None]) -> list[Widget]:
        scan = self.layer_field("scan", Image)
        scan.changed.connect(self.layers_changed)
        channels = Select(
            name="channels", label="more channels", tooltip="Click each that belongs to the scan."
        )
        channels.choices = lambda _: [pair for pair in self.choices(Image) if pair[1] is not scan.value]
        channels.native.setSelectionMode(QtWidgets.QAbstractItemView.SelectionMode.MultiSelection)
        channels.max_height = 56
        return [scan, channels, self.layer_field("mask", Labels, *no_mask)]

    def layers_changed(self) -> None:
        for widget in self.form.values():
            if isinstance(widget, ComboBox):
                widget.reset_choices()
            elif isinstance(widget, Select):  # it would keep its old order, which is that of the channels
                chosen = widget.value
                widget.native.clear()
                widget.reset_choices()
                widget.value = [layer for layer in chosen if layer in widget.choices]
                self.form_box.layout().setRowVisible(widget.native, bool(widget.choices))

    def values(self) -> dict[str, Any]:
        """The options that are not empty, with each layer as a `Placed`."""
        values = {}
        for name, widget in self.form.items():
            value = widget.parsed() if isinstance(widget, Typed) else widget.value
            if isinstance(widget, Select):  # in the order of the list, not of the clicks
                value = [self._placed(layer) for layer in widget.choices if layer in value]
            elif isinstance(widget, ComboBox) and not widget.choices:
                raise vl.InputError(f"There is no layer to choose as `{name}=`. Open one first.")
            if value is not None:
                values[name] = self._placed(value) if isinstance(value, Layer) else value
        return values

    def run(self) -> None:
        self.start(partial(self.work, **self.values()), self.finish)
        self.run_button.setEnabled(False)

    def start(self, work: Callable[[], Any], finish: Callable[[Any], None]) -> None:
        """Queue `work`. The main thread then calls `finish` with what it returned."""
        self.jobs[BackgroundJob(work, self._thread)] = finish
        self._timer.start()

    def cancel(self) -> None:
        _cancel(self.jobs)

    def finish(self, outcome: JobOutput, said: str = "") -> None:
        """Show a job's layers, warnings, tables and notes, and offer to save its result."""
        if outcome.hides in self.viewer.layers:
            self.viewer.layers[outcome.hides].visible = False
        for layer in outcome.layers:
            self.viewer.add_layer(Layer.create(*layer))
        self.result = outcome.result
        messages = self.result.with_messages(self._messages) if self.result else self._messages
        parts = [paragraph(text, WARNING) for text in messages.warnings]
        parts += [table(rows) for rows in outcome.tables if rows]
        parts += [paragraph(text) for text in (said, *messages.notes) if text]
        self.output.setHtml("".join(parts))
        for button in self.save_buttons.values():
            button.setEnabled(self.result is not None)

    def idle(self) -> None:
        """Called when the last job has been dealt with."""

    def closed(self) -> None:
        self.cancel()

    def changeEvent(self, event: QtCore.QEvent) -> None:
        if event.type() == QtCore.QEvent.Type.ParentChange and self.parent() is None:
            self.closed()
        super().changeEvent(event)

    def _poll(self) -> None:
        job = next(iter(self.jobs))
        if not job.future.done():
            if job.is_long:
                text, done, total = job.watch.step or ("Working", 0, None)
                self.status.setText("Cancelling…" if job.watch.cancelled else f"{text}…")
                self.progress.setRange(0, total or 0)
                self.progress.setValue(done)
                self.cancel_button.setEnabled(True)
            return
        finish, self._messages = self.jobs.pop(job), job.messages
        self.status.setText("Cancelled." if job.watch.cancelled else "")
        if not self.jobs:
            self._timer.stop()
            self.progress.setRange(0, 1)
            self.progress.reset()
            self.cancel_button.setEnabled(False)
            self.run_button.setEnabled(True)
        if not job.watch.cancelled:
            self._guarded(lambda: finish(job.future.result()))
            self._guarded(self.idle)

    def _guarded(self, action: Callable[[], None]) -> None:
        try:
            action()
        except (vl.VoxlearnError, MemoryError) as error:
            self.output.setHtml(paragraph(str(error) or "There is not enough memory.", ERROR))
        except Exception as error:
            self.output.setHtml(paragraph(f"This is a fault in voxlearn: {error!r}", ERROR))
            raise  # napari shows its traceback

    def _placed(self, layer: Layer) -> Placed:
        return Placed.of_layer(layer.data, layer.as_layer_data_tuple()[1], self.viewer.layers)

    def _save(self, what: str) -> None:
        result, (endings, write) = self.result, self.savers[what]
        name = what + endings.split()[0][1:]
        if path := QtWidgets.QFileDialog.getSaveFileName(self, f"Save the {what}", name, endings)[0]:
            check_keeps_scans(path, self.viewer.layers)
            self.start(partial(write, result, path), lambda _: self.status.setText(f"Saved the {what}."))

    def _fill_form(self, layout: QtWidgets.QFormLayout) -> None:
        layout.setContentsMargins(0, 0, 0, 0)
        for widget in self.form.values():
            layout.addRow("" if hasattr(widget, "text") else widget.label, widget.native)
        function = type(self).documented_by
        for source in (*option_groups(function).values(), function):
            for option in docstring_parser.parse(source.__doc__).params:
                if option.arg_name in self.form:
                    self.form[option.arg_name].tooltip = paragraph(" ".join(str(option.description).split()))


def _cancel(jobs: dict[BackgroundJob, Any], *_: Any) -> None:
    for job in jobs:
        job.watch.cancelled = True

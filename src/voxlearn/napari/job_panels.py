"""The panels that run one job each."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from magicgui.widgets import CheckBox, ComboBox, FileEdit, Widget
from napari.layers import Image, Labels

import voxlearn as vl
from voxlearn.napari.layer_files import read_layers
from voxlearn.napari.layers import KEY, Placed, placed
from voxlearn.napari.panel import TABLE_AND_REPORT, JobOutput, Panel, Typed
from voxlearn.registration.register import TransformKind
from voxlearn.segmentation.methods.choices import Method
from voxlearn.segmentation.segmentation import Segmentation

UNCERTAINTY = {"colormap": "magenta", "blending": "additive", "contrast_limits": (0, 1), "gamma": 2}
NO_MASK = (("automatic", None), ("none", "none"))


def on_scan(
    scan: Placed, channels: Sequence[Placed], mask: Placed | str | None
) -> tuple[list[vl.Image], Any]:
    """The scan's channels and its mask on one grid, lying over each other as they do in the viewer."""
    images = [scan.image, *(vl.align(each.image, scan.image, labels=False) for each in channels)]
    return images, vl.align(mask.image, scan.image, labels=True) if isinstance(mask, Placed) else mask


def _correctable(labels: vl.Image) -> vl.Image:
    """A copy, since the result's report would else show later corrections beside its old table."""
    return labels.with_data(labels.data.copy("K"), replace(labels.provenance, labels=True))


def segmented(scan: Placed, result: Segmentation, **style: Any) -> JobOutput:
    layers = [scan.layer(_correctable(result.labels), f"{scan.name} labels", **style)]
    if result.fit.posteriors is not None:
        name = f"{scan.name} uncertainty"
        layers.insert(0, scan.layer(result.uncertainty, name, visible=False, **UNCERTAINTY))
    return JobOutput(result, result.tables(), layers)


class OpenPanel(Panel):
    action, documented_by, savers = "Open", vl.read_image, {}
    hint = "Choose a file or a DICOM folder. Use the options if it holds many scans, or has no pixel size."

    def fields(self) -> list[Widget]:
        file, folder = FileEdit(name="file"), FileEdit(name="folder", label="or folder", mode="d")
        file.changed.connect(lambda path: path.name and folder.line_edit.native.clear())
        folder.changed.connect(lambda path: path.name and file.line_edit.native.clear())
        options = [Typed("series", "all", str), Typed("time", "counted from 0", int)]
        return [file, folder, *options, Typed("spacing", "mm, if the file has none", many=True)]

    def values(self) -> dict[str, Any]:
        return {**super().values(), "shown": placed(self.viewer.layers)}

    def work(self, file: Path, folder: Path, shown: list[Placed], **options: Any) -> JobOutput:
        if not (file.name or folder.name):
            raise vl.InputError("Choose a file or a folder.")
        layers = read_layers(file if file.name else folder, shown, vl.Reading(**options))
        facts = vl.describe(layers[0][1]["metadata"][KEY].image).rows()
        return JobOutput(None, [[{row["property"]: row["value"] for row in facts}]], layers)


class SegmentPanel(Panel):
    action, documented_by = "Segment", vl.segment
    hint = "Divide a head into fluid, grey and white matter, or any other scan into classes of intensity."

    def fields(self) -> list[Widget]:
        return [
            *self.scan_fields(*NO_MASK),
            ComboBox(name="method", choices=get_args(Method)),
            Typed("classes", "3, or type auto", lambda word: word if word == "auto" else int(word)),
            ComboBox(name="atlas", choices=("auto", "none")),
            CheckBox(name="denoise"),
        ]

    def work(self, scan: Placed, channels: list[Placed], mask: Any = None, **options: Any) -> JobOutput:
        return segmented(scan, vl.segment(*on_scan(scan, channels, mask), **options))


class ApplyPanel(SegmentPanel):
    action = "Apply"
    hint = "Label a scan with a saved model. Choose the channels and the kind of mask that taught it."

    def fields(self) -> list[Widget]:
        model, smoothing = FileEdit(name="model", filter="*.vxl"), Typed("smoothing", "0; 1 removes specks")
        return [model, *self.scan_fields(*NO_MASK), smoothing]

    def values(self) -> dict[str, Any]:
        if not self.form["model"].value.name:
            raise vl.InputError("Choose the model's file.")
        return super().values()


class RefinePanel(Panel):
    action, documented_by = "Refine", vl.refine
    hint = "Tidy a labels layer, and list its objects. The steps run from the top down."

    def fields(self) -> list[Widget]:
        return [
            self.layer_field("labels", Labels),
            Typed("keep", "all labels", int, many=True),
            CheckBox(name="drop_border"),
            CheckBox(name="fill_holes"),
            Typed("min_size", "mm³, or mm² in 2-D"),
            Typed("largest", "all objects", int),
            Typed("grow", "mm"),
            CheckBox(name="split"),
        ]

    def work(self, labels: Placed, **options: Any) -> JobOutput:
        result = vl.refine(labels.image, **options)
        layer = labels.layer(_correctable(result.labels), f"{labels.name} refined")
        return JobOutput(result, [[result.totals()], result.rows()], [layer], hides=labels.name)


class RegisterPanel(Panel):
    action, documented_by = "Register", vl.register
    hint = "Lay the moving scan over the fixed one."
    savers = TABLE_AND_REPORT | {
        "transform": ("*.nii.gz *.tfm *.mat", lambda result, path: vl.write_transform(result.transform, path))
    }

    def fields(self) -> list[Widget]:
        moving, fixed = self.layer_field("moving", Image), self.layer_field("fixed", Image)
        moving.native.setCurrentIndex(len(moving.choices) - 1)
        kind = ComboBox(name="kind", choices=get_args(TransformKind))
        return [moving, fixed, kind, self.layer_field("mask", Labels, ("none", None))]

    def work(self, moving: Placed, fixed: Placed, kind: TransformKind, mask: Any = None) -> JobOutput:
        if moving.name == fixed.name:
            raise vl.InputError("Choose two different scans as `moving=` and `fixed=`.")
        result = vl.register(moving.image, fixed.image, kind, mask=on_scan(fixed, [], mask)[1])
        layer = fixed.layer(
            result.image, f"{moving.name} registered", colormap="bop orange", blending="additive"
        )
        return JobOutput(result, result.tables(), [layer], hides=moving.name)


class MeasurePanel(Panel):
    action, documented_by = "Measure", vl.measure_features
    hint = "Measure the shape, intensity and texture of each label of a mask, as IBSI defines them."

    def fields(self) -> list[Widget]:
        families = [("all", None), *((name, (name,)) for name in ("shape", "intensity", "texture"))]
        return [
            *self.scan_fields(),
            ComboBox(name="families", choices=families),
            Typed("bin_width", "else 32 bins"),
            Typed("resample", "mm", many=True),
            CheckBox(name="split"),
        ]

    def work(self, scan: Placed, channels: list[Placed], mask: Placed, **options: Any) -> JobOutput:
        result = vl.measure_features(*on_scan(scan, channels, mask), **options)
        return JobOutput(result, [result.table.to_dict("records")])

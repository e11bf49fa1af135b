"""From an image to a napari layer, and back to the grid of its file."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any, Self

import napari
import numpy as np
from napari.utils.colormaps import CyclicLabelColormap
from numpy.typing import NDArray

from voxlearn.images.image import Image, Provenance, Space, unit_steps
from voxlearn.images.pictures import picture_affine
from voxlearn.images.viewing import DIRECTIONS, Viewed, shared_frame, viewer_affine
from voxlearn.report.palette import colour
from voxlearn.runtime.errors import GeometryError, InputError

LayerData = tuple[NDArray[Any], dict[str, Any], str]

KEY = "voxlearn"
"""Where a layer's metadata holds its `Placed`."""
_COLOURS = 60


@dataclass(frozen=True, eq=False)
class Placed(Viewed):
    """The image of a layer."""

    name: str = ""
    foreign: Mapping[str, Any] = field(default_factory=dict)
    """The geometry of a layer that napari or another plugin has placed."""

    @classmethod
    def of_layer(cls, data: Any, state: Mapping[str, Any], layers: Iterable[Any]) -> Self:
        """A layer's present values, on its own grid or on that of the scan which it covers."""
        name, labels, own = state["name"], "rgb" not in state, state["metadata"].get(KEY)
        if state["multiscale"] or len(state["scale"]) not in (2, 3):
            raise InputError(f"{name} has several resolutions or over three axes. Open it with voxlearn.")
        data = np.array(data) if labels else np.asarray(data)  # labels may be painted during a job
        shape = data.shape[: len(state["scale"])]
        if not own or own.shape != shape:
            # napari names a new labels layer after the scan that was selected.
            others = placed(sorted(layers, key=lambda layer: not name.startswith(f"{layer.name} - ")))
            own = next(
                (each for each in others if each.covers(shape, state["scale"], state["translate"])), None
            )
            if own is None:
                own = cls._on_own_grid(data, state, others)
            else:
                own = replace(own, image=own.image.with_data(np.zeros(own.image.shape, data.dtype)))
        own = own.holding(data[..., :3] if state.get("rgb") else data, labels=labels)
        known = replace(own.image.provenance, path=own.image.provenance.path or Path(name))  # for messages
        return replace(own, name=name, image=own.image.with_data(own.image.data, known))

    @classmethod
    def _on_own_grid(cls, data: NDArray[Any], state: Mapping[str, Any], others: Sequence[Viewed]) -> Self:
        if set(state["axis_labels"]) <= set(chain(*DIRECTIONS)):
            raise GeometryError(f"The scan that {state['name']} was made on has been closed. Open it again.")
        scale, shift, frame = np.array(state["scale"]), np.array(state["translate"]), shared_frame(others)
        has_lengths = all(unit.is_compatible_with("mm") for unit in state["units"])
        to_mm = [(1 * unit).to("mm").magnitude if has_lengths else 1 for unit in state["units"]]
        if frame is not None and has_lengths and len(scale) == 3:  # napari spans all the selected scans
            affine, space = viewer_affine(frame, scale * to_mm, shift * to_mm), Space()
        else:
            affine = picture_affine(np.abs(scale * to_mm).tolist())
            space = Space(placed=False, scaled=has_lengths or bool((scale != 1).any()))
        rgb = state.get("rgb", False)
        image = Image(data, affine, multichannel=rgb, provenance=Provenance(colour=rgb), space=space)
        foreign = {key: state[key] for key in ("rotate", "shear", "affine", "units", "axis_labels")}
        return cls(image, unit_steps(affine), scale, shift, foreign=foreign)

    def layer(self, image: Image, name: str, **style: Any) -> LayerData:
        """What napari needs to show an image on this grid."""
        own, units = replace(self, image=image), ["mm"] * image.ndim if image.space.scaled else None
        style |= {"name": name, "metadata": {KEY: own}, "scale": self.scale, "translate": self.shift}
        style |= self.foreign or {"units": units, "axis_labels": self.directions}
        if not image.provenance.labels:
            return own.shown(), {"rgb": image.provenance.colour, **style}, "image"
        if names := image.provenance.label_names:
            style["features"] = {"index": list(names), "name": list(names.values())}
        data = np.require(own.shown(), requirements="W")
        return data, {"colormap": label_colours(), "opacity": 0.5, **style}, "labels"


def placed(layers: Iterable[Any]) -> list[Placed]:
    """The images of those layers that this plugin has made, as they were then."""
    return [layer.metadata[KEY] for layer in layers if KEY in layer.metadata]


def make_removing_safe(viewer: napari.Viewer) -> None:
    """napari 0.10 frees a removed layer in whichever OpenGL context is current. With Mesa it then crashes."""
    viewer.layers.events.removing.connect(_use_canvas_context)


def _use_canvas_context() -> None:
    if viewer := napari.current_viewer():
        viewer.window._qt_viewer.canvas.native.makeCurrent()


def label_colours(first: int = 0) -> CyclicLabelColormap:
    """The reports' colours, with label 1 in that of class `first`."""
    return CyclicLabelColormap(["transparent", *(colour(first + index) for index in range(_COLOURS))])

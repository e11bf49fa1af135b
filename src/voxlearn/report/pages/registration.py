"""The report of `register`."""

from dataclasses import replace

import numpy as np

from voxlearn.algorithms.registration.pyramid import smoothed
from voxlearn.images.grid import as_volume
from voxlearn.images.image import Image
from voxlearn.images.resampling import resample
from voxlearn.registration.register import Registration
from voxlearn.report.page import Block, Page, Section, Table
from voxlearn.report.thumbnail import chequerboard, shades, thinned
from voxlearn.report.viewer import view_image, view_labels

_SIDES = (("left", "right"), ("back", "front"), ("feet", "head"))
_PICTURE_SIDES = (("right", "left"), ("bottom", "top"), ("", ""))
_AXES = ("left-right", "front-back", "head-foot")
_RATIOS = (1 / 2, 1 / 1.25, 1.25, 2)
_RATIO_NAMES = {1: "under 0.5", 2: "0.5 to 0.8", 3: "1.25 to 2", 4: "over 2"}
_RATIO_COLOURS = ("#2166ac", "#92c5de", "#f4a582", "#b2182b")


def build(result: Registration) -> Page:
    shown = replace(result, fixed=thinned(result.fixed))
    fixed, moving = shown.fixed, shown.moving
    stages = {"Before": resample(moving, fixed), "After": shown.image}
    squares = "the two images in alternate squares. Edges should run on from square to square."
    edges = f"the edges of {moving.name} over {fixed.name}."
    sections = [
        Section("Fit", [Table(result.rows())]),
        Section(
            "Chequerboard",
            [view_image(chequerboard(fixed, image), f"{when}: {squares}") for when, image in stages.items()],
        ),
        Section("Edges", [_edges(fixed, image, f"{when}: {edges}") for when, image in stages.items()]),
        Section("Volume change", [] if result.transform.is_linear else [_volume_change(shown)]),
    ]
    return Page(f"Registration of {moving.name} to {fixed.name}", _in_words(result), sections)


def _in_words(result: Registration) -> str:
    row, fixed = result.rows()[0], result.fixed
    turn = f"turned by {row['rotation_degrees']:.1f} degrees"
    if fixed.ndim == 3 and fixed.space.placed and row["rotation_degrees"] >= 0.05:
        turn += f", mostly about the {_AXES[np.abs(result.fit.turn).argmax()]} axis,"
    unit = "mm" if fixed.space.scaled else "pixels"
    shift = f"shifted by {row['shift_mm']:.1f} {unit}"
    sides = _SIDES if fixed.space.placed else _PICTURE_SIDES
    parts = [
        f"{abs(move):.1f} to the {names[int(move > 0)]}"
        for move, names in zip(-result.shift, sides, strict=True)
        if abs(move) >= 0.05
    ]
    if parts and (fixed.space.placed or (fixed.ndim == 2 and fixed.has_grid)):
        shift += f" ({', '.join(parts)})"
    words = f"The moving image was {turn} and {shift}."
    if result.settings["kind"] != "rigid":
        words += f" Its size was multiplied by {1 / row['volume_ratio']:.2f}."
    if not result.transform.is_linear:
        words += " It was then deformed, without folding."
    return words


def _edges(fixed: Image, image: Image, caption: str) -> Block:
    """The borders of what is brighter than its surroundings, where the contrast is strong."""
    grey = as_volume(fixed.with_data(shades(image)))
    width = max(1, max(grey.shape) / 250) * min(fixed.spacing) / np.array([*fixed.spacing, np.inf][:3])
    fine = smoothed(grey, width)
    contrast = fine - smoothed(fine, 2 * width)
    bright = fixed.with_data((contrast > 0.6 * contrast.std()).reshape(fixed.shape))
    return replace(view_labels(fixed, bright, {}, caption, outlines=True), opacity=0.7)


def _volume_change(result: Registration) -> Block:
    ratios = result.jacobian.data
    classes = np.array([1, 2, 0, 3, 4], np.uint8)[np.digitize(ratios, _RATIOS)]
    caption = (
        f"How many times larger each part is in the moving image than in the fixed one "
        f"(the Jacobian determinant). It runs from {ratios.min():.2f} to {ratios.max():.2f}."
    )
    labels = result.fixed.with_data(classes)
    return view_labels(result.fixed, labels, _RATIO_NAMES, caption, colours=_RATIO_COLOURS)

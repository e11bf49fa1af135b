"""Images read as labels or as masks, as they were meant: whatever resizing, JPEG or colours made of them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.volumes.boxes import bounding_box, widened
from voxlearn.images.image import Image, Provenance
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.messages import note, warn

_NEARLY_WHOLE = 0.05  # a scale factor in the file leaves labels such as 2.9999
_MOST_COLOURS = 255
_FEW_LABELS = 32
_WHITE = (1, 255, 65535)  # in 1, 8 and 16 bits
# Red, green, blue, yellow, cyan and magenta, in the order of ITK-SNAP's first labels.
_PURE_COLOURS = ((255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 0), (0, 255, 255), (255, 0, 255))
_MANY_SHADES = 12  # more than anyone paints as thin classes
_FULL_SCALES = (1000, 1023, 4095, 10000, 32767, 65535)  # of fractions that are stored as whole numbers
_LOWEST_GREY = 64  # lower values are numbers of labels, not paint
_DOUBLED = (64, 191)  # the only shades that are left by doubling the slices
_PLATEAU = 0.1  # the least share of a smoothed region that keeps its full value
_OVERSHOOT = 1.5  # cubic splines add 11% along each axis at a corner
_RINGING = (16, 223)  # JPEG and cubic splines leave shades below and above these, away from the edge
_SLOPING = 1 / 3  # of the shades: up to 0.27 in an atlas at 2 to 8 mm, and from 0.43 in resized masks
_OTHER_COLOUR = 64  # of 255: JPEG moves a colour by less, away from its edge


def holds_labels(image: Image) -> bool:
    """Whether the values are whole numbers that are few, or that stay level and then jump."""
    if image.provenance.label_names or image.provenance.labels or image.data.dtype == bool:
        return True
    if image.provenance.colour:
        return not image.provenance.lossy and _has_few_colours(image)
    if image.multichannel or (image.provenance.modality and image.space.dicom_files):
        return False
    lines = image.data[:, :: 1 + image.data.size // 2**19].astype(np.float64)
    values, counts = np.unique(lines, return_counts=True)
    if not np.all((values >= 0) & (values == np.rint(values))):
        return False
    if len(values) <= _FEW_LABELS:
        return len(np.unique(image.data)) <= _FEW_LABELS
    if image.provenance.modality:  # which proves no more, since masks are saved with their scan's header
        return False
    jumps = np.abs(np.diff(lines, axis=0))[lines[1:] != values[counts.argmax()]]
    return bool(jumps.any() and np.mean(jumps == 0) > 0.5 and np.median(jumps[jumps > 0]) > 2)


def background_of(labels: Image) -> float:
    """The value of no label: 0, or in a colour picture without black, white."""
    if not labels.provenance.colour:
        return 0
    return float(labels.data[_strength(labels) == 0].max(initial=0))


def label_array(image: Image) -> NDArray[np.integer[Any]]:
    """The image's values as whole numbers from 0 up. NaN counts as 0, and each colour has its fixed label.

    A region whose edge was smoothed is cut at half its height. Several such regions are refused.
    """
    data = _strength(image)
    if data.dtype == bool:
        return data.view(np.uint8)
    if height := _smoothed_height(data, image):
        inside = data > height / 2
        label = _only_label(image, data, height)
        note(f"The edge of {image.name} was smoothed, as by resizing or JPEG. It was cut at half height.")
        return inside * label_dtype(label).type(label)
    if image.provenance.colour:
        return _numbered_colours(image)
    if data.dtype.kind == "f":
        data = np.nan_to_num(data)
        if not _is_whole(data):
            raise InputError(f"{image.name} should hold labels, but its values are not whole numbers.")
        data = np.rint(data).astype(np.int32)
    if data.dtype.kind == "i" and data.min() < 0:
        raise InputError(f"{image.name} should hold labels from 0 up, but it holds {data.min()}.")
    return data


class MaskLevels(NamedTuple):
    """What says where a mask is cut. An image that is read in parts takes those of the highest part."""

    height: float
    """The top value of a smoothed mask or of one of floats, else 0."""
    smoothed_cut: float
    """Half the height of the faintest region if the edges were smoothed, else 0."""


def mask_levels(image: Image) -> MaskLevels:
    data = _strength(image)
    if data.dtype != bool and (smoothed := _smoothed_height(data, image)):
        return MaskLevels(smoothed, (_lowest_level(data, smoothed) or smoothed) / 2)
    if data.dtype.kind != "f":
        return MaskLevels(0, 0)
    return MaskLevels(float(np.fmax.reduce(np.abs(data), axis=None, initial=0)), 0)


def mask_array(image: Image, levels: MaskLevels | None = None) -> NDArray[np.bool_]:
    """Where the image is not 0. A smoothed region, or a map of fractions, is cut at half its height.

    For a part of an image, give the `levels` of the whole.
    """
    data = _strength(image)
    if data.dtype == bool:
        return data
    height, smoothed_cut = levels or mask_levels(image)
    if smoothed_cut:
        return data > smoothed_cut
    if data.dtype.kind != "f":
        return data != 0
    return np.abs(data) > (height / 2 if height <= 1 + _NEARLY_WHOLE else _NEARLY_WHOLE)


def check_background(mask: Image) -> None:
    """Refuse a mask that tells regions apart but has no 0: ilastik's 1 and 2, -1 and 1, or logits."""
    data = _strength(mask)
    if not (data.all() and (data.min() < -1 / 2 or mask_array(mask).all())):
        return
    if np.ptp(mask.data.astype(np.float32), axis=tuple(range(mask.ndim))).max() > 1 / 2:
        raise InputError(
            f"{mask.name} has no background, so as a mask it would leave nothing out. Set what lies outside "
            'to 0, as `refine` does with `keep=`; or, to use every voxel, give `mask="none"`.'
        )


def warn_of_skipped_slices(labels: NDArray[Any], name: str) -> None:
    """Warn if labels, cropped to their box, were drawn only on every second slice or fewer."""
    for slices in (np.moveaxis(labels, axis, 0) for axis in range(labels.ndim)):
        if len(slices) < 5 or slices[1].any():
            continue
        drawn = np.flatnonzero(slices.reshape(len(slices), -1).any(axis=1))
        if len(drawn) > 2 and np.diff(drawn).min() > 1 and np.logical_and(*slices[drawn[:2]]).any():
            warn(
                f"{name} marks only {len(drawn)} of the {len(slices)} slices that it spans, and only those "
                "were measured. For the whole region's volume and shape, fill the slices between them first."
            )


def are_one_region(labels: Sequence[NDArray[Any]], painted: Sequence[bool]) -> bool:
    """Whether these label arrays only spell "inside" differently: as 1, as 255, or in one colour.

    `painted` says which of them were colour pictures.
    """
    tops = [int(own.max(initial=0)) for own in labels]
    colours = {top for top, colour in zip(tops, painted, strict=True) if top and colour}
    greys = {top for top, colour in zip(tops, painted, strict=True) if top and not colour}
    if len(colours) > 1 or len(greys | colours) < 2 or not greys.issubset(_WHITE):
        return False
    return not any(((own != 0) & (own != top)).any() for own, top in zip(labels, tops, strict=True))


def indices_disagree(pictures: Iterable[Provenance]) -> bool:
    """Whether the indices of palette pictures would number a colour differently from file to file."""
    pairs: set[tuple[int, tuple[int, ...]]] = set()
    has_rgb = False
    for picture in pictures:
        pairs.update(picture.palette.items())
        has_rgb |= picture.colour
    indices, colours = {index for index, _ in pairs}, {colour for _, colour in pairs}
    return bool(pairs) and (has_rgb or not len(indices) == len(colours) == len(pairs))


def in_colour(image: Image) -> Image:
    """A palette picture's labels as RGB on black. Any other image stays as it is."""
    if not (palette := image.provenance.palette):
        return image
    colours = np.zeros((max(palette) + 1, 3), np.uint8)
    colours[list(palette)] = list(palette.values())
    return image.with_data(colours[image.data], replace(image.provenance, colour=True, palette={}))


def label_dtype(largest: int) -> np.dtype[Any]:
    """The smallest type that holds labels up to `largest` and that every viewer reads."""
    return np.dtype(np.uint8 if largest < 2**8 else np.uint16 if largest < 2**16 else np.int32)


def _strength(image: Image) -> NDArray[Any]:
    """One channel that is 0 on the background: black, or in a colour picture without black, white."""
    if not image.provenance.colour:
        if image.channel_count > 1:
            raise InputError(
                f"{image.name} has {image.channel_count} channels; a mask or label image has one."
            )
        return image.channel(0).data
    channels = np.moveaxis(image.data, -1, 0)
    brightest, darkest = reduce(np.maximum, channels), reduce(np.minimum, channels)
    white = brightest.max()
    if brightest.min() > (_OTHER_COLOUR if image.provenance.lossy else 0) and darkest.max() == white:
        return white - darkest
    return brightest


def _has_few_colours(image: Image) -> bool:
    codes = image.data.reshape(-1, 3)
    for step in (1 + len(codes) // 2**12, 1):  # a few pixels rule out a photograph
        if len(np.unique(codes[::step].astype(np.int64) @ [2**32, 2**16, 1])) > _FEW_LABELS:
            return False
    return True


def _is_whole(data: NDArray[Any]) -> bool:
    whole = np.rint(data)
    return bool(np.abs(data - whole).max() <= _NEARLY_WHOLE and np.abs(whole).max() < 2**31)


def _smoothed_height(data: NDArray[Any], image: Image) -> float:
    """The top value, if the image is flat but for shades of it along the edges; else 0."""
    top = float(np.fmax.reduce(data, axis=None, initial=0))
    if image.provenance.lossy:
        return top
    could_be_paint = _LOWEST_GREY <= top <= 255 or top in _FULL_SCALES
    if not 0 < top < np.inf or image.provenance.label_names or not (could_be_paint or data.dtype.kind == "f"):
        return 0
    at_top = np.count_nonzero(data == top)
    if at_top == np.count_nonzero(data > 0) or (not could_be_paint and _is_whole(data[data > 0])):
        return 0
    if data.dtype.kind == "f" and np.nanmin(data) < -top / 2:  # logits or signed distances, which part at 0
        return 0
    upper = data[data > top / 2]
    if at_top < _PLATEAU * len(upper):  # cubic interpolation overshoots, unless the type clips it
        highest, top = top, float(np.quantile(upper[:: 1 + len(upper) // 10**5], 0.5, method="higher"))
        if highest > _OVERSHOOT * top or np.mean(np.abs(upper - top) < top / 50) < _PLATEAU:
            return 0

    greys, flat, mixed = _texture(data, top)
    levels = _levels(greys, flat)
    is_shade = np.ones(256, bool)
    is_shade[[0, *levels, 255]] = False
    on_shade = is_shade[greys]
    shades = np.unique(greys[on_shade])
    if len(shades) < 2 or not shades[0] < 128 <= shades[-1]:
        return 0
    if could_be_paint and len(shades) == 2 and not np.allclose(shades, _DOUBLED, atol=1):
        return 0  # a wall of two layers
    # Thin classes lie alone on the background, and a scan is nowhere flat. Shades lie beside other shades.
    flat_count = np.count_nonzero(flat) + data.size - greys.size
    if mixed[on_shade].mean() < 0.6 or 4 * flat_count < np.count_nonzero(on_shade):
        return 0
    if len(levels) and len(shades) <= max(_MANY_SHADES, 4 * len(levels)):
        return 0
    return 0 if _are_patches(greys, on_shade) else top


def _are_patches(greys: NDArray[np.uint8], on_shade: NDArray[np.bool_]) -> bool:
    """Whether the shades are small regions, as in a coarse atlas, and neither slopes nor JPEG's speckle."""
    sloping, repeated = np.zeros(greys.shape, bool), np.zeros(greys.shape, bool)
    for axis in range(greys.ndim):
        lines = np.moveaxis(greys, axis, 0)
        before, own, after = lines[:-2], lines[1:-1], lines[2:]
        is_between = (np.minimum(before, after) < own) & (own < np.maximum(before, after))
        np.moveaxis(sloping, axis, 0)[1:-1] |= is_between
        np.moveaxis(repeated, axis, 0)[1:-1] |= (own == before) | (own == after)
    middle = on_shade & (greys > _RINGING[0]) & (greys < _RINGING[1])
    return bool(middle.any() and sloping[middle].mean() < _SLOPING and repeated[middle].mean() > 0.5)


def _texture(
    data: NDArray[Any], top: float
) -> tuple[NDArray[np.uint8], NDArray[np.bool_], NDArray[np.bool_]]:
    """The marked part from 0 to 255; where it equals all its neighbours; and where it meets another mark."""
    box, _ = widened(bounding_box(data > 0), [1] * data.ndim, data.shape)
    part = data[box]
    greys = np.rint(np.nan_to_num(part * np.float32(255 / top)).clip(0, 255)).astype(np.uint8)
    flat, mixed = np.ones(greys.shape, bool), np.zeros(greys.shape, bool)
    for axis in range(greys.ndim):
        before, after = ((slice(None),) * axis + (span,) for span in (slice(-1), slice(1, None)))
        same = greys[before] == greys[after]
        for own, other in ((before, after), (after, before)):
            flat[own] &= same
            mixed[own] |= ~same & (greys[other] != 0)
    return greys, flat, mixed


def _levels(greys: NDArray[np.uint8], flat: NDArray[np.bool_]) -> NDArray[np.intp]:
    """The values between 0 and 255 that fill areas."""
    counts = np.bincount(greys.ravel(), minlength=256)
    return 1 + np.flatnonzero((4 * np.bincount(greys[flat], minlength=256) > counts)[1:255])


def _lowest_level(data: NDArray[Any], height: float) -> float:
    """The value of the faintest region below the top one, or 0. JPEG leaves flat blocks near both ends."""
    levels = _levels(*_texture(data, height)[:2])
    return height / 255 * float(min(levels[(levels > _RINGING[0]) & (levels < _RINGING[1])], default=0))


def _only_label(image: Image, strength: NDArray[Any], height: float) -> int:
    """The label of a smoothed image's one region."""
    from scipy.ndimage import binary_erosion

    label = next((white for white in _WHITE if abs(height - white) < white / 50), max(1, round(height)))
    if image.provenance.lossy:
        label = 1
    has_others = bool(_lowest_level(strength, height))
    if image.provenance.colour:
        inside = strength > height / 2
        core = strength == height
        if image.provenance.lossy:
            core = binary_erosion(inside, iterations=3, border_value=1)
        colours = _in_eight_bits(image)[core if core.any() else inside]
        colour = np.quantile(colours, 0.5, axis=0, method="lower")
        has_others |= core.any() and (np.abs(colours - colour).max(axis=1) > _OTHER_COLOUR).mean() > 0.001
        if image.provenance.lossy:  # its exact colour is lost
            colour = 255 * (colour > colour.max() / 2)
        label = _colour_label(tuple(colour.tolist()))
    if has_others:
        raise InputError(
            f"{image.name} holds several labels whose edges were smoothed, as by resizing or JPEG, so they "
            "cannot be told apart. Save them as PNG, TIFF or NIfTI, and resize them by the nearest neighbour."
        )
    return label


def _in_eight_bits(image: Image) -> NDArray[np.int32]:
    colours = image.data.astype(np.int32)
    return colours >> 8 if colours.max() > 255 else colours


def _colour_label(colour: tuple[int, ...]) -> int:
    """1 to 6 for a pure colour, its value for a grey, and for any other the digits 1 RRR GGG BBB."""
    if colour in _PURE_COLOURS:
        return 1 + _PURE_COLOURS.index(colour)
    red, green, blue = colour
    return red if red == green == blue else 10**9 + 10**6 * red + 10**3 * green + blue


def _numbered_colours(image: Image) -> NDArray[Any]:
    marked = _strength(image) != 0
    codes, places = np.unique(_in_eight_bits(image)[marked] @ [2**16, 2**8, 1], return_inverse=True)
    if len(codes) > _MOST_COLOURS:
        raise InputError(f"{image.name} should hold labels, but it is a picture of {len(codes):,} colours.")
    colours = [(code >> 16, code >> 8 & 255, code & 255) for code in codes.tolist()]
    numbers = [_colour_label(colour) for colour in colours]
    if len(colours) > 1:
        listed = ", ".join(
            f"{label} is RGB {colour}" for label, colour in sorted(zip(numbers, colours, strict=True))[:8]
        )
        note(f"The {len(colours)} colours of {image.name} were read as labels: {listed}.")
    labels = np.zeros(image.shape, label_dtype(max(numbers, default=0)))
    labels[marked] = np.array(numbers)[places]
    return labels

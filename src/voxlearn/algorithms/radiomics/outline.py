"""The outline of a flat region, and how far it is from a smooth oval.

Readers call a lesion's margin lobulated, angular or spiculated. Each has a measure here that depends on
neither the lesion's size nor the pixel's: the outline is sampled at a fixed number of points, and smoothed
over a fixed share of the region's radius. Turns are measured after stretching the best-fitting ellipse to a
circle, so that the tips of a long oval do not count as corners.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import elliprg

from voxlearn.algorithms.arrays import Flags, Floats, Indices
from voxlearn.algorithms.radiomics.region import Mask, Values, once_per_mask
from voxlearn.runtime.jit import kernel

Curve = NDArray[np.complex128]
"""The corners of a closed polygon. Real parts run along the rows, and imaginary ones down the columns."""

_POINTS = 256
# Three widths of smoothing in radii, and their least in pixels. The finest takes out the pixels' staircase.
# Curvature needs the second, or it measures the tremor of the reader's hand.
_SMOOTHING, _LEAST_SMOOTHING = np.array([[0.04], [0.07], [0.2]]), np.array([[1.5], [2.5], [2.5]])
_NOTCH = 0.05  # the least depth that parts two lobes, in radii
_HOLLOW = 1.0  # the widest radius of curvature that counts as a hollow, in radii
_CORNER = _POINTS // 32  # a corner turns within a sixteenth of the outline


@once_per_mask
def trace_outlines(mask: Mask) -> list[Curve]:
    """The marching-squares outline of every piece and hole, in mm. Diagonal neighbours stay apart."""
    picture = mask.inside[1]
    rises = np.count_nonzero(picture[1:] > picture[:-1]) + np.count_nonzero(picture[:, 1:] > picture[:, :-1])
    points, ends = np.empty((2 * rises, 2)), np.empty(rises // 2, np.intp)
    count = _trace(picture, np.zeros(picture.shape, bool), points, ends)
    return np.split(points @ mask.steps[1:, 1:].T @ [1j, 1], ends[: count - 1])


@kernel
def _trace(picture: Flags, done: Flags, points: Floats, ends: Indices) -> int:
    """Walk along the pixels' edges with the region on the right hand, noting the middle of each edge.

    scikit-image's `find_contours` joins its segments in Python, which took a fifth of a picture's time.
    """
    count = loops = 0
    for first_row in range(1, len(picture) - 1):
        for first_column in range(1, picture.shape[1] - 1):
            row, column, down, right = first_row, first_column, 0, 1
            if not picture[row, column] or picture[row - 1, column] or done[row, column]:
                continue
            while not (right == 1 and done[row, column]):
                done[row, column] |= right == 1
                points[count, 0], points[count, 1] = row - right / 2, column + down / 2
                count += 1
                if not picture[row + down, column + right]:
                    down, right = right, -down
                elif picture[row + down - right, column + right + down]:
                    row, column, down, right = row + down - right, column + right + down, -right, down
                else:
                    row, column = row + down, column + right
            ends[loops] = count
            loops += 1
    return loops


def enclosed_area(curve: Curve) -> float:
    """Negative round a hole."""
    return (curve.conj() * _sides(curve)).imag.sum() / 2


def curve_length(curve: Curve) -> float:
    return np.abs(_sides(curve)).sum()


def hull_corners(points: Curve) -> Indices:
    """Which points are the corners of the convex hull, in order round it.

    This is Andrew's monotone chain. Qhull is several times slower where nearly every point is a corner.
    """
    corners = np.empty(2 * len(points), np.intp)
    rounding = 1e-14 * np.abs(points).max() ** 2
    return corners[: _chain_corners(points, points.argsort(), rounding, corners)]


@kernel
def _chain_corners(points: Curve, order: Indices, rounding: float, corners: Indices) -> int:
    """Walk the sorted points there and back, and drop each at which the way does not clearly turn left."""
    count, settled, last = 0, 1, len(order) - 1
    for step in range(2 * last + 1):
        point = order[last - abs(last - step)]
        while count > settled:
            before = points[corners[count - 2]]
            side, reach = points[corners[count - 1]] - before, points[point] - before
            if side.real * reach.imag - side.imag * reach.real > rounding:
                break
            count -= 1
        corners[count] = point
        count += 1
        if step == last:
            settled = count
    return count - 1


@once_per_mask
def outline_features(mask: Mask) -> Values:
    """The features of the outline of the mask's largest piece."""
    outline = max(trace_outlines(mask), key=enclosed_area)
    radius = np.sqrt(enclosed_area(outline) / np.pi)
    even, perimeter = _evenly_spaced(outline)
    widths = np.maximum(_SMOOTHING * radius, _LEAST_SMOOTHING * mask.spacing[1:].max())
    widths = np.minimum(widths, radius / 2)
    frequencies = np.fft.fftfreq(_POINTS, perimeter / _POINTS)
    fine, medium, coarse = np.fft.ifft(np.fft.fft(even) * np.exp(-2 * (np.pi * frequencies * widths) ** 2))

    rounded, semi_axes = _stretched_to_circle(fine)
    sides = _sides(rounded)
    lengths = np.abs(sides)
    reach = _rolled(rounded, -_CORNER) - rounded
    notches = _notch_depths(fine) / radius
    fine_length = curve_length(fine)
    return {
        "ellipse_perimeter": fine_length / (8 * elliprg(0, *semi_axes**2)),
        "roughness": 1 - curve_length(coarse) / fine_length,
        **_hollows(medium / radius),
        "lobulations": np.count_nonzero(notches > _NOTCH),
        "notch_depth": notches.max(),
        "angularity": np.degrees(np.abs(np.angle(reach / _rolled(reach, _CORNER))).max()),
        "spiculation": np.degrees(
            np.abs(np.angle(sides / (1j * (rounded + sides / 2)))) @ lengths / lengths.sum()
        ),
    }


def _hollows(curve: Curve) -> Values:
    """How much a curve in radii bends inwards. Gentle bends, which any drawn oval has, are left out."""
    sides = _sides(curve)
    before = _rolled(sides, 1)
    arcs = (np.abs(sides) + np.abs(before)) / 2
    inwards = np.maximum(-np.angle(sides / before) - arcs / _HOLLOW, 0)
    return {"undulation": inwards.sum() / np.pi, "concave_share": arcs[inwards > 0].sum() / arcs.sum()}


def _sides(curve: Curve) -> Curve:
    return _rolled(curve, -1) - curve


def _rolled(curve: Curve, shift: int | np.integer) -> Curve:
    """`np.roll` by less than the length, at a tenth of its overhead."""
    return np.concatenate([curve[-shift:], curve[:-shift]])


def _evenly_spaced(curve: Curve) -> tuple[Curve, float]:
    """Sampling starts at the outermost point, so a turned or mirrored outline gets the same samples."""
    curve = curve - curve.mean()
    curve = _rolled(curve, -np.abs(curve).argmax())
    along = np.append(0, np.abs(_sides(curve)).cumsum())
    return np.interp(np.arange(_POINTS) * along[-1] / _POINTS, along, np.append(curve, curve[0])), along[-1]


def _stretched_to_circle(curve: Curve) -> tuple[Curve, Floats]:
    """The curve stretched so that the ellipse that fits it is a circle, and that ellipse's semi-axes."""
    following = curve + _sides(curve)
    wedges = (curve.conj() * following).imag / 2
    area = wedges.sum()
    centre = wedges @ (curve + following) / 3 / area
    skew = wedges @ (curve**2 + curve * following + following**2) / 6 / area - centre**2
    squares = np.abs(curve) ** 2 + (curve.conj() * following).real + np.abs(following) ** 2
    spread = wedges @ squares / 6 / area - abs(centre) ** 2
    stretch = ((spread + abs(skew)) / (spread - abs(skew))) ** 0.25
    level = (curve - centre) * np.exp(-0.5j * np.angle(skew))
    semi_axes = np.sqrt(area / np.pi) * np.array([stretch, 1 / stretch])
    return level.real / stretch + 1j * level.imag * stretch, semi_axes


def _notch_depths(curve: Curve) -> Floats:
    """How far the curve retreats from each side of its convex hull."""
    corners = np.sort(hull_corners(curve))
    curve, corners = _rolled(curve, -corners[0]), corners - corners[0]
    side = np.searchsorted(corners, np.arange(len(curve)), side="right") - 1
    chords = _sides(curve[corners])
    depths = np.abs(((curve - curve[corners][side]) * (np.abs(chords) / chords)[side]).imag)
    return np.maximum.reduceat(depths, corners)

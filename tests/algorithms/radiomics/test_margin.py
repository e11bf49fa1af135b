"""Margin features on drawn lesions whose description is known."""

import numpy as np
import pytest
from scipy.ndimage import binary_dilation, binary_erosion, gaussian_filter

import voxlearn as vl

OUTLINES = {
    "oval": lambda angle: 1 / np.hypot(np.cos(angle) / 1.4, np.sin(angle) / 0.7),
    "lobulated": lambda angle: 0.8 + 0.35 * np.abs(np.cos(2 * angle)),
    "angular": lambda angle: 0.8 / np.maximum(np.abs(np.cos(angle)), np.abs(np.sin(angle))),
    "spiculated": lambda angle: 0.8 + 0.6 * np.cos(4.5 * angle) ** 8,
}


def draw(outline="oval", radius=50, blur=0.02, behind=0, noise=0):
    """A dark lesion in tissue that fades with depth."""
    down, right = (
        np.indices((6 * radius, 7 * radius)) - np.array([2.2, 3.5])[:, None, None] * radius + 0.3
    ) / radius
    mask = np.hypot(down, right) < OUTLINES[outline](np.arctan2(down, right))
    data = 120 - 5 * down - 70 * mask + behind * (~mask & (down > 0) & (np.abs(right) < 1.2))
    return gaussian_filter(data, blur * radius) + np.random.default_rng(0).normal(0, noise, mask.shape), mask


def measure(data, mask):
    return (
        vl.extract_features(data, mask, families="margin")
        .iloc[0, 1:]
        .rename(lambda name: name.removeprefix("margin_"))
    )


def test_outlines_are_told_apart():
    oval, lobulated, angular, spiculated = (measure(*draw(outline)) for outline in OUTLINES)
    assert [row.lobulations for row in (oval, lobulated, angular, spiculated)] == [0, 4, 0, 9]
    assert oval.ellipse_perimeter == pytest.approx(1, abs=0.01)
    assert oval.irregularity < 0.02 < 0.08 < min(lobulated.irregularity, angular.irregularity)
    assert oval.angularity < 20 < 60 < angular.angularity
    for name in ("spiculation", "roughness", "undulation", "notch_depth"):
        assert oval[name] < lobulated[name] < spiculated[name], name


@pytest.mark.parametrize("radius", [15, 25, 37, 60, 120])
def test_the_staircase_of_pixels_is_not_taken_for_hollows(radius):
    oval, spiculated = (measure(*draw(outline, radius)) for outline in ("oval", "spiculated"))
    assert max(oval.undulation, oval.concave_share) < 0.06
    assert spiculated.undulation > 2


def test_taller_than_wide():
    data, mask = draw()
    wide, tall = measure(data, mask), measure(data.T, mask.T)
    assert (wide.height_to_width, tall.height_to_width) == pytest.approx((0.5, 2), rel=0.02)
    assert (wide.tilt, tall.tilt) == pytest.approx((0, 90), abs=1)
    assert (wide.uprightness, tall.uprightness) == pytest.approx((-0.6, 0.6), abs=0.01)


def test_shadow_and_enhancement_are_told_from_fading_with_depth():
    shadow, plain, enhanced = (measure(*draw(behind=behind, noise=15)) for behind in (-40, 0, 40))
    assert shadow.posterior < -1 < -0.1 < plain.posterior < 0.1 < 1 < enhanced.posterior
    assert min(shadow.posterior_shadow, enhanced.posterior_enhancement) > 1


def test_a_blurred_edge_is_less_sharp():
    sharp, blurred = (measure(*draw(blur=blur, noise=10)) for blur in (0.01, 0.15))
    assert sharp.sharpness == pytest.approx(2, abs=0.1)  # a clean step is twice the spread of its two sides
    assert blurred.sharpness < 1.1
    assert sharp.abruptness > 0.95 > 0.5 > blurred.abruptness
    assert blurred.blending > 2 * sharp.blending
    assert sharp.rim_difference == pytest.approx(-70, abs=3)
    assert sharp.relative_intensity < -1.7


def test_the_radial_gradient_and_the_echo_pattern():
    data, mask = draw(noise=10)
    plain, spiky = measure(data, mask), measure(*draw("spiculated", noise=10))
    assert plain.radial_gradient > 0.8 > 0.65 > spiky.radial_gradient
    data[:, 175:][mask[:, 175:]] += 50
    assert measure(data, mask).heterogeneity > 0.6 > 0.2 > plain.heterogeneity


@pytest.mark.parametrize("change", [binary_dilation, binary_erosion])
def test_an_edge_is_found_although_the_outline_is_loose_or_tight(change):
    data, mask = draw(blur=0.04, noise=10)
    names = ["sharpness", "sharpness_min", "front_sharpness", "abruptness", "radial_gradient"]
    redrawn = measure(data, change(mask, iterations=5))[names]
    assert (redrawn / measure(data, mask)[names]).between(0.8, 1.3).all()


def test_a_shadow_hides_the_back_edge_but_not_the_front():
    plain, shadowed = (measure(*draw(behind=behind, noise=5)) for behind in (0, -70))
    assert shadowed.sharpness < 0.8 * plain.sharpness < shadowed.front_sharpness


def test_a_halo_at_the_sides_is_told_from_enhancement_behind():
    data, mask = draw(noise=10)
    ringed = measure(data + 50 * (binary_dilation(mask, iterations=12) & ~mask), mask)
    assert ringed.side_halo > 0.7 > 0.2 > abs(measure(data, mask).side_halo)


def test_echoes_that_fade_inside_the_lesion():
    data, mask = draw(noise=10)
    fading = data - mask * (np.arange(len(data))[:, None] - 110)
    assert measure(fading, mask).attenuation > 0.7 > 0.2 > abs(measure(data, mask).attenuation)


def test_tissue_that_wraps_round_is_told_from_spokes():
    down, right = np.indices((300, 300)) - 149.7
    distance = np.hypot(down, right)
    patterns = np.sin(distance / 3), np.sin(20 * np.arctan2(down, right))
    rings, spokes = (measure(np.where(distance < 50, 0, 5 + tissue), distance < 50) for tissue in patterns)
    assert rings.wrapping > 0.7 > -0.7 > spokes.wrapping


def test_gain_offset_and_mirroring_change_nothing():
    data, mask = draw("spiculated", behind=-20, noise=10)
    expected = measure(data, mask).drop(["rim_mean", "rim_difference"])
    for other in (measure(1.7 * data - 300, mask), measure(data[:, ::-1], mask[:, ::-1])):
        assert other[expected.index].to_dict() == pytest.approx(expected.to_dict(), abs=1e-6)


@pytest.mark.parametrize("outline", ["lobulated", "spiculated"])
def test_the_pixel_size_changes_little(outline):
    coarse, fine = (
        measure(*draw(outline, radius, blur=0.06, behind=-30)).drop("tilt") for radius in (45, 110)
    )
    assert coarse.to_dict() == pytest.approx(fine.to_dict(), rel=0.15, abs=0.1)


def test_a_ball_in_thick_slices_has_an_even_margin():
    distance = np.linalg.norm((np.indices((110, 110, 40)).T - [54.2, 54.6, 19.4]) * [1, 1, 3], axis=-1).T
    data, affine = 100.0 * (distance < 32) + 30 * (distance < 41), np.diag([1, 1, 3, 1])
    row = measure(vl.Image(data, affine), distance < 32)
    assert (row.rim_mean, row.rim_difference, row.height_to_width) == pytest.approx((30, 100, 1), rel=0.06)
    assert max(row.irregularity, row.sharpness_std) < 0.03 < row.halo
    assert measure(vl.Image(data[::-1], affine), distance[::-1] < 32).to_dict() == pytest.approx(
        row.to_dict()
    )


def test_a_picture_given_a_diagonal_affine_is_said_to_lie_on_its_side():
    data, mask = draw()
    found = vl.measure_features(vl.Image(data, np.diag([0.1, 0.1, 1, 1])), mask)
    assert found.table["margin_tilt"].item() == pytest.approx(90, abs=1)
    assert "transpose the image" in found.notes[0]

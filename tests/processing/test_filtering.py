"""IBSI's response maps, and filters against SciPy, brute force and other orders of the axes."""

from itertools import permutations, product

import numpy as np
import pytest
import pywt
from scipy import ndimage

import voxlearn as vl
from voxlearn.images.axes import turned_to

LPS = np.diag([-1.0, -1, 1, 1])
MODES = {"mirror": "reflect", "nearest": "nearest", "periodic": "wrap", "zero": "constant"}
POOLED = ["", ",rotations=max", ",rotations=max,energy=7"]
MAPS = {
    **{
        f"1_a_{n}": ("checkerboard", f"mean:size=15,edges={edges}")
        for n, edges in enumerate(["zero", "nearest", "periodic", "mirror"], 1)
    },
    "1_b_1": ("impulse", "mean:size=15,dims=2,edges=zero"),
    "2_a": ("impulse", "log:sigma=3,edges=zero"),
    "2_b": ("checkerboard", "log:sigma=5"),
    "2_c": ("checkerboard", "log:sigma=5,dims=2"),
    **{f"3_a_{n}": ("impulse", f"laws:kernels=E5L5S5,edges=zero{more}") for n, more in enumerate(POOLED, 1)},
    **{f"3_b_{n}": ("checkerboard", f"laws:kernels=E3W5R5{more}") for n, more in enumerate(POOLED, 1)},
    **{f"3_c_{n}": ("checkerboard", f"laws:kernels=L5S5{more}") for n, more in enumerate(POOLED, 1)},
    "4_a_1": ("impulse", "gabor:sigma=10,wavelength=4,gamma=0.5,angle=60,edges=zero"),
    "4_a_2": ("impulse", "gabor:sigma=10,wavelength=4,gamma=0.5,rotations=mean,dims=3,edges=zero"),
    "4_b_1": ("sphere", "gabor:sigma=20,wavelength=8,gamma=2.5,angle=225"),
    "4_b_2": ("sphere", "gabor:sigma=20,wavelength=8,gamma=2.5,rotations=mean,step=22.5,dims=3"),
    "5_a_1": ("impulse", "wavelet:name=db2,band=LHL,edges=zero"),
    "5_a_2": ("impulse", "wavelet:name=db2,band=LHL,rotations=mean,edges=zero"),
    "6_a_1": ("sphere", "wavelet:name=coif1,band=HHL,edges=periodic"),
    "6_a_2": ("sphere", "wavelet:name=coif1,band=HHL,rotations=mean,edges=periodic"),
    "7_a_1": ("checkerboard", "wavelet:name=haar,band=LLL,level=2,rotations=mean"),
    "7_a_2": ("checkerboard", "wavelet:name=haar,band=HHH,level=2,rotations=mean"),
    **{f"8_a_{n}": ("checkerboard", f"simoncelli:level={n},edges=periodic") for n in (1, 2, 3)},
    "9_a": ("impulse", "riesz:order=100,sigma=3,edges=zero"),
    "9_b_1": ("sphere", "riesz:order=020,sigma=3,edges=zero"),
    "10_b_1": ("pattern_1", "riesz:order=020,level=1,edges=nearest"),
}
NOISE = np.random.default_rng(0).normal(size=(9, 12, 7))


def response(array, spec, affine=LPS):
    return vl.filter_image(vl.Image(array, affine), spec).image.data


def test_every_reference_map_is_tested(data):
    names = [path.name.partition("-")[0] for path in (data / "ibsi2" / "response_maps").iterdir()]
    assert (len(MAPS), sorted(MAPS)) == (33, sorted(names))


@pytest.mark.parametrize("name", MAPS)
def test_every_voxel_is_within_a_hundredth_of_the_reference_range(data, name):
    phantom, spec = MAPS[name]
    found = vl.filter_image(data / "ibsi2" / "phantoms" / f"{phantom}.nii.gz", spec).image.data
    expected = vl.read_image(data / "ibsi2" / "response_maps" / f"{name}-ValidCRM.nii.gz").data
    assert np.abs(found - expected).max() <= 0.01 * np.ptp(expected)


@pytest.mark.parametrize("edges", MODES)
def test_edges_are_scipys_even_where_the_filter_is_wider_than_the_image(edges):
    expected = ndimage.gaussian_laplace(NOISE, [3, 2, 1], mode=MODES[edges])
    found = response(NOISE, f"log:sigma=3,edges={edges}", LPS * [1, 1.5, 3, 1])
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize(("rotations", "pool"), [("mean", np.mean), ("max", np.max)])
@pytest.mark.parametrize("band", ["LLL", "LHH", "HHH", "LH"])
def test_pooling_is_that_of_every_rotated_kernel(band, rotations, pool):
    wavelet = pywt.Wavelet("db2")
    taps = {"L": [*wavelet.dec_lo, 0], "H": [*wavelet.dec_hi, 0]}
    kernel, axes = np.ones(()), range(len(band))
    for letter in band:
        kernel = np.multiply.outer(kernel, taps[letter])
    turned = [
        np.atleast_3d(kernel.transpose(order)[tuple(slice(None, None, flip) for flip in flips)])
        for order, flips in product(permutations(axes), product((1, -1), repeat=len(band)))
        if np.linalg.det(np.diag(flips)[list(order)]) > 0
    ]
    expected = pool([ndimage.convolve(NOISE, each) for each in turned], axis=0)
    found = response(NOISE, f"wavelet:name=db2,band={band},rotations={rotations}")
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(
    "spec",
    [
        "wavelet:name=db2",
        "laws:kernels=E3S5",
        "gabor:sigma=2,wavelength=3,angle=30",
        "riesz:order=120,level=1",
    ],
)
@pytest.mark.parametrize("spacing", [(1, 1, 1), (1, 3, 0.9)])
def test_the_order_of_the_stored_axes_changes_nothing(spec, spacing):
    image = vl.Image(NOISE, LPS * [*spacing, 1])
    other = turned_to(image, np.array([[0, 0, 1], [1, 0, 0], [0, -1, 0]]))
    found = turned_to(vl.filter_image(other, spec).image, LPS[:3, :3])
    np.testing.assert_array_equal(found.data, vl.filter_image(image, spec).image.data)


def test_the_first_letter_runs_from_right_to_left_in_a_sagittal_scan_too():
    spec = "laws:kernels=E3L5S3"
    np.testing.assert_array_equal(response(NOISE, spec, LPS * [4, 1, 1, 1]), response(NOISE, spec))


def test_a_log_narrower_than_the_slices_gives_curvature_and_not_intensity():
    parabola = 1000 + np.broadcast_to(np.arange(7.0) ** 2, NOISE.shape)
    np.testing.assert_allclose(response(parabola, "log:sigma=1", LPS * [1, 1, 3, 1])[..., 1:-1], 2, atol=0.2)


def test_bands_are_channels_and_a_picture_has_four():
    result = vl.filter_image(NOISE[..., 0], "wavelet:name=haar")
    assert result.names == [f"wavelet_haar_{band}" for band in ("LL", "LH", "HL", "HH")]
    across = NOISE[1:, 1:, 0] + NOISE[:-1, 1:, 0] - NOISE[1:, :-1, 0] - NOISE[:-1, :-1, 0]
    np.testing.assert_allclose(result.image.data[:-1, :-1, 2], -across / 2, atol=1e-6)


@pytest.mark.parametrize("spec", ["log:sigma=1", "simoncelli"])
def test_an_unknown_voxel_does_not_spread(spec):
    holed = NOISE.copy()
    holed[4, 5, 3] = np.nan
    np.testing.assert_array_equal(np.isnan(response(holed, spec)), np.isnan(holed))


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("lbp", "one of mean, log"),
        ("log", "needs sigma"),
        ("log:3", "name and settings"),
        ("log:sigma=wide", "sigma must be a number"),
        ("log:sigma=nan", "above 0"),
        ("log:sigma=1e6", "reaches"),
        ("log:sigma=1,size=3", "one of dims, edges, sigma"),
        ("mean:size=4", "odd"),
        ("mean:size=3,edges=wrap", "one of mirror"),
        ("wavelet:name=morl", "no discrete wavelet"),
        ("laws:kernels=E5L5S5,dims=2", "three axes"),
    ],
)
def test_a_wrong_spec_is_explained(spec, message):
    with pytest.raises(vl.VoxlearnError, match=message):
        response(NOISE, spec)


def test_the_command_filters_a_scan_and_a_case_list(command, tmp_path):
    vl.write_image(vl.Image(NOISE, LPS), tmp_path / "a.nii")
    (tmp_path / "cases.csv").write_text("image\na.nii\n")
    options = "--filter", "mean:size=3", "--report", tmp_path / "r.html", "-o"
    command("filter", tmp_path / "a.nii", *options, tmp_path / "mean.nii")
    assert "mean_size-3" in (tmp_path / "r.html").read_text("utf-8")
    command("filter", tmp_path / "cases.csv", *options, tmp_path / "out")
    for path in ("mean.nii", "out/a.nii.gz"):
        np.testing.assert_allclose(
            vl.read_image(tmp_path / path).data, ndimage.uniform_filter(NOISE, 3), atol=1e-6
        )

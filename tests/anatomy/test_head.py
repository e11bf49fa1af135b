from functools import cache

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

import voxlearn as vl
from voxlearn.anatomy.atlas import brain_atlas, read_template
from voxlearn.anatomy.head import find_head
from voxlearn.images.image import Image, Provenance
from voxlearn.images.resampling import resample
from voxlearn.runtime.errors import MethodFailedError
from voxlearn.runtime.threads import use_threads


def dice(one, other):
    return 2 * (one & other).sum() / (one.sum() + other.sum())


@cache
def labelled_head(folder, name):
    """A head, and its labels closed and filled. These played no part in choosing the constants."""
    labels = np.pad(vl.read_image(folder / f"heads/{name}_labels.nii.gz").data > 0, 3)
    brain = ndimage.binary_fill_holes(ndimage.binary_closing(labels, iterations=2))[3:-3, 3:-3, 3:-3]
    return vl.read_image(folder / f"heads/{name}_t1.nii.gz"), brain


@pytest.fixture
def labelled(data):
    return labelled_head(data, "ixi/IXI034")


def test_the_template_is_found_where_it_was_put():
    template = read_template("t1")
    turn = np.eye(4)
    turn[:3] = np.column_stack([0.9 * Rotation.from_rotvec([0.5, 0.1, -0.2]).as_matrix(), [40, -70, 300]])
    head = find_head(Image(template.data, turn @ template.affine))
    assert head.stripped
    assert np.array_equal(head.brain, template.data > 0)

    box = (slice(20, 180), slice(10, 220), slice(5, 150))
    inside, atlas = head.brain[box], brain_atlas()
    positions = [head.from_atlas(np.broadcast_to(axis, atlas.shape), box) for axis in atlas.coordinates]
    expected = np.mgrid[box] + template.affine[:3, 3, None, None, None]
    assert np.linalg.norm(positions - expected, axis=0)[inside].mean() < 1.5
    priors = np.stack([head.from_atlas(tissue, box) for tissue in atlas.tissues])
    np.testing.assert_allclose(priors.sum(axis=0), 1, atol=0.02)
    assert np.corrcoef(priors[2][inside], read_template("wm").data[box][inside])[0, 1] > 0.9


@pytest.mark.parametrize("name", ["oasis/1010", "oasis/1012", "ixi/IXI034"])
def test_the_brain_is_the_labelled_one(data, name):
    scan, brain = labelled_head(data, name)
    head = find_head(scan)
    assert not head.stripped
    assert dice(head.brain, brain) > 0.965
    assert (brain & ~head.brain).sum() < 0.02 * brain.sum()


def tilted(scan, brain):
    turn = np.eye(4)
    turn[:3, :3] = Rotation.from_rotvec([-35, 15, 10], degrees=True).as_matrix()
    centre = scan.affine[:3] @ [*ndimage.center_of_mass(brain), 1]
    turn[:3, 3] = centre - turn[:3, :3] @ centre
    mask = resample(scan.with_data(brain), scan, turn, interpolation="nearest")
    return resample(scan, scan, turn), mask.data  # with NaN in the corners


def cut_short(scan, brain):
    top = np.flatnonzero(brain.any((0, 2)))[-1] - 14
    return Image(scan.data[:, :top], scan.affine), brain[:, :top]


def thick(scan, brain):
    slices = ndimage.uniform_filter1d(scan.data, 3, axis=1)
    return Image(slices[:, ::3], scan.affine * [1, 3, 1, 1]), brain[:, ::3]


def long_neck(scan, brain):
    below = [(0, 0), (100, 0), (0, 0)]
    return Image(np.pad(scan.data, below, "edge"), scan.affine), np.pad(brain, below)


def biased(scan, brain):
    return scan.with_data(scan.data * np.exp(np.indices(scan.shape)[:2].sum(axis=0) / 130)), brain


def wrong_header(scan, brain):
    return Image(scan.data, np.diag([2, 2, 2, 1])), brain


def with_cavity(scan, brain):
    offsets = np.moveaxis(np.indices(scan.shape), 0, -1) - ndimage.center_of_mass(brain) - [0, 8, 14]
    return scan.with_data(np.where(np.linalg.norm(offsets, axis=-1) < 11, 300, scan.data)), brain


def noisy(scan, brain):
    real, imaginary = np.random.default_rng(0).normal(0, 300, (2, *scan.shape))
    return scan.with_data(np.hypot(scan.data + real, imaginary)), brain


def spiked(scan, brain):
    values = scan.data.copy()
    values[4::40, 4::40, 4::40] = 1e9
    return scan.with_data(values), brain


@pytest.mark.parametrize(
    "change", [tilted, cut_short, thick, long_neck, biased, wrong_header, with_cavity, noisy, spiked]
)
def test_an_awkward_head_is_found(labelled, change):
    scan, brain = change(*labelled)
    assert dice(find_head(scan).brain, brain) > 0.96


def test_storage_and_threads_change_nothing(labelled):
    scan = labelled[0]
    with use_threads(1):
        head = find_head(scan)
    affine = scan.affine[:, [2, 0, 1, 3]] * [-1, 1, 1, 1]
    affine[:, 3] += scan.affine[:, 2] * (scan.shape[2] - 1)
    with use_threads(3):
        assert find_head(scan).field.tobytes() == head.field.tobytes()
        stored = find_head(Image(scan.data.transpose(2, 0, 1)[::-1], affine))
    assert dice(stored.brain[::-1].transpose(1, 2, 0), head.brain) > 0.9999


@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_units_change_nothing(labelled, factor):
    scan = labelled[0]
    head, scaled = find_head(scan), find_head(scan.with_data(scan.data.astype(float) * factor))
    assert np.array_equal(scaled.brain, head.brain)


@pytest.mark.parametrize("outside", [0, np.nan])
def test_a_stripped_brain_in_standard_scores_keeps_its_outline(labelled, outside):
    scan, brain = labelled
    scores = (scan.data - scan.data[brain].mean()) / scan.data[brain].std()
    head = find_head(scan.with_data(np.where(brain, scores, outside)))
    assert head.stripped
    assert dice(head.brain, brain) > 0.999


@pytest.mark.parametrize("series", ["T1W", "T2W", "FLAIR"])
def test_every_contrast_gives_the_same_brain(data, series):
    folder = data / "heads/clinical/patient01"
    scan = vl.read_image(folder / f"study1_{series}.nii.gz")
    head = find_head(scan)
    rough = resample(vl.read_image(folder / "study1_T1W_mask.nii.gz"), scan, interpolation="nearest").data > 0
    slices = np.flatnonzero(rough.any((0, 1)))[3:-3]  # the mask covers only what both visits saw
    assert dice(head.brain[..., slices], rough[..., slices]) > 0.92


@pytest.mark.parametrize("name", ["brain1", "brain2"])
def test_a_tumour_lies_in_the_brain(data, name):
    scan, tumour = (vl.read_image(data / f"nrrd/{name}_{part}.nrrd") for part in ("image", "label"))
    assert find_head(scan).brain[tumour.data > 0].mean() > 0.9  # the second touches the dura
    assert find_head(scan, tumour.data > 0) is None


def phantoms():
    offsets = np.moveaxis(np.indices((90, 110, 90)), 0, -1) - [45, 55, 45]
    radius = np.linalg.norm(offsets / [36, 46, 38], axis=-1)
    noise = np.random.default_rng(0).normal(size=radius.shape)
    yield "noise", noise
    yield "constant", np.ones_like(noise)
    yield "unknown", np.full_like(noise, np.nan)
    yield "layers", np.digitize(-radius, [-1, -0.9, -0.7]) + noise / 10
    yield "rings", np.choose(np.digitize(radius, [0.8, 0.9, 1]), [2, 0.3, 3, 0]) + noise / 10
    yield "blobs", (radius < 1) * (2 + np.sign(ndimage.gaussian_filter(noise, 3))) + noise / 10
    yield "picture", noise[0]


def test_phantoms_are_no_heads():
    for name, values in phantoms():
        assert find_head(Image(values, np.diag([2, 2, 2, 1]))) is None, name


@pytest.mark.parametrize("name", ["registration/lung/fixed.mha", "ibsi2/sarcoma/STS_008/CT_image.nii.gz"])
def test_other_organs_are_no_heads_whatever_their_values(data, name):
    scan = vl.read_image(data / name)
    assert find_head(scan) is None
    assert find_head(scan.with_data(scan.data.clip(-200, 300) + 200)) is None


def test_a_head_ct_is_no_mri(labelled):
    scan, brain = labelled
    assert find_head(scan.with_data(scan.data, Provenance(modality="CT"))) is None
    units = np.where(brain, 45 - scan.data / 70, np.where(scan.data > 150, 40, -1000))
    units[ndimage.binary_dilation(brain, iterations=3) & ~brain] = 1200
    assert find_head(scan.with_data(units)) is None
    assert find_head(scan.with_data(units + 1024)) is None


def test_a_head_whose_brain_is_noise_fails(labelled):
    scan, brain = labelled
    values = scan.data.copy()
    values[brain] = np.random.default_rng(0).permutation(values[brain])
    with pytest.raises(MethodFailedError, match="shows a head, but the brain atlas does not fit"):
        find_head(scan.with_data(values))


def test_the_top_of_a_head_whose_brain_is_noise_fails(labelled):
    scan, brain = labelled
    values = np.where(
        brain, np.random.default_rng(0).uniform(0, 2, scan.shape) * scan.data[brain].mean(), scan.data
    )
    middle = int(ndimage.center_of_mass(brain)[1])
    with pytest.raises(MethodFailedError, match="shows a head"):
        find_head(Image(values[:, middle:], scan.affine))


@pytest.mark.parametrize("factors", [(0.5, 0.5, 0.5), (0.7, 0.7, 0.7), (2, 2, 2), (1, 2, 1), (1, 0.5, 1)])
def test_a_head_with_a_wrong_voxel_size_fails(labelled, factors):
    scan = labelled[0]
    with pytest.raises(MethodFailedError, match="voxel size"):
        find_head(Image(scan.data, scan.affine * [*factors, 1]))


@pytest.mark.parametrize(("name", "slices"), [("brain1", slice(18)), ("brain2", slice(15))])
def test_an_enhanced_head_that_is_cut_short_has_the_same_brain(data, name, slices):
    scan = vl.read_image(data / f"nrrd/{name}_image.nrrd")
    part = find_head(Image(scan.data[..., slices], scan.affine))
    assert dice(part.brain, find_head(scan).brain[..., slices]) > 0.95


def test_the_outline_on_t2_does_not_cross_the_skull(data):
    t1, t2 = (
        vl.read_image(data / f"heads/clinical/patient01/study1_{name}.nii.gz") for name in ("T1W", "T2W")
    )
    beyond = ndimage.distance_transform_edt(~find_head(t1).brain, sampling=t1.spacing) > 4
    on_t2 = resample(t2.with_data(find_head(t2).brain), t1, interpolation="nearest").data
    assert np.count_nonzero(on_t2 & beyond) * t1.voxel_size < 5000  # mm³

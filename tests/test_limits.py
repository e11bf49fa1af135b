"""Jobs refuse what would not fit in memory or would take hours, and large images get small reports."""

from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pandas as pd
import psutil
import pytest

import voxlearn as vl
from voxlearn.images.transform import Deformation, Transform
from voxlearn.preprocess import ComBat
from voxlearn.report.thumbnail import thinned
from voxlearn.report.viewer import view_labels
from voxlearn.survival import CoxPH, follow_up

pytestmark = pytest.mark.filterwarnings("ignore::voxlearn.VoxlearnWarning")


@pytest.fixture
def leave_free(monkeypatch):
    """Make the machine seem to have only so many bytes free."""

    def leave(size):
        monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=int(size)))

    return leave


def empty_grid(*shape):
    """An image that takes no memory."""
    return vl.Image(np.broadcast_to(np.uint8(0), shape), np.eye(4))


def corners(side):
    """Two labelled voxels, whose box is the whole volume."""
    labels = np.zeros((side,) * 3, np.uint8)
    labels[0, 0, 0] = labels[-1, -1, -1] = 1
    return vl.Image(labels, np.eye(4))


@pytest.mark.parametrize(
    ("work", "purpose"),
    [
        (lambda image: vl.refine(image), "Refining"),
        (lambda image: vl.compare(image, image, objects=True), "Matching the objects"),
        (lambda image: vl.register(image, image), "Registering"),
        (lambda image: vl.extract_features(image, image, ring=5), "The ring round region 1"),
        (lambda image: vl.extract_features(image, image, params={"setting": {}}), "Measuring a region"),
        (
            lambda image: vl.extract_features(image, image, params={"setting": {"normalize": True}}),
            "Normalising",
        ),
        (lambda image: vl.filter_image(image, "wavelet"), "The response"),
    ],
)
def test_a_job_that_would_not_fit_is_refused(leave_free, work, purpose):
    leave_free(5e7)
    with pytest.raises(vl.LimitError, match=f"{purpose}.* GB of memory"):
        work(corners(210))


def test_splitting_needs_more_than_tidying(leave_free):
    leave_free(9e7)
    assert vl.refine(corners(160)).count == 2
    with pytest.raises(vl.LimitError, match="Refining"):
        vl.refine(corners(160), split=True)


def test_a_huge_grid_is_refused_for_an_image_and_for_a_field(leave_free, tmp_path):
    huge = empty_grid(400, 400, 500)
    leave_free(5e7)
    with pytest.raises(vl.LimitError, match="Resampling"):
        vl.warp(corners(8), Transform((np.eye(4),), huge))
    field = Deformation(np.zeros((3, 2, 2, 2), np.float32), np.eye(4))
    with pytest.raises(vl.LimitError, match="The displacement field"):
        vl.write_transform(Transform((field,), huge), tmp_path / "field.nii")
    assert not list(tmp_path.iterdir())


def test_a_field_is_checked_before_it_is_read(leave_free, tmp_path):
    header = nib.Nifti1Header()
    header.set_data_shape((200, 200, 200, 1, 3))
    header.set_intent("vector")
    path = tmp_path / "field.nii"
    with path.open("wb") as file:
        header.write_to(file)
    with pytest.raises(vl.FileFormatError, match="cut short"):
        vl.read_transform(path)
    with path.open("ab") as file:
        file.truncate(10**8)
    leave_free(1e8)
    with pytest.raises(vl.LimitError, match=r"Reading field\.nii"):
        vl.read_transform(path)


def test_atlases_are_refused_before_any_is_read(leave_free, tmp_path):
    for name in ("image.nii", "labels.nii"):
        (tmp_path / name).write_bytes(b"never read")
    atlases = pd.DataFrame({name: [str(tmp_path / f"{name}.nii")] for name in ("image", "labels")})
    leave_free(5e7)
    with pytest.raises(vl.LimitError, match="Registering an atlas"):
        vl.segment(corners(120), atlases=atlases)


def test_probabilities_of_many_classes_are_refused_but_the_labels_are_kept(leave_free):
    result = vl.segment(
        np.arange(360_000.0).reshape(600, 600), method="threshold", thresholds=[*range(1, 50)]
    )
    leave_free(5e7)
    with pytest.raises(vl.LimitError, match="probability map of 50 classes"):
        _ = result.probabilities
    assert result.labels.data.max() == 50


def test_a_fine_head_is_refused_once_its_brain_is_known(leave_free, data):
    head = vl.read_image(data / "brain/ms_patient26/T1.nii.gz")
    leave_free(1e8)
    with pytest.raises(vl.LimitError, match="Finding the tissues of"):
        vl.segment(head)


@pytest.mark.parametrize("step", [{"fill_holes": True}, {"grow": -1}, {"split": True}])
def test_a_scan_given_as_labels_is_not_refined_label_by_label(step):
    scan = np.random.default_rng(0).integers(0, 4000, (600, 600)).astype(np.uint16)
    with pytest.raises(vl.LimitError, match="3,999 labels are each scattered"):
        vl.refine(scan, **step)


def test_thousands_of_numbered_objects_are_compared_as_objects():
    numbered = np.arange(1, 4901).reshape(70, 70)
    with pytest.raises(vl.LimitError, match="objects=True"):
        vl.compare(numbered, numbered)
    assert vl.compare(numbered, numbered, objects=True).summary()["objects"]["found"] == 4900


def test_what_compares_all_pairs_of_columns_has_a_widest_table():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 50_001))).add_prefix("f")
    halves = np.arange(12) % 2
    with pytest.raises(vl.LimitError, match="Use CoxNet"):
        CoxPH(alpha=1).fit(table.to_numpy(), follow_up(halves, np.arange(12)))
    with pytest.raises(vl.LimitError, match="Use the parametric priors"):
        ComBat(site="hospital", parametric=False).fit(table.assign(hospital=halves))
    with pytest.raises(vl.LimitError, match="there are 50,001"):
        vl.train(table.assign(ill=halves), target="ill", max_correlation=0.9)


@pytest.mark.parametrize("shape", [(9000, 4000), (512, 512, 800), (2000, 2000, 3)])
def test_a_thinned_image_is_small_and_covers_the_same_place(shape):
    image = empty_grid(*shape)
    small = thinned(image)
    assert max(small.shape) <= 900
    assert small.data.size <= 2**24
    assert np.allclose(np.multiply(small.shape, small.spacing), shape, atol=max(small.spacing))


def test_a_slide_is_shown_in_its_proportions():
    slide = empty_grid(20_000, 5000)
    (plane,) = view_labels(slide, slide, {}).planes
    assert plane.aspect == pytest.approx(4, rel=0.01)

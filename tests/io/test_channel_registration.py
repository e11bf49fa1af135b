import numpy as np
import pytest
from scipy import ndimage

import voxlearn as vl
from voxlearn.images.image import Image, Provenance, Space
from voxlearn.images.interop import LPS_TO_RAS
from voxlearn.images.resampling import resample
from voxlearn.io.reading import Reading
from voxlearn.runtime.errors import VoxlearnWarning

ALIGN = Reading(align=True)


def phantom(seed=0):
    noise = np.random.default_rng(seed).normal(size=(50, 56, 50))
    return Image(ndimage.gaussian_filter(noise, 2), np.diag([3, 3, 3, 1]))


def test_a_channel_that_moved_on_the_same_grid_is_put_back():
    first = phantom()
    channel = ALIGN.scan([first, first.with_data(np.roll(-first.data, 2, axis=1))])[1]
    assert channel.provenance.alignment.moved == pytest.approx(6, abs=0.1)
    np.testing.assert_allclose(channel.data[:, :-3], -first.data[:, :-3], atol=0.05 * first.data.std())


def test_a_channel_that_did_not_move_is_not_interpolated():
    first = phantom()
    assert np.array_equal(ALIGN.scan([first, first.with_data(-first.data)])[1].data, -first.data)


def test_an_unrelated_channel_is_placed_by_its_header():
    with pytest.warns(VoxlearnWarning, match="could not be registered"):
        channel = ALIGN.scan([phantom(), phantom(1)])[1]
    assert np.array_equal(channel.data, phantom(1).data)


def test_masks_are_not_registered():
    first = phantom()
    moved = np.roll(first.data, 2, axis=1)
    assert np.array_equal(ALIGN.labels(first.with_data(moved > 0), first).data, moved > 0)
    assert np.array_equal(ALIGN.scan([first, first.with_data(moved > 0)])[1].data, moved > 0)


@pytest.mark.parametrize(("mm", "frame", "registered"), [(9, "1", True), (1, "1", False), (1, "2", True)])
def test_pet_is_registered_if_it_plainly_moved_or_has_another_frame(mm, frame, registered):
    first = phantom()
    first = first.moved(first.affine, space=Space(frame_of_reference="1"))
    affine = first.affine.copy()
    affine[0, 3] = mm
    pet = Image(
        -first.data, affine, provenance=Provenance(modality="PT"), space=Space(frame_of_reference=frame)
    )
    moved = ALIGN.scan([first, pet])[1].provenance.alignment.moved
    assert moved == (pytest.approx(mm, abs=0.1) if registered else None)


def test_a_clinical_channel_lands_where_the_authors_put_it(data):
    folder = data / "heads/clinical/patient12"
    flair, t1 = (vl.read_image(folder / f"study1_{name}.nii.gz") for name in ("FLAIR", "T1W"))
    lines = (folder / "study1_T1W_intrastudy_to_FLAIR.txt").read_text().splitlines()
    parameters, centre = (np.array(line.split()[1:], float) for line in lines if "Parameters" in line)
    matrix = np.eye(4)
    matrix[:3, :3] = parameters[:9].reshape(3, 3)
    matrix[:3, 3] = parameters[9:] + centre - matrix[:3, :3] @ centre
    theirs = resample(t1, flair, LPS_TO_RAS @ matrix @ LPS_TO_RAS).data
    ours = ALIGN.scan([flair, t1])[1]
    assert 2 < ours.provenance.alignment.moved < 3.5
    assert np.nanmean(abs(ours.data - theirs)) < np.nanmean(abs(resample(t1, flair).data - theirs)) / 3


@pytest.mark.filterwarnings("error")
def test_a_pet_unlike_the_ct_of_its_own_scanner_needs_no_warning():
    space = Space(frame_of_reference="1")
    ct = Image(phantom().data, phantom().affine, space=space)
    pet = Image(phantom(1).data, ct.affine, provenance=Provenance(modality="PT"), space=space)
    assert np.array_equal(ALIGN.scan([ct, pet])[1].data, pet.data)

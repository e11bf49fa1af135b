import pickle

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk

import voxlearn as vl
from voxlearn.io.reading import Reading

VALUES = np.random.default_rng(0).uniform(1, 9, (6, 7, 6))
INSIDE = VALUES > 5


def test_an_image_acts_as_its_array():
    numbers = VALUES.astype(int)
    labels, scan = vl.Image(numbers.copy(), np.eye(4)), vl.Image(VALUES, np.eye(4))
    for habit in (
        lambda x: x == 2,
        lambda x: x != 2,
        lambda x: (x > 2) & (x <= 4),
        lambda x: VALUES * x - 1,
        lambda x: x[:, :, 3],
        lambda x: x.astype(float).mean() + x.max() + np.sum(x),
        lambda x: np.isin(x, [1, 2]),
    ):
        assert type(habit(labels)) is type(habit(numbers))
        np.testing.assert_array_equal(habit(labels), habit(numbers))
    np.testing.assert_array_equal(scan[labels == 2], VALUES[numbers == 2])
    assert (pickle.loads(pickle.dumps(labels)) == labels).all()
    assert labels not in (None, "none")
    with pytest.raises(vl.GeometryError, match="different grids"):
        scan * labels.moved(np.diag([-1, 1, 1, 1]))


def test_a_masked_array_keeps_its_mask():
    hidden = np.ma.array(VALUES.astype(np.int16), mask=~INSIDE)
    np.testing.assert_array_equal(Reading().voxels(VALUES, hidden).inside, INSIDE)
    with pytest.warns(vl.VoxlearnWarning, match="left out"):
        np.testing.assert_array_equal(Reading().voxels(hidden).inside, INSIDE)


def test_batch_axes_are_dropped_and_slices_are_not_channels(tmp_path):
    for batch in (VALUES[None], VALUES[None, None]):
        np.testing.assert_array_equal(Reading().voxels(batch, INSIDE[None]).inside, INSIDE)
    with pytest.raises(vl.InputError, match="channels first"):
        Reading().scan(np.stack([VALUES, VALUES]))
    with pytest.raises(vl.InputError, match=r"np\.stack"):
        Reading().scan(list(VALUES))
    assert len(Reading().scan(list(VALUES[:2]))) == 2
    files = [tmp_path / f"slice{index}.npy" for index in range(12)]
    for file in files:
        np.save(file, VALUES[0])
    with pytest.raises(vl.InputError, match="look like slices"):
        Reading().scan(files)


@pytest.mark.parametrize("part", [np.s_[:], np.s_[:5], np.s_[0, :6]])
def test_a_bare_array_follows_the_object_that_it_came_with(part):
    values, inside = VALUES[part], INSIDE[part]
    scan, mask = sitk.GetImageFromArray(values), sitk.GetImageFromArray(inside.astype(np.uint8))
    pairs = [(scan, inside), (values, mask), (nib.Nifti1Image(values, np.eye(4)), inside)]
    for pair in [*pairs, (vl.Image.from_simpleitk(scan), inside.T)]:
        assert sorted(Reading().voxels(*pair).values[0]) == sorted(values[inside])


def test_our_own_array_beside_simpleitk_is_used_as_it_is_or_refused():
    assert Reading().voxels(sitk.GetImageFromArray(VALUES[:5]), INSIDE[:5].T).values.min() > 5
    with pytest.raises(vl.GeometryError, match="both as z, y, x and as x, y, z"):
        Reading().voxels(sitk.GetImageFromArray(VALUES), INSIDE.T)

import numpy as np
import pytest

import voxlearn as vl
from voxlearn.examples.demo_head import demo_head


def assert_as_teach_and_segment(live, scan, marks, mask=None, **options):
    taught, fresh = live.teach(marks.copy()), vl.teach(scan, marks, mask, **options)
    assert taught.model.recipe == fresh.model.recipe
    assert taught.table.equals(fresh.table)
    assert set(taught.notes) == set(fresh.notes)
    expected, whole = vl.segment(scan, mask, model=fresh.model), live.segment(taught.model)
    assert np.array_equal(whole.labels.data, expected.labels.data)
    assert whole.table.equals(expected.table)
    for axis, length in enumerate(marks.shape):
        for index in (0, length // 2):
            part = [slice(None)] * marks.ndim
            part[axis] = slice(index, index + 1)
            labels, uncertainty = live.preview(taught.model, part)
            assert np.array_equal(labels, expected.labels.data[tuple(part)])
            assert np.array_equal(uncertainty, expected.uncertainty.data[tuple(part)])
    return taught.model


@pytest.mark.parametrize("options", [{}, {"classifier": "bayes"}, {"position": True, "trees": 10}])
def test_each_round_of_painting_and_erasing_gives_what_teach_would(phantom, options):
    scan, truth = phantom
    scan = scan.moved(scan.affine[[1, 2, 0, 3]] * [1, -1, 1, 1])
    mask = truth.data > 0
    live, marks = vl.LiveTeaching(scan, mask, **options), np.zeros_like(truth.data)
    for painted, erased in [(np.s_[:, ::8, 18], np.s_[:0]), (np.s_[20, :, ::9], np.s_[:, 24])]:
        marks[painted] = truth.data[painted]
        marks[erased] = 0
        assert_as_teach_and_segment(live, scan, marks, mask, **options)


def test_a_class_on_the_padding_brings_the_padding_back(phantom):
    scan, truth = phantom
    live, marks = vl.LiveTeaching(scan), np.zeros_like(truth.data)
    marks[:, ::8, 18] = truth.data[:, ::8, 18]
    first = assert_as_teach_and_segment(live, scan, marks)
    marks[0, :20, 0] = 9
    second = assert_as_teach_and_segment(live, scan, marks)
    assert (first.recipe.region, second.recipe.region) == ("padding", "all")
    assert 9 not in live.segment(first).labels.data


def test_a_colour_picture():
    rng, marks = np.random.default_rng(0), np.zeros((40, 50), np.uint8)
    pixels = rng.integers(0, 100, (40, 50, 3), np.uint8)
    pixels[20:, :, 1] += 80
    picture = vl.Image(pixels, multichannel=True)
    marks[[3, 12]], marks[[27, 36]] = 1, 2
    assert_as_teach_and_segment(vl.LiveTeaching(picture), picture, marks)


def test_a_head_is_prepared_as_teach_prepares_it():
    scan, truth = (
        vl.Image(image.data[::3, ::3, ::3], image.affine @ np.diag([3, 3, 3, 1])) for image in demo_head()
    )
    marks = np.zeros_like(truth.data)
    marks[15:50, 20:60:6, 30] = truth.data[15:50, 20:60:6, 30]
    assert assert_as_teach_and_segment(vl.LiveTeaching(scan), scan, marks).recipe.atlas


def test_a_part_must_be_a_box(phantom):
    scan, truth = phantom
    live = vl.LiveTeaching(scan, trees=5)
    model = live.teach(truth).model
    for part in (np.s_[:, :], np.s_[::2, :, :], np.s_[:, :, 3]):
        with pytest.raises(vl.InputError, match="a slice without a step for each of 3 axes"):
            live.preview(model, part)

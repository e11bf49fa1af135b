import pickle
import tracemalloc
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

import voxlearn as vl
from voxlearn.images.image import Provenance
from voxlearn.images.voxels import Voxels, select_voxels
from voxlearn.metrics import dice
from voxlearn.segmentation.teaching.classifiers import GAP, Pool
from voxlearn.segmentation.teaching.marks import Examples
from voxlearn.segmentation.voxel_features import Survey, VoxelFeatures
from voxlearn.segmentation.voxel_model import Labeller


def dots(truth, count=1200):
    marks = np.zeros(truth.shape, truth.data.dtype)
    chosen = np.random.default_rng(0).choice(np.flatnonzero(truth.data), count, replace=False)
    marks.flat[chosen] = truth.data.flat[chosen]
    return truth.with_data(marks)


def worst_dice(truth, labels):
    return min(dice(truth, labels, label) for label in (1, 2, 3))


def halves(shape=(60, 60)):
    """A noisy picture that is brighter below, and three strokes in each half."""
    picture = np.random.default_rng(0).normal(10, 3, shape) + 20 * (np.arange(shape[0]) >= 30)[:, None]
    marks = np.zeros(shape, np.uint8)
    marks[[4, 15, 27], 5:55], marks[[32, 44, 55], 5:55] = 1, 2
    return picture, marks


@pytest.fixture(scope="module")
def taught(phantom):
    scan, truth = phantom
    return vl.teach(scan, dots(truth), truth, trees=20)


@pytest.mark.parametrize("classifier", ["forest", "bayes"])
def test_it_beats_the_best_thresholds_and_states_its_accuracy_truly(phantom, classifier):
    scan, truth = phantom
    result = vl.teach(scan, dots(truth, 400), classifier=classifier)
    found = vl.segment(scan, model=result.model)
    cut = vl.segment(scan, method="threshold", thresholds=[70, 117.5]).labels
    assert dice(truth, found.labels, 3) >= dice(truth, cut, 3) - 0.01
    assert worst_dice(truth, found.labels) > 0.95
    assert result.mean_dice == pytest.approx(
        np.mean([dice(truth, found.labels, n) for n in (1, 2, 3)]), abs=0.03
    )
    np.testing.assert_allclose(found.probabilities.data.sum(-1), truth.data > 0, atol=1e-5)


def test_label_values_and_names_are_kept(tmp_path):
    picture, marks = halves()
    painted = vl.Image(
        np.array([0, 700, 3])[marks], provenance=Provenance(label_names={700: "dark", 3: "bright"})
    )
    vl.teach(picture, painted).model.save(tmp_path / "m.vxl")
    found = vl.segment(picture, model=tmp_path / "m.vxl")
    assert (found.labels.data[10, 10], found.labels.data[50, 10]) == (700, 3)
    assert found.labels.provenance.label_names == {3: "bright", 700: "dark"}
    assert found.table[["label", "name"]].to_numpy().tolist() == [[3, "bright"], [700, "dark"]]
    assert found.probabilities.data[10, 10].argmax() == 1
    assert found.uncertainty.data[29:31].mean() > 3 * found.uncertainty.data[10:20].mean()


@pytest.mark.parametrize(("gain", "offset"), [(1e-9, 0), (1e9, 0), (3, -1000)])
def test_another_range_of_values_gets_the_same_labels(phantom, taught, gain, offset):
    scan, truth = phantom
    other = scan.with_data(scan.data.astype(float) * gain + offset)
    np.testing.assert_array_equal(vl.segment(other, truth, model=taught).labels, taught.segmentation.labels)


@pytest.mark.parametrize("outside", [1e6, np.nan])
def test_values_outside_the_mask_do_not_matter(phantom, taught, outside):
    scan, truth = phantom
    found = vl.segment(scan.with_data(np.where(truth.data, scan.data, outside)), truth, model=taught)
    np.testing.assert_array_equal(found.probabilities, taught.segmentation.probabilities)


def test_the_order_of_the_stored_axes_does_not_matter(phantom, tmp_path):
    def restored(image):
        steps = np.array([[0, 1, 0, 0], [0, 0, -1, image.shape[1] - 1], [1, 0, 0, 0], [0, 0, 0, 1]])
        return vl.Image(image.data.transpose(2, 0, 1)[:, :, ::-1], image.affine @ steps)

    scan, truth = phantom
    first, second = (vl.teach(image, dots(truth), trees=5, position=True) for image in (scan, restored(scan)))
    np.testing.assert_array_equal(first.model.classifier.thresholds, second.model.classifier.thresholds)
    np.testing.assert_array_equal(restored(first.segmentation.labels), second.segmentation.labels)


def test_any_number_of_threads_gives_the_same_file(phantom, tmp_path):
    for threads in (1, 4):
        with vl.use_threads(threads):
            vl.teach(phantom[0], dots(phantom[1]), trees=10).model.save(tmp_path / f"{threads}.vxl")
    assert (tmp_path / "1.vxl").read_bytes() == (tmp_path / "4.vxl").read_bytes()


def test_a_bias_field_is_removed(phantom, taught):
    scan, truth = phantom
    biased = scan.with_data(scan.data * np.linspace(0.7, 1.3, scan.shape[0])[:, None, None])
    assert worst_dice(truth, vl.segment(biased, truth, model=taught).labels) > 0.95


def test_smoothing_removes_specks(phantom, taught):
    plain, smooth = (vl.segment(*phantom, model=taught, smoothing=s).labels.data for s in (0, 2))
    assert ndimage.label(smooth == 3)[1] < ndimage.label(plain == 3)[1]
    assert worst_dice(phantom[1], smooth) > 0.95


@pytest.mark.parametrize("smoothing", [0, 1])
def test_overlapping_parts_get_the_labels_of_the_whole(phantom, cases, smoothing):
    bias = np.linspace(0.7, 1.3, phantom[0].shape[0])[:, None, None]
    scan = vl.Image(phantom[0].data * bias, np.diag([-1, 1, 1.5, 1]))
    model = vl.teach(cases.drop(columns="patient"), scales=[1, 2], trees=5).model
    voxels = select_voxels(scan)
    labeller = pickle.loads(pickle.dumps(Labeller(model, Survey.of(voxels, model.recipe), smoothing)))
    assert labeller.survey.gains is not None

    whole = vl.segment(scan, model=model, smoothing=smoothing).labels.data
    for core in product(*([slice(0, n // 2), slice(n // 2, n)] for n in scan.shape)):
        bounds = zip(core, labeller.margin, scan.shape, strict=True)
        part = tuple(slice(max(s.start - margin, 0), min(s.stop + margin, n)) for s, margin, n in bounds)
        piece = Voxels([vl.Image(scan.data[part], scan.affine)], np.asfortranarray(voxels.inside[part]))
        found = np.zeros_like(whole)
        found[part] = piece.to_image(model.labels[labeller.classify(piece, part=part).labels]).data
        np.testing.assert_array_equal(found[core], whole[core])


def test_strokes_on_noise_score_no_better_than_chance():
    """A split by voxel scores nearly 1 here, since a stroke's neighbours share its smooth noise."""
    rng = np.random.default_rng(0)
    marks = np.zeros((200, 200), np.uint8)
    for index, (row, column) in enumerate(rng.permutation(list(product(range(5, 200, 20), repeat=2)))):
        marks[row : row + 3, column : column + 6] = 1 + index % 2
    result = vl.teach(ndimage.gaussian_filter(rng.normal(size=marks.shape), 4), marks)
    assert result.held_out == "strokes"
    assert result.mean_dice < 0.62


def test_no_scored_voxel_lies_near_a_training_voxel():
    places = np.random.default_rng(0).integers(0, 30, (300, 3))
    labels, pieces = np.arange(300, dtype=np.int32) % 2, np.arange(300) // 3
    pool = Pool.of(
        [Examples(np.zeros((1, 300)), labels, np.ones(300), places, pieces, False, {}, {}, None)], [""], 0
    )
    distances = np.linalg.norm(places[:, None] - places, axis=2)
    nearest = np.where(pool.folds[:, None] != pool.folds, distances, np.inf).min(1)
    np.testing.assert_array_equal(pool.scored, nearest > GAP)
    assert (np.ptp(pool.folds.reshape(-1, 3), axis=1) == 0).all()


def test_one_stroke_of_each_class_teaches_but_gives_no_score():
    picture, marks = halves()
    marks[[4, 27, 32, 55]] = 0
    with pytest.warns(vl.VoxlearnWarning, match="accuracy is unknown"):
        result = vl.teach(picture, marks)
    assert result.held_out is None
    assert result.table["dice"].isna().all()
    assert (result.segmentation.labels.data[:26] == 1).mean() > 0.95


def test_a_full_outline_teaches_with_the_rest_as_background(phantom):
    scan, truth = phantom
    outline = truth.with_data((truth.data == 1) * np.uint8(5))
    with pytest.raises(vl.InputError, match="`background=True`"):
        vl.teach(scan, outline)
    result = vl.teach(scan, outline, background=True, trees=5)
    assert result.held_out == "blocks"
    assert result.model.labels.tolist() == [0, 5]
    assert dice(outline, result.segmentation.labels, 5) > 0.98


def test_padding_that_is_marked_as_a_class_is_kept(phantom):
    scan, truth = phantom
    everything = truth.with_data(np.where(truth.data, truth.data, 9))
    model = vl.teach(scan, dots(everything), trees=10).model
    found = vl.segment(scan, model=model).labels.data
    assert dice(everything, found, 9) > 0.99
    np.testing.assert_array_equal(vl.segment(scan, truth, model=model).labels, found * (truth.data > 0))


def test_ct_keeps_its_own_units_whatever_the_field_of_view():
    tissues = np.repeat([-1000, -100, 40, 700], 20)[:, None] + np.random.default_rng(0).normal(0, 9, (80, 40))
    marks = np.zeros(tissues.shape, np.uint8)
    marks[1::6, ::8] = np.repeat([1, 2, 3, 4], 20)[1::6, None]
    model = vl.teach(tissues, marks).model
    assert (vl.segment(tissues[20:60], model=model).labels.data[[10, 30], 20] == [2, 3]).all()


@pytest.mark.parametrize("gain", [1e-9, 2000, 1e9])
def test_calibrated_values_may_be_of_any_size(gain):
    picture, marks = halves()
    result = vl.teach(picture * gain, marks, normalise=False, trees=5)
    assert (result.segmentation.labels.data[[10, 50]] == [[1], [2]]).all()
    with pytest.warns(vl.VoxlearnWarning, match="histogram is unlike"):
        assert (vl.segment((picture + 30) * gain, model=result).labels.data == 2).mean() > 0.95


def test_grey_and_colour_pictures_can_be_mixed():
    picture, marks = halves()
    colour = vl.Image(np.dstack([picture] * 3), multichannel=True, provenance=Provenance(colour=True))
    for teacher, pupil in ((picture, colour), (colour, picture)):
        result = vl.teach(teacher, marks, trees=5)
        np.testing.assert_array_equal(vl.segment(pupil, model=result).labels, result.segmentation.labels)


@pytest.fixture
def cases(phantom, tmp_path):
    """Four mirror images of the phantom in different ranges, of two patients."""
    scan, truth = phantom
    for number, axes in enumerate([(), (0,), (1,), (2,)]):
        vl.write_image(scan.with_data(np.flip(scan.data, axes) * 4**number), tmp_path / f"s{number}.nii")
        vl.write_image(truth.with_data(np.flip(truth.data, axes)), tmp_path / f"l{number}.nii")
    files = {
        column: [str(tmp_path / f"{letter}{n}.nii") for n in range(4)]
        for column, letter in [("image", "s"), ("labels", "l")]
    }
    return pd.DataFrame({**files, "patient": list("abab")})


def test_a_case_list_holds_out_whole_patients(cases, phantom):
    for path in cases["labels"][1::2]:  # the second patient's classes are numbered the other way round
        image = vl.read_image(path)
        vl.write_image(image.with_data(np.array([0, 3, 2, 1], np.uint8)[image.data]), path)
    result = vl.teach(cases, classifier="bayes")
    assert result.held_out == "patients"
    assert result.table["dice"][[0, 2]].max() < 0.05


def test_a_case_list_uses_position_and_outlives_a_bad_case(cases, phantom):
    cases.loc[0, "image"] += ".missing.nii"
    with pytest.warns(vl.VoxlearnWarning, match="left out"):
        result = vl.teach(cases.drop(columns="patient"), trees=5)
    assert (len(result.failures), len(result.cases), result.held_out) == (1, 3, "scans")
    assert result.settings["position"]
    assert result.mean_dice > 0.96
    assert worst_dice(phantom[1], vl.segment(phantom[0], model=result).labels) > 0.96


def test_the_features_across_subjects_follow_their_definitions(cases, phantom):
    scan = phantom[0].with_data(phantom[0].data * np.linspace(0.7, 1.3, phantom[0].shape[0])[:, None, None])
    voxels, recipe = select_voxels(scan), vl.teach(cases, trees=5).model.recipe
    survey = Survey.of(voxels, recipe)
    inside = survey.axes.turn(voxels.inside)
    rows = VoxelFeatures(voxels, survey, recipe).at(np.argwhere(inside))
    found = {feature.name: row for feature, row in zip(recipe.features, rows, strict=True)}

    contrast = (found["mean at 1 mm"] - found["mean at 4 mm"]) / found["spread at 4 mm"]
    np.testing.assert_allclose(found["contrast at 4 mm"], contrast, atol=1e-6)
    weight, total = (
        survey.axes.turn(ndimage.gaussian_filter(values, (1, 1, 1 / 1.5), mode="constant"))[inside]
        for values in (1.0 * voxels.inside, scan.data)
    )
    as_scanned = (total / weight - survey.origins) / survey.units
    assert np.abs(found["local mean with its bias"] - as_scanned).mean() < 0.005
    assert np.abs(found["mean at 1 mm"] - as_scanned).mean() > 0.05


def test_many_channels_are_described_in_bounded_memory():
    picture, marks = halves()
    model = vl.teach([vl.Image(picture)] * 100, marks, trees=5).model
    with vl.use_threads(1):
        tracemalloc.start()
        found = vl.segment([vl.Image(np.tile(picture, (1, 12)))] * 100, model=model)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < found.voxels.count * len(model.recipe.features) * 4 / 2
    assert (found.labels.data[:26] == 1).mean() > 0.95


def test_a_colour_is_the_same_class_in_every_scan(tmp_path):
    from PIL import Image as Picture

    picture, marks = halves()
    Picture.fromarray(picture.clip(0).astype(np.uint8)).save(tmp_path / "scan.png")
    for name, colour in (("a", [0, 255, 0]), ("b", [0, 0, 255])):
        Picture.fromarray(np.array([[0, 0, 0], [255, 0, 0], colour], np.uint8)[marks]).save(
            tmp_path / f"{name}.png"
        )
    (tmp_path / "cases.csv").write_text("image,labels\nscan.png,a.png\nscan.png,b.png\n")
    with pytest.warns(vl.VoxlearnWarning, match="accuracy"):
        assert vl.teach(tmp_path / "cases.csv").model.labels.tolist() == [1, 2, 3]


def test_outlines_of_1_and_of_255_are_one_class(tmp_path):
    picture, _ = halves()
    for value in (1, 255):
        np.save(tmp_path / f"scan{value}.npy", picture)
        np.save(tmp_path / f"{value}.npy", value * (picture > picture.mean()))
    (tmp_path / "cases.csv").write_text("image,labels\nscan1.npy,1.npy\nscan255.npy,255.npy\n")
    taught = vl.teach(tmp_path / "cases.csv", background=True)
    assert taught.model.labels.tolist() == [0, 1]
    assert taught.mean_dice > 0.95


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": None}, "nothing to learn"),
        ({"labels": np.zeros((60, 60))}, "all 0"),
        ({"labels": np.arange(3600).reshape(60, 60)}, "at most 255"),
        ({"names": ["one"]}, "1 names"),
        ({"scales": [0]}, "positive lengths"),
        ({"scales": "wide"}, "positive lengths"),
        ({"names": "ab"}, "1 names"),
        ({"scales": [1e6]}, "smaller `scales=`"),
        ({"trees": 0}, "trees must"),
        ({"classifier": "svm"}, "forest, bayes"),
    ],
)
def test_bad_lessons_are_refused(options, message):
    picture, marks = halves()
    with pytest.raises(vl.InputError, match=message):
        vl.teach(picture, **{"labels": marks, **options})


def test_a_scan_that_does_not_suit_the_model_is_refused_or_doubted(phantom, taught):
    scan, truth = phantom
    for source, options, message in [
        ([scan, scan], {}, "1 channel"),
        (scan.data[20], {}, "2-D"),
        (scan, {"classes": 3}, "leave `classes=` out"),
        (scan, {"bias": False}, "leave `bias=` out"),
        (vl.Image(scan.data, np.diag([0.01, 0.01, 0.01, 1])), {}, "Check its spacing"),
    ]:
        with pytest.raises(vl.InputError, match=message):
            vl.segment(source, model=taught, **options)
    with pytest.warns(vl.VoxlearnWarning, match="histogram is unlike"):
        vl.segment(scan.with_data(200 - scan.data), truth, model=taught)
    with pytest.warns(vl.VoxlearnWarning, match="pixel size of the image is unknown"):
        vl.segment(scan.data, model=taught)


def test_a_model_of_the_simulated_scan_carries_over_to_brainweb(simulated_brain, data):
    scan, mask, truth = (vl.read_image(simulated_brain / f"{n}.nii.gz") for n in ("t1", "mask", "labels"))
    result = vl.teach(scan, dots(truth, 5000), mask)
    own = [dice(truth, result.segmentation.labels, label) for label in (1, 2, 3)]
    assert (np.array(own) >= [0.935, 0.963, 0.951]).all()
    scan, mask, truth = (data / "brain" / "brainweb" / f"{n}.nii.gz" for n in ("t1", "mask", "labels"))
    assert worst_dice(vl.read_image(truth), vl.segment(scan, mask, model=result).labels) > 0.88


def test_it_finds_the_nuclei_of_a_three_channel_picture(data):
    cells = vl.read_image(data / "microscopy" / "hela-cells.tif")
    nuclei = ndimage.gaussian_filter(cells.data[..., 2].astype(float), 2) > 500
    result = vl.teach(cells, dots(cells.with_data(nuclei + np.uint8(1)), 600), trees=10)
    assert dice(nuclei, result.segmentation.labels.data == 2) > 0.95


@pytest.mark.parametrize(("padding", "region"), [(0, "padding"), (np.nan, "padding"), (None, "all")])
def test_padding_of_any_value_is_recorded_but_a_stray_nan_is_not_padding(padding, region):
    marks = np.repeat([1, 2], 200).reshape(20, 20)
    scan = 50 * marks + np.random.default_rng(0).normal(size=marks.shape)
    scan[5, 5], marks[5, 5] = np.nan, 0
    if padding is not None:
        scan, marks = np.pad(scan, 3, constant_values=padding), np.pad(marks, 3)
    assert vl.teach(scan, marks, classifier="bayes").model.recipe.region == region


def test_a_model_of_masked_scans_refuses_a_whole_one():
    picture, marks = halves()
    inside = np.ones(picture.shape, bool)
    model = vl.teach(picture, marks, inside, trees=5).model
    with pytest.raises(vl.InputError, match="only the inside of a mask"):
        vl.segment(picture, model=model)
    assert (
        vl.segment(picture, "none", model=model).labels == vl.segment(picture, inside, model=model).labels
    ).all()

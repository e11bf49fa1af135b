import numpy as np
import pandas as pd
import pytest
from scipy import ndimage
from scipy.spatial import KDTree

import voxlearn as vl

THICK = np.diag([1, 1, 2.5, 1])


def balls(shape, spacing, *balls):
    """Balls given as a centre and a radius in mm, numbered from 1."""
    places = np.moveaxis(np.indices(shape), 0, -1) * spacing
    labels = np.zeros(shape, np.uint8)
    for number, (centre, radius) in enumerate(balls, 1):
        labels[np.linalg.norm(places - centre, axis=-1) <= radius] = number
    return labels


def f1(found, true):
    return vl.compare(found, true, objects=True).summary()["objects"]["f1"]


@pytest.mark.parametrize("shape", [(40, 50), (12, 14, 16), (30, 30, 1)])
def test_each_step_equals_scipy(shape):
    mask = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=shape), 0.8) > 0.25
    flat = mask.squeeze()
    pieces, count = ndimage.label(flat, np.ones((3,) * flat.ndim))
    sizes = np.bincount(pieces.ravel()) * (np.arange(count + 1) > 0)
    rim = ~ndimage.binary_erosion(np.ones_like(flat))

    def refined(mask, **options):
        return vl.refine(mask, **options).labels.data.squeeze() > 0

    assert vl.refine(mask).count == count
    assert np.array_equal(refined(~mask, fill_holes=True), ndimage.binary_fill_holes(~flat))
    assert np.array_equal(refined(mask, min_size=4), sizes[pieces] >= 4)
    assert np.array_equal(refined(mask, largest=1), pieces == sizes.argmax())
    assert np.array_equal(refined(mask, drop_border=True), flat & ~np.isin(pieces, pieces[rim]))


def test_sizes_distances_and_centroids_are_in_mm():
    affine = THICK @ np.diag([-1, 1, 1, 1])
    affine[:3, 3] = 5, 6, 7
    data = balls((40, 40, 16), (1, 1, 2.5), ((15, 20, 20), 9), ((33, 8, 10), 3))
    image = vl.Image(np.asfortranarray(data), affine)
    assert np.allclose(vl.refine(image).table[["x_mm", "y_mm", "z_mm"]], [[-10, 26, 27], [-28, 14, 17]])
    small = 2.5 * (data == 2).sum()
    assert [vl.refine(image, min_size=size).count for size in (small, small + 1)] == [2, 1]
    places = np.argwhere(data >= 0) * (1, 1, 2.5)

    for grow, source in (3, data == 1), (-3, data != 1):
        near = KDTree(places[source.ravel()]).query(places)[0].reshape(data.shape) <= 3
        expected = near if grow > 0 else ~near
        assert np.array_equal(vl.refine(image, keep=1, grow=grow).labels.data == 1, expected)


def test_labels_keep_their_values_and_are_never_overwritten():
    data = np.zeros((12, 20), np.int32)
    data[1:10, 1:10], data[3:5, 3:5], data[7, 7], data[2, 15:17], data[8, 15] = 70_000, 3, 0, 3, 70_000
    result = vl.refine(data, fill_holes=True, largest=1, grow=1)
    assert result.table["label"].tolist() == [70_000, 3]
    assert result.labels.data[7, 7] == 70_000
    assert (result.labels.data[3:5, 3:5] == 3).all()


def test_the_air_round_a_body_is_dropped_before_holes_are_filled():
    body = balls((60, 60), 1, ((30, 30), 25), ((30, 18), 8), ((30, 42), 8), ((30, 42), 2))
    lungs = vl.refine(np.isin(body, (0, 2, 3)), drop_border=True, fill_holes=True)
    assert np.array_equal(lungs.labels.data > 0, body > 1)


@pytest.mark.parametrize("scale", [0.5, 1, 4])
def test_split_finds_the_size_itself(scale):
    discs = [((20, 20), 12), ((20, 40), 11), ((41, 20), 10), ((60, 60), 7)]
    true = balls((int(80 * scale),) * 2, 1 / scale, *discs)
    mask = true > 0
    mask[-2, 2:20:3] = True
    mask[int(17 * scale), int(18 * scale)] = False
    result = vl.refine(mask, split=True)
    assert f1(result.labels, true) == 1
    assert any("Specks" in note for note in result.notes)
    assert vl.refine(mask, split=True, min_size=0).count == 10


def test_split_parts_balls_across_thick_slices_and_leaves_an_ellipsoid_whole():
    true = balls((50, 30, 24), (1, 1, 2.5), ((15, 15, 20), 10), ((15, 15, 37.5), 10))
    true[balls((50, 30, 24), (1, 1, 1), ((38, 15, 12), 7)) > 0] = 3
    assert f1(vl.refine(vl.Image(true > 0, THICK), split=True).labels, true) == 1


def test_nothing_left_is_an_empty_table(tmp_path):
    with pytest.warns(vl.VoxlearnWarning, match="No object"):
        result = vl.refine(np.zeros((5, 6), np.uint8), split=True, grow=2, fill_holes=True, largest=1)
    assert result.table.empty
    assert "x_mm" in result.table
    vl.write_report(result, tmp_path / "empty.html")


@pytest.mark.parametrize(
    ("options", "message"),
    [({"keep": [7]}, "no label 7"), ({"split": True}, "no background"), ({"largest": 0}, "whole number")],
)
def test_refusals(options, message):
    with pytest.raises(vl.InputError, match=message):
        vl.refine(np.array([[1, 2], [2, 1]]), **options)


def test_a_cohort_from_scans_to_scores(command, tmp_path):
    for name, radius in ("a", 9), ("b", 11):
        true = balls((64, 64), 1, ((20, 20), radius), ((20, 18 + 2 * radius), radius), ((50, 30), 8))
        scan = np.random.default_rng(0).normal(50 + 100 * (true > 0), 4).astype(np.uint8)
        vl.write_image(vl.Image(scan), tmp_path / f"{name}.png")
        vl.write_image(vl.Image(true), tmp_path / f"{name}_true.png")
    (tmp_path / "cases.csv").write_text("image,labels\na.png,a_true.png\nb.png,b_true.png\n")

    command("segment", "cases.csv", "-o", "cut", "--method", "threshold", "--names", "dark", "nuclei")
    assert "area_mm2_nuclei" in pd.read_csv("cut/results.csv")
    both = command("refine", "cut/results.csv", "-o", "both", "--names", "dark", "nuclei", "--json").json[
        "cases"
    ][0]
    assert (both["count_dark"], both["count_nuclei"]) == (1, 2)
    command("refine", "cut/results.csv", "-o", "split", "--keep", 2, "--split", "--table", "split")
    results = pd.read_csv("split/results.csv")
    assert results["count"].tolist() == [3, 3]
    assert results["image"][0].endswith("a.png")
    assert results["area_mm2"][0] == pd.read_csv("split/a_table.csv")["area_mm2"].sum()
    scores = command("compare", "split/results.csv", "--objects", "--json", "--report", "scores.html").json
    assert (scores["objects"]["found"], scores["objects"]["f1"]) == (6, 1)
    one = command("refine", "cut/a.png", "-o", "b2.png", "--objects", "n.png", "--report", "a.html", "--json")
    assert one.json["count"] == vl.read_image("n.png").data.max() == 3


def test_features_of_lesions_have_the_same_centroids():
    affine = np.array([[0, -1, 0, 9], [2, 0, 0, -4], [0, 0, 3, 1], [0, 0, 0, 1]])
    mask = vl.Image(balls((20, 20, 12), 1, ((6, 7, 5), 4), ((15, 14, 8), 2)) > 0, affine)
    scan = mask.with_data(np.random.default_rng(0).normal(100, 9, mask.shape))
    columns = ["x_mm", "y_mm", "z_mm"]
    assert np.allclose(vl.extract_features(scan, mask, split=True)[columns], [[2, 8, 16], [-5, 26, 25]])
    assert np.allclose(vl.refine(mask).table[columns], [[2, 8, 16], [-5, 26, 25]])


def test_real_nuclei_and_lungs(data):
    scores = []
    for path in sorted((data / "microscopy" / "nuclei").glob("????????.png")):
        if np.median(vl.read_image(path).data) < 60:
            labels = vl.segment(path, method="threshold", classes=2).labels
            nuclei = vl.refine(labels, keep=[2], split=True).labels
            scores.append(f1(nuclei, path.with_name(f"{path.stem}_labels.png")))
    assert np.mean(scores) > 0.8
    folder = data / "registration" / "lung"
    air = vl.segment(folder / "fixed.mha", method="threshold", classes=2).labels
    lung = vl.refine(air, keep=[1], fill_holes=True, largest=1).labels
    assert vl.metrics.dice(folder / "fixed_mask.mha", lung) > 0.95

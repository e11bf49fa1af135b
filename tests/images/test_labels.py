import numpy as np
import PIL.Image
import pytest
from scipy import ndimage

import voxlearn as vl
from voxlearn.images.image import Provenance
from voxlearn.images.labels import label_array, mask_array
from voxlearn.images.transform import Transform
from voxlearn.metrics import dice

ROWS, COLUMNS = np.indices((96, 120))
DISC = np.hypot(ROWS - 40, COLUMNS - 45) < 25
BAR = (abs(ROWS - 49.5) < 20) & (abs(COLUMNS - 99.5) < 12)
RED, GREEN, BROWN, WHITE = np.uint8([[255, 0, 0], [0, 255, 0], [128, 64, 0], [255, 255, 255]])


def saved(path, pixels, scale=1, method="NEAREST"):
    picture = PIL.Image.fromarray(np.uint8(pixels))
    picture.resize((int(120 * scale), int(96 * scale)), PIL.Image.Resampling[method]).save(path)
    return vl.read_image(path)


@pytest.mark.parametrize("method", ["BILINEAR", "BICUBIC", "LANCZOS"])
@pytest.mark.parametrize("scale", [0.5, 2, 3.3])
@pytest.mark.parametrize(("paint", "label"), [(255, 255), (RED, 1), (BROWN, None)])
@pytest.mark.parametrize("shape", [DISC, BAR], ids=["disc", "bar"])
def test_a_resized_mask_is_one_region_of_the_same_size(tmp_path, method, scale, paint, label, shape):
    mask = saved(tmp_path / "m.png", np.multiply.outer(shape, paint), scale, method)
    labels = label_array(mask)
    assert np.unique(labels).tolist() == [0, label or 1_128_064_000]
    assert (labels > 0).mean() == pytest.approx(shape.mean(), rel=0.05)
    np.testing.assert_array_equal(mask_array(mask), labels > 0)


@pytest.mark.parametrize("order", [1, 3])
@pytest.mark.parametrize("height", [1, 255])
def test_a_volume_resized_in_floats(order, height):
    volume = np.pad(np.dstack([DISC[::2, ::2]] * 8), 3) * float(height)
    mask = vl.Image(ndimage.zoom(volume, 2, order=order, grid_mode=True, mode="nearest"))
    assert np.unique(label_array(mask)).tolist() == [0, height]
    assert mask_array(mask).mean() == pytest.approx(volume.mean() / height, rel=0.05)


def test_jpeg_even_if_saved_again_as_png(tmp_path):
    jpeg = saved(tmp_path / "m.jpg", 255 * DISC)
    for mask in (jpeg, saved(tmp_path / "m.png", jpeg.data)):
        assert vl.compare(mask, DISC).table["dice"].item() > 0.999
    green = saved(tmp_path / "green.jpg", np.where(DISC[..., None], GREEN, WHITE))
    assert dice(label_array(green) == 2, DISC) > 0.98


@pytest.mark.parametrize("name", ["m.png", "m.jpg"])
@pytest.mark.parametrize("paints", [(255, 100), (RED, GREEN)])
def test_several_smoothed_labels_are_a_mask_but_no_labels(tmp_path, name, paints):
    pixels = np.multiply.outer(DISC, paints[0]) + np.multiply.outer(BAR, paints[1])
    mask = saved(tmp_path / name, pixels, 3.3, "BILINEAR")
    assert mask_array(mask).mean() == pytest.approx((DISC | BAR).mean(), rel=0.05)
    with pytest.raises(vl.InputError, match="nearest neighbour"):
        label_array(mask)


def test_true_labels_up_to_255_are_left_alone():
    rng = np.random.default_rng(0)
    strokes = np.zeros((96, 120), np.uint8)
    strokes[5:89:6, 10:100] = np.linspace(20, 255, 14).astype(np.uint8)[:, None]
    objects = np.kron(rng.permutation(256).reshape(16, 16), np.ones((2, 2), int))
    nested = np.digitize(-np.hypot(ROWS - 40, COLUMNS - 45), [-30, -20, -10]) * 85
    void_border = np.where(ndimage.binary_dilation(DISC | BAR) & ~(DISC | BAR), 255, DISC + 2 * BAR)
    for labels in (strokes, objects, nested, void_border, rng.choice([0, 85, 170, 255], (30, 30))):
        np.testing.assert_array_equal(label_array(vl.Image(labels)), labels)


def test_a_colour_is_the_same_label_in_every_file(tmp_path):
    red, green = (saved(tmp_path / f"{paint[0]}.png", DISC[..., None] * paint) for paint in (RED, GREEN))
    both = saved(tmp_path / "both.png", DISC[..., None] * GREEN + BAR[..., None] * BROWN)
    np.testing.assert_array_equal(label_array(both), 2 * DISC + 1_128_064_000 * BAR)
    assert vl.compare(green, both).table["dice"].tolist() == [1, 0]
    with pytest.warns(vl.VoxlearnWarning, match="pairing"):
        assert vl.compare(red, green).table["dice"].tolist() == [0, 0]
    assert vl.compare(green, DISC).table["dice"].tolist() == [1]


def test_1_and_255_are_one_region_but_1_and_2_are_not():
    for pair in ((DISC, 255 * DISC), (255 * DISC, DISC)):
        assert vl.compare(*pair).table["dice"].tolist() == [1]
        assert dice(*pair, label=1) == 1
    assert dice(DISC, 2 * DISC, label=1) == 0
    assert dice(DISC, 255 * DISC + BAR, label=1) == 0


@pytest.mark.parametrize("greys", [(255, 170, 85), (255, 128, 64), (250, 150, 10)])
def test_a_wall_of_two_thin_layers_is_no_smoothed_edge(greys):
    radius = np.hypot(*np.mgrid[-32:32, -32:32])
    labels = np.select([radius < 12, radius < 13.5, radius < 15], greys).astype(np.uint8)
    np.testing.assert_array_equal(label_array(vl.Image(labels)), labels)
    np.testing.assert_array_equal(mask_array(vl.Image(labels)), labels > 0)


def test_a_mask_whose_slices_were_doubled_is_one_region():
    block = np.pad(np.full((8, 8, 4), 255, np.uint8), 3)
    doubled = ndimage.zoom(block, (1, 1, 2), order=1, grid_mode=True, mode="nearest")
    np.testing.assert_array_equal(label_array(vl.Image(doubled)), block.repeat(2, axis=2))


def with_palette(path, indices, *colours):
    picture = PIL.Image.fromarray(np.uint8(indices).repeat(4, axis=0).repeat(4, axis=1))
    picture.putpalette([0, 0, 0, *np.ravel(colours)])
    picture.save(path)
    return path


def test_palettes_that_differ_are_compared_by_colour(tmp_path):
    red, green = (255, 0, 0), (0, 255, 0)
    first = with_palette(tmp_path / "first.png", [[0, 0, 1, 2]], green, red)
    reordered = with_palette(tmp_path / "reordered.png", [[0, 0, 2, 1]], red, green)
    recoloured = with_palette(tmp_path / "recoloured.png", [[0, 0, 1, 2]], red, green)
    PIL.Image.open(first).convert("RGB").save(tmp_path / "rgb.png")
    indices = np.array(PIL.Image.open(first))
    for same in (reordered, tmp_path / "rgb.png", indices):
        assert vl.compare(first, same).table["dice"].tolist() == [1, 1]
    with pytest.warns(vl.VoxlearnWarning, match="Another pairing"):
        assert vl.compare(first, recoloured).table["dice"].tolist() == [0, 0]


@pytest.mark.parametrize(
    ("second", "labels"),
    [(([[0, 0, 1]], (0, 0, 255)), [2, 3, 3]), (([[0, 0, 2]], (9, 9, 9), (0, 0, 255)), [1, 2, 2])],
)
def test_a_colour_of_a_palette_is_one_label_across_a_case_list(tmp_path, second, labels):
    with_palette(tmp_path / "a.png", [[0, 1, 2]], (0, 255, 0), (0, 0, 255))
    with_palette(tmp_path / "b.png", *second)
    PIL.Image.fromarray(np.arange(48, dtype=np.uint8).reshape(4, 12)).save(tmp_path / "scan.png")
    (tmp_path / "cases.csv").write_text("image,mask\nscan.png,a.png\nscan.png,b.png\n")
    table = vl.extract_features(tmp_path / "cases.csv", families=["stat"])
    assert table["region"].astype(int).tolist() == labels
    vl.run_cohort(vl.refine, tmp_path / "cases.csv", tmp_path / "blue", keep=[labels[-1]])
    kept = [vl.read_image(path).data for path in (tmp_path / "blue").glob("*.png")]
    assert [np.flatnonzero(each[0]).tolist() for each in kept] == [[8, 9, 10, 11]] * 2


@pytest.mark.parametrize("step", [2, 3, 4])
def test_a_coarse_atlas_is_not_taken_for_a_smoothed_mask(data, step):
    atlas = vl.read_image(data / "heads" / "oasis" / "1000_labels.nii.gz").data[::step, ::step, ::step]
    for labels in (atlas, *np.moveaxis(atlas, 2, 0)[atlas.shape[2] // 3 : -atlas.shape[2] // 3]):
        np.testing.assert_array_equal(label_array(vl.Image(labels)), labels)
        np.testing.assert_array_equal(mask_array(vl.Image(labels)), labels > 0)


def indexed(path, indices, palette):
    picture = PIL.Image.fromarray(np.uint8(indices))
    picture.putpalette(np.ravel(palette).tolist())
    picture.save(path)
    return path


@pytest.mark.parametrize("ending", ["png", "bmp", "tif"])
def test_imagej_s_inverting_table_does_not_invert_a_mask(tmp_path, ending):
    path = indexed(tmp_path / f"m.{ending}", 255 * DISC, [[255 - index] * 3 for index in range(256)])
    np.testing.assert_array_equal(label_array(vl.read_image(path)), 255 * DISC)


@pytest.mark.parametrize("ending", ["png", "tif"])
@pytest.mark.parametrize("background", [(0, 0, 0), (255, 255, 255)], ids=["VOC", "QuPath"])
@pytest.mark.parametrize("labels", [DISC, ~DISC, 0 * DISC, 1 + BAR, 2 * DISC, DISC + 2 * BAR])
def test_a_palette_of_classes_numbers_every_tile_alike(tmp_path, ending, background, labels):
    path = indexed(tmp_path / f"m.{ending}", labels, [background, (200, 0, 0), (50, 50, 50)])
    np.testing.assert_array_equal(label_array(vl.read_image(path)), labels)


def test_many_objects_keep_their_numbers_under_a_palette(tmp_path):
    objects = (1 + ROWS // 8 * 15 + COLUMNS // 8) * ((ROWS % 8 > 1) & (COLUMNS % 8 > 1))
    palette = [(0, 0, 0), *np.random.default_rng(0).integers(20, 255, (255, 3))]
    np.testing.assert_array_equal(vl.read_image(indexed(tmp_path / "m.png", objects, palette)).data, objects)


@pytest.mark.parametrize("ending", ["tif", "gif"])
def test_palettes_differ_in_other_formats_too(tmp_path, ending):
    first = indexed(tmp_path / f"a.{ending}", DISC + 2 * BAR, [0 * RED, RED, GREEN])
    second = indexed(tmp_path / f"b.{ending}", 2 * DISC + BAR, [0 * RED, GREEN, RED])
    assert vl.compare(first, second).table["dice"].tolist() == [1, 1]
    saved(tmp_path / "scan.png", ROWS)
    (tmp_path / "cases.csv").write_text(f"image,mask\nscan.png,{first.name}\nscan.png,{second.name}\n")
    table = vl.extract_features(tmp_path / "cases.csv", families=["stat"], region=["1"])
    assert table["stat_mean"].tolist() == [40, 40]


@pytest.mark.parametrize("outside", [2, -1, -1024])
def test_a_mask_without_a_background_is_refused(outside):
    with pytest.raises(vl.InputError, match="no background"):
        vl.segment(ROWS, np.where(DISC, 1, outside), method="threshold")
    assert vl.segment(ROWS, np.ones_like(ROWS), method="threshold").table["voxels"].sum() == ROWS.size


@pytest.mark.parametrize("background", [0, 255])
def test_a_colour_mask_stays_whole_when_it_is_warped(tmp_path, background):
    pixels = np.where((DISC | BAR)[..., None], DISC[..., None] * RED + BAR[..., None] * GREEN, background)
    mask, shift = saved(tmp_path / "m.png", pixels), np.eye(4)
    shift[0, 3] = -3.3
    moved = vl.warp(mask, Transform((shift,), ndim=2), mask).image
    np.testing.assert_array_equal(label_array(moved), np.roll(DISC + 2 * BAR, -3, axis=1))


def test_a_mask_with_a_copy_of_its_scan_s_header_holds_labels():
    ct = vl.Image(ROWS * 10 - 1000, np.eye(4), provenance=Provenance(modality="CT", unit="HU")).to_nibabel()
    mask, shift = type(ct)(np.int16(3 * DISC), ct.affine, ct.header), np.eye(4)
    shift[0, 3] = 0.3
    np.testing.assert_array_equal(vl.warp(mask, Transform((shift,)), ct).image.data, 3 * DISC)


@pytest.mark.parametrize("full", [1000, 4095, 32767])
def test_fractions_stored_as_whole_numbers_are_one_region(full):
    fractions = ndimage.gaussian_filter(DISC * 1.0, 1)
    np.testing.assert_array_equal(
        label_array(vl.Image(np.int16(np.rint(full * fractions)))) > 0, fractions > 0.5
    )


def test_logits_are_not_cut_at_half_their_height():
    logits = 20 * ndimage.gaussian_filter(DISC * 1.0, 1) - 10
    with pytest.raises(vl.InputError, match="no background"):
        vl.segment(ROWS, logits, method="threshold")
    with pytest.raises(vl.InputError, match="not whole numbers"):
        label_array(vl.Image(logits))


def test_a_mask_drawn_on_some_slices_is_not_measured_in_silence():
    mask = np.dstack([DISC * (index % 3 == 1) for index in range(9)])
    with pytest.warns(vl.VoxlearnWarning, match="only 3 of the 7 slices"):
        vl.extract_features(np.dstack([ROWS] * 9), mask, families=["stat"])

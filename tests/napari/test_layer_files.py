import nibabel
import numpy as np
import pytest
from PIL import Image as Picture

import voxlearn as vl


def new_labels(viewer, *selected):
    """As napari's button does."""
    viewer.layers.selection = selected
    viewer.window._qt_viewer.layerButtons.newLabelsButton.click()
    return viewer.layers[-1]


def test_the_manifest_is_sound(window):
    import npe2

    npe2.PluginManifest.from_distribution("voxlearn").validate_imports()


def test_the_patient_s_right_is_drawn_on_the_left_in_true_proportions(user, viewer, scan):
    (layer,) = user.open(scan)
    assert np.allclose(layer.scale, [3, 1, 1])
    assert {str(unit) for unit in layer.units} == {"millimeter"}
    screen = viewer.screenshot(flash=False)[..., 0]
    rows, columns = (np.flatnonzero(screen.any(axis)) for axis in (1, 0))
    left, right = np.array_split(screen[rows[0] : rows[-1], columns[0] : columns[-1]], 2, axis=1)
    assert left.mean() > 2 * right.mean()
    assert np.ptp(rows) / np.ptp(columns) == pytest.approx(36 / 40, abs=0.02)


@pytest.mark.parametrize("ending", [".nii.gz", ".nrrd"])
def test_a_layer_made_in_napari_is_saved_on_the_scan_s_grid(user, viewer, scan, tmp_path, ending):
    layer = new_labels(viewer, *user.open(scan))
    layer.mode, layer.brush_size = "paint", 1
    viewer.dims.set_current_step(0, 2)
    user.drag(layer, 4, (2, 5, 3), (2, 5, 12))
    layer.save(str(tmp_path / f"drawn{ending}"))
    expected = np.zeros((36, 10, 40))
    expected[5, 7, 27:37] = 4
    saved = vl.read_image(tmp_path / f"drawn{ending}")
    assert np.array_equal(saved.data, expected)
    assert np.allclose(saved.affine, nibabel.load(scan).affine, atol=1e-5)


def test_labels_in_another_order_overlay_and_are_corrected_in_place(user, scan, tmp_path):
    source, path = nibabel.load(scan), tmp_path / "mask.nii.gz"
    mask = (source.get_fdata() > 140).astype(np.uint8)
    nibabel.as_closest_canonical(nibabel.Nifti1Image(mask, source.affine)).to_filename(path)
    image, labels = user.open(scan, path)
    assert type(labels).__name__ == "Labels"
    assert np.array_equal(labels.data, image.data > 140)
    assert np.allclose(labels.extent.world, image.extent.world)
    labels.data[0, 0, 0] = mask[0, -1, -1] = 2
    labels.save(str(path))
    assert np.array_equal(nibabel.load(path).get_fdata(), mask)
    assert np.array_equal(nibabel.load(path).affine, source.affine)


def test_nothing_is_saved_over_a_scan(user, viewer, scan, tmp_path):
    before = scan.read_bytes()
    (closed := tmp_path / "closed.nii.gz").write_bytes(before)
    (image,) = user.open(scan)
    labels = new_labels(viewer, image)
    vl.write_image(vl.Image(image.data), store := tmp_path / "other.zarr")
    user.open(store)
    for layer, path in [(labels, scan), (image, scan), (labels, closed), (image, store)]:
        with pytest.raises(vl.OutputError, match="would be lost"):
            layer.save(str(path))
    assert scan.read_bytes() == closed.read_bytes() == before
    viewer.layers.remove(image)
    with pytest.raises(vl.OutputError, match="has been closed"):
        labels.save(str(tmp_path / "lost.nii.gz"))


def test_scans_on_different_grids_overlay_and_a_layer_over_both_keeps_its_place(user, viewer, scan, tmp_path):
    fine = vl.read_image(scan)
    to_fine = [[-2, 0, 0, 35], [0, 1, 0, 4], [0, 0, 2, 10], [0, 0, 0, 1]]
    values = np.roll(fine.data[:3:-2, :, 10::2], -4, axis=1)
    vl.write_image(vl.Image(values, fine.affine @ to_fine), tmp_path / "pet.nii.gz")
    first, second = user.open(scan, tmp_path / "pet.nii.gz")
    place = second.data_to_world((7, 3, 5))
    assert first.data[tuple(first.world_to_data(place).round().astype(int))] == second.data[7, 3, 5]
    both = new_labels(viewer, first, second)
    both.data[tuple(both.world_to_data(place).round().astype(int))] = 1
    both.save(str(tmp_path / "both.nii.gz"))
    marked = vl.align(tmp_path / "both.nii.gz", fine).data > 0
    assert fine.data[marked].tolist() == [second.data[7, 3, 5]]


def test_dicom_with_contours_goes_back_as_a_seg(user, data, tmp_path):
    folder = data / "ibsi" / "ct_phantom"
    ct, tumour = user.open(folder / "dicom", folder / "rtstruct.dcm")
    assert tumour.name == "GTV-1"
    assert ct.data[tumour.data > 0].mean() == pytest.approx(-46.88272)
    tumour.save(str(tmp_path / "seg.dcm"))
    truth = vl.read_image(folder / "mask.nii.gz")
    assert np.array_equal(vl.read_image(tmp_path / "seg.dcm", like=truth).data, truth.data)
    assert np.array_equal(user.open(tmp_path / "seg.dcm")[0].data, tumour.data)


def test_a_colour_picture_and_its_labels_stay_as_stored(user, viewer, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 255, (20, 30, 3), np.uint8)
    Picture.fromarray(pixels).save(tmp_path / "slide.png")
    (picture,) = user.open(tmp_path / "slide.png")
    assert picture.rgb
    assert np.array_equal(picture.data, pixels)
    labels = new_labels(viewer, picture)
    labels.data[2:5, 20:] = 3
    labels.save(str(tmp_path / "mask.png"), plugin="voxlearn")
    assert np.array_equal(Picture.open(tmp_path / "mask.png"), labels.data)


def test_a_long_time_series_is_opened_by_the_panel(user, viewer, tmp_path):
    values = np.random.default_rng(0).random((8, 9, 10, 12), np.float32)
    nibabel.Nifti1Image(values, np.eye(4)).to_filename(path := tmp_path / "bold.nii")
    with pytest.raises(vl.InputError, match="Plugins > voxlearn > Open"):
        user.open(path)
    user.run("Open", file=path, time="11")
    assert np.array_equal(viewer.layers["bold"].data, values[::-1, ::-1, ::-1, 11].T)


def test_other_files_are_left_to_other_readers(window, tmp_path):
    from voxlearn.napari.layer_files import get_reader

    (tmp_path / "points.csv").write_text("x,y\n1,2\n")
    (tmp_path / "IM0001").write_bytes(bytes(128) + b"DICM")
    assert get_reader(str(tmp_path / "points.csv")) is None
    assert get_reader(str(tmp_path / "IM0001"))

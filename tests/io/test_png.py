import csv

import imagecodecs
import nibabel as nib
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import SimpleITK as sitk
import tifffile

import voxlearn as vl
from voxlearn.images.axes import upright
from voxlearn.images.labels import label_array, mask_array
from voxlearn.io.reading import Reading

INSIDE = np.zeros((24, 24), bool)
INSIDE[2:9, 5:20] = True


def painted(inside, outside):
    return PIL.Image.fromarray(np.where(INSIDE[..., None], inside, outside).astype(np.uint8))


def indexed(indices, palette):
    picture = PIL.Image.fromarray(np.uint8(indices))
    picture.putpalette(palette)
    return picture


@pytest.fixture
def photo(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 255, INSIDE.shape, np.uint8)
    PIL.Image.fromarray(pixels).save(tmp_path / "photo.png", dpi=(72, 72))
    return vl.read_image(tmp_path / "photo.png")


@pytest.mark.parametrize(
    ("picture", "ending"),
    [
        (PIL.Image.fromarray(INSIDE), "png"),
        (painted([255] * 4, [0, 0, 0, 255]), "png"),
        (painted([255] * 4, [0, 0, 0, 255]), "tif"),
        (painted([255, 0, 0, 128], [255, 255, 255, 0]), "png"),
        (painted([0, 0, 0, 255], [0, 0, 0, 0]), "png"),
        (painted([255, 255], [255, 0]), "png"),
        (painted([0, 0, 255], [0, 0, 0]), "bmp"),
        (painted([255, 0, 0], [255, 255, 255]), "png"),
        (painted([255] * 3, [0] * 3), "jpg"),
        (indexed(INSIDE, [0, 0, 0, 128, 0, 0]), "png"),
        (indexed(~INSIDE, [128, 0, 0, 0, 0, 0]), "png"),
        (indexed(~INSIDE, [255, 255, 255, 0, 0, 0]), "png"),
    ],
)
def test_a_mask_however_painted_is_one_mask(photo, tmp_path, picture, ending):
    picture.save(path := tmp_path / f"mask.{ending}")
    for source in (path, vl.read_image(path)):
        mask = Reading().labels(source, photo)
        np.testing.assert_array_equal(mask_array(mask), INSIDE)
        np.testing.assert_array_equal(label_array(mask) > 0, INSIDE)
        assert len(np.unique(label_array(mask))) == 2


def test_palette_indices_and_colours_become_labels(tmp_path):
    picture = indexed([[0, 1, 3]], [0, 0, 0, 255, 0, 0, 9, 9, 9, 0, 255, 0])
    picture.save(tmp_path / "palette.png")
    picture.convert("RGB").save(tmp_path / "rgb.png")
    assert label_array(vl.read_image(tmp_path / "palette.png")).tolist() == [[0, 1, 3]]
    assert label_array(vl.read_image(tmp_path / "rgb.png")).tolist() == [[0, 1, 2]]


def test_a_palette_photograph_keeps_its_colours(tmp_path):
    picture = PIL.Image.fromarray(np.random.default_rng(0).integers(0, 255, (30, 20, 3), np.uint8)).quantize()
    picture.save(tmp_path / "x.png")
    np.testing.assert_array_equal(vl.read_image(tmp_path / "x.png").data, picture.convert("RGB"))


@pytest.mark.parametrize("shape", [(5, 7), (5, 7, 3)])
def test_sixteen_bits_are_kept(tmp_path, shape):
    pixels = np.random.default_rng(0).integers(0, 2**16, shape, np.uint16)
    (tmp_path / "x.png").write_bytes(imagecodecs.png_encode(pixels))
    np.testing.assert_array_equal(vl.read_image(tmp_path / "x.png").data, pixels)


def test_a_truncated_colour_picture_is_refused(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 255, (50, 70, 4), np.uint8)
    (tmp_path / "x.png").write_bytes(imagecodecs.png_encode(pixels)[:9000])
    with pytest.raises(vl.FileFormatError, match=r"x\.png"):
        vl.read_image(tmp_path / "x.png")


def test_a_camera_s_rotation_is_applied(tmp_path):
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    PIL.Image.new("L", (8, 16)).save(tmp_path / "x.jpg", exif=exif)
    assert vl.read_image(tmp_path / "x.jpg").shape == (8, 16)


@pytest.mark.parametrize("ending", [".nii.gz", ".nrrd"])
def test_a_mask_drawn_in_itk_fits(photo, tmp_path, ending):
    sitk.WriteImage(sitk.ReadImage(tmp_path / "photo.png") > 128, tmp_path / f"mask{ending}")
    mask = vl.read_image(tmp_path / f"mask{ending}")
    np.testing.assert_array_equal(Reading().labels(mask, photo).data, photo.data > 128)
    np.testing.assert_array_equal(upright(mask)[0], photo.data > 128)
    vl.write_image(mask, tmp_path / "mask.png")
    np.testing.assert_array_equal(PIL.Image.open(tmp_path / "mask.png"), photo.data > 128)


def test_a_mask_that_may_be_transposed_is_refused(photo, tmp_path):
    nib.save(nib.Nifti1Image(np.uint8(INSIDE), np.eye(4)), tmp_path / "mask.nii")
    with pytest.raises(vl.GeometryError, match=r"photo\.png holds no position"):
        Reading().labels(tmp_path / "mask.nii", photo)


def test_masks_without_a_pixel_size_fit_a_tiff_that_has_one(tmp_path):
    tifffile.imwrite(
        tmp_path / "x.tif", np.uint8(INSIDE), imagej=True, resolution=(2, 2), metadata={"unit": "um"}
    )
    PIL.Image.fromarray(INSIDE).save(tmp_path / "mask.png")
    np.save(tmp_path / "mask.npy", INSIDE)
    for name in ("mask.png", "mask.npy"):
        mask = vl.read_image(tmp_path / name, like=tmp_path / "x.tif")
        np.testing.assert_array_equal(mask.data, INSIDE)
        assert mask.spacing == (0.0005, 0.0005)


def test_spacing_overrides_the_scan_s_pixel_size_and_its_mask_s(tmp_path):
    for name, resolution in (("x.tif", 2), ("mask.tif", 3)):
        tifffile.imwrite(
            tmp_path / name,
            np.uint8(INSIDE),
            imagej=True,
            resolution=(resolution,) * 2,
            metadata={"unit": "um"},
        )
    with pytest.raises(vl.GeometryError, match="`spacing=`"):
        Reading().scan([tmp_path / "x.tif", tmp_path / "mask.tif"])
    assert Reading(spacing=(0.1,)).scan([tmp_path / "x.tif", tmp_path / "mask.tif"])[1].spacing == (0.1, 0.1)


def test_spacing_is_given_in_stored_order(photo, tmp_path):
    assert not photo.space.scaled
    assert vl.read_image(tmp_path / "photo.png", spacing=(0.1, 0.2)).spacing == (0.1, 0.2)
    with pytest.raises(vl.InputError, match="one positive number, or 2"):
        vl.read_image(tmp_path / "photo.png", spacing=(1, 2, 3))


def test_breast_ultrasound(data):
    folder = data / "breast_ultrasound"
    areas = []
    for row in csv.DictReader((folder / "cases.csv").read_text("utf-8").splitlines()):
        image = vl.read_image(folder / row["image"], spacing=float(row["spacing"]))
        assert 289 <= image.shape[0] <= 618
        assert 363 <= image.shape[1] <= 1024
        areas.append(mask_array(vl.read_image(folder / row["mask"], like=image)).sum())
    assert (len(areas), min(areas), max(areas)) == (180, 1515, 144084)


@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_mask_on_a_turned_picture_fits_or_is_refused(tmp_path, orientation):
    exif = PIL.Image.Exif()
    exif[0x0112] = orientation
    PIL.Image.fromarray(np.arange(256, dtype=np.uint8).reshape(16, 16)).save(tmp_path / "x.jpg", exif=exif)
    photo = vl.read_image(tmp_path / "x.jpg")
    np.testing.assert_array_equal(photo.data, PIL.ImageOps.exif_transpose(PIL.Image.open(tmp_path / "x.jpg")))
    for ending in (".png", ".nrrd", ".nii.gz", ".tif"):
        sitk.WriteImage(sitk.ReadImage(tmp_path / "x.jpg") > 99, mask := tmp_path / f"mask{ending}")
        with pytest.raises(vl.GeometryError, match="EXIF"):
            Reading().labels(mask, photo)
        vl.write_image(photo.with_data(photo.data > 99), mask)
        np.testing.assert_array_equal(Reading().labels(mask, photo).data, photo.data > 99)


def test_a_bitmap(tmp_path):
    pixels = np.arange(48, dtype=np.uint8).reshape(6, 8)
    sitk.WriteImage(sitk.GetImageFromArray(pixels), tmp_path / "x.bmp")
    np.testing.assert_array_equal(vl.read_image(tmp_path / "x.bmp").data, pixels)

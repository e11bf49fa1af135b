import numpy as np
import PIL.Image
import pytest
import SimpleITK as sitk
import tifffile

import voxlearn as vl

STACKS = np.random.default_rng(0).integers(0, 999, (3, 5, 2, 6, 7), np.uint16)  # TZCYX


@pytest.mark.parametrize(
    ("name", "shape", "microns", "mean"),
    [
        ("Bead_Image1_crop.tif", (41, 150, 150), (0.125, 0.022492, 0.022492), 1.565051),
        ("hela-cells.tif", (512, 672, 3), (0.051493, 0.051493), 381.247332),
    ],
)
def test_imagej_files(data, name, shape, microns, mean):
    image = vl.read_image(data / "microscopy" / name)
    assert (image.data.shape, image.provenance.colour) == (shape, False)
    assert (*np.multiply(image.spacing, 1000), image.data.mean()) == pytest.approx((*microns, mean), rel=1e-5)


def test_ome_files(data):
    image = vl.read_image(data / "microscopy" / "multi-channel-z-series.ome.tif")
    assert (image.data.shape, image.data.dtype, image.space.scaled) == ((5, 167, 439, 3), np.int8, False)

    (path,) = (data / "microscopy").glob("*MMStack*")
    with pytest.raises(vl.FileFormatError, match=r"2 series(.|\n)*`series=`(.|\n)*10 times"):
        vl.read_image(path)
    image = vl.read_image(path, series=1, time=7)
    np.testing.assert_array_equal(image.data, tifffile.imread(path, series=1, is_mmstack=False)[7])
    assert image.spacing == pytest.approx((0.0052304, 0.0052304))


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "resolution": (4, 2), "metadata": {"axes": "TZCYX", "unit": "nm", "spacing": 3}},
        {
            "ome": True,
            "compression": "lzw",
            "metadata": {
                "axes": "TZCYX",
                "PhysicalSizeX": 25e-5,
                "PhysicalSizeY": 5e-4,
                "PhysicalSizeZ": 3e-3,
            },
        },
    ],
)
def test_hyperstacks(tmp_path, options):
    tifffile.imwrite(tmp_path / "x.tif", STACKS, **options)
    with pytest.raises(vl.FileFormatError, match="3 time points"):
        vl.read_image(tmp_path / "x.tif")
    image = vl.read_image(tmp_path / "x.tif", time=2)
    np.testing.assert_array_equal(image.data, np.moveaxis(STACKS[2], 1, -1))
    assert image.spacing == pytest.approx((3e-6, 5e-7, 2.5e-7))


def test_pages_added_one_by_one_are_slices(tmp_path):
    for page in STACKS[0, :, 0]:
        tifffile.imwrite(tmp_path / "x.tif", page, append=True)
    np.testing.assert_array_equal(vl.read_image(tmp_path / "x.tif").data, STACKS[0, :, 0])


def test_unnamed_axes_are_not_guessed(tmp_path):
    tifffile.imwrite(tmp_path / "x.tif", STACKS[0])
    with pytest.raises(vl.FileFormatError, match="which axes"):
        vl.read_image(tmp_path / "x.tif")


@pytest.mark.parametrize(("dpi", "spacing"), [(72, 1), (300, 1), (2540, 0.01)])
def test_a_printing_resolution_is_no_pixel_size(tmp_path, dpi, spacing):
    tifffile.imwrite(tmp_path / "x.tif", STACKS[0, 0, 0], resolution=(dpi, dpi), resolutionunit="inch")
    assert vl.read_image(tmp_path / "x.tif").spacing == pytest.approx((spacing, spacing))


def test_a_mask_drawn_in_itk_fits_a_stack(tmp_path):
    cube = STACKS[0, :, 0, :5, :5]
    fields = {"axes": "ZYX", "unit": "um", "spacing": 2}
    tifffile.imwrite(tmp_path / "x.tif", cube, imagej=True, resolution=(3, 3), metadata=fields)
    sitk.WriteImage(sitk.ReadImage(tmp_path / "x.tif") > 500, tmp_path / "mask.nrrd")
    np.testing.assert_array_equal(
        vl.read_image(tmp_path / "mask.nrrd", like=tmp_path / "x.tif").data, cube > 500
    )


def test_a_scan_is_written_as_axial_pages(scan, volume, tmp_path):
    vl.write_image(scan, tmp_path / "x.tif")
    with tifffile.TiffFile(tmp_path / "x.tif") as file:
        np.testing.assert_array_equal(file.asarray(), volume)
        assert (file.imagej_metadata["spacing"], *file.pages[0].resolution) == pytest.approx((2, 1.25, 2))


@pytest.mark.parametrize(
    ("calibration", "expected"),
    [({"cf": 0, "c0": -32768, "c1": 1}, -1000), ({"cf": 1, "c0": 1, "c1": 0, "c2": 2}, 1 + 2 * 31768**2)],
)
def test_imagej_s_calibration(tmp_path, calibration, expected):
    stored = np.full((5, 6), 31768, np.uint16)
    tifffile.imwrite(tmp_path / "x.tif", stored, imagej=True, metadata={"vunit": "HU", **calibration})
    image = vl.read_image(tmp_path / "x.tif")
    assert (image.data[0, 0], image.provenance.unit) == (expected, "HU")


GREY = STACKS[0, 0, 0].astype(np.uint8)


@pytest.mark.parametrize(
    ("pixels", "options"),
    [
        (GREY, {"photometric": "miniswhite"}),
        (GREY > 99, {"photometric": "miniswhite", "software": "a scanner"}),
        (STACKS[0, :4, 0].T.astype(np.uint8), {"photometric": "separated"}),
        *[(GREY, {"extratags": [(274, "H", 1, orientation)]}) for orientation in range(1, 9)],
    ],
)
def test_pictures_are_as_pillow_shows_them(tmp_path, pixels, options):
    tifffile.imwrite(tmp_path / "x.tif", pixels, compression="zlib", **options)
    with PIL.Image.open(tmp_path / "x.tif") as picture:
        expected = np.array(picture.convert("RGB") if pixels.ndim == 3 else picture)
    np.testing.assert_array_equal(vl.read_image(tmp_path / "x.tif").data, expected)


def test_a_palette(data):
    with PIL.Image.open(path := data / "files" / "shapes_lzw_palette.tif") as picture:
        np.testing.assert_array_equal(vl.read_image(path).data, picture.convert("RGB"))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(("slices", "dtype"), [(4, "u2"), (3, "u2"), (4, "u1"), (3, "f4"), (5, bool)])
def test_an_array_saved_by_tifffile_comes_back(tmp_path, slices, dtype):
    stack = (STACKS[0, :slices, 0] % 7).astype(dtype)
    tifffile.imwrite(tmp_path / "x.tif", stack)
    image = vl.read_image(tmp_path / "x.tif")
    assert image.shape == stack.shape
    np.testing.assert_array_equal(image.data, stack)


def test_a_pixel_size_is_no_slice_distance(tmp_path):
    tifffile.imwrite(tmp_path / "x.tif", STACKS[0, :, 0], resolution=(2e4, 2e4), resolutionunit="centimeter")
    image = vl.read_image(tmp_path / "x.tif")
    assert not image.space.scaled
    assert np.isnan(image.voxel_size)
    with pytest.raises(vl.InputError, match="no slice distance"):
        vl.extract_features(image)
    with pytest.raises(vl.InputError, match="no slice distance"):
        vl.refine(image.with_data(image.data > 500), min_size=1)
    assert vl.read_image(tmp_path / "x.tif", spacing=(2, 1, 1)).voxel_size == pytest.approx(2)


@pytest.mark.parametrize("name", ["x.svs", "x.unheard_of"])
def test_a_slide_is_read_without_its_thumbnail(tmp_path, name):
    colours = np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8)
    with tifffile.TiffWriter(tmp_path / name) as file:
        options = {"description": "Aperio Image Library v12\n64x64|AppMag = 20|MPP = 0.499", "metadata": None}
        file.write(colours, tile=(32, 32), **options)
        file.write(colours[::4, ::4], **options)
    image = vl.read_image(tmp_path / name)
    np.testing.assert_array_equal(image.data, colours)
    assert image.spacing == pytest.approx((0.000499, 0.000499))


@pytest.mark.parametrize("name", ["labels.tif", "labels.nii.gz", "labels.nrrd"])
def test_the_labels_of_a_stack_without_a_slice_distance_have_no_volume_either(tmp_path, name):
    stack = np.arange(5 * 6 * 7, dtype=np.uint16).reshape(5, 6, 7)
    tifffile.imwrite(tmp_path / "x.tif", stack, resolution=(1e4, 1e4), resolutionunit="CENTIMETER")
    scan = vl.read_image(tmp_path / "x.tif")
    vl.write_image(scan.with_data(stack > 99), tmp_path / name)
    assert np.isnan(vl.read_image(tmp_path / name).voxel_size)
    assert vl.read_image(tmp_path / name, spacing=(2, 1, 1)).voxel_size == pytest.approx(2)


@pytest.mark.parametrize("axes", ["CYX", "TYX"])
def test_the_mask_of_a_stack_is_a_stack(tmp_path, axes):
    mask = np.uint8(STACKS[0, :, 0] % 2)
    tifffile.imwrite(tmp_path / "m.tif", mask, imagej=True, metadata={"axes": axes})
    tifffile.imwrite(tmp_path / "x.tif", STACKS[0, :, 0], imagej=True, metadata={"axes": "ZYX"})
    np.testing.assert_array_equal(vl.Reading().voxels(tmp_path / "x.tif", tmp_path / "m.tif").inside, mask)


@pytest.mark.parametrize(
    ("name", "kind"), [("x.tif", "png"), ("x.png", "tiff"), ("x.gif", "gif"), ("x.dcm", "png")]
)
def test_a_picture_is_known_by_its_content(tmp_path, name, kind):
    pixels = np.arange(12, dtype=np.uint8).reshape(3, 4) * 20
    PIL.Image.fromarray(pixels).save(tmp_path / name, kind)
    np.testing.assert_array_equal(vl.read_image(tmp_path / name).data, pixels)

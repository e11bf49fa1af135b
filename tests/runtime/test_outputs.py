import errno

import pytest

from voxlearn import OutputError
from voxlearn.runtime.outputs import check_outputs, replacing


def write_until_the_disk_is_full(path):
    with replacing(path) as temporary:
        temporary.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")


def test_a_failed_write_keeps_the_earlier_output(tmp_path):
    target = tmp_path / "labels.csv"
    target.write_text("earlier")
    with pytest.raises(OutputError, match=r"labels.csv: No space left"):
        write_until_the_disk_is_full(target)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("labels.csv", "earlier")]


def test_a_write_makes_its_folder_and_keeps_the_ending(tmp_path):
    with replacing(tmp_path / "new" / "a.nii.gz") as temporary:
        assert temporary.name.endswith(".nii.gz")
        temporary.write_text("whole")
    assert (tmp_path / "new" / "a.nii.gz").read_text() == "whole"


def test_an_input_is_never_an_output_under_any_name(tmp_path):
    (scan := tmp_path / "scan.nii").touch()
    (link := tmp_path / "link.nii").symlink_to(scan)
    with pytest.raises(OutputError, match="is an input"):
        check_outputs([link], [scan])


def test_outputs_need_their_own_names_and_a_folder(tmp_path):
    with pytest.raises(OutputError, match="two outputs"):
        check_outputs([tmp_path / "a.nii", tmp_path / "b" / ".." / "a.nii"])
    (tmp_path / "file").touch()
    with pytest.raises(OutputError, match="file: Not a directory"):
        check_outputs([tmp_path / "file" / "a.nii"])


def test_a_zarr_output_holds_no_input_or_other_output(tmp_path):
    store = tmp_path / "a.zarr"
    (inner := store / "labels" / "b.zarr").mkdir(parents=True)
    for outputs, inputs in (([store], [inner]), ([store, store / "c.csv"], [])):
        with pytest.raises(OutputError, match="would be lost when"):
            check_outputs(outputs, inputs)
    check_outputs([inner], [store])


@pytest.mark.parametrize(
    ("source", "header", "part"),
    [
        ("dicom", None, "dicom/other series/b1.dcm"),
        ("a.nhdr", "data file: voxels.nrrd", "voxels.nrrd"),
        ("a.mhd", "ElementDataFile = LIST 2D\nz1.tif\nz2.tif", "z2.tif"),
        ("a.mhd", "ElementDataFile = z%03d.png 1 9 1", "z004.png"),
        ("a.hdr", "", "a.mat"),
        ("bids", None, "bids/participants.tsv"),
    ],
)
def test_an_input_stands_for_all_that_is_read_with_it(tmp_path, source, header, part):
    (tmp_path / part).parent.mkdir(parents=True, exist_ok=True)
    for name in (part, "earlier.png"):
        (tmp_path / name).touch()
    if header is not None:
        (tmp_path / source).write_text(header)
    check_outputs([tmp_path / "earlier.png"], [tmp_path / source])
    with pytest.raises(OutputError, match="is an input"):
        check_outputs([tmp_path / part], [tmp_path / source])

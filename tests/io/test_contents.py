import pickle

import numpy as np
import pytest

import voxlearn as vl
from voxlearn.images.axes import turned_to
from voxlearn.io.contents import check_holds_only_labels, read_contents


def write_study(write_series, volume, folder, count):
    folder.mkdir()
    for number in range(1, count + 1):
        fields = {"SeriesInstanceUID": f"1.9.{number}", "SeriesNumber": number, "SeriesDescription": "Chest"}
        write_series(folder / str(number), volume + number, **fields)
    return folder


def test_each_series_of_a_study_is_read(write_series, volume, tmp_path):
    found = dict(read_contents(write_study(write_series, volume, tmp_path / "study", 2)))
    assert list(found) == ["1: CT Chest", "2: CT Chest"]
    assert np.array_equal(found["2: CT Chest"].data, found["1: CT Chest"].data + 1)


def test_one_of_many_series_must_be_chosen(write_series, volume, tmp_path):
    folder = write_study(write_series, volume, tmp_path / "study", 9)
    with pytest.raises(vl.FileFormatError, match="holds 9 series") as caught:
        read_contents(folder)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    assert len(read_contents(folder, reading=vl.Reading(series="9"))) == 1


@pytest.mark.parametrize("name", ["labels.nii.gz", "labels.dcm"])
def test_labels_take_the_grid_of_the_open_scan_that_they_fit(scan, tmp_path, name):
    labels = np.zeros(scan.shape, np.uint8)
    labels[2:5, 3:9, 1], labels[9:, :4, 2] = 1, 2
    written = scan.with_data(labels)
    vl.write_image(written if name.endswith("dcm") else turned_to(written, np.eye(3)[::-1]), tmp_path / name)
    elsewhere = scan.moved(scan.affine * [1.1, 1.1, 1, 1])
    ((_, found),) = read_contents(tmp_path / name, [elsewhere, scan])
    assert found.provenance.labels
    assert found.space.dicom_files == scan.space.dicom_files
    assert np.array_equal(found.data, labels)


def test_labels_may_replace_only_labels(scan, tmp_path):
    vl.write_image(scan, tmp_path / "scan.nii.gz")
    vl.write_image(scan.with_data(scan.data > 500), tmp_path / "mask.nii.gz")
    (tmp_path / "damaged.nii").write_text("?")
    for path in (tmp_path / "scan.nii.gz", scan.space.dicom_files[0], tmp_path / "damaged.nii"):
        with pytest.raises(vl.OutputError, match="would be lost"):
            check_holds_only_labels(path)
    check_holds_only_labels(tmp_path / "mask.nii.gz")
    check_holds_only_labels(tmp_path / "new.nii.gz")

import nibabel as nib
import numpy as np

import voxlearn as vl


def test_info_gives_the_facts_and_no_patient_field(command, scan, volume, tmp_path):
    facts = command("info", tmp_path / "ct", "--json", "--report", "r.html").json
    assert (facts["shape"], facts["spacing"], facts["orientation"]) == ([16, 12, 5], [0.8, 0.5, 2], "LPS")
    assert (facts["range"], facts["modality"]) == ([volume.min(), volume.max()], "CT")
    assert "16 x 12 x 5" in command("info", "ct").out
    assert not any(
        private in (tmp_path / "r.html").read_text() for private in ("Doe^", "P-0815", str(tmp_path))
    )


def test_undefined_values_are_counted(command):
    np.save("x.npy", [[np.nan, 2], [np.inf, 4]])
    facts = command("info", "x.npy", "--spacing", 0.5, 2, "--json").json
    assert (facts["range"], facts["mean"], facts["not_finite"], facts["spacing"]) == ([2, 4], 3, 2, [0.5, 2])


def test_convert_goes_from_dicom_to_nifti_and_from_labels_to_seg(command, scan):
    assert command("convert", "ct", "ct.nii.gz").status == 0
    np.testing.assert_array_equal(nib.load("ct.nii.gz").dataobj, scan.data)
    vl.write_image(scan.with_data(scan.data > 500), "mask.nrrd")
    assert command("convert", "mask.nrrd", "seg.dcm").status == 2
    assert command("convert", "mask.nrrd", "seg.dcm", "--like", "ct").status == 0
    np.testing.assert_array_equal(vl.read_image("seg.dcm").data, scan.data > 500)
    assert "is an input" in command("convert", "ct.nii.gz", "ct.nii.gz").err

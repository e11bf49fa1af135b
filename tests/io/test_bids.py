from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import voxlearn as vl

FILES = """
sub-01/ses-1/anat/sub-01_ses-1_T1w sub-01/ses-1/anat/sub-01_ses-1_FLAIR sub-01/ses-2/anat/sub-01_ses-2_T1w
sub-01/ses-1/func/sub-01_ses-1_task-rest_bold sub-02/ses-1/anat/sub-02_ses-1_run-1_T1w
sub-02/ses-1/anat/sub-02_ses-1_run-2_T1w sub-02/ses-1/anat/sub-02_ses-1_FLAIR
derivatives/manual/sub-01/ses-1/anat/sub-01_ses-1_space-FLAIR_mask
derivatives/prep/sub-01/ses-1/anat/sub-01_ses-1_desc-brain_mask
derivatives/prep/sub-01/ses-1/anat/sub-01_ses-1_space-MNI152_desc-brain_mask
derivatives/prep/sub-01/ses-1/anat/sub-01_ses-1_desc-preproc_T1w
derivatives/prep/sub-02/ses-1/anat/sub-02_ses-1_run-2_desc-brain_mask
derivatives/prep/sub-03/ses-1/anat/sub-03_ses-1_desc-brain_mask
"""
STRIPES = np.repeat([10.0, 50.0, 90.0], 400).reshape(12, 10, 10)


@pytest.fixture
def bids(tmp_path):
    for name in FILES.split():
        values = STRIPES > 0 if "mask" in name else STRIPES[::-1] if "FLAIR" in name else STRIPES
        vl.write_image(vl.Image(values, np.eye(4)), tmp_path / "bids" / f"{name}.nii.gz")
    (tmp_path / "bids/participants.tsv").write_text("participant_id\tage\nsub-01\t41\nsub-02\tn/a\n")
    return tmp_path / "bids"


def test_each_visit_gets_its_channels_masks_and_facts(command, bids):
    assert "sub-03_ses-1_desc-brain_mask" in command("cases", bids, "-o", "cases.csv").err
    table = pd.read_csv("cases.csv")
    assert list(table) == ["case", "image", "image_flair", "mask", "labels", "patient", "session", "age"]
    assert table["patient"].tolist() == ["sub-01", "sub-01", "sub-02", "sub-02"]
    filled = table[["image_flair", "mask", "labels", "age"]].notna().to_numpy().tolist()
    assert filled == [[1, 1, 1, 1], [0, 0, 0, 1], [1, 0, 0, 0], [1, 1, 0, 0]]
    assert "manual" in table["labels"][0]
    assert "MNI" not in table["mask"][0]
    assert command("cases", bids, "-o", bids / "participants.tsv").status == 2


def test_a_folder_is_a_case_list_whose_channels_can_be_chosen(command, bids):
    outcome = command("segment", bids, "-o", "all", "--method", "kmeans")
    assert (outcome.status, len(list(Path("all").glob("*.nii.gz")))) == (0, 4)
    assert "lack a channel" in outcome.err
    for channel, first_label, status in (("t1", 1, 0), ("flair", 3, 1)):
        line = ("-o", channel, "--method", "kmeans", "--channel", channel)
        assert command("segment", "all/results.csv", *line).status == status
        assert vl.read_image(f"{channel}/sub-01_ses-1.nii.gz").data[0, 0, 0] == first_label
        results = pd.read_csv(f"{channel}/results.csv")
        assert (results["age"][0], results["image"].count(), results["image_flair"].count()) == (41, 4, 3)

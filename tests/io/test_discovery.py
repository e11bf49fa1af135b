import csv
import shutil

import numpy as np
import pydicom
import pytest

import voxlearn as vl
from voxlearn.cases.case_lists import read_cases
from voxlearn.cases.discovery import draft_cases
from voxlearn.cli.main import main
from voxlearn.examples.survival import Patient, write_examination


@pytest.mark.parametrize(
    ("cases", "strays"),
    [
        (["case1.nii case1_mask.nii", "case10.nii case10_mask.nii"], "case2.nii case3_mask.nii"),
        (["images/007.png masks/007.png", "images/7.png masks/7_tumor.png"], "masks/8.png"),
        (["a/image.nrrd a/Segmentation.seg.nrrd", "b/baseline.mha b/liver_mask.mha"], ""),
        (["volume-1.nii segmentation-1.nii", "volume-2.nii segmentation-2.nii"], ""),
        (["img1.png mask1.png", "img2.png mask2.png"], ""),
        (["x1.png x1_tumor.png", "tumor/x2.png tumor/x2_mask.png"], ""),
        (["b (1).png b (1)_mask.png", "b (1).png b (1)_mask_1.png", "b (11).png b (11)_mask.png"], ""),
        (["imagesTr/p_1_0000.nii.gz imagesTr/p_1_0001.nii.gz labelsTr/p_1.nii.gz"], ""),
        ([f"{p}/{p}_t1.nii {p}/{p}_flair.nii {p}/{p}_seg.nii" for p in "abc"], "d/d_t1.nii d/d_seg.nii"),
        (["t1.nii mask.nii labels.nii"], ""),
        (["P1.nii P1_mask.nii", "P2.nii P2_liver_mask.nii"], "P1_2_mask.nii P2_followup_mask.nii"),
        (["a/t1.nii a/mask.nii"], "b/smith.nii b/jones_mask.nii"),
        (["P2.nii P2_mask.nii"], "P1_2.nii P1_mask.nii smith7.nii jones7_mask.nii"),
        ([f"case{n}.nii tumor{n}_mask.nii" for n in range(300)], ""),
        (["scans/a.tif", "scans/b.tif"], ""),
    ],
)
def test_common_layouts(tmp_path, cases, strays):
    for name in " ".join([*cases, strays, "._a.png notes.txt"]).replace("b (", "b_(").split():
        (path := tmp_path / name.replace("b_(", "b (")).parent.mkdir(exist_ok=True)
        path.touch()
    draft = draft_cases(tmp_path, relative_to=tmp_path)
    assert sorted(" ".join(row.values()) for row in draft.cases) == sorted(cases)
    assert sorted(row["file"] for row in draft.unpaired) == sorted(strays.split())


def test_linked_folders_are_searched_and_loops_are_not(tmp_path):
    for folder in ("store", "study"):
        (tmp_path / folder).mkdir()
    (tmp_path / "store" / "scan.nii").touch()
    (tmp_path / "study" / "case").symlink_to(tmp_path / "store")
    (tmp_path / "store" / "back").symlink_to(tmp_path / "study")
    assert draft_cases(tmp_path / "study", relative_to=tmp_path).cases == [{"image": "study/case/scan.nii"}]


def test_bids_subjects_are_patients(tmp_path):
    for session in "12":
        for folder, kind in (("", "T1w"), ("derivatives/", "mask")):
            path = tmp_path / f"{folder}sub-01/ses-{session}/anat/sub-01_ses-{session}_{kind}.nii.gz"
            path.parent.mkdir(parents=True)
            path.touch()
    rows = draft_cases(tmp_path).cases
    assert [(row["patient"], row["mask"][-17:]) for row in rows] == [
        ("sub-01", f"ses-{n}_mask.nii.gz") for n in "12"
    ]


@pytest.mark.parametrize("truth", ["gt", "seg", "lesion_mask", "gt_mask"])
def test_a_truth_is_no_mask(tmp_path, truth):
    for name in ("t1", "flair", truth):
        (tmp_path / f"a_{name}.nii").touch()
    (row,) = draft_cases(tmp_path, relative_to=tmp_path).cases
    assert row == {"image": "a_t1.nii", "image_flair": "a_flair.nii", "labels": f"a_{truth}.nii"}


def test_dicom_masks_find_their_series(command, scan, tmp_path, write_series, volume):
    write_series(tmp_path / "ct", volume, prefix="b", SeriesNumber=3, SeriesInstanceUID="1.8")
    vl.write_image(scan.with_data(scan.data > 500), tmp_path / "ct" / "drawn.dcm")
    shutil.copytree(tmp_path / "ct", tmp_path / "same uids")
    outcome = command("cases", ".", "-o", "lists/cases.csv", "--report", "r.html")
    assert "no mask matches series 3" in outcome.out
    assert "P-0815" not in (tmp_path / "r.html").read_text()
    cases = read_cases("lists/cases.csv")
    assert [(case.images[0].name, case.mask.parent.name, case.series) for case in cases] == [
        ("ct", "ct", "2"),
        ("same uids", "same uids", "2"),
    ]
    assert (cases[0].load().mask.data == (scan.data > 500)).all()


def test_breast_ultrasound_is_paired_as_its_makers_did(data):
    folder = data / "breast_ultrasound"
    rows = csv.DictReader((folder / "cases.csv").read_text("utf-8").splitlines())
    assert draft_cases(folder, relative_to=folder).cases == [
        {"image": row["image"], "mask": row["mask"]} for row in rows
    ]


def test_a_folder_without_scans_is_an_error(command):
    assert "holds no scans" in command("cases", ".", "-o", "cases.csv").err


@pytest.fixture
def pet_ct(tmp_path):
    """Examinations of four patients: a CT, a PET, and the contours GTV and PTV on the CT."""
    random = np.random.default_rng(0)
    for name in "ABCD":
        patient = Patient(name, 70, np.full(3, 10.0), 5)
        write_examination(tmp_path / "study" / name, patient, random)
    return tmp_path / "study"


def copy_series(source, target, **fields):
    target.mkdir()
    for path in source.iterdir():
        dataset = pydicom.dcmread(path)
        dataset.update({"SeriesInstanceUID": "1.2.3", **fields})
        dataset.save_as(target / path.name)


def test_a_pet_is_the_further_channel_of_its_own_ct(pet_ct):
    (pet_ct / "A/pet").rename(pet_ct / "elsewhere")
    copy_series(pet_ct / "B/pet", pet_ct / "B/uncorrected", CorrectedImage=["DECY"])
    copy_series(pet_ct / "D/pet", pet_ct / "D/second", SeriesInstanceUID="1.2.4")
    draft = draft_cases(pet_ct, relative_to=pet_ct, roi="gtv")
    assert [(row["image"], row["image_pet"]) for row in draft.cases] == [
        ("A/ct", "elsewhere"),
        ("B/ct", "B/pet"),
        ("C/ct", "C/pet"),
        ("D/ct", None),
    ]
    assert [row["file"] for row in draft.unpaired] == ["B/uncorrected", "D/pet", "D/second"]


def test_a_pet_that_few_cases_have_is_no_channel(pet_ct):
    for name in "AB":
        shutil.rmtree(pet_ct / name / "pet")
    draft = draft_cases(pet_ct)
    assert "image_pet" not in draft.table
    assert "pet (2 times)" in draft.warnings[0]


def test_structures_are_chosen_by_name(pet_ct, command):
    contours = pydicom.dcmread(pet_ct / "D/rtstruct.dcm")
    contours.StructureSetROISequence[0].ROIName = "GTV [1]"
    contours.save_as(pet_ct / "D/rtstruct.dcm")
    listing = ("cases", "study", "-o", "cases.csv")
    assert "'PTV', 'GTV', 'GTV [1]'. To keep only some, add --roi" in command(*listing).err
    assert "No structure is called 'CTV'" in command(*listing, "--roi", "CTV").err
    assert "its structures are 'GTV [1]', 'PTV'" in command(*listing, "--roi", "GTV").out
    for patterns in (["gtv*"], ["GTV", "GTV [1]"]):
        command(*listing, "--roi", *patterns)
        assert [case.roi for case in read_cases("cases.csv")] == ["GTV", "GTV", "GTV", "GTV [1]"]
    outcome = command("features", "cases.csv", "--channel", "image", "--roi", "PTV", "-o", "f.csv")
    assert "names GTV, which was used instead of --roi PTV" in outcome.err


@pytest.mark.parametrize(
    ("scan", "mask"),
    [("P#.nii", "P#_Kontur.nii"), ("imagenes/p#.nii", "mascaras/p#.nii"), ("#/scan.nii", "#/Untitled.nii")],
)
def test_masks_of_any_name_are_known_by_their_content(tmp_path, scan, mask):
    values = np.random.default_rng(0).normal(size=(8, 8, 8))
    pairs = [[name.replace("#", number) for name in (scan, mask)] for number in "123"]
    for pair in pairs:
        for name, data in zip(pair, (values, values > 0), strict=True):
            (tmp_path / name).parent.mkdir(exist_ok=True)
            vl.write_image(data, tmp_path / name)
    assert vl.draft_cases(tmp_path, relative_to=tmp_path).table[["image", "labels"]].values.tolist() == pairs


def test_a_list_with_added_columns_is_not_drafted_over(tmp_path):
    vl.write_image(np.zeros((2, 2, 2)), tmp_path / "a.nii")
    listing = tmp_path / "cases.csv"
    command = ["cases", str(tmp_path), "-o", str(listing)]
    assert main(command) == main(command) == 0
    listing.write_text("image,died\na.nii,1\n")
    assert main(command) == 2
    assert "died" in listing.read_text()
    assert main([*command, "--overwrite"]) == 0

"""What `train` and `cluster` normalise, and which channels they use."""

import numpy as np
import pandas as pd
import pytest

import voxlearn as vl
from voxlearn.images.image import Provenance

QUICK = {"target": "label", "model": "logistic", "folds": 3, "repeats": 1, "families": "stat"}
BALL = ((np.indices((14, 14, 14)) - 7) ** 2).sum(0) <= 16

pytestmark = pytest.mark.filterwarnings("ignore::voxlearn.VoxlearnWarning")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """The label is an SUV above 7. Z-scores lose it, because the lesion sets each scan's spread."""
    folder, random, rows = tmp_path_factory.mktemp("suv"), np.random.default_rng(0), []

    def write(name, values, **facts):
        vl.write_image(vl.Image(values, np.diag([4, 4, 4, 1]), provenance=Provenance(**facts)), folder / name)
        return str(folder / name)

    for index in range(30):
        uptake = random.uniform(8, 14) if index % 2 else random.uniform(3, 6)
        suv = np.where(BALL, uptake, random.uniform(0.5, 1.5)) * random.normal(1, 0.1, BALL.shape)
        mr = random.uniform(1, 40) * random.normal(100, 10, BALL.shape)
        rows.append(
            {
                "plain": write(f"a{index}.nii", suv),
                "stated": write(f"b{index}.nii", suv, unit="SUV"),
                "mr": write(f"c{index}.nii", mr, modality="MR"),
                "mask": write("mask.nii", BALL.astype(np.uint8)),
                "marks": write("marks.nii", BALL.astype(np.uint8) + 1),
                "label": index % 2,
            }
        )
    return pd.DataFrame(rows)


def case_list(files, **columns):
    return files[["mask", "label"]].assign(**{name: files[source] for name, source in columns.items()})


def test_suv_in_plain_files_is_not_normalised_by_guess(files):
    cases = case_list(files, image="plain")
    with pytest.raises(vl.InputError, match="column `modality`"):
        vl.train(cases, **QUICK)
    with pytest.raises(vl.InputError, match="column `modality`"):
        vl.find_clusters(cases, clusters=2)
    assert vl.train(cases.assign(modality="PET"), **QUICK).metrics["auc"].value == 1
    assert vl.train(case_list(files, image="stated"), **QUICK).metrics["auc"].value == 1
    assert vl.train(cases.assign(modality="MR"), **QUICK).metrics["auc"].value < 0.95


@pytest.mark.parametrize(
    ("columns", "normalised"),
    [
        ({"image": "mr", "image_b": "stated"}, "image"),
        ({"image": "stated", "image_b": "mr"}, "b"),
        ({"image": "mr", "image_pet": "plain"}, "image"),
    ],
)
def test_each_channel_is_treated_as_what_it_is(files, columns, normalised):
    cases = case_list(files, **columns)
    study = vl.train(cases, **QUICK)
    for model in (study.model, vl.find_clusters(cases, clusters=2).model):
        settings = model.measuring.settings
        assert (settings["normalise"], settings["per_channel"]) == (
            None,
            {normalised: {"normalise": "zscore"}},
        )
    (pet,) = {name.removeprefix("image_") for name in columns} - {normalised}
    means = [vl.read_image(path).data[BALL].mean() for path in files["plain"]]
    assert study.dataset.table[f"stat_mean_{pet}"].tolist() == pytest.approx(means)


def test_a_channel_can_be_chosen_and_the_model_remembers_it(files, command):
    both, alone = case_list(files, image="mr", image_pet="stated"), case_list(files, image="stated")
    both.to_csv("both.csv", index=False)
    assert (
        command("features", "both.csv", "-o", "f.csv", "--channel", "pet", "--families", "stat").status == 0
    )
    assert vl.read_table("f.csv")["stat_mean"].tolist() == pytest.approx(
        vl.extract_features(alone)["stat_mean"]
    )
    chosen, expected = vl.train(both, channel="pet", **QUICK).model, vl.train(alone, **QUICK).model
    np.testing.assert_allclose(
        chosen.predict(both)["probability_1"], expected.predict(alone)["probability_1"]
    )

    both.drop(columns="mask").assign(labels=files["marks"])[:2].to_csv("marked.csv", index=False)
    assert command("teach", "marked.csv", "-o", "m.vxl", "--channel", "pet", "--trees", 5).status == 0
    assert vl.load_model("m.vxl").recipe.channels == ["image_pet"]
    assert command("segment", "marked.csv", "--model", "m.vxl", "-o", "out").status == 0
    with pytest.raises(vl.InputError, match="columns of a case list"):
        vl.extract_features(files["plain"][0], channel="pet")

"""`train` and `predict` as commands, on tables and on images."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image as Picture
from sklearn.metrics import roc_auc_score

import voxlearn as vl
from voxlearn.images.image import Provenance
from voxlearn.io.vxl import read_container, write_container

QUICK = ["--model", "logistic", "--scale", "rank", "--select", "999", "--folds", "3", "--repeats", "1"]


def write_table(name, first=0, rows=45):
    random = np.random.default_rng(first)
    ill = np.arange(rows) % 3 == 0
    table = pd.DataFrame(random.normal(size=(rows, 6)) + ill[:, None] / 1.5).add_prefix("f<b>")
    table = table.assign(
        patient=[f"Smith{first + row}" for row in range(rows)], label=np.where(ill, "yes", "no")
    )
    table.to_csv(name, index=False)
    return table


def train(command, table, *options):
    return command("train", table, "--target", "label", "-o", "model.vxl", *QUICK, "--json", *options)


def test_train_then_predict(command):
    write_table("old.csv"), write_table("new.csv", 100)
    found = train(command, "old.csv").json
    assert set(found["metrics"]["auc"]) == {"value", "low", "high"}
    assert found["metrics"]["auc"]["low"] > found["chance"]["auc"] == 0.5
    assert (found["rows"], found["patients"], found["positive"]) == (45, 45, "yes")
    assert len(pd.read_csv("model.out-of-fold.csv")) == 45
    outcome = command("predict", "model.vxl", "new.csv", "-o", "out.csv", "--report", "p.html", "--anonymous")
    assert outcome.status == 0
    assert f"'yes' is predicted from a probability of {found['threshold']:.3g} up" in outcome.err
    predicted = pd.read_csv("out.csv")
    assert list(predicted) == ["patient", "prediction", "probability_no", "probability_yes"]
    assert ((predicted["probability_yes"] >= found["threshold"]) == (predicted["prediction"] == "yes")).all()
    assert "Smith" not in Path("p.html").read_text()
    why = command("predict", "model.vxl", "new.csv", "-o", "why.csv", "--explain", "Smith103", "--json").json
    assert why["explanation"]["own"]["probability_yes"] == pytest.approx(predicted["probability_yes"][3])


def test_the_report_and_the_files_for_print(command):
    write_table("old.csv"), write_table("test.csv", 100)
    options = [
        "--test",
        "test.csv",
        "--columns",
        "f<b>0",
        "--report",
        "r.html",
        "--export",
        "print",
        "--anonymous",
    ]
    found = train(command, "old.csv", *options).json
    page = re.sub(r"data:[^\"]*", "", Path("r.html").read_text())
    for words in (
        "chance",
        "Features that matter",
        "Kinds of feature",
        "Hold-out set",
        "f&lt;b&gt;0",
        "Platt",
    ):
        assert words in page
    assert not any(words in page for words in ("f<b>", "old.csv", "Smith", "tuned to"))
    assert f"{found['metrics']['auc']['value']:.3f}" in Path("print/methods.txt").read_text()
    assert Path("print/roc.pdf").read_bytes().startswith(b"%PDF")
    assert (pd.read_csv("print/coefficients.csv")["coefficient"] > 0).sum() >= 5


def test_a_hold_out_set_is_counted_however_it_is_renamed(command):
    write_table("old.csv"), write_table("other.csv", 200)
    write_table("test.csv", 100)[::-1].to_csv("renamed.csv", index=False)
    counts = [
        train(command, "old.csv", "--test", name).json for name in ("test.csv", "other.csv", "renamed.csv")
    ]
    assert [found["test"]["times_scored"] for found in counts] == [1, 1, 2]
    assert ["tuned to" in " ".join(found["warnings"]) for found in counts] == [False, False, True]
    scored = pd.read_csv("model.test.csv")
    assert counts[0]["test"]["metrics"]["auc"]["value"] == pytest.approx(
        roc_auc_score(scored["label"], scored["probability_yes"])
    )


def test_a_hold_out_set_that_shares_patients_is_refused_by_id_or_by_content(command):
    old, new = write_table("old.csv"), write_table("test.csv", 100)
    pd.concat([new, new[:1].assign(patient="smith7 ")]).to_csv("same_id.csv", index=False)
    pd.concat([new, old[:1].round(3).assign(patient="Jones")]).to_csv("same_row.csv", index=False)
    for name, words in (("same_id.csv", "smith7"), ("same_row.csv", "near-copies")):
        refusal = train(command, "old.csv", "--test", name)
        assert (refusal.status, words in refusal.err) == (2, True)
    assert not Path("model.vxl").exists()


def test_a_giveaway_stops_the_run_until_dropped_or_allowed(command):
    table = write_table("old.csv")
    table.assign(surgery=table["label"] == "yes").to_csv("old.csv", index=False)
    assert "'surgery' predicts the target almost" in train(command, "old.csv").err
    assert "surgery" not in train(command, "old.csv", "--drop", "surgery").json["features"]
    assert train(command, "old.csv", "--allow", "surgery").json["metrics"]["auc"]["value"] > 0.99


def write_cases(folder, count, seed, gains=(1,), modality=None, ending="nii"):
    """Discs at several spacings, of which the malignant ones are mostly larger."""
    Path(folder).mkdir()
    random, rows = np.random.default_rng(seed), []
    for index in range(count):
        spacing, ill = (0.8, 1.0, 1.25)[index % 3], index % 2
        mask = np.hypot(*(np.indices((40, 40)) - 20)) * spacing < 6 + 3 * ill + random.normal()
        values = (random.normal(100, 10, mask.shape) + 50 * mask) * gains[index // 2 % len(gains)]
        for name, data in (("image", values), ("mask", mask.astype(np.uint8))):
            path = Path(folder, f"{name}{index}.{ending}")
            if ending == "png":
                Picture.fromarray(data.astype(np.uint8)).save(path)
            else:
                vl.write_image(
                    vl.Image(
                        data, np.diag([spacing, spacing, 1, 1]), provenance=Provenance(modality=modality)
                    ),
                    path,
                )
        rows.append(
            {"image": f"image{index}.{ending}", "mask": f"mask{index}.{ending}", "label": ill, "note": ill}
        )
    pd.DataFrame(rows).to_csv(Path(folder, "cases.csv"), index=False)
    return Path(folder, "cases.csv")


FEW_FEATURES = ["--families", "morph", "stat"]


def stored_settings():
    return vl.load_model("model.vxl").measuring.settings


def test_images_are_harmonised_and_new_ones_measured_alike(command):
    found = train(command, write_cases("old", 24, 0, gains=(1, 40), modality="MR"), *FEW_FEATURES).json
    assert (stored_settings()["resample"], stored_settings()["normalise"]) == ([1, 1], "zscore")
    assert all(words in found["methods"] for words in ("resampling to 1 x 1 mm", "z-score normalisation"))
    assert "note" not in found["features"]
    new = write_cases("new", 12, 1, gains=(900,))
    Path("new/mask3.nii").unlink()
    outcome = command("predict", "model.vxl", new, "-o", "out.csv")
    assert (outcome.status, "mask3.nii" in outcome.err, "outside the range" in outcome.err) == (
        1,
        True,
        False,
    )
    assert (pd.read_csv("out.csv")["prediction"] == np.delete(np.arange(12) % 2, 3)).sum() >= 9
    bare = command("predict", "model.vxl", write_cases("bare", 2, 2, ending="png"), "-o", "out.csv")
    assert (bare.status, "the training scans' median is 1 x 1 mm" in bare.err) == (2, True)
    vl.write_table(vl.extract_features(new, families=["morph", "stat"]), "unlike.csv")
    assert (
        "--normalise none instead of zscore"
        in command("predict", "model.vxl", "unlike.csv", "-o", "out.csv").err
    )


@pytest.mark.parametrize(
    ("modality", "gains", "expected"),
    [("MR", (1,), "zscore"), ("US", (1,), "zscore"), ("CT", (1, 9), None), (None, (1,), None)],
)
def test_which_scans_are_normalised(command, modality, gains, expected):
    assert train(command, write_cases("old", 12, 0, gains, modality), *FEW_FEATURES).status == 0
    assert stored_settings()["normalise"] == expected


def test_a_case_lists_own_region_column_can_be_the_site(command):
    cases = write_cases("old", 12, 0)
    pd.read_csv(cases).assign(region=["north"] * 6 + ["south"] * 6).to_csv(cases, index=False)
    study = vl.train(
        cases, target="label", site="region", model="logistic", feature_settings={"families": "morph"}
    )
    assert study.design.sites == ("north", "south")


def test_a_feature_table_trains_without_its_images_and_predicts_from_new_ones(command):
    vl.write_table(
        vl.extract_features(write_cases("old", 18, 0), families=["morph"], resample=1), "features.csv"
    )
    assert all(name.startswith("morph_") for name in train(command, "features.csv").json["features"])
    new = write_cases("new", 4, 1)
    assert command("predict", "model.vxl", new, "-o", "out.csv", "--json").json["rows"] == 4
    document = read_container("model.vxl")
    document["content"]["measuring"]["version"] = 0
    write_container(document, "model.vxl")
    refused = command("predict", "model.vxl", new, "-o", "out.csv")
    assert (refused.status, "definition version 0" in refused.err) == (2, True)


def test_breast_ultrasound_from_images_alone_and_with_a_giveaway(data):
    study = vl.train(data / "breast_ultrasound" / "cases.csv", target="label")
    assert not {"birads", "age", "spacing", "margin"} & set(study.model.schema.features.names)
    with pytest.raises(vl.InputError, match="'diagnosis' predicts the target almost"):
        vl.train(study.dataset.table, target="label", columns=["age", "birads", "diagnosis"])
    auc = study.metrics["auc"].value
    assert auc > 0.836  # PyRadiomics with logistic regression
    if auc < 0.87:
        pytest.xfail(f"the AUC is {auc:.3f}, and the aim is 0.87")


@pytest.mark.parametrize("route", ["features", "as scanned"])
def test_only_the_first_releases_models_assume_a_pixel_size(command, route):
    cases = write_cases("old", 18, 0, ending="png")
    new = write_cases("new", 4, 1, ending="png")
    for sized in (cases, new.with_name("sized.csv")):
        pd.read_csv(sized.with_name("cases.csv")).assign(spacing=0.1).to_csv(sized, index=False)
    command("features", cases, "-o", "features.csv")
    train(command, *(["features.csv"] if route == "features" else [cases, "--as-scanned"]))
    assert "pixel size of image0.png is unknown" in command("predict", "model.vxl", new, "-o", "out.csv").err
    assert not Path("out.csv").exists()
    document = read_container("model.vxl")
    del document["content"]["measuring"]["units"]
    write_container(document, "model.vxl")
    model = vl.load_model("model.vxl")
    with pytest.warns(vl.VoxlearnWarning) as caught:
        assumed = model.predict(new)
    assert "median was assumed" in str([warning.message for warning in caught])
    command("predict", "model.vxl", new.with_name("sized.csv"), "-o", "sized.csv")
    np.testing.assert_allclose(assumed["probability_1"], pd.read_csv("sized.csv")["probability_1"])

    pd.read_csv(new).drop(columns="mask").to_csv(new, index=False)
    assert "names no masks" in command("predict", "model.vxl", new, "-o", "out.csv").err


def test_features_that_lost_their_settings_are_used_as_they_are(command):
    command("features", write_cases("old", 18, 0), "-o", "old/features.csv", "--bin-count", "8")
    table = pd.read_csv("old/features.csv")
    table.to_csv("old/saved.csv", index=False)
    before, after = (train(command, name).json for name in ("old/features.csv", "old/saved.csv"))
    assert after["metrics"]["brier"]["value"] == pytest.approx(before["metrics"]["brier"]["value"])
    pd.concat([table, table.assign(region=2)]).to_csv("old/regions.csv", index=False)
    table.assign(image="gone/" + table["image"]).to_csv("old/moved.csv", index=False)
    for name, rows in (("old/regions.csv", 36), ("old/moved.csv", 18)):
        found = train(command, name).json
        assert any("used as they are" in note for note in found["notes"])
        assert (found["rows"], "note" in found["features"]) == (rows, False)


def test_predict_sends_a_voxel_model_to_segment(command):
    write_table("new.csv")
    model = next((Path(__file__).parents[2] / "models" / "fixtures").glob("voxel*.vxl"))
    refusal = command("predict", model, "new.csv", "-o", "out.csv")
    assert (refusal.status, "voxlearn segment" in refusal.err) == (2, True)
    assert not Path("out.csv").exists()


def test_new_scans_need_the_models_channels_and_are_pooled_by_image(command):
    cases = write_cases("old", 12, 0)
    table = pd.read_csv(cases).assign(image_t2=lambda rows: rows["image"], patient=range(12))
    table.to_csv(cases, index=False)
    train(command, cases, *FEW_FEATURES, "--split", "--per-patient", "max")
    mask = vl.read_image("old/mask0.nii")
    vl.write_image(mask.with_data((mask.data > 0) | (np.indices((40, 40)) < 4).all(0)), "old/mask0.nii")
    table.drop(columns="patient").to_csv(cases, index=False)
    command("predict", "model.vxl", cases, "-o", "out.csv")
    assert pd.read_csv("out.csv")["image"].tolist() == table["image"].tolist()
    table.drop(columns="image_t2").to_csv(cases, index=False)
    assert "the same channels" in command("predict", "model.vxl", cases, "-o", "out.csv").err


def test_an_export_replaces_nothing_of_the_users(command):
    rows = [f"{'ab'[n % 2]},{n % 2 + n % 7 / 3},{n * 13 % 11 / 7}" for n in range(40)]
    Path("metrics.csv").write_text("\n".join(["y,u,v", *rows]))
    line = ("train", "metrics.csv", "--target", "y", "--positive", "b", "--model", "lda", "-o", "m.vxl")
    assert "is an input" in command(*line, "--export", ".").err
    Path("paper").mkdir()
    Path("paper/methods.txt").write_text("my own")
    assert "methods.txt is not on record" in command(*line, "--export", "paper").err
    assert Path("paper/methods.txt").read_text() == "my own"
    assert "auc" in Path("paper/metrics.csv").read_text()

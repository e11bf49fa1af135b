"""A model gets PET in the unit that it learnt from. The stored ones are the first release's."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pydicom
import pytest

import voxlearn as vl
from voxlearn.images.image import Provenance
from voxlearn.tables.origin import table_record, with_record

FIXTURES = Path(__file__).with_name("fixtures")
COHORT = runpy.run_path(str(Path(__file__).with_name("pet_cohort.py")))
QUICK = {"target": "label", "model": "logistic", "folds": 3, "repeats": 1}

pytestmark = pytest.mark.filterwarnings("ignore::voxlearn.VoxlearnWarning")


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return COHORT["write_cohort"](tmp_path_factory.mktemp("pet"))


def stored(name):
    with np.load(FIXTURES / "pet_predictions.npz") as file:
        return file[name]


@pytest.mark.parametrize(("name", "column"), [("trained", "probability_1"), ("clustering", "prediction")])
def test_a_released_model_predicts_from_stored_values(cases, name, column):
    predicted = vl.predict(FIXTURES / f"pet_{name}.vxl", cases).table[column]
    np.testing.assert_allclose(predicted, stored(name), atol=1e-6)


@pytest.mark.parametrize("name", ["voxel", "voxel_normalised"])
def test_a_released_model_labels_stored_values(cases, command, name):
    model, scan = FIXTURES / f"pet_{name}.vxl", cases.with_name("pet3")
    np.testing.assert_array_equal(vl.segment(scan, model=model).labels.data, stored(name))
    assert command("segment", scan, "--model", model, "-o", "out.nii").status == 0
    np.testing.assert_array_equal(vl.read_image("out.nii").data, stored(name))


def test_a_released_model_refuses_what_was_converted_before(cases, tmp_path):
    image = vl.read_image(cases.with_name("pet3"))
    vl.write_image(image, tmp_path / "suv.nii")
    for scan in (image, tmp_path / "suv.nii"):
        with pytest.raises(vl.InputError, match="converted to SUV"):
            vl.segment(scan, model=FIXTURES / "pet_voxel.vxl")
    model, options = vl.load_model(FIXTURES / "pet_trained.vxl"), {"families": "stat", "resample": (4, 4, 4)}
    with pytest.raises(vl.InputError, match="converted to SUV"):
        model.predict(vl.extract_features(cases, **options))
    predicted = model.predict(vl.extract_features(cases, stored_unit=True, **options))
    np.testing.assert_allclose(predicted["probability_1"], stored("trained"), atol=1e-6)


@pytest.mark.parametrize(("stored_unit", "unit"), [(False, "SUV"), (True, "Bq/ml")])
def test_a_new_model_reads_scans_in_its_own_unit(cases, tmp_path, stored_unit, unit):
    options = {"families": "stat", "resample": (4, 4, 4)}
    study = vl.train(cases, stored_unit=stored_unit, **QUICK, **options)
    assert f"values were in {unit}" in study.methods
    study.model.save(tmp_path / "model.vxl")
    own, other = (
        vl.extract_features(cases, stored_unit=x, **options) for x in (stored_unit, not stored_unit)
    )
    found = vl.predict(tmp_path / "model.vxl", cases, stored_unit=not stored_unit).table
    np.testing.assert_allclose(found["probability_1"], study.model.predict(own)["probability_1"])
    with pytest.raises(vl.InputError, match=f"learnt from {unit}"):
        vl.predict(tmp_path / "model.vxl", other)


@pytest.mark.parametrize("stored_unit", [False, True])
def test_a_taught_model_keeps_its_unit(cases, tmp_path, stored_unit):
    marks, scan = cases.with_name("marks.nii"), cases.with_name("pet3")
    taught = vl.teach(cases.with_name("pet1"), marks, trees=5, stored_unit=stored_unit)
    assert taught.settings["normalise"] == stored_unit
    taught.model.save(tmp_path / "model.vxl")
    found = vl.segment(scan, model=tmp_path / "model.vxl", stored_unit=not stored_unit)
    assert (found.labels.data == vl.read_image(marks).data).mean() > 0.99
    with pytest.raises(vl.InputError, match="the model learnt from"):
        vl.segment(vl.read_image(scan, stored_unit=not stored_unit), model=tmp_path / "model.vxl")


def test_plain_files_serve_a_model_of_suv_only_if_they_can_hold_it(cases, tmp_path):
    model = vl.train(cases, **QUICK).model
    assert "pet_suv_peak" in model.schema.features.names
    image = vl.read_image(cases.with_name("pet3"))
    for name, factor in {"suv": 1, "activity": 1000}.items():
        vl.write_image(image.with_data(image.data * factor, Provenance()), tmp_path / f"{name}.nii")
    files = [tmp_path / "suv.nii", tmp_path / "activity.nii", cases.with_name("pet3")]
    new = pd.DataFrame({"image": map(str, files), "mask": str(cases.with_name("ball.nii"))})
    result = vl.predict(model, new)
    assert "learnt from SUV" in result.failures["activity"]
    plain, original = result.table["probability_1"]
    assert plain == pytest.approx(original, abs=1e-3)


def test_a_cohort_in_two_units_is_refused(cases, tmp_path):
    vl.write_image(vl.read_image(cases.with_name("pet0")), tmp_path / "suv.nii")
    files = [tmp_path / "suv.nii", cases.with_name("pet1")]
    mixed = pd.DataFrame({"image": map(str, files), "mask": str(cases.with_name("ball.nii"))})
    with pytest.raises(vl.InputError, match=r"different units.*SUV in .*Bq/ml in "):
        vl.extract_features(mixed, stored_unit=True)


def test_the_unit_is_in_the_tables_file_and_the_report(cases, command):
    found = command("features", cases, "-o", "f.csv", "--families", "pet", "--report", "f.html", "--json")
    assert found.json["units"] == {"ch1": "SUV"}
    assert "measured on values in SUV" in Path("f.html").read_text("utf-8")
    assert vl.train("f.csv", **QUICK).model.measuring.units.names == {"ch1": "SUV"}


def test_columns_for_the_calibration_are_no_features(cases):
    table = vl.read_table(cases).assign(weight_kg=np.arange(60.0, 76), dose_mbq=np.arange(130.0, 146))
    names = vl.train(table, families="stat", **QUICK).model.schema.features.names
    unmasked = vl.find_clusters(table.drop(columns=["mask", "label"]), clusters=2).model.preparation.columns
    measured = vl.extract_features(table, families="stat")
    resaved = vl.find_clusters(pd.DataFrame(measured.to_dict()), clusters=2).model.preparation.columns
    assert "stat_mean" in set(unmasked) & set(resaved)
    assert not {"weight_kg", "dose_mbq"} & {*names, *unmasked, *resaved}


def test_a_parameter_file_measures_suv_unless_its_bins_cannot(cases):
    scan, mask = cases.with_name("pet10"), cases.with_name("ball.nii")  # of 70 kg
    params = {"featureClass": {"firstorder": ["Mean"]}}
    suv, activity = (
        vl.extract_features(scan, mask, params=params, stored_unit=x)["original_firstorder_Mean"].item()
        for x in (False, True)
    )
    assert activity == pytest.approx(1000 * suv)
    with pytest.raises(vl.InputError, match="one bin"):
        vl.extract_features(scan, mask, params={"featureClass": {"glcm": []}})


def test_a_released_model_is_not_given_the_suv_of_a_real_world_mapping(cases, tmp_path):
    mapping, code = pydicom.Dataset(), pydicom.Dataset()
    code.CodeValue, mapping.MeasurementUnitsCodeSequence = "{SUVbw}g/ml", [code]
    mapping.RealWorldValueSlope, mapping.RealWorldValueIntercept = 0.001, 0
    for path in cases.with_name("pet3").iterdir():
        dataset = pydicom.dcmread(path)
        dataset.RealWorldValueMappingSequence = [mapping]
        dataset.save_as(tmp_path / path.name)
    assert vl.read_image(tmp_path).data.max() < 10
    found = vl.segment(tmp_path, model=FIXTURES / "pet_voxel.vxl")
    np.testing.assert_array_equal(found.labels.data, stored("voxel"))


def test_a_table_of_the_first_release_trains_a_model_of_stored_values(cases):
    table = vl.extract_features(cases, families="stat", stored_unit=True)
    entry = {name: value for name, value in table_record(table)["features"].items() if name != "units"}
    released = with_record(table.copy(), {"features": entry})
    model = vl.train(released, **QUICK).model
    np.testing.assert_allclose(model.predict(cases)["probability_1"], model.predict(table)["probability_1"])
    with pytest.raises(vl.InputError, match="as it was stored, but the model learnt from SUV"):
        vl.train(cases, families="stat", as_scanned=True, **QUICK).model.predict(released)


def test_a_pet_without_suv_is_left_out_of_teaching(cases, tmp_path):
    COHORT["write_pet"](tmp_path / "unweighed", 1000 + 3000 * COHORT["BALL"], weight=None)
    files = [tmp_path / "unweighed", cases.with_name("pet1")]
    taught = vl.teach(pd.DataFrame({"image": map(str, files), "labels": str(cases.with_name("marks.nii"))}))
    assert "PatientWeight is missing" in taught.failures["unweighed"]
    assert taught.model.recipe.value_units.names == {"image": "SUV"}

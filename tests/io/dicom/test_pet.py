import json
import zipfile

import nibabel as nib
import numpy as np
import pydicom
import pytest

import voxlearn as vl
from voxlearn.images.modality import check_calibrated
from voxlearn.io.convert import convert

OBJECTS = "0_0 1_0 2_0 2_1 2_2 2_3 2_4 2_5 3_0 3_1 3_2 3_3 3_4 4_0 4_1 4_2 5_0".split()  # noqa: SIM905
VENDOR_FACTORS = {
    "SIEMENS": 4.27483162e-4,
    "GE_MEDICAL_AND_BQML": 5.36738768e-4,
    "PHILIPS_BQML": 7.46374701e-4,
    "RADIOPHARM_DATETIME_UNDEFINED": 3.72108920e-4,
    "BQML_AC_DT_lessThan_S_DT_SIEMENS": 4.06915685e-4,
    "CPS_AND_BQML_AC_DT_-_S_DT": 2.65033128e-4,
    "PHILIPS_CNTS_AND_BQML_SUV": 5.51e-4,
    "PHILIPS_CNTS_AND_SUV": 7.28e-4,
}
# Half of 140 MBq is left after an hour, in 70 kg: 1000 Bq/ml is an SUV of 1.
FIELDS = {
    "Units": "BQML",
    "DecayCorrection": "START",
    "PatientWeight": 70,
    "SeriesDate": "20200101",
    "SeriesTime": "110000",
    "AcquisitionTime": "110000",
    "RadionuclideTotalDose": 140e6,
    "RadionuclideHalfLife": 3600,
    "RadiopharmaceuticalStartTime": "100000",
}
ACTIVITY = np.arange(1000, 1000 + 3 * 8 * 8, dtype=np.uint16).reshape(3, 8, 8)


def fill(dataset, fields):
    tracer = pydicom.Dataset()
    dataset.Modality, dataset.RadiopharmaceuticalInformationSequence = "PT", [tracer]
    for keyword, value in fields.items():
        if keyword == "PhilipsPETPrivateGroup":
            for name, tag in {
                "SUVScaleFactor": 0x70531000,
                "ActivityConcentrationScaleFactor": 0x70531009,
            }.items():
                if name in value:
                    dataset.add_new(tag, "UN", value[name].strip().ljust(12).encode())
        elif value is not None:
            value = value.strip() if isinstance(value, str) else value
            setattr(tracer if keyword.startswith("Radio") else dataset, keyword, value)


@pytest.fixture
def pet(write_series, tmp_path):
    def write(name="pet", **changes):
        return write_series(
            tmp_path / name, ACTIVITY, edit=lambda dataset, _: fill(dataset, FIELDS | changes)
        )

    return write


@pytest.mark.parametrize("name", OBJECTS)
def test_digital_reference_objects(data, tmp_path, name):
    path = data / "pet" / "dro" / f"DRO_{name}.zip"
    image = vl.read_image(path)
    with zipfile.ZipFile(path) as archive:
        mask = vl.read_image(archive.extract("mask/DRO_mask.nii.gz", tmp_path), like=image)
    expected = (0.189, 0.985, 3.977) if name == "2_3" else (0.2, 1, 4)  # 2_3 stores too few digits
    assert np.percentile(image.data[mask.data > 0], [0, 50, 100]) == pytest.approx(expected, abs=0.005)
    assert image.provenance.unit == "SUV"


@pytest.mark.parametrize(("name", "factor"), VENDOR_FACTORS.items())
def test_vendors(data, write_series, tmp_path, name, factor):
    headers = json.loads((data / "pet" / "vendor_headers" / f"{name}-instances.json").read_text())
    folder = write_series(tmp_path, ACTIVITY, edit=lambda dataset, index: fill(dataset, headers[index]))
    np.testing.assert_allclose(vl.read_image(folder).data.T, ACTIVITY * factor, rtol=1e-6)


def test_suv_is_not_converted_again(data):
    image = vl.read_image(data / "pet" / "sarcoma_STS_002_PET.zip", weight_kg=50)
    published = vl.read_image(data / "ibsi2" / "sarcoma" / "STS_002" / "PET_image.nii.gz", like=image)
    np.testing.assert_allclose(image.data, published.data, atol=2e-6)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"RadiopharmaceuticalStartDateTime": "19990707100000"},
        {"RadiopharmaceuticalStartDateTime": "20200101090000+0000", "TimezoneOffsetFromUTC": "+0100"},
        {"SeriesDate": None},
        {"RadionuclideHalfLife": 3 * 86400, "RadiopharmaceuticalStartDateTime": "20191229110000"},
        {
            "SeriesTime": "150000",
            "AcquisitionTime": "110500",
            "FrameReferenceTime": 3e5,
            "Manufacturer": "GE",
        },
    ],
)
def test_times(pet, changes):
    np.testing.assert_allclose(vl.read_image(pet(**changes)).data.T, ACTIVITY / 1000)


@pytest.mark.parametrize(
    ("field", "value", "option"),
    [
        ("PatientWeight", None, {"weight_kg": 70}),
        ("PatientWeight", 0, {"weight_kg": 70}),
        ("PatientWeight", 7000, {"weight_kg": 70}),
        ("PatientWeight", 0.07, {"weight_kg": 70}),
        ("RadionuclideTotalDose", None, {"dose_mbq": 140}),
        ("RadionuclideTotalDose", 3.8, {"dose_mbq": 140}),
        ("RadionuclideTotalDose", 140e3, {"dose_mbq": 140}),
        ("RadionuclideHalfLife", None, {"half_life_min": 60}),
        ("RadiopharmaceuticalStartTime", None, {"uptake_min": 60}),
        ("RadiopharmaceuticalStartTime", "120000", {"uptake_min": 60}),
        ("RadiopharmaceuticalStartTime", "000000", {"uptake_min": 60}),
    ],
)
def test_a_missing_or_absurd_fact_is_named_and_can_be_given(pet, field, value, option):
    folder = pet(**{field: value})
    image = vl.read_image(folder)
    assert (image.provenance.unit, image.data.max()) == ("Bq/ml", ACTIVITY.max())
    with pytest.raises(vl.InputError, match=f"{field}.*`{min(option)}=`"):
        check_calibrated(image)
    np.testing.assert_allclose(vl.read_image(folder, **option).data.T, ACTIVITY / 1000)
    check_calibrated(vl.read_image(folder, stored_unit=True))


@pytest.mark.parametrize(
    "changes", [{"Units": "CNTS"}, {"Units": None}, {"CorrectedImage": ["DECY", "NORM"]}]
)
def test_uncalibrated_counts_are_no_suv(pet, changes):
    assert min(changes) in vl.read_image(pet(**changes)).provenance.suv_problem


@pytest.mark.parametrize("ending", [".nii.gz", ".nrrd", ".mha", ".tif", ".ome.tif", ".zarr"])
def test_the_unit_survives_conversion(pet, tmp_path, ending):
    convert(pet(), suv := tmp_path / f"suv{ending}")
    assert vl.describe(suv).summary()["unit"] == "SUV"
    np.testing.assert_allclose(vl.read_image(suv).data.T, ACTIVITY / 1000)

    convert(pet(), stored := tmp_path / f"stored{ending}", stored_unit=True)
    assert "PatientWeight" in vl.read_image(stored).provenance.suv_problem
    given = vl.read_image(stored, weight_kg=70, dose_mbq=140, uptake_min=60, half_life_min=60)
    np.testing.assert_allclose(given.data.T, ACTIVITY / 1000)


def test_a_bids_sidecar_gives_the_unit(tmp_path):
    nib.save(nib.Nifti1Image(ACTIVITY, np.eye(4)), tmp_path / "pet.nii")
    (tmp_path / "pet.json").write_text('{"TracerRadionuclide": "F18", "Units": "Bq/mL"}')
    assert {"property": "unit", "value": "Bq/ml"} in vl.describe(tmp_path / "pet.nii").rows()


def test_a_given_weight_replaces_the_one_in_philips_factor(pet):
    folder = pet(Units="CNTS", PhilipsPETPrivateGroup={"SUVScaleFactor": "0.002"})
    np.testing.assert_allclose(vl.read_image(folder, weight_kg=35).data.T, ACTIVITY / 1000)


def test_measuring_stops_until_a_case_list_gives_the_weight(pet, tmp_path):
    scan = vl.read_image(pet(PatientWeight=None))
    vl.write_image(scan.with_data(np.ones(scan.shape, bool)), tmp_path / "mask.nii")
    with pytest.raises(vl.InputError, match="PatientWeight"):
        vl.extract_features(tmp_path / "pet", tmp_path / "mask.nii")
    (tmp_path / "cases.csv").write_text("case,image,mask,weight_kg\na,pet,mask.nii,70\nb,pet,mask.nii,35\n")
    table = vl.extract_features(tmp_path / "cases.csv", families=["stat"])
    assert table["stat_max"].tolist() == pytest.approx([ACTIVITY.max() / 1000, ACTIVITY.max() / 2000])

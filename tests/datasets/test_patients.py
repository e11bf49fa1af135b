import numpy as np
import pandas as pd
import pytest

from voxlearn.datasets.patients import find_patients
from voxlearn.runtime.errors import InputError

ROWS = np.arange(60)


def patient_count(patient=None, **columns):
    table = pd.DataFrame({**columns, "label": ROWS // 3 % 2, "size": ROWS / 7})
    found = find_patients(table, patient, "label", [])
    return found.keys(table).nunique() if found else len(table)


@pytest.mark.parametrize("name", ["PatientID", "subject#", "Case ID", "MRN"])
def test_a_repeating_id_stops_the_run_until_it_is_explained(name):
    with pytest.raises(InputError, match=f"`patient='{name}'`.*`patient='none'`"):
        patient_count(**{name: ROWS // 3})
    assert patient_count(name, **{name: ROWS // 3}) == 20
    assert patient_count("none", **{name: ROWS // 3}) == 60


def test_a_column_named_patient_is_honoured_in_any_spelling():
    ids = [f"{prefix}{row // 3}" for row, prefix in zip(ROWS, ["P", "p", " P "] * 20, strict=True)]
    assert patient_count(Patient=ids, lesion_id=ROWS % 3) == 20


def test_ids_that_number_a_patients_rows_are_told_from_those_that_number_a_sites_patients():
    assert patient_count(name=[f"phon_S{row // 3:02}_{row % 3}" for row in ROWS]) == 20
    assert patient_count(name=[f"site{row // 10}_{row % 10:03}" for row in ROWS]) == 60
    assert patient_count(name=[f"TCGA-{row // 3:02}-{row:04}" for row in ROWS]) == 60

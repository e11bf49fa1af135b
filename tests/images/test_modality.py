import numpy as np
import pytest

import voxlearn as vl
from voxlearn.images.image import Provenance
from voxlearn.images.modality import modality_of, unit_of

NOISE = np.random.default_rng(0).normal(size=(64, 64, 8))


def abdomen(padding=None):
    """Soft tissue with a little gas."""
    values = 40 + 15 * NOISE
    values[28:34, 28:34] -= 1040
    if padding:
        values[:8] = padding
    return values


@pytest.mark.parametrize("values", [abdomen(), abdomen(-3024), np.pad(abdomen(), 9, constant_values=-1000)])
def test_ct_is_known_by_its_air(values):
    assert (modality_of(vl.Image(values)), unit_of(vl.Image(values))) == ("CT", "HU")


@pytest.mark.parametrize("gain", [1, 400, 1000, 4096])
def test_other_signed_values_are_not_taken_for_ct(gain):
    assert (modality_of(vl.Image(gain * NOISE)), unit_of(vl.Image(gain * NOISE))) == (None, None)


def test_what_the_file_states_holds():
    image = vl.Image(abdomen(), provenance=Provenance(modality="PT", unit="SUV"))
    assert (modality_of(image), unit_of(image)) == ("PT", "SUV")

import pytest

from voxlearn import MissingExtraError
from voxlearn.runtime.errors import import_extra


def test_a_missing_extra_names_its_packages_for_those_who_have_no_clone():
    with pytest.raises(MissingExtraError, match=r'voxlearn\[itk\].*pip install "simpleitk>=[\d.]+"\n'):
        import_extra("no_such_module", extra="itk", purpose="NRRD")

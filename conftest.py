"""What the examples in docstrings may assume."""

from typing import Any

import numpy as np
import pandas as pd
import pytest

import voxlearn as vl


@pytest.fixture(autouse=True)
def example_setting(request: pytest.FixtureRequest, doctest_namespace: dict[str, Any]) -> None:
    """The usual imports, and an empty working folder for the files that an example writes."""
    if isinstance(request.node, pytest.DoctestItem):
        doctest_namespace.update(np=np, pd=pd, vl=vl)
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))

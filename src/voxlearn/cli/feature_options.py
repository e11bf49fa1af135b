"""The options of every command that measures features."""

from typing import Annotated

from cyclopts import Parameter

from voxlearn.features.settings import FeatureSettings

FeatureOptions = Annotated[FeatureSettings, Parameter(name="*", group="Measuring")]
"""Declare `settings: FeatureOptions = DEFAULTS`."""

DEFAULTS = FeatureSettings()

"""The options of every command that measures features."""

from typing import Annotated

from cyclopts import Parameter

from voxlearn.features.settings import DEFAULTS, FeatureSettings

__all__ = ["DEFAULTS", "FeatureOptions"]

FeatureOptions = Annotated[FeatureSettings, Parameter(name="*", group="Measuring")]
"""Declare `settings: FeatureOptions = DEFAULTS`."""

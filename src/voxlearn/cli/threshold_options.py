"""The options of the commands that turn scores into classes."""

from typing import Annotated

from cyclopts import Parameter

from voxlearn.metrics.thresholds import ThresholdRule

ThresholdOptions = Annotated[
    ThresholdRule, Parameter(name="*", group="Threshold, for two classes", consume_multiple=False)
]
NO_RULE = ThresholdRule()
"""Declare `rule: ThresholdOptions = NO_RULE`."""

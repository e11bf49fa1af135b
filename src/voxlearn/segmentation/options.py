"""Checking the options of the jobs on images."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Any, Literal, get_args

import numpy as np

from voxlearn.runtime.checks import check_choice, check_count
from voxlearn.runtime.errors import InputError, LimitError
from voxlearn.segmentation.methods.fit import Fit
from voxlearn.segmentation.segmentation import MOST_CLASSES

Method = Literal["tissue", "threshold", "kmeans", "gmm", "meanshift", "som"]


def method_options(method: Method, options: Mapping[str, Any]) -> tuple[Callable[..., Fit], dict[str, Any]]:
    """The method's function and all its options, with defaults for those that are None or not given."""
    check_choice("method", method, get_args(Method))
    run = import_module(f"voxlearn.segmentation.methods.{method}").fit
    parameters = inspect.signature(run).parameters.values()
    defaults = {option.name: option.default for option in parameters if option.kind == option.KEYWORD_ONLY}
    given = {name: value for name, value in options.items() if value is not None}
    if unknown := given.keys() - defaults:
        raise InputError(f"The {method} method has no option {min(unknown)}. It has: {', '.join(defaults)}.")
    if "thresholds" in given:
        given["thresholds"] = np.ravel(given["thresholds"]).tolist()
    return run, defaults | given


def wanted_classes(classes: Any, names: Sequence[str], options: Mapping[str, Any]) -> int | None:
    """The number of classes, or None if the scan is to decide."""
    if np.ndim(names) != 1:
        raise InputError(f"names must be a list with one name for each class; got {names!r}.")
    if classes in (None, "auto") and options.get("thresholds"):
        classes = len(options["thresholds"]) + 1
    elif classes is None:
        classes = len(names) or (2 if options.get("rule") == "minimum-error" else 3)
    if classes == "auto":
        if len(names):
            raise InputError("The names fix the number of classes. Leave out either them or --classes auto.")
        return None
    check_count('classes, unless "auto",', classes, 2)
    if len(names) not in (0, classes):
        raise InputError(f"{len(names)} names were given for {classes} classes.")
    if classes > MOST_CLASSES:
        raise LimitError(f"At most {MOST_CLASSES} classes can be made, not {classes}. Try `supervoxels`.")
    return int(classes)

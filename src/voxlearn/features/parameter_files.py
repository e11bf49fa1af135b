"""Reading and checking a PyRadiomics parameter file."""

import math
import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from voxlearn.algorithms.filters.filter_bank import wavelet_taps
from voxlearn.algorithms.filters.pyradiomics_images import DERIVED
from voxlearn.features.catalogue import class_tags, pyradiomics_names
from voxlearn.runtime.checks import check_amount, check_choice, check_count
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.formatting import to_plain

SPLINE_DEGREES = {"sitkNearestNeighbor": 0, "sitkLinear": 1, "sitkBSpline": 3, 1: 0, 2: 1, 3: 3}
"""By the name or number that SimpleITK gives an interpolator."""
_LARGEST_FILE = 2**20  # bytes

_Check = Callable[[str, Any], object]


def _one_of(*choices: Any) -> _Check:
    return partial(check_choice, choices=choices)


def _list_of(check: _Check, least: int, most: int) -> _Check:
    def check_list(name: str, values: Any) -> None:
        if not isinstance(values, list) or not least <= len(values) <= most:
            raise InputError(f"{name} must be a list of {least} to {most} numbers.")
        for value in values:
            check(name, value)

    return check_list


_flag = _one_of(True, False)
_number = partial(check_amount, low=-math.inf)
_positive = partial(check_amount, zero=False)
_SETTINGS: dict[str, tuple[Any, _Check]] = {
    "label": (1, check_count),
    "correctMask": (False, _flag),
    "minimumROIDimensions": (2, _one_of(1, 2, 3)),
    "minimumROISize": (0, partial(check_count, least=0)),
    "normalize": (False, _flag),
    "normalizeScale": (1, _positive),
    "removeOutliers": (None, _positive),
    "resampledPixelSpacing": (None, _list_of(check_amount, 2, 3)),
    "interpolator": ("sitkBSpline", _one_of(*SPLINE_DEGREES)),
    "padDistance": (5, partial(check_count, least=0)),
    "preCrop": (False, _flag),
    "resegmentRange": (None, _list_of(_number, 1, 2)),
    "resegmentMode": ("absolute", _one_of("absolute", "relative", "sigma")),
    "resegmentShape": (False, _flag),
    "binWidth": (25, _positive),
    "binCount": (None, partial(check_count, most=4096)),
    "force2D": (False, _flag),
    "force2Ddimension": (0, _one_of(0, 1, 2)),
    "voxelArrayShift": (0, _number),
    "sigma": ([], _list_of(_positive, 1, 100)),
    "wavelet": ("coif1", lambda _, name: wavelet_taps(str(name))),
    "level": (1, partial(check_count, most=10)),
    "start_level": (0, partial(check_count, least=0, most=10)),
    "gradientUseSpacing": (True, _flag),
    # Only some of PyRadiomics' values are supported.
    "weightingNorm": (None, _one_of("no_weighting")),
    "distances": ([1], _one_of([1])),
    "symmetricalGLCM": (True, _one_of(True)),
    "gldm_a": (0, _one_of(0)),
    "label_channel": (0, _one_of(0)),
    # These change no feature.
    "additionalInfo": (True, _flag),
    "geometryTolerance": (None, lambda *_: None),
}
"""PyRadiomics' default, and the check of another value."""


def read_parameters(source: Any) -> dict[str, Any]:
    """The checked contents of a YAML or JSON file, or of a mapping like one, with all three sections."""
    if isinstance(source, Mapping):
        name, contents = "`params=`", source
    elif isinstance(source, str | os.PathLike):
        name, contents = Path(source).name, _load(Path(source))
    else:
        raise InputError(f"`params=` takes a PyRadiomics parameter file; got {type(source).__name__}.")
    try:
        sections = _supported("section", contents, ("imageType", "featureClass", "setting"))
        types = _supported("image type", sections.get("imageType") or {"Original": {}}, DERIVED)
        classes = _supported("feature class", sections.get("featureClass"), pyradiomics_names()["classes"])
        parameters = {
            "imageType": {kind: _settings(own) for kind, own in types.items()},
            "featureClass": {kind: _features(kind, names) for kind, names in classes.items()},
            "setting": _settings(sections.get("setting")),
        }
        if "LoG" in types and not settings_of(parameters, "LoG")["sigma"]:
            raise InputError("LoG needs sigma, as in LoG: {sigma: [1.0, 3.0]}.")
    except InputError as error:
        raise InputError(f"{name} cannot be used. {error}") from None
    return parameters


def settings_of(parameters: Mapping[str, Any], image_type: str = "") -> dict[str, Any]:
    """Every setting: an image type's own, else the file's, else PyRadiomics' default."""
    defaults = {name: default for name, (default, _) in _SETTINGS.items()}
    return defaults | parameters["setting"] | parameters["imageType"].get(image_type, {})


def _load(path: Path) -> Any:
    import yaml

    if not path.is_file():
        raise InputError(f"There is no parameter file {path}.")
    if path.stat().st_size > _LARGEST_FILE:
        raise InputError(f"{path.name} is too large for a parameter file.")
    try:
        contents = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise InputError(f"{path.name} is not valid YAML or JSON: {error}") from None
    if not contents:
        raise InputError(f"The parameter file {path.name} is empty.")
    return contents


def _supported(kind: str, given: Any, known: Any) -> Mapping[str, Any]:
    if not isinstance(given or {}, Mapping):
        raise InputError(f"Each {kind} must be a name followed by a colon.")
    for name in given or {}:
        if name not in known:
            raise InputError(f"The {kind} {name} is not supported. These are: {', '.join(known)}.")
    return given or {}


def _settings(given: Any) -> dict[str, Any]:
    """An empty setting has its default, but an empty interpolator turns resampling off."""
    settings = {}
    for name, value in _supported("setting", given, _SETTINGS).items():
        if value is not None:
            settings[name] = to_plain(value)
            _SETTINGS[name][1](name, settings[name])
        elif name == "interpolator":
            settings[name] = None
    return settings


def _features(kind: str, names: Any) -> list[str]:
    if not isinstance(names or [], list | tuple):
        raise InputError(f"The features of {kind} must be a list.")
    return list(_supported(f"{kind} feature", dict.fromkeys(map(str, names or [])), class_tags(kind)))

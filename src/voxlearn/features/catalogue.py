"""Which features there are, what their columns are called, and what they mean."""

import tomllib
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

VERSION = 1
"""Of the definitions. It rises whenever the same image, mask and settings would give another value."""

FAMILIES: dict[str, Any] = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
DIRECTIONAL = ("cm", "rlm")
TEXTURES = (*DIRECTIONAL, "szm", "dzm", "ngt", "ngl")
GROUPS = {
    "shape": ("morph",),
    "morphology": ("morph",),
    "intensity": ("loc", "stat", "ih", "ivh"),
    "firstorder": ("loc", "stat", "ih", "ivh"),
    "statistics": ("stat",),
    "histogram": ("ih",),
    "texture": TEXTURES,
    "glcm": ("cm",),
    "glrlm": ("rlm",),
    "glszm": ("szm",),
    "gldzm": ("dzm",),
    "ngtdm": ("ngt",),
    "ngldm": ("ngl",),
    "gldm": ("ngl",),
}
"""Other names for families."""
AGGREGATION_NAMES = ("2D_avg", "2D_comb", "2_5D_avg", "2_5D_comb", "3D_avg", "3D_comb")


class Feature(NamedTuple):
    column: str
    family: str
    tag: str
    aggregation: str
    """As it ends the column's name, or empty."""
    meaning: str
    of_mask: bool
    """It depends on the mask alone, and so is the same for every channel."""


@cache
def select_features(
    families: tuple[str, ...], aggregations: tuple[str, ...], *, flat: bool, slow: bool
) -> tuple[Feature, ...]:
    """The columns of one channel, in order."""
    features = []
    for family in families:
        entry = FAMILIES[family]
        meanings = entry.get("flat" if flat else "solid", {}) | entry["features"]
        for ending in dict.fromkeys(_column_ending(family, aggregation) for aggregation in aggregations):
            for tag, meaning in meanings.items():
                column = "_".join(filter(None, (family, tag, ending)))
                of_mask = "geometry" in entry and tag not in entry["with_intensity"]
                if slow or tag not in entry.get("slow", ()):
                    features.append(Feature(column, family, tag, ending, meaning, of_mask))
    return tuple(features)


def feature_named(column: str) -> Feature | None:
    """The feature that a column holds, with or without a channel's suffix."""
    every = _by_column()
    while column and column not in every:
        column = column.rpartition("_")[0]
    return every.get(column)


@cache
def pyradiomics_names() -> dict[str, dict[str, dict[str, str]]]:
    """The family and tag of each feature of PyRadiomics' classes, under "classes" and "deprecated"."""
    return tomllib.loads(Path(__file__).with_name("pyradiomics_names.toml").read_text("utf-8"))


def family_of(column: str) -> str | None:
    """The family of a column that voxlearn measures, under IBSI's name or under PyRadiomics'."""
    if feature := feature_named(column):
        return feature.family
    kind, name = [*column.split("_"), "", ""][1:3]
    return class_tags(kind).get(name, "").partition("_")[0] or None


def class_tags(kind: str) -> dict[str, str]:
    """Those of every feature of one of PyRadiomics' classes that a parameter file may name."""
    return pyradiomics_names()["classes"].get(kind, {}) | pyradiomics_names()["deprecated"].get(kind, {})


@cache
def _by_column() -> dict[str, Feature]:
    every = partial(select_features, tuple(FAMILIES), AGGREGATION_NAMES, slow=True)
    return {feature.column: feature for feature in every(flat=True) + every(flat=False)}


def _column_ending(family: str, aggregation: str) -> str:
    """Only matrices that have a direction can be averaged or merged over directions."""
    if family not in TEXTURES:
        return ""
    return aggregation if family in DIRECTIONAL else aggregation.rpartition("_")[0]


def explain_features(families: tuple[str, ...]) -> list[dict[str, str]]:
    """Each feature once, without its aggregation."""
    return [
        {
            "feature": f"{family}_{tag}",
            "family": FAMILIES[family]["title"],
            "images": images,
            "meaning": f"{meaning} (needs `all=True`)"
            if tag in FAMILIES[family].get("slow", ())
            else meaning,
        }
        for family in families
        for group, images in (("solid", "3-D"), ("features", "any"), ("flat", "2-D"))
        for tag, meaning in FAMILIES[family].get(group, {}).items()
    ]

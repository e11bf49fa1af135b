"""Whether and how a table's columns are scaled before distances are measured.

It is apart from `point_scaling.py` so that applying a model does not import scikit-learn.
"""

import re

import numpy as np

from voxlearn.algorithms.arrays import Floats
from voxlearn.preprocess.scalers import StandardScaler, make_scaler, scaling_name
from voxlearn.runtime.checks import check_choice
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.formatting import to_text
from voxlearn.runtime.messages import note

SCALINGS = ("auto", "none", "zscore", "minmax", "unit", "softmax", "robust")

_WIDELY = 5  # the ratio of standard deviations beyond which one column drowns another
_COORDINATE = re.compile(
    r"((pos|position|coord|centroid|centre|center) ?)?[xyz]( ?(pos|coord|mm|cm|um|µm|px|m))?"
    r"|lat(itude)?|lon(g|gitude)?|easting|northing"
    r"|(component|pc|pca|dim|coord|axis|umap|tsne|mds|pixel|pix|px|voxel) ?\d+( \d+)*|\d+x\d+"
)


def choose_scaling(scale: str, values: Floats, columns: list[str], *, named: bool) -> str:
    """Resolve "auto", and say why: z-scores for named measurements of widely different spread, else none."""
    scale = scaling_name(scale)
    check_choice("scale", scale, SCALINGS)
    if scale != "auto":
        return scale
    lowest, highest = values.min(axis=0), values.max(axis=0)
    varying = highest - lowest > 1e-13 * np.abs(values[0])  # less is the rounding of a constant
    spreads = np.where(varying, values.std(axis=0), np.nan)
    if np.count_nonzero(spreads > 0) < 2:
        note("The columns were not scaled: there are no two that vary.")
        return "none"
    if np.nanmax(spreads) <= _WIDELY * np.nanmin(spreads):
        reason = "their spreads are alike"
    elif not named:
        reason = "without names they are taken for coordinates or pixels"
    elif all(_COORDINATE.fullmatch(re.sub(r"[\W_]+", " ", name.lower()).strip()) for name in columns):
        reason = "their names are those of coordinates or pixels"
    elif _are_grey_levels(lowest, highest):
        reason = "they share one range, as pixels do"
    else:
        wide, narrow = np.nanargmax(spreads), np.nanargmin(spreads)
        ratio = to_text(float(f"{spreads[wide] / spreads[narrow]:.2g}"))
        note(
            f"The columns were z-scored, as {columns[wide]} spreads {ratio} "
            f"times as widely as {columns[narrow]}. To leave them as they are, use `scale='none'`."
        )
        return "zscore"
    note(f"The columns were not scaled: {reason}. To give each the same weight, use `scale='zscore'`.")
    return "none"


def offsets_and_scales(
    values: Floats, scale: str, target: tuple[float, float] | None
) -> tuple[Floats, Floats]:
    """The scaling as `(x - offsets) / scales`; for softmax, what comes before the logistic function."""
    if target is not None and scale != "minmax":
        raise InputError("`range=` belongs to `scale='minmax'`.")
    if scale == "none":
        return np.zeros(values.shape[1]), np.ones(values.shape[1])
    standard = StandardScaler().fit(values)
    if scale in ("zscore", "softmax"):
        return standard.mean_, standard.scale_
    # Fitted to z-scores, a scaler's fallback for a spread of 0 does not depend on the column's unit.
    scaler = make_scaler(scale, target or (0, 1)).fit(standard.transform(values))
    zero, one = scaler.inverse_transform(np.outer([0.0, 1.0], np.ones(values.shape[1])))
    return standard.mean_ + zero * standard.scale_, (one - zero) * standard.scale_


def _are_grey_levels(lowest: Floats, highest: Floats) -> bool:
    """Many columns, most of which reach nearly from the table's lowest value to its highest."""
    return len(lowest) >= 16 and bool(np.median(highest - lowest) >= 0.75 * (highest.max() - lowest.min()))

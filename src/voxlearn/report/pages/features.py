"""The report of `features`."""

from collections import Counter
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from voxlearn.features.catalogue import FAMILIES, family_of, feature_named
from voxlearn.features.feature_table import Features
from voxlearn.features.reliability import GRADES, grade_counts
from voxlearn.images.labels import label_array
from voxlearn.images.region_table import CENTROID
from voxlearn.report.alignment import with_alignment
from voxlearn.report.page import Block, Page, Section, Table
from voxlearn.report.palette import colour
from voxlearn.report.plots import plot
from voxlearn.report.viewer import view_labels
from voxlearn.runtime.messages import private_detail, private_name
from voxlearn.runtime.results import Row

_SIDE_BY_SIDE = 4
_ENOUGH_TO_PLOT = 10
_MOST_IN_LEGEND = 12
_MOST_CORRELATED = 600
_REDUNDANT = 0.9


def build(result: Features) -> Page:
    values = result.frame[list(result.record.columns)]
    cases = list(dict.fromkeys(names["case"] for names in result.row_names if "case" in names))
    sections = [Section("Regions", _regions(result))]
    if result.failures:
        rows = [{"case": case, "cause": private_detail(cause)} for case, cause in result.failures.items()]
        sections.append(Section("Cases that were not measured", [Table(rows)]))
    if len(values) >= _ENOUGH_TO_PLOT:
        sections.append(Section("Across the regions", _overview(result, values)))
    if result.reliability:
        sections.append(Section("Reliability", _reliability(result.reliability)))
    sections += _families(result, values)
    counted = "1 region" if len(values) == 1 else f"{len(values):,} regions"
    if len(cases) > 1:
        counted += f" in {len(cases):,} cases"
    if units := result.record.units.describe():
        counted += f", measured on values in {units}"
    page = Page(
        title=f"Features of {result.images[0].name}" if result.images else "Features",
        lead=f"{values.shape[1]:,} features of {counted} (definitions: version {result.record.version}).",
        sections=sections,
    )
    return with_alignment(page, [*result.images, result.mask])


def _regions(result: Features) -> list[Block]:
    table = Table(result.rows(), "A few features of each region. Lengths are in mm.", most_rows=12)
    if result.mask is None:
        return [table]
    labels = label_array(result.mask)
    in_memory_order = labels.ravel("K")
    found = np.unique(in_memory_order[in_memory_order != 0]).tolist()
    named = result.mask.provenance.label_names
    legend = {label: named.get(label, f"region {label}") for label in found}
    shown = result.mask.with_data(labels)
    legend = legend if len(legend) <= _MOST_IN_LEGEND else {}
    return [view_labels(result.images[0], shown, legend, "The mask as it was given.", outlines=True), table]


def _overview(result: Features, values: pd.DataFrame) -> list[Block]:
    shown = [name for name in result.rows()[0] if name in values and values[name].nunique() > 1][:6]
    blocks: list[Block] = []
    if shown:
        draw, caption = partial(_draw_histograms, values[shown]), "Look at any region that stands alone."
        blocks.append(plot(draw, caption, wide=True, height=2.2, ncols=len(shown), squeeze=False))
    ranks = values.loc[:, values.nunique() > 1].iloc[:, :_MOST_CORRELATED].rank()
    if ranks.shape[1] < 2:
        return blocks
    strength, names = np.abs(np.corrcoef(ranks.fillna(ranks.mean()), rowvar=False)), list(ranks)
    repeats = np.count_nonzero(np.tril(strength > _REDUNDANT, -1).any(1))
    caption = (
        f"Rank correlation between features, without its sign. {repeats} of {len(names)} correlate with "
        f"an earlier one at more than {_REDUNDANT}."
    )
    blocks.append(plot(partial(_draw_correlations, strength, names), caption, height=4.4))
    if (size := result.record.size_column) in names:
        with_size = strength[names.index(size)]
        caption = f"{(with_size > _REDUNDANT).sum() - 1} features say little more than the region's size."
        draw = partial(_draw_by_family, with_size, names, "rank correlation with size", [_REDUNDANT])
        blocks.append(plot(draw, caption, height=4.4))
    return blocks


def _reliability(rows: list[Row]) -> list[Block]:
    ranked = sorted((row for row in rows if not np.isnan(row["icc"])), key=lambda row: row["icc"])
    iccs, names = np.array([row["icc"] for row in rows]), [row["feature"] for row in rows]
    draw = partial(_draw_by_family, iccs, names, "ICC", [least for least in GRADES.values() if least > 0])
    caption = "Each dot is a feature. An ICC of 1 means that the outline makes no difference."
    return [
        plot(draw, caption, height=4.4),
        Table(grade_counts(rows)),
        Table(ranked, "The least reliable features, with 95% intervals.", most_rows=20),
    ]


def _families(result: Features, values: pd.DataFrame) -> list[Section]:
    if len(values) <= _SIDE_BY_SIDE:
        cells = values.T.set_axis([_heading(names) for names in result.row_names], axis=1)
    else:
        cells = values.quantile([0, 0.25, 0.5, 0.75, 1]).T
        cells.columns = ["min", "25%", "median", "75%", "max"]
        if values.isna().any(axis=None):
            cells["undefined"] = values.isna().sum()
    rows: dict[str, list[Row]] = {}
    for column, row in cells.to_dict("index").items():
        feature = feature_named(column)
        meaning = feature.meaning if feature else ""
        rows.setdefault(_family(column), []).append({"feature": column, **row, "meaning": meaning})
    return [Section(FAMILIES[family]["title"], [Table(listed)]) for family, listed in rows.items()]


def _heading(names: Row) -> str:
    """Such as "region 1 (GTV-1) lesion 2"."""
    if "case" in names:
        names = names | {"case": private_name(names["case"])}
    return " ".join(
        f"({name})" if kind == "region_name" else f"{kind} {name}"
        for kind, name in names.items()
        if kind not in CENTROID
    )


def _family(column: str) -> str:
    return family_of(column) or column.partition("_")[0]


def _draw_histograms(values: pd.DataFrame, grid: Any) -> None:
    for axes, name in zip(grid[0], values, strict=True):
        axes.hist(values[name].dropna(), 20)
        axes.set_xlabel(name)
        axes.locator_params(nbins=3)
    grid[0, 0].set_ylabel("regions")


def _draw_correlations(strength: Any, names: list[str], axes: Any) -> None:
    order = sorted(range(len(names)), key=lambda index: list(FAMILIES).index(_family(names[index])))
    sizes = Counter(_family(names[index]) for index in order)
    middles = np.cumsum(list(sizes.values())) - np.array(list(sizes.values())) / 2 - 0.5
    ticks = {name: at for name, at in zip(sizes, middles, strict=True) if sizes[name] > len(names) / 30}
    axes.figure.colorbar(axes.imshow(strength[np.ix_(order, order)], "Blues", vmin=0, vmax=1), shrink=0.7)
    axes.set_xticks(list(ticks.values()), list(ticks), rotation=90)
    axes.set_yticks(list(ticks.values()), list(ticks))


def _draw_by_family(scores: Any, names: list[str], label: str, marks: list[float], axes: Any) -> None:
    families = list(dict.fromkeys(map(_family, names)))
    jitter = np.arange(len(names)) * 0.618 % 1 * 0.5 - 0.25
    axes.scatter(scores, [families.index(_family(name)) for name in names] + jitter, 12, colour(0), alpha=0.7)
    for mark in marks:
        axes.axvline(mark, color=colour(-1), linewidth=0.8, linestyle=":")
    titles = [FAMILIES[family]["title"].removesuffix(" tone difference") for family in families]
    axes.set_yticks(range(len(families)), titles)
    axes.invert_yaxis()
    axes.set_xlabel(label)

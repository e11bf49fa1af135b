"""Measuring one region of one channel: which algorithm gives which family."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.radiomics import margin, posterior, shape, statistics, windows
from voxlearn.algorithms.radiomics.cooccurrence import cooccurrence_features
from voxlearn.algorithms.radiomics.levels import AGGREGATIONS, Levels, discretise
from voxlearn.algorithms.radiomics.neighbours import neighbour_features
from voxlearn.algorithms.radiomics.outline import outline_features
from voxlearn.algorithms.radiomics.region import Floats, Region, Values
from voxlearn.algorithms.radiomics.runs import run_features
from voxlearn.algorithms.radiomics.zones import zone_features
from voxlearn.features.boxes import Box
from voxlearn.features.catalogue import FAMILIES, TEXTURES, column_ending
from voxlearn.features.channels import Channel
from voxlearn.features.preparation import grey_bins, volume_bins
from voxlearn.features.settings import FeatureSettings
from voxlearn.runtime.threads import map_threads

Task = tuple[tuple[str, ...], str, Callable[[], tuple[Values, ...]]]
"""Some families, their aggregation, and the call that gives the values of each."""

BINNED = frozenset({"ih", *TEXTURES})
# Long tasks come first, and those that are mostly Python overlap with one that leaves the interpreter free.
_ORDER = ("szm", "margin", "morph", "rlm", "cm", "ngt", "stat", "loc", "ih")
_WORTH_THREADS = 20_000  # voxels
# Beyond these the image is a microscope's, where 1 cm³ is not local and costs the whole image.
_LARGEST_BALL = 2**22  # voxels
_FINEST_SPACING = 0.015  # mm


def measure_region(region: Region, box: Box, channel: Channel, settings: FeatureSettings) -> Floats:
    """The values of `settings.features`, for a region that lies in `box` of the channel."""
    corner = np.array([side.start - 1 for side in box])
    wanted = set(settings.families or FAMILIES)
    tasks = [
        task for task in _tasks(region, corner, channel, settings, wanted) if wanted.intersection(task[0])
    ]
    tasks.sort(key=lambda task: _ORDER.index(task[0][0]))
    outcomes = map_threads(_run, tasks) if len(region.voxels) > _WORTH_THREADS else map(_run, tasks)
    found = {
        (family, column_ending(family, aggregation)): values
        for (families, aggregation, _), outcome in zip(tasks, outcomes, strict=True)
        for family, values in zip(families, outcome, strict=True)
    }
    row = np.array(
        [found[f.family, f.aggregation][f.tag] for f in settings.features(region.flat)], np.float64
    )
    row[np.isinf(row)] = np.nan
    return row + 0.0  # no negative zeros


def _run(task: Task) -> tuple[Values, ...]:
    with np.errstate(all="ignore"):  # 0/0 is how a formula says that it is undefined
        return task[2]()


def _tasks(
    region: Region, corner: NDArray[np.int64], channel: Channel, settings: FeatureSettings, wanted: set[str]
) -> Iterator[Task]:
    if wanted & BINNED:
        levels = discretise(region, grey_bins(region.low, region.high, settings))
        yield from _texture_tasks(levels, settings.aggregations(region.flat))
        yield ("ih",), "", lambda: (statistics.histogram_features(levels),)
    yield ("margin",), "", lambda: (_margin(region, corner, channel),)
    yield ("morph",), "", lambda: (_shape(region, settings.all),)
    yield ("stat", "ivh"), "", partial(_intensities, region, settings)
    yield ("loc",), "", lambda: (_peaks(region, corner, channel, settings.all),)


def _texture_tasks(levels: Levels, names: tuple[str, ...]) -> Iterator[Task]:
    for name in {column_ending("szm", name): name for name in names}.values():
        yield ("szm", "dzm"), name, partial(zone_features, levels, AGGREGATIONS[name])
        yield ("ngt", "ngl"), name, partial(neighbour_features, levels, AGGREGATIONS[name])
    for name in names:
        yield ("rlm",), name, partial(lambda way: (run_features(levels, way),), AGGREGATIONS[name])
        yield ("cm",), name, partial(lambda way: (cooccurrence_features(levels, way),), AGGREGATIONS[name])


def _intensities(region: Region, settings: FeatureSettings) -> tuple[Values, Values]:
    tallied = statistics.tally(region.values)
    curve = statistics.intensity_volume_features(tallied, *volume_bins(tallied, settings))
    return statistics.statistics(tallied), curve


def _shape(region: Region, slow: bool) -> Values:
    values = shape.flat_features(region) if region.flat else shape.solid_features(region, slow=slow)
    if slow:
        from voxlearn.algorithms.radiomics.autocorrelation import autocorrelation_features

        values |= autocorrelation_features(region)
    return values


def _margin(region: Region, corner: NDArray[np.int64], channel: Channel) -> Values:
    reach = margin.surround_reach(region)
    values = margin.margin_features(
        region, channel.window(corner - reach, corner + region.mask.shape + reach)
    )
    if region.flat:
        start, stop = posterior.posterior_box(region)
        values |= posterior.posterior_features(region, channel.window(corner + start, corner + stop))
        values |= outline_features(region)
    return values


def _peaks(region: Region, corner: NDArray[np.int64], channel: Channel, slow: bool) -> Values:
    ball = windows.ball(region.steps, windows.PEAK_RADIUS, channel.shape, _LARGEST_BALL)
    if ball is None or region.spacing.min() < _FINEST_SPACING:
        return {"peak_loc": np.nan, "peak_glob": np.nan}
    reach = np.array(ball.shape) // 2

    def peak(voxels: NDArray[np.uint64]) -> float:
        places = np.array(np.unravel_index(voxels.view(np.int64), region.mask.shape)).T
        start, stop = places.min(0), places.max(0) + 1
        centres = np.zeros(stop - start, bool)
        centres[tuple((places - start).T)] = True
        return windows.peak_mean(channel.window(corner + start - reach, corner + stop + reach), centres, ball)

    brightest = region.kept[region.values == region.high]
    return {"peak_loc": peak(brightest), "peak_glob": peak(region.kept) if slow else None}

"""Measuring one region of one channel: which algorithm gives which family of features."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from voxlearn.algorithms.arrays import Flags, Floats
from voxlearn.algorithms.radiomics import first_order, margin, sliding_windows
from voxlearn.algorithms.radiomics.cooccurrence import cooccurrence_features
from voxlearn.algorithms.radiomics.grey_levels import AGGREGATIONS, discretise
from voxlearn.algorithms.radiomics.morphology import shape_features
from voxlearn.algorithms.radiomics.outline import outline_features
from voxlearn.algorithms.radiomics.region import Indices, Integers, Pixels, Region, Values
from voxlearn.algorithms.radiomics.size_matrices import neighbour_features, run_features, zone_features
from voxlearn.algorithms.volumes.boxes import Box
from voxlearn.features.channels import Channel, grey_bins, volume_bins
from voxlearn.features.settings import FeatureSettings
from voxlearn.runtime.threads import map_threads

_LARGE_REGION = 20_000  # voxels from which a region's families are worth sharing among threads
# Beyond these the image is a microscope's, where 1 cm³ is not local and costs the whole image.
_LARGEST_BALL = 2**22  # voxels
_FINEST_SPACING = 0.015  # mm

_Step = tuple[tuple[str, ...], str]
"""Families that are measured together, and their aggregation."""


def measure_region(region: Region, box: Box, channel: Channel, settings: FeatureSettings) -> Floats:
    """The values of `settings.features`, for a region that lies in `box` of the channel."""
    placed = _RegionInChannel(region, box, channel, settings)
    steps, sources = _plan(settings, channel.flat)
    found: dict[tuple[str, str], Values] = {}

    def run(step: _Step) -> None:
        group, way = step
        for family, by_tag in zip(group, _MEASURES[group](placed, AGGREGATIONS.get(way)), strict=True):
            found[family, way] = by_tag

    with np.errstate(all="ignore"):  # 0/0 is how a formula says that it is undefined
        spread = map_threads if len(region.kept) > _LARGE_REGION else map
        list(spread(run, steps))
    values = np.array([found[source][tag] for source, tag in sources], np.float64)
    values[np.isinf(values)] = np.nan
    return values + 0.0  # no negative zeros


@lru_cache(maxsize=16)
def _plan(settings: FeatureSettings, flat: bool) -> tuple[list[_Step], list[tuple[tuple[str, str], str]]]:
    """The steps to take; and for each feature, its family and aggregation, and its tag."""
    sources = [((each.family, each.aggregation), each.tag) for each in settings.features(flat)]
    steps = ((group, way) for group in _MEASURES for (family, way), _ in sources if family in group)
    return list(dict.fromkeys(steps)), sources


class _RegionInChannel:
    """A region in its channel, with a method for each family that needs more than the grey levels."""

    def __init__(self, region: Region, box: Box, channel: Channel, settings: FeatureSettings) -> None:
        self.region, self.channel, self.settings = region, channel, settings
        self.corner = np.array([side.start - 1 for side in box])
        if settings.binned:
            self.levels = discretise(region, grey_bins(region.low, region.high, settings))

    def intensities(self) -> tuple[Values, Values]:
        tally = first_order.tally(self.region.values)
        curve = first_order.intensity_volume_features(tally, *volume_bins(tally, self.settings))
        return first_order.statistics(tally), curve

    def margin(self) -> Values:
        region, mask = self.region, self.region.mask
        reach = margin.surround_reach(mask)
        values = margin.margin_features(region, self._window(-reach, reach + mask.inside.shape))
        if mask.flat:
            values |= margin.posterior_features(region, self._window(*margin.posterior_box(mask)))
            values |= outline_features(mask)
        return values

    def peaks(self) -> Values:
        region, mask = self.region, self.region.mask
        ball = sliding_windows.ball(
            mask.steps, sliding_windows.PEAK_RADIUS, self.channel.shape, _LARGEST_BALL
        )
        if ball is None or mask.spacing.min() < _FINEST_SPACING:
            return {"peak_loc": np.nan, "peak_glob": np.nan}
        values = {"peak_loc": self._peak(region.kept[region.values == region.high], ball)}
        if self.settings.all:
            values["peak_glob"] = self._peak(region.kept, ball)
        return values

    def _peak(self, voxels: Indices, ball: Flags) -> float:
        places = np.array(np.unravel_index(voxels.view(np.int64), self.region.mask.inside.shape))
        start, stop, reach = places.min(1), places.max(1) + 1, np.array(ball.shape) // 2
        centres = np.zeros(stop - start, bool)
        centres[tuple(places - start[:, None])] = True
        return sliding_windows.peak_mean(self._window(start - reach, stop + reach), centres, ball)

    def _window(self, start: Integers, stop: Integers) -> Pixels:
        """The channel between two corners, which are counted from that of `Mask.inside`."""
        corners = (self.corner + start).tolist(), (self.corner + stop).tolist()
        return self.channel.window(tuple(map(slice, *corners)))


_Measure = Callable[[_RegionInChannel, Any], tuple[Values, ...]]

# Long steps come first, and those that are mostly Python overlap with one that leaves the interpreter free.
_MEASURES: dict[tuple[str, ...], _Measure] = {
    ("szm", "dzm"): lambda it, aggregation: zone_features(it.levels, aggregation),
    ("margin",): lambda it, _: (it.margin(),),
    ("morph",): lambda it, _: (shape_features(it.region, slow=it.settings.all),),
    ("rlm",): lambda it, aggregation: (run_features(it.levels, aggregation),),
    ("cm",): lambda it, aggregation: (cooccurrence_features(it.levels, aggregation),),
    ("ngt", "ngl"): lambda it, aggregation: neighbour_features(it.levels, aggregation),
    ("stat", "ivh"): lambda it, _: it.intensities(),
    ("loc",): lambda it, _: (it.peaks(),),
    ("ih",): lambda it, _: (first_order.histogram_features(it.levels),),
}

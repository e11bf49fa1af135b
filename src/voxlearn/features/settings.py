"""Everything that decides a feature's value, as one object that is recorded with the output."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from numbers import Real
from typing import Any, Literal, Self

from voxlearn.algorithms.filters.filter_specs import parse_filters, split_spec
from voxlearn.features.catalogue import (
    AGGREGATION_NAMES,
    FAMILIES,
    GROUPS,
    TEXTURES,
    Feature,
    select_features,
)
from voxlearn.features.parameter_files import read_parameters
from voxlearn.runtime.checks import check_amount, check_choice, check_count
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.formatting import to_plain
from voxlearn.runtime.outputs import PathLike

DEFAULT_BIN_COUNT = 32
_WHOLE_NUMBERS = {"bin_count": (2, 4096), "ivh_bin_count": (2, 10**6), "reference_label": (1, 2**31)}
_OF_A_CHANNEL = (
    "bin_width", "bin_min", "bin_count", "range", "outliers", "normalise", "interpolation", "ivh_bin_width",
    "ivh_bin_count",
)  # fmt: skip
_OF_A_RESPONSE = ("stat", "ih", "ivh", *TEXTURES)
_BESIDE_PARAMS = ("params", "region", "split", "ring", "channel")


@dataclass(frozen=True, kw_only=True)
class FeatureSettings:
    """How regions are prepared and what is measured.

    Parameters
    ----------
    bin_width
        Discretise with this fixed bin width, which suits calibrated units such as HU. The ivh family has its
        own bins.
    bin_min
        Where the first bin of `bin_width=` starts. By default at the start of `range=`, or else at the
        region's minimum.
    bin_count
        Discretise into this many bins between the region's minimum and maximum. The default is 32. Filtered
        images always use a fixed bin count.
    resample
        Resample to this spacing in mm: one number for all axes, two within the slices only, or three with
        the distance between slices last.
    interpolation
        How intensities are resampled. Masks are always resampled linearly.
    range
        Re-segment: leave out voxels whose intensity is outside these two limits.
    outliers
        Leave out intensities further than this many standard deviations from the region's mean.
    normalise
        Make MR scans comparable. `zscore` uses the mean and standard deviation of the scan without its
        padding. `reference` divides by the mean of a reference tissue.
    reference_label
        The label in the mask that marks the reference tissue. It is not measured itself.
    region
        Measure only these labels, by number or name. `1+2` merges two, and `all` merges every label.
    split
        Give each connected lesion a row of its own.
    families
        Measure only these: morph, loc, stat, ih, ivh, cm, rlm, szm, dzm, ngt, ngl, margin, pet; or the
        groups shape, intensity and texture. By default pet is measured where the unit is known to be SUV.
    aggregation
        How texture matrices are aggregated, in IBSI's terms: 2D_avg, 2D_comb, 2_5D_avg, 2_5D_comb, 3D_avg or
        3D_comb. The default is 3D_avg, or 2D_avg for a 2-D image.
    all
        Measure every aggregation that applies, and the slow features too.
    ivh_bin_width
        The bin width of the intensity-volume histogram (ivh); IBSI's configuration C uses 2.5. By default
        whole numbers are not binned, and other values get 1,000 bins.
    ivh_bin_count
        The number of bins of that histogram, whose intensities are then bin numbers. IBSI's configuration E
        uses 1000.
    filters
        Also measure intensity and texture after each of these filters, such as `log:sigma=3` or
        `wavelet:name=coif1`.
    per_channel
        A channel's own bins, range, outliers, normalisation or interpolation, as in
        `ch1:bin_width=25,range=-1000..400`, or `pet:bin_width=0.25` for a case list's column `image_pet`.
    ring
        Also measure the tissue within this many mm outside each region. Those columns end in `_ring`.
    params
        A PyRadiomics parameter file. The columns are then PyRadiomics', by its names and with its values.
    mtv_percent
        For PET: the thresholds of metabolic volume and total lesion glycolysis, in percent of the region's
        maximum. By default 40, 41 and 50.
    channel
        Use only these channels of a case list, in this order, such as `pet`.
    """

    bin_width: float | None = None
    bin_min: float | None = None
    bin_count: int | None = None
    resample: tuple[float, ...] | None = None
    interpolation: Literal["linear", "cubic"] = "linear"
    range: tuple[float, float] | None = None
    outliers: float | None = None
    normalise: Literal["zscore", "reference"] | None = None
    reference_label: int | None = None
    region: tuple[str, ...] = ()
    split: bool = False
    families: tuple[str, ...] = ()
    aggregation: tuple[str, ...] = ()
    all: bool = False
    ivh_bin_width: float | None = None
    ivh_bin_count: int | None = None
    filters: tuple[str, ...] = ()
    per_channel: Mapping[str, Mapping[str, Any]] | None = field(default=None, hash=False)
    ring: float | None = None
    params: PathLike | Mapping[str, Any] | None = field(default=None, hash=False)
    mtv_percent: tuple[float, ...] = ()
    channel: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        tidied = {
            "resample": None if self.resample is None else _as_tuple(self.resample),
            "range": None if self.range is None else _open_ended(_as_tuple(self.range)),
            "region": tuple("+".join(map(str, _as_tuple(region))) for region in _as_tuple(self.region)),
            "families": _families(_as_tuple(self.families)),
            "aggregation": tuple(map(_aggregation, _as_tuple(self.aggregation))),
            "filters": tuple(map(str, _as_tuple(self.filters))),
            "mtv_percent": _as_tuple(self.mtv_percent),
            "channel": tuple(map(str, _as_tuple(self.channel))),
            "per_channel": _channel_settings(self.per_channel) or None,
            "params": None if self.params is None else read_parameters(self.params),
        }
        for name, value in tidied.items():
            object.__setattr__(self, name, value)
        self._check_each()
        self._check_together()

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """From keywords, or from what `to_dict` gave."""
        for name in values:
            check_choice("A feature setting", name, [each.name for each in fields(cls)])
        return cls(**values)

    def to_dict(self) -> dict[str, Any]:
        """The settings in JSON's types. An open end of `range` is None."""
        return to_plain(self)

    def stated(self) -> dict[str, Any]:
        """What a methods section would say: the binning, and whatever else was set."""
        stated: dict[str, Any] = {}
        if not self.params and (self.filters or not self.bin_width):
            stated["bin_count"] = DEFAULT_BIN_COUNT
        stated |= {name: value for name, value in vars(self).items() if value != getattr(DEFAULTS, name)}
        if self.resample:
            stated["interpolation"] = self.interpolation
        return stated

    def of_channel(self, *names: str) -> Self:
        """With the own settings of the channel that has these names in the place of the shared ones."""
        if not self.per_channel:
            return self
        own = {key: value for name in names for key, value in self.per_channel.get(name, {}).items()}
        if "bin_count" in own or ("bin_width" in own and not self.filters):
            own = {"bin_width": None, "bin_count": None} | own
        if not own.get("bin_width", self.bin_width):
            own = {"bin_min": None} | own
        if "normalise" in own:
            own["reference_label"] = None
        return replace(self, per_channel=None, **own)

    def of_responses(self) -> "FeatureSettings":
        """For filtered images. They are not in the scan's units, so its bins and range do not apply."""
        return FeatureSettings(
            bin_count=self.bin_count,
            ivh_bin_count=self.ivh_bin_count,
            families=tuple(family for family in self.families or FAMILIES if family in _OF_A_RESPONSE),
            aggregation=self.aggregation,
            all=self.all,
        )

    @property
    def binned(self) -> bool:
        """Whether any family that is measured needs grey levels."""
        return not self.families or any(family in self.families for family in ("ih", *TEXTURES))

    def aggregations(self, flat: bool) -> tuple[str, ...]:
        """In a single slice, every aggregation is one of the first two."""
        names = self.aggregation or (AGGREGATION_NAMES if self.all else ("3D_avg",))
        return tuple(dict.fromkeys(f"2D_{name.rpartition('_')[2]}" if flat else name for name in names))

    def features(self, flat: bool) -> tuple[Feature, ...]:
        """Those that every channel has."""
        families = tuple(family for family in self.families or FAMILIES if family != "pet")
        return select_features(families, self.aggregations(flat), flat=flat, slow=self.all)

    def _check_each(self) -> None:
        check_choice("`interpolation=`", self.interpolation, ("linear", "cubic"))
        check_choice("`normalise=`", self.normalise, (None, "zscore", "reference"))
        for name in ("bin_width", "outliers", "ivh_bin_width", "ring"):
            if (value := getattr(self, name)) is not None:
                check_amount(f"`{name}=`", value, zero=False)
        for name, (least, most) in _WHOLE_NUMBERS.items():
            if (value := getattr(self, name)) is not None:
                if isinstance(value, float) and value.is_integer():  # as a table's cell gives it
                    value = int(value)
                check_count(f"`{name}=`", value, least, most)
                object.__setattr__(self, name, int(value))
        if self.bin_min is not None and not (isinstance(self.bin_min, Real) and math.isfinite(self.bin_min)):
            raise InputError(f"`bin_min=` must be a number; got {self.bin_min!r}.")
        if self.resample is not None and not 1 <= len(self.resample) <= 3:
            raise InputError(f"`resample=` takes one, two or three sizes in mm; got {len(self.resample)}.")
        for step in self.resample or ():
            check_amount("`resample=`", step, zero=False)
        for percent in self.mtv_percent:
            if not (isinstance(percent, Real) and 1 <= float(percent) <= 100):
                raise InputError(
                    f"`mtv_percent=` takes percentages from 1 to 100, such as 41; got {percent}."
                )
        for spec in self.filters:
            parse_filters(spec, flat=False)

    def _check_together(self) -> None:
        for each in fields(self) if self.params else ():
            if each.name not in _BESIDE_PARAMS and getattr(self, each.name) != each.default:
                raise InputError(
                    f"The parameter file decides how features are measured. Leave `{each.name}=` out."
                )
        if self.filters and self.families and not set(self.families) & set(_OF_A_RESPONSE):
            raise InputError("Filtered images have only intensity and texture. Add those to `families=`.")
        for name in self.per_channel or ():
            self.of_channel(name)
        if self.bin_width and self.bin_count and not self.filters:
            raise InputError("Give `bin_width=` or `bin_count=`, not both.")
        if self.ivh_bin_width and self.ivh_bin_count:
            raise InputError("Give `ivh_bin_width=` or `ivh_bin_count=`, not both.")
        if self.bin_min is not None and self.bin_width is None:
            raise InputError("`bin_min=` says where the bins of `bin_width=` start. Add `bin_width=`.")
        if self.reference_label and self.normalise != "reference":
            raise InputError('`reference_label=` is for `normalise="reference"`. Add that, or leave it out.')


def _as_tuple(value: Any) -> tuple[Any, ...]:
    if value is None:
        return ()
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)


def _channel_settings(given: Any) -> dict[str, dict[str, Any]]:
    """By channel, in JSON's types, from such a mapping or from texts as the command line has them."""
    if not isinstance(given, Mapping):
        specs = [split_spec(spec, "ct:bin_width=25,bin_min=-1000") for spec in _as_tuple(given)]
        given = {name: {} for name, _ in specs}
        for name, texts in specs:
            given[name] |= {key: _from_text(text) for key, text in texts.items()}
    for name, own in given.items():
        if not isinstance(own, Mapping) or not own:
            raise InputError(f"`per_channel=` needs settings for {name}, as in {name}:bin_width=25.")
        for key in own:
            check_choice("A setting in `per_channel=`", key, _OF_A_CHANNEL)
        check_choice("A channel's own normalise", own.get("normalise"), (None, "zscore"))
    return {str(name).lower().removeprefix("image_"): to_plain(own) for name, own in given.items()}


def _from_text(text: str) -> Any:
    if ".." in text:
        return [_from_text(end) for end in text.split("..")]
    try:
        return float(text)
    except ValueError:
        return None if text.lower() in ("", "none") else text


def _open_ended(ends: tuple[Any, ...]) -> tuple[float, float]:
    if len(ends) == 2:
        low, high = (
            limit if end is None else end for end, limit in zip(ends, (-math.inf, math.inf), strict=True)
        )
        if isinstance(low, Real) and isinstance(high, Real) and float(low) < float(high):
            return float(low), float(high)
    raise InputError(f"`range=` takes a lower and then a higher intensity; got {ends}.")


def _families(names: tuple[Any, ...]) -> tuple[str, ...]:
    chosen: set[str] = set()
    for name in " ".join(map(str, names)).replace(",", " ").split():
        key = name.lower().replace("-", "").replace("_", "")
        check_choice("`families=`", key, [*FAMILIES, *GROUPS])
        chosen.update(GROUPS.get(key, [key]))
    return tuple(family for family in FAMILIES if family in chosen)


def _aggregation(name: Any) -> str:
    spelled = str(name).lower().replace(".", "_").replace("d", "D", 1)
    if spelled.endswith("D"):
        spelled += "_avg"
    check_choice("`aggregation=`", spelled, AGGREGATION_NAMES)
    return spelled


DEFAULTS = FeatureSettings()

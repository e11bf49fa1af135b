"""What a feature table remembers of how it was made, in memory and through its file."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

from voxlearn.features.catalogue import VERSION
from voxlearn.features.settings import FeatureSettings
from voxlearn.images.region_table import CENTROID
from voxlearn.io.channel_units import ChannelUnits
from voxlearn.tables.origin import table_record, with_record

if TYPE_CHECKING:
    import pandas as pd

ROW_NAMES = ("region", "region_name", "lesion", *CENTROID)
"""The columns that say which part of a mask a row measures."""
_SIZES = (
    "morph_vol_approx",
    "morph_area_approx",
    "original_shape_VoxelVolume",
    "original_shape2D_PixelSurface",
)


@dataclass(frozen=True)
class FeatureRecord:
    settings: FeatureSettings
    columns: tuple[str, ...]
    """The measured features, as opposed to the columns that name a row or came from a case list."""
    version: int = VERSION
    usual_spacing: list[float] | None = None
    """The scans' median, if it is known."""
    units: ChannelUnits = ChannelUnits()

    @property
    def size_column(self) -> str | None:
        """The region's volume or area, if shape was measured."""
        return next((name for name in _SIZES if name in self.columns), None)

    def attach(self, table: "pd.DataFrame") -> "pd.DataFrame":
        entry = {
            "version": self.version,
            "settings": self.settings.to_dict(),
            "usual_spacing": self.usual_spacing,
            "units": asdict(self.units),
            "columns": "\t".join(self.columns),
        }
        return with_record(table, {"features": entry})


def feature_record(table: "pd.DataFrame") -> FeatureRecord | None:
    """The record of a table that `extract_features` made, less any columns that were dropped since."""
    entry = table_record(table).get("features")
    if entry is None:
        return None
    columns = tuple(name for name in entry["columns"].split("\t") if name in table.columns)
    settings = FeatureSettings.from_dict(entry["settings"])
    units = ChannelUnits(**entry.get("units", {}))
    return FeatureRecord(settings, columns, entry["version"], entry.get("usual_spacing"), units)

"""What PET reports give of a lesion: SUVmax, SUVpeak, metabolic volume and total lesion glycolysis.

Boellaard et al., FDG PET/CT: EANM procedure guidelines for tumour imaging, version 2.0, EJNMMI 42, 2015.
"""

from collections.abc import Sequence

import numpy as np

from voxlearn.algorithms.arrays import Floats
from voxlearn.algorithms.radiomics.region import Region

USUAL_PERCENTS = (40, 41, 50)  # the guidelines' two, and the commonest in studies
_OF_A_VOLUME = ("suv_mean", "metabolic_volume", "total_lesion_glycolysis")


def uptake_columns(percents: Sequence[float]) -> list[str]:
    endings = ["", *(f"_{percent:g}" for percent in percents)]
    return ["pet_suv_max", "pet_suv_peak", *(f"pet_{tag}{end}" for end in endings for tag in _OF_A_VOLUME)]


def uptake_values(region: Region, peak: float, percents: Sequence[float]) -> Floats:
    """In the order of `uptake_columns`."""
    millilitres = region.mask.voxel_size / 1000
    values = [region.high, peak]
    # A voxel exactly at the threshold counts, however the conversion to SUV has rounded it.
    for least in [-np.inf, *(region.high * percent / 100 * (1 - 1e-6) for percent in percents)]:
        active = region.values[region.values >= least]
        if least == -np.inf or region.high > 0:
            values += [active.mean(), len(active) * millilitres, active.sum() * millilitres]
        else:
            values += [np.nan, 0, 0]
    return np.array(values)

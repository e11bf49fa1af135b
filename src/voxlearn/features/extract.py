"""Turning an image and a mask, or a case list, into one table of features."""

from typing import TYPE_CHECKING

from voxlearn.cases.runner import Executor
from voxlearn.features.cases import CaseJob, case_files, measure_cases
from voxlearn.features.feature_table import Features, feature_table
from voxlearn.features.reliability import Readings, measure_readings, reliability
from voxlearn.features.scan_features import Scan
from voxlearn.features.settings import FeatureSettings
from voxlearn.io.image_files import ImageLike
from voxlearn.io.reading import Reading, ScanLike
from voxlearn.io.spreadsheets.formats import TableLike, is_table
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.options import with_option_groups
from voxlearn.runtime.results import job

if TYPE_CHECKING:
    import pandas as pd


@with_option_groups
def extract_features(
    source: "ScanLike | TableLike",
    mask: ImageLike | None = None,
    *,
    settings: FeatureSettings = FeatureSettings(),
    reference_mask: ImageLike | None = None,
    reading: Reading = Reading(),
    client: Executor | None = None,
) -> "pd.DataFrame":
    """Measure the intensity, shape, texture and margin of each region, and return only the table.

    Parameters
    ----------
    source, mask, settings, reference_mask, reading, client
        As for `measure_features`. The fields of `settings` and `reading`, such as `bin_width` or `roi`, are
        keywords too.

    Returns
    -------
    pandas.DataFrame
        One row for each region, with columns named by IBSI's tags.

    Examples
    --------
    >>> import numpy as np
    >>> image = np.arange(64.0).reshape(4, 4, 4)
    >>> extract_features(image, image > 31, bin_width=4)["stat_mean"].item()
    47.5
    """
    return measure_features(
        source, mask, settings=settings, reference_mask=reference_mask, reading=reading, client=client
    ).table


@job
def measure_features(
    source: "ScanLike | TableLike",
    mask: ImageLike | None = None,
    *,
    settings: FeatureSettings = FeatureSettings(),
    reference_mask: ImageLike | None = None,
    second_mask: ImageLike | None = None,
    perturb: int = 0,
    seed: int = 0,
    reading: Reading = Reading(),
    client: Executor | None = None,
) -> Features:
    """Measure the intensity, shape, texture and margin of each region, as IBSI defines them.

    Parameters
    ----------
    source
        An image, several that are channels of one scan, or a case list. A case list keeps its columns; a case
        that fails is named in a warning and has no row.
    mask
        The regions, as labels. Without it, all but the padding is one region.
    settings
        How regions are prepared and what is measured. Its fields, such as `bin_width`, are keywords too.
    reference_mask
        The tissue whose mean `normalise="reference"` divides by. A case list names it in a column of this
        name.
    second_mask
        A second reader's mask, or the case list's column of those. Gives each feature's ICC.
    perturb
        Give each feature's ICC over this many randomly shifted outlines.
    seed
        Fixes every random choice.
    reading
        How images are read.
    client
        Where the cases of a list run. By default, on this machine's threads.

    Returns
    -------
    Features
        The table, the cases that failed, and any ICCs.

    References
    ----------
    Zwanenburg et al., The Image Biomarker Standardization Initiative, Radiology 295(2), 2020.

    Examples
    --------
    >>> import numpy as np
    >>> image = np.arange(64.0).reshape(4, 4, 4)
    >>> measure_features(image, 1 + (image > 31)).table["stat_max"].tolist()
    [31.0, 63.0]
    """
    readings = Readings(perturb, seed, second_mask is not None)
    if is_table(source):
        if mask is not None or reference_mask is not None:
            raise InputError("A case list names its own masks, in the columns mask and reference_mask.")
        from voxlearn.io.spreadsheets.table_files import as_table

        table = as_table(source)
        files = case_files(table, settings, second_mask)
        return measure_cases(table, files, CaseJob(settings, reading, readings), client)
    scan = Scan(reading.scan(source), mask, reference_mask, settings, reading)
    measured = measure_readings(scan, second_mask, readings)
    frame, record = feature_table(measured[:1], settings)
    return Features(
        frame=frame,
        record=record,
        row_names=measured[0].names,
        reliability=reliability([measured], readings),
        image=scan.grid,
        mask=scan.labels.image,
        settings=settings.stated(),
    )

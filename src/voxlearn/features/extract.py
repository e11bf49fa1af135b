"""Turning an image and a mask, or a case list, into one table of features."""

from typing import TYPE_CHECKING, Any

from voxlearn.cases.runner import Executor
from voxlearn.features.cases import CaseJob, measure_cases
from voxlearn.features.reliability import Readings, measure_readings, reliability
from voxlearn.features.result import Features
from voxlearn.features.scans import Scan
from voxlearn.features.settings import FeatureSettings
from voxlearn.features.table import feature_table
from voxlearn.io.image_files import ImageLike
from voxlearn.io.reading import Reading, ScanLike
from voxlearn.io.spreadsheets.formats import TableLike, is_table
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.results import job

if TYPE_CHECKING:
    import pandas as pd


def extract_features(
    source: "ScanLike | TableLike",
    mask: ImageLike | None = None,
    *,
    settings: FeatureSettings | None = None,
    reference_mask: ImageLike | None = None,
    reading: Reading = Reading(),
    client: Executor | None = None,
    **options: Any,
) -> "pd.DataFrame":
    """Measure the intensity, shape, texture and margin of each region: one row each, named by IBSI's tags.

    Parameters
    ----------
    source
        An image, a list of images that are channels of one scan, or a case list. A case list keeps its
        columns; a case that fails is named in a warning and has no row.
    mask
        Labels on the image's grid. Without them, all but the padding is one region.
    settings, **options
        A `FeatureSettings`, or any of its fields as keywords, such as `bin_width` or `resample`.
    reference_mask
        The tissue whose mean `normalise="reference"` divides by.
    client
        Where the cases of a list run. By default, on this machine's threads.

    Examples
    --------
    >>> import numpy as np
    >>> image = np.arange(64.0).reshape(4, 4, 4)
    >>> extract_features(image, image > 31, bin_width=4)["stat_mean"].item()
    47.5
    """
    settings = FeatureSettings.given(settings, options)
    return measure_features(
        source, mask, settings=settings, reference_mask=reference_mask, reading=reading, client=client
    ).table


@job
def measure_features(
    source: "ScanLike | TableLike",
    mask: ImageLike | None = None,
    *,
    settings: FeatureSettings | None = None,
    reference_mask: ImageLike | None = None,
    second_mask: ImageLike | None = None,
    perturb: int = 0,
    seed: int = 0,
    reading: Reading = Reading(),
    client: Executor | None = None,
    **options: Any,
) -> Features:
    """As `extract_features`, but the result also holds the failed cases and each feature's reliability.

    Parameters
    ----------
    second_mask
        A second reader's labels, or for a case list the name of the column that holds their files. The
        result's `icc` then gives each feature's agreement between the readers.
    perturb
        Instead, measure each region again with this many randomly shifted outlines.
    """
    settings = FeatureSettings.given(settings, options)
    readings = Readings(perturb, seed, second_mask is not None)
    if is_table(source):
        if mask is not None or reference_mask is not None:
            raise InputError("A case list names its own masks, in the columns mask and reference_mask.")
        return measure_cases(source, CaseJob(settings, reading, readings), second_mask, client)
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

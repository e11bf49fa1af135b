"""Finding what healthy tissue does not explain."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.intensity_outliers import (
    FEWEST_VOXELS,
    THRESHOLD,
    cell_side,
    find_findings,
    score_voxels,
)
from voxlearn.images.frame import Frame
from voxlearn.images.image import Image
from voxlearn.images.labels import label_dtype
from voxlearn.images.region_table import Columns, as_rows, region_columns, size_columns
from voxlearn.images.voxels import Voxels, select_voxels
from voxlearn.io.image_files import ImageLike
from voxlearn.io.reading import Reading, ScanLike
from voxlearn.io.spreadsheets.formats import is_table
from voxlearn.runtime.checks import check_amount, check_choice, check_count
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.results import Result, Row, job
from voxlearn.segmentation.brain import Brain, find_brain, with_gaps_filled
from voxlearn.segmentation.lesion_scores import RADIUS, PreparedBrain

if TYPE_CHECKING:
    import pandas as pd

    from voxlearn.exploration.row_anomalies import RowAnomalies

Direction = Literal["both", "bright", "dark"]

_SIGNS = {"both": 0, "bright": 1, "dark": -1}
_RADII_PER_CELL = 22  # which gives 1 mm in an organ as large as the brain
_LEAST_RADIUS = 0.7  # in voxels


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Anomalies(Result):
    """What healthy tissue does not explain in a scan.

    Attributes
    ----------
    mask
        An image that is 1 in every finding.
    labels
        An image of the connected findings, numbered from the one that scores highest.
    scores
        An image of each voxel's score, from 0 up. Without the atlas, it is in standard deviations.
    table
        Each finding's peak score, size, centroid, and mean and standard deviation in each channel.
    """

    kind = "anomalies"

    scores: Image
    labels: Image
    peaks: NDArray[np.float32]
    voxels: Voxels

    @cached_property
    def mask(self) -> Image:
        return self.labels.with_data((self.labels.data > 0).view(np.uint8))

    @property
    def table(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self._columns)  # with its columns even if nothing was found

    def rows(self) -> list[Row]:
        return as_rows(self._columns)

    def tables(self) -> list[list[Row]]:
        return [self.rows(), [self._totals()]]

    def summary(self) -> dict[str, Any]:
        return {**self._totals(), "findings": self.rows()}

    @cached_property
    def _columns(self) -> Columns:
        regions = region_columns(self.labels, len(self.peaks), self.voxels)
        return {"label": np.arange(1, len(self.peaks) + 1), "peak_score": self.peaks.astype(float), **regions}

    def _totals(self) -> Row:
        marked = self._columns["voxels"].sum()
        sizes = {name: size.item() for name, size in size_columns(self.labels, marked).items()}
        return {"count": len(self.peaks), **sizes, "fraction": int(marked) / self.voxels.count}


@job
def anomalies(
    scan: ScanLike,
    mask: ImageLike | None = None,
    *,
    direction: Direction = "both",
    atlas: Literal["auto", "none"] = "auto",
    threshold: float = THRESHOLD,
    radius: float | None = None,
    seed: int = 0,
    reading: Reading = Reading(),
) -> "Anomalies | RowAnomalies":
    """Find the voxels of a scan, or the rows of a table, that are outliers among the rest.

    In an MRI of an adult's head the brain is found first, and bright islands in its white matter are
    marked. This finds lesions such as those of multiple sclerosis in FLAIR.

    Parameters
    ----------
    scan
        An image, several that are channels of one scan, or a table.
    mask
        Where to search. Without it, a head's brain, or else all but the padding; "none" keeps every voxel.
    direction
        Look only for what is "bright" or "dark" in the first channel.
    atlas
        "auto" looks for a head, and searches its white matter above all. "none" goes by intensity alone.
    threshold
        The score that a finding or a row must pass. Lower finds fainter ones, and more that are false.
    radius
        The neighbourhood that is averaged, as a Gaussian's sigma in mm. By default 0.5 with the atlas;
        otherwise it follows the size of the mask.
    seed
        Picks the rows that those of a large table are compared with.
    reading
        How images are read.

    Returns
    -------
    Anomalies or RowAnomalies
        The findings and each voxel's score; for a table, each row's score.

    References
    ----------
    Schmidt et al., NeuroImage 59(4), 2012. Vincent, IEEE Transactions on Image Processing 2(2), 1993.

    Examples
    --------
    >>> picture = np.random.default_rng(0).normal(100, 5, (100, 100))
    >>> picture[40:44, 60:64] += 60
    >>> anomalies(picture, direction="bright").mask.data[42, 62].item()
    1
    """
    check_choice("direction", direction, get_args(Direction))
    check_choice("atlas", atlas, ("auto", "none"))
    check_amount("threshold", threshold, 0.01)
    check_count("seed", seed, 0)
    if not is_table(scan):
        images, brain = reading.scan(scan), None
        region = reading.mask(mask, images[0])
        if atlas == "auto" and not isinstance(region, str) and (brain := find_brain(images, region)):
            images, region = with_gaps_filled(images, brain), brain.region
        return _in_voxels(select_voxels(images, region), brain, direction, threshold, radius)
    if mask is not None or radius is not None or direction != "both":
        raise InputError("A table's rows are scored without a mask, radius or direction. Leave those out.")
    from voxlearn.exploration.row_anomalies import row_anomalies

    return row_anomalies(scan, threshold, seed)


def _in_voxels(
    voxels: Voxels, brain: Brain | None, direction: Direction, threshold: float, radius: float | None
) -> Anomalies:
    if voxels.count < FEWEST_VOXELS:
        raise InputError(
            f"{voxels.count} voxels of {voxels.grid.name} are in use; learning what is healthy takes "
            f'{FEWEST_VOXELS}. Use a mask of the whole organ, or `mask="none"`.'
        )
    frame = Frame(voxels)
    (channels, inside), spacing = frame.cropped(), np.array(frame.spacing)
    working = 24 * len(channels) * inside.size if brain else (24 + 8 * len(channels)) * voxels.count
    frame.require_memory("Finding anomalies in", 24 * inside.size + working)
    if radius is None and brain:
        radius = RADIUS
    elif radius is None:
        radius = max(cell_side(inside, spacing) / _RADII_PER_CELL, _LEAST_RADIUS * min(frame.spacing))
    else:
        check_amount("radius", radius, 0, float(f"{(spacing * inside.shape).max() / 4:.3g}"))

    if brain:
        scores, findings, peaks = PreparedBrain.of(voxels, brain, radius).search(_SIGNS[direction], threshold)
    else:
        scores = score_voxels(channels, inside, spacing, radius, _SIGNS[direction])
        findings, peaks = find_findings(scores, threshold, radius / spacing)
    return Anomalies(
        scores=frame.to_image(np.maximum(scores, 0)),
        labels=frame.to_image(findings.astype(label_dtype(len(peaks)))),
        peaks=peaks,
        voxels=voxels,
        settings={
            "direction": direction,
            "atlas": "auto" if brain else "none",
            "threshold": threshold,
            "radius": radius,
        },
    )

"""`voxlearn compare`."""

from pathlib import Path

import voxlearn as vl
from voxlearn.cli.options import Pairing, ReadingOptions, Run, parse_pairing
from voxlearn.images.reading import Reading


def compare(
    labels: Path,
    truth: Path,
    /,
    *,
    pairing: Pairing = None,
    mask: Path | None = None,
    reading: ReadingOptions = Reading(),
    run: Run = Run(),
) -> None:
    """Score labels or a probability map against the truth: overlap, volumes, distances and AUC.

    Example: `voxlearn compare labels.nii.gz truth.nii.gz --report agreement.html`

    Parameters
    ----------
    labels
        The segmentation to score, or a probability map with one channel per class.
    truth
        The reference labels.
    mask
        Score only the voxels inside this image.
    """
    with run.start(inputs=[labels, truth, mask]) as running:
        (found,) = reading.scan(labels)
        region = None if mask is None else reading.labels(mask, found)
        result = vl.compare(found, reading.labels(truth, found), pairing=parse_pairing(pairing), mask=region)
        running.finish(result, [result.scores, result.better_scores or []])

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
    reading: ReadingOptions = Reading(),
    run: Run = Run(),
) -> None:
    """Score labels against the truth: overlap, volumes and surface distances.

    Example: `voxlearn compare labels.nii.gz truth.nii.gz --report agreement.html`

    Parameters
    ----------
    labels
        The segmentation to score.
    truth
        The reference labels.
    """
    with run.start(inputs=[labels, truth]) as running:
        (found,) = reading.scan(labels)
        result = vl.compare(found, reading.labels(truth, found), pairing=parse_pairing(pairing))
        running.finish(result, [result.scores, result.better_scores or []])

"""`voxlearn info`."""

from pathlib import Path

from voxlearn.cli.options import ReadingOptions, Run
from voxlearn.io.describe import describe
from voxlearn.io.reading import Reading


def info(image: Path, /, *, reading: ReadingOptions = Reading(), run: Run = Run()) -> None:
    """Show an image's shape, spacing, orientation and range.

    Example: `voxlearn info dicom/ --series 3`

    Parameters
    ----------
    image
        An image file, or a folder of DICOM files.
    """
    with run.start(inputs=[image]) as running:
        running.finish(describe(image, reading=reading))

"""`voxlearn convert`."""

from pathlib import Path

from voxlearn.cli.options import ReadingOptions, Run
from voxlearn.images.describe import describe
from voxlearn.images.files import check_writable_format, write_image
from voxlearn.images.reading import Reading


def convert(
    source: Path,
    target: Path,
    /,
    *,
    like: Path | None = None,
    reading: ReadingOptions = Reading(),
    run: Run = Run(),
) -> None:
    """Write an image in another format.

    Example: `voxlearn convert dicom/ ct.nii.gz`

    Parameters
    ----------
    source
        An image file, or a folder of DICOM files.
    target
        The file to write: .nii.gz, .nii, .nrrd, .mha, .tif, .png or .npy; or .dcm for labels, with --like.
    like
        Put the image on the grid of this scan: to fill an RTSTRUCT, write a DICOM SEG or, with --align,
        resample.
    """
    check_writable_format(target)
    with run.start(inputs=[source, like], outputs=[target]) as running:
        image = reading.scan(source)[0] if like is None else reading.onto(source, reading.scan(like)[0])
        write_image(image, target)
        running.finish(describe(image))

"""`voxlearn convert`."""

from pathlib import Path

from voxlearn.cli.options import ReadingOptions, Run
from voxlearn.io.convert import convert as convert_image
from voxlearn.io.reading import Reading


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
        The file to write: .nii.gz, .nii, .nrrd, .mha, .tif, .ome.zarr, .png or .npy; or .dcm for labels,
        with --like.
    like
        Put the image on the grid of this scan: to fill an RTSTRUCT, write a DICOM SEG or, with --align,
        resample.
    """
    with run.start(inputs=[source, like], outputs=[target]) as running:
        running.finish(convert_image(source, target, like=like, reading=reading))

"""`voxlearn denoise`."""

from pathlib import Path

import voxlearn as vl
from voxlearn.cli.options import Mask, Output, ReadingOptions, Run
from voxlearn.cli.rounding import rounded_for
from voxlearn.images.files import check_writable_format
from voxlearn.images.reading import Reading
from voxlearn.segmentation.denoise import NoiseModel


def denoise(
    image: Path,
    /,
    *,
    output: Output,
    mask: Mask = None,
    sigma: float | None = None,
    noise: NoiseModel = "auto",
    reading: ReadingOptions = Reading(),
    run: Run = Run(),
) -> None:
    """Reduce an image's noise and keep its edges (non-local means).

    Example: `voxlearn denoise t1.nii.gz -o clean.nii.gz --report noise.html`

    Parameters
    ----------
    image
        The noisy image.
    output
        The denoised image. Voxels outside the mask keep their values.
    sigma
        The noise's standard deviation, in the image's units. By default it is estimated.
    noise
        Rician noise, that of magnitude MR images, also brightens what is dark; that is then undone.
    """
    with run.start(inputs=[image, mask], outputs=[output]) as running:
        (noisy,) = reading.scan(image)
        check_writable_format(output, like=noisy)
        result = vl.denoise(noisy, reading.mask(mask, noisy), sigma=sigma, noise=noise)
        vl.write_image(rounded_for(output, result.image, noisy), output)
        running.finish(result)

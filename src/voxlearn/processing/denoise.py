"""Taking noise out of an image."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np

from voxlearn.algorithms.denoising.noise_level import Noise, estimate_noise
from voxlearn.algorithms.denoising.nonlocal_means import nonlocal_means
from voxlearn.images.frame import Frame
from voxlearn.images.image import Image
from voxlearn.images.voxels import Voxels
from voxlearn.io.image_files import ImageLike
from voxlearn.io.reading import Reading, ScanLike
from voxlearn.runtime.checks import check_amount, check_choice
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.messages import note, warn
from voxlearn.runtime.results import Result, Row, job

NoiseModel = Literal["auto", "gaussian", "rician"]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Denoised(Result):
    """An image with less noise.

    Attributes
    ----------
    image
        The denoised image, in floats.
    sigma
        The standard deviation of the first channel's noise.
    table
        Each channel's kind of noise, its sigma, and the standard deviation of what was removed.
    """

    kind = "denoised"

    image: Image
    noises: list[Noise]
    voxels: Voxels

    @property
    def sigma(self) -> float:
        return self.noises[0].sigma

    def rows(self) -> list[Row]:
        pairs = zip(self.voxels.values, self.image.channels(), strict=True)
        removed = [np.std(before - self.voxels.pick(after.data), dtype=np.float64) for before, after in pairs]
        return noise_rows(self.noises, removed)

    def summary(self) -> dict[str, Any]:
        return noise_summary(self.rows())


def noise_rows(noises: Sequence[Noise], removed: Iterable[float]) -> list[Row]:
    """A row for each channel, given the standard deviation of what was `removed` from it."""
    return [
        {
            "channel": number,
            "noise": "rician" if noise.rician else "gaussian",
            "sigma": noise.sigma,
            "removed_sd": float(deviation),
        }
        for number, (noise, deviation) in enumerate(zip(noises, removed, strict=True), 1)
    ]


def noise_summary(rows: list[Row]) -> dict[str, Any]:
    return {"sigma": rows[0]["sigma"], "noise": rows[0]["noise"], "channels": rows}


@job
def denoise(
    image: ScanLike,
    mask: ImageLike | None = None,
    *,
    sigma: float | None = None,
    noise: NoiseModel = "auto",
    reading: Reading = Reading(),
) -> Denoised:
    """Reduce an image's noise and keep its edges, by non-local means in each channel.

    Parameters
    ----------
    image
        A 2-D or 3-D image, or several that are channels of one scan.
    mask
        Denoise only the voxels inside this mask; the others keep their values. By default the image's padding
        is left out; "none" includes it.
    sigma
        The noise's standard deviation, in the image's units. By default it is estimated.
    noise
        "gaussian", or "rician", which also removes the bias in the dark parts of a magnitude MR image. "auto"
        chooses "rician" if the darkest parts lie at the Rician noise floor.
    reading
        How images are read.

    Returns
    -------
    Denoised
        The image, and the noise that was found.

    References
    ----------
    Buades, Coll and Morel, A non-local algorithm for image denoising, CVPR 2005.

    Examples
    --------
    >>> noisy = np.random.default_rng(0).normal(100, 5, (64, 64))
    >>> round(denoise(noisy).sigma)
    5
    """
    voxels = reading.voxels(image, mask)
    noises = measure_noise(voxels, sigma, noise)
    clean = denoise_voxels(voxels, noises)
    data, provenance = clean.images[0].data, replace(voxels.images[0].provenance, path=None)
    if len(clean.images) > 1:
        data = np.stack([channel.data for channel in clean.channels], axis=-1)
        provenance = replace(provenance, colour=False)
    return Denoised(
        image=voxels.grid.with_data(data, provenance),
        noises=noises,
        voxels=voxels,
        settings={"sigma": sigma, "noise": noise},
    )


def measure_noise(voxels: Voxels, sigma: float | None = None, model: NoiseModel = "auto") -> list[Noise]:
    """Each channel's noise. What the caller does not fix is estimated."""
    check_choice("noise", model, get_args(NoiseModel))
    if sigma is not None:
        check_amount("sigma", sigma)
    frame = Frame(voxels)
    noises = []
    for number, (image, volume) in enumerate(zip(voxels.channels, frame.channels, strict=True), 1):
        name = f"channel {number} of {image.name}" if voxels.channel_count > 1 else image.name
        if model == "rician" and voxels.pick(image.data).min() < 0:
            raise InputError(
                f"There are negative values in {name}, so its noise is not Rician. Use gaussian."
            )
        magnitude = image.provenance.modality in (None, "MR") and not voxels.grid.provenance.colour
        rician = None if model == "auto" and magnitude else model == "rician"
        found = estimate_noise(volume, frame.inside, frame.spacing, rician)
        noises.append(found if sigma is None else replace(found, sigma=float(sigma)))
        if sigma is None and np.isnan(found.sigma):
            warn(f"Too little of {name} is in use to measure its noise, so it is unchanged. Give `sigma=`.")
        elif sigma is None and found.sigma == 0:
            note(f"No noise was found in {name}, so it is unchanged.")
    return noises


def denoise_voxels(voxels: Voxels, noises: Sequence[Noise] | None = None) -> Voxels:
    """The same voxels in denoised channels. A chunk needs the `noises` of the whole image."""
    frame = Frame(voxels)
    frame.require_memory("Denoising", 8 * voxels.inside.size * voxels.channel_count)
    copies = [
        image.with_data(image.data.astype(np.result_type(image.data.dtype, np.float32)), image.provenance)
        for image in voxels.images
    ]
    clean = Voxels(copies, voxels.inside)
    noises = noises or measure_noise(voxels)
    for volume, noise, out in zip(frame.channels, noises, Frame(clean).channels, strict=True):
        nonlocal_means(volume, frame.inside, frame.spacing, noise, out=out)
    return clean

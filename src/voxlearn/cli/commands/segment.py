"""`voxlearn segment`."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import voxlearn as vl
from voxlearn.cli.options import Mask, Output, Pairing, ReadingOptions, Run, Seed, parse_pairing
from voxlearn.images.files import check_writable_format
from voxlearn.images.reading import Reading
from voxlearn.runtime.errors import InputError


@Parameter(name="*", group="Options of one method")
@dataclass(frozen=True)
class MethodOptions:
    """What only one method takes.

    Parameters
    ----------
    bias
        tissue: remove a bias field where the scan shows one (the default), or never.
    smoothing
        tissue and --model: how strongly neighbours pull together; 0 for not at all. By default 1 for
        tissue, and 0 for a model.
    thresholds
        threshold: the highest value of each class but the last.
    rule
        threshold: by default minimum-error for two classes, otsu for more.
    max_iter
        kmeans: the most iterations; 300 by default.
    tol
        kmeans: stop when the centres move less than this share of the variance; 1e-4 by default.
    online
        kmeans: move the centres after every voxel.
    min_size
        kmeans: drop classes of fewer voxels.
    max_size
        kmeans: split classes of more voxels.
    max_spread
        kmeans: split classes with a larger standard deviation.
    covariance
        gmm: the shape of the classes; full by default.
    bandwidth
        meanshift: the reach of the kernel, in the scan's units; by default taken from the values.
    """

    bias: Annotated[bool | None, Parameter(negative="--no-bias")] = None
    smoothing: float | None = None
    thresholds: list[float] | None = None
    rule: Literal["minimum-error", "otsu"] | None = None
    max_iter: int | None = None
    tol: float | None = None
    online: bool | None = None
    min_size: int | None = None
    max_size: int | None = None
    max_spread: float | None = None
    covariance: Literal["full", "tied", "diag", "spherical"] | None = None
    bandwidth: float | None = None


def segment(
    images: list[Path],
    /,
    *,
    output: Output,
    mask: Mask = None,
    method: Literal["tissue", "threshold", "kmeans", "gmm", "meanshift", "som"] | None = None,
    model: Path | None = None,
    classes: int | Literal["auto"] | None = None,
    names: list[str] | None = None,
    denoise: bool = False,
    supervoxels: int | None = None,
    probabilities: Path | None = None,
    uncertainty: Path | None = None,
    corrected: Path | None = None,
    truth: Path | None = None,
    pairing: Pairing = None,
    seed: Seed = 0,
    options: MethodOptions | None = None,
    reading: ReadingOptions = Reading(),
    run: Run = Run(),
) -> None:
    """Divide a scan into tissue classes.

    Example: `voxlearn segment t1.nii.gz --mask brain.nii.gz -o labels.nii.gz --report report.html`

    Parameters
    ----------
    images
        The scan. Several images are its channels.
    output
        Where to write the labels: 1, 2, ... from the darkest class up, and 0 outside.
    method
        tissue, the default, models mixed voxels, neighbours and bias; the others look at values alone.
    model
        Apply this model from `teach` instead of a method. The labels keep the values that it was taught.
    classes
        How many classes, or auto. By default 3; meanshift finds the number itself.
    names
        The classes' names, from the darkest up.
    denoise
        Remove noise first.
    supervoxels
        Classify about this many supervoxels, by their means, instead of single voxels.
    probabilities
        Also write each class's probability, one channel for each.
    uncertainty
        Also write how close the two likeliest classes are, from 0 (sure) to 1 (a tie).
    corrected
        Also write the scan without its bias field.
    truth
        Score the labels against these.
    """
    if corrected and (model or method not in (None, "tissue")):
        raise InputError("--corrected needs --method tissue, the only one that estimates a bias field.")
    outputs = {
        "labels": output,
        "probabilities": probabilities,
        "uncertainty": uncertainty,
        "corrected": corrected,
    }
    with run.start(inputs=[*images, mask, truth, model], outputs=outputs.values()) as running:
        scan = reading.scan(images)
        for path in filter(None, outputs.values()):
            check_writable_format(path, like=scan[0])
        result = vl.segment(
            scan,
            reading.mask(mask, scan[0]),
            method=method,
            model=model,
            classes=classes,
            names=names or (),
            denoise=denoise,
            supervoxels=supervoxels,
            truth=truth and reading.labels(truth, scan[0]),
            pairing=parse_pairing(pairing),
            seed=seed,
            **asdict(options or MethodOptions()),
        )
        for name, path in outputs.items():
            if path:
                vl.write_image(getattr(result, name), path)
        running.finish(result)

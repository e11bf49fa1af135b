"""The methods that look at the voxels' values alone: thresholds, k-means, mixtures, mean shift and maps."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Floats, Reals
from voxlearn.algorithms.kmeans.kmeans_search import SizeRules, fit_kmeans, isodata, spread_seeds
from voxlearn.algorithms.kmeans.lloyd import online_kmeans
from voxlearn.algorithms.kohonen_map import Sheet, Topology, fit_map
from voxlearn.algorithms.mean_shift.bandwidth import choose_bandwidth, least_share
from voxlearn.algorithms.mean_shift.modes import KERNELS, Kernel, find_basins
from voxlearn.algorithms.mixtures.gaussians import COVARIANCES, Covariance
from voxlearn.algorithms.mixtures.mixture_search import fit_mixture
from voxlearn.algorithms.sampling.histogram import histogram
from voxlearn.algorithms.sampling.nearest_centre import nearest_centres
from voxlearn.algorithms.sampling.samples import Block, Samples
from voxlearn.algorithms.thresholding import minimum_error_threshold, optimal_partition, without_glow
from voxlearn.images.voxels import Voxels
from voxlearn.runtime.checks import LARGEST_VALUE, check_amount, check_choice, check_count
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.messages import note, warn
from voxlearn.segmentation.methods.fit import Fit, Gaussian, IntensityClassifier, OnValues

Rule = Literal["minimum-error", "otsu"]

_BINS = 2**12  # of the first search, which is then refined around each cut


@OnValues
def by_threshold(
    samples: Samples,
    classes: int,
    seed: int,
    *,
    thresholds: Sequence[float] | None = None,
    rule: Rule | None = None,
) -> IntensityClassifier:
    cuts = choose_thresholds(samples, classes, thresholds, rule)
    return IntensityClassifier(partial(_label, cuts), classes, findings={"details": {"thresholds": cuts}})


def choose_thresholds(
    samples: Samples, classes: int, given: Sequence[float] | None, rule: Rule | None
) -> list[float]:
    """The highest value of each class but the last."""
    if samples.channels > 1:
        raise InputError(f'Thresholds need one channel, not {samples.channels}. Use `method="gmm"`.')
    if given is not None:
        cuts = np.unique(given)
        if rule or len(cuts) != classes - 1 or cuts.dtype.kind not in "iuf" or not np.isfinite(cuts).all():
            raise InputError(
                f"{classes} classes need {classes - 1} different thresholds and no rule; got {list(given)}."
            )
        return cuts.astype(float).tolist()
    by_default = rule is None
    rule = rule or ("minimum-error" if classes == 2 else "otsu")
    check_choice("rule", rule, ("minimum-error", "otsu"))
    if rule == "minimum-error":
        if classes != 2:
            raise InputError(f'The minimum-error rule makes 2 classes, not {classes}. Use `rule="otsu"`.')
        levels = histogram(samples)
        if (cut := minimum_error_threshold(levels)) is not None:
            if by_default and (raised := without_glow(levels, cut)) > cut:
                note("The minimum-error threshold lay in the halo around bright objects, so it was raised.")
                return [raised]
            note("""The minimum-error threshold was used. For Otsu's, add `rule="otsu"`.""")
            return [cut]
        note("The histogram has no minimum-error threshold, so Otsu's was used.")
    return optimal_partition(samples, classes, bins=max(_BINS, 64 * classes)).thresholds.tolist()


def _label(cuts: Sequence[float], samples: Samples) -> np.ndarray:
    return samples.per_sample(_label_block, cuts, dtype=np.uint8)


def _label_block(block: Block, cuts: Sequence[float]) -> np.ndarray:
    """How many of the thresholds each sample exceeds."""
    labels = np.zeros(len(block), np.uint8)
    for cut in cuts:
        labels += block.values[0] > cut
    return labels


@OnValues
def by_kmeans(
    samples: Samples,
    classes: int,
    seed: int,
    *,
    max_iter: int = 300,
    tol: float = 1e-4,
    online: bool = False,
    min_size: int | None = None,
    max_size: int | None = None,
    max_spread: float | None = None,
) -> IntensityClassifier:
    """Other channels are scaled to the spread of the first, in whose units `max_spread` is."""
    check_count("max_iter", max_iter)
    check_amount("tol", tol)
    for name, limit in {"min_size": min_size, "max_size": max_size, "max_spread": max_spread}.items():
        check_amount(name, limit or 0)
    rules = SizeRules(min_size or 0, max_size or np.inf, max_spread or np.inf)
    samples, factors = equalised(samples)
    if online:
        start = spread_seeds(samples, classes, np.random.default_rng(seed))
        found = online_kmeans(samples, start, max_iter=max_iter, tol=tol)
    else:
        found = fit_kmeans(samples, classes, seed=seed, max_iter=max_iter, tol=tol)
    if rules != SizeRules():
        found = isodata(samples, found, rules, max_iter=max_iter, tol=tol)
        note(f"The size rules made {len(found.centres)} classes of {classes}.")
    if not found.converged:
        warn("k-means did not settle. Raise `max_iter=`, or loosen any size rules.")
    findings = {
        "objective": "sum of squares within classes",
        "history": found.history,
        "details": {"centres": found.centres[np.argsort(found.centres[:, 0])] / factors},
    }
    return IntensityClassifier(
        partial(_nearest_scaled, found.centres, factors), len(found.centres), None, findings
    )


@OnValues
def by_gmm(
    samples: Samples, classes: int, seed: int, *, covariance: Covariance = "full"
) -> IntensityClassifier:
    check_choice("covariance", covariance, COVARIANCES)
    found = fit_mixture(samples, classes, covariance, seed=seed)
    mixture = found.mixture
    first_channel = zip(mixture.weights, mixture.means[:, 0], np.sqrt(mixture.variances[:, 0]), strict=True)
    findings = {
        "objective": "log-likelihood per voxel",
        "history": found.history,
        "gaussians": [Gaussian(index, *shape) for index, shape in enumerate(first_channel)],
        "details": {"bic": found.bic},
    }
    return IntensityClassifier(mixture.labels, classes, mixture.posteriors, findings)


def by_meanshift(
    voxels: Voxels, classes: int | None, seed: int, *, bandwidth: float | None = None, kernel: Kernel = "flat"
) -> Fit:
    """Other channels are scaled to the spread of the first, in whose units `bandwidth` is."""
    check_choice("kernel", kernel, KERNELS)
    if bandwidth is not None:
        check_amount("bandwidth", bandwidth, 1 / LARGEST_VALUE)
    samples, factors = equalised(Samples(voxels.values))
    width = bandwidth or choose_bandwidth(samples, kernel, classes)
    basins = find_basins(samples, width, kernel=kernel, least_share=least_share(samples), most_modes=classes)
    found = len(basins.modes)
    if found < (classes or 2):
        peaks = "one peak" if found == 1 else f"{found} peaks"
        # A given bandwidth may also be too narrow: then no peak holds enough voxels to count.
        other = "another `bandwidth=`" if bandwidth else f"a `bandwidth=` under {width:.3g}"
        warn(f"The intensities have only {peaks}. Try {other}, or `denoise=True`.")
    return Fit(
        basins.anchors.place(samples.gather()[0].T),
        found,
        details={"bandwidth": width, "modes": basins.modes / factors},
    )


def by_som(
    voxels: Voxels,
    classes: int,
    seed: int,
    *,
    shape: tuple[int, int] = (10, 10),
    topology: Topology = "rectangular",
) -> Fit:
    """Other channels are scaled to the spread of the first. The fit's model is what `report.som` draws."""
    samples, factors = equalised(Samples(voxels.values))
    trained = fit_map(samples, Sheet(shape, topology))
    survey = trained.survey(samples)
    groups = trained.group_units(survey.hits, classes, seed)
    return Fit(
        groups[survey.winners],
        classes,
        details={
            "quantisation_error": survey.quantisation_error,
            "topographic_error": survey.topographic_error,
        },
        model=trained.chart(survey.hits, groups, trained.units / factors),
    )


def equalised(samples: Samples) -> tuple[Samples, Floats]:
    """Every channel with the spread of the first that varies, and the factors that did it."""
    if samples.channels == 1:
        return samples, np.ones(1)
    spreads = np.sqrt(samples.summary.variance)
    varying = spreads > 0
    factors = np.divide(spreads[varying.argmax()], spreads, out=np.ones(samples.channels), where=varying)
    if not samples.blocks:
        return _ScaledChunks(samples, factors), factors
    values, weights = samples.gather()
    return Samples(_scaled(values, factors), weights), factors


class _ScaledChunks(Samples):
    """Samples that no memory holds, with each channel multiplied by its factor."""

    def __init__(self, source: Samples, factors: Floats) -> None:
        self._chunks, self._factors = source, factors
        self.channels, self.count = source.channels, source.count

    def sum_blocks(self, statistic: Callable[..., Any], *arguments: Any) -> Any:
        return self._chunks.sum_blocks(_of_scaled_block, self._factors, statistic, *arguments)


def _of_scaled_block(block: Block, factors: Floats, statistic: Callable[..., Any], *arguments: Any) -> Any:
    return statistic(Block(_scaled(block.values, factors), block.weights, block.key), *arguments)


def _scaled(values: Reals, factors: Floats) -> Reals:
    scaled = values * factors.astype(values.dtype)[:, None]
    scaled.flags.writeable = False  # as a block's are, or each kernel would be compiled again
    return scaled


def _nearest_scaled(centres: Floats, factors: Floats, samples: Samples) -> NDArray[np.integer[Any]]:
    if samples.channels > 1:
        samples = Samples(_scaled(samples.gather()[0], factors))
    return nearest_centres(samples, centres)

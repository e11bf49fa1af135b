"""Mean shift on the voxels' values, which finds the number of classes itself."""

from voxlearn.algorithms.mean_shift.bandwidth import choose_bandwidth, least_share
from voxlearn.algorithms.mean_shift.modes import KERNELS, Kernel, find_basins
from voxlearn.algorithms.sampling.samples import Samples
from voxlearn.images.voxels import Voxels
from voxlearn.runtime.checks import LARGEST_VALUE, check_amount, check_choice
from voxlearn.runtime.messages import warn
from voxlearn.segmentation.methods.equalise import equalised
from voxlearn.segmentation.methods.fit import Fit


def fit(
    voxels: Voxels, classes: int | None, seed: int, *, bandwidth: float | None = None, kernel: Kernel = "flat"
) -> Fit:
    """Other channels are scaled to the spread of the first, in whose units `bandwidth` is."""
    check_choice("kernel", kernel, KERNELS)
    if bandwidth is not None:
        check_amount("bandwidth", bandwidth, 1 / LARGEST_VALUE)
    values, factors = equalised(voxels.values)
    samples = Samples(values)
    width = bandwidth or choose_bandwidth(samples, kernel, classes)
    basins = find_basins(samples, width, kernel=kernel, least_share=least_share(samples), most_modes=classes)
    found = len(basins.modes)
    if found < (classes or 2):
        peaks = "one peak" if found == 1 else f"{found} peaks"
        # A given bandwidth may also be too narrow: then no peak holds enough voxels to count.
        other = "another --bandwidth" if bandwidth else f"a --bandwidth under {width:.3g}"
        warn(f"The intensities have only {peaks}. Try {other}, or --denoise.")
    return Fit(
        basins.anchors.place(values.T), found, details={"bandwidth": width, "modes": basins.modes / factors}
    )

"""Mean shift on the voxels' values, which finds the number of classes itself."""

import numpy as np

from voxlearn.algorithms.centres.bandwidth import choose_bandwidth, least_share
from voxlearn.algorithms.centres.meanshift import KERNELS, Kernel, find_basins
from voxlearn.algorithms.centres.samples import Samples
from voxlearn.images.voxels import Voxels
from voxlearn.runtime.errors import InputError, check_choice
from voxlearn.runtime.remarks import warn
from voxlearn.segmentation.methods.equalise import equalised
from voxlearn.segmentation.methods.fit import Fit


def fit(
    voxels: Voxels, classes: int | None, seed: int, *, bandwidth: float | None = None, kernel: Kernel = "flat"
) -> Fit:
    """Other channels are scaled to the spread of the first, in whose units `bandwidth` is."""
    check_choice("kernel", kernel, KERNELS)
    if bandwidth is not None and not 0 < bandwidth < np.inf:
        raise InputError(f"The bandwidth must be a number above 0; got {bandwidth!r}.")
    values, factors = equalised(voxels.values)
    samples = Samples(values)
    width = bandwidth or choose_bandwidth(samples, kernel, classes)
    basins = find_basins(samples, width, kernel=kernel, least_share=least_share(samples), most_modes=classes)
    found = len(basins.modes)
    if found < (classes or 2):
        peaks = "one peak" if found == 1 else f"{found} peaks"
        warn(f"The intensities have only {peaks}. Try a --bandwidth under {width:.3g}, or --denoise.")
    return Fit(
        basins.anchors.place(values.T), found, details={"bandwidth": width, "modes": basins.modes / factors}
    )

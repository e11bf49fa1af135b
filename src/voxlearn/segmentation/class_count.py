"""How many classes a scan shows.

With a million voxels BIC rewards every further class, mixed voxels alone see to that. The tissue model
explains mixed voxels and bias without spending classes on them, so its likelihood levels off at the true count.
"""

from voxlearn.algorithms.samples import Samples
from voxlearn.images.voxels import Voxels
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.remarks import note
from voxlearn.segmentation.frame import Frame
from voxlearn.segmentation.methods.tissue import may_be_biased, prepare

_MOST = 10
_WORTH_A_CLASS = 0.015  # in log-likelihood per voxel


def count_classes(voxels: Voxels) -> int:
    """The fewest classes, from 2 up, that further ones do not clearly improve on."""
    scan, bias, samples = prepare(Frame(voxels)), may_be_biased(voxels), Samples(voxels.values)
    best, best_score = 2, scan.fit(2, bias=bias).mixture.log_likelihood
    for classes in range(3, _MOST + 1):
        try:
            samples.require_distinct(classes)
        except InputError:
            break
        score = scan.fit(classes, bias=bias).mixture.log_likelihood
        if score > best_score + (_WORTH_A_CLASS * len(voxels.channels) ** 0.5 + 10 / voxels.count) * (
            classes - best
        ):
            best, best_score = classes, score
        elif classes >= best + 2:
            break
    note(f"The scan shows {best} classes: more explain it no better.")
    return best

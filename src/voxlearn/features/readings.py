"""Measuring the same regions again, as a second reader drew them or with their outlines shifted at random."""

import zlib
from collections import defaultdict
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np

from voxlearn.algorithms.radiomics.perturbation import perturbed, usual_shift
from voxlearn.features.boxes import bounding_box, common, lengths, relative, within
from voxlearn.features.regions import Patch
from voxlearn.features.scans import Measured, Scan
from voxlearn.images.boxes import widened
from voxlearn.images.files import ImageLike
from voxlearn.runtime.errors import InputError

_MOST_PERTURBATIONS = 100


@dataclass(frozen=True)
class Readings:
    """Which further outlines of the regions are measured, for their ICC."""

    perturb: int = 0
    seed: int = 0
    second_reader: bool = False

    def __post_init__(self) -> None:
        if not (isinstance(self.perturb, Integral) and 0 <= self.perturb <= _MOST_PERTURBATIONS):
            raise InputError(
                f"--perturb must be a whole number up to {_MOST_PERTURBATIONS}; got {self.perturb!r}."
            )
        if not isinstance(self.seed, Integral):
            raise InputError(f"--seed must be a whole number; got {self.seed!r}.")
        if self.perturb and self.second_reader:
            raise InputError("Give --second-mask or --perturb, not both.")


def measure_readings(scan: Scan, second: ImageLike | None, readings: Readings) -> list[Measured]:
    """The scan's own rows first, then those of each further reading."""
    patches = scan.labels.patches(scan.settings)
    others = [] if second is None else [_paired(scan.read_labels(second).patches(scan.settings), patches)]
    for reading in range(readings.perturb):
        others.append([_perturbed(patch, scan, [readings.seed % 2**64, reading]) for patch in patches])
    return [scan.measure(regions) for regions in (patches, *others) if regions]


def _paired(seconds: list[Patch], firsts: list[Patch]) -> list[Patch]:
    """The second reader's regions under the first's names: by label, and lesions by their overlap."""
    if len(seconds) == len(firsts) == 1 and "lesion" not in firsts[0].names:
        return [replace(seconds[0], names=firsts[0].names)]
    by_region = defaultdict(list)
    for second in seconds:
        by_region[second.names["region"]].append(second)
    pairs = []
    for first in firsts:
        candidates = by_region[first.names["region"]]
        if "lesion" in first.names:
            overlaps = [_overlap(first, second) for second in candidates]
            candidates = [candidates[np.argmax(overlaps)]] if any(overlaps) else []
        pairs += [replace(second, names=first.names) for second in candidates[:1]]
    return pairs


def _overlap(one: Patch, other: Patch) -> int:
    shared = common(one.box, other.box)
    if min(lengths(shared)) < 1:
        return 0
    return int((one.mask[relative(shared, one.box)] & other.mask[relative(shared, other.box)]).sum())


def _perturbed(patch: Patch, scan: Scan, seed: list[int]) -> Patch:
    own, spacing = patch.mask, np.linalg.norm(scan.layout.steps, axis=0)
    shift = usual_shift(own, spacing, scan.layout.flat)
    box, core = widened(patch.box, np.ceil(4 * shift / spacing).astype(int).tolist(), scan.layout.shape)
    mask = np.zeros(lengths(box), bool)
    mask[core] = own
    # The region is part of the seed: else all cases would grow in one reading and shrink in the next.
    random = np.random.default_rng([*seed, zlib.crc32(own.tobytes()), *(side.start for side in box)])
    mask = perturbed(mask, spacing, shift, random)
    tight = bounding_box(mask)
    return patch if tight is None else Patch(patch.names, within(tight, box), mask[tight], (True,))

"""How well each feature survives another outline of the same regions: a second reader's, or a random one."""

import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from voxlearn.algorithms.arrays import Floats, Indices
from voxlearn.algorithms.radiomics.reader_variation import intraclass_correlation, perturbed, usual_shift
from voxlearn.algorithms.volumes.boxes import (
    common,
    relative,
    trimmed,
    widened,
)
from voxlearn.features.channels import measured_steps
from voxlearn.features.mask_regions import Patch
from voxlearn.features.scan_features import Measured, Scan, stacked
from voxlearn.io.image_files import ImageLike
from voxlearn.runtime.checks import check_count
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.messages import note, warn
from voxlearn.runtime.results import Row

GRADES = {"excellent": 0.9, "good": 0.75, "moderate": 0.5, "poor": -np.inf}
"""The least ICC of each."""
_FEWEST_REGIONS = 3
_ENOUGH_REGIONS = 30
_MOST_PERTURBATIONS = 100


@dataclass(frozen=True)
class FurtherOutlines:
    """Which further outlines of the regions are measured, for their ICC."""

    perturb: int = 0
    seed: int = 0
    second_reader: bool = False

    def __post_init__(self) -> None:
        check_count("`perturb=`", self.perturb, 0, _MOST_PERTURBATIONS)
        check_count("seed", self.seed, 0)
        if self.perturb and self.second_reader:
            raise InputError("Give `second_mask=` or `perturb=`, not both.")


def measure_readings(scan: Scan, second: ImageLike | None, outlines: FurtherOutlines) -> list[Measured]:
    """The scan's own rows first, then those of each further reading."""
    patches = scan.patches(scan.labels)
    others = []
    if second is not None:
        others.append(_paired(scan.patches(scan.read_labels(second)), patches))
    for reading in range(outlines.perturb):
        others.append([_perturbed(patch, scan, [outlines.seed % 2**64, reading]) for patch in patches])
    return [scan.measure(regions) for regions in (patches, *others) if regions]


def reliability(scans: Sequence[Sequence[Measured]], outlines: FurtherOutlines) -> list[Row]:
    """Each feature's ICC with its 95% interval, if the scans have further readings."""
    if not (outlines.perturb or outlines.second_reader):
        return []
    paired = [(_rows_of(scan[0], scan[-1]), *scan[1:]) for scan in scans if len(scan) > 1]
    count, total = sum(len(scan[0].names) for scan in paired), sum(len(scan[0].names) for scan in scans)
    if count < _FEWEST_REGIONS:
        raise InputError(
            f"An ICC needs at least {_FEWEST_REGIONS} regions with two readings, and there are {count}. "
            "Use a case list, or masks with more labels."
        )
    if count < total:
        note(f"The ICCs leave out {total - count:,} of {total:,} regions, which have no second reading.")
    if count < _ENOUGH_REGIONS:
        warn(f"The ICCs rest on only {count} regions. Go by their intervals.")
    tables = [stacked(reading) for reading in zip(*paired, strict=True)]
    ratings = np.stack([values for _, values in tables], axis=-1)
    rows: list[Row] = []
    for column, rated in zip(tables[0][0], ratings.transpose(1, 0, 2), strict=True):
        complete = rated[np.isfinite(rated).all(1)]
        icc, low, high = intraclass_correlation(complete, same_readers=outlines.second_reader)
        rows.append({"feature": column, "icc": icc, "low": low, "high": high, "regions": len(complete)})
    if undefined := sum(np.isnan(row["icc"]) for row in rows):
        note(f"{undefined} features have no ICC, because they do not vary or are undefined in most regions.")
    return rows


def further_readings(scans: Sequence[Sequence[Measured]], columns: Sequence[str]) -> Floats | None:
    """The further outlines' values for each scan's own rows, as (rows, columns, outlines)."""
    if not (count := max(map(len, scans)) - 1):
        return None
    places, parts = {name: place for place, name in enumerate(columns)}, []
    for first, *others in scans:
        parts.append(np.full((len(first.names), len(columns), count), np.nan))
        for number, other in enumerate(others):
            cells = np.ix_(_places(first, other), [places[name] for name in other.columns])
            parts[-1][..., number][cells] = other.values
    return np.concatenate(parts)


def grade_counts(rows: Sequence[Row]) -> list[Row]:
    """How many features have each grade of ICC."""
    iccs = np.array([row["icc"] for row in rows])
    return [
        {
            "reliability": grade,
            "icc": f"{least} or more" if least > 0 else f"below {limit}",
            "features": np.count_nonzero((iccs >= least) & (iccs < limit)),
        }
        for grade, (limit, least) in zip(GRADES, pairwise([np.inf, *GRADES.values()]), strict=True)
    ]


def _rows_of(first: Measured, other: Measured) -> Measured:
    """The rows of `first` that `other` has too."""
    return replace(first, names=other.names, values=first.values[_places(first, other)])


def _places(first: Measured, other: Measured) -> list[int]:
    places = {tuple(names.values()): place for place, names in enumerate(first.names)}
    return [places[tuple(names.values())] for names in other.names]


def _paired(seconds: list[Patch], firsts: list[Patch]) -> list[Patch]:
    """The second reader's regions under the first's names: by label, and lesions by their overlap."""
    if len(seconds) == len(firsts) == 1 and "lesion" not in firsts[0].names:
        return [replace(seconds[0], names=firsts[0].names)]
    by_region = defaultdict(list)
    for second in seconds:
        by_region[second.names["region"]].append(second)
    corners = {region: _corners(own) for region, own in by_region.items()}
    pairs = []
    for first in firsts:
        candidates = by_region[first.names["region"]]
        if candidates and "lesion" in first.names:
            (starts, stops), (start, stop) = corners[first.names["region"]], _corners([first])
            candidates = [
                candidates[near] for near in np.flatnonzero(((starts < stop) & (stops > start)).all(0))
            ]
            overlaps = [_overlap(first, second) for second in candidates]
            candidates = [candidates[np.argmax(overlaps)]] if any(overlaps) else []
        pairs += [replace(second, names=first.names) for second in candidates[:1]]
    return pairs


def _corners(patches: Sequence[Patch]) -> Indices:
    """The starts and the stops of their boxes, each as axes by patches."""
    return np.array([[(side.start, side.stop) for side in patch.box] for patch in patches]).T.copy()


def _overlap(one: Patch, other: Patch) -> int:
    """The voxels shared by patches whose boxes meet."""
    shared = common(one.box, other.box)
    return int((one.mask[relative(shared, one.box)] & other.mask[relative(shared, other.box)]).sum())


def _perturbed(patch: Patch, scan: Scan, seed: list[int]) -> Patch:
    own, spacing = patch.mask, np.linalg.norm(measured_steps(scan.axes), axis=0)
    shift = usual_shift(own, spacing, scan.axes.flat)
    box, _ = widened(patch.box, np.ceil(4 * shift / spacing).astype(int).tolist(), scan.axes.shape)
    # The region is part of the seed: else all cases would grow in one reading and shrink in the next.
    random = np.random.default_rng([*seed, zlib.crc32(own.tobytes()), *(side.start for side in box)])
    moved = trimmed(perturbed(patch.mask_in(box), spacing, shift, random), box)
    if moved is None:
        return patch
    return Patch(patch.names, *moved, (True,))

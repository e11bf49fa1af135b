"""Labelling a scan from the user's own labelled scans: register each, and fuse their labels."""

import math
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil

from voxlearn.algorithms.arrays import Floats, Singles
from voxlearn.algorithms.registration.label_fusion import Votes, WarpedAtlas, fuse_labels, texture
from voxlearn.algorithms.registration.linear_search import LinearFit
from voxlearn.algorithms.registration.pyramid import Volume, transformed
from voxlearn.algorithms.volumes.boxes import bounding_box, box_affine
from voxlearn.algorithms.volumes.regions import sample_indices
from voxlearn.cases.case_lists import Case, read_cases, refuse_unused_images
from voxlearn.images.grid import as_volume
from voxlearn.images.image import Image
from voxlearn.images.labels import label_array
from voxlearn.images.matching import (
    RegistrationImage,
    bytes_to_register,
    check_same_axes,
    fit_deformation,
    fit_linear,
)
from voxlearn.images.pictures import in_grey
from voxlearn.images.resampling import resample
from voxlearn.images.transform import Transform
from voxlearn.images.voxels import select_voxels
from voxlearn.io.reading import Reading
from voxlearn.io.spreadsheets.formats import TableLike
from voxlearn.runtime.errors import InputError, LimitError, MethodFailedError
from voxlearn.runtime.formatting import listed
from voxlearn.runtime.memory import require_memory
from voxlearn.runtime.messages import note, private_name, warn
from voxlearn.runtime.results import Row
from voxlearn.runtime.threads import map_threads, thread_count, use_threads
from voxlearn.segmentation.methods.fit import MOST_CLASSES, Fit
from voxlearn.segmentation.segmentation import Segmentation, label_voxels

_MOST_ATLASES = 15  # that vote
_LEFT_OUT = 2  # atlases, from the middle of the ranking. Each costs as much as the fusion itself.
_MARGIN = 5  # voxels round the labels, in which they may yet move
_SAMPLED = 20_000  # labelled voxels, which outline where an atlas lands
_FUSING_BYTES, _BYTES_AN_ATLAS, _WARPING_BYTES = 130, 10, 40  # for each voxel of the box round the labels
_SMALLER = "Crop the scan, or resample it to larger voxels."


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class AtlasSegmentation(Segmentation):
    """Structures that were carried over from atlases. Its first class is the background."""

    @cached_property
    def uncertainty(self) -> Image:
        second, first = np.sort(self.fit.model.shares, axis=1)[:, -2:].T
        return self.voxels.to_image(1 - first + second)

    def rows(self) -> list[Row]:
        structures = super().rows()[1:]
        total = sum(row["voxels"] for row in structures) or 1
        return [row | {"percent": 100 * row["voxels"] / total} for row in structures]


class _Candidate(NamedTuple):
    case: Case
    fit: LinearFit
    values: list[int]
    """Of its labels."""
    names: Mapping[int, str]
    ends: Floats
    """The lowest and highest indices in the scan at which its labels land."""


def atlas_files(options: Mapping[str, Any]) -> list[Path]:
    """The files that the `atlases` among the options of `segment` name."""
    if options["atlases"] is None:
        return []
    return [path for case in _listed(options["atlases"]) for path in case.paths]


def by_atlases(
    images: list[Image], mask: Image | str | None, source: TableLike, reading: Reading
) -> Segmentation:
    """Label the first channel of a scan. Only the most similar atlases are deformed, and only near labels."""
    scan = images[0]
    if len(images) > 1 or (scan.multichannel and not scan.provenance.colour):
        note("Only the first channel was matched with the atlases.")
    chosen = _most_similar(scan, _listed(source), reading)
    numbers = np.unique([0, *(value for each in chosen for value in each.values)])
    if len(numbers) > MOST_CLASSES:
        raise LimitError(
            f"The atlases have {len(numbers) - 1:,} labels; at most {MOST_CLASSES - 1} are fused."
        )
    ends = np.concatenate([each.ends for each in chosen])[:, : scan.ndim]
    starts = np.clip(ends.min(axis=0) - _MARGIN, 0, np.maximum(np.subtract(scan.shape, 2 * _MARGIN), 0))
    stops = np.maximum(ends.max(axis=0) + 1, starts + _MARGIN) + _MARGIN
    box = tuple(slice(int(start), int(stop)) for start, stop in zip(starts, stops, strict=True))
    part = scan.moved(box_affine(scan.affine, box), scan.data[box])

    size = math.prod(part.shape)
    fusing = (_FUSING_BYTES + _BYTES_AN_ATLAS * len(chosen)) * size
    require_memory(fusing, purpose=f"Fusing {len(chosen)} atlases on {scan.name}", instead=_SMALLER)
    each = bytes_to_register(scan.data.size, deformable=True) + _WARPING_BYTES * size
    with _threads_that_fit(each, scan):
        atlases = map_threads(partial(_warped_atlas, part, numbers, reading), chosen)
    votes = fuse_labels(_texture(part), atlases)
    details = _accuracy(chosen, atlases)

    near = np.zeros(scan.shape, bool)
    near[box] = ((votes.classes > 0) & (votes.shares > 0)).any(axis=-1).T.reshape(part.shape)
    if not near.any():
        raise MethodFailedError(f"None of the atlases' labels falls in {scan.name}.")
    if isinstance(mask, Image):
        near &= select_voxels(images, mask).inside
    voxels = select_voxels(images, scan.with_data(near), distinct=1)
    places = np.zeros(scan.shape, np.int32)
    places[box] = np.arange(np.prod(part.shape)).reshape(part.shape, order="F")
    votes = Votes(*(each.reshape(-1, each.shape[-1])[voxels.pick(places)] for each in votes))
    fit = Fit(
        votes.winners(), len(numbers), partial(_posteriors, votes, len(numbers)), details=details, model=votes
    )
    names = {label: name for each in reversed(chosen) for label, name in each.names.items()}
    settings = {"method": "atlases", "classes": len(numbers) - 1, "atlases": len(chosen)}
    return AtlasSegmentation(**vars(label_voxels(voxels, fit, numbers, names, settings)))


def _threads_that_fit(bytes_each: int, scan: Image) -> AbstractContextManager[None]:
    """Each thread holds one atlas, so many cores could take more memory than there is. Half is left free."""
    require_memory(bytes_each, purpose=f"Registering an atlas to {scan.name}", instead=_SMALLER)
    return use_threads(min(thread_count(), max(1, psutil.virtual_memory().available // (2 * bytes_each))))


def _listed(source: TableLike) -> list[Case]:
    from voxlearn.io.spreadsheets.table_files import as_table

    table = as_table(source)
    cases = read_cases(table, require=("labels",), all_channels=False)
    refuse_unused_images(table, cases)
    return cases


def _load(case: Case, reading: Reading) -> tuple[Image, Image]:
    own = replace(reading, series=None, time=None)  # those choose within the scan's file
    (image,), _, labels = replace(case, images=case.images[:1], mask=None).load(own)
    assert labels is not None
    return image, labels.with_data(label_array(labels), labels.provenance)


def _most_similar(scan: Image, cases: Sequence[Case], reading: Reading) -> list[_Candidate]:
    """The atlases with the most mutual information after an affine fit. The scan itself never is one."""
    target = RegistrationImage.of(scan)

    def try_case(case: Case) -> _Candidate | None:
        image, labels = _load(case, reading)
        if image.data.shape == scan.data.shape and np.array_equal(image.data, scan.data, equal_nan=True):
            note(f"The atlas {private_name(case.name)} is {scan.name} itself, so it was left out.")
            return None
        check_same_axes(image, scan)
        marked = as_volume(labels) > 0
        if not marked.any():
            raise InputError(f"{labels.name} holds no labels. Take it out of the atlases.")
        source = RegistrationImage.of(image)
        fit = fit_linear(source, target, "affine", rough=True)
        if fit.problem:
            fit = fit_linear(source, target, "affine")
        indices = sample_indices(marked, _SAMPLED)
        landed = transformed(np.linalg.solve(fit.matrix @ scan.affine, labels.affine), indices)
        ends = np.array([landed.min(axis=0), landed.max(axis=0)])
        values = np.unique(as_volume(labels)[bounding_box(marked)]).tolist()
        return _Candidate(case, fit, values, labels.provenance.label_names, ends)

    with _threads_that_fit(bytes_to_register(scan.data.size, deformable=False), scan):
        tried = [each for each in map_threads(try_case, cases) if each]
    if not tried:
        raise InputError(f"The atlases hold no other scan than {scan.name}.")
    failed = [each.case.name for each in tried if each.fit.problem]
    if len(failed) == len(tried):
        raise MethodFailedError(
            f"No atlas could be registered to {scan.name}. They must show the same anatomy."
        )
    if failed:
        warn(f"Some atlases do not match {scan.name}, and were left out: {listed(failed, 5, private_name)}.")
    fitting = [each for each in tried if not each.fit.problem]
    return sorted(fitting, key=lambda each: -each.fit.information * each.fit.overlap**0.5)[:_MOST_ATLASES]


def _texture(image: Image) -> Singles:
    return texture(Volume(as_volume(in_grey(image)).T, np.eye(4)).shrunk(1, float).normalised().values)


def _warped_atlas(part: Image, numbers: Any, reading: Reading, candidate: _Candidate) -> WarpedAtlas:
    """An atlas on a part of the scan, with its axes reversed. It is read again, so that few are in memory."""
    image, labels = _load(candidate.case, reading)
    matrix = candidate.fit.matrix
    transform = Transform(
        (fit_deformation(RegistrationImage.of(image), RegistrationImage.of(part), matrix), matrix)
    )
    moved = resample(labels, part, transform.map_columns, interpolation="nearest")
    classes = np.searchsorted(numbers, as_volume(moved).T).astype(np.uint8)
    return WarpedAtlas(_texture(resample(image, part, transform.map_columns)), classes)


def _accuracy(chosen: Sequence[_Candidate], atlases: list[WarpedAtlas]) -> dict[str, Any]:
    """Label some atlases from the others, as they all lie on the scan, and score them."""
    rows: list[Row] = [
        {"case": each.case.name, "mutual_information": each.fit.information, "left_out_dice": None}
        for each in chosen
    ]
    if len(atlases) < 3:
        warn("With fewer than 3 atlases, the accuracy cannot be estimated.")
        return {"atlases": rows, "left_out_dice": None}
    scores = []
    for index in len(atlases) * np.arange(1, _LEFT_OUT + 1) // (_LEFT_OUT + 1):
        scan, truth = atlases[index]
        found = fuse_labels(scan, atlases[:index] + atlases[index + 1 :]).winners()
        true, given, shared = (
            np.bincount(each.ravel(), minlength=256)[1:] for each in (truth, found, truth[found == truth])
        )
        if true.any():
            scores.append(float(np.mean(2 * shared[true > 0] / (true + given)[true > 0])))
            rows[index]["left_out_dice"] = scores[-1]
    dice = float(np.mean(scores)) if scores else None
    if dice is not None:
        note(f"As a check, {len(scores)} atlases were each segmented by the others: mean Dice {dice:.2f}.")
    return {"atlases": rows, "left_out_dice": dice}


def _posteriors(votes: Votes, classes: int) -> Singles:
    posteriors = np.zeros((classes, len(votes.shares)), np.float32)
    for voted, shares in zip(votes.classes.T, votes.shares.T, strict=True):
        posteriors[voted, np.arange(len(voted))] += shares
    return posteriors

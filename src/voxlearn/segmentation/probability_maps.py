"""Scoring a map of probabilities against true labels, voxel by voxel."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.ranks.ranking import SortedScores, Tally
from voxlearn.images.image import Image
from voxlearn.images.labels import label_dtype
from voxlearn.metrics.probabilities import cross_entropy, log_losses
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.messages import note, warn
from voxlearn.runtime.results import Row

_ROUNDING = 1e-3  # a scale factor in the file leaves values such as 1.0001


@dataclass(frozen=True, eq=False)
class MapScores:
    """How well probabilities rank and fit the voxels. Voxels are not independent, so without intervals."""

    classes: list[Row]
    """Each class's AUC and cross-entropy against all other voxels."""
    curves: dict[int, Tally]
    auc: float
    """The mean over the classes that have one."""
    cross_entropy: float
    voxels: int


def is_probability_map(image: Image) -> bool:
    """Values from 0 to 1: with fractions among them, or in several channels."""
    data = image.data
    if data.dtype.kind != "f" or np.fmin.reduce(data, None) < -_ROUNDING:
        return False
    if not np.fmax.reduce(data, None) <= 1 + _ROUNDING:
        return False
    return image.channel_count > 1 or bool(((data > _ROUNDING) & (data < 1 - _ROUNDING)).any())


def score_map(
    image: Image, true: NDArray[Any], inside: NDArray[np.bool_] | None, pairing: Mapping[int, int]
) -> tuple[NDArray[Any], MapScores]:
    """The likeliest label of each voxel, and the map's scores over the voxels `inside`.

    Channel k is class k, counted from 1, unless the first channel is the background or `pairing` says
    otherwise. What the classes' channels leave of 1 is the background's.
    """
    maps = [channel.data.T for channel in image.channels()]
    true = true.T
    if len(maps) > 1 and _starts_with_background(maps, true):
        note("The first channel is taken as the background's probability.")
        maps = maps[1:]
    labels = np.array([0, *(pairing.get(label, label) for label in range(1, len(maps) + 1))])
    if len(np.unique(labels)) < len(labels):
        raise InputError("`pairing=` must give each channel of a probability map a class of its own.")
    used = _used_voxels(maps, true, inside)
    found, true_used = np.zeros(true.shape, label_dtype(labels.max())), true[used]
    columns = np.empty((len(labels), len(true_used)), np.result_type(np.float32, image.data))
    for column, values in zip(columns[1:], maps, strict=True):
        np.clip(values[used], 0, 1, out=column)
    np.clip(1 - columns[1:].sum(0), 0, 1, out=columns[0])
    found[used] = labels[::-1][columns[::-1].argmax(0)]  # a tie goes to the class
    note(f"{image.name} holds probabilities. Overlaps and distances are those of the likeliest class.")
    return found.T, _scores(columns, labels, true_used)


def _starts_with_background(maps: list[NDArray[Any]], true: NDArray[Any]) -> bool:
    outside = true == 0
    if len(maps) <= true.max() or not outside.any():
        return False
    return bool(np.nansum(maps[0][outside], dtype=np.float64) > np.count_nonzero(outside) / 2)


def _used_voxels(
    maps: list[NDArray[Any]], true: NDArray[Any], inside: NDArray[np.bool_] | None
) -> NDArray[np.bool_]:
    total = sum(maps[1:], maps[0])
    if inside is not None:
        used = inside.T
    elif len(maps) > 1:
        used = (total != 0) | (true != 0)
        if not used.all():
            note("Voxels that are 0 in the truth and in every channel are left out of AUC and cross-entropy.")
    else:
        used = np.ones(true.shape, bool)
        note("Every voxel counts, and easy background raises the AUC. Use `mask=` to leave it out.")
    known = used & ~np.isnan(total)
    if not known.any():
        raise InputError("No voxel is left to score: the mask is empty, or the map is NaN inside it.")
    if lost := np.count_nonzero(used) - np.count_nonzero(known):
        warn(f"{lost:,} voxels of the map are NaN. They count as label 0, and not in AUC and cross-entropy.")
    return known


def _scores(columns: NDArray[Any], labels: NDArray[Any], true: NDArray[Any]) -> MapScores:
    rows, curves = [], {}
    channels = np.zeros(len(true), label_dtype(len(labels)))  # classes without a channel are background
    for channel, label in enumerate(labels.tolist()[1:], 1):
        hits = true == label
        channels[hits] = channel
        ranked = SortedScores.of(hits, columns[channel])
        rows.append(
            {"label": label, "auc": ranked.roc_area(), "cross_entropy": cross_entropy(hits, columns[channel])}
        )
        if np.isnan(rows[-1]["auc"]):
            warn(f"Class {label} has no AUC: it holds all or none of the scored voxels.")
        else:
            curves[label] = ranked.outline()
    auc = np.mean([row["auc"] for row in rows if row["label"] in curves] or np.nan)
    overall = log_losses(channels, columns.T).mean(dtype=np.float64)
    return MapScores(rows, curves, float(auc), float(overall), len(true))

"""Measuring a scan as PyRadiomics 3.1 does, with the kernels of IBSI's features.

Unlike all else, its values depend on the order in which a file stores its axes, so that order is kept.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Flags, Floats
from voxlearn.algorithms.filters.pyradiomics_images import (
    DERIVED,
    MaskedImage,
    Settings,
    largest_size,
    planar_axis,
    resampled,
)
from voxlearn.algorithms.radiomics import first_order
from voxlearn.algorithms.radiomics.convex_hulls import planar_diameters
from voxlearn.algorithms.radiomics.cooccurrence import cooccurrence_features
from voxlearn.algorithms.radiomics.grey_levels import AGGREGATIONS, Bins, discretise
from voxlearn.algorithms.radiomics.mesh import oriented_mesh_size
from voxlearn.algorithms.radiomics.morphology import compactness, shape_features
from voxlearn.algorithms.radiomics.region import Mask, Region, Values, directions, once_per_mask
from voxlearn.algorithms.radiomics.size_matrices import neighbour_features, run_features, zone_features
from voxlearn.algorithms.volumes.boxes import bounding_box, trimmed, whole_box
from voxlearn.features.catalogue import class_tags, pyradiomics_names
from voxlearn.features.channels import Channel
from voxlearn.features.mask_regions import Labels, Patch
from voxlearn.features.parameter_files import SPLINE_DEGREES, settings_of
from voxlearn.features.scan_features import Part, Scan, for_each_region
from voxlearn.images.axes import Axes
from voxlearn.images.image import pair_axes
from voxlearn.io.image_files import ImageLike
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.memory import require_memory
from voxlearn.runtime.messages import note, warn
from voxlearn.runtime.threads import map_threads, serial_blas

_BYTES_A_VOXEL = 100  # of a region's box: the most is the gradient's
_SHAPES = ("shape", "shape2D")
_IF_UNDEFINED = {"stat_skew": 0, "stat_kurt": 0, "ngt_coarseness": 1e6, "ngt_busyness": 0, "ngt_strength": 0}

Classes = Mapping[str, Mapping[str, str]]
"""The tag of each chosen feature of each chosen class."""
Columns = dict[tuple[str, str], float]
"""Values by their column's name and family."""


class PyRadiomicsScan(Scan):
    """A scan whose settings are a parameter file."""

    skips_padding = False

    @cached_property
    def _parameters(self) -> Mapping[str, Any]:
        assert isinstance(self.settings.params, Mapping)
        return self.settings.params

    @cached_property
    def _shared(self) -> Settings:
        return settings_of(self._parameters)

    def _axes(self) -> Axes:
        """z, y and x as ITK has them. It takes a picture's columns as x."""
        order = [0, 1, 2] if self.grid.space.placed else pair_axes(self.grid.affine)
        return Axes(self.grid, np.eye(3)[order][:, ::-1])

    def read_labels(self, source: ImageLike) -> Labels:
        if self._shared["correctMask"]:
            self._reading = replace(self._reading, align=True)
        return super().read_labels(source)

    def patches(self, labels: Labels) -> list[Patch]:
        return labels.patches(replace(self.settings, region=self.settings.region or (self._shared["label"],)))

    def _measure(self, patches: Sequence[Patch]) -> list[Part]:
        if self.grid.ndim == 2 and self._shared["force2D"]:
            note("As in PyRadiomics, force2D makes the texture and wavelets of a 2-D image one-dimensional.")
        for image, channel in zip(self._images, self.channels, strict=True):
            if image.provenance.converted_from:
                self._check_bins_suit_suv(channel, patches)
        parts = []
        for channel, suffix in zip(self.channels, self._suffixes, strict=True):
            rows = self._rows(_normalised(channel.crop(whole_box(channel.shape)), self._shared), patches)
            keys = list(dict.fromkeys(key for row in rows for key in row))
            values = np.array([[row.get(key, np.nan) for key in keys] for row in rows])
            parts.append(
                Part([(name + suffix * (family != "morph"), family) for name, family in keys], values)
            )
        return parts

    def _check_bins_suit_suv(self, channel: Channel, patches: Sequence[Patch]) -> None:
        """PyRadiomics converts nothing, so a file may have been written for Bq/ml."""
        classes, width = set(self._parameters["featureClass"]), self._shared["binWidth"]
        has_texture = not classes or classes - {*_SHAPES, "firstorder"}
        if not has_texture or self._shared["binCount"] or self._shared["normalize"]:
            return
        if all(channel.crop(patch.box)[patch.mask].max() < width for patch in patches):
            raise InputError(
                f"{channel.name} is read as SUV, and lies in one bin of the parameter file's binWidth, "
                f"{width:g}. Give a width in SUV, such as 0.25; or, if the file was made for the stored "
                "values, add `stored_unit=True`."
            )

    def _rows(self, values: NDArray[Any], patches: Sequence[Patch]) -> list[Columns]:
        rows: list[Columns] = [{} for _ in patches]
        spacing, axes = np.array(self.axes.spacing), (0, 1, 2)[-self.grid.ndim :]
        spacing[: -self.grid.ndim] = 1
        largest = cache(partial(largest_size, values))

        def fill(row: int) -> None:
            volume = MaskedImage(values, spacing, axes, patches[row].box, patches[row].mask, largest)
            try:
                rows[row] = _columns(_prepared(volume, self._shared), self._parameters)
            except _UnmeasurableError as error:
                if len(patches) == 1:
                    raise InputError(f"PyRadiomics would refuse {patches[row].title}: {error}") from None
                warn(f"PyRadiomics would refuse {patches[row].title}: {error} Its features are NaN.")

        with serial_blas:
            for_each_region(fill, patches)
        if not any(rows):
            raise InputError("The parameter file gives no feature of any region. Check its featureClass.")
        return rows


class _UnmeasurableError(Exception):
    """One region cannot be measured, though others may be."""


def _normalised(values: NDArray[Any], settings: Settings) -> NDArray[Any]:
    if values.dtype == bool:
        values = values.view(np.uint8)
    if not settings["normalize"]:
        return values
    require_memory(16 * values.size, purpose="Normalising the whole image", instead="Crop it.")
    values = values.astype(np.float64)
    values -= values.mean()
    if not (deviation := values.std(ddof=1)) > 0:
        raise InputError("The image has one value throughout, or holds NaN, so normalize cannot be used.")
    values /= deviation
    if limit := settings["removeOutliers"]:
        values.clip(-limit, limit, out=values)
    values *= settings["normalizeScale"]
    return values


def _prepared(volume: MaskedImage, settings: Settings) -> MaskedImage:
    """Resampled or cropped. The filters see nothing beyond what is left."""
    sizes, margin = settings["resampledPixelSpacing"], settings["padDistance"]
    if not (sizes and settings["interpolator"]):
        return volume.cropped(margin) if settings["preCrop"] else volume
    if len(sizes) != len(volume.axes):
        raise InputError(
            f"resampledPixelSpacing has {len(sizes)} sizes, for an image of {len(volume.axes)} axes."
        )
    spacing = np.array([*sizes, 0][2::-1], np.float64)
    spacing = np.where((spacing == 0) | np.equal(volume.mask.shape, 1), volume.spacing, spacing)
    if np.allclose(volume.spacing, spacing):
        return volume.cropped(margin)
    values, mask = resampled(volume, spacing, SPLINE_DEGREES[settings["interpolator"]], margin)
    return _tightened(MaskedImage(values, spacing, volume.axes, whole_box(mask.shape), mask), mask)


def _tightened(volume: MaskedImage, kept: Flags) -> MaskedImage:
    """In the box of the voxels that are `kept`, and with those as its mask."""
    if (tight := trimmed(kept, volume.box)) is None:
        raise _UnmeasurableError("resampling or resegmentRange leaves none of its voxels.")
    return volume._replace(box=tight[0], mask=tight[1])


def _resegmented(volume: MaskedImage, settings: Settings) -> Flags:
    if not settings["resegmentRange"]:
        return volume.mask
    values, ends = volume.values[volume.box], np.sort(settings["resegmentRange"]).astype(np.float64)
    if settings["resegmentMode"] == "relative":
        ends *= values[volume.mask].max()
    elif settings["resegmentMode"] == "sigma":
        ends = values[volume.mask].mean() + ends * values[volume.mask].std()
    low, high = [*ends, np.inf][:2]
    return volume.mask & (values >= low) & (values <= high)


def _columns(outlined: MaskedImage, parameters: Mapping[str, Any]) -> Columns:
    shared = settings_of(parameters)
    kept = _resegmented(outlined, shared)
    volume = _tightened(outlined, kept)
    if np.count_nonzero(np.greater(volume.mask.shape, 1)) < shared["minimumROIDimensions"]:
        raise _UnmeasurableError("it spans fewer axes than minimumROIDimensions.")
    if np.count_nonzero(volume.mask) <= shared["minimumROISize"]:
        raise _UnmeasurableError("it has no more voxels than minimumROISize.")
    require_memory(
        _BYTES_A_VOXEL * volume.mask.size,
        purpose=f"Measuring a region whose box has {volume.mask.size:,} voxels",
        instead="Use `split=True` for scattered lesions, or a larger resampledPixelSpacing.",
    )
    classes = {
        kind: {name: class_tags(kind)[name] for name in names or pyradiomics_names()["classes"][kind]}
        for kind, names in (
            parameters["featureClass"] or dict.fromkeys(pyradiomics_names()["classes"])
        ).items()
    }

    tasks: list[Callable[[], Columns]] = []
    shape = volume if shared["resegmentShape"] else volume._replace(mask=outlined.mask[bounding_box(kept)])
    across = 0 if len(volume.axes) == 2 else planar_axis(volume, shared)
    if "shape" in classes and len(volume.axes) == 3:
        tasks.append(partial(_of_shape, _mask(shape, 0, flat=False), {"shape": classes["shape"]}))
    if "shape2D" in classes and across is not None and volume.mask.shape[across] == 1:
        tasks.append(partial(_of_shape, _mask(shape, across, flat=True), {"shape2D": classes["shape2D"]}))
    elif "shape2D" in parameters["featureClass"] and across is not None:
        raise _UnmeasurableError("shape2D is for a region in one slice. Name shape instead.")

    others = {kind: tags for kind, tags in classes.items() if kind not in _SHAPES}
    mask_across = cache(partial(_mask, volume, flat=False))
    for image_type in parameters["imageType"] if others else ():
        settings = settings_of(parameters, image_type)
        across = planar_axis(volume, settings)
        measure = partial(_of_image, mask_across(across or 0), across, others, settings)
        tasks += [partial(measure, *image) for image in DERIVED[image_type](volume, settings)]
    return {key: value for found in map_threads(operator.call, tasks) for key, value in found.items()}


def _named(image: str, classes: Classes, found: Values) -> Columns:
    return {
        (f"{image}_{kind}_{name}", tag.partition("_")[0]): float(found.get(tag, np.nan)) + 0.0
        for kind, tags in classes.items()
        for name, tag in tags.items()
    }


def _mask(volume: MaskedImage, first: int, *, flat: bool) -> Mask:
    """With the axis `first` as that of the slices."""
    spacing = [1 if flat else volume.spacing[first], *np.delete(volume.spacing, first)]
    return Mask(np.moveaxis(volume.mask, first, 0), np.diag(spacing), flat)


def _of_shape(mask: Mask, classes: Classes) -> Columns:
    count = len(mask.voxels)
    with np.errstate(all="ignore"):
        found = shape_features(Region(mask, mask.voxels, np.ones(count)), slow=False)
    for tag in found.keys() & {"pca_maj_axis", "pca_min_axis", "pca_least_axis"}:
        found[tag] *= np.sqrt((count - 1) / count)
    if mask.flat:
        found |= {"sphericity": found["circularity"] ** 0.5, "sph_dispr": found["circularity"] ** -0.5}
    else:
        found |= compactness(*oriented_mesh_size(mask))
        found |= dict(zip(("diam_slice", "diam_column", "diam_row"), planar_diameters(mask), strict=True))
    return _named("original", classes, _tagged("morph", found))


def _of_image(
    mask: Mask, across: int | None, classes: Classes, settings: Settings, name: str, make: Callable[[], Any]
) -> Columns:
    with np.errstate(all="ignore"):
        if (image := make()) is None:
            warn(
                f"The image is too small for {name}, which PyRadiomics would leave out. Its features are NaN."
            )
            return _named(name, classes, {})
        values = np.moveaxis(image, across or 0, 0)[mask.inside[1:-1, 1:-1, 1:-1]].astype(np.float64)
        if not np.isfinite(values).all():
            raise _UnmeasurableError(f"its {name} image holds NaN or infinity.")
        space = "3D" if across is None else "2_5D"
        wanted = {tag for tags in classes.values() for tag in tags.values()}
        found = _features(Region(mask, mask.voxels, values), space, wanted, settings)
    undefined = {tag: value for tag, value in _IF_UNDEFINED.items() if not np.isfinite(found.get(tag, 0))}
    return _named(name, classes, found | undefined)


def _features(region: Region, space: str, wanted: set[str], settings: Settings) -> Values:
    """At least the `wanted` features of intensity and texture, by family and tag."""
    families = {tag.partition("_")[0] for tag in wanted}
    levels = discretise(region, _bins(region, settings))
    whole, directed = (
        AGGREGATIONS[space],
        AGGREGATIONS[space + ("_comb" if settings["weightingNorm"] else "_avg")],
    )
    found = _tagged("ih", first_order.histogram_features(levels))
    if "stat" in families:
        found |= _tagged(
            "stat", _statistics(region.values, region.mask.voxel_size, settings["voxelArrayShift"])
        )
    if "cm" in families:
        if_even = {"corr": 1, "info_corr1": 0}
        if "cm_mcc" in wanted:
            if_even["mcc"] = len(levels.greys) == 2
        found |= _tagged("cm", cooccurrence_features(levels, directed, if_even))
    if "rlm" in families and (used := _lined_up(region.mask))[: levels.offsets(directed).size].any():
        found |= _tagged("rlm", run_features(levels, directed, used))
    if "szm" in families:
        found |= _tagged("szm", zone_features(levels, whole)[0])
    if families & {"ngt", "ngl"}:
        tones, dependences = neighbour_features(levels, whole, count_isolated=True)
        found |= _tagged("ngt", tones) | _tagged("ngl", dependences)
    return found


@once_per_mask
def _lined_up(mask: Mask) -> Flags:
    """The directions in which some line meets two voxels. PyRadiomics counts runs only in those."""
    inside = mask.inside.ravel()
    found = np.array([(inside[offset:] & inside[:-offset]).any() for offset in mask.offsets])
    for index in np.flatnonzero(~found):
        lines = np.cross(np.argwhere(mask.inside), directions(False)[index])
        found[index] = len(np.unique(lines, axis=0)) < len(lines)
    return found


def _bins(region: Region, settings: Settings) -> Bins:
    if count := settings["binCount"]:
        if region.low == region.high:  # NumPy's histogram then spans half a unit on each side
            return Bins(region.low - 0.5, 1 / count, count // 2 + 1)
        return Bins.of_count(region.low, region.high, count)
    width = settings["binWidth"]
    return Bins.of_width(region.low - region.low % width, region.high, width)


def _statistics(values: Floats, voxel_size: float, shift: float) -> Values:
    found = first_order.statistics(first_order.tally(values))
    power = found["var"] + (found["mean"] + shift) ** 2
    energy = power * len(values)
    return found | {
        "kurt": found["kurt"] + 3,
        "energy": energy,
        "total_energy": energy * voxel_size,
        "rms": power**0.5,
    }


def _tagged(family: str, values: Values) -> Values:
    return {f"{family}_{tag}": value for tag, value in values.items()}

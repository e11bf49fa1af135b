"""The facts of an image: its grid and its values."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from voxlearn.images.files import ImageLike, as_image
from voxlearn.images.image import Image
from voxlearn.runtime.plain import to_text
from voxlearn.runtime.results import Result, Row, job


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Description(Result):
    """An image, with the range and mean of its finite values."""

    kind = "description"

    image: Image
    low: float
    high: float
    mean: float
    not_finite: int

    def summary(self) -> dict[str, Any]:
        image = self.image
        return {
            "shape": image.shape,
            "channels": image.channel_count,
            "dtype": image.data.dtype.name,
            "spacing": image.spacing,
            "spacing_known": image.space.scaled,
            "orientation": image.orientation,
            "affine": image.affine,
            "range": (self.low, self.high),
            "mean": self.mean,
            "not_finite": self.not_finite,
            "modality": image.provenance.modality,
            "regions": image.provenance.label_names,
        }

    def rows(self) -> list[Row]:
        image = self.image
        scale, unit = (1000, "µm") if max(image.spacing) < 0.02 else (1, "mm")
        spacing = " x ".join(f"{scale * step:.5g}" for step in image.spacing) + f" {unit}"
        facts = {
            "shape": " x ".join(map(str, image.shape)),
            "channels": "RGB" if image.provenance.colour else image.multichannel and image.channel_count,
            "spacing": spacing if image.space.scaled else "unknown, taken as 1 mm; set it with --spacing",
            "orientation": _orientation(image),
            "origin": image.space.placed and f"{to_text(image.affine[:3, 3].round(3) + 0)} mm (RAS)",
            "type": image.data.dtype.name,
            "range": f"{self.low:.7g} to {self.high:.7g}",
            "mean": f"{self.mean:.7g}",
            "NaN or infinite": self.not_finite,
            "modality": image.provenance.modality,
            "regions": to_text(image.provenance.label_names),
        }
        return [{"property": name, "value": to_text(value)} for name, value in facts.items() if value]


@job
def describe(image: ImageLike) -> Description:
    """An image's shape, spacing, orientation and range."""
    image = as_image(image)
    values = image.data
    if values.dtype.kind == "f" and not (finite := np.isfinite(values)).all():
        values = values[finite]
    low, high, mean = (
        (values.min(), values.max(), values.mean(dtype=np.float64)) if values.size else [np.nan] * 3
    )
    return Description(
        image=image,
        low=float(low),
        high=float(high),
        mean=float(mean),
        not_finite=image.data.size - values.size,
    )


def _orientation(image: Image) -> str:
    if image.orientation is None:
        return "none: " + (
            ", ".join(["slices", "rows", "columns"][-image.ndim :]) if image.has_grid else "an array"
        )
    directions = image.affine[:3, : image.ndim] / image.spacing
    tilt = np.degrees(np.arccos(np.abs(directions).max(axis=0).min().clip(max=1)))
    sheared = not np.allclose(directions.T @ directions, np.eye(image.ndim), atol=0.005)
    return image.orientation + (
        f", {'sheared' if sheared else 'oblique'} by {tilt:.3g} degrees" * bool(tilt > 0.1)
    )

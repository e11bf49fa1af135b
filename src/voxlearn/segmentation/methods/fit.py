"""What a method hands back to `segment`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.images.image import Image


@dataclass(frozen=True)
class Bell:
    """A Gaussian that belongs to a class (from 0), as seen in the first channel."""

    index: int
    weight: float
    mean: float
    deviation: float


@dataclass(frozen=True, eq=False)
class Fit:
    """Classes in any order. What is costly and seldom wanted is a function, picklable like the rest."""

    labels: NDArray[np.integer[Any]]
    """From 0, for each of the voxels."""
    classes: int
    posteriors: Callable[[], NDArray[np.float32]] | None = None
    """Classes by voxels."""
    corrected: Callable[[], Image] | None = None
    objective: str = ""
    history: Sequence[float] = ()
    bells: Sequence[Bell] = ()
    details: Mapping[str, Any] = field(default_factory=dict)
    """Fitted values that the user may want, such as thresholds."""
    model: Any = None

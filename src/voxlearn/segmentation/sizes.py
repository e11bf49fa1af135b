"""The unit in which tables give the size of a region."""

from voxlearn.images.image import Image


def size_unit(grid: Image) -> tuple[str, float]:
    """A column name, and one voxel's size in that column's unit."""
    return ("volume_ml", grid.voxel_size / 1000) if grid.ndim == 3 else ("area_mm2", grid.voxel_size)

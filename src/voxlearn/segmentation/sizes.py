"""The unit in which tables give the size of a region."""

from voxlearn.segmentation.region_table import size_unit

__all__ = ["size_unit"]

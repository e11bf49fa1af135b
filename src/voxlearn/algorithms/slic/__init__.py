"""SLIC supervoxels."""

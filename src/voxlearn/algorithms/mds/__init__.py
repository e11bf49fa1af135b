"""Multidimensional scaling and Isomap."""

"""Intensity outliers in an image."""

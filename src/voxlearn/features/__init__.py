"""Measuring regions: intensity, shape, texture and margin features."""

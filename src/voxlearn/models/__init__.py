"""Saved models: the .vxl file, and what every kind of model has in common."""

"""Registering one image to another, and applying the transform."""

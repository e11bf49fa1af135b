"""Scores for predictions, clusterings and segmentations."""

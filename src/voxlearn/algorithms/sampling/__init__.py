"""Weighted samples in blocks, on which k-means, mixtures, mean shift and maps work."""

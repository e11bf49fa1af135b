"""k-means, mixtures, thresholds and maps: methods that sum statistics over blocks of `Samples`."""
